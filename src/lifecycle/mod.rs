//! One resource as a pure state machine.
//!
//! [`Lifecycle::decide`] turns an [`Input`] into events, and [`Lifecycle::apply`] folds an event
//! into the state, for live work and for replay alike. Time and randomness are arguments.
//!
//! ```
//! use kube_rearm::lifecycle::{Input, Lifecycle, Outcome, Policy, State};
//! use kube_rearm::{Class, Failure};
//!
//! let (policy, now) = (Policy::default(), "2030-01-01T00:00:00Z".parse()?);
//! let failed = Outcome::failed(&Failure::new(Class::Quota, "no room"), now);
//! let mut live = Lifecycle::default();
//! let mut log = Vec::new();
//! for input in [Input::Generation(1), Input::Start, Input::Finish(1, failed)] {
//!     log.extend(live.step(input, &policy, now, 0)?);
//! }
//! assert_eq!(live.state(), State::RetryBackoff);
//! assert_eq!(Lifecycle::replay(&log)?, live);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// For a maintainer: start with `machine.rs`, which has the state, then `decide.rs` and `apply.rs`.
//
// A failed attempt passes through like this. The engine gives `decide` an `Input::Finish`. `decide` asks
// the `Policy` for a verdict and a delay, and puts both into a `Fact::Finished`, so that replay needs no
// policy. `apply` folds that in: the `Episode` takes the cause, and the object enters RetryBackoff.
//
// | To learn                                              | Read                                    |
// |-------------------------------------------------------|-----------------------------------------|
// | What goes in, and what is stored                      | `input.rs`, `event.rs`, `report.rs`     |
// | What re-arms an object, and how to add a reason       | `reason.rs`, `rearm.rs`                 |
// | How long a retry waits, and when it is terminal       | `policy.rs`                             |
// | Which failure is the root cause                       | `episode.rs`, `cause.rs`                |
// | What a restore or a refused write records             | `engine_records.rs`                     |
// | Which actions have not ended                          | `open_action.rs`, `actions.rs`          |
// | Since when there is trouble, and past episodes        | `recent.rs`, `troubles.rs`              |
// | When an object has a slot in a staged release         | `release.rs`                            |
// | What a deleted object has left behind                 | `orphan.rs`                             |
// | Why a create waits after a 503                        | `outside/create.rs`                     |
//
// `outside` is a second machine, for the outside resource of a managed object.
//
// The serde names in this folder are a stored format, in the log and in status. To rename a field or a
// variant of a type that derives `Serialize` is to change that format: see `migrations/README.md`.

mod actions;
mod apply;
mod cause;
mod decide;
mod describe;
mod engine_records;
mod episode;
mod event;
mod gated;
mod input;
mod json;
mod machine;
mod note;
mod open_action;
mod orphan;
pub(crate) mod outside;
mod period;
mod policy;
mod rearm;
mod reason;
mod recent;
mod release;
mod report;
mod sparse;
mod state;
pub(crate) mod time;
mod troubles;
mod upgrade;

pub use apply::IllegalEvent;
pub use cause::Cause;
pub(crate) use cause::{MAX_LABEL, MAX_MESSAGE};
pub(crate) use episode::{Episode, MAX_TALLIES, Tally};
pub(crate) use event::{Contradiction, Ending, Fact, Verdict};
pub use event::{Event, Record};
pub(crate) use gated::{Gated, ReleaseRecord, ReleaseStage};
pub(crate) use input::Result as AttemptResult;
pub use input::{Input, Outcome};
pub(crate) use json::{is_default, is_unset};
pub use machine::Lifecycle;
pub(crate) use machine::{Origin, Running};
pub(crate) use note::Note;
pub use note::WaitReason;
pub(crate) use open_action::OpenAction;
pub(crate) use orphan::Remains;
pub use period::{ParsePeriodError, Period};
pub(crate) use policy::MAX_HINT;
pub use policy::{Backoff, Policy};
pub use reason::Reason;
pub(crate) use recent::{LastChange, MAX_CHANGE, MAX_PAST, MAX_PAST_MESSAGE, PastEpisode, RecentEpisodes};
pub(crate) use release::{RELEASE_QUIET, ROLLING_OUT};
pub(crate) use report::{Edge, Inputs, OWNERS, Report, Target};
pub use state::{Closure, ParseStateError, State};
pub(crate) use troubles::ended_by;

#[cfg(test)]
pub(crate) mod tests;
