//! The root-cause rule.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cause, is_default, time::elapsed};
use crate::failure::Class;

/// How many causes keep their counts while failures alternate.
pub(crate) const MAX_TALLIES: usize = 8;
/// A cause that comes back after progress this often is a loop, such as an operation that always fails.
const LOOP: u8 = 2;
/// Progress that lasts this long is no part of a loop.
const LASTING: Duration = Duration::from_secs(15 * 60);

/// The trouble from a first failure until Ready, a cure of all its causes, a new generation, or the start of deletion.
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
    #[serde(skip_serializing_if = "is_default")]
    pub earlier: Vec<Tally>,
    /// The clock that leads to TerminalFailed.
    #[serde(skip_serializing_if = "is_default")]
    pub failing_since: Option<Timestamp>,
    /// The clock that lengthens the delay.
    #[serde(skip_serializing_if = "is_default")]
    pub backoff_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub dependency_changed: bool,
    /// Outlasts TerminalFailed through a timed re-arm, so that the condition does not flap.
    #[serde(skip_serializing_if = "is_default")]
    pub stalled: bool,
    /// Since when attempts have ended in progress, after a failure.
    #[serde(skip_serializing_if = "is_default")]
    pub progress_since: Option<Timestamp>,
    /// How often progress has ended in a cause that was seen before.
    #[serde(skip_serializing_if = "is_default")]
    pub relapses: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tally {
    pub fingerprint: String,
    pub count: u32,
    pub first_seen: Timestamp,
}

impl Episode {
    /// Ends it without a cure.
    pub fn abandon(&mut self) {
        let root = self.root_cause.take().filter(|root| !root.is_stand_in());
        *self = Self { unresolved: root.or(self.unresolved.take()), ..Self::default() };
    }

    /// A failure of a generation that has since been replaced.
    pub fn record_superseded(&mut self, cause: &Cause) {
        if self.unresolved.is_none() && !cause.is_stand_in() {
            self.unresolved = Some(Box::new(cause.clone()));
        }
    }

    /// Progress is not failing, so it stops both clocks. In a loop it does not, or the loop would
    /// never back off.
    pub fn progress(&mut self, at: Timestamp) {
        self.cure_by_dependency(None);
        self.stalled = false;
        if self.root_cause.is_some() && elapsed(*self.progress_since.get_or_insert(at), at) >= LASTING {
            self.relapses = 0;
        }
        if self.relapses < LOOP || self.root_cause.is_none() {
            (self.failing_since, self.backoff_since) = (None, None);
        }
    }

    pub fn record(&mut self, cause: &Cause) {
        self.failing_since.get_or_insert(cause.last_seen);
        self.backoff_since.get_or_insert(cause.last_seen);
        let latest = self.fold(cause);
        if self.progress_since.take().is_some() && latest.count > 1 {
            self.relapses = self.relapses.saturating_add(1);
        }
        if !cause.is_stand_in() {
            self.cure_by_dependency(Some(cause));
        }
        match &mut self.root_cause {
            Some(root) if root.repeats(cause) => {
                root.count = latest.count;
                root.last_seen = cause.last_seen;
            }
            Some(root) if !root.is_stand_in() || cause.is_stand_in() => {}
            _ if cause.is_stand_in() => self.root_cause = Some(latest.clone()),
            _ => {
                let inherited = self.unresolved.take().filter(|_| cause.class == Class::Aftermath);
                self.root_cause = inherited.or(Some(latest.clone()));
            }
        }
        self.latest_failure = Some(latest);
    }

    /// `cause` with the count and first sighting of its earlier repeats.
    fn fold(&mut self, cause: &Cause) -> Box<Cause> {
        let tally = |cause: &Cause| Tally {
            fingerprint: cause.fingerprint.clone(),
            count: cause.count,
            first_seen: cause.first_seen,
        };
        self.earlier.extend(self.latest_failure.as_deref().map(tally));
        let known = self.root_cause.as_deref().map(tally).into_iter().chain(self.earlier.clone());
        let mut folded = Box::new(cause.clone());
        if let Some(before) = known.into_iter().find(|t| t.fingerprint == cause.fingerprint) {
            folded.count = before.count.saturating_add(1);
            folded.first_seen = before.first_seen;
        }
        let root = self.root_cause.as_ref().map(|root| &root.fingerprint);
        self.earlier.retain(|t| t.fingerprint != cause.fingerprint && Some(&t.fingerprint) != root);
        self.earlier.drain(..self.earlier.len().saturating_sub(MAX_TALLIES));
        folded
    }

    pub fn cure_by_steps(&mut self, passed: &[String]) {
        self.cure(|cause| cause.step.as_ref().is_some_and(|step| passed.contains(step)));
    }

    /// The first real answer since a dependency changed: another failure, or none.
    pub fn cure_by_dependency(&mut self, answer: Option<&Cause>) {
        if std::mem::take(&mut self.dependency_changed) {
            let came_back = |cause: &Cause| answer.is_some_and(|answer| answer.repeats(cause));
            self.cure(|c| matches!(c.class, Class::Auth | Class::Dependency) && !came_back(c));
        }
    }

    /// A cured cause gives way to the other one, if that still stands.
    fn cure(&mut self, is_cured: impl Fn(&Cause) -> bool) {
        for cause in [&mut self.root_cause, &mut self.latest_failure, &mut self.unresolved] {
            cause.take_if(|cause| is_cured(cause));
        }
        self.root_cause = self.root_cause.take().or_else(|| self.latest_failure.clone());
        self.latest_failure = self.latest_failure.take().or_else(|| self.root_cause.clone());
    }
}
