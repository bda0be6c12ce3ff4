//! What the layer remembers: a stored format, described in `migrations/README.md`.
//!
//! A backup carries it to another UID, so whatever gives a right names the UID that has it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Attempt, Failure, lifecycle::Lifecycle};

/// The outside id, under a key of its own so that it can be claimed.
pub(super) const ID: &str = "kube-rearm.io/id";
pub(crate) const RECORD: &str = "kube-rearm.io/managed";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Record {
    /// Where it was made or found. It binds only while something may be there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<(String, Role)>,
    /// The last create, until its resource has been seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub create: Option<Create>,
    /// Reads may miss it for a while after this, even once one has not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub made_at: Option<Timestamp>,
    /// The create before this one was accepted, and never seen.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lost_one: bool,
    /// The UID that the layer has had from its first attempt, while nothing has been made or found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<String>,
    /// The last read showed an identity on it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stamped: bool,
    /// A digest of what was wanted when it last held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<String>,
    /// The last update or delete, until its effect has been seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent: Option<Sent>,
}

/// The words may be redacted, so it is the digest that is compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Place {
    pub words: String,
    pub digest: String,
}

/// What one UID is to the resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Role {
    Maker,
    /// It manages and does not delete. With the holder's stamp that it first saw.
    Heir(Option<String>),
    Confirmed(Timestamp),
    /// Another object has been confirmed since.
    Displaced,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Create {
    pub token: String,
    pub generation: i64,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Stage {
    /// With when it was first found to have had no answer.
    Sent(Option<Timestamp>),
    Accepted(Timestamp),
    /// Its operation failed, and may have left something.
    Failed(Timestamp),
    Refused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Sent {
    /// A digest of what an update wanted, or the id that a delete named.
    pub what: String,
    pub at: Timestamp,
    /// It has been found to have had no effect.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
    /// Each field that had drifted, with its story.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<(String, String)>,
}

pub(super) fn digest(text: &str) -> String {
    Sha256::digest(text)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Record {
    /// A garbled one may have spoken of a create.
    fn parse(text: Option<&str>) -> Self {
        let Some(text) = text else { return Self::default() };
        serde_json::from_str(text).unwrap_or_else(|_| {
            let create = Create { token: digest(text), generation: 0, stage: Stage::Sent(None) };
            Self { create: Some(create), ..Self::default() }
        })
    }

    pub fn of(attempt: &Attempt) -> Self {
        Self::parse(attempt.remembered(RECORD).as_deref())
    }

    /// It goes out with the next status.
    pub fn edit(attempt: &Attempt, change: impl FnOnce(&mut Self)) -> Result<(), Failure> {
        let mut record = Self::of(attempt);
        change(&mut record);
        attempt.remember_soon(RECORD, serde_json::to_string(&record)?)
    }

    /// Returns once the log and the status hold it.
    pub async fn save(attempt: &Attempt) -> Result<(), Failure> {
        attempt.remember(RECORD, serde_json::to_string(&Self::of(attempt))?).await
    }

    pub fn role_of(&self, uid: &str) -> Option<&Role> {
        self.role.as_ref().filter(|(own, _)| own == uid).map(|(_, role)| role)
    }

    /// It has come with a backup.
    pub fn is_anothers(&self, uid: &str) -> bool {
        self.role.iter().map(|(own, _)| own).chain(&self.new).any(|own| own != uid)
    }

    /// The stage of a create that may have made something.
    pub fn pending(&self) -> Option<Stage> {
        self.create.as_ref().map(|create| create.stage).filter(|stage| *stage != Stage::Refused)
    }

    /// Reads lag behind the end of an operation, and not its start.
    pub fn operation_succeeded(&mut self, now: Timestamp) {
        self.sent.iter_mut().for_each(|sent| sent.at = now);
        if self.pending().is_some() {
            self.set_stage(Stage::Accepted(now));
        }
    }

    pub fn set_stage(&mut self, stage: Stage) {
        self.create.iter_mut().for_each(|create| create.stage = stage);
    }
}

/// The id of the resource that the object with this UID has inherited, until someone confirms it.
pub fn inherited_id<'a>(lifecycle: &'a Lifecycle, uid: &str) -> Option<&'a str> {
    let record = Record::parse(lifecycle.remembered(RECORD));
    lifecycle.remembered(ID).filter(|_| matches!(record.role_of(uid), Some(Role::Heir(_))))
}
