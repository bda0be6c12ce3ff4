//! Long-running operations: a call starts one, and later attempts poll it until it ends.
//!
//! `azure` and `google` turn a reply into an `Operation`, which is in `answer`. Start with `slot`, which takes
//! that and remembers the `handle` to poll. It asks `hosts` whether credentials may go there. `run` does one
//! attempt's part for a plain reconciler, and the managed layer uses the slot itself.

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
pub(crate) use slot::{Polled, Standing, running};

use super::{Attempt, Progress};
use crate::failure::Failure;

impl Attempt {
    /// Runs one long-running operation across attempts and restarts.
    ///
    /// It calls `start` if none is remembered, and otherwise `poll` with its handle. It gives
    /// [`Progress::Ready`] once the operation has succeeded. The handle is dropped when the
    /// operation ends or [times out](crate::KindOptions::operation_timeout), and kept when only a
    /// poll fails. One begun for an earlier generation is polled to its end, and then `start` is
    /// called.
    ///
    /// An attempt may call it once. Give [names](Self::named_operation) to any others. Under the
    /// managed layer, use [`follow`](crate::managed::Managing::follow).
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
        // Nothing that outlives an upgrade could tell the two apart, so one would poll the other's handle.
        if std::mem::replace(&mut self.gathered.lock().has_unnamed_operation, true) {
            return refusal(
                "an attempt may have one unnamed operation: use `named_operation` for the others",
            );
        }
        Run { slot: self.operation_slot(), name: UNNAMED }.go(start, poll).await
    }

    /// Where the unnamed operation's handle is remembered.
    pub(crate) fn operation_slot(&self) -> Slot<'_> {
        Slot { attempt: self, key: KEY.into() }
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
        Run { slot: Slot { attempt: self, key: format!("{KEY}/{name}") }, name }.go(start, poll).await
    }
}
