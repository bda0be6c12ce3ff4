//! `attempt.apply`.

use k8s_openapi::api::apps::v1::Deployment;
use kube_rearm::Attempt;

use crate::{cloud::*, managed::Outside};

fn child<K: serde::de::DeserializeOwned>(mut json: Value) -> K {
    json["metadata"]["name"] = "child".into();
    serde_json::from_value(json).unwrap()
}

fn page(size: u32) -> ConfigMap {
    child(json!({"data": serde_json::Map::from_iter((0..size).map(|n| (n.to_string(), "x".into())))}))
}

async fn body(world: &World, thing: &Thing, attempt: &Attempt) -> Outcome {
    if attempt.lifecycle().is_deleting() {
        return Ok(Progress::Ready);
    }
    world.call(|(): &mut ()| Ok(())).await?;
    let size = thing.spec.size;
    let page = attempt.apply(&page(size)).await?;
    let login =
        attempt.apply::<Secret>(&child(json!({"stringData": {"key": format!("hunter-{size}")}}))).await?;
    let web = attempt
        .apply::<Deployment>(&child(json!({"spec": {"replicas": 1, "selector": {}, "template": {}}})))
        .await?;
    attempt.set_status(seen(format!("{:?} {}", [page.changed, login.changed, web.changed], web.ready)));
    attempt.note("Said", &format!("the key is hunter-{size}"));
    Ok(Progress::Ready)
}

fn parent() -> Simulator {
    let mut sim = crate::scripted!(|world, thing, attempt| body(world, thing, attempt).await);
    // The end of a rollout would be one more reason to wake.
    sim.step(Step::StallWorkloads(true));
    sim
}

#[test]
fn it_writes_what_differs_says_so_and_does_not_wake_itself() {
    for delay in [0, 20] {
        let mut sim = parent();
        sim.advance(SECOND);
        let a = sim.add(thing("a").size(2));
        sim.step(Step::DelayWatches(SECOND * delay));
        assert_eq!(sim.status(&a)["seen"], "[true, true, true] false");
        let owner = &sim.get(&page(0)).unwrap().metadata.owner_references.unwrap()[0];
        assert_eq!(
            (Some(&owner.uid), owner.controller),
            (sim.get(&a).unwrap().metadata.uid.as_ref(), Some(true))
        );

        sim.add(thing("a").size(1));
        sim.advance(MINUTE);
        assert_eq!(sim.status(&a)["seen"], "[true, true, false] false");
        assert_eq!((sim.get(&page(0)).unwrap().data, sim.tries(&a)), (page(1).data, 2));
        sim.then(Step::LoseDisk);
        sim.advance(2 * HOUR);
        assert_eq!((sim.child_writes(), sim.tries(&a)), (5, 4));
        assert!(!sim.history(&a).contains("hunter"));
    }
}

#[test]
fn a_child_that_the_watch_is_slow_to_show_wakes_nobody() {
    let mut sim = parent();
    let a = sim.add(thing("a").size(1));
    sim.delete(&page(0));
    sim.step(Step::DelayWatches(20 * SECOND));
    sim.advance(MINUTE);
    assert_eq!((sim.get(&page(0)).is_some(), sim.tries(&a), sim.child_writes()), (true, 2, 4));
}

#[test]
fn a_child_is_watched_and_mended() {
    let mut sim = parent();
    let a = sim.add(thing("a").size(1));
    let mut edited = sim.get(&page(0)).unwrap();
    edited.data = Some([("0".into(), "edited".into()), ("theirs".into(), "kept".into())].into());
    sim.then(Step::Apply((&edited).into()));
    assert_eq!(json!(sim.get(&page(0)).unwrap().data), json!({"0": "x", "theirs": "kept"}));

    let mut web = json!(sim.list::<Deployment>()[0]);
    web["status"] = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    sim.then(Step::Apply((&child::<Deployment>(web)).into()));
    assert_eq!((&sim.status(&a)["seen"], sim.tries(&a)), (&json!("[false, false, false] true"), 3));
}

#[test]
fn what_is_not_its_own_is_left_alone_and_a_restored_owner_takes_its_children_back() {
    let mut sim = parent();
    sim.apply(&page(3));
    let a = sim.add(thing("a"));
    assert_has!(sim.trouble(&a), "ChildTaken", "ConfigMap default/child exists, and is not this object's");
    sim.then(Step::Delete((&page(0)).into()));
    let b = sim.add(thing("b"));
    assert_has!(sim.trouble(&b), "belongs to Thing a");
    sim.then(Step::Recreate((&a).into()));
    assert_eq!(
        sim.get(&page(0)).unwrap().metadata.owner_references.unwrap()[0].uid,
        sim.get(&a).unwrap().metadata.uid.unwrap()
    );
}

/// Velero drops owner references, and keeps annotations as they are.
#[test]
fn a_child_that_was_restored_into_another_namespace_is_taken_back_by_its_own_owner_only() {
    let mut sim = parent();
    sim.add(thing("a"));
    for (namespace, owner, is_taken_back) in [("one", "a", true), ("two", "b", false)] {
        let (mut restored, mut owner) = (page(0), thing(owner));
        restored.metadata.annotations = sim.get(&page(0)).unwrap().metadata.annotations;
        restored.metadata.namespace = Some(namespace.into());
        owner.metadata.namespace = Some(namespace.into());
        sim.apply(&restored);
        sim.add(owner);
        assert_eq!(sim.get(&restored).unwrap().metadata.owner_references.is_some(), is_taken_back);
    }
}

#[test]
fn deleting_a_parent_does_not_wake_it_into_making_its_children_again() {
    let mut sim = parent();
    let a = sim.add(thing("a"));
    // Its child's deletion is seen at once, and its own later.
    sim.delete(&page(0));
    sim.step(Step::DelayWatches(20 * SECOND));
    sim.delete(&a);
    sim.advance(MINUTE);
    assert_eq!((sim.exists(&a), sim.get(&page(0))), (false, None));
}

#[test]
fn a_child_in_another_namespace_or_with_no_name_is_refused() {
    let mut sim = crate::scripted!(|_, thing, attempt| {
        let mut child = page(0);
        match thing.name() {
            "far" => child.metadata.namespace = Some("other".into()),
            _ => child.metadata.name = None,
        }
        attempt.apply(&child).await.map(|_| Progress::Ready)
    });
    for (name, why) in [("far", "cannot be owned from namespace default"), ("nameless", "has no name")] {
        let one = sim.add(thing(name));
        assert_has!(sim.trouble(&one), "Invalid BadChild", why);
    }
}
