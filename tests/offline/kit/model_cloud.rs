//! How the model cloud and the fake cluster behave.

use kube::ResourceExt;
use kube_rearm::{Operation, testing::Cloud};

use crate::{cloud::*, managed::Outside};

/// Runs `$body` as the one attempt of an object, on a cloud with these traits.
macro_rules! within {
    (|$cloud:ident| $body:expr) => {{
        let mut sim = crate::scripted!(|world, _, _| {
            let $cloud = Cloud::of(world);
            $body;
            Ok(Progress::Ready)
        });
        let a = sim.add(thing("a"));
        sim.advance(MINUTE);
        assert_eq!((sim.state(&a), sim.tries(&a)), (State::Ready, 1), "{}", sim.history(&a));
    }};
}

fn refusal<T: std::fmt::Debug>(answer: Result<T, Failure>) -> (Class, String) {
    let failure = answer.unwrap_err();
    (failure.class(), failure.code().unwrap_or_default().into())
}

#[test]
fn it_chooses_ids_or_keeps_names_unique_within_a_kind() {
    within!(|cloud| {
        assert_eq!(cloud.create(json!({})).await?["id"], "id-1");
        cloud.create(json!({"id": "x"})).await?;
        assert_eq!(
            refusal(cloud.create(json!({"id": "x"})).await),
            (Class::Conflict, "AlreadyExists".into())
        );
        cloud.kind("other").create(json!({"id": "x"})).await?;
        assert_eq!(cloud.list().await?, [json!({"id": "id-1"}), json!({"id": "x"})]);
        assert_eq!(refusal(cloud.delete("y").await).1, "NotFound");
        assert_eq!(refusal(cloud.create(json!([])).await).0, Class::Invalid);
    });
}

#[test]
fn a_read_lags_and_a_poll_follows_an_operation() {
    within!(|cloud| {
        let cloud = cloud.lag_reads(5 * SECOND).operations_take(10 * SECOND);
        cloud.create(json!({"id": "x"})).await?;
        assert_eq!(cloud.get("x").await?, None);
        assert_eq!(refusal(cloud.delete("x").await), (Class::Transient, "OperationInProgress".into()));
        tokio::time::sleep(5 * SECOND).await;
        assert!(matches!(cloud.poll("x").await?, Operation::Running { .. }));
        tokio::time::sleep(5 * SECOND).await;
        assert!(matches!(cloud.poll("x").await?, Operation::Succeeded));
        assert_eq!(cloud.get("x").await?.unwrap()["busy"], "creating");
        assert_eq!(cloud.contents(), [json!({"id": "x"})]);
    });
}

#[test]
fn it_holds_a_quota_fixed_fields_and_what_is_in_use() {
    within!(|cloud| {
        let nets = cloud.kind("net").quota(1).fixed("zone").in_use_while(|net| net["locked"] == true);
        let ports = cloud.kind("port").refers_by("net");
        nets.create(json!({"id": "n", "zone": 1})).await?;
        assert_eq!(refusal(nets.create(json!({})).await), (Class::Quota, "QuotaExceeded".into()));
        assert_eq!(refusal(nets.update("n", json!({"zone": 2})).await).0, Class::Invalid);
        assert_eq!(refusal(ports.create(json!({"net": "m"})).await).1, "NotFound");
        ports.create(json!({"id": "p", "net": "n"})).await?;
        assert_eq!(refusal(nets.delete("n").await).1, "InUse");
        ports.delete("p").await?;
        nets.tamper("n", json!({"locked": true}));
        assert_eq!(refusal(nets.delete("n").await).1, "InUse");
        nets.update("n", json!({"locked": null})).await?;
        nets.delete("n").await?;
    });
}

#[test]
fn an_object_may_have_as_many_as_the_kind_allows_and_what_is_shared_is_nobodys() {
    let broken = |traits: fn(Cloud) -> Cloud| {
        let mut sim = crate::scripted!(|world, _, _| {
            Cloud::of(world).create(json!({})).await?;
            Cloud::of(world).create(json!({})).await.map(|_| Progress::Ready)
        });
        traits(Cloud::of(sim.world()));
        let a = sim.add(thing("a"));
        (sim.check_promises().err().map(|violation| violation.rule), sim.resources(&a).len())
    };
    assert_eq!(broken(|cloud| cloud), (Some("no duplicate".into()), 2));
    assert_eq!(broken(|cloud| cloud.per_object(2)), (None, 2));
    assert_eq!(broken(Cloud::shared), (None, 0));
}

#[test]
fn garbage_is_collected_once_its_last_owner_has_gone() {
    let mut sim = simulate(|operator| operator);
    let (a, b) = (sim.add(thing("a")), sim.add(thing("b")));
    let owner =
        |sim: &Simulator, one: &Thing| kube::Resource::owner_ref(&sim.get(one).unwrap(), &()).unwrap();
    let (mut child, mut grandchild) = (thing("child"), config_map("grandchild", ""));
    *child.owner_references_mut() = vec![owner(&sim, &a), owner(&sim, &b)];
    let child = sim.add(child);
    grandchild.owner_references_mut().push(owner(&sim, &child));
    sim.apply(&grandchild);
    sim.remove(&a);
    assert_eq!((sim.state(&child), sim.made()), (State::Ready, 2));
    sim.remove(&b);
    assert_eq!((sim.exists(&child), sim.get(&grandchild), sim.made()), (false, None, 0));
}
