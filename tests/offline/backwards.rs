//! The cluster goes backwards, or out of sight.

use kube_rearm::{lifecycle::Closure, query::Criteria};

use crate::{cloud::*, scripted};

fn sizes(sim: &Simulator) -> Vec<u32> {
    let mut sizes: Vec<_> = sim.world().cloud(|cloud: &mut Cloud| cloud.made.values().copied().collect());
    sizes.sort();
    sizes
}

fn closure(sim: &Simulator, name: &str) -> Option<Closure> {
    sim.query().resources(&Criteria::new().name(name).with_deleted()).items[0].lifecycle.closure()
}

fn without_resync() -> Simulator {
    simulate(|operator| operator.resync_period(Period::NEVER))
}

#[test]
fn after_a_restore_the_cloud_follows_the_restored_specs_and_a_second_deletion_cleans_up() {
    for is_down in [false, true] {
        let mut sim = without_resync();
        let [deleted, edited, same] =
            [("deleted", 1), ("edited", 2), ("same", 3)].map(|(name, size)| sim.add(thing(name).size(size)));
        sim.step(Step::Snapshot);
        sim.delete(&deleted);
        sim.add(thing("edited").size(20));
        sim.add(thing("later").size(4));
        assert_eq!(sizes(&sim), [3, 4, 20]);

        sim.step(Step::Restore);
        sim.then(if is_down { Step::Crash } else { Step::Advance(SECOND) });
        assert_eq!((sizes(&sim), sim.tries(&same)), (vec![1, 2, 3, 4], 1));
        assert_has!(sim.history(&deleted), "it is back after its deletion");
        assert_has!(sim.history(&edited), "its generation went down");
        assert_eq!(
            (sim.warnings(&edited), closure(&sim, "later")),
            (vec!["Contradicted".into()], Some(Closure::Orphaned))
        );
        assert_has!(
            sim.metrics(),
            "rearm_orphans_total{kind=\"Thing\"} 1",
            "rearm_contradictions_total{kind=\"Thing\"} 2"
        );
        assert_has!(sim.metrics(), "rearm_resources{kind=\"Thing\",state=\"Ready\"} 3");

        sim.then(Step::Delete((&deleted).into()));
        assert_eq!((sizes(&sim), sim.get(&deleted).is_none()), (vec![2, 3, 4], true));
        sim.check_promises().unwrap();
    }
}

#[test]
fn an_edit_after_a_restore_that_reaches_the_same_generation_is_applied() {
    for restart in [Step::Advance(SECOND), Step::Crash] {
        let mut sim = without_resync();
        sim.add(thing("a").size(1));
        sim.step(Step::Snapshot);
        sim.add(thing("a").size(2));
        sim.step(Step::Restore);
        let a = thing("a").size(3);
        sim.apply(&a);
        sim.then(restart);
        assert_eq!(sizes(&sim), [3]);
        assert_has!(sim.history(&a), "the same generation has another spec");
    }
}

#[test]
fn a_restore_that_undoes_only_status_is_noticed_by_its_lower_version() {
    let mut sim = scripted!(|world, _, attempt| {
        attempt.set_status(seen(world.cloud(|id: &mut u8| *id)));
        Ok(Progress::Ready)
    });
    let a = sim.add(thing("a"));
    sim.step(Step::Snapshot);
    sim.world().cloud(|id: &mut u8| *id = 7);
    sim.then(Step::Retry((&a).into()));
    sim.then(Step::Restore);
    assert_eq!(sim.status(&a)["seen"], "7");
    assert_has!(sim.history(&a), "it is older than it was");
}

#[test]
fn a_cleanup_that_runs_is_dropped_when_its_object_is_alive_again() {
    let mut sim = scripted!(|world, thing, attempt| {
        if attempt.lifecycle().is_deleting() {
            tokio::time::sleep(MINUTE).await;
            assert!(world.calls().is_empty(), "the cleanup went on");
        }
        ensure(world, thing, attempt).await
    });
    let a = sim.add(thing("a"));
    sim.step(Step::Snapshot);
    sim.then(Step::Delete((&a).into()));
    sim.then(Step::Restore);
    assert_eq!((sim.state(&a), sim.tries(&a), sim.lifecycle(&a).is_deleting()), (State::Ready, 3, false));
    sim.advance(2 * MINUTE);
    assert_eq!((sim.made(), sim.lifecycle(&a).root_cause()), (1, None));
}

#[test]
fn a_finalizer_that_a_replace_drops_is_back_with_no_call_to_the_cloud() {
    for restart in [Step::Advance(SECOND), Step::Crash, Step::LoseDisk] {
        let mut sim = without_resync();
        let a = sim.add(thing("a"));
        sim.step(Step::Replace((&a).into()));
        assert!(!sim.has_finalizer(&a));
        sim.then(restart);
        assert_eq!((sim.has_finalizer(&a), sim.tries(&a), sim.state(&a)), (true, 1, State::Ready));
        assert_has!(sim.history(&a), "its finalizer was removed");
        sim.then(Step::Delete((&a).into()));
        assert_eq!(sim.made(), 0);
    }
}

#[test]
fn an_object_that_goes_without_its_cleanup_is_reported_and_nothing_is_deleted() {
    let mut sim = without_resync();
    let a = sim.add(thing("a"));
    sim.step(Step::Replace((&a).into()));
    sim.then(Step::Delete((&a).into()));
    assert_eq!((sim.made(), closure(&sim, "a")), (1, Some(Closure::Orphaned)));
}

#[test]
fn what_the_other_replica_cleaned_up_is_no_orphan() {
    let mut sim = without_resync();
    let a = sim.add(thing("a"));
    sim.step(Step::Failover);
    sim.then(Step::Delete((&a).into()));
    sim.then(Step::Failover);
    assert_eq!((sim.made(), closure(&sim, "a")), (0, Some(Closure::Deleted)));
}

/// It remembers the UID that it was first tried under, and shows that.
fn remembering() -> Simulator {
    scripted!(|world, _, attempt| {
        world.call(|(): &mut ()| Ok(())).await?;
        if attempt.remembered("id").is_none() {
            attempt.remember("id", attempt.idempotency_key()).await?;
        }
        attempt.set_status(seen(attempt.remembered("id").unwrap()));
        Ok(Progress::Ready)
    })
}

#[test]
fn an_object_restored_under_a_new_uid_is_not_taken_for_ready_and_keeps_what_it_remembered() {
    for restart in [Step::Advance(SECOND / 1000), Step::LoseDisk] {
        let mut sim = remembering();
        let a = sim.add(thing("a"));
        let old = sim.get(&a).unwrap().metadata.uid.unwrap();
        sim.step(Step::Recreate((&a).into()));
        sim.step(restart);
        sim.advance(SECOND / 200);
        assert_eq!(sim.condition(&a, "Ready")["status"], "False");
        sim.advance(SECOND);
        assert_ne!(sim.get(&a).unwrap().metadata.uid.unwrap(), old);
        assert_eq!(
            (sim.state(&a), sim.has_finalizer(&a), &sim.status(&a)["seen"]),
            (State::Ready, true, &json!(old))
        );
        assert_has!(sim.history(&a), "its status was written for another object");
    }
}

#[test]
fn a_copy_under_another_name_remembers_nothing_of_its_original() {
    let mut sim = remembering();
    let a = sim.add(thing("a"));
    let copy = sim.add(Thing { status: sim.get(&a).unwrap().status, ..thing("copy") });
    assert_eq!(sim.status(&copy)["seen"], json!(sim.get(&copy).unwrap().metadata.uid));
}

#[test]
fn a_watch_that_fails_for_half_a_minute_fails_readiness_with_the_reason() {
    let mut sim = without_resync();
    sim.add(thing("a"));
    let reason = |sim: &Simulator| sim.handle().unwrap().unready_reason();
    sim.step(Step::FailWatches(MINUTE));
    let b = sim.add(thing("b"));
    sim.advance(10 * SECOND);
    assert_eq!(reason(&sim), None);
    sim.advance(19 * SECOND);
    assert_has!(reason(&sim).unwrap(), "cannot watch Thing", "the simulator failed this watch");
    assert_has!(sim.metrics(), "rearm_blind_watches 1", "rearm_ready 0");
    sim.advance(33 * SECOND);
    assert_eq!((reason(&sim), sim.state(&b)), (None, State::Ready));
    assert_has!(sim.metrics(), "rearm_blind_watches 0", "rearm_ready 1");
}

#[test]
fn what_fell_due_while_the_host_slept_runs_paced() {
    let mut sim = simulate(|operator| operator);
    (0..200).for_each(|n| sim.fail(&format!("t{n}"), Failure::invalid("bad")));
    (0..300).for_each(|n| sim.apply(&thing(&format!("t{n}"))));
    sim.advance(10 * SECOND);
    let (before, start) = (sim.world().calls().len(), sim.now());
    sim.step(Step::Sleep(24 * HOUR));
    let calls = [SECOND, 2 * SECOND, 3 * SECOND].map(|wait| {
        sim.advance(wait);
        sim.world().calls().len() - before
    });
    assert_eq!((calls, between(start, sim.now())), ([99, 199, 300], 24 * HOUR + 6 * SECOND));
}
