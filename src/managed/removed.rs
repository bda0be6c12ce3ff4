//! What becomes of a field that the layer has set, and that is no longer wanted.

use kube::api::DynamicObject;
use serde_json::{Map, Value};

use super::matching::{below, is_within, is_within_any};

/// What the author has said of fields that leave the spec.
#[derive(Clone, Debug, Default)]
pub(super) struct WhenRemoved {
    /// The fields that are to be reset, each with its default.
    pub defaults: Vec<(String, Value)>,
    /// The fields that are to keep their values.
    pub left: Vec<String>,
}

/// A field that is no longer wanted, and still has a value in the cloud.
pub(super) struct Removed<'a> {
    pub path: &'a str,
    /// The path as its keys, since a key may have dots of its own.
    pub keys: Vec<&'a str>,
    pub found: &'a Value,
    /// What the field is to be reset to, or none where the kind does not say.
    pub default: Option<&'a Value>,
}

impl WhenRemoved {
    /// Every field that the author has named here.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.defaults.iter().map(|(name, _)| name).chain(&self.left)
    }

    /// What is left in the cloud of a field that is no longer wanted. It is none where the field has no
    /// value in `found`, or the author has said that it keeps its value.
    pub fn remains_of<'a>(&'a self, path: &'a str, found: &'a Map<String, Value>) -> Option<Removed<'a>> {
        let (keys, found) = look_up(found, path)?;
        if found.is_null() || is_within_any(path, &self.left) {
            return None;
        }
        Some(Removed { path, keys, found, default: self.default_of(path) })
    }

    /// The default that the author has given for a field, or for an object that the field is in.
    fn default_of(&self, path: &str) -> Option<&Value> {
        let (name, default) = self.defaults.iter().find(|(name, _)| is_within(path, name))?;
        let Some(inner_path) = below(path, name) else { return Some(default) };
        match default.as_object().and_then(|fields| look_up(fields, inner_path)) {
            Some((_, inner_default)) => Some(inner_default),
            // The default of an object stands for all that is in it, so what it leaves out is to be unset.
            None => Some(&Value::Null),
        }
    }
}

/// Whether the object's spec has a value at `path`.
pub(super) fn spec_has(object: &DynamicObject, path: &str) -> bool {
    let Some(spec) = object.data["spec"].as_object() else { return false };
    look_up(spec, path).is_some_and(|(_, value)| !value.is_null())
}

/// The keys that lead to `path`, and the value there.
fn look_up<'a>(fields: &'a Map<String, Value>, path: &str) -> Option<(Vec<&'a str>, &'a Value)> {
    if let Some((key, value)) = fields.get_key_value(path) {
        return Some((vec![key], value));
    }
    // A key may have dots of its own, so the path cannot simply be split.
    fields.iter().find_map(|(key, value)| {
        let (mut keys, found) = look_up(value.as_object()?, below(path, key)?)?;
        keys.insert(0, key);
        Some((keys, found))
    })
}

/// Puts `value` where `keys` lead, with an object for each that is missing on the way.
pub(super) fn insert(fields: &mut Map<String, Value>, keys: &[&str], value: Value) {
    match keys {
        [] => {}
        [last] => _ = fields.insert((*last).into(), value),
        [first, rest @ ..] => {
            let inner = fields.entry(*first).or_insert(Value::Null);
            if !inner.is_object() {
                *inner = Map::new().into();
            }
            if let Value::Object(inner) = inner {
                insert(inner, rest, value);
            }
        }
    }
}
