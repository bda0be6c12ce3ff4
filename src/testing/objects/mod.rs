//! A cluster in memory: versions, generations, the status subresource, finalizers, watches and
//! garbage collection in the background. It has no schemas, and sets no defaults.
//!
//! A put, a patch or an `apply` ends in `replace`, which checks the write as an API server would, with `admission`. That
//! and a delete end in `commit`, which stores the object and tells the watches, the `journal` of children and the
//! `workloads`, which `controllers` turn Ready and whose pods have an `environment`. Start with those two. `key` says which lists include an object, and `restore` brings objects back from
//! snapshots and backups.

mod admission;
mod apply;
mod controllers;
mod environment;
mod fields;
mod journal;
mod key;
mod managed_fields;
mod restore;
mod workloads;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub(super) use controllers::run_workloads;
use environment::RunningPods;
pub(super) use fields::{FieldPath, FieldSet, Shape};
pub(super) use journal::ChildWrite;
use journal::Journal;
use key::{Key, covers};
use kube::{ResourceExt, api::DynamicObject};
use managed_fields::ManagedFields;
pub(super) use managed_fields::Manager;
pub(super) use restore::Backup;
use serde_json::{Value, json};
use workloads::Workloads;
pub(super) use workloads::{is_workload, runs_pods};

use super::{Object, refusal::Refusal, secrets::Secrets, watches::Watches};
use crate::{
    annotations::{DELETION_POLICY, MANAGEMENT, UNREADABLE},
    author::Packed,
    engine::{Clock, Part, Source, Unchanged, WatchEvent},
    lifecycle::Target,
    store::ResourceId,
    text::digest,
};

const KINDS_WITHOUT_GENERATION: [&str; 5] = ["ConfigMap", "Namespace", "Secret", "Service", "ServiceAccount"];

pub(super) struct Objects {
    pub stored: BTreeMap<Key, DynamicObject>,
    managed_fields: BTreeMap<Key, ManagedFields>,
    pub journal: Journal,
    /// The object whose attempt makes the write that is being carried out.
    writer: Option<Arc<ResourceId>>,
    pub workloads: Workloads,
    pods: RunningPods,
    /// None unless a scenario looks for the values of Secrets.
    pub secrets: Option<Secrets>,
    /// What a new object's generation begins above.
    generation_offset: i64,
    /// The latest `resourceVersion`, which all objects share as they do in etcd.
    pub version: u64,
    pub watches: Watches,
    /// The plurals whose CRD is being deleted. Each is installed again once its last object has gone.
    uninstalled: BTreeSet<String>,
    snapshot: Snapshot,
    /// How often the snapshot has been restored.
    pub restores: u64,
    /// The UIDs of what has been deleted. An owner that never existed here collects nothing.
    gone: BTreeSet<String>,
    /// The UIDs of what a backup has replaced. Their children are no garbage, since a backup brings those too.
    replaced: BTreeSet<String>,
    /// The seed of UIDs.
    seed: u64,
    clock: Clock,
}

/// What a snapshot of etcd saves. The default is an empty cluster.
#[derive(Clone, Default)]
struct Snapshot {
    stored: BTreeMap<Key, DynamicObject>,
    managed_fields: BTreeMap<Key, ManagedFields>,
    version: u64,
    uninstalled: BTreeSet<String>,
}

/// All of an object but its metadata and status.
pub(super) fn spec_of(object: &DynamicObject) -> Value {
    let mut data = object.data.clone();
    if let Some(fields) = data.as_object_mut() {
        fields.remove("status");
    }
    data
}

pub(super) fn resource_id(target: &Target, object: &DynamicObject) -> ResourceId {
    let uid = object.uid().unwrap_or_default();
    ResourceId::new(target.group(), &target.kind, target.namespace.as_deref(), &object.name_any(), &uid)
}

fn without_status(object: &DynamicObject) -> DynamicObject {
    let rest = object.data.as_object().into_iter().flatten().filter(|(key, _)| *key != "status");
    let data = rest.map(|(key, value)| (key, value.clone())).collect();
    DynamicObject { types: object.types.clone(), metadata: object.metadata.clone(), data }
}

fn with_status(mut object: DynamicObject, status: Option<Value>) -> DynamicObject {
    if let Some(status) = status.filter(|status| !status.is_null())
        && let Some(data) = object.data.as_object_mut()
    {
        data.insert("status".into(), status);
    }
    object
}

/// Whether `new` names another version or UID than `old` has. A write that names neither is unconditional.
fn is_stale(new: &DynamicObject, old: &DynamicObject) -> bool {
    let differs = |given: &Option<String>, stored: &Option<String>| given.is_some() && given != stored;
    differs(&new.metadata.resource_version, &old.metadata.resource_version)
        || differs(&new.metadata.uid, &old.metadata.uid)
}

impl Objects {
    pub fn new(seed: u64, clock: Clock) -> Self {
        Self {
            stored: BTreeMap::new(),
            managed_fields: BTreeMap::new(),
            journal: Journal::default(),
            writer: None,
            workloads: Workloads::default(),
            pods: RunningPods::default(),
            secrets: None,
            generation_offset: 0,
            version: 0,
            watches: Watches::default(),
            uninstalled: BTreeSet::new(),
            snapshot: Snapshot::default(),
            restores: 0,
            gone: BTreeSet::new(),
            replaced: BTreeSet::new(),
            seed,
            clock,
        }
    }

    /// Makes the versions and generations from here on differ from those of an ordinary run.
    pub fn skip_numbers(&mut self) {
        self.version += 1000;
        self.generation_offset = 100;
    }

    /// Carries out one write as the attempt on `by`, so that the journal has it.
    pub fn write_as<T>(&mut self, by: Option<Arc<ResourceId>>, write: impl FnOnce(&mut Self) -> T) -> T {
        self.writer = by;
        let result = write(self);
        self.writer = None;
        result
    }

    /// Every object, in the order of a list.
    pub fn all(&self) -> impl Iterator<Item = (Target, &DynamicObject)> {
        self.stored.iter().map(|(key, object)| (key.target(object), object))
    }

    /// The object that prints as `name`, such as `ConfigMap default/web`.
    pub fn named(&self, name: &str) -> Option<Target> {
        self.all().map(|(target, _)| target).find(|target| target.to_string() == name)
    }

    pub fn get(&self, target: &Target) -> Option<&DynamicObject> {
        self.stored.get(&Key::of(target))
    }

    fn cloned(&self, target: &Target) -> Result<DynamicObject, Refusal> {
        self.get(target).cloned().ok_or_else(|| Refusal::not_found(target))
    }

    pub fn list(&self, source: &Source) -> Vec<DynamicObject> {
        self.stored
            .iter()
            .filter(|(key, object)| covers(source, key, object))
            .map(|(_, object)| object.clone())
            .collect()
    }

    /// Every object of this kind, in every namespace.
    pub fn all_of(&self, kind: &Target) -> Vec<Target> {
        let keys = self.stored.keys().filter(|key| key.plural == kind.plural);
        keys.map(|key| kind.at(key.namespace.as_deref(), Some(&key.name))).collect()
    }

    fn targets_where(&self, test: impl Fn(&DynamicObject) -> bool) -> Vec<Target> {
        let chosen = self.stored.iter().filter(|(_, object)| test(object));
        chosen.map(|(key, object)| key.target(object)).collect()
    }

    /// Puts in an object of another cluster as it is, with its UID and its version.
    #[cfg(test)]
    pub fn load(&mut self, target: &Target, object: DynamicObject) {
        self.version = self.version.max(object.resource_version().unwrap().parse().unwrap());
        self.stored.insert(Key::of(target), object);
    }

    /// Creates the object, or replaces one part of it. `Part::Metadata` stands for all but the status, the spec too.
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
            return Err(Refusal::new(405, "MethodNotAllowed", message));
        }
        if old.is_some_and(|old| is_stale(&new, old)) {
            return Err(Refusal::new(409, "Conflict", "the object has been modified; please try again"));
        }
        // Status is a subresource: a write to it changes nothing else, and no other write changes it.
        let new_status = new.data.as_object_mut().and_then(|data| data.remove("status"));
        let next = match (part, old) {
            (Part::Status, None) => return Err(Refusal::not_found(target)),
            (Part::Status, Some(old)) => with_status(without_status(old), new_status),
            (Part::Metadata, old) => {
                admission::admit(target, old, &mut new)?;
                let old_status = old.and_then(|old| old.data.get("status").cloned());
                with_status(self.with_system_fields(target, old.map(without_status), new), old_status)
            }
        };
        Ok(self.commit(target, next))
    }

    /// Sets the metadata that only the API server may set. Neither object may have a status, or a change in
    /// that would raise the generation.
    fn with_system_fields(
        &self,
        target: &Target,
        old: Option<DynamicObject>,
        mut new: DynamicObject,
    ) -> DynamicObject {
        debug_assert!(new.data.get("status").is_none());
        let has_generation =
            new.types.as_ref().is_none_or(|types| !KINDS_WITHOUT_GENERATION.contains(&types.kind.as_str()));
        let has_new_spec = old.as_ref().is_none_or(|old| old.data != new.data);
        let old = old.map(|old| old.metadata).unwrap_or_default();
        let meta = &mut new.metadata;
        meta.name = target.name.clone();
        meta.namespace = target.namespace.clone();
        meta.uid = old.uid.or_else(|| Some(self.new_uid()));
        let generation = old.generation.unwrap_or(self.generation_offset) + i64::from(has_new_spec);
        meta.generation = has_generation.then_some(generation);
        meta.creation_timestamp = old.creation_timestamp.or(Some(self.clock.now().into()));
        meta.deletion_timestamp = old.deletion_timestamp;
        // The version stays for now, so that `commit` can tell a write that changes nothing.
        meta.resource_version = old.resource_version;
        new
    }

    /// Versions are used again after a restore and UIDs must not be, so the number of restores goes in too.
    fn new_uid(&self) -> String {
        let parts = [self.seed ^ (self.restores << 32), self.version];
        format!("{:016x}", digest(parts.map(u64::to_be_bytes)))
    }

    /// Applies the object as a person does: labels and annotations are merged, and a status is written too.
    pub fn upsert(&mut self, Object { target, json }: &Object) {
        if let Some(secrets) = &mut self.secrets {
            secrets.note_manifest(target, json);
        }
        if let Some(uid) = self.get(target).and_then(ResourceExt::uid) {
            self.workloads.leave_to_the_test(target, uid);
        }
        let mut metadata = self.get(target).map_or(json!({}), |old| json!(old.metadata));
        json_patch::merge(&mut metadata, &json["metadata"]);
        // With a version, the second write below would conflict with the first.
        metadata["resourceVersion"] = Value::Null;
        let mut manifest = json.clone();
        manifest["metadata"] = metadata;
        self.put(target, Part::Metadata, manifest.clone()).ok();
        if manifest["status"].is_object() {
            self.put(target, Part::Status, manifest).ok();
        }
    }

    /// Applies a JSON merge patch to one part of the object.
    pub fn patch(&mut self, target: &Target, part: Part, patch: &Value) -> Result<DynamicObject, Refusal> {
        let mut new = self.cloned(target)?;
        // Only the metadata goes through serde, which is slow in a debug build.
        new.data["metadata"] = json!(new.metadata);
        json_patch::merge(&mut new.data, patch);
        let data = new.data.as_object_mut().ok_or_else(|| Refusal::malformed("a patch must be an object"))?;
        // A `DynamicObject` keeps these three outside its data.
        let [metadata, ..] = ["metadata", "apiVersion", "kind"].map(|key| data.remove(key));
        new.metadata = serde_json::from_value(metadata.unwrap_or_default()).map_err(Refusal::malformed)?;
        self.replace(target, part, new)
    }

    /// Sets or removes an annotation, if the object exists.
    pub fn annotate(&mut self, target: &Target, key: &str, value: Option<&str>) {
        self.patch(target, Part::Metadata, &json!({"metadata": {"annotations": {key: value}}})).ok();
    }

    /// Marks the object as deleted. It goes once it has no finalizers.
    pub fn delete(&mut self, target: &Target) -> Result<DynamicObject, Refusal> {
        let mut new = self.cloned(target)?;
        if new.metadata.deletion_timestamp.is_none() {
            new.metadata.deletion_timestamp = Some(self.clock.now().into());
            new.metadata.generation = new.metadata.generation.map(|generation| generation + 1);
        }
        Ok(self.commit(target, new))
    }

    /// Deletes the object, unless it has changed since it was read.
    pub fn delete_if(&mut self, target: &Target, unchanged: Unchanged<'_>) -> Result<(), Refusal> {
        let metadata = self.cloned(target)?.metadata;
        let holds = match unchanged {
            Unchanged::Version(version) => metadata.resource_version.as_deref() == Some(version),
            Unchanged::Uid(uid) => metadata.uid.as_deref() == Some(uid),
        };
        if !holds {
            return Err(Refusal::new(409, "Conflict", "the object has been modified"));
        }
        self.delete(target).map(drop)
    }

    /// Stores the object under a new version, or removes it if it is deleted and has no finalizers.
    fn commit(&mut self, target: &Target, mut new: DynamicObject) -> DynamicObject {
        // As in a real cluster, a write that changes nothing makes no version and no watch event.
        if self.get(target) == Some(&new) {
            return new;
        }
        self.version += 1;
        new.metadata.resource_version = Some(self.version.to_string());
        let key = Key::of(target);
        let is_gone = new.metadata.deletion_timestamp.is_some() && new.finalizers().is_empty();
        let old = match is_gone {
            true => self.stored.remove(&key),
            false => self.stored.insert(key.clone(), new.clone()),
        };
        self.tell_observers(&key, old.as_ref(), &new);
        self.watches.send(|source| {
            if !is_gone && covers(source, &key, &new) {
                return Some(WatchEvent::Applied(Packed::new(&new)));
            }
            // To a watch, an object that has left its selector is deleted too.
            let was_covered = old.as_ref().is_some_and(|old| covers(source, &key, old));
            was_covered.then(|| WatchEvent::Deleted(Packed::new(&new)))
        });
        if is_gone {
            self.managed_fields.remove(&key);
            self.gone.extend(new.uid().filter(|uid| !self.replaced.contains(uid)));
            let was_last_of_kind = self.stored.keys().all(|other| other.plural != key.plural);
            if was_last_of_kind {
                self.uninstalled.remove(&key.plural);
            }
        }
        // A child can be written after its owner has gone.
        if is_gone || !new.owner_references().is_empty() {
            self.collect_garbage();
        }
        new
    }

    /// Shows a write that has been stored to the journal, the workloads and the rules for secrets.
    fn tell_observers(&mut self, key: &Key, old: Option<&DynamicObject>, new: &DynamicObject) {
        // It is taken, since what garbage collection deletes next is not the attempt's doing.
        if let Some(by) = self.writer.take() {
            self.journal.record(by, key.target(new), old, new, self.clock.now());
        }
        self.workloads.notice(&key.plural);
        self.pods.follow(&self.stored, key, new);
        if let Some(secrets) = &mut self.secrets {
            secrets.inspect(&key.target(new), new, self.journal.creator_of(new).is_some());
        }
    }

    /// A Secret or a ConfigMap that has changed since the pods of this workload read it, in words.
    pub fn outdated_input(&self, workload: &DynamicObject) -> Option<String> {
        self.pods.outdated_input(&self.stored, workload)
    }

    /// Searches every object again, since a value may have been written there before any Secret had it.
    pub fn inspect_all_for_secrets(&mut self) {
        let Some(secrets) = self.secrets.as_mut().filter(|secrets| secrets.has_values()) else { return };
        for (key, object) in &self.stored {
            secrets.inspect(&key.target(object), object, self.journal.creator_of(object).is_some());
        }
    }

    /// Deletes what has outlived all of its owners.
    fn collect_garbage(&mut self) {
        let garbage = self.targets_where(|object| {
            let owners = object.owner_references();
            let has_outlived_owners =
                !owners.is_empty() && owners.iter().all(|owner| self.gone.contains(&owner.uid));
            has_outlived_owners && object.metadata.deletion_timestamp.is_none()
        });
        for target in garbage {
            self.delete(&target).ok();
        }
    }

    /// Marks the kind's CRD as deleted. It is for the caller to delete its objects.
    pub fn uninstall(&mut self, kind: &Target) {
        // The mark goes with the kind's last object, so with no objects it would stay for ever.
        if !self.all_of(kind).is_empty() {
            self.uninstalled.insert(kind.plural.clone());
        }
    }

    pub fn is_uninstalled(&self, kind: &Target) -> bool {
        self.uninstalled.contains(&kind.plural)
    }

    /// Whether the object may go with no cleanup: its CRD is being deleted, or it is abandoned or only observed.
    pub fn needs_no_cleanup(&self, target: &Target) -> bool {
        let is_annotated = |key: &str, word: &str| {
            let value = self.get(target).and_then(|object| object.annotations().get(key));
            value.is_some_and(|value| value.trim().eq_ignore_ascii_case(word))
        };
        self.is_uninstalled(target)
            || is_annotated(DELETION_POLICY, "abandon")
            || is_annotated(MANAGEMENT, "observe")
    }

    /// The UIDs of the objects that are being deleted and need no cleanup.
    pub fn exempt_from_cleanup(&self) -> Vec<String> {
        let deleted = self.stored.iter().filter(|(_, object)| object.metadata.deletion_timestamp.is_some());
        deleted
            .filter(|(key, object)| self.needs_no_cleanup(&key.target(object)))
            .filter_map(|(_, object)| object.uid())
            .collect()
    }

    /// Undoes each [`Step::Spoil`](super::Step::Spoil).
    pub fn make_all_readable(&mut self) {
        for target in self.targets_where(|object| object.annotations().contains_key(UNREADABLE)) {
            self.annotate(&target, UNREADABLE, None);
        }
    }
}
