//! What an attempt does: its actions, what triggered each, and which of them must wait.
//!
//! An [`Action`] is one create, update or delete. It passes the gate, is put in the log, is sent, and
//! is put in the log again with its [`Outcome`]. The actions that the gate holds back are a [`Plan`].
//! All of this module is pure.

// For a maintainer: start at `action.rs`, and then `gate.rs`.
//
// One action passes through like this:
//
// 1. `trigger.rs` says why it is needed: an edit, drift, a dependency, a release or a deletion.
// 2. Its proposer wraps it in a `Proposal`, and `gate` lets that run or names a `Hold`. The gate goes by
//    what people have allowed (`modes.rs`), and by what looks like an accident, such as a burst (`burst.rs`).
// 3. `Held`, in `approval.rs`, collects one attempt's answers, and makes a `Plan` of the actions that wait.
//    `explain.rs` writes its message.
// 4. A person approves the plan by its code. The next attempt proposes the same action, `Plan::covers`
//    recognises it by its key, and the gate lets it run.

mod action;
mod approval;
mod burst;
mod explain;
mod gate;
mod hold;
mod modes;
mod trigger;

pub use action::{Action, FieldChange, Outcome, Verb};
pub(crate) use action::{MAX_ID, MAX_VALUE, REDACTED};
pub(crate) use approval::Held;
pub use approval::Plan;
pub(crate) use burst::{BURST_WINDOW, Bursts, deletion_limit};
pub(crate) use explain::Subject;
pub(crate) use gate::{Proposal, Purpose, Rollback, Situation, gate};
pub use hold::Hold;
pub(crate) use modes::DeletionPolicy;
pub use modes::{Management, ParseManagementError};
pub use trigger::Trigger;
pub(crate) use trigger::{Circumstances, Wanted};
