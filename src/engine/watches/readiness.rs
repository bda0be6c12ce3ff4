//! When another object counts as Ready, and what counts as a new version of it.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use crate::{
    annotations::UNREADABLE,
    author::Users,
    engine::{
        config::{Config, KindId},
        model::{unready, version::version_of},
    },
    lifecycle::{Edge, Target},
    status::{patch::authored, selector::field},
};

pub(super) fn is_ready(config: &Config, kind: &Target, object: &DynamicObject) -> bool {
    // Nothing may require such a kind. A fixed answer keeps its version the same where a fetch brings it whole.
    let cannot_be_judged = !kind.is_secret() && config.is_metadata_only(kind);
    cannot_be_judged || unready::reason(config, kind, object).is_none()
}

/// Whether an object that is being deleted, or awaits approval, is still Ready for its users.
pub(super) fn still_serves(config: &Config, edge: &Edge, object: &DynamicObject) -> bool {
    let is_deleted = object.metadata.deletion_timestamp.is_some();
    if edge.target.is_secret() {
        return is_deleted;
    }
    // Beside Secrets, only what is required and of a managed kind has users.
    if !edge.required {
        return false;
    }
    let Some(kind) = config.find_kind(edge.target.group(), &edge.target.kind) else { return false };
    if is_deleted { serves_while_deleted(config, kind, object) } else { serves_while_plan_waits(object) }
}

/// A deleted object serves until its cleanup begins, which waits for its users.
fn serves_while_deleted(config: &Config, kind: KindId, object: &DynamicObject) -> bool {
    let options = &config.kind(kind).options;
    let waits_for_users =
        options.users() > Users::Untracked && object.finalizers().contains(&options.finalizer);
    // With no checkpoint there is no telling.
    let may_have_been_ready = has_been_ready(object) || !options.checkpoint;
    // A cleanup that is put off has a note that is marked as `held`. Any other note is of one under way.
    let checkpoint = checkpoint(object);
    let note = &checkpoint["note"];
    let cleanup_has_begun = checkpoint["deleting"] == true && note.is_object() && note["held"] != true;
    waits_for_users && may_have_been_ready && !cleanup_has_begun
}

/// An object whose plan waits for a person serves with the outside resource that it has.
fn serves_while_plan_waits(object: &DynamicObject) -> bool {
    let checkpoint = checkpoint(object);
    let plan = &checkpoint["plan"];
    let is_waiting = plan.is_object() && plan["approved"] != true && plan["reason"] != "Observing";
    let has_resource = plan["reason"] != "ResourceMissing" && checkpoint["outside"]["state"] != "Absent";
    // After a restore it has its resource, though it may not have been Ready since.
    let has_served =
        has_been_ready(object) || (has_own_checkpoint(object) && plan["reason"] != "ApprovalRequired");
    is_waiting && has_resource && has_served
}

fn checkpoint(object: &DynamicObject) -> &Value {
    &object.data["status"]["lifecycle"]
}

/// False for a checkpoint that came with a backup or a copy of another object.
fn has_own_checkpoint(object: &DynamicObject) -> bool {
    checkpoint(object)["uid"].as_str().is_none_or(|uid| Some(uid) == object.metadata.uid.as_deref())
}

/// Whether this very object has been Ready. A use is kept by name, so it can outlast the object that was.
fn has_been_ready(object: &DynamicObject) -> bool {
    let checkpoint = checkpoint(object);
    has_own_checkpoint(object)
        && (checkpoint["state"] == "Ready" || checkpoint["appliedGeneration"].is_number())
}

/// The version of `object`, which changes when a reader of it should run again. A reader that it
/// [`still_serves`] sees it as it was before its deletion.
pub(super) fn version(config: &Config, edge: &Edge, object: &DynamicObject, still_serves: bool) -> u64 {
    let Edge { target: kind, fields, required, .. } = edge;
    let meta = &object.metadata;
    let mut parts = vec![meta.uid.clone().unwrap_or_default()];
    // A Pod has a generation from Kubernetes 1.33 on. It is still read for its status, such as its address.
    let is_pod = kind.group().is_empty() && kind.kind == "Pod";
    let Some(generation) = meta.generation.filter(|_| !is_pod) else {
        parts.extend(meta.resource_version.clone());
        return version_of(parts);
    };
    // A status that was too deep to read can be put right with no new generation.
    parts.extend(object.annotations().get(UNREADABLE).cloned());
    // The API server raises the generation by one when a deletion begins.
    let hides_deletion = still_serves && meta.deletion_timestamp.is_some();
    let generation = if hides_deletion { generation.saturating_sub(1) } else { generation };
    let is_ready = still_serves || is_ready(config, kind, object);
    parts.extend([generation.to_string(), is_ready.to_string()]);
    // `require` shows nothing of an object that is not Ready.
    let is_shown = is_ready || !required;
    if is_shown && let Some(managed) = config.find_kind(kind.group(), &kind.kind) {
        parts.extend(authored_parts(config, managed, &object.data["status"]));
    }
    parts.extend(fields.iter().map(|path| field(object, path).to_string()));
    version_of(parts)
}

/// The version of `object` for a resource that owns or watches it, and so asks nothing special.
pub(super) fn plain_version(config: &Config, kind: &Target, object: &DynamicObject) -> u64 {
    let edge = Edge { target: kind.clone(), ..Edge::default() };
    let still_serves = false;
    version(config, &edge, object, still_serves)
}

/// The parts of a managed kind's status that the library does not write. Its own change with every retry.
fn authored_parts(config: &Config, kind: KindId, status: &Value) -> Vec<String> {
    let mut parts: Vec<_> = authored(status).map(|(key, value)| format!("{key}={value}")).collect();
    let of_library = config.catching_panics("a condition mapper", || config.kind(kind).condition_types());
    for condition in status["conditions"].as_array().into_iter().flatten() {
        if of_library.iter().all(|own| condition["type"] != *own) {
            parts.extend(["type", "status", "reason", "message"].map(|key| condition[key].to_string()));
        }
    }
    parts
}
