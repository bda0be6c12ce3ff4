//! The finalizer that protects a Secret while a cleanup may need it: its names, and the write that adds or
//! removes it. `deletion::secrets` decides when.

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
/// The label on each protected Secret. It lets a replica with an empty store find what an earlier one protected.
const LABEL: &str = "kube-rearm.io/held";

/// What is to be done to a Secret's finalizer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::engine) enum FinalizerEdit {
    Add,
    Remove,
    /// For a deleted Secret that still has users. If its namespace is being deleted, those users are about
    /// to be, and their cleanups will need it.
    RemoveUnlessNamespaceIsDeleted,
}

/// This operator's finalizers: one for each kind that protects Secrets, in order.
///
/// The first is the one that is added, and any of them counts. So a release that manages one more kind
/// still removes the finalizer that the release before it added.
#[derive(Clone, Debug)]
pub(in crate::engine) struct Finalizers(Vec<String>);

impl Finalizers {
    pub fn of(config: &Config) -> Self {
        let kinds = config.kinds.iter().filter(|kind| kind.options.protects_secrets);
        let mut names: Vec<_> = kinds.map(|kind| finalizer_name(config, kind)).collect();
        names.sort();
        Self(names)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `secret` has any of these finalizers.
    pub fn are_on(&self, secret: &DynamicObject) -> bool {
        secret.finalizers().iter().any(|name| self.0.contains(name))
    }
}

/// The finalizer of one kind in one shard, so that no shard removes another's.
///
/// Shards by namespace share no Secret, so only the selector is part of the name.
fn finalizer_name(config: &Config, kind: &Kind) -> String {
    let filter = config.filter(&kind.target);
    let terms = config.selector.iter().chain(&filter.labels).flat_map(|selector| selector.split(','));
    // Neither the spaces in a selector nor the order of its terms may change the name.
    let mut parts: Vec<String> = terms.map(|term| term.split_whitespace().collect()).collect();
    parts.sort();
    parts.extend([kind.target.group().into(), kind.target.kind.clone()]);
    // The kind is cut, since a finalizer's name has at most 63 characters after the slash.
    format!("{PREFIX}{:.40}-{:08x}", kind.target.kind.to_lowercase(), digest(parts) >> 32)
}

/// The source that lists the Secrets which any operator protects.
pub(in crate::engine) fn labelled(namespace: Option<&str>) -> Source {
    Source { target: target_of::<Secret>().0.at(namespace, None), labels: Some(LABEL.into()) }
}

/// Makes the edit where it is still needed. Gives the Secret's metadata as it is afterwards, if it exists.
pub(in crate::engine) async fn carry_out(
    cluster: &dyn Cluster,
    own: &Finalizers,
    target: &Target,
    edit: FinalizerEdit,
) -> Result<Option<DynamicObject>, Failure> {
    let Some(secret) = cluster.get(target).await?.map(|whole| metadata_only(whole.metadata)) else {
        return Ok(None);
    };
    let is_protected = own.are_on(&secret);
    let is_deleted = secret.metadata.deletion_timestamp.is_some();
    let is_needed = match edit {
        // The API server refuses a new finalizer on an object that is being deleted.
        FinalizerEdit::Add => !is_protected && !is_deleted,
        FinalizerEdit::Remove => is_protected,
        FinalizerEdit::RemoveUnlessNamespaceIsDeleted => {
            is_protected && is_deleted && !is_namespace_deleted(cluster, target).await?
        }
    };
    if !is_needed {
        return Ok(Some(secret));
    }
    let mut finalizers: Vec<_> = secret.finalizers().iter().filter(|name| !own.0.contains(name)).collect();
    if edit == FinalizerEdit::Add {
        finalizers.extend(own.0.first());
    }
    // All operators share the label, so it stays while any of them has a finalizer. A null removes it.
    let label = finalizers.iter().any(|name| name.starts_with(PREFIX)).then_some("true");
    // A merge patch replaces the whole list, so the version keeps it from undoing another's edit.
    let patch = json!({"metadata": {
        "resourceVersion": secret.resource_version(), "finalizers": finalizers, "labels": {LABEL: label},
    }});
    let patched = cluster.patch(target, Part::Metadata, &patch).await?;
    Ok(Some(metadata_only(patched.metadata)))
}

/// Whether the Secret's namespace is being deleted.
async fn is_namespace_deleted(cluster: &dyn Cluster, secret: &Target) -> Result<bool, Failure> {
    let target = target_of::<Namespace>().0.at(None, secret.namespace.as_deref());
    match cluster.get(&target).await {
        Ok(Some(namespace)) => Ok(namespace.metadata.deletion_timestamp.is_some()),
        Ok(None) => Ok(false),
        // With no right to ask, the Secret's grace period is all that covers a namespace's deletion.
        Err(failure) if failure.http_status() == Some(403) => Ok(false),
        Err(failure) => Err(failure),
    }
}
