//! The events of the log. Their names and fields are a stored format.
//!
//! `apply.rs` says what each one changes, and `describe.rs` how it reads in history.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cause, Closure, Lifecycle, Note, Origin, Reason, Report, State, Target, outside};
use crate::{
    annotations::PREFIX,
    plan::{Action, Outcome, Plan},
};

/// One event, with its place in a resource's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Counts from 1 for each resource, with no gaps.
    pub sequence: u64,
    /// When it happened.
    pub at: Timestamp,
    /// What happened.
    pub event: Event,
}

/// A transition, or a fact that a later transition depends on.
///
/// It prints as one line for people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Event(pub(crate) Fact);

/// What an [`Event`] says. It is a private type, so that a new event or field does not change the API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase", deny_unknown_fields)]
#[expect(clippy::large_enum_variant, reason = "events are short-lived, and the large one is the most common")]
pub(crate) enum Fact {
    /// The object was first seen.
    Observed {
        generation: i64,
    },
    /// The object gets another attempt. `token` is the value of the retry annotation, for a manual retry.
    Rearmed {
        reason: Reason,
        generation: i64,
        token: Option<String>,
    },
    DeletionRequested {
        generation: i64,
    },
    Paused,
    Resumed,
    Started {
        attempt: u64,
    },
    /// A value is kept under this key, or with none is forgotten.
    Remembered {
        key: String,
        value: Option<String>,
    },
    Finished {
        attempt: u64,
        report: Report,
        ending: Ending,
    },
    /// The operator stopped while this attempt ran.
    Interrupted {
        attempt: u64,
    },
    /// A restart found the due time outside the policy, or found that the clock had gone back.
    Rescheduled {
        next: Option<Timestamp>,
        held_until: Option<Timestamp>,
    },
    /// The state was taken from the checkpoint in the object's status. With no origin, the object had left
    /// this operator and has come back.
    Restored {
        origin: Option<Origin>,
        snapshot: Box<Lifecycle>,
    },
    /// Stands for all the records up to here, which retention has dropped.
    Trimmed {
        snapshot: Box<Lifecycle>,
    },
    /// The log ends.
    Closed {
        closure: Closure,
    },
    /// The object disagrees with what was known of it, and is now at this generation.
    Contradicted {
        how: Contradiction,
        generation: i64,
    },
    /// The cluster refused a write of the library's own. The verdict and the time count only where
    /// no attempt was coming.
    Refused {
        cause: Box<Cause>,
        verdict: Verdict,
        next: Option<Timestamp>,
    },
    /// For history alone: it changes nothing.
    Noted {
        note: Note,
    },
    /// An action begins: its call is sent once this is on disk. The number ties it to its end.
    ActionStarted {
        number: u32,
        action: Action,
    },
    /// An action's call has begun a long-running operation.
    ActionRunning {
        number: u32,
        action: Action,
    },
    /// An action has ended. The event repeats it, so that one line says what was done and how that ended.
    ActionEnded {
        number: u32,
        action: Action,
        outcome: Outcome,
    },
    /// A transition of the outside resource's own machine.
    Outside {
        event: outside::Event,
    },
    /// These actions wait at the gate. With no plan, none does.
    Planned {
        plan: Option<Box<Plan>>,
    },
    /// A person has approved the plan with this code.
    Approved {
        code: String,
    },
    /// The object's deletion is one of too many at once.
    MassDeletion,
    /// The object has a slot in the release that began then. `approved` says that a person has given it one.
    SlotTaken {
        began: Timestamp,
        approved: bool,
    },
    /// The object has given its slot up, and the release goes on past it.
    SlotGivenUp,
}

/// How an object disagrees with the log or the checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Contradiction {
    /// It is alive, though it was deleted.
    Undeleted,
    /// It still has its finalizer, though its log is closed.
    Unreleased,
    /// Its generation is lower than one that was seen.
    LowerGeneration,
    /// The same generation has another spec.
    OtherSpec,
    /// Its resourceVersion or its checkpoint is older than one that was seen.
    OlderVersion,
    /// Something that it reads has a resourceVersion that is older than one that was seen.
    OlderInput,
    /// Its checkpoint was written for another UID.
    Backup,
}

/// How an attempt ended, with what the policy made of it, so that replay needs no policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase", deny_unknown_fields)]
pub(crate) enum Ending {
    /// `recheck_ms` is how soon the author wants a check. `next` is that time, unless the wait is the
    /// same as last time.
    Succeeded {
        recheck_ms: Option<u64>,
        next: Option<Timestamp>,
    },
    InProgress {
        note: Note,
        next: Timestamp,
    },
    Waiting {
        on: Target,
        note: Note,
        next: Timestamp,
    },
    /// Its plan waits for a person.
    AwaitingApproval {
        note: Note,
        next: Timestamp,
    },
    /// `next` is none where there is no timed re-arm. `held_until` is the end of the service's retry hint.
    Failed {
        cause: Box<Cause>,
        verdict: Verdict,
        next: Option<Timestamp>,
        held_until: Option<Timestamp>,
        operator_version: Option<String>,
    },
}

/// What the policy made of a failure, which decides the next state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Verdict {
    /// A blip that leaves a Ready resource Ready.
    Tolerate,
    Retry,
    Terminal,
}

impl Event {
    /// A stable name: `Observed`, `Rearmed`, `DeletionRequested`, `Paused`, `Resumed`, `Started`,
    /// `Remembered`, `Succeeded`, `InProgress`, `Waiting`, `Failed`, `Interrupted`, `Rescheduled`,
    /// `Restored`, `Trimmed`, `Closed`, `Contradicted`, `Refused`, `Noted`, `ActionStarted`,
    /// `ActionRunning`, `ActionEnded`, `Outside`, `Planned`, `AwaitingApproval`, `Approved`, `MassDeletion`,
    /// `SlotTaken` or `SlotGivenUp`.
    /// More may be added.
    pub fn name(&self) -> &'static str {
        match &self.0 {
            Fact::Observed { .. } => "Observed",
            Fact::Rearmed { .. } => "Rearmed",
            Fact::DeletionRequested { .. } => "DeletionRequested",
            Fact::Paused => "Paused",
            Fact::Resumed => "Resumed",
            Fact::Started { .. } => "Started",
            Fact::Remembered { .. } => "Remembered",
            Fact::Finished { ending: Ending::Succeeded { .. }, .. } => "Succeeded",
            Fact::Finished { ending: Ending::InProgress { .. }, .. } => "InProgress",
            Fact::Finished { ending: Ending::Waiting { .. }, .. } => "Waiting",
            Fact::Finished { ending: Ending::Failed { .. }, .. } => "Failed",
            Fact::Interrupted { .. } => "Interrupted",
            Fact::Rescheduled { .. } => "Rescheduled",
            Fact::Restored { .. } => "Restored",
            Fact::Trimmed { .. } => "Trimmed",
            Fact::Closed { .. } => "Closed",
            Fact::Contradicted { .. } => "Contradicted",
            Fact::Refused { .. } => "Refused",
            Fact::Noted { .. } => "Noted",
            Fact::ActionStarted { .. } => "ActionStarted",
            Fact::ActionRunning { .. } => "ActionRunning",
            Fact::ActionEnded { .. } => "ActionEnded",
            Fact::Outside { .. } => "Outside",
            Fact::Planned { .. } => "Planned",
            Fact::Finished { ending: Ending::AwaitingApproval { .. }, .. } => "AwaitingApproval",
            Fact::Approved { .. } => "Approved",
            Fact::MassDeletion => "MassDeletion",
            Fact::SlotTaken { .. } => "SlotTaken",
            Fact::SlotGivenUp => "SlotGivenUp",
        }
    }

    /// The action, if this is its start, its end, or the start of its operation.
    pub fn action(&self) -> Option<&Action> {
        match &self.0 {
            Fact::ActionStarted { action, .. }
            | Fact::ActionRunning { action, .. }
            | Fact::ActionEnded { action, .. } => Some(action),
            _ => None,
        }
    }

    /// How the action ended, if this is its end.
    pub fn outcome(&self) -> Option<Outcome> {
        match self.0 {
            Fact::ActionEnded { outcome, .. } => Some(outcome),
            _ => None,
        }
    }

    /// Whether it is the library's own bookkeeping, which history leaves out.
    pub(crate) fn is_internal(&self) -> bool {
        match &self.0 {
            Fact::Remembered { key, .. } => key.starts_with(PREFIX),
            Fact::Outside { event } => !event.is_shown_in_history(),
            Fact::Planned { plan } => plan.is_none(),
            _ => false,
        }
    }

    /// The failure, if this is a failed attempt or a refused write.
    pub fn failure(&self) -> Option<&Cause> {
        match &self.0 {
            Fact::Finished { ending: Ending::Failed { cause, .. }, .. } | Fact::Refused { cause, .. } => {
                Some(cause)
            }
            _ => None,
        }
    }

    /// The snapshot, if this event replaces the whole state with one.
    pub(crate) fn snapshot(&self) -> Option<&Lifecycle> {
        match &self.0 {
            Fact::Restored { snapshot, .. } | Fact::Trimmed { snapshot } => Some(snapshot),
            _ => None,
        }
    }

    /// The reason, if this is a re-arm.
    pub fn rearm_reason(&self) -> Option<Reason> {
        match self.0 {
            Fact::Rearmed { reason, .. } => Some(reason),
            _ => None,
        }
    }
}

impl Verdict {
    pub fn state(self) -> State {
        match self {
            Self::Tolerate => State::Ready,
            Self::Retry => State::RetryBackoff,
            Self::Terminal => State::TerminalFailed,
        }
    }
}
