//! What the spec wants, beside what the cloud has.

use std::cell::LazyCell;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    field_names::{self, Warned},
    matching::{ListRules, below, is_within_any, overlaps},
    removed::{self, Removed, WhenRemoved, spec_has},
};
use crate::{
    Attempt, Failure,
    lifecycle::outside::{Difference, Differences, FIELD_DIGEST_LENGTH, SetFields},
    plan::FieldChange,
    text::sha256,
};

/// Return this from [`compare`](super::External::compare) to put the fields that the spec sets beside the
/// cloud's values.
///
/// A field that is null or left out is the cloud's to choose, at any depth. A list must have the same items
/// in the same order. Name a value inside a field by its path, such as `disk.zone`. Under a list, a path
/// names that value in every item.
///
/// If a field that the layer has set then leaves the spec, the object waits for a person's decision. To avoid
/// that, say what the removal means with [`when_removed`](Self::when_removed) or
/// [`left_when_removed`](Self::left_when_removed).
///
/// If you give a name that matches no field, you get one warning in the log. A name that nearly matches a
/// field is a failure.
///
/// ```
/// # use serde_json::json;
/// let (spec, found) = (json!({"size": 2, "zone": "a"}), json!({"id": 7, "size": 1, "zone": "a"}));
/// let comparison = kube_rearm::managed::Comparison::of(&spec, &found).fixed(["zone"]);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Comparison {
    wanted: Map<String, Value>,
    found: Map<String, Value>,
    /// The top-level fields of `wanted`, in the order in which they were given.
    order: Vec<String>,
    /// Why a value could not be serialised. Leaving it out would make anything match.
    error: Option<String>,
    fixed: Vec<String>,
    secret: Vec<String>,
    ignored: Vec<String>,
    lists: ListRules,
    when_removed: WhenRemoved,
}

/// An innermost wanted value, beside the cloud's. It is a scalar or a whole list, and never an object.
struct Leaf<'a> {
    path: String,
    found: &'a Value,
    wanted: &'a Value,
}

/// An innermost field that has a wanted value, once it has been compared.
struct WantedField<'a> {
    path: String,
    value: &'a Value,
    is_secret: bool,
    /// The cloud has the wanted value.
    is_satisfied: bool,
}

impl WantedField<'_> {
    /// The field as `SetFields::new` takes it.
    fn entry(&self) -> (String, bool) {
        (self.path.clone(), self.is_secret)
    }
}

fn add_names<'a>(list: &mut Vec<String>, names: impl IntoIterator<Item = &'a str>) {
    list.extend(names.into_iter().map(Into::into));
}

impl Comparison {
    /// Compare each field of `wanted` with the field of the same name in `found`. The names are those that
    /// serde writes.
    pub fn of(wanted: &impl Serialize, found: &impl Serialize) -> Self {
        let mut comparison = Self::default();
        let wanted = comparison.json(wanted);
        let found = comparison.json(found);
        let Value::Object(wanted) = wanted else {
            // What has no fields is compared as one value.
            return comparison.field("value", wanted, found);
        };
        comparison.order = wanted.keys().cloned().collect();
        comparison.wanted = wanted;
        if let Value::Object(found) = found {
            comparison.found = found;
        }
        comparison
    }

    /// Compare one more field, such as one that the cloud calls something else. It replaces any earlier field
    /// of that name.
    pub fn field(mut self, name: &str, wanted: impl Serialize, found: impl Serialize) -> Self {
        let wanted = self.json(&wanted);
        let found = self.json(&found);
        self.wanted.insert(name.into(), wanted);
        self.found.insert(name.into(), found);
        self.order.retain(|other| other != name);
        self.order.push(name.into());
        self
    }

    /// Name the fields that cannot change once the resource exists. A difference in one is a failure, and no
    /// update is sent.
    pub fn fixed<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        add_names(&mut self.fixed, names);
        self
    }

    /// Name the fields whose values must never be shown or stored. You need not name one that has `password`,
    /// `secret`, `token` or the like in its name.
    pub fn secret<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        add_names(&mut self.secret, names);
        self
    }

    /// Name the fields that are to be neither compared nor sent among an update's changes.
    pub fn ignore<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        add_names(&mut self.ignored, names);
        self
    }

    /// Name the fields in which a list may have its items in any order.
    pub fn unordered<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        add_names(&mut self.lists.unordered, names);
        self
    }

    /// Name the fields in which the cloud's list may have more items than you want, in any order.
    pub fn at_least<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        add_names(&mut self.lists.at_least, names);
        self
    }

    /// Reset this field to `default` once it leaves the spec. After that it is the cloud's to choose again.
    /// If `default` is `None`, the update gets a null for the field, and the cloud must unset it.
    pub fn when_removed(mut self, name: &str, default: impl Serialize) -> Self {
        let default = self.json(&default);
        self.when_removed.defaults.push((name.into(), default));
        self
    }

    /// Name the fields that keep their values once they leave the spec, with nobody asked.
    pub fn left_when_removed<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        add_names(&mut self.when_removed.left, names);
        self
    }

    /// `value` as JSON. A builder method cannot fail, so an error is kept for `differences` to report.
    fn json(&mut self, value: &impl Serialize) -> Value {
        serde_json::to_value(value).unwrap_or_else(|error| {
            self.error.get_or_insert(error.to_string());
            Value::Null
        })
    }

    /// What the machine needs to decide on an update. `set` has the fields that the layer has set so far.
    pub(super) fn differences(
        mut self,
        attempt: &Attempt,
        warned: &Warned,
        set: Option<&SetFields>,
    ) -> Result<Differences, Failure> {
        // Before the ignored fields go, or their own names would match nothing.
        self.check(warned).map_err(|message| Failure::invalid(message).with_code("BadComparison"))?;
        for path in &self.ignored {
            remove(&mut self.wanted, path);
        }
        let nothing_set = SetFields::default();
        let set = set.unwrap_or(&nothing_set);
        let generation = attempt.lifecycle().generation();

        let mut differences = Differences::default();
        let wanted = self.add_changed(&mut differences, attempt);
        differences.wanted = digest_of(generation, &wanted);
        let lingering = self.add_removed(&mut differences, &wanted, set, attempt);

        // While a question is open, the edit that has raised it must still show as one.
        let since = if differences.removed.is_empty() { generation } else { set.generation };
        // A value that was only asked for, and may yet be refused, has not been set.
        let is_set =
            |field: &&WantedField<'_>| field.is_satisfied || set.paths.binary_search(&field.path).is_ok();
        let set_now = Vec::from_iter(wanted.iter().filter(is_set).map(WantedField::entry));
        let all_wanted = Vec::from_iter(wanted.iter().map(WantedField::entry));
        differences.set = SetFields::new(since, [set_now, lingering.clone()].concat());
        differences.set_after_update = SetFields::new(since, [all_wanted.clone(), lingering].concat());
        differences.set_after_leaving = SetFields::new(generation, all_wanted);
        Ok(differences)
    }

    /// Fails where the author's `compare` has made a mistake that would make the result wrong.
    fn check(&self, warned: &Warned) -> Result<(), String> {
        if let Some(error) = &self.error {
            return Err(format!("what `compare` was given does not serialise as JSON: {error}"));
        }
        let lists = [&self.fixed, &self.secret, &self.ignored, &self.lists.unordered, &self.lists.at_least];
        let names = lists.into_iter().flatten().chain(self.when_removed.names());
        let names = Vec::from_iter(names.map(String::as_str));
        field_names::check(&names, &self.wanted, &self.found, warned)
    }

    /// Adds a difference for each wanted value that the cloud does not have, and gives every wanted field.
    fn add_changed(&self, differences: &mut Differences, attempt: &Attempt) -> Vec<WantedField<'_>> {
        let mut all = Vec::new();
        for name in &self.order {
            // An ignored field is still in `order`.
            let Some(whole_wanted) = self.wanted.get(name) else { continue };
            let whole_found = self.found.get(name).unwrap_or(&Value::Null);
            let first = all.len();
            for Leaf { path, found, wanted } in leaves(name, whole_found, whole_wanted) {
                // The value is the cloud's to choose.
                if wanted.is_null() {
                    continue;
                }
                let is_marked_secret = self.is_marked_secret(&path);
                let is_satisfied = self.lists.satisfies(&path, found, wanted);
                if !is_satisfied {
                    let is_fixed = self.changes_fixed_field(&path, found, wanted);
                    let change = attempt.field_change(&path, found, wanted, is_marked_secret);
                    differences.fields.push(Difference {
                        change,
                        is_fixed,
                        top_level: name.clone(),
                        is_write_only: false,
                    });
                    // An update sends a top-level field whole.
                    differences.changes.entry(name).or_insert_with(|| whole_wanted.clone());
                }
                let is_secret = is_marked_secret || attempt.is_secret_field(&path, wanted);
                all.push(WantedField { path, value: wanted, is_secret, is_satisfied });
            }
            if all.len() > first {
                // The name is part of it, since the paths of secrets are not.
                let digest = sha256(&format!("{name} {}", digest_of(0, &all[first..])));
                differences.field_digests.insert(name.clone(), digest[..FIELD_DIGEST_LENGTH].into());
            }
        }
        all
    }

    /// Whether a difference at `path` is in a fixed field. A list may have one inside its items.
    fn changes_fixed_field(&self, path: &str, found: &Value, wanted: &Value) -> bool {
        is_within_any(path, &self.fixed)
            || self.fixed.iter().any(|fixed| self.lists.differ_inside(path, fixed, found, wanted))
    }

    /// Whether the author has named this field as a secret, or anything in it. A list is shown whole or not
    /// at all, so a secret in its items hides it.
    fn is_marked_secret(&self, path: &str) -> bool {
        self.secret.iter().any(|secret| overlaps(path, secret))
    }

    /// The fields that the layer has set, that are no longer wanted, and that need a reset or a decision.
    fn removed_fields<'a>(
        &'a self,
        wanted: &[WantedField<'_>],
        set: &'a SetFields,
        attempt: &Attempt,
    ) -> Vec<Removed<'a>> {
        let is_edited = attempt.lifecycle().generation() != set.generation;
        // Unpacking parses the whole object, and most comparisons never need it.
        let object = LazyCell::new(|| attempt.object.whole());
        let mut all = Vec::new();
        for path in &set.paths {
            // A value and an object of values can take each other's place.
            let is_wanted = wanted.iter().any(|field| overlaps(&field.path, path));
            if is_wanted || is_within_any(path, &self.ignored) {
                continue;
            }
            let Some(removed) = self.when_removed.remains_of(path, &self.found) else { continue };
            // A person is asked only about what an edit has taken from the spec. With no edit, the operator
            // wanted the field for a reason of its own. And a field that the spec still has was only guessed
            // to be set, such as an image that nothing but the create uses.
            let is_edited_out = || is_edited && !spec_has(&object, path);
            if removed.default.is_some() || is_edited_out() {
                all.push(removed);
            }
        }
        all
    }

    /// Adds a reset or a question for each field that has left the spec.
    ///
    /// It gives those fields, as `SetFields::new` takes them. They count as set until they have been reset, or
    /// a person has decided.
    fn add_removed(
        &self,
        differences: &mut Differences,
        wanted: &[WantedField<'_>],
        set: &SetFields,
        attempt: &Attempt,
    ) -> Vec<(String, bool)> {
        let mut lingering = Vec::new();
        for Removed { path, keys, found, default } in self.removed_fields(wanted, set, attempt) {
            let is_secret = self.is_marked_secret(path) || set.secret.iter().any(|secret| secret == path);
            match default {
                // The reset has taken effect. Anything satisfies a null, though here a null asks to unset.
                Some(default) if !default.is_null() && self.lists.satisfies(path, found, default) => continue,
                Some(default) => {
                    let change = attempt.field_change(path, found, default, is_secret);
                    differences.fields.push(Difference {
                        change,
                        is_fixed: is_within_any(path, &self.fixed),
                        top_level: keys.first().copied().unwrap_or_default().into(),
                        is_write_only: false,
                    });
                    self.add_reset(&mut differences.changes, &keys, default);
                }
                None => {
                    // The same value on both sides is shown as `mtu stays 1300`. Where only the old side is
                    // hidden, the new side must not give it away.
                    let change = attempt.field_change(path, found, found, is_secret);
                    differences.removed.push(FieldChange { new: change.old.clone(), ..change });
                }
            }
            lingering.push((path.to_owned(), is_secret));
        }
        lingering
    }

    /// Puts `default` among an update's changes, where `keys` lead.
    fn add_reset(&self, changes: &mut Map<String, Value>, keys: &[&str], default: &Value) {
        // An update sends a top-level field whole, so whatever else is wanted in that field goes too.
        if let Some(&name) = keys.first()
            && let Some(whole_wanted) = self.wanted.get(name)
        {
            changes.entry(name).or_insert_with(|| whole_wanted.clone());
        }
        removed::insert(changes, keys, default.clone());
    }
}

/// The digest of all that is wanted at one generation. Checkpoints store it, so the way that it is made never
/// changes.
fn digest_of(generation: i64, wanted: &[WantedField<'_>]) -> String {
    let mut values = Map::new();
    // The digest is published, and would let a reader test guesses at a secret.
    for field in wanted.iter().filter(|field| !field.is_secret) {
        values.insert(field.path.clone(), field.value.clone());
    }
    let mut all = json!([generation, values]);
    all.sort_all_objects();
    sha256(&all.to_string())[..16].into()
}

/// The innermost values of one top-level field, in the order of their paths.
fn leaves<'a>(name: &str, found: &'a Value, wanted: &'a Value) -> Vec<Leaf<'a>> {
    let mut leaves = Vec::new();
    let mut pending = vec![Leaf { path: name.into(), found, wanted }];
    while let Some(next) = pending.pop() {
        let Some(inner) = next.wanted.as_object() else {
            leaves.push(next);
            continue;
        };
        for (key, wanted) in inner {
            pending.push(Leaf { path: format!("{}.{key}", next.path), found: &next.found[key], wanted });
        }
    }
    leaves.sort_by(|one, other| one.path.cmp(&other.path));
    leaves
}

/// Takes what `path` names out of `fields`. A key may have dots of its own, as that of a tag often has.
fn remove(fields: &mut Map<String, Value>, path: &str) {
    fields.retain(|key, _| key != path);
    for (key, value) in fields {
        let Some(inner_path) = below(path, key) else { continue };
        // Under a list, a path names that field in every item.
        let items = match value {
            Value::Array(items) => items.as_mut_slice(),
            one => std::slice::from_mut(one),
        };
        for inner in items.iter_mut().filter_map(Value::as_object_mut) {
            remove(inner, inner_path);
        }
    }
}
