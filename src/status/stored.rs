//! `status.lifecycle` as JSON: a stored format, described in `migrations/README.md`.
//!
//! A checkpoint is a [`Lifecycle`]'s own JSON, with the fields of an [`Envelope`] beside it. It is outside
//! input, and may be from a later release. So what is not understood is left out, and `bounds` limits the rest.

use jiff::Timestamp;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{
    bounds,
    chain::{Chain, Link, MAX_CHAIN},
    limits::{MAX_ID, MAX_NOTE},
    patch::{Fields, fields},
    published::Published,
};
use crate::{
    lifecycle::{Episode, Gated, Inputs, Lifecycle, RecentEpisodes, WaitReason, is_unset},
    text::clean,
};

/// Stands for the version of an input that is not kept up to date. A digest is as good as never this small.
pub(crate) const UNKNOWN_VERSION: u64 = 2;
/// With more values than this that are not understood, it is garbled.
const MAX_UNKNOWN: usize = 32;
/// The longest `pod/NAMESPACE/NAME:PORT` fits with room to spare.
const MAX_ADDRESS: usize = 512;

/// What a checkpoint says beside the lifecycle. [`Published`] describes each field.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Envelope {
    store: String,
    uid: Option<String>,
    name_digest: Option<String>,
    chain: Vec<String>,
    chain_groups: Vec<String>,
    chain_reason: Option<WaitReason>,
    chain_cause: Option<String>,
    cycle: bool,
    scope_held_until: Option<Timestamp>,
    turn_by: Option<Timestamp>,
    operator: Option<String>,
}

/// Removes from `json` each value that does not decode as its field of `T`. None once `allowance` is used up.
fn remove_unknown<T: DeserializeOwned>(json: &mut Value, allowance: &mut usize) -> Option<T> {
    loop {
        let error = match serde_path_to_error::deserialize(&*json) {
            Ok(decoded) => return Some(decoded),
            Err(error) => error,
        };
        *allowance = allowance.checked_sub(1)?;
        let mut path = error.path().iter();
        let last = path.next_back()?;
        let parent = path.try_fold(&mut *json, |json, segment| match segment {
            Segment::Seq { index } => json.get_mut(index),
            other => json.get_mut(other.to_string()),
        })?;
        match (parent, last) {
            (Value::Array(items), Segment::Seq { index }) if *index < items.len() => items.remove(*index),
            (parent, key) => parent.as_object_mut()?.remove(&key.to_string())?,
        };
    }
}

/// A checkpoint as far as it decodes.
struct Decoded {
    envelope: Envelope,
    lifecycle: Lifecycle,
    /// Its state was one that this release knows.
    has_state: bool,
}

fn decode(json: &Value) -> Option<Decoded> {
    if let (Ok(envelope), Ok(lifecycle)) = (Envelope::deserialize(json), Lifecycle::deserialize(json)) {
        return Some(Decoded { envelope, lifecycle, has_state: !json["state"].is_null() });
    }
    let mut json = json.clone();
    // The outside resource's record is understood whole or not at all, and `bounds` reads it from the original.
    json.as_object_mut()?.remove("outside");
    let mut allowance = MAX_UNKNOWN;
    // serde gives no path for an error within a flattened struct, so each of those is decoded alone first.
    remove_unknown::<Episode>(&mut json, &mut allowance)?;
    remove_unknown::<Inputs>(&mut json, &mut allowance)?;
    remove_unknown::<Gated>(&mut json, &mut allowance)?;
    remove_unknown::<RecentEpisodes>(&mut json, &mut allowance)?;
    let envelope = remove_unknown(&mut json, &mut allowance)?;
    let lifecycle = remove_unknown(&mut json, &mut allowance)?;
    Some(Decoded { envelope, lifecycle, has_state: !json["state"].is_null() })
}

/// The checkpoint in an object's status, unless it has none or a garbled one.
pub(crate) fn of(object: &DynamicObject) -> Option<Published> {
    read(&object.data["status"]["lifecycle"])
}

pub(crate) fn read(json: &Value) -> Option<Published> {
    if !json["store"].is_string() || !json["sequence"].is_u64() {
        return None;
    }
    let Decoded { envelope, mut lifecycle, has_state } = decode(json)?;
    if json["updatedAt"].is_null() {
        lifecycle.updated_at = lifecycle.since;
    }
    let mut life = bounds::bounded(lifecycle, &json["outside"]);

    let count =
        |json: &Value| json.as_array().map(Vec::len).or(json.as_object().map(Fields::len)).unwrap_or(0);
    // Episodes that were left out may have been at any time.
    if count(&json["past"]) > life.recent.past.len() {
        life.recent.forgotten_until = Some(life.updated_at);
    }
    life.fill_recent();
    // An attempt finds again what was left out.
    let has_lost_something =
        count(&json["edges"]) > life.inputs.edges.len() || count(&json["remembered"]) > life.remembered.len();
    if !has_state || has_lost_something {
        life.next_attempt_at = Some(life.updated_at);
    }
    life.upgrade_in_place(envelope.uid.as_deref().unwrap_or_default());

    Some(Published {
        chain: read_chain(&envelope, &life),
        lifecycle: life,
        store: clean(&envelope.store, MAX_ID),
        uid: envelope.uid,
        name_digest: envelope.name_digest,
        scope_held_until: envelope.scope_held_until,
        turn_by: envelope.turn_by,
        operator: envelope.operator.map(|address| clean(&address, MAX_ADDRESS)),
    })
}

fn read_chain(envelope: &Envelope, life: &Lifecycle) -> Chain {
    let names = envelope.chain.iter().take(MAX_CHAIN).enumerate();
    let links: Vec<_> =
        names.map_while(|(index, name)| Link::read(name, envelope.chain_groups.get(index))).collect();
    let reason = if envelope.cycle {
        Some(WaitReason::Cycle)
    } else if links.len() == 1 {
        envelope.chain_reason.or(life.wait_reason())
    } else {
        envelope.chain_reason
    };
    Chain { links, reason, cause: envelope.chain_cause.as_deref().map(|cause| clean(cause, MAX_NOTE)) }
}

pub(crate) fn write(published: &Published) -> Fields {
    let chain = &published.chain;
    let cycle = chain.reason == Some(WaitReason::Cycle);
    let mut json = fields(&published.lifecycle);
    // An object whose log has ended has no status to say so in.
    json.remove("closed");
    json.extend(fields(&Envelope {
        store: published.store.clone(),
        uid: published.uid.clone(),
        name_digest: published.name_digest.clone(),
        chain: chain.names(),
        chain_groups: chain.groups(),
        // With one link, the note has the reason.
        chain_reason: chain.reason.filter(|_| !cycle && chain.links.len() > 1),
        chain_cause: chain.cause.clone(),
        cycle,
        scope_held_until: published.scope_held_until,
        turn_by: published.turn_by,
        operator: published.operator.clone(),
    }));
    // Built-in kinds can have the generation 0, and a reader must be able to tell that from none.
    json.retain(|key, value| key == "generation" || !is_unset(value));
    shortest(json)
}

/// A checkpoint without what `read` can work out. The API server pays for each field of each object.
pub(crate) fn shortest(mut json: Fields) -> Fields {
    let is_ready = json.get("state").is_some_and(|state| state == "Ready");
    if is_ready && json.get("updatedAt") == json.get("since") {
        json.remove("updatedAt");
    }
    json
}
