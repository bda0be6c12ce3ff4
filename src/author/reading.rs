//! An attempt's reads of other objects: `require`, `read` and `list`.
//!
//! Reading is declaring. Each read records an `Edge`, which is what was asked for and the version that was
//! found, and a new version wakes the reader.

use std::sync::Arc;

use kube::{
    Resource,
    api::{ApiResource, DynamicObject},
};
use serde::de::DeserializeOwned;

use super::{
    Attempt, Found, Packed, Reference, Selection, decode,
    object::KindToRead,
    reference::{Lookup, Namespace},
    wait,
};
use crate::{
    failure::{Class, Failure},
    lifecycle::{Edge, Target, WaitReason},
    status::{
        Link,
        limits::{MAX_EDGE, fits_in_edge, is_name},
        selector::pointer,
    },
};

impl Attempt {
    /// Read an object that must be Ready before you can go on. If it is missing or not Ready, `?` ends the
    /// attempt in AwaitingDependency, until that changes.
    ///
    /// A cleanup never waits: there you get the object in any state, and a failure if it has gone. Use
    /// [`read`](Self::read) for what a cleanup can do without.
    pub async fn require<K>(&self, reference: impl Into<Reference>) -> Result<K, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        self.read_ready(KindToRead::of::<K>(), reference.into()).await
    }

    /// Read an object in whatever state it is. You get `None` if it does not exist.
    pub async fn read<K>(&self, reference: impl Into<Reference>) -> Result<Option<K>, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        Ok(self.read_all(KindToRead::of::<K>(), reference.into().0).await?.pop())
    }

    /// List the objects that match a selection, in order of namespace and name.
    ///
    /// An object that does not decode is left out, so that it stops nobody else. Before you act on what the
    /// list lacks, ask [`left_out`](Self::left_out).
    pub async fn list<K>(&self, selection: impl Into<Selection>) -> Result<Vec<K>, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        self.read_all(KindToRead::of::<K>(), selection.into().0).await
    }

    /// Find out which objects this attempt's lists have left out because they do not decode.
    ///
    /// While there is one, a delete that is [wrapped in an action](Self::action) fails and is not sent,
    /// unless it is part of a cleanup. Such a delete may be meant for the resource of an object that only
    /// seems to have gone.
    pub fn left_out(&self) -> Vec<Link> {
        self.gathered.lock().left_out.iter().map(Link::to).collect()
    }

    /// Fails if any list of this attempt has left an object out.
    pub(super) fn check_nothing_is_left_out(&self) -> Result<(), Failure> {
        let Some(first) = self.left_out().into_iter().next() else { return Ok(()) };
        // Whoever reads this object's status may have no right to see another namespace.
        let what = if first.namespace == self.id.namespace {
            first.to_string()
        } else {
            format!("a {}", first.kind)
        };
        let message = format!("nothing is deleted while a list leaves out {what}, which does not decode");
        Err(Failure::new(Class::Dependency, message).with_code("PartialList").without_effect())
    }

    /// Wait for an object whose kind you know only at run time. Otherwise this is [`require`](Self::require).
    pub async fn require_dynamic(
        &self,
        kind: &ApiResource,
        reference: impl Into<Reference>,
    ) -> Result<DynamicObject, Failure> {
        self.read_ready(KindToRead::dynamic(kind), reference.into()).await
    }

    /// Read an object whose kind you know only at run time. Otherwise this is [`read`](Self::read).
    pub async fn read_dynamic(
        &self,
        kind: &ApiResource,
        reference: impl Into<Reference>,
    ) -> Result<Option<DynamicObject>, Failure> {
        Ok(self.read_all(KindToRead::dynamic(kind), reference.into().0).await?.pop())
    }

    /// List objects whose kind you know only at run time. Otherwise this is [`list`](Self::list).
    pub async fn list_dynamic(
        &self,
        kind: &ApiResource,
        selection: impl Into<Selection>,
    ) -> Result<Vec<DynamicObject>, Failure> {
        self.read_all(KindToRead::dynamic(kind), selection.into().0).await
    }

    /// Reads one object, and waits unless it is there and Ready.
    async fn read_ready<K: DeserializeOwned>(
        &self,
        kind: KindToRead,
        reference: Reference,
    ) -> Result<K, Failure> {
        // A cleanup never waits, since what it needs may be being deleted too.
        let must_be_ready = !self.lifecycle.deleting;
        let edge = Edge { required: must_be_ready, ..self.edge_to(kind, reference.0)? };
        let target = edge.target.clone();
        let found = self.read_and_record_use(edge).await?;
        let exists_unready = !found.objects.is_empty() && !found.ready;
        if must_be_ready && exists_unready {
            return Err(wait(found.edge, WaitReason::NotReady, format!("{target} is not Ready")));
        }
        match self.decode_all(&target, &found.objects).await?.pop() {
            Some(object) => Ok(object),
            None => Err(wait(found.edge, WaitReason::NotFound, format!("{target} does not exist"))),
        }
    }

    /// Reads what `lookup` names, in any state. By name, that is one object or none.
    async fn read_all<K: DeserializeOwned>(
        &self,
        kind: KindToRead,
        lookup: Lookup,
    ) -> Result<Vec<K>, Failure> {
        let edge = self.edge_to(kind, lookup)?;
        let target = edge.target.clone();
        let found = self.read_and_record_use(edge).await?;
        self.decode_all(&target, &found.objects).await
    }

    /// Reads an edge, and remembers it if that makes this object a user of the other.
    async fn read_and_record_use(&self, edge: Edge) -> Result<Found, Failure> {
        self.check_is_watched_whole(&edge.target)?;
        let found = self.read_edge(edge).await?;
        if let Some(key) = &found.used
            && self.remembered(key).is_none()
        {
            self.remember_any_key(key, String::new())?;
            // A new use is in status before the reader can act on it, so that a lost disk does not let the
            // other object go while it is in use.
            self.publish_use().await?;
        }
        Ok(found)
    }

    /// Reads from the watches, and notes whether the last attempt found another version.
    pub(super) async fn read_edge(&self, edge: Edge) -> Result<Found, Failure> {
        // A read that fails within a verb has sent nothing to the cloud, so it leaves no doubt.
        let found = self.host.read(edge.clone()).await.map_err(Failure::without_effect)?;
        let has_changed = self.lifecycle.inputs.has_other_version(&Edge { version: found.version, ..edge });
        self.gathered.lock().inputs_changed |= has_changed;
        Ok(found)
    }

    /// Reads one object from the API server. As in `read_edge`, a failure leaves no doubt.
    pub(super) async fn fetch(&self, target: &Target) -> Result<Option<DynamicObject>, Failure> {
        self.host.fetch(target).await.map_err(Failure::without_effect)
    }

    /// The edge for a read, with no version yet. It fails for a name or a selector that is not valid.
    pub(super) fn edge_to(&self, kind: KindToRead, lookup: Lookup) -> Result<Edge, Failure> {
        let bad_reference = |message: String| Failure::invalid(message).with_code("BadReference");
        let kind_name = &kind.target.kind;

        let namespace = match lookup.namespace {
            _ if !kind.is_namespaced => None,
            // With no namespace a list covers the whole cluster, and a name could be anywhere.
            Namespace::Own if self.id.namespace.is_none() && lookup.name.is_some() => {
                let message = format!("a cluster-scoped resource must name the namespace of a {kind_name}");
                return Err(bad_reference(message));
            }
            Namespace::Own => self.id.namespace.clone(),
            Namespace::Named(namespace) => Some(namespace),
            Namespace::None => None,
        };
        let mut target =
            kind.target.at(namespace.as_deref().map(str::trim), lookup.name.as_deref().map(str::trim));
        // Names often come from a spec, and they go into the URL of a request.
        if let Some(bad) = target.namespace.iter().chain(&target.name).find(|name| !is_name(name)) {
            return Err(bad_reference(format!(
                "{bad:?} is not a valid name, in the reference to a {kind_name}"
            )));
        }
        if let Some(selector) = lookup.selector {
            selector.check().map_err(|error| bad_reference(error.to_string()))?;
            let has_only_metadata = target.is_secret() || self.host.is_metadata_only(&target);
            let mut paths = selector.fields.iter().map(|field| &field.path);
            // Such a field would seem to be missing in every object.
            if has_only_metadata
                && let Some(path) = paths.find(|path| !pointer(path).starts_with("/metadata/"))
            {
                let message =
                    format!("{kind_name} is watched by metadata only, so a list cannot select by {path:?}");
                return Err(bad_reference(message));
            }
            target.selector = Some(serde_json::to_string(&selector)?);
        }
        if !fits_in_edge(&target, &lookup.fields) {
            return Err(bad_reference(format!(
                "the selection of {kind_name} takes more than {MAX_EDGE} bytes"
            )));
        }
        Ok(Edge { target, fields: lookup.fields, required: false, version: 0 })
    }

    /// The objects that a read of `asked` has found, as the author's type.
    async fn decode_all<K: DeserializeOwned>(
        &self,
        asked: &Target,
        objects: &[Packed],
    ) -> Result<Vec<K>, Failure> {
        let is_list = asked.name.is_none();
        let mut all = Vec::new();
        for packed in objects {
            let cached = packed.whole();
            let target = asked.at(cached.metadata.namespace.as_deref(), cached.metadata.name.as_deref());
            let object = if target.is_secret() {
                // The watch has only a Secret's metadata, and the Secret may have gone since.
                let Some(secret) = self.fetch_secret(&target).await? else { continue };
                secret
            } else {
                Arc::new(cached)
            };
            match decode(&object) {
                Ok(object) => all.push(object),
                Err(_) if is_list => {
                    tracing::warn!("a list leaves out {target}, which does not decode");
                    self.gathered.lock().left_out.insert(target);
                }
                Err(error) => return Err(self.undecodable(&target, &error)),
            }
        }
        Ok(all)
    }

    /// The failure for an object that was read by name, and does not decode.
    fn undecodable(&self, target: &Target, error: &str) -> Failure {
        // The error can quote a value, which a reader in another namespace may not see.
        let detail = if target.namespace == self.id.namespace { format!(": {error}") } else { String::new() };
        Failure::new(Class::Dependency, format!("{target} does not decode{detail}"))
    }
}
