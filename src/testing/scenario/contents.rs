//! What a simulation holds at one moment, in a form that can be compared with another run's.
//!
//! Objects go by their printed names, such as `ConfigMap default/web`, since UIDs differ from run to run.

use std::collections::{BTreeMap, BTreeSet};

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::leaves::{Leaves, leaves};
use crate::{
    annotations::{MANAGEMENT, ORPHANS, OWNER, PREFIX},
    lifecycle::{State, Target},
    status::patch::fields,
    testing::{
        Simulator,
        cloud::{BUSY, CloudState},
        objects::{FieldSet, Shape, runs_pods, spec_of},
    },
};

/// Which of an object's resources is meant. Unlike an id, it is the same in every run.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    pub kind: String,
    /// How many older resources of this kind the object has.
    pub place: usize,
}

/// One object's resources in the model cloud.
pub(super) type Resources = BTreeMap<Slot, Leaves>;

/// An object that an attempt has created.
pub(super) struct Child {
    pub target: Target,
    /// The name of the object whose attempt that was.
    pub owner: String,
    /// As [`manifest_of`] gives it.
    pub manifest: Value,
    /// It is a Secret that the library keeps for as long as the owner's resource exists, whatever the spec says.
    pub is_kept_with_resource: bool,
    /// It is a workload whose rollout never ends.
    pub is_stalled: bool,
    /// It is a workload that keeps at least one pod running.
    pub runs_pods: bool,
    /// What its pods have read that has changed since, in words.
    pub outdated_input: Option<String>,
    /// It names an owner, and so is not meant to be shared.
    pub is_owned: bool,
}

#[derive(Default)]
pub(super) struct Contents {
    /// Every object.
    pub existing: BTreeSet<String>,
    /// The managed objects that are Ready, and so must have all that their specs ask for.
    pub ready: BTreeSet<String>,
    /// The children that are not being deleted.
    pub children: BTreeMap<String, Child>,
    /// The resources of each Ready object.
    pub resources: BTreeMap<String, Resources>,
    /// What else an attempt can write to: the status of each managed object, and the manifest of each other that is no child.
    pub elsewhere: BTreeMap<String, Value>,
    /// Whether the library has a record of orphans.
    pub has_orphans: bool,
}

/// An object as someone would write it: with no status, and nothing that the API server or the library has added.
pub(super) fn manifest_of(object: &DynamicObject) -> Value {
    let mut annotations = object.annotations().clone();
    annotations.retain(|key, _| !key.starts_with(PREFIX) || key == MANAGEMENT);
    let mut manifest = spec_of(object);
    for (key, map) in [("labels", object.labels()), ("annotations", &annotations)] {
        if !map.is_empty() {
            json_patch::merge(&mut manifest, &json!({"metadata": {key: map}}));
        }
    }
    manifest
}

impl Child {
    pub fn fields(&self) -> FieldSet {
        let mut fields = Shape::of(&self.target).fields(&self.manifest);
        // A map that has been emptied means the same as one that was never there.
        fields.retain(|_, value| *value != json!({}) && *value != json!([]));
        fields
    }
}

fn resources_of(sim: &Simulator, uid: &str) -> Resources {
    let mut resources = Resources::new();
    CloudState::with(sim.world(), |state| {
        for (entry, value) in state.owned_by(uid, sim.now()) {
            let place = resources.keys().filter(|slot| slot.kind == entry.kind).count();
            let mut fields = leaves(value);
            // The model adds this field, and not the operator.
            fields.retain(|path, _| *path != [BUSY]);
            resources.insert(Slot { kind: entry.kind.clone(), place }, fields);
        }
    });
    resources
}

impl Contents {
    pub fn of(sim: &Simulator) -> Self {
        let mut contents = Self::default();
        for (target, object) in sim.managed() {
            let life = sim.lifecycle_of(&object);
            let mut status = fields(&object.data["status"]);
            status.remove("lifecycle");
            contents.elsewhere.insert(target.to_string(), status.into());
            // Under `observe` or `approve`, an object can be Ready while what it has differs.
            if life.state == State::Ready && !life.deleting && !object.annotations().contains_key(MANAGEMENT)
            {
                contents.ready.insert(target.to_string());
                contents
                    .resources
                    .insert(target.to_string(), resources_of(sim, &object.uid().unwrap_or_default()));
            }
        }
        let objects = sim.objects.lock();
        for (target, object) in objects.all() {
            let name = target.to_string();
            contents.existing.insert(name.clone());
            contents.has_orphans |= object.labels().contains_key(ORPHANS);
            let Some(creator) = objects.journal.creator_of(object) else {
                contents.elsewhere.entry(name).or_insert_with(|| manifest_of(object));
                continue;
            };
            if object.metadata.deletion_timestamp.is_none() {
                let child = Child {
                    owner: creator.to_string(),
                    manifest: manifest_of(object),
                    is_kept_with_resource: target.is_secret() && object.annotations().contains_key(OWNER),
                    is_stalled: objects.workloads.is_stalled(object),
                    runs_pods: runs_pods(&target, object),
                    outdated_input: objects.outdated_input(object),
                    is_owned: !object.owner_references().is_empty()
                        || object.annotations().contains_key(OWNER),
                    target,
                };
                contents.children.insert(name, child);
            }
        }
        contents
    }

    pub fn children_of<'a>(&'a self, owner: &'a str) -> impl Iterator<Item = (&'a String, &'a Child)> {
        self.children.iter().filter(move |(_, child)| child.owner == owner)
    }
}
