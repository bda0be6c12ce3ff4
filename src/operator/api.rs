//! The engine's cluster, on a real API server.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::{
    Client,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use super::{
    discovery::with_discovery,
    request,
    restores::Restores,
    uninstall,
    watching::{self, Extent, POLL},
};
use crate::{
    annotations::UNREADABLE,
    author::{Applier, OnConflict, Packed, target_of},
    engine::{Cluster, ClusterEvent, Config, Part, Source, Unchanged, WatchEvent, metadata_only},
    failure::Failure,
    lifecycle::Target,
};

/// The most bytes of an object's name that go into an Event's, which leaves room for the key.
const MAX_EVENT_STEM: usize = 200;

#[derive(Clone)]
pub(super) struct ApiServer {
    client: Client,
    /// The field manager of every write, and the source of Events.
    manager: String,
    restores: Arc<Restores>,
    config: Arc<Config>,
}

fn name(target: &Target) -> &str {
    target.name.as_deref().unwrap_or_default()
}

impl ApiServer {
    pub fn new(client: Client, config: Arc<Config>, manager: String, restores: Arc<Restores>) -> Self {
        Self { client, manager, restores, config }
    }

    /// Writes the status by an update. It sends all of the object, or the server would take others' fields
    /// from their managers.
    async fn put_status(&self, target: &Target, basis: &Packed, patch: &Value) -> Result<Packed, Failure> {
        let params = PostParams { field_manager: Some(self.manager.clone()), ..PostParams::default() };
        let body = basis.to_json_with_status_patch(&patch["status"])?;
        let mut request = request::to(target).replace_subresource("status", name(target), &params, body)?;
        // Nobody reads the warnings, and finding them is a second pass over the object.
        *request.uri_mut() = format!("{}&fieldValidation=Ignore", request.uri()).parse()?;
        request::packed(&self.client, request).await
    }

    /// Stands in for a watch on one object, where RBAC allows `get` and no more. Each answer is a list.
    fn poll(&self, target: Target) -> BoxStream<'static, WatchEvent> {
        let next = |(this, target, wait): (Self, Target, Duration)| async move {
            tokio::time::sleep(wait).await;
            let event = match this.get(&target).await {
                Ok(Some(found)) if this.config.is_metadata_only(&target) => {
                    WatchEvent::Listed(vec![Packed::new(&metadata_only(found.metadata))])
                }
                Ok(found) => WatchEvent::Listed(found.iter().map(Packed::new).collect()),
                Err(failure) => WatchEvent::Failed(failure),
            };
            Some((event, (this, target, POLL)))
        };
        stream::unfold((self.clone(), target, Duration::ZERO), next).boxed()
    }

    async fn create_event(&self, cluster_event: &ClusterEvent) -> Result<(), Failure> {
        let about = &cluster_event.about;
        let event = serde_json::to_vec(&json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": event_name(cluster_event)},
            "involvedObject": {
                "apiVersion": cluster_event.api_version, "kind": about.kind,
                "namespace": about.namespace, "name": about.name, "uid": about.object_uid(),
            },
            "type": if cluster_event.warning { "Warning" } else { "Normal" },
            "reason": cluster_event.reason, "message": cluster_event.message, "count": cluster_event.count,
            "firstTimestamp": in_seconds(cluster_event.first), "lastTimestamp": in_seconds(cluster_event.last),
            "source": {"component": self.manager}, "reportingComponent": self.manager,
        }))?;
        let request = events_beside(cluster_event).create(&PostParams::default(), event)?;
        request::send(&self.client, request).await.map(drop)
    }

    /// Raises the count of an Event that exists.
    async fn repeat_event(&self, cluster_event: &ClusterEvent) -> Result<(), Failure> {
        let last = in_seconds(cluster_event.last);
        let patch = Patch::Merge(
            json!({"count": cluster_event.count, "message": cluster_event.message, "lastTimestamp": last}),
        );
        let request = events_beside(cluster_event).patch(
            &event_name(cluster_event),
            &PatchParams::default(),
            &patch,
        )?;
        request::send(&self.client, request).await.map(drop)
    }
}

/// Builds requests for Events in the namespace of the object, or in `default` if that has none.
fn events_beside(cluster_event: &ClusterEvent) -> kube::api::Request {
    let namespace = cluster_event.about.namespace.as_deref().unwrap_or("default");
    request::to(&target_of::<Event>().0.at(Some(namespace), None))
}

/// The name is made from the key, so that a repeat finds its Event with no list.
fn event_name(cluster_event: &ClusterEvent) -> String {
    let object = &cluster_event.about.name;
    // No part of a name may end with a dot or a dash, as a cut one can.
    let stem = object[..object.floor_char_boundary(MAX_EVENT_STEM)].trim_end_matches(['.', '-']);
    format!("{stem}.{:016x}", cluster_event.key)
}

/// RFC 3339, with no fraction of a second.
fn in_seconds(time: Timestamp) -> String {
    format!("{time:.0}")
}

#[async_trait]
impl Cluster for ApiServer {
    fn watch(&self, source: &Source) -> BoxStream<'static, WatchEvent> {
        let target = &source.target;
        let events = if target.name.is_some() {
            self.poll(target.clone())
        } else {
            let extent = if self.config.is_metadata_only(target) { Extent::Metadata } else { Extent::Whole };
            watching::watch(self.client.clone(), source.clone(), extent, self.restores.clone())
        };
        // The library judges a managed kind by its own status, and a built-in kind always has one.
        let is_custom = target.group().contains('.');
        if is_custom && self.config.find_kind(target.group(), &target.kind).is_none() {
            with_discovery(self.client.clone(), target.clone(), events)
        } else {
            events
        }
    }

    async fn get(&self, target: &Target) -> Result<Option<DynamicObject>, Failure> {
        request::get(&self.client, target).await
    }

    async fn patch(&self, target: &Target, part: Part, patch: &Value) -> Result<DynamicObject, Failure> {
        let params = PatchParams { field_manager: Some(self.manager.clone()), ..PatchParams::default() };
        let to = request::to(target);
        let patch = Patch::Merge(patch);
        let request = match part {
            Part::Metadata => to.patch(name(target), &params, &patch)?,
            Part::Status => to.patch_subresource("status", name(target), &params, &patch)?,
        };
        request::object(&self.client, request).await
    }

    /// Sends an update where it can. That costs the API server a tenth less than a patch, and both are valid
    /// only for one version.
    async fn patch_status(&self, target: &Target, basis: &Packed, patch: &Value) -> Result<Packed, Failure> {
        // An update would write back what was cut off, as nulls.
        if basis.metadata().annotations.is_some_and(|annotations| annotations.contains_key(UNREADABLE)) {
            return Ok(Packed::new(&self.patch(target, Part::Status, patch).await?));
        }
        self.put_status(target, basis, patch).await
    }

    async fn apply(
        &self,
        target: &Target,
        object: &Value,
        applier: &Applier,
    ) -> Result<DynamicObject, Failure> {
        let params = match applier {
            Applier::Operator => PatchParams::apply(&self.manager).force(),
            Applier::Object { suffix, on_conflict } => {
                let params = PatchParams::apply(&format!("{}-{suffix}", self.manager));
                if *on_conflict == OnConflict::TakeOver { params.force() } else { params }
            }
        };
        let request = request::to(target).patch(name(target), &params, &Patch::Apply(object))?;
        request::object(&self.client, request).await
    }

    async fn delete(&self, target: &Target, unchanged: Unchanged<'_>) -> Result<(), Failure> {
        let preconditions = match unchanged {
            Unchanged::Version(version) => {
                Preconditions { resource_version: Some(version.into()), uid: None }
            }
            Unchanged::Uid(uid) => Preconditions { resource_version: None, uid: Some(uid.into()) },
        };
        // Without it, a Job would leave its pods behind.
        let params = DeleteParams::background().preconditions(preconditions);
        request::send(&self.client, request::to(target).delete(name(target), &params)?).await.map(drop)
    }

    async fn is_uninstalled(&self, kind: &Target) -> Result<bool, Failure> {
        uninstall::is_uninstalled(&self.client, kind).await
    }

    fn own_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Uses the core API, since `events.k8s.io` lets no repeat change its note.
    async fn post(&self, cluster_event: &ClusterEvent) -> Result<(), Failure> {
        if cluster_event.count > 1 {
            match self.repeat_event(cluster_event).await {
                // The Event has expired, or was never posted.
                Err(failure) if failure.http_status() == Some(404) => {}
                patched => return patched,
            }
        }
        match self.create_event(cluster_event).await {
            // The same notice has been posted before.
            Err(failure) if failure.http_status() == Some(409) => self.repeat_event(cluster_event).await,
            created => created,
        }
    }
}
