//! What an onlooker sees the operator do. The rules judge by this, and not by the engine's state.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use crate::{
    annotations::{ADOPT, ADOPTED, DELETION_POLICY},
    engine::Notice,
    store::ResourceId,
};

/// One run of the author's code.
pub(super) struct Call {
    pub at: Timestamp,
    pub store: String,
    /// None for a cleanup.
    pub spec: Option<Value>,
    /// How often the cluster had been restored.
    pub restores: u64,
}

/// The object whose attempt made a call, by the first UID of those that it was restored from.
pub(super) type Lineage = String;

/// Who makes a call, as an onlooker sees it.
pub(super) struct Caller {
    pub name: String,
    pub uid: String,
    pub lineage: Lineage,
    /// The id that anyone has last asked it to adopt.
    pub adopts: Option<String>,
    /// A second operator has worked on it.
    pub is_shared: bool,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// By UID.
    pub calls: BTreeMap<String, Vec<Call>>,
    pub notices: BTreeMap<u64, Notice>,
    pub status_writes: u64,
    pub applies: u64,
    /// The UIDs that a second operator has worked on.
    pub shared: BTreeSet<String>,
    /// The finalizers that the operator has added, by UID.
    pub finalizers: BTreeMap<String, BTreeSet<String>>,
    /// An object whose finalizer the operator removed with no cleanup before it.
    pub uncleaned: Option<String>,
    /// A resource whose attempt began before its start was on disk.
    pub hasty: Option<String>,
    /// By UID, for an object that was restored from a backup.
    pub lineages: BTreeMap<String, Lineage>,
    /// By UID, the id that someone has asked it to adopt, which a backup's annotation is not.
    adoptions: BTreeMap<String, String>,
}

impl Ledger {
    pub fn lineage(&self, uid: &str) -> Lineage {
        self.lineages.get(uid).map_or(uid, String::as_str).into()
    }

    pub fn caller(&self, id: &ResourceId) -> Caller {
        Caller {
            name: id.to_string(),
            uid: id.uid.clone(),
            lineage: self.lineage(&id.uid),
            adopts: self.adoptions.get(&id.uid).cloned(),
            is_shared: self.shared.iter().any(|uid| self.lineage(uid) == self.lineage(&id.uid)),
        }
    }

    /// An attempt on it begins.
    pub fn note_adoption(&mut self, object: &DynamicObject) {
        let [asked, echo] = [ADOPT, ADOPTED].map(|key| object.annotations().get(key).map(|id| id.trim()));
        if let Some(id) = asked.filter(|_| asked != echo) {
            self.adoptions.insert(object.uid().unwrap_or_default(), id.into());
        }
    }

    /// Gives the object, if the operator has let it go as cleaned up.
    pub fn finalizers_written(&mut self, before: &DynamicObject, after: &DynamicObject) -> Option<Caller> {
        let uid = before.uid().unwrap_or_default();
        let added = after.finalizers().iter().filter(|name| !before.finalizers().contains(name));
        self.finalizers.entry(uid.clone()).or_default().extend(added.cloned());
        let has_cleaned =
            self.calls.get(&uid).and_then(|calls| calls.last()).is_some_and(|call| call.spec.is_none());
        let is_excused = before.annotations().contains_key(DELETION_POLICY) || self.shared.contains(&uid);
        let is_operators = self.calls.contains_key(&uid) || before.metadata.generation.is_some();
        if after.finalizers().len() >= before.finalizers().len() || is_excused || !is_operators {
            return None;
        }
        if !has_cleaned {
            self.uncleaned = Some(before.name_any());
        }
        let kind = before.types.as_ref().map_or("", |types| &types.kind);
        let id = ResourceId::new("", kind, before.namespace().as_deref(), &before.name_any(), &uid);
        Some(self.caller(&id))
    }
}
