//! An object as JSON text, which takes far less memory than a tree.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use kube::api::{DynamicObject, ObjectMeta, TypeMeta};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One version of an object. Clones share its text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Packed(Arc<Parts>);

#[derive(Debug, PartialEq)]
struct Parts {
    uid: Option<Arc<str>>,
    /// The `resourceVersion`, if it is a number.
    version: Option<u128>,
    /// The object's type, metadata and status, as the JSON of a [`Head`].
    head: Box<str>,
    /// The object's other fields, such as its spec, which can be large and are seldom read.
    rest: Arc<str>,
}

/// The parts of an object that are read most. Unlike a `DynamicObject` this flattens nothing, so serde reads
/// it in one pass.
#[derive(Default, Serialize, Deserialize)]
struct Head<'a> {
    types: Cow<'a, Option<TypeMeta>>,
    metadata: Cow<'a, ObjectMeta>,
    status: Option<Cow<'a, Value>>,
}

/// The `resourceVersion` as a number. A version that is no number has no order.
fn version_number(object: &DynamicObject) -> Option<u128> {
    object.metadata.resource_version.as_ref()?.parse().ok()
}

fn json_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

impl Packed {
    /// Packs `object`, and shares what it can with an `earlier` version of the same object.
    pub fn new(object: &DynamicObject, earlier: Option<&Self>) -> Self {
        let head = Head {
            types: Cow::Borrowed(&object.types),
            metadata: Cow::Borrowed(&object.metadata),
            status: object.data.get("status").map(Cow::Borrowed),
        };
        let fields = object.data.as_object().into_iter().flatten();
        // The keys are sorted, so that the same fields give the same text.
        let rest: BTreeMap<_, _> = fields.filter(|(key, _)| *key != "status").collect();
        let rest_text = json_text(&rest);
        // A write of the status or the metadata leaves the rest as it was.
        let rest = match earlier {
            Some(earlier) if *earlier.0.rest == *rest_text => earlier.0.rest.clone(),
            _ => rest_text.into(),
        };
        let uid = match earlier {
            Some(earlier) => earlier.0.uid.clone(),
            None => object.metadata.uid.as_deref().map(Into::into),
        };
        // Copied, since a buffer that is shrunk in place leaves a hole beside it.
        let head = json_text(&head).as_str().into();
        Self(Arc::new(Parts { uid, version: version_number(object), head, rest }))
    }

    pub fn uid(&self) -> Option<&Arc<str>> {
        self.0.uid.as_ref()
    }

    /// The bytes of its text.
    pub fn size(&self) -> usize {
        self.0.head.len() + self.0.rest.len()
    }

    /// Whether this version is known to come after `other`.
    pub fn is_newer_than(&self, other: &DynamicObject) -> bool {
        match (self.0.version, version_number(other)) {
            (Some(own), Some(other)) => own > other,
            _ => false,
        }
    }

    /// Unpacks the object's type, metadata and status alone.
    pub fn head(&self) -> DynamicObject {
        let Head { types, metadata, status } = serde_json::from_str(&self.0.head).unwrap_or_default();
        let data = status.map(|status| ("status", status.into_owned())).into_iter().collect();
        DynamicObject { types: types.into_owned(), metadata: metadata.into_owned(), data }
    }

    /// Unpacks the whole object. Each call parses all of its text, so keep the result.
    pub fn whole(&self) -> DynamicObject {
        let mut object = self.head();
        let rest: serde_json::Map<_, _> = serde_json::from_str(&self.0.rest).unwrap_or_default();
        if let Some(data) = object.data.as_object_mut() {
            data.extend(rest);
        }
        object
    }
}
