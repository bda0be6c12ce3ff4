//! Deleting, until the resource is seen to be gone.

use super::{
    decision::{Call, Draft, Next, Step, conflict},
    event::Event,
    seen::Seen,
    state::{Ownership, Stage, State},
};
use crate::plan::{Purpose, Verb, Wanted};

impl Draft<'_> {
    /// The object is being deleted, and a read shows its own resource.
    pub(super) fn delete(&mut self, seen: Seen) -> Next {
        let id = &seen.id;
        if self.outside.ownership == Some(Ownership::Superseded) {
            self.leave(id, "another object holds it");
            return Err(Step::Done(None));
        }
        if let State::Deleting { stage, was_ignored, .. } = self.outside.state {
            self.wait_for_unpolled_operation()?;
            if matches!(stage, Stage::Accepted(_) | Stage::Ignored) {
                self.wait_while_busy(&seen)?;
            }
            if let Stage::Accepted(at) = stage {
                // Once one has been ignored, there is no use in waiting a read lag for each repeat.
                if !was_ignored && self.context.is_recent(at) {
                    return Err(self.wait(
                        "Deleting",
                        format!("{id} has been deleted, and is still listed"),
                        at,
                    ));
                }
                let message = format!("the cloud accepts the delete, and {id} stays");
                return self.ignored(&seen, conflict("DeleteIgnored", message));
            }
        }
        self.end_unpolled_operation();
        // A delete by id is safe to repeat, so one that is in doubt is sent again at once.
        let action = self.action(Verb::Delete, Some(id), Wanted::Different);
        Err(Step::Send(
            self.propose(action, Purpose::Resource, ""),
            Some(Event::DeleteSent),
            Call::Delete(seen),
        ))
    }

    /// The object is being deleted, and has no resource. `before` is the state before that was established.
    pub(super) fn let_go(&mut self, namesake: Option<&Seen>, before: &State) -> Next {
        if let Some(since) = self.outside.late_create
            && let Some(left) = self.time_for_late_calls(Some(since))
        {
            let message = "a create that had no clear answer may yet make it again";
            return Err(self.wait_at_most(left, "CreateUnanswered", message, since));
        }
        let was_asked = before.create().is_some();
        if !self.context.settings.can_search() && self.may_have_unrecorded_resource() && !was_asked {
            self.say_what_may_be_left("no search can find it");
        }
        if let Some(namesake) = namesake {
            self.leave(&namesake.id, "it is not this object's");
        }
        self.leave_other_matches()
    }

    /// Ends the cleanup.
    pub(super) fn leave_other_matches(&mut self) -> Next {
        for other in self.own_matches() {
            self.leave(&other.id, "it is a second one with this object's identity");
        }
        Err(Step::Done(None))
    }

    /// Says why a resource stays behind.
    pub(super) fn leave(&mut self, id: &str, why: &str) {
        self.note("LeftAlone", format!("{id} is not deleted, since {why}"));
    }

    pub(super) fn say_what_may_be_left(&mut self, why: &str) {
        self.note("MayBeLeft", format!("anything that an earlier object made is not deleted, since {why}"));
    }
}
