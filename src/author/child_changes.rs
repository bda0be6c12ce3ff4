//! The fields that an apply changes on a child, for the record of its action.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Attempt,
    fields::{is_secret_name, is_text},
};
use crate::{annotations::APPLIED, plan::FieldChange};

/// What the later of two versions of a child holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Later {
    /// Only the fields that are to be applied, so one that it lacks stays as it is.
    Wanted,
    /// The whole object, as the API server has stored it.
    Stored,
}

struct Walk<'a> {
    attempt: &'a Attempt,
    later: Later,
    changes: Vec<FieldChange>,
}

/// The parts of an object that its author decides.
fn content(mut object: Value) -> Value {
    let mut metadata = object["metadata"].take();
    if let Some(annotations) = metadata["annotations"].as_object_mut() {
        // kubectl's annotation repeats the values of a Secret.
        annotations
            .retain(|key, _| key != APPLIED && key != "kubectl.kubernetes.io/last-applied-configuration");
    }
    object["metadata"] =
        json!({"labels": metadata["labels"].take(), "annotations": metadata["annotations"].take()});
    if let Some(parts) = object.as_object_mut() {
        parts.retain(|part, _| !["apiVersion", "kind", "status"].contains(&part.as_str()));
    }
    object
}

/// With `is_secret`, no value is shown.
pub(super) fn changes(
    attempt: &Attempt,
    old: Value,
    new: Value,
    later: Later,
    is_secret: bool,
) -> Vec<FieldChange> {
    let mut walk = Walk { attempt, later, changes: Vec::new() };
    walk.compare("", &content(old), &content(new), is_secret);
    walk.changes
}

impl Walk<'_> {
    fn compare(&mut self, path: &str, old: &Value, new: &Value, is_secret: bool) {
        if old == new || (new.is_null() && self.later == Later::Wanted) {
            return;
        }
        if old.is_object() || new.is_object() {
            // As in a container's `env`, where the name says what the value is.
            let is_secret =
                is_secret || [old, new].iter().any(|one| one["name"].as_str().is_some_and(is_secret_name));
            let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
            for key in BTreeSet::from_iter(keys) {
                let inner = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                self.compare(&inner, &old[key], &new[key], is_secret);
            }
        } else if old[0].is_object() || new[0].is_object() {
            let length = |list: &Value| list.as_array().map_or(0, Vec::len);
            for index in 0..length(old).max(length(new)) {
                self.compare(&format!("{path}[{index}]"), &old[index], &new[index], is_secret);
            }
        } else {
            // Text that is dropped may be a secret's, whose Secret is no longer read, as in a move to `valueFrom`.
            let is_secret = is_secret || (new.is_null() && is_text(old));
            self.changes.push(self.attempt.field_change(path, old, new, is_secret));
        }
    }
}
