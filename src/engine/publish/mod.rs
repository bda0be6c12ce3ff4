//! Writes status, finalizers and Events to the cluster. A failed write is retried by itself.
//!
//! Start with `Publish::follow`. A write then takes these steps:
//!
//! 1. `due` says whether a `Change` calls for one. If so, that is noted in the object's `pending` writes.
//! 2. When there is room, `send` has `render` work out the patch from the lifecycle as it is by then, so many
//!    changes make one write. A status that only counts a failure again may be put off, by `repeats`, and
//!    one that only counts a check is left out, by `lagging`.
//! 3. `answers` takes what the cluster said, and has the write tried again or reported as refused.
//!
//! Events take another way: `cluster_events` makes them, `repeats` limits them, and `outbox` posts them in turn.

mod answers;
mod cluster_events;
mod due;
mod lagging;
mod outbox;
mod pending;
mod render;
mod repeats;
mod send;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

pub(super) use answers::Report;
use jiff::Timestamp;
use kube::api::DynamicObject;
use lagging::Lagging;
use outbox::Outbox;
use pending::{PendingWrites, Waiter};
use render::Renderer;
pub(super) use render::Surroundings;
use repeats::Allowance;

use super::{
    cluster::{ClusterEvent, Source},
    config::Config,
    model::change::{Change, Notice, Resource, Uid},
    runtime::timers::Timers,
};
use crate::{
    author::Need,
    lifecycle::{State, Target, time::after},
    status::patch::StatusChange,
    store::{Commit, ResourceId},
};

/// An attempt that ends sooner than this publishes only its outcome.
const SHOW_AFTER: Duration = Duration::from_secs(1);
/// What a log filter knows the lines about writes by.
const LOG_TARGET: &str = module_path!();

pub(super) struct Publish {
    renderer: Renderer,
    /// Only for objects that have something due, in flight or to be remembered.
    pending_writes: BTreeMap<Uid, PendingWrites>,
    /// The objects that may have something to send, in order.
    queue: VecDeque<Uid>,
    /// The same as a set, so that none is queued twice.
    queued: BTreeSet<Uid>,
    in_flight: usize,
    timers: Timers<Uid>,
    /// How many statuses may be written for a repeated failure. None once the engine is stopping, when
    /// nothing is put off.
    repeats: Option<Allowance>,
    pub outbox: Outbox,
}

impl Publish {
    pub fn new(config: Arc<Config>, store: &str, address: Option<String>) -> Self {
        Self {
            renderer: Renderer { config, store: store.into(), address, lagging: Lagging::default() },
            pending_writes: BTreeMap::new(),
            queue: VecDeque::new(),
            queued: BTreeSet::new(),
            in_flight: 0,
            timers: Timers::default(),
            repeats: Some(Allowance::default()),
            outbox: Outbox::default(),
        }
    }

    /// Posts the Events of `change`, and notes the writes that it calls for. `is_throttled` is said of the
    /// resource's scope.
    pub fn follow(&mut self, change: &Change, is_throttled: bool, now: Timestamp) {
        let resource = &change.resource;
        let uid = &resource.uid;
        for cluster_event in cluster_events::of_change(change, now) {
            self.post(&resource.commit, cluster_event);
        }
        if change.is_no_longer_ours() {
            self.pending_writes.remove(uid);
            self.timers.clear(uid);
            self.renderer.lagging.forget(uid);
            return;
        }
        if due::is_worth_showing(change, is_throttled, now) {
            let pending = self.enqueue(uid);
            pending.is_stale = true;
            // Ready is never published without the author's part.
            if resource.life.state == State::Ready {
                pending.reduced = None;
            }
        } else if due::finalizer_change(resource).is_some() {
            self.enqueue(uid);
        }
    }

    /// Queues the object for [`Self::write`], which finds out what there is to send.
    fn enqueue(&mut self, uid: &Uid) -> &mut PendingWrites {
        if self.queued.insert(uid.clone()) {
            self.queue.push_back(uid.clone());
        }
        debug_assert_eq!(self.queue.len(), self.queued.len(), "an object is queued once");
        self.pending_writes.entry(uid.clone()).or_default()
    }

    /// Has the object's status compared with what it should be, since something that it speaks of may have changed.
    pub fn compare(&mut self, uid: &Uid) {
        self.enqueue(uid).is_stale = true;
    }

    /// Notes that `input`, which `reader` reads by name, has a new generation.
    pub fn note_edited_input(&mut self, reader: &Resource, input: Target) {
        // A managed kind's checkpoint may lag whatever has changed.
        if !self.renderer.config.kind(reader.kind).options.has_outside_resource {
            self.renderer.lagging.note_edited_input(reader.uid.clone(), input);
        }
    }

    /// Notes that a restore of etcd has taken back something that `reader` reads, perhaps to an earlier generation.
    pub fn note_restored_input(&mut self, reader: &Uid) {
        self.renderer.lagging.forget(reader);
    }

    /// Notes that an attempt has begun. Status shows it if it lasts.
    pub fn begun(&mut self, uid: &Uid, now: Timestamp) {
        self.pending_writes.entry(uid.clone()).or_default().compare_at = Some(after(now, SHOW_AFTER));
        self.reschedule(uid);
    }

    /// Takes what the author has set. It goes out with the next status.
    pub fn add(&mut self, uid: &Uid, change: StatusChange) {
        if !change.is_empty() {
            let pending = self.pending_writes.entry(uid.clone()).or_default();
            pending.change.extend(change);
            // The new values may be ones that the cluster accepts.
            pending.reduced = None;
        }
    }

    /// Queues a write that an attempt waits for. The waiter is told how it went.
    pub fn wait(&mut self, uid: &Uid, waiter: Waiter) {
        let (need, _) = waiter;
        let pending = self.enqueue(uid);
        // The first two skip the write's backoff, since their failure ends the attempt, which has a
        // backoff of its own.
        match need {
            Need::Finalizer => pending.finalizer.not_before = None,
            Need::Status => {
                pending.is_stale = true;
                pending.status.not_before = None;
                pending.reduced = None;
            }
            Need::Checkpoint => pending.is_stale = true,
        }
        pending.waiters.push(waiter);
    }

    /// The object with any status that is not published yet, so that an attempt sees what the last one set.
    pub fn object_as_written(&self, resource: &Resource) -> DynamicObject {
        let mut object = resource.object.whole();
        if let Some(pending) = self.pending_writes.get(&resource.uid)
            && !pending.change.is_empty()
        {
            let status = render::authored_status(
                &object.data["status"],
                self.renderer.config.kind(resource.kind),
                &pending.change,
            );
            if let Some(data) = object.data.as_object_mut() {
                data.insert("status".into(), status.into());
            }
        }
        object
    }

    /// The next resource to give to [`Self::write`], while there is room for another write.
    pub fn next(&mut self, now: Timestamp) -> Option<Uid> {
        while let Some(uid) = self.timers.pop(now) {
            self.enqueue(&uid).pass_time(now);
        }
        if self.in_flight >= self.renderer.config.concurrency {
            return None;
        }
        let uid = self.queue.pop_front()?;
        self.queued.remove(&uid);
        Some(uid)
    }

    /// Sets the object's timer to its next deadline, and forgets the object if nothing is pending.
    fn reschedule(&mut self, uid: &Uid) {
        let Some(pending) = self.pending_writes.get(uid) else { return };
        match pending.next_deadline() {
            Some(at) => self.timers.set(uid.clone(), at),
            None => self.timers.clear(uid),
        }
        if pending.is_settled() {
            self.pending_writes.remove(uid);
        }
    }

    /// Posts `notice` as an Event, once `commit` is on disk.
    pub fn notice(
        &mut self,
        about: &Arc<ResourceId>,
        source: &Source,
        commit: &Commit,
        notice: &Notice,
        now: Timestamp,
    ) {
        self.post(commit, cluster_events::of_notice(about, source, notice, now));
    }

    fn post(&mut self, commit: &Commit, cluster_event: ClusterEvent) {
        if self.renderer.config.events {
            self.outbox.add(commit.clone(), cluster_event);
        }
    }

    /// Queues every status that was put off, and puts off no more, since the engine is stopping.
    pub fn stop(&mut self) {
        self.repeats = None;
        let put_off = self.pending_writes.iter().filter(|(_, pending)| pending.repeat_at.is_some());
        let uids: Vec<_> = put_off.map(|(uid, _)| uid.clone()).collect();
        for uid in &uids {
            self.compare(uid);
        }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next()
    }

    /// How many rounds of writes wait for room. A round is as many as can be in flight at once.
    pub fn backlog(&self) -> usize {
        self.queue.len() / self.renderer.config.concurrency
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight == 0 && self.queue.is_empty()
    }
}

#[cfg(test)]
mod tests;
