//! Which rule an input goes to.

use super::{
    context::Context,
    decision::{Check, Decision, Draft, Next, Notice, Step, fail_in},
    event::{Answer, Event},
    reading::Shown,
    seen::Seen,
    state::{Origin, Outside, Stage, State},
    update::Differences,
};
use crate::failure::{Class, Failure};

/// The check that the spec and the credentials still point to where the resource is.
const PLACE: &str = "place";

/// What the last [`Step`] has given.
#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// An attempt has begun.
    Begin,
    /// The context now holds the place.
    Located,
    /// The context now holds what a search, or a look by id, has shown.
    Read,
    Compared(Seen, Box<Differences>),
    /// Whether the claim was granted.
    Claimed(Seen, bool),
    Stamped(Seen),
    Acknowledged(Seen),
    FieldsLeft(Seen),
    /// The cloud has accepted a create, an update or a delete. A create's reply may give the id.
    Accepted(Option<String>),
    /// That call has failed, or could not be sent.
    CallFailed(Failure),
    OperationSucceeded,
    /// With no failure where an edit or a retry has overtaken the operation, so that the attempt goes on.
    OperationFailed(Option<Failure>),
    /// It has timed out, or can no longer be asked after. The failure is as above.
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
        // It changes nothing, and so is not recorded, unless a time lies in the future.
        self.record(Event::ClockWentBack);
        // The attempt that sent it has ended without recording an answer, so it was sent before now.
        if self.outside.state.stage() == Some(Stage::Sent) {
            self.record(Event::Answered { answer: Answer::InDoubt });
        }
        Err(Step::Locate)
    }

    fn located(&mut self) -> Next {
        self.check_place()?;
        let must_poll = self.context.has_operation && !self.context.requests.observe;
        Err(if must_poll { Step::Poll } else { Step::Search })
    }

    /// Absence counts only where the resource was made.
    fn check_place(&mut self) -> Check {
        let located = &self.context.located;
        if let Some(made) = self.outside.place.as_ref().filter(|_| !self.outside.is_absent()) {
            let mut digests = located.place.iter().map(|place| &place.digest).chain(&located.earlier);
            if !digests.any(|digest| *digest == made.digest) {
                let message = format!(
                    "it was made in {}, and the spec or the credentials now point to {}: point them back, or abandon it",
                    made.words,
                    located.place.as_ref().map_or("no place", |place| &place.words)
                );
                return Err(fail_in(PLACE, Failure::invalid(message).with_code("PlaceChanged")));
            }
        }
        self.tell(Notice::Passed(PLACE));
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

    /// `namesake` is what the read shows in the place of the object's own resource, if anything.
    fn found_none(&mut self, namesake: Option<Seen>) -> Next {
        let before = self.outside.state.clone();
        self.confirm_absence(namesake.as_ref())?;
        debug_assert!(self.outside.is_absent());
        self.end_unpolled_operation();
        if self.context.is_deleting() {
            return self.let_go(namesake.as_ref(), &before);
        }
        if let Some(other) = self.own_matches().next() {
            let message =
                format!("{} has its identity, and takes the place of the one that is gone", other.id);
            self.note("Replaced", message);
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

    fn call_failed(&mut self, failure: Failure) -> Next {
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
        self.tell(Notice::OperationEnded);
        Err(Step::Search)
    }

    fn operation_ended_badly(&mut self, event: Event, failure: Option<Failure>) -> Next {
        self.record(event);
        self.tell(Notice::OperationEnded);
        Err(failure.map_or(Step::Search, Step::Fail))
    }

    fn failed(&mut self, failure: Failure) -> Next {
        let cannot_sign_in = matches!(failure.class(), Class::Auth | Class::Dependency);
        let has_made_nothing = self.outside.is_absent()
            && self.outside.ownership.is_none()
            && self.outside.origin != Origin::Unknown;
        // Or a mistyped name of a Secret would hold the object for ever.
        if self.context.is_deleting() && cannot_sign_in && has_made_nothing {
            self.note(
                "NothingMade",
                format!("it is let go with no look, since it has made nothing: {failure}"),
            );
            if !self.context.object.is_first {
                self.say_what_may_be_left("it could not look");
            }
            return Err(Step::Done(None));
        }
        Err(Step::Fail(failure))
    }
}
