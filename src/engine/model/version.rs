//! Digests that stand for a version of something.

use kube::api::DynamicObject;
use serde_json::Value;

use crate::text::digest;

/// A digest of `parts` in 52 bits. Versions go into status, where JavaScript and jq read numbers as floats.
pub(in crate::engine) fn version_of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> u64 {
    digest(parts) >> 12
}

/// The version of all that a generation counts, which is everything but metadata and status.
/// It is 0 for a kind that has no generation.
pub(in crate::engine) fn spec_version(object: &DynamicObject) -> u64 {
    if object.metadata.generation.is_none() {
        return 0;
    }
    // 0 is taken: it stands for no version.
    content_version(object, &["status"]).max(1)
}

/// The version of everything but the object's metadata and the parts `without`.
pub(in crate::engine) fn content_version(object: &DynamicObject, without: &[&str]) -> u64 {
    of_fields(
        object.data.as_object().into_iter().flatten().filter(|(key, _)| !without.contains(&key.as_str())),
    )
}

/// The version of a map. XOR makes it the same in any order, since the order depends on a feature of serde_json.
fn of_fields<'a>(fields: impl Iterator<Item = (&'a String, &'a Value)>) -> u64 {
    fields.fold(0, |all, (key, value)| all ^ version_of([key.as_bytes(), &of_value(value).to_be_bytes()]))
}

fn of_value(value: &Value) -> u64 {
    match value {
        Value::Object(fields) => of_fields(fields.iter()),
        Value::Array(items) => version_of(items.iter().map(|item| of_value(item).to_be_bytes())),
        other => version_of([other.to_string()]),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_specs_version_is_stored_so_it_never_changes_and_only_the_spec_moves_it() {
        let of = |generation: Option<i64>, spec: Value, status: u8| {
            let object = json!({"metadata": {"generation": generation}, "spec": spec, "status": status});
            spec_version(&serde_json::from_value(object).unwrap())
        };
        let first = of(Some(1), json!({"a": [1, 2], "b": 3}), 0);
        assert_eq!((first, of(Some(2), json!({"b": 3, "a": [1, 2]}), 1)), (1_660_120_787_794_658, first));
        for other in
            [json!({"a": [2, 1], "b": 3}), json!({"a": [1, 2], "b": "3"}), json!({"b": [1, 2], "a": 3})]
        {
            assert_ne!(of(Some(1), other, 0), first);
        }
        assert_eq!(of(None, json!({"a": 1}), 0), 0);
    }
}
