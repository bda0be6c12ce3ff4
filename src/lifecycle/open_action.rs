//! The stored form of an action that has not ended. `actions.rs` keeps the list of them.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::plan::Action;

/// An action that has been recorded, and has not ended yet.
///
/// Its JSON form is part of a snapshot and of the checkpoint, so its names are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenAction {
    /// The number that tells it from the other open actions.
    pub number: u32,
    /// The action without its fields, which only the log needs.
    pub action: Action,
    /// Its call has begun a long-running operation, so it outlasts its attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_operation: bool,
}

impl OpenAction {
    pub fn new(number: u32, action: &Action) -> Self {
        let action = Action { fields: Vec::new(), more_fields: 0, ..action.clone() };
        Self { number, action, is_operation: false }
    }
}
