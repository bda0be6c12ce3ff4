//! Takes in what the cluster says of objects, by a watch, a fetch or the answer to a write, and gives what is news.

use std::{mem::discriminant, sync::Arc};

use jiff::Timestamp;
use kube::api::DynamicObject;

use super::{
    LOG_TARGET, Watches,
    cache::{IfUnknown, Update},
    pool::{Listing, Watch},
};
use crate::{
    author::{Name, Packed},
    engine::{
        cluster::{Source, WatchEvent},
        config::{Config, KindId},
        model::change::Uid,
    },
    failure::Failure,
    lifecycle::Target,
    status::selector::Terms,
    store::ResourceId,
    text::clean,
};

/// What appeared, changed or went.
#[derive(Debug)]
pub(in crate::engine) enum ObjectEvent {
    /// An object of a managed kind is new, or has changed.
    Present {
        kind: KindId,
        source: Arc<Source>,
        object: Packed,
        /// A fresh list has brought an older version than the cache had.
        went_back: bool,
    },
    /// An object of a managed kind has left its watch, or another has taken its name.
    Gone(Uid),
    /// All the managed objects of this source are known.
    Listed(Arc<Source>),
    /// An object of any kind has changed, which matters to its readers. With its terms before and after.
    Changed(Arc<Source>, Name, [Terms; 2]),
    /// The same, where the change is to an older version.
    WentBack(Arc<Source>, Name, [Terms; 2]),
    /// An object has a new spec, and so a new generation. This comes beside `Changed`.
    Edited(Arc<Source>, Name),
    /// A read that had to wait may have its answer.
    Fetched,
    /// Something that this resource owns or watches has changed.
    Related(KindId, Name),
    /// A watch can answer what it could not, or refuses in another way.
    Answered { source: Arc<Source>, has_relations: bool },
}

impl ObjectEvent {
    fn answered(source: &Arc<Source>, watch: &Watch) -> Self {
        Self::Answered { source: source.clone(), has_relations: !watch.relations.is_empty() }
    }
}

impl Watches {
    /// Takes one event of the watch on `source`.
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
            WatchEvent::Applied(object) => Vec::from_iter(watch.cache.apply(&source.target, object)),
            WatchEvent::Deleted(object) => vec![watch.cache.remove(object.name())],
            WatchEvent::Page(objects) => watch.cache.apply_page(&source.target, objects),
            WatchEvent::Listed(objects) => return self.take_end_of_list(source, objects, now),
            WatchEvent::Failed(failure) | WatchEvent::Polling(failure)
                if watch.is_consolidated && matches!(failure.http_status(), Some(403 | 405)) =>
            {
                tracing::debug!(target: LOG_TARGET, watch = %source.target, "it stays with a watch for each namespace");
                self.pool.give_up_consolidating(source, failure);
                self.health.forget(source);
                return vec![ObjectEvent::Answered { source: source.clone(), has_relations: false }];
            }
            WatchEvent::Resumed => {
                self.health.recovers(source, now);
                Vec::new()
            }
            // For what attempts read, polling is a way to run with fewer rights.
            WatchEvent::Polling(_) if watch.manages.is_empty() => Vec::new(),
            WatchEvent::Failed(failure) | WatchEvent::Polling(failure) => {
                return Vec::from_iter(self.take_failure(source, failure, now));
            }
        };
        self.object_events(source, updates)
    }

    fn take_end_of_list(
        &mut self,
        source: &Arc<Source>,
        last_page: Vec<Packed>,
        now: Timestamp,
    ) -> Vec<ObjectEvent> {
        let Some(watch) = self.pool.get_mut(source) else { return Vec::new() };
        let mut updates = watch.cache.apply_page(&source.target, last_page);
        updates.extend(watch.cache.end_list());
        // The cache has only a digest of each name that it did not keep, so it cannot say which of those
        // have gone. The relations have the names of those that matter.
        let related = watch.relations.iter().flat_map(|relation| self.relations.objects(*relation, source));
        let gone: Vec<_> = related.filter(|name| !watch.cache.knows(name)).cloned().collect();
        updates.extend(gone.into_iter().map(|name| watch.cache.remove(name)));

        let is_first_list = !watch.is_listed();
        let has_filled_up = watch.cache.has_filled_up();
        watch.listing = Listing::Done;
        let mut about_the_watch = vec![ObjectEvent::Fetched];
        if is_first_list || has_filled_up {
            if !watch.manages.is_empty() {
                tracing::info!(target: LOG_TARGET, objects = watch.cache.len(), "managing {}", source.target);
                about_the_watch.push(ObjectEvent::Listed(source.clone()));
            }
            about_the_watch.push(ObjectEvent::answered(source, watch));
            // The watches that it takes over from can stop.
            if watch.is_consolidated {
                self.stop_unused_at.get_or_insert(now);
            }
        }
        self.health.recovers(source, now);

        // The objects go first, so that all are known by the time that the list counts as whole.
        let mut object_events = self.object_events(source, updates);
        object_events.extend(about_the_watch);
        object_events
    }

    fn take_failure(
        &mut self,
        source: &Arc<Source>,
        failure: Failure,
        now: Timestamp,
    ) -> Option<ObjectEvent> {
        let error = clean(&self.config.redactor.redact(&failure.to_string()), 512);
        tracing::warn!(target: LOG_TARGET, watch = %source.target, error, "cannot watch: {}", advice(&failure));
        self.health.failed(source, error, now);
        let watch = self.pool.get_mut(source)?;
        // A watch that has been listed goes on answering from its cache.
        if watch.is_listed() {
            return None;
        }
        let listing = match failure.http_status() {
            Some(403) => Listing::Forbidden(failure),
            Some(404) => Listing::NotInstalled,
            _ => Listing::Unreachable(failure),
        };
        let is_news = discriminant(&listing) != discriminant(&watch.listing);
        watch.listing = listing;
        is_news.then(|| ObjectEvent::answered(source, watch))
    }

    /// Takes the answer to an `Order::Fetch`, for an object that the cache had not kept.
    pub fn take_fetched(
        &mut self,
        source: &Arc<Source>,
        name: Name,
        answer: Result<Option<Box<DynamicObject>>, Failure>,
    ) -> Vec<ObjectEvent> {
        let Some(Watch { cache, .. }) = self.pool.get_mut(source) else { return Vec::new() };
        let Ok(found) = answer else {
            // The operator may list and not get, so the watch has to keep everything.
            let needs_list = cache.keep_all();
            if needs_list {
                self.pool.restart(source);
            }
            return Vec::new();
        };
        let update = cache.apply_fetched(&source.target, name, found.as_deref().map(Packed::new));
        let mut object_events = self.object_events(source, update);
        object_events.push(ObjectEvent::Fetched);
        object_events
    }

    /// Takes the answer to a write on a managed object, which is often newer than what the watch has brought.
    pub fn take_answer(&mut self, source: &Arc<Source>, object: Packed) -> Vec<ObjectEvent> {
        let Some(watch) = self.pool.get_mut(source) else { return Vec::new() };
        let update = watch.cache.apply_written(&source.target, object, IfUnknown::Ignore);
        self.object_events(source, update)
    }

    /// How many times the watches on `target` may have lost objects. See [`Self::take_written`].
    pub fn removals(&self, target: &Target) -> u64 {
        let sources = self.pool.candidates(target).into_iter().flatten();
        sources.filter_map(|source| Some(self.pool.get(&source)?.cache.removals)).sum()
    }

    /// Takes the answer to a write on any object. `removals` is from before the write was sent: a new object
    /// is taken in only if it cannot have gone meanwhile.
    pub fn take_written(
        &mut self,
        target: &Target,
        object: &DynamicObject,
        removals: Option<u64>,
    ) -> Vec<ObjectEvent> {
        let still_exists = removals == Some(self.removals(target));
        let mut object_events = Vec::new();
        for source in self.pool.answering(target) {
            let Some(watch) = self.pool.get_mut(&source) else { continue };
            // With a selector, only the watch can tell whether the object belongs in it.
            let if_unknown =
                if still_exists && source.labels.is_none() { IfUnknown::Add } else { IfUnknown::Ignore };
            let update = watch.cache.apply_written(&source.target, Packed::new(object), if_unknown);
            object_events.extend(self.object_events(&source, update));
        }
        object_events
    }

    fn object_events(
        &mut self,
        source: &Arc<Source>,
        updates: impl IntoIterator<Item = Update>,
    ) -> Vec<ObjectEvent> {
        updates.into_iter().flat_map(|update| self.follow_update(source, update)).collect()
    }

    /// Brings the relations up to date with one change of a cache, and gives whom that concerns.
    fn follow_update(&mut self, source: &Arc<Source>, update: Update) -> Vec<ObjectEvent> {
        let Some(watch) = self.pool.get(source) else { return Vec::new() };
        self.long_lists.forget_kind(&source.target);
        let removed_uid = update.removed_uid();
        let is_edit = update.is_edit();
        let Update { name, new, terms, went_back, .. } = update;

        let mut object_events = Vec::new();
        let whole = new.as_ref().filter(|_| !watch.relations.is_empty()).map(Packed::whole);
        for relation in &watch.relations {
            let resources = self.relations.update(&self.config, *relation, &name, whole.as_ref());
            object_events.extend(resources.into_iter().map(|name| ObjectEvent::Related(relation.kind, name)));
        }
        if went_back {
            object_events.push(ObjectEvent::WentBack(source.clone(), name.clone(), terms.clone()));
        }
        if is_edit {
            object_events.push(ObjectEvent::Edited(source.clone(), name.clone()));
        }
        object_events.push(ObjectEvent::Changed(source.clone(), name, terms));

        // Each reconciler of a kind has a resource of its own for every object.
        for &kind in &watch.manages {
            let reconciler = self.config.kind(kind).options.name.as_deref();
            object_events.extend(
                removed_uid.iter().map(|uid| ObjectEvent::Gone(ResourceId::log_uid(uid, reconciler))),
            );
        }
        if let Some(object) = new {
            let copies = std::iter::repeat_n(object, watch.manages.len());
            let present =
                |(&kind, object)| ObjectEvent::Present { kind, source: source.clone(), object, went_back };
            object_events.extend(watch.manages.iter().zip(copies).map(present));
        }
        object_events
    }
}

fn advice(failure: &Failure) -> &'static str {
    if failure.http_status() == Some(404) {
        "its CRD is not installed: waiting for it"
    } else {
        "trying again"
    }
}
