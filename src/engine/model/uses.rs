//! Who uses what. A use is stored as a remembered value of the user, so the log and the checkpoint keep it.
//!
//! The key of that value names what is used, and the value itself is empty.

use k8s_openapi::api::core::v1::Secret;

use super::{change::Resource, reading::Reading};
use crate::{
    author::{Users, target_of},
    engine::config::Config,
    lifecycle::{Edge, Input, Lifecycle, State, Target},
    status::limits::is_name,
};

const PREFIX: &str = "kube-rearm.io/uses/";

/// The key under which a use of `used` is remembered. It is a stored format, so it never changes.
///
/// It has the name and not the UID, so that it is still right after a restore from a backup.
pub(in crate::engine) fn key(used: &Target) -> String {
    let namespace = used.namespace.as_deref().unwrap_or_default();
    let name = used.name.as_deref().unwrap_or_default();
    format!("{PREFIX}{}/{}/{namespace}/{name}", used.group(), used.kind)
}

/// The input that stores a use in its user's lifecycle.
pub(in crate::engine) fn remember(key: String) -> Input {
    Input::Remember(key, Some(String::new()))
}

/// The keys of all that a resource uses.
pub(in crate::engine) fn keys(life: &Lifecycle) -> impl Iterator<Item = &String> {
    life.remembered.keys().filter(|key| key.starts_with(PREFIX))
}

/// The Secrets that a resource uses.
pub(in crate::engine) fn secrets(life: &Lifecycle) -> impl Iterator<Item = Target> {
    keys(life).filter_map(|key| {
        // The core group's name is empty, hence the leading slash.
        let (namespace, name) = key[PREFIX.len()..].strip_prefix("/Secret/")?.split_once('/')?;
        // The key may have come from status, which is outside input, and the names go into a URL.
        let is_safe = is_name(namespace) && is_name(name);
        is_safe.then(|| target_of::<Secret>().0.at(Some(namespace), Some(name)))
    })
}

/// Whether an edge that found its object makes a user of `reader`.
fn makes_user(config: &Config, reader: &Resource, edge: &Edge) -> bool {
    let target = &edge.target;
    if target.is_secret() {
        let is_named_in_own_namespace = target.namespace == reader.id.namespace && target.name.is_some();
        // An edge with fields is a child's, and a child goes with its owner.
        let is_input = edge.required || edge.fields.is_empty();
        let protects_secrets = config.kind(reader.kind).options.protects_secrets;
        return protects_secrets && is_named_in_own_namespace && is_input;
    }
    edge.required && users_policy(config, target).is_some_and(|policy| policy > Users::Untracked)
}

/// What the kind of `target` does about its users. None if this operator does not manage that kind.
fn users_policy(config: &Config, target: &Target) -> Option<Users> {
    let kind = config.find_kind(target.group(), &target.kind)?;
    Some(config.kind(kind).options.users())
}

/// Whether `reader` counts as a user of an object whose kind keeps no record of its users.
///
/// With no record to go by, whoever requires the object and has been Ready at its own present generation counts.
pub(in crate::engine) fn is_untracked_user(config: &Config, reader: &Resource, edge: &Edge) -> bool {
    let has_been_ready = reader.life.last_applied() == Some(reader.life.generation);
    edge.required && has_been_ready && users_policy(config, &edge.target) == Some(Users::Untracked)
}

/// The key of the use that a read amounts to, if any.
pub(in crate::engine) fn of(
    config: &Config,
    reader: &Resource,
    edge: &Edge,
    reading: &Reading,
) -> Option<String> {
    let is_found = matches!(reading, Reading::Found { objects, ready: true, .. } if !objects.is_empty());
    (is_found && makes_user(config, reader, edge)).then(|| key(&edge.target))
}

/// The keys of the uses that the last attempt of `reader` must have had, whether or not they were recorded.
pub(in crate::engine) fn implied(config: &Config, reader: &Resource) -> Vec<String> {
    // An edge does not say what its read found. Only a Ready resource shows that each `require` succeeded.
    if reader.life.state != State::Ready {
        return Vec::new();
    }
    let required = reader.life.inputs.edges.iter().filter(|edge| edge.required);
    required.filter(|edge| makes_user(config, reader, edge)).map(|edge| key(&edge.target)).collect()
}
