//! Long-running operations.

mod azure;
mod google;
mod handle;
mod slot;

use std::{fmt, future::Future, panic::Location, time::Duration};

use handle::{KEY, Polls};
use http::HeaderMap;
use slot::Slot;

use super::{Attempt, Progress};
use crate::{
    failure::{Failure, Hint, retry_after},
    text::digest,
};

/// For a service that names no interval.
const DEFAULT_POLL: Duration = Duration::from_secs(5);

fn interval(headers: &HeaderMap) -> Duration {
    match retry_after(headers) {
        Some(Hint::After(interval)) => interval,
        _ => DEFAULT_POLL,
    }
}

/// What a reply means where that depends on what was asked, which only the handle knows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Protocol {
    /// What a handle in this reply points to.
    polls: Polls,
    /// Read as a resource and not as a monitor, it is finished.
    is_resource_done: bool,
    /// It is a resource that is still being made.
    is_resource_busy: bool,
}

/// What a service says about a long-running operation.
#[derive(Clone)]
#[non_exhaustive]
pub enum Operation {
    /// It goes on. Made by [`Operation::running`].
    #[non_exhaustive]
    Running {
        /// What to poll. Empty keeps the handle that is remembered.
        handle: String,
        /// How long the service wants between polls.
        interval: Duration,
        #[doc(hidden)]
        protocol: Protocol,
    },
    /// It ended well.
    Succeeded,
    /// It ended badly. A poll that itself fails is an `Err` instead.
    Failed(Failure),
}

impl Operation {
    /// It goes on under `handle`, and is to be polled after `interval`.
    pub fn running(handle: impl Into<String>, interval: Duration) -> Self {
        Self::Running { handle: handle.into(), interval, protocol: Protocol::default() }
    }

    /// Polls `url` where the reply to a write named nothing to poll. For Azure that is the URL that
    /// was written to. Without this, such a write is sent again until it reports its end.
    #[must_use]
    pub fn or_poll(mut self, url: impl Into<String>) -> Self {
        if let Self::Running { handle, protocol, .. } = &mut self
            && handle.is_empty()
            && protocol.is_resource_busy
        {
            (*handle, protocol.polls) = (url.into(), Polls::Result);
        }
        self
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running { handle, interval, .. } => {
                f.debug_struct("Running").field("handle", handle).field("interval", interval).finish()
            }
            Self::Succeeded => f.write_str("Succeeded"),
            Self::Failed(failure) => f.debug_tuple("Failed").field(failure).finish(),
        }
    }
}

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
