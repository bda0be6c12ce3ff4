//! A cluster in memory: versions, generations, the status subresource, finalizers, watches and
//! garbage collection in the background. It has no schemas and no admission.

use std::collections::{BTreeMap, BTreeSet};

use http::{HeaderMap, StatusCode};
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::{Object, feeds::Feeds};
use crate::{
    annotations::{DELETION_POLICY, MANAGEMENT, UNREADABLE},
    engine::{Clock, Part, Source, WatchEvent},
    failure::Failure,
    lifecycle::Target,
    status::patch::{Fields, fields, merge_patch},
    text::digest,
};

/// Kinds that have no generation.
const PLAIN: [&str; 3] = ["ConfigMap", "Secret", "ServiceAccount"];

/// A plural, an API version, a namespace and a name.
type Key = (String, String, Option<String>, String);

/// An HTTP status, a reason and a message.
pub(super) struct Refusal(pub u16, pub &'static str, pub String);

pub(super) struct Objects {
    pub stored: BTreeMap<Key, DynamicObject>,
    applied: BTreeMap<Key, Fields>,
    pub version: u64,
    pub feeds: Feeds,
    /// The plurals whose CRD is being deleted. Each is installed again once its last object has gone.
    uninstalled: BTreeSet<String>,
    snapshot: (BTreeMap<Key, DynamicObject>, u64, BTreeSet<String>),
    pub restores: u64,
    /// The UIDs of what has been deleted. An owner that never existed here collects nothing.
    gone: BTreeSet<String>,
    /// The UIDs of what a backup has replaced. A backup brings an object's children too.
    replaced: BTreeSet<String>,
    seed: u64,
    clock: Clock,
}

fn key(target: &Target) -> Key {
    (
        target.plural.clone(),
        target.api_version.clone(),
        target.namespace.clone(),
        target.name.clone().unwrap_or_default(),
    )
}

fn with_targets(all: &BTreeMap<Key, DynamicObject>) -> impl Iterator<Item = (Target, &DynamicObject)> {
    all.iter().map(|((plural, api_version, namespace, name), object)| {
        let kind = object.types.as_ref().map(|types| types.kind.clone()).unwrap_or_default();
        let kind =
            Target { plural: plural.clone(), api_version: api_version.clone(), kind, ..Target::default() };
        (kind.at(namespace.as_deref(), Some(name)), object)
    })
}

/// Equality and existence, which is what selectors in operators mostly are.
fn selects(labels: Option<&str>, object: &DynamicObject) -> bool {
    let has = |key: &str, value: &str| object.labels().get(key.trim()).is_some_and(|own| own == value.trim());
    labels.unwrap_or_default().split(',').map(str::trim).filter(|term| !term.is_empty()).all(|term| {
        match (term.split_once("!="), term.split_once('='), term.strip_prefix('!')) {
            (Some((key, value)), ..) => !has(key, value),
            (_, Some((key, value)), _) => has(key, value.trim_start_matches('=')),
            (.., Some(key)) => !object.labels().contains_key(key),
            _ => object.labels().contains_key(term),
        }
    })
}

fn covers(source: &Source, key: &Key, object: &DynamicObject) -> bool {
    let target = &source.target;
    (&target.plural, &target.api_version) == (&key.0, &key.1)
        && (target.namespace.is_none() || target.namespace == key.2)
        && selects(source.labels.as_deref(), object)
}

fn without_status(object: &DynamicObject) -> DynamicObject {
    let rest = object.data.as_object().into_iter().flatten().filter(|(key, _)| *key != "status");
    let data = rest.map(|(key, value)| (key, value.clone())).collect();
    DynamicObject { types: object.types.clone(), metadata: object.metadata.clone(), data }
}

impl Refusal {
    fn malformed(why: impl ToString) -> Self {
        Self(400, "BadRequest", why.to_string())
    }

    pub fn not_found(target: &Target) -> Self {
        Self(
            404,
            "NotFound",
            format!("{} {:?} not found", target.plural, target.name.as_deref().unwrap_or_default()),
        )
    }

    pub fn body(&self) -> Value {
        json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": self.0, "reason": self.1, "message": self.2})
    }

    pub fn failure(self) -> Failure {
        let mut failure = Failure::from_reply(
            StatusCode::from_u16(self.0).unwrap_or_default(),
            &HeaderMap::new(),
            self.body().to_string(),
        );
        failure.0.from_api_server = true;
        failure
    }
}

impl Objects {
    pub fn new(seed: u64, clock: Clock) -> Self {
        Self {
            stored: BTreeMap::new(),
            applied: BTreeMap::new(),
            version: 0,
            feeds: Feeds::default(),
            uninstalled: BTreeSet::new(),
            snapshot: Default::default(),
            restores: 0,
            gone: BTreeSet::new(),
            replaced: BTreeSet::new(),
            seed,
            clock,
        }
    }

    pub fn get(&self, target: &Target) -> Option<&DynamicObject> {
        self.stored.get(&key(target))
    }

    pub fn list(&self, source: &Source) -> Vec<DynamicObject> {
        self.stored
            .iter()
            .filter(|(key, object)| covers(source, key, object))
            .map(|(_, object)| object.clone())
            .collect()
    }

    /// Puts in an object of another cluster as it is, with its UID and its version.
    #[cfg(test)]
    pub fn load(&mut self, target: &Target, object: DynamicObject) {
        self.version = self.version.max(object.resource_version().unwrap().parse().unwrap());
        self.stored.insert(key(target), object);
    }

    /// Creates the object, or puts one part of `new` in the place of that part of it.
    pub fn put(&mut self, target: &Target, part: Part, new: Value) -> Result<DynamicObject, Refusal> {
        self.replace(target, part, serde_json::from_value(new).map_err(Refusal::malformed)?)
    }

    fn replace(
        &mut self,
        target: &Target,
        part: Part,
        mut new: DynamicObject,
    ) -> Result<DynamicObject, Refusal> {
        let old = self.get(target);
        if old.is_none() && self.is_uninstalled(target) {
            let message = "create not allowed while custom resource definition is terminating";
            return Err(Refusal(405, "MethodNotAllowed", message.into()));
        }
        let stale = |own: &Option<String>, given: &Option<String>| given.is_some() && given != own;
        if old.is_some_and(|old| {
            stale(&old.metadata.resource_version, &new.metadata.resource_version)
                || stale(&old.metadata.uid, &new.metadata.uid)
        }) {
            return Err(Refusal(409, "Conflict", "the object has been modified; please try again".into()));
        }
        let status = new.data.as_object_mut().and_then(|data| data.remove("status"));
        let (mut next, status) = match (part, old.map(without_status)) {
            (Part::Status, Some(base)) => (base, status),
            (Part::Status, None) => return Err(Refusal::not_found(target)),
            (Part::Metadata, base) => (
                self.with_system_fields(target, base, new),
                old.and_then(|old| old.data.get("status").cloned()),
            ),
        };
        if let (Some(data), Some(status)) =
            (next.data.as_object_mut(), status.filter(|status| !status.is_null()))
        {
            data.insert("status".into(), status);
        }
        Ok(self.commit(target, next))
    }

    /// As a person's apply: labels and annotations are merged, and a status is written too.
    pub fn upsert(&mut self, Object { target, json }: &Object) {
        let (mut json, mut metadata) =
            (json.clone(), self.get(target).map_or(json!({}), |old| json!(old.metadata)));
        json_patch::merge(&mut metadata, &json["metadata"]);
        metadata["resourceVersion"].take();
        json["metadata"] = metadata;
        for part in [Part::Metadata, Part::Status] {
            if part == Part::Metadata || json["status"].is_object() {
                self.put(target, part, json.clone()).ok();
            }
        }
    }

    fn with_system_fields(
        &self,
        target: &Target,
        old: Option<DynamicObject>,
        mut new: DynamicObject,
    ) -> DynamicObject {
        let is_plain = new.types.as_ref().is_some_and(|types| PLAIN.contains(&types.kind.as_str()));
        let changed = old.as_ref().is_none_or(|old| old.data != new.data);
        let old = old.map(|old| old.metadata).unwrap_or_default();
        let meta = &mut new.metadata;
        (meta.name, meta.namespace) = (target.name.clone(), target.namespace.clone());
        meta.uid = old.uid.or_else(|| {
            Some(format!(
                "{:016x}",
                digest([self.seed ^ (self.restores << 32), self.version].map(u64::to_be_bytes))
            ))
        });
        meta.generation = (!is_plain).then(|| old.generation.unwrap_or(0) + i64::from(changed));
        meta.creation_timestamp = old.creation_timestamp.or(Some(self.clock.now().into()));
        (meta.deletion_timestamp, meta.resource_version) = (old.deletion_timestamp, old.resource_version);
        new
    }

    pub fn patch(&mut self, target: &Target, part: Part, patch: &Value) -> Result<DynamicObject, Refusal> {
        let mut new = self.get(target).ok_or_else(|| Refusal::not_found(target))?.clone();
        // Only the metadata goes through serde, which is slow in a debug build.
        new.data["metadata"] = json!(new.metadata);
        json_patch::merge(&mut new.data, patch);
        let data = new.data.as_object_mut().ok_or_else(|| Refusal::malformed("a patch must be an object"))?;
        let [metadata, ..] = ["metadata", "apiVersion", "kind"].map(|key| data.remove(key));
        new.metadata = serde_json::from_value(metadata.unwrap_or_default()).map_err(Refusal::malformed)?;
        self.replace(target, part, new)
    }

    /// A merge, which also removes what the last apply had and this one lacks.
    pub fn apply(&mut self, target: &Target, object: &Value) -> Result<DynamicObject, Refusal> {
        let (wanted, last) = (fields(object), self.applied.insert(key(target), fields(object)));
        if self.get(target).is_none() {
            return self.put(target, Part::Metadata, object.clone());
        }
        self.patch(target, Part::Metadata, &merge_patch(&last.unwrap_or_default(), wanted).into())?;
        self.patch(target, Part::Metadata, object)
    }

    pub fn delete(&mut self, target: &Target) -> Result<DynamicObject, Refusal> {
        let mut new = self.get(target).ok_or_else(|| Refusal::not_found(target))?.clone();
        if new.metadata.deletion_timestamp.is_none() {
            new.metadata.deletion_timestamp = Some(self.clock.now().into());
            new.metadata.generation = new.metadata.generation.map(|generation| generation + 1);
        }
        Ok(self.commit(target, new))
    }

    /// Every object of this kind, in every namespace.
    pub fn all_of(&self, kind: &Target) -> Vec<Target> {
        let keys = self.stored.keys().filter(|key| key.0 == kind.plural);
        keys.map(|(.., namespace, name)| kind.at(namespace.as_deref(), Some(name))).collect()
    }

    /// Marks the kind's CRD as deleted. It is for the caller to delete its objects.
    pub fn uninstall(&mut self, kind: &Target) {
        if !self.all_of(kind).is_empty() {
            self.uninstalled.insert(kind.plural.clone());
        }
    }

    pub fn is_uninstalled(&self, kind: &Target) -> bool {
        self.uninstalled.contains(&kind.plural)
    }

    fn commit(&mut self, target: &Target, mut new: DynamicObject) -> DynamicObject {
        if self.get(target) == Some(&new) {
            return new;
        }
        self.version += 1;
        new.metadata.resource_version = Some(self.version.to_string());
        let (key, is_gone) =
            (key(target), new.metadata.deletion_timestamp.is_some() && new.finalizers().is_empty());
        let old = match is_gone {
            true => self.stored.remove(&key),
            false => self.stored.insert(key.clone(), new.clone()),
        };
        self.feeds.send(|source| match old.as_ref().is_some_and(|old| covers(source, &key, old)) {
            _ if !is_gone && covers(source, &key, &new) => Some(WatchEvent::Applied(Box::new(new.clone()))),
            was_covered => was_covered.then(|| WatchEvent::Deleted(Box::new(new.clone()))),
        });
        self.gone.extend(new.uid().filter(|uid| is_gone && !self.replaced.contains(uid)));
        if is_gone && self.stored.keys().all(|other| other.0 != key.0) {
            self.uninstalled.remove(&key.0);
        }
        if is_gone || !new.owner_references().is_empty() {
            self.collect_garbage();
        }
        new
    }

    /// Deletes what has outlived all of its owners.
    fn collect_garbage(&mut self) {
        let is_garbage = |object: &DynamicObject| {
            let owners = object.owner_references();
            object.metadata.deletion_timestamp.is_none()
                && !owners.is_empty()
                && owners.iter().all(|owner| self.gone.contains(&owner.uid))
        };
        let garbage: Vec<_> =
            self.stored.iter().filter(|(_, one)| is_garbage(one)).map(|(key, _)| key.clone()).collect();
        for (plural, api_version, namespace, name) in garbage {
            self.delete(&Target { plural, api_version, namespace, name: Some(name), ..Target::default() })
                .ok();
        }
    }

    pub fn snapshot(&mut self) {
        self.snapshot = (self.stored.clone(), self.version, self.uninstalled.clone());
    }

    /// As etcd does it: versions go back too, and will be used again.
    pub fn restore(&mut self) {
        (self.stored, self.version, self.uninstalled) = self.snapshot.clone();
        self.restores += 1;
        self.stored.values().for_each(|object| _ = self.gone.remove(&object.uid().unwrap_or_default()));
        self.feeds.cut();
    }

    /// Whether its annotations, or its CRD's deletion, say so.
    pub fn needs_no_cleanup(&self, target: &Target) -> bool {
        let says = |key: &str, word: &str| {
            let value = self.get(target).and_then(|object| object.annotations().get(key));
            value.is_some_and(|value| value.trim().eq_ignore_ascii_case(word))
        };
        self.is_uninstalled(target) || says(DELETION_POLICY, "abandon") || says(MANAGEMENT, "observe")
    }

    /// Makes each object decode again.
    pub fn unspoil(&mut self) {
        let spoilt =
            with_targets(&self.stored).filter(|(_, object)| object.annotations().contains_key(UNREADABLE));
        for target in Vec::from_iter(spoilt.map(|(target, _)| target)) {
            self.patch(&target, Part::Metadata, &json!({"metadata": {"annotations": {UNREADABLE: null}}}))
                .ok();
        }
    }

    /// The UIDs of those that are deleted and need no cleanup.
    pub fn spared(&self) -> Vec<String> {
        let deleted =
            with_targets(&self.stored).filter(|(_, object)| object.metadata.deletion_timestamp.is_some());
        deleted
            .filter(|(target, _)| self.needs_no_cleanup(target))
            .filter_map(|(_, object)| object.uid())
            .collect()
    }

    /// As a backup tool does it: a new UID, no finalizers, and perhaps the old status.
    pub fn recreate(&mut self, target: &Target, with_status: bool) -> Result<DynamicObject, Refusal> {
        let backup = self.backup(target)?;
        self.replaced.extend(self.get(target).and_then(ResourceExt::uid));
        self.patch(target, Part::Metadata, &json!({"metadata": {"finalizers": null}}))?;
        self.delete(target).ok();
        let made = self.put(target, Part::Metadata, backup.clone())?;
        if with_status { self.put(target, Part::Status, backup) } else { Ok(made) }
    }

    /// With its annotations and its status, unless the name is taken.
    pub fn copy(&mut self, target: &Target, name: &str) -> Option<DynamicObject> {
        let copy = Some(target.at(target.namespace.as_deref(), Some(name)))
            .filter(|copy| self.get(copy).is_none())?;
        let original = self.get(target)?.clone();
        self.restore_one(&copy, &original).ok()
    }

    fn backup(&self, target: &Target) -> Result<Value, Refusal> {
        Ok(backup_of(self.get(target).ok_or_else(|| Refusal::not_found(target))?))
    }

    pub fn in_snapshot(&self) -> impl Iterator<Item = (Target, &DynamicObject)> {
        with_targets(&self.snapshot.0)
    }

    /// Makes a new object, with the annotations and the status of `original`.
    pub fn restore_one(
        &mut self,
        target: &Target,
        original: &DynamicObject,
    ) -> Result<DynamicObject, Refusal> {
        let backup = backup_of(original);
        self.put(target, Part::Metadata, backup.clone())?;
        self.put(target, Part::Status, backup)
    }
}

fn backup_of(object: &DynamicObject) -> Value {
    let mut backup = json!(object);
    json_patch::merge(
        &mut backup,
        &json!({"metadata": {"uid": null, "resourceVersion": null, "finalizers": null}}),
    );
    backup
}
