//! An author's own code around every attempt.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use async_trait::async_trait;
use futures::future::BoxFuture;
use kube::api::DynamicObject;

use super::{Attempt, Progress};
use crate::failure::Failure;

/// Runs around every `reconcile` and `cleanup`, for metrics and spans of your own. Give it to
/// [`Operator::around_attempts`](crate::Operator::around_attempts).
///
/// ```
/// use kube_rearm::{Around, Attempt, Failure, Progress, Work, async_trait};
/// use tracing::Instrument;
///
/// struct Spans;
///
/// #[async_trait]
/// impl Around for Spans {
///     async fn around(&self, attempt: &Attempt, work: Work<'_>) -> Result<Progress, Failure> {
///         work.instrument(tracing::info_span!("cloud", kind = attempt.resource().kind)).await
///     }
/// }
/// ```
#[async_trait]
pub trait Around: Send + Sync + 'static {
    /// Awaits `work`, and gives what is to count as the outcome.
    ///
    /// A panic in the reconciler comes as a failure, and its text is not yet redacted. An attempt
    /// that times out is dropped, and this with it.
    async fn around(&self, attempt: &Attempt, work: Work<'_>) -> Result<Progress, Failure>;
}

/// The reconciler's part of an attempt. Nothing of it runs until it is awaited.
#[must_use]
pub struct Work<'a> {
    pub(crate) object: &'a DynamicObject,
    pub(crate) future: BoxFuture<'a, Result<Progress, Failure>>,
}

impl<'a> Work<'a> {
    /// The object that the attempt is on.
    pub fn object(&self) -> &'a DynamicObject {
        self.object
    }
}

impl Future for Work<'_> {
    type Output = Result<Progress, Failure>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.future.as_mut().poll(context)
    }
}

impl fmt::Debug for Work<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Work").finish_non_exhaustive()
    }
}
