//! What a service says about an operation.

use std::{fmt, time::Duration};

use http::HeaderMap;

use super::handle::Polls;
use crate::failure::{Failure, Hint, retry_after};

/// For a service that names no interval.
const DEFAULT_POLL: Duration = Duration::from_secs(5);

pub(super) fn interval(headers: &HeaderMap) -> Duration {
    match retry_after(headers) {
        Some(Hint::After(interval)) => interval,
        _ => DEFAULT_POLL,
    }
}

/// What a reply means where that depends on what was asked, which only the handle knows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Protocol {
    /// What a handle in this reply points to.
    pub(super) polls: Polls,
    /// Read as a resource and not as a monitor, it is finished.
    pub(super) is_resource_done: bool,
    /// It is a resource that is still being made.
    pub(super) is_resource_busy: bool,
    /// A handle in this reply is that of an Azure monitor, each of whose replies has a `status`.
    pub(super) gives_status: bool,
    /// It has neither a `status` nor a `provisioningState`.
    pub(super) says_nothing: bool,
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
