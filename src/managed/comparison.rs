//! What the spec wants, beside what the cloud has.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    field_names::{self, Warned},
    matching::{Lists, below, is_within},
    removed::{self, Removed, WhenRemoved, spec_has},
};
use crate::{
    Attempt, Failure,
    lifecycle::outside::{Difference, Differences, SetFields},
    plan::FieldChange,
    text::sha256,
};

/// The fields that the spec sets, each with the cloud's value.
///
/// A field that is null or left out is the cloud's to choose, at any depth. A list wants the same
/// items in the same order. A value inside a field is named by its path, such as `disk.zone`, and so
/// is a value in each item of a list.
///
/// A field that the layer has set, and that then leaves the spec, waits for a person's decision. Say what
/// it means with [`when_removed`](Self::when_removed) or [`left_when_removed`](Self::left_when_removed).
///
/// A name that matches no field is warned of once. One that nearly matches a field is a failure.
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
    lists: Lists,
    when_removed: WhenRemoved,
}

/// A value with nothing but a list inside it.
struct Leaf<'a> {
    path: String,
    found: &'a Value,
    wanted: &'a Value,
}

struct WantedField {
    path: String,
    is_secret: bool,
    /// The cloud has the wanted value.
    is_met: bool,
}

fn add<'a>(list: &mut Vec<String>, names: impl IntoIterator<Item = &'a str>) {
    list.extend(names.into_iter().map(Into::into));
}

impl Comparison {
    /// Compares each field of `wanted` with the one of that name in `found`, as serde writes them.
    pub fn of(wanted: &impl Serialize, found: &impl Serialize) -> Self {
        let mut all = Self::default();
        match (all.json(wanted), all.json(found)) {
            (Value::Object(wanted), found) => {
                all.order = wanted.keys().cloned().collect();
                all.wanted = wanted;
                all.found = if let Value::Object(found) = found { found } else { Map::new() };
                all
            }
            (wanted, found) => all.field("value", wanted, found),
        }
    }

    /// Compares one more field, in the place of any of that name.
    pub fn field(mut self, name: &str, wanted: impl Serialize, found: impl Serialize) -> Self {
        let (wanted, found) = (self.json(&wanted), self.json(&found));
        self.wanted.insert(name.into(), wanted);
        self.found.insert(name.into(), found);
        self.order.retain(|other| other != name);
        self.order.push(name.into());
        self
    }

    /// These fields cannot change. A difference in one is a failure, and nothing is sent.
    pub fn fixed<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        add(&mut self.fixed, names);
        self
    }

    /// The values of these fields are never shown or stored. That is so by itself for a name with
    /// `password`, `secret`, `token` or the like in it.
    pub fn secret<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        add(&mut self.secret, names);
        self
    }

    /// These fields are neither compared nor among an update's changes.
    pub fn ignore<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        add(&mut self.ignored, names);
        self
    }

    /// In these fields a list wants the same items, in any order.
    pub fn unordered<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        add(&mut self.lists.unordered, names);
        self
    }

    /// In these fields a list may have more items than are wanted, in any order.
    pub fn at_least<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        add(&mut self.lists.at_least, names);
        self
    }

    /// Once this field leaves the spec it is reset to `default`, and is then the cloud's to choose again.
    /// With `None`, the update gets a null for it, and the cloud must unset it.
    pub fn when_removed(mut self, name: &str, default: impl Serialize) -> Self {
        let default = self.json(&default);
        self.when_removed.defaults.push((name.into(), default));
        self
    }

    /// These fields keep their values once they leave the spec, and nobody is asked.
    pub fn left_when_removed<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        add(&mut self.when_removed.left, names);
        self
    }

    fn json(&mut self, value: &impl Serialize) -> Value {
        serde_json::to_value(value).unwrap_or_else(|error| {
            self.error.get_or_insert(error.to_string());
            Value::Null
        })
    }

    /// `set` holds the fields that the layer has set so far.
    pub(super) fn differences(
        mut self,
        attempt: &Attempt,
        warned: &Warned,
        set: Option<&SetFields>,
    ) -> Result<Differences, Failure> {
        let bad = |message: String| Failure::invalid(message).with_code("BadComparison");
        if let Some(error) = &self.error {
            return Err(bad(format!("what `compare` was given does not serialise as JSON: {error}")));
        }
        let lists = [&self.fixed, &self.secret, &self.ignored, &self.lists.unordered, &self.lists.at_least];
        let names = lists.into_iter().flatten().chain(self.when_removed.names());
        let names = Vec::from_iter(names.map(String::as_str));
        field_names::check(&names, &self.wanted, &self.found, warned).map_err(bad)?;
        for path in &self.ignored {
            remove(&mut self.wanted, path);
        }

        let mut differences = Differences::default();
        let mut digested = Map::new();
        let mut all_wanted = Vec::new();
        for (name, wanted) in self.order.iter().filter_map(|name| self.wanted.get_key_value(name)) {
            let found = self.found.get(name).unwrap_or(&Value::Null);
            for Leaf { path, found, wanted: leaf } in leaves(name, found, wanted) {
                if leaf.is_null() {
                    continue;
                }
                let is_marked = self.is_marked_secret(&path);
                let is_met = self.lists.holds(&path, found, leaf);
                if !is_met {
                    let is_fixed = self.fixed.iter().any(|fixed| {
                        is_within(&path, fixed) || self.lists.differ_inside(&path, fixed, found, leaf)
                    });
                    let change = attempt.field_change(&path, found, leaf, is_marked);
                    differences.fields.push(Difference { change, is_fixed });
                    differences.changes.entry(name).or_insert_with(|| wanted.clone());
                }
                // The digest is published, and would let a reader test guesses at a secret.
                let is_secret = is_marked || attempt.is_secret_field(&path, leaf);
                if !is_secret {
                    digested.insert(path.clone(), leaf.clone());
                }
                all_wanted.push(WantedField { path, is_secret, is_met });
            }
        }
        // Checkpoints hold this digest, so the way that it is made never changes.
        let mut all = json!([attempt.lifecycle().generation(), digested]);
        all.sort_all_objects();
        differences.wanted = sha256(&all.to_string())[..16].into();
        self.add_removed(&mut differences, &all_wanted, set.unwrap_or(&SetFields::default()), attempt);
        Ok(differences)
    }

    /// A list that has a secret in it is shown whole or not at all.
    fn is_marked_secret(&self, path: &str) -> bool {
        self.secret.iter().any(|secret| is_within(path, secret) || is_within(secret, path))
    }

    /// Adds a reset or a question for each field that has left the spec, and what is set from now on.
    fn add_removed(
        &self,
        differences: &mut Differences,
        wanted: &[WantedField],
        set: &SetFields,
        attempt: &Attempt,
    ) {
        let generation = attempt.lifecycle().generation();
        // A value and an object of values can take each other's place.
        let is_wanted =
            |path: &str| wanted.iter().any(|one| is_within(&one.path, path) || is_within(path, &one.path));
        let is_settled =
            |path: &str| is_wanted(path) || self.ignored.iter().any(|name| is_within(path, name));
        // With no edit, the operator wanted it for a reason of its own. And one that the spec still has was
        // only guessed to be set, such as an image that nothing but the create uses.
        let is_edited_out = |path: &str| generation != set.generation && !spec_has(attempt, path);

        let mut lingering = Vec::new();
        for Removed { path, keys, found, default } in
            self.when_removed.among(set, is_edited_out, &self.found, is_settled)
        {
            let is_secret = self.is_marked_secret(path) || set.secret.iter().any(|secret| secret == path);
            match default {
                Some(default) if !default.is_null() && self.lists.holds(path, found, default) => continue,
                Some(default) => {
                    let change = attempt.field_change(path, found, default, is_secret);
                    let is_fixed = self.fixed.iter().any(|fixed| is_within(path, fixed));
                    differences.fields.push(Difference { change, is_fixed });
                    // An update sends a top-level field whole.
                    if let Some((name, rest)) = keys.first().and_then(|name| self.wanted.get_key_value(*name))
                    {
                        differences.changes.entry(name).or_insert_with(|| rest.clone());
                    }
                    removed::insert(&mut differences.changes, &keys, default.clone());
                }
                None => {
                    let change = attempt.field_change(path, found, found, is_secret);
                    differences.removed.push(FieldChange { new: change.old.clone(), ..change });
                }
            }
            lingering.push((path.to_owned(), is_secret));
        }

        // While a question is open, the edit that has raised it must still show as one.
        let since = if differences.removed.is_empty() { generation } else { set.generation };
        let entry = |one: &WantedField| (one.path.clone(), one.is_secret);
        // A value that was only asked for, and may yet be refused, has not been set.
        let is_set = |one: &&WantedField| one.is_met || set.paths.binary_search(&one.path).is_ok();
        let set_now = wanted.iter().filter(is_set).map(entry).chain(lingering.clone());
        differences.set = SetFields::new(since, set_now.collect());
        differences.set_after_update =
            SetFields::new(since, wanted.iter().map(entry).chain(lingering).collect());
        differences.set_after_leaving = SetFields::new(generation, wanted.iter().map(entry).collect());
    }
}

/// The innermost values of one top-level field, in the order of their paths.
fn leaves<'a>(name: &str, found: &'a Value, wanted: &'a Value) -> Vec<Leaf<'a>> {
    let (mut leaves, mut next) = (Vec::new(), vec![Leaf { path: name.into(), found, wanted }]);
    while let Some(leaf) = next.pop() {
        let Some(inner) = leaf.wanted.as_object() else {
            leaves.push(leaf);
            continue;
        };
        for (key, wanted) in inner {
            next.push(Leaf { path: format!("{}.{key}", leaf.path), found: &leaf.found[key], wanted });
        }
    }
    leaves.sort_by(|one, other| one.path.cmp(&other.path));
    leaves
}

/// Takes what `path` names out of `fields`. A key may have dots of its own, as that of a tag often has.
fn remove(fields: &mut Map<String, Value>, path: &str) {
    fields.retain(|key, _| key != path);
    for (key, value) in fields {
        let Some(rest) = below(path, key) else {
            continue;
        };
        let items = match value {
            Value::Array(items) => items.as_mut_slice(),
            one => std::slice::from_mut(one),
        };
        items.iter_mut().filter_map(Value::as_object_mut).for_each(|inner| remove(inner, rest));
    }
}
