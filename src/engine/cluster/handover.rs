//! What is written to the cluster for an orphan: its record, and its children's release.
//!
//! Records are values in ConfigMaps of fixed names, so that the operator's role can name those and
//! reach no other ConfigMap. There are sixteen, since each holds only a megabyte.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Cluster, Part, refusal};
use crate::{
    annotations::ORPHANS,
    author::target_of,
    failure::Failure,
    history::Orphan,
    lifecycle::{Lifecycle, Target},
    status::published::name_digest,
    store::ResourceId,
};

/// All that is to be done before an object goes without its resource.
#[derive(Clone, Debug)]
pub(in crate::engine) struct Handover {
    pub object: Arc<ResourceId>,
    pub orphan: Option<Orphan>,
    /// Garbage collection would take these with the object.
    pub children: Vec<Target>,
    /// An early time in the object's life. A namespace that was made after it is not the one that held
    /// the object. None while the object is still there.
    pub existed_at: Option<Timestamp>,
}

impl Handover {
    /// Without its children, which are known only once it is carried out.
    pub fn of(object: &Arc<ResourceId>, life: &Lifecycle, existed_at: Timestamp) -> Self {
        let orphan = Orphan::of(object, life);
        Self { object: object.clone(), orphan, children: Vec::new(), existed_at: Some(existed_at) }
    }
}

/// The names of the ConfigMaps that can hold records.
pub(crate) fn record_names() -> impl Iterator<Item = String> {
    "0123456789abcdef".chars().map(record_name)
}

fn record_name(digit: char) -> String {
    format!("kube-rearm-orphans-{digit}")
}

/// The ConfigMap, and the key in it. Both are stored, so they never change.
fn place_of(cluster: &dyn Cluster, id: &ResourceId) -> (Target, String) {
    let key = name_digest(id);
    let name = record_name(key.chars().next().unwrap_or('0'));
    let namespace = id.namespace.as_deref().unwrap_or(cluster.own_namespace());
    (target_of::<ConfigMap>().0.at(Some(namespace), Some(&name)), key)
}

/// `Ok` means that the object may go. It holds the cluster's refusal of the record, if there was one:
/// history has the orphan too, and a namespace that is being deleted takes no new ConfigMap.
pub(in crate::engine) async fn carry_out(
    cluster: &dyn Cluster,
    handover: &Handover,
) -> Result<Option<Failure>, Failure> {
    for child in &handover.children {
        disown(cluster, child, &handover.object.uid).await?;
    }
    match save(cluster, handover).await {
        Err(failure) if refusal::is_firm(&failure) => Ok(Some(failure)),
        result => result.map(|()| None),
    }
}

async fn disown(cluster: &dyn Cluster, child: &Target, owner_uid: &str) -> Result<(), Failure> {
    let Some(object) = cluster.get(child).await? else { return Ok(()) };
    let others = Vec::from_iter(object.owner_references().iter().filter(|owner| owner.uid != owner_uid));
    if others.len() == object.owner_references().len() {
        return Ok(());
    }
    let patch =
        json!({"metadata": {"resourceVersion": object.resource_version(), "ownerReferences": others}});
    cluster.patch(child, Part::Metadata, &patch).await.map(drop)
}

async fn save(cluster: &dyn Cluster, handover: &Handover) -> Result<(), Failure> {
    let Some(orphan) = handover.orphan.as_ref().filter(|orphan| orphan.seed.is_some()) else { return Ok(()) };
    // A namespace that has been made anew may be another tenant's.
    if let (Some(existed_at), Some(name)) = (handover.existed_at, &orphan.object.namespace) {
        let namespace = cluster.get(&target_of::<Namespace>().0.at(None, Some(name))).await?;
        if namespace
            .and_then(|namespace| namespace.creation_timestamp())
            .is_some_and(|made| made.0 > existed_at)
        {
            return Ok(());
        }
    }
    let (map, key) = place_of(cluster, &orphan.object);
    let empty = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": map.name, "namespace": map.namespace, "labels": {ORPHANS: "true"}},
    });
    match cluster.apply_own(&map, &empty).await {
        // Its namespace has gone.
        Err(failure) if failure.http_status() == Some(404) => return Ok(()),
        result => result?,
    }
    let patch = json!({"data": {key: serde_json::to_string(orphan)?}});
    cluster.patch(&map, Part::Metadata, &patch).await.map(drop)
}

/// The orphan that an earlier object of this kind, namespace and name has left, if any.
pub(in crate::engine) async fn find_record(
    cluster: &dyn Cluster,
    id: &ResourceId,
) -> Result<Option<Orphan>, Failure> {
    let (map, key) = place_of(cluster, id);
    let Some(map) = cluster.get(&map).await? else { return Ok(None) };
    let orphan = map.data["data"][key].as_str().and_then(|text| serde_json::from_str::<Orphan>(text).ok());
    // Anyone who can write the ConfigMap chooses what it holds, and two names can have one digest.
    Ok(orphan.filter(|orphan| ResourceId { uid: id.uid.clone(), ..orphan.object.clone() } == *id))
}

pub(in crate::engine) async fn remove_record(cluster: &dyn Cluster, id: &ResourceId) -> Result<(), Failure> {
    let (map, key) = place_of(cluster, id);
    let rest = match cluster.patch(&map, Part::Metadata, &json!({"data": {key: Value::Null}})).await {
        Err(failure) if failure.http_status() == Some(404) => return Ok(()),
        result => result?,
    };
    if rest.data["data"].as_object().is_none_or(|records| records.is_empty()) {
        // This fails if another record has come meanwhile. An empty ConfigMap that stays does no harm.
        cluster.delete(&map, &rest.resource_version().unwrap_or_default()).await.ok();
    }
    Ok(())
}
