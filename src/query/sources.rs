//! What a query can ask.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{Resource, Source};
use crate::{
    history::{Elsewhere, Findings, Terms, Wanted},
    lifecycle::Closure,
    store::{Run, Store, StoreError},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    pub store: Option<Store>,
    /// By UID.
    pub statuses: Option<Arc<BTreeMap<String, Resource>>>,
    pub archive: Option<Arc<dyn Elsewhere>>,
    pub now: Option<Timestamp>,
}

impl Sources {
    pub fn now(&self) -> Timestamp {
        self.now.unwrap_or_else(Timestamp::now)
    }

    /// Whether they know how things stand now, and not only up to their last event.
    pub fn are_live(&self) -> bool {
        self.statuses.is_some() || self.store.as_ref().is_some_and(|store| !store.is_copy())
    }

    pub fn names(&self) -> Vec<Source> {
        let all = [
            (self.statuses.is_some(), Source::Status),
            (self.store.is_some(), Source::Store),
            (self.archive.is_some(), Source::Archive),
        ];
        all.into_iter().filter_map(|(is_asked, source)| is_asked.then_some(source)).collect()
    }

    /// In order of UID. The archive lists none.
    pub fn all(&self) -> impl Iterator<Item = Resource> {
        let stored =
            self.store.iter().flat_map(Store::resources).map(|(id, lifecycle)| Resource { id, lifecycle });
        stored.chain(self.statuses.iter().flat_map(|all| all.values().cloned()))
    }

    pub fn resource(&self, uid: &str) -> Option<Resource> {
        let stored = self.store.as_ref().and_then(|store| store.resource(uid));
        stored
            .map(|(id, lifecycle)| Resource { id, lifecycle })
            .or_else(|| self.statuses.as_ref()?.get(uid).cloned())
    }

    /// All of a resource's log in the store.
    pub fn log(&self, uid: &str) -> Result<Option<Run>, StoreError> {
        let Some((store, (id, _))) =
            self.store.as_ref().and_then(|store| Some((store, store.resource(uid)?)))
        else {
            return Ok(None);
        };
        Ok(Some(Run { id, before: Arc::default(), records: store.records(uid)? })
            .filter(|run| !run.records.is_empty()))
    }

    /// An archive that cannot be read is an error only where there is nothing else to ask.
    pub fn ask_archive<T: Default>(
        &self,
        findings: &mut Findings,
        question: impl FnOnce(&dyn Elsewhere, &mut Findings) -> Result<T, String>,
    ) -> Result<T, StoreError> {
        let is_alone = self.store.is_none() && self.statuses.is_none();
        let refuse = |why: &str| Err(std::io::Error::other(why).into());
        match self.archive.as_deref().map(|archive| question(archive, findings)).transpose() {
            Ok(_) if is_alone && findings.is_empty => {
                refuse("there is no archive there: give the URL that REARM_ARCHIVE has")
            }
            Ok(answer) => Ok(answer.unwrap_or_default()),
            Err(why) if is_alone => refuse(&why),
            Err(why) => {
                findings.skipped.push(why);
                Ok(T::default())
            }
        }
    }

    /// Every holder of this name, deleted ones too, as each was last known.
    pub fn holders(&self, name: &str, findings: &mut Findings) -> Result<Vec<Resource>, StoreError> {
        let mut runs = BTreeMap::<_, Vec<_>>::new();
        for (store, run) in
            self.ask_archive(findings, |archive, findings| archive.runs(Wanted::Name(name), findings))?
        {
            runs.entry(run.id.uid.clone()).or_default().push((store, run));
        }
        let mut holders = BTreeMap::new();
        for (uid, runs) in runs {
            holders.extend(last_known(&runs, &findings.terms)?.map(|(holder, _)| (uid, holder)));
        }
        holders.extend(self.all().filter(|one| one.id.name == name).map(|own| (own.id.uid.clone(), own)));
        Ok(holders.into_values().collect())
    }
}

/// As the latest of its runs left it. One that no later leader found is taken for deleted, and comes
/// with the time by which it had gone.
pub(crate) fn last_known(
    runs: &[(String, Run)],
    terms: &Terms,
) -> Result<Option<(Resource, Option<Timestamp>)>, StoreError> {
    let Some((_, run)) =
        runs.iter().max_by_key(|(_, run)| run.records.last().map(|last| (last.at, last.sequence)))
    else {
        return Ok(None);
    };
    let mut lifecycle = run.replay(|_, _| ())?;
    let stores = BTreeSet::from_iter(runs.iter().map(|(store, _)| store.as_str()));
    let gone_by = terms.outlived(stores).filter(|_| lifecycle.closed.is_none());
    if gone_by.is_some() {
        Arc::make_mut(&mut lifecycle).closed = Some(Closure::Deleted);
    }
    Ok(Some((Resource { id: run.id.clone(), lifecycle }, gone_by)))
}
