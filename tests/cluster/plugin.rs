//! The plugin on a cluster.

use crate::{azure, bed::*, proxy::pass_on};

/// Two that fail for one cause, one that waits behind them, and one that is Ready.
pub fn fleet(bed: &Bed) -> std::sync::Arc<std::sync::atomic::AtomicBool> {
    let mended = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    bed.operate(bed.operator().shared_cause_wakes(false).manage(script!(
        mended,
        |mended, thing, attempt| {
            thing.require_all(attempt).await?;
            match thing.spec.size > 0 && !mended.load(std::sync::atomic::Ordering::SeqCst) {
                true => Err(Failure::new(Class::Quota, format!("no room for {}", thing.name()))
                    .with_code("OverQuota")
                    .terminal()),
                false => Ok(Progress::Ready),
            }
        }
    )));
    for (object, spec, state) in [
        ("Thing/one", json!({"size": 1}), "TerminalFailed"),
        ("Thing/two", json!({"size": 1}), "TerminalFailed"),
        ("Thing/behind", json!({"needs": ["one"]}), "AwaitingDependency"),
        ("Thing/fine", json!({}), "Ready"),
    ] {
        bed.apply(object, spec);
        bed.reaches(object, state);
    }
    mended
}

#[test]
fn why_needs_only_the_right_to_read_and_takes_names_as_kubectl_does() {
    let bed = Bed::new();
    fleet(&bed);
    let reader = bed.account();
    bed.grant("get", "things");
    let why = |arguments: &str| {
        bed.rearm(&format!("why {arguments} --kubeconfig {} --context testbed", reader.display()))
    };
    assert_has!(
        why("thing/behind").ok(),
        "AwaitingDependency",
        "no room for one",
        "kubectl rearm why thing/one"
    );
    for form in ["Thing/one", "THINGS one", "thg/one", "things.test.kube-rearm.io/one"] {
        assert_eq!(why(&format!("{form} -o json")).json()["rootCause"]["code"], "OverQuota");
    }
    assert_eq!([why("thing/one --exit-code").code, why("thing/fine --exit-code").code], [3, 0]);
    assert_has!(why("frobs/one").refused(1), "no kind \"frobs\"");
    assert_has!(why("thing/none").refused(1), "no Thing \"none\"");
    assert_has!(why("network/one").refused(1), "forbidden");
    assert_has!(bed.rearm("why thing/one --context other").refused(1), "other");
    assert_has!(bed.kubectl("rearm why thing/fine", "").ok(), "is Ready");
    assert_has!(bed.kubectl("get things", "").ok(), "STATE", "REASON", "AGE", "TerminalFailed", "OverQuota");
}

#[test]
fn list_groups_by_cause_and_retry_frees_all_that_share_one() {
    let bed = Bed::new();
    let mended = fleet(&bed);
    assert_has!(bed.rearm("list").ok(), "3 of 4 not Ready", "Quota OverQuota", "thing/behind");
    let groups = bed.rearm("list things -o json").json()["groups"].take();
    assert_eq!((groups.as_array().unwrap().len(), groups[0]["resources"].as_array().unwrap().len()), (1, 3));
    bed.patch("Thing/fine", json!({"metadata": {"labels": {"own": bed.namespace}}}));
    assert_has!(
        bed.rearm(&format!("list things -A -l own={} --exit-code", bed.namespace)).ok(),
        "0 of 1 not Ready"
    );

    assert_eq!(bed.rearm("retry thing/one --wait").code, 3);
    mended.store(true, std::sync::atomic::Ordering::SeqCst);
    assert_has!(bed.rearm("retry thing/two --same-cause --wait").ok(), "one is Ready", "two is Ready");
    bed.reaches("Thing/behind", "Ready");

    bed.rearm("pause thing/fine").ok();
    bed.wait("Thing/fine", |found| condition(found, "Paused")["status"] == "True");
    assert_has!(bed.rearm("why thing/fine").ok(), "paused", "kubectl rearm resume thing/fine");
    bed.rearm("resume thing/fine").ok();
    bed.wait("Thing/fine", |found| condition(found, "Paused").is_null());
}

/// But for the identity, which the operator writes.
pub fn assert_no_thing_is_annotated(bed: &Bed) {
    for thing in bed.get("Thing/")["items"].as_array().unwrap() {
        let keys = thing["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.keys());
        assert_eq!(Vec::from_iter(keys.filter(|key| *key != "kube-rearm.io/identity")), [""; 0]);
    }
}

#[test]
fn it_acts_on_no_more_than_was_named() {
    let bed = Bed::new();
    fleet(&bed);
    for (command, advice) in [
        ("pause things -l=", "empty selector"),
        ("pause thing/fine -l app=other", "not both"),
        ("retry --cause abcd thing one", "no name"),
        ("retry --cause abcd thing/one", "no name"),
        ("why", "KIND/NAME"),
    ] {
        assert_has!(bed.rearm(command).refused(2), advice);
    }
    assert_has!(bed.rearm("retry thing/behind --same-cause").refused(1), "no root cause of its own");
    assert_no_thing_is_annotated(&bed);
    bed.apply("ConfigMap/plain", json!({}));
    assert_has!(bed.rearm("pause cm/plain --force").err, "no status.lifecycle");
}

#[test]
fn why_gives_a_step_that_helps_and_says_what_a_stopped_operator_has_not_seen() {
    let bed = Bed::new();
    let operator = bed.start("neutron", &[]);
    bed.apply("Port/p", json!({"networkRef": "missing"}));
    bed.reaches("Port/p", "AwaitingDependency");
    assert_has!(bed.rearm("why port/p").ok(), "Create what it waits for");
    bed.rearm("pause port/p").ok();
    bed.wait("Port/p", |found| condition(found, "Paused").is_object());
    assert_has!(
        bed.rearm("why port/p --context testbed").ok(),
        format!("resume port/p -n {} --context testbed", bed.namespace)
    );
    let server = operator.url("REARM_LISTEN");
    drop(operator);

    bed.rearm("resume port/p").ok();
    assert_has!(bed.rearm("why port/p").ok(), "no pause annotation now");
    bed.delete("Port/p");
    assert_has!(bed.rearm("why port/p").ok(), "deleted since");
    assert_has!(bed.rearm(&format!("list --server {server}")).refused(4), "cannot reach the operator");
}

#[test]
fn where_the_operator_cannot_be_reached_history_says_so_and_shows_status_and_events() {
    let bed = Bed::new();
    azure::operate(&bed, azure::all_invalid(bed.operator()));
    bed.apply("Thing/rule", json!({}));
    bed.wait("Event/", |list| list["items"][0].is_object());
    bed.reaches("Thing/rule", "TerminalFailed");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for command in ["history thing/rule".to_owned(), format!("errors thing/rule --server {closed}")] {
        let ran = bed.rearm(&command);
        assert_eq!((ran.code, ran.err.lines().count()), (4, 1), "{ran:?}");
        assert_has!(ran.err, "cannot reach the operator", "status and Events");
        assert_has!(ran.out, "Root cause", "LAST SEEN", "workspace1");
    }
}

/// There is no node, so the port-forward gets as far as the API server's refusal.
#[test]
fn history_finds_the_leaders_pod_through_the_lease_and_deleted_resources_by_name() {
    let bed = Bed::new();
    let lease = format!("{}/leader", bed.namespace);
    let operator = bed.start("minimal", &[("POD_NAME", "operator-0"), ("REARM_LEASE", &lease)]);
    bed.apply("Widget/w", json!({}));
    assert_eq!(bed.reaches("Widget/w", "Ready")["operator"], format!("lease/{lease}"));
    assert_has!(
        bed.rearm("history widget/w").err,
        "cannot reach the operator at pod operator-0: no port-forward: pods \"operator-0\" not found."
    );
    let with_token = |flags: &[&str]| {
        let mut plugin = std::process::Command::new(crate::common::plugin::PROGRAM);
        plugin.env("REARM_TOKEN", "opensesame").args(["history", "widget/w", "-n", &bed.namespace]);
        crate::common::plugin::run(plugin.args(flags), "").err
    };
    assert_has!(with_token(&[]), "without REARM_TOKEN");
    assert_has!(
        with_token(&["--operator-namespace", "operators"]),
        "status names a pod in namespace default"
    );
    assert!(!with_token(&["--operator-namespace", "default"]).contains("REARM_TOKEN"));

    let first = bed.get("Widget/w")["metadata"]["uid"].as_str().unwrap().to_owned();
    bed.delete("Widget/w");
    bed.apply("Widget/w", json!({}));
    bed.reaches("Widget/w", "Ready");
    let history =
        |more: &str| bed.rearm(&format!("history widget/w --server {}{more}", operator.url("REARM_LISTEN")));
    assert_has!(history(" --since 1h").err, format!("--uid {first}"));
    assert_has!(history(&format!(" --uid {first}")).ok(), "deleted");
}

#[test]
fn a_selection_goes_on_past_an_object_that_has_just_gone_and_a_named_one_is_an_error() {
    let bed = Bed::new();
    bed.operate(bed.operator().manage(script!((), |_, _, _| Ok(Progress::Ready))));
    // It deletes that object between the plugin's read and its write.
    let kubeconfig = bed.kubeconfig_behind("deleting", async |client, request| {
        if request.method() == "PATCH" && request.uri().path().ends_with("/brief") {
            let delete = http::Request::delete(request.uri().path()).body(Vec::new()).unwrap();
            // It stays until the operator has removed its finalizer.
            while pass_on(&client, delete.clone()).await.status() != 404 {
                tokio::time::sleep(SECOND / 20).await;
            }
        }
        pass_on(&client, request).await
    });
    let run = |arguments: &str| {
        for thing in ["Thing/brief", "Thing/lasting"] {
            bed.apply(thing, json!({}));
            bed.reaches(thing, "Ready");
        }
        bed.rearm(&format!("{arguments} --kubeconfig {}", kubeconfig.display()))
    };
    assert_has!(run("pause thing/brief").refused(1), "brief has gone meanwhile");
    for (verb, annotation) in [("retry", "retry"), ("abandon", "deletion-policy"), ("pause", "paused")] {
        let ran = run(&format!("{verb} things --all"));
        assert_has!(ran.err, "brief has gone meanwhile");
        let printed = ran.ok();
        assert!(printed.contains("lasting") && !printed.contains("brief"), "{printed}");
        let lasting = bed.get("Thing/lasting");
        assert!(lasting["metadata"]["annotations"][format!("kube-rearm.io/{annotation}")].is_string());
    }
}
