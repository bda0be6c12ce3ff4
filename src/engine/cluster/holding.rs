//! The finalizer on a Secret: the values that pass between `secrets` and the cluster.

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{ResourceExt, api::DynamicObject};
use serde_json::json;

use super::{Cluster, Part, Source, metadata_only};
use crate::{
    author::{Kind, target_of},
    engine::config::Config,
    failure::Failure,
    lifecycle::Target,
    text::digest,
};

const PREFIX: &str = "kube-rearm.io/used-by-";
/// Lets a replica with an empty store find what an earlier one held.
const LABEL: &str = "kube-rearm.io/held";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::engine) enum Verb {
    Hold,
    Release,
    ReleaseUnlessItsNamespaceGoes,
}

/// One finalizer for each kind that holds Secrets. The first is the one that is added, and any
/// counts, so a release that manages one more kind still lets go of what the last one held.
#[derive(Clone, Debug)]
pub(in crate::engine) struct Finalizers(Vec<String>);

impl Finalizers {
    /// Shards by namespace share no Secret, so only the selector is part of the name.
    pub fn of(config: &Config) -> Self {
        let name = |kind: &Kind| {
            let filter = config.filter(&kind.target);
            let selector = config.selector.iter().chain(&filter.labels).flat_map(|all| all.split(','));
            let mut parts: Vec<String> = selector.map(|term| term.split_whitespace().collect()).collect();
            parts.sort();
            parts.extend([kind.target.group().into(), kind.target.kind.clone()]);
            format!("{PREFIX}{:.40}-{:08x}", kind.target.kind.to_lowercase(), digest(parts) >> 32)
        };
        let mut names: Vec<_> =
            config.kinds.iter().filter(|kind| kind.options.holds_secrets).map(name).collect();
        names.sort();
        Self(names)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn are_on(&self, secret: &DynamicObject) -> bool {
        secret.finalizers().iter().any(|name| self.0.contains(name))
    }
}

/// The Secrets that any operator holds.
pub(in crate::engine) fn labelled(namespace: Option<&str>) -> Source {
    Source { target: target_of::<Secret>().0.at(namespace, None), labels: Some(LABEL.into()) }
}

/// Gives the Secret's metadata as it is afterwards, if it exists.
pub(in crate::engine) async fn carry_out(
    cluster: &dyn Cluster,
    own: &Finalizers,
    target: &Target,
    verb: Verb,
) -> Result<Option<DynamicObject>, Failure> {
    let Some(secret) = cluster.get(target).await?.map(|whole| metadata_only(whole.metadata)) else {
        return Ok(None);
    };
    let (is_held, is_deleted) = (own.are_on(&secret), secret.metadata.deletion_timestamp.is_some());
    let changes = match verb {
        Verb::Hold => !is_held && !is_deleted,
        Verb::Release => is_held,
        Verb::ReleaseUnlessItsNamespaceGoes => {
            is_held && is_deleted && !namespace_goes(cluster, target).await?
        }
    };
    if !changes {
        return Ok(Some(secret));
    }
    let others = secret.finalizers().iter().filter(|name| !own.0.contains(name));
    let finalizers: Vec<_> = others.chain(own.0.first().filter(|_| verb == Verb::Hold)).collect();
    let label = finalizers.iter().any(|name| name.starts_with(PREFIX)).then_some("true");
    let patch = json!({"metadata": {
        "resourceVersion": secret.resource_version(), "finalizers": finalizers, "labels": {LABEL: label},
    }});
    Ok(Some(metadata_only(cluster.patch(target, Part::Metadata, &patch).await?.metadata)))
}

/// Where that may not be asked, the grace has to cover a namespace's deletion.
async fn namespace_goes(cluster: &dyn Cluster, secret: &Target) -> Result<bool, Failure> {
    match cluster.get(&target_of::<Namespace>().0.at(None, secret.namespace.as_deref())).await {
        Err(failure) if failure.http_status() == Some(403) => Ok(false),
        found => Ok(found?.is_some_and(|namespace| namespace.metadata.deletion_timestamp.is_some())),
    }
}
