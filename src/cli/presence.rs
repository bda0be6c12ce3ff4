//! Whether the operator that wrote a status still runs.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::Api;

use super::{cluster::Cluster, found::Found, output::relative, source::parts};

/// How many seconds this machine's clock may be ahead of the operator's.
const SKEW: i64 = 5;
/// Among more objects than this, one stands for all of its kind in its namespace.
const SAMPLE_ABOVE: usize = 100;
/// How many addresses are checked. Each takes a request.
const MAX_ADDRESSES: usize = 32;

/// Why no operator runs, by the address in status. An address that cannot be checked is left out.
#[derive(Default)]
pub struct Absent(BTreeMap<String, String>);

/// Why no operator runs at `address`. None if one seems to, or if that cannot be told.
async fn absence(cluster: &Cluster<'_>, address: &str) -> Option<String> {
    match parts(address).ok()? {
        ["lease", namespace, name] => lease_absence(cluster, namespace, name).await,
        [_, namespace, name_and_port] => {
            pod_absence(cluster, namespace, name_and_port.split(':').next()?).await
        }
    }
}

async fn pod_absence(cluster: &Cluster<'_>, namespace: &str, name: &str) -> Option<String> {
    let pods = Api::<Pod>::namespaced(cluster.client.clone(), namespace);
    let pod = cluster.flags.timed(pods.get_opt(name)).await.ok()?;
    pod.is_none().then(|| format!("its pod {namespace}/{name} does not exist"))
}

async fn lease_absence(cluster: &Cluster<'_>, namespace: &str, name: &str) -> Option<String> {
    let leases = Api::<Lease>::namespaced(cluster.client.clone(), namespace);
    let lease = cluster.flags.timed(leases.get_opt(name)).await.ok()?;
    let spec = lease.and_then(|lease| lease.spec).unwrap_or_default();
    if spec.holder_identity.is_none_or(|holder| holder.is_empty()) {
        return Some(format!("nobody holds the Lease {namespace}/{name}"));
    }
    let renewed = spec.renew_time?.0;
    let lasts = SignedDuration::from_secs(i64::from(spec.lease_duration_seconds?) + SKEW);
    let has_expired = Timestamp::now().duration_since(renewed) > lasts;
    has_expired.then(|| format!("the Lease {namespace}/{name} was last renewed {}", relative(renewed)))
}

/// The addresses that the statuses of `found` name.
fn addresses(found: &[Found]) -> BTreeSet<String> {
    if found.len() <= SAMPLE_ABOVE {
        return found.iter().filter_map(Found::address).collect();
    }
    let with_checkpoint = found.iter().filter(|one| one.life.is_some());
    let samples: BTreeMap<_, _> =
        with_checkpoint.map(|one| ((&one.id.kind, &one.id.namespace), one)).collect();
    samples.into_values().filter_map(Found::address).collect()
}

impl Absent {
    /// Checks the operators that wrote the statuses of `found`.
    pub async fn among(cluster: &Cluster<'_>, found: &[Found]) -> Self {
        let mut absent = Self::default();
        for address in addresses(found).into_iter().take(MAX_ADDRESSES) {
            if let Some(why) = absence(cluster, &address).await {
                absent.0.insert(address, why);
            }
        }
        absent
    }

    /// Why the operator of `found` does not run, if it is known not to.
    pub fn of(&self, found: &Found) -> Option<&str> {
        self.0.get(&found.address()?).map(String::as_str)
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(String::as_str)
    }
}
