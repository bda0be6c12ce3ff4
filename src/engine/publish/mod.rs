//! Writes status, finalizers and Events to the cluster. A failed write is retried by itself.
//!
//! A `Change` marks its object's writes as due, in `pending`. When there is room, `write` below has `render` work out the
//! patch from the lifecycle as it is by then, so many changes make one write. The answer comes back through `written`.
//!
//! Events take another way: `cluster_events` makes them, `repeats` limits them, and `outbox` posts them in turn.

mod cluster_events;
mod outbox;
mod pending;
mod render;
mod repeats;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use outbox::Outbox;
use pending::{PendingWrites, Sent, Waiter};
use render::Renderer;
pub(super) use render::Surroundings;
use repeats::Allowance;

use super::{
    cluster::{ClusterEvent, Part, Source, refusal},
    config::Config,
    model::{
        change::{Change, Notice, Occasion, Resource, Uid},
        write::{Write, Written},
    },
    runtime::timers::Timers,
};
use crate::{
    annotations::IDENTITY,
    author::Need,
    failure::Failure,
    lifecycle::{Fact, State, time::after},
    status::patch::StatusChange,
    store::{Commit, ResourceId},
    text::digest,
};

/// An attempt that ends sooner publishes only its outcome.
const SHOW_AFTER: Duration = Duration::from_secs(1);
/// An error that may pass counts as a refusal once it has come this often in a row.
const PERSISTENT: u32 = 6;

/// How a write went, where that matters to more than the object.
#[derive(Debug, PartialEq)]
pub(super) enum Report {
    /// It is tried again, with backoff.
    Failed,
    /// The same, and it is to be shown as a cause.
    Refused(Failure),
    /// What had failed has passed.
    Accepted,
}

pub(super) struct Publish {
    renderer: Renderer,
    pending_writes: BTreeMap<Uid, PendingWrites>,
    /// Who may have something to send, in order.
    queue: VecDeque<Uid>,
    queued: BTreeSet<Uid>,
    in_flight: usize,
    timers: Timers<Uid>,
    /// None once it is stopping, when nothing is put off.
    repeats: Option<Allowance>,
    pub outbox: Outbox,
}

/// Whether status is written for it. An attempt that is owed will soon have more to say.
fn is_worth_showing(change: &Change, is_held: bool, now: Timestamp) -> bool {
    let life = &change.resource.life;
    let has_news = change.has(|fact| {
        let is_of_work = matches!(
            fact,
            Fact::Remembered { .. }
                | Fact::ActionStarted { .. }
                | Fact::ActionRunning { .. }
                | Fact::ActionEnded { .. }
                | Fact::Outside { .. }
                | Fact::Planned { .. }
        );
        let leads_to_attempt = matches!(
            fact,
            Fact::Observed { .. }
                | Fact::Rearmed { .. }
                | Fact::DeletionRequested { .. }
                | Fact::Started { .. }
                | Fact::Interrupted { .. }
                | Fact::Restored { .. }
                | Fact::Approved { .. }
        );
        !is_of_work && !leads_to_attempt
    });
    // Pending is published only where it would otherwise be a long silence.
    let is_silent = life.state == State::Pending && (life.paused || is_held);
    has_news
        || match change.occasion {
            Occasion::TakenUp { unpublished } => is_silent || !(unpublished || life.is_owed(now)),
            Occasion::Seen => is_silent,
            Occasion::Overwritten { .. } | Occasion::TakenBack | Occasion::Ended { .. } => true,
            _ => false,
        }
}

/// Whether the finalizer is to be added, or to be removed, if either.
fn finalizer_owed(resource: &Resource, is_asked: bool) -> Option<bool> {
    let object = &resource.parsed;
    if object.deleting {
        let may_go = resource.life.closed.is_some() && !resource.awaits_handover();
        return (may_go && object.has_finalizer).then_some(false);
    }
    let lacks_seed = resource.needs_finalizer && resource.unwritten_seed().is_some();
    (is_asked || lacks_seed || resource.lacks_finalizer()).then_some(true)
}

impl Publish {
    pub fn new(config: Arc<Config>, store: &str, address: Option<String>) -> Self {
        Self {
            renderer: Renderer { config, store: store.into(), address },
            pending_writes: BTreeMap::new(),
            queue: VecDeque::new(),
            queued: BTreeSet::new(),
            in_flight: 0,
            timers: Timers::default(),
            repeats: Some(Allowance::default()),
            outbox: Outbox::default(),
        }
    }

    /// `is_held` says that a throttle holds its scope.
    pub fn follow(&mut self, change: &Change, is_held: bool, now: Timestamp) {
        let (resource, uid) = (&change.resource, &change.resource.uid);
        let notices = change
            .notices
            .iter()
            .map(|notice| cluster_events::cluster_event(&resource.id, &resource.source, notice, now));
        notices
            .chain(cluster_events::plan(change, now))
            .chain(cluster_events::outcome(change, now))
            .for_each(|cluster_event| self.post(&resource.commit, cluster_event));
        if change.is_no_longer_ours() {
            self.pending_writes.remove(uid);
            return self.timers.clear(uid);
        }
        if is_worth_showing(change, is_held, now) {
            let pending = self.owe(uid);
            pending.is_stale = true;
            // Ready is never published without the author's part.
            pending.reduced.take_if(|_| resource.life.state == State::Ready);
        } else if finalizer_owed(resource, false).is_some() {
            self.owe(uid);
        }
    }

    fn owe(&mut self, uid: &Uid) -> &mut PendingWrites {
        if self.queued.insert(uid.clone()) {
            self.queue.push_back(uid.clone());
        }
        self.pending_writes.entry(uid.clone()).or_default()
    }

    /// Something that its status speaks of may have changed.
    pub fn compare(&mut self, uid: &Uid) {
        self.owe(uid).is_stale = true;
    }

    /// An attempt has begun, and is shown if it lasts.
    pub fn begun(&mut self, uid: &Uid, now: Timestamp) {
        self.pending_writes.entry(uid.clone()).or_default().compare_at = Some(after(now, SHOW_AFTER));
        self.tidy(uid);
    }

    /// Takes what the author has set. It goes out with the next status.
    pub fn add(&mut self, uid: &Uid, change: StatusChange) {
        if !change.is_empty() {
            let pending = self.pending_writes.entry(uid.clone()).or_default();
            pending.change.extend(change);
            pending.reduced = None;
        }
    }

    /// An attempt waits for a write.
    pub fn wait(&mut self, uid: &Uid, waiter: Waiter) {
        let pending = self.owe(uid);
        pending.is_stale |= waiter.0 != Need::Finalizer;
        // A failure of these ends the attempt, which has a backoff of its own.
        match waiter.0 {
            Need::Finalizer => pending.finalizer.at = None,
            Need::Status => (pending.status.at, pending.reduced) = (None, None),
            Need::Checkpoint => {}
        }
        pending.waiters.push(waiter);
    }

    /// With any status that is not published yet, so that an attempt sees what the last one set.
    pub fn object_as_written(&self, resource: &Resource) -> DynamicObject {
        let mut object = resource.object.whole();
        if let Some(pending) =
            self.pending_writes.get(&resource.uid).filter(|pending| !pending.change.is_empty())
        {
            let status =
                render::authored_status(&object, self.renderer.config.kind(resource.kind), &pending.change);
            object.data.as_object_mut().map(|data| data.insert("status".into(), status.into()));
        }
        object
    }

    /// The next resource to give to [`Self::write`], while there is room for another write.
    pub fn next(&mut self, now: Timestamp) -> Option<Uid> {
        while let Some(uid) = self.timers.pop(now) {
            self.owe(&uid).pass_time(now);
        }
        let uid = (self.in_flight < self.renderer.config.concurrency).then(|| self.queue.pop_front())??;
        self.queued.remove(&uid);
        Some(uid)
    }

    pub fn write(
        &mut self,
        resource: &Resource,
        around: impl FnOnce() -> Surroundings,
        now: Timestamp,
    ) -> Option<Write> {
        let uid = &resource.uid;
        let pending = self.pending_writes.get_mut(uid).filter(|pending| pending.in_flight.is_none())?;
        let finalizer = finalizer_owed(resource, pending.wants_finalizer());
        if finalizer.is_none() {
            pending.drop_finalizer(resource.parsed.has_finalizer);
        }
        let (mut sent, patch) = if let Some(present) = finalizer.filter(|_| pending.finalizer.at.is_none()) {
            let name = &self.renderer.config.kind(resource.kind).options.finalizer;
            let seed = resource.unwritten_seed();
            let patch = (present != resource.parsed.has_finalizer || seed.is_some())
                .then(|| render::finalizer_patch(&resource.object.head(), name, present, seed));
            (Sent { finalizer: present, ..pending.send(Part::Metadata) }, patch)
        } else if pending.is_stale && pending.status.at.is_none() {
            let object = resource.object.head();
            if pending.can_wait()
                && self.renderer.is_repeat(resource, &object, &pending.change)
                && self.repeats.as_mut().is_some_and(|allowance| !allowance.take(now))
            {
                pending.put_off(after(now, repeats::PUT_OFF));
                self.tidy(uid);
                return None;
            }
            let sent = pending.send(Part::Status);
            // After cleanup there is nothing to say, unless the object cannot go.
            let is_shown = resource.life.closed.is_none()
                || (finalizer.is_some() && refusal::is_shown_by(&resource.life));
            let patch = is_shown
                .then(|| self.renderer.status_patch(resource, &object, &sent.change, around(), now))
                .flatten();
            (sent, patch)
        } else {
            self.tidy(uid);
            return None;
        };
        sent.patch = patch
            .as_ref()
            .map(|patch| digest([patch.to_string()]))
            .filter(|patch| Some(*patch) != pending.without_effect);
        let patch = sent.patch.and(patch).map(|patch| (sent.part, patch));
        if patch.is_none() && sent.waiters.is_empty() {
            pending.accept(sent, now);
            self.tidy(uid);
            return None;
        }
        pending.in_flight = Some(sent);
        self.in_flight += 1;
        self.tidy(uid);
        Some(Write {
            uid: uid.clone(),
            source: resource.source.clone(),
            target: resource.target(),
            basis: resource.object.clone(),
            commit: resource.commit.clone(),
            patch,
        })
    }

    /// `resource` is as it was before the answer, and none if it has gone.
    pub fn written(
        &mut self,
        resource: Option<&Resource>,
        written: &Written,
        now: Timestamp,
    ) -> Option<Report> {
        self.in_flight -= 1;
        let resource = resource?;
        let sent = self.pending_writes.get_mut(&resource.uid)?.in_flight.take()?;
        let failure = written
            .failure
            .clone()
            .or_else(|| self.dropped(resource, &sent, written.object.as_deref()?, now));
        let pending = self.owe(&resource.uid);
        let Some(answer) = failure else {
            let is_same = |object: &DynamicObject| {
                object.metadata.resource_version == resource.object.head().metadata.resource_version
            };
            pending.without_effect = sent
                .patch
                .filter(|_| sent.part == Part::Status && written.object.as_deref().is_some_and(is_same));
            return pending.accept(sent, now).then_some(Report::Accepted);
        };
        let (part, is_reduced) = (sent.part, sent.is_reduced);
        if !pending.reject(sent, &answer, answer.http_status() == Some(409) && written.object.is_some(), now)
        {
            return None;
        }
        let count = pending.retry(part).failures;
        let refusal = refusal::failure(part, &answer);
        let message = self.renderer.config.redactor.redact(refusal.message());
        tracing::warn!(resource = %resource.id, "{}: trying again", crate::text::clean(&message, 1024));
        let is_firm = refusal::is_firm(&answer);
        if !is_firm && count < PERSISTENT {
            return Some(Report::Failed);
        }
        let cluster_event = cluster_events::cluster_event(
            &resource.id,
            &resource.source,
            &Notice::warning(refusal::code(part), message),
            now,
        );
        self.post(
            &resource.commit,
            ClusterEvent { key: digest([&resource.id.uid, refusal::code(part)]), count, ..cluster_event },
        );
        // An API server that fails every status is no reason to try the cloud again.
        Some(if !is_reduced && (is_firm || part == Part::Metadata) {
            Report::Refused(refusal)
        } else {
            Report::Failed
        })
    }

    /// Looks for what the cluster accepted and did not keep.
    fn dropped(
        &mut self,
        resource: &Resource,
        sent: &Sent,
        object: &DynamicObject,
        now: Timestamp,
    ) -> Option<Failure> {
        let options = &self.renderer.config.kind(resource.kind).options;
        if sent.part == Part::Metadata {
            let is_lost = object.finalizers().contains(&options.finalizer) != sent.finalizer
                || (sent.finalizer && options.has_identity() && !object.annotations().contains_key(IDENTITY));
            return is_lost.then(|| {
                Failure::invalid("the cluster accepted it and did not keep it, as a mutating webhook can")
            });
        }
        if options.checkpoint && object.data["status"]["lifecycle"]["store"].is_null() {
            let message = "The CRD prunes status.lifecycle. Add it, as an object with x-kubernetes-preserve-unknown-fields: true.";
            tracing::error!(resource = %resource.id, "{message}");
            self.notice(
                &resource.id,
                &resource.source,
                &resource.commit,
                &Notice::warning("CheckpointPruned", message),
                now,
            );
        }
        None
    }

    /// Keeps its timer right, and nothing of it once nothing is owed.
    fn tidy(&mut self, uid: &Uid) {
        let Some(pending) = self.pending_writes.get(uid) else { return };
        match pending.next_deadline() {
            Some(at) => self.timers.set(uid.clone(), at),
            None => self.timers.clear(uid),
        }
        if pending.is_settled() {
            self.pending_writes.remove(uid);
        }
    }

    pub fn notice(
        &mut self,
        about: &Arc<ResourceId>,
        source: &Source,
        commit: &Commit,
        notice: &Notice,
        now: Timestamp,
    ) {
        self.post(commit, cluster_events::cluster_event(about, source, notice, now));
    }

    fn post(&mut self, commit: &Commit, cluster_event: ClusterEvent) {
        if self.renderer.config.events {
            self.outbox.add(commit.clone(), cluster_event);
        }
    }

    /// Owes at once all that was put off.
    pub fn stop(&mut self) {
        self.repeats = None;
        let put_off = self.pending_writes.iter().filter(|(_, pending)| pending.repeat_at.is_some());
        Vec::from_iter(put_off.map(|(uid, _)| uid.clone())).iter().for_each(|uid| self.compare(uid));
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next()
    }

    /// How many rounds of writes wait for room.
    pub fn backlog(&self) -> usize {
        self.queue.len() / self.renderer.config.concurrency
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight == 0 && self.queue.is_empty()
    }
}

#[cfg(test)]
mod tests;
