//! What the pods of a workload have read from Secrets and ConfigMaps.
//!
//! A container reads `env`, `envFrom` and a `subPath` mount once, as it starts. It sees a later change only when a
//! change to the pod template has replaced it.

use std::collections::BTreeMap;

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use super::{key::Key, workloads::runs_pods};

/// Every object of the cluster.
type Stored = BTreeMap<Key, DynamicObject>;

/// A Secret or a ConfigMap in a workload's namespace, or one key of it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Input {
    kind: &'static str,
    name: String,
    key: Option<String>,
}

/// The value of each input that exists. Pods wait for one that does not.
type Environment = BTreeMap<Input, Value>;

/// The pods of one template. They start at some time between the two ends of its rollout.
struct Pods {
    template: Value,
    at_start: Environment,
    at_end: Option<Environment>,
}

/// By the UID of their workload.
#[derive(Default)]
pub(super) struct RunningPods(BTreeMap<String, Pods>);

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// What the containers of this pod spec read as they start.
fn inputs(pod: &Value) -> Vec<Input> {
    let mut all = Vec::new();
    let mut add = |kind, name: &Value, key: &Value| {
        let key = key.as_str().map(Into::into);
        all.extend(name.as_str().map(|name| Input { kind, name: name.into(), key }));
    };
    for container in items(&pod["containers"]) {
        for source in items(&container["env"]).map(|variable| &variable["valueFrom"]) {
            add("Secret", &source["secretKeyRef"]["name"], &source["secretKeyRef"]["key"]);
            add("ConfigMap", &source["configMapKeyRef"]["name"], &source["configMapKeyRef"]["key"]);
        }
        for source in items(&container["envFrom"]) {
            add("Secret", &source["secretRef"]["name"], &Value::Null);
            add("ConfigMap", &source["configMapRef"]["name"], &Value::Null);
        }
        for mount in items(&container["volumeMounts"]).filter(|mount| mount["subPath"].is_string()) {
            for volume in items(&pod["volumes"]).filter(|volume| volume["name"] == mount["name"]) {
                add("Secret", &volume["secret"]["secretName"], &mount["subPath"]);
                add("ConfigMap", &volume["configMap"]["name"], &mount["subPath"]);
            }
        }
    }
    all
}

/// What a pod of this workload would read if it started now.
fn environment_of(stored: &Stored, workload: &DynamicObject) -> Environment {
    let mut environment = Environment::new();
    for input in inputs(&workload.data["spec"]["template"]["spec"]) {
        let is_source = |(key, object): &(&Key, &DynamicObject)| {
            object.metadata.name.as_ref() == Some(&input.name)
                && object.metadata.namespace == workload.metadata.namespace
                && key.target(object).kind == input.kind
        };
        let Some((_, source)) = stored.iter().find(is_source) else { continue };
        let value = match &input.key {
            Some(key) => &source.data["data"][key],
            None => &source.data["data"],
        };
        if !value.is_null() {
            environment.insert(input, value.clone());
        }
    }
    environment
}

impl RunningPods {
    /// An object has been written. If it is a workload, that may begin or end a rollout.
    pub(super) fn follow(&mut self, stored: &Stored, key: &Key, written: &DynamicObject) {
        let uid = written.uid().unwrap_or_default();
        if !runs_pods(&key.target(written), written) {
            self.0.remove(&uid);
            return;
        }
        let environment = environment_of(stored, written);
        let template = &written.data["spec"]["template"];
        let is_rolled_out =
            written.data["status"]["observedGeneration"].as_i64() == written.metadata.generation;
        match self.0.get_mut(&uid).filter(|pods| pods.template == *template) {
            Some(pods) if is_rolled_out => _ = pods.at_end.get_or_insert(environment),
            Some(_) => {}
            None => {
                self.0.insert(uid, Pods { template: template.clone(), at_start: environment, at_end: None });
            }
        }
    }

    /// A Secret or a ConfigMap that has changed since the pods of this workload read it, in words.
    pub(super) fn outdated_input(&self, stored: &Stored, workload: &DynamicObject) -> Option<String> {
        let pods = self.0.get(workload.metadata.uid.as_ref()?)?;
        let at_end = pods.at_end.as_ref()?;
        let is_outdated = |(input, present): &(Input, Value)| {
            pods.at_start.get(input) != Some(present) && at_end.get(input).is_some_and(|read| read != present)
        };
        let (Input { kind, name, key }, _) =
            environment_of(stored, workload).into_iter().find(is_outdated)?;
        Some(match key {
            Some(key) => format!("the key {key} of {kind} {name}"),
            None => format!("{kind} {name}"),
        })
    }
}
