//! Which resource in a history a name stands for.

use crate::query::{Criteria, Resource};
use anyhow::ensure;

use super::{args::Flags, cluster::Cluster, output::safe, source::Source, streams::say};

/// The source answered, and does not know the resource.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unknown(String);

/// Only the cluster knows short names, and that a kind does not exist. With none at hand it stays as typed.
pub async fn full_kind(flags: &Flags, typed: &str) -> anyhow::Result<String> {
    match Cluster::connect(flags).await {
        Ok(cluster) => Ok(cluster.kinds.named(typed)?.resource.kind.clone()),
        Err(_) => Ok(typed.into()),
    }
}

/// An offline source speaks of the time of its last event.
pub fn note_age<'a>(flags: &Flags, resources: impl Iterator<Item = &'a Resource>) {
    if let Some(last) =
        resources.map(|one| one.lifecycle.updated_at()).max().filter(|_| flags.server.is_none())
    {
        say!("note: this is how it stood at {last:.0}, the last event there");
    }
}

/// The newest holder of the name, or the one with `uid`.
pub async fn find(
    flags: &Flags,
    source: &Source<'_>,
    (kind, name): (&str, &str),
    uid: Option<&str>,
) -> anyhow::Result<Resource> {
    let namespace = flags.chosen_namespace().await;
    let named = namespace.iter().fold(Criteria::new().name(name).with_deleted(), Criteria::namespace);
    let (mut holders, skipped) = source.resources(&named.clone().kind(kind)).await?;
    if holders.is_empty() && !source.resources(&named).await?.0.is_empty() {
        holders = source.resources(&named.kind(full_kind(flags, kind).await.unwrap_or(kind.into()))).await?.0;
    }
    holders.retain(|holder| uid.is_none_or(|uid| holder.id.uid.eq_ignore_ascii_case(uid.trim())));
    holders.sort_by_key(|holder| (holder.lifecycle.closure().is_none(), holder.lifecycle.since()));
    let place = namespace.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
    let unread =
        skipped.first().map(|first| format!(", in what could be read. Skipped: {first}")).unwrap_or_default();
    let newest = holders
        .pop()
        .ok_or_else(|| Unknown(format!("there is no history of {kind}/{name}{place}{unread}")))?;
    let is_same =
        |other: &Resource| (&other.id.namespace, &other.id.group) == (&newest.id.namespace, &newest.id.group);
    ensure!(
        holders.iter().all(is_same),
        Unknown(format!("several resources are {kind}/{name}: give -n, or KIND.GROUP"))
    );
    if !holders.is_empty() {
        let earlier: Vec<_> =
            holders.iter().rev().take(5).map(|holder| format!("--uid {}", holder.id.uid)).collect();
        say!("note: earlier holders of this name: {}", safe(earlier.join(", ")));
    }
    Ok(newest)
}
