//! Owns the watches and what they have brought.
//!
//! `take` below is given each watch event. It puts the object into that watch's `cache`, and gives an `ObjectEvent` for whatever
//! is news. `read` answers an attempt's read from the caches, with `readiness` for whether each object is Ready.
//!
//! `pool` decides which watches run, and `health` which of them keep failing. `relations` knows who owns or watches an
//! object, and `labels` is an index for lists.

mod cache;
mod health;
mod labels;
mod pool;
mod readiness;
mod relations;

use std::{cell::RefCell, collections::BTreeMap, mem::discriminant, sync::Arc, time::Duration};

use cache::{Entry, Update};
pub(crate) use health::PATIENCE;
use health::WatchHealth;
use jiff::Timestamp;
use kube::api::DynamicObject;
pub(super) use pool::Order;
use pool::{Listing, Pool, Watch};
use relations::{RelationId, Relations};

use super::{
    cluster::{Source, WatchEvent},
    config::{Config, KindId},
    model::{
        change::{Change, Resource, Uid},
        reading::{Labels, Reading},
        uses,
        version::version_of,
    },
};
use crate::{
    author::{Name, Packed, name_of},
    failure::Failure,
    lifecycle::{Edge, Reason, Target, WaitReason, time::after},
    text::{clean, digest},
};

/// How long a watch outlasts its last reader.
const LINGER: Duration = Duration::from_secs(30);
/// A list of more objects than this is remembered until one of its kind changes.
const LONG_LIST: usize = 16;
const LONG_LISTS: usize = 64;

/// What appeared, changed or went.
#[derive(Debug)]
pub(super) enum ObjectEvent {
    /// An object of a managed kind.
    Present {
        kind: KindId,
        source: Arc<Source>,
        object: Box<(DynamicObject, Packed)>,
        went_back: bool,
    },
    Gone(Uid),
    /// All the managed objects of this source are known.
    Listed(Arc<Source>),
    /// For whoever reads it. With its labels before and after.
    Changed(Arc<Source>, Name, [Labels; 2]),
    /// The same, where the change is to an older version.
    WentBack(Arc<Source>, Name, [Labels; 2]),
    /// A read that had to wait may have its answer.
    Fetched,
    /// Something that this resource owns or watches has changed.
    Related(KindId, Name),
    /// A watch can answer what it could not, or refuses in another way.
    Answered {
        source: Arc<Source>,
        has_relations: bool,
    },
}

pub(super) struct Watches {
    config: Arc<Config>,
    pool: Pool,
    relations: Relations,
    health: WatchHealth,
    /// By target and question, so that many readers of one list share the work.
    long_lists: RefCell<BTreeMap<(Target, u64), Reading>>,
    /// When to look for watches that have no reader.
    tidy_at: Option<Timestamp>,
}

impl Watches {
    pub fn new(config: Arc<Config>) -> Self {
        let (relations, health, long_lists) = Default::default();
        Self { pool: Pool::new(config.clone()), config, relations, health, long_lists, tidy_at: None }
    }

    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let (before, edges) = (&change.before.inputs.edges, &change.resource.life.inputs.edges);
        let is_dropped =
            |old: &Edge| change.is_no_longer_ours() || edges.iter().all(|edge| edge.target != old.target);
        if self.tidy_at.is_none()
            && (change.is_no_longer_ours() || before != edges)
            && before.iter().any(is_dropped)
        {
            self.tidy_at = Some(after(now, LINGER));
        }
    }

    pub fn is_standing(&self, source: &Source) -> bool {
        self.pool.is_standing(source)
    }

    pub fn is_current(&self, feed: &Arc<Source>) -> bool {
        self.pool.is_current(feed)
    }

    pub fn managed_sources(&self) -> Vec<Arc<Source>> {
        self.pool
            .standing()
            .filter(|(_, watch)| watch.manages.is_some())
            .map(|(source, _)| source.clone())
            .collect()
    }

    /// No attempt starts before each standing watch has had an answer, since a throttle in any
    /// kind's checkpoint can hold a scope.
    pub fn has_begun(&self) -> bool {
        self.pool.standing().all(|(_, watch)| !matches!(watch.listing, Listing::Pending))
    }

    pub fn take_orders(&mut self) -> Vec<Order> {
        std::mem::take(&mut self.pool.orders)
    }

    /// Starts the watches that reading `target` needs.
    pub fn need(&mut self, target: &Target) {
        self.pool.need(target);
    }

    /// Asks for a fresh list, since what the cluster has answered does not fit the cache.
    pub fn relist(&mut self, source: &Arc<Source>) {
        self.pool.restart(source);
    }

    pub fn is_untidy(&self, now: Timestamp) -> bool {
        self.tidy_at.is_some_and(|at| at <= now)
    }

    /// Stops the watches that none of `targets` needs.
    pub fn keep_only<'a>(&mut self, targets: impl Iterator<Item = &'a Target>) {
        self.pool.keep_only(targets.collect()).iter().for_each(|source| self.health.forget(source));
        self.long_lists.get_mut().clear();
        self.tidy_at = None;
    }

    /// It starts nothing: see [`Self::need`].
    pub fn read(&self, edge: &Edge) -> Reading {
        self.read_as(edge, false)
    }

    /// What is being deleted, or awaits approval, may still serve a reader that uses it.
    pub fn read_for(&self, reader: &Resource, edge: &Edge) -> Reading {
        let remembered = &reader.life.remembered;
        let has_use = !remembered.is_empty() && remembered.contains_key(&uses::key(&edge.target));
        self.read_as(edge, has_use || uses::is_untracked_user(&self.config, reader, edge))
    }

    fn read_as(&self, edge: &Edge, is_user: bool) -> Reading {
        let (target, mut objects) = (&edge.target, Vec::new());
        let sources = self.pool.answering(target);
        let list = target.name.is_none().then(|| (target.clone(), question(edge, is_user)));
        if let Some(known) = list.as_ref().and_then(|list| self.long_lists.borrow().get(list).cloned()) {
            return known;
        }
        if sources.is_empty() && edge.required {
            let message = format!(
                "{target} does not exist for this operator: its watch filter leaves that namespace out"
            );
            return Reading::Unavailable(WaitReason::NotFound, message);
        }
        for source in sources {
            let is_own = |watch: &&Watch| !watch.is_stand_in || target.name.is_some();
            let Some(watch) = self.pool.get(&source).filter(is_own) else { return Reading::Pending };
            match &watch.listing {
                Listing::Done => match watch.cache.matching(target) {
                    Some(found) => objects.extend(found),
                    None => return Reading::Pending,
                },
                Listing::Pending => return Reading::Pending,
                Listing::Unreachable(failure) => return Reading::Unreachable(failure.clone()),
                Listing::Forbidden(failure) => {
                    let message = format!("the operator may not read {target}: {}", failure.message());
                    return Reading::Unavailable(WaitReason::Forbidden, message);
                }
                Listing::NotInstalled => {
                    let (plural, group) = (&target.plural, &target.api_version);
                    let message = format!("{target} cannot exist: {plural} of {group} is not installed");
                    return Reading::Unavailable(WaitReason::KindNotInstalled, message);
                }
            }
        }
        let reading = self.found(edge, &objects, is_user);
        if let Some(list) = list.filter(|_| objects.len() > LONG_LIST) {
            let mut lists = self.long_lists.borrow_mut();
            (lists.len() >= LONG_LISTS).then(|| lists.pop_first());
            lists.insert(list, reading.clone());
        }
        reading
    }

    fn found(&self, edge: &Edge, entries: &[&Entry], is_user: bool) -> Reading {
        let (question, mut ready, mut versions) = (question(edge, is_user), true, Vec::new());
        for Entry { object, verdict } in entries {
            let known = verdict.get().filter(|(asked, ..)| *asked == question);
            let (_, is_ready, version) = known.unwrap_or_else(|| {
                let object = object.whole();
                let serves = is_user && readiness::still_serves(&self.config, edge, &object);
                let is_ready = serves || readiness::is_ready(&self.config, &edge.target, &object);
                (question, is_ready, readiness::version(&self.config, edge, &object, serves))
            });
            verdict.set(Some((question, is_ready, version)));
            ready &= is_ready;
            versions.push(version.to_be_bytes());
        }
        let objects = entries.iter().map(|entry| entry.object.clone()).collect();
        Reading::Found { ready, version: version_of(versions), objects }
    }

    /// How many times the watches on `target` have lost objects.
    pub fn removals(&self, target: &Target) -> u64 {
        let sources = self.pool.sources(target).into_iter().flatten();
        sources.filter_map(|source| Some(self.pool.get(&source)?.cache.removals)).sum()
    }

    /// The answer to a write on any object. `removals` is from before it was sent: a new object is
    /// taken in only if it cannot have gone meanwhile.
    pub fn take_written(
        &mut self,
        target: &Target,
        object: &DynamicObject,
        removals: Option<u64>,
    ) -> Vec<ObjectEvent> {
        let (mut object_events, is_there) = (Vec::new(), removals == Some(self.removals(target)));
        for source in self.pool.answering(target) {
            let Some(watch) = self.pool.get_mut(&source) else { continue };
            let update =
                watch.cache.answer(&source.target, object.clone(), is_there && source.labels.is_none());
            object_events
                .extend(update.map(|update| self.object_events(&source, update)).unwrap_or_default());
        }
        object_events
    }

    /// What reading gives if nobody has written since `object`.
    pub fn read_written(&self, edge: &Edge, object: DynamicObject) -> Reading {
        let is_filtered = self.config.filter(&edge.target).labels.is_some();
        match self.read(edge) {
            Reading::Found { objects, version, .. } if objects.is_empty() && is_filtered => {
                Reading::Found { objects, version, ready: false }
            }
            _ => self.found(edge, &[&Entry::new(Packed::new(&object, None))], false),
        }
    }

    /// A watch on managed objects that has not been listed, and so may hide a user. With a namespace,
    /// only one that covers that namespace counts.
    pub fn unlisted(&self, namespace: Option<&str>) -> Option<&Target> {
        let hides = |source: &Source, watch: &Watch| {
            watch.manages.is_some()
                && covers(source, namespace)
                && !matches!(watch.listing, Listing::Done | Listing::NotInstalled)
        };
        self.pool.standing().find(|(source, watch)| hides(source, watch)).map(|(source, _)| &source.target)
    }

    pub fn related_version(&self, resource: &Resource) -> u64 {
        self.relations.version(resource.kind, resource.name())
    }

    /// Its children of the kinds that it `owns`. None while one of those is still being listed.
    pub fn owned_by(&self, resource: &Resource) -> Option<Result<Vec<Target>, Failure>> {
        let (name, mut children) = (resource.name(), Vec::new());
        let relations = self.config.kind(resource.kind).options.relations.iter().enumerate();
        for (number, relation) in relations.filter(|(_, relation)| relation.is_owned) {
            let id = RelationId { kind: resource.kind, number };
            let near = self.pool.standing().filter(|(source, _)| covers(source, name.0.as_deref()));
            for (_, watch) in near.filter(|(_, watch)| watch.relations.contains(&id)) {
                match &watch.listing {
                    Listing::Done | Listing::NotInstalled => {}
                    Listing::Pending => return None,
                    Listing::Unreachable(failure) | Listing::Forbidden(failure) => {
                        return Some(Err(failure.clone()));
                    }
                }
            }
            let names = self.relations.children(id, &name);
            children
                .extend(names.map(|(namespace, name)| relation.target.at(namespace.as_deref(), Some(name))));
        }
        Some(Ok(children))
    }

    /// Whether it has read an object of this kind, other than as its child, and that reads otherwise now.
    pub fn has_other_input(&self, resource: &Resource, kind: &Target) -> bool {
        let mut edges = resource.life.inputs.edges.iter();
        edges.any(|edge| edge.target.kind == kind.kind && !edge.is_child() && self.differs(resource, edge))
    }

    fn differs(&self, reader: &Resource, edge: &Edge) -> bool {
        self.read_for(reader, edge).version().is_some_and(|now| now != edge.version)
    }

    /// Which input differs from what the last attempt saw, if any does.
    ///
    /// Versions are compared, and events are not counted. So a relist wakes nobody, and a change
    /// during an attempt or during downtime is found afterwards.
    pub fn changed_input(&self, resource: &Resource) -> Option<Reason> {
        let inputs = &resource.life.inputs;
        let is_known = |(_, watch): (_, &Watch)| {
            !matches!(watch.listing, Listing::Pending | Listing::Unreachable(_))
                || watch.relations.iter().all(|relation| relation.kind != resource.kind)
        };
        if inputs.edges.iter().any(|edge| self.differs(resource, edge)) {
            Some(Reason::Dependency)
        } else if self.related_version(resource) != inputs.related_version
            && self.pool.standing().all(is_known)
        {
            Some(Reason::Related)
        } else {
            (resource.metadata_version() != inputs.metadata_version).then_some(Reason::Metadata)
        }
    }

    pub fn take(&mut self, source: &Arc<Source>, event: WatchEvent, now: Timestamp) -> Vec<ObjectEvent> {
        let Some(watch) = self.pool.get_mut(source) else { return Vec::new() };
        let updates = match event {
            WatchEvent::Listing => {
                watch.cache.begin_list();
                Vec::new()
            }
            WatchEvent::Discovered { has_status } => {
                self.config.has_status.lock().insert(Config::key(&source.target), has_status);
                Vec::new()
            }
            WatchEvent::Applied(object) => Vec::from_iter(watch.cache.apply(&source.target, *object)),
            WatchEvent::Deleted(object) => vec![watch.cache.remove(name_of(&object))],
            WatchEvent::Page(objects) => watch.cache.page(&source.target, objects),
            WatchEvent::Listed(objects) => return self.listed(source, objects, now),
            WatchEvent::Failed(failure) | WatchEvent::Polling(failure)
                if watch.is_stand_in && matches!(failure.http_status(), Some(403 | 405)) =>
            {
                tracing::debug!(watch = %source.target, "it stays with a watch for each namespace");
                self.pool.give_up(source, failure);
                self.health.forget(source);
                return vec![ObjectEvent::Answered { source: source.clone(), has_relations: false }];
            }
            // For what attempts read, polling is a way to run with fewer rights.
            WatchEvent::Polling(_) if watch.manages.is_none() => Vec::new(),
            WatchEvent::Failed(failure) | WatchEvent::Polling(failure) => {
                return Vec::from_iter(self.failed(source, failure, now));
            }
        };
        updates.into_iter().flat_map(|update| self.object_events(source, update)).collect()
    }

    fn listed(
        &mut self,
        source: &Arc<Source>,
        objects: Vec<DynamicObject>,
        now: Timestamp,
    ) -> Vec<ObjectEvent> {
        let Some(watch) = self.pool.get_mut(source) else { return Vec::new() };
        let mut updates = watch.cache.page(&source.target, objects);
        updates.extend(watch.cache.end_list());
        // Those that it did not keep can have gone too.
        let shared = watch.relations.iter().flat_map(|relation| self.relations.objects(*relation, source));
        let gone: Vec<_> = shared.filter(|name| !watch.cache.knows(name)).cloned().collect();
        updates.extend(gone.into_iter().map(|name| watch.cache.remove(name)));

        let mut more = vec![ObjectEvent::Fetched];
        let is_filled = watch.cache.has_filled_up();
        if !matches!(std::mem::replace(&mut watch.listing, Listing::Done), Listing::Done) || is_filled {
            if watch.manages.is_some() {
                tracing::info!(objects = watch.cache.len(), "managing {}", source.target);
                more.push(ObjectEvent::Listed(source.clone()));
            }
            more.push(ObjectEvent::Answered {
                source: source.clone(),
                has_relations: !watch.relations.is_empty(),
            });
            self.tidy_at = self.tidy_at.or(watch.is_stand_in.then_some(now));
        }
        self.health.listed(source, now);
        updates.into_iter().flat_map(|update| self.object_events(source, update)).chain(more).collect()
    }

    fn failed(&mut self, source: &Arc<Source>, failure: Failure, now: Timestamp) -> Option<ObjectEvent> {
        let error = clean(&self.config.redactor.redact(&failure.to_string()), 512);
        tracing::warn!(watch = %source.target, error, "cannot watch: {}", advice(&failure));
        self.health.failed(source, error, now);
        let watch = self.pool.get_mut(source).filter(|watch| !watch.is_listed())?;
        let listing = match failure.http_status() {
            Some(403) => Listing::Forbidden(failure),
            Some(404) => Listing::NotInstalled,
            _ => Listing::Unreachable(failure),
        };
        let is_new = discriminant(&listing) != discriminant(&watch.listing);
        watch.listing = listing;
        is_new.then(|| ObjectEvent::Answered {
            source: source.clone(),
            has_relations: !watch.relations.is_empty(),
        })
    }

    /// Where it may list and not get, the watch has to keep everything.
    pub fn take_fetched(
        &mut self,
        source: &Arc<Source>,
        name: Name,
        answer: Result<Option<Box<DynamicObject>>, Failure>,
    ) -> Vec<ObjectEvent> {
        let Some(Watch { cache, .. }) = self.pool.get_mut(source) else { return Vec::new() };
        let Ok(found) = answer else {
            if cache.keep_all() {
                self.pool.restart(source);
            }
            return Vec::new();
        };
        let update = cache.fetched(&source.target, name, found.map(|found| *found));
        update
            .into_iter()
            .flat_map(|update| self.object_events(source, update))
            .chain([ObjectEvent::Fetched])
            .collect()
    }

    /// The answer to a write of our own, which is often newer than what the watch has brought.
    pub fn take_answer(&mut self, source: &Arc<Source>, object: DynamicObject) -> Vec<ObjectEvent> {
        let update =
            self.pool.get_mut(source).and_then(|watch| watch.cache.answer(&source.target, object, false));
        update.map(|update| self.object_events(source, update)).unwrap_or_default()
    }

    fn object_events(&mut self, source: &Arc<Source>, update: Update) -> Vec<ObjectEvent> {
        let Some(watch) = self.pool.get(source) else { return Vec::new() };
        self.long_lists.get_mut().retain(|(list, _), _| list.kind != source.target.kind);
        let (labels, mut object_events) = (update.labels(), Vec::new());
        let Update { name, old, new, went_back } = update;
        for relation in &watch.relations {
            let object = new.as_ref().map(|(object, _)| object);
            let touched = self.relations.update(&self.config, *relation, &name, object);
            object_events.extend(touched.into_iter().map(|name| ObjectEvent::Related(relation.kind, name)));
        }
        if went_back {
            object_events.push(ObjectEvent::WentBack(source.clone(), name.clone(), labels.clone()));
        }
        object_events.push(ObjectEvent::Changed(source.clone(), name, labels));
        if let Some(kind) = watch.manages {
            let is_replaced = |old: &&Uid| new.as_ref().is_none_or(|(_, new)| new.uid() != Some(old));
            object_events.extend(
                old.as_ref().and_then(Packed::uid).filter(is_replaced).cloned().map(ObjectEvent::Gone),
            );
            object_events.extend(new.map(|object| ObjectEvent::Present {
                kind,
                source: source.clone(),
                object: Box::new(object),
                went_back,
            }));
        }
        object_events
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.health.next_deadline().into_iter().chain(self.tidy_at).min()
    }

    pub fn pass_time(&mut self, now: Timestamp) -> bool {
        self.health.pass_time(now)
    }

    /// A kind that attempts ask for and never could read does not count. Their status says so.
    pub fn unhealthy(&self) -> impl Iterator<Item = &Arc<Source>> {
        let is_needed = |watch: &Watch| watch.manages.is_some() || watch.is_listed();
        self.health.unhealthy().filter(move |source| self.pool.get(source).is_some_and(is_needed))
    }

    /// Why the operator cannot do its work. What an attempt reads does not count, since one tenant
    /// could then make the operator unready for all.
    pub fn unready_reason(&self) -> Option<String> {
        let unlisted = self.pool.standing().find(|(_, watch)| watch.manages.is_some() && !watch.is_listed());
        let why = |source| self.health.trouble(source).map(|why| format!(": {why}")).unwrap_or_default();
        if let Some((source, _)) = unlisted {
            return Some(format!("not every managed kind has been listed{}", why(source)));
        }
        let source = self.unhealthy().find(|source| self.pool.is_standing(source))?;
        Some(format!("cannot watch {}{}", source.target, why(source)))
    }
}

/// Whether it can hold objects of this namespace. With none, any watch can.
fn covers(source: &Source, namespace: Option<&str>) -> bool {
    namespace.is_none() || source.target.namespace.as_deref().is_none_or(|own| Some(own) == namespace)
}

/// All that a verdict on an object depends on, beside the object.
fn question(edge: &Edge, is_user: bool) -> u64 {
    digest(edge.fields.iter().map(String::as_bytes).chain([&[edge.required.into(), is_user.into()][..]]))
}

fn advice(failure: &Failure) -> &'static str {
    if failure.http_status() == Some(404) {
        "its CRD is not installed: waiting for it"
    } else {
        "trying again"
    }
}

#[cfg(test)]
mod tests;
