//! Reads the managed layer's state as commit 78b591d kept it: an id, and JSON in a remembered value.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::state::{self, Known, Origin, Outside, Ownership, Place, State, Token, Update};

const ID: &str = "kube-rearm.io/id";
const RECORD: &str = "kube-rearm.io/managed";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Record {
    place: Option<Place>,
    /// With the UID that has it, since a backup carried the record to other objects.
    role: Option<(String, Role)>,
    create: Option<Create>,
    made_at: Option<Timestamp>,
    lost_one: bool,
    /// The UID that the layer had from its first attempt.
    new: Option<String>,
    stamped: bool,
    applied: Option<String>,
    sent: Option<Sent>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Role {
    Maker,
    Heir(Option<String>),
    Confirmed(Timestamp),
    Displaced,
}

#[derive(Deserialize)]
struct Create {
    token: String,
    generation: i64,
    stage: Stage,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Stage {
    Sent(Option<Timestamp>),
    Accepted(Timestamp),
    Failed(Timestamp),
    Refused,
}

/// An update or a delete.
#[derive(Deserialize)]
struct Sent {
    /// The id for a delete, a digest for an update, and nothing for an update that had no answer.
    what: String,
    at: Timestamp,
    #[serde(default)]
    ignored: bool,
    #[serde(default)]
    drift: Vec<(String, String)>,
}

impl Outside {
    /// The remembered values that held it.
    pub const RELEASED_KEYS: [&str; 2] = [ID, RECORD];

    /// What those values say, if there are any, of the object with this UID.
    pub fn from_released(remembered: &BTreeMap<String, String>, uid: &str) -> Option<Self> {
        let id = remembered.get(ID).cloned();
        let record: Record = match remembered.get(RECORD) {
            None if id.is_none() => return None,
            None => Record::default(),
            Some(text) => match serde_json::from_str(text) {
                Ok(record) => record,
                Err(_) => return Some(Self::in_doubt(text, id)),
            },
        };
        let mut uids = record.role.iter().map(|(uid, _)| uid).chain(&record.new);
        let origin = match record.new {
            _ if uids.any(|other| other != uid) => Origin::Backup,
            Some(_) => Origin::New,
            None => Origin::Unknown,
        };
        let ownership = record.role.filter(|(holder, _)| holder == uid).map(|(_, role)| match role {
            Role::Maker => Ownership::Created,
            Role::Heir(holder) => Ownership::Inherited { holder },
            Role::Confirmed(at) => Ownership::Confirmed(at),
            Role::Displaced => Ownership::Superseded,
        });
        let late_call = record.sent.as_ref().filter(|sent| sent.what.is_empty()).map(|sent| sent.at);
        let state = match (record.create, id) {
            (Some(create), id) => create.into_state(id),
            (None, Some(id)) => {
                let known = Known {
                    id,
                    first_seen: record.made_at.unwrap_or_default(),
                    lacks_identity: !record.stamped,
                };
                seen_state(known, record.sent)
            }
            (None, None) => State::default(),
        };
        let Record { place, applied, lost_one, .. } = record;
        Some(Self { state, ownership, origin, place, applied, late_call, lost_one, ..Self::default() })
    }
}

impl Create {
    fn into_state(self, id: Option<String>) -> State {
        // Its age was not kept, so it counts as too old to be sent again without a search.
        let token = Token { value: self.token, generation: self.generation, issued: Timestamp::UNIX_EPOCH };
        let stage = match self.stage {
            Stage::Refused => return State::Absent { absent_since: None, refused: Some(token) },
            Stage::Sent(None) => state::Stage::Sent,
            Stage::Sent(Some(since)) => state::Stage::InDoubt(since),
            Stage::Accepted(at) => state::Stage::Accepted(at),
            Stage::Failed(at) => state::Stage::Failed(at),
        };
        State::Creating(state::Create { id, stage, ..state::Create::new(token, "") })
    }
}

fn seen_state(known: Known, sent: Option<Sent>) -> State {
    let Some(Sent { what, at, ignored, drift }) = sent else { return State::Present { known, update: None } };
    let stage = match ignored {
        _ if what.is_empty() => state::Stage::InDoubt(at),
        true => state::Stage::Ignored,
        false => state::Stage::Accepted(at),
    };
    if what == known.id {
        return State::Deleting { known, stage, was_ignored: ignored, not_found: false };
    }
    State::Present {
        known,
        update: Some(Box::new(Update {
            wanted: what,
            stage,
            was_ignored: ignored,
            drift,
            fields: None,
            is_partial: false,
        })),
    }
}
