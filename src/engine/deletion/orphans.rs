//! The orphans that have not been handed over yet. An object keeps its finalizer until its own has been.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::{
    engine::{
        change::{Change, Uid},
        timers::Timers,
    },
    lifecycle::{Fact, time::after},
    past::Orphan,
    status::published::name_digest,
    store::ResourceId,
};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// An uninstall orphans every object at once.
const AT_ONCE: usize = 16;

struct Job {
    orphan: Orphan,
    /// When the object was last known to exist.
    last_seen: Timestamp,
    failures: u32,
}

#[derive(Default)]
pub(in crate::engine) struct Orphans {
    jobs: BTreeMap<Uid, Job>,
    /// How many jobs there are for each name, by its digest.
    names: BTreeMap<String, usize>,
    /// Each job that is not under way.
    due: Timers<Uid>,
    under_way: usize,
}

impl Orphans {
    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let resource = &change.resource;
        // After a restart it is done again, since nothing records that it was.
        let is_owed = change.has(|fact| matches!(fact, Fact::Closed { .. }))
            || (resource.awaits_handover() && !change.is_let_go());
        if let Some(orphan) = is_owed.then(|| Orphan::of(&resource.id, &resource.life)).flatten() {
            self.add(orphan, now, now);
        }
    }

    pub fn add(&mut self, orphan: Orphan, last_seen: Timestamp, now: Timestamp) {
        let uid = Uid::from(orphan.object.uid.as_str());
        if !self.jobs.contains_key(&uid) {
            *self.names.entry(name_digest(&orphan.object)).or_default() += 1;
            self.due.set(uid.clone(), now);
            self.jobs.insert(uid, Job { orphan, last_seen, failures: 0 });
        }
    }

    /// Whether the record of an earlier object of this name has yet to be written.
    pub fn is_unwritten(&self, id: &ResourceId) -> bool {
        !self.names.is_empty() && self.names.contains_key(&name_digest(id))
    }

    /// The next to hand over, with when its object was last seen.
    pub fn next(&mut self, now: Timestamp) -> Option<(Orphan, Timestamp)> {
        if self.under_way >= AT_ONCE {
            return None;
        }
        let job = self.jobs.get(&self.due.pop(now)?)?;
        self.under_way += 1;
        Some((job.orphan.clone(), job.last_seen))
    }

    pub fn done(&mut self, uid: &Uid) -> Option<Orphan> {
        self.under_way -= 1;
        let orphan = self.jobs.remove(uid)?.orphan;
        let name = name_digest(&orphan.object);
        match self.names.get_mut(&name) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.names.remove(&name),
        }
        Some(orphan)
    }

    /// It is tried again, with backoff.
    pub fn failed(&mut self, uid: &Uid, now: Timestamp) -> Option<Orphan> {
        self.under_way -= 1;
        let job = self.jobs.get_mut(uid)?;
        let delay = FIRST_RETRY.saturating_mul(1 << job.failures.min(16)).min(LAST_RETRY);
        job.failures = job.failures.saturating_add(1);
        self.due.set(uid.clone(), after(now, delay));
        Some(job.orphan.clone())
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.due.next().filter(|_| self.under_way < AT_ONCE)
    }
}
