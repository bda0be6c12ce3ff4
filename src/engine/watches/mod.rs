//! Which watches run, what they have brought, and whether each can see.

mod cache;
mod readiness;
mod relations;
mod sight;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use cache::{Cache, Update};
use jiff::Timestamp;
use kube::api::DynamicObject;
use relations::{RelationId, Relations};
pub(crate) use sight::PATIENCE;
use sight::Sight;

use super::{
    change::{Resource, Uid},
    cluster::{Source, WatchEvent},
    config::{Config, KindId},
    reading::Reading,
    uses,
    version::version_of,
};
use crate::{
    author::{Name, name_of},
    failure::Failure,
    lifecycle::{Edge, Reason, Target, WaitReason},
    text::clean,
};

/// What appeared, changed or went.
#[derive(Debug)]
pub(super) enum Sighting {
    /// An object of a managed kind.
    Present {
        kind: KindId,
        source: Arc<Source>,
        object: Arc<DynamicObject>,
        went_back: bool,
    },
    Gone(Uid),
    /// All the managed objects of this source are known.
    Listed(Arc<Source>),
    /// For whoever reads it.
    Changed(Arc<Source>, Name),
    /// Something that this resource owns or watches has changed.
    Related(KindId, Name),
    /// A watch has had a list or a refusal.
    Answered {
        source: Arc<Source>,
        has_relations: bool,
    },
}

#[derive(Debug, PartialEq)]
pub(super) enum Order {
    /// Anew, if it runs.
    Start(Arc<Source>),
    Stop(Arc<Source>),
}

/// How the first list went. Once it has come, later errors leave the objects as they were.
#[derive(Default)]
enum Listing {
    #[default]
    Pending,
    Done,
    Forbidden(Failure),
    NotInstalled,
    Unreachable(Failure),
}

#[derive(Default)]
struct Watch {
    listing: Listing,
    cache: Cache,
    /// The kind whose resources these are.
    manages: Option<KindId>,
    relations: Vec<RelationId>,
}

pub(super) struct Watches {
    config: Arc<Config>,
    all: BTreeMap<Arc<Source>, Watch>,
    /// The watches that run for as long as the engine does.
    standing: BTreeSet<Arc<Source>>,
    relations: Relations,
    sight: Sight,
    orders: Vec<Order>,
}

impl Watches {
    pub fn new(config: Arc<Config>) -> Self {
        let mut watches = Self {
            config: config.clone(),
            all: BTreeMap::new(),
            standing: BTreeSet::new(),
            relations: Relations::default(),
            sight: Sight::default(),
            orders: Vec::new(),
        };
        for (id, kind) in config.each_kind() {
            let namespaces = if kind.namespaced { config.namespaces.as_slice() } else { &[] };
            for source in standing_sources(&config, &kind.target, namespaces, config.selector.as_ref()) {
                watches.stand(source).manages = Some(id);
            }
            for (number, relation) in kind.options.relations.iter().enumerate() {
                let namespaces = if relation.namespaced { namespaces } else { &[] };
                for source in
                    standing_sources(&config, &relation.target, namespaces, relation.labels.as_ref())
                {
                    watches.stand(source).relations.push(RelationId { kind: id, number });
                }
            }
        }
        watches
    }

    fn stand(&mut self, source: Arc<Source>) -> &mut Watch {
        self.standing.insert(source.clone());
        self.start(source)
    }

    fn start(&mut self, source: Arc<Source>) -> &mut Watch {
        self.all.entry(source).or_insert_with_key(|source| {
            self.orders.push(Order::Start(source.clone()));
            Watch::default()
        })
    }

    fn standing(&self) -> impl Iterator<Item = (&Arc<Source>, &Watch)> {
        self.standing.iter().filter_map(|source| self.all.get_key_value(source))
    }

    pub fn managed_sources(&self) -> Vec<Arc<Source>> {
        self.standing()
            .filter(|(_, watch)| watch.manages.is_some())
            .map(|(source, _)| source.clone())
            .collect()
    }

    /// No attempt starts before each standing watch has had an answer, since a throttle in any
    /// kind's checkpoint can hold a scope.
    pub fn has_begun(&self) -> bool {
        self.standing().all(|(_, watch)| !matches!(watch.listing, Listing::Pending))
    }

    pub fn take_orders(&mut self) -> Vec<Order> {
        std::mem::take(&mut self.orders)
    }

    /// Starts the watches that reading `target` needs.
    pub fn need(&mut self, target: &Target) {
        for mut tried in self.sources(target) {
            tried.pop().map(|source| self.start(source));
        }
    }

    /// Asks for a fresh list, since what the cluster has answered does not fit the cache.
    pub fn relist(&mut self, source: &Arc<Source>) {
        self.orders.push(Order::Start(source.clone()));
    }

    /// Stops the watches that none of `targets` needs.
    pub fn keep_only<'a>(&mut self, targets: impl Iterator<Item = &'a Target>) {
        let targets: BTreeSet<_> = targets.collect();
        let used: BTreeSet<_> =
            targets.into_iter().flat_map(|target| self.sources(target)).flatten().collect();
        let unused =
            |source: &Arc<Source>, _: &mut Watch| !used.contains(source) && !self.standing.contains(source);
        for (source, _) in self.all.extract_if(.., unused) {
            self.sight.forget(&source);
            self.orders.push(Order::Stop(source));
        }
    }

    /// For each namespace that `target` is looked for in, the watches that could answer, widest
    /// first. The last is the one that does: each one before it is forbidden.
    fn sources(&self, target: &Target) -> Vec<Vec<Arc<Source>>> {
        let filter = self.config.filter(target);
        let source = |namespace, name| {
            Arc::new(Source { target: target.at(namespace, name), labels: filter.labels.clone() })
        };
        let own = target.namespace.as_deref();
        let (places, is_shared): (BTreeSet<_>, _) = match filter.namespaces.as_deref() {
            Some([]) => ([own].into(), true),
            Some(only) => (
                only.iter()
                    .map(|one| Some(one.as_str()))
                    .filter(|one| own.is_none() || own == *one)
                    .collect(),
                false,
            ),
            None => ([own].into(), self.all.contains_key(&source(None, None))),
        };
        let is_forbidden = |source: &Arc<Source>| {
            self.all.get(source).is_some_and(|watch| matches!(watch.listing, Listing::Forbidden(_)))
        };
        let tried = |namespace| {
            let by_name = target.name.as_deref().map(|name| source(namespace, Some(name)));
            let widest = is_shared.then(|| source(None, None));
            let mut tried: Vec<_> =
                [widest, Some(source(namespace, None)), by_name].into_iter().flatten().collect();
            tried.truncate(tried.iter().take_while(|source| is_forbidden(source)).count() + 1);
            tried
        };
        places.into_iter().map(tried).collect()
    }

    /// It starts nothing: see [`Self::need`].
    pub fn read(&self, edge: &Edge) -> Reading {
        self.read_as(edge, false)
    }

    /// What is being deleted may still serve a reader that uses it.
    pub fn read_for(&self, reader: &Resource, edge: &Edge) -> Reading {
        let remembered = &reader.life.remembered;
        self.read_as(edge, !remembered.is_empty() && remembered.contains_key(&uses::key(&edge.target)))
    }

    fn read_as(&self, edge: &Edge, is_user: bool) -> Reading {
        let (target, mut objects) = (&edge.target, Vec::new());
        let sources = self.sources(target);
        if sources.is_empty() && edge.required {
            let message = format!(
                "{target} does not exist for this operator: its watch filter leaves that namespace out"
            );
            return Reading::Unavailable(WaitReason::NotFound, message);
        }
        for tried in sources {
            let Some(watch) = tried.last().and_then(|source| self.all.get(source)) else {
                return Reading::Pending;
            };
            match &watch.listing {
                Listing::Done => objects.extend(watch.cache.matching(target)),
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
        self.found(edge, objects, is_user)
    }

    fn found(&self, edge: &Edge, objects: Vec<Arc<DynamicObject>>, is_user: bool) -> Reading {
        let (mut ready, mut versions) = (true, Vec::new());
        for object in &objects {
            let serves = is_user && readiness::still_serves(&self.config, edge, object);
            ready &= serves || readiness::is_ready(&self.config, &edge.target, object);
            versions.push(readiness::version(&self.config, edge, object, serves).to_be_bytes());
        }
        Reading::Found { ready, version: version_of(versions), objects }
    }

    /// How many times the watches on `target` have lost objects.
    pub fn removals(&self, target: &Target) -> u64 {
        let sources = self.sources(target).into_iter().flatten();
        sources.filter_map(|source| Some(self.all.get(&source)?.cache.removals)).sum()
    }

    /// The answer to a write on any object. `removals` is from before it was sent: a new object is
    /// taken in only if it cannot have gone meanwhile.
    pub fn take_written(
        &mut self,
        target: &Target,
        object: &DynamicObject,
        removals: Option<u64>,
    ) -> Vec<Sighting> {
        let (mut sightings, is_there) = (Vec::new(), removals == Some(self.removals(target)));
        for source in self.sources(target).into_iter().filter_map(|mut tried| tried.pop()) {
            let Some(watch) = self.all.get_mut(&source) else { continue };
            let update =
                watch.cache.answer(&source.target, object.clone(), is_there && source.labels.is_none());
            sightings.extend(update.map(|update| self.sightings(&source, update)).unwrap_or_default());
        }
        sightings
    }

    /// What reading gives if nobody has written since `object`.
    pub fn read_written(&self, edge: &Edge, object: DynamicObject) -> Reading {
        let is_filtered = self.config.filter(&edge.target).labels.is_some();
        match self.read(edge) {
            Reading::Found { objects, version, .. } if objects.is_empty() && is_filtered => {
                Reading::Found { objects, version, ready: false }
            }
            _ => self.found(edge, vec![Arc::new(object)], false),
        }
    }

    /// Whether every resource is known, so that none can turn out to be a user.
    pub fn knows_all(&self) -> bool {
        let mut managed = self.standing().filter(|(_, watch)| watch.manages.is_some());
        managed.all(|(_, watch)| matches!(watch.listing, Listing::Done | Listing::NotInstalled))
    }

    pub fn related_version(&self, resource: &Resource) -> u64 {
        self.relations.version(resource.kind, name_of(&resource.object))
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
        let differs =
            |edge: &Edge| self.read_for(resource, edge).version().is_some_and(|now| now != edge.version);
        if inputs.edges.iter().any(differs) {
            Some(Reason::Dependency)
        } else if self.related_version(resource) != inputs.related_version && self.standing().all(is_known) {
            Some(Reason::Related)
        } else {
            (resource.metadata_version() != inputs.metadata_version).then_some(Reason::Metadata)
        }
    }

    pub fn take(&mut self, source: &Arc<Source>, event: WatchEvent, now: Timestamp) -> Vec<Sighting> {
        let Some(watch) = self.all.get_mut(source) else { return Vec::new() };
        let answered =
            Sighting::Answered { source: source.clone(), has_relations: !watch.relations.is_empty() };
        let (updates, more) = match event {
            WatchEvent::Listing => {
                watch.cache.begin_list();
                return Vec::new();
            }
            WatchEvent::Applied(object) => {
                (Vec::from_iter(watch.cache.apply(&source.target, *object)), vec![])
            }
            WatchEvent::Deleted(object) => (vec![watch.cache.remove(name_of(&object))], vec![]),
            WatchEvent::Listed(objects) => {
                if !matches!(watch.listing, Listing::Done) && watch.manages.is_some() {
                    tracing::info!(objects = objects.len(), "managing {}", source.target);
                }
                watch.listing = Listing::Done;
                self.sight.listed(source, now);
                let listed = watch.manages.map(|_| Sighting::Listed(source.clone()));
                (watch.cache.list(&source.target, objects), listed.into_iter().chain([answered]).collect())
            }
            // For what attempts read, polling is a way to run with fewer rights.
            WatchEvent::Polling(_) if watch.manages.is_none() => return Vec::new(),
            WatchEvent::Failed(failure) | WatchEvent::Polling(failure) => {
                let error = clean(&self.config.redactor.redact(&failure.to_string()), 512);
                tracing::warn!(watch = %source.target, error, "cannot watch: {}", advice(&failure));
                self.sight.failed(source, error, now);
                watch.listing = match (&watch.listing, failure.http_status()) {
                    (Listing::Done, _) => return Vec::new(),
                    (_, Some(403)) => Listing::Forbidden(failure),
                    (_, Some(404)) => Listing::NotInstalled,
                    _ => Listing::Unreachable(failure),
                };
                return vec![answered];
            }
        };
        updates.into_iter().flat_map(|update| self.sightings(source, update)).chain(more).collect()
    }

    /// The answer to a write of our own, which is often newer than what the watch has brought.
    pub fn take_answer(&mut self, source: &Arc<Source>, object: DynamicObject) -> Vec<Sighting> {
        let update =
            self.all.get_mut(source).and_then(|watch| watch.cache.answer(&source.target, object, false));
        update.map(|update| self.sightings(source, update)).unwrap_or_default()
    }

    fn sightings(
        &mut self,
        source: &Arc<Source>,
        Update { name, old, new, went_back }: Update,
    ) -> Vec<Sighting> {
        let Some(watch) = self.all.get(source) else { return Vec::new() };
        let mut sightings = Vec::new();
        for relation in &watch.relations {
            let touched = self.relations.update(&self.config, *relation, &name, new.as_ref());
            sightings.extend(touched.into_iter().map(|name| Sighting::Related(relation.kind, name)));
        }
        sightings.push(Sighting::Changed(source.clone(), name));
        if let Some(kind) = watch.manages {
            let uid =
                |object: &Option<Arc<DynamicObject>>| object.as_ref()?.metadata.uid.as_deref().map(Uid::from);
            sightings.extend(uid(&old).filter(|old| Some(old) != uid(&new).as_ref()).map(Sighting::Gone));
            sightings.extend(new.map(|object| Sighting::Present {
                kind,
                source: source.clone(),
                object,
                went_back,
            }));
        }
        sightings
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.sight.next_deadline()
    }

    pub fn pass_time(&mut self, now: Timestamp) -> bool {
        self.sight.pass_time(now)
    }

    /// A kind that attempts ask for and never could read does not count. Their status says so.
    pub fn blind(&self) -> impl Iterator<Item = &Arc<Source>> {
        let is_needed = |watch: &Watch| watch.manages.is_some() || matches!(watch.listing, Listing::Done);
        self.sight.blind().filter(move |source| self.all.get(*source).is_some_and(is_needed))
    }

    /// Why the operator cannot do its work. What an attempt reads does not count, since one tenant
    /// could then make the operator unready for all.
    pub fn unready_reason(&self) -> Option<String> {
        let unlisted = self
            .standing()
            .find(|(_, watch)| watch.manages.is_some() && !matches!(watch.listing, Listing::Done));
        let why = |source| self.sight.trouble(source).map(|why| format!(": {why}")).unwrap_or_default();
        if let Some((source, _)) = unlisted {
            return Some(format!("not every managed kind has been listed{}", why(source)));
        }
        let source = self.blind().find(|source| self.standing.contains(*source))?;
        Some(format!("cannot watch {}{}", source.target, why(source)))
    }
}

fn advice(failure: &Failure) -> &'static str {
    if failure.http_status() == Some(404) {
        "its CRD is not installed: waiting for it"
    } else {
        "trying again"
    }
}

fn standing_sources(
    config: &Config,
    kind: &Target,
    namespaces: &[String],
    selector: Option<&String>,
) -> Vec<Arc<Source>> {
    let filter = config.filter(kind);
    let labels: Vec<_> = selector.into_iter().chain(&filter.labels).map(String::as_str).collect();
    let labels = Some(labels.join(",")).filter(|labels| !labels.is_empty());
    let namespaces = filter.namespaces.as_deref().unwrap_or(namespaces);
    let mut places: BTreeSet<_> = namespaces.iter().map(|namespace| Some(namespace.as_str())).collect();
    if places.is_empty() {
        places.insert(None);
    }
    places
        .into_iter()
        .map(|namespace| Arc::new(Source { target: kind.at(namespace, None), labels: labels.clone() }))
        .collect()
}

#[cfg(test)]
mod tests;
