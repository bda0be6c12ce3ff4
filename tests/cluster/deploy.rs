//! The files under deploy/.

use std::process::Command;

use crate::{
    bed::*,
    common::{example, plugin::run},
};

#[test]
fn the_crds_and_the_roles_are_what_the_code_generates() {
    for (flag, file) in [("--crd", "deploy/crds/neutron.yaml"), ("--rbac", "deploy/base/rbac.yaml")] {
        let generated = run(Command::new(example("neutron")).arg(flag), "").ok();
        assert!(generated == std::fs::read_to_string(file).unwrap(), "write it anew: neutron {flag} >{file}");
    }
}

#[test]
fn the_roles_have_what_is_owned_and_watched() {
    use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
    let options = KindOptions::new().owns::<Deployment>().watches(|_: ConfigMap| None);
    let roles = Operator::new()
        .post_events(false)
        .manage_with(script!((), |(), _, _| Ok(Progress::Ready)), options)
        .rbac("o");
    let rules = Vec::from_iter(
        roles[1]["rules"].as_array().unwrap().iter().map(|rule| json!([rule["resources"], rule["verbs"]])),
    );
    let (owned, watched) = (
        json!([["deployments"], ["get", "list", "watch", "create", "patch", "delete"]]),
        json!([["configmaps"], ["get", "list", "watch"]]),
    );
    assert_eq!((rules.len(), &rules[2], &rules[3]), (7, &owned, &watched));
}

#[test]
fn both_layouts_pass_a_server_side_apply_and_the_restricted_profile() {
    let bed = Bed::new();
    for (layout, workload, absent) in
        [("base", "statefulset.apps/", "deployment"), ("ha", "deployment.apps/", "statefulset")]
    {
        let apply = format!(
            "apply --server-side --dry-run=server --warnings-as-errors --validate=strict -k deploy/{layout} -n neutron-operator"
        );
        let out = bed.kubectl(&apply, "").ok();
        assert!(out.contains(workload) && !out.contains(absent), "{out}");
    }
    let can = |what: &str| {
        bed.kubectl(
            &format!("auth can-i {what} --as system:serviceaccount:neutron-operator:neutron-operator"),
            "",
        )
        .code
            == 0
    };
    assert_eq!(
        ["patch networks", "delete networks", "get secrets", "get pods"].map(can),
        [true, false, false, false]
    );
    assert_eq!(
        ["patch cm/kube-rearm-orphans-0", "patch cm/other", "get cm/other", "create cm"].map(can),
        [true, false, false, false]
    );
}

#[test]
fn promtool_passes_the_metrics_and_the_alert_rules() {
    let bed = Bed::new();
    bed.network_quota(1);
    let operator = bed
        .start("neutron", &[("REARM_ARCHIVE", &format!("file://{}/archive", bed.folder.path().display()))]);
    until(|| operator.log(), || bed.probe(&operator, "metrics").1.contains("rearm_archive_healthy"));
    for (object, state) in [("Network/first", "Ready"), ("Network/second", "RetryBackoff")] {
        bed.apply(object, json!({}));
        bed.reaches(object, state);
    }
    bed.fail_again("Network/second");
    let (_, metrics) = bed.fetch(&format!("{}/metrics", operator.url("REARM_METRICS_LISTEN")));
    run(Command::new("promtool").args(["check", "metrics"]), &metrics).ok();
    assert_has!(
        metrics,
        "rearm_resources{kind=\"Network\",state=\"Ready\"} 1\n",
        "rearm_rearms_total{kind=\"Network\",reason=\"Manual\"} 1\n",
        "rearm_time_to_ready_seconds_count{kind=\"Network\"} 1\n",
    );
    assert!(!metrics.contains("OverQuota"));

    run(Command::new("promtool").args(["check", "rules", "deploy/monitoring/alerts.yaml"]), "").ok();
    run(Command::new("promtool").args(["test", "rules", "tests/cluster/alerts.yaml"]), "").ok();
    let dashboard: Value = include_str!("../../deploy/monitoring/dashboard.json").parse().unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries = Vec::from_iter(
        targets.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "5m")),
    );
    let rules = Vec::from_iter(
        queries.iter().enumerate().map(|(n, query)| json!({"record": format!("panel{n}"), "expr": query})),
    );
    let file = bed.folder.path().join("dashboard.yaml");
    std::fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()).unwrap();
    run(Command::new("promtool").args(["check", "rules"]).arg(file), "").ok();

    let alerts =
        include_str!("../../deploy/monitoring/alerts.yaml").lines().filter(|line| line.contains("expr:"));
    let [names, labels] = [r"rearm_\w+", r"\b(kind|state|class|reason|le)\b"]
        .map(|pattern| regex::Regex::new(pattern).unwrap());
    for query in queries.iter().map(String::as_str).chain(alerts) {
        for name in names.find_iter(query).map(|name| name.as_str()) {
            let series = metrics.lines().find(|line| line.split(['{', ' ']).next() == Some(name));
            let series = series.unwrap_or_else(|| panic!("there is no {name}"));
            labels.find_iter(query).for_each(|label| assert_has!(series, format!("{}=", label.as_str())));
        }
    }
}

#[test]
fn every_interface_means_both_families() {
    let bed = Bed::new();
    let operator = bed.start("minimal", &[("REARM_METRICS_LISTEN", ":0")]);
    let port: u16 = operator.url("REARM_METRICS_LISTEN").rsplit(':').next().unwrap().parse().unwrap();
    std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    let has_ipv6 = std::net::TcpListener::bind(("::1", 0)).is_ok();
    assert_eq!(std::net::TcpStream::connect(("::1", port)).is_ok(), has_ipv6);
}

fn lua(value: &Value) -> String {
    match value {
        Value::Object(fields) => format!(
            "{{{}}}",
            fields.iter().map(|(key, value)| format!("[{key:?}]={},", lua(value))).collect::<String>()
        ),
        Value::Array(items) => {
            format!("{{{}}}", items.iter().map(|item| lua(item) + ",").collect::<String>())
        }
        Value::Null => "nil".into(),
        other => other.to_string(),
    }
}

/// What the script for Argo CD makes of it.
pub fn health(object: &Value) -> String {
    let script = include_str!("../../deploy/argocd/health.lua");
    let program = format!(
        "obj = {}\nlocal health = (function()\n{script}\nend)()\nprint(health.status .. ': ' .. health.message)",
        lua(object)
    );
    run(Command::new("lua").arg("-"), program).ok()
}

#[test]
fn the_argo_script_reads_each_state() {
    let bed = Bed::new();
    bed.apply("Thing/ready", json!({}));
    assert_has!(health(&bed.get("Thing/ready")), "Progressing: The operator has not seen");
    bed.operate(bed.operator().manage(script!((), |_, thing, attempt| match thing.name() {
        "awaitingdependency" => attempt.require::<Thing>("missing").await.map(|_| Progress::Ready),
        "provisioning" => Ok(Progress::in_progress("Building", "half done", 10 * MINUTE)),
        "retrybackoff" => Err(Failure::new(Class::Throttled, "slow down").with_retry_after(10 * MINUTE)),
        "terminalfailed" => Err(Failure::invalid("bad")),
        _ => Ok(Progress::Ready),
    })));
    for (state, wanted) in [
        ("Ready", "Healthy"),
        ("AwaitingDependency", "Progressing: Thing"),
        ("Provisioning", "Progressing: half done"),
        ("TerminalFailed", "Degraded: Invalid: bad"),
        ("RetryBackoff", "Progressing: Throttled"),
        ("Pending", "Progressing: an attempt is due"),
    ] {
        let object = format!("Thing/{}", state.to_lowercase());
        bed.apply(&object, json!({}));
        bed.reaches(&object, state);
        assert_has!(health(&bed.get(&object)), wanted);
    }
    bed.annotate("Thing/ready", "paused", "true");
    assert_has!(
        health(&bed.wait("Thing/ready", |found| condition(found, "Paused").is_object())),
        "Suspended"
    );
}
