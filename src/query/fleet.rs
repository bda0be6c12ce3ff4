//! Many resources at once.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Criteria, Query, body};
use crate::{
    lifecycle::{Cause, Lifecycle},
    store::ResourceId,
};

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
}

/// A resource as it stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resource {
    /// Which one.
    #[serde(flatten)]
    pub id: Arc<ResourceId>,
    /// Its state and causes.
    #[serde(with = "body")]
    pub lifecycle: Arc<Lifecycle>,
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
    pub(super) fn all(&self) -> impl Iterator<Item = Resource> {
        self.store.resources().map(|(id, lifecycle)| Resource { id, lifecycle })
    }

    pub(super) fn resource(&self, uid: &str) -> Option<Resource> {
        self.store.resource(uid).map(|(id, lifecycle)| Resource { id, lifecycle })
    }

    /// The resources that meet `criteria`, in order of UID.
    pub fn resources(&self, criteria: &Criteria) -> Page<Resource> {
        let later = self.all().filter(|found| criteria.after.as_ref().is_none_or(|uid| found.id.uid > *uid));
        let kept = later.filter(|found| criteria.keeps_resource(&found.id, &found.lifecycle));
        let (items, next) = criteria.page(kept, |last| last.id.uid.clone());
        Page { items, next }
    }

    /// The current root causes of the resources that meet `criteria`, the widest first.
    pub fn causes(&self, criteria: &Criteria) -> Page<CauseGroup> {
        let troubled: Vec<_> = self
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

        let mut groups = BTreeMap::<&str, Members<'_>>::new();
        for found in troubled.iter().filter(|found| criteria.keeps_resource(&found.id, &found.lifecycle)) {
            if let Some(root) = found.lifecycle.root_cause() {
                groups.entry(&root.fingerprint).or_default().push((root, found));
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

        let later = (1..).zip(ranked).filter(|(place, _)| Some(*place) > criteria.after_number());
        let (page, next) = criteria.page(later, |(place, _)| place.to_string());
        let group = |(_, (waiting, members)): (u64, (usize, Members<'_>))| {
            Some(CauseGroup {
                cause: members.iter().map(|(cause, _)| *cause).min_by_key(|cause| cause.first_seen)?.clone(),
                failing: members.len() as u64,
                waiting: waiting as u64,
                resources: members.iter().take(SAMPLE).map(|(_, found)| Resource::clone(found)).collect(),
            })
        };
        Page { items: page.into_iter().filter_map(group).collect(), next }
    }
}
