//! An action that has been recorded, and has not ended yet.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::plan::Action;

/// Its JSON form is part of a snapshot and of the checkpoint, so its names are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenAction {
    /// Tells it from the others that are open.
    pub number: u32,
    /// Without its fields, which only the log needs.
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
