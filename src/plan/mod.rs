//! What an attempt does: its actions, and what triggered each.
//!
//! An [`Action`] is one create, update or delete. It is in the log before its call is sent, and
//! again with its [`Outcome`] afterwards. All of this module is pure: start at `action.rs`.

mod action;
mod trigger;

pub use action::{Action, FieldChange, Outcome, Verb};
pub(crate) use action::{MAX_ID, MAX_VALUE, REDACTED};
pub use trigger::Trigger;
pub(crate) use trigger::{Circumstances, Wanted};
