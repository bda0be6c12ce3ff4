//! A real cluster goes backwards, under the Neutron example.

use crate::bed::*;

impl Bed {
    /// The object as a plain manifest has it.
    pub fn manifest(&self, object: &str) -> Value {
        let found = self.get(object);
        json!({"apiVersion": found["apiVersion"], "kind": found["kind"], "metadata": {"name": found["metadata"]["name"]}, "spec": found["spec"]})
    }
}

#[test]
fn after_a_restore_of_etcd_neutron_follows_the_restored_specs_once_approved_and_a_second_deletion_cleans_up()
{
    let (bed, server) = Bed::on_own_server("restore");
    // With no Lease to lose, one engine sees both sides of the restore.
    for lease in ["off", ""] {
        let operator = bed.start("neutron", &[("REARM_LEASE", lease), ("REARM_RESYNC_PERIOD", "never")]);
        let [deleted, edited, later] =
            ["deleted", "edited", "later"].map(|name| format!("Network/{name}{lease}"));
        bed.apply(&deleted, json!({}));
        bed.apply(&edited, json!({"mtu": 1400}));
        let (gone, kept) = (bed.id(&deleted), bed.id(&edited));
        server("snapshot");
        bed.delete(&deleted);
        bed.wait(&deleted, Value::is_null);
        bed.apply(&edited, json!({"mtu": 1300}));
        bed.apply(&later, json!({}));
        let (_, orphan) = (bed.id(&edited), bed.id(&later));

        server("restore");
        until(String::new, || bed.kubectl("get networks", "").code == 0);
        [&deleted, &edited].into_iter().for_each(|one| drop(bed.awaits(one, "Rollback")));
        assert!(bed.networks().iter().any(|one| one["id"] == kept && one["mtu"] == 1300));
        bed.rearm("approve --all").ok();
        bed.wait(&deleted, |found| found["status"]["id"] != gone);
        let again = bed.id(&deleted);
        until(|| operator.log(), || bed.networks().iter().any(|one| one["id"] == kept && one["mtu"] == 1400));
        assert!(bed.network_ids().contains(&again) && bed.network_ids().contains(&orphan));
        assert_has!(bed.history(&edited), "its generation went down");
        assert_has!(operator.logs("may be an orphan"), "Its identity was");

        bed.delete(&deleted);
        bed.wait(&deleted, Value::is_null);
        assert!(!bed.network_ids().contains(&again));
    }
    server("down");
}

#[test]
fn a_finalizer_that_kubectl_replace_drops_is_back_with_no_attempt() {
    let bed = Bed::new();
    let operator = bed.start("neutron", &[("REARM_RESYNC_PERIOD", "never")]);
    bed.apply("Network/n", json!({}));
    bed.id("Network/n");
    let replaced = bed.kubectl("replace -o json -f -", &bed.manifest("Network/n").to_string()).json();
    assert_eq!(replaced["metadata"]["finalizers"], Value::Null);
    bed.wait("Network/n", |found| found["metadata"]["finalizers"] == json!(["kube-rearm.io/cleanup"]));
    assert_has!(bed.probe(&operator, "metrics").1, "rearm_attempts_total{kind=\"Network\"} 1\n");
    bed.delete("Network/n");
    bed.wait("Network/n", Value::is_null);
    assert_eq!(bed.networks().len(), 0);
}

#[test]
fn an_object_restored_under_a_new_uid_with_its_old_status_is_attempted_and_gets_its_finalizer() {
    let bed = Bed::new();
    let start = || bed.start("neutron", &[("REARM_RESYNC_PERIOD", "never")]);
    let operator = start();
    bed.apply("Network/n", json!({}));
    let (old_id, manifest, backup) = (bed.id("Network/n"), bed.manifest("Network/n"), bed.get("Network/n"));
    bed.delete("Network/n");
    bed.wait("Network/n", Value::is_null);
    drop(operator);

    bed.kubectl("create -f -", &manifest.to_string()).ok();
    bed.patch("Network/n/status", json!({"status": backup["status"]}));
    let why = bed.rearm("why network/n --exit-code");
    assert!(why.code == 3 && why.out.contains("written for another object"), "{why:?}");
    let operator = start();
    assert_has!(bed.awaits("Network/n", "ResourceMissing")["message"], old_id);
    bed.rearm("approve network/n").ok();
    let found = bed.wait("Network/n", |found| found["status"]["id"] != old_id);
    assert_eq!(
        (vec![bed.id("Network/n")], &found["metadata"]["finalizers"]),
        (bed.network_ids(), &json!(["kube-rearm.io/cleanup"]))
    );

    // A backup tool can also write the status after the operator has made the object Ready.
    bed.patch("Network/n/status", json!({"status": backup["status"]}));
    bed.wait("Network/n", |again| again["status"]["id"] == found["status"]["id"]);
    assert_has!(bed.probe(&operator, "metrics").1, "rearm_contradictions_total{kind=\"Network\"} 2");
}
