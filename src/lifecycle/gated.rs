//! What a lifecycle keeps for the gate.

use jiff::Timestamp;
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
    #[serde(skip_serializing_if = "is_default")]
    pub release: Option<Box<ReleaseRecord>>,
}

/// How far the last release that has changed this object has got with it.
///
/// Its JSON form is `status.lifecycle.release`, so its names are a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReleaseRecord {
    pub stage: ReleaseStage,
    /// When the release reached its first object. That tells it from other releases, since a new setting is a
    /// release too, and has no version.
    pub began: Timestamp,
    /// When the object entered `stage`.
    pub at: Timestamp,
    /// A person has let this object go ahead while no slot was free.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum ReleaseStage {
    /// The change may have been sent, and the object has not come back Ready. It has a slot.
    Sent,
    /// The same, but it has given its slot up, since the release has worked on a later object.
    Excused,
    /// It has come back Ready.
    Done,
}
