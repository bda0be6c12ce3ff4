//! What becomes of a field that the layer has set, and that is no longer wanted.

use serde_json::{Map, Value};

use super::matching::{below, is_within};
use crate::{author::Attempt, lifecycle::outside::SetFields};

/// What the author has said of fields that leave the spec.
#[derive(Clone, Debug, Default)]
pub(super) struct WhenRemoved {
    pub defaults: Vec<(String, Value)>,
    pub left: Vec<String>,
}

/// A field that is no longer wanted, and still has a value in the cloud.
pub(super) struct Removed<'a> {
    pub path: &'a str,
    /// The same as keys, since a key may have dots of its own.
    pub keys: Vec<&'a str>,
    pub found: &'a Value,
    /// What it is to be reset to. None where the kind does not say.
    pub default: Option<&'a Value>,
}

impl WhenRemoved {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.defaults.iter().map(|(name, _)| name).chain(&self.left)
    }

    /// Those of `set` that need a reset or a decision. `is_settled` holds for a path that is still
    /// wanted, or is ignored, and `is_edited_out` for one that an edit can have taken from the spec.
    pub fn among<'a>(
        &'a self,
        set: &'a SetFields,
        is_edited_out: impl Fn(&str) -> bool,
        found: &'a Map<String, Value>,
        is_settled: impl Fn(&str) -> bool,
    ) -> Vec<Removed<'a>> {
        let mut all = Vec::new();
        for path in set.paths.iter().filter(|path| !is_settled(path)) {
            let Some((keys, found)) = look_up(found, path) else { continue };
            if found.is_null() || self.left.iter().any(|left| is_within(path, left)) {
                continue;
            }
            let default = self.default_of(path);
            if default.is_some() || is_edited_out(path) {
                all.push(Removed { path, keys, found, default });
            }
        }
        all
    }

    /// The default of an object stands for all that is in it. What that leaves out is to be unset.
    fn default_of(&self, path: &str) -> Option<&Value> {
        let (name, default) = self.defaults.iter().find(|(name, _)| is_within(path, name))?;
        let Some(rest) = below(path, name) else { return Some(default) };
        let inner = default.as_object().and_then(|fields| look_up(fields, rest));
        Some(inner.map_or(&Value::Null, |(_, value)| value))
    }
}

pub(super) fn spec_has(attempt: &Attempt, path: &str) -> bool {
    let object = attempt.object.whole();
    let value = object.data["spec"].as_object().and_then(|spec| look_up(spec, path));
    value.is_some_and(|(_, value)| !value.is_null())
}

/// The keys that lead to `path`, and the value there.
fn look_up<'a>(fields: &'a Map<String, Value>, path: &str) -> Option<(Vec<&'a str>, &'a Value)> {
    if let Some((key, value)) = fields.get_key_value(path) {
        return Some((vec![key], value));
    }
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
