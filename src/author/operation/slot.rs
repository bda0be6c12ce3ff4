//! One operation, within one attempt.

use std::future::Future;

use super::{
    answer::Operation,
    handle::{DONE, Done, Handle, KEY, Polls, objection},
};
use crate::{
    author::{Attempt, Progress},
    failure::{Class, Failure},
    lifecycle::{Period, time::elapsed},
};

pub(super) struct Slot<'a> {
    pub attempt: &'a Attempt,
    /// Where its handle is remembered.
    pub key: String,
    /// What it goes by among those that are done.
    pub name: String,
}

/// Whether the service has answered the poll, and would answer the same again.
fn is_final(failure: &Failure) -> bool {
    match failure.http_status() {
        _ if matches!(failure.class(), Class::Auth | Class::Throttled) => false,
        Some(408 | 429) => false,
        Some(400..500) => true,
        // A bare 500 may be the gateway's own.
        Some(500) => failure.code().is_some(),
        _ => false,
    }
}

impl Slot<'_> {
    pub async fn run<Started, Polled>(
        self,
        start: impl FnOnce() -> Started,
        poll: impl FnOnce(String) -> Polled,
    ) -> Result<Progress, Failure>
    where
        Started: Future<Output = Result<Operation, Failure>>,
        Polled: Future<Output = Result<Operation, Failure>>,
    {
        let (attempt, life) = (self.attempt, &self.attempt.lifecycle);
        if self.is_done() {
            return self.end(Ok(()), false);
        }
        if let Some(known) =
            attempt.remembered(&self.key).and_then(|json| serde_json::from_str::<Handle>(&json).ok())
        {
            self.check(&known.handle)?;
            let limit = attempt.host.options().operations.timeout;
            // A start that is further ahead than that would never time out.
            let age = elapsed(known.since, attempt.now()).max(elapsed(attempt.now(), known.since));
            let is_outdated = known.generation != life.generation;
            let polled = match poll(known.handle.clone()).await {
                Err(failure) if known.polls == Polls::Result && is_final(&failure) => {
                    Ok(Operation::Failed(failure))
                }
                Ok(Operation::Running { protocol, .. })
                    if known.polls == Polls::Result && protocol.is_resource_done =>
                {
                    Ok(Operation::Succeeded)
                }
                polled => polled,
            };
            match polled {
                Ok(Operation::Running { .. }) | Err(_) if age >= limit => {
                    let message = format!("the operation did not end within {}", Period::every(limit));
                    return self.end(
                        Err(Failure::new(Class::Transient, message).with_code("OperationTimedOut")),
                        true,
                    );
                }
                Ok(Operation::Succeeded | Operation::Failed(_)) if is_outdated => attempt.forget(&self.key),
                // The service has lost it, and someone has asked for another try.
                Err(failure)
                    if matches!(failure.http_status(), Some(400 | 404 | 410))
                        && is_final(&failure)
                        && (is_outdated || known.retry != life.retry_token) =>
                {
                    attempt.forget(&self.key)
                }
                polled => return self.follow(polled?, known).await,
            }
        }
        let started = start().await?;
        let (since, generation, retry) = (attempt.now(), life.generation, life.retry_token.clone());
        self.follow(
            started,
            Handle { handle: String::new(), since, generation, polls: Polls::Monitor, retry },
        )
        .await
    }

    async fn follow(&self, operation: Operation, mut known: Handle) -> Result<Progress, Failure> {
        let (handle, interval, protocol) = match operation {
            Operation::Succeeded => return self.end(Ok(()), true),
            Operation::Failed(failure) => return self.end(Err(failure), true),
            Operation::Running { handle, interval, protocol } => (handle, interval, protocol),
        };
        let is_new = known.handle.is_empty();
        if is_new && handle.is_empty() && !protocol.is_resource_busy {
            let nothing =
                Failure::new(Class::Unknown, "the service began an operation, but gave nothing to poll");
            return self.end(if protocol.is_resource_done { Ok(()) } else { Err(nothing) }, true);
        }
        // A monitor's reply may name the result's place too, which is no reason to change over.
        let is_moved =
            !handle.is_empty() && handle != known.handle && (is_new || protocol.polls == known.polls);
        if is_moved {
            self.check(&handle)?;
            (known.handle, known.polls) = (handle, protocol.polls);
        }
        self.attempt.gathered.lock().operations_done.remove(&self.name);
        self.note_done(true)?;
        if is_moved {
            self.attempt.remember(&self.key, serde_json::to_string(&known)?).await?;
        }
        self.attempt.gathered.lock().unfinished += 1;
        Ok(Progress::in_progress("OperationRunning", "an operation is running", interval))
    }

    fn check(&self, handle: &str) -> Result<(), Failure> {
        let Some(objection) = objection(handle, &self.attempt.host.options().operations.hosts) else {
            return Ok(());
        };
        let message = format!("the operation's handle is not polled: {objection}");
        self.end(Err(Failure::new(Class::Unknown, message).with_code("BadOperationHandle")), true).map(drop)
    }

    /// As the attempt found them. A check of a Ready resource begins anew.
    fn done_before(&self) -> Done {
        let life = &self.attempt.lifecycle;
        let done = life.remembered(DONE).and_then(|json| serde_json::from_str::<Done>(json).ok());
        done.filter(|done| done.generation == life.generation && !life.is_at_rest()).unwrap_or_default()
    }

    fn is_done(&self) -> bool {
        self.done_before().names.contains(&self.name)
    }

    fn end(&self, result: Result<(), Failure>, was_its_handle: bool) -> Result<Progress, Failure> {
        if was_its_handle {
            self.attempt.forget(&self.key);
        }
        let mut gathered = self.attempt.gathered.lock();
        gathered.operations_done.extend(result.is_ok().then(|| self.name.clone()));
        let is_handle =
            |key: &String| key.strip_prefix(KEY).is_some_and(|name| name.is_empty() || name.starts_with('/'));
        let has_others = gathered.remembered.keys().any(is_handle);
        drop(gathered);
        self.note_done(has_others)?;
        result.map(|()| Progress::Ready)
    }

    /// Or the first of two would start again at each poll of the second.
    fn note_done(&self, is_any_running: bool) -> Result<(), Failure> {
        let mut names = self.done_before().names;
        names.extend(self.attempt.gathered.lock().operations_done.iter().cloned());
        if names.is_empty() || !is_any_running {
            self.attempt.forget(DONE);
            return Ok(());
        }
        let done = Done { generation: self.attempt.lifecycle.generation, names };
        self.attempt.remember_soon(DONE, serde_json::to_string(&done)?)
    }
}
