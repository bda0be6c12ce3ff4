//! The edits that a schema allows of a spec: each field set, changed and removed.

use serde_json::{Map, Value, json};

use super::scalars::{numbers, strings, successor};

/// How deep an edit may lie in a spec. Each level that is missing has to be made up.
const MAX_DEPTH: usize = 6;
/// How many other values of an enum are tried.
const MAX_VARIANTS: usize = 4;

/// What made-up strings are made from.
#[derive(Clone, Copy)]
pub(super) struct Words<'a> {
    /// The object's name, so that two objects do not get the same value.
    pub stem: &'a str,
    /// The names of the objects that a field could refer to.
    pub names: &'a [String],
}

/// A field in a spec.
#[derive(Clone, Copy)]
struct Field<'a> {
    name: &'a str,
    schema: &'a Value,
    depth: usize,
}

/// The other values of something. Each inner list changes one field, the most telling value first.
type Changes = Vec<Vec<Value>>;

/// Other specs than `spec`, each of which differs in one field. Every field comes once before any comes again, so
/// that a limit leaves none out.
pub(super) fn other_specs(schema: &Value, spec: &Value, words: Words<'_>) -> Vec<Value> {
    let by_field = words.changes(Field { name: "spec", schema, depth: 0 }, Some(spec));
    let rounds = by_field.iter().map(Vec::len).max().unwrap_or(0);
    let mut all = Vec::new();
    for other in (0..rounds).flat_map(|round| by_field.iter().filter_map(move |values| values.get(round))) {
        if other != spec && !all.contains(other) {
            all.push(other.clone());
        }
    }
    all
}

/// Fails, with the fields that there are, unless the schema has a field at `path`.
pub(super) fn check_path(schema: &Value, path: &[&str]) -> Result<(), String> {
    let Some((name, rest)) = path.split_first() else { return Ok(()) };
    let mut known = Vec::new();
    for variant in variants(schema) {
        let Some(properties) = variant["properties"].as_object() else { return Ok(()) };
        if let Some(field) = properties.get(*name) {
            return check_path(field, rest);
        }
        known.extend(properties.keys().cloned());
    }
    Err(format!("there is no field {name:?}, only {}", known.join(", ")))
}

/// The forms that a value can have, other than null. There are several for an enum.
fn variants(schema: &Value) -> Vec<&Value> {
    let alternatives =
        ["oneOf", "anyOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let mut all = Vec::from_iter(alternatives.flat_map(variants));
    // A struct with a flattened enum has both alternatives and properties of its own.
    if all.is_empty() || schema["properties"].is_object() {
        all.insert(0, schema);
    }
    all.retain(|variant| variant["type"] != "null" && variant["enum"] != json!([null]));
    all
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || schema["type"].as_array().is_some_and(|all| all.contains(&json!(name)))
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)))
}

/// Whether `value` is of this form, as far as its type and its required fields tell.
fn fits(schema: &Value, value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let mut tags =
                fields.iter().filter_map(|(name, own)| Some((schema["properties"][name].get("const")?, own)));
            has_type(schema, "object")
                && required.all(|name| fields.contains_key(name))
                && tags.all(|(tag, own)| tag == own)
        }
        Value::Array(_) => has_type(schema, "array"),
        Value::String(_) => has_type(schema, "string"),
        Value::Bool(_) => has_type(schema, "boolean"),
        Value::Number(_) => has_type(schema, "integer") || has_type(schema, "number"),
        Value::Null => false,
    }
}

/// The CEL rules of a schema that compare with the old value. The API server would refuse the edits that they forbid.
fn transition_rules(schema: &Value) -> impl Iterator<Item = &str> {
    let rules = schema["x-kubernetes-validations"].as_array().into_iter().flatten();
    rules.filter_map(|rule| rule["rule"].as_str()).filter(|rule| rule.contains("oldSelf"))
}

/// `fields` with this one set, or with null removed.
fn with_field(fields: &Map<String, Value>, name: &str, value: Value) -> Value {
    let mut fields = fields.clone();
    match value {
        Value::Null => fields.remove(name),
        value => fields.insert(name.into(), value),
    };
    fields.into()
}

fn map_values(changes: Changes, wrap: impl Fn(Value) -> Value) -> impl Iterator<Item = Vec<Value>> {
    changes.into_iter().map(move |values| values.into_iter().map(&wrap).collect())
}

impl<'a> Field<'a> {
    fn below(self, name: &'a str, schema: &'a Value) -> Self {
        Self { name, schema, depth: self.depth + 1 }
    }
}

impl Words<'_> {
    /// Other values for a field, which may have none now.
    fn changes(self, field: Field<'_>, current: Option<&Value>) -> Changes {
        let is_frozen = transition_rules(field.schema).any(|rule| !rule.contains("oldSelf."));
        if field.depth > MAX_DEPTH || is_frozen {
            return Changes::new();
        }
        let mut constants = Vec::new();
        let mut all = Changes::new();
        for schema in variants(field.schema) {
            let listed =
                schema["enum"].as_array().cloned().or_else(|| Some(vec![schema.get("const")?.clone()]));
            match listed {
                Some(values) => constants.extend(values),
                None => {
                    let current = current.filter(|value| fits(schema, value));
                    all.extend(self.changes_of_one_form(Field { schema, ..field }, current));
                }
            }
        }
        constants.retain(|value| !value.is_null());
        constants.retain(|value| Some(value) != current);
        constants.truncate(MAX_VARIANTS);
        all.insert(0, constants);
        for values in &mut all {
            values.retain(|value| Some(value) != current);
        }
        all.retain(|values| !values.is_empty());
        all
    }

    fn changes_of_one_form(self, field: Field<'_>, current: Option<&Value>) -> Changes {
        let schema = field.schema;
        if has_type(schema, "boolean") {
            vec![vec![json!(true), json!(false)]]
        } else if has_type(schema, "integer") || has_type(schema, "number") {
            vec![numbers(schema, current)]
        } else if has_type(schema, "string") {
            vec![self.texts(field, current)]
        } else if has_type(schema, "array") {
            self.changes_of_list(field, current.and_then(Value::as_array).map_or(&[], Vec::as_slice))
        } else if schema["properties"].is_object() {
            self.changes_of_struct(field, current.and_then(Value::as_object))
        } else if schema["additionalProperties"].is_object() {
            self.changes_of_map(field, &current.and_then(Value::as_object).cloned().unwrap_or_default())
        } else {
            Changes::new()
        }
    }

    fn texts(self, field: Field<'_>, current: Option<&Value>) -> Vec<Value> {
        let name = field.name.to_lowercase();
        let may_refer = ["ref", "secret", "configmap"].iter().any(|word| name.contains(word));
        let names = self.names.iter().filter(|_| may_refer && field.schema["pattern"].is_null());
        names.map(|name| json!(name)).take(2).chain(strings(field.schema, current, self.stem)).collect()
    }

    /// Some value for a field that has none.
    fn any_value(self, field: Field<'_>) -> Option<Value> {
        self.changes(field, None).into_iter().flatten().next()
    }

    fn changes_of_struct(self, field: Field<'_>, current: Option<&Map<String, Value>>) -> Changes {
        let mut properties = Vec::from_iter(field.schema["properties"].as_object().into_iter().flatten());
        let mut all = Changes::new();
        let fields = match current {
            Some(fields) => fields.clone(),
            None => {
                let required = properties.iter().filter(|(name, _)| is_required(field.schema, name));
                let with_value = |(name, schema): &(&String, &Value)| {
                    Some(((*name).clone(), self.any_value(field.below(name, schema))?))
                };
                let Some(least) = required.map(with_value).collect::<Option<Map<_, _>>>() else { return all };
                all.push(vec![least.clone().into()]);
                // What has just been made up has nothing to show by another value.
                properties.retain(|(name, _)| !least.contains_key(*name));
                least
            }
        };
        for (name, schema) in properties {
            if transition_rules(field.schema).any(|rule| rule.contains(&format!("oldSelf.{name}"))) {
                continue;
            }
            let own = fields.get(name).filter(|value| !value.is_null());
            let mut changes = self.changes(field.below(name, schema), own);
            let may_go = !is_required(field.schema, name) && transition_rules(schema).next().is_none();
            // The API server puts the default in the place of what is removed.
            let removed = schema["default"].clone();
            if may_go && own.is_some_and(|own| *own != removed) {
                changes.push(vec![removed]);
            }
            all.extend(map_values(changes, |value| with_field(&fields, name, value)));
        }
        all
    }

    fn changes_of_map(self, field: Field<'_>, entries: &Map<String, Value>) -> Changes {
        let entry = field.below("", &field.schema["additionalProperties"]);
        let new_key = entries.keys().next_back().map_or("key1".into(), |last| successor(last));
        let has_room =
            field.schema["maxProperties"].as_u64().is_none_or(|most| (entries.len() as u64) < most);
        let added =
            self.any_value(entry).filter(|_| has_room).map(|value| with_field(entries, &new_key, value));
        let mut all = vec![Vec::from_iter(added)];
        if let Some((key, value)) = entries.iter().next() {
            if field.schema["minProperties"].as_u64().unwrap_or(0) < entries.len() as u64 {
                all.push(vec![with_field(entries, key, Value::Null)]);
            }
            all.extend(map_values(self.changes(entry, Some(value)), |value| with_field(entries, key, value)));
        }
        all
    }

    fn changes_of_list(self, field: Field<'_>, items: &[Value]) -> Changes {
        let item = field.below(field.name, &field.schema["items"]);
        let count = items.len() as u64;
        let least = field.schema["minItems"].as_u64().unwrap_or(0);
        let most = field.schema["maxItems"].as_u64().unwrap_or(u64::MAX);

        // Two more, since code that handles one item at a time may stop after the first.
        let mut longer = Vec::new();
        let mut list = items.to_vec();
        while (list.len() as u64) < most.min((count + 2).max(least)) {
            let Some(new) = self.item_after(item, &list) else { break };
            list.push(new);
            longer.extend((list.len() as u64 >= least).then(|| json!(list)));
        }
        let mut all = vec![longer];
        let Some((first, rest)) = items.split_first() else { return all };
        if count > least {
            all.push(vec![json!(rest), json!(items[..least as usize])]);
        }
        let changes = self.changes(item, Some(first)).into_iter().map(|mut values| {
            values.retain(|value| !rest.contains(value));
            values
        });
        all.extend(map_values(changes.collect(), |value| json!([&[value], rest].concat())));
        all
    }

    /// A new item. It differs from the last in each required string and number, since any of them may be its key.
    fn item_after(self, item: Field<'_>, items: &[Value]) -> Option<Value> {
        let Some(last) = items.last() else { return self.any_value(item) };
        let Some(fields) = last.as_object() else {
            return self.changes(item, Some(last)).into_iter().flatten().find(|new| !items.contains(new));
        };
        let schema = variants(item.schema).into_iter().find(|schema| fits(schema, last))?;
        let mut new = fields.clone();
        for (name, value) in new.iter_mut().filter(|(name, _)| is_required(schema, name)) {
            if value.is_string() || value.is_number() {
                let others = self.changes(item.below(name, &schema["properties"][name]), Some(value));
                let is_unused = |other: &Value| items.iter().all(|old| old[name] != *other);
                *value = others.into_iter().flatten().find(is_unused).unwrap_or(value.clone());
            }
        }
        Some(Value::from(new)).filter(|new| !items.contains(new))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn others(field: Value, current: Value) -> Vec<Value> {
        let schema = json!({"type": "object", "properties": {"a": field}});
        let words = Words { stem: "web", names: &[] };
        other_specs(&schema, &json!({"a": current}), words)
            .into_iter()
            .map(|spec| spec["a"].clone())
            .collect()
    }

    #[test]
    fn a_field_is_set_changed_and_removed_within_what_its_schema_allows() {
        let cases = [
            (json!({"type": "integer", "minimum": 1, "maximum": 5}), json!(5), json!([4, null, 1])),
            (
                json!({"type": "integer", "exclusiveMinimum": 0, "multipleOf": 8}),
                json!(16),
                json!([24, null, 8]),
            ),
            (json!({"type": ["integer", "null"], "minimum": 68}), json!(null), json!([69, 68])),
            (json!({"type": "integer", "default": 3}), json!(1), json!([2, 3, 0])),
            (json!({"type": "boolean"}), json!(true), json!([false, null])),
            (json!({"type": "string", "enum": ["a", "b"]}), json!("a"), json!(["b", null])),
            (
                json!({"anyOf": [{"oneOf": [{"const": "a"}, {"const": "b"}]}, {"type": "null"}]}),
                json!(null),
                json!(["a", "b"]),
            ),
            (json!({"type": "string"}), json!("9Gi"), json!(["10Gi", null])),
            (json!({"type": "string"}), json!(null), json!(["web1", "web2"])),
            (json!({"type": "string", "maxLength": 3}), json!("abc"), json!(["a", null])),
            (json!({"type": "string", "format": "ipv4"}), json!("192.0.2.1"), json!(["192.0.2.2", null])),
            (json!({"type": "string", "pattern": "(?!x)"}), json!(null), json!([])),
            (
                json!({"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]}),
                json!("a"),
                json!([]),
            ),
            (
                json!({"type": "array", "items": {"type": "integer"}, "minItems": 1, "maxItems": 2}),
                json!([7]),
                json!([[7, 8], [8], null, [6], [0]]),
            ),
            (
                json!({"type": "object", "additionalProperties": {"type": "string"}}),
                json!({"k": "v"}),
                json!([{"k": "v", "k2": "web1"}, {}, {"k": "v2"}, null]),
            ),
        ];
        for (schema, current, expected) in cases {
            assert_eq!(json!(others(schema.clone(), current)), expected, "{schema}");
        }
    }

    #[test]
    fn a_made_up_string_matches_its_pattern() {
        for pattern in [r"^[A-Z]{2}-\d{3}$", r"^\d+(Mi|Gi)$", "^(eu|us)-[a-z]+-[1-3]$"] {
            let made = others(json!({"type": "string", "pattern": pattern}), Value::Null);
            let regex = regex::Regex::new(pattern).unwrap();
            assert!(
                made.len() == 2 && made.iter().all(|one| regex.is_match(one.as_str().unwrap())),
                "{made:?}"
            );
        }
    }

    #[test]
    fn a_new_item_of_a_list_has_keys_of_its_own() {
        let properties = json!({"name": {"type": "string"}, "port": {"type": "integer"}});
        let items = json!({"type": "object", "properties": properties, "required": ["name", "port"]});
        let made = others(json!({"type": "array", "items": items}), json!([{"name": "http", "port": 80}]));
        assert_eq!(made[0], json!([{"name": "http", "port": 80}, {"name": "http2", "port": 81}]));
    }
}
