//! The roles that an operator and its users need.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Operator;
use crate::{engine::record_names, lifecycle::Target};

const GROUP: &str = "rbac.authorization.k8s.io";
const READ: &[&str] = &["get", "list", "watch"];

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// One for each API group.
fn rules<'a>(kinds: impl Iterator<Item = &'a Target>, suffix: &str, verbs: &[&str]) -> Vec<Value> {
    let mut groups = BTreeMap::<_, std::collections::BTreeSet<_>>::new();
    kinds.for_each(|kind| {
        _ = groups.entry(kind.group()).or_default().insert(format!("{}{suffix}", kind.plural))
    });
    groups
        .into_iter()
        .map(|(group, resources)| json!({"apiGroups": [group], "resources": resources, "verbs": verbs}))
        .collect()
}

fn role(kind: &str, name: &str, rules: &[Value]) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": {"name": name}, "rules": rules})
}

fn binding(role: &Value, account: &str) -> Value {
    json!({
        "apiVersion": role["apiVersion"], "kind": format!("{}Binding", role["kind"].as_str().unwrap_or_default()), "metadata": role["metadata"],
        "roleRef": {"apiGroup": GROUP, "kind": role["kind"], "name": role["metadata"]["name"]},
        "subjects": [{"kind": "ServiceAccount", "name": account}],
    })
}

fn aggregated(name: &str, into: &[&str], rules: &[Value]) -> Value {
    let mut role = role("ClusterRole", name, rules);
    role["metadata"]["labels"] =
        into.iter().map(|own| (format!("{GROUP}/aggregate-to-{own}"), "true")).collect();
    role
}

impl Operator {
    /// The ServiceAccount `name`, and the roles and bindings for what this operator manages, owns and
    /// watches, as manifests for kustomize to put into a namespace.
    ///
    /// It cannot know what else an attempt reads or writes, so add rules for that.
    ///
    /// | Role | Is for | Bound |
    /// |---|---|---|
    /// | `NAME`, `NAME-election` | The operator | Yes |
    /// | `NAME-secrets` | The operator, to read and hold Secrets. Only a ClusterRoleBinding outlasts a namespace | No |
    /// | `NAME-history` | Whoever may read the history of every namespace | No |
    /// | `NAME-view`, `NAME-edit` | Users of the managed kinds | Through `view`, `edit` and `admin` |
    pub fn rbac(&self, name: &str) -> Vec<Value> {
        let kinds = &self.config.kinds;
        let managed = || kinds.iter().map(|kind| &kind.target);
        // The others are built in, and have their CRD check and their users' roles already.
        let custom =
            || managed().filter(|kind| kind.group().contains('.') && !kind.group().ends_with(".k8s.io"));
        let related = |is_owned| {
            kinds
                .iter()
                .flat_map(|kind| &kind.options.relations)
                .filter(move |one| one.is_owned == is_owned)
                .map(|one| &one.target)
        };
        let mut crds = rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["get"]);
        crds["resourceNames"] = custom().map(|kind| format!("{}.{}", kind.plural, kind.group())).collect();
        // A server-side apply names what it creates, so `create` can be kept to these names too.
        let mut orphans = rule("", &["configmaps"], &["get", "create", "patch", "delete"]);
        orphans["resourceNames"] = record_names().collect();
        let own = [
            rules(managed(), "", &[READ, &["patch"]].concat()),
            rules(
                kinds.iter().filter(|kind| kind.options.status).map(|kind| &kind.target),
                "/status",
                &["patch", "update"],
            ),
            rules(related(true), "", &[READ, &["create", "patch"]].concat()),
            rules(related(false), "", READ),
            Vec::from_iter(self.config.events.then(|| rule("", &["events"], &["create", "patch"]))),
            Vec::from_iter(custom().next().map(|_| crds)),
            vec![orphans, rule("", &["namespaces"], &["get"])],
        ];
        let leases = |verbs| rule("coordination.k8s.io", &["leases"], verbs);
        let own = role("ClusterRole", name, &own.concat());
        // Of any name, since each shard has a Lease of its own.
        let election = role("Role", &format!("{name}-election"), &[leases(&["get", "create", "update"])]);
        let history = [
            rule("", &["pods"], &["get", "list"]),
            rule("", &["pods/portforward"], &["get", "create"]),
            leases(&["get", "list"]),
        ];
        let secrets =
            [rule("", &["secrets"], &[READ, &["patch"]].concat()), rule("", &["namespaces"], &["get"])];
        let holds_secrets = kinds.iter().any(|kind| kind.options.holds_secrets);
        let change = ["create", "update", "patch", "delete", "deletecollection"];
        let mut all = vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})];
        all.extend([own, election].into_iter().flat_map(|role| [role.clone(), binding(&role, name)]));
        all.extend(holds_secrets.then(|| role("ClusterRole", &format!("{name}-secrets"), &secrets)));
        all.extend([
            role("Role", &format!("{name}-history"), &history),
            aggregated(&format!("{name}-view"), &["view", "edit", "admin"], &rules(custom(), "", READ)),
            aggregated(&format!("{name}-edit"), &["edit", "admin"], &rules(custom(), "", &change)),
        ]);
        all
    }
}
