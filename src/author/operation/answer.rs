//! What a service says about an operation.

use std::{fmt, time::Duration};

use http::HeaderMap;

use super::handle::Polls;
use crate::failure::{Failure, Hint, retry_after};

/// The time between polls, for a service that names none.
const DEFAULT_POLL: Duration = Duration::from_secs(5);

/// How long a reply asks the client to wait before it polls.
pub(super) fn poll_interval(headers: &HeaderMap) -> Duration {
    match retry_after(headers) {
        Some(Hint::After(interval)) => interval,
        _ => DEFAULT_POLL,
    }
}

/// What an Azure reply shows beside its handle. Its meaning depends on whether a write, a monitor or a
/// resource was asked, and only the `Slot` knows that.
#[derive(Clone, Copy, Debug, Default)]
pub struct Protocol {
    /// What a handle in this reply points to.
    pub(super) polls: Polls,
    /// If this reply is a resource and not a monitor's answer, that resource is finished.
    pub(super) is_resource_done: bool,
    /// The reply is a resource whose `provisioningState` is not a success yet.
    pub(super) is_resource_busy: bool,
    /// A handle in this reply is that of an Azure monitor, each of whose replies has a `status`.
    pub(super) gives_status: bool,
    /// The reply has neither a `status` nor a `provisioningState`.
    pub(super) has_no_state: bool,
}

/// Return this to report what a service has said about a long-running operation. Make it yourself, or
/// with [`from_azure_reply`](Self::from_azure_reply) or [`from_google_reply`](Self::from_google_reply).
#[derive(Clone)]
#[non_exhaustive]
pub enum Operation {
    /// Return this while the operation goes on. Make it with [`Operation::running`].
    #[non_exhaustive]
    Running {
        /// This is what the next poll is given. An empty one keeps the handle that is remembered.
        handle: String,
        /// The service wants this long between polls.
        interval: Duration,
        #[doc(hidden)]
        protocol: Protocol,
    },
    /// Return this when the operation has succeeded.
    Succeeded,
    /// Return this when the operation has failed. If only the poll has failed, return an `Err` instead.
    Failed(Failure),
}

impl Operation {
    /// Report that the operation goes on, and is to be polled with `handle` after `interval`.
    pub fn running(handle: impl Into<String>, interval: Duration) -> Self {
        Self::Running { handle: handle.into(), interval, protocol: Protocol::default() }
    }

    /// Name a URL to poll, in case the reply to a write shows a busy resource and names none. For Azure, give
    /// the URL that you wrote to.
    ///
    /// Without this, such a write is sent again until its reply shows that it has ended.
    #[must_use]
    pub fn or_poll(mut self, url: impl Into<String>) -> Self {
        if let Self::Running { handle, protocol, .. } = &mut self
            && handle.is_empty()
            && protocol.is_resource_busy
        {
            *handle = url.into();
            protocol.polls = Polls::Result;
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
