use serde::{Deserialize, Serialize};

/// Why a resource was re-armed.
// The names are a stored format, in the log and in status. Of two wakes that are put off, the one listed first is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// Its generation changed.
    Spec,
    /// The retry annotation changed.
    Manual,
    /// Something that it read changed.
    Dependency,
    /// An object that it owns or watches changed.
    Related,
    /// Its own labels or annotations changed.
    Metadata,
    /// The host program asked.
    Notified,
    /// A sibling turned Ready.
    Sibling,
    /// Another resource recovered from the same cause.
    SharedCause,
    /// The operator has a new version.
    OperatorVersion,
    /// The operator stopped before it had published the last outcome.
    Unpublished,
    /// The timer of TerminalFailed ran out.
    Resync,
    /// Another operator has written news of its outside resource into status.
    OtherOperator,
    /// Its plan was approved.
    Approval,
}
