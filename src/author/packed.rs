//! An object as JSON text, which takes far less memory than a tree.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use kube::api::{DynamicObject, ObjectMeta, TypeMeta};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Packed(Arc<Parts>);

#[derive(Debug, PartialEq)]
struct Parts {
    uid: Option<Arc<str>>,
    version: Option<u128>,
    /// Its type, metadata and status.
    head: Box<str>,
    /// Its other fields, which can be large and are seldom looked at.
    rest: Arc<str>,
}

/// Unlike a `DynamicObject` it flattens nothing, so serde reads it in one pass.
#[derive(Default, Serialize, Deserialize)]
struct Head<'a> {
    types: Cow<'a, Option<TypeMeta>>,
    metadata: Cow<'a, ObjectMeta>,
    status: Option<Cow<'a, Value>>,
}

/// Versions that are no numbers have no order.
fn version_number(object: &DynamicObject) -> Option<u128> {
    object.metadata.resource_version.as_ref()?.parse().ok()
}

fn text(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

impl Packed {
    /// It shares what it can with an `earlier` version of the same object.
    pub fn new(object: &DynamicObject, earlier: Option<&Self>) -> Self {
        let head = Head {
            types: Cow::Borrowed(&object.types),
            metadata: Cow::Borrowed(&object.metadata),
            status: object.data.get("status").map(Cow::Borrowed),
        };
        let fields = object.data.as_object().into_iter().flatten();
        let rest: BTreeMap<_, _> = fields.filter(|(key, _)| *key != "status").collect();
        let rest = text(&rest);
        let same = earlier.map(|earlier| &earlier.0.rest).filter(|same| ***same == *rest);
        let uid = || object.metadata.uid.as_deref().map(Into::into);
        Self(Arc::new(Parts {
            uid: earlier.map_or_else(uid, |earlier| earlier.0.uid.clone()),
            version: version_number(object),
            // Copied, since a buffer that is shrunk in place leaves a hole beside it.
            head: text(&head).as_str().into(),
            rest: same.cloned().unwrap_or_else(|| rest.into()),
        }))
    }

    pub fn uid(&self) -> Option<&Arc<str>> {
        self.0.uid.as_ref()
    }

    pub fn size(&self) -> usize {
        self.0.head.len() + self.0.rest.len()
    }

    pub fn is_newer_than(&self, other: &DynamicObject) -> bool {
        self.0.version.zip(version_number(other)).is_some_and(|(own, other)| own > other)
    }

    /// With its metadata and status alone.
    pub fn head(&self) -> DynamicObject {
        let Head { types, metadata, status } = serde_json::from_str(&self.0.head).unwrap_or_default();
        let data = status.map(|status| ("status", status.into_owned())).into_iter().collect();
        DynamicObject { types: types.into_owned(), metadata: metadata.into_owned(), data }
    }

    pub fn whole(&self) -> DynamicObject {
        let mut object = self.head();
        let rest: serde_json::Map<_, _> = serde_json::from_str(&self.0.rest).unwrap_or_default();
        if let Some(data) = object.data.as_object_mut() {
            data.extend(rest);
        }
        object
    }
}
