//! Between typed objects and dynamic ones.

use std::any::TypeId;

use kube::{
    Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
    core::ClusterResourceScope,
};
use serde::de::DeserializeOwned;

use crate::{annotations::UNREADABLE, lifecycle::Target};

/// A namespace and a name.
pub(crate) type Name = (Option<String>, String);

/// The kind of `K`, and whether it is namespaced.
pub(crate) fn target_of<K: Resource<DynamicType = (), Scope: 'static>>() -> (Target, bool) {
    let target = Target {
        api_version: K::api_version(&()).into(),
        kind: K::kind(&()).into(),
        plural: K::plural(&()).into(),
        ..Target::default()
    };
    // kube gives a kind's scope only as a type.
    let namespaced = TypeId::of::<K::Scope>() != TypeId::of::<ClusterResourceScope>();
    (target, namespaced)
}

/// The kind that a read is of, whether it is known as a type or only at run time.
pub(super) struct KindToRead {
    pub target: Target,
    pub is_namespaced: bool,
}

impl KindToRead {
    pub fn of<K: Resource<DynamicType = (), Scope: 'static>>() -> Self {
        let (target, is_namespaced) = target_of::<K>();
        Self { target, is_namespaced }
    }

    pub fn dynamic(kind: &ApiResource) -> Self {
        let target = Target {
            api_version: kind.api_version.clone(),
            kind: kind.kind.clone(),
            plural: kind.plural.clone(),
            ..Target::default()
        };
        // An `ApiResource` does not give its scope, so `Reference::cluster_scoped` must say otherwise.
        Self { target, is_namespaced: true }
    }
}

/// The group in an `apiVersion`, such as `apps` in `apps/v1`. The core group's `v1` names none.
pub(super) fn group_of(api_version: &str) -> Option<&str> {
    api_version.rsplit_once('/').map(|(group, _)| group)
}

/// The object as a `K`. The error names the field that does not decode.
pub(crate) fn decode<K: DeserializeOwned>(object: &DynamicObject) -> Result<K, String> {
    // A part of this object could not be read at all, so what is left must not pass for the whole.
    if let Some(why) = object.annotations().get(UNREADABLE) {
        return Err(why.clone());
    }
    let value = serde_json::to_value(object).map_err(|error| error.to_string())?;
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

impl Target {
    /// The API group, which is empty for the core group.
    pub(crate) fn group(&self) -> &str {
        group_of(&self.api_version).unwrap_or_default()
    }

    /// Whether the kind is Secret. Secrets are watched by metadata only, so that no cache has their values.
    pub(crate) fn is_secret(&self) -> bool {
        self.api_version == "v1" && self.kind == "Secret"
    }

    /// The same kind under another namespace and name, with no selector.
    pub(crate) fn at(&self, namespace: Option<&str>, name: Option<&str>) -> Self {
        Self {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            plural: self.plural.clone(),
            namespace: namespace.map(Into::into),
            name: name.map(Into::into),
            selector: None,
        }
    }
}
