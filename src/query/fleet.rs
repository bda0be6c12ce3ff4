//! Many resources at once.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{Criteria, Query, Resource, grouping::Fingerprints};
use crate::{lifecycle::Cause, store::ResourceId};

/// How many resources a group names.
const SAMPLE: usize = 10;

type Members<'a> = Vec<(&'a Cause, &'a Resource)>;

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
        let troubled: Vec<_> = self
            .sources
            .all()
            .filter(|Resource { lifecycle: life, .. }| {
                life.root_cause().is_some() || life.waiting_for.is_some()
            })
            .collect();
        let mut waiters = BTreeMap::<_, Vec<&ResourceId>>::new();
        for Resource { id, lifecycle } in troubled.iter().filter(|found| found.lifecycle.closed.is_none()) {
            if let (Some(on), None) = (&lifecycle.waiting_for, lifecycle.root_cause()) {
                waiters
                    .entry((on.kind.as_str(), on.namespace.as_deref(), on.name.as_deref()))
                    .or_default()
                    .push(id);
            }
        }

        let (kept, _) = self.select(criteria);
        let fingerprints = Fingerprints::of(
            troubled.iter().filter_map(|found| Some((&*found.id, found.lifecycle.root_cause()?))),
        );
        let mut groups = BTreeMap::<&str, Members<'_>>::new();
        for found in &kept {
            if let Some(root) = found.lifecycle.root_cause() {
                groups.entry(fingerprints.shared(&found.id, root)).or_default().push((root, found));
            }
        }
        let mut ranked = Vec::new();
        for members in groups.into_values() {
            let (mut count, mut reached) = (0, Vec::from_iter(members.iter().map(|&(_, found)| &*found.id)));
            while let Some(id) = reached.pop() {
                let key = (id.kind.as_str(), id.namespace.as_deref(), Some(id.name.as_str()));
                let more = waiters.remove(&key).unwrap_or_default();
                count += more.len();
                reached.extend(more);
            }
            ranked.push((count, members));
        }
        ranked.sort_by_key(|(waiting, members)| Reverse(waiting + members.len()));

        let (page, next) = criteria.numbered_page(ranked);
        let group = |(waiting, members): (usize, Members<'_>)| {
            Some(CauseGroup {
                cause: members.iter().map(|(cause, _)| *cause).min_by_key(|cause| cause.first_seen)?.clone(),
                failing: members.len() as u64,
                waiting: waiting as u64,
                resources: members.iter().take(SAMPLE).map(|(_, found)| Resource::clone(found)).collect(),
            })
        };
        Page { items: page.into_iter().filter_map(group).collect(), next, skipped: Vec::new() }
    }
}
