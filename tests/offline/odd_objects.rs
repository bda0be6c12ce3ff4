//! One bad object, namespace or connection stops nothing else.

use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, GroupVersionKind};
use kube_rearm::{Selection, Verb};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{cloud::*, managed::*};

fn in_two_namespaces(options: fn() -> KindOptions<Thing>) -> Simulator {
    let mut sim = Simulator::new(0, move |world| {
        Operator::new().namespaces(["default", "other"]).manage_with(things(world), options())
    });
    sim.step(Step::ForbidNamespace("other".into(), true));
    sim.step(Step::Crash);
    sim
}

/// Story 54.
#[test]
fn a_forbidden_namespace_holds_no_deletion_in_another() {
    let mut sim = in_two_namespaces(|| KindOptions::new().owns::<ConfigMap>());
    let [deleted, abandoned] = ["deleted", "abandoned"].map(|name| sim.add(thing(name)));
    sim.step(Step::Abandon((&abandoned).into()));
    [&deleted, &abandoned].into_iter().for_each(|one| sim.remove(one));
    assert_eq!(sim.list::<Thing>().len(), 0);
}

#[test]
fn a_deletion_that_may_have_users_in_a_forbidden_namespace_names_that_watch_and_goes_once_it_is_allowed() {
    let mut sim = in_two_namespaces(|| KindOptions::new().wait_for_users_anywhere());
    let a = sim.add(thing("a"));
    sim.remove(&a);
    assert_has!(sim.condition(&a, "Ready"), "InUse", "until the operator can list Thing other/");
    sim.then(Step::ForbidNamespace("other".into(), false));
    assert!(!sim.exists(&a));
}

/// Story 55.
#[test]
fn a_list_leaves_out_what_does_not_decode_says_so_and_deletes_nothing_meanwhile() {
    let mut sim = crate::scripted!(|world, thing, attempt| {
        if thing.name() != "reader" {
            return Ok(Progress::Ready);
        }
        let listed = attempt.list::<Thing>(Selection::all().label("role", "member")).await?;
        let left_out = Vec::from_iter(attempt.left_out().iter().map(ToString::to_string));
        attempt.set_status(seen(format!("{} {left_out:?}", listed.len())));
        if listed.len() < thing.spec.size as usize {
            attempt
                .action(Verb::Delete, "member")
                .send(world.call(|sent: &mut bool| Ok(std::mem::replace(sent, true))))
                .await?;
        }
        Ok(Progress::Ready)
    });
    let [good, bad] = ["good", "bad"].map(|name| {
        let mut member = thing(name);
        member.metadata.labels = Some([("role".into(), "member".into())].into());
        sim.add(member)
    });
    let reader = sim.add(thing("reader"));
    sim.then(Step::Spoil((&bad).into(), true));
    assert_eq!(
        [&good, &bad, &reader].map(|one| sim.state(one)),
        [State::Ready, State::TerminalFailed, State::Ready]
    );
    assert_has!(sim.trouble(&bad), "Undecodable");
    assert_eq!(sim.status(&reader)["seen"], r#"1 ["Thing default/bad"]"#);

    sim.add(thing("reader").size(2));
    assert_has!(sim.trouble(&reader), "PartialList", "Thing default/bad");
    sim.then(Step::Spoil((&bad).into(), false));
    assert_eq!((sim.state(&bad), &sim.status(&reader)["seen"]), (State::Ready, &json!("2 []")));
    assert!(!sim.world().cloud(|sent: &mut bool| *sent));
}

#[test]
fn what_happens_while_a_watch_is_silent_is_heard_afterwards() {
    let mut sim = managed::<TAG>();
    sim.advance(SECOND);
    sim.step(Step::SilenceWatches);
    sim.apply(&thing("a"));
    assert!(sim.ready_within(MINUTE, &thing("a")) > 30 * SECOND);
}

/// Story 60.
#[test]
fn a_deletion_goes_at_the_next_start_if_its_user_was_removed_by_force_meanwhile() {
    for start in [Step::Crash, Step::LoseDisk, Step::Failover] {
        let mut sim = managed::<TAG>();
        let (base, user) = (sim.add(thing("base")), sim.add(thing("user").needs("base")));
        sim.remove(&base);
        sim.stop();
        sim.step(Step::Replace((&user).into()));
        sim.delete(&user);
        sim.then(start);
        assert!(!sim.exists(&base));
    }
}

#[test]
fn a_deleted_object_that_was_never_ready_is_not_served_to_the_user_of_an_earlier_one_of_its_name() {
    let mut sim = simulate(|operator| operator);
    let (base, user) = (sim.add(thing("base")), sim.add(thing("user").needs("base")));
    sim.step(Step::Replace((&base).into()));
    sim.remove(&base);
    sim.fail("base", quota());
    sim.add(thing("base"));
    sim.remove(&base);
    sim.then(Step::Retry((&user).into()));
    assert_eq!((sim.exists(&base), sim.state(&user)), (true, State::AwaitingDependency));
}

fn resource(group: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
}

/// Its scope is the group and the kind of the object `it`, which it requires.
fn requiring() -> Simulator {
    crate::scripted!(|_, thing, attempt| {
        let (group, kind) = thing.spec.scope.split_once(' ').unwrap();
        let found = attempt.require_dynamic(&resource(group, kind), "it").await?;
        attempt.set_status(seen(&found.data["status"]["podIP"]));
        Ok(Progress::Ready)
    })
}

#[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "trust.cert-manager.io",
    version = "v1",
    kind = "Bundle",
    namespaced,
    status = "Value",
    schema = "disabled"
)]
struct BundleSpec {}

#[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "other.example.io", version = "v1", kind = "Thing", root = "Namesake", namespaced)]
#[kube(status = "Value", schema = "disabled")]
struct NamesakeSpec {}

fn require<K>(sim: &mut Simulator, name: &str, status: Value) -> Thing
where
    K: kube::Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned,
{
    let object = json!({"metadata": {"name": "it"}, "spec": {"containers": []}, "status": status});
    sim.apply(&serde_json::from_value::<K>(object).unwrap());
    let (group, kind) = (K::group(&()), K::kind(&()));
    let mut reader = thing(name);
    reader.spec.scope = format!("{group} {kind}");
    sim.add(reader)
}

#[test]
fn a_bundle_of_trust_managers_is_ready_once_it_is_synced() {
    let mut sim = requiring();
    for (synced, state) in [("False", State::AwaitingDependency), ("True", State::Ready)] {
        let status = json!({"conditions": [{"type": "Synced", "status": synced}]});
        let reader = require::<Bundle>(&mut sim, "a", status);
        assert_eq!(sim.state(&reader), state);
    }
}

#[test]
fn a_pod_with_a_generation_still_wakes_its_reader_with_a_new_address() {
    let mut sim = requiring();
    for address in ["10.0.0.1", "10.0.0.2"] {
        let status = json!({"podIP": address, "conditions": [{"type": "Ready", "status": "True"}]});
        let reader = require::<Pod>(&mut sim, "a", status);
        assert_has!(sim.status(&reader)["seen"], address);
    }
}

#[test]
fn two_kinds_of_one_name_in_two_groups_make_no_cycle() {
    let mut sim = requiring();
    let status = json!({"conditions": [{"type": "Ready", "status": "False"}]});
    let reader = require::<Namesake>(&mut sim, "it", status);
    assert_eq!(sim.condition(&reader, "Ready")["reason"], "DependencyNotReady");
    let mut behind = thing("behind");
    behind.spec.scope = "test.kube-rearm.io Thing".into();
    let behind = sim.add(behind);
    assert_eq!(sim.condition(&behind, "Ready")["reason"], "DependencyNotReady");
}
