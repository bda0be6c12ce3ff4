//! The outside resource of one managed object, as a pure state machine.
//!
//! `managed` gives [`Outside::decide`] the result of each verb as an [`Input`]. The [`Decision`] holds
//! the [`Event`]s to record, and the [`Step`] that names the next verb or ends the attempt.
//! [`Outside::apply`] folds an event into the state, for live work and for replay alike.
//!
//! Start with `state.rs`, and then `decide.rs`, which hands each input to one of these:
//!
//! | File | Answers |
//! |---|---|
//! | `reading.rs` | Which resource does a read show, and is it this object's? |
//! | `absence.rs` | When does a read that shows nothing mean that there is nothing? How long does a create in doubt wait? |
//! | `ownership.rs` | Who may change or delete it, and how is it adopted? |
//! | `create.rs`, `update.rs`, `delete.rs` | What is sent, and when has it worked? |
//! | `unpolled.rs` | How does an operation end that may not be polled? |
//! | `merge.rs` | What counts of a record that another operator, or a backup, has left in status? |
//!
//! A rule gives `Err(step)` when it knows the next step, which need not be a failure. `Ok` means that the next rule is asked.

#![expect(clippy::result_large_err, reason = "the `Err` of a rule is its usual answer, the next step")]

mod absence;
mod apply;
mod context;
mod create;
mod decide;
mod decision;
mod delete;
mod event;
mod merge;
mod ownership;
mod reading;
#[path = "../../../migrations/managed_record.rs"]
mod released;
mod seen;
mod set_fields;
mod state;
mod unpolled;
mod update;

pub use context::Finds;
pub(crate) use context::{Adopt, Adoption, Context, Located, NOTHING, Object, Reading, Requests, Settings};
pub(crate) use decide::Input;
pub(crate) use decision::{Call, Decision, Notice, Step};
pub(crate) use event::Event;
pub use seen::Seen;
pub(crate) use set_fields::SetFields;
pub(crate) use state::{Outside, Place};
pub(crate) use update::{Difference, Differences};

#[cfg(test)]
mod tests;
