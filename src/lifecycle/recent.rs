//! What a lifecycle keeps for people: when each trouble began, and the last few that are over.
//! No decision depends on it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cause, Reason, is_default};

pub(crate) const MAX_PAST: usize = 3;
/// Each is in the object's status for good, so it keeps less of a message than an open one.
pub(crate) const MAX_PAST_MESSAGE: usize = 512;

/// Its JSON form is part of a snapshot, so its field names are a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RecentEpisodes {
    /// None in what format 1 stored.
    #[serde(skip_serializing_if = "is_default")]
    pub first_seen: Option<Timestamp>,
    /// Episodes that ended up to this time may be missing from `past`.
    #[serde(skip_serializing_if = "is_default")]
    pub forgotten_until: Option<Timestamp>,
    /// Oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub past: Vec<PastEpisode>,
    #[serde(skip_serializing_if = "is_default")]
    pub episode_since: Option<Timestamp>,
    /// For the same object and the same reason.
    #[serde(skip_serializing_if = "is_default")]
    pub waiting_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub paused_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub deleting_since: Option<Timestamp>,
    /// The re-arm since the last outcome, while there is trouble.
    #[serde(skip_serializing_if = "is_default")]
    pub woken_by: Option<Reason>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PastEpisode {
    pub root_cause: Cause,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: String,
    pub began: Timestamp,
    pub ended: Timestamp,
    pub ended_by: String,
}
