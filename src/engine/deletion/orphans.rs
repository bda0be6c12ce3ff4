//! The handovers that have not been done yet. An object keeps its finalizer until its own is done.
//!
//! This file says which handover is due, and retries it. `cluster::handover` carries it out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::backoff;
use crate::{
    annotations::IDENTITY,
    engine::{
        cluster::handover::Handover,
        model::change::{Change, Uid},
        runtime::timers::Timers,
    },
    lifecycle::{Closure, Lifecycle, time::after},
    status::published::name_digest,
    store::ResourceId,
};

const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// How many handovers run at once. An uninstall makes one due for every object at the same moment.
const MAX_IN_FLIGHT: usize = 16;

struct Job {
    handover: Handover,
    failures: u32,
}

#[derive(Default)]
pub(in crate::engine) struct Orphans {
    jobs: BTreeMap<Uid, Job>,
    /// How many jobs there are for each name, by its digest. Objects that follow each other can share a name.
    jobs_by_name: BTreeMap<String, usize>,
    /// When each job that is not in flight is to start.
    due: Timers<Uid>,
    in_flight: usize,
}

/// What to tell people of an object that has left an orphan. None if it has left none, or if someone has asked for that.
pub fn warning(id: &ResourceId, life: &Lifecycle) -> Option<String> {
    let remains = life.remains()?;
    let how = match life.closed? {
        Closure::Abandoned => return None,
        Closure::Cleaned => "let go, since no read showed its resource".into(),
        closure => closure.to_string(),
    };
    let known_by = match life.remembered(IDENTITY) {
        Some(seed) => format!("Its identity was {}, from the seed {seed:?}", id.identity(seed)),
        None => format!("Its idempotency key was {}", id.uid),
    };
    let resource = remains.id.map(|id| format!(" Its resource is {id}.")).unwrap_or_default();
    Some(format!("{id} was {how}. {known_by}.{resource}"))
}

impl Orphans {
    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let resource = &change.resource;
        let leaves_orphan = change.closes_log() && resource.life.remains().is_some();
        // Nothing stores that a handover was done. So after a restart it is done again, for each object that
        // still has its finalizer.
        let still_waits = resource.awaits_handover() && !change.is_no_longer_ours();
        if leaves_orphan || still_waits {
            let existed_at = resource.parsed.created_at.unwrap_or(now);
            self.add(Handover::of(&resource.id, &resource.life, existed_at), now);
        }
    }

    /// Takes in an object that has gone without waiting for the operator, so that no `Change` shows its end.
    pub fn departed(
        &mut self,
        id: &Arc<ResourceId>,
        life: &Lifecycle,
        existed_at: Timestamp,
        now: Timestamp,
    ) {
        if life.remains().is_some() {
            self.add(Handover::of(id, life, existed_at), now);
        }
    }

    fn add(&mut self, handover: Handover, now: Timestamp) {
        let uid = Uid::from(handover.object.uid.as_str());
        if self.jobs.contains_key(&uid) {
            return;
        }
        *self.jobs_by_name.entry(name_digest(&handover.object)).or_default() += 1;
        self.due.set(uid.clone(), now);
        self.jobs.insert(uid, Job { handover, failures: 0 });
    }

    /// Whether the record of an earlier object of this name has yet to be written.
    pub fn is_unwritten(&self, id: &ResourceId) -> bool {
        // Nearly always there are no jobs, and the digest can be saved.
        !self.jobs_by_name.is_empty() && self.jobs_by_name.contains_key(&name_digest(id))
    }

    /// The next handover to start. Each must be answered with [`Self::done`] or [`Self::failed`].
    pub fn next(&mut self, now: Timestamp) -> Option<Handover> {
        if self.in_flight >= MAX_IN_FLIGHT {
            return None;
        }
        let uid = self.due.pop(now)?;
        let job = self.jobs.get(&uid)?;
        self.in_flight += 1;
        Some(job.handover.clone())
    }

    /// Ends the job, and gives the object that it was for.
    pub fn done(&mut self, uid: &Uid) -> Option<Arc<ResourceId>> {
        self.end_flight(uid);
        let object = self.jobs.remove(uid)?.handover.object;
        let name = name_digest(&object);
        match self.jobs_by_name.get_mut(&name) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                self.jobs_by_name.remove(&name);
            }
        }
        Some(object)
    }

    /// Makes the job due again, with backoff, and gives the object that it is for.
    pub fn failed(&mut self, uid: &Uid, now: Timestamp) -> Option<Arc<ResourceId>> {
        self.end_flight(uid);
        let job = self.jobs.get_mut(uid)?;
        let delay = backoff::delay(job.failures, LONGEST_RETRY);
        job.failures = job.failures.saturating_add(1);
        self.due.set(uid.clone(), after(now, delay));
        Some(job.handover.object.clone())
    }

    fn end_flight(&mut self, uid: &Uid) {
        debug_assert!(self.in_flight > 0, "an answer to a handover that was never begun");
        debug_assert!(self.due.get(uid).is_none(), "a handover was due while it was in flight");
        self.in_flight -= 1;
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        // With no room, a job that is overdue would spin the loop. The next answer wakes it anyway.
        if self.in_flight < MAX_IN_FLIGHT { self.due.next() } else { None }
    }
}
