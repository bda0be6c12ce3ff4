//! The Neutron example on real Neutron, under the ServiceAccount of deploy/.

use std::{process::Command, sync::Arc, time::Instant};

use kube_rearm::Rule;

use crate::{
    azure::held_in,
    bed::*,
    common::{client, http_client, plugin::run, reconcilers},
    process::DEPLOYED,
};

impl Bed {
    pub fn neutron(&self, method: &str, path: &str, body: Value) -> Value {
        let request =
            http_client().request(method.parse().unwrap(), format!("{}/v2.0/{path}", setting("NEUTRON_URL")));
        let request = if body.is_null() { request } else { request.json(&body) };
        self.runtime.block_on(async {
            request.send().await.unwrap().error_for_status().unwrap().json().await.unwrap_or_default()
        })
    }

    /// Makes something behind the operator's back, and gives its id.
    pub fn make(&self, kind: &str, mut fields: Value) -> String {
        fields["project_id"] = self.namespace.clone().into();
        self.neutron("POST", &format!("{kind}s"), json!({kind: fields}))[kind]["id"].as_str().unwrap().into()
    }

    pub fn network_quota(&self, quota: u32) {
        self.neutron("PUT", &format!("quotas/{}", self.namespace), json!({"quota": {"network": quota}}));
    }

    pub fn networks(&self) -> Vec<Value> {
        self.neutron("GET", &format!("networks?project_id={}", self.namespace), Value::Null)["networks"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn network_ids(&self) -> Vec<String> {
        self.networks().iter().map(|network| network["id"].as_str().unwrap().into()).collect()
    }

    pub fn id(&self, object: &str) -> String {
        self.reaches(object, "Ready");
        self.get(object)["status"]["id"].as_str().unwrap().into()
    }

    fn operate_neutron(&self, operator: Operator) {
        self.operate(reconcilers::manage(
            operator,
            Arc::new(client::Http::new(&setting("NEUTRON_URL"), None).unwrap()),
            reconcilers::Choices::default(),
        ));
    }
}

/// The script checks each thing that it shows.
#[test]
fn the_demo_passes() {
    let bed = Bed::alone();
    let out = run(
        Command::new("testbed/demo.sh").env("OPERATOR_KUBECONFIG", bed.kubeconfig_with(DEPLOYED, None)),
        "",
    )
    .ok();
    let history = out.split_once("== 5.").unwrap().1;
    assert_has!(
        history,
        "OverQuota",
        "AwaitingDependency",
        "re-armed: dependency",
        "re-armed: resync",
        "re-armed: manual",
        "re-armed: spec"
    );
}

#[test]
fn a_port_is_ready_once_its_subnet_is_made_outside_the_cluster() {
    let bed = Bed::new();
    let _operator = bed.start("neutron", &[]);
    bed.apply("Port/p", json!({"networkRef": "n", "ipAddress": "10.0.0.5"}));
    bed.reaches("Port/p", "AwaitingDependency");
    bed.apply("Network/n", json!({}));
    bed.reaches("Port/p", "RetryBackoff");
    bed.make("subnet", json!({"network_id": bed.id("Network/n"), "cidr": "10.0.0.0/24", "ip_version": 4}));
    bed.reaches("Port/p", "Ready");
    assert_eq!(bed.get("Port/p")["status"]["ipAddress"], "10.0.0.5");
}

#[test]
fn a_port_that_names_only_its_network_is_woken_by_the_subnet() {
    for state in ["RetryBackoff", "TerminalFailed"] {
        let bed = Bed::new();
        bed.operate_neutron(held_in(state, bed.operator()));
        bed.apply("Network/n", json!({}));
        bed.apply("Port/p", json!({"networkRef": "n", "ipAddress": "10.0.0.5"}));
        bed.reaches("Port/p", state);
        bed.apply("Subnet/s", json!({"networkRef": "n", "cidr": " 10.0.0.1/24 "}));
        bed.reaches("Port/p", "Ready");
        // The Port lists the Subnets, so the new one is an input of its own.
        assert_has!(bed.history("port/p"), "re-armed: dependency");
    }
}

#[test]
fn an_address_that_is_taken_and_a_network_in_use_clear_from_outside() {
    let bed = Bed::new();
    let _operator = bed.start("neutron", &[]);
    bed.apply("Network/n", json!({}));
    bed.apply("Subnet/s", json!({"networkRef": "n", "cidr": "10.0.0.0/24"}));
    let (network, _) = (bed.id("Network/n"), bed.id("Subnet/s"));
    let squatter =
        bed.make("port", json!({"network_id": network, "fixed_ips": [{"ip_address": "10.0.0.5"}]}));
    bed.apply("Port/p", json!({"networkId": network, "ipAddress": "10.0.0.5"}));
    assert_eq!(bed.reaches("Port/p", "RetryBackoff")["rootCause"]["code"], "IpAddressAlreadyAllocated");
    bed.neutron("DELETE", &format!("ports/{squatter}"), Value::Null);
    bed.reaches("Port/p", "Ready");

    bed.delete("Subnet/s");
    assert_eq!(bed.reaches("Subnet/s", "RetryBackoff")["rootCause"]["code"], "SubnetInUse");
    bed.annotate("Subnet/s", "deletion-policy", "abandon");
    bed.delete("Network/n");
    assert_eq!(bed.reaches("Network/n", "RetryBackoff")["rootCause"]["code"], "NetworkInUse");
    bed.delete("Port/p");
    bed.wait("Network/n", Value::is_null);
    assert_eq!(bed.networks().len(), 0);
}

#[test]
fn a_resync_shows_an_outside_change_and_mends_drift() {
    let bed = Bed::new();
    let _operator = bed.start("neutron", &[("REARM_RESYNC_PERIOD", "never")]);
    for (object, spec) in [("Network/free", json!({})), ("Network/fixed", json!({"mtu": 1400}))] {
        bed.apply(object, spec);
        bed.neutron("PUT", &format!("networks/{}", bed.id(object)), json!({"network": {"mtu": 1300}}));
        bed.annotate(object, "resync-period", "2s");
    }
    bed.wait("Network/free", |found| found["status"]["mtu"] == 1300);
    until(String::new, || {
        bed.networks().iter().any(|network| network["name"] == "fixed" && network["mtu"] == 1400)
    });
}

#[test]
fn one_retry_frees_twenty_networks_with_one_cause() {
    let bed = Bed::new();
    bed.network_quota(0);
    bed.operate_neutron(bed.operator().rule(Rule::new(Class::Invalid).code("OverQuota")));
    let all: Vec<_> = (0..20).map(|n| format!("Network/n{n}")).collect();
    all.iter().for_each(|one| bed.apply(one, json!({})));
    all.iter().for_each(|one| drop(bed.reaches(one, "TerminalFailed")));
    bed.network_quota(100);
    bed.rearm("retry net/n0").ok();
    all.iter().for_each(|one| drop(bed.reaches(one, "Ready")));
    assert_has!(bed.history("network/n7"), "re-armed: shared cause");
}

/// With `--nocapture` it prints its figures.
#[test]
fn a_hundred_networks_under_one_quota_take_turns_and_the_first_turn_after_it_finds_its_end() {
    let bed = Bed::alone();
    bed.network_quota(0);
    let (url, tricks) = bed.front(|_| {});
    let _operator = bed.start("neutron", &[("NEUTRON_URL", &url)]);
    let all: Vec<_> = (0..100).map(|n| format!("Network/n{n}")).collect();
    all.iter().for_each(|one| bed.apply(one, json!({})));
    let began = Instant::now();
    all.iter()
        .for_each(|one| drop(bed.wait(one, |found| found["status"]["lifecycle"]["turnBy"].is_string())));
    let why = || bed.rearm("why net -l !none").ok();
    // The one that is taking its turn is not counted meanwhile.
    let phrases = ["it waits for its turn", "with 99 more here. The cause was last tried"];
    until(why, || {
        let said = why();
        phrases.iter().all(|phrase| said.contains(phrase))
    });
    // The outage's length is the input.
    std::thread::sleep((2 * MINUTE).saturating_sub(began.elapsed()));
    let count = |one: &String| bed.life(one)["rootCause"]["count"].as_u64().unwrap();
    let most = all.iter().map(count).max().unwrap();
    bed.network_quota(100);
    let (lifted, failed) = (Instant::now(), tricks.lock().creates);
    until(String::new, || !bed.networks().is_empty());
    println!(
        "{failed} failed creates, at most {most} each, and the first was made after {:.1?}",
        lifted.elapsed()
    );
    until(String::new, || bed.networks().len() >= 50);
    all.iter().for_each(|one| drop(bed.reaches(one, "Ready")));
    assert!(most <= 5 && failed <= 300 && tricks.lock().creates <= failed + 100, "{most} {failed}");
}

/// Story 61.
#[test]
fn an_edit_of_a_network_and_a_subnet_on_another_write_no_ports_status() {
    let bed = Bed::new();
    let operator = bed.start("neutron", &[]);
    bed.apply("Network/net", json!({"mtu": 1400}));
    bed.apply("Network/other", json!({}));
    bed.apply("Subnet/apps", json!({"networkRef": "net", "cidr": "10.0.0.0/24"}));
    bed.id("Subnet/apps");
    let ports = Vec::from_iter((0..5).map(|n| format!("Port/p{n}")));
    ports.iter().for_each(|port| bed.apply(port, json!({"networkRef": "net"})));
    ports.iter().for_each(|port| drop(bed.id(port)));
    let versions =
        || Vec::from_iter(ports.iter().map(|port| bed.get(port)["metadata"]["resourceVersion"].take()));
    let at_rest = versions();
    let has_attempted = |count: usize| {
        bed.probe(&operator, "metrics")
            .1
            .contains(&format!("rearm_attempts_total{{kind=\"Port\"}} {count}\n"))
    };
    assert!(has_attempted(5));

    bed.apply("Network/net", json!({"mtu": 1300}));
    until(|| operator.log(), || has_attempted(10));
    bed.apply("Subnet/other", json!({"networkRef": "other", "cidr": "10.1.0.0/24"}));
    bed.id("Subnet/other");
    assert!(has_attempted(10));
    assert_eq!((versions(), bed.get("Network/net")["status"]["mtu"].take()), (at_rest, json!(1300)));
}

#[test]
fn kills_with_and_without_the_store_leave_one_network_for_each_object_and_none_after_deletion() {
    let bed = Bed::alone();
    let calls = |verb: &str| {
        let log = std::fs::read_to_string(format!("{}/neutron.log", setting("TESTBED"))).unwrap();
        log.matches(&format!("\"{verb} /v2.0/networks")).count()
    };
    let name = |n| format!("Network/n{n}");
    for verb in ["POST", "DELETE"] {
        for round in 0..4 {
            for n in round * 3..round * 3 + 3 {
                if verb == "POST" { bed.apply(&name(n), json!({})) } else { bed.delete(&name(n)) }
            }
            let (before, operator) = (calls(verb), bed.start("neutron", &[]));
            // Neutron has answered one call, and others are under way.
            until(String::new, || calls(verb) > before);
            drop(operator);
            if round % 2 == 1 {
                std::fs::remove_dir_all(bed.store()).unwrap();
            }
        }
        let _operator = bed.start("neutron", &[]);
        if verb == "POST" {
            let mut ids: Vec<_> = (0..12).map(|n| bed.id(&name(n))).collect();
            let mut made: Vec<_> =
                bed.networks().iter().map(|network| network["id"].as_str().unwrap().to_owned()).collect();
            ids.sort();
            made.sort();
            assert_eq!(ids, made);
        } else {
            bed.wait("Network/", |list| list["items"] == json!([]));
            assert_eq!(bed.networks().len(), 0);
        }
    }
}

#[test]
fn credentials_are_sent_once_rbac_allows_them_and_an_echo_of_them_is_hidden() {
    let bed = Bed::new();
    let echo = async |headers: http::HeaderMap| {
        (http::StatusCode::UNAUTHORIZED, format!("{:?} is not known", headers["x-auth-token"]))
    };
    let operator = bed.start("neutron", &[("NEUTRON_URL", &bed.serve(axum::Router::new().fallback(echo)))]);
    bed.apply("Secret/login", json!({"token": "opensesame\n"}));
    bed.apply("Network/n", json!({"credentialsRef": "login"}));
    assert_has!(bed.reaches("Network/n", "AwaitingDependency")["note"], "DependencyForbidden", "Secret");
    let binding = "create rolebinding secrets --clusterrole=neutron-operator-secrets --serviceaccount=neutron-operator:neutron-operator";
    bed.kubectl(binding, "").ok();
    assert_eq!(
        bed.reaches("Network/n", "RetryBackoff")["rootCause"]["message"],
        "\"[redacted]\" is not known"
    );
    assert_has!(operator.logs("new cause: Auth"), "Network", "[redacted]");
    assert!(!operator.log().contains("opensesame"));
}
