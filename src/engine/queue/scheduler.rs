//! Which attempt starts next.
//!
//! Edits go before timers, and scopes are served round-robin. Within a scope what is urgent goes first,
//! and then the longest overdue.
//!
//! A job waits in `not_yet_due` until its time. `promote` then moves it to its scope, and `pop` takes it from there.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    lanes::{ByLane, Lane, LanePriority},
    rate_limiter::RateLimiter,
};
use crate::engine::{config::Spacing, runtime::timers::Timers};

/// With fewer workers than this, none can be spared for urgent edits.
const SPARE_FROM: usize = 8;

/// The next attempt of one resource.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Job {
    pub due: Timestamp,
    pub scope: Arc<str>,
    pub lane: Lane,
    /// Someone has asked for it by name, and must not wait for a thousand new objects.
    pub is_urgent: bool,
}

/// A job's place within its scope and lane. The least goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_urgent: Reverse<bool>,
    due: Timestamp,
}

impl Job {
    fn rank(&self) -> Rank {
        Rank { is_urgent: Reverse(self.is_urgent), due: self.due }
    }
}

struct Scope<K> {
    limiter: RateLimiter,
    running: usize,
    due: ByLane<BTreeSet<(Rank, K)>>,
    /// Whether the scope is in the scheduler's `rotation`.
    in_rotation: ByLane<bool>,
    /// A rate or a throttle can leave a scope fewer starts than the whole queue has. Its timers could
    /// then starve, if it went by the scheduler's priority alone.
    priority: LanePriority,
}

pub(super) struct Scheduler<K> {
    workers: usize,
    running: usize,
    spacing: Spacing,
    /// Every job. Each is also either in `not_yet_due`, or in the `due` of its scope.
    jobs: BTreeMap<K, Job>,
    not_yet_due: Timers<K>,
    scopes: BTreeMap<Arc<str>, Scope<K>>,
    /// The scopes that have something due, in the order in which they are served. One that has
    /// nothing left stays until it comes to the front.
    rotation: ByLane<VecDeque<Arc<str>>>,
    priority: LanePriority,
    /// Until when one worker is kept for urgent edits.
    spare_until: Timestamp,
}

impl<K: Ord + Clone> Scheduler<K> {
    pub fn new(workers: usize, spacing: Spacing) -> Self {
        Self {
            workers,
            running: 0,
            spacing,
            jobs: BTreeMap::new(),
            not_yet_due: Timers::default(),
            scopes: BTreeMap::new(),
            rotation: ByLane::default(),
            priority: LanePriority::default(),
            spare_until: Timestamp::MIN,
        }
    }

    pub fn job(&self, key: &K) -> Option<&Job> {
        self.jobs.get(key)
    }

    /// Replaces the job of `key`.
    pub fn set(&mut self, key: &K, job: Option<Job>) {
        if let Some(old) = self.jobs.remove(key) {
            self.not_yet_due.clear(key);
            self.scope(&old.scope).due[old.lane].remove(&(old.rank(), key.clone()));
        }
        if let Some(job) = job {
            self.not_yet_due.set(key.clone(), job.due);
            self.jobs.insert(key.clone(), job);
        }
    }

    /// Takes a worker for the next job that may start. [`Self::release`] gives it back.
    pub fn pop(&mut self, now: Timestamp) -> Option<(K, Job)> {
        if !self.has_free_worker() {
            return None;
        }
        self.promote(now);
        let key = self.take_next(now)?;
        debug_assert!(self.jobs.contains_key(&key), "whatever is due has a job");
        let job = self.jobs.remove(&key)?;

        let spacing = *self.spacing.scopes.get(&*job.scope).unwrap_or(&self.spacing.default);
        let scope = self.scope(&job.scope);
        scope.limiter.record_start(now, spacing);
        scope.priority.record_start(job.lane);
        scope.running += 1;
        self.priority.record_start(job.lane);
        self.running += 1;
        Some((key, job))
    }

    fn take_next(&mut self, now: Timestamp) -> Option<K> {
        if !self.has_only_the_spare(now) {
            let next =
                self.priority.order().into_iter().find_map(|lane| self.take_from_next_scope(lane, now));
            if next.is_some() || !self.keeps_spare(now) {
                return next;
            }
        }
        // The spare also serves a scope that has its whole share.
        let may_take_spare = |name: &&Arc<str>| {
            self.scopes.get(*name).is_some_and(|scope| {
                let is_urgent = scope.due.edit.first().is_some_and(|(rank, _)| rank.is_urgent.0);
                is_urgent
                    && scope.running <= self.max_workers(name)
                    && scope.limiter.blocked_until(now).is_none()
            })
        };
        let name = self.rotation.edit.iter().find(may_take_spare)?.clone();
        self.scope(&name).due.edit.pop_first().map(|(_, key)| key)
    }

    /// Keeps one worker for urgent edits until then.
    pub fn keep_spare(&mut self, until: Timestamp) {
        self.spare_until = until;
    }

    /// Gives back the worker of an attempt in `scope`.
    pub fn release(&mut self, scope: &Arc<str>) {
        debug_assert!(self.running > 0, "only a worker that `pop` took is released");
        self.scope(scope).running -= 1;
        self.running -= 1;
    }

    /// The timers that are due, longest overdue first.
    pub fn overdue(&self, now: Timestamp) -> Vec<(K, Job)> {
        let timers = self.jobs.iter().filter(|(_, job)| job.lane == Lane::Timer && job.due <= now);
        let mut overdue: Vec<_> = timers.map(|(key, job)| (key.clone(), job.clone())).collect();
        overdue.sort_by_key(|(_, job)| job.due);
        overdue
    }

    pub fn throttled_until(&self, scope: &str, now: Timestamp) -> Option<Timestamp> {
        self.scopes.get(scope)?.limiter.throttled_until(now)
    }

    pub fn has_due_edit(&mut self, now: Timestamp) -> bool {
        self.promote(now);
        self.first_due_edits().next().is_some()
    }

    pub fn has_due_urgent_edit(&mut self, now: Timestamp) -> bool {
        self.promote(now);
        // What is urgent ranks first, so the first edit of each scope is enough to tell.
        self.first_due_edits().any(|rank| rank.is_urgent.0)
    }

    /// The rank of the first due edit of each scope.
    fn first_due_edits(&self) -> impl Iterator<Item = &Rank> {
        let scopes = self.rotation.edit.iter().filter_map(|name| self.scopes.get(name));
        scopes.filter_map(|scope| scope.due.edit.first()).map(|(rank, _)| rank)
    }

    /// When [`Self::pop`] may next give a job, unless a worker is released first.
    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        if !self.has_free_worker() {
            return None;
        }
        let waiting = self.rotation.edit.iter().chain(&self.rotation.timer);
        let unblocked_at = waiting.filter_map(|name| self.scopes.get(name)?.limiter.blocked_until(now));
        let spare_freed_at = self.has_only_the_spare(now).then_some(self.spare_until);
        unblocked_at.chain(self.not_yet_due.next()).chain(spare_freed_at).min()
    }

    pub fn limiter(&mut self, scope: &Arc<str>) -> &mut RateLimiter {
        &mut self.scope(scope).limiter
    }

    pub fn forget_idle_scopes(&mut self, now: Timestamp) {
        let with_jobs: BTreeSet<_> = self.jobs.values().map(|job| &job.scope).collect();
        self.scopes.retain(|name, scope| {
            let in_rotation = scope.in_rotation.edit || scope.in_rotation.timer;
            let in_use = scope.running > 0 || in_rotation || with_jobs.contains(name);
            // A throttle must also stop the scope's next job, which may not have come yet.
            in_use || scope.limiter.blocked_until(now).is_some()
        });
    }

    fn keeps_spare(&self, now: Timestamp) -> bool {
        now < self.spare_until && self.workers >= SPARE_FROM
    }

    fn has_only_the_spare(&self, now: Timestamp) -> bool {
        self.keeps_spare(now) && self.running + 1 == self.workers
    }

    fn has_free_worker(&self) -> bool {
        self.running < self.workers
    }

    /// The scope of this name, which is made on first use.
    fn scope(&mut self, name: &Arc<str>) -> &mut Scope<K> {
        self.scopes.entry(name.clone()).or_insert_with(|| Scope {
            limiter: RateLimiter::default(),
            running: 0,
            due: ByLane::default(),
            in_rotation: ByLane::default(),
            priority: LanePriority::default(),
        })
    }

    /// Moves each job whose time has come to its scope, and puts that scope into the rotation.
    fn promote(&mut self, now: Timestamp) {
        while let Some(key) = self.not_yet_due.pop(now) {
            let Some(job) = self.jobs.get(&key).cloned() else { continue };
            let scope = self.scope(&job.scope);
            scope.due[job.lane].insert((job.rank(), key));
            if !scope.in_rotation[job.lane] {
                scope.in_rotation[job.lane] = true;
                self.rotation[job.lane].push_back(job.scope);
            }
        }
    }

    /// How many workers one scope may use. A named scope leaves a quarter of them to the others.
    fn max_workers(&self, scope: &str) -> usize {
        if scope.is_empty() { self.workers } else { (self.workers * 3 / 4).max(1) }
    }

    /// Goes once round the scopes of `lane`, and takes a job from the first that may start one. That
    /// scope picks by its own priority, so the job may be of the other lane.
    fn take_from_next_scope(&mut self, lane: Lane, now: Timestamp) -> Option<K> {
        for _ in 0..self.rotation[lane].len() {
            let name = self.rotation[lane].pop_front()?;
            let max_workers = self.max_workers(&name);
            let scope = self.scope(&name);
            debug_assert!(scope.in_rotation[lane], "a scope knows that it is in the rotation");
            if scope.due[lane].is_empty() {
                scope.in_rotation[lane] = false;
                continue;
            }
            let may_start = scope.running < max_workers && scope.limiter.blocked_until(now).is_none();
            let next = if may_start { scope.take() } else { None };
            self.rotation[lane].push_back(name);
            if next.is_some() {
                return next;
            }
        }
        None
    }
}

impl<K: Ord> Scope<K> {
    fn take(&mut self) -> Option<K> {
        let (_, key) = self.priority.order().into_iter().find_map(|lane| self.due[lane].pop_first())?;
        Some(key)
    }
}

#[cfg(test)]
mod tests;
