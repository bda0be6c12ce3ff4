//! The deletion guard: which deletions of objects that hold data are too many at once.
//!
//! An object is guarded if its kind holds data, and it is old enough or was adopted. The deletion of a guarded object is
//! pending until its cleanup begins. It waits a few seconds, and if it turns out to be part of a burst, the loop records
//! it as a mass deletion, for which the gate asks for an approval.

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

/// How long a pending deletion waits.
/// `kubectl delete --all` deletes one object after another, so the first must wait to be counted with the rest.
const WAIT: Duration = Duration::from_secs(10);
/// Deletions are counted this long after one is seen, and not once for each of thousands.
const COUNT_AFTER: Duration = Duration::from_secs(1);

/// None stands for the objects of cluster scope.
type Namespace = Option<String>;

/// The deletion of a guarded object.
struct Deleted {
    namespace: Namespace,
    deleted_at: Timestamp,
    /// When this engine first saw the deletion, which is when its wait began.
    seen_at: Timestamp,
    /// Whether the guard can still stop the deletion, and has not.
    is_pending: bool,
    /// When the object went from the cluster.
    gone_at: Option<Timestamp>,
}

pub(in crate::engine) struct Guard {
    config: Arc<Config>,
    /// Each object that holds data and is not deleted, with the time from which it is guarded.
    living: BTreeMap<Namespace, BTreeMap<Uid, Timestamp>>,
    /// Each deletion is kept for a burst's window after its object has gone, since it still counts for the others.
    deleted: BTreeMap<Uid, Deleted>,
    /// When to look for bursts. None if no deletion has been seen since the last count.
    count_at: Option<Timestamp>,
}

/// Whether the guard still has a say in the deletion of the changed resource.
fn can_be_stopped(change: &Change) -> bool {
    let Resource { life, parsed, .. } = &change.resource;
    let is_decided = life.closed.is_some() || life.gated.cleanup_begun || life.gated.mass_deletion;
    let is_approved =
        parsed.deletion_policy == DeletionPolicy::Always || life.plan().is_some_and(|plan| plan.approved);
    !is_decided && !is_approved && !change.is_no_longer_ours()
}

impl Guard {
    pub fn new(config: Arc<Config>) -> Self {
        Self { config, living: BTreeMap::new(), deleted: BTreeMap::new(), count_at: None }
    }

    /// The time from which the resource is guarded. None if it never is.
    fn guarded_from(&self, resource: &Resource) -> Option<Timestamp> {
        let age = self.config.deletion_guard_age.duration()?;
        if !self.config.kind(resource.kind).options.holds_data() {
            return None;
        }
        // A young object can have adopted an old resource.
        let is_adopted = resource.parsed.confirms_inheritance
            || resource.life.outside.as_ref().is_some_and(|outside| outside.is_confirmed());
        if is_adopted {
            return Some(Timestamp::MIN);
        }
        Some(after(resource.parsed.created_at?, age))
    }

    /// Counts a cleanup that ended just before a restart, so that a restart does not start the count anew.
    pub fn recall(&mut self, id: &ResourceId, life: &Lifecycle, now: Timestamp) {
        let Some(age) = self.config.deletion_guard_age.duration() else { return };
        let Some(kind) = self.config.kind_of_log(id) else { return };
        // The log's last event stands in for the time of the deletion.
        let ended = life.updated_at;
        let was_cleaned_up = life.closed.is_some() && life.gated.cleanup_begun;
        let is_recent = elapsed(ended, now) <= BURST_WINDOW;
        // `holds_data` cannot be asked yet, since it takes an object to find out whether a kind has a cleanup.
        let may_hold_data = !self.config.kind(kind).options.is_disposable;
        let was_old_enough = life.first_seen.is_none_or(|first| elapsed(first, ended) > age);
        let was_guarded = may_hold_data && was_old_enough;
        if was_guarded && was_cleaned_up && is_recent {
            let deleted = Deleted {
                namespace: id.namespace.clone(),
                deleted_at: ended,
                seen_at: ended,
                is_pending: false,
                gone_at: Some(ended),
            };
            self.deleted.insert(id.uid.as_str().into(), deleted);
        }
    }

    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let resource = &change.resource;
        let Some(guarded_from) = self.guarded_from(resource) else { return };
        let is_living = !resource.parsed.is_deleting() && change.occasion != Occasion::Gone;
        if is_living {
            let neighbours = self.living.entry(resource.id.namespace.clone()).or_default();
            neighbours.insert(resource.uid.clone(), guarded_from);
            // A restore of etcd can undo a deletion.
            self.deleted.remove(&resource.uid);
            return;
        }
        self.remove_living(resource);
        if let Some(deleted_at) = resource.parsed.deleted_at
            && deleted_at >= guarded_from
        {
            self.follow_deletion(change, deleted_at, now);
        }
    }

    fn remove_living(&mut self, resource: &Resource) {
        let namespace = &resource.id.namespace;
        let Some(neighbours) = self.living.get_mut(namespace) else { return };
        neighbours.remove(&resource.uid);
        if neighbours.is_empty() {
            self.living.remove(namespace);
        }
    }

    /// Follows a change of an object that was guarded when it was deleted.
    fn follow_deletion(&mut self, change: &Change, deleted_at: Timestamp, now: Timestamp) {
        let resource = &change.resource;
        let is_pending = can_be_stopped(change);
        // After a restore of etcd, an object can be deleted anew before any version has shown it alive. That
        // deletion has a wait of its own.
        let before = self.deleted.remove(&resource.uid).filter(|before| before.deleted_at == deleted_at);
        let needs_count = match &before {
            // Even a deletion that cannot be stopped may make a burst of the others.
            None => true,
            // A count passes over what is not pending, as while its policy is `always`.
            Some(before) => is_pending && !before.is_pending,
        };
        if needs_count {
            self.count_at.get_or_insert(after(now, COUNT_AFTER));
        }
        let deleted = Deleted {
            namespace: resource.id.namespace.clone(),
            deleted_at,
            seen_at: before.map_or(now, |before| before.seen_at),
            is_pending,
            gone_at: (change.occasion == Occasion::Gone).then_some(now),
        };
        self.deleted.insert(resource.uid.clone(), deleted);
    }

    /// Whether the guard can still stop this object's deletion, and has not.
    pub fn is_pending(&self, uid: &Uid) -> bool {
        self.deleted.get(uid).is_some_and(|deleted| deleted.is_pending)
    }

    /// How long this object's cleanup must still wait for other deletions to be seen, if at all.
    pub fn time_left(&self, uid: &Uid, now: Timestamp) -> Option<Duration> {
        let deleted = self.deleted.get(uid).filter(|deleted| deleted.is_pending)?;
        let left = WAIT.saturating_sub(elapsed(deleted.seen_at, now));
        (!left.is_zero()).then_some(left)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.count_at
    }

    /// Counts again later, since not every object is known yet and the limits would be too low.
    pub fn put_off(&mut self, now: Timestamp) {
        self.count_at = Some(after(now, COUNT_AFTER));
    }

    /// The pending deletions that are part of a burst. Empty if no deletion has been seen since the last call.
    pub fn take_mass_deletions(&mut self, now: Timestamp) -> Vec<Uid> {
        if self.count_at.take().is_none() {
            return Vec::new();
        }
        self.deleted.retain(|_, one| one.gone_at.is_none_or(|gone| elapsed(gone, now) <= BURST_WINDOW));
        let mut by_namespace = BTreeMap::<&Namespace, Vec<(&Uid, &Deleted)>>::new();
        for (uid, deleted) in &self.deleted {
            by_namespace.entry(&deleted.namespace).or_default().push((uid, deleted));
        }

        let everywhere = self.bursts_across_namespaces(now);
        let mut mass_deletions = Vec::new();
        for (namespace, deletions) in by_namespace {
            // The limit is a share of what there was before the burst, so the deleted objects count too.
            let population = self.guarded_living(namespace, now).count() + deletions.len();
            let times = deletions.iter().map(|(uid, deleted)| (deleted.deleted_at, *uid));
            let here = Bursts::among(times.collect(), self.limit(population));
            for (uid, deleted) in deletions {
                let is_in_burst =
                    here.contains(deleted.deleted_at) || everywhere.contains(deleted.deleted_at);
                if deleted.is_pending && is_in_burst {
                    mass_deletions.push(uid.clone());
                }
            }
        }
        mass_deletions
    }

    /// The bursts in which namespaces are counted in the place of objects. One deletion in each of many
    /// namespaces is an accident too, as when a whole Git repository is pruned.
    fn bursts_across_namespaces(&self, now: Timestamp) -> Bursts {
        let with_deleted = self.deleted.values().map(|deleted| &deleted.namespace);
        let with_guarded =
            self.living.keys().filter(|namespace| self.guarded_living(namespace, now).next().is_some());
        let population = BTreeSet::from_iter(with_deleted.chain(with_guarded)).len();
        let times = self.deleted.values().map(|deleted| (deleted.deleted_at, &deleted.namespace));
        Bursts::among(times.collect(), self.limit(population))
    }

    /// The objects in `namespace` that are guarded at `now`, and not deleted.
    fn guarded_living(&self, namespace: &Namespace, now: Timestamp) -> impl Iterator<Item = &Uid> {
        let living = self.living.get(namespace).into_iter().flatten();
        living.filter(move |(_, guarded_from)| **guarded_from <= now).map(|(uid, _)| uid)
    }

    /// How many of `population` may be deleted within the window without making a burst.
    fn limit(&self, population: usize) -> usize {
        self.config.deletion_limit.unwrap_or(deletion_limit(population))
    }
}
