//! The root-cause rule: the first real failure of an episode stays, until it is known to be cured.
//!
//! A throttle or a call with no answer is only a stand-in, which the first real failure replaces. An
//! episode also has the two clocks by which the policy decides on a delay and on TerminalFailed.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cause, is_default, time::elapsed};
use crate::failure::Class;

/// How many causes keep their counts while failures alternate.
pub(crate) const MAX_TALLIES: usize = 8;
/// A cause that comes back after progress this often is a loop, such as an operation that always fails.
const RELAPSES_OF_A_LOOP: u8 = 2;
/// Progress that lasts this long is no part of a loop.
const LASTING_PROGRESS: Duration = Duration::from_secs(15 * 60);

/// The trouble from a first failure until Ready, a cure of all its causes, a new generation, or the start of deletion.
///
/// Its JSON form is part of a snapshot, so its field names are a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Episode {
    #[serde(skip_serializing_if = "is_default")]
    pub root_cause: Option<Box<Cause>>,
    #[serde(skip_serializing_if = "is_default")]
    pub latest_failure: Option<Box<Cause>>,
    /// The root cause of an episode that ended without Ready, for an Aftermath to inherit.
    #[serde(skip_serializing_if = "is_default")]
    pub unresolved: Option<Box<Cause>>,
    /// The counts of the causes that are neither the root nor the latest, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier: Vec<Tally>,
    /// The clock that leads to TerminalFailed.
    #[serde(skip_serializing_if = "is_default")]
    pub failing_since: Option<Timestamp>,
    /// The clock that lengthens the delay.
    #[serde(skip_serializing_if = "is_default")]
    pub backoff_since: Option<Timestamp>,
    /// A dependency has changed, and no real answer has shown yet whether that cured anything.
    #[serde(skip_serializing_if = "is_default")]
    pub dependency_changed: bool,
    /// The condition Stalled. It outlasts TerminalFailed through a timed re-arm, so that it does not flap.
    #[serde(skip_serializing_if = "is_default")]
    pub stalled: bool,
    /// Since when attempts have ended in progress, after a failure.
    #[serde(skip_serializing_if = "is_default")]
    pub progress_since: Option<Timestamp>,
    /// How often progress has ended in a cause that was seen before.
    #[serde(skip_serializing_if = "is_default")]
    pub relapses: u8,
}

/// How often one cause has been seen, without its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tally {
    pub fingerprint: String,
    pub count: u32,
    pub first_seen: Timestamp,
}

impl Tally {
    fn of(cause: &Cause) -> Self {
        Self { fingerprint: cause.fingerprint.clone(), count: cause.count, first_seen: cause.first_seen }
    }
}

impl Episode {
    /// Ends the episode without a cure, as an edit does. A real root cause is kept as `unresolved`.
    pub fn end_unresolved(&mut self) {
        let unresolved = match self.root_cause.take() {
            Some(root) if !root.is_stand_in() => Some(root),
            _ => self.unresolved.take(),
        };
        *self = Self { unresolved, ..Self::default() };
    }

    /// Takes a failure of a generation that has since been replaced. It is not shown, but can be inherited.
    pub fn record_superseded(&mut self, cause: &Cause) {
        if self.unresolved.is_none() && !cause.is_stand_in() {
            self.unresolved = Some(Box::new(cause.clone()));
        }
    }

    /// Starts the delay again from its floor, and ends Stalled. The clock to TerminalFailed runs on.
    pub fn restart_backoff(&mut self) {
        self.backoff_since = None;
        self.stalled = false;
    }

    /// Takes an attempt that ended in a wait. Waiting is not failing, so it is never Stalled.
    pub fn record_wait(&mut self) {
        self.stalled = false;
        self.stop_clocks();
    }

    /// Takes an attempt that ended in progress.
    pub fn record_progress(&mut self, at: Timestamp) {
        self.cure_by_dependency(None);
        self.stalled = false;
        if self.root_cause.is_some() {
            let since = *self.progress_since.get_or_insert(at);
            if elapsed(since, at) >= LASTING_PROGRESS {
                self.relapses = 0;
            }
        }
        // Progress is not failing, so it stops both clocks. But a loop would then never back off.
        let is_loop = self.root_cause.is_some() && self.relapses >= RELAPSES_OF_A_LOOP;
        if !is_loop {
            self.stop_clocks();
        }
    }

    fn stop_clocks(&mut self) {
        self.failing_since = None;
        self.backoff_since = None;
    }

    /// Takes `cause` as the latest failure, and as the root cause if there is no real one yet.
    pub fn record_failure(&mut self, cause: &Cause) {
        self.failing_since.get_or_insert(cause.last_seen);
        self.backoff_since.get_or_insert(cause.last_seen);
        let latest = self.count_repeats(cause);
        let follows_progress = self.progress_since.take().is_some();
        if follows_progress && latest.count > 1 {
            self.relapses = self.relapses.saturating_add(1);
        }
        // A stand-in does not show whether a changed dependency has helped.
        if !cause.is_stand_in() {
            self.cure_by_dependency(Some(cause));
        }
        match &mut self.root_cause {
            // The root keeps its first message and request id.
            Some(root) if root.repeats(cause) => {
                root.count = latest.count;
                root.last_seen = cause.last_seen;
            }
            // Only a stand-in gives way, and only to a real failure.
            Some(root) if !root.is_stand_in() || cause.is_stand_in() => {}
            // A stand-in leaves `unresolved` for the real failure that may follow.
            None if cause.is_stand_in() => self.root_cause = Some(latest.clone()),
            _ => {
                self.root_cause = match self.unresolved.take() {
                    // "It is in a failed state" explains nothing, and the failure that led to it does.
                    Some(unresolved) if cause.class == Class::Aftermath => Some(unresolved),
                    _ => Some(latest.clone()),
                };
            }
        }
        self.latest_failure = Some(latest);
    }

    /// `cause` with the count and the first time of its earlier repeats.
    fn count_repeats(&mut self, cause: &Cause) -> Box<Cause> {
        // The latest failure is about to be replaced, and may come back.
        if let Some(latest) = &self.latest_failure {
            self.earlier.push(Tally::of(latest));
        }
        let root = self.root_cause.as_deref().map(Tally::of);
        let is_repeat = |tally: &Tally| tally.fingerprint == cause.fingerprint;

        let mut counted = Box::new(cause.clone());
        if let Some(before) = root.iter().chain(&self.earlier).find(|tally| is_repeat(tally)) {
            counted.count = before.count.saturating_add(1);
            counted.first_seen = before.first_seen;
        }

        // The root cause and the latest failure carry their own counts.
        let is_root = |tally: &Tally| root.as_ref().is_some_and(|root| root.fingerprint == tally.fingerprint);
        self.earlier.retain(|tally| !is_repeat(tally) && !is_root(tally));
        let excess = self.earlier.len().saturating_sub(MAX_TALLIES);
        self.earlier.drain(..excess);
        counted
    }

    /// Drops each cause that came from a step which has now passed.
    pub fn cure_by_steps(&mut self, passed: &[String]) {
        self.cure(|cause| cause.step.as_ref().is_some_and(|step| passed.contains(step)));
    }

    /// Drops each Auth or Dependency cause that has not come back since a dependency changed. `answer` is
    /// the real failure of the attempt after that change, or none if it made progress.
    pub fn cure_by_dependency(&mut self, answer: Option<&Cause>) {
        if !self.dependency_changed {
            return;
        }
        self.dependency_changed = false;
        let came_back = |cause: &Cause| answer.is_some_and(|answer| answer.repeats(cause));
        self.cure(|cause| matches!(cause.class, Class::Auth | Class::Dependency) && !came_back(cause));
    }

    fn cure(&mut self, is_cured: impl Fn(&Cause) -> bool) {
        for cause in [&mut self.root_cause, &mut self.latest_failure, &mut self.unresolved] {
            cause.take_if(|cause| is_cured(cause));
        }
        // If only one of the two is cured, the other takes its place as well.
        if self.root_cause.is_none() {
            self.root_cause.clone_from(&self.latest_failure);
        } else if self.latest_failure.is_none() {
            self.latest_failure.clone_from(&self.root_cause);
        }
        debug_assert_eq!(self.root_cause.is_some(), self.latest_failure.is_some());
    }
}
