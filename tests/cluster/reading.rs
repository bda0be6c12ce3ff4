//! Dependencies on a real API server: kinds that come late, and RBAC.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::api::{ApiResource, GroupVersionKind};
use kube_rearm::{Reference, Selection};

use crate::bed::*;

#[test]
fn a_kind_that_is_not_installed_is_named_and_waited_for_and_its_watched_field_wakes() {
    let bed = Bed::new();
    bed.operate(bed.operator().manage(script!((), |_, _, attempt| {
        attempt.require::<Namespace>("default").await?;
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("test.kube-rearm.io", "v1", "Server"));
        let server =
            attempt.require_dynamic(&kind, Reference::new("main").watch_field("status.admin")).await?;
        server.data["status"]["admin"].as_str().map(|_| Progress::Ready).ok_or(Failure::invalid("no admin"))
    })));
    bed.apply("Thing/login", json!({}));
    assert_has!(
        bed.reaches("Thing/login", "AwaitingDependency")["note"],
        "servers of test.kube-rearm.io/v1 is not installed"
    );

    bed.install(crate::crds::with_status(
        "Server",
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
    ));
    bed.apply("Server/main", json!({}));
    bed.patch("Server/main/status", json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    bed.reaches("Thing/login", "TerminalFailed");
    bed.patch("Server/main/status", json!({"status": {"admin": "set"}}));
    bed.reaches("Thing/login", "Ready");
}

#[test]
fn a_required_object_with_no_status_is_waited_for_only_if_its_kind_has_the_subresource() {
    let bed = Bed::new();
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    bed.install(crate::crds::with_status("Cache", anything.clone()));
    let mut plain = json!(crate::crds::with_status("Recipe", anything));
    plain["spec"]["versions"][0]["subresources"] = json!({});
    bed.install(plain);
    bed.apply("Cache/main", json!({}));
    bed.apply("Recipe/main", json!({}));
    bed.operate(bed.operator().manage(script!((), |_, _, attempt| {
        for kind in ["Recipe", "Cache"] {
            let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("test.kube-rearm.io", "v1", kind));
            attempt.require_dynamic(&kind, "main").await?;
        }
        Ok(Progress::Ready)
    })));
    bed.apply("Thing/web", json!({}));
    assert_has!(bed.reaches("Thing/web", "AwaitingDependency").to_string(), "Cache", "it has no status yet");
    bed.patch("Cache/main/status", json!({"status": {"address": "cache:6379"}}));
    bed.reaches("Thing/web", "Ready");
}

/// The account may not post Events either, which must change nothing.
#[test]
fn secrets_are_followed_with_rights_in_one_namespace_even_where_watching_is_forbidden() {
    for verbs in ["get,list,watch", "get,list", "get"] {
        let bed = Bed::new();
        let client = connect(&bed.runtime, &bed.account());
        bed.grant("get,list,watch,patch,update", "things,things/status");
        bed.grant(verbs, "secrets");
        bed.grant("get,create,update", "leases");
        bed.operate(bed.operator().client(client).manage(script!((), |_, thing, attempt| {
            let namespace = thing.spec.secret.clone().or(thing.metadata.namespace.clone()).unwrap();
            let secret: Secret = attempt.require(Reference::new("login").namespace(namespace)).await?;
            if secret.data.unwrap()["token"].0 == b"new" {
                Ok(Progress::Ready)
            } else {
                Err(Failure::invalid("expired"))
            }
        })));
        bed.apply("Secret/login", json!({"token": "old"}));
        bed.apply("Thing/own", json!({}));
        bed.apply("Thing/foreign", json!({"secret": "default"}));
        bed.reaches("Thing/own", "TerminalFailed");
        assert_has!(
            bed.reaches("Thing/foreign", "AwaitingDependency")["note"],
            "may not read Secret default/login"
        );
        bed.apply("Secret/login", json!({"token": "new"}));
        assert_eq!(
            (&bed.reaches("Thing/own", "Ready")["attempts"], &bed.get("Event/")["items"]),
            (&json!(2), &json!([]))
        );
    }
}

#[test]
fn reads_in_two_hundred_namespaces_hold_few_watches_and_none_once_their_readers_have_gone() {
    let (bed, server) = Bed::on_own_server("crowd");
    let watches = |resource: &str| {
        let metrics = bed.kubectl("get --raw /metrics", "").ok();
        let is_it = |line: &&str| {
            line.starts_with("apiserver_longrunning_requests")
                && line.contains(&format!("resource=\"{resource}\""))
        };
        metrics
            .lines()
            .filter(is_it)
            .map(|line| line.rsplit(' ').next().unwrap().parse::<i64>().unwrap())
            .sum::<i64>()
    };
    let before = ["secrets", "configmaps"].map(watches);
    let open = || [watches("secrets") - before[0], watches("configmaps") - before[1]];
    bed.operate(bed.operator().namespaces([""; 0]).manage(script!((), |_, thing, attempt| {
        let secret = attempt.read::<Secret>(Reference::new("login").namespace(thing.name())).await?;
        let maps = attempt.list::<ConfigMap>(Selection::all().namespace(thing.name())).await?;
        attempt.set_status(seen(secret.iter().count() + maps.len()));
        Ok(Progress::Ready)
    })));
    let all: Vec<_> = (0..200).map(|n| format!("Thing/n{n}")).collect();
    all.iter().for_each(|one| bed.apply(one, json!({})));
    all.iter().for_each(|one| drop(bed.reaches(one, "Ready")));
    until(|| format!("{:?}", open()), || open() == [1, 64]);

    bed.kubectl("create namespace n199", "").ok();
    bed.kubectl("create secret generic login -n n199", "").ok();
    bed.kubectl("create configmap one -n n199", "").ok();
    bed.wait("Thing/n199", |found| found["status"]["seen"] == "2");
    all.iter().for_each(|one| bed.delete(one));
    until(|| format!("{:?}", open()), || open() == [0, 0]);
    server("down");
}
