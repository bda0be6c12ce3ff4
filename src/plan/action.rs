//! An action as it is recorded. Its JSON form is in the log, so its names are a stored format.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Trigger;
use crate::{failure::Failure, text::clean};

/// An action lists this many fields, and counts the rest.
const MAX_FIELDS: usize = 16;
/// The bytes of a target, a field's path or a value.
pub(crate) const MAX_VALUE: usize = 120;
/// The bytes of an outside id. An Azure id can pass a kilobyte.
pub(crate) const MAX_ID: usize = 2048;
/// Stands in the place of a secret value.
pub(crate) const REDACTED: &str = "[redacted]";

/// One create, update or delete, of an outside resource or of a Kubernetes object.
///
/// Its text is redacted, and bounded in size. It prints as `update network net-1 (edit): mtu 1400 -> 1300`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Action {
    /// What is done.
    pub verb: Verb,
    /// The sort of thing that it is done to, such as `network` or `ConfigMap`.
    pub target: String,
    /// Which one. A create often learns this only from its reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Why it is done.
    pub trigger: Trigger,
    /// The first sixteen fields that it changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<FieldChange>,
    /// How many more fields it changes.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_fields: usize,
}

/// What an action does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Verb {
    /// Makes something.
    Create,
    /// Changes what exists.
    Update,
    /// Removes it.
    Delete,
}

/// One field of an action. Each value is JSON text, or `[redacted]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FieldChange {
    /// Its name, or a path such as `disk.size`.
    pub path: String,
    /// What was found, unless the field was unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<String>,
    /// What is wanted, unless the field is to be unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new: Option<String>,
}

/// How an action ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Outcome {
    /// The service accepted the call, and any operation that it began has succeeded.
    Done,
    /// The call changed nothing.
    Refused,
    /// The call [may have taken effect](Failure::may_have_taken_effect), or was cut short.
    Unknown,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Action {
    pub(crate) fn new(verb: Verb, target: &str, id: Option<&str>, trigger: Trigger) -> Self {
        let id = id.map(Into::into);
        Self { verb, target: target.into(), id, trigger, fields: Vec::new(), more_fields: 0 }.bounded()
    }

    pub(crate) fn with_fields(self, fields: impl IntoIterator<Item = FieldChange>) -> Self {
        Self { fields: fields.into_iter().collect(), ..self }.bounded()
    }

    /// The same action within its limits, with each text on one line.
    pub(crate) fn bounded(mut self) -> Self {
        self.target = clean(&self.target, MAX_VALUE);
        self.id = self.id.map(|id| clean(&id, MAX_ID));
        let left_out = self.fields.len().saturating_sub(MAX_FIELDS);
        self.more_fields = self.more_fields.saturating_add(left_out);
        if left_out > 0 {
            // The gate goes by whether an action sends a secret, so those fields are the last to be left out.
            self.fields.sort_by_key(|field| !field.sets_secret());
        }
        self.fields.truncate(MAX_FIELDS);
        for field in &mut self.fields {
            let values = field.old.iter_mut().chain(&mut field.new);
            for text in values.chain([&mut field.path]) {
                *text = clean(text, MAX_VALUE);
            }
        }
        self
    }

    /// Whether a lower-case `word` is in its id, or in the name of one of its fields.
    pub(crate) fn mentions(&self, word: &str) -> bool {
        let mut texts = self.id.iter().chain(self.fields.iter().map(|field| &field.path));
        texts.any(|text| text.to_lowercase().contains(word))
    }

    /// What the action is done to, as in `network net-1`.
    pub(crate) fn subject(&self) -> String {
        match &self.id {
            Some(id) => format!("{} {id}", self.target),
            None => self.target.clone(),
        }
    }
}

impl FieldChange {
    /// Whether the wanted value is a secret.
    pub(crate) fn sets_secret(&self) -> bool {
        self.new.as_deref() == Some(REDACTED)
    }

    pub(crate) fn old_text(&self) -> &str {
        self.old.as_deref().unwrap_or("unset")
    }

    pub(crate) fn new_text(&self) -> &str {
        self.new.as_deref().unwrap_or("unset")
    }
}

impl Outcome {
    pub(crate) fn of_failure(failure: &Failure) -> Self {
        if failure.may_have_taken_effect() { Self::Unknown } else { Self::Refused }
    }

    pub(crate) fn of<T>(result: &Result<T, Failure>) -> Self {
        match result {
            Ok(_) => Self::Done,
            Err(failure) => Self::of_failure(failure),
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ({})", self.verb, self.subject(), self.trigger)?;
        for (index, field) in self.fields.iter().enumerate() {
            write!(f, "{} {field}", if index == 0 { ":" } else { "," })?;
        }
        match self.more_fields {
            0 => Ok(()),
            more => write!(f, ", and {more} more"),
        }
    }
}

impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Two secrets read the same and may differ, and so do two values that have been cut.
        let is_shown_whole = !self.sets_secret() && !self.new_text().ends_with('…');
        if self.old == self.new && is_shown_whole {
            return write!(f, "{} stays {}", self.path, self.new_text());
        }
        write!(f, "{} {} -> {}", self.path, self.old_text(), self.new_text())
    }
}

impl Verb {
    pub(crate) const ALL: [Self; 3] = [Self::Create, Self::Update, Self::Delete];
}

/// In any letter case.
impl std::str::FromStr for Verb {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        crate::text::one_of(Self::ALL, text)
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
        })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Done => "done",
            Self::Refused => "refused",
            Self::Unknown => "unknown",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_hides_neither_a_secret_nor_a_change() {
        let field = |path: &str, old: String, new: String| FieldChange {
            path: path.into(),
            old: Some(old),
            new: Some(new),
        };
        let long = (0..20).map(|_| field("notes", "x".repeat(200) + "a", "x".repeat(200) + "b"));
        let fields = long.chain([field("password", REDACTED.into(), REDACTED.into())]);
        let action = Action::new(Verb::Update, "role", None, Trigger::Drift).with_fields(fields);
        assert!(action.fields[0].sets_secret() && !action.to_string().contains("stays"), "{action}");
    }

    #[test]
    fn an_action_of_any_size_is_one_bounded_line() {
        let field = |n| FieldChange { path: format!("f{n}"), old: None, new: Some("x\n\u{1b}".repeat(999)) };
        let action =
            Action::new(Verb::Update, "disk", Some("a\nb"), Trigger::Drift).with_fields((0..99).map(field));
        let line = action.to_string();
        assert!(line.starts_with("update disk a b (drift): f0 unset -> x "), "{line}");
        assert!(line.ends_with("…, and 83 more") && line.len() < 2500, "{line}");
        assert!(!line.contains(char::is_control));
        assert_eq!(action.clone().bounded(), action);
    }
}
