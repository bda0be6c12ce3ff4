//! Reading is declaring: `require`, `read` and `list`.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::{
    Resource,
    api::{ApiResource, DynamicObject},
    core::Selector,
};
use serde::de::DeserializeOwned;

use super::{Attempt, Found, Packed, Reference, Selection, decode, reference::Place, target_of, wait};
use crate::{
    failure::{Class, Failure},
    lifecycle::{Edge, Target, WaitReason},
    status::{Link, limits::is_name},
};

fn dynamic(kind: &ApiResource) -> (Target, bool) {
    let (api_version, kind, plural) = (kind.api_version.clone(), kind.kind.clone(), kind.plural.clone());
    (Target { api_version, kind, plural, ..Target::default() }, true)
}

impl Attempt {
    /// An object that is Ready. Otherwise `?` ends the attempt in AwaitingDependency, until it is.
    ///
    /// Cleanup never waits: there it gives the object in any state, and fails if it has gone. Use
    /// [`read`](Self::read) for what cleanup can do without.
    pub async fn require<K>(&self, reference: impl Into<Reference>) -> Result<K, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        self.required(target_of::<K>(), reference.into()).await
    }

    /// An object in any state, or none.
    pub async fn read<K>(&self, reference: impl Into<Reference>) -> Result<Option<K>, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        Ok(self.find(target_of::<K>(), reference.into().0).await?.pop())
    }

    /// The objects that match, in order of namespace and name.
    ///
    /// One that does not decode is left out, so that it stops nobody else. Before acting on what is
    /// absent, ask [`left_out`](Self::left_out).
    pub async fn list<K>(&self, selection: impl Into<Selection>) -> Result<Vec<K>, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        self.find(target_of::<K>(), selection.into().0).await
    }

    /// The objects that this attempt's lists have left out, since they do not decode.
    ///
    /// While there is one, a delete that is [wrapped in an action](Self::action) fails and is not sent, unless it is part of
    /// a cleanup. It may be meant for the resource of an object that only seems to have gone.
    pub fn left_out(&self) -> Vec<Link> {
        self.gathered.lock().left_out.iter().map(Link::to).collect()
    }

    /// Passes if every list of this attempt was whole.
    pub(super) fn check_nothing_is_left_out(&self) -> Result<(), Failure> {
        let Some(first) = self.left_out().into_iter().next() else { return Ok(()) };
        // Whoever reads this status may have no right to see another namespace.
        let what = if first.namespace == self.id.namespace {
            first.to_string()
        } else {
            format!("a {}", first.kind)
        };
        let message = format!("nothing is deleted while a list leaves out {what}, which does not decode");
        Err(Failure::new(Class::Dependency, message).with_code("PartialList").without_effect())
    }

    /// [`require`](Self::require), for a kind that is known only at run time.
    pub async fn require_dynamic(
        &self,
        kind: &ApiResource,
        reference: impl Into<Reference>,
    ) -> Result<DynamicObject, Failure> {
        self.required(dynamic(kind), reference.into()).await
    }

    /// [`read`](Self::read), for a kind that is known only at run time.
    pub async fn read_dynamic(
        &self,
        kind: &ApiResource,
        reference: impl Into<Reference>,
    ) -> Result<Option<DynamicObject>, Failure> {
        Ok(self.find(dynamic(kind), reference.into().0).await?.pop())
    }

    /// [`list`](Self::list), for a kind that is known only at run time.
    pub async fn list_dynamic(
        &self,
        kind: &ApiResource,
        selection: impl Into<Selection>,
    ) -> Result<Vec<DynamicObject>, Failure> {
        self.find(dynamic(kind), selection.into().0).await
    }

    async fn required<K: DeserializeOwned>(
        &self,
        kind: (Target, bool),
        reference: Reference,
    ) -> Result<K, Failure> {
        let edge = Edge { required: !self.lifecycle.deleting, ..self.edge(kind, reference.0)? };
        let target = edge.target.clone();
        let found = self.look(edge).await?;
        if !found.objects.is_empty() && !found.ready && !self.lifecycle.deleting {
            return Err(wait(found.edge, WaitReason::NotReady, format!("{target} is not Ready")));
        }
        let missing = || wait(found.edge, WaitReason::NotFound, format!("{target} does not exist"));
        self.typed(&target, &found.objects).await?.pop().ok_or_else(missing)
    }

    async fn find<K: DeserializeOwned>(&self, kind: (Target, bool), place: Place) -> Result<Vec<K>, Failure> {
        let edge = self.edge(kind, place)?;
        let target = edge.target.clone();
        let found = self.look(edge).await?;
        self.typed(&target, &found.objects).await
    }

    /// A new use is in status before the reader can act on it.
    async fn look(&self, edge: Edge) -> Result<Found, Failure> {
        let found = self.read_edge(edge).await?;
        if let Some(key) = found.used.as_ref().filter(|key| self.remembered(key).is_none()) {
            self.keep(key, String::new())?;
            self.publish_checkpoint().await?;
        }
        Ok(found)
    }

    // A read that fails within a verb has sent nothing to the cloud, so these two leave no doubt.

    pub(super) async fn read_edge(&self, edge: Edge) -> Result<Found, Failure> {
        let found = self.host.read(edge.clone()).await.map_err(Failure::without_effect)?;
        let has_changed = self.lifecycle.inputs.has_other_version(&Edge { version: found.version, ..edge });
        self.gathered.lock().inputs_changed |= has_changed;
        Ok(found)
    }

    pub(super) async fn fetch(&self, target: &Target) -> Result<Option<DynamicObject>, Failure> {
        self.host.fetch(target).await.map_err(Failure::without_effect)
    }

    pub(super) fn edge(&self, (kind, namespaced): (Target, bool), place: Place) -> Result<Edge, Failure> {
        let invalid = |message: String| Failure::invalid(message).with_code("BadReference");
        if namespaced && place.name.is_some() && place.namespace.is_none() && self.id.namespace.is_none() {
            return Err(invalid(format!(
                "a cluster-scoped resource must name the namespace of a {}",
                kind.kind
            )));
        }
        let namespace = place.namespace.unwrap_or_else(|| self.id.namespace.clone()).filter(|_| namespaced);
        let mut target = kind.at(namespace.as_deref().map(str::trim), place.name.as_deref().map(str::trim));
        if let Some(bad) = target.namespace.iter().chain(&target.name).find(|name| !is_name(name)) {
            return Err(invalid(format!("{bad:?} is not a valid name, in the reference to a {}", kind.kind)));
        }
        if let Some(selector) = place.selector {
            target.selector = Some(serde_json::to_string(&selector)?);
            Selector::try_from(selector).map_err(|error| invalid(error.to_string()))?;
        }
        Ok(Edge { target, fields: place.fields, required: false, version: 0 })
    }

    async fn typed<K: DeserializeOwned>(
        &self,
        target: &Target,
        objects: &[Packed],
    ) -> Result<Vec<K>, Failure> {
        let is_list = target.name.is_none();
        let mut all = Vec::new();
        for object in objects {
            let object = Arc::new(object.whole());
            let target = target.at(object.metadata.namespace.as_deref(), object.metadata.name.as_deref());
            let object = if target.is_secret() { self.secret(&target).await? } else { Some(object) };
            match object.map(|object| decode(&object)) {
                None => {}
                Some(Ok(object)) => all.push(object),
                Some(Err(_)) if is_list => {
                    tracing::warn!("a list leaves out {target}, which does not decode");
                    self.gathered.lock().left_out.insert(target);
                }
                Some(Err(error)) => {
                    // The error can quote a value, which a reader in another namespace may not see.
                    let detail = if target.namespace == self.id.namespace {
                        format!(": {error}")
                    } else {
                        String::new()
                    };
                    return Err(Failure::new(Class::Dependency, format!("{target} does not decode{detail}")));
                }
            }
        }
        Ok(all)
    }

    pub(super) async fn secret(&self, target: &Target) -> Result<Option<Arc<DynamicObject>>, Failure> {
        if let Some(known) = self.gathered.lock().fetched.get(target) {
            return Ok(Some(known.clone()));
        }
        let Some(object) = self.fetch(target).await? else { return Ok(None) };
        self.redact_values(&object);
        self.gathered.lock().secrets_read.insert(target.clone());
        let object = Arc::new(object);
        if self.host.options().holds_secrets {
            self.gathered.lock().fetched.insert(target.clone(), object.clone());
        }
        Ok(Some(object))
    }

    pub(super) fn redact_values(&self, secret: &DynamicObject) {
        let encoded = secret.data["data"].as_object().into_iter().flatten();
        encoded.filter_map(|(_, value)| value.as_str()).for_each(|base64| self.redact(base64));
        let data = decode::<Secret>(secret).ok().and_then(|secret| secret.data).unwrap_or_default();
        data.values().for_each(|value| self.redact(String::from_utf8_lossy(&value.0)));
    }
}
