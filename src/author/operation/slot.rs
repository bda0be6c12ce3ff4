//! The place where one operation's handle is remembered, and what the service says of that operation.

use std::{future::Future, time::Duration};

use jiff::Timestamp;

use super::{
    answer::Operation,
    handle::{Handle, Polls},
    hosts::{Verdict, judge, may_come_from_status},
};
use crate::{
    author::{Attempt, Progress},
    failure::{Class, Failure},
    lifecycle::{Period, time::elapsed},
};

/// The remembered value that has the handle of one operation, while that runs.
pub(crate) struct Slot<'a> {
    pub(super) attempt: &'a Attempt,
    pub(super) key: String,
}

/// How an operation stands. Its handle is still remembered, until [`Slot::clear`].
pub(crate) enum OperationState {
    /// The operation is to be polled after this long.
    Running(Duration),
    Succeeded,
    Failed(Failure),
    /// The operation has timed out, or cannot be polled, so nobody will learn how it ends.
    Lost(Failure),
}

/// What one poll has shown.
pub(crate) struct Polled {
    pub state: OperationState,
    /// The operation is over, and another may start in its place, as after an edit or a retry. So its end is
    /// no outcome of this attempt.
    pub is_overtaken: bool,
}

impl Polled {
    /// The state of an operation that is still the one which the object wants.
    pub fn current(state: OperationState) -> Self {
        Self { state, is_overtaken: false }
    }

    fn overtaken(state: OperationState) -> Self {
        Self { state, is_overtaken: true }
    }
}

/// Whether the service has answered the poll, and would answer the same again.
fn is_final(failure: &Failure) -> bool {
    match failure.http_status() {
        // Credentials can be put right, and a throttle passes.
        _ if matches!(failure.class(), Class::Auth | Class::Throttled) => false,
        Some(408 | 429) => false,
        Some(400..500) => true,
        // A bare 500 may be the gateway's own.
        Some(500) => failure.code().is_some(),
        _ => false,
    }
}

/// Whether a failed poll shows that the service no longer knows the operation.
fn is_unknown_to_service(failure: &Failure) -> bool {
    matches!(failure.http_status(), Some(400 | 404 | 410)) && is_final(failure)
}

/// What the reply to a poll says of the operation, given what `polled` points to.
fn interpret(reply: Result<Operation, Failure>, polled: &Handle) -> Result<Operation, Failure> {
    match reply {
        // The result answers as the write would have, so its error is the operation's own.
        Err(failure) if polled.polls == Polls::Result && is_final(&failure) => Ok(Operation::Failed(failure)),
        // The reply looks like a finished resource, which `from_azure_reply` cannot judge alone.
        Ok(Operation::Running { protocol, interval, .. }) if protocol.is_resource_done => {
            if protocol.has_no_state && polled.gives_status {
                Err(no_status())
            } else if protocol.has_no_state || polled.polls == Polls::Result {
                Ok(Operation::Succeeded)
            } else {
                // It is a monitor's answer, and its `status` is not an end.
                Ok(Operation::Running { handle: String::new(), interval, protocol })
            }
        }
        reply => reply,
    }
}

/// What an attempt gives while its operation runs.
pub(crate) fn running_progress(interval: Duration) -> Progress {
    Progress::in_progress("OperationRunning", "an operation is running", interval)
}

impl Slot<'_> {
    pub(super) fn handle(&self) -> Option<Handle> {
        serde_json::from_str(&self.attempt.remembered(&self.key)?).ok()
    }

    pub fn has_handle(&self) -> bool {
        self.handle().is_some()
    }

    /// When the operation began, if it may still be running and is not polled because only status names its
    /// host.
    pub fn unpolled_since(&self) -> Option<Timestamp> {
        let stored = self.handle()?;
        let is_unconfirmed = matches!(self.judge(&stored), Verdict::Unconfirmed(_));
        (is_unconfirmed && !self.has_timed_out(&stored)).then_some(stored.since)
    }

    fn timeout(&self) -> Duration {
        self.attempt.host.options().operations.timeout
    }

    fn has_timed_out(&self, stored: &Handle) -> bool {
        let now = self.attempt.now();
        // The distance counts in both directions, or a start that lies far in the future would never time out.
        elapsed(stored.since, now).max(elapsed(now, stored.since)) >= self.timeout()
    }

    /// Forgets the handle at once, so that it is not taken for that of the next call.
    pub fn clear(&self) {
        self.attempt.forget_soon(&self.key);
    }

    /// Takes the reply to the call that starts an operation.
    pub fn begin(&self, started: Operation) -> OperationState {
        let life = &self.attempt.lifecycle;
        let handle = Handle {
            handle: String::new(),
            since: self.attempt.now(),
            generation: life.generation,
            polls: Polls::Monitor,
            gives_status: false,
            retry: life.retry_token.clone(),
            from_status: false,
        };
        self.take_reply(started, handle)
    }

    /// Polls the operation whose handle is remembered, if there is one. An error is of the poll alone, and
    /// the operation may go on.
    pub async fn poll<Reply>(&self, poll: impl FnOnce(String) -> Reply) -> Result<Option<Polled>, Failure>
    where
        Reply: Future<Output = Result<Operation, Failure>>,
    {
        let Some(stored) = self.handle() else { return Ok(None) };
        let life = &self.attempt.lifecycle;
        let has_timed_out = self.has_timed_out(&stored);
        let is_edited = stored.generation != life.generation;
        let is_edited_or_retried = is_edited || stored.retry != life.retry_token;

        match self.judge(&stored) {
            Verdict::Allowed => {}
            Verdict::Refused(why) => return Ok(Some(Polled::current(OperationState::Lost(refusal(&why))))),
            // The operation may be running, so the handle is kept until it times out. The managed layer then
            // reads before it sends anything. A plain reconciler waits for a person to ask.
            Verdict::Unconfirmed(why) => {
                let may_start_anew = self.attempt.has_outside_resource() || is_edited_or_retried;
                if has_timed_out && may_start_anew {
                    return Ok(Some(Polled::overtaken(OperationState::Lost(unconfirmed(&why)))));
                }
                return Err(unconfirmed(&why));
            }
        }

        // Even an operation that has timed out is polled, since it may have ended while nobody asked.
        let reply = poll(stored.handle.clone()).await;
        let polled = match interpret(reply, &stored) {
            Ok(Operation::Running { .. }) | Err(_) if has_timed_out => {
                Polled::current(OperationState::Lost(timed_out(self.timeout())))
            }
            // It is polled to its end even after an edit, so that two operations never run at once.
            Ok(running @ Operation::Running { .. }) => Polled::current(self.take_reply(running, stored)),
            Ok(ended) => Polled { state: self.take_reply(ended, stored), is_overtaken: is_edited },
            // The operation may still be running, so only a person's edit or retry gives it up.
            Err(failure) if is_unknown_to_service(&failure) && is_edited_or_retried => {
                Polled::overtaken(OperationState::Lost(failure))
            }
            Err(failure) => return Err(failure),
        };
        Ok(Some(polled))
    }

    /// Says how the operation stands after a reply, and remembers any new handle that the reply gives.
    ///
    /// For the reply to the call that starts the operation, `stored` has an empty handle.
    fn take_reply(&self, reply: Operation, stored: Handle) -> OperationState {
        let (handle, interval, protocol) = match reply {
            Operation::Succeeded => return OperationState::Succeeded,
            Operation::Failed(failure) => return OperationState::Failed(failure),
            Operation::Running { handle, interval, protocol } => (handle, interval, protocol),
        };
        let is_first_reply = stored.handle.is_empty();
        if handle.is_empty() {
            // Either the stored handle is polled again, or the resource's own state shows the work.
            if !is_first_reply || protocol.is_resource_busy {
                return OperationState::Running(interval);
            }
            // The write has finished at once.
            if protocol.is_resource_done {
                return OperationState::Succeeded;
            }
            return OperationState::Lost(nothing_to_poll());
        }

        // A monitor's reply may name the result's URL too, which is no reason to change over.
        let has_moved = handle != stored.handle && protocol.polls == stored.polls;
        if is_first_reply || has_moved {
            // A poll that status has aimed can fetch a reply that a tenant wrote.
            let from_status = !is_first_reply && may_come_from_status(&stored);
            let next = Handle {
                handle,
                polls: protocol.polls,
                gives_status: protocol.gives_status,
                from_status,
                ..stored
            };
            if let Err(failure) = self.remember(&next) {
                return OperationState::Lost(failure);
            }
        }
        OperationState::Running(interval)
    }

    /// Remembers a handle, unless it could never be polled.
    fn remember(&self, handle: &Handle) -> Result<(), Failure> {
        debug_assert!(!handle.handle.is_empty(), "an empty handle stands for an operation with no reply yet");
        if let Verdict::Refused(why) = self.judge(handle) {
            return Err(refusal(&why));
        }
        self.attempt.remember_any_key(&self.key, serde_json::to_string(handle)?)
    }

    fn judge(&self, stored: &Handle) -> Verdict {
        judge(stored, &self.attempt.host.options().operations.hosts)
    }
}

fn timed_out(timeout: Duration) -> Failure {
    let message = format!("the operation did not end within {}", Period::every(timeout));
    Failure::new(Class::Transient, message).with_code("OperationTimedOut")
}

fn nothing_to_poll() -> Failure {
    Failure::new(Class::Unknown, "the service began an operation, but gave nothing to poll")
}

fn no_status() -> Failure {
    Failure::new(Class::Transient, "the operation's monitor has answered with no status")
        .with_code("NoOperationStatus")
}

fn refusal(why: &str) -> Failure {
    let message = format!("the operation's handle is not polled: {why}");
    Failure::new(Class::Unknown, message).with_code("BadOperationHandle")
}

fn unconfirmed(why: &str) -> Failure {
    Failure::invalid(format!("the operation is not polled: {why}"))
        .with_code("UnknownOperationHost")
        .terminal()
}
