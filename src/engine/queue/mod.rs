//! Decides which attempt starts next.
//!
//! `follow` below gives each resource a due time from its lifecycle. `turns` moves that for resources which fail for one
//! cause, so that they are tried one at a time. `scheduler` then picks among those that are due, fairly between scopes, and
//! `gate` holds a scope that is throttled.

mod gate;
mod scheduler;
mod turns;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use scheduler::{Job, Lane, Scheduler};
use turns::Turns;

use super::{
    config::{Config, KindId},
    model::change::{Activity, Change, Occasion, Resource, Uid},
};
use crate::{
    annotations::IDENTITY,
    failure::Class,
    lifecycle::{AttemptResult, Fact, Lifecycle, Period, Reason, State, time::after},
    text::digest,
};

/// What fell due during downtime starts at 50 a second, after a first burst of a second's worth.
const CATCH_UP_GAP: Duration = Duration::from_millis(20);
const CATCH_UP_BURST: SignedDuration = SignedDuration::from_secs(1);
/// How long a second operator has to answer, before this one acts on what it has taken back.
const OTHER_OPERATOR_ANSWER: Duration = Duration::from_secs(5);
const MIN_RECHECK: Duration = Duration::from_secs(1);

struct Entry {
    lane: Lane,
    is_urgent: bool,
    resync: Period,
    /// When a Ready resource is next checked.
    check_at: Option<Timestamp>,
    /// For each lane.
    not_before: [Option<Timestamp>; 2],
}

pub(super) struct Queue {
    scheduler: Scheduler<Uid>,
    entries: BTreeMap<Uid, Entry>,
    /// None where the author has turned them off.
    turns: Option<Turns>,
    /// Who has a worker, and of which scope.
    started: BTreeMap<Uid, Arc<str>>,
    /// When the last of the attempts that fell due during downtime may start.
    catch_up: Timestamp,
    check_at_start: bool,
    asked_for_identity: Vec<KindId>,
    /// A check that has fallen due since then is not passed over.
    asleep_since: Option<Timestamp>,
}

/// The next point in the resync period, or in the author's own, that the UID picks.
fn next_check(resource: &Resource, recheck_ms: Option<u64>, now: Timestamp) -> Option<Timestamp> {
    let periods =
        [Some(resource.policy.resync()), recheck_ms.map(|ms| Period::every(Duration::from_millis(ms)))];
    periods
        .into_iter()
        .flatten()
        .filter_map(|period| period.next_after(now, digest([&resource.id.uid])))
        .min()
}

fn is_edit(fact: &Fact) -> bool {
    match fact {
        Fact::Rearmed { reason, .. } => {
            !matches!(reason, Reason::Resync | Reason::OperatorVersion | Reason::Unpublished)
        }
        Fact::Observed { .. } | Fact::DeletionRequested { .. } => true,
        _ => false,
    }
}

fn is_asked_for(fact: &Fact) -> bool {
    match fact {
        Fact::Rearmed { reason, .. } => matches!(reason, Reason::Spec | Reason::Manual | Reason::Approval),
        _ => is_edit(fact),
    }
}

impl Entry {
    /// `turn` stands in for the resource's own timer.
    fn job(&self, resource: &Resource, turn: Option<Timestamp>) -> Option<Job> {
        let life = &resource.life;
        if resource.activity != Activity::Idle || life.paused || life.closed.is_some() {
            return None;
        }
        // While a Ready resource rides out a blip, its retry is the only timer.
        let check = self.check_at.filter(|_| life.is_at_rest());
        let due = turn.or(life.next_attempt_at).into_iter().chain(check).min()?;
        Some(Job {
            due: self.paced(due),
            scope: resource.parsed.scope.clone(),
            lane: self.lane,
            is_urgent: self.is_urgent,
        })
    }

    fn paced(&self, due: Timestamp) -> Timestamp {
        self.not_before[self.lane as usize].map_or(due, |earliest| earliest.max(due))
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
            entries: BTreeMap::new(),
            turns: config.shared_cause_wakes.then(Turns::default),
            started: BTreeMap::new(),
            catch_up: Timestamp::UNIX_EPOCH,
            check_at_start: config.check_at_start,
            asleep_since,
        }
    }

    /// With true, each Ready resource is checked once it is taken up, paced and behind any edit.
    pub fn checking_all(self, is_asked: bool) -> Self {
        Self { check_at_start: self.check_at_start || is_asked, ..self }
    }

    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let (resource, uid, life) = (&change.resource, &change.resource.uid, &change.resource.life);
        if (change.is_no_longer_ours() || resource.activity == Activity::Idle)
            && let Some(scope) = self.started.remove(uid)
        {
            self.scheduler.release(&scope);
        }
        let moved = self.turns.as_mut().map(|turns| turns.follow(change, now));
        moved.iter().flatten().for_each(|other| _ = self.move_turn(other));
        let known = self.entries.remove(uid);
        if change.is_no_longer_ours() {
            return self.scheduler.set(uid, None);
        }
        let resync = resource.policy.resync();
        let periodic =
            || next_check(resource, life.recheck_ms.filter(|_| life.next_attempt_at.is_none()), now);
        let mut entry = known.unwrap_or_else(|| Entry {
            lane: Lane::Timer,
            is_urgent: false,
            resync,
            check_at: periodic(),
            not_before: [None; 2],
        });
        if entry.resync != resync {
            (entry.resync, entry.check_at) = (resync, periodic());
        }
        if change.has(is_edit) {
            entry.lane = Lane::Edit;
            entry.is_urgent |= life.attempts > 0 && change.has(is_asked_for);
        }
        match change.occasion {
            Occasion::TakenUp { .. } => {
                self.restore_hold(life, now);
                let missed = self.asleep_since.and_then(|since| next_check(resource, life.recheck_ms, since));
                // What it made before its kind had an identity is to be tagged with that. A
                // program that has not asked for one may never use it, and so is not checked.
                let is_untagged =
                    self.asked_for_identity.contains(&resource.kind) && life.remembered(IDENTITY).is_none();
                let is_checked = (self.check_at_start || is_untagged || missed.is_some_and(|due| due <= now))
                    && life.state == State::Ready;
                entry.check_at = is_checked.then_some(now).or(entry.check_at);
                let is_due = self.turn_by(uid).map_or(life.is_due(now), |by| by <= now);
                if entry.lane == Lane::Timer && (is_checked || is_due) {
                    entry.not_before[Lane::Timer as usize] = Some(self.pace(now));
                }
            }
            Occasion::TakenBack => entry.not_before = [Some(after(now, OTHER_OPERATOR_ANSWER)); 2],
            Occasion::Started => (entry.lane, entry.is_urgent) = (Lane::Timer, false),
            Occasion::Ended { recheck } => {
                let recheck = recheck.map(|wait| after(now, wait.max(MIN_RECHECK)));
                entry.check_at = next_check(resource, None, now).into_iter().chain(recheck).min();
            }
            // A restore can make every resource due at once.
            _ if change.has(|fact| matches!(fact, Fact::Contradicted { .. })) => {
                entry.not_before[Lane::Timer as usize] = Some(self.pace(now))
            }
            _ => {}
        }
        // One that could not start must not come round again at once.
        let job = entry.job(resource, self.turn(uid)).filter(|_| change.occasion != Occasion::Started);
        self.scheduler.set(uid, job);
        self.entries.insert(uid.clone(), entry);
    }

    fn turn(&self, uid: &Uid) -> Option<Timestamp> {
        self.turns.as_ref()?.due(uid)
    }

    /// For one that takes turns, when it is tried at the latest.
    pub fn turn_by(&self, uid: &Uid) -> Option<Timestamp> {
        self.turns.as_ref()?.by(uid)
    }

    fn move_turn(&mut self, uid: &Uid) -> Option<()> {
        let due = self.entries.get(uid)?.paced(self.turn(uid)?);
        let job = self.scheduler.job(uid).filter(|job| job.due != due)?.clone();
        self.scheduler.set(uid, Some(Job { due, ..job }));
        Some(())
    }

    fn pace(&mut self, now: Timestamp) -> Timestamp {
        let earliest = now.checked_sub(CATCH_UP_BURST).unwrap_or(now);
        self.catch_up = after(self.catch_up.max(earliest), CATCH_UP_GAP);
        self.catch_up
    }

    /// Spreads out what fell due while the host slept.
    pub fn catch_up(&mut self, now: Timestamp) {
        for (uid, job) in self.scheduler.overdue(now) {
            let due = self.pace(now).max(job.due);
            self.entries
                .entry(uid.clone())
                .and_modify(|entry| entry.not_before[Lane::Timer as usize] = Some(due));
            self.scheduler.set(&uid, Some(Job { due, ..job }));
        }
    }

    /// Checks a Ready resource as soon as an edit would be tried, with no event.
    pub fn check_now(&mut self, resource: &Resource, now: Timestamp) {
        let Some(entry) = self.entries.get_mut(&resource.uid) else { return };
        (entry.check_at, entry.lane) = (Some(now), Lane::Edit);
        self.scheduler.set(&resource.uid, entry.job(resource, None));
    }

    pub fn restore_hold(&mut self, life: &Lifecycle, now: Timestamp) {
        if let Some(until) = life.held_until.filter(|until| life.throttled && *until > now) {
            self.scheduler.gate(&life.inputs.scope.as_str().into()).hold(now, until);
        }
    }

    /// Tells the scope how an attempt went. A throttle's hint becomes the length of the hold.
    pub fn conclude(&mut self, uid: &Uid, result: &mut AttemptResult, now: Timestamp) {
        let Some(gate) = self.started.get(uid).map(|scope| self.scheduler.gate(scope)) else { return };
        match result {
            AttemptResult::Ready { .. } | AttemptResult::InProgress { .. } => gate.succeed(),
            AttemptResult::Failed { cause, hint, .. } if cause.class == Class::Throttled => {
                *hint = Some(gate.throttle(now, *hint))
            }
            _ => {}
        }
    }

    pub fn held_until(&self, resource: &Resource, now: Timestamp) -> Option<Timestamp> {
        self.scheduler.held_until(&resource.parsed.scope, now)
    }

    /// The next to start, and when it was due. It has a worker until a change shows no attempt.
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
            1..3 => self.scheduler.has_due_edit(false, now),
            // A wave of new objects can make it this long, so an urgent edit is let in.
            3..6 => self.scheduler.has_due_edit(true, now),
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
