//! A recovery drill, a restore of etcd, and a resource that has gone.

use super::*;

/// Story 49.
#[test]
fn a_drill_writes_nothing_and_shows_what_it_would() {
    for mut sim in [managed::<TAG>(), disposable()] {
        let a = sim.add(thing("a").size(1));
        sim.step(Step::Snapshot);
        sim.add(thing("a").size(2));
        sim.then(Step::Drill(true));
        let in_drill = |sim: &Simulator| json!(sim.get_in_drill(&a).unwrap().status)["lifecycle"].take();
        assert_eq!((&in_drill(&sim)["state"], sim.sizes()), (&json!("AwaitingDependency"), vec![2]));
        assert_has!(in_drill(&sim)["plan"]["message"], "size 2 -> 1", "kubectl rearm adopt thing/a");

        sim.remove(&a);
        sim.advance(5 * HOUR);
        assert_has!(in_drill(&sim)["rootCause"], "ResourceMissing", "id-1");
        assert_eq!((sim.sent("create"), sim.sent("update"), sim.ids().len()), (1, 1, 0));
        sim.check_promises().unwrap();
    }
}

#[test]
fn a_drill_that_begins_after_the_resource_has_gone_or_is_torn_down_touches_nothing() {
    let mut sim = disposable();
    let [kept, deleted] = ["kept", "deleted"].map(|name| sim.add(thing(name)));
    sim.step(Step::Snapshot);
    sim.remove(&deleted);
    for step in [Step::Drill(true), Step::Drill(false)] {
        sim.step(step);
        sim.advance(HOUR);
        assert_eq!((sim.ids(), sim.get_in_drill(&kept).is_some()), (vec!["id-1".to_owned()], true));
    }
    sim.check_promises().unwrap();
}

/// Story 29.
#[test]
fn after_a_restore_of_etcd_the_cloud_follows_the_restored_specs_once_that_is_approved() {
    for (mut sim, holds_data) in [(managed::<TAG>(), true), (disposable(), false)] {
        let [edited, deleted, untouched] =
            ["edited", "deleted", "untouched"].map(|name| sim.add(thing(name).size(1)));
        sim.step(Step::Snapshot);
        sim.add(thing("edited").size(2));
        sim.remove(&deleted);
        sim.step(Step::Restore);
        sim.advance(MINUTE);
        assert_eq!((sim.state(&untouched), sim.plan(&untouched)), (State::Ready, None));
        if holds_data {
            sim.step(Step::LoseDisk);
            sim.advance(5 * HOUR);
            assert_eq!([&edited, &deleted].map(|one| sim.hold(one)), [Some(Hold::Rollback); 2]);
            assert_eq!(sim.planned(&edited), ["update thing id-1 (edit): size 2 -> 1"]);
            assert_eq!(sim.sizes(), [2, 1]);
            [&edited, &deleted].into_iter().for_each(|one| sim.approve(one));
        }
        assert_eq!(
            (sim.sizes(), sim.state(&edited), sim.state(&deleted)),
            (vec![1; 3], State::Ready, State::Ready)
        );
        sim.remove(&deleted);
        assert_eq!(sim.ids().len(), 2);
        sim.check_promises().unwrap();
    }
}

#[test]
fn an_edit_ends_the_wait_after_a_restore_and_later_drift_asks_nobody() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a").size(1));
    sim.step(Step::Snapshot);
    sim.add(thing("a").size(2));
    sim.then(Step::Restore);
    sim.add(thing("a").size(3));
    assert_eq!((sim.sizes(), sim.plan(&a)), (vec![3], None));
    sim.model().tamper("id-1", json!({"size": 9}));
    sim.advance(2 * HOUR);
    assert_eq!(sim.sizes(), [3]);
}

/// Story 50.
#[test]
fn a_resource_that_holds_data_and_has_gone_is_stalled_with_its_id_and_recovers_when_it_is_back() {
    fn story<const BY: u8>(restored_as: &str) {
        let mut sim = managed::<BY>();
        let a = sim.add(thing("a"));
        let mut backup = sim.model().contents().remove(0);
        let id = backup["id"].take().as_str().unwrap().to_owned();
        sim.model().tamper(&id, Value::Null);
        sim.advance(2 * HOUR);
        sim.step(Step::LoseDisk);
        sim.add(thing("a").size(1));
        sim.advance(5 * HOUR);
        assert_has!(sim.condition(&a, "Stalled"), "ResourceMissing", format!("{id} has gone"));
        assert_has!(sim.metrics(), "rearm_awaiting_approval{kind=\"Thing\",reason=\"ResourceMissing\"} 1");
        assert_eq!((sim.state(&a), sim.sent("create")), (State::TerminalFailed, 1));
        let step = sim.query().resources(&kube_rearm::query::Criteria::new()).items[0].next_step(None);
        assert_eq!(step.unwrap().runbook.unwrap(), "docs/runbooks.md#resourcemissing");

        sim.model().tamper(restored_as, backup);
        sim.ready_within(HOUR, &a);
        assert_eq!((sim.ids(), sim.sizes(), sim.plan(&a)), (vec![restored_as.to_owned()], vec![1], None));
    }
    story::<TAG>("id-1");
    story::<TAG>("restored-under-another-id");
    story::<NAME>("a");
    story::<NOTHING>("id-1");
}

#[test]
fn a_missing_resource_is_made_anew_once_for_each_approval_or_is_replaced_by_an_adopted_one() {
    let mut sim = Simulator::new(0, adopting::<TAG>);
    let a = sim.add(thing("a"));
    for lost in ["id-1", "id-2"] {
        sim.model().tamper(lost, Value::Null);
        sim.advance(2 * HOUR);
        assert_eq!((sim.hold(&a), sim.ids().len()), (Some(Hold::ResourceMissing), 0));
        if lost == "id-1" {
            sim.fault(Fault::After(2, Box::new(Fault::Fail(quota()))));
            sim.approve(&a);
            sim.ready_within(HOUR, &a);
            assert_eq!((sim.ids(), sim.sent("create")), (vec!["id-2".to_owned()], 3));
        }
    }
    sim.model().tamper("from-a-snapshot", json!({"size": 0, "zone": ""}));
    sim.tell(&a, annotations::ADOPT, "from-a-snapshot");
    assert_eq!((sim.state(&a), sim.plan(&a), sim.ids().len()), (State::Ready, None, 1));
}
