//! Bringing a resource that exists to what the spec wants.
//!
//! An update has worked only once a later comparison finds no difference. One that the cloud has accepted
//! gets a read lag to show, and then counts as ignored.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    context::{Context, Settings},
    decision::{Call, Check, Draft, Next, Notice, Step, conflict, fail_in},
    differences::Differences,
    event::Event,
    field_digests::FieldDigests,
    seen::Seen,
    state::{Outside, Ownership, Stage, State, Update},
};
use crate::{
    failure::{Class, Failure},
    lifecycle::time::{DAY, after, elapsed},
    plan::{Action, FieldChange, Proposal, Purpose, Trigger, Verb, Wanted},
};

/// How many drifted fields of one update are posted as Events.
const MAX_DRIFT: usize = 8;
/// The check that no field differs which cannot change.
const FIXED_FIELDS: &str = "fixed fields";

/// The first fields of an update that corrects drift, each with the message to post once it is corrected.
fn drift_messages(fields: &[FieldChange]) -> Vec<(String, String)> {
    let with_message = |field: &FieldChange| {
        let message =
            format!("{} had drifted to {}, and is {} again", field.path, field.old_text(), field.new_text());
        (field.path.clone(), message)
    };
    fields.iter().take(MAX_DRIFT).map(with_message).collect()
}

impl Outside {
    /// When the last call in doubt can no longer land, and undo a newer one.
    pub fn doubt_ends(&self, settings: &Settings) -> Option<Timestamp> {
        self.late_call.max(self.late_create).map(|since| after(since, settings.doubt_window()))
    }

    /// The object's resource, if the latest reading shows it and nothing about it is in question: its place, whose
    /// it is, or work that is under way. Only such a one is updated while its deletion waits.
    pub fn undisputed(&self, context: &Context) -> Option<Seen> {
        let State::Present { known, .. } = &self.state else { return None };
        let by_id = context.reading.by_id.iter().filter_map(|(_, seen)| seen.as_ref());
        let seen = context.reading.matches.iter().chain(by_id).find(|seen| seen.id == known.id)?;
        let object = &context.object;
        let has_identity = match seen.identity.value() {
            Some(stamp) => object.is_identified_by(stamp),
            None => known.lacks_identity,
        };
        let has_other_holder = seen.holder.value().is_some_and(|holder| holder != object.uid);
        let is_in_place = self.place.as_ref().is_none_or(|place| context.located.is_at(place));
        let is_idle = seen.busy.is_none() && !context.has_operation;
        (self.is_owned() && has_identity && !has_other_holder && is_in_place && is_idle).then(|| seen.clone())
    }
}

impl Draft<'_> {
    /// `seen` has been compared with the spec.
    pub(super) fn compared(&mut self, seen: Seen, differences: Differences) -> Next {
        if self.context.requests.observe {
            return self.compared_while_observing(seen, differences);
        }
        let mut last_update = match &self.outside.state {
            State::Present { known, update } if known.id == seen.id => update.as_deref().cloned(),
            // Any other resource was compared as a candidate for adoption.
            _ => return self.claim_if_it_fits(seen, &differences),
        };
        self.record(Event::FieldsSet { fields: differences.set.clone() });
        self.wait_while_busy(&seen)?;
        let differences = self.part_before_release(&differences).unwrap_or(differences);
        if let Some(shown) = last_update.take_if(|last| last.is_partial && !differences.is_partial) {
            self.end_partial_update(shown);
        }
        self.check_fixed_fields(&seen, &differences)?;
        self.wait_for_unpolled_update(last_update.as_ref(), &differences)?;
        if differences.fields.is_empty() {
            return self.no_field_differs(seen, differences, last_update);
        }

        // An attempt sends one update at most. So the one that it has sent counts as the same, even where
        // what is wanted changes with every comparison.
        let same_update =
            last_update.filter(|last| last.wanted == differences.wanted || self.context.has_updated);
        if let Some(Update { stage: Stage::Accepted(at), was_ignored, .. }) = same_update {
            // Once it has been ignored, there is no use in waiting a read lag for each repeat.
            if !was_ignored && self.context.is_recent(at) {
                let message = format!("an update was accepted, and still {}", differences.in_words());
                return Err(self.wait("Updating", message, at));
            }
            let message =
                format!("the cloud accepts the update and keeps its own value: {}", differences.in_words());
            return Err(self.fail_as_ignored(&seen, conflict("UpdateIgnored", message)));
        }
        Err(self.send_update(seen, differences, same_update.as_ref()))
    }

    fn compared_while_observing(&mut self, seen: Seen, differences: Differences) -> Next {
        self.wait_while_busy(&seen)?;
        Err(match seen.failure.clone() {
            Some(failure) => Step::Fail(failure),
            None if differences.fields.is_empty() => Step::Done(None),
            // The gate stops the update, and status then says what would change.
            None => self.send_update(seen, differences, None),
        })
    }

    /// Passes unless a field differs that cannot change.
    fn check_fixed_fields(&mut self, seen: &Seen, differences: &Differences) -> Check {
        if let Some(fixed) = differences.fixed_in_words() {
            let proposal = self.propose_update(seen, differences);
            let remedy = if proposal.needs_slot() { "roll the operator back" } else { "put the spec back" };
            let message = format!(
                "{fixed}, and that cannot change: {remedy}. To delete this object and make it anew would destroy its resource, with any data in it"
            );
            return Err(match fail_in(FIXED_FIELDS, Failure::invalid(message).with_code("Immutable")) {
                // Otherwise such a release would take Ready from every object, though it sends nothing.
                Step::Fail(failure) if proposal.needs_slot() => Step::FailAtGate(proposal, failure),
                step => step,
            });
        }
        self.notify(Notice::Passed(FIXED_FIELDS));
        Ok(())
    }

    /// Passes unless an operation that may not be polled has yet to show what is still wanted.
    fn wait_for_unpolled_update(&mut self, last_update: Option<&Update>, differences: &Differences) -> Check {
        if self.context.unpolled_since.is_none() {
            return Ok(());
        }
        let is_overtaken = last_update.is_some_and(|last| last.wanted != differences.wanted);
        if is_overtaken {
            // An edit does not wait a day for the operation. That may yet land, as any call in doubt may.
            self.record(Event::OperationLost);
        } else if !differences.fields.is_empty() {
            self.wait_for_unpolled_operation()?;
        }
        self.end_unpolled_operation();
        Ok(())
    }

    /// The resource has every wanted value, so `last_update` has worked, if there was one.
    fn no_field_differs(
        &mut self,
        seen: Seen,
        differences: Differences,
        last_update: Option<Update>,
    ) -> Next {
        if let Some(update) = last_update {
            self.report_corrected_drift(update);
        }
        let fields = FieldDigests::new(differences.field_digests.values());
        self.record(Event::Applied { wanted: differences.wanted.clone(), fields });
        // Removed fields wait for a person. They come last, so that the rest of the edit does not wait too.
        if !differences.removed.is_empty() {
            return Err(self.leave_fields(seen, differences));
        }
        self.check_no_other_match()?;
        if let Some(failure) = seen.failure {
            return Err(Step::Fail(failure));
        }
        Err(Step::Done(self.time_until_recheck()))
    }

    /// How soon a resource that is as it is wanted must be read again, since that may not last.
    fn time_until_recheck(&mut self) -> Option<Duration> {
        // A call in doubt may land late, and undo a newer one.
        let doubt_since = self.outside.late_call.max(self.outside.late_create);
        let doubt_left = doubt_since.and_then(|since| self.time_for_late_call(since));

        // The read may show what the earlier object has just deleted.
        let object = &self.context.object;
        let has_inherited = !object.is_first && self.outside.ownership != Some(Ownership::Created);
        let lag_left = match object.created {
            Some(created) if has_inherited => self.context.left_of(self.context.settings.read_lag, created),
            _ => Duration::ZERO,
        };

        let left = lag_left.max(doubt_left.unwrap_or_default());
        if left.is_zero() { None } else { Some(left) }
    }

    /// The step that asks the gate whether the fields that have left the spec may keep their values.
    fn leave_fields(&self, seen: Seen, differences: Differences) -> Step {
        let paths = Vec::from_iter(differences.removed.iter().map(|field| field.path.as_str())).join(" ");
        let action =
            self.action(Verb::Update, Some(&seen.id), Wanted::Different).with_fields(differences.removed);
        let event = Event::FieldsSet { fields: differences.set_after_leaving };
        Step::LeaveFields(self.propose(action, Purpose::LeaveFields, &paths), event, seen)
    }

    /// The update that would remove `differences`, as it is put to the gate.
    fn propose_update(&self, seen: &Seen, differences: &Differences) -> Box<Proposal> {
        let finishes_create =
            self.outside.applied.is_none() && self.outside.ownership == Some(Ownership::Created);
        let purpose = if finishes_create { Purpose::FinishCreate } else { Purpose::Resource };
        let trigger = self.trigger_of_update(differences);
        let fields = differences.fields.iter().map(|one| one.change.clone());
        let action = Action::new(Verb::Update, &self.context.object.kind, Some(&seen.id), trigger);
        let mut proposal = self.propose(action.with_fields(fields), purpose, &differences.wanted);
        proposal.is_staged = !finishes_create;
        proposal
    }

    /// The step that sends an update. `repeats` is the earlier update that wanted the same, if any.
    fn send_update(&self, seen: Seen, differences: Differences, repeats: Option<&Update>) -> Step {
        let proposal = self.propose_update(&seen, &differences);
        let Differences { fields, changes, wanted, set, set_after_update, is_partial, .. } = differences;
        let fields = Vec::from_iter(fields.into_iter().map(|one| one.change));

        // An update that only finishes a create corrects nothing.
        let corrects_drift = proposal.action.trigger == Trigger::Drift && self.outside.applied.is_some();
        let update = Box::new(Update {
            wanted,
            stage: Stage::Sent,
            was_ignored: repeats.is_some_and(|last| last.was_ignored || last.stage == Stage::Ignored),
            drift: if corrects_drift { drift_messages(&fields) } else { Vec::new() },
            fields: (set_after_update != set).then_some(set_after_update),
            is_partial,
        });
        Step::Send(proposal, Some(Event::UpdateSent { update }), Call::Update { seen, changes })
    }

    /// Posts the drift that `update` has corrected, now that its effect has shown.
    fn report_corrected_drift(&mut self, update: Update) {
        for (field, message) in update.drift {
            self.notify(Notice::Corrected { field, message });
        }
    }

    /// Ends an update that has left a release out. The resource is then as it was last applied again.
    fn end_partial_update(&mut self, update: Update) {
        self.report_corrected_drift(update);
        if let Some(wanted) = self.outside.applied.clone() {
            self.record(Event::Applied { wanted, fields: self.outside.applied_fields.clone() });
        }
    }

    /// Records that an accepted call has had no effect, and gives the step that fails.
    pub(super) fn fail_as_ignored(&mut self, seen: &Seen, failure: Failure) -> Step {
        self.record(Event::Ignored);
        // What the cloud says is wrong with the resource explains more than `failure` does.
        Step::Fail(seen.failure.clone().unwrap_or(failure))
    }

    /// Passes unless the cloud says that it is still at work on `seen`. After a day that is a failure.
    pub(super) fn wait_while_busy(&mut self, seen: &Seen) -> Check {
        let Some(state) = &seen.busy else { return Ok(()) };
        let message = format!("{} is {state}", seen.id);
        let since = self.context.object.provisioning_since.unwrap_or(self.context.now);
        if elapsed(since, self.context.now) > DAY {
            let failure = Failure::new(Class::Transient, format!("{message}, after a day"));
            return Err(Step::Fail(failure.with_code("StillBusy")));
        }
        // The read lag of an accepted call counts from the end of its work, so it begins again.
        self.record(Event::WorkedOn);
        Err(self.wait("Busy", message, since))
    }

    /// How long until a call that has been in doubt since then must have shown, if it ever lands. Once that
    /// time is up, this records the end of the doubt, and gives none.
    pub(super) fn time_for_late_call(&mut self, since: Timestamp) -> Option<Duration> {
        let left = self.context.left_of(self.context.settings.doubt_window(), since);
        if left.is_zero() {
            self.record(Event::DoubtEnded);
            return None;
        }
        Some(left)
    }
}
