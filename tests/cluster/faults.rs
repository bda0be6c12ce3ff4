//! One bad object, namespace or connection stops nothing else, on a real API server.

use std::{
    io::Read,
    net::TcpStream,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use axum::body::Body;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, stream};
use http::Response;
use kube_rearm::jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use crate::{
    bed::*,
    common::plugin::{PROGRAM, run},
    process::DEPLOYED,
    proxy::pass_on,
};

/// Story 54.
#[test]
fn a_forbidden_namespace_holds_no_deletion_in_another() {
    let bed = Bed::new();
    let kubeconfig = bed.account();
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "all"},
        "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}],
    });
    bed.kubectl("create -f -", &role.to_string()).ok();
    bed.kubectl(&format!("create rolebinding all --role=all --serviceaccount={}:guest", bed.namespace), "")
        .ok();
    let namespaces = format!("{},forbidden", bed.namespace);
    let operator = bed
        .start("neutron", &[("KUBECONFIG", kubeconfig.to_str().unwrap()), ("REARM_NAMESPACES", &namespaces)]);
    bed.apply("Network/n", json!({}));
    bed.id("Network/n");
    assert_has!(bed.probe(&operator, "readyz").1, "forbidden");
    bed.delete("Network/n");
    bed.wait("Network/n", Value::is_null);
    assert_eq!(bed.networks().len(), 0);
}

fn nested(key: &str) -> String {
    format!("{}{{}}{}", format!("{{{key:?}:").repeat(200), "}".repeat(200))
}

/// Stories 55 and 59.
#[test]
fn an_object_that_is_too_deep_or_does_not_decode_is_named_and_the_others_carry_on() {
    let (bed, server) = Bed::on_own_server("odd");
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"type": "object", "properties": {"spec": open, "status": open}});
    let loosen =
        json!([{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema", "value": schema}]);
    for plural in ["networks", "subnets"] {
        let crd = format!("{plural}.neutron.kube-rearm.io");
        bed.kubectl(&format!("patch crd {crd} --type=json --patch-file=/dev/stdin"), &loosen.to_string())
            .ok();
    }
    let create = |kind: &str, name: &str, metadata: &str, rest: &str| {
        let version = if kind == "Secret" { "v1" } else { "neutron.kube-rearm.io/v1alpha1" };
        let text = format!(
            r#"{{"apiVersion":"{version}","kind":"{kind}","metadata":{{"name":"{name}"{metadata}}},{rest}}}"#
        );
        // The new schema takes a moment.
        until(|| text.clone(), || bed.kubectl("create -f -", &text).code == 0);
    };
    let managed_fields = |version: &str| {
        let entry =
            format!(r#""manager":"m","operation":"Apply","apiVersion":"{version}","fieldsType":"FieldsV1""#);
        format!(r#","managedFields":[{{{entry},"fieldsV1":{}}}]"#, nested("f:a"))
    };
    let project = format!(r#""projectId":"{}""#, bed.namespace);
    create("Subnet", "no-cidr", "", &format!(r#""spec":{{{project},"networkRef":"n"}}"#));
    create("Network", "deep-spec", "", &format!(r#""spec":{{{project},"a":{}}}"#, nested("a")));
    create("Network", "deep-status", "", &format!(r#""spec":{{{project}}}"#));
    let deep_status = format!(r#"{{"status":{{"a":{}}}}}"#, nested("a"));
    bed.kubectl(
        "patch network deep-status --subresource=status --type=merge --patch-file=/dev/stdin",
        &deep_status,
    )
    .ok();
    create(
        "Network",
        "deep-fields",
        &managed_fields("neutron.kube-rearm.io/v1alpha1"),
        &format!(r#""spec":{{{project}}}"#),
    );
    create("Secret", "deep", &managed_fields("v1"), r#""data":{}"#);
    assert_has!(bed.kubectl("get secret deep -o json --show-managed-fields", "").ok(), "f:a");
    let login = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"token": "hunter2"}});
    bed.kubectl("apply -f -", &login.to_string()).ok();

    // The deployed role reads no Secrets.
    let operator = bed.start("neutron", &[("KUBECONFIG", bed.kubeconfig.to_str().unwrap())]);
    bed.apply("Network/n", json!({"credentialsRef": "login"}));
    bed.apply("Subnet/s", json!({"networkRef": "n", "cidr": "10.0.0.0/24"}));
    bed.apply("Port/p", json!({"networkRef": "n"}));
    bed.id("Port/p");
    for (object, words) in [
        ("subnet/no-cidr", "missing field `cidr`"),
        ("network/deep-spec", "spec is nested more than 100 levels deep"),
        ("network/deep-status", "status is nested more than 100 levels deep"),
        ("network/deep-fields", "is Ready"),
    ] {
        until(
            || bed.rearm(&format!("why {object}")).ok(),
            || bed.rearm(&format!("why {object}")).ok().contains(words),
        );
    }
    assert_has!(bed.rearm("list networks").ok(), "deep-spec", "deep-status");
    assert_has!(operator.log(), "a list leaves out Subnet", "name=\"deep\"");
    assert!(!operator.log().contains("hunter2"));

    bed.kubectl(
        "patch network deep-status --subresource=status --type=merge -p {\"status\":{\"a\":null}}",
        "",
    )
    .ok();
    bed.id("Network/deep-status");
    bed.rearm("abandon network/deep-spec").ok();
    bed.kubectl("delete network deep-spec --timeout=60s", "").ok();
    server("down");
}

/// Story 56.
#[test]
fn behind_a_balancer_that_forgets_idle_connections_it_hears_again_within_a_minute() {
    let bed = Bed::new();
    let (port, forgotten) = bed.forgetful_proxy(7 * SECOND);
    let kubeconfig = bed.kubeconfig_with(DEPLOYED, Some(port));
    let operator =
        bed.start("neutron", &[("KUBECONFIG", kubeconfig.to_str().unwrap()), ("REARM_LEASE", "off")]);
    operator.logs("managing Network");
    // Its three watches are among the first.
    until(|| operator.log(), || forgotten.load(SeqCst) >= 4);
    bed.apply("Network/n", json!({}));
    until(
        || operator.log(),
        || bed.probe(&operator, "metrics").1.contains("rearm_attempts_total{kind=\"Network\"} 1"),
    );
    operator.logs("gone silent");
    bed.id("Network/n");
}

#[test]
fn a_watch_that_ends_with_an_error_goes_on_with_no_new_list_and_misses_nothing() {
    let bed = Bed::new();
    let (fail, is_failing) = watch::channel(false);
    let (lists, errors) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counts = (lists.clone(), errors.clone());
    let kubeconfig = bed.kubeconfig_behind("failing", async move |client, request| {
        let ((lists, errors), mut is_failing) = (counts, is_failing);
        let is_of_things = request.uri().path().ends_with("/things");
        let has = |part: &str| request.uri().query().unwrap_or_default().split('&').any(|own| own == part);
        if !is_of_things || !has("watch=true") {
            // A list of one object only asks for the cluster's version.
            lists.fetch_add(usize::from(is_of_things && !has("limit=1")), SeqCst);
            return pass_on(&client, request).await;
        }
        // No new watch opens while the failure lasts, so the next must begin in the past.
        is_failing.wait_for(|is_failing| !is_failing).await.unwrap();
        let events = client.request_stream(request).await.unwrap().lines().map_ok(|line| line + "\n");
        let error = async move {
            errors.fetch_add(1, SeqCst);
            let status =
                json!({"kind": "Status", "status": "Failure", "reason": "InternalError", "code": 500});
            Ok(format!("{}\n", json!({"type": "ERROR", "object": status})))
        };
        let failure = async move { is_failing.wait_for(|is_failing| *is_failing).await.is_ok() };
        Response::new(Body::from_stream(events.take_until(failure).chain(stream::once(error))))
    });
    let operator = bed.operator().client(connect(&bed.runtime, &kubeconfig));
    bed.operate(operator.manage(script!((), |_, _, _| Ok(Progress::Ready))));
    // The first may have come with the list. The second shows that the watch is open.
    for thing in ["Thing/first", "Thing/second"] {
        bed.apply(thing, json!({}));
        bed.reaches(thing, "Ready");
    }
    let (lists_before, errors_before) = (lists.load(SeqCst), errors.load(SeqCst));

    fail.send_replace(true);
    until(|| "no watch has failed".into(), || errors.load(SeqCst) > errors_before);
    bed.apply("Thing/meanwhile", json!({}));
    fail.send_replace(false);
    bed.reaches("Thing/meanwhile", "Ready");
    assert_eq!((lists_before, lists.load(SeqCst)), (1, 1));
}

/// Stories 57 and 58.
#[test]
fn a_restore_of_etcd_is_noticed_behind_a_proxy_and_by_an_empty_store() {
    let (bed, server) = Bed::on_own_server("hidden-restore");
    let restore = || {
        server("restore");
        until(String::new, || bed.kubectl("get networks", "").code == 0);
    };
    for is_silent in [true, false] {
        let kubeconfig = bed.kubeconfig_behind_a_patient_proxy(is_silent);
        let settings = [("KUBECONFIG", kubeconfig.to_str().unwrap()), ("REARM_LEASE", "off")];
        let operator = bed.start("neutron", &settings);
        let network = format!("Network/{is_silent}");
        bed.apply(&network, json!({"mtu": 1400}));
        bed.id(&network);
        server("snapshot");
        bed.apply(&network, json!({"mtu": 1300}));
        bed.id(&network);
        (0..300).for_each(|number| bed.annotate(&network, "note", &number.to_string()));
        restore();
        bed.awaits(&network, "Rollback");
        assert!(!operator.log().contains("cannot watch"), "the proxy has not hidden it");
    }

    let operator = bed.start("neutron", &[("REARM_LEASE", "leader")]);
    bed.apply("Network/deleted", json!({}));
    let gone = bed.id("Network/deleted");
    server("snapshot");
    bed.delete("Network/deleted");
    bed.wait("Network/deleted", Value::is_null);
    drop(operator);
    std::fs::remove_dir_all(bed.store()).unwrap();
    restore();
    // As if the snapshot were two minutes old.
    let then = format!("{:.6}", Timestamp::now() - SignedDuration::from_mins(2));
    let lease = "/apis/coordination.k8s.io/v1/namespaces/neutron-operator/leases/leader";
    bed.patch(lease, json!({"spec": {"renewTime": then, "leaseDurationSeconds": 1}}));
    let _operator = bed.start("neutron", &[("REARM_LEASE", "leader"), ("REARM_RESYNC_PERIOD", "never")]);
    assert_has!(bed.awaits("Network/deleted", "ResourceMissing")["message"], gone);
    server("down");
}

/// Story 60.
#[test]
fn a_deleted_network_goes_at_the_next_start_if_its_subnet_was_removed_by_force_meanwhile() {
    let bed = Bed::new();
    let operator = bed.start("neutron", &[]);
    bed.apply("Network/n", json!({}));
    bed.apply("Subnet/s", json!({"networkRef": "n", "cidr": "10.0.0.0/24"}));
    bed.id("Subnet/s");
    bed.delete("Network/n");
    bed.wait("Network/n", |found| condition(found, "Ready")["reason"] == "InUse");
    drop(operator);
    bed.delete("Subnet/s");
    bed.patch("Subnet/s", json!({"metadata": {"finalizers": null}}));
    let _operator = bed.start("neutron", &[]);
    bed.wait("Network/n", Value::is_null);
}

#[test]
fn idle_connections_are_closed_and_never_silence_the_probes_even_at_the_limit_on_open_files() {
    let bed = Bed::new();
    let operator = bed.start("minimal", &[]);
    until(|| operator.log(), || bed.probe(&operator, "readyz").0 == 200);
    let addresses =
        ["REARM_LISTEN", "REARM_METRICS_LISTEN"].map(|port| operator.url(port).replace("http://", ""));
    let mut idle = Vec::new();
    for (limit, ports) in [("--nofile=60", 1), ("--nofile=60", 2), ("--nofile=1024", 2)] {
        run(
            Command::new("prlimit").args([&format!("{limit}:"), "--pid", &operator.child.id().to_string()]),
            "",
        )
        .ok();
        idle.extend(
            addresses[..ports].iter().cycle().take(250).map(|address| TcpStream::connect(address).unwrap()),
        );
        assert_eq!(bed.probe(&operator, "healthz").0, 200);
    }
    for mut connection in idle {
        connection.set_read_timeout(Some(MINUTE)).unwrap();
        assert!(matches!(
            connection.read(&mut [0]).map_err(|error| error.kind()),
            Ok(0) | Err(std::io::ErrorKind::ConnectionReset)
        ));
    }
}

#[test]
fn an_exit_code_says_not_ready_though_nobody_reads_the_output() {
    let bed = Bed::new();
    bed.operate(bed.operator().manage(script!((), |_, _, _| Err(Failure::invalid("bad")))));
    bed.apply("Thing/a", json!({}));
    bed.reaches("Thing/a", "TerminalFailed");
    for arguments in ["why thing/a --exit-code", "list things --exit-code", "retry thing/a --wait"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut plugin = Command::new(PROGRAM);
        plugin.args(arguments.split(' ')).args(["-n", &bed.namespace]).stdout(writer).stdin(Stdio::null());
        assert_eq!(plugin.status().unwrap().code(), Some(3), "{arguments}");
    }
}
