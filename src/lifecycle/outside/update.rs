//! Bringing a resource that exists to what the spec wants.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{
    decision::{Call, Check, Draft, Next, Notice, Step, conflict, fail_in},
    event::Event,
    seen::Seen,
    set_fields::SetFields,
    state::{Ownership, Stage, State, Update},
};
use crate::{
    failure::{Class, Failure},
    lifecycle::time::{DAY, elapsed},
    plan::{Action, Circumstances, FieldChange, Purpose, REDACTED, Trigger, Verb, Wanted},
};

/// How many drifted fields of one update are posted as Events.
const MAX_DRIFT: usize = 8;
/// The check that no field differs which cannot change.
const FIXED_FIELDS: &str = "fixed fields";

/// What a comparison has found.
#[derive(Clone, Debug, Default)]
pub(crate) struct Differences {
    pub fields: Vec<Difference>,
    /// The wanted value of each top-level field that differs, for the update. It is never stored.
    pub changes: Map<String, Value>,
    /// A digest of the generation and of all that is wanted, but for secrets.
    pub wanted: String,
    /// Each field that has left the spec with no word on what that means, and the value that it keeps.
    pub removed: Vec<FieldChange>,
    /// The fields that the layer has set, as this comparison shows them.
    pub set: SetFields,
    /// The same once the update has landed.
    pub set_after_update: SetFields,
    /// The same without those that have left the spec.
    pub set_after_leaving: SetFields,
}

#[derive(Clone, Debug)]
pub(crate) struct Difference {
    pub change: FieldChange,
    pub is_fixed: bool,
}

impl Differences {
    /// `mtu is 1300, not 1400`
    fn in_words(&self) -> String {
        in_words(self.fields.iter())
    }

    /// The same of the fields that cannot change, if any of those differs.
    pub(super) fn fixed_in_words(&self) -> Option<String> {
        Some(in_words(self.fields.iter().filter(|one| one.is_fixed))).filter(|words| !words.is_empty())
    }
}

fn in_words<'a>(differences: impl Iterator<Item = &'a Difference>) -> String {
    let one = |Difference { change, .. }: &Difference| {
        format!("{} is {}, not {}", change.path, change.old_text(), change.new_text())
    };
    Vec::from_iter(differences.map(one)).join("; ")
}

impl Draft<'_> {
    pub(super) fn compared(&mut self, seen: Seen, differences: Differences) -> Next {
        if self.context.requests.observe {
            return self.report(seen, differences);
        }
        let update = match &self.outside.state {
            State::Present { known, update } if known.id == seen.id => update.clone(),
            _ => return self.claim_if_it_fits(seen, &differences),
        };
        self.record(Event::FieldsSet { fields: differences.set.clone() });
        self.wait_while_busy(&seen)?;
        if let Some(fixed) = differences.fixed_in_words() {
            let message = format!(
                "{fixed}, and that cannot change: put the spec back. To delete this object and make it anew would destroy its resource, with any data in it"
            );
            return Err(fail_in(FIXED_FIELDS, Failure::invalid(message).with_code("Immutable")));
        }
        self.tell(Notice::Passed(FIXED_FIELDS));
        if self.context.unpolled_since.is_some() {
            if update.as_ref().is_some_and(|last| last.wanted != differences.wanted) {
                // An edit does not wait a day for it. It may yet land, as any call in doubt may.
                self.record(Event::OperationLost);
            } else if !differences.fields.is_empty() {
                self.wait_for_unpolled_operation()?;
            }
            self.end_unpolled_operation();
        }
        if differences.fields.is_empty() {
            for (field, message) in update.into_iter().flat_map(|update| update.drift) {
                self.tell(Notice::Corrected { field, message });
            }
            self.record(Event::Applied { wanted: differences.wanted.clone() });
            // Only now, so that the rest of the edit does not wait with them.
            if !differences.removed.is_empty() {
                return Err(self.leave_fields(seen, differences));
            }
            return self.in_order(&seen);
        }

        // One update for each attempt, even where what is wanted changes with every comparison.
        let same = update.filter(|last| last.wanted == differences.wanted || self.context.has_updated);
        if let Some(Update { stage: Stage::Accepted(at), was_ignored, .. }) = same.as_deref() {
            // Once it has been ignored, there is no use in waiting a read lag for each repeat.
            if !was_ignored && self.context.is_recent(*at) {
                let message = format!("an update was accepted, and still {}", differences.in_words());
                return Err(self.wait("Updating", message, *at));
            }
            let message =
                format!("the cloud accepts the update and keeps its own value: {}", differences.in_words());
            return self.ignored(&seen, conflict("UpdateIgnored", message));
        }
        let was_ignored = same.is_some_and(|last| last.was_ignored || last.stage == Stage::Ignored);
        Err(self.send_update(seen, differences, was_ignored))
    }

    fn leave_fields(&self, seen: Seen, differences: Differences) -> Step {
        let paths = Vec::from_iter(differences.removed.iter().map(|field| field.path.as_str())).join(" ");
        let action =
            self.action(Verb::Update, Some(&seen.id), Wanted::Different).with_fields(differences.removed);
        let event = Event::FieldsSet { fields: differences.set_after_leaving };
        Step::LeaveFields(self.propose(action, Purpose::LeaveFields, &paths), event, seen)
    }

    fn send_update(&self, seen: Seen, differences: Differences, was_ignored: bool) -> Step {
        let Differences { fields, changes, wanted, set, set_after_update, .. } = differences;
        let fields = Vec::from_iter(fields.into_iter().map(|one| one.change));
        let trigger = self.trigger_of_update(&wanted, &fields);
        // An update that only finishes a create corrects nothing.
        let has_drifted = trigger == Trigger::Drift && self.outside.applied.is_some();
        let drifted = fields.iter().filter(|_| has_drifted).take(MAX_DRIFT);
        let drift = drifted.map(|field| {
            let (path, found, wanted) = (&field.path, field.old_text(), field.new_text());
            (path.clone(), format!("{path} had drifted to {found}, and is {wanted} again"))
        });
        let drift = drift.collect();
        let action = Action::new(Verb::Update, &self.context.object.kind, Some(&seen.id), trigger);
        let is_new = self.outside.applied.is_none() && self.outside.ownership == Some(Ownership::Created);
        let purpose = if is_new { Purpose::FinishCreate } else { Purpose::Resource };
        let proposal = self.propose(action.with_fields(fields), purpose, &wanted);
        let fields = Some(set_after_update).filter(|after| *after != set);
        let update = Box::new(Update { wanted, stage: Stage::Sent, was_ignored, drift, fields });
        Step::Send(proposal, Some(Event::UpdateSent { update }), Call::Update { seen, changes })
    }

    fn trigger_of_update(&self, wanted: &str, fields: &[FieldChange]) -> Trigger {
        let circumstances = self.context.circumstances;
        let Some(applied) = &self.outside.applied else {
            return circumstances.trigger(Wanted::NotKnown);
        };
        if applied != wanted {
            return circumstances.trigger(Wanted::Different);
        }
        let has_secret = fields.iter().any(|field| field.new.as_deref() == Some(REDACTED));
        // The digest covers the generation. So that was applied, even if the attempt then failed.
        Circumstances { is_edited: false, ..circumstances }.trigger(if has_secret {
            Wanted::SameButForSecrets
        } else {
            Wanted::Same
        })
    }

    /// What the cloud says is wrong with the resource explains more than `failure` does.
    pub(super) fn ignored(&mut self, seen: &Seen, failure: Failure) -> Next {
        self.record(Event::Ignored);
        Err(Step::Fail(seen.failure.clone().unwrap_or(failure)))
    }

    pub(super) fn wait_while_busy(&mut self, seen: &Seen) -> Check {
        let Some(state) = &seen.busy else { return Ok(()) };
        let message = format!("{} is {state}", seen.id);
        let since = self.context.object.provisioning_since.unwrap_or(self.context.now);
        if elapsed(since, self.context.now) > DAY {
            let failure = Failure::new(Class::Transient, format!("{message}, after a day"));
            return Err(Step::Fail(failure.with_code("StillBusy")));
        }
        self.record(Event::WorkedOn);
        Err(self.wait("Busy", message, since))
    }

    /// The resource is as it is wanted.
    fn in_order(&mut self, seen: &Seen) -> Next {
        self.check_no_other_match()?;
        if let Some(failure) = &seen.failure {
            return Err(Step::Fail(failure.clone()));
        }
        let late = self.time_for_late_calls(self.outside.late_call.max(self.outside.late_create));
        // The read may show what the earlier object has just deleted.
        let has_inherited =
            !self.context.object.is_first && self.outside.ownership != Some(Ownership::Created);
        let inherited_at = self.context.object.created.filter(|_| has_inherited);
        let lag = inherited_at.map(|at| self.context.left_of(self.context.settings.read_lag, at));
        Err(Step::Done(late.max(lag).filter(|left| !left.is_zero())))
    }

    /// How long until a call that has been in doubt since then must have shown, if it ever lands.
    pub(super) fn time_for_late_calls(&mut self, since: Option<Timestamp>) -> Option<Duration> {
        let left = self.context.left_of(self.context.settings.doubt(), since?);
        if left.is_zero() {
            self.record(Event::DoubtEnded);
            return None;
        }
        Some(left)
    }

    /// For an object that only observes.
    fn report(&mut self, seen: Seen, differences: Differences) -> Next {
        self.wait_while_busy(&seen)?;
        Err(match seen.failure.clone() {
            Some(failure) => Step::Fail(failure),
            None if differences.fields.is_empty() => Step::Done(None),
            // The gate holds it back.
            None => self.send_update(seen, differences, false),
        })
    }
}
