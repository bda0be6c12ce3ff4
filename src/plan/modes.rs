//! How much people let the operator do to an object.

use std::{fmt, str::FromStr};

use super::MAX_VALUE;
use crate::text::cut;

/// The value of the annotation [`MANAGEMENT`](crate::annotations::MANAGEMENT).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Management {
    /// Actions run, unless one would be an accident.
    #[default]
    Full,
    /// Each action waits for approval.
    Approve,
    /// No action runs.
    Observe,
}

/// The text names no [`Management`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not full, approve or observe")]
pub struct ParseManagementError(String);

impl FromStr for Management {
    type Err = ParseManagementError;

    fn from_str(text: &str) -> Result<Self, ParseManagementError> {
        match text.trim().to_lowercase().as_str() {
            "full" => Ok(Self::Full),
            "approve" => Ok(Self::Approve),
            "observe" => Ok(Self::Observe),
            other => Err(ParseManagementError(cut(other, MAX_VALUE))),
        }
    }
}

impl fmt::Display for Management {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "full",
            Self::Approve => "approve",
            Self::Observe => "observe",
        })
    }
}

/// The value of the annotation [`DELETION_POLICY`](crate::annotations::DELETION_POLICY).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum DeletionPolicy {
    /// Cleanup runs, unless the deletion looks like an accident.
    #[default]
    Delete,
    /// Cleanup waits for approval.
    Confirm,
    /// Cleanup is approved beforehand.
    Always,
    /// The object goes with no cleanup.
    Abandon,
}

impl FromStr for DeletionPolicy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "delete" => Ok(Self::Delete),
            "confirm" => Ok(Self::Confirm),
            "always" => Ok(Self::Always),
            "abandon" => Ok(Self::Abandon),
            other => Err(format!("{other:?} is not delete, confirm, always or abandon")),
        }
    }
}
