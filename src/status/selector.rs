//! Which objects a list selects. An edge keeps this as JSON, so its field names are a stored format.
//!
//! The JSON is a Kubernetes `LabelSelector`, with `matchFields` beside its own fields. A reader that does not know
//! `matchFields` sees a wider list, which costs it one attempt.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{ResourceExt, api::DynamicObject, core::SelectorExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lifecycle::{Target, is_default};

/// Keys and values by which lists are indexed. A key is a label's, or the JSON pointer of a field. Only a
/// pointer begins with a slash.
pub(crate) type Terms = BTreeSet<(String, String)>;

/// What a list asks of each object.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Selector {
    #[serde(flatten)]
    pub labels: LabelSelector,
    #[serde(rename = "matchFields", default, skip_serializing_if = "is_default")]
    pub fields: Vec<FieldMatch>,
}

/// A field, and the value that it must have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FieldMatch {
    pub path: String,
    pub value: String,
    /// Letter case and surrounding spaces do not count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignores_case: bool,
}

/// The JSON pointer for `path`, which is one already or has names with dots between them.
pub(crate) fn pointer(path: &str) -> String {
    if path.starts_with('/') {
        path.to_owned()
    } else {
        format!("/{}", path.trim().trim_start_matches('.').replace('.', "/"))
    }
}

/// The value at `path`. Null if there is none.
pub(crate) fn field(object: &DynamicObject, path: &str) -> Value {
    let pointer = pointer(path);
    match object.data.pointer(&pointer) {
        Some(value) => value.clone(),
        // The type and the metadata are not part of `data`.
        None => {
            let head = DynamicObject {
                types: object.types.clone(),
                metadata: object.metadata.clone(),
                data: Value::Null,
            };
            serde_json::to_value(head).unwrap_or_default().pointer(&pointer).cloned().unwrap_or_default()
        }
    }
}

/// The texts that a field matches: its own, or that of each item of a list. As in a Kubernetes field selector,
/// a missing field is empty.
fn texts(value: Value) -> Vec<String> {
    match value {
        Value::Null => vec![String::new()],
        Value::String(text) => vec![text],
        Value::Bool(_) | Value::Number(_) => vec![value.to_string()],
        Value::Array(items) => items.into_iter().flat_map(texts).collect(),
        Value::Object(_) => Vec::new(),
    }
}

/// The form in which a field's value is indexed, so that one index serves both ways to match.
fn folded(text: &str) -> String {
    text.trim().to_lowercase()
}

/// Whether the key of a term is a field's, and not a label's.
pub(crate) fn is_field_key(key: &str) -> bool {
    key.starts_with('/')
}

/// The terms that `object` has under one key.
pub(crate) fn terms_of(object: &DynamicObject, key: &str) -> impl Iterator<Item = (String, String)> {
    let values = if is_field_key(key) {
        texts(field(object, key)).iter().map(|text| folded(text)).collect()
    } else {
        Vec::from_iter(object.labels().get(key).cloned())
    };
    values.into_iter().map(move |value| (key.to_owned(), value))
}

impl FieldMatch {
    fn matches(&self, object: &DynamicObject) -> bool {
        let is_wanted = |text: &String| {
            if self.ignores_case { folded(text) == folded(&self.value) } else { *text == self.value }
        };
        texts(field(object, &self.path)).iter().any(is_wanted)
    }
}

impl Selector {
    /// The selector of `target`, which selects all if that has none. None if it is not valid.
    pub fn of(target: &Target) -> Option<Self> {
        let Some(json) = &target.selector else { return Some(Self::default()) };
        serde_json::from_str::<Self>(json).ok().filter(|selector| selector.check().is_ok())
    }

    /// Fails if its expressions are not valid.
    pub fn check(&self) -> Result<(), kube::core::ParseExpressionError> {
        kube::core::Selector::try_from(self.labels.clone()).map(drop)
    }

    /// The terms that every selected object has. An object can have them all, and still not be selected.
    pub fn terms(&self) -> Terms {
        let labels = self.labels.match_labels.clone().unwrap_or_default();
        let fields = self.fields.iter().map(|field| (pointer(&field.path), folded(&field.value)));
        labels.into_iter().chain(fields).collect()
    }

    /// Whether it asks nothing of an object.
    pub fn selects_all(&self) -> bool {
        self.fields.is_empty() && self.by_labels().selects_all()
    }

    /// A function that tells whether an object is selected.
    pub fn matcher(&self) -> impl Fn(&DynamicObject) -> bool {
        let labels = self.by_labels();
        move |object| labels.matches(object.labels()) && self.fields.iter().all(|field| field.matches(object))
    }

    fn by_labels(&self) -> kube::core::Selector {
        kube::core::Selector::try_from(self.labels.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn selects(path: &str, value: &str, ignores_case: bool) -> bool {
        let spec = json!({"net": " Blue", "size": 3, "on": true, "zones": ["a", "b"], "map": {}});
        let object = json!({"metadata": {"name": "x"}, "spec": spec});
        let object: DynamicObject = serde_json::from_value(object).unwrap();
        let field = FieldMatch { path: path.into(), value: value.into(), ignores_case };
        let selector = Selector { fields: vec![field], ..Selector::default() };
        let is_selected = selector.matcher()(&object);
        let is_in_index = selector.terms().is_subset(&terms_of(&object, &pointer(path)).collect());
        assert!(is_in_index || !is_selected, "the index would lose it");
        is_selected
    }

    #[test]
    fn a_field_matches_its_text_or_that_of_any_item() {
        for (path, value) in [
            ("spec.net", " Blue"),
            ("/spec/size", "3"),
            (" .spec.on", "true"),
            ("spec.zones", "b"),
            ("spec.missing", ""),
            ("metadata.name", "x"),
        ] {
            assert!(selects(path, value, false) && !selects(path, "other", false), "{path}");
        }
        assert!(!selects("spec.map", "", false));
        assert!(!selects("spec.net", "blue ", false) && selects("spec.net", "blue ", true));
    }

    #[test]
    fn a_selector_with_no_fields_is_stored_as_its_label_selector() {
        let text = r#"{"matchExpressions":[{"key":"a","operator":"Exists"}],"matchLabels":{"b":"c"}}"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Selector>(text).unwrap()).unwrap(), text);
    }
}
