//! Restores, moves and copies.

use kube_rearm::Reconciler;

use super::*;

fn seeded(name: &str, seed: &str) -> Thing {
    let mut thing = thing(name);
    thing.metadata.annotations = Some([(annotations::IDENTITY.into(), seed.into())].into());
    thing
}

#[test]
fn the_seed_is_the_first_uid_and_is_put_back_with_no_attempt() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    let uid = sim.get(&a).unwrap().metadata.uid;
    for restart in [Step::Advance(SECOND), Step::LoseDisk] {
        assert_eq!(sim.annotation(&a, annotations::IDENTITY), uid);
        sim.step(Step::Replace((&a).into()));
        sim.then(restart);
    }
    assert_eq!(
        (sim.annotation(&a, annotations::IDENTITY), sim.has_finalizer(&a), sim.tries(&a)),
        (uid, true, 1)
    );
}

#[test]
fn another_seed_is_never_overwritten_and_stalls_the_object() {
    let mut sim = managed::<TAG>();
    let a = sim.add(seeded("a", "pinned"));
    sim.ready_within(MINUTE, &a);
    sim.tell(&a, annotations::IDENTITY, " Pinned ");
    assert_eq!(sim.state(&a), State::Ready);
    sim.tell(&a, annotations::IDENTITY, "other");
    sim.then(Step::LoseDisk);
    assert_has!(sim.condition(&a, "Stalled"), "IdentityChanged", "set it to \\\"pinned\\\"");
    assert_eq!(sim.annotation(&a, annotations::IDENTITY).unwrap(), "other");
    sim.annotate(&a, annotations::IDENTITY, None);
    sim.ready_within(SECOND, &a);
    sim.remove(&a);
    assert_eq!((sim.sent("create"), sim.ids().len()), (1, 0));
}

/// Story 36.
#[test]
fn a_restored_object_finds_its_own_and_changes_or_deletes_it_only_once_confirmed() {
    for restore in [Step::Recreate, Step::Move] {
        let mut sim = managed::<TAG>();
        let a = sim.add(thing("a"));
        sim.then(restore((&a).into()));
        assert_eq!((sim.state(&a), sim.sent("create")), (State::Ready, 1));
        assert_has!(sim.condition(&a, "Inherited"), "id-1", "kubectl rearm adopt thing/a -n default");
        sim.add(thing("a").size(1));
        assert_has!(sim.condition(&a, "AwaitingApproval"), "Inherited", "size 0 -> 1");
        assert_eq!(sim.model().contents()[0]["size"], 0);

        sim.remove(&a);
        sim.tell(&a, annotations::ADOPT, "id-2");
        sim.step(Step::LoseDisk);
        sim.advance(5 * HOUR);
        assert_has!(sim.condition(&a, "AwaitingApproval"), "Inherited", "delete thing id-1");
        assert_eq!(sim.ids().len(), 1);
        sim.tell(&a, annotations::ADOPT, " ID-1 ");
        sim.advance(10 * SECOND);
        assert_eq!((sim.exists(&a), sim.ids().len()), (false, 0));
        sim.check_promises().unwrap();
    }
}

#[test]
fn a_backup_of_a_confirmed_object_is_not_confirmed() {
    for restore in [Step::Recreate, Step::Move] {
        let mut sim = managed::<TAG>();
        let a = sim.add(thing("a"));
        sim.then(restore((&a).into()));
        sim.then(Step::Confirm((&a).into()));
        assert_eq!(sim.condition(&a, "Inherited"), Value::Null);
        sim.then(restore((&a).into()));
        assert_eq!((sim.state(&a), sim.annotation(&a, annotations::ADOPT).is_some()), (State::Ready, true));
        sim.remove(&a);
        assert_eq!(sim.ids().len(), 1);
        sim.then(Step::Confirm((&a).into()));
        assert_eq!((sim.exists(&a), sim.ids().len()), (false, 0));
    }
}

#[test]
fn an_heir_that_makes_the_resource_anew_still_may_not_delete_it() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    sim.then(Step::Move((&a).into()));
    sim.advance(5 * MINUTE);
    sim.model().tamper("id-1", Value::Null);
    sim.then(Step::Retry((&a).into()));
    sim.advance(30 * SECOND);
    sim.then(Step::Approve((&a).into()));
    sim.remove(&a);
    assert_eq!((sim.exists(&a), sim.ids()), (true, vec!["id-2".to_owned()]));
}

#[test]
fn a_copy_makes_its_own_whatever_it_carries() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    sim.tell(&a, annotations::ADOPT, "id-1");
    sim.step(Step::Copy((&a).into(), "b".into()));
    sim.ready_within(MINUTE, &thing("b"));
    assert_eq!(
        (&sim.status(&thing("b"))["seen"], sim.condition(&thing("b"), "Inherited")),
        (&json!("id-2"), Value::Null)
    );
    sim.remove(&thing("b"));
    assert_eq!(sim.ids(), ["id-1"]);
}

#[test]
fn the_earlier_holder_stops_once_another_is_confirmed_and_can_take_it_back() {
    let mut sim = managed::<TAG>();
    let (a, b) = (sim.add(thing("a")), sim.add(thing("b")));
    for (one, id) in [(&a, "id-1"), (&b, "id-2")] {
        sim.model().tamper(id, json!({"holder": "another-cluster", "size": 5}));
        sim.then(Step::Retry(one.into()));
        assert_has!(sim.trouble(one), "HeldElsewhere");
    }
    sim.remove(&a);
    assert_eq!((sim.exists(&a), sim.ids().len(), sim.sent("update")), (false, 2, 0));
    sim.tell(&b, annotations::ADOPT, "id-2");
    assert_eq!((sim.state(&b), &sim.model().contents()[1]["size"]), (State::Ready, &json!(0)));
    sim.check_promises().unwrap();
}

#[test]
fn a_move_with_no_status_in_a_cloud_with_no_search_asks() {
    let mut sim = Simulator::new(0, adopting::<NOTHING>);
    let a = sim.add(thing("a"));
    // As in another cluster, where no store knows that the earlier object has left an orphan.
    sim.step(Step::Move((&a).into()));
    sim.then(Step::LoseDisk);
    assert_has!(sim.trouble(&a), "OutcomeUnknown");
    sim.tell(&a, annotations::ADOPT, "id-1");
    assert_eq!((sim.state(&a), sim.sent("create")), (State::Ready, 1));
}

#[test]
fn a_seed_that_is_made_up_gives_no_leave_to_adopt() {
    let mut sim = managed::<NOTHING>();
    sim.model().tamper("x", json!({"size": 7, "zone": ""}));
    let (before, a) = (sim.model().contents(), sim.add(seeded("a", "made-up")));
    assert_has!(sim.trouble(&a), "an operator that allows adoption");
    sim.tell(&a, annotations::ADOPT, "x");
    assert_has!(sim.trouble(&a), "AdoptionNotAllowed");
    sim.advance(MINUTE);
    sim.remove(&a);
    assert_eq!((sim.exists(&a), sim.model().contents()), (false, before));
    assert_has!(format!("{:?}", sim.events(&a)), "MayBeLeft", "no search can find it");
}

#[test]
fn a_backup_whose_id_has_gone_asks_where_there_is_no_search() {
    let mut sim = managed::<NOTHING>();
    let a = sim.add(thing("a"));
    sim.model().tamper("id-1", Value::Null);
    sim.then(Step::Recreate((&a).into()));
    sim.advance(HOUR);
    assert_has!(sim.trouble(&a), "OutcomeUnknown");
    assert_eq!(sim.sent("create"), 1);
}

#[test]
fn a_restored_object_that_makes_what_the_earlier_one_could_not_may_not_delete_it() {
    let mut sim = managed::<TAG>();
    sim.fault(Fault::After(1, Box::new(Fault::Fail(Failure::invalid("no")))));
    let a = sim.add(thing("a"));
    sim.step(Step::Recreate((&a).into()));
    sim.then(Step::Retry((&a).into()));
    sim.ready_within(MINUTE, &a);
    assert_has!(sim.condition(&a, "Inherited"), "id-1");
}

#[test]
fn a_namesake_that_has_taken_its_resources_place_is_not_its_own() {
    let mut sim = managed::<NAME>();
    let a = sim.add(thing("a"));
    sim.model().tamper("a", Value::Null);
    sim.model().tamper("a", json!({"size": 7, "zone": ""}));
    let before = sim.model().contents();
    sim.advance(2 * HOUR);
    assert_has!(sim.trouble(&a), "NotOwned");
    sim.remove(&a);
    assert_eq!((sim.exists(&a), sim.model().contents()), (false, before));
}

#[test]
fn a_resource_that_has_lost_its_tag_is_found_by_id_and_tagged_again() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    let before = sim.model().contents();
    sim.model().tamper("id-1", json!({"identity": null}));
    sim.then(Step::Retry((&a).into()));
    assert_eq!(sim.model().contents(), before);
}

#[test]
fn an_orphan_is_reported_with_its_identity() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    sim.step(Step::Replace((&a).into()));
    sim.remove(&a);
    assert_has!(sim.metrics(), "rearm_orphans_total{kind=\"Thing\"} 1");
    assert_eq!(sim.ids().len(), 1);
}

struct Wrapper(Managed<Things<TAG>>);

#[async_trait]
impl Reconciler for Wrapper {
    type Resource = Thing;

    async fn reconcile(&self, thing: &Thing, attempt: &kube_rearm::Attempt) -> Outcome {
        self.0.reconcile(thing, attempt).await
    }
}

#[test]
fn with_no_identity_the_layer_does_nothing() {
    let mut sim =
        Simulator::new(0, |world| Operator::new().manage(Wrapper(Managed::new(Things(world.clone())))));
    let a = sim.add(seeded("a", "given"));
    assert_has!(sim.trouble(&a), "must pass on `configure`");
    assert_eq!(sim.world().calls().len(), 0);
}

#[test]
fn a_plain_reconciler_with_a_cleanup_has_an_identity_and_waits_for_its_users_and_one_with_none_does_not() {
    struct NoCleanup;
    #[async_trait]
    impl kube_rearm::Reconciler for NoCleanup {
        type Resource = Thing;

        async fn reconcile(&self, thing: &Thing, attempt: &kube_rearm::Attempt) -> Outcome {
            assert_eq!(attempt.identity(), None);
            thing.require_all(attempt).await.map(|_| Progress::Ready)
        }
    }
    let without = Simulator::new(0, |_| Operator::new().manage(NoCleanup));
    for (mut sim, has_cleanup) in [(simulate(|operator| operator), true), (without, false)] {
        sim.apply(&secret("login", "one:password"));
        let (base, mut a) = (sim.add(thing("base")), thing("a").needs("base"));
        a.spec.secret = Some("login".into());
        let a = sim.add(a);
        let uid = sim.get(&a).unwrap().metadata.uid;
        assert_eq!(sim.annotation(&a, annotations::IDENTITY), uid.filter(|_| has_cleanup));
        assert_eq!(sim.status(&a)["lifecycle"]["remembered"].is_object(), has_cleanup);
        assert_eq!(sim.get(&secret("login", "")).unwrap().metadata.finalizers, None);
        sim.remove(&base);
        assert_eq!((sim.exists(&base), sim.state(&a) == State::Ready), (has_cleanup, has_cleanup));
    }
}

#[test]
fn a_plain_reconciler_with_a_cleanup_has_the_same_identity_after_a_restore() {
    let mut sim = crate::scripted!(|world, _, attempt| {
        world.cloud(|seen: &mut Vec<Option<String>>| seen.push(attempt.identity()));
        Ok(Progress::Ready)
    });
    let a = sim.add(thing("a"));
    sim.then(Step::Move((&a).into()));
    let seen = sim.world().cloud(|seen: &mut Vec<Option<String>>| seen.clone());
    assert!(seen.len() == 2 && seen[0].is_some() && seen[0] == seen[1], "{seen:?}");
}

#[test]
fn an_object_that_etcd_brings_back_finds_what_its_successor_made_though_one_read_is_empty() {
    fn before_its_create(sim: &mut Simulator) {
        sim.apply(&thing("a").needs("b"));
        sim.then(Step::Snapshot);
        sim.then(Step::Recreate((&thing("a")).into()));
        sim.apply(&thing("a"));
    }
    let pasts: [fn(&mut Simulator); 3] = [
        before_its_create,
        // Only the orphan's record then tells of the successor.
        |sim| {
            before_its_create(sim);
            sim.step(Step::LoseDisk);
        },
        |sim| {
            let a = sim.add(seeded("a", "from-git"));
            sim.ready_within(MINUTE, &a);
            sim.step(Step::Snapshot);
            sim.remove(&a);
            sim.apply(&a);
        },
    ];
    for (number, past) in pasts.into_iter().enumerate() {
        let mut sim = configured::<TAG>(Managed::disposable);
        past(&mut sim);
        sim.advance(10 * MINUTE);
        let made = sim.ids();
        assert_eq!(made.len(), 1, "past {number}");

        sim.step(Step::Restore);
        sim.fault(Fault::EmptyReads(20 * SECOND));
        sim.apply(&thing("a"));
        sim.advance(10 * MINUTE);
        assert_eq!(sim.ids(), made, "past {number}");
        assert_eq!(sim.lifecycle(&thing("a")).outside_id(), Some(&*made[0]), "past {number}");
    }
}

#[test]
fn with_no_search_an_object_that_etcd_brings_back_asks_about_its_successors_orphan() {
    let mut sim = managed::<NOTHING>();
    let a = sim.add(thing("a").needs("b"));
    sim.step(Step::Snapshot);
    sim.then(Step::Recreate((&a).into()));
    sim.add(thing("a"));
    let question = sim.trouble(&a);
    let answer = &question[question.rfind("nothing:").unwrap()..][..16];
    sim.tell(&a, annotations::ADOPT, answer);
    assert_eq!(sim.ids(), ["id-1"]);

    sim.step(Step::Restore);
    sim.apply(&thing("a"));
    sim.advance(10 * MINUTE);
    assert_eq!(sim.ids(), ["id-1"]);
    assert_has!(sim.trouble(&a), "OutcomeUnknown");
}

#[test]
fn a_cleanup_that_etcd_brings_back_believes_no_single_empty_read() {
    let mut sim = configured::<TAG>(Managed::disposable);
    let a = sim.add(seeded("a", "from-git"));
    sim.ready_within(MINUTE, &a);
    sim.delete(&a);
    sim.then(Step::Snapshot);
    sim.add(a.clone());
    sim.ready_within(MINUTE, &a);
    assert_eq!(sim.ids(), ["id-2"]);

    sim.step(Step::Restore);
    sim.fault(Fault::EmptyReads(20 * SECOND));
    sim.advance(10 * MINUTE);
    assert_eq!((sim.exists(&a), sim.ids().len()), (false, 0));
}

#[test]
fn a_restored_object_is_not_let_go_because_the_cloud_refuses_its_first_read() {
    for class in [Class::Auth, Class::Dependency] {
        let mut sim = managed::<TAG>();
        let a = sim.add(thing("a"));
        sim.fault(Fault::Outage(Failure::new(class, "not now"), MINUTE));
        sim.then(Step::Move((&a).into()));
        sim.remove(&a);
        assert!(sim.exists(&a), "{class}");
        assert_has!(sim.trouble(&a), "not now");

        sim.advance(10 * MINUTE);
        assert_eq!(sim.lifecycle(&a).inherited_id(), Some("id-1"), "{class}");
    }
}
