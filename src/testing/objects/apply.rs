//! Server-side apply. There is no schema here, so a list is one value, where a real cluster merges some by key.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{Objects, key::Key};
use crate::{
    author::{Applier, OnConflict},
    engine::Part,
    lifecycle::Target,
    status::patch::fields,
    testing::refusal::Refusal,
};

/// The JSON pointers of the fields that name an object, which are nobody's.
const NAMING: [&str; 6] = [
    "/apiVersion",
    "/kind",
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/uid",
    "/metadata/resourceVersion",
];

/// The JSON pointer of each innermost value.
fn leaves(json: &Value, at: &str) -> Vec<String> {
    match json {
        _ if NAMING.contains(&at) => Vec::new(),
        Value::Object(inner) => {
            let below = |(key, value): (&String, _)| {
                leaves(value, &format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")))
            };
            inner.iter().flat_map(below).collect()
        }
        _ => vec![at.into()],
    }
}

/// Removes a value, and then each object above it that is left empty and is not `wanted`.
fn remove(json: &mut Value, pointer: &str, wanted: &Value) {
    let Some((parent, key)) = pointer.rsplit_once('/') else { return };
    let Some(fields) = json.pointer_mut(parent).and_then(Value::as_object_mut) else { return };
    fields.remove(&key.replace("~1", "/").replace("~0", "~"));
    if fields.is_empty() && wanted.pointer(parent).is_none() {
        remove(json, parent, wanted);
    }
}

impl Objects {
    /// Sets the fields of `object`, and removes those that this manager's last apply had, unless another has them too.
    pub fn apply(
        &mut self,
        target: &Target,
        object: &Value,
        applier: &Applier,
    ) -> Result<DynamicObject, Refusal> {
        let (manager, on_conflict) = match applier {
            Applier::Operator => ("", OnConflict::TakeOver),
            Applier::Object { suffix, on_conflict } => (suffix.as_str(), *on_conflict),
        };
        let wanted = Value::from(fields(object));
        let mut new = match self.get(target) {
            Some(live) => json!(live),
            None if wanted["metadata"]["uid"].is_string() => {
                return Err(Refusal::new(409, "Conflict", "uid mismatch: no existing object was found"));
            }
            None => json!({}),
        };
        let managers = self.applied.get(&Key::of(target)).cloned().unwrap_or_default();
        let last = Value::from(managers.get(manager).cloned().unwrap_or_default());
        // A field is a manager's for as long as nobody has changed what it applied.
        let is_own = |field: &str, live: &Value| last.pointer(field) == live.pointer(field);

        let is_taken = |field: &String| {
            new.pointer(field).is_some_and(|value| Some(value) != wanted.pointer(field))
                && !is_own(field, &new)
        };
        if on_conflict == OnConflict::Fail
            && let Some(field) = leaves(&wanted, "").into_iter().find(is_taken)
        {
            return Err(Refusal::new(409, "Conflict", format!("Apply failed with 1 conflict: {field}")));
        }
        let others = Vec::from_iter(
            managers.into_iter().filter(|(name, _)| name != manager).map(|(_, all)| Value::from(all)),
        );
        for field in leaves(&last, "") {
            let is_shared = others.iter().any(|theirs| theirs.pointer(&field) == new.pointer(&field));
            if wanted.pointer(&field).is_none() && is_own(&field, &new) && !is_shared {
                remove(&mut new, &field, &wanted);
            }
        }
        json_patch::merge(&mut new, &wanted);
        let stored = self.put(target, Part::Metadata, new)?;
        self.applied.entry(Key::of(target)).or_default().insert(manager.into(), fields(&wanted));
        Ok(stored)
    }
}
