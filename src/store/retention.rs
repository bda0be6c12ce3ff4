use std::time::Duration;

use crate::lifecycle::time::DAY;

/// How much history is kept.
///
/// Dropped events are folded into one that holds the state they led to, so the root cause of an
/// open episode is never lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retention {
    pub(super) max_age: Duration,
    pub(super) max_events: u64,
    pub(crate) deleted_age: Duration,
    pub(crate) max_deleted: usize,
    pub(super) max_unarchived: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            max_age: 30 * DAY,
            max_events: 500,
            deleted_age: 7 * DAY,
            max_deleted: 10_000,
            max_unarchived: 512 << 20,
        }
    }
}

impl Retention {
    /// Sets how long an event is kept. The default is 30 days.
    #[must_use]
    pub fn max_age(mut self, age: Duration) -> Self {
        self.max_age = age;
        self
    }

    /// Sets how many events are kept for each resource. The default is 500. Past it, the oldest
    /// quarter goes.
    #[must_use]
    pub fn max_events(mut self, events: u64) -> Self {
        self.max_events = events;
        self
    }

    /// Sets how long a deleted resource's history is kept. The default is 7 days.
    #[must_use]
    pub fn deleted_age(mut self, age: Duration) -> Self {
        self.deleted_age = age;
        self
    }

    /// Sets how many deleted resources are kept, give or take an eighth. The default is 10,000.
    #[must_use]
    pub fn max_deleted(mut self, resources: usize) -> Self {
        self.max_deleted = resources;
        self
    }

    /// Where there is an archive, nothing that it lacks is dropped until the store takes this many
    /// bytes on disk. The default is 512 MiB.
    #[must_use]
    pub fn max_unarchived(mut self, bytes: u64) -> Self {
        self.max_unarchived = bytes;
        self
    }
}
