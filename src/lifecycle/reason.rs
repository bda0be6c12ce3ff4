//! The reasons for which an object is re-armed.
//!
//! To add one:
//!
//! 1. Add a variant to [`Reason`]. The store needs no change, since it keeps a new reason by its name.
//!    An older release refuses a store that has one.
//! 2. Fill in the arms that the compiler then asks for. In `rearm.rs`, `heeds` says in which states the
//!    reason leads to an attempt, and two methods of `Reason` say what else it changes. `describe.rs`
//!    has its words for history.
//! 3. Call `Wakes::ask` with it where the engine notices the change. That applies the wake limit, and
//!    the reason then reaches the machine as `Input::Wake`.
//! 4. List it in `docs/waking.md`, under `rearm_rearms_total` in `docs/monitoring.md`, and among the
//!    wakes in `src/testing/strategies.rs`.

use serde::{Deserialize, Serialize};

/// Why a resource was re-armed.
// The names are a stored format, in the log and in status. The order matters too: of two wakes that
// the engine has put off, it keeps the one that is listed first.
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
    /// A slot in a release is free for it. Or it has one, and the operator has started anew, perhaps with a fix.
    Release,
}
