//! Whether a kind's CRD is being deleted.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Client, api::GetParams};

use super::{discovery::resources_beside, request};
use crate::{author::target_of, failure::Failure, lifecycle::Target};

/// The API server deletes a CRD's objects and updates discovery at the same time, in no fixed order.
const DISCOVERY_LAG: Duration = Duration::from_secs(2);

/// Asks the CRD itself, or discovery where that is not found or may not be read.
pub(super) async fn is_uninstalled(client: &Client, kind: &Target) -> Result<bool, Failure> {
    // The group of a CRD has a dot.
    if !kind.group().contains('.') {
        return Ok(false);
    }
    let name = format!("{}.{}", kind.plural, kind.group());
    let crds = request::to(&target_of::<CustomResourceDefinition>().0);
    match request::object(client, crds.get_metadata(&name, &GetParams::default())?).await {
        Ok(crd) => Ok(crd.metadata.deletion_timestamp.is_some()),
        // The CRD has gone, or the kind is built in or aggregated.
        Err(failure) if failure.http_status() == Some(404) => Ok(!is_offered(client, kind, "list").await?),
        Err(failure) if failure.http_status() == Some(403) => {
            tokio::time::sleep(DISCOVERY_LAG).await;
            Ok(!is_offered(client, kind, "create").await?)
        }
        Err(failure) => Err(failure),
    }
}

/// Whether discovery lists the kind with this verb. A CRD that is being deleted loses `create`.
async fn is_offered(client: &Client, kind: &Target, verb: &str) -> Result<bool, Failure> {
    let listed = match resources_beside(client, kind).await {
        Err(failure) if failure.http_status() == Some(404) => return Ok(false),
        answer => answer?,
    };
    let mut of_kind = listed.iter().filter(|resource| resource.name == kind.plural);
    Ok(of_kind.any(|resource| resource.verbs.iter().any(|offered| offered == verb)))
}
