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
/// A list can pass where the watch after it fails. So a watch is healthy again only once
/// nothing has failed for this long after a list, or after it has resumed.
const RECOVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct WatchHealth {
    /// The last error of each watch, until it is healthy again.
    last_errors: BTreeMap<Arc<Source>, String>,
    /// When each watch that has begun to fail turns unhealthy.
    failing: Timers<Arc<Source>>,
    /// When each that has been listed or has resumed since its last error turns healthy.
    recovering: Timers<Arc<Source>>,
    unhealthy: BTreeSet<Arc<Source>>,
}

impl WatchHealth {
    pub fn failed(&mut self, source: &Arc<Source>, error: String, now: Timestamp) {
        self.recovering.clear(source);
        let is_first_error = self.last_errors.insert(source.clone(), error).is_none();
        if is_first_error {
            self.failing.set(source.clone(), after(now, PATIENCE));
        }
    }

    /// Notes that a watch has been listed, or has resumed.
    pub fn recovers(&mut self, source: &Arc<Source>, now: Timestamp) {
        if self.last_errors.contains_key(source) {
            self.recovering.set(source.clone(), after(now, RECOVERY));
        }
    }

    pub fn forget(&mut self, source: &Arc<Source>) {
        self.last_errors.remove(source);
        self.failing.clear(source);
        self.unhealthy.remove(source);
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.failing.next().into_iter().chain(self.recovering.next()).min()
    }

    /// Tells whether a watch may have turned unhealthy, or healthy.
    pub fn pass_time(&mut self, now: Timestamp) -> bool {
        let is_due = self.next_deadline().is_some_and(|due| due <= now);
        while let Some(source) = self.recovering.pop(now) {
            self.forget(&source);
        }
        self.unhealthy.extend(std::iter::from_fn(|| self.failing.pop(now)));
        is_due
    }

    pub fn last_error(&self, source: &Arc<Source>) -> Option<&str> {
        self.last_errors.get(source).map(String::as_str)
    }

    pub fn unhealthy(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.unhealthy.iter()
    }
}
