//! At start, compares each CRD with what will be written.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Client, api::ListParams};
use serde_json::Value;

use super::{Error, request};
use crate::{
    author::{Kind, target_of},
    engine::Config,
    status::patch::fields,
};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

/// What is wrong with one CRD, each as the change that would put it right.
#[derive(Default)]
struct Findings {
    /// These keep the operator from starting.
    errors: Vec<String>,
    /// These are only logged.
    warnings: Vec<String>,
}

/// Fails on a bad selector, or with all the errors of all CRDs at once.
pub(super) async fn run(client: &Client, config: &Config) -> Result<(), Error> {
    let mut errors = Vec::new();
    for kind in &config.kinds {
        check_selector(client, config, kind).await?;
        if !kind.options.status {
            continue;
        }
        let name = format!("{}.{}", kind.target.plural, kind.target.group());
        match request::get(client, &target_of::<CustomResourceDefinition>().0.at(None, Some(&name))).await {
            Ok(None) => tracing::info!(crd = name, "the CRD was not checked: it is not installed"),
            Ok(Some(crd)) => {
                let findings = compare(&crd.data, kind);
                for warning in &findings.warnings {
                    tracing::warn!(crd = name, "{warning}");
                }
                errors.extend(findings.errors.iter().map(|error| format!("\n- {name}: {error}")));
            }
            // The answer to each status write is checked too, so this is not the last word.
            Err(failure) => tracing::info!(crd = name, "the CRD was not checked: {failure}"),
        }
    }
    if errors.is_empty() {
        return Ok(());
    }
    Err(Error::Crd(format!("a CRD has no room for the status that would be written:{}", errors.concat())))
}

/// Tries the selector in a list of one object, since the API server is the judge of its own syntax. Any
/// other failure is left to the watches.
async fn check_selector(client: &Client, config: &Config, kind: &Kind) -> Result<(), Error> {
    let Some(selector) = &config.selector else { return Ok(()) };
    // An operator that is told its namespaces may have no rights outside them.
    let namespace = if kind.namespaced { config.namespaces.first() } else { None };
    let target = kind.target.at(namespace.map(String::as_str), None);
    let params = ListParams::default().labels(selector).limit(1);
    let list = async { request::send(client, request::to(&target).list_metadata(&params)?).await };
    match list.await {
        Err(failure) if failure.http_status() == Some(400) => {
            Err(Error::setting("REARM_SELECTOR", failure.message()))
        }
        _ => Ok(()),
    }
}

/// Whether the API server keeps `field` of an object with this schema, and does not prune it.
fn keeps(schema: &Value, field: &str) -> bool {
    schema[PRESERVE] == true || schema["properties"][field].is_object()
}

/// The fields that `schema` requires.
fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn compare(crd: &Value, kind: &Kind) -> Findings {
    let mut found = Findings::default();
    let wanted = kind.target.api_version.rsplit('/').next().unwrap_or_default();
    let versions = || crd["spec"]["versions"].as_array().into_iter().flatten();
    let Some(version) = versions().find(|version| version["name"] == wanted && version["served"] == true)
    else {
        found.errors.push(format!("add version {wanted}, with `served: true`"));
        return found;
    };
    if version["subresources"]["status"].is_null() {
        found.errors.push(format!("to version {wanted} add `subresources: {{status: {{}}}}`"));
    }
    let root = &version["schema"]["openAPIV3Schema"];
    compare_pruning(root, kind, &mut found);
    // With no status at all, the rest would only repeat that.
    if keeps(root, "status") {
        compare_required(root, kind, &mut found);
        compare_conditions(status_of(root), kind, &mut found);
    }

    // Each write is converted to the storage version, and pruned by that one's schema too. A conversion
    // webhook may keep a field under another name, so then nothing can be told from here.
    let has_webhook = crd["spec"]["conversion"]["strategy"] == "Webhook";
    let stored = versions().find(|version| version["storage"] == true && version["name"] != wanted);
    if !has_webhook && let Some(stored) = stored {
        let mut of_stored = Findings::default();
        compare_pruning(&stored["schema"]["openAPIV3Schema"], kind, &mut of_stored);
        let name = stored["name"].as_str().unwrap_or_default();
        let with_version = |finding| format!("in the storage version, {name}: {finding}");
        found.errors.extend(of_stored.errors.into_iter().map(with_version));
        found.warnings.extend(of_stored.warnings.into_iter().map(with_version));
    }
    found
}

/// The schema of the status. With none of its own, the root's says whether unknown fields are kept.
fn status_of(root: &Value) -> &Value {
    root["properties"].get("status").unwrap_or(root)
}

/// Finds what the schema would drop.
fn compare_pruning(root: &Value, kind: &Kind, found: &mut Findings) {
    if !keeps(root, "status") {
        found
            .errors
            .push(format!("to the schema's properties add `status: {{type: object, {PRESERVE}: true}}`"));
        return;
    }
    let status = status_of(root);
    let checkpoint = status["properties"].get("lifecycle").unwrap_or(status);
    if kind.options.checkpoint && checkpoint[PRESERVE] != true {
        found.errors.push(format!(
            "to status.properties add `lifecycle: {{type: object, {PRESERVE}: true}}`, or use KindOptions::without_checkpoint"
        ));
    }
    if !keeps(status, "observedGeneration") {
        found.warnings.push("to status.properties add `observedGeneration: {type: integer, format: int64}`, or kstatus cannot tell a stale status".into());
    }
    for field in kind.default_status.keys().filter(|field| !keeps(status, field)) {
        found.warnings.push(format!("to status.properties add `{field}`, which is pruned"));
    }
    if !kind.sample_conditions().is_empty() && !keeps(status, "conditions") {
        found.errors.push(format!(
            "to status.properties add `conditions: {{type: array, items: {{type: object, {PRESERVE}: true}}}}`, or drop them with KindOptions::map_conditions"
        ));
    }
}

/// Finds the fields of the status that the schema requires, and that a write could lack.
fn compare_required(root: &Value, kind: &Kind, found: &mut Findings) {
    let Some(status) = root["properties"].get("status") else { return };
    for field in required(status) {
        let is_of_library = matches!(field, "observedGeneration" | "conditions" | "lifecycle");
        let is_written = is_of_library || kind.default_status.contains_key(field);
        let has_default = !status["properties"][field]["default"].is_null();
        if !is_written && !has_default {
            found
                .errors
                .push(format!("status.{field} is required, so the status type's Default must set it"));
        }
    }
}

/// Finds what the schema would refuse or drop of a condition.
fn compare_conditions(status: &Value, kind: &Kind, found: &mut Findings) {
    let samples: Vec<_> = kind.sample_conditions().iter().map(fields).collect();
    let Some(first) = samples.first() else { return };
    let item = &status["properties"]["conditions"]["items"];
    for field in ["type", "reason"] {
        let Some(allowed) = item["properties"][field]["enum"].as_array() else { continue };
        let written = samples.iter().filter_map(|condition| condition.get(field));
        let refused: Vec<_> = written.filter(|value| !allowed.contains(value)).collect();
        if refused.is_empty() {
            continue;
        }
        // A reason is the code of a root cause, so no list can have them all.
        let advice = match field {
            "type" => format!("add {} to its enum", Value::from_iter(refused.iter().copied().cloned())),
            _ => "remove its enum".into(),
        };
        found.errors.push(format!(
            "status.conditions[].{field} is a closed list: {advice}, or use KindOptions::map_conditions"
        ));
    }
    for field in required(item).filter(|field| !first.contains_key(*field) && *field != "observedGeneration")
    {
        found
            .errors
            .push(format!("status.conditions[].{field} is required and never written: make it optional"));
    }
    for field in first.keys().filter(|field| item.is_object() && !keeps(item, field)) {
        found.warnings.push(format!("to status.conditions.items.properties add `{field}`, which is pruned"));
    }
}
