//! The engine's cluster, on a real API server.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::api::core::v1::Event;
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use super::{
    discovery::with_discovery,
    request,
    restores::Restores,
    uninstall,
    watching::{self, POLL},
};
use crate::{
    annotations::UNREADABLE,
    author::{Packed, target_of},
    engine::{Cluster, ClusterEvent, Config, Part, Source, WatchEvent, metadata_only},
    failure::Failure,
    lifecycle::Target,
};

#[derive(Clone)]
pub(super) struct ApiServer {
    client: Client,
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

    /// With all of the object, or the server would take others' fields from their managers.
    async fn put_status(
        &self,
        target: &Target,
        mut object: DynamicObject,
        patch: &Value,
    ) -> Result<DynamicObject, Failure> {
        json_patch::merge(&mut object.data["status"], &patch["status"]);
        let params = PostParams { field_manager: Some(self.manager.clone()), ..PostParams::default() };
        let body = serde_json::to_vec(&object)?;
        let mut request = request::to(target).replace_subresource("status", name(target), &params, body)?;
        // Nobody reads the warnings, and finding them is a second pass over the object.
        *request.uri_mut() = format!("{}&fieldValidation=Ignore", request.uri()).parse()?;
        request::object(&self.client, request).await
    }

    /// For RBAC that allows `get` and no more.
    fn poll(&self, target: Target) -> BoxStream<'static, WatchEvent> {
        let look = |(this, target, wait): (Self, Target, Duration)| async move {
            tokio::time::sleep(wait).await;
            let keep =
                |found: DynamicObject| if target.is_secret() { metadata_only(found.metadata) } else { found };
            let event = this.get(&target).await.map_or_else(WatchEvent::Failed, |found| {
                WatchEvent::Listed(found.map(keep).into_iter().collect())
            });
            Some((event, (this, target, POLL)))
        };
        stream::unfold((self.clone(), target, Duration::ZERO), look).boxed()
    }
}

#[async_trait]
impl Cluster for ApiServer {
    fn watch(&self, source: &Source) -> BoxStream<'static, WatchEvent> {
        let target = &source.target;
        let events = if target.name.is_some() {
            self.poll(target.clone())
        } else {
            watching::watch(self.client.clone(), source.clone(), self.restores.clone())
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
        let (to, patch) = (request::to(target), Patch::Merge(patch));
        let request = match part {
            Part::Metadata => to.patch(name(target), &params, &patch)?,
            Part::Status => to.patch_subresource("status", name(target), &params, &patch)?,
        };
        request::object(&self.client, request).await
    }

    /// An update costs the API server a tenth less than a patch, and both hold only for one version.
    async fn patch_status(
        &self,
        target: &Target,
        basis: &Packed,
        patch: &Value,
    ) -> Result<DynamicObject, Failure> {
        let object = basis.whole();
        // An update would write back what was cut off, as nulls.
        if object.annotations().contains_key(UNREADABLE) {
            return self.patch(target, Part::Status, patch).await;
        }
        self.put_status(target, object, patch).await
    }

    async fn apply(&self, target: &Target, object: &Value) -> Result<DynamicObject, Failure> {
        let params = PatchParams::apply(&self.manager).force();
        request::object(
            &self.client,
            request::to(target).patch(name(target), &params, &Patch::Apply(object))?,
        )
        .await
    }

    async fn delete(&self, target: &Target, version: &str) -> Result<(), Failure> {
        let same_version = Preconditions { resource_version: Some(version.into()), uid: None };
        let params = DeleteParams::default().preconditions(same_version);
        request::send(&self.client, request::to(target).delete(name(target), &params)?).await.map(drop)
    }

    async fn is_uninstalled(&self, kind: &Target) -> Result<bool, Failure> {
        uninstall::is_uninstalled(&self.client, kind).await
    }

    fn own_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The core API, since `events.k8s.io` lets no repeat change its note.
    async fn post(&self, cluster_event: &ClusterEvent) -> Result<(), Failure> {
        let about = &cluster_event.about;
        let namespace = about.namespace.as_deref().unwrap_or("default");
        let events = request::to(&target_of::<Event>().0.at(Some(namespace), None));
        let stem = about.name[..about.name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let name = format!("{stem}.{:016x}", cluster_event.key);
        let (first, last) = (format!("{:.0}", cluster_event.first), format!("{:.0}", cluster_event.last));
        let repeat = Patch::Merge(
            json!({"count": cluster_event.count, "message": cluster_event.message, "lastTimestamp": last}),
        );
        let send_repeat = async || {
            request::send(&self.client, events.patch(&name, &PatchParams::default(), &repeat)?).await
        };
        if cluster_event.count > 1 {
            match send_repeat().await {
                Err(failure) if failure.http_status() == Some(404) => {}
                patched => return patched.map(drop),
            }
        }
        let event = serde_json::to_vec(&json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": cluster_event.api_version, "kind": about.kind,
                "namespace": about.namespace, "name": about.name, "uid": about.uid,
            },
            "type": if cluster_event.warning { "Warning" } else { "Normal" },
            "reason": cluster_event.reason, "message": cluster_event.message, "count": cluster_event.count,
            "firstTimestamp": first, "lastTimestamp": last,
            "source": {"component": self.manager}, "reportingComponent": self.manager,
        }))?;
        match request::send(&self.client, events.create(&PostParams::default(), event)?).await {
            Err(failure) if failure.http_status() == Some(409) => send_repeat().await.map(drop),
            created => created.map(drop),
        }
    }
}
