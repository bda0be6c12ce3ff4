//! All that the engine asks of a cluster.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use serde_json::{Value, json};

use crate::{
    annotations::LAST_APPLIED,
    author::{Applier, Packed},
    failure::Failure,
    lifecycle::Target,
    store::ResourceId,
};

/// An API server, real or simulated.
#[async_trait]
pub(crate) trait Cluster: Send + Sync {
    /// A list and then a watch. The stream never ends: it retries by itself, and lists again when it may
    /// have missed something.
    fn watch(&self, source: &Source) -> BoxStream<'static, WatchEvent>;

    /// The object, or none if it does not exist.
    async fn get(&self, target: &Target) -> Result<Option<DynamicObject>, Failure>;

    /// A JSON merge patch. A stale `resourceVersion` in it fails with status 409.
    async fn patch(&self, target: &Target, part: Part, patch: &Value) -> Result<DynamicObject, Failure>;

    /// A merge patch of the status, with the object that the patch was made from.
    async fn patch_status(&self, target: &Target, _: &Packed, patch: &Value) -> Result<Packed, Failure> {
        Ok(Packed::new(&self.patch(target, Part::Status, patch).await?))
    }

    /// Server-side apply, as an attempt's action.
    async fn apply(
        &self,
        target: &Target,
        object: &Value,
        applier: &Applier,
    ) -> Result<DynamicObject, Failure>;

    /// Server-side apply of an object of the library's own, which is no attempt's action.
    async fn apply_own(&self, target: &Target, object: &Value) -> Result<(), Failure> {
        self.apply(target, object, &Applier::Operator).await.map(drop)
    }

    /// Deletes the object, and has its own children collected. It fails with status 409 unless `unchanged` holds.
    async fn delete(&self, target: &Target, unchanged: Unchanged<'_>) -> Result<(), Failure>;

    /// Whether the kind's CRD was being deleted at some time after this was called.
    async fn is_uninstalled(&self, kind: &Target) -> Result<bool, Failure>;

    /// The namespace that the operator runs in.
    fn own_namespace(&self) -> &str;

    /// Creates an Event, or raises the count of the one with the same key.
    async fn post(&self, cluster_event: &ClusterEvent) -> Result<(), Failure>;
}

/// What one watch covers: a kind, perhaps in one namespace, or one object by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Source {
    pub target: Target,
    /// A label selector, as kubectl takes it.
    pub labels: Option<String>,
}

/// How many objects of a list are handed on at once.
pub(crate) const PAGE: usize = 8;

/// One item of the stream that [`Cluster::watch`] gives.
#[derive(Clone, Debug)]
pub(crate) enum WatchEvent {
    /// A list is about to be asked for, so it is no older than any answer that came before this.
    Listing,
    /// Part of a list.
    Page(Vec<Packed>),
    /// The rest of a list. What was in no part of it has gone.
    Listed(Vec<Packed>),
    /// An object was added or modified.
    Applied(Packed),
    /// An object was deleted, or has left the selector.
    Deleted(Packed),
    /// A list or a watch has failed, and will be tried again.
    Failed(Failure),
    /// A watch that had failed goes on from where it was, with no list.
    Resumed,
    /// The operator may list and not watch, so the stream lists again and again.
    Polling(Failure),
    /// Whether the kind has a status subresource. For a custom kind it comes before the first list.
    Discovered { has_status: bool },
}

/// What must be as it was read, for a delete to go ahead.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Unchanged<'a> {
    Version(&'a str),
    Uid(&'a str),
}

/// Where a patch is sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    /// The object itself, which takes any field but its status.
    Metadata,
    /// The status subresource.
    Status,
}

/// A Kubernetes Event.
#[derive(Clone, Debug)]
pub(crate) struct ClusterEvent {
    pub about: Arc<ResourceId>,
    pub api_version: String,
    /// A digest that the repeats of one Event share.
    pub key: u64,
    /// A digest that the Events of many objects share when they have one cause.
    pub cause: u64,
    pub warning: bool,
    pub reason: String,
    pub message: String,
    pub count: u32,
    pub first: Timestamp,
    pub last: Timestamp,
}

/// The kind of `target`, in the form that kube's dynamic client takes.
pub(crate) fn api_resource(target: &Target) -> ApiResource {
    let version = target.api_version.rsplit('/').next().unwrap_or_default();
    let gvk = kube::api::GroupVersionKind::gvk(target.group(), version, &target.kind);
    ApiResource::from_gvk_with_plural(&gvk, &target.plural)
}

/// All that is kept of a Secret: its metadata, without the parts that tell of its values.
pub(crate) fn metadata_only(mut metadata: ObjectMeta) -> DynamicObject {
    metadata.managed_fields = None;
    if let Some(annotations) = &mut metadata.annotations {
        annotations.remove(LAST_APPLIED);
    }
    DynamicObject { types: None, metadata, data: json!({}) }
}
