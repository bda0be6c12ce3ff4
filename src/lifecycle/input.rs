//! What the machine is told.

use std::time::Duration;

use jiff::Timestamp;

use super::{Cause, Closure, Note, Reason, Report, Target, WaitReason};
use crate::failure::{Failure, Redactor};

/// Something that happened to a resource. Giving the same observation twice changes nothing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Input {
    /// The object was seen at this generation.
    Generation(i64),
    /// The object was seen being deleted, at this generation.
    Deleting(i64),
    /// The object was seen paused, or not.
    Paused(bool),
    /// The object was seen with this retry annotation.
    Retry(String),
    /// The object was seen with this approval annotation.
    Approve(String),
    /// Something may have cleared the way.
    Wake(Reason),
    /// A worker is free. It starts an attempt only if one is due.
    Start,
    /// A value is to be kept under a key, or forgotten.
    Remember(String, Option<String>),
    /// The attempt with this number ended. A late or repeated result changes nothing.
    Finish(u64, Outcome),
    /// The operator started again, perhaps with another policy or clock.
    Restart,
    /// The object is no longer this operator's concern.
    Close(Closure),
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub(crate) result: Result,
    pub(crate) report: Box<Report>,
}

/// What an attempt returned. `decide` applies the policy to it, and stores that as an `Ending`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Result {
    Ready { recheck: Option<Duration> },
    InProgress { note: Note, poll: Duration },
    Waiting { on: Box<Target>, note: Note },
    AwaitingApproval { note: Note },
    Failed { cause: Box<Cause>, hint: Option<Duration>, operator_version: Option<String> },
}

impl Outcome {
    fn new(result: Result) -> Self {
        Self { result, report: Box::default() }
    }

    /// It succeeded.
    pub fn ready() -> Self {
        Self::new(Result::Ready { recheck: None })
    }

    /// An outside operation is under way, and is to be polled after `poll`.
    pub fn in_progress(poll: Duration) -> Self {
        let note = Note::new("InProgress", "an operation is running");
        Self::new(Result::InProgress { note, poll })
    }

    /// It requires an object that is not Ready.
    pub fn waiting(kind: &str, name: &str) -> Self {
        let on = Target { kind: kind.into(), name: Some(name.into()), ..Target::default() };
        let note = Note::new(WaitReason::NotReady.code(), format!("{on} is not Ready"));
        Self::new(Result::Waiting { on: Box::new(on), note })
    }

    /// It failed at `now`.
    pub fn failed(failure: &Failure, now: Timestamp) -> Self {
        let cause = Box::new(Cause::new(failure, now, &[], |text| Redactor::default().redact(text)));
        Self::new(Result::Failed { cause, hint: failure.retry_after(now), operator_version: None })
    }
}
