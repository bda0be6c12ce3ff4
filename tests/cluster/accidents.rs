//! Promise 10 on a real API server and real Neutron.

use std::process::Command;

use crate::{
    bed::*,
    common::plugin::{PROGRAM, Ran, run},
};

impl Bed {
    /// Waits for a plan with this reason, and gives it.
    #[track_caller]
    pub fn awaits(&self, object: &str, reason: &str) -> Value {
        let found = self.wait(object, |found| condition(found, "AwaitingApproval")["reason"] == reason);
        found["status"]["lifecycle"]["plan"].clone()
    }

    fn rearm_with_input(&self, arguments: &str, input: &str) -> Ran {
        let mut command = Command::new(PROGRAM);
        run(
            command
                .env("KUBECONFIG", &self.kubeconfig)
                .args(arguments.split(' '))
                .args(["-n", &self.namespace]),
            input,
        )
    }

    fn orphan_count(&self) -> usize {
        self.rearm("orphans -o json").json()["items"].as_array().unwrap().len()
    }
}

/// Story 48.
#[test]
fn deleting_the_crds_keeps_every_resource_and_the_same_objects_find_them_again() {
    let (bed, server) = Bed::on_own_server("uninstall");
    let all = ["Network/a", "Network/b", "Network/c", "Subnet/s"];
    let apply_all = || {
        all[..3].iter().for_each(|one| bed.apply(one, json!({})));
        bed.apply(all[3], json!({"networkRef": "a", "cidr": "10.0.0.0/24"}));
        all.map(|one| bed.id(one))
    };
    // So that nothing but the uninstall keeps the resources, and no cleanup waits to be counted.
    let start = || bed.start("neutron", &[("REARM_DELETION_GUARD_AGE", "never")]);
    let mut operator = start();
    let ids = apply_all();

    for way in ["with the operator running", "with the operator removed", "with no right to read CRDs"] {
        if way.contains("no right") {
            let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/neutron-operator";
            let mut rules = bed.get(path)["rules"].as_array().unwrap().clone();
            rules.retain(|rule| rule["resources"][0] != "customresourcedefinitions");
            bed.patch(path, json!({"rules": rules}));
            let ask = "auth can-i get crd/networks.neutron.kube-rearm.io --as system:serviceaccount:neutron-operator:neutron-operator";
            until(String::new, || bed.kubectl(ask, "").code == 1);
        }
        if way.contains("removed") {
            operator.terminate();
            operator.exit_code();
            std::fs::remove_dir_all(bed.store()).unwrap();
        }
        bed.kubectl("delete -f deploy/crds --wait=false", "").ok();
        if way.contains("removed") {
            bed.wait(all[0], |found| found["metadata"]["deletionTimestamp"].is_string());
            operator = start();
        }
        until(
            || way.into(),
            || bed.kubectl("get -f deploy/crds -o name --ignore-not-found", "").ok().is_empty(),
        );
        assert_eq!((bed.networks().len(), bed.orphan_count()), (3, 4), "{way}");
        assert_has!(bed.rearm("orphans subnet").ok(), ids[3], "uninstalled", "kube-rearm.io/identity: ");

        operator.terminate();
        operator.exit_code();
        std::fs::remove_dir_all(bed.store()).unwrap();
        bed.install_neutron_crds();
        operator = start();
        assert_eq!((apply_all(), bed.networks().len()), (ids.clone(), 3), "{way}");
        assert_eq!(bed.kubectl("get configmaps -l kube-rearm.io/orphans -o name", "").ok(), "");
        bed.rearm("adopt --all").ok();
        all.iter().for_each(|one| drop(bed.wait(one, |found| condition(found, "Inherited").is_null())));
    }
    // With no right to read CRDs, an ordinary deletion still cleans up.
    bed.delete("Network/c");
    bed.wait("Network/c", Value::is_null);
    assert_eq!(bed.networks().len(), 2);
    server("down");
}

/// Story 49.
#[test]
fn a_drill_in_a_second_cluster_writes_nothing_and_shows_what_it_would() {
    let (production, (mut drill, server)) = (Bed::new(), Bed::on_own_server("drill"));
    drill.namespace.clone_from(&production.namespace);
    drill.kubectl(&format!("create namespace {}", drill.namespace), "").ok();
    let _production = production.start("neutron", &[]);
    production.apply("Network/n", json!({"mtu": 1400}));
    let (id, backup) = (production.id("Network/n"), production.get("Network/n"));
    production.apply("Network/n", json!({"mtu": 1300}));
    production.id("Network/n");

    let (url, tricks) = drill.front(|_| {});
    drill.restore("Network/n", &backup, true);
    let _drill = drill.start("neutron", &[("NEUTRON_URL", &url)]);
    drill.awaits("Network/n", "Inherited");
    assert_has!(
        drill.rearm("plan").ok(),
        format!("update network {id}"),
        "mtu 1300 -> 1400",
        "rearm adopt network/n"
    );
    assert_has!(drill.rearm("approve network/n").refused(1), "has inherited its resource");

    production.delete("Network/n");
    production.wait("Network/n", Value::is_null);
    drill.annotate("Network/n", "retry", "1");
    assert_has!(drill.awaits("Network/n", "ResourceMissing")["message"], id);
    let sent = tricks.lock();
    assert_eq!((sent.creates, sent.updates, production.networks().len()), (0, 0, 0));
    server("down");
}

/// Story 50. Neutron cannot restore a network under its id, so the restored one has only its identity.
#[test]
fn a_network_that_is_deleted_by_hand_is_stalled_with_its_id_and_recovers_when_it_is_restored() {
    let bed = Bed::new();
    let operator = bed.start("neutron", &[("REARM_RESYNC_PERIOD", "2s")]);
    bed.apply("Network/n", json!({}));
    let (lost, backup) = (bed.id("Network/n"), bed.networks().remove(0));
    bed.neutron("DELETE", &format!("networks/{lost}"), Value::Null);
    let found = bed.wait("Network/n", |found| condition(found, "Stalled")["reason"] == "ResourceMissing");
    assert_has!(crate::deploy::health(&found), "Degraded", lost);
    assert_has!(
        bed.probe(&operator, "metrics").1,
        "rearm_awaiting_approval{kind=\"Network\",reason=\"ResourceMissing\"} 1"
    );
    assert_eq!(bed.networks().len(), 0);

    let restored = bed.make("network", json!({"name": "n", "description": backup["description"]}));
    assert_eq!((bed.id("Network/n"), bed.network_ids()), (restored.clone(), vec![restored]));
}

/// Story 51.
#[test]
fn a_mass_deletion_waits_across_a_lost_disk_and_is_approved_for_one_and_undone_for_the_rest() {
    let bed = Bed::new();
    let start = || bed.start("neutron", &[("REARM_DELETION_GUARD_AGE", "1ms")]);
    let operator = start();
    let all = Vec::from_iter((0..8).map(|number| format!("Network/n{number}")));
    all.iter().for_each(|one| bed.apply(one, json!({})));
    let ids = Vec::from_iter(all.iter().map(|one| bed.id(one)));
    // The API server counts an object's age in whole seconds.
    let made: kube_rearm::jiff::Timestamp =
        bed.get(&all[7])["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
    until(String::new, || kube_rearm::jiff::Timestamp::now() > made + SECOND);

    bed.kubectl("delete networks --all --wait=false", "").ok();
    drop(operator);
    std::fs::remove_dir_all(bed.store()).unwrap();
    let operator = start();
    all.iter().for_each(|one| drop(bed.awaits(one, "MassDeletion")));
    assert_has!(crate::deploy::health(&bed.get(&all[0])), "Suspended: many objects");
    assert_has!(bed.rearm("why network/n0").ok(), "delete network", "kubectl rearm abandon network/n0 -n");
    assert_has!(bed.rearm("list").ok(), "Awaiting approval: MassDeletion");

    for answer in ["", "n\n", "yes please\n"] {
        let asked = bed.rearm_with_input("approve --all", answer);
        assert_eq!(asked.code, 1);
        assert_has!(asked.err, ids[7], "resources of 8 objects", "nothing was approved");
    }
    assert_has!(bed.rearm("approve --all --dry-run").ok(), "would be approved", ids[0], ids[7]);
    assert!(all.iter().all(|one| bed.get(one)["metadata"]["annotations"]["kube-rearm.io/approve"].is_null()));
    assert_has!(bed.rearm("approve network/n0").ok(), format!("delete network {}", ids[0]));
    bed.wait(&all[0], Value::is_null);

    assert_has!(bed.rearm("abandon networks --all").ok(), ids[1], "kube-rearm.io/identity: ");
    all.iter().for_each(|one| drop(bed.wait(one, Value::is_null)));
    let served = bed.fetch(&format!("{}/api/v1/orphans", operator.url("REARM_LISTEN"))).1;
    assert_eq!((served.matches("abandoned").count(), bed.orphan_count()), (7, 7));
    all[1..].iter().for_each(|one| bed.apply(one, json!({})));
    assert_eq!(Vec::from_iter(all[1..].iter().map(|one| bed.id(one))), ids[1..]);
    assert_eq!((bed.networks().len(), bed.orphan_count()), (7, 0));

    // Adopted, they are guarded again. Several deletions are approved by an answer, or by a flag.
    bed.rearm("adopt --all").ok();
    all[1..].iter().for_each(|one| drop(bed.wait(one, |found| condition(found, "Inherited").is_null())));
    bed.kubectl("delete networks --all --wait=false", "").ok();
    all[1..].iter().for_each(|one| drop(bed.awaits(one, "MassDeletion")));
    bed.rearm_with_input("approve networks n1 n2", " Y\r\n").ok();
    until(String::new, || bed.networks().len() == 5);
    bed.rearm("approve --all --yes").ok();
    until(String::new, || bed.networks().is_empty());
}

/// Story 52.
#[test]
fn an_mtu_that_leaves_the_spec_is_said_to_stay_until_someone_accepts_that() {
    let bed = Bed::new();
    let _operator = bed.start("neutron", &[]);
    bed.apply("Network/n", json!({"mtu": 1300}));
    bed.id("Network/n");
    bed.apply("Network/n", json!({}));
    assert_has!(bed.awaits("Network/n", "FieldRemoved")["message"], "mtu stays 1300");
    assert_eq!(condition(&bed.get("Network/n"), "Ready")["status"], "False");
    bed.rearm("approve network/n").ok();
    bed.id("Network/n");
    assert_eq!(bed.networks()[0]["mtu"], 1300);
}

#[test]
fn plan_needs_only_list_and_a_command_names_the_group_where_another_kind_has_the_name() {
    let (bed, server) = Bed::on_own_server("plan");
    let _operator = bed.start("neutron", &[("REARM_MANAGEMENT", " Approve ")]);
    bed.apply("Network/n", json!({}));
    bed.awaits("Network/n", "ApprovalRequired");
    let guest = bed.account();
    bed.grant("list", "networks");
    for what in ["", " networks", " network/n", " network N"] {
        let plan = || bed.rearm(&format!("plan{what} --kubeconfig {}", guest.display()));
        until(|| format!("{:?}", plan()), || plan().out.contains("create network (edit)"));
    }
    assert_has!(bed.rearm("why network/n").ok(), "kubectl rearm approve network/n -n");

    let mut other = json!(kube_rearm::crd::<crate::common::kinds::Network>());
    other["metadata"]["name"] = "networks.other.example.io".into();
    other["spec"]["group"] = "other.example.io".into();
    bed.install(other);
    let why = || bed.rearm("why network.neutron/n").out;
    until(why, || why().contains("kubectl rearm approve network.neutron.kube-rearm.io/n -n"));
    bed.rearm("approve network.neutron.kube-rearm.io/n").ok();
    bed.id("Network/n");
    server("down");
}
