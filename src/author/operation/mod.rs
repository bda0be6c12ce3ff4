//! Long-running operations: a call starts one, and later attempts poll it until it ends.
//!
//! Start with `slot`. A reply passes through the folder so:
//!
//! 1. `azure`, `google` or the author's own code turns it into an `Operation`, which is in `answer`.
//! 2. `slot` remembers what to poll, in the stored form that `handle` defines, and says how the operation
//!    stands.
//! 3. A later attempt polls, once `hosts` has said that credentials may go there, and that reply goes the
//!    same way.
//!
//! `run` drives a slot for a plain reconciler. The managed layer drives its slot itself.

mod answer;
mod azure;
mod google;
mod handle;
mod hosts;
mod run;
mod slot;

use std::future::Future;

pub use answer::Operation;
use handle::{KEY, UNNAMED};
pub(crate) use hosts::as_read_from_status;
use run::Run;
use slot::Slot;
pub(crate) use slot::{OperationState, Polled, running_progress};

use super::{Attempt, Progress};
use crate::failure::Failure;

impl Attempt {
    /// Run a long-running operation to its end, across attempts and restarts. This calls `start` if no
    /// operation is remembered, and otherwise `poll` with the operation's handle. You get [`Progress::Ready`]
    /// once the operation has succeeded, and [`Progress::InProgress`] while it runs.
    ///
    /// The handle is dropped when the operation ends or [times out](crate::KindOptions::operation_timeout),
    /// and is kept when only a poll fails. An operation that began for an earlier generation is polled to its
    /// end, and then `start` is called.
    ///
    /// An attempt may call this once, so give [names](Self::named_operation) to any other operations. Under
    /// the managed layer, use [`follow`](crate::managed::Managing::follow).
    pub async fn operation<Started, Polled>(
        &self,
        start: impl FnOnce() -> Started,
        poll: impl FnOnce(String) -> Polled,
    ) -> Result<Progress, Failure>
    where
        Started: Future<Output = Result<Operation, Failure>>,
        Polled: Future<Output = Result<Operation, Failure>>,
    {
        let refusal = |message: &str| Err(Failure::invalid(message).with_code("OperationNeedsName"));
        if self.has_outside_resource() {
            return refusal(
                "the unnamed operation is the managed layer's: use `follow`, or `named_operation`",
            );
        }
        // Nothing that outlives an upgrade could tell two unnamed operations apart, so one would poll the
        // other's handle.
        let is_second_call = std::mem::replace(&mut self.gathered.lock().has_unnamed_operation, true);
        if is_second_call {
            return refusal(
                "an attempt may have one unnamed operation: use `named_operation` for the others",
            );
        }
        Run { slot: self.operation_slot(), name: UNNAMED }.poll_or_start(start, poll).await
    }

    /// Where the unnamed operation's handle is remembered.
    pub(crate) fn operation_slot(&self) -> Slot<'_> {
        Slot { attempt: self, key: KEY.into() }
    }

    /// Run one of several long-running operations. Each name has a handle of its own, and otherwise this
    /// works like [`operation`](Self::operation).
    ///
    /// Once an operation has succeeded, you get Ready with no call for as long as another of this
    /// generation's operations runs. After that it would start anew, so check that it is still needed before
    /// you call this.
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
        let slot = Slot { attempt: self, key: format!("{KEY}/{name}") };
        Run { slot, name }.poll_or_start(start, poll).await
    }
}
