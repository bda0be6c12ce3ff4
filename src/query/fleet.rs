//! Many resources at once.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use serde::{Deserialize, Serialize};

use super::{
    Criteria, Query, Resource,
    graph::{Name, Visit, walk},
    grouping::Fingerprints,
};
use crate::lifecycle::Cause;

/// How many resources a group names.
const SAMPLE: usize = 10;

/// Part of a long result.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page<T> {
    /// This page.
    pub items: Vec<T>,
    /// If more follow, what to give to [`Criteria::after`].
    pub next: Option<String>,
    /// What could not be read of the archive, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
}

/// The resources that one root cause blocks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CauseGroup {
    /// The cause, as the resource that met it first has it.
    pub cause: Cause,
    /// How many resources have it as their root cause.
    pub failing: u64,
    /// How many more wait for one of those, directly or through others.
    pub waiting: u64,
    /// Up to ten of the failing ones. [`Criteria::cause`] finds them all.
    pub resources: Vec<Resource>,
}

/// For each object, those that wait for it and have no failure of their own.
struct Waiters<'a>(HashMap<Name<'a>, Vec<Name<'a>>>);

impl<'a> Waiters<'a> {
    fn among(resources: &'a [Resource]) -> Self {
        let mut waiters = HashMap::<_, Vec<_>>::new();
        for Resource { id, lifecycle: life } in resources {
            if let Some(awaited) = life.waiting_for.as_deref()
                && life.root_cause().is_none()
                && life.closed.is_none()
            {
                waiters.entry(Name::from(awaited)).or_default().push(Name::from(&**id));
            }
        }
        Self(waiters)
    }

    /// How many wait for one of `failing`, directly or through others.
    fn behind(&self, failing: &[&'a Resource]) -> usize {
        let mut starts = Vec::from_iter(failing.iter().map(|one| Name::from(&*one.id)));
        // A deleted resource can have the name of one that exists.
        starts.sort();
        starts.dedup();
        let waiting_for = |visit: &Visit<Name<'a>>| self.0.get(&visit.node).cloned().unwrap_or_default();
        walk(starts, |name| *name, waiting_for).filter(|visit| visit.depth > 0 && !visit.is_repeat).count()
    }
}

impl CauseGroup {
    fn of(failing: &[&Resource], waiting: usize) -> Option<Self> {
        let root_causes = failing.iter().filter_map(|one| one.lifecycle.root_cause());
        Some(Self {
            cause: root_causes.min_by_key(|cause| cause.first_seen)?.clone(),
            failing: failing.len() as u64,
            waiting: waiting as u64,
            resources: failing.iter().take(SAMPLE).copied().cloned().collect(),
        })
    }
}

impl Query {
    /// The resources that meet `criteria`, in order of UID. The archive is asked only for a name
    /// [with its deleted holders](Criteria::with_deleted).
    pub fn resources(&self, criteria: &Criteria) -> Page<Resource> {
        let (all, skipped) = self.select(criteria);
        let later =
            all.into_iter().filter(|found| criteria.after.as_ref().is_none_or(|uid| found.id.uid > *uid));
        let (items, next) = criteria.page(later, |last| last.id.uid.clone());
        Page { items, next, skipped }
    }

    /// The current root causes of the resources that meet `criteria`, the widest first.
    pub fn causes(&self, criteria: &Criteria) -> Page<CauseGroup> {
        // Waiters and fingerprints are taken from the whole fleet, so that a filter changes no count and no grouping.
        let is_troubled =
            |one: &Resource| one.lifecycle.root_cause().is_some() || one.lifecycle.waiting_for.is_some();
        let troubled: Vec<_> = self.sources.present().into_iter().filter(is_troubled).collect();
        let waiters = Waiters::among(&troubled);
        let fingerprints =
            Fingerprints::of(troubled.iter().filter_map(|one| Some((&*one.id, one.lifecycle.root_cause()?))));

        let (selected, _) = self.select(criteria);
        let mut by_cause = BTreeMap::<&str, Vec<&Resource>>::new();
        for resource in &selected {
            if let Some(root) = resource.lifecycle.root_cause() {
                by_cause.entry(fingerprints.shared(&resource.id, root)).or_default().push(resource);
            }
        }
        let mut groups = Vec::from_iter(
            by_cause.values().filter_map(|failing| CauseGroup::of(failing, waiters.behind(failing))),
        );
        groups.sort_by_key(|group| Reverse(group.failing + group.waiting));
        let (items, next) = criteria.numbered_page(groups);
        Page { items, next, skipped: Vec::new() }
    }
}
