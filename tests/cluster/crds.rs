//! CRDs that were there before the library.

use kube_rearm::{Attempt, Reconciler, async_trait};
use serde::{Deserialize, Serialize};

use crate::bed::*;

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
struct OwnStatus {
    phase: String,
}

impl Default for OwnStatus {
    fn default() -> Self {
        Self { phase: "New".into() }
    }
}

/// A kind, and a reconciler that fails while its spec says so.
macro_rules! kind {
    ($name:literal, $kind:ident, $spec:ident, $reconciler:ident) => {
        #[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
        #[kube(group = "test.kube-rearm.io", version = "v1", kind = $name, namespaced, status = "OwnStatus")]
        struct $spec {
            fail: bool,
        }

        struct $reconciler;

        #[async_trait]
        impl Reconciler for $reconciler {
            type Resource = $kind;

            async fn reconcile(&self, resource: &$kind, attempt: &Attempt) -> Outcome {
                if resource.spec.fail {
                    return Err(Failure::invalid("as asked"));
                }
                attempt.set_status(OwnStatus { phase: "Done".into() });
                Ok(Progress::Ready)
            }
        }
    };
}

kind!("Strict", Strict, StrictSpec, Stricts);
kind!("Closed", Closed, ClosedSpec, Closeds);
kind!("Narrow", Narrow, NarrowSpec, Narrows);
kind!("Versioned", Versioned, VersionedSpec, Versioneds);

fn open() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub fn with_status(kind: &str, status: Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema =
        json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": open(), "status": status}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.test.kube-rearm.io")},
        "spec": {
            "group": "test.kube-rearm.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema}],
        },
    })
}

fn status(condition: Value) -> Value {
    json!({"type": "object", "required": ["phase"], "properties": {
        "phase": {"type": "string"}, "observedGeneration": {"type": "integer"}, "lifecycle": open(),
        "conditions": {"type": "array", "items": condition},
    }})
}

fn refusal(bed: &Bed, operator: Operator) -> String {
    bed.runtime.block_on(operator.run()).unwrap_err().to_string()
}

#[test]
fn required_status_fields_come_from_the_authors_default() {
    let bed = Bed::new();
    let mut stricter = status(open());
    (stricter["required"], stricter["properties"]["url"]) =
        (json!(["phase", "url"]), json!({"type": "string"}));
    bed.install(with_status("Strict", stricter));
    assert_has!(
        refusal(&bed, bed.operator().manage(Stricts)),
        "stricts.test.kube-rearm.io: status.url is required"
    );

    bed.install(with_status("Strict", status(open())));
    bed.operate(bed.operator().manage(Stricts));
    for (fail, state, phase) in [(true, "TerminalFailed", "New"), (false, "Ready", "Done")] {
        bed.apply("Strict/a", json!({"fail": fail}));
        bed.reaches("Strict/a", state);
        assert_eq!(bed.get("Strict/a")["status"]["phase"], phase);
    }
}

#[test]
fn a_closed_list_of_condition_types_is_named_and_can_be_mapped_to() {
    let bed = Bed::new();
    let mut item = open();
    item["properties"] = json!({"type": {"type": "string", "enum": ["Available"]}});
    bed.install(with_status("Closed", status(item)));
    assert_has!(
        refusal(&bed, bed.operator().manage(Closeds)),
        r#"add ["Ready","Reconciling","Stalled","Paused","AwaitingApproval","AwaitingRelease"] to its enum"#
    );

    let options = KindOptions::new().map_conditions(|mut condition| {
        (std::mem::replace(&mut condition.type_, "Available".into()) == "Ready").then_some(condition)
    });
    bed.operate(bed.operator().manage_with(Closeds, options));
    for (fail, state, available) in [(true, "TerminalFailed", "False"), (false, "Ready", "True")] {
        bed.apply("Closed/a", json!({"fail": fail}));
        bed.reaches("Closed/a", state);
        assert_eq!(condition(&bed.get("Closed/a"), "Available")["status"], available);
    }
}

#[test]
fn no_room_for_the_checkpoint_is_an_error_unless_the_author_does_without() {
    let bed = Bed::new();
    let mut narrow = status(open());
    narrow["properties"].as_object_mut().unwrap().remove("lifecycle");
    bed.install(with_status("Narrow", narrow));
    assert_has!(
        refusal(&bed, bed.operator().manage(Narrows)),
        "add `lifecycle: {type: object, x-kubernetes-preserve-unknown-fields: true}`"
    );

    // One that may not read CRDs finds out from its first write.
    let client = connect(&bed.runtime, &bed.account());
    bed.grant("get,list,watch,patch,create,update", "narrows,narrows/status,events");
    bed.grant("get,create,update", "leases");
    let unaware =
        bed.operate(bed.operator().client(client).store(bed.folder.path().join("first")).manage(Narrows));
    bed.apply("Narrow/a", json!({"fail": false}));
    bed.wait("Event/", |list| list["items"][0]["reason"] == "CheckpointPruned");
    unaware.abort();

    bed.operate(bed.operator().manage_with(Narrows, KindOptions::new().without_checkpoint()));
    bed.apply("Narrow/a", json!({"fail": true}));
    let found = bed.wait("Narrow/a", |found| condition(found, "Stalled")["status"] == "True");
    assert_eq!(
        (&found["status"]["lifecycle"], &found["status"]["observedGeneration"]),
        (&Value::Null, &json!(2))
    );
}

#[test]
fn a_storage_version_that_would_prune_the_checkpoint_is_an_error_too() {
    let bed = Bed::new();
    let mut crd = with_status("Versioned", open());
    let mut old = with_status("Versioned", json!({"type": "object"}))["spec"]["versions"][0].take();
    (old["name"], crd["spec"]["versions"][0]["storage"]) = ("v1beta1".into(), false.into());
    crd["spec"]["versions"].as_array_mut().unwrap().push(old);
    bed.install(crd);
    let refusal = refusal(&bed, bed.operator().manage(Versioneds));
    assert_has!(refusal, "in the storage version, v1beta1: to status.properties add `lifecycle");
}
