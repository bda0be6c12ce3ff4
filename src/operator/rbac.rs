//! The roles that an operator and its users need.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Operator;
use crate::{
    author::Access,
    engine::{Config, record_names},
    lifecycle::Target,
};

const GROUP: &str = "rbac.authorization.k8s.io";
const READ: &[&str] = &["get", "list", "watch"];
const READ_AND_PATCH: &[&str] = &["get", "list", "watch", "patch"];
/// What an operator needs for its children. OpenShift asks for `delete` even to change an owner reference.
const READ_AND_APPLY: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];
/// What a user needs to edit objects, beside reading them.
const EDIT: &[&str] = &["create", "update", "patch", "delete", "deletecollection"];

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

fn lease_rule(verbs: &[&str]) -> Value {
    rule("coordination.k8s.io", &["leases"], verbs)
}

/// The rules for `kinds`, one for each API group. `suffix` names a subresource, or is empty.
fn rules<'a>(kinds: impl Iterator<Item = &'a Target>, suffix: &str, verbs: &[&str]) -> Vec<Value> {
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for kind in kinds {
        groups.entry(kind.group()).or_default().insert(format!("{}{suffix}", kind.plural));
    }
    groups
        .into_iter()
        .map(|(group, resources)| json!({"apiGroups": [group], "resources": resources, "verbs": verbs}))
        .collect()
}

fn role(kind: &str, name: &str, rules: &[Value]) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": {"name": name}, "rules": rules})
}

/// Binds `role` to a ServiceAccount, under the role's own name.
fn binding(role: &Value, account: &str) -> Value {
    let kind = format!("{}Binding", role["kind"].as_str().unwrap_or_default());
    json!({
        "apiVersion": role["apiVersion"], "kind": kind, "metadata": role["metadata"],
        "roleRef": {"apiGroup": GROUP, "kind": role["kind"], "name": role["metadata"]["name"]},
        "subjects": [{"kind": "ServiceAccount", "name": account}],
    })
}

/// A ClusterRole that Kubernetes adds to the built-in roles `into`.
fn aggregated(name: &str, into: &[&str], rules: &[Value]) -> Value {
    let mut role = role("ClusterRole", name, rules);
    role["metadata"]["labels"] =
        into.iter().map(|built_in| (format!("{GROUP}/aggregate-to-{built_in}"), "true")).collect();
    role
}

/// The managed kinds that have a CRD. The others are built in, so they have none to check, and their users
/// have roles already.
fn custom_kinds(config: &Config) -> impl Iterator<Item = &Target> {
    let managed = config.kinds.iter().map(|kind| &kind.target);
    managed.filter(|kind| kind.group().contains('.') && !kind.group().ends_with(".k8s.io"))
}

/// The rules of the operator's own ClusterRole.
fn operator_rules(config: &Config) -> Vec<Value> {
    let managed = config.kinds.iter().map(|kind| &kind.target);
    let with_status = config.kinds.iter().filter(|kind| kind.options.status).map(|kind| &kind.target);
    let relations = || config.kinds.iter().flat_map(|kind| &kind.options.relations);
    let owned = relations().filter(|relation| relation.is_owned).map(|relation| &relation.target);
    let watched = relations().filter(|relation| !relation.is_owned).map(|relation| &relation.target);
    let declared = |wanted: Access| {
        let rights = config.kinds.iter().flat_map(|kind| &kind.options.rights);
        rights.filter(move |(_, access)| *access == wanted).map(|(kind, _)| kind)
    };

    let mut all = rules(managed, "", READ_AND_PATCH);
    all.extend(rules(with_status, "/status", &["patch", "update"]));
    all.extend(rules(owned.chain(declared(Access::Apply)), "", READ_AND_APPLY));
    all.extend(rules(declared(Access::Patch), "", READ_AND_PATCH));
    all.extend(rules(watched.chain(declared(Access::Read)), "", READ));
    if config.events {
        all.push(rule("", &["events"], &["create", "patch"]));
    }
    let mut crd_names = Vec::new();
    for name in custom_kinds(config).map(|kind| format!("{}.{}", kind.plural, kind.group())) {
        if !crd_names.contains(&name) {
            crd_names.push(name);
        }
    }
    // A rule with no names would allow them all.
    if !crd_names.is_empty() {
        let mut crds = rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["get"]);
        crds["resourceNames"] = crd_names.into();
        all.push(crds);
    }
    // A server-side apply names what it creates, so `create` can be kept to these names too.
    let mut orphans = rule("", &["configmaps"], &["get", "create", "patch", "delete"]);
    orphans["resourceNames"] = record_names().collect();
    all.extend([orphans, rule("", &["namespaces"], &["get"])]);
    all
}

impl Operator {
    /// The ServiceAccount `name`, and the roles and bindings for what this operator manages, owns and
    /// watches, as manifests for kustomize to put into a namespace.
    ///
    /// Declare what else attempts touch with [`reads`](crate::KindOptions::reads),
    /// [`applies`](crate::KindOptions::applies) and [`patches`](crate::KindOptions::patches).
    ///
    /// | Role | Is for | Bound |
    /// |---|---|---|
    /// | `NAME`, `NAME-election` | The operator | Yes |
    /// | `NAME-secrets` | The operator, to read and hold Secrets. Only a ClusterRoleBinding outlasts a namespace | No |
    /// | `NAME-history` | Whoever may read the history of every namespace | No |
    /// | `NAME-view`, `NAME-edit` | Users of the managed kinds | Through `view`, `edit` and `admin` |
    pub fn rbac(&self, name: &str) -> Vec<Value> {
        let config = &self.config;
        let mut all = vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})];

        let own = role("ClusterRole", name, &operator_rules(config));
        // Leases of any name, since each shard has one of its own.
        let election = role("Role", &format!("{name}-election"), &[lease_rule(&["get", "create", "update"])]);
        for role in [own, election] {
            let binding = binding(&role, name);
            all.extend([role, binding]);
        }
        if config.kinds.iter().any(|kind| kind.options.protects_secrets) {
            let secrets = [rule("", &["secrets"], READ_AND_PATCH), rule("", &["namespaces"], &["get"])];
            all.push(role("ClusterRole", &format!("{name}-secrets"), &secrets));
        }

        // Who may use another operator's kind is not for this one to say.
        let own_kinds =
            || custom_kinds(config).filter(|kind| config.find_kind(kind.group(), &kind.kind).is_some());
        // The plugin finds the leader by its Lease, and reaches it by a port-forward.
        let history = [
            rule("", &["pods"], &["get", "list"]),
            rule("", &["pods/portforward"], &["get", "create"]),
            lease_rule(&["get", "list"]),
        ];
        all.extend([
            role("Role", &format!("{name}-history"), &history),
            aggregated(&format!("{name}-view"), &["view", "edit", "admin"], &rules(own_kinds(), "", READ)),
            aggregated(&format!("{name}-edit"), &["edit", "admin"], &rules(own_kinds(), "", EDIT)),
        ]);
        all
    }
}
