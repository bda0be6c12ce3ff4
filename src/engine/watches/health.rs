//! Whether each watch is healthy.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    engine::{cluster::Source, runtime::timers::Timers},
    lifecycle::time::after,
};

/// A watch that has failed for this long is unhealthy.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);
/// A list can pass where the watch after it fails. So it is healthy again once nothing has failed for this long.
const PROOF: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct WatchHealth {
    /// The last error of each, until it is healthy again.
    troubles: BTreeMap<Arc<Source>, String>,
    failing: Timers<Arc<Source>>,
    recovering: Timers<Arc<Source>>,
    unhealthy: BTreeSet<Arc<Source>>,
}

impl WatchHealth {
    pub fn failed(&mut self, source: &Arc<Source>, error: String, now: Timestamp) {
        self.recovering.clear(source);
        if self.troubles.insert(source.clone(), error).is_none() {
            self.failing.set(source.clone(), after(now, PATIENCE));
        }
    }

    pub fn listed(&mut self, source: &Arc<Source>, now: Timestamp) {
        if self.troubles.contains_key(source) {
            self.recovering.set(source.clone(), after(now, PROOF));
        }
    }

    pub fn forget(&mut self, source: &Arc<Source>) {
        self.troubles.remove(source);
        self.failing.clear(source);
        self.unhealthy.remove(source);
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.failing.next().into_iter().chain(self.recovering.next()).min()
    }

    /// Tells whether a watch has turned unhealthy, or healthy.
    pub fn pass_time(&mut self, now: Timestamp) -> bool {
        let is_due = self.next_deadline().is_some_and(|due| due <= now);
        while let Some(source) = self.recovering.pop(now) {
            self.forget(&source);
        }
        self.unhealthy.extend(std::iter::from_fn(|| self.failing.pop(now)));
        is_due
    }

    pub fn trouble(&self, source: &Arc<Source>) -> Option<&str> {
        self.troubles.get(source).map(String::as_str)
    }

    pub fn unhealthy(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.unhealthy.iter()
    }
}
