//! What the spec wants, beside what the cloud has.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::record::digest;
use crate::Attempt;

/// A field with one of these in its name is never shown.
const SECRET_NAMES: [&str; 8] =
    ["password", "passwd", "passphrase", "secret", "token", "credential", "privatekey", "apikey"];
const HIDDEN: &str = "[redacted]";
const MAX_SHOWN: usize = 120;

/// The fields that the spec sets, each with the cloud's value.
///
/// A field that is null or left out is the cloud's to choose, at any depth. A list wants the same
/// items in the same order. A value inside a field is named by its path, such as `disk.zone`.
///
/// ```
/// # use serde_json::json;
/// let (spec, found) = (json!({"size": 2, "zone": "a"}), json!({"id": 7, "size": 1, "zone": "a"}));
/// let comparison = kube_rearm::managed::Comparison::of(&spec, &found).fixed(["zone"]);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Comparison {
    fields: Vec<Field>,
}

#[derive(Clone, Debug, Default)]
struct Field {
    name: String,
    wanted: Value,
    found: Value,
    /// Paths, of the field or of values in it.
    fixed: Vec<String>,
    secret: Vec<String>,
    allows_more: bool,
}

/// One value that is not as it is wanted, in a form that may be shown.
pub(super) struct Difference {
    pub path: String,
    pub found: String,
    pub wanted: String,
    pub is_fixed: bool,
}

fn is_secret(path: &str) -> bool {
    let name = path.to_lowercase().replace(['_', '-'], "");
    SECRET_NAMES.iter().any(|word| name.contains(word))
}

/// A list is shown whole, with whatever its items hold.
fn holds_secret(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_secret),
        Value::Object(fields) => fields.iter().any(|(key, value)| is_secret(key) || holds_secret(value)),
        _ => false,
    }
}

fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Field {
    fn hides(&self, path: &str, wanted: &Value, attempt: &Attempt) -> bool {
        let text = wanted.to_string();
        let is_marked = self.secret.iter().any(|secret| is_within(path, secret) || is_within(secret, path));
        is_marked || is_secret(path) || holds_secret(wanted) || attempt.redacted(&text) != text
    }

    fn holds(&self, found: &Value, wanted: &Value) -> bool {
        let items = found.as_array().map_or(&[][..], Vec::as_slice);
        match wanted {
            Value::Null => true,
            Value::Object(wanted) => wanted.iter().all(|(key, value)| self.holds(&found[key], value)),
            Value::Array(wanted) if self.allows_more => {
                wanted.iter().all(|one| items.iter().any(|item| self.holds(item, one)))
            }
            Value::Array(wanted) => {
                wanted.len() == items.len()
                    && items.iter().zip(wanted).all(|(item, one)| self.holds(item, one))
            }
            _ if wanted.is_f64() || found.is_f64() => found.as_f64() == wanted.as_f64(),
            _ => found == wanted,
        }
    }

    /// The innermost values, by their paths, that pass `keep`.
    fn leaves(&self, keep: impl Fn(&str, &Value, &Value) -> bool) -> Vec<(String, &Value, &Value)> {
        let (mut leaves, mut next) = (Vec::new(), vec![(self.name.clone(), &self.found, &self.wanted)]);
        while let Some((path, found, wanted)) = next.pop() {
            match wanted.as_object() {
                Some(inner) => next
                    .extend(inner.iter().map(|(key, value)| (format!("{path}.{key}"), &found[key], value))),
                None if keep(&path, found, wanted) => leaves.push((path, found, wanted)),
                None => {}
            }
        }
        leaves.sort_by(|one, other| one.0.cmp(&other.0));
        leaves
    }
}

impl Comparison {
    /// Compares each field of `wanted` with the one of that name in `found`, as serde writes them.
    pub fn of(wanted: &impl Serialize, found: &impl Serialize) -> Self {
        let found = serde_json::to_value(found).unwrap_or_default();
        match serde_json::to_value(wanted).unwrap_or_default() {
            Value::Object(fields) => {
                fields.iter().fold(Self::default(), |all, (name, value)| all.field(name, value, &found[name]))
            }
            other => Self::default().field("value", other, found),
        }
    }

    /// Compares one more field, in the place of any of that name.
    pub fn field(mut self, name: &str, wanted: impl Serialize, found: impl Serialize) -> Self {
        let [wanted, found] =
            [serde_json::to_value(wanted), serde_json::to_value(found)].map(Result::unwrap_or_default);
        self.fields.retain(|field| field.name != name);
        self.fields.push(Field { name: name.into(), wanted, found, ..Field::default() });
        self
    }

    /// These fields cannot change. A difference in one is a failure, and nothing is sent.
    pub fn fixed<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        self.mark(names, |field, path| field.fixed.push(path.into()))
    }

    /// The values of these fields are never shown or stored. That is so by itself for a name with
    /// `password`, `secret`, `token` or the like in it.
    pub fn secret<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        self.mark(names, |field, path| field.secret.push(path.into()))
    }

    /// In these top-level fields a list may have more items than are wanted, in any order.
    pub fn at_least<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        self.mark(names, |field, path| field.allows_more |= path == field.name)
    }

    fn mark<'a>(mut self, names: impl IntoIterator<Item = &'a str>, mark: fn(&mut Field, &str)) -> Self {
        for name in names {
            self.fields
                .iter_mut()
                .filter(|field| is_within(name, &field.name))
                .for_each(|field| mark(field, name));
        }
        self
    }

    pub(super) fn changes(&self) -> Map<String, Value> {
        let differing = self.fields.iter().filter(|field| !field.holds(&field.found, &field.wanted));
        differing.map(|field| (field.name.clone(), field.wanted.clone())).collect()
    }

    pub(super) fn differences(&self, attempt: &Attempt) -> Vec<Difference> {
        let mut all = Vec::new();
        for field in &self.fields {
            for (path, found, wanted) in field.leaves(|_, found, wanted| !field.holds(found, wanted)) {
                // The value before a secret's rotation is known to nobody, so one hides the other.
                let is_hidden = field.hides(&path, wanted, attempt) || holds_secret(found);
                let [found, wanted] = [found, wanted].map(|value| match value {
                    Value::Null => "unset".into(),
                    _ if is_hidden => HIDDEN.into(),
                    _ => shorten(attempt.redacted(&value.to_string())),
                });
                all.push(Difference {
                    path: shorten(attempt.redacted(&path)),
                    found,
                    wanted,
                    is_fixed: field.fixed.iter().any(|fixed| is_within(&path, fixed)),
                });
            }
        }
        all
    }

    /// Tells drift from an edit. It is published, so a secret is no part of it.
    pub(super) fn wanted_digest(&self, attempt: &Attempt) -> String {
        let mut shown = Map::new();
        for field in &self.fields {
            let leaves =
                field.leaves(|path, _, wanted| !wanted.is_null() && !field.hides(path, wanted, attempt));
            shown.extend(leaves.into_iter().map(|(path, _, wanted)| (path, wanted.clone())));
        }
        let mut all = json!([attempt.lifecycle().generation(), shown]);
        all.sort_all_objects();
        digest(&all.to_string())[..16].into()
    }
}

pub(super) fn shorten(mut text: String) -> String {
    if text.len() > MAX_SHOWN {
        text.truncate(text.floor_char_boundary(MAX_SHOWN));
        text.push('…');
    }
    text
}

/// `mtu is 1300, not 1400`
pub(super) fn in_words<'a>(differences: impl IntoIterator<Item = &'a Difference>) -> String {
    let one =
        |Difference { path, found, wanted, .. }: &Difference| format!("{path} is {found}, not {wanted}");
    differences.into_iter().map(one).collect::<Vec<_>>().join("; ")
}
