//! The deletion guard: which deletions of objects that hold data are too many at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    engine::{
        config::Config,
        model::change::{Change, Occasion, Resource, Uid},
    },
    lifecycle::{
        Lifecycle,
        time::{after, elapsed},
    },
    plan::{BURST_WINDOW, Bursts, DeletionPolicy, deletion_limit},
    store::ResourceId,
};

/// `kubectl delete --all` deletes one object after another, so the first must wait to be counted with the rest.
const WAIT: Duration = Duration::from_secs(10);
/// Deletions are counted this long after one is seen, and not once for each of thousands.
const COUNT_AFTER: Duration = Duration::from_secs(1);

/// None stands for the objects of cluster scope.
type Namespace = Option<String>;

/// The deletion of a guarded object.
struct Deleted {
    namespace: Namespace,
    at: Timestamp,
    /// When this engine first saw it.
    seen_at: Timestamp,
    /// The guard can still stop it, and has not.
    is_pending: bool,
    gone_at: Option<Timestamp>,
}

pub(in crate::engine) struct Guard {
    config: Arc<Config>,
    /// Each object that holds data and is not deleted, with the time from which it is guarded.
    living: BTreeMap<Namespace, BTreeMap<Uid, Timestamp>>,
    /// Each is kept for a window after its object has gone, since it still counts for the others.
    deleted: BTreeMap<Uid, Deleted>,
    count_at: Option<Timestamp>,
}

impl Guard {
    pub fn new(config: Arc<Config>) -> Self {
        Self { config, living: BTreeMap::new(), deleted: BTreeMap::new(), count_at: None }
    }

    /// None if it never is.
    fn guarded_from(&self, resource: &Resource) -> Option<Timestamp> {
        let age = self.config.deletion_guard_age.duration()?;
        if !self.config.kind(resource.kind).options.holds_data() {
            return None;
        }
        // A young object can have adopted an old resource.
        let is_adopted = resource.parsed.confirms_itself
            || resource.life.outside.as_ref().is_some_and(|outside| outside.is_confirmed());
        Some(if is_adopted { Timestamp::MIN } else { after(resource.parsed.created_at?, age) })
    }

    /// Counts a cleanup that ended just before a restart, so that a restart does not start the count anew.
    pub fn recall(&mut self, id: &ResourceId, life: &Lifecycle, now: Timestamp) {
        let Some(age) = self.config.deletion_guard_age.duration() else { return };
        let Some(kind) = self.config.find_kind(&id.group, &id.kind) else { return };
        let ended = life.updated_at;
        let was_guarded = !self.config.kind(kind).options.is_disposable
            && life.recent.first_seen.is_none_or(|first| elapsed(first, ended) > age);
        let is_recent =
            life.closed.is_some() && life.gated.cleanup_begun && elapsed(ended, now) <= BURST_WINDOW;
        if was_guarded && is_recent {
            let namespace = id.namespace.clone();
            let deleted =
                Deleted { namespace, at: ended, seen_at: ended, is_pending: false, gone_at: Some(ended) };
            self.deleted.insert(id.uid.as_str().into(), deleted);
        }
    }

    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let (resource, uid) = (&change.resource, &change.resource.uid);
        let Some(guarded_from) = self.guarded_from(resource) else { return };
        let is_gone = change.occasion == Occasion::Gone;
        let namespace = &resource.id.namespace;

        let deleted_at = resource.parsed.deleted_at;
        if deleted_at.is_none() && !is_gone {
            self.living.entry(namespace.clone()).or_default().insert(uid.clone(), guarded_from);
            // A restore of etcd can undo a deletion.
            self.deleted.remove(uid);
            return;
        }
        if let Some(others) = self.living.get_mut(namespace) {
            others.remove(uid);
            if others.is_empty() {
                self.living.remove(namespace);
            }
        }
        let Some(at) = deleted_at.filter(|at| *at >= guarded_from) else { return };

        let life = &resource.life;
        let is_decided = life.closed.is_some() || life.gated.cleanup_begun || life.gated.mass_deletion;
        let is_approved = resource.parsed.deletion_policy == DeletionPolicy::Always
            || life.plan().is_some_and(|plan| plan.approved);
        let is_pending = !is_decided && !is_approved && !change.is_no_longer_ours();
        let before = self.deleted.remove(uid);
        if before.as_ref().is_none_or(|before| is_pending && !before.is_pending) {
            self.count_at.get_or_insert(after(now, COUNT_AFTER));
        }
        let seen_at = before.map_or(now, |before| before.seen_at);
        let deleted = Deleted {
            namespace: namespace.clone(),
            at,
            seen_at,
            is_pending,
            gone_at: is_gone.then_some(now),
        };
        self.deleted.insert(uid.clone(), deleted);
    }

    pub fn is_pending(&self, uid: &Uid) -> bool {
        self.deleted.get(uid).is_some_and(|deleted| deleted.is_pending)
    }

    /// How long its cleanup must still wait for other deletions to be seen, if at all.
    pub fn time_left(&self, uid: &Uid, now: Timestamp) -> Option<Duration> {
        let deleted = self.deleted.get(uid).filter(|deleted| deleted.is_pending)?;
        Some(WAIT.saturating_sub(elapsed(deleted.seen_at, now))).filter(|left| !left.is_zero())
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.count_at
    }

    /// Counts again later, since not every object is known yet and the limits would be too low.
    pub fn put_off(&mut self, now: Timestamp) {
        self.count_at = Some(after(now, COUNT_AFTER));
    }

    /// The pending deletions that are part of a burst, if any has been seen since this was last asked.
    pub fn take_mass_deletions(&mut self, now: Timestamp) -> Vec<Uid> {
        if self.count_at.take().is_none() {
            return Vec::new();
        }
        self.deleted.retain(|_, one| one.gone_at.is_none_or(|gone| elapsed(gone, now) <= BURST_WINDOW));
        let mut by_namespace = BTreeMap::<&Namespace, Vec<(&Uid, &Deleted)>>::new();
        for (uid, deleted) in &self.deleted {
            by_namespace.entry(&deleted.namespace).or_default().push((uid, deleted));
        }

        // One object in each of many namespaces is a burst too, as when a whole Git repository is pruned.
        let mut namespaces = BTreeSet::from_iter(by_namespace.keys().copied());
        let is_guarded = |from: &&Timestamp| **from <= now;
        namespaces.extend(
            self.living
                .iter()
                .filter(|(_, all)| all.values().any(|from| is_guarded(&from)))
                .map(|(key, _)| key),
        );
        let times = self.deleted.values().map(|one| (one.at, &one.namespace));
        let everywhere = Bursts::among(times.collect(), self.limit(namespaces.len()));

        let mut mass = Vec::new();
        for (namespace, deleted) in by_namespace {
            let living = self.living.get(namespace).map_or(0, |all| all.values().filter(is_guarded).count());
            let times = deleted.iter().map(|(uid, one)| (one.at, *uid));
            let here = Bursts::among(times.collect(), self.limit(living + deleted.len()));
            let is_in_burst =
                |one: &Deleted| one.is_pending && (here.contains(one.at) || everywhere.contains(one.at));
            mass.extend(deleted.into_iter().filter(|(_, one)| is_in_burst(one)).map(|(uid, _)| uid.clone()));
        }
        mass
    }

    fn limit(&self, population: usize) -> usize {
        self.config.deletion_limit.unwrap_or(deletion_limit(population))
    }
}
