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

pub(crate) struct Slot<'a> {
    pub(super) attempt: &'a Attempt,
    pub(super) key: String,
}

/// How an operation stands. Its handle is still remembered, until [`Slot::clear`].
pub(crate) enum Standing {
    /// It is to be polled after this long.
    Running(Duration),
    Succeeded,
    Failed(Failure),
    /// It has timed out, or cannot be asked after, so nobody will learn how it ends.
    Lost(Failure),
}

pub(crate) struct Polled {
    pub standing: Standing,
    /// It has ended, and an edit or a retry has asked for another since it began. So its end is no
    /// outcome of this attempt.
    pub is_overtaken: bool,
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

/// What an attempt gives while its operation runs.
pub(crate) fn running(interval: Duration) -> Progress {
    Progress::in_progress("OperationRunning", "an operation is running", interval)
}

impl Slot<'_> {
    pub(super) fn handle(&self) -> Option<Handle> {
        serde_json::from_str(&self.attempt.remembered(&self.key)?).ok()
    }

    pub fn is_taken(&self) -> bool {
        self.handle().is_some()
    }

    /// When its operation began, if that is not polled because only status says where it is, and may
    /// still be running.
    pub fn unpolled_since(&self) -> Option<Timestamp> {
        let known = self.handle()?;
        let is_unconfirmed = matches!(self.judge(&known), Verdict::Unconfirmed(_));
        (is_unconfirmed && !self.has_timed_out(&known)).then_some(known.since)
    }

    fn timeout(&self) -> Duration {
        self.attempt.host.options().operations.timeout
    }

    fn has_timed_out(&self, known: &Handle) -> bool {
        let now = self.attempt.now();
        // A start that is further ahead than the limit would never time out.
        elapsed(known.since, now).max(elapsed(now, known.since)) >= self.timeout()
    }

    /// Forgets the handle at once, so that it is not taken for that of the next call.
    pub fn clear(&self) {
        self.attempt.forget_soon(&self.key);
    }

    /// Takes the reply to the call that starts an operation.
    pub fn begin(&self, started: Operation) -> Standing {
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
        self.follow(started, handle)
    }

    /// Asks after the operation whose handle is remembered, if there is one. An error is of the poll alone.
    pub async fn poll<Reply>(&self, poll: impl FnOnce(String) -> Reply) -> Result<Option<Polled>, Failure>
    where
        Reply: Future<Output = Result<Operation, Failure>>,
    {
        let Some(known) = self.handle() else { return Ok(None) };
        let current = |standing| Ok(Some(Polled { standing, is_overtaken: false }));
        let life = &self.attempt.lifecycle;
        let has_timed_out = self.has_timed_out(&known);
        let is_edited = known.generation != life.generation;
        let is_overtaken = is_edited || known.retry != life.retry_token;
        match self.judge(&known) {
            Verdict::Allowed => {}
            Verdict::Refused(why) => return current(Standing::Lost(refusal(&why))),
            // It may be running, so the handle is kept until it times out. The managed layer then
            // reads before it sends anything. A plain reconciler waits for a person to ask.
            Verdict::Unconfirmed(why)
                if has_timed_out && (is_overtaken || self.attempt.has_outside_resource()) =>
            {
                return Ok(Some(Polled { standing: Standing::Lost(unconfirmed(&why)), is_overtaken: true }));
            }
            Verdict::Unconfirmed(why) => return Err(unconfirmed(&why)),
        }
        let reply = match poll(known.handle.clone()).await {
            Err(failure) if known.polls == Polls::Result && is_final(&failure) => {
                Ok(Operation::Failed(failure))
            }
            Ok(Operation::Running { protocol, interval, .. }) if protocol.is_resource_done => {
                match (known.polls, protocol.says_nothing) {
                    (_, true) if known.gives_status => Err(no_status()),
                    (Polls::Result, _) | (_, true) => Ok(Operation::Succeeded),
                    (Polls::Monitor, false) => {
                        Ok(Operation::Running { handle: String::new(), interval, protocol })
                    }
                }
            }
            reply => reply,
        };
        match reply {
            Ok(Operation::Running { .. }) | Err(_) if has_timed_out => {
                let message = format!("the operation did not end within {}", Period::every(self.timeout()));
                current(Standing::Lost(
                    Failure::new(Class::Transient, message).with_code("OperationTimedOut"),
                ))
            }
            Ok(running @ Operation::Running { .. }) => current(self.follow(running, known)),
            Ok(ended) => Ok(Some(Polled { standing: self.follow(ended, known), is_overtaken: is_edited })),
            Err(failure) => {
                let service_has_lost_it =
                    matches!(failure.http_status(), Some(400 | 404 | 410)) && is_final(&failure);
                if service_has_lost_it && is_overtaken {
                    return Ok(Some(Polled { standing: Standing::Lost(failure), is_overtaken }));
                }
                Err(failure)
            }
        }
    }

    fn follow(&self, operation: Operation, mut known: Handle) -> Standing {
        let (handle, interval, protocol) = match operation {
            Operation::Succeeded => return Standing::Succeeded,
            Operation::Failed(failure) => return Standing::Failed(failure),
            Operation::Running { handle, interval, protocol } => (handle, interval, protocol),
        };
        let is_new = known.handle.is_empty();
        if is_new && handle.is_empty() && !protocol.is_resource_busy {
            let nothing =
                Failure::new(Class::Unknown, "the service began an operation, but gave nothing to poll");
            return if protocol.is_resource_done { Standing::Succeeded } else { Standing::Lost(nothing) };
        }
        // A monitor's reply may name the result's place too, which is no reason to change over.
        let is_moved =
            !handle.is_empty() && handle != known.handle && (is_new || protocol.polls == known.polls);
        if is_moved {
            // A poll that status has aimed can fetch a reply that a tenant wrote.
            let from_status = !is_new && may_come_from_status(&known);
            known = Handle {
                handle,
                polls: protocol.polls,
                gives_status: protocol.gives_status,
                from_status,
                ..known
            };
            if let Err(failure) = self.remember(&known) {
                return Standing::Lost(failure);
            }
        }
        Standing::Running(interval)
    }

    fn remember(&self, known: &Handle) -> Result<(), Failure> {
        if let Verdict::Refused(why) = self.judge(known) {
            return Err(refusal(&why));
        }
        self.attempt.keep(&self.key, serde_json::to_string(known)?)
    }

    fn judge(&self, known: &Handle) -> Verdict {
        judge(known, &self.attempt.host.options().operations.hosts)
    }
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
