//! The body of a server-side apply, and how it compares with the object that the cluster has.

use k8s_openapi::ByteString;
use serde::Serialize;
use serde_json::{Value, json};

use super::Attempt;
use crate::{lifecycle::Target, status::patch::fields, text::digest};

/// What the author has given for `target`, in the form in which the cluster will have it.
pub(super) fn as_stored(target: &Target, given: &impl Serialize) -> Value {
    let mut parts = fields(given);
    // The API server moves `stringData` into `data`, so only `data` can be compared with the live Secret.
    let string_data = if target.is_secret() { parts.remove("stringData") } else { None };
    let mut json = Value::from(parts);
    if let Some(Value::Object(string_data)) = &string_data {
        for (key, text) in string_data {
            json["data"][key] = json!(ByteString(text.as_str().unwrap_or_default().into()));
        }
    }
    json
}

/// The body as text, with none of a Secret's values and its keys in order, to make a digest of.
fn text_of(mut body: Value, target: &Target) -> String {
    // Whoever may read only a Secret's metadata could guess a value from its digest.
    if target.is_secret()
        && let Some(Value::Object(data)) = body.get_mut("data")
    {
        for value in data.values_mut() {
            *value = Value::Null;
        }
    }
    body.sort_all_objects();
    body.to_string()
}

/// The digest that goes on the object itself. It is stored, so the way that it is made never changes.
pub(super) fn digest_of(body: Value, target: &Target) -> u64 {
    digest([text_of(body, target)])
}

impl Attempt {
    /// A digest that may go into status and the log. Any object's body can hold a secret, such as a password in
    /// a container's `env`, and a digest of that would let a reader test guesses.
    pub(super) fn public_digest_of(&self, body: Value, target: &Target) -> String {
        format!("{:016x}", digest([self.redacted(&text_of(body, target))]))
    }
}

/// Whether `live` has all of `wanted`. A list must have the same items, in the same order.
pub(super) fn satisfies(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(wanted)) => wanted.iter().all(|(key, value)| satisfies(&live[key], value)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len()
                && live.iter().zip(wanted).all(|(live, wanted)| satisfies(live, wanted))
        }
        // The API server leaves most empty lists out.
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        _ => wanted.is_null() || live == wanted,
    }
}

/// Whether `live` has all of `wanted`, where a list may have its items in any order and beside any others.
pub(super) fn includes(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(wanted) => wanted.iter().all(|(key, value)| includes(&live[key], value)),
        Value::Array(wanted) => {
            wanted.iter().all(|wanted| items(live).iter().any(|live| includes(live, wanted)))
        }
        _ => wanted.is_null() || live == wanted,
    }
}

/// The items of a list, and none for any other value.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
