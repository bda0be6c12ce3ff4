//! The outside resource of one managed object, as a pure state machine.
//!
//! `managed` gives [`Outside::decide`] the result of each verb as an [`Input`]. The [`Decision`] holds
//! the [`Event`]s to record, and the [`Step`] that names the next verb or ends the attempt.
//! [`Outside::apply`] folds an event into the state, for live work and for replay alike.
//!
//! A first create passes through like this:
//!
//! | Input | State afterwards | Step |
//! |---|---|---|
//! | `Begin` | Absent | `Locate` |
//! | `Located` | Absent | `Search` |
//! | `Read`, of nothing | Creating, once the gate lets the call pass | `Send` |
//! | `Accepted` | Creating | `Search` |
//! | `Read`, of the resource | Present | `Compare` |
//! | `Compared`, with no difference | Present | `Done` |
//!
//! Start with `state.rs`, and then `decide.rs`, which hands each input to the rules in these files:
//!
//! | File | Answers |
//! |---|---|
//! | `reading.rs` | Which resource does a read show, and is it this object's? |
//! | `create.rs` | What is sent, and why does a create wait after a 503? |
//! | `absence.rs` | When does a read that shows nothing mean that there is nothing? |
//! | `update.rs`, `delete.rs` | What is sent, and when has it worked? |
//! | `ownership.rs` | Who may change or delete the resource, and how does it become this object's? |
//! | `candidate.rs` | Which resource may a request to adopt take? |
//! | `duplicates.rs` | What happens when several resources have the object's identity? |
//! | `unpolled.rs` | How does an operation end that may not be polled? |
//! | `merge.rs` | What counts of a record that another operator, or a backup, has left in status? |
//!
//! A rule is a method of `Draft`, in `decision.rs`. It gives `Err(step)` when it knows the next step, which
//! need not be a failure. It *passes*, with `Ok`, when the next rule is to be asked. So a `?` reads as
//! "unless this rule has something else to do first".

#![expect(clippy::result_large_err, reason = "the `Err` of a rule is its usual answer, the next step")]

mod absence;
mod apply;
mod candidate;
mod context;
mod create;
mod decide;
mod decision;
mod delete;
mod differences;
mod duplicates;
mod event;
mod field_digests;
mod merge;
mod ownership;
mod reading;
#[path = "../../../migrations/managed_record.rs"]
mod released;
mod seen;
mod set_fields;
mod state;
mod trigger;
mod unpolled;
mod update;

pub use context::Finds;
pub(crate) use context::{Adopt, Adoption, Context, Located, NOTHING, Object, Reading, Requests, Settings};
pub(crate) use decide::Input;
pub(crate) use decision::{Call, Decision, Notice, Step};
pub(crate) use differences::{Difference, Differences};
pub(crate) use event::Event;
pub(crate) use field_digests::FIELD_DIGEST_LENGTH;
pub use seen::Seen;
pub(crate) use set_fields::SetFields;
#[cfg(any(feature = "server", feature = "cli"))]
pub(crate) use state::FirstSeen;
pub(crate) use state::{Outside, Place};

#[cfg(test)]
mod tests;
