//! The checks that come before any command changes an object.

use anyhow::ensure;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{
    args::{Change, Flags},
    cluster::Cluster,
    found::Found,
    kinds::Kind,
    output::safe,
    streams::say,
};

/// Connects for a command that changes objects, and refuses the flags that name a source of history.
pub async fn connect(flags: &Flags) -> anyhow::Result<Cluster<'_>> {
    ensure!(
        !flags.names_source(),
        "this changes objects in the cluster, so it takes no --store, --server or --archive"
    );
    Cluster::connect(flags).await
}

/// Refuses all of `targets` if no operator manages the kind of one, unless `--force` is given.
pub async fn check_managed(cluster: &Cluster<'_>, targets: &[Found], change: &Change) -> anyhow::Result<()> {
    if !change.force {
        for of_one_kind in targets.chunk_by(|a, b| a.kind.resource == b.kind.resource) {
            if let Some(first) = of_one_kind.first()
                && !of_one_kind.iter().any(was_written_by_operator)
            {
                ensure!(
                    may_be_managed(cluster, &first.kind).await,
                    "no kube-rearm operator manages the kind {}, so nothing would act on this: `tree` shows what reads it, and --force does it anyway",
                    first.id.kind
                );
            }
        }
    }
    for found in targets.iter().filter(|found| !found.is_managed()) {
        say!("warning: {} has no status.lifecycle, so perhaps no operator will act on this", safe(&found.id));
    }
    Ok(())
}

/// Whether the object shows an operator's work. Without a checkpoint, a finalizer or a field manager does.
fn was_written_by_operator(found: &Found) -> bool {
    let managers = found.object.managed_fields().iter().filter_map(|fields| fields.manager.as_ref());
    let mut names = found.object.finalizers().iter().chain(managers);
    found.is_managed() || names.any(|name| name.starts_with("kube-rearm"))
}

/// Whether an operator could manage `kind`. In doubt it could, since it may have yet to start.
async fn may_be_managed(cluster: &Cluster<'_>, kind: &Kind) -> bool {
    if !kind.is_custom() {
        return false;
    }
    let name = format!("{}.{}", kind.resource.plural, kind.resource.group);
    let crds = Api::<CustomResourceDefinition>::all(cluster.client.clone());
    let Ok(crd) = cluster.flags.timed(crds.get(&name)).await else { return true };
    let mut schemas = crd.spec.versions.into_iter().filter_map(|version| version.schema?.open_api_v3_schema);
    schemas.any(|schema| suits_operator(&json!(schema)))
}

/// Whether a CRD's schema has room for a checkpoint, or the default status of a managed kind.
fn suits_operator(schema: &Value) -> bool {
    let status = &schema["properties"]["status"];
    let keeps_unknown_fields =
        [schema, status].iter().any(|part| part["x-kubernetes-preserve-unknown-fields"] == true);
    let declares_checkpoint = status["properties"]["lifecycle"].is_object();
    let has_default_status = status["properties"]["observedGeneration"]["default"] == -1;
    keeps_unknown_fields || declares_checkpoint || has_default_status
}
