//! The API server or the disk goes wrong under a running operator.

use std::{fs::File, process::Command};

use crate::{bed::*, common::plugin::run};

#[test]
fn an_api_server_that_goes_away_and_a_delete_missed_meanwhile_are_survived() {
    let (bed, server) = Bed::on_own_server("outage");
    let proxy = bed.proxy();
    let operator = bed
        .start("minimal", &[("KUBECONFIG", bed.kubeconfig_with(None, Some(proxy.port)).to_str().unwrap())]);
    for object in ["Widget/stays", "Widget/goes"] {
        bed.apply(object, json!({}));
        bed.reaches(object, "Ready");
    }
    proxy.cut.send(true).unwrap();
    bed.delete("Widget/goes");
    // A new API server cannot resume a watch from before its start.
    server("down");
    server("up");
    bed.kubectl("get widgets", "").ok();
    bed.apply("Widget/new", json!({}));
    proxy.cut.send(false).unwrap();

    bed.reaches("Widget/new", "Ready");
    until(|| operator.log(), || bed.history("widget/goes").contains("deleted"));
    assert_eq!(bed.life("Widget/stays")["attempts"], 1);
    server("down");
}

#[test]
fn with_a_full_disk_no_attempt_starts_and_work_resumes_once_there_is_room() {
    let bed = Bed::new();
    let creates = std::sync::Arc::new(std::sync::atomic::AtomicU32::new(0));
    let own = creates.clone();
    let refuse = async move || {
        (
            http::StatusCode::BAD_REQUEST,
            format!("malformed {}", own.fetch_add(1, std::sync::atomic::Ordering::SeqCst)),
        )
    };
    let operator = bed.start("neutron", &[("NEUTRON_URL", &bed.serve(axum::Router::new().fallback(refuse)))]);
    let probe = |path| bed.probe(&operator, path);
    let limit = |size: &str| {
        run(
            Command::new("prlimit").args([
                "--pid",
                &operator.child.id().to_string(),
                &format!("--fsize={size}:"),
            ]),
            "",
        )
        .ok()
    };
    bed.apply("Network/before", json!({}));
    bed.reaches("Network/before", "TerminalFailed");

    limit("1");
    bed.apply("Network/during", json!({}));
    until(|| operator.log(), || probe("readyz").0 == 503);
    assert_has!(probe("metrics").1, "rearm_store_healthy 0");
    assert_eq!((probe("healthz").0, bed.life("Network/during")), (200, Value::Null));
    assert_eq!(creates.load(std::sync::atomic::Ordering::SeqCst), 1);

    limit("unlimited");
    bed.reaches("Network/during", "TerminalFailed");
    assert_eq!(probe("readyz").0, 200);
    drop(operator);
    assert_has!(
        bed.rearm(&format!("store verify --store {}", bed.store().display())).ok(),
        "whole: 10 events of 2 resources"
    );
}

#[test]
fn a_damaged_store_is_set_aside_and_the_operator_goes_on_from_checkpoints() {
    let bed = Bed::new();
    bed.network_quota(0);
    let operator = bed.start("neutron", &[]);
    bed.apply("Network/n", json!({}));
    let root = bed.reaches("Network/n", "RetryBackoff")["rootCause"].take();
    drop(operator);
    File::options().write(true).open(bed.store().join("log/db")).unwrap().set_len(100).unwrap();

    let operator = bed.start("neutron", &[]);
    assert_has!(operator.logs("ERROR"), "the store is damaged", "damaged-1");
    bed.fail_again("Network/n");
    assert_eq!(bed.life("Network/n")["rootCause"]["requestId"], root["requestId"]);
    assert_has!(
        bed.fetch(&format!("{}/metrics", operator.url("REARM_METRICS_LISTEN"))).1,
        "rearm_store_damaged 1"
    );
    assert_has!(bed.history("network/n"), "This history is partial", "restored from the checkpoint");
}

#[test]
fn an_api_server_that_is_silent_fails_readiness_with_or_without_a_lease() {
    let (bed, other) = (Bed::new(), tempfile::tempdir().unwrap());
    let proxy = bed.proxy();
    let kubeconfig = bed.kubeconfig_with(None, Some(proxy.port));
    let through = ("KUBECONFIG", kubeconfig.to_str().unwrap());
    let unelected = [
        through,
        ("REARM_LEASE", "off"),
        ("REARM_SELECTOR", "other"),
        ("REARM_STORE", other.path().to_str().unwrap()),
    ];
    let both = [bed.start("minimal", &[through]), bed.start("minimal", &unelected)];
    both.iter().for_each(|operator| drop(operator.logs("managing")));
    bed.apply("Widget/known", json!({}));
    bed.reaches("Widget/known", "Ready");
    let page = || bed.fetch(&both[0].url("REARM_LISTEN"));
    proxy.cut.send(true).unwrap();
    for operator in &both {
        until(
            || operator.log(),
            || bed.probe(operator, "readyz").1.contains("the API server cannot be reached"),
        );
        assert_eq!([bed.probe(operator, "readyz").0, bed.probe(operator, "healthz").0], [503, 200]);
        assert_has!(bed.probe(operator, "metrics").1, "rearm_api_server_reachable 0");
    }
    // It has lost its Lease, and no other replica could say more.
    assert_has!(
        page().1,
        "This is what was last known",
        "the API server cannot be reached",
        "Ready: 1 resource"
    );
    bed.apply("Widget/w", json!({}));
    proxy.cut.send(false).unwrap();
    bed.reaches("Widget/w", "Ready");
    both.iter().for_each(|operator| until(|| operator.log(), || bed.probe(operator, "readyz").0 == 200));
    until(|| page().1, || page().1.contains("Ready: 2 resources") && !page().1.contains("last known"));
    assert_has!(page().1, "the operator was down, on standby or cut off");
}

#[test]
fn a_watch_that_is_refused_fails_readiness_until_it_is_allowed_again() {
    let bed = Bed::new();
    let (proxy, grant) = (bed.proxy(), || bed.grant("get,list,watch,patch,update", "widgets,widgets/status"));
    bed.account();
    grant();
    let kubeconfig = bed.kubeconfig_with(Some((&bed.namespace, "guest")), Some(proxy.port));
    let operator =
        bed.start("minimal", &[("KUBECONFIG", kubeconfig.to_str().unwrap()), ("REARM_LEASE", "off")]);
    bed.apply("Widget/w", json!({}));
    bed.reaches("Widget/w", "Ready");
    bed.kubectl("delete rolebindings --all", "").ok();
    // RBAC is checked only when a watch begins.
    proxy.cut.send(true).unwrap();
    operator.logs("the API server cannot be reached");
    proxy.cut.send(false).unwrap();
    until(|| operator.log(), || bed.probe(&operator, "readyz").1.contains("cannot watch Widget"));
    assert_has!(bed.probe(&operator, "readyz").1, "forbidden");
    assert_has!(bed.probe(&operator, "metrics").1, "rearm_blind_watches 1");
    bed.grant("get,list,patch,update", "widgets,widgets/status");
    bed.apply("Widget/polled", json!({}));
    bed.reaches("Widget/polled", "Ready");
    until(|| operator.log(), || bed.probe(&operator, "readyz").1.contains("cannot watch resource"));
    grant();
    until(|| operator.log(), || bed.probe(&operator, "readyz").0 == 200);
}

#[test]
fn a_namespace_that_is_being_deleted_is_not_taken_for_missing_rights() {
    let bed = Bed::new();
    let operator = bed.start("neutron", &[("RUST_LOG", "kube_rearm=debug")]);
    bed.apply("Network/n", json!({}));
    bed.reaches("Network/n", "Ready");
    bed.kubectl(&format!("delete namespace {} --wait=false", bed.namespace), "").ok();
    until(
        || operator.log(),
        || {
            bed.annotate("Network/n", "paused", &format!("perhaps {}", fastrand::u32(..)));
            operator.log().matches("an Event was not posted").count() > 1
        },
    );
    assert!(!operator.log().contains("grant create"));
}
