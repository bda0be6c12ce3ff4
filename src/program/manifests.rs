//! What deploys an operator: plain manifests, or the values of `deploy/chart`.

use std::collections::BTreeMap;

use anyhow::ensure;
use serde_json::{Value, json};

use super::{Settings, arguments::Arguments};
use crate::{Operator, text::sha256};

// The kustomize base is the one source of these. It is written for the Neutron example.
const BASE_NAME: &str = "neutron-operator";
const NAMESPACE: &str = include_str!("../../deploy/base/namespace.yaml");
const WORKLOAD: &str = include_str!("../../deploy/base/statefulset.yaml");
const SERVICE: &str = include_str!("../../deploy/base/service.yaml");

/// A StatefulSet's pods get a label of its name and eleven more characters, and a label takes 63.
const MAX_NAME: usize = 52;
const MAX_NAMESPACE: usize = 63;

pub(super) struct Manifests<'a> {
    crds: &'a [Value],
    arguments: &'a Arguments,
    /// The ServiceAccount, the roles and the bindings, with no namespace.
    rbac: Vec<Value>,
    /// What `--set` has given, over the example of each required setting.
    settings: BTreeMap<String, String>,
}

fn is_dns_label(text: &str, max: usize) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=max).contains(&text.len()) && text.chars().all(is_allowed) && text.trim_matches('-') == text
}

impl<'a> Manifests<'a> {
    pub fn new(
        crds: &'a [Value],
        operator: &Operator,
        arguments: &'a Arguments,
        settings: &Settings,
    ) -> anyhow::Result<Self> {
        let Arguments { name, namespace, .. } = arguments;
        ensure!(
            is_dns_label(name, MAX_NAME) && name.starts_with(char::is_alphabetic),
            "{name:?} cannot name a workload: give Program::new up to {MAX_NAME} lower-case letters, digits and dashes"
        );
        ensure!(
            is_dns_label(namespace, MAX_NAMESPACE),
            "--namespace: {namespace:?} is not the name of a namespace"
        );
        let examples = settings.asked().into_iter().filter_map(|asked| Some((asked.name, asked.example?)));
        let settings = examples.chain(arguments.settings.clone()).collect();
        Ok(Self { crds, arguments, rbac: operator.rbac(name), settings })
    }

    /// Puts an object, and the subjects of a binding, into the operator's namespace.
    fn placed(&self, mut object: Value) -> Value {
        let namespace = json!(self.arguments.namespace);
        if !object["kind"].as_str().is_some_and(|kind| kind.starts_with("Cluster")) {
            object["metadata"]["namespace"] = namespace.clone();
        }
        for subject in object.get_mut("subjects").and_then(Value::as_array_mut).into_iter().flatten() {
            subject["namespace"] = namespace.clone();
        }
        object
    }

    pub fn rbac(&self) -> Vec<Value> {
        self.rbac.iter().cloned().map(|object| self.placed(object)).collect()
    }

    fn of_base(&self, yaml: &str) -> anyhow::Result<Value> {
        // The name has been checked, so it cannot be more than a word of YAML.
        Ok(serde_saphyr::from_str(&yaml.replace(BASE_NAME, self.arguments.name))?)
    }

    fn config_map(&self) -> Value {
        let name = self.arguments.name;
        let mut data = json!({"REARM_STORE": "/var/lib/rearm/store", "REARM_LEASE": name, "REARM_METRICS_LISTEN": ":8471"});
        for (variable, value) in &self.settings {
            data[variable] = json!(value);
        }
        // The name changes with the settings, so that applying new ones restarts the pod.
        let name = format!("{name}-settings-{}", &sha256(&data.to_string())[..10]);
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
    }

    /// Everything, in an order in which it can be applied.
    pub fn all(&self) -> anyhow::Result<Vec<Value>> {
        let config_map = self.config_map();
        let mut workload = self.of_base(WORKLOAD)?;
        let container = &mut workload["spec"]["template"]["spec"]["containers"][0];
        container["image"] = json!(self.arguments.image);
        container["envFrom"][0]["configMapRef"]["name"] = config_map["metadata"]["name"].clone();

        let mut all = self.crds.to_vec();
        // Any other namespace may be shared, and its labels and its deletion are not ours to decide.
        if self.arguments.namespace == self.arguments.name {
            all.push(self.of_base(NAMESPACE)?);
        }
        all.extend(self.rbac());
        all.extend([config_map, self.of_base(SERVICE)?, workload].map(|object| self.placed(object)));
        Ok(all)
    }

    /// All that differs between one operator and another.
    pub fn helm_values(&self) -> Value {
        let rules_of = |suffix: &str| {
            let name = format!("{}{suffix}", self.arguments.name);
            let role = self
                .rbac
                .iter()
                .find(|role| role["kind"] == "ClusterRole" && role["metadata"]["name"] == name);
            role.map_or(json!([]), |role| role["rules"].clone())
        };
        json!({
            "image": self.arguments.image,
            "settings": self.settings,
            "crds": self.crds,
            "rules": {
                "operator": rules_of(""), "secrets": rules_of("-secrets"),
                "view": rules_of("-view"), "edit": rules_of("-edit"),
            },
        })
    }
}
