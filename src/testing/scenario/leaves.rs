//! A JSON value as a flat map, so that two can be compared field by field.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// The keys that lead to a field.
pub(super) type Path = Vec<String>;
/// Each field that is neither an object nor null. A list counts as one value, in whatever order it is.
pub(super) type Leaves = BTreeMap<Path, Value>;

pub(super) fn leaves(value: &Value) -> Leaves {
    match value {
        Value::Null => Leaves::new(),
        Value::Object(fields) => {
            let mut all = Leaves::new();
            for (key, field) in fields {
                for (mut path, leaf) in leaves(field) {
                    path.insert(0, key.clone());
                    all.insert(path, leaf);
                }
            }
            all
        }
        Value::Array(items) => {
            let mut items = items.clone();
            items.sort_by_cached_key(Value::to_string);
            [(Path::new(), items.into())].into()
        }
        leaf => [(Path::new(), leaf.clone())].into(),
    }
}

/// The JSON object that has these leaves.
pub(super) fn tree(leaves: Leaves) -> Value {
    let mut all = json!({});
    for (path, leaf) in leaves {
        let nested = path.into_iter().rfold(leaf, |inner, key| json!({key: inner}));
        json_patch::merge(&mut all, &nested);
    }
    all
}

/// The first field of `wanted` that `found` lacks, in words.
pub(super) fn first_difference(wanted: &Leaves, found: &Value) -> Option<String> {
    let found = leaves(found);
    wanted.iter().find_map(|(path, value)| {
        let actual = found.get(path).unwrap_or(&Value::Null);
        (actual != value).then(|| format!("{} {actual}, where its spec gives {value}", path.join(".")))
    })
}
