//! The managed layer on a real API server and real Neutron.

use std::process::{Command, Stdio};

use k8s_openapi::api::apps::v1::Deployment;
use kube_rearm::{
    async_trait,
    managed::{Comparison, Created, External, Finds, Managed, Managing, Seen},
};

use crate::{
    bed::*,
    common::client::{Call, Http, Neutron},
    process::Process,
};

impl Bed {
    /// Makes it anew from a backup, as in another cluster.
    pub fn restore(&self, object: &str, backup: &Value, with_status: bool) {
        let metadata = json!({"name": object.split_once('/').unwrap().1, "annotations": backup["metadata"]["annotations"]});
        let mut manifest = backup.clone();
        manifest["metadata"] = metadata;
        self.kubectl("create -f -", &manifest.to_string()).ok();
        if with_status {
            self.patch(&format!("{object}/status"), json!({"status": backup["status"]}));
        }
    }

    /// With no cleanup.
    fn force_out(&self, object: &str) {
        self.delete(object);
        self.patch(object, json!({"metadata": {"finalizers": null}}));
    }

    /// Waits for a latest failure with this code, and gives its message.
    #[track_caller]
    fn fails_with(&self, object: &str, code: &str) -> String {
        let found = self.wait(object, |found| found["status"]["lifecycle"]["latestFailure"]["code"] == code);
        found["status"]["lifecycle"]["latestFailure"]["message"].as_str().unwrap().into()
    }

    fn event(&self, reason: &str) -> Value {
        let is_it = |event: &&Value| event["reason"] == reason;
        let list =
            self.wait("Event/", |list| list["items"].as_array().unwrap().iter().any(|one| is_it(&one)));
        list["items"].as_array().unwrap().iter().find(is_it).unwrap().clone()
    }

    fn remove(&self, object: &str) {
        self.delete(object);
        self.wait(object, Value::is_null);
    }

    /// A RoleBinding would go with the namespace.
    fn allow_secrets(&self) {
        let role =
            "--clusterrole=neutron-operator-secrets --serviceaccount=neutron-operator:neutron-operator";
        self.kubectl(&format!("create clusterrolebinding {} {role}", self.namespace), "").ok();
    }
}

#[test]
fn a_restored_object_finds_its_own_and_deletes_it_once_confirmed_and_a_copy_makes_another() {
    let (bed, all) = (Bed::new(), ["Network/whole", "Network/bare"]);
    let operator = bed.start("neutron", &[]);
    all.iter().for_each(|one| bed.apply(one, json!({})));
    let (ids, backups) = (all.map(|one| bed.id(one)), all.map(|one| bed.get(one)));
    drop(operator);
    std::fs::remove_dir_all(bed.store()).unwrap();
    for (object, backup) in all.iter().zip(&backups) {
        bed.force_out(object);
        bed.restore(object, backup, *object == all[0]);
    }
    bed.restore("Network/copy", &backups[0], true);

    let _operator = bed.start("neutron", &[]);
    all.iter().for_each(|one| drop(bed.wait(one, |found| condition(found, "Inherited").is_object())));
    assert_eq!(all.map(|one| bed.id(one)), ids);
    bed.wait("Network/copy", |found| found["status"]["id"] != ids[0]);
    let copy = bed.id("Network/copy");
    bed.apply(all[1], json!({"mtu": 1300}));
    bed.awaits(all[1], "Inherited");
    assert!(bed.networks().iter().all(|network| network["mtu"] == 1500));
    bed.delete(all[0]);
    assert_has!(bed.awaits(all[0], "Inherited")["message"], ids[0], "kubectl rearm adopt network/whole");
    assert_eq!(bed.networks().len(), 3);

    assert_has!(bed.rearm("adopt --all").ok(), ids[0], ids[1]);
    bed.wait(all[0], Value::is_null);
    bed.wait(all[1], |found| condition(found, "Inherited").is_null());
    bed.wait(all[1], |found| found["status"]["mtu"] == 1300);
    assert_has!(bed.rearm("adopt --all").ok(), "Nothing here is inherited");
    bed.remove(all[1]);
    assert_eq!(bed.network_ids(), [copy]);
}

#[test]
fn a_network_waits_for_the_subnet_on_it_across_a_lost_disk() {
    let bed = Bed::new();
    let operator = bed.start("neutron", &[]);
    bed.apply("Network/n", json!({}));
    bed.apply("Subnet/s", json!({"networkRef": "n", "cidr": "10.0.0.0/24"}));
    bed.id("Subnet/s");
    drop(operator);
    std::fs::remove_dir_all(bed.store()).unwrap();
    bed.delete("Network/n");
    let _operator = bed.start("neutron", &[]);
    bed.wait("Network/n", |found| {
        condition(found, "Ready")["message"].to_string().contains("in use by Subnet")
    });
    bed.rearm("retry subnet/s --wait").ok();
    assert_eq!(bed.networks().len(), 1);
    bed.remove("Subnet/s");
    bed.wait("Network/n", Value::is_null);
    assert_eq!(bed.networks().len(), 0);
}

#[test]
fn a_namespace_that_is_deleted_while_the_operator_is_down_leaves_nothing_in_neutron() {
    let (bed, server) = Bed::on_own_server("namespace");
    let (url, _) = bed.front(|tricks| tricks.needs_token = true);
    let start = || bed.start("neutron", &[("NEUTRON_URL", &url), ("REARM_NAMESPACES", "")]);
    bed.allow_secrets();
    bed.apply("Port/p", json!({"credentialsRef": "login", "networkRef": "n"}));
    bed.apply("Subnet/s", json!({"credentialsRef": "login", "networkRef": "n", "cidr": "10.0.0.0/24"}));
    bed.apply("Network/n", json!({"credentialsRef": "login"}));
    bed.apply("Secret/login", json!({"token": bed.namespace}));
    let operator = start();
    bed.id("Port/p");
    assert_has!(bed.get("Port/p")["status"]["ipAddress"], "10.0.0.");
    drop(operator);

    let mut controllers = Command::new("kube-controller-manager");
    controllers.args(["--controllers=namespace", "--leader-elect=false", "--secure-port=0", "--kubeconfig"]);
    let _controllers = Process::spawn(controllers.arg(&bed.kubeconfig).stdout(Stdio::null()));
    bed.kubectl(&format!("delete namespace {} --wait=false", bed.namespace), "").ok();
    bed.wait("Secret/login", |found| found["metadata"]["deletionTimestamp"].is_string());
    let _operator = start();
    bed.wait("Secret/login", Value::is_null);
    assert_eq!(bed.networks().len(), 0);
    bed.wait(&format!("/api/v1/namespaces/{}", bed.namespace), Value::is_null);
    server("down");
}

#[test]
fn credentials_can_be_made_anew_and_those_of_another_project_are_a_failure_that_names_both() {
    let bed = Bed::new();
    let (url, tricks) = bed.front(|_| {});
    let binding = "--clusterrole=neutron-operator-secrets --serviceaccount=neutron-operator:neutron-operator";
    bed.kubectl(&format!("create rolebinding secrets {binding}"), "").ok();
    let _operator = bed.start("neutron", &[("NEUTRON_URL", &url)]);
    bed.apply("Secret/login", json!({"token": format!("token-{}", bed.namespace)}));
    bed.apply("Network/n", json!({"credentialsRef": "login"}));
    bed.id("Network/n");
    assert_has!(bed.get("Secret/login")["metadata"]["finalizers"], "kube-rearm.io/used-by-network-");
    bed.remove("Secret/login");
    bed.apply("Secret/login", json!({"token": "token-other"}));
    assert_has!(bed.fails_with("Network/n", "PlaceChanged"), "made in project", "signed in to other");
    bed.delete("Network/n");
    bed.wait("Network/n", |found| found["status"]["lifecycle"]["deleting"] == true);
    bed.reaches("Network/n", "TerminalFailed");
    assert_eq!((tricks.lock().creates, bed.networks().len()), (1, 1));
    bed.apply("Secret/login", json!({"token": format!("token-{}", bed.namespace)}));
    bed.wait("Network/n", Value::is_null);
    bed.wait("Secret/login", |found| found["metadata"]["finalizers"].is_null());
    assert_eq!(bed.networks().len(), 0);
}

#[test]
fn with_no_right_to_patch_secrets_it_says_so_once_and_goes_on() {
    let bed = Bed::new();
    bed.kubectl("create role secrets --verb=get,list,watch --resource=secrets", "").ok();
    let account = "--serviceaccount=neutron-operator:neutron-operator";
    bed.kubectl(&format!("create rolebinding secrets --role=secrets {account}"), "").ok();
    let operator = bed.start("neutron", &[("NEUTRON_URL", &bed.front(|_| {}).0)]);
    bed.apply("Secret/login", json!({"token": bed.namespace}));
    for object in ["Network/a", "Network/b"] {
        bed.apply(object, json!({"credentialsRef": "login"}));
        bed.id(object);
    }
    assert_has!(bed.event("SecretNotHeld")["message"], "Grant patch on secrets");
    bed.remove("Network/a");
    assert_eq!(operator.log().matches("is not held").count(), 1);
}

#[test]
fn drift_is_mended_and_told_and_an_update_that_is_ignored_names_the_field() {
    let bed = Bed::new();
    let (url, tricks) = bed.front(|_| {});
    let _operator = bed.start("neutron", &[("NEUTRON_URL", &url)]);
    bed.apply("Network/n", json!({"mtu": 1400}));
    let first = bed.id("Network/n");
    bed.neutron("PUT", &format!("networks/{first}"), json!({"network": {"mtu": 1300}}));
    bed.rearm("retry net/n --wait").ok();
    assert_eq!(bed.event("DriftMended")["message"], "mtu had drifted to 1300, and is 1400 again");
    assert_has!(bed.history("net/n"), "mtu had drifted to 1300");

    // A Subnet is disposable, and so is made again.
    bed.apply("Subnet/s", json!({"networkRef": "n", "cidr": "10.0.0.0/24"}));
    let subnet = bed.id("Subnet/s");
    bed.neutron("DELETE", &format!("subnets/{subnet}"), Value::Null);
    bed.annotate("Subnet/s", "retry", "deleted");
    bed.wait("Subnet/s", |found| found["status"]["id"] != subnet);
    assert_eq!(bed.networks()[0]["subnets"], json!([bed.id("Subnet/s")]));
    assert_has!(bed.history("subnet/s"), format!("{subnet} had been deleted outside"));

    tricks.lock().drops_mtu = true;
    bed.apply("Network/n", json!({"mtu": 1200}));
    assert_has!(bed.fails_with("Network/n", "UpdateIgnored"), "mtu is 1400, not 1200");
    assert_eq!((bed.life("Network/n")["state"].as_str(), tricks.lock().updates), (Some("RetryBackoff"), 2));
}

#[test]
fn a_lost_reply_a_lagging_read_and_a_failed_follow_up_each_leave_one_network() {
    for (loses_creates, fails_lagging_reads) in [(true, false), (false, false), (false, true)] {
        let bed = Bed::new();
        let (url, tricks) = bed.front(|tricks| {
            (tricks.loses_creates, tricks.fails_lagging_reads, tricks.lag) =
                (loses_creates, fails_lagging_reads, 2)
        });
        let _operator = bed.start("neutron", &[("NEUTRON_URL", &url)]);
        bed.apply("Network/n", json!({}));
        if fails_lagging_reads {
            let life = bed.reaches("Network/n", "RetryBackoff");
            assert_eq!(life["outside"]["id"], bed.network_ids()[0]);
            assert_has!(life["rootCause"]["message"], "the replica is down");
        }
        assert_eq!((vec![bed.id("Network/n")], tricks.lock().creates), (bed.network_ids(), 1));
    }
}

#[test]
fn what_carries_an_objects_uid_is_tagged_anew_and_cleaned_up_after_its_dependency_has_gone() {
    let bed = Bed::new();
    bed.apply("Network/n", json!({}));
    bed.apply("Subnet/s", json!({"networkRef": "n", "cidr": "10.0.0.0/24"}));
    let uid = bed.get("Network/n")["metadata"]["uid"].as_str().unwrap().to_owned();
    let id = bed.make("network", json!({"name": "n", "description": format!("kube-rearm:{uid}")}));
    let _operator = bed.start("neutron", &[]);
    bed.id("Subnet/s");
    assert_eq!(bed.network_ids(), [id]);
    assert!(!bed.networks()[0]["description"].to_string().contains(&uid));
    bed.annotate("Network/n", "deletion-policy", "abandon");
    bed.remove("Network/n");
    bed.reaches("Subnet/s", "AwaitingDependency");
    bed.remove("Subnet/s");
    assert_eq!(bed.networks()[0]["subnets"], json!([]));
}

/// Networks that are found by their name, or by nothing at all.
struct Plain<const BY_NAME: bool>(Http, String);

impl<const BY_NAME: bool> Plain<BY_NAME> {
    async fn first(&self, field: &str, value: &str) -> Result<Option<Value>, Failure> {
        let all = self.0.send("network", None, Call::Find(field, &[value.into()])).await?;
        Ok(all.as_array().unwrap().iter().find(|one| one["project_id"] == self.1).cloned())
    }
}

fn id(found: &Value) -> &str {
    found["id"].as_str().unwrap()
}

#[async_trait]
impl<const BY_NAME: bool> External for Plain<BY_NAME> {
    type Resource = Thing;
    type Found = Value;
    const FINDS: Finds = if BY_NAME { Finds::BySearch } else { Finds::ByIdOnly };

    async fn find(&self, thing: &Thing, _: &Managing<'_>) -> Result<Option<Value>, Failure> {
        if BY_NAME { self.first("name", thing.name()).await } else { Ok(None) }
    }

    async fn find_by_id(&self, _: &Thing, id: &str, _: &Managing<'_>) -> Result<Option<Value>, Failure> {
        self.first("id", id).await
    }

    fn describe(&self, found: &Value) -> Seen {
        Seen::new(id(found))
    }

    async fn compare(&self, thing: &Thing, found: &Value, _: &Managing<'_>) -> Result<Comparison, Failure> {
        Ok(Comparison::of(&json!({"mtu": thing.spec.size}), found))
    }

    async fn create(&self, thing: &Thing, _: &Managing<'_>) -> Result<Created, Failure> {
        let fields = json!({"name": thing.name(), "project_id": self.1, "mtu": thing.spec.size});
        Ok(Created::id(id(&self.0.send("network", None, Call::Create(fields)).await?)))
    }

    async fn update(&self, _: &Thing, found: &Value, attempt: &Managing<'_>) -> Result<(), Failure> {
        self.0.send("network", None, Call::Update(id(found), json!(attempt.changes()))).await.map(drop)
    }

    async fn delete(&self, _: &Thing, found: &Value, _: &Managing<'_>) -> Result<(), Failure> {
        self.0.send("network", None, Call::Delete(id(found))).await.map(drop)
    }
}

#[test]
fn with_nothing_to_search_by_a_create_with_no_answer_waits_for_a_person() {
    let bed = Bed::new();
    let (url, tricks) = bed.front(|tricks| tricks.loses_creates = true);
    bed.operate(
        bed.operator()
            .manage(Managed::new(Plain::<false>(Http::new(&url, None).unwrap(), bed.namespace.clone()))),
    );
    bed.apply("Thing/a", json!({"size": 1400}));
    assert_has!(bed.fails_with("Thing/a", "OutcomeUnknown"), "--id ID", "--id nothing:");
    bed.fail_again("Thing/a");
    bed.rearm(&format!("adopt thing/a --id {}", bed.network_ids()[0])).ok();
    bed.reaches("Thing/a", "Ready");
    bed.remove("Thing/a");
    assert_eq!((tricks.lock().creates, bed.networks().len()), (1, 0));
}

#[test]
fn a_namesake_is_observed_and_never_changed_or_deleted_until_someone_adopts_it() {
    let bed = Bed::new();
    let id = bed.make("network", json!({"name": "a", "mtu": 1300}));
    let verbs = Plain::<true>(Http::new(&setting("NEUTRON_URL"), None).unwrap(), bed.namespace.clone());
    bed.operate(bed.operator().manage(Managed::new(verbs).allow_adoption(true)));
    bed.apply("Thing/a", json!({"size": 1400}));
    assert_has!(bed.fails_with("Thing/a", "NotOwned"), id);
    bed.remove("Thing/a");
    bed.apply("Thing/a", json!({"size": 1400}));
    bed.annotate("Thing/a", "management", " Observe");
    bed.wait("Thing/a", |found| condition(found, "Observing")["message"] == "mtu is 1300, not 1400");
    assert_eq!(bed.networks()[0]["mtu"], 1300);
    bed.annotate("Thing/a", "management", "full");
    bed.annotate("Thing/a", "adopt", &id);
    until(String::new, || bed.networks()[0]["mtu"] == 1400);
    bed.remove("Thing/a");
    assert_eq!(bed.networks().len(), 0);
}

#[test]
fn a_child_is_written_only_when_it_differs_and_its_own_write_wakes_nothing() {
    let bed = Bed::new();
    let operator = bed.operator().manage(script!((), |_, thing, attempt| {
        let container = json!({"name": "web", "image": "web", "resources": {"limits": {"cpu": "1000m"}}});
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}});
        let spec = json!({"replicas": thing.spec.size, "selector": {"matchLabels": {"app": "web"}}, "template": template});
        let child: Deployment = serde_json::from_value(json!({"metadata": {"name": "web"}, "spec": spec}))?;
        attempt.set_status(seen(attempt.apply(&child).await?.changed));
        Ok(Progress::Ready)
    }));
    let (handle, mut registry) = (operator.handle(), prometheus_client::registry::Registry::default());
    handle.register_metrics(&mut registry);
    bed.operate(operator);
    bed.apply("Thing/a", json!({"size": 2}));
    bed.reaches("Thing/a", "Ready");
    let (owner, child) = (bed.get("Thing/a"), bed.get("Deployment/web"));
    assert_eq!(owner["status"]["seen"], "true");
    assert_eq!(child["metadata"]["ownerReferences"][0]["uid"], owner["metadata"]["uid"]);
    assert_eq!(child["metadata"]["managedFields"][0]["operation"], "Apply");
    bed.rearm("retry thing/a --wait").ok();
    assert_eq!(
        (bed.get("Thing/a")["status"]["seen"].as_str(), bed.get("Deployment/web")),
        (Some("false"), child)
    );

    bed.patch("Deployment/web", json!({"spec": {"replicas": 7}}));
    bed.wait("Thing/a", |found| found["status"]["seen"] == "true");
    assert_eq!(bed.get("Deployment/web")["spec"]["replicas"], 2);
    let mut metrics = String::new();
    prometheus_client::encoding::text::encode(&mut metrics, &registry).unwrap();
    assert_has!(metrics, "rearm_attempts_total{kind=\"Thing\"} 3\n");
}
