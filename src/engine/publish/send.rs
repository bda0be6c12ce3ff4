//! Works out the next write to one object. Only one is in flight at a time, and the finalizer goes before the status.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Publish,
    due::{self, FinalizerChange},
    pending::Sent,
    render::{self, Surroundings},
    repeats,
};
use crate::{
    engine::{
        cluster::refusal,
        model::{change::Resource, write::Write},
    },
    lifecycle::time::after,
};

/// A write that has been worked out, and may turn out to be needless.
struct Prepared {
    sent: Sent,
    /// None where the object already says all of it.
    patch: Option<Value>,
}

impl Publish {
    /// The next write to `resource`, if one is due. `around` is called only if a status is rendered.
    pub fn write(
        &mut self,
        resource: &Resource,
        around: impl FnOnce() -> Surroundings,
        now: Timestamp,
    ) -> Option<Write> {
        // The answer to the write in flight queues the object again.
        if self.pending_writes.get(&resource.uid)?.in_flight.is_some() {
            return None;
        }
        let write = match self.prepare(resource, around, now) {
            Some(prepared) => self.start(resource, prepared, now),
            None => None,
        };
        self.reschedule(&resource.uid);
        write
    }

    fn prepare(
        &mut self,
        resource: &Resource,
        around: impl FnOnce() -> Surroundings,
        now: Timestamp,
    ) -> Option<Prepared> {
        let pending = self.pending_writes.get_mut(&resource.uid)?;
        // The API server lets no finalizer be added once deletion has begun.
        let finalizer = if pending.wants_finalizer() && !resource.parsed.is_deleting() {
            Some(FinalizerChange::Add)
        } else {
            due::finalizer_change(resource)
        };
        match finalizer {
            Some(change) if pending.finalizer.may_send() => return self.prepare_finalizer(resource, change),
            // While the finalizer backs off, the status can say why.
            Some(_) => {}
            None => pending.settle_finalizer(resource.parsed.has_finalizer),
        }
        if pending.is_stale && pending.status.may_send() {
            self.prepare_status(resource, finalizer, around, now)
        } else {
            None
        }
    }

    fn prepare_finalizer(&mut self, resource: &Resource, change: FinalizerChange) -> Option<Prepared> {
        let pending = self.pending_writes.get_mut(&resource.uid)?;
        let name = &self.renderer.config.kind(resource.kind).options.finalizer;
        let is_wanted = change == FinalizerChange::Add;
        let seed = resource.unwritten_seed();
        let differs = is_wanted != resource.parsed.has_finalizer || seed.is_some();
        let patch = differs.then(|| render::finalizer_patch(&resource.object, name, is_wanted, seed));
        Some(Prepared { sent: pending.send_finalizer(change), patch })
    }

    /// None where the status is put off. `waiting_finalizer` is a change that is due, and is backing off.
    fn prepare_status(
        &mut self,
        resource: &Resource,
        waiting_finalizer: Option<FinalizerChange>,
        around: impl FnOnce() -> Surroundings,
        now: Timestamp,
    ) -> Option<Prepared> {
        let pending = self.pending_writes.get_mut(&resource.uid)?;
        let status = resource.object.status();
        let may_be_put_off =
            pending.can_wait() && self.renderer.is_repeat(resource, &status, &pending.change);
        if may_be_put_off
            && let Some(allowance) = &mut self.repeats
            && !allowance.take(now)
        {
            pending.put_off(after(now, repeats::PUT_OFF));
            return None;
        }
        let sent = pending.send_status();
        // After cleanup there is nothing to say, unless the object cannot go.
        let is_finalizer_refused = waiting_finalizer.is_some() && refusal::is_shown_by(&resource.life);
        let patch = if resource.life.closed.is_none() || is_finalizer_refused {
            self.renderer.status_patch(resource, &status, &sent.change, around(), now)
        } else {
            None
        };
        if patch.is_some() {
            self.renderer.lagging.forget(&resource.uid);
        }
        Some(Prepared { sent, patch })
    }

    /// Puts a write in flight, unless it has nothing to send and nobody waits for it.
    fn start(&mut self, resource: &Resource, prepared: Prepared, now: Timestamp) -> Option<Write> {
        let Prepared { mut sent, patch } = prepared;
        let pending = self.pending_writes.get_mut(&resource.uid)?;
        // A patch that changed nothing would be worked out again, and so be sent without end.
        let patch = patch.filter(|patch| pending.without_effect.as_deref() != Some(patch)).map(Arc::new);
        sent.patch.clone_from(&patch);
        // A waiter needs a write even with no patch, since that is what waits for the disk.
        if patch.is_none() && sent.waiters.is_empty() {
            pending.accept(sent, now);
            return None;
        }
        let part = sent.part;
        debug_assert!(pending.in_flight.is_none(), "an object has one write in flight");
        pending.in_flight = Some(sent);
        self.in_flight += 1;
        Some(Write {
            uid: resource.uid.clone(),
            source: resource.source.clone(),
            target: resource.target(),
            basis: resource.object.clone(),
            commit: resource.commit.clone(),
            patch: patch.map(|patch| (part, patch)),
        })
    }
}
