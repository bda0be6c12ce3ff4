//! What the recorder sees the operator do. The rules judge by this, and not by the engine's state.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use super::hazard::Hazard;
use crate::{
    engine::ClusterEvent,
    lifecycle::{Lifecycle, Target},
    store::{ResourceId, Store},
};

/// Far more than an attempt that remembers a value at each of its steps makes.
const MAX_WRITES_AT_ONCE: u32 = 1000;

/// One run of the author's code.
pub(super) struct Attempted {
    pub id: Arc<ResourceId>,
    pub at: Timestamp,
    pub store: String,
    /// None for a cleanup.
    pub spec: Option<Value>,
    /// How often the cluster had been restored.
    pub restores: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
    /// A fake that is not built on the model does not say.
    Unknown,
}

/// One call to the cloud.
#[derive(Clone)]
pub(super) struct Call {
    pub at: Timestamp,
    pub by: Option<Arc<ResourceId>>,
    pub access: Access,
    pub what: String,
    pub answer: String,
    pub struck: Option<Hazard>,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// By UID.
    pub attempts: BTreeMap<String, Vec<Attempted>>,
    /// With the store of the operator that runs each.
    pub running: Vec<(Arc<ResourceId>, Store)>,
    pub calls: Vec<Call>,
    pub struck: BTreeMap<Hazard, u64>,
    pub cluster_events: BTreeMap<u64, ClusterEvent>,
    pub status_writes: u64,
    pub applies: u64,
    /// Of any kind, that the cluster has taken.
    pub writes: u32,
    /// The UIDs that a second operator has worked on.
    pub shared: BTreeSet<String>,
    /// The finalizers that the operator has added, by UID.
    pub finalizers: BTreeMap<String, BTreeSet<String>>,
    /// An object whose finalizer the operator removed with no cleanup before it.
    pub uncleaned: Option<String>,
    /// A resource whose attempt began before its start was on disk.
    pub hasty: Option<String>,
    /// A child that was applied with no action on disk.
    pub unrecorded: Option<String>,
    /// An object that was written without end.
    pub endless: Option<String>,
    /// The moment of the last write, and how often each object was written in it.
    writes_at_once: (Timestamp, BTreeMap<Target, u32>),
}

impl Ledger {
    pub fn count(&mut self, hazard: Hazard) {
        *self.struck.entry(hazard).or_default() += 1;
    }

    pub fn called(&mut self, call: Call) {
        call.struck.iter().for_each(|hazard| self.count(hazard.clone()));
        self.calls.push(call);
    }

    /// Counts a write.
    pub fn is_writing_without_end(&mut self, target: &Target, now: Timestamp) -> bool {
        if self.writes_at_once.0 != now {
            self.writes_at_once = (now, BTreeMap::new());
        }
        let count = self.writes_at_once.1.entry(target.clone()).or_default();
        *count += 1;
        if *count > MAX_WRITES_AT_ONCE {
            self.endless = Some(target.to_string());
        }
        // For good, or the loop would begin again at each retry.
        self.endless.as_ref().is_some_and(|endless| *endless == target.to_string())
    }

    pub fn only_running(&self) -> Option<Arc<ResourceId>> {
        self.running.first().filter(|_| self.running.len() == 1).map(|(id, _)| id.clone())
    }

    /// Whether the log of this attempt's object has, on disk, an action whose call is under way.
    pub fn has_action_on_disk(&self, attempt: &Arc<ResourceId>) -> bool {
        // Two operators can run attempts on one object, and each has its own copy of the id.
        let Some((_, disk)) = self.running.iter().find(|(id, _)| Arc::ptr_eq(id, attempt)) else {
            return false;
        };
        let on_disk = match disk.is_behind() {
            true => {
                disk.records(&attempt.uid).ok().and_then(|all| Lifecycle::replay(&all).ok()).map(Arc::new)
            }
            false => disk.lifecycle(&attempt.uid),
        };
        on_disk.is_some_and(|life| life.is_calling())
    }

    pub fn last_attempt(&self, uid: &str) -> Option<&Attempted> {
        self.attempts.get(uid)?.last()
    }

    /// Whether the operator has removed its finalizer. `needs_no_cleanup` says that it may do so at once.
    pub fn finalizers_written(
        &mut self,
        before: &DynamicObject,
        after: &DynamicObject,
        needs_no_cleanup: bool,
    ) -> bool {
        let uid = before.uid().unwrap_or_default();
        let added = after.finalizers().iter().filter(|name| !before.finalizers().contains(name));
        self.finalizers.entry(uid.clone()).or_default().extend(added.cloned());
        let is_operators = self.attempts.contains_key(&uid) || before.metadata.generation.is_some();
        if after.finalizers().len() >= before.finalizers().len() || !is_operators {
            return false;
        }
        // With two operators, the last attempt need not be that of the one which has let it go.
        let is_excused = needs_no_cleanup || self.shared.contains(&uid);
        if !is_excused && self.last_attempt(&uid).is_none_or(|last| last.spec.is_some()) {
            self.uncleaned = Some(before.name_any());
        }
        true
    }
}
