//! The writes to one object that are due, in flight or refused.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::oneshot;

use super::due::FinalizerChange;
use crate::{
    author::Need,
    engine::cluster::{Part, refusal},
    failure::{Class, Failure},
    lifecycle::time::after,
    status::patch::StatusChange,
};

const MIN_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A conflict is tried again at once this many times, from the version that won.
const QUICK_CONFLICTS: u32 = 3;

/// An attempt that waits for a write: what it needs, and the way to tell it.
pub(super) type Waiter = (Need, oneshot::Sender<Result<(), Failure>>);

/// The retries of the status, or of the finalizer.
#[derive(Default)]
pub(super) struct Retry {
    /// How many writes in a row have failed.
    failures: u32,
    /// The end of the backoff. It is taken away when that time has come.
    pub not_before: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct PendingWrites {
    /// The status is to be compared with what it should be.
    pub is_stale: bool,
    /// The author's part of the status, until the cluster has it.
    pub change: StatusChange,
    /// What is sent next in the place of `change`, since the whole was refused.
    pub reduced: Option<StatusChange>,
    /// When the status is next compared, if nothing asks sooner.
    pub compare_at: Option<Timestamp>,
    /// When a repeat that was put off is written.
    pub repeat_at: Option<Timestamp>,
    /// That time has come, so the repeat is not put off again.
    pub is_overdue: bool,
    /// Those whose write has not been sent yet.
    pub waiters: Vec<Waiter>,
    pub in_flight: Option<Sent>,
    pub status: Retry,
    pub finalizer: Retry,
    /// How many conflicts in a row have been tried again at once.
    conflicts: u32,
    /// A patch that left the object as it was, as when the CRD prunes it.
    pub without_effect: Option<Arc<Value>>,
}

/// What a write in flight carries, kept until its answer.
pub(super) struct Sent {
    pub part: Part,
    /// None where it has no patch, and only waits for the disk.
    pub patch: Option<Arc<Value>>,
    /// Whether a write of metadata is to leave the finalizer on the object.
    pub adds_finalizer: bool,
    /// The author's part of a status.
    pub change: StatusChange,
    /// That is less than the author has set, since the whole was refused.
    pub is_reduced: bool,
    pub waiters: Vec<Waiter>,
}

impl Retry {
    pub fn may_send(&self) -> bool {
        self.not_before.is_none()
    }

    fn delay(&self) -> Duration {
        let doublings = self.failures.saturating_sub(1).min(16);
        MIN_BACKOFF.saturating_mul(1 << doublings).min(MAX_BACKOFF)
    }
}

/// Clears `timer` if its time has come, and tells whether it has.
fn expire(timer: &mut Option<Timestamp>, now: Timestamp) -> bool {
    timer.take_if(|at| *at <= now).is_some()
}

fn waits_for_finalizer((need, _): &Waiter) -> bool {
    *need == Need::Finalizer
}

impl PendingWrites {
    fn retry(&mut self, part: Part) -> &mut Retry {
        match part {
            Part::Status => &mut self.status,
            Part::Metadata => &mut self.finalizer,
        }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        let timers = [self.compare_at, self.repeat_at, self.status.not_before, self.finalizer.not_before];
        timers.into_iter().flatten().min()
    }

    pub fn pass_time(&mut self, now: Timestamp) {
        if expire(&mut self.repeat_at, now) {
            self.is_overdue = true;
        }
        if expire(&mut self.compare_at, now) || self.is_overdue {
            self.is_stale = true;
        }
        expire(&mut self.status.not_before, now);
        expire(&mut self.finalizer.not_before, now);
    }

    /// Whether nothing would be lost if this were forgotten.
    pub fn is_settled(&self) -> bool {
        !self.is_stale
            && self.in_flight.is_none()
            && self.change.is_empty()
            && self.next_deadline().is_none()
            && self.without_effect.is_none()
    }

    /// Whether the status may be put off: nobody waits for it, and the last write of it passed.
    pub fn can_wait(&self) -> bool {
        !self.is_overdue && self.waiters.is_empty() && self.status.failures == 0
    }

    /// Puts the status off. An earlier time stays, so that further repeats cannot put it off for ever.
    pub fn put_off(&mut self, until: Timestamp) {
        self.is_stale = false;
        self.compare_at = None;
        self.repeat_at.get_or_insert(until);
    }

    /// Whether an attempt waits for the finalizer.
    pub fn wants_finalizer(&self) -> bool {
        self.waiters.iter().any(waits_for_finalizer)
    }

    /// Ends the finalizer's retries, since no write of it is due. An attempt that still waits for it has
    /// asked after deletion began, and is told whether it `is_present`.
    pub fn settle_finalizer(&mut self, is_present: bool) {
        self.finalizer = Retry::default();
        for (_, reply) in self.waiters.extract_if(.., |waiter| waits_for_finalizer(waiter)) {
            let answer = if is_present {
                Ok(())
            } else {
                Err(Failure::new(Class::Conflict, "the object is being deleted"))
            };
            reply.send(answer).ok();
        }
    }

    /// Takes what a write of the finalizer carries.
    pub fn send_finalizer(&mut self, change: FinalizerChange) -> Sent {
        Sent {
            part: Part::Metadata,
            patch: None,
            adds_finalizer: change == FinalizerChange::Add,
            change: StatusChange::default(),
            is_reduced: false,
            waiters: self.waiters.extract_if(.., |waiter| waits_for_finalizer(waiter)).collect(),
        }
    }

    /// Takes what a write of the status carries. The author's part is copied, since the write may fail.
    pub fn send_status(&mut self) -> Sent {
        self.is_stale = false;
        self.compare_at = None;
        self.repeat_at = None;
        self.is_overdue = false;
        let reduced = self.reduced.take();
        Sent {
            part: Part::Status,
            patch: None,
            adds_finalizer: false,
            is_reduced: reduced.is_some(),
            change: reduced.unwrap_or_else(|| self.change.clone()),
            waiters: self.waiters.extract_if(.., |waiter| !waits_for_finalizer(waiter)).collect(),
        }
    }

    /// Notes that the cluster has what was sent. Tells whether that ends a run of failures.
    pub fn accept(&mut self, sent: Sent, now: Timestamp) -> bool {
        self.conflicts = 0;
        for (need, reply) in sent.waiters {
            // This one waits for the whole status, which has yet to pass.
            if sent.is_reduced && need == Need::Status {
                self.is_stale = true;
                self.waiters.push((need, reply));
            } else {
                reply.send(Ok(())).ok();
            }
        }
        if sent.is_reduced {
            // The whole is tried again after its backoff.
            self.compare_at = Some(after(now, self.status.delay()));
            return false;
        }
        // The author may have set more while the write was in flight.
        if sent.part == Part::Status && self.change == sent.change {
            self.change = StatusChange::default();
        }
        let ended = std::mem::take(self.retry(sent.part));
        ended.failures > 0
    }

    pub fn may_retry_conflict(&self) -> bool {
        self.conflicts < QUICK_CONFLICTS
    }

    /// Makes a write that met a conflict due again at once. That counts as no failure.
    pub fn retry_conflict(&mut self, sent: Sent) {
        self.conflicts += 1;
        self.is_stale |= sent.part == Part::Status;
        if sent.is_reduced {
            self.reduced = Some(sent.change);
        }
        self.waiters.extend(sent.waiters);
    }

    /// Notes that a write has failed, and when to try again. Gives how many in a row have.
    pub fn reject(&mut self, sent: Sent, answer: &Failure, now: Timestamp) -> u32 {
        let Sent { part, change, is_reduced, waiters, .. } = sent;
        self.conflicts = 0;
        self.is_stale |= part == Part::Status;

        // After a refusal the library's part goes at once: without the fields that the refusal
        // names, or else without all of the author's.
        let is_firm = refusal::is_firm(answer);
        let can_send_less = is_firm && !change.is_empty();
        if can_send_less {
            self.reduced = Some(change.without_named(answer.message()).unwrap_or_default());
        }

        for (need, reply) in waiters {
            let has_failed = match need {
                Need::Finalizer => true,
                Need::Status => is_firm,
                // The checkpoint may yet pass in the reduced status.
                Need::Checkpoint => is_firm && !can_send_less,
            };
            if has_failed {
                let failure = if is_firm { refusal::failure(part, answer) } else { answer.clone() };
                reply.send(Err(failure)).ok();
            } else {
                self.waiters.push((need, reply));
            }
        }

        let retry = self.retry(part);
        // A reduced status is part of the try of the whole, which has been counted.
        if !is_reduced {
            retry.failures = retry.failures.saturating_add(1);
        }
        retry.not_before = if can_send_less { None } else { Some(after(now, retry.delay())) };
        retry.failures
    }
}
