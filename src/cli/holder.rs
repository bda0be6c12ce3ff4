//! Which resource in a history a name stands for. An object can be deleted and made again, so a name can
//! have had several holders.

use crate::{
    query::{Criteria, Resource},
    store::ResourceId,
};
use anyhow::{bail, ensure};

use super::{args::Flags, cluster::Cluster, output::safe, source::Source, streams::say};

/// How many earlier holders of a name are mentioned.
const EARLIER: usize = 5;

/// The source answered, and does not know the resource.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unknown(String);

/// The kind that `typed` stands for. Only a cluster knows short names, and that a kind does not exist.
/// With no cluster at hand, the kind stays as typed.
pub async fn full_kind(flags: &Flags, typed: &str) -> anyhow::Result<String> {
    match Cluster::connect(flags).await {
        Ok(cluster) => Ok(cluster.kinds.named(typed)?.resource.kind.clone()),
        Err(_) => Ok(typed.into()),
    }
}

/// Says how old an answer from a store or an archive is: as old as the last event of `resources`.
pub fn note_age<'a>(flags: &Flags, resources: impl Iterator<Item = &'a Resource>) {
    // A running operator's answer is current.
    if flags.server.is_some() {
        return;
    }
    if let Some(last) = resources.map(|one| one.lifecycle.updated_at()).max() {
        say!("note: this is how it stood at {last:.0}, the last event there");
    }
}

/// Whether `id` has the UID that `--uid` gives. Without that flag, any UID will do.
pub fn matches_uid(id: &ResourceId, uid: Option<&str>) -> bool {
    uid.is_none_or(|uid| id.uid.eq_ignore_ascii_case(uid.trim()))
}

/// The newest holder of the name, or the one with `uid`.
pub async fn find(
    flags: &Flags,
    source: &Source<'_>,
    (kind, name): (&str, &str),
    uid: Option<&str>,
) -> anyhow::Result<Resource> {
    let namespace = flags.chosen_namespace().await;
    let mut named = Criteria::new().name(name).with_deleted();
    if let Some(namespace) = &namespace {
        named = named.namespace(namespace);
    }
    let (mut holders, skipped) = source.resources(&named.clone().kind(kind)).await?;
    if holders.is_empty() {
        // The kind may be a short name. The cluster is asked about it only if some kind has this name.
        let (of_any_kind, _) = source.resources(&named).await?;
        if !of_any_kind.is_empty() {
            let kind = full_kind(flags, kind).await.unwrap_or(kind.into());
            (holders, _) = source.resources(&named.kind(kind)).await?;
        }
    }
    holders.retain(|holder| matches_uid(&holder.id, uid));

    // One that still exists sorts after all that have gone.
    holders.sort_by_key(|holder| (holder.lifecycle.closure().is_none(), holder.lifecycle.since()));
    let Some(newest) = holders.pop() else {
        let place = namespace.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
        let unread = match skipped.first() {
            Some(first) => format!(", in what could be read. Skipped: {first}"),
            None => String::new(),
        };
        bail!(Unknown(format!("there is no history of {kind}/{name}{place}{unread}")));
    };
    let is_predecessor =
        |other: &Resource| other.id.namespace == newest.id.namespace && other.id.group == newest.id.group;
    ensure!(
        holders.iter().all(is_predecessor),
        Unknown(format!("several resources are {kind}/{name}: give -n, or KIND.GROUP"))
    );
    if !holders.is_empty() {
        let earlier: Vec<_> =
            holders.iter().rev().take(EARLIER).map(|holder| format!("--uid {}", holder.id.uid)).collect();
        say!("note: earlier holders of this name: {}", safe(earlier.join(", ")));
    }
    Ok(newest)
}
