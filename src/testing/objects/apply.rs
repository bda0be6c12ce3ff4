//! Server-side apply.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{Objects, fields::Shape, key::Key, managed_fields::Manager};
use crate::{
    author::OnConflict, engine::Part, lifecycle::Target, status::patch::fields, testing::refusal::Refusal,
};

/// The parts of the metadata that can have an owner.
const OWNED_METADATA: [&str; 4] = ["labels", "annotations", "finalizers", "ownerReferences"];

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
