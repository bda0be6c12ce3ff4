//! The engine's cluster, on a real API server.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::api::core::v1::Event;
use kube::{
    Api, Client, Resource,
    api::{
        DeleteParams, DynamicObject, PartialObjectMeta, Patch, PatchParams, PostParams, Preconditions,
        Request,
    },
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    discovery::with_discovery,
    timeout::timed,
    uninstall,
    watching::{POLL, Watching},
};
use crate::{
    author::Packed,
    engine::{Cluster, Config, Notice, Part, Source, WatchEvent, api_resource, metadata_only},
    failure::Failure,
    lifecycle::Target,
};

#[derive(Clone)]
pub(super) struct ApiServer {
    client: Client,
    manager: String,
    /// Changes when the API server is back, after it was away.
    back: watch::Receiver<()>,
    config: Arc<Config>,
    /// The kinds whose status it may patch and not update.
    patched: Arc<Mutex<BTreeSet<Target>>>,
}

pub(super) fn api<K>(client: &Client, target: &Target) -> Api<K>
where
    K: Resource<DynamicType = kube::api::ApiResource, Scope = kube::core::DynamicResourceScope>,
{
    match &target.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &api_resource(target)),
        None => Api::all_with(client.clone(), &api_resource(target)),
    }
}

impl ApiServer {
    pub fn new(client: Client, config: Arc<Config>, manager: String, back: watch::Receiver<()>) -> Self {
        Self { client, manager, back, config, patched: Arc::default() }
    }

    /// With all of the object, or the server would take others' fields from their managers.
    async fn put_status(
        &self,
        target: &Target,
        basis: &Packed,
        patch: &Value,
    ) -> Result<DynamicObject, Failure> {
        let mut object = basis.whole();
        json_patch::merge(&mut object.data["status"], &patch["status"]);
        let url = DynamicObject::url_path(&api_resource(target), target.namespace.as_deref());
        let params = PostParams { field_manager: Some(self.manager.clone()), ..PostParams::default() };
        let (name, body) = (target.name.as_deref().unwrap_or_default(), serde_json::to_vec(&object)?);
        let mut request = Request::new(url).replace_subresource("status", name, &params, body)?;
        // Nobody reads the warnings, and finding them is a second pass over the object.
        *request.uri_mut() = format!("{}&fieldValidation=Ignore", request.uri()).parse()?;
        timed(self.client.request(request)).await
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
        } else if target.is_secret() {
            let convert = |secret: PartialObjectMeta<DynamicObject>| metadata_only(secret.metadata);
            Watching::stream(api(&self.client, target), source, convert, self.back.clone())
        } else {
            Watching::stream(
                api(&self.client, target),
                source,
                |object: DynamicObject| object,
                self.back.clone(),
            )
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
        timed(api(&self.client, target).get_opt(target.name.as_deref().unwrap_or_default())).await
    }

    async fn patch(&self, target: &Target, part: Part, patch: &Value) -> Result<DynamicObject, Failure> {
        let (api, name) = (api(&self.client, target), target.name.as_deref().unwrap_or_default());
        let params = PatchParams { field_manager: Some(self.manager.clone()), ..PatchParams::default() };
        match part {
            Part::Metadata => timed(api.patch(name, &params, &Patch::Merge(patch))).await,
            Part::Status => timed(api.patch_status(name, &params, &Patch::Merge(patch))).await,
        }
    }

    /// An update costs the API server a tenth less than a patch, and both hold only for one version.
    async fn patch_status(
        &self,
        target: &Target,
        basis: &Packed,
        patch: &Value,
    ) -> Result<DynamicObject, Failure> {
        let kind = target.at(None, None);
        if !self.patched.lock().contains(&kind) {
            match self.put_status(target, basis, patch).await {
                Err(failure) if matches!(failure.http_status(), Some(403..=405)) => {}
                answer => return answer,
            }
        }
        self.patch(target, Part::Status, patch).await.inspect(|_| _ = self.patched.lock().insert(kind))
    }

    async fn apply(&self, target: &Target, object: &Value) -> Result<DynamicObject, Failure> {
        let (name, params) = (target.name.as_deref().unwrap_or_default(), PatchParams::apply(&self.manager));
        timed(api(&self.client, target).patch(name, &params.force(), &Patch::Apply(object))).await
    }

    async fn delete(&self, target: &Target, version: &str) -> Result<(), Failure> {
        let same_version = Preconditions { resource_version: Some(version.into()), uid: None };
        let params = DeleteParams::default().preconditions(same_version);
        let api = api::<DynamicObject>(&self.client, target);
        timed(api.delete(target.name.as_deref().unwrap_or_default(), &params)).await.map(drop)
    }

    async fn is_uninstalled(&self, kind: &Target) -> Result<bool, Failure> {
        uninstall::is_uninstalled(&self.client, kind).await
    }

    fn own_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The core API, since `events.k8s.io` lets no repeat change its note.
    async fn post(&self, notice: &Notice) -> Result<(), Failure> {
        let about = &notice.about;
        let events: Api<Event> =
            Api::namespaced(self.client.clone(), about.namespace.as_deref().unwrap_or("default"));
        let stem = about.name[..about.name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let name = format!("{stem}.{:016x}", notice.key);
        let (first, last) = (format!("{:.0}", notice.first), format!("{:.0}", notice.last));
        let repeat =
            Patch::Merge(json!({"count": notice.count, "message": notice.message, "lastTimestamp": last}));
        let params = PatchParams::default();
        if notice.count > 1 {
            match timed(events.patch(&name, &params, &repeat)).await {
                Err(failure) if failure.http_status() == Some(404) => {}
                patched => return patched.map(drop),
            }
        }
        let event = serde_json::from_value(json!({
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": notice.api_version, "kind": about.kind,
                "namespace": about.namespace, "name": about.name, "uid": about.uid,
            },
            "type": if notice.warning { "Warning" } else { "Normal" },
            "reason": notice.reason, "message": notice.message, "count": notice.count,
            "firstTimestamp": first, "lastTimestamp": last,
            "source": {"component": self.manager}, "reportingComponent": self.manager,
        }))?;
        match timed(events.create(&PostParams::default(), &event)).await {
            Err(failure) if failure.http_status() == Some(409) => {
                timed(events.patch(&name, &params, &repeat)).await.map(drop)
            }
            created => created.map(drop),
        }
    }
}
