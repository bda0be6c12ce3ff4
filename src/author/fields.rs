//! A field's old and new value, in a form that may be stored and shown.

use serde_json::Value;

use super::Attempt;
use crate::{
    plan::{FieldChange, MAX_VALUE, REDACTED},
    text::{clean, cut},
};

/// A field with one of these in its name is never shown.
const SECRET_NAMES: [&str; 8] =
    ["password", "passwd", "passphrase", "secret", "token", "credential", "privatekey", "apikey"];
/// Far more of a value than is shown, so that redaction sees a secret whole before the last cut.
const MAX_REDACTED: usize = 32 * 1024;

pub(super) fn is_secret_name(path: &str) -> bool {
    let name = path.to_lowercase().replace(['_', '-'], "");
    SECRET_NAMES.iter().any(|word| name.contains(word))
}

/// A list is shown whole, with whatever its items hold.
fn holds_secret(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_secret),
        Value::Object(fields) => fields.iter().any(|(key, value)| is_secret_name(key) || holds_secret(value)),
        _ => false,
    }
}

/// Whether there is text anywhere in it, and so perhaps a secret.
pub(super) fn is_text(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_text),
        Value::Object(fields) => fields.values().any(is_text),
        _ => value.is_string(),
    }
}

impl Attempt {
    /// Whether the field is a secret, by its name or by what it is wanted to hold.
    pub(crate) fn is_secret_field(&self, path: &str, wanted: &Value) -> bool {
        let text = wanted.to_string();
        is_secret_name(path) || holds_secret(wanted) || self.redacted(&text) != text
    }

    /// Whether the last attempt read a Secret that this one has not. An old value may be a copy of
    /// one in that Secret, which redaction then does not know.
    fn has_unread_secret(&self) -> bool {
        let gathered = self.gathered.lock();
        let mut secrets = self.lifecycle.inputs.edges.iter().filter(|edge| edge.target.is_secret());
        secrets.any(|edge| !edge.is_child() && !gathered.secrets_read.contains(&edge.target))
    }

    /// `is_secret` hides the values, whatever they look like.
    pub(crate) fn field_change(&self, path: &str, old: &Value, new: &Value, is_secret: bool) -> FieldChange {
        // The value before a secret's rotation is known to nobody, so one value hides the other.
        let is_hidden = is_secret || self.is_secret_field(path, new) || holds_secret(old);
        let shown = |text: &str| clean(&self.redacted(&cut(text, MAX_REDACTED)), MAX_VALUE);
        let hides_old = is_hidden || (is_text(old) && self.has_unread_secret());
        let [old, new] = [(old, hides_old), (new, is_hidden)].map(|(value, is_hidden)| match value {
            Value::Null => None,
            _ if is_hidden => Some(REDACTED.into()),
            _ => Some(shown(&value.to_string())),
        });
        FieldChange { path: shown(path), old, new }
    }
}
