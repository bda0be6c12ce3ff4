//! What the machine answers, and that answer while it is being made.

use std::{convert::Infallible, time::Duration};

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{context::Context, event::Event, seen::Seen, state::Outside};
use crate::{
    failure::{Class, Failure},
    lifecycle::time::elapsed,
    plan::{Action, Proposal, Purpose, Verb, Wanted},
};

// A failure names the check that it came from as its step, and is cured once that check passes.

/// The check that the object may take or make its resource.
pub(super) const OWNERSHIP: &str = "ownership";
/// The check that a resource which was there is shown, or is known to be gone.
pub(super) const PRESENCE: &str = "presence";

/// The shortest time between two reads of one wait.
const MIN_POLL: Duration = Duration::from_secs(1);
/// The longest time between two reads of one wait.
const MAX_POLL: Duration = Duration::from_secs(60);

/// The machine's answer to one input.
#[derive(Debug)]
pub(crate) struct Decision {
    /// To be recorded before the step is taken.
    pub events: Vec<Event>,
    pub notices: Vec<Notice>,
    pub step: Step,
}

/// What the attempt is to do once the events are recorded, beside its next step.
#[derive(Debug, PartialEq)]
pub(crate) enum Notice {
    /// For history, and as an Event.
    Note { reason: &'static str, message: String },
    /// A field that was changed outside has been corrected.
    Corrected { field: String, message: String },
    /// A failure that came from this check is known to be cured.
    Passed(&'static str),
    /// The operation's end is recorded, so its handle is to be forgotten.
    OperationEnded,
}

/// What the attempt does next. Each step but the last four leads to another input.
#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Wait for what the object depends on, and ask where its spec and credentials point.
    Locate,
    /// Poll the running operation.
    Poll,
    /// Search the cloud for the resource.
    Search,
    /// Wait until status has all that is recorded, and then search.
    PublishAndSearch,
    /// Read the resource with this id, which the search has not shown.
    ReadById(String),
    /// Compare this resource with the spec.
    Compare(Seen),
    /// Record this event, unless another object owns the resource that it names.
    Claim(Seen, Event),
    /// Wait until status has all that is recorded, and then mark the request to adopt as handled.
    Acknowledge(Seen),
    /// Go on from the same reading, as if there were no request to adopt.
    DropRequest,
    /// If the gate lets it, record the action together with the event, and then make the call.
    Send(Box<Proposal>, Option<Event>, Call),
    /// If the gate lets it, record the event, which forgets the fields that have left the spec.
    LeaveFields(Box<Proposal>, Event, Seen),

    /// The resource is as it is wanted, or cleanup is done. It is to be read again after this long.
    Done(Option<Duration>),
    /// The attempt ends in progress, and the next one comes after `poll`.
    Wait {
        reason: &'static str,
        message: String,
        poll: Duration,
    },
    Fail(Failure),
    /// If the gate lets the action pass, fail in its place.
    FailAtGate(Box<Proposal>, Failure),
}

/// A verb that changes something, with what it needs.
#[derive(Debug, PartialEq)]
pub(crate) enum Call {
    /// The create is not to be sent after `expires`, when the cloud may have forgotten its token.
    Create {
        token: String,
        expires: Option<Timestamp>,
    },
    Update {
        seen: Seen,
        changes: Map<String, Value>,
    },
    Delete(Seen),
    /// Writes the identity, and this object as the holder if `as_holder`.
    Stamp {
        seen: Seen,
        as_holder: bool,
    },
}

impl Call {
    /// The verb's name, which a failure of the call carries as its step.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Create { .. } => "create",
            Self::Update { .. } => "update",
            Self::Delete(_) => "delete",
            Self::Stamp { .. } => "stamp",
        }
    }
}

/// The answer of a rule that may pass: `Ok` if it has nothing against going on, or else the step that it
/// calls for.
pub(super) type Check<T = ()> = Result<T, Step>;

/// The answer of a rule that always ends in a step. It is a `Result` so that the rule can use `?` on checks.
pub(super) type Next = Check<Infallible>;

/// One decision while it is being made.
pub(super) struct Draft<'a> {
    /// The record with the events so far applied, so that each rule sees what the one before has found.
    pub outside: Outside,
    pub context: &'a Context,
    events: Vec<Event>,
    notices: Vec<Notice>,
}

impl<'a> Draft<'a> {
    pub fn new(outside: Outside, context: &'a Context) -> Self {
        Self { outside, context, events: Vec::new(), notices: Vec::new() }
    }

    pub fn finish(self, Err(step): Next) -> Decision {
        Decision { events: self.events, notices: self.notices, step }
    }

    /// Applies `event`, and adds it to the decision. One that changes nothing is left out, so that a resync
    /// which finds nothing writes nothing.
    pub fn record(&mut self, event: Event) {
        let before = self.outside.clone();
        self.outside.apply(&event, self.context.now);
        if self.outside != before {
            self.events.push(event);
        }
    }

    pub fn notify(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    /// Adds a line for history, which is also posted as an Event.
    pub fn note(&mut self, reason: &'static str, message: String) {
        self.notify(Notice::Note { reason, message });
    }

    /// An action on the resource, with the trigger that follows from `wanted`.
    pub fn action(&self, verb: Verb, id: Option<&str>, wanted: Wanted) -> Action {
        Action::new(verb, &self.context.object.kind, id, self.context.circumstances.trigger(wanted))
    }

    /// `action` as it is put to the gate. `wanted` is the text by which an approval knows the wanted values.
    pub fn propose(&self, action: Action, purpose: Purpose, wanted: &str) -> Box<Proposal> {
        // A create takes nothing of an earlier object's, unless it replaces what that one made.
        let concerns_earlier_resource = action.verb != Verb::Create || matches!(purpose, Purpose::Replace(_));
        let is_inherited = concerns_earlier_resource && !self.outside.is_owned();
        Box::new(Proposal { is_inherited, ..Proposal::new(action, purpose, wanted) })
    }

    /// The step that reads again after a quarter of the time since `since`, so a long wait makes few calls.
    pub fn wait(&self, reason: &'static str, message: impl Into<String>, since: Timestamp) -> Step {
        self.wait_at_most(MAX_POLL, reason, message, since)
    }

    /// [`wait`](Self::wait), for a wait that has only `left` to run.
    pub fn wait_at_most(
        &self,
        left: Duration,
        reason: &'static str,
        message: impl Into<String>,
        since: Timestamp,
    ) -> Step {
        let poll = (elapsed(since, self.context.now) / 4).min(left).clamp(MIN_POLL, MAX_POLL);
        Step::Wait { reason, message: message.into(), poll }
    }
}

/// A failure of the class Conflict, with this code.
pub(super) fn conflict(code: &str, message: String) -> Failure {
    Failure::new(Class::Conflict, message).with_code(code)
}

/// The step that ends the attempt with `failure`, which is cured once `check` has [passed](Notice::Passed).
pub(super) fn fail_in(check: &'static str, mut failure: Failure) -> Step {
    failure.0.step = Some(check.into());
    Step::Fail(failure)
}
