//! One of a plain reconciler's operations, within one attempt: poll it, or else start it.

use std::{collections::BTreeSet, future::Future};

use super::{
    answer::Operation,
    handle::{DONE, Done, UNNAMED, is_handle_key},
    slot::{OperationState, Polled, Slot, running_progress},
};
use crate::{author::Progress, failure::Failure};

/// One call of `Attempt::operation` or `Attempt::named_operation`.
pub(super) struct Run<'a> {
    pub slot: Slot<'a>,
    /// What the operation goes by among those that are done.
    pub name: &'a str,
}

impl Run<'_> {
    pub async fn poll_or_start<Started, Reply>(
        self,
        start: impl FnOnce() -> Started,
        poll: impl FnOnce(String) -> Reply,
    ) -> Result<Progress, Failure>
    where
        Started: Future<Output = Result<Operation, Failure>>,
        Reply: Future<Output = Result<Operation, Failure>>,
    {
        let Slot { attempt, key } = &self.slot;
        if self.has_succeeded_before() {
            return self.end(Ok(()));
        }
        let handle_before = attempt.remembered(key);
        let state = match self.slot.poll(poll).await? {
            Some(Polled { state, is_overtaken: false }) => state,
            Some(Polled { is_overtaken: true, .. }) | None => {
                attempt.forget_with_outcome(key);
                self.slot.begin(start().await?)
            }
        };
        let result = match state {
            OperationState::Succeeded => Ok(()),
            OperationState::Failed(failure) | OperationState::Lost(failure) => Err(failure),
            OperationState::Running(interval) => {
                self.leave_running(handle_before).await?;
                return Ok(running_progress(interval));
            }
        };
        // The handle goes together with the outcome, or a crash in between would start a finished operation
        // again.
        attempt.forget_with_outcome(key);
        self.end(result)
    }

    /// Leaves the operation for a later attempt to poll. `handle_before` is what was remembered before this
    /// call.
    async fn leave_running(&self, handle_before: Option<String>) -> Result<(), Failure> {
        let Slot { attempt, key } = &self.slot;
        attempt.gathered.lock().operations_done.remove(self.name);
        self.remember_done()?;
        // A new handle goes into status at once, so that a lost disk does not start the operation again.
        if attempt.remembered(key) != handle_before {
            attempt.publish_checkpoint().await?;
        }
        attempt.gathered.lock().times_operation_was_running += 1;
        Ok(())
    }

    /// Notes that the operation has ended, and gives what the author's code gets.
    fn end(&self, result: Result<(), Failure>) -> Result<Progress, Failure> {
        let attempt = self.slot.attempt;
        if result.is_ok() {
            attempt.gathered.lock().operations_done.insert(self.name.to_owned());
        }
        let is_another_running = attempt.gathered.lock().remembered.keys().any(|key| is_handle_key(key));
        if is_another_running {
            self.remember_done()?;
        } else {
            attempt.forget_with_outcome(DONE);
        }
        result.map(|()| Progress::Ready)
    }

    /// The names of the operations that earlier attempts have seen succeed, as far as those still count.
    fn done_before(&self) -> BTreeSet<String> {
        let life = &self.slot.attempt.lifecycle;
        let done = life.remembered(DONE).and_then(|json| serde_json::from_str::<Done>(json).ok());
        match done {
            // An edit begins anew, and so does a check of a Ready object.
            Some(done) if done.generation == life.generation && !life.is_at_rest() => done.names,
            _ => BTreeSet::new(),
        }
    }

    fn has_succeeded_before(&self) -> bool {
        let done = self.done_before();
        if self.name == UNNAMED {
            // As commit 78b591d stored it, the unnamed one has a digest of its source line after its name.
            return done.iter().any(|name| name.starts_with(UNNAMED));
        }
        done.contains(self.name)
    }

    /// Remembers which operations have succeeded, while another runs. Otherwise the first of two would start
    /// again at each poll of the second.
    fn remember_done(&self) -> Result<(), Failure> {
        let attempt = self.slot.attempt;
        let mut names = self.done_before();
        names.extend(attempt.gathered.lock().operations_done.iter().cloned());
        if names.is_empty() {
            attempt.forget_with_outcome(DONE);
            return Ok(());
        }
        let done = Done { generation: attempt.lifecycle.generation, names };
        attempt.remember_any_key(DONE, serde_json::to_string(&done)?)
    }
}
