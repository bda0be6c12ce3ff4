//! Deleting, until the resource is seen to be gone.

use jiff::Timestamp;

use super::{
    decision::{Call, Check, Draft, Next, Step, conflict},
    event::Event,
    seen::Seen,
    state::{Ownership, Stage, State},
};
use crate::plan::{Purpose, Verb, Wanted};

impl Draft<'_> {
    /// The object is being deleted, and a read shows its own resource.
    pub(super) fn delete(&mut self, seen: Seen) -> Next {
        debug_assert!(self.context.is_deleting());
        if self.outside.ownership == Some(Ownership::Superseded) {
            self.note_left_alone(&seen.id, "another object holds it");
            return Err(Step::Done(None));
        }
        self.wait_for_last_delete(&seen)?;
        self.end_unpolled_operation();
        // A delete by id is safe to repeat, so one that is in doubt is sent again at once.
        let action = self.action(Verb::Delete, Some(&seen.id), Wanted::Different);
        let proposal = self.propose(action, Purpose::Resource, "");
        Err(Step::Send(proposal, Some(Event::DeleteSent), Call::Delete(seen)))
    }

    /// Passes unless an earlier delete is still at work, may yet show, or is found to have been ignored.
    fn wait_for_last_delete(&mut self, seen: &Seen) -> Check {
        let State::Deleting { stage, was_ignored, .. } = self.outside.state else { return Ok(()) };
        self.wait_for_unpolled_operation()?;
        if matches!(stage, Stage::Accepted(_) | Stage::Ignored) {
            self.wait_while_busy(seen)?;
        }
        let Stage::Accepted(at) = stage else { return Ok(()) };
        // Once one has been ignored, there is no use in waiting a read lag for each repeat.
        if !was_ignored && self.context.is_recent(at) {
            return Err(self.wait_for_delete_to_show(seen, at));
        }
        let message = format!("the cloud accepts the delete, and {} stays", seen.id);
        Err(self.fail_as_ignored(seen, conflict("DeleteIgnored", message)))
    }

    /// The step that reads again, since reads may lag behind the delete of `seen`.
    pub(super) fn wait_for_delete_to_show(&self, seen: &Seen, accepted_at: Timestamp) -> Step {
        self.wait("Deleting", format!("{} has been deleted, and is still listed", seen.id), accepted_at)
    }

    /// The object is being deleted, and has no resource. This ends the cleanup, so that the finalizer can
    /// go, and names whatever stays behind. `before` is the state before absence was established.
    pub(super) fn finish_cleanup(&mut self, namesake: Option<&Seen>, before: &State) -> Next {
        debug_assert!(self.context.is_deleting() && self.outside.is_absent());
        // Once the finalizer has gone, nothing would delete what a late create makes.
        if let Some(since) = self.outside.late_create
            && let Some(left) = self.time_for_late_call(since)
        {
            let message = "a create that had no clear answer may yet make it again";
            return Err(self.wait_at_most(left, "CreateUnanswered", message, since));
        }
        let may_leave_something = !self.context.settings.can_search() && self.may_have_unrecorded_resource();
        // With no search, the wait for a create has ended with a person's answer or a read by its id.
        let has_settled_create = before.create().is_some();
        if may_leave_something && !has_settled_create {
            self.note_may_be_left("no search can find it");
        }
        if let Some(namesake) = namesake {
            self.note_left_alone(&namesake.id, "it is not this object's");
        }
        Err(self.leave_other_matches())
    }

    /// The step that ends the cleanup, and leaves any other resource that has the object's identity.
    pub(super) fn leave_other_matches(&mut self) -> Step {
        for other in self.own_matches() {
            self.note_left_alone(&other.id, "it is a second one with this object's identity");
        }
        Step::Done(None)
    }

    /// Says why a resource stays behind.
    pub(super) fn note_left_alone(&mut self, id: &str, why: &str) {
        self.note("LeftAlone", format!("{id} is not deleted, since {why}"));
    }

    /// Says why something may stay behind that cannot be named.
    pub(super) fn note_may_be_left(&mut self, why: &str) {
        self.note(
            "MayBeLeft",
            format!("anything that another object with its seed made is not deleted, since {why}"),
        );
    }
}
