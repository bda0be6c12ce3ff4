//! The handover: what is written to the cluster before an object goes and leaves its outside resource behind.
//!
//! Its children are released from garbage collection, and its orphan gets a record, which a later object of
//! the same name can inherit.
//!
//! Records are values in ConfigMaps of fixed names, so that the operator's role can name those and
//! reach no other ConfigMap. There are sixteen, since a ConfigMap has room for only a megabyte.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::{Cluster, Part, Unchanged, refusal};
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
    /// The children to release, since garbage collection would take them with the object.
    pub children: Vec<Target>,
    /// An early time in the object's life. A namespace that was made after it is not the one that the
    /// object was in. None while the object is still there.
    pub existed_at: Option<Timestamp>,
}

/// How a handover has ended. Either way, the object may go.
pub(in crate::engine) enum HandedOver {
    Fully,
    /// The cluster has refused the orphan's record. That does not keep the object, since history has the
    /// orphan too, and a namespace that is being deleted takes no new ConfigMap.
    WithoutRecord(Failure),
}

impl Handover {
    /// The handover of an object, with no children yet. The loop fills those in when it begins the handover.
    pub fn of(object: &Arc<ResourceId>, life: &Lifecycle, existed_at: Timestamp) -> Self {
        let orphan = Orphan::of(object, life);
        Self { object: object.clone(), orphan, children: Vec::new(), existed_at: Some(existed_at) }
    }
}

/// The names of the ConfigMaps that can contain records.
pub(crate) fn record_names() -> impl Iterator<Item = String> {
    "0123456789abcdef".chars().map(record_name)
}

fn record_name(digit: char) -> String {
    format!("kube-rearm-orphans-{digit}")
}

/// Where the record of one name is kept. This is a stored format, so it never changes.
struct RecordPlace {
    config_map: Target,
    key: String,
}

impl RecordPlace {
    fn of(cluster: &dyn Cluster, id: &ResourceId) -> Self {
        let key = name_digest(id);
        let name = record_name(key.chars().next().unwrap_or('0'));
        // An object of cluster scope has no namespace, so its record is in the operator's.
        let namespace = id.namespace.as_deref().unwrap_or(cluster.own_namespace());
        Self { config_map: target_of::<ConfigMap>().0.at(Some(namespace), Some(&name)), key }
    }
}

/// Releases the children and records the orphan. Each step can be repeated, so after an error all is tried again.
pub(in crate::engine) async fn carry_out(
    cluster: &dyn Cluster,
    handover: &Handover,
) -> Result<HandedOver, Failure> {
    for child in &handover.children {
        remove_owner_reference(cluster, child, handover.object.object_uid()).await?;
    }
    match write_record(cluster, handover).await {
        Ok(()) => Ok(HandedOver::Fully),
        Err(failure) if refusal::is_firm(&failure) => Ok(HandedOver::WithoutRecord(failure)),
        Err(failure) => Err(failure),
    }
}

async fn remove_owner_reference(
    cluster: &dyn Cluster,
    child: &Target,
    owner_uid: &str,
) -> Result<(), Failure> {
    let Some(object) = cluster.get(child).await? else { return Ok(()) };
    let others = Vec::from_iter(object.owner_references().iter().filter(|owner| owner.uid != owner_uid));
    if others.len() == object.owner_references().len() {
        return Ok(());
    }
    // A merge patch replaces the whole list, so the version keeps it from undoing another's edit.
    let patch =
        json!({"metadata": {"resourceVersion": object.resource_version(), "ownerReferences": others}});
    cluster.patch(child, Part::Metadata, &patch).await.map(drop)
}

async fn write_record(cluster: &dyn Cluster, handover: &Handover) -> Result<(), Failure> {
    let Some(orphan) = &handover.orphan else { return Ok(()) };
    // A new object inherits by taking the seed, so a record with none is of no use.
    if orphan.seed.is_none() {
        return Ok(());
    }
    // A namespace that has been made anew may be another tenant's.
    if let Some(existed_at) = handover.existed_at
        && let Some(namespace) = &orphan.object.namespace
        && is_namespace_newer(cluster, namespace, existed_at).await?
    {
        return Ok(());
    }
    // The ConfigMap is applied empty and then patched, since an apply with data would remove the records
    // that earlier applies had set.
    let RecordPlace { config_map, key } = RecordPlace::of(cluster, &orphan.object);
    let empty = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": config_map.name, "namespace": config_map.namespace, "labels": {ORPHANS: "true"}},
    });
    match cluster.apply_own(&config_map, &empty).await {
        // The namespace has gone.
        Err(failure) if failure.http_status() == Some(404) => return Ok(()),
        result => result?,
    }
    let patch = json!({"data": {key: serde_json::to_string(orphan)?}});
    cluster.patch(&config_map, Part::Metadata, &patch).await.map(drop)
}

/// Whether the namespace exists, and was made after `time`.
async fn is_namespace_newer(cluster: &dyn Cluster, name: &str, time: Timestamp) -> Result<bool, Failure> {
    let target = target_of::<Namespace>().0.at(None, Some(name));
    let Some(namespace) = cluster.get(&target).await? else { return Ok(false) };
    Ok(namespace.creation_timestamp().is_some_and(|created| created.0 > time))
}

/// The ConfigMap that would have the record of an earlier object of this kind, namespace and name.
pub(in crate::engine) fn config_map_of(cluster: &dyn Cluster, id: &ResourceId) -> Target {
    RecordPlace::of(cluster, id).config_map
}

/// The orphan that such an object has left, if `records` has it.
pub(in crate::engine) fn find_record(records: &DynamicObject, id: &ResourceId) -> Option<Orphan> {
    let text = records.data["data"][name_digest(id)].as_str()?;
    let orphan = serde_json::from_str::<Orphan>(text).ok()?;
    // Anyone who can write the ConfigMap chooses what is in it, and two names can have one digest.
    // So all but the UID must match.
    let is_of_same_name = ResourceId { uid: id.uid.clone(), ..orphan.object.clone() } == *id;
    is_of_same_name.then_some(orphan)
}

/// Removes the record of this kind, namespace and name, and the ConfigMap with its last record.
pub(in crate::engine) async fn remove_record(cluster: &dyn Cluster, id: &ResourceId) -> Result<(), Failure> {
    let RecordPlace { config_map, key } = RecordPlace::of(cluster, id);
    let patch = json!({"data": {key: Value::Null}});
    let rest = match cluster.patch(&config_map, Part::Metadata, &patch).await {
        Ok(rest) => rest,
        Err(failure) if failure.http_status() == Some(404) => return Ok(()),
        // The record may have gone even so: the reply was lost, or a person has removed it for the operator.
        Err(failure) => match cluster.get(&config_map).await? {
            None => return Ok(()),
            Some(records) if find_record(&records, id).is_none() => records,
            Some(_) => return Err(failure),
        },
    };
    if rest.data["data"].as_object().is_none_or(|records| records.is_empty()) {
        // This fails if another record has come meanwhile. An empty ConfigMap that stays does no harm.
        cluster
            .delete(&config_map, Unchanged::Version(&rest.resource_version().unwrap_or_default()))
            .await
            .ok();
    }
    Ok(())
}
