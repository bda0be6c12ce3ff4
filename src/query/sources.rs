//! What a query can ask.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{Resource, Source, graph::Name};
use crate::{
    history::{Elsewhere, Findings, Terms, Wanted},
    lifecycle::{Closure, Lifecycle, State, WaitReason},
    store::{Run, Store, StoreError},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    pub store: Option<Store>,
    /// By UID.
    pub statuses: Option<Arc<BTreeMap<String, Resource>>>,
    pub archive: Option<Arc<dyn Elsewhere>>,
    /// The simulator's time. With none, it is the system's.
    pub now: Option<Timestamp>,
    /// Why the store is not being kept up to date, if it is not.
    #[cfg(feature = "server")]
    pub out_of_date: Option<String>,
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

    /// [`all`](Self::all), without the waits that are over. A lifecycle keeps its wait until its next attempt has
    /// ended, and in a recovery that can be a long time after what it waited for has come right.
    pub fn present(&self) -> Vec<Resource> {
        let mut all = Vec::from_iter(self.all());
        let awaited = HashSet::<_>::from_iter(
            all.iter().filter_map(|one| one.lifecycle.waiting_for.as_deref()).map(Name::from),
        );
        let mut is_ready = HashMap::new();
        for Resource { id, lifecycle: life } in all.iter().filter(|one| one.lifecycle.closed.is_none()) {
            if let Some(name) = awaited.get(&Name::from(&**id)) {
                is_ready.insert(*name, life.state == State::Ready && !life.deleting);
            }
        }
        let is_over = |life: &Lifecycle| {
            let Some(awaited) = life.waiting_for.as_deref() else { return false };
            let awaits_readiness =
                matches!(life.wait_reason(), Some(WaitReason::NotReady | WaitReason::NotFound));
            match is_ready.get(&Name::from(awaited)) {
                Some(is_ready) if awaits_readiness => *is_ready,
                // Of anything else, all that is known is whether it has changed.
                _ => life.is_woken_from_wait(),
            }
        };
        let over = Vec::from_iter((0..all.len()).filter(|&index| is_over(&all[index].lifecycle)));
        for index in over {
            let life = Arc::make_mut(&mut all[index].lifecycle);
            life.waiting_for = None;
            life.note = None;
        }
        all
    }

    pub fn resource(&self, uid: &str) -> Option<Resource> {
        let stored = self.store.as_ref().and_then(|store| store.resource(uid));
        stored
            .map(|(id, lifecycle)| Resource { id, lifecycle })
            .or_else(|| self.statuses.as_ref()?.get(uid).cloned())
    }

    /// All of a resource's log in the store.
    pub fn log(&self, uid: &str) -> Result<Option<Run>, StoreError> {
        let Some(store) = &self.store else { return Ok(None) };
        let Some((id, _)) = store.resource(uid) else { return Ok(None) };
        let records = store.records(uid)?;
        Ok((!records.is_empty()).then(|| Run { id, before: Arc::default(), records }))
    }

    /// An archive that cannot be read is an error only where there is nothing else to ask.
    pub fn ask_archive<T: Default>(
        &self,
        findings: &mut Findings,
        question: impl FnOnce(&dyn Elsewhere, &mut Findings) -> Result<T, String>,
    ) -> Result<T, StoreError> {
        let is_alone = self.store.is_none() && self.statuses.is_none();
        let refuse = |why: &str| Err(std::io::Error::other(why).into());
        let Some(archive) = self.archive.as_deref() else { return Ok(T::default()) };
        match question(archive, findings) {
            Ok(_) if is_alone && findings.is_empty => {
                refuse("there is no archive there: give the URL that REARM_ARCHIVE has")
            }
            Ok(answer) => Ok(answer),
            Err(why) if is_alone => refuse(&why),
            Err(why) => {
                findings.skipped.push(why);
                Ok(T::default())
            }
        }
    }

    /// Every holder of this name, deleted ones too, as each was last known.
    pub fn holders(&self, name: &str, findings: &mut Findings) -> Result<Vec<Resource>, StoreError> {
        let archived =
            self.ask_archive(findings, |archive, findings| archive.runs(Wanted::Name(name), findings))?;
        let mut runs_by_uid = BTreeMap::<_, Vec<_>>::new();
        for (store, run) in archived {
            runs_by_uid.entry(run.id.uid.clone()).or_default().push((store, run));
        }
        let mut holders = BTreeMap::new();
        for (uid, runs) in runs_by_uid {
            if let Some(last) = last_known(&runs, &findings.terms)? {
                holders.insert(uid, last.resource);
            }
        }
        // The store and the statuses are newer than the archive, so they replace what it said.
        holders.extend(self.all().filter(|one| one.id.name == name).map(|own| (own.id.uid.clone(), own)));
        Ok(holders.into_values().collect())
    }
}

/// A resource as its newest events left it.
pub(crate) struct LastKnown {
    pub resource: Resource,
    /// Where its deletion is not on record, the time by which it had gone.
    pub gone_by: Option<Timestamp>,
}

/// Replays the newest of one resource's runs, each of which comes with the id of its store. A resource that
/// no later leader found is taken for deleted.
pub(crate) fn last_known(runs: &[(String, Run)], terms: &Terms) -> Result<Option<LastKnown>, StoreError> {
    let newest = runs
        .iter()
        .map(|(_, run)| run)
        .max_by_key(|run| run.records.last().map(|last| (last.at, last.sequence)));
    let Some(run) = newest else { return Ok(None) };
    let mut lifecycle = run.replay(|_, _| ())?;
    let stores = BTreeSet::from_iter(runs.iter().map(|(store, _)| store.as_str()));
    let gone_by = terms.outlived(stores).filter(|_| lifecycle.closed.is_none());
    if gone_by.is_some() {
        Arc::make_mut(&mut lifecycle).closed = Some(Closure::Deleted);
    }
    Ok(Some(LastKnown { resource: Resource { id: run.id.clone(), lifecycle }, gone_by }))
}
