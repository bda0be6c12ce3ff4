//! One of a plain reconciler's operations, within one attempt: poll it, or else start it.

use std::future::Future;

use super::{
    answer::Operation,
    handle::{DONE, Done, UNNAMED, is_handle_key},
    slot::{Polled, Slot, Standing, running},
};
use crate::{author::Progress, failure::Failure};

pub(super) struct Run<'a> {
    pub slot: Slot<'a>,
    /// What it goes by among those that are done.
    pub name: &'a str,
}

impl Run<'_> {
    pub async fn go<Started, Reply>(
        self,
        start: impl FnOnce() -> Started,
        poll: impl FnOnce(String) -> Reply,
    ) -> Result<Progress, Failure>
    where
        Started: Future<Output = Result<Operation, Failure>>,
        Reply: Future<Output = Result<Operation, Failure>>,
    {
        let Slot { attempt, key } = &self.slot;
        if self.is_done() {
            return self.end(Ok(()));
        }
        let handle_before = attempt.remembered(key);
        let standing = match self.slot.poll(poll).await? {
            Some(Polled { standing, is_overtaken: false }) => standing,
            Some(Polled { is_overtaken: true, .. }) | None => {
                attempt.forget_with_outcome(key);
                self.slot.begin(start().await?)
            }
        };
        let result = match standing {
            Standing::Succeeded => Ok(()),
            Standing::Failed(failure) | Standing::Lost(failure) => Err(failure),
            Standing::Running(interval) => {
                attempt.gathered.lock().operations_done.remove(self.name);
                self.note_done(true)?;
                if attempt.remembered(key) != handle_before {
                    attempt.publish_checkpoint().await?;
                }
                attempt.gathered.lock().unfinished += 1;
                return Ok(running(interval));
            }
        };
        // With the outcome, or a crash in between would start a finished operation again.
        attempt.forget_with_outcome(key);
        self.end(result)
    }

    /// As the attempt found them. A check of a Ready resource begins anew.
    fn done_before(&self) -> Done {
        let life = &self.slot.attempt.lifecycle;
        let done = life.remembered(DONE).and_then(|json| serde_json::from_str::<Done>(json).ok());
        done.filter(|done| done.generation == life.generation && !life.is_at_rest()).unwrap_or_default()
    }

    fn is_done(&self) -> bool {
        // As commit 78b591d stored it, the unnamed one has a digest of its source line after its name.
        let is_own = |done: &String| done == self.name || (self.name == UNNAMED && done.starts_with(UNNAMED));
        self.done_before().names.iter().any(is_own)
    }

    fn end(&self, result: Result<(), Failure>) -> Result<Progress, Failure> {
        let mut gathered = self.slot.attempt.gathered.lock();
        gathered.operations_done.extend(result.is_ok().then(|| self.name.to_owned()));
        let has_others = gathered.remembered.keys().any(|key| is_handle_key(key));
        drop(gathered);
        self.note_done(has_others)?;
        result.map(|()| Progress::Ready)
    }

    /// Or the first of two would start again at each poll of the second.
    fn note_done(&self, is_any_running: bool) -> Result<(), Failure> {
        let attempt = self.slot.attempt;
        let mut names = self.done_before().names;
        names.extend(attempt.gathered.lock().operations_done.iter().cloned());
        if names.is_empty() || !is_any_running {
            attempt.forget_with_outcome(DONE);
            return Ok(());
        }
        attempt.keep(DONE, serde_json::to_string(&Done { generation: attempt.lifecycle.generation, names })?)
    }
}
