//! The resources whose objects have gone without them.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{Criteria, Page, Query};
use crate::{
    annotations::IDENTITY,
    history::{Findings, Orphan},
    lifecycle::Lifecycle,
    store::{ResourceId, StoreError},
};

/// The little that is kept of each object, since an archive can hold very many.
struct LastKnown {
    id: Arc<ResourceId>,
    /// When it was first seen, as far as that is known.
    born: Timestamp,
    at: Timestamp,
    seed: Option<String>,
    orphan: Option<Orphan>,
}

impl LastKnown {
    fn of(id: &Arc<ResourceId>, life: &Lifecycle) -> Self {
        Self {
            id: id.clone(),
            born: life.first_seen(),
            at: life.updated_at,
            seed: life.remembered(IDENTITY).map(Into::into),
            orphan: Orphan::of(id, life),
        }
    }
}

impl Query {
    /// The orphans that meet the kind, namespace, name and span of `criteria`, newest first, without
    /// those that a later object has taken back.
    ///
    /// An archive has no index of them, so all of it since [`Criteria::since`] is read. Beside a store it
    /// is asked only if that is given.
    pub fn orphans(&self, criteria: &Criteria) -> Result<Page<Orphan>, StoreError> {
        let mut by_uid = BTreeMap::<String, LastKnown>::new();
        let mut take = |id: &Arc<ResourceId>, life: &Lifecycle| {
            let is_news = by_uid.get(&id.uid).is_none_or(|known| known.at <= life.updated_at);
            if is_news && criteria.keeps_id(id) {
                by_uid.insert(id.uid.clone(), LastKnown::of(id, life));
            }
        };
        let mut findings = Findings::default();
        if self.sources.store.is_none() || criteria.since.is_some() {
            let (since, _) = criteria.span();
            self.sources
                .ask_archive(&mut findings, |archive, findings| archive.states(since, &mut take, findings))?;
        }
        self.sources.all().for_each(|one| take(&one.id, &one.lifecycle));

        // Objects of one name and seed hold one resource in turn, so only the last of them can have left it.
        let mut all = Vec::from_iter(by_uid.into_values());
        all.sort_by_key(|one| (one.born, one.at));
        let mut last_holders = BTreeMap::new();
        for LastKnown { id, seed, orphan, .. } in all {
            let seed = seed.unwrap_or_else(|| id.uid.clone());
            last_holders.insert(
                (id.group.clone(), id.kind.clone(), id.namespace.clone(), id.name.clone(), seed),
                orphan,
            );
        }
        let mut orphans = Vec::from_iter(last_holders.into_values().flatten());
        orphans.retain(|orphan| criteria.keeps_orphan(orphan));
        orphans.sort_by_key(|orphan| Reverse(orphan.since));
        let (items, next) = criteria.numbered_page(orphans);
        Ok(Page { items, next, skipped: findings.skipped })
    }
}
