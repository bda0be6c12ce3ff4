//! Recording an action before its call is sent, and its outcome afterwards.

use std::{fmt, future::Future};

use serde::Serialize;
use serde_json::Value;

use super::{Attempt, host::News};
use crate::{
    failure::Failure,
    lifecycle::Fact,
    plan::{Action, Circumstances, FieldChange, Outcome, Proposal, Purpose, Trigger, Verb, Wanted},
};

/// Describe one of your own calls with this builder, and then [send](Self::send) the call through it.
/// [`Attempt::action`] gives you one.
#[must_use = "nothing is recorded or sent until `send` is awaited"]
pub struct ActionBuilder<'a> {
    attempt: &'a Attempt,
    verb: Verb,
    target: String,
    id: Option<String>,
    fields: Vec<FieldChange>,
}

/// An action whose start is in the log. If this is dropped, the log gets the outcome `unknown` when the
/// attempt ends.
#[must_use]
pub(crate) struct Started {
    /// Pairs the action's end with its start in the log.
    number: u32,
    pub action: Action,
}

/// A field's value as JSON. The value is only for the record, so one that does not serialise stops no call.
fn to_json(value: impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_else(|error| format!("not JSON: {error}").into())
}

impl ActionBuilder<'_> {
    /// Name the thing that the call is about, by the id that your service knows it by.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Show in history that the call changes the field `name` from `old` to `new`. Give `None` for a field
    /// that is unset.
    ///
    /// Both values are hidden if the name looks like a secret's, or the new value contains a known secret.
    pub fn field(mut self, name: &str, old: impl Serialize, new: impl Serialize) -> Self {
        let is_marked_secret = false;
        let change = self.attempt.field_change(name, &to_json(old), &to_json(new), is_marked_secret);
        self.fields.push(change);
        self
    }

    /// Send your call. This records the action, awaits `call` once the record is on disk, and then records
    /// how the call ended. Give it a future that has not begun, and not a task that is running already.
    ///
    /// If the gate holds the action back, `call` is dropped and this fails. Pass that failure on with `?`.
    pub async fn send<T, E: Into<Failure>>(
        self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        self.send_for_id(call, |_| None::<String>).await
    }

    /// Send a create whose id you learn only from the reply. This works like [`send`](Self::send), and
    /// records the id that `id` takes from the reply.
    pub async fn send_for_id<T, E: Into<Failure>, Id: Into<String>>(
        self,
        call: impl Future<Output = Result<T, E>>,
        id: impl FnOnce(&T) -> Option<Id>,
    ) -> Result<T, Failure> {
        let attempt = self.attempt;
        let proposal = self.into_proposal();
        let proposed = proposal.action.clone();

        let mut started = attempt.start_action(proposal, None).await?;
        let result = call.await.map_err(Into::into);
        if let Ok(reply) = &result {
            if let Some(id) = id(reply) {
                started.action.id = Some(id.into());
            }
            attempt.track_made(&proposed, &attempt.redacted_action(started.action.clone()));
        }
        attempt.end_action(started, Outcome::of(&result));
        result
    }

    /// The action as the gate is to see it.
    fn into_proposal(self) -> Proposal {
        let Self { attempt, verb, target, id, fields } = self;
        // An approval is of the values that are wanted, whichever values were found.
        let new_values = Vec::from_iter(fields.iter().map(|field| (&field.path, &field.new)));
        let wanted = format!("{new_values:?}");
        // Nothing is kept of what a plain reconciler wanted last time.
        let trigger = attempt.circumstances().trigger(Wanted::NotKnown);
        // Redacted ahead of the gate, since `made` builds a key of the target and the id, and status shows
        // that key. It comes before any cut, since a part of a secret is not recognised.
        let id = id.map(|id| attempt.redacted(&id));
        let action =
            Action::new(verb, &attempt.redacted(&target), id.as_deref(), trigger).with_fields(fields);

        let purpose = attempt.purpose_of(&action);
        // A first create makes something new, and takes nothing of an earlier object's.
        let is_first_create = verb == Verb::Create && purpose == Purpose::Resource;
        let is_inherited = attempt.has_unconfirmed_inheritance() && !is_first_create;
        Proposal { is_inherited, ..Proposal::new(action, purpose, wanted) }
    }
}

impl fmt::Debug for ActionBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ActionBuilder")
            .field("verb", &self.verb)
            .field("target", &self.target)
            .finish_non_exhaustive()
    }
}

impl Attempt {
    /// Record one of your own calls as an action, so that history shows what was sent, why, and how that
    /// ended. `target` is the sort of thing that the call is about, such as `bucket`.
    ///
    /// The action passes the gate first. By a create you say that you have searched and found nothing. So for
    /// a kind that holds data, a second create of the same target and [id](ActionBuilder::id) means that the
    /// first one's resource has gone, and it waits for approval.
    ///
    /// The managed layer and [`apply`](Self::apply) record their actions by themselves.
    pub fn action(&self, verb: Verb, target: &str) -> ActionBuilder<'_> {
        ActionBuilder { attempt: self, verb, target: target.into(), id: None, fields: Vec::new() }
    }

    /// What an action's trigger is worked out from, as far as this attempt has read.
    pub(crate) fn circumstances(&self) -> Circumstances {
        if self.gathered.lock().is_upkeep {
            // Upkeep only follows a rotated Secret.
            return Circumstances {
                inputs_changed: true,
                has_succeeded_in_process: true,
                ..Circumstances::default()
            };
        }
        let life = &self.lifecycle;
        // An object can be Ready while a change waits in its plan, as under `observe`. The change then looks
        // applied, and only the plan shows that it is not.
        let is_planned = |trigger| life.plan().is_some_and(|plan| plan.has_trigger(trigger));
        let is_edited = life.last_applied() != Some(life.generation) || is_planned(Trigger::Edit);
        let inputs_changed_before = life.inputs_changed || is_planned(Trigger::Dependency);
        let inputs_changed = inputs_changed_before || self.gathered.lock().inputs_changed;
        Circumstances {
            is_deleting: life.deleting,
            is_edited,
            inputs_changed,
            has_succeeded_in_process: self.earlier.has_succeeded,
        }
    }

    /// Asks the gate, and returns once the action is on disk.
    ///
    /// `same_commit` is written together with the action, so a crash keeps both or neither.
    pub(crate) async fn start_action(
        &self,
        proposal: Proposal,
        same_commit: Option<Fact>,
    ) -> Result<Started, Failure> {
        // A delete outside a cleanup may rest on what a list lacks, so the lists must have been whole.
        if proposal.action.verb == Verb::Delete && !self.lifecycle.deleting {
            self.check_nothing_is_left_out()?;
        }
        let action = self.pass_gate(proposal).await?;
        self.log_start(action, same_commit).await
    }

    /// Returns once an action that has passed the gate is on disk.
    pub(super) async fn log_start(
        &self,
        action: Action,
        same_commit: Option<Fact>,
    ) -> Result<Started, Failure> {
        if self.stop_deferring_uses() {
            self.publish_checkpoint().await?;
        }
        let number = self.gathered.lock().next_action_number();
        let mut facts = Vec::from_iter(same_commit);
        facts.push(Fact::ActionStarted { number, action: action.clone() });
        // The call has not been sent yet, so a failure to log it leaves no doubt.
        self.host.log(facts).await.map_err(Failure::without_effect)?;
        Ok(Started { number, action })
    }

    /// Records how an action has ended. The action is redacted again, since its reply may have given it an
    /// id.
    pub(crate) fn end_action(&self, Started { number, action }: Started, outcome: Outcome) {
        self.record(vec![Fact::ActionEnded { number, action: self.redacted_action(action), outcome }]);
    }

    /// Records that the action's work goes on past this attempt. A later attempt
    /// [ends](Self::end_operation_actions) the action.
    pub(crate) fn leave_action_running(&self, Started { number, action }: Started) {
        self.record(vec![Fact::ActionRunning { number, action: self.redacted_action(action) }]);
    }

    /// Ends the actions that earlier attempts have left running.
    pub(crate) fn end_operation_actions(&self, outcome: Outcome) {
        let ended = std::mem::take(&mut self.gathered.lock().operation_actions);
        self.record(ended.iter().map(|open| open.end(outcome)).collect());
    }

    /// Sends facts to the log, and does not wait for the disk. The log gets them before anything that
    /// follows.
    pub(crate) fn record(&self, facts: Vec<Fact>) {
        if !facts.is_empty() {
            self.host.tell(News::Work(facts));
        }
    }

    /// The action as it may be stored and shown: with no secret in its target or id, and within its limits.
    /// Its fields need nothing here, since `field_change` has redacted each one.
    pub(super) fn redacted_action(&self, mut action: Action) -> Action {
        action.target = self.redacted(&action.target);
        action.id = action.id.map(|id| self.redacted(&id));
        action.bounded()
    }
}
