//! What an attempt does: its actions, what triggered each, and which of them must wait.
//!
//! An [`Action`] is one create, update or delete. It passes the gate, is put in the log, is sent, and
//! is put in the log again with its [`Outcome`]. The actions that the gate holds back are a [`Plan`].
//! All of this module is pure: start at `action.rs`, and then `gate.rs`.

mod action;
mod approval;
mod burst;
mod gate;
mod hold;
mod modes;
mod trigger;

pub use action::{Action, FieldChange, Outcome, Verb};
pub(crate) use action::{MAX_ID, MAX_VALUE, REDACTED};
pub use approval::Plan;
pub(crate) use approval::{Held, Subject};
pub(crate) use burst::{BURST_WINDOW, Bursts, deletion_limit};
pub(crate) use gate::{Proposal, Purpose, Rollback, Situation, gate};
pub use hold::Hold;
pub(crate) use modes::DeletionPolicy;
pub use modes::{Management, ParseManagementError};
pub use trigger::Trigger;
pub(crate) use trigger::{Circumstances, Wanted};
