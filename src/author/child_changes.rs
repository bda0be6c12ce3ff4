//! The fields that an apply changes on a child, for the record of its action.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Attempt,
    fields::{contains_text, is_secret_name},
};
use crate::{
    annotations::{APPLIED, LAST_APPLIED},
    plan::FieldChange,
};

/// How much of a child its new version has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    /// Only the fields that are to be applied, so a field that it lacks stays as it is.
    AppliedFields,
    /// The whole object as the API server has stored it, so a field that it lacks has been dropped.
    WholeObject,
}

/// A walk down two versions of a child, with the changes that it has found so far.
struct Walk<'a> {
    attempt: &'a Attempt,
    extent: Extent,
    changes: Vec<FieldChange>,
}

/// The parts of an object that its author decides.
fn authored_parts(mut object: Value) -> Value {
    let mut metadata = object["metadata"].take();
    if let Some(annotations) = metadata["annotations"].as_object_mut() {
        // The library's annotation changes with every other field, and kubectl's repeats a Secret's values.
        annotations.retain(|key, _| key != APPLIED && key != LAST_APPLIED);
    }
    object["metadata"] =
        json!({"labels": metadata["labels"].take(), "annotations": metadata["annotations"].take()});
    if let Some(parts) = object.as_object_mut() {
        parts.retain(|part, _| !["apiVersion", "kind", "status"].contains(&part.as_str()));
    }
    object
}

/// The fields that differ between two versions of a child. With `is_secret`, no value is shown.
pub(super) fn changes(
    attempt: &Attempt,
    old: Value,
    new: Value,
    extent: Extent,
    is_secret: bool,
) -> Vec<FieldChange> {
    let mut walk = Walk { attempt, extent, changes: Vec::new() };
    walk.compare("", &authored_parts(old), &authored_parts(new), is_secret);
    walk.changes
}

impl Walk<'_> {
    fn compare(&mut self, path: &str, old: &Value, new: &Value, is_secret: bool) {
        let is_left_as_it_is = new.is_null() && self.extent == Extent::AppliedFields;
        if old == new || is_left_as_it_is {
            return;
        }
        if old.is_object() || new.is_object() {
            self.compare_objects(path, old, new, is_secret);
        } else if old[0].is_object() || new[0].is_object() {
            self.compare_lists_of_objects(path, old, new, is_secret);
        } else {
            // Text that is dropped may be a secret's, whose Secret is not read any more, as in a move to
            // `valueFrom`.
            let drops_text = new.is_null() && contains_text(old);
            self.changes.push(self.attempt.field_change(path, old, new, is_secret || drops_text));
        }
    }

    fn compare_objects(&mut self, path: &str, old: &Value, new: &Value, is_secret: bool) {
        // As in a container's `env`, where the field `name` says what the value beside it is.
        let is_named_as_secret =
            [old, new].iter().any(|object| object["name"].as_str().is_some_and(is_secret_name));
        let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
        for key in BTreeSet::from_iter(keys) {
            let inner = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            self.compare(&inner, &old[key], &new[key], is_secret || is_named_as_secret);
        }
    }

    fn compare_lists_of_objects(&mut self, path: &str, old: &Value, new: &Value, is_secret: bool) {
        let length = |list: &Value| list.as_array().map_or(0, Vec::len);
        // Past the end of the shorter list, indexing gives null.
        for index in 0..length(old).max(length(new)) {
            self.compare(&format!("{path}[{index}]"), &old[index], &new[index], is_secret);
        }
    }
}
