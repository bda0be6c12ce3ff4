//! What the API server does to built-in kinds before it stores them. Only what operators often trip on is here.

use k8s_openapi::ByteString;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::fields::Shape;
use crate::{lifecycle::Target, testing::refusal::Refusal};

/// The JSON pointers of the fields that cannot change once this object exists.
fn immutable_fields(plural: &str, object: &Value) -> &'static [&'static str] {
    match plural {
        "deployments" | "replicasets" | "daemonsets" => &["/spec/selector"],
        "statefulsets" => &["/spec/selector", "/spec/serviceName", "/spec/volumeClaimTemplates"],
        "jobs" => &["/spec/selector", "/spec/template"],
        "persistentvolumeclaims" => &["/spec/accessModes", "/spec/volumeMode"],
        "rolebindings" | "clusterrolebindings" => &["/roleRef"],
        "configmaps" | "secrets" if object["immutable"] == true => &["/data", "/binaryData", "/immutable"],
        _ => &[],
    }
}

fn move_string_data(secret: &mut Value) {
    let Some(Value::Object(texts)) = secret.as_object_mut().and_then(|parts| parts.remove("stringData"))
    else {
        return;
    };
    for (key, text) in texts {
        let bytes = ByteString(text.as_str().unwrap_or_default().into());
        json_patch::merge(secret, &json!({"data": {key: bytes}}));
    }
}

/// Brings `new` into the form in which it is stored, or refuses it.
pub(super) fn admit(
    target: &Target,
    old: Option<&DynamicObject>,
    new: &mut DynamicObject,
) -> Result<(), Refusal> {
    if !Shape::of(target).is_built_in() {
        return Ok(());
    }
    if target.plural == "secrets" {
        move_string_data(&mut new.data);
    }
    let Some(old) = old else { return Ok(()) };
    let mut immutable = immutable_fields(&target.plural, &old.data).iter();
    let Some(changed) = immutable.find(|field| old.data.pointer(field) != new.data.pointer(field)) else {
        return Ok(());
    };
    let field = changed.trim_start_matches('/').replace('/', ".");
    let message = format!(
        "{} {:?} is invalid: {field}: Invalid value: field is immutable",
        target.plural,
        old.name_any()
    );
    Err(Refusal::new(422, "Invalid", message))
}
