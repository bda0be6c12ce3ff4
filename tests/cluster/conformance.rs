//! The test kit's cluster in memory answers as the real API server does.

use std::sync::{Arc, Mutex};

use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams, Preconditions},
};
use kube_rearm::testing::Simulator;

use crate::{bed::*, script};

enum Write {
    /// By this manager, with or without force.
    Apply(&'static str, bool),
    /// With no `metadata.name`.
    ApplyUnnamed,
    ApplyStatus(&'static str),
    Merge,
    Strategic,
    /// With this UID as its precondition.
    Delete(Option<&'static str>),
}
use Write::*;

/// One write to the object `a` of a kind, and the JSON pointer of what is then compared.
struct Case(&'static str, Write, Value, &'static str);

fn cases() -> Vec<Case> {
    let data = |data: Value| json!({"data": data});
    let labels = |labels: Value| json!({"metadata": {"labels": labels}});
    let finalizers = |all: Value| json!({"metadata": {"finalizers": all}});
    let web = |app: &str, env: Value| {
        let pods = json!({"containers": [{"name": "web", "image": "web:1", "env": env}]});
        let template = json!({"metadata": {"labels": {"app": app}}, "spec": pods});
        json!({"spec": {"selector": {"matchLabels": {"app": app}}, "template": template}})
    };
    let only_env =
        |env: Value| json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "env": env}]}}}});
    let [a, b, c] = ["A", "B", "C"].map(|name| json!({"name": name, "value": "1"}));
    let env = "/spec/template/spec/containers/0/env";
    let port =
        |port: u16| json!({"name": format!("p{port}"), "port": port, "targetPort": port, "protocol": "TCP"});
    let ports = |all: Value| json!({"spec": {"ports": all}});
    let selector = |labels: Value| json!({"spec": {"ports": [port(80)], "selector": labels}});
    let needs = |all: Value| json!({"spec": {"needs": all}});
    vec![
        Case("ConfigMap", ApplyUnnamed, data(json!({"x": "1"})), "/data"),
        // A field goes when its last owner drops it.
        Case("ConfigMap", Apply("one", false), data(json!({"x": "1", "y": "1", "z": "1"})), "/data"),
        Case("ConfigMap", Apply("two", false), data(json!({"y": "1", "w": "1"})), "/data"),
        Case("ConfigMap", Apply("one", false), data(json!({"x": "1"})), "/data"),
        Case("ConfigMap", Apply("two", false), data(json!({"w": "1"})), "/data"),
        // Conflicts, with an applier and with a patch.
        Case("ConfigMap", Apply("two", false), data(json!({"x": "2"})), "/data"),
        Case("ConfigMap", Apply("two", true), data(json!({"x": "2"})), "/data"),
        Case("ConfigMap", Apply("one", false), json!({}), "/data"),
        Case("ConfigMap", Merge, data(json!({"x": "3", "v": "1"})), "/data"),
        Case("ConfigMap", Apply("two", false), data(json!({"x": "2"})), "/data"),
        Case("ConfigMap", Apply("two", false), data(json!({"v": "1"})), "/data"),
        Case("ConfigMap", Apply("two", false), json!({}), "/data"),
        // Metadata.
        Case("ConfigMap", Apply("one", false), labels(json!({"k": "1"})), "/metadata/labels"),
        Case("ConfigMap", Apply("one", false), finalizers(json!(["a.example/one"])), "/metadata/labels"),
        Case("ConfigMap", Apply("two", false), finalizers(json!(["a.example/two"])), "/metadata/finalizers"),
        Case("ConfigMap", Apply("one", false), json!({}), "/metadata/finalizers"),
        Case("ConfigMap", Apply("two", false), json!({}), "/metadata/finalizers"),
        Case("ConfigMap", Merge, json!({"immutable": true}), "/immutable"),
        Case("ConfigMap", Merge, data(json!({"x": "4"})), "/data"),
        Case("ConfigMap", Delete(Some("another")), Value::Null, ""),
        Case("ConfigMap", Delete(None), Value::Null, ""),
        Case("ConfigMap", Merge, data(json!({"x": "4"})), "/data"),
        Case("Secret", Apply("one", false), json!({"stringData": {"password": "hunter22"}}), "/data"),
        // Lists that are merged by key.
        Case("Deployment", Apply("one", false), web("a", json!([a, b])), env),
        Case("Deployment", Apply("one", false), web("a", json!([b, a])), env),
        Case("Deployment", Apply("two", false), only_env(json!([c])), env),
        Case("Deployment", Apply("one", false), web("a", json!([a])), env),
        Case("Deployment", Apply("two", false), only_env(json!([{"name": "A", "value": "2"}])), env),
        Case("Deployment", Strategic, only_env(json!([{"name": "C", "value": "2"}])), env),
        Case("Deployment", Strategic, only_env(json!([{"name": "C", "$patch": "delete"}])), env),
        Case("Deployment", Apply("one", true), web("b", json!([a])), env),
        Case("Deployment", Merge, json!({"spec": {"replicas": 3}}), "/spec/replicas"),
        Case("Deployment", Apply("one", false), web("a", json!([a])), "/spec/replicas"),
        Case("Service", Apply("one", false), ports(json!([port(80), port(81)])), "/spec/ports"),
        Case("Service", Apply("two", false), ports(json!([port(82)])), "/spec/ports"),
        // A selector is one value.
        Case("Service", Apply("one", false), selector(json!({"k": "1"})), "/spec/ports"),
        Case("Service", Apply("two", false), selector(json!({"l": "1"})), "/spec/selector"),
        Case("Service", Apply("two", true), selector(json!({"l": "1"})), "/spec/selector"),
        // So is a list in a custom kind. Its status is apart from the rest.
        Case("Thing", Apply("one", false), needs(json!(["x"])), "/spec/needs"),
        Case("Thing", Apply("two", false), needs(json!(["y"])), "/spec/needs"),
        Case("Thing", Strategic, needs(json!(["y"])), "/spec/needs"),
        Case("Thing", ApplyStatus("one"), json!({"status": {"seen": "1"}}), "/status/seen"),
        Case("Thing", ApplyStatus("two"), json!({"status": {"seen": "2"}}), "/status/seen"),
        Case("Thing", Apply("one", false), needs(json!(["z"])), "/status/seen"),
        Case("Thing", Apply("one", false), needs(json!(["z"])), "/metadata/generation"),
    ]
}

/// What each case gives: the value at its pointer, or the status of its refusal.
async fn answers(client: Client, namespace: &str) -> Vec<Value> {
    let mut all = Vec::new();
    for Case(kind, write, mut body, pointer) in cases() {
        let group = match kind {
            "Deployment" => "apps",
            "Thing" => "test.kube-rearm.io",
            _ => "",
        };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
        if matches!(write, Apply(..)) {
            body["metadata"]["name"] = "a".into();
        }
        if matches!(write, Apply(..) | ApplyUnnamed | ApplyStatus(_)) {
            (body["apiVersion"], body["kind"]) = (json!(resource.api_version), json!(kind));
        }
        let plain = PatchParams::default();
        let written = match write {
            Apply(manager, force) => api
                .patch("a", &PatchParams { force, ..PatchParams::apply(manager) }, &Patch::Apply(body))
                .await
                .map(Some),
            ApplyUnnamed => api.patch("a", &PatchParams::apply("one"), &Patch::Apply(body)).await.map(Some),
            ApplyStatus(manager) => {
                api.patch_status("a", &PatchParams::apply(manager), &Patch::Apply(body)).await.map(Some)
            }
            Merge => api.patch("a", &plain, &Patch::Merge(body)).await.map(Some),
            Strategic => api.patch("a", &plain, &Patch::Strategic(body)).await.map(Some),
            Delete(uid) => {
                let preconditions = Preconditions { uid: uid.map(Into::into), resource_version: None };
                api.delete("a", &DeleteParams::default().preconditions(preconditions)).await.map(|_| None)
            }
        };
        all.push(match written {
            Ok(object) => json!(object).pointer(pointer).cloned().unwrap_or_default(),
            Err(kube::Error::Api(refusal)) => json!({"refused": refusal.code}),
            Err(error) => panic!("{error}"),
        });
    }
    all
}

#[test]
fn the_simulators_client_applies_and_patches_as_the_api_server_does() {
    let bed = Bed::new();
    let real = bed.runtime.block_on(answers(bed.client.clone(), &bed.namespace));

    let simulated = Arc::new(Mutex::new(Vec::new()));
    let results = simulated.clone();
    let mut sim = Simulator::new(0, move |world| {
        let asks = script!((world.clone(), results.clone()), |(world, results), _, _| {
            let all = answers(world.client(), "unwatched").await;
            *results.lock().unwrap() = all;
            Ok(Progress::Ready)
        });
        Operator::new().namespaces(["default"]).manage(asks)
    });
    sim.apply(&thing("asker"));
    sim.advance(MINUTE);

    let simulated = simulated.lock().unwrap();
    assert_eq!(simulated.len(), real.len());
    let differences =
        real.iter().zip(&*simulated).enumerate().filter(|(_, (real, simulated))| real != simulated);
    let differences =
        differences.map(|(index, (real, simulated))| format!("case {index}: {simulated}, not {real}"));
    assert_eq!(Vec::from_iter(differences), [""; 0]);
    assert_eq!(real.iter().filter(|answer| answer["refused"].is_u64()).count(), 12, "{real:?}");
}
