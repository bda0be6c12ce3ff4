//! Tests for values that are left out of stored JSON.

use serde_json::{Value, json};

/// Whether `value` is its type's default, for serde's `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Whether `value` is what a default looks like in JSON: null, false, zero or empty.
pub(crate) fn is_unset(value: &Value) -> bool {
    [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})].contains(value)
}
