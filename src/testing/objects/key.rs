//! Where an object is stored, and which lists and watches include it.

use kube::{ResourceExt, api::DynamicObject};

use crate::{engine::Source, lifecycle::Target};

/// An object's place in the cluster. The order of the fields is the order of a list.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::testing) struct Key {
    pub plural: String,
    api_version: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Key {
    pub(super) fn of(target: &Target) -> Self {
        Self {
            plural: target.plural.clone(),
            api_version: target.api_version.clone(),
            namespace: target.namespace.clone(),
            name: target.name.clone().unwrap_or_default(),
        }
    }

    /// The target of the object under this key. A key has no kind, since the URL of a request names none.
    pub(super) fn target(&self, object: &DynamicObject) -> Target {
        Target {
            api_version: self.api_version.clone(),
            kind: object.types.as_ref().map(|types| types.kind.clone()).unwrap_or_default(),
            plural: self.plural.clone(),
            namespace: self.namespace.clone(),
            name: Some(self.name.clone()),
            ..Target::default()
        }
    }
}

/// Whether a list or a watch of `source` includes this object.
pub(super) fn covers(source: &Source, key: &Key, object: &DynamicObject) -> bool {
    let target = &source.target;
    let is_of_kind = target.plural == key.plural && target.api_version == key.api_version;
    let is_in_namespace = target.namespace.is_none() || target.namespace == key.namespace;
    is_of_kind && is_in_namespace && selects(source.labels.as_deref().unwrap_or_default(), object)
}

/// Whether a label selector matches. Only equality and existence are known, which is what operators mostly use.
fn selects(selector: &str, object: &DynamicObject) -> bool {
    let labels = object.labels();
    let has = |key: &str, value: &str| labels.get(key.trim()).is_some_and(|own| own == value.trim());
    let mut terms = selector.split(',').map(str::trim).filter(|term| !term.is_empty());
    terms.all(|term| {
        if let Some((key, value)) = term.split_once("!=") {
            !has(key, value)
        } else if let Some((key, value)) = term.split_once('=') {
            // `==` means the same as `=`.
            has(key, value.trim_start_matches('='))
        } else if let Some(key) = term.strip_prefix('!') {
            !labels.contains_key(key)
        } else {
            labels.contains_key(term)
        }
    })
}
