//! Between typed objects and dynamic ones.

use std::any::TypeId;

use kube::{Resource, ResourceExt, api::DynamicObject, core::ClusterResourceScope};
use serde::de::DeserializeOwned;

use crate::{annotations::UNREADABLE, lifecycle::Target};

/// A namespace and a name.
pub(crate) type Name = (Option<String>, String);

pub(crate) fn name_of(object: &DynamicObject) -> Name {
    (object.metadata.namespace.clone(), object.name_any())
}

/// The kind of `K`, and whether it is namespaced.
pub(crate) fn target_of<K: Resource<DynamicType = (), Scope: 'static>>() -> (Target, bool) {
    let (api_version, kind, plural) =
        (K::api_version(&()).into(), K::kind(&()).into(), K::plural(&()).into());
    let namespaced = TypeId::of::<K::Scope>() != TypeId::of::<ClusterResourceScope>();
    (Target { api_version, kind, plural, ..Target::default() }, namespaced)
}

/// The error names the field.
pub(crate) fn decode<K: DeserializeOwned>(object: &DynamicObject) -> Result<K, String> {
    if let Some(why) = object.annotations().get(UNREADABLE) {
        return Err(why.clone());
    }
    let value = serde_json::to_value(object).map_err(|error| error.to_string())?;
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

impl Target {
    pub(crate) fn group(&self) -> &str {
        self.api_version.rsplit_once('/').map_or("", |(group, _)| group)
    }

    /// Secrets are watched by metadata only, so that no cache holds their values.
    pub(crate) fn is_secret(&self) -> bool {
        self.api_version == "v1" && self.kind == "Secret"
    }

    /// The same kind at another place, with no selector.
    pub(crate) fn at(&self, namespace: Option<&str>, name: Option<&str>) -> Self {
        let (api_version, kind, plural) = (self.api_version.clone(), self.kind.clone(), self.plural.clone());
        Self {
            api_version,
            kind,
            plural,
            namespace: namespace.map(Into::into),
            name: name.map(Into::into),
            selector: None,
        }
    }
}
