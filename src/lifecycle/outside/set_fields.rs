//! Which fields the layer has set on the resource, so that it notices when one leaves the spec.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lifecycle::is_default;

/// The bytes of all paths together. Those past it are not tracked.
const MAX_PATHS: usize = 4 * 1024;
/// What a path takes in a JSON list beside its own text: two quotes and a comma.
const JSON_OVERHEAD: usize = 3;

/// The fields that the layer has set on the resource.
///
/// It is part of the outside resource's record, so its names are a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetFields {
    /// The last generation of which no field is known to have been removed since.
    pub generation: i64,
    /// Their paths, such as `disk.size`, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paths: Vec<String>,
    /// Those of them whose values are never shown. Once one has left the spec, nothing else may say so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: Vec<String>,
}

impl SetFields {
    /// As many of `all` as there is room for. Each path comes with whether it is a secret's.
    pub fn new(generation: i64, mut all: Vec<(String, bool)>) -> Self {
        all.sort();
        let mut fields = Self { generation, ..Self::default() };
        let mut room = MAX_PATHS;
        for (path, is_secret) in all {
            // A secret's path is in both lists.
            let copies = if is_secret { 2 } else { 1 };
            let Some(left) = room.checked_sub((path.len() + JSON_OVERHEAD) * copies) else { break };
            room = left;
            if is_secret {
                fields.secret.push(path.clone());
            }
            fields.paths.push(path);
        }
        fields
    }

    /// A guess for a resource that has not been compared yet: the fields of the object's spec. One that the
    /// cloud calls something else is not found on the resource, and is dropped at the first comparison.
    pub fn of_spec(generation: i64, spec: &Value) -> Self {
        let mut paths = Vec::new();
        let fields = spec.as_object().into_iter().flatten();
        let mut unvisited = Vec::from_iter(fields.map(|(key, value)| (key.clone(), value)));
        while let Some((path, value)) = unvisited.pop() {
            match value {
                Value::Object(inner) => {
                    unvisited.extend(inner.iter().map(|(key, one)| (format!("{path}.{key}"), one)))
                }
                Value::Null => {}
                _ => paths.push((path, false)),
            }
        }
        Self::new(generation, paths)
    }
}
