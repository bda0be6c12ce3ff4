//! Children, fields of other objects and foreign kinds, where the API server's own rules decide.

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Service},
    scheduling::v1::PriorityClass,
};
use kube::ResourceExt;
use kube_rearm::{Attempt, Foreign, Reconciler, WatchFilter, async_trait};

use crate::bed::*;

fn object<K: serde::de::DeserializeOwned>(json: Value) -> K {
    serde_json::from_value(json).unwrap()
}

/// Runs the operator with no rights but those that its own roles give it.
fn operate_with_its_roles(bed: &Bed, operator: Operator) {
    let name = &bed.namespace;
    for mut manifest in operator.rbac(name) {
        if let Some(subjects) = manifest.get_mut("subjects") {
            subjects[0]["namespace"] = json!(name);
        }
        bed.kubectl("apply -f -", &manifest.to_string()).ok();
    }
    let kubeconfig = bed.kubeconfig_with(Some((name, name)), None);
    bed.operate(operator.client(connect(&bed.runtime, &kubeconfig)));
}

/// A ConfigMap for each of its `needs`, one more in `default`, and a PriorityClass.
struct Sites;

#[async_trait]
impl Reconciler for Sites {
    type Resource = Thing;

    async fn reconcile(&self, thing: &Thing, attempt: &Attempt) -> Outcome {
        let own = thing.namespace().unwrap();
        for name in &thing.spec.needs {
            attempt.apply::<ConfigMap>(&object(json!({"metadata": {"name": name}}))).await?;
        }
        attempt
            .apply::<ConfigMap>(&object(json!({"metadata": {"name": own, "namespace": "default"}})))
            .await?;
        attempt.apply::<PriorityClass>(&object(json!({"metadata": {"name": own}, "value": 7}))).await?;
        Ok(Progress::Ready)
    }
}

#[test]
fn children_are_pruned_and_those_beyond_an_owner_reference_go_with_their_owner() {
    let bed = Bed::new();
    let options = KindOptions::new()
        .prune_children()
        .children_anywhere()
        .applies::<ConfigMap>()
        .applies::<PriorityClass>();
    operate_with_its_roles(&bed, bed.operator().manage_with(Sites, options));
    let children = [
        "ConfigMap/one".into(),
        "ConfigMap/two".into(),
        format!("/api/v1/namespaces/default/configmaps/{}", bed.namespace),
        format!("/apis/scheduling.k8s.io/v1/priorityclasses/{}", bed.namespace),
    ];
    let exist = || children.each_ref().map(|child: &String| !bed.get(child).is_null());
    for (needs, wanted) in [(json!(["one", "two"]), [true; 4]), (json!(["two"]), [false, true, true, true])] {
        bed.apply("Thing/a", json!({"needs": needs}));
        bed.reaches("Thing/a", "Ready");
        assert_eq!(exist(), wanted);
    }
    bed.delete("Thing/a");
    bed.wait("Thing/a", Value::is_null);
    // No garbage collector runs here, so the one with an owner reference stays.
    assert_eq!(exist(), [false, true, false, false]);
}

#[test]
fn fields_join_a_list_of_someone_elses_and_leave_it_again() {
    let bed = Bed::new();
    let sidecar = script!((), |(), thing, attempt| {
        let env = json!([{"name": thing.name().to_uppercase(), "value": "1"}]);
        let mut fields =
            json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "env": env}]}}}});
        if thing.spec.size > 0 {
            fields["spec"]["replicas"] = json!(thing.spec.size);
        }
        if !attempt.lifecycle().is_deleting() {
            attempt.apply_fields::<Deployment>("web", fields).await?;
        }
        Ok(Progress::Ready)
    });
    operate_with_its_roles(
        &bed,
        bed.operator().manage_with(sidecar, KindOptions::new().patches::<Deployment>()),
    );
    let labels = json!({"app": "web"});
    let container = json!({"name": "web", "image": "web", "env": [{"name": "THEIRS", "value": "1"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    bed.apply(
        "Deployment/web",
        json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template}),
    );
    let names = || {
        let env = bed.get("Deployment/web")["spec"]["template"]["spec"]["containers"][0]["env"].take();
        Vec::from_iter(env.as_array().unwrap().iter().map(|one| one["name"].as_str().unwrap().to_owned()))
    };
    for one in ["Thing/a", "Thing/b"] {
        bed.apply(one, json!({}));
        bed.reaches(one, "Ready");
    }
    assert_eq!(names(), ["THEIRS", "A", "B"]);
    bed.apply("Thing/b", json!({"size": 5}));
    assert_has!(
        bed.reaches("Thing/b", "RetryBackoff")["rootCause"],
        "Conflict",
        r#"conflict with \"test\""#,
        ".spec.replicas"
    );

    for one in ["Thing/a", "Thing/b"] {
        bed.delete(one);
        bed.wait(one, Value::is_null);
    }
    assert_eq!(
        (names(), &bed.get("Deployment/web")["spec"]["replicas"]),
        (vec!["THEIRS".to_owned()], &json!(2))
    );
}

/// Keeps a Service's first port in a ConfigMap of this name, with how many labels the ConfigMap `big` has.
struct Ports(&'static str);

#[async_trait]
impl Reconciler for Ports {
    type Resource = Foreign<Service>;

    async fn reconcile(&self, service: &Foreign<Service>, attempt: &Attempt) -> Outcome {
        let port = json!(service)["spec"]["ports"][0]["port"].to_string();
        let labels =
            attempt.read_metadata::<Deployment>("big").await?.and_then(|big| big.labels).unwrap_or_default();
        let data = json!({"port": port, "labels": labels.len().to_string()});
        attempt.apply::<ConfigMap>(&object(json!({"metadata": {"name": self.0}, "data": data}))).await?;
        attempt.warn("Seen", self.0);
        Ok(Progress::Ready)
    }

    async fn cleanup(&self, _: &Foreign<Service>, attempt: &Attempt) -> Outcome {
        let has_gone = attempt.delete::<ConfigMap>(self.0).await?;
        Ok(if has_gone { Progress::Ready } else { Progress::in_progress("Going", "", SECOND) })
    }
}

#[test]
fn two_reconcilers_follow_one_service_and_read_a_kind_by_its_metadata() {
    let bed = Bed::new();
    let options = |name| KindOptions::new().named(name).applies::<ConfigMap>().reads::<Deployment>();
    let operator = bed.operator().watch_filter::<Deployment>(WatchFilter::default().metadata_only());
    operate_with_its_roles(
        &bed,
        operator.manage_with(Ports("one"), options("one")).manage_with(Ports("two"), options("two")),
    );
    let service = format!("/api/v1/namespaces/{}/services/web", bed.namespace);
    let both_have = |data: Value| {
        ["ConfigMap/one", "ConfigMap/two"].map(|map| bed.wait(map, |found| found["data"] == data))
    };

    bed.kubectl("create service clusterip web --tcp=80 --clusterip=None", "").ok();
    let [one, _] = both_have(json!({"port": "80", "labels": "0"}));
    let uid = bed.get(&service)["metadata"]["uid"].take();
    assert_eq!(one["metadata"]["ownerReferences"][0]["uid"], uid);
    bed.patch(&service, json!({"spec": {"ports": [{"port": 81}]}}));
    both_have(json!({"port": "81", "labels": "0"}));
    bed.kubectl("create deployment big --image=big", "").ok();
    both_have(json!({"port": "81", "labels": "1"}));
    bed.kubectl("label deployment big more=yes", "").ok();
    both_have(json!({"port": "81", "labels": "2"}));
    let events = format!(
        "get events --field-selector type=Warning,involvedObject.uid={} -o name",
        uid.as_str().unwrap()
    );
    until(|| events.clone(), || bed.kubectl(&events, "").ok().lines().count() == 2);

    bed.delete(&service);
    bed.wait(&service, Value::is_null);
    both_have(Value::Null);
}
