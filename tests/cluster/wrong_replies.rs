//! Replies that mislead, a slow create and two installations, on a real API server and real Neutron.

use std::time::Instant;

use crate::bed::*;

/// Story 44.
#[test]
fn a_create_that_a_mesh_forwards_and_answers_with_503_leaves_one_network_or_none() {
    let bed = Bed::new();
    let (url, tricks) =
        bed.front(|tricks| (tricks.mesh_fails_creates, tricks.create_takes) = (true, 5 * SECOND));
    let _operator = bed.start("neutron", &[("NEUTRON_URL", &url)]);
    for object in ["Network/kept", "Network/deleted"] {
        bed.apply(object, json!({}));
        bed.wait(object, |found| found["status"]["lifecycle"]["outside"]["stage"]["inDoubt"].is_string());
    }
    bed.delete("Network/deleted");
    let id = bed.id("Network/kept");
    bed.wait("Network/deleted", Value::is_null);
    until(String::new, || tricks.lock().creates_landed == 2);
    assert_eq!((bed.network_ids(), tricks.lock().creates), (vec![id], 2));
}

/// Story 44.
#[test]
fn a_create_that_takes_40_seconds_and_outlasts_its_operator_leaves_one_network_or_none() {
    let bed = Bed::new();
    let (url, tricks) = bed.front(|tricks| tricks.create_takes = 40 * SECOND);
    let operator = bed.start("neutron", &[("NEUTRON_URL", &url)]);
    bed.apply("Network/kept", json!({}));
    bed.apply("Network/deleted", json!({}));
    until(|| operator.log(), || tricks.lock().creates == 2);
    drop(operator);
    bed.delete("Network/deleted");
    let _operator = bed.start("neutron", &[("NEUTRON_URL", &url)]);
    until(String::new, || tricks.lock().creates_landed == 2);
    let id = bed.id("Network/kept");
    bed.wait("Network/deleted", Value::is_null);
    assert_eq!((bed.network_ids(), tricks.lock().creates), (vec![id], 2));
}

/// Story 45.
#[test]
fn three_seconds_of_empty_lists_cause_no_second_network_and_no_leak() {
    let bed = Bed::new();
    let (url, tricks) = bed.front(|_| {});
    let _operator = bed.start("neutron", &[("NEUTRON_URL", &url)]);
    bed.apply("Network/checked", json!({}));
    bed.apply("Network/deleted", json!({}));
    let id = bed.id("Network/checked");
    bed.id("Network/deleted");
    // Until the read lag has passed since a create, no read that misses it is believed anyway.
    let made = Instant::now();
    until(String::new, || made.elapsed() > 15 * SECOND);

    tricks.lock().empty_lists = Some(3 * SECOND);
    bed.annotate("Network/checked", "retry", "1");
    bed.delete("Network/deleted");
    let missing =
        bed.wait("Network/checked", |found| found["status"]["lifecycle"]["outside"]["state"] == "Missing");
    assert_eq!(condition(&missing, "Ready")["status"], "True");
    bed.wait("Network/deleted", Value::is_null);
    bed.wait("Network/checked", |found| found["status"]["lifecycle"]["outside"]["state"] == "Present");
    assert_eq!((bed.network_ids(), tricks.lock().creates), (vec![id], 2));
}

/// Story 46.
#[test]
fn two_installations_that_share_no_lease_make_ten_networks_for_ten_objects() {
    let bed = Bed::new();
    let (url, tricks) = bed.front(|tricks| tricks.create_takes = SECOND / 2);
    let other = bed.folder.path().join("other");
    let settings = [("NEUTRON_URL", &*url), ("REARM_LEASE", "off"), ("REARM_STORE", other.to_str().unwrap())];
    let operators = [bed.start("neutron", &settings[..2]), bed.start("neutron", &settings)];
    for operator in &operators {
        until(|| operator.log(), || bed.probe(operator, "readyz").0 == 200);
    }
    let all = Vec::from_iter((0..10).map(|number| format!("Network/n{number}")));
    all.iter().for_each(|one| bed.apply(one, json!({})));
    let (mut ids, mut made) = (Vec::from_iter(all.iter().map(|one| bed.id(one))), bed.network_ids());
    ids.sort();
    made.sort();
    assert_eq!((made, tricks.lock().creates), (ids, 10));
    until(String::new, || {
        operators.iter().any(|one| one.log().contains("a second operator manages this too"))
    });
}

/// Story 47.
#[test]
fn history_and_the_page_have_the_create_the_update_and_the_delete_and_no_internal_record() {
    let bed = Bed::new();
    let operator = bed.start("neutron", &[]);
    bed.apply("Network/n", json!({"mtu": 1400}));
    let (id, uid) = (bed.id("Network/n"), bed.get("Network/n")["metadata"]["uid"].take());
    assert_eq!(bed.life("Network/n")["outside"]["id"], id);
    bed.apply("Network/n", json!({"mtu": 1300}));
    bed.reaches("Network/n", "Ready");
    bed.delete("Network/n");
    bed.wait("Network/n", Value::is_null);

    let history = bed.history("network/n");
    assert_has!(
        history,
        format!("done: create network {id} (edit)"),
        format!("done: update network {id} (edit): mtu 1400 -> 1300"),
        format!("done: delete network {id} (deletion)"),
    );
    let (_, page) = bed.fetch(&format!("{}/?uid={}", operator.url("REARM_LISTEN"), uid.as_str().unwrap()));
    assert_has!(page, format!("update network {id}"), "mtu <code>1400</code> → <code>1300</code>");
    assert!(
        ![history, page]
            .iter()
            .any(|text| text.contains("remembered") || text.contains("kube-rearm.io/managed"))
    );
}

#[test]
fn a_network_whose_secret_is_misspelt_says_so_and_can_be_deleted() {
    let bed = Bed::new();
    let binding = "--clusterrole=neutron-operator-secrets --serviceaccount=neutron-operator:neutron-operator";
    bed.kubectl(&format!("create rolebinding secrets {binding}"), "").ok();
    bed.apply("Network/n", json!({"credentialsRef": "logn"}));
    bed.annotate("Network/n", "identity", "from-git");
    let _operator =
        bed.start("neutron", &[("NEUTRON_URL", &bed.front(|tricks| tricks.needs_token = true).0)]);
    assert_has!(bed.reaches("Network/n", "AwaitingDependency")["note"], "logn does not exist");
    bed.delete("Network/n");
    bed.wait("Network/n", Value::is_null);
}
