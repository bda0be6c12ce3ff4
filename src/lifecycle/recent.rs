//! What a lifecycle keeps for people: when each trouble began, the last few that are over, and the last change.
//! No decision depends on it. `troubles.rs` fills it in.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cause, Reason, is_default};

/// How many past episodes are kept.
pub(crate) const MAX_PAST: usize = 3;
/// The bytes of a past episode's message. It stays in the object's status, so it is shorter than an open one's.
pub(crate) const MAX_PAST_MESSAGE: usize = 512;

/// The bytes of the last change in words. It stays in the object's status too.
pub(crate) const MAX_CHANGE: usize = 200;

/// The start of each present trouble, and the last episodes that have ended.
///
/// Its JSON form is part of a snapshot, so its field names are a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RecentEpisodes {
    /// Episodes that ended up to this time may be missing from `past`.
    #[serde(skip_serializing_if = "is_default")]
    pub forgotten_until: Option<Timestamp>,
    /// The episodes that have ended, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub past: Vec<PastEpisode>,
    #[serde(skip_serializing_if = "is_default")]
    pub episode_since: Option<Timestamp>,
    /// When a wait or another failure last took the place of the open episode's earlier failures.
    #[serde(skip_serializing_if = "is_default")]
    pub gave_way_at: Option<Timestamp>,
    /// Since when it has waited for the same object, for the same reason.
    #[serde(skip_serializing_if = "is_default")]
    pub waiting_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub paused_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub deleting_since: Option<Timestamp>,
    /// The re-arm since the last outcome, while there is trouble.
    #[serde(skip_serializing_if = "is_default")]
    pub woken_by: Option<Reason>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_change: Option<Box<LastChange>>,
}

/// The last action that was done, other than a create that an edit asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastChange {
    pub at: Timestamp,
    /// The action in words.
    pub what: String,
}

/// An episode that has ended.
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
