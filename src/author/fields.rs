//! A field's old and new value, in a form that may be stored and shown.

use serde_json::Value;

use super::Attempt;
use crate::plan::{FieldChange, MAX_VALUE, REDACTED};

/// A field with one of these in its name is never shown.
const SECRET_NAMES: [&str; 8] =
    ["password", "passwd", "passphrase", "secret", "token", "credential", "privatekey", "apikey"];

pub(crate) fn is_secret_name(path: &str) -> bool {
    // So `api_key`, `api-key` and `apiKey` are one name.
    let name = path.to_lowercase().replace(['_', '-'], "");
    SECRET_NAMES.iter().any(|word| name.contains(word))
}

/// Whether a key anywhere inside `value` has a secret's name. A value is shown whole, so the name of its
/// own field is not enough to go by.
fn contains_secret_name(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(contains_secret_name),
        Value::Object(fields) => {
            fields.iter().any(|(key, value)| is_secret_name(key) || contains_secret_name(value))
        }
        _ => false,
    }
}

/// Whether there is a string anywhere in `value`, and so perhaps a secret.
pub(super) fn contains_text(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(contains_text),
        Value::Object(fields) => fields.values().any(contains_text),
        _ => value.is_string(),
    }
}

impl Attempt {
    /// Whether a field is a secret, by its name or by the value that is wanted for it.
    pub(crate) fn is_secret_field(&self, path: &str, wanted: &Value) -> bool {
        if is_secret_name(path) || contains_secret_name(wanted) {
            return true;
        }
        let text = wanted.to_string();
        self.redacted(&text) != text
    }

    /// Whether the last attempt read a Secret that this one has not. An old value may be a copy of
    /// one in that Secret, which redaction then does not know.
    fn has_unread_secret(&self) -> bool {
        let gathered = self.gathered.lock();
        let edges = self.lifecycle.inputs.edges.iter();
        let mut read_last_time = edges.filter(|edge| edge.target.is_secret() && !edge.is_child());
        read_last_time.any(|edge| !gathered.secrets_read.contains(&edge.target))
    }

    /// The record of one field of an action. `is_marked_secret` hides both values, whatever they look like.
    pub(crate) fn field_change(
        &self,
        path: &str,
        old: &Value,
        new: &Value,
        is_marked_secret: bool,
    ) -> FieldChange {
        // Redaction does not know what a secret was before its rotation, so a secret on either side hides
        // both sides.
        let hides_both = is_marked_secret || self.is_secret_field(path, new) || contains_secret_name(old);
        let hides_old = hides_both || (contains_text(old) && self.has_unread_secret());
        FieldChange {
            path: self.redacted_line(path, MAX_VALUE),
            old: self.value_text(old, hides_old),
            new: self.value_text(new, hides_both),
        }
    }

    /// One side of a field's change as text, or none where the field is unset.
    fn value_text(&self, value: &Value, is_hidden: bool) -> Option<String> {
        match value {
            Value::Null => None,
            _ if is_hidden => Some(REDACTED.into()),
            _ => Some(self.redacted_line(&value.to_string(), MAX_VALUE)),
        }
    }
}
