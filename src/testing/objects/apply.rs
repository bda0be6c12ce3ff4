//! Server-side apply: who owns each field, and what follows from that.
//!
//! Only applies are recorded, each with the values that it set. A manager has lost a field whose value has changed
//! since, and what no applier has belongs to whoever made the other writes. That saves tracking every status write.

use std::collections::BTreeMap;

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{
    Objects,
    fields::{FieldSet, Shape},
    key::Key,
};
use crate::{
    author::{Applier, OnConflict},
    engine::Part,
    lifecycle::Target,
    status::patch::fields,
    testing::refusal::Refusal,
};

/// The library's default field manager.
const OPERATOR: &str = "kube-rearm";
/// The manager of the fields that were set by a create, a replace or a patch.
const UPDATER: &str = "an update";
/// The parts of the metadata that can have an owner.
const OWNED_METADATA: [&str; 4] = ["labels", "annotations", "finalizers", "ownerReferences"];

/// The fields of one part of an object, by the name of their manager.
#[derive(Clone, Default)]
struct Owners(BTreeMap<String, FieldSet>);

/// The owners of both parts of an object.
#[derive(Clone, Default)]
pub(super) struct ManagedFields {
    main: Owners,
    status: Owners,
}

/// Who sends an apply.
pub(in crate::testing) struct Manager {
    pub name: String,
    pub on_conflict: OnConflict,
}

impl From<&Applier> for Manager {
    fn from(applier: &Applier) -> Self {
        match applier {
            Applier::Operator => Self { name: OPERATOR.into(), on_conflict: OnConflict::TakeOver },
            Applier::Object { suffix, on_conflict } => {
                Self { name: format!("{OPERATOR}-{suffix}"), on_conflict: *on_conflict }
            }
        }
    }
}

/// What a write to this part of an object can own.
fn ownable(object: &Value, part: Part) -> Value {
    let mut all = fields(object);
    all.retain(|key, _| match part {
        Part::Status => key == "status",
        Part::Metadata => !["status", "apiVersion", "kind"].contains(&key.as_str()),
    });
    if let Some(Value::Object(metadata)) = all.get_mut("metadata") {
        metadata.retain(|key, _| OWNED_METADATA.contains(&key.as_str()));
    }
    all.retain(|key, value| key != "metadata" || *value != json!({}));
    all.into()
}

impl ManagedFields {
    fn of(&mut self, part: Part) -> &mut Owners {
        match part {
            Part::Metadata => &mut self.main,
            Part::Status => &mut self.status,
        }
    }
}

impl Owners {
    /// Takes account of the other writes since the last apply, which have left the object with `live`.
    fn catch_up(&mut self, live: &FieldSet) {
        for owned in self.0.values_mut() {
            owned.retain(|path, value| live.get(path) == Some(value));
        }
        let mut unowned = live.clone();
        unowned.retain(|path, _| self.0.values().all(|owned| !owned.contains_key(path)));
        self.0.entry(UPDATER.into()).or_default().extend(unowned);
    }

    /// The refusal of an apply that would change another manager's field.
    fn conflict(&self, wanted: &FieldSet) -> Option<Refusal> {
        let mut conflicts = Vec::new();
        for (name, owned) in &self.0 {
            let differs =
                |(path, value): &(_, &Value)| owned.get(*path).is_some_and(|theirs| theirs != *value);
            let paths = wanted.iter().filter(differs);
            conflicts.extend(paths.map(|(path, _)| format!("conflict with {name:?}: .{path}")));
        }
        let message = format!("Apply failed with {} conflict: {}", conflicts.len(), conflicts.join(", "));
        (!conflicts.is_empty()).then(|| Refusal::new(409, "Conflict", message))
    }
}

impl Objects {
    /// Sets the fields of `object`, and removes those that this manager's last apply had, unless another has them too.
    pub fn apply(
        &mut self,
        target: &Target,
        part: Part,
        object: &Value,
        manager: &Manager,
    ) -> Result<DynamicObject, Refusal> {
        let shape = Shape::of(target);
        let mut new = match self.get(target) {
            Some(live) => json!(live),
            None if object["metadata"]["uid"].is_string() => {
                return Err(Refusal::new(409, "Conflict", "uid mismatch: no existing object was found"));
            }
            None if part == Part::Metadata && object["metadata"]["name"].is_null() => {
                return Err(Refusal::new(
                    400,
                    "BadRequest",
                    "an apply that creates an object must give metadata.name",
                ));
            }
            None => json!({}),
        };
        let wanted = shape.fields(&ownable(object, part));
        let mut managed = self.managed_fields.get(&Key::of(target)).cloned().unwrap_or_default();
        let owners = managed.of(part);
        owners.catch_up(&shape.fields(&ownable(&new, part)));

        let own = owners.0.remove(&manager.name).unwrap_or_default();
        if manager.on_conflict == OnConflict::Fail
            && let Some(refusal) = owners.conflict(&wanted)
        {
            return Err(refusal);
        }
        for path in own.keys() {
            let is_shared = owners.0.values().any(|theirs| theirs.contains_key(path));
            if !wanted.contains_key(path) && !is_shared {
                shape.remove(&mut new, path);
            }
        }
        shape.merge_applied(&mut new, &fields(object).into());
        // A field that was taken over leaves its earlier owners at the next `catch_up`.
        owners.0.insert(manager.name.clone(), wanted);

        let stored = self.put(target, part, new)?;
        // The apply may have removed the last finalizer of a deleted object.
        if self.get(target).is_some() {
            self.managed_fields.insert(Key::of(target), managed);
        }
        Ok(stored)
    }
}
