//! An object as a set of fields, which is how server-side apply and strategic merge patches see it.
//!
//! A real API server reads from each kind's schema which lists are merged item by item. There is no schema here, so
//! `Shape::list_keys` has the lists that operators mostly write. Any other list is one value.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};

use crate::lifecycle::Target;

/// One step on the way to a field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Segment {
    Field(String),
    /// The item of a list that has this key, such as `name=web`.
    Item(String),
}

/// The way to a field. It prints as `spec.template.spec.containers[name=web].image`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::testing) struct FieldPath(Vec<Segment>);

/// Each innermost value of an object. An empty object counts as one, and a null does not.
pub(in crate::testing) type FieldSet = BTreeMap<FieldPath, Value>;

/// What is known of one kind's schema.
#[derive(Clone, Copy)]
pub(in crate::testing) struct Shape {
    is_built_in: bool,
    is_service: bool,
}

/// The fields that tell a list's items apart. With none, each item is its own key.
type ListKeys = &'static [&'static str];

impl FieldPath {
    fn then(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    /// The name of the last field, and whether that is at the top of the metadata.
    fn last_field(&self) -> Option<(&str, bool)> {
        match &self.0[..] {
            [Segment::Field(top), Segment::Field(name)] => Some((name, top == "metadata")),
            [.., Segment::Field(name)] => Some((name, false)),
            _ => None,
        }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Field(name) if index == 0 => f.write_str(name)?,
                Segment::Field(name) => write!(f, ".{name}")?,
                Segment::Item(key) => write!(f, "[{key}]")?,
            }
        }
        Ok(())
    }
}

fn key_of(item: &Value, keys: ListKeys) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    if keys.is_empty() {
        return text(item);
    }
    let part = |key: &&str| match &item[key] {
        Value::Null if *key == "protocol" => "protocol=TCP".into(),
        value => format!("{key}={}", text(value)),
    };
    Vec::from_iter(keys.iter().map(part)).join(",")
}

impl Shape {
    pub fn of(kind: &Target) -> Self {
        // The API server refuses a CRD whose group has no dot.
        let group = kind.group();
        let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
        Self { is_built_in, is_service: group.is_empty() && kind.plural == "services" }
    }

    pub fn is_built_in(self) -> bool {
        self.is_built_in
    }

    /// The keys of the list at `path`, if that is merged item by item.
    fn list_keys(self, path: &FieldPath) -> Option<ListKeys> {
        match path.last_field()? {
            ("finalizers", true) => Some(&[]),
            ("ownerReferences", true) => Some(&["uid"]),
            _ if !self.is_built_in => None,
            ("containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets", _) => Some(&["name"]),
            ("volumeMounts", _) => Some(&["mountPath"]),
            ("ports", _) if self.is_service => Some(&["port", "protocol"]),
            // A container's, since they lie within an item.
            ("ports", _) if path.0.iter().any(|segment| matches!(segment, Segment::Item(_))) => {
                Some(&["containerPort", "protocol"])
            }
            _ => None,
        }
    }

    /// Whether an apply replaces the object at `path` as a whole.
    fn is_atomic(self, path: &FieldPath) -> bool {
        self.is_built_in && matches!(path.last_field(), Some(("selector" | "nodeSelector" | "roleRef", _)))
    }

    pub fn fields(self, object: &Value) -> FieldSet {
        let mut all = FieldSet::new();
        self.collect(object, &FieldPath::default(), &mut all);
        all
    }

    fn collect(self, value: &Value, path: &FieldPath, all: &mut FieldSet) {
        match (value, self.list_keys(path)) {
            (Value::Null, _) => {}
            (Value::Object(inner), _) if !inner.is_empty() && !self.is_atomic(path) => {
                for (name, field) in inner {
                    self.collect(field, &path.then(Segment::Field(name.clone())), all);
                }
            }
            (Value::Array(items), Some(keys)) => {
                for item in items {
                    self.collect(item, &path.then(Segment::Item(key_of(item, keys))), all);
                }
            }
            _ => _ = all.insert(path.clone(), value.clone()),
        }
    }

    /// Lays an applied object over `live`.
    pub fn merge_applied(self, live: &mut Value, applied: &Value) {
        self.merge(live, applied, &FieldPath::default(), &|path| self.is_atomic(path));
    }

    /// Lays a strategic merge patch over `live`. Of its directives, only `$patch: delete` on an item is known.
    pub fn merge_strategic(self, live: &mut Value, patch: &Value) {
        self.merge(live, patch, &FieldPath::default(), &|_| false);
    }

    fn merge(self, live: &mut Value, new: &Value, path: &FieldPath, is_atomic: &dyn Fn(&FieldPath) -> bool) {
        match (new, self.list_keys(path)) {
            (Value::Object(new_fields), _) if !is_atomic(path) => {
                let mut fields = live.as_object_mut().map(std::mem::take).unwrap_or_default();
                for (name, field) in new_fields {
                    if field.is_null() {
                        fields.remove(name);
                    } else {
                        let below = path.then(Segment::Field(name.clone()));
                        self.merge(fields.entry(name).or_insert(Value::Null), field, &below, is_atomic);
                    }
                }
                *live = fields.into();
            }
            (Value::Array(new_items), Some(keys)) => {
                let mut items = live.as_array_mut().map(std::mem::take).unwrap_or_default();
                for item in new_items {
                    let key = key_of(item, keys);
                    let known = items.iter().position(|old| key_of(old, keys) == key);
                    if item["$patch"] == "delete" {
                        items.retain(|old| key_of(old, keys) != key);
                        continue;
                    }
                    let index = known.unwrap_or_else(|| {
                        items.push(Value::Null);
                        items.len() - 1
                    });
                    self.merge(&mut items[index], item, &path.then(Segment::Item(key)), is_atomic);
                }
                order_like(&mut items, new_items, keys);
                *live = items.into();
            }
            _ => *live = new.clone(),
        }
    }

    /// Removes a field, and then each object or list above it that is left empty.
    pub fn remove(self, object: &mut Value, field: &FieldPath) {
        self.remove_below(object, &FieldPath::default(), &field.0);
    }

    /// Removes what `rest` leads to from `value`, which is at `path`. It tells whether `value` is to go too.
    fn remove_below(self, value: &mut Value, path: &FieldPath, rest: &[Segment]) -> bool {
        let Some((next, rest)) = rest.split_first() else { return true };
        let below = path.then(next.clone());
        match (next, &mut *value, self.list_keys(path)) {
            (Segment::Field(name), Value::Object(fields), _) => {
                if fields.get_mut(name).is_some_and(|field| self.remove_below(field, &below, rest)) {
                    fields.remove(name);
                }
            }
            (Segment::Item(key), Value::Array(items), Some(keys)) => {
                // An item cannot do without its first key, so it goes with that.
                let takes_item =
                    matches!(rest, [Segment::Field(name)] if keys.first() == Some(&name.as_str()));
                items.retain_mut(|item| {
                    key_of(item, keys) != *key || !(takes_item || self.remove_below(item, &below, rest))
                });
            }
            _ => return false,
        }
        *value == json!({}) || *value == json!([])
    }
}

/// Puts the items that `order` has into its order. The others keep their places.
fn order_like(items: &mut [Value], order: &[Value], keys: ListKeys) {
    let rank = |item: &Value| order.iter().position(|other| key_of(other, keys) == key_of(item, keys));
    let places = Vec::from_iter((0..items.len()).filter(|&place| rank(&items[place]).is_some()));
    let mut moved = Vec::from_iter(places.iter().map(|&place| items[place].take()));
    moved.sort_by_cached_key(rank);
    for (place, item) in places.into_iter().zip(moved) {
        items[place] = item;
    }
}
