use serde::{Deserialize, Serialize};

use super::is_default;

/// Why it waits, or what is in progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub reason: String,
    pub message: String,
    /// The deletion is put off, and nothing has been taken away.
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

    /// As it is stored, and shown as a condition's reason.
    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::NotReady => "DependencyNotReady",
            Self::NotFound => "DependencyNotFound",
            Self::Forbidden => "DependencyForbidden",
            Self::KindNotInstalled => "KindNotInstalled",
            Self::Cycle => "DependencyCycle",
        }
    }

    pub(crate) fn of(note: &Note) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.code() == note.reason)
    }
}
