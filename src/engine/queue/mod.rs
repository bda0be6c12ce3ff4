//! Decides which attempt starts next.
//!
//! Start with `Queue::follow`, which gives each resource a due time from its lifecycle, in one of two `lanes`.
//! `turns` moves that time for resources which fail for one cause, so that they are tried one at a time.
//! `Queue::next` then has `scheduler` pick among those that are due, fairly between scopes. Each scope has a
//! `rate_limiter`, which spaces its attempts and stops them while it is throttled.

mod lanes;
mod rate_limiter;
mod scheduler;
mod turns;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use lanes::{ByLane, Lane};
use scheduler::{Job, Scheduler};
use turns::Turns;

use super::{
    config::{Config, KindId},
    model::change::{Activity, Change, Occasion, Resource, Uid},
    runtime::table::Table,
};
use crate::{
    annotations::IDENTITY,
    failure::Class,
    lifecycle::{
        AttemptResult, Fact, Lifecycle, Period, Reason, State,
        time::{MINUTE, after},
    },
    plan::Management,
    text::digest,
};

/// What fell due during downtime starts at 50 a second, after a first burst of a second's worth.
const CATCH_UP_GAP: Duration = Duration::from_millis(20);
const CATCH_UP_BURST: SignedDuration = SignedDuration::from_secs(1);
/// How long a second operator has to answer, before this one acts on what it has taken back.
const OTHER_OPERATOR_ANSWER: Duration = Duration::from_secs(5);
/// The least wait that `Progress::ReadyFor` can ask for.
const MIN_RECHECK: Duration = Duration::from_secs(1);

/// What the queue knows of a resource, beside its lifecycle.
struct Entry {
    lane: Lane,
    is_urgent: bool,
    /// The period that `check_at` was worked out from.
    resync: Period,
    /// When a Ready resource is next checked.
    check_at: Option<Timestamp>,
    /// The earliest start, whatever is due. It is kept by lane, so that pacing the timers delays no edit.
    not_before: ByLane<Option<Timestamp>>,
    /// How long an attempt is put off, while the resource is Ready and something that it requires applies an edit.
    put_off_by: Option<Duration>,
}

pub(super) struct Queue {
    scheduler: Scheduler<Uid>,
    entries: Table<Uid, Entry>,
    /// None where the author has turned them off.
    turns: Option<Turns>,
    /// The resources that have a worker, each with the scope that it started in.
    started: BTreeMap<Uid, Arc<str>>,
    /// When the last of the attempts that fell due during downtime may start.
    last_catch_up_slot: Timestamp,
    /// Whether every Ready resource is checked when it is taken up.
    check_at_start: bool,
    /// The kinds whose author has asked for an identity.
    asked_for_identity: Vec<KindId>,
    /// When this replica's last term was last awake, if nobody has led since. A check that has fallen due
    /// since then runs at once, where one that was missed in downtime waits for the next.
    asleep_since: Option<Timestamp>,
}

/// The next check after `now`, by the resync period or by the author's own, whichever comes first.
/// The UID picks the point in each period, so the load is even and a restart moves nothing.
fn next_check(resource: &Resource, recheck_ms: Option<u64>, now: Timestamp) -> Option<Timestamp> {
    let offset = digest([&resource.id.uid]);
    let by_resync = resource.policy.resync().next_after(now, offset);
    let by_author =
        recheck_ms.and_then(|ms| Period::every(Duration::from_millis(ms)).next_after(now, offset));
    by_resync.into_iter().chain(by_author).min()
}

/// The next check of a resource whose last attempt may not have run in this engine. The period that
/// such an attempt asked for counts only while the resource has no timer.
fn next_periodic_check(resource: &Resource, now: Timestamp) -> Option<Timestamp> {
    let life = &resource.life;
    let recheck_ms = if life.next_attempt_at.is_none() { life.recheck_ms } else { None };
    next_check(resource, recheck_ms, now)
}

/// Whether `fact` puts a resource into the lane for edits. A re-arm that the operator itself causes does not.
fn is_edit(fact: &Fact) -> bool {
    match fact {
        Fact::Rearmed { reason, .. } => {
            !matches!(reason, Reason::Resync | Reason::OperatorVersion | Reason::Unpublished)
        }
        Fact::Observed { .. } | Fact::DeletionRequested { .. } => true,
        _ => false,
    }
}

/// Whether `fact` is an edit of this very object, and not a wake by something else.
fn is_direct_edit(fact: &Fact) -> bool {
    match fact {
        Fact::Rearmed { reason, .. } => matches!(reason, Reason::Spec | Reason::Manual | Reason::Approval),
        _ => is_edit(fact),
    }
}

impl Entry {
    fn new(resource: &Resource, now: Timestamp) -> Self {
        Self {
            lane: Lane::Timer,
            is_urgent: false,
            resync: resource.policy.resync(),
            check_at: next_periodic_check(resource, now),
            not_before: ByLane::default(),
            put_off_by: None,
        }
    }

    /// The resource's next attempt, if it is to have one. A `turn` replaces its own timer.
    fn job(&self, resource: &Resource, turn: Option<Timestamp>) -> Option<Job> {
        if !turns::can_start(resource) {
            return None;
        }
        let life = &resource.life;
        let timer = turn.or(life.next_attempt_at);
        // While a Ready resource retries a passing failure, that retry is its only timer.
        let check = if life.is_at_rest() { self.check_at } else { None };
        let due = timer.into_iter().chain(check).min()?;
        Some(Job {
            due: self.paced(due),
            scope: resource.parsed.scope.clone(),
            lane: self.lane,
            is_urgent: self.is_urgent,
        })
    }

    /// When an attempt that is `due` may start.
    fn paced(&self, due: Timestamp) -> Timestamp {
        // Counted from the due time, which is in the log, so that a restart does not begin the wait anew.
        let due = self.put_off_by.map_or(due, |wait| after(due, wait));
        self.not_before[self.lane].map_or(due, |earliest| earliest.max(due))
    }
}

impl Queue {
    pub fn new(config: &Config, asleep_since: Option<Timestamp>) -> Self {
        Self {
            asked_for_identity: config
                .each_kind()
                .filter(|(_, kind)| kind.options.asks_for_identity)
                .map(|(id, _)| id)
                .collect(),
            scheduler: Scheduler::new(config.concurrency, config.spacing.clone()),
            entries: Table::default(),
            turns: config.shared_cause_wakes.then(Turns::default),
            started: BTreeMap::new(),
            last_catch_up_slot: Timestamp::UNIX_EPOCH,
            // Whoever starts an operator under `approve` wants to read now what it would do.
            check_at_start: config.check_at_start || config.management == Management::Approve,
            asleep_since,
        }
    }

    /// With true, each Ready resource is checked once it is taken up, paced and behind any edit.
    pub fn checking_all(self, is_asked: bool) -> Self {
        Self { check_at_start: self.check_at_start || is_asked, ..self }
    }

    /// Frees the resource's worker if its attempt is over, and schedules its next attempt.
    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let resource = &change.resource;
        let uid = &resource.uid;
        let has_no_attempt = change.is_no_longer_ours() || resource.activity == Activity::Idle;
        if has_no_attempt && let Some(scope) = self.started.remove(uid) {
            self.scheduler.release(&scope);
        }
        if let Some(turns) = &mut self.turns {
            for other in turns.follow(change, now) {
                self.move_to_turn(&other);
            }
        }

        let known = self.entries.remove(uid);
        if change.is_no_longer_ours() {
            self.scheduler.set(uid, None);
            return;
        }
        let mut entry = known.unwrap_or_else(|| Entry::new(resource, now));
        self.update_entry(&mut entry, change, now);
        let job = match change.occasion {
            // If the lifecycle refused the start, the resource is still idle and due. It must not
            // come round again at once.
            Occasion::Started => None,
            _ => entry.job(resource, self.turn(uid)),
        };
        self.scheduler.set(uid, job);
        self.entries.insert(uid.clone(), entry);
    }

    fn update_entry(&mut self, entry: &mut Entry, change: &Change, now: Timestamp) {
        let resource = &change.resource;
        let resync = resource.policy.resync();
        if entry.resync != resync {
            entry.resync = resync;
            entry.check_at = next_periodic_check(resource, now);
        }
        // With no Ready to lose, an attempt need not wait. It can then say what it waits for.
        if resource.life.state != State::Ready {
            entry.put_off_by = None;
        }
        if change.has(is_edit) {
            entry.lane = Lane::Edit;
            // A new object is not urgent, since a wave of those is what an urgent edit must get past.
            entry.is_urgent |= resource.life.attempts > 0 && change.has(is_direct_edit);
        }
        match change.occasion {
            Occasion::TakenUp { .. } => self.take_up(entry, resource, now),
            Occasion::TakenBack => {
                let earliest = Some(after(now, OTHER_OPERATOR_ANSWER));
                entry.not_before = ByLane { edit: earliest, timer: earliest };
            }
            Occasion::Started => {
                entry.lane = Lane::Timer;
                entry.is_urgent = false;
            }
            Occasion::Ended { recheck } => {
                let recheck = recheck.map(|wait| after(now, wait.max(MIN_RECHECK)));
                entry.check_at = next_check(resource, None, now).into_iter().chain(recheck).min();
            }
            // A restore can make every resource due at once.
            _ if change.has(|fact| matches!(fact, Fact::Contradicted { .. })) => {
                entry.not_before.timer = Some(self.next_catch_up_slot(now));
            }
            _ => {}
        }
    }

    /// Sets up the entry of a resource that this engine sees for the first time.
    fn take_up(&mut self, entry: &mut Entry, resource: &Resource, now: Timestamp) {
        self.restore_throttle(&resource.life, now);
        let needs_check = self.needs_check_at_once(resource, now);
        if needs_check {
            entry.check_at = Some(now);
        }
        // One that takes turns is paced by its line, unless it is past its latest time.
        let is_due = match self.turn_by(&resource.uid) {
            Some(latest) => latest <= now,
            None => resource.life.is_due(now),
        };
        if entry.lane == Lane::Timer && (needs_check || is_due) {
            entry.not_before.timer = Some(self.next_catch_up_slot(now));
        }
    }

    /// Whether a resource that is taken up is checked without waiting for its resync.
    fn needs_check_at_once(&self, resource: &Resource, now: Timestamp) -> bool {
        let life = &resource.life;
        if life.state != State::Ready {
            return false;
        }
        let first_since_last_term =
            self.asleep_since.and_then(|since| next_check(resource, life.recheck_ms, since));
        let has_missed_check = first_since_last_term.is_some_and(|due| due <= now);
        // What it made before its kind had an identity is to be tagged with that. A
        // program that has not asked for one may never use it, and so is not checked.
        let is_untagged =
            self.asked_for_identity.contains(&resource.kind) && life.remembered(IDENTITY).is_none();
        self.check_at_start || is_untagged || has_missed_check
    }

    /// When a resource that takes turns is tried, as its line stands.
    fn turn(&self, uid: &Uid) -> Option<Timestamp> {
        self.turns.as_ref()?.due(uid)
    }

    /// When a resource that takes turns is tried at the latest.
    pub fn turn_by(&self, uid: &Uid) -> Option<Timestamp> {
        self.turns.as_ref()?.latest(uid)
    }

    /// Moves a resource's job to its turn, after a change to another member of its line.
    fn move_to_turn(&mut self, uid: &Uid) {
        let Some(entry) = self.entries.get(uid) else { return };
        let Some(turn) = self.turn(uid) else { return };
        let due = entry.paced(turn);
        if let Some(job) = self.scheduler.job(uid)
            && job.due != due
        {
            let moved = Job { due, ..job.clone() };
            self.scheduler.set(uid, Some(moved));
        }
    }

    /// Takes the next free start time for an overdue attempt. The first slots lie in the past, which makes the burst.
    fn next_catch_up_slot(&mut self, now: Timestamp) -> Timestamp {
        let earliest = now.checked_sub(CATCH_UP_BURST).unwrap_or(now);
        self.last_catch_up_slot = after(self.last_catch_up_slot.max(earliest), CATCH_UP_GAP);
        self.last_catch_up_slot
    }

    /// Spreads out what fell due while the host slept.
    pub fn catch_up(&mut self, now: Timestamp) {
        for (uid, job) in self.scheduler.overdue(now) {
            let due = self.next_catch_up_slot(now).max(job.due);
            // The entry must know too, since each change makes the job anew from it.
            if let Some(entry) = self.entries.get_mut(&uid) {
                entry.not_before.timer = Some(due);
            }
            self.scheduler.set(&uid, Some(Job { due, ..job }));
        }
    }

    /// Checks a Ready resource as soon as an edit would be tried, with no event.
    pub fn check_now(&mut self, resource: &Resource, now: Timestamp) {
        let Some(entry) = self.entries.get_mut(&resource.uid) else { return };
        entry.check_at = Some(now);
        entry.lane = Lane::Edit;
        self.scheduler.set(&resource.uid, entry.job(resource, None));
    }

    /// Starts a Ready resource's attempts `by` this much late, or with none on time again. This is for while something
    /// that it requires applies an edit, since an attempt would then take its Ready.
    pub fn put_off(&mut self, resource: &Resource, by: Option<Duration>) {
        let turn = self.turn(&resource.uid);
        let Some(entry) = self.entries.get_mut(&resource.uid) else { return };
        if entry.put_off_by != by {
            entry.put_off_by = by;
            self.scheduler.set(&resource.uid, entry.job(resource, turn));
        }
    }

    /// Whether [`Self::put_off`] is in force. If an attempt runs all the same, the whole time has passed.
    pub fn is_put_off(&self, uid: &Uid) -> bool {
        self.entries.get(uid).is_some_and(|entry| entry.put_off_by.is_some())
    }

    /// Throttles a scope again, if this stored lifecycle shows a throttle that has not run out.
    pub fn restore_throttle(&mut self, life: &Lifecycle, now: Timestamp) {
        if life.throttled
            && let Some(until) = life.held_until
            && until > now
        {
            self.scheduler.limiter(&life.inputs.scope.as_str().into()).throttle(now, until);
        }
    }

    /// Tells the scope how an attempt went. After a throttle, the hint in `result` is replaced by how long
    /// the scope waits, so that the log keeps it for [`Self::restore_throttle`].
    pub fn conclude(&mut self, uid: &Uid, result: &mut AttemptResult, now: Timestamp) {
        let Some(scope) = self.started.get(uid) else { return };
        // While attempts fail, more workers would only fail more, and an edit may be the cure.
        if let AttemptResult::Failed { .. } = result {
            self.scheduler.keep_spare(after(now, MINUTE));
        }
        let limiter = self.scheduler.limiter(scope);
        match result {
            AttemptResult::Ready { .. } | AttemptResult::InProgress { .. } => limiter.record_success(),
            AttemptResult::Failed { cause, hint, .. } if cause.class == Class::Throttled => {
                *hint = Some(limiter.record_throttle(now, *hint));
            }
            _ => {}
        }
    }

    /// The end of the throttle on this resource's scope, if there is one.
    pub fn throttled_until(&self, resource: &Resource, now: Timestamp) -> Option<Timestamp> {
        self.scheduler.throttled_until(&resource.parsed.scope, now)
    }

    /// The next resource to start, and when it was due. It has a worker until a change shows no attempt.
    pub fn next(&mut self, now: Timestamp) -> Option<(Uid, Timestamp)> {
        let (uid, job) = self.scheduler.pop(now)?;
        self.started.insert(uid.clone(), job.scope);
        Some((uid, job.due))
    }

    /// Whether an attempt may start while `backlog` rounds of status writes wait.
    ///
    /// Attempts wait for a backlog, since an edit's own write would queue behind it.
    pub fn has_room(&mut self, backlog: usize, now: Timestamp) -> bool {
        match backlog {
            0 => true,
            // Timers alone can make it this long, so an edit is let in.
            1..3 => self.scheduler.has_due_edit(now),
            // A wave of new objects can make it this long, so an urgent edit is let in.
            3..6 => self.scheduler.has_due_urgent_edit(now),
            _ => false,
        }
    }

    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.scheduler.next_deadline(now)
    }

    pub fn forget_idle_scopes(&mut self, now: Timestamp) {
        self.scheduler.forget_idle_scopes(now);
    }
}

#[cfg(test)]
mod tests;
