//! Two installations, and a leader that is frozen.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query},
};
use parking_lot::Mutex;

use crate::{bed::*, common::rounds, process::Process};

impl Bed {
    fn install_operator(&self, name: &str, settings: &[(&str, &str)]) -> Process {
        let store = self.folder.path().join(name);
        self.start("neutron", &[settings, &[("REARM_STORE", store.to_str().unwrap())]].concat())
    }
}

const NETWORKS: [&str; 3] = ["Network/a", "Network/b", "Network/c"];

#[test]
fn a_second_installation_stands_back_with_no_lease_set_and_a_restart_takes_the_lease_back_at_once() {
    let bed = Bed::new();
    let first = bed.install_operator("first", &[]);
    first.logs("leading=true");
    let second = bed.install_operator("second", &[]);
    assert_has!(second.logs("standing back"), "kube-rearm-network-");
    NETWORKS.iter().for_each(|one| bed.apply(one, json!({})));
    NETWORKS.iter().for_each(|one| drop(bed.id(one)));
    assert_eq!((bed.networks().len(), bed.probe(&second, "readyz").0), (3, 200));
    assert_has!(bed.probe(&second, "metrics").1, "rearm_leader 0");

    let versions = || NETWORKS.map(|one| bed.get(one)["metadata"]["resourceVersion"].take());
    let at_rest = versions();
    second.terminate();
    drop(first);
    let again = bed.install_operator("first", &[("REARM_LISTEN", "off")]);
    again.logs("managing");
    assert!(!again.log().contains("standing back"));
    assert_eq!(versions(), at_rest);
}

#[test]
fn a_failover_on_the_default_lease_writes_no_status_and_the_lease_names_the_new_pod() {
    let bed = Bed::new();
    let first = bed.install_operator("first", &[("POD_NAME", "first")]);
    bed.apply("Subnet/waiting", json!({"networkRef": "missing", "cidr": "10.0.0.0/24"}));
    NETWORKS.iter().for_each(|one| bed.apply(one, json!({})));
    NETWORKS.iter().for_each(|one| drop(bed.id(one)));
    bed.reaches("Subnet/waiting", "AwaitingDependency");
    let all = [&NETWORKS[..], &["Subnet/waiting"]].concat();
    let versions =
        || Vec::from_iter(all.iter().map(|one| bed.get(one)["metadata"]["resourceVersion"].take()));
    let at_rest = versions();

    let second = bed.install_operator("second", &[("POD_NAME", "second")]);
    first.terminate();
    until(|| second.log(), || second.log().matches("managing").count() == 3);
    // Its status comes after any that the take-over has queued.
    bed.apply("Network/later", json!({}));
    bed.id("Network/later");
    assert_eq!(versions(), at_rest);
    let address = bed.life("Network/a")["operator"].take();
    let [_, namespace, name] = Vec::from_iter(address.as_str().unwrap().split('/'))[..] else {
        panic!("{address}")
    };
    assert_has!(bed.kubectl(&format!("get lease {name} -o yaml -n {namespace}"), "").ok(), "/second:");
}

#[test]
fn of_two_installations_that_share_no_lease_exactly_one_stands_back_from_each_object() {
    let bed = Bed::new();
    let both = ["first", "second"].map(|name| {
        bed.install_operator(
            name,
            &[("REARM_LEASE", &format!("{name}-{}", bed.namespace)), ("POD_NAME", name)],
        )
    });
    both.iter()
        .for_each(|operator| until(|| operator.log(), || operator.log().matches("managing").count() == 3));
    bed.apply("Subnet/waiting", json!({"networkRef": "missing", "cidr": "10.0.0.0/24"}));
    NETWORKS.iter().for_each(|one| bed.apply(one, json!({})));
    let standing_back = || {
        both.each_ref().map(|operator| {
            let text = bed.probe(operator, "metrics").1;
            let gauges = text.lines().filter(|line| line.starts_with("rearm_standing_back"));
            gauges.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum::<u32>()
        })
    };
    until(|| format!("{:?}", standing_back()), || [[4, 0], [0, 4]].contains(&standing_back()));
    bed.wait("Event/", |list| list.to_string().matches("\"SecondOperator\"").count() == 4);

    // An edit and its outcome take long enough for a fight over another object to show.
    let edit = |mtu: u32| {
        bed.apply("Network/a", json!({"mtu": mtu}));
        bed.reaches("Network/a", "Ready");
        bed.get("Subnet/waiting")["metadata"]["resourceVersion"].take()
    };
    assert_eq!(edit(1400), edit(1300));
}

#[test]
fn where_rbac_forbids_its_lease_it_does_not_lead_and_says_why_unless_the_lease_is_off() {
    let bed = Bed::new();
    let kubeconfig = bed.account();
    bed.grant("get,list,watch,patch,update", "widgets,widgets/status");
    let start =
        |lease| bed.start("minimal", &[("KUBECONFIG", kubeconfig.to_str().unwrap()), ("REARM_LEASE", lease)]);
    bed.apply("Widget/w", json!({}));
    for lease in ["named", ""] {
        let operator = start(lease);
        until(|| operator.log(), || bed.probe(&operator, "readyz").1.contains("the Lease"));
        assert_has!(bed.probe(&operator, "readyz").1, "cannot be used", "forbidden", "REARM_LEASE=off");
        assert_has!(operator.logs("cannot be used"), "forbidden");
        assert_eq!(bed.life("Widget/w"), Value::Null);
    }
    let alone = start("off");
    bed.reaches("Widget/w", "Ready");
    assert_eq!(bed.probe(&alone, "readyz").0, 200);
    drop(alone);

    bed.apply("Widget/later", json!({}));
    let waiting = start("");
    waiting.logs("cannot be used");
    bed.grant("get,create,update", "leases");
    bed.reaches("Widget/later", "Ready");
}

#[derive(Default)]
struct Neutron {
    networks: Vec<Value>,
    looks_held: usize,
}

/// `FREEZES=10` makes it the long run.
#[test]
fn a_leader_that_was_frozen_past_its_lease_makes_no_duplicate_when_it_thaws() {
    for _ in 0..rounds("FREEZES", 1) {
        let (bed, neutron) = (Bed::new(), Arc::new(Mutex::new(Neutron::default())));
        let (answer, may_answer) = tokio::sync::watch::channel(false);
        let (looked, made) = (neutron.clone(), neutron.clone());
        let look = async move |Path(replica): Path<String>, Query(wanted): Query<Vec<(String, String)>>| {
            let found = Vec::from_iter(
                looked
                    .lock()
                    .networks
                    .iter()
                    .filter(|one| wanted.iter().any(|(field, value)| one[field] == *value))
                    .cloned(),
            );
            if replica == "first" {
                looked.lock().looks_held += 1;
                may_answer.clone().wait_for(|may| *may).await.ok();
            }
            Json(json!({"networks": found}))
        };
        let create = async move |Json(mut body): Json<Value>| {
            body["network"]["id"] = fastrand::u64(..).to_string().into();
            made.lock().networks.push(body["network"].clone());
            Json(body)
        };
        let url = bed.serve(
            axum::Router::new().route("/{replica}/v2.0/networks", axum::routing::get(look).post(create)),
        );
        let replica = |name: &str| {
            let lease = format!("{}/frozen", bed.namespace);
            bed.install_operator(
                name,
                &[
                    ("KUBECONFIG", bed.kubeconfig.to_str().unwrap()),
                    ("REARM_LEASE", &lease),
                    ("NEUTRON_URL", &format!("{url}/{name}")),
                ],
            )
        };
        let all: Vec<_> = (0..50).map(|n| format!("Network/n{n}")).collect();
        all.iter().for_each(|one| bed.apply(one, json!({})));
        let mut first = replica("first");
        until(|| first.log(), || neutron.lock().looks_held == 24);

        // Its looks are answered with "not there" while it cannot read that.
        first.signal("STOP");
        until(String::new, || {
            std::fs::read_to_string(format!("/proc/{}/status", first.child.id())).unwrap().contains("stopped")
        });
        answer.send(true).unwrap();
        let _second = replica("second");
        all.iter().for_each(|one| drop(bed.reaches(one, "Ready")));
        first.signal("CONT");
        first.logs("no longer the leader");
        first.terminate();
        first.exit_code();
        assert_eq!(neutron.lock().networks.len(), 50);
    }
}
