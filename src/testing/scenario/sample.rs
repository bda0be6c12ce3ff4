//! An object as a scenario is given it: with the schema of its kind, if its type has one.

use kube::Resource;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Serialize;
use serde_json::Value;

use crate::testing::Object;

/// What [`Scenario::object`](super::Scenario::object) takes. A reference to a typed object converts to it, and brings
/// the schema from which edits are made. An [`Object`] converts too, and brings none.
#[derive(Clone, Debug)]
pub struct Sample {
    pub(super) object: Object,
    /// A function, since most objects' schemas are never needed, and a built-in kind's is large.
    pub(super) schema: Option<fn() -> Value>,
}

fn schema_of<K: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<K>().to_value()
}

impl<K: Resource<DynamicType = (), Scope: 'static> + Serialize + JsonSchema> From<&K> for Sample {
    fn from(object: &K) -> Self {
        Self { object: object.into(), schema: Some(schema_of::<K>) }
    }
}

impl From<Object> for Sample {
    fn from(object: Object) -> Self {
        Self { object, schema: None }
    }
}

impl From<&Object> for Sample {
    fn from(object: &Object) -> Self {
        object.clone().into()
    }
}
