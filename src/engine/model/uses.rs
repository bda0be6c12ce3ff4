//! Who uses what. A use is a remembered value of its user's, so the log and the checkpoint keep it.

use k8s_openapi::api::core::v1::Secret;

use super::{change::Resource, reading::Reading};
use crate::{
    author::{Users, target_of},
    engine::config::Config,
    lifecycle::{Edge, Lifecycle, State, Target},
    status::limits::is_name,
};

const PREFIX: &str = "kube-rearm.io/uses/";

/// By name and not by UID, so that it holds after a restore. It is stored, so it never changes.
pub(in crate::engine) fn key(used: &Target) -> String {
    let [namespace, name] = [&used.namespace, &used.name].map(|part| part.as_deref().unwrap_or_default());
    format!("{PREFIX}{}/{}/{namespace}/{name}", used.group(), used.kind)
}

pub(in crate::engine) fn keys(life: &Lifecycle) -> impl Iterator<Item = &String> {
    life.remembered.keys().filter(|key| key.starts_with(PREFIX))
}

pub(in crate::engine) fn secrets(life: &Lifecycle) -> impl Iterator<Item = Target> {
    keys(life).filter_map(|key| {
        let (namespace, name) = key[PREFIX.len()..].strip_prefix("/Secret/")?.split_once('/')?;
        (is_name(namespace) && is_name(name)).then(|| target_of::<Secret>().0.at(Some(namespace), Some(name)))
    })
}

/// Whether an edge that found its object makes a user of `reader`.
fn counts(config: &Config, reader: &Resource, Edge { target, required, fields, .. }: &Edge) -> bool {
    if target.is_secret() {
        // An edge with fields is a child's, which goes with its owner.
        let is_own = target.namespace == reader.id.namespace && target.name.is_some();
        return is_own && (*required || fields.is_empty()) && config.kind(reader.kind).options.holds_secrets;
    }
    let kind = config.find_kind(target.group(), &target.kind);
    *required && kind.is_some_and(|kind| config.kind(kind).options.users() > Users::Unknown)
}

/// No uses are kept of a kind that does not wait for its users. Whoever has been Ready at its present
/// generation is taken to be one.
pub(in crate::engine) fn is_untracked_user(
    config: &Config,
    reader: &Resource,
    Edge { target, required, .. }: &Edge,
) -> bool {
    let is_untracked = |kind| config.kind(kind).options.users() == Users::Unknown;
    *required
        && reader.life.last_applied() == Some(reader.life.generation)
        && config.find_kind(target.group(), &target.kind).is_some_and(is_untracked)
}

/// The use that a read amounts to, if any.
pub(in crate::engine) fn of(
    config: &Config,
    reader: &Resource,
    edge: &Edge,
    reading: &Reading,
) -> Option<String> {
    let is_found = matches!(reading, Reading::Found { objects, ready: true, .. } if !objects.is_empty());
    (is_found && counts(config, reader, edge)).then(|| key(&edge.target))
}

/// The uses that the last attempt of a Ready resource must have had.
pub(in crate::engine) fn implied(config: &Config, reader: &Resource) -> Vec<String> {
    let edges = reader.life.inputs.edges.iter().filter(|_| reader.life.state == State::Ready);
    edges.filter(|edge| edge.required && counts(config, reader, edge)).map(|edge| key(&edge.target)).collect()
}
