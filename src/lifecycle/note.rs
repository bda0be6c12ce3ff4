//! What status says of an object that is neither Ready nor failing.

use serde::{Deserialize, Serialize};

use super::is_default;

/// Why an object waits, what is in progress, or a line for history. Its names are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    /// One word in CamelCase, as the reason of a condition or an Event is.
    pub reason: String,
    pub message: String,
    /// The object's deletion is blocked, and nothing has been taken away.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
}

impl Note {
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into(), held: false }
    }
}

/// Why something that a resource requires cannot be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum WaitReason {
    /// It exists, and is not Ready.
    NotReady,
    /// It does not exist.
    NotFound,
    /// The operator may not read it.
    Forbidden,
    /// Its kind is not installed.
    KindNotInstalled,
    /// It waits for the resource that waits for it.
    Cycle,
}

impl WaitReason {
    const ALL: [Self; 5] =
        [Self::NotReady, Self::NotFound, Self::Forbidden, Self::KindNotInstalled, Self::Cycle];

    /// The text that a note stores, and that a condition shows as its reason.
    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::NotReady => "DependencyNotReady",
            Self::NotFound => "DependencyNotFound",
            Self::Forbidden => "DependencyForbidden",
            Self::KindNotInstalled => "KindNotInstalled",
            Self::Cycle => "DependencyCycle",
        }
    }

    /// The reason whose code `note` has, if any.
    pub(crate) fn of(note: &Note) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.code() == note.reason)
    }
}
