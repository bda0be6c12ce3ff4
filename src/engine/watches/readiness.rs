//! When another object counts as Ready, and what counts as a new version of it.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use crate::{
    annotations::UNREADABLE,
    author::Users,
    engine::{
        config::Config,
        model::{unready, version::version_of},
    },
    lifecycle::{Edge, Target},
    status::patch::authored,
};

pub(super) fn is_ready(config: &Config, kind: &Target, object: &DynamicObject) -> bool {
    unready::reason(config, kind, object).is_none()
}

/// Whether an object that is being deleted, or awaits approval, is still Ready for its users.
pub(super) fn still_serves(config: &Config, edge: &Edge, object: &DynamicObject) -> bool {
    let (target, checkpoint) = (&edge.target, &object.data["status"]["lifecycle"]);
    let is_deleted = object.metadata.deletion_timestamp.is_some();
    if target.is_secret() {
        return is_deleted;
    }
    let Some(kind) = config.find_kind(target.group(), &target.kind).filter(|_| edge.required) else {
        return false;
    };
    // A use is kept by name, so it can outlast the object that was Ready.
    let is_own = checkpoint["uid"].as_str().is_none_or(|uid| Some(uid) == object.metadata.uid.as_deref());
    let has_been_ready =
        is_own && (checkpoint["state"] == "Ready" || checkpoint["appliedGeneration"].is_number());
    if is_deleted {
        let options = &config.kind(kind).options;
        let is_going = checkpoint["deleting"] == true
            && checkpoint["note"].is_object()
            && checkpoint["note"]["held"] != true;
        return options.users() > Users::Unknown
            && (has_been_ready || !options.checkpoint)
            && !is_going
            && object.finalizers().contains(&options.finalizer);
    }
    let plan = &checkpoint["plan"];
    let is_waiting = plan.is_object() && plan["approved"] != true && plan["reason"] != "Observing";
    let has_resource = plan["reason"] != "ResourceMissing" && checkpoint["outside"]["state"] != "Absent";
    // After a restore it has its resource, though it may not have been Ready since.
    let has_served = has_been_ready || (is_own && plan["reason"] != "ApprovalRequired");
    is_waiting && has_resource && has_served
}

/// Changes when a reader of `object` should run again. One that it [`still_serves`] sees it as it
/// was before its deletion.
pub(super) fn version(config: &Config, edge: &Edge, object: &DynamicObject, serves: bool) -> u64 {
    let Edge { target: kind, fields, required, .. } = edge;
    let meta = &object.metadata;
    let mut parts = vec![meta.uid.clone().unwrap_or_default()];
    // A Pod has a generation from Kubernetes 1.33 on. It is still read for its status, such as its address.
    let is_pod = (kind.group(), kind.kind.as_str()) == ("", "Pod");
    let Some(generation) = meta.generation.filter(|_| !is_pod) else {
        parts.extend(meta.resource_version.clone());
        return version_of(parts);
    };
    // A status that was too deep to read can be put right with no new generation.
    parts.extend(object.annotations().get(UNREADABLE).cloned());
    let is_ready = serves || is_ready(config, kind, object);
    let hides_deletion = serves && meta.deletion_timestamp.is_some();
    parts.extend([generation.saturating_sub(hides_deletion.into()).to_string(), is_ready.to_string()]);
    // `require` shows nothing of an object that is not Ready.
    if let Some(managed) = config.find_kind(kind.group(), &kind.kind).filter(|_| is_ready || !required) {
        let status = &object.data["status"];
        parts.extend(authored(status).map(|(key, value)| format!("{key}={value}")));
        let own = config.guarded("a condition mapper", || config.kind(managed).sample_conditions());
        let conditions = status["conditions"].as_array().into_iter().flatten();
        let theirs = conditions.filter(|condition| own.iter().all(|own| condition["type"] != own.type_));
        parts.extend(
            theirs.flat_map(|c| ["type", "status", "reason", "message"].map(|key| c[key].to_string())),
        );
    }
    if !fields.is_empty() {
        let whole = serde_json::to_value(object).unwrap_or_default();
        parts.extend(fields.iter().map(|path| field(&whole, path).to_string()));
    }
    version_of(parts)
}

fn field<'a>(object: &'a Value, path: &str) -> &'a Value {
    let dotted = || format!("/{}", path.trim().trim_start_matches('.').replace('.', "/"));
    let pointer = if path.starts_with('/') { path.to_owned() } else { dotted() };
    object.pointer(&pointer).unwrap_or(&Value::Null)
}
