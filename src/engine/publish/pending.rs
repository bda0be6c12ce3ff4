//! The writes to one object that are due, in flight or refused.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::oneshot;

use crate::{
    author::Need,
    engine::cluster::{Part, refusal},
    failure::{Class, Failure},
    lifecycle::time::after,
    status::patch::StatusChange,
};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// A conflict is tried again at once this many times, from the version that won.
const QUICK_CONFLICTS: u32 = 3;

pub(super) type Waiter = (Need, oneshot::Sender<Result<(), Failure>>);

/// The retries of the status, or of the finalizer.
#[derive(Default, PartialEq)]
pub(super) struct Retry {
    pub failures: u32,
    /// The backoff, before which nothing is sent.
    pub at: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct PendingWrites {
    /// The status is to be compared with what it should be.
    pub is_stale: bool,
    /// The author's status, until the cluster holds it.
    pub change: StatusChange,
    /// What is sent of that next, since the whole was refused.
    pub reduced: Option<StatusChange>,
    /// When it is next compared, if nothing asks sooner.
    pub compare_at: Option<Timestamp>,
    /// When a repeat that was put off is written.
    pub repeat_at: Option<Timestamp>,
    /// That time has come.
    pub is_overdue: bool,
    pub waiters: Vec<Waiter>,
    pub in_flight: Option<Sent>,
    pub status: Retry,
    pub finalizer: Retry,
    conflicts: u32,
    /// A patch that left the object as it was, as when the CRD prunes it.
    pub without_effect: Option<u64>,
}

pub(super) struct Sent {
    pub part: Part,
    pub patch: Option<u64>,
    /// Whether a write of metadata is to leave the finalizer on the object.
    pub finalizer: bool,
    pub change: StatusChange,
    pub is_reduced: bool,
    pub waiters: Vec<Waiter>,
}

impl Retry {
    fn delay(&self) -> Duration {
        FIRST_RETRY.saturating_mul(1 << self.failures.saturating_sub(1).min(16)).min(LAST_RETRY)
    }
}

impl PendingWrites {
    pub fn retry(&mut self, part: Part) -> &mut Retry {
        if part == Part::Status { &mut self.status } else { &mut self.finalizer }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        [self.compare_at, self.repeat_at, self.status.at, self.finalizer.at].into_iter().flatten().min()
    }

    pub fn pass_time(&mut self, now: Timestamp) {
        self.is_overdue |= self.repeat_at.take_if(|at| *at <= now).is_some();
        self.is_stale |= self.compare_at.take_if(|at| *at <= now).is_some() || self.is_overdue;
        self.status.at.take_if(|at| *at <= now);
        self.finalizer.at.take_if(|at| *at <= now);
    }

    pub fn is_settled(&self) -> bool {
        !self.is_stale
            && self.in_flight.is_none()
            && self.change.is_empty()
            && self.next_deadline().is_none()
            && self.without_effect.is_none()
    }

    /// Nobody waits for the status, and the last write of it passed.
    pub fn can_wait(&self) -> bool {
        !self.is_overdue && self.waiters.is_empty() && self.status.failures == 0
    }

    pub fn put_off(&mut self, until: Timestamp) {
        (self.is_stale, self.compare_at, self.repeat_at) = (false, None, self.repeat_at.or(Some(until)));
    }

    pub fn wants_finalizer(&self) -> bool {
        self.waiters.iter().any(|(need, _)| *need == Need::Finalizer)
    }

    /// Nothing is to be done about it, as once deletion has begun.
    pub fn drop_finalizer(&mut self, is_present: bool) {
        self.finalizer = Retry::default();
        for (_, reply) in self.waiters.extract_if(.., |(need, _)| *need == Need::Finalizer) {
            reply
                .send(if is_present {
                    Ok(())
                } else {
                    Err(Failure::new(Class::Conflict, "the object is being deleted"))
                })
                .ok();
        }
    }

    /// Takes what a write of `part` carries.
    pub fn send(&mut self, part: Part) -> Sent {
        let waiters = self
            .waiters
            .extract_if(.., |(need, _)| (*need == Need::Finalizer) == (part == Part::Metadata))
            .collect();
        let mut sent = Sent {
            part,
            patch: None,
            finalizer: false,
            change: StatusChange::default(),
            is_reduced: false,
            waiters,
        };
        if part == Part::Status {
            (self.is_stale, self.compare_at, sent.is_reduced) = (false, None, self.reduced.is_some());
            (self.repeat_at, self.is_overdue) = (None, false);
            sent.change = self.reduced.take().unwrap_or_else(|| self.change.clone());
        }
        sent
    }

    /// The cluster holds what was sent. Tells whether that ends a run of failures.
    pub fn accept(&mut self, sent: Sent, now: Timestamp) -> bool {
        self.conflicts = 0;
        for (need, reply) in sent.waiters {
            if sent.is_reduced && need == Need::Status {
                self.is_stale = true;
                self.waiters.push((need, reply));
            } else {
                reply.send(Ok(())).ok();
            }
        }
        if sent.is_reduced {
            self.compare_at = Some(after(now, self.status.delay()));
            return false;
        }
        if sent.part == Part::Status && self.change == sent.change {
            self.change = StatusChange::default();
        }
        std::mem::take(self.retry(sent.part)).failures > 0
    }

    /// Tells whether it counts as a failure, where a conflict may only be tried again.
    pub fn reject(&mut self, sent: Sent, answer: &Failure, knows_winner: bool, now: Timestamp) -> bool {
        let Sent { part, change, is_reduced, mut waiters, .. } = sent;
        self.is_stale |= part == Part::Status;
        if knows_winner && self.conflicts < QUICK_CONFLICTS {
            self.conflicts += 1;
            self.reduced = is_reduced.then_some(change).or(self.reduced.take());
            self.waiters.extend(waiters);
            return false;
        }
        self.conflicts = 0;
        let is_firm = refusal::is_firm(answer);
        let retry = self.retry(part);
        retry.failures = retry.failures.saturating_add(u32::from(!is_reduced));
        // The library's part goes at once, without what the refusal names, or without all the author's.
        let has_less = is_firm && !change.is_empty();
        retry.at = (!has_less).then(|| after(now, retry.delay()));
        if has_less {
            self.reduced = Some(change.without_named(answer.message()).unwrap_or_default());
        }
        let is_told = |(need, _): &mut Waiter| match need {
            Need::Finalizer => true,
            Need::Status => is_firm,
            Need::Checkpoint => is_firm && !has_less,
        };
        for (_, reply) in waiters.extract_if(.., is_told) {
            reply.send(Err(if is_firm { refusal::failure(part, answer) } else { answer.clone() })).ok();
        }
        self.waiters.extend(waiters);
        true
    }
}
