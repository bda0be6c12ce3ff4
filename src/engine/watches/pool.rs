//! Which watches run, and which of them answers for a target.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use super::{
    cache::{self, Cache, Keeps},
    relations::RelationId,
};
use crate::{
    author::Name,
    engine::{
        cluster::Source,
        config::{Config, KindId},
    },
    failure::Failure,
    lifecycle::Target,
};

/// With more watches than this on one kind, one on the whole cluster is tried in their place.
const CROWD: usize = 16;

#[derive(Debug, PartialEq)]
pub(in crate::engine) enum Order {
    /// Anew, if it runs.
    Stand(Arc<Source>),
    /// The same for one that attempts have asked for, of which there may be too many to keep open.
    Start(Arc<Source>),
    Stop(Arc<Source>),
    Fetch(Arc<Source>, Name),
}

/// How the first list went. Once it has come, later errors leave the objects as they were.
#[derive(Default)]
pub(super) enum Listing {
    #[default]
    Pending,
    Done,
    Forbidden(Failure),
    NotInstalled,
    Unreachable(Failure),
}

#[derive(Default)]
pub(super) struct Watch {
    pub listing: Listing,
    pub cache: Cache,
    /// The kind whose resources these are.
    pub manages: Option<KindId>,
    pub relations: Vec<RelationId>,
    /// Nobody asked for it. It takes over reads by name from a crowd, if it can.
    pub is_stand_in: bool,
    /// The very value that its latest start was ordered with.
    feed: Weak<Source>,
}

pub(super) struct Pool {
    config: Arc<Config>,
    all: BTreeMap<Arc<Source>, Watch>,
    /// The watches that run for as long as the engine does.
    standing: BTreeSet<Arc<Source>>,
    pub orders: Vec<Order>,
}

impl Watch {
    pub fn is_listed(&self) -> bool {
        matches!(self.listing, Listing::Done)
    }
}

impl Pool {
    pub fn new(config: Arc<Config>) -> Self {
        let (all, standing, orders) = Default::default();
        let mut pool = Self { config: config.clone(), all, standing, orders };
        for (id, kind) in config.each_kind() {
            let namespaces = if kind.namespaced { config.namespaces.as_slice() } else { &[] };
            for source in standing_sources(&config, &kind.target, namespaces, config.selector.as_ref()) {
                let watch = pool.stand(source);
                (watch.manages, watch.cache.keeps) = (Some(id), Keeps::All);
            }
            for (number, relation) in kind.options.relations.iter().enumerate() {
                let namespaces = if relation.namespaced { namespaces } else { &[] };
                for source in
                    standing_sources(&config, &relation.target, namespaces, relation.labels.as_ref())
                {
                    pool.stand(source).relations.push(RelationId { kind: id, number });
                }
            }
        }
        pool
    }

    fn stand(&mut self, source: Arc<Source>) -> &mut Watch {
        if self.standing.insert(source.clone()) {
            self.all.insert(source.clone(), Watch::default());
            self.restart(&source);
        }
        self.all.entry(source).or_default()
    }

    pub fn restart(&mut self, source: &Source) {
        let is_wide = source.target.namespace.is_none() && source.target.name.is_none();
        let order = if is_wide || self.is_standing(source) { Order::Stand } else { Order::Start };
        let Some(watch) = self.all.get_mut(source) else { return };
        let feed = Arc::new(source.clone());
        watch.feed = Arc::downgrade(&feed);
        self.orders.push(order(feed));
    }

    /// Stops a stand-in that the cluster refuses, and remembers not to try again.
    pub fn give_up(&mut self, source: &Arc<Source>, refusal: Failure) {
        let watch = Watch { listing: Listing::Forbidden(refusal), is_stand_in: true, ..Watch::default() };
        self.all.insert(source.clone(), watch);
        self.orders.push(Order::Stop(source.clone()));
    }

    /// False for what an earlier start still brings. The end of its list would be taken for a whole one.
    pub fn is_current(&self, feed: &Arc<Source>) -> bool {
        self.all.get(feed).is_some_and(|watch| watch.feed.as_ptr() == Arc::as_ptr(feed))
    }

    pub fn get(&self, source: &Source) -> Option<&Watch> {
        self.all.get(source)
    }

    pub fn get_mut(&mut self, source: &Source) -> Option<&mut Watch> {
        self.all.get_mut(source)
    }

    pub fn is_standing(&self, source: &Source) -> bool {
        self.standing.contains(source)
    }

    pub fn standing(&self) -> impl Iterator<Item = (&Arc<Source>, &Watch)> {
        self.standing.iter().filter_map(|source| self.all.get_key_value(source))
    }

    /// Starts the watches that reading `target` needs, and has them keep it.
    pub fn need(&mut self, target: &Target) {
        for source in self.answering(target) {
            // A list of the whole cluster makes an ordinary watch of a stand-in.
            if self.all.get(&source).is_none_or(|watch| watch.is_stand_in && target.name.is_none()) {
                self.all.insert(source.clone(), Watch::default());
                self.restart(&source);
                self.relieve_crowd(&source);
            }
            if self.all.get_mut(&source).is_some_and(|watch| watch.cache.want(target)) {
                match target.name.clone() {
                    Some(name) => self.orders.push(Order::Fetch(source, (target.namespace.clone(), name))),
                    None => self.restart(&source),
                }
            }
        }
        let widest = self.source(target, None, None);
        if let Some(watch) = self.all.get_mut(&widest).filter(|watch| watch.is_stand_in)
            && let Some(name) = &target.name
            && matches!(watch.listing, Listing::Pending | Listing::Unreachable(_))
            && watch.cache.want(target)
        {
            self.orders.push(Order::Fetch(widest, (target.namespace.clone(), name.clone())));
        }
    }

    /// An operator that is told its namespaces keeps to them.
    fn relieve_crowd(&mut self, newest: &Source) {
        let (kind, widest) = (&newest.target, self.source(&newest.target, None, None));
        let is_free = self.config.namespaces.is_empty() && self.config.filter(kind).namespaces.is_none();
        if !is_free || self.all.contains_key(&widest) {
            return;
        }
        let of_kind = self
            .all
            .range(widest.clone()..)
            .take_while(|(other, _)| other.target.at(None, None) == widest.target);
        let crowd: Vec<_> =
            of_kind.map(|(_, watch)| &watch.cache).filter(|cache| cache.keeps != Keeps::All).collect();
        if crowd.len() > CROWD {
            let mut watch = Watch { is_stand_in: true, ..Watch::default() };
            watch.cache.keeps = Keeps::UpTo(0);
            watch.cache.wanted = crowd.iter().flat_map(|cache| &cache.wanted).copied().collect();
            self.all.insert(widest.clone(), watch);
            self.restart(&widest);
        }
    }

    /// Stops the watches that none of `targets` needs, and gives them.
    pub fn keep_only(&mut self, targets: BTreeSet<&Target>) -> Vec<Arc<Source>> {
        let mut used = BTreeMap::<_, BTreeSet<_>>::new();
        for target in targets {
            let key = target.name.as_ref().map(|name| cache::key(target.namespace.as_deref(), name));
            self.sources(target)
                .into_iter()
                .flatten()
                .for_each(|source| used.entry(source).or_default().extend(key));
        }
        let is_unused = |source: &Arc<Source>, watch: &mut Watch| {
            let wanted = used.remove(source);
            let is_unused = wanted.is_none() && !self.standing.contains(source);
            // Only what `need` has seen, since that is what fetches a missing one.
            watch.cache.keep_only(&wanted.unwrap_or_default() & &watch.cache.wanted);
            is_unused
        };
        let stopped: Vec<_> = self.all.extract_if(.., is_unused).map(|(source, _)| source).collect();
        self.orders.extend(stopped.iter().cloned().map(Order::Stop));
        stopped
    }

    fn source(&self, kind: &Target, namespace: Option<&str>, name: Option<&str>) -> Arc<Source> {
        Arc::new(Source { target: kind.at(namespace, name), labels: self.config.filter(kind).labels.clone() })
    }

    /// For each namespace that `target` is looked for in, the watch that answers.
    pub fn answering(&self, target: &Target) -> Vec<Arc<Source>> {
        self.sources(target).into_iter().filter_map(|mut tried| tried.pop()).collect()
    }

    /// For each namespace that `target` is looked for in, the watches that could answer, widest
    /// first. The last is the one that does: each one before it is forbidden, or cannot stand in.
    pub fn sources(&self, target: &Target) -> Vec<Vec<Arc<Source>>> {
        let source = |namespace, name| self.source(target, namespace, name);
        let (filter, own) = (self.config.filter(target), target.namespace.as_deref());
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
        let is_passed_over = |source: &Arc<Source>| {
            self.all.get(source).is_some_and(|watch| {
                let cannot_stand_in = watch.is_stand_in && !(watch.is_listed() && target.name.is_some());
                cannot_stand_in || matches!(watch.listing, Listing::Forbidden(_))
            })
        };
        let tried = |namespace| {
            let by_name = target.name.as_deref().map(|name| source(namespace, Some(name)));
            let widest = is_shared.then(|| source(None, None));
            let mut tried: Vec<_> =
                [widest, Some(source(namespace, None)), by_name].into_iter().flatten().collect();
            tried.truncate(tried.iter().take_while(|source| is_passed_over(source)).count() + 1);
            tried
        };
        places.into_iter().map(tried).collect()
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
