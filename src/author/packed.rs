//! An object as JSON text, which takes far less memory than a tree.
//!
//! It is in parts, so that a reader parses only the part that it needs, and a version that has only a new
//! status shares the rest with the one before it.

use std::{
    borrow::{Borrow, Cow},
    collections::BTreeMap,
    sync::Arc,
};

use kube::api::{DynamicObject, ObjectMeta, TypeMeta};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::Name;
use crate::status::patch::OWN_FIELDS;

/// The top-level fields of a JSON object, each as its text.
pub(crate) type RawFields<'a> = BTreeMap<Key<'a>, &'a RawValue>;

/// The name of a field. Unlike a bare `Cow`, serde borrows this from the text where it has no escapes.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Borrow<str> for Key<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// One version of an object. Clones share its text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Packed(Arc<Parts>);

#[derive(Clone, Debug, PartialEq)]
struct Parts {
    types: Option<Arc<TypeMeta>>,
    uid: Option<Arc<str>>,
    resource_version: Option<Box<str>>,
    generation: Option<i64>,
    /// The metadata, without its `resourceVersion` and `managedFields`.
    metadata: Arc<str>,
    status: Option<Box<str>>,
    /// The object's other fields, such as its spec, which can be large and are seldom read.
    rest: Arc<str>,
}

fn json_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Reads a part. Each was valid JSON when it was packed.
fn parse<'a, T: Deserialize<'a> + Default>(text: &'a str) -> T {
    serde_json::from_str(text).unwrap_or_default()
}

impl Packed {
    pub fn new(object: &DynamicObject) -> Self {
        let fields = object.data.as_object().into_iter().flatten();
        // The keys are sorted, so that the same fields give the same text.
        let rest: BTreeMap<_, _> = fields.filter(|(key, _)| *key != "status").collect();
        let status = object.data.get("status").map(json_text);
        Self::of_parts(object.types.clone(), object.metadata.clone(), status.as_deref(), &rest)
    }

    /// Packs an object whose `status` is JSON text already. `rest` is a map of its other fields.
    pub fn of_parts(
        types: Option<TypeMeta>,
        mut metadata: ObjectMeta,
        status: Option<&str>,
        rest: &impl Serialize,
    ) -> Self {
        // Nothing here reads it, and it is often half of an object.
        metadata.managed_fields = None;
        let resource_version = metadata.resource_version.take().map(Into::into);
        Self(Arc::new(Parts {
            types: types.map(Arc::new),
            uid: metadata.uid.as_deref().map(Into::into),
            resource_version,
            generation: metadata.generation,
            metadata: json_text(&metadata).into(),
            status: status.map(Into::into),
            rest: json_text(rest).into(),
        }))
    }

    /// This object as one of `types`, sharing what it can with an `earlier` version of itself.
    pub fn sharing(mut self, types: &Arc<TypeMeta>, earlier: Option<&Self>) -> Self {
        let parts = Arc::make_mut(&mut self.0);
        parts.types = Some(types.clone());
        if let Some(Self(earlier)) = earlier {
            debug_assert_eq!(parts.uid, earlier.uid, "it is a version of the same object");
            parts.uid.clone_from(&earlier.uid);
            for (own, theirs) in [(&mut parts.metadata, &earlier.metadata), (&mut parts.rest, &earlier.rest)]
            {
                if own == theirs {
                    own.clone_from(theirs);
                }
            }
        }
        self
    }

    pub fn uid(&self) -> Option<&Arc<str>> {
        self.0.uid.as_ref()
    }

    pub fn resource_version(&self) -> Option<&str> {
        self.0.resource_version.as_deref()
    }

    pub fn generation(&self) -> Option<i64> {
        self.0.generation
    }

    pub fn name(&self) -> Name {
        #[derive(Default, Deserialize)]
        struct Names {
            namespace: Option<String>,
            name: Option<String>,
        }
        let Names { namespace, name } = parse(&self.0.metadata);
        (namespace, name.unwrap_or_default())
    }

    /// The bytes of its text.
    pub fn size(&self) -> usize {
        self.0.metadata.len() + self.status_text().len() + self.0.rest.len()
    }

    /// Whether this version is known to come after `other`. A version that is no number has no order.
    pub fn is_newer_than(&self, other: &Self) -> bool {
        let number = |object: &Self| object.resource_version()?.parse::<u128>().ok();
        matches!((number(self), number(other)), (Some(own), Some(other)) if own > other)
    }

    /// Whether the two are the same, but for the fields of the status that the library writes.
    pub fn has_same_authored_parts(&self, other: &Self) -> bool {
        fn authored(object: &Packed) -> impl Iterator<Item = (Key<'_>, &str)> {
            let fields = parse::<RawFields<'_>>(object.status_text()).into_iter();
            fields.filter(|(key, _)| !OWN_FIELDS.contains(&&*key.0)).map(|(key, text)| (key, text.get()))
        }
        self.0.metadata == other.0.metadata
            && self.0.rest == other.0.rest
            && authored(self).eq(authored(other))
    }

    pub fn metadata(&self) -> ObjectMeta {
        ObjectMeta { resource_version: self.resource_version().map(Into::into), ..parse(&self.0.metadata) }
    }

    /// The status as JSON, which is `null` if there is none.
    pub fn status_text(&self) -> &str {
        self.0.status.as_deref().unwrap_or("null")
    }

    pub fn status(&self) -> Value {
        parse(self.status_text())
    }

    /// Unpacks the object's type, metadata and status alone.
    pub fn head(&self) -> DynamicObject {
        self.unpack(serde_json::Map::new())
    }

    /// Unpacks the whole object. Each call parses all of its text, so keep the result.
    pub fn whole(&self) -> DynamicObject {
        self.unpack(parse(&self.0.rest))
    }

    fn unpack(&self, mut data: serde_json::Map<String, Value>) -> DynamicObject {
        if self.0.status.is_some() {
            data.insert("status".into(), self.status());
        }
        DynamicObject {
            types: self.0.types.as_deref().cloned(),
            metadata: self.metadata(),
            data: data.into(),
        }
    }

    /// The JSON of the whole object, with the JSON merge `patch` applied to its status.
    pub fn to_json_with_status_patch(&self, patch: &Value) -> serde_json::Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            types: Option<&'a TypeMeta>,
            metadata: ObjectMeta,
            #[serde(flatten)]
            rest: RawFields<'a>,
            status: Value,
        }
        let mut status = self.status();
        json_patch::merge(&mut status, patch);
        let rest = serde_json::from_str(&self.0.rest)?;
        serde_json::to_vec(&Whole { types: self.0.types.as_deref(), metadata: self.metadata(), rest, status })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(more: Value) -> DynamicObject {
        let metadata = json!({"name": "a", "namespace": "n", "uid": "u", "resourceVersion": "7"});
        let mut all =
            json!({"apiVersion": "v1", "kind": "K", "metadata": metadata, "spec": {"\"": [1.5, null]}});
        json_patch::merge(&mut all, &more);
        serde_json::from_value(all).unwrap()
    }

    #[test]
    fn an_object_comes_out_as_it_went_in() {
        let with_status = object(json!({"status": {"id": 1}}));
        for whole in [object(json!({})), with_status.clone()] {
            let packed = Packed::new(&whole);
            assert_eq!((packed.whole(), packed.name()), (whole, (Some("n".into()), "a".into())));
            let text = packed.to_json_with_status_patch(&json!({"id": 1})).unwrap();
            assert_eq!(serde_json::from_slice::<DynamicObject>(&text).unwrap(), with_status);
        }
    }

    #[test]
    fn a_patched_status_serialises_as_a_merge_would_leave_it() {
        let samples = [
            json!(null),
            json!([{"a": null}]),
            json!({"a": 1, "b": null, "c": {"d": [1], "e": 2}}),
            json!({"a": {"f": null, "g": 3}, "c": {"d": null}}),
            json!({"a": null, "c": 4}),
        ];
        for target in &samples {
            for patch in &samples {
                let mut merged = target.clone();
                json_patch::merge(&mut merged, patch);
                let mut whole = object(json!({}));
                whole.data["status"] = target.clone();
                let text = Packed::new(&whole).to_json_with_status_patch(patch).unwrap();
                let written: Value = serde_json::from_slice(&text).unwrap();
                assert_eq!(written["status"], merged, "{target} with {patch}");
            }
        }
    }

    #[test]
    fn only_the_version_and_the_librarys_status_leave_the_authored_parts_the_same() {
        let is_same =
            |more| Packed::new(&object(json!({}))).has_same_authored_parts(&Packed::new(&object(more)));
        assert!(is_same(json!({"metadata": {"resourceVersion": "8"}, "status": {"lifecycle": {}}})));
        for more in [json!({"metadata": {"generation": 2}}), json!({"spec": 1}), json!({"status": {"id": 1}})]
        {
            assert!(!is_same(more));
        }
    }
}
