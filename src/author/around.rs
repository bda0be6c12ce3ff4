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

/// Implement this to run code of your own around every `reconcile` and `cleanup`, such as for metrics or
/// spans. Give it to [`Operator::around_attempts`](crate::Operator::around_attempts).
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
    /// Await `work`, and return what is to count as the attempt's outcome.
    ///
    /// A panic in the reconciler comes out of `work` as a failure. The text of a failure is not redacted yet,
    /// so take care where you print it. If the attempt times out, this future is dropped with it.
    async fn around(&self, attempt: &Attempt, work: Work<'_>) -> Result<Progress, Failure>;
}

/// Await this in [`Around::around`] to run the reconciler. None of the reconciler's code runs before that.
#[must_use]
pub struct Work<'a> {
    pub(crate) object: &'a DynamicObject,
    pub(crate) future: BoxFuture<'a, Result<Progress, Failure>>,
}

impl<'a> Work<'a> {
    /// Get the object that is being reconciled, whatever its kind.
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
