use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, JSON,
};
use kube::{CustomResourceExt, core::object::HasStatus};
use serde::Serialize;

use super::patch::fields;

const COLUMNS: [(&str, &str, &str); 3] = [
    ("State", "string", ".status.lifecycle.state"),
    ("Reason", "string", r#".status.conditions[?(@.type=="Ready")].reason"#),
    ("Age", "date", ".metadata.creationTimestamp"),
];

/// The CRD of `K`, with State, Reason and Age columns and a default status.
///
/// The default has `observedGeneration: -1`, because kstatus reads an empty status as healthy.
pub fn crd<K>() -> CustomResourceDefinition
where
    K: CustomResourceExt + HasStatus<Status: Default + Serialize>,
{
    let mut crd = K::crd();
    for version in &mut crd.spec.versions {
        let columns = version.additional_printer_columns.get_or_insert_default();
        for (name, kind, path) in COLUMNS {
            if !columns.iter().any(|column| column.name == name) {
                let (name, type_, json_path) = (name.into(), kind.into(), path.into());
                columns.push(CustomResourceColumnDefinition { name, type_, json_path, ..Default::default() });
            }
        }
        let root = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut());
        if let Some(status) = root.and_then(|root| root.properties.as_mut()?.get_mut("status"))
            && status.properties.as_ref().is_some_and(|known| known.contains_key("observedGeneration"))
        {
            let mut default = fields(&K::Status::default());
            default.insert("observedGeneration".into(), (-1).into());
            status.default = Some(JSON(default.into()));
        }
    }
    crd
}
