//! Whether the operator that wrote a status still runs.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::Api;

use super::{cluster::Cluster, found::Found, output::relative, source::parts};

/// How far this machine's clock may be ahead of the operator's.
const SKEW: i64 = 5;

/// Why no operator runs, by the address in status. One that may not be looked up is left out.
#[derive(Default)]
pub struct Absent(BTreeMap<String, String>);

async fn absence(cluster: &Cluster<'_>, address: &str) -> Option<String> {
    let ([kind, namespace, name], client) = (parts(address).ok()?, cluster.client.clone());
    if kind != "lease" {
        let name = name.split(':').next()?;
        let pod = cluster.flags.timed(Api::<Pod>::namespaced(client, namespace).get_opt(name)).await.ok()?;
        return pod.is_none().then(|| format!("its pod {namespace}/{name} does not exist"));
    }
    let lease = cluster.flags.timed(Api::<Lease>::namespaced(client, namespace).get_opt(name)).await.ok()?;
    let spec = lease.and_then(|lease| lease.spec).unwrap_or_default();
    if spec.holder_identity.is_none_or(|holder| holder.is_empty()) {
        return Some(format!("nobody holds the Lease {namespace}/{name}"));
    }
    let (renewed, lasts) = (spec.renew_time?.0, i64::from(spec.lease_duration_seconds?) + SKEW);
    (Timestamp::now().duration_since(renewed) > SignedDuration::from_secs(lasts))
        .then(|| format!("the Lease {namespace}/{name} was last renewed {}", relative(renewed)))
}

impl Absent {
    pub async fn among(cluster: &Cluster<'_>, found: &[Found]) -> Self {
        // One of each kind in each namespace, since reading a checkpoint has its cost.
        let samples: BTreeMap<_, _> = found
            .iter()
            .filter(|one| one.life.is_some())
            .map(|one| ((&one.id.kind, &one.id.namespace), one))
            .collect();
        let all =
            if found.len() > 100 { Vec::from_iter(samples.into_values()) } else { Vec::from_iter(found) };
        let mut absent = Self::default();
        for address in BTreeSet::from_iter(all.into_iter().filter_map(Found::address)).into_iter().take(32) {
            absent.0.extend(absence(cluster, &address).await.map(|why| (address, why)));
        }
        absent
    }

    pub fn of(&self, found: &Found) -> Option<&str> {
        self.0.get(&found.address()?).map(String::as_str)
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(String::as_str)
    }
}
