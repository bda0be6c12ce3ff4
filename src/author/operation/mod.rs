//! Long-running operations.

mod answer;
mod azure;
mod google;
mod handle;
mod slot;

use std::{future::Future, panic::Location};

pub use answer::Operation;
use handle::KEY;
use slot::Slot;

use super::{Attempt, Progress};
use crate::{failure::Failure, text::digest};

impl Attempt {
    /// Runs one long-running operation across attempts and restarts.
    ///
    /// It calls `start` if none is remembered, and otherwise `poll` with its handle. It gives
    /// [`Progress::Ready`] once the operation has succeeded. The handle is dropped when the
    /// operation ends or [times out](crate::KindOptions::operation_timeout), and kept when only a
    /// poll fails. One begun for an earlier generation is polled to its end, and then `start` is
    /// called.
    ///
    /// Several calls share one handle, and are told apart only by their place in the source. So
    /// give [names](Self::named_operation) to those that run at once, in a loop or through a helper.
    #[track_caller]
    pub fn operation<Started, Polled>(
        &self,
        start: impl FnOnce() -> Started,
        poll: impl FnOnce(String) -> Polled,
    ) -> impl Future<Output = Result<Progress, Failure>>
    where
        Started: Future<Output = Result<Operation, Failure>>,
        Polled: Future<Output = Result<Operation, Failure>>,
    {
        let name = format!("@{:x}", digest([Location::caller().to_string()]));
        Slot { attempt: self, key: KEY.into(), name }.run(start, poll)
    }

    /// [`operation`](Self::operation), with a handle of its own.
    ///
    /// Once it has succeeded it gives Ready with no call, for as long as another of this generation's
    /// operations runs. After that it starts anew, so look before you ask for it.
    pub async fn named_operation<Started, Polled>(
        &self,
        name: &str,
        start: impl FnOnce() -> Started,
        poll: impl FnOnce(String) -> Polled,
    ) -> Result<Progress, Failure>
    where
        Started: Future<Output = Result<Operation, Failure>>,
        Polled: Future<Output = Result<Operation, Failure>>,
    {
        Slot { attempt: self, key: format!("{KEY}/{name}"), name: name.into() }.run(start, poll).await
    }
}
