//! Recording an action before its call is sent, and its outcome afterwards.

use std::{fmt, future::Future};

use serde::Serialize;

use super::{Attempt, host::News};
use crate::{
    failure::Failure,
    lifecycle::Fact,
    plan::{Action, Circumstances, FieldChange, Outcome, Proposal, Purpose, Trigger, Verb, Wanted},
};

/// A call of your own that is to be recorded. [`Attempt::action`] makes one.
#[must_use = "nothing is recorded or sent until `send` is awaited"]
pub struct ActionBuilder<'a> {
    attempt: &'a Attempt,
    verb: Verb,
    target: String,
    id: Option<String>,
    fields: Vec<FieldChange>,
}

/// An action that is in the log. If it is dropped, the log gets the outcome `unknown` when the attempt ends.
#[must_use]
pub(crate) struct Started {
    number: u32,
    pub action: Action,
}

impl ActionBuilder<'_> {
    /// Names the one thing that the call is about.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Adds a field that the call changes. `None` stands for a field that is unset. Both values are
    /// hidden where the name or the new value is a secret's.
    pub fn field(mut self, name: &str, old: impl Serialize, new: impl Serialize) -> Self {
        let [old, new] = [serde_json::to_value(old), serde_json::to_value(new)]
            .map(|value| value.unwrap_or_else(|error| format!("not JSON: {error}").into()));
        self.fields.push(self.attempt.field_change(name, &old, &new, false));
        self
    }

    /// Records the action, awaits `call` once that is on disk, and records how it ended.
    ///
    /// If the gate holds the action back, `call` is dropped and this fails. Pass that failure on.
    pub async fn send<T, E: Into<Failure>>(
        self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        self.send_for_id(call, |_| None::<String>).await
    }

    /// [`send`](Self::send), for a create whose reply gives the id.
    pub async fn send_for_id<T, E: Into<Failure>, Id: Into<String>>(
        self,
        call: impl Future<Output = Result<T, E>>,
        id: impl FnOnce(&T) -> Option<Id>,
    ) -> Result<T, Failure> {
        let attempt = self.attempt;
        let trigger = attempt.circumstances().trigger(Wanted::NotKnown);
        let wanted = Vec::from_iter(self.fields.iter().map(|field| (&field.path, &field.new)));
        let wanted = format!("{wanted:?}");
        let action =
            Action::new(self.verb, &self.target, self.id.as_deref(), trigger).with_fields(self.fields);
        let action = attempt.shown(action);
        let purpose = attempt.purpose_of(&action);
        // A first create makes something new, and takes nothing of an earlier object's.
        let is_new = action.verb == Verb::Create && purpose == Purpose::Resource;
        let is_inherited = attempt.has_unconfirmed_inheritance() && !is_new;
        let proposal = Proposal { is_inherited, ..Proposal::new(action.clone(), purpose, wanted) };

        let mut started = attempt.start_action(proposal, None).await?;
        let result = call.await.map_err(Into::into);
        if let Some(id) = result.as_ref().ok().and_then(id) {
            started.action.id = Some(id.into());
        }
        if result.is_ok() {
            attempt.follow_made(&action, &attempt.shown(started.action.clone()));
        }
        attempt.end_action(started, Outcome::of(&result));
        result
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
    /// Wraps a call of your own in an action, so that history shows what was sent, why, and how that
    /// ended. `target` is the sort of thing that the call is about, such as `bucket`.
    ///
    /// The action passes the gate first. A create says that you have looked and found nothing. So for a kind
    /// that holds data, a second create of one target and [id](ActionBuilder::id) waits for approval.
    ///
    /// The managed layer and [`apply`](Self::apply) record their actions by themselves.
    pub fn action(&self, verb: Verb, target: &str) -> ActionBuilder<'_> {
        ActionBuilder { attempt: self, verb, target: target.into(), id: None, fields: Vec::new() }
    }

    /// What an action's trigger is worked out from, as far as this attempt has read.
    pub(crate) fn circumstances(&self) -> Circumstances {
        let life = &self.lifecycle;
        // An object that only observes is Ready though its change has not been applied.
        let is_held = |trigger| life.plan().is_some_and(|plan| plan.has_trigger(trigger));
        Circumstances {
            is_deleting: life.deleting,
            is_edited: life.last_applied() != Some(life.generation) || is_held(Trigger::Edit),
            inputs_changed: life.inputs_changed
                || is_held(Trigger::Dependency)
                || self.gathered.lock().inputs_changed,
            was_in_order: self.earlier.was_in_order,
        }
    }

    /// Returns once the action has passed the gate and is on disk, in one commit with `beside`. Every
    /// action begins here.
    pub(crate) async fn start_action(
        &self,
        proposal: Proposal,
        beside: Option<Fact>,
    ) -> Result<Started, Failure> {
        let action = self.shown(proposal.action.clone());
        if action.verb == Verb::Delete && !self.lifecycle.deleting {
            self.check_nothing_is_left_out()?;
        }
        self.ask_gate(proposal)?;
        let number = self.gathered.lock().next_action_number();
        let facts = beside.into_iter().chain([Fact::ActionStarted { number, action: action.clone() }]);
        self.host.log(facts.collect()).await.map_err(Failure::without_effect)?;
        Ok(Started { number, action })
    }

    pub(crate) fn end_action(&self, Started { number, action }: Started, outcome: Outcome) {
        self.record(vec![Fact::ActionEnded { number, action: self.shown(action), outcome }]);
    }

    /// The action's call has begun an operation, so a later attempt [ends](Self::end_operation_actions) it.
    pub(crate) fn leave_action_running(&self, Started { number, action }: Started) {
        self.record(vec![Fact::ActionRunning { number, action: self.shown(action) }]);
    }

    /// Ends what an earlier attempt has left running.
    pub(crate) fn end_operation_actions(&self, outcome: Outcome) {
        let ended = std::mem::take(&mut self.gathered.lock().operation_actions);
        self.record(ended.iter().map(|open| open.end(outcome)).collect());
    }

    /// Returns at once. The log gets them before anything that follows.
    pub(crate) fn record(&self, facts: Vec<Fact>) {
        if !facts.is_empty() {
            self.host.tell(News::Work(facts));
        }
    }

    /// Its fields are redacted as they are made.
    pub(super) fn shown(&self, mut action: Action) -> Action {
        action.target = self.redacted(&action.target);
        action.id = action.id.map(|id| self.redacted(&id));
        action.bounded()
    }
}
