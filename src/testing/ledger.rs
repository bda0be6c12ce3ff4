//! What the recorder sees the operator do. The rules judge by this, and not by the engine's state.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use super::{hazard::Hazard, log_tap::LogTap};
use crate::{
    engine::ClusterEvent,
    lifecycle::{Lifecycle, Target},
    store::{ResourceId, Store},
};

/// The most writes to one object at one instant. It is far more than an attempt that remembers a value at
/// each of its steps makes.
const MAX_WRITES_AT_ONCE: u32 = 1000;

/// One run of the author's code.
pub(super) struct Attempted {
    pub id: Arc<ResourceId>,
    pub at: Timestamp,
    /// The id of the store of the operator that ran it.
    pub store: String,
    /// The spec that it worked on. None for a cleanup.
    pub spec: Option<Value>,
    /// How often the cluster had been restored.
    pub restores: u64,
}

/// An attempt that has not ended.
pub(super) struct Running {
    pub id: Arc<ResourceId>,
    /// The store of the operator that runs it.
    pub store: Store,
}

/// Whether a call changes the cloud.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
    /// A fake that is not built on the model does not say.
    Unknown,
    /// A request of the reconciler's own client to the cluster, and so no call to the cloud.
    ClusterRead,
    ClusterWrite,
}

impl Access {
    pub fn is_to_cloud(self) -> bool {
        !matches!(self, Self::ClusterRead | Self::ClusterWrite)
    }

    pub fn is_read(self) -> bool {
        matches!(self, Self::Read | Self::ClusterRead)
    }
}

/// One call to the cloud, or through the reconciler's own client.
#[derive(Clone)]
pub(super) struct Call {
    pub at: Timestamp,
    /// The object whose attempt made the call, if that is known.
    pub by: Option<Arc<ResourceId>>,
    pub access: Access,
    /// The request, in words.
    pub what: String,
    /// The cloud's answer in words, even if the caller never got it.
    pub answer: String,
    pub struck: Option<Hazard>,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// Each object's attempts, by UID, oldest first.
    pub attempts: BTreeMap<String, Vec<Attempted>>,
    pub running: Vec<Running>,
    pub calls: Vec<Call>,
    /// How often each hazard has struck.
    pub struck: BTreeMap<Hazard, u64>,
    /// The Kubernetes Events, by key. A repeat takes the place of the one before.
    pub cluster_events: BTreeMap<u64, ClusterEvent>,
    /// None unless a scenario searches what attempts log.
    pub log_tap: Option<LogTap>,
    /// How many status writes were sent, failed ones too.
    pub status_writes: u64,
    /// How many applies of children were sent.
    pub child_writes: u64,
    /// How many patches and applies the cluster has accepted.
    pub accepted_writes: u32,
    /// The UIDs that a second operator has worked on.
    pub shared: BTreeSet<String>,
    /// The finalizers that the operator has added, by UID.
    pub finalizers: BTreeMap<String, BTreeSet<String>>,
    /// An object whose finalizer the operator removed with no cleanup before it.
    pub released_without_cleanup: Option<String>,
    /// An object whose attempt began before its start was on disk.
    pub started_before_commit: Option<String>,
    /// A child that was applied with no action on disk.
    pub applied_without_action: Option<String>,
    /// An object that was written without end.
    pub written_without_end: Option<String>,
    last_write_at: Timestamp,
    /// How often each object was written at `last_write_at`.
    writes_at_once: BTreeMap<Target, u32>,
}

impl Attempted {
    pub fn is_cleanup(&self) -> bool {
        self.spec.is_none()
    }
}

impl Ledger {
    pub fn count(&mut self, hazard: Hazard) {
        *self.struck.entry(hazard).or_default() += 1;
    }

    pub fn record_call(&mut self, call: Call) {
        if let Some(hazard) = &call.struck {
            self.count(hazard.clone());
        }
        self.calls.push(call);
    }

    /// Counts a write that is sent, to notice a loop of them in which no time passes.
    pub fn record_write(&mut self, target: &Target, now: Timestamp) {
        if self.last_write_at != now {
            self.last_write_at = now;
            self.writes_at_once.clear();
        }
        let count = self.writes_at_once.entry(target.clone()).or_default();
        *count += 1;
        if *count > MAX_WRITES_AT_ONCE {
            self.written_without_end = Some(target.to_string());
        }
    }

    /// This stays true when time passes, or the loop would begin again at each retry.
    pub fn is_written_without_end(&self, target: &Target) -> bool {
        self.written_without_end.as_ref().is_some_and(|name| *name == target.to_string())
    }

    /// The object of the running attempt, if there is just one.
    pub fn only_running(&self) -> Option<Arc<ResourceId>> {
        match &self.running[..] {
            [only] => Some(only.id.clone()),
            _ => None,
        }
    }

    /// The place of an attempt in `running`.
    fn find_running(&self, attempt: &Arc<ResourceId>) -> Option<usize> {
        // Two operators can run attempts on one object, and each has its own copy of the id.
        self.running.iter().position(|running| Arc::ptr_eq(&running.id, attempt))
    }

    pub fn attempt_ended(&mut self, attempt: &Arc<ResourceId>) {
        if let Some(index) = self.find_running(attempt) {
            self.running.remove(index);
        }
    }

    /// Whether the log of this attempt's object has, on disk, an action whose call is under way.
    pub fn has_action_on_disk(&self, attempt: &Arc<ResourceId>) -> bool {
        let Some(index) = self.find_running(attempt) else { return false };
        let store = &self.running[index].store;
        if !store.is_behind() {
            return store.lifecycle(&attempt.uid).is_some_and(|life| life.is_calling());
        }
        // The lifecycle in memory is ahead of the disk, so only a replay tells what a crash would leave.
        let Ok(records) = store.records(&attempt.uid) else { return false };
        Lifecycle::replay(&records).is_ok_and(|life| life.is_calling())
    }

    pub fn last_attempt(&self, uid: &str) -> Option<&Attempted> {
        self.attempts.get(uid)?.last()
    }

    pub fn record_added_finalizers(&mut self, before: &DynamicObject, after: &DynamicObject) {
        let added = after.finalizers().iter().filter(|name| !before.finalizers().contains(name));
        self.finalizers.entry(before.uid().unwrap_or_default()).or_default().extend(added.cloned());
    }

    /// Whether a write has removed the operator's finalizer from an object that it reconciles.
    pub fn is_release(&self, before: &DynamicObject, after: &DynamicObject) -> bool {
        // The operator also puts finalizers on the Secrets that it protects, and those have no generation.
        let is_reconciled = self.attempts.contains_key(&before.uid().unwrap_or_default())
            || before.metadata.generation.is_some();
        is_reconciled && after.finalizers().len() < before.finalizers().len()
    }

    /// Notes an object that has lost its finalizer, unless its last attempt was a cleanup.
    pub fn check_cleanup_ran(&mut self, object: &DynamicObject) {
        let uid = object.uid().unwrap_or_default();
        let has_run = self.last_attempt(&uid).is_some_and(Attempted::is_cleanup);
        // With two operators, the last attempt need not be that of the one which removed the finalizer.
        if !has_run && !self.shared.contains(&uid) {
            self.released_without_cleanup = Some(object.name_any());
        }
    }
}
