//! What a lifecycle keeps for the gate.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::plan::{Plan, Rollback};

/// The plan, and what the gate must know of the past to tell an accident.
///
/// Its JSON form is part of a snapshot, so its field names are a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Gated {
    /// The actions that wait, or have been approved and are not done yet.
    #[serde(skip_serializing_if = "is_default")]
    pub plan: Option<Box<Plan>>,
    /// What a restore of etcd has undone, until an edit or an attempt that has nothing left to do.
    #[serde(skip_serializing_if = "is_default")]
    pub rollback: Option<Rollback>,
    /// The object was deleted in a burst. That stays true however many of the others are dealt with since.
    #[serde(skip_serializing_if = "is_default")]
    pub mass_deletion: bool,
    /// A delete has been recorded since the object was deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub cleanup_begun: bool,
}
