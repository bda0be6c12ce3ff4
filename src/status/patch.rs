//! A status as JSON: what the author changed in it, and the patch between two.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

pub(crate) type Fields = Map<String, Value>;

/// The top-level fields that are not the author's to set as a whole.
pub(crate) const OWN_FIELDS: [&str; 3] = ["observedGeneration", "conditions", "lifecycle"];

/// The fields of a status. Nulls are left out, as the API server leaves them out of a patch.
pub(crate) fn fields(status: &impl Serialize) -> Fields {
    fn strip(fields: &mut Fields) {
        fields.retain(|_, value| !value.is_null());
        fields.values_mut().filter_map(Value::as_object_mut).for_each(strip);
    }
    let Ok(Value::Object(mut fields)) = serde_json::to_value(status) else { return Fields::new() };
    strip(&mut fields);
    fields
}

/// The top-level fields of `status` that are the author's.
pub(crate) fn authored(status: &Value) -> impl Iterator<Item = (&String, &Value)> {
    status.as_object().into_iter().flatten().filter(|(key, _)| !OWN_FIELDS.contains(&key.as_str()))
}

pub(crate) fn find_condition<'a>(status: &'a Value, kind: &str) -> Option<&'a Value> {
    status["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}

/// What the author changed. Null removes a field or a condition.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StatusChange {
    fields: Fields,
    conditions: BTreeMap<String, Value>,
}

fn condition_list(status: &Fields) -> Vec<Value> {
    status.get("conditions").and_then(Value::as_array).cloned().unwrap_or_default()
}

fn conditions_by_type(status: &Fields) -> Fields {
    let with_type = |condition: Value| Some((condition["type"].as_str()?.to_owned(), condition));
    condition_list(status).into_iter().filter_map(with_type).collect()
}

/// What is in `after` and differs, and null for what has gone.
fn changes(before: &Fields, mut after: Fields) -> Fields {
    for key in before.keys() {
        after.entry(key).or_insert(Value::Null);
    }
    after.retain(|key, value| before.get(key) != Some(value));
    after
}

impl StatusChange {
    /// `removed` names the conditions that the author has asked to remove.
    pub fn between(before: &Fields, after: Fields, removed: &[String]) -> Self {
        let old = conditions_by_type(before);
        let mut new = conditions_by_type(&after);
        new.retain(|kind, _| !removed.contains(kind));
        for (kind, condition) in &mut new {
            keep_transition_time(old.get(kind), condition);
        }
        // A condition that the author's new status merely lacks may be someone else's, so it stays unless it
        // was removed by name.
        let is_meant = |(kind, condition): &(String, Value)| !condition.is_null() || removed.contains(kind);
        let conditions = changes(&old, new).into_iter().filter(is_meant).collect();
        let mut fields = changes(before, after);
        fields.retain(|key, _| !OWN_FIELDS.contains(&key.as_str()));
        Self { fields, conditions }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn extend(&mut self, later: Self) {
        self.fields.extend(later.fields);
        self.conditions.extend(later.conditions);
    }

    /// Without the fields that `refusal` names, if it names any.
    pub fn without_named(&self, refusal: &str) -> Option<Self> {
        let is_named = |key: &str| {
            let path = format!("status.{key}");
            let mut rests = refusal.match_indices(&path).map(|(at, _)| &refusal[at + path.len()..]);
            rests.any(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        let mut rest = self.clone();
        rest.fields.retain(|key, _| !is_named(key));
        rest.conditions.retain(|_, _| !is_named("conditions"));
        (rest != *self).then_some(rest)
    }

    pub fn apply(&self, status: &mut Fields) {
        status.extend(self.fields.clone());
        status.retain(|_, value| !value.is_null());
        for (kind, condition) in &self.conditions {
            set_condition(status, kind, Some(condition.clone()).filter(Value::is_object));
        }
    }
}

/// A condition's time is that of the last change of its status, whatever else changes.
fn keep_transition_time(old: Option<&Value>, new: &mut Value) {
    let since =
        old.filter(|old| old["status"] == new["status"]).and_then(|old| old.get("lastTransitionTime"));
    if let (Some(since), Some(new)) = (since, new.as_object_mut()) {
        new.insert("lastTransitionTime".into(), since.clone());
    }
}

/// Puts `condition` in the place of the one of this type, or with none removes that.
pub(crate) fn set_condition(status: &mut Fields, kind: &str, condition: Option<Value>) {
    if !status.get("conditions").is_some_and(Value::is_array) {
        if condition.is_none() {
            return;
        }
        status.insert("conditions".into(), Value::Array(Vec::new()));
    }
    let Some(Value::Array(list)) = status.get_mut("conditions") else { return };
    match (list.iter().position(|known| known["type"] == kind), condition) {
        (None, None) => {}
        (None, Some(new)) => list.push(new),
        (Some(index), None) => drop(list.remove(index)),
        (Some(index), Some(mut new)) => {
            keep_transition_time(list.get(index), &mut new);
            list[index] = new;
        }
    }
}

/// The JSON merge patch from `before` to `after`.
pub(crate) fn merge_patch(before: &Fields, after: Fields) -> Fields {
    let mut patch = changes(before, after);
    for (key, value) in &mut patch {
        if let (Some(Value::Object(old)), Value::Object(new)) = (before.get(key), &mut *value) {
            *new = merge_patch(old, std::mem::take(new));
        }
    }
    patch
}
