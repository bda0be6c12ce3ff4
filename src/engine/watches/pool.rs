//! Which watches run, and which of them answers for a target.
//!
//! A read is answered by the widest watch that can: one on the whole cluster if that runs, or else one on the
//! namespace. Where RBAC forbids that too, the one object is polled by name.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use super::{
    cache::{self, Cache, Keeps, NameKey},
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

/// With more watches than this on one kind, a consolidated watch on the whole cluster is tried in their place.
const CONSOLIDATE_ABOVE: usize = 16;

/// A call to the cluster that the watches need.
#[derive(Debug, PartialEq)]
pub(in crate::engine) enum Order {
    /// Start a watch that always stays open, or start it anew if it runs.
    StartStanding(Arc<Source>),
    /// The same for one that attempts have asked for, of which there may be too many to keep open.
    StartOnDemand(Arc<Source>),
    Stop(Arc<Source>),
    /// Get one object that the watch's cache has not kept.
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
    /// The reconcilers whose resources these are.
    pub manages: Vec<KindId>,
    /// Each `owns` or `watches` that it serves.
    pub relations: Vec<RelationId>,
    /// Nobody asked for this watch on the whole cluster. It takes over the reads by name from many on one
    /// namespace each, and keeps only the objects that are read.
    pub is_consolidated: bool,
    /// The very `Arc` that its latest start was ordered with, which comes back with each event of that start.
    started_with: Weak<Source>,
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

    /// Whether the cluster has given neither a list nor a refusal.
    pub fn is_unanswered(&self) -> bool {
        matches!(self.listing, Listing::Pending | Listing::Unreachable(_))
    }

    /// Whether this sort of watch serves this sort of read. A consolidated one serves no list.
    pub fn can_answer(&self, target: &Target) -> bool {
        !self.is_consolidated || target.name.is_some()
    }

    /// Whether a read of `target` goes on to a narrower watch.
    fn is_passed_over(&self, target: &Target) -> bool {
        // The narrower watches answer until a consolidated one has its list.
        let cannot_take_over = self.is_consolidated && !(self.is_listed() && self.can_answer(target));
        cannot_take_over || matches!(self.listing, Listing::Forbidden(_))
    }
}

impl Pool {
    /// Orders the standing watches: those on each managed kind, and on what it owns or watches.
    pub fn new(config: Arc<Config>) -> Self {
        let mut pool = Self {
            config: config.clone(),
            all: BTreeMap::new(),
            standing: BTreeSet::new(),
            orders: Vec::new(),
        };
        for (id, kind) in config.each_kind() {
            let namespaces = if kind.namespaced { config.namespaces.as_slice() } else { &[] };
            for source in standing_sources(&config, &kind.target, namespaces, config.selector.as_ref()) {
                let watch = pool.add_standing(source);
                watch.manages.push(id);
                watch.cache.keeps = Keeps::All;
            }
            for (number, relation) in kind.options.relations.iter().enumerate() {
                let namespaces = if relation.namespaced { namespaces } else { &[] };
                for source in
                    standing_sources(&config, &relation.target, namespaces, relation.labels.as_ref())
                {
                    pool.add_standing(source).relations.push(RelationId { kind: id, number });
                }
            }
        }
        pool
    }

    /// The standing watch on `source`, which several kinds and relations can share.
    fn add_standing(&mut self, source: Arc<Source>) -> &mut Watch {
        if self.standing.insert(source.clone()) {
            self.start(&source, Watch::default());
        }
        self.all.entry(source).or_default()
    }

    /// Puts `watch` in the place of any other on `source`, and orders its start.
    fn start(&mut self, source: &Arc<Source>, watch: Watch) {
        self.all.insert(source.clone(), watch);
        self.restart(source);
    }

    /// Orders a new start of a watch, and so a new list. Its cache stays.
    pub fn restart(&mut self, source: &Source) {
        let is_cluster_wide = source.target.namespace.is_none() && source.target.name.is_none();
        let stays_open = is_cluster_wide || self.is_standing(source);
        let Some(watch) = self.all.get_mut(source) else { return };
        // A new allocation, so that `is_current` can tell this start from the last by its address.
        let source = Arc::new(source.clone());
        watch.started_with = Arc::downgrade(&source);
        self.orders.push(if stays_open {
            Order::StartStanding(source)
        } else {
            Order::StartOnDemand(source)
        });
    }

    /// Stops a consolidated watch that the cluster refuses. Its entry stays, so that it is not tried again.
    pub fn give_up_consolidating(&mut self, source: &Arc<Source>, refusal: Failure) {
        let watch = Watch { listing: Listing::Forbidden(refusal), is_consolidated: true, ..Watch::default() };
        self.all.insert(source.clone(), watch);
        self.orders.push(Order::Stop(source.clone()));
    }

    /// False for what an earlier start still brings. The end of its list would be taken for a whole one.
    pub fn is_current(&self, source: &Arc<Source>) -> bool {
        self.all.get(source).is_some_and(|watch| watch.started_with.as_ptr() == Arc::as_ptr(source))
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

    /// The watches on managed kinds.
    pub fn managed(&self) -> impl Iterator<Item = (&Arc<Source>, &Watch)> {
        self.standing().filter(|(_, watch)| !watch.manages.is_empty())
    }

    /// Starts the watches that reading `target` needs, and has them keep it.
    pub fn need(&mut self, target: &Target) {
        for source in self.answering(target) {
            // A list of the whole cluster replaces a consolidated watch with an ordinary one.
            if !self.all.get(&source).is_some_and(|watch| watch.can_answer(target)) {
                self.start(&source, Watch::default());
                self.consolidate_if_many(&source.target);
            }
            self.want(source, target);
        }
        // A consolidated watch that has no list yet will answer for this object once it has.
        let cluster_wide = self.source(target, None, None);
        if let Some(watch) = self.all.get(&cluster_wide)
            && watch.is_consolidated
            && watch.is_unanswered()
            && watch.can_answer(target)
        {
            self.want(cluster_wide, target);
        }
    }

    /// Has a watch keep what `target` reads, and orders whatever of that it has not kept.
    fn want(&mut self, source: Arc<Source>, target: &Target) {
        let Some(watch) = self.all.get_mut(&source) else { return };
        let is_missing = watch.cache.want(target);
        if !is_missing {
            return;
        }
        match &target.name {
            Some(name) => self.orders.push(Order::Fetch(source, (target.namespace.clone(), name.clone()))),
            None => self.restart(&source),
        }
    }

    /// Starts a consolidated watch on `kind`, if that has many watches which are read only by name.
    fn consolidate_if_many(&mut self, kind: &Target) {
        let cluster_wide = self.source(kind, None, None);
        // An operator that is told its namespaces keeps to them.
        let has_set_namespaces =
            !self.config.namespaces.is_empty() || self.config.filter(kind).namespaces.is_some();
        if has_set_namespaces || self.all.contains_key(&cluster_wide) {
            return;
        }
        // The watches on one kind sort together, after the one with no namespace.
        let of_kind = self
            .all
            .range(cluster_wide.clone()..)
            .take_while(|(other, _)| other.target.at(None, None) == cluster_wide.target);
        let read_by_name: Vec<_> =
            of_kind.map(|(_, watch)| &watch.cache).filter(|cache| cache.keeps != Keeps::All).collect();
        if read_by_name.len() > CONSOLIDATE_ABOVE {
            let mut watch = Watch { is_consolidated: true, ..Watch::default() };
            watch.cache.keeps = Keeps::UpTo(0);
            watch.cache.wanted = read_by_name.iter().flat_map(|cache| &cache.wanted).copied().collect();
            self.start(&cluster_wide, watch);
        }
    }

    /// Stops the watches that none of `targets` needs, and gives them.
    pub fn keep_only(&mut self, targets: BTreeSet<&Target>) -> Vec<Arc<Source>> {
        // Each watch that is in use, with the names that are read from it. A forbidden one counts too:
        // it is what sends the read on to a narrower one, and it may be allowed later.
        let mut used = BTreeMap::<Arc<Source>, BTreeSet<NameKey>>::new();
        for target in targets {
            for source in self.candidates(target).into_iter().flatten() {
                used.entry(source).or_default().extend(cache::key_of_target(target));
            }
        }
        for (source, watch) in &mut self.all {
            // No name is added here, since `need` fetches a missing object only when it first wants it.
            let still_wanted = used.get(source).map(|names| names & &watch.cache.wanted).unwrap_or_default();
            watch.cache.keep_only(still_wanted);
        }
        let unused = self
            .all
            .extract_if(.., |source, _| !used.contains_key(source) && !self.standing.contains(source));
        let stopped: Vec<_> = unused.map(|(source, _)| source).collect();
        self.orders.extend(stopped.iter().cloned().map(Order::Stop));
        stopped
    }

    /// The source of a watch that attempts read from, with the selector of the kind's filter.
    fn source(&self, kind: &Target, namespace: Option<&str>, name: Option<&str>) -> Arc<Source> {
        Arc::new(Source { target: kind.at(namespace, name), labels: self.config.filter(kind).labels.clone() })
    }

    /// For each namespace that `target` is read from, the watch that answers.
    pub fn answering(&self, target: &Target) -> Vec<Arc<Source>> {
        self.candidates(target).into_iter().filter_map(|mut candidates| candidates.pop()).collect()
    }

    /// For each namespace that `target` is read from, the watches that could answer, widest first. The
    /// last is the one that does: each one before it is passed over.
    pub fn candidates(&self, target: &Target) -> Vec<Vec<Arc<Source>>> {
        let own = target.namespace.as_deref();
        let cluster_wide = self.source(target, None, None);
        match self.config.filter(target).namespaces.as_deref() {
            // The filter asks for one watch on all namespaces.
            Some([]) => vec![self.candidates_in(own, target, Some(cluster_wide))],
            Some(allowed) => {
                let allowed: BTreeSet<_> = allowed.iter().map(String::as_str).collect();
                let read_from =
                    allowed.into_iter().filter(|namespace| own.is_none_or(|own| own == *namespace));
                read_from.map(|namespace| self.candidates_in(Some(namespace), target, None)).collect()
            }
            // A watch on the whole cluster is shared if it runs, and is not started for one namespace.
            None => {
                let running = self.all.contains_key(&cluster_wide).then_some(cluster_wide);
                vec![self.candidates_in(own, target, running)]
            }
        }
    }

    fn candidates_in(
        &self,
        namespace: Option<&str>,
        target: &Target,
        cluster_wide: Option<Arc<Source>>,
    ) -> Vec<Arc<Source>> {
        let in_namespace = self.source(target, namespace, None);
        let by_name = target.name.as_deref().map(|name| self.source(target, namespace, Some(name)));
        let mut candidates = Vec::new();
        for source in [cluster_wide, Some(in_namespace), by_name].into_iter().flatten() {
            let is_passed_over = self.all.get(&source).is_some_and(|watch| watch.is_passed_over(target));
            candidates.push(source);
            if !is_passed_over {
                break;
            }
        }
        candidates
    }
}

/// Whether the watch on `source` can have objects of this namespace. With none, any watch can.
pub(super) fn covers(source: &Source, namespace: Option<&str>) -> bool {
    match (source.target.namespace.as_deref(), namespace) {
        (Some(watched), Some(asked)) => watched == asked,
        _ => true,
    }
}

/// The standing watches on `kind`: one for each namespace, or one on the whole cluster. The kind's filter
/// replaces `namespaces`, and adds to `selector`.
fn standing_sources(
    config: &Config,
    kind: &Target,
    namespaces: &[String],
    selector: Option<&String>,
) -> Vec<Arc<Source>> {
    let filter = config.filter(kind);
    let selectors: Vec<_> = selector.into_iter().chain(&filter.labels).map(String::as_str).collect();
    let labels = Some(selectors.join(",")).filter(|labels| !labels.is_empty());
    let source = |namespace| Arc::new(Source { target: kind.at(namespace, None), labels: labels.clone() });
    let namespaces: BTreeSet<_> = filter.namespaces.as_deref().unwrap_or(namespaces).iter().collect();
    if namespaces.is_empty() {
        return vec![source(None)];
    }
    namespaces.into_iter().map(|namespace| source(Some(namespace.as_str()))).collect()
}
