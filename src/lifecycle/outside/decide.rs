//! Which rule an input goes to, and the rules that every sort of call shares: where an attempt begins, and
//! what a call's answer means.

use super::{
    context::Context,
    decision::{Check, Decision, Draft, Next, Notice, Step, fail_in},
    differences::Differences,
    event::{Answer, Event},
    reading::Shown,
    seen::Seen,
    state::{Origin, Outside, Stage, State},
};
use crate::{
    failure::{Class, Failure},
    lifecycle::WaitReason,
};

/// The check that the spec and the credentials still point to where the resource is.
const PLACE: &str = "place";

/// What the last [`Step`] has given.
#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// An attempt has begun.
    Begin,
    /// The context has the place.
    Located,
    /// The context has what a search, or a read by id, has shown.
    Read,
    /// This resource has been compared with the spec.
    Compared(Seen, Box<Differences>),
    /// The claim of this resource has been answered, with whether it was granted.
    Claimed(Seen, bool),
    /// Its stamps have been written, or the kind has no verb for that.
    Stamped(Seen),
    /// The request to adopt it has been marked as handled.
    Acknowledged(Seen),
    /// The fields that have left the spec have been forgotten.
    FieldsLeft(Seen),
    /// The cloud has accepted a create, an update or a delete. A create's reply may give the id.
    Accepted(Option<String>),
    /// That call has failed, or could not be sent.
    CallFailed(Failure),
    OperationSucceeded,
    /// The operation has failed. There is no failure where an edit or a retry has overtaken it, so that the
    /// attempt goes on.
    OperationFailed(Option<Failure>),
    /// The operation has timed out, or cannot be polled any more. The failure is as above.
    OperationLost(Option<Failure>),
    /// Any other step has failed.
    Failed(Failure),
}

impl Outside {
    /// The events that `input` calls for, and what the attempt does next.
    pub fn decide(&self, input: Input, context: &Context) -> Decision {
        let mut draft = Draft::new(self.clone(), context);
        let next = match input {
            Input::Begin => draft.begin(),
            Input::Located => draft.located(),
            Input::Read => draft.read(),
            Input::Compared(seen, differences) => draft.compared(seen, *differences),
            Input::Claimed(seen, is_granted) => draft.claimed(seen, is_granted),
            Input::Stamped(seen) => draft.stamped(seen),
            Input::Acknowledged(seen) => draft.work_on(seen),
            Input::FieldsLeft(seen) => Err(Step::Compare(seen)),
            Input::Accepted(id) => draft.accepted(id),
            Input::CallFailed(failure) => draft.call_failed(failure),
            Input::OperationSucceeded => draft.operation_succeeded(),
            Input::OperationFailed(failure) => draft.operation_ended_badly(Event::OperationFailed, failure),
            Input::OperationLost(failure) => draft.operation_ended_badly(Event::OperationLost, failure),
            Input::Failed(failure) => draft.failed(failure),
        };
        draft.finish(next)
    }
}

impl Draft<'_> {
    fn begin(&mut self) -> Next {
        // This event changes nothing, and so is not recorded, unless a time in the record lies in the future.
        self.record(Event::ClockWentBack);
        // An earlier attempt has ended without recording the answer to its call, which may have gone out.
        if self.outside.state.stage() == Some(Stage::Sent) {
            self.record(Event::Answered { answer: Answer::InDoubt });
        }
        Err(Step::Locate)
    }

    fn located(&mut self) -> Next {
        self.check_place()?;
        // An object that only observes does not follow an operation, and goes straight to the read.
        let must_poll = self.context.has_operation && !self.context.requests.observe;
        Err(if must_poll { Step::Poll } else { Step::Search })
    }

    /// Passes unless something may exist in one place, and the spec or the credentials point to another.
    /// A read there would show nothing, and absence counts only where the resource was made.
    fn check_place(&mut self) -> Check {
        let located = &self.context.located;
        if let Some(made) = &self.outside.place
            && !self.outside.is_absent()
            && !located.is_at(made)
        {
            let message = format!(
                "it was made in {}, and the spec or the credentials now point to {}: point them back, or abandon it",
                made.words,
                located.place.as_ref().map_or("no place", |place| &place.words)
            );
            return Err(fail_in(PLACE, Failure::invalid(message).with_code("PlaceChanged")));
        }
        self.notify(Notice::Passed(PLACE));
        Ok(())
    }

    pub(super) fn read(&mut self) -> Next {
        let shown = self.shown()?;
        if self.context.requests.observe {
            return self.observe(shown);
        }
        match shown {
            Shown::Own(seen) => self.found_own(seen),
            Shown::Several => self.choose_among_matches(),
            Shown::Foreign(seen) => self.found_none(Some(seen)),
            Shown::Nothing => self.found_none(None),
        }
    }

    /// A read does not show the object's own resource. `namesake` is what it shows in its place, if anything.
    fn found_none(&mut self, namesake: Option<Seen>) -> Next {
        let before = self.outside.state.clone();
        self.confirm_absence(namesake.as_ref())?;
        debug_assert!(self.outside.is_absent());
        self.end_unpolled_operation();
        if self.context.is_deleting() {
            return self.finish_cleanup(namesake.as_ref(), &before);
        }
        if let Some(other) = self.own_matches().next() {
            let message =
                format!("{} has its identity, and takes the place of the one that is gone", other.id);
            self.note("Replaced", message);
            // The old id is forgotten, so the same reading now shows the other one as its own.
            return self.read();
        }
        self.check_before_create(namesake.as_ref())?;
        self.create_anew(&before)
    }

    /// The resource is the object's own, and any request to adopt has been handled.
    pub(super) fn work_on(&mut self, seen: Seen) -> Next {
        if self.context.is_deleting() {
            return self.delete(seen);
        }
        self.check_may_change()?;
        self.restore_stamps(&seen)?;
        Err(Step::Compare(seen))
    }

    fn accepted(&mut self, id: Option<String>) -> Next {
        let is_create = self.outside.state.create().is_some();
        self.record(Event::Answered { answer: Answer::Accepted(id) });
        if self.context.has_operation {
            Err(Step::Poll)
        } else if is_create && !self.context.settings.can_search() {
            // After a lost disk, only the id in status leads back to it.
            Err(Step::PublishAndSearch)
        } else {
            Err(Step::Search)
        }
    }

    /// Records whether the failed call may have taken effect. `create.rs` says what follows if so.
    fn call_failed(&mut self, failure: Failure) -> Next {
        // A delete that finds nothing has got what it wanted.
        if matches!(self.outside.state, State::Deleting { .. }) && failure.is_not_found() {
            self.record(Event::Answered { answer: Answer::NotFound });
            return Err(Step::Search);
        }
        let answer = if failure.may_have_taken_effect() { Answer::InDoubt } else { Answer::Refused };
        self.record(Event::Answered { answer });
        Err(Step::Fail(failure))
    }

    fn operation_succeeded(&mut self) -> Next {
        self.record(Event::WorkedOn);
        self.notify(Notice::OperationEnded);
        Err(Step::Search)
    }

    fn operation_ended_badly(&mut self, event: Event, failure: Option<Failure>) -> Next {
        self.record(event);
        self.notify(Notice::OperationEnded);
        Err(failure.map_or(Step::Search, Step::Fail))
    }

    /// A step has failed that is no create, update or delete.
    fn failed(&mut self, failure: Failure) -> Next {
        if !self.context.is_deleting() || !self.may_skip_cleanup(&failure) {
            return Err(Step::Fail(failure));
        }
        self.note("NothingMade", format!("it is let go with no look, since it has made nothing: {failure}"));
        if self.may_have_unrecorded_resource() {
            self.note_may_be_left("it could not look");
        }
        Err(Step::Done(None))
    }

    /// Whether a deleted object may go though `failure` keeps it from looking for a resource. If none could,
    /// a mistyped name of a Secret would block the deletion for ever.
    fn may_skip_cleanup(&self, failure: &Failure) -> bool {
        let has_made_nothing = self.outside.is_absent()
            && self.outside.ownership.is_none()
            && self.outside.origin != Origin::Unknown;
        if !has_made_nothing {
            return false;
        }
        if self.may_have_unrecorded_resource() {
            // A refusal may pass in a moment, and the next read may show another object's resource. So only
            // a required object that does not exist counts.
            return failure.0.waits_on.is_some() && failure.code() == Some(WaitReason::NotFound.code());
        }
        matches!(failure.class(), Class::Auth | Class::Dependency)
    }
}
