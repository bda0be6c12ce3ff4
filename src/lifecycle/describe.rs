//! Events in words.

use std::fmt;

use super::{Closure, Contradiction, Ending, Event, Fact, Reason};
use crate::plan::Outcome;

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Spec => "spec",
            Self::Manual => "manual",
            Self::Dependency => "dependency",
            Self::Related => "related object",
            Self::Metadata => "metadata",
            Self::Notified => "notified",
            Self::Sibling => "sibling",
            Self::SharedCause => "shared cause",
            Self::OperatorVersion => "operator version",
            Self::Unpublished => "unpublished outcome",
            Self::Resync => "resync",
            Self::OtherOperator => "another operator",
            Self::Approval => "approval",
            Self::Release => "release",
        })
    }
}

impl fmt::Display for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cleaned => "cleaned up and deleted",
            Self::Abandoned => "abandoned without cleanup",
            Self::Deleted => "deleted",
            Self::Left => "left this operator's namespaces or selector",
            Self::Orphaned => "deleted without its cleanup, so what it made may be an orphan",
            Self::Uninstalled => "let go without cleanup, since its CRD was deleted",
        })
    }
}

impl fmt::Display for Contradiction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Undeleted => "it is back after its deletion, as after a restore of the cluster",
            Self::Unreleased => "it still has its finalizer, so cleanup runs again",
            Self::LowerGeneration => "its generation went down, as after a restore of the cluster",
            Self::OtherSpec => "the same generation has another spec, as after a restore of the cluster",
            Self::OlderVersion => "it is older than it was, as after a restore of the cluster",
            Self::OlderInput => {
                "something that it reads is older than it was, as after a restore of the cluster"
            }
            Self::Backup => "its status was written for another object, as in a restored backup or a copy",
        })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Fact::Observed { generation } => write!(f, "first seen, at generation {generation}"),
            Fact::Rearmed { reason: Reason::Spec, generation, .. } => {
                write!(f, "re-armed: spec (generation {generation})")
            }
            Fact::Rearmed { reason, .. } => write!(f, "re-armed: {reason}"),
            Fact::DeletionRequested { .. } => f.write_str("deletion requested"),
            Fact::Paused => f.write_str("paused"),
            Fact::Resumed => f.write_str("resumed"),
            Fact::Started { attempt } => write!(f, "attempt {attempt} started"),
            Fact::Remembered { key, value: Some(_) } => write!(f, "remembered {key}"),
            Fact::Remembered { key, value: None } => write!(f, "forgot {key}"),
            Fact::Finished { ending: Ending::Succeeded { .. }, .. } => f.write_str("succeeded"),
            Fact::Finished { ending: Ending::InProgress { note, .. }, .. } => {
                write!(f, "{}: {}", if note.held { "held" } else { "in progress" }, note.message)
            }
            Fact::Finished { ending: Ending::Waiting { note, .. }, .. } => {
                write!(f, "waiting: {}", note.message)
            }
            Fact::Finished { ending: Ending::AwaitingApproval { note, .. }, .. } => {
                write!(f, "awaiting approval: {}", note.reason)
            }
            Fact::Finished { ending: Ending::Failed { cause, .. }, .. } => {
                write!(f, "failed: {cause}")?;
                cause.request_id.as_ref().map_or(Ok(()), |id| write!(f, " (request {id})"))
            }
            Fact::Interrupted { attempt } => write!(f, "attempt {attempt} was cut short"),
            Fact::Rescheduled { .. } => f.write_str("rescheduled: the clock or the policy changed"),
            Fact::Restored { origin: None, .. } => f.write_str("came back to this operator"),
            Fact::Restored { .. } => f.write_str("restored from the checkpoint in status"),
            Fact::Trimmed { .. } => f.write_str("earlier events were dropped by retention"),
            Fact::Closed { closure } => closure.fmt(f),
            Fact::Contradicted { how, generation } => write!(f, "re-armed: {how} (generation {generation})"),
            Fact::Refused { cause, .. } => write!(f, "a write was refused: {cause}"),
            Fact::Noted { note } => f.write_str(&note.message),
            Fact::ActionStarted { action, .. } => write!(f, "sending: {action}"),
            Fact::ActionRunning { action, .. } => write!(f, "running: {action}"),
            Fact::ActionEnded { action, outcome: Outcome::Unknown, .. } => {
                write!(f, "outcome unknown: {action}")
            }
            Fact::ActionEnded { action, outcome, .. } => write!(f, "{outcome}: {action}"),
            Fact::Outside { event } => event.fmt(f),
            Fact::Planned { plan: Some(plan) } => {
                write!(f, "plan {} is held back ({}): {}", plan.code, plan.reason, plan.summary())
            }
            Fact::Planned { plan: None } => f.write_str("no plan is held back any more"),
            Fact::Approved { code } => write!(f, "plan {code} was approved"),
            Fact::MassDeletion => f.write_str("it is one of many objects that were deleted at once"),
            Fact::SlotTaken { .. } => {
                f.write_str("took a slot, since the operator wants something new of an unedited object")
            }
            Fact::SlotGivenUp => {
                f.write_str("gave up its slot, since the release has worked on another object")
            }
        }
    }
}
