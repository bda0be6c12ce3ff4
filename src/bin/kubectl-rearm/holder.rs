//! Which resource in a history a name stands for.

use anyhow::{bail, ensure};
use kube_rearm::query::{Criteria, Resource};

use crate::{
    args::{Flags, Targets},
    cluster::Cluster,
    exit::Usage,
    output::safe,
    source::Source,
};

/// The source answered, and does not know the resource.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unknown(String);

pub fn one(targets: &Targets) -> anyhow::Result<(&str, String)> {
    match targets.parse()?.as_slice() {
        [(kind, Some(name))] => Ok((kind, name.to_lowercase())),
        _ => bail!(Usage("name one resource, as KIND/NAME".into())),
    }
}

/// The newest holder of the name, or the one with `uid`.
pub async fn find(
    flags: &Flags,
    source: &Source<'_>,
    targets: &Targets,
    uid: Option<&str>,
) -> anyhow::Result<Resource> {
    let (kind, name) = one(targets)?;
    let namespace = flags.chosen_namespace().await;
    let named = namespace.iter().fold(Criteria::new().name(&name).with_deleted(), Criteria::namespace);
    let mut holders = source.resources(&named.clone().kind(kind)).await?;
    if holders.is_empty() && !source.resources(&named).await?.is_empty() {
        // Only the cluster knows short names.
        let cluster = Cluster::connect(flags).await;
        if let Some(known) = cluster.as_ref().ok().and_then(|cluster| cluster.kind(kind).ok()) {
            holders = source.resources(&named.kind(&known.resource.kind)).await?;
        }
    }
    holders.retain(|holder| uid.is_none_or(|uid| holder.id.uid.eq_ignore_ascii_case(uid.trim())));
    holders.sort_by_key(|holder| (holder.lifecycle.closure().is_none(), holder.lifecycle.since()));
    let place = namespace.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
    let newest =
        holders.pop().ok_or_else(|| Unknown(format!("there is no history of {kind}/{name}{place}")))?;
    let is_same =
        |other: &Resource| (&other.id.namespace, &other.id.group) == (&newest.id.namespace, &newest.id.group);
    ensure!(
        holders.iter().all(is_same),
        Unknown(format!("several resources are {kind}/{name}: give -n, or KIND.GROUP"))
    );
    if !holders.is_empty() {
        let earlier: Vec<_> =
            holders.iter().rev().take(5).map(|holder| format!("--uid {}", holder.id.uid)).collect();
        eprintln!("note: earlier holders of this name: {}", safe(earlier.join(", ")));
    }
    Ok(newest)
}
