//! The handovers that have not been done yet. An object keeps its finalizer until its own has been.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    annotations::IDENTITY,
    author::identity,
    engine::{
        cluster::handover::Handover,
        model::change::{Change, Uid},
        runtime::timers::Timers,
    },
    lifecycle::{Closure, Fact, Lifecycle, time::after},
    status::published::name_digest,
    store::ResourceId,
};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// An uninstall orphans every object at once.
const AT_ONCE: usize = 16;

struct Job {
    handover: Handover,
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

/// What to tell people of an object that has left an orphan. None if it has left none, or if someone has asked for that.
pub fn warning(id: &ResourceId, life: &Lifecycle) -> Option<String> {
    let remains = life.remains()?;
    let how = match life.closed? {
        Closure::Abandoned => return None,
        Closure::Cleaned => "let go, since no read showed its resource".into(),
        closure => closure.to_string(),
    };
    let known_by = match life.remembered(IDENTITY) {
        Some(seed) => format!("Its identity was {}, from the seed {seed:?}", identity(seed, id)),
        None => format!("Its idempotency key was {}", id.uid),
    };
    let resource = remains.id.map(|id| format!(" Its resource is {id}.")).unwrap_or_default();
    Some(format!("{id} was {how}. {known_by}.{resource}"))
}

impl Orphans {
    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let resource = &change.resource;
        let leaves_orphan =
            change.has(|fact| matches!(fact, Fact::Closed { .. })) && resource.life.remains().is_some();
        // After a restart it is done again, since nothing records that it was.
        if leaves_orphan || (resource.awaits_handover() && !change.is_no_longer_ours()) {
            let existed_at = resource.parsed.created_at.unwrap_or(now);
            self.add(Handover::of(&resource.id, &resource.life, existed_at), now);
        }
    }

    /// An object has gone without waiting for the operator, so no `Change` shows its end.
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
        if !self.jobs.contains_key(&uid) {
            *self.names.entry(name_digest(&handover.object)).or_default() += 1;
            self.due.set(uid.clone(), now);
            self.jobs.insert(uid, Job { handover, failures: 0 });
        }
    }

    /// Whether the record of an earlier object of this name has yet to be written.
    pub fn is_unwritten(&self, id: &ResourceId) -> bool {
        !self.names.is_empty() && self.names.contains_key(&name_digest(id))
    }

    /// Each must be answered with `done` or `failed`.
    pub fn next(&mut self, now: Timestamp) -> Option<Handover> {
        if self.under_way >= AT_ONCE {
            return None;
        }
        let job = self.jobs.get(&self.due.pop(now)?)?;
        self.under_way += 1;
        Some(job.handover.clone())
    }

    pub fn done(&mut self, uid: &Uid) -> Option<Arc<ResourceId>> {
        debug_assert!(self.under_way > 0, "an answer to a handover that was never begun");
        self.under_way -= 1;
        let object = self.jobs.remove(uid)?.handover.object;
        let name = name_digest(&object);
        match self.names.get_mut(&name) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.names.remove(&name),
        }
        Some(object)
    }

    /// It is tried again, with backoff.
    pub fn failed(&mut self, uid: &Uid, now: Timestamp) -> Option<Arc<ResourceId>> {
        debug_assert!(self.under_way > 0, "an answer to a handover that was never begun");
        self.under_way -= 1;
        let job = self.jobs.get_mut(uid)?;
        let delay = FIRST_RETRY.saturating_mul(1 << job.failures.min(16)).min(LAST_RETRY);
        job.failures = job.failures.saturating_add(1);
        self.due.set(uid.clone(), after(now, delay));
        Some(job.handover.object.clone())
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.due.next().filter(|_| self.under_way < AT_ONCE)
    }
}
