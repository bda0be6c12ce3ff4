//! What an onlooker sees the operator do. The rules judge by this, and not by the engine's state.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use crate::{annotations::DELETION_POLICY, engine::Notice};

/// One run of the author's code.
pub(super) struct Call {
    pub at: Timestamp,
    pub store: String,
    /// None for a cleanup.
    pub spec: Option<Value>,
    /// How often the cluster had been restored.
    pub restores: u64,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// By UID.
    pub calls: BTreeMap<String, Vec<Call>>,
    pub notices: BTreeMap<u64, Notice>,
    pub status_writes: u64,
    /// The UIDs that a second operator has worked on.
    pub shared: BTreeSet<String>,
    /// The finalizers that the operator has added, by UID.
    pub finalizers: BTreeMap<String, BTreeSet<String>>,
    /// An object whose finalizer the operator removed with no cleanup before it.
    pub uncleaned: Option<String>,
    /// A resource whose attempt began before its start was on disk.
    pub hasty: Option<String>,
}

impl Ledger {
    pub fn finalizers_written(&mut self, before: &DynamicObject, after: &DynamicObject) {
        let uid = before.uid().unwrap_or_default();
        let added = after.finalizers().iter().filter(|name| !before.finalizers().contains(name));
        self.finalizers.entry(uid.clone()).or_default().extend(added.cloned());
        let has_cleaned =
            self.calls.get(&uid).and_then(|calls| calls.last()).is_some_and(|call| call.spec.is_none());
        let is_excused = before.annotations().contains_key(DELETION_POLICY) || self.shared.contains(&uid);
        if after.finalizers().len() < before.finalizers().len() && !has_cleaned && !is_excused {
            self.uncleaned = Some(before.name_any());
        }
    }
}
