//! Which attempt starts next.
//!
//! Edits go before timers, and scopes take turns. Within a scope what is urgent goes first, and then
//! the longest overdue.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;

use super::gate::Gate;
use crate::engine::{config::Spacing, runtime::timers::Timers};

/// After this many edits in a row a timer goes first, so that timers never starve.
const EDITS_IN_A_ROW: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lane {
    Edit,
    Timer,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Job {
    pub due: Timestamp,
    pub scope: Arc<str>,
    pub lane: Lane,
    /// Someone has asked for it by name, and must not wait for a thousand new objects.
    pub is_urgent: bool,
}

impl Job {
    fn rank(&self) -> Rank {
        (Reverse(self.is_urgent), self.due)
    }
}

type Rank = (Reverse<bool>, Timestamp);

struct Scope<K> {
    gate: Gate,
    running: usize,
    /// What is due, by lane.
    due: [BTreeSet<(Rank, K)>; 2],
    in_turn: [bool; 2],
    /// A rate or a hold can leave a scope fewer starts than the whole queue has.
    edits_in_a_row: u32,
}

pub(super) struct Scheduler<K> {
    workers: usize,
    running: usize,
    spacing: Spacing,
    jobs: BTreeMap<K, Job>,
    not_yet_due: Timers<K>,
    scopes: BTreeMap<Arc<str>, Scope<K>>,
    /// The scopes that have something due, by lane.
    turns: [VecDeque<Arc<str>>; 2],
    edits_in_a_row: u32,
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
            turns: Default::default(),
            edits_in_a_row: 0,
        }
    }

    pub fn job(&self, key: &K) -> Option<&Job> {
        self.jobs.get(key)
    }

    /// Replaces the job of `key`.
    pub fn set(&mut self, key: &K, job: Option<Job>) {
        if let Some(old) = self.jobs.remove(key) {
            self.not_yet_due.clear(key);
            self.scope(&old.scope).due[old.lane as usize].remove(&(old.rank(), key.clone()));
        }
        if let Some(job) = job {
            self.not_yet_due.set(key.clone(), job.due);
            self.jobs.insert(key.clone(), job);
        }
    }

    /// Takes a worker for the next job that may start. [`Self::release`] gives it back.
    pub fn pop(&mut self, now: Timestamp) -> Option<(K, Job)> {
        if self.running >= self.workers {
            return None;
        }
        self.promote(now);
        let [first, second] = if self.edits_in_a_row < EDITS_IN_A_ROW {
            [Lane::Edit, Lane::Timer]
        } else {
            [Lane::Timer, Lane::Edit]
        };
        let key = self.take_turn(first, now).or_else(|| self.take_turn(second, now))?;
        let job = self.jobs.remove(&key)?;
        let spacing = *self.spacing.scopes.get(&*job.scope).unwrap_or(&self.spacing.default);
        let count = |edits: u32| if job.lane == Lane::Edit { edits.saturating_add(1) } else { 0 };
        let scope = self.scope(&job.scope);
        scope.gate.start(now, spacing);
        scope.running += 1;
        scope.edits_in_a_row = count(scope.edits_in_a_row);
        self.running += 1;
        self.edits_in_a_row = count(self.edits_in_a_row);
        Some((key, job))
    }

    /// The timers that are due, longest overdue first.
    pub fn overdue(&self, now: Timestamp) -> Vec<(K, Job)> {
        let timers = self.jobs.iter().filter(|(_, job)| job.lane == Lane::Timer && job.due <= now);
        let mut overdue: Vec<_> = timers.map(|(key, job)| (key.clone(), job.clone())).collect();
        overdue.sort_by_key(|(_, job)| job.due);
        overdue
    }

    pub fn held_until(&self, scope: &str, now: Timestamp) -> Option<Timestamp> {
        self.scopes.get(scope)?.gate.held_until(now)
    }

    pub fn has_due_edit(&mut self, only_urgent: bool, now: Timestamp) -> bool {
        self.promote(now);
        let scopes = self.turns[Lane::Edit as usize].iter().filter_map(|name| self.scopes.get(name));
        let mut firsts = scopes.filter_map(|scope| scope.due[Lane::Edit as usize].first());
        firsts.any(|((Reverse(is_urgent), _), _)| *is_urgent || !only_urgent)
    }

    pub fn release(&mut self, scope: &Arc<str>) {
        self.scope(scope).running -= 1;
        self.running -= 1;
    }

    /// When [`Self::pop`] may next give a job, unless a worker is released first.
    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        if self.running >= self.workers {
            return None;
        }
        let gates =
            self.turns.iter().flatten().filter_map(|name| self.scopes.get(name)?.gate.closed_until(now));
        gates.chain(self.not_yet_due.next()).min()
    }

    pub fn gate(&mut self, scope: &Arc<str>) -> &mut Gate {
        &mut self.scope(scope).gate
    }

    pub fn forget_idle_scopes(&mut self, now: Timestamp) {
        let wanted: BTreeSet<_> = self.jobs.values().map(|job| &job.scope).collect();
        self.scopes.retain(|name, scope| {
            let in_use = scope.running > 0 || scope.in_turn.contains(&true) || wanted.contains(name);
            in_use || scope.gate.closed_until(now).is_some()
        });
    }

    fn scope(&mut self, name: &Arc<str>) -> &mut Scope<K> {
        self.scopes.entry(name.clone()).or_insert_with(|| Scope {
            gate: Gate::default(),
            running: 0,
            due: Default::default(),
            in_turn: [false; 2],
            edits_in_a_row: 0,
        })
    }

    fn promote(&mut self, now: Timestamp) {
        while let Some(key) = self.not_yet_due.pop(now) {
            let Some(job) = self.jobs.get(&key) else { continue };
            let (rank, name, lane) = (job.rank(), job.scope.clone(), job.lane);
            let scope = self.scope(&name);
            scope.due[lane as usize].insert((rank, key));
            if !std::mem::replace(&mut scope.in_turn[lane as usize], true) {
                self.turns[lane as usize].push_back(name);
            }
        }
    }

    /// A named scope leaves a quarter of the workers to the others.
    fn share(&self, scope: &str) -> usize {
        if scope.is_empty() { self.workers } else { (self.workers * 3 / 4).max(1) }
    }

    fn take_turn(&mut self, lane: Lane, now: Timestamp) -> Option<K> {
        for _ in 0..self.turns[lane as usize].len() {
            let name = self.turns[lane as usize].pop_front()?;
            let share = self.share(&name);
            let scope = self.scope(&name);
            if scope.due[lane as usize].is_empty() {
                scope.in_turn[lane as usize] = false;
                continue;
            }
            let is_open = scope.running < share && scope.gate.closed_until(now).is_none();
            let next = is_open.then(|| scope.take()).flatten();
            self.turns[lane as usize].push_back(name);
            if next.is_some() {
                return next;
            }
        }
        None
    }
}

impl<K: Ord> Scope<K> {
    fn take(&mut self) -> Option<K> {
        let [edits, timers] = &mut self.due;
        let (first, second) =
            if self.edits_in_a_row < EDITS_IN_A_ROW { (edits, timers) } else { (timers, edits) };
        first.pop_first().or_else(|| second.pop_first()).map(|(_, key)| key)
    }
}

#[cfg(test)]
mod tests;
