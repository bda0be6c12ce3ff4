//! Kinds whose status is someone else's, two reconcilers on one kind, and the smaller calls of an attempt.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Namespace, Service};
use kube::ResourceExt;
use kube_rearm::{Attempt, ConditionStatus, Foreign, Reconciler, Selection, WatchFilter, async_trait};

use crate::{cloud::*, managed::Outside};

/// Keeps the port and the address of each Service in the cloud, and notes each cleanup there.
struct Names(World);

#[async_trait]
impl Reconciler for Names {
    type Resource = Foreign<Service>;

    async fn reconcile(&self, service: &Foreign<Service>, _: &Attempt) -> Outcome {
        let json = json!(service);
        let record = format!(
            "{}:{}",
            json["status"]["loadBalancer"]["ingress"][0]["ip"], json["spec"]["ports"][0]["port"]
        );
        self.0.cloud(|records: &mut Vec<String>| records.push(record));
        Ok(Progress::Ready)
    }

    async fn cleanup(&self, _: &Foreign<Service>, _: &Attempt) -> Outcome {
        self.0.cloud(|records: &mut Vec<String>| records.push("removed".into()));
        Ok(Progress::Ready)
    }
}

fn service(port: u16, status: Value) -> Service {
    serde_json::from_value(
        json!({"metadata": {"name": "web"}, "spec": {"ports": [{"port": port}]}, "status": status}),
    )
    .unwrap()
}

#[test]
fn a_service_is_reconciled_for_each_change_of_its_spec_or_status_and_only_a_finalizer_is_written_to_it() {
    let mut sim = Simulator::new(0, |world| {
        Operator::new().manage_with(Names(world.clone()), KindOptions::new().named("dns"))
    });
    let balanced = json!({"loadBalancer": {"ingress": [{"ip": "10.0.0.1"}]}});
    for version in [service(80, Value::Null), service(81, Value::Null), service(81, balanced.clone())] {
        sim.then(Step::Apply((&version).into()));
    }
    sim.then(Step::Crash);
    let stored = sim.get(&service(0, Value::Null)).unwrap();
    assert_eq!((json!(stored.status), sim.status_writes()), (balanced, 0));
    assert_eq!(
        (stored.finalizers(), stored.annotations().len()),
        (&["kube-rearm.io/cleanup-dns".to_owned()][..], 0)
    );
    sim.then(Step::Delete((&stored).into()));
    let records = sim.world().cloud(|records: &mut Vec<String>| records.clone());
    assert_eq!(records, ["null:80", "null:81", "\"10.0.0.1\":81", "removed"]);
    assert!(sim.get(&stored).is_none());
}

#[test]
#[should_panic(expected = "Service is foreign, so its reconciler needs `KindOptions::named`")]
fn a_foreign_kind_with_no_name_does_not_start() {
    Simulator::new(0, |world| Operator::new().manage(Names(world.clone())));
}

struct Quotas;

#[async_trait]
impl Reconciler for Quotas {
    type Resource = Foreign<Namespace>;

    async fn reconcile(&self, namespace: &Foreign<Namespace>, attempt: &Attempt) -> Outcome {
        let mut child = config_map("quota", "1");
        child.metadata.namespace = Some(namespace.name_any());
        attempt.apply(&child).await.map(|_| Progress::Ready)
    }
}

#[test]
fn a_namespace_owns_its_children_and_is_ready_for_others_by_its_own_status() {
    let mut sim = Simulator::new(0, |world| {
        let needs_it = script!(world, |_, _, attempt| attempt
            .require::<Namespace>("shop")
            .await
            .map(|_| Progress::Ready));
        Operator::new().manage_with(Quotas, KindOptions::new().named("quotas")).manage(needs_it)
    });
    let shop: Namespace =
        serde_json::from_value(json!({"metadata": {"name": "shop"}, "status": {"phase": "Active"}})).unwrap();
    sim.apply(&shop);
    let a = sim.add(thing("a"));
    let owner = sim.list::<ConfigMap>()[0].owner_references()[0].uid.clone();
    assert_eq!((Some(owner), sim.state(&a)), (sim.get(&shop).unwrap().uid(), State::Ready));
}

#[test]
fn two_reconcilers_on_one_kind_fail_and_clean_up_apart() {
    let mut sim = Simulator::new(0, |world| {
        let backups = script!(world, |world, _, attempt| {
            let is_cleanup = attempt.lifecycle().is_deleting();
            world.cloud(|(is_mended, cleanups): &mut (bool, u32)| {
                *cleanups += u32::from(is_cleanup && *is_mended);
                is_mended.then_some(Progress::Ready).ok_or_else(quota)
            })
        });
        Operator::new().manage(things(world)).manage_with(backups, KindOptions::new().named("backups"))
    });
    let a = sim.add(thing("a"));
    sim.advance(10 * MINUTE);
    assert_eq!((sim.status(&a)["lifecycle"]["state"].as_str(), sim.made()), (Some("Ready"), 1));
    assert_has!(sim.warnings(&a).join(" "), "Quota");
    let uid = sim.get(&a).unwrap().uid().unwrap();
    let errors = |uid: &str| sim.query().errors(uid, &Default::default()).unwrap().unwrap().episodes.len();
    assert_eq!((errors(&uid), errors(&format!("{uid}.backups"))), (0, 1));

    sim.then(Step::LoseDisk);
    sim.remove(&a);
    sim.advance(MINUTE);
    assert_eq!(
        (sim.made(), sim.get(&a).unwrap().finalizers()),
        (0, &["kube-rearm.io/cleanup-backups".to_owned()][..])
    );
    sim.world().cloud(|(is_mended, _): &mut (bool, u32)| *is_mended = true);
    sim.advance(10 * MINUTE);
    assert_eq!((sim.exists(&a), sim.world().cloud(|(_, cleanups): &mut (bool, u32)| *cleanups)), (false, 1));
}

#[test]
fn a_condition_may_be_false_or_unknown_and_an_event_a_warning() {
    let mut sim = crate::scripted!(|_, _, attempt| {
        attempt.set_condition_status("Backed", ConditionStatus::False, "NoBucket", "there is none");
        attempt.set_condition_status("Reachable", ConditionStatus::Unknown, "NotAsked", "");
        attempt.warn("Deprecated", "size will go");
        Ok(Progress::Ready)
    });
    let a = sim.add(thing("a"));
    let statuses = ["Backed", "Reachable", "Ready"].map(|kind| sim.condition(&a, kind)["status"].clone());
    assert_eq!(
        (statuses, sim.warnings(&a)),
        (["False", "Unknown", "True"].map(Value::from), vec!["Deprecated".into()])
    );
}

#[test]
fn a_kind_that_is_watched_by_metadata_is_read_only_so() {
    let mut sim = Simulator::new(0, |world| {
        let reader = script!(world, |_, thing, attempt| {
            if thing.name() == "whole" {
                attempt.read::<ConfigMap>("one").await?;
            }
            let one = attempt.read_metadata::<ConfigMap>("one").await?.and_then(|one| one.labels);
            let all = attempt.list_metadata::<ConfigMap>(Selection::all()).await?;
            attempt.set_status(seen(format!("{one:?} {}", all.len())));
            Ok(Progress::Ready)
        });
        Operator::new().watch_filter::<ConfigMap>(WatchFilter::default().metadata_only()).manage(reader)
    });
    let a = sim.add(thing("a"));
    let whole = sim.add(thing("whole"));
    sim.then(Step::Apply((&config_map("one", "1")).into()));
    assert_eq!(sim.status(&a)["seen"], r#"Some({"app": "x"}) 1"#);
    assert_has!(sim.trouble(&whole), "BadReference", "ConfigMap is watched by metadata only");
}

#[test]
fn a_value_is_made_once_in_an_attempt_and_dropped_at_its_end() {
    let mut sim = crate::scripted!(|world, _, attempt| {
        let connect = async || Ok::<_, Failure>(world.cloud(|pool: &mut Arc<()>| pool.clone()));
        let refused = attempt.once(async { Err::<Arc<()>, _>(quota()) }).await;
        let (one, other) = futures::join!(attempt.once(connect()), attempt.once(connect()));
        let number = attempt.once(async { Ok::<_, Failure>(7) }).await?;
        attempt.set_status(seen(format!("{} {} {number}", refused.is_err(), Arc::ptr_eq(&one?, &other?))));
        Ok(Progress::Ready)
    });
    let a = sim.add(thing("a"));
    assert_eq!(sim.status(&a)["seen"], "true true 7");
    assert_eq!(sim.world().cloud(|pool: &mut Arc<()>| Arc::strong_count(pool)), 1);
}

#[test]
fn a_secrets_user_and_host_stay_in_messages_and_its_password_does_not() {
    let mut sim = crate::scripted!(|_, _, attempt| {
        attempt.require::<Secret>("login").await?;
        Err(Failure::invalid("postgres at db.example refused hunter22"))
    });
    let text = |text: &str| k8s_openapi::ByteString(text.into());
    let data =
        json!({"username": text("postgres"), "host": text("db.example"), "password": text("hunter22")});
    sim.apply(
        &serde_json::from_value::<Secret>(json!({"metadata": {"name": "login"}, "data": data})).unwrap(),
    );
    let a = sim.add(thing("a"));
    assert_has!(sim.trouble(&a), "postgres at db.example refused [redacted]");
}

#[test]
fn a_plain_reconciler_generates_a_value_once_and_reports_its_loss() {
    let mut sim = crate::scripted!(|world, _, attempt| {
        if !attempt.lifecycle().is_deleting() {
            let key = attempt.generated_secret("key", "token", kube_rearm::random_password).await?;
            world.cloud(|used: &mut std::collections::BTreeSet<String>| used.insert(key));
        }
        Ok(Progress::Ready)
    });
    let used =
        |sim: &Simulator| sim.world().cloud(|used: &mut std::collections::BTreeSet<String>| used.clone());
    let a = sim.add(thing("a"));
    sim.then(Step::LoseDisk);
    sim.advance(2 * HOUR);
    let stored = sim.get(&secret("key", "")).unwrap();
    assert_eq!(
        Vec::from_iter(used(&sim)),
        [String::from_utf8(stored.data.clone().unwrap()["token"].0.clone()).unwrap()]
    );
    let b = sim.add(thing("b"));
    assert_has!(sim.trouble(&b), "ChildTaken");
    sim.remove(&b);

    sim.then(Step::Delete((&stored).into()));
    assert_has!(sim.trouble(&a), "SecretLost", "Secret default/key has no key \"token\"");
    sim.then(Step::Apply((&secret("key", "their own")).into()));
    assert_eq!((sim.state(&a), used(&sim).len()), (State::Ready, 2));
    sim.remove(&a);
    assert_eq!((sim.exists(&a), sim.list::<Secret>().len()), (false, 1));
}
