//! Restarts, lost disks and failover.

use kube_rearm::query::Criteria;

use crate::cloud::*;

const RESTARTS: [Step; 3] = [Step::Crash, Step::LoseDisk, Step::Failover];

#[test]
fn root_cause_due_time_and_edges_carry_on_and_nothing_is_called_for() {
    for restart in RESTARTS {
        let mut sim = simulate(|operator| operator.resync_period(Period::NEVER));
        sim.fail("failing", quota());
        let all =
            [thing("ready"), thing("failing"), thing("waiting").needs("failing")].map(|one| sim.add(one));
        sim.advance(20 * MINUTE);
        sim.fail("failing", Failure::new(Class::Conflict, "second"));
        sim.advance(10 * MINUTE);
        let look = |sim: &Simulator| {
            let one = |one| {
                (
                    sim.tries(one),
                    sim.lifecycle(one).next_attempt_at(),
                    sim.lifecycle(one).root_cause().cloned(),
                )
            };
            (all.each_ref().map(one), sim.status_writes())
        };
        let before = look(&sim);
        sim.then(restart.clone());
        assert_eq!(look(&sim), before, "{restart}");
        sim.mend("failing");
        sim.ready_within(15 * MINUTE, &all[1]);
        sim.ready_within(SECOND, &all[2]);
        sim.check_promises().unwrap();
    }
}

#[test]
fn a_change_made_while_the_operator_was_down_is_noticed() {
    for restart in RESTARTS {
        let mut sim = simulate(|operator| operator);
        sim.apply(&secret("login", "old-token"));
        let mut a = thing("a");
        a.spec.secret = Some("login".into());
        let a = sim.add(a);
        sim.stop();
        sim.apply(&secret("login", "new-token"));
        sim.then(restart);
        assert_eq!((sim.tries(&a), sim.rearms(&a)), (2, vec![Reason::Dependency]));
    }
}

#[test]
fn an_old_store_does_not_undo_what_the_other_replica_did() {
    let mut sim = simulate(|operator| operator);
    sim.fail("a", quota());
    let a = sim.add(thing("a"));
    sim.mend("a");
    sim.step(Step::Failover);
    sim.ready_within(MINUTE, &a);
    let (tries, status) = (sim.tries(&a), sim.status(&a));
    sim.then(Step::Failover);
    assert_eq!((sim.state(&a), sim.tries(&a), sim.status(&a)), (State::Ready, tries, status));
    let uid = sim.get(&a).unwrap().metadata.uid.unwrap();
    let history = sim.query().history(&uid, &Criteria::new()).unwrap().unwrap();
    assert_eq!(history.entries.last().unwrap().event, "Restored");
    assert_has!(history.coverage.to_string(), "another replica");
}

#[test]
fn an_outcome_that_was_never_published_makes_an_attempt_due() {
    let mut sim = simulate(|operator| operator);
    sim.step(Step::FailStatusWrites(u32::MAX));
    let a = sim.add(thing("a").size(3));
    sim.step(Step::FailStatusWrites(0));
    sim.then(Step::Crash);
    assert_eq!((sim.rearms(&a), &sim.status(&a)["seen"]), (vec![Reason::Unpublished], &json!("3")));
}

#[test]
fn a_garbled_checkpoint_is_replaced() {
    let mut sim = simulate(|operator| operator);
    let mut a = sim.add(thing("a"));
    sim.stop();
    a.status = serde_json::from_value(json!({"lifecycle": {"state": 7, "store": ["x"]}})).unwrap();
    sim.apply(&a);
    sim.then(Step::LoseDisk);
    assert_eq!((&sim.status(&a)["lifecycle"]["state"], sim.made()), (&json!("Ready"), 1));
}

#[test]
fn retries_that_fell_due_during_downtime_are_released_gradually() {
    let mut sim = simulate(|operator| operator);
    sim.fail("*", Failure::invalid("bad"));
    (0..500).for_each(|n| sim.apply(&thing(&format!("t{n}"))));
    sim.advance(MINUTE);
    sim.stop();
    sim.advance(HOUR);
    sim.start();
    let mut calls = Vec::new();
    for wait in [SECOND, 4 * SECOND, 5 * SECOND] {
        sim.advance(wait);
        calls.push(sim.world().calls().len() - 500);
    }
    assert_eq!(calls, [99, 299, 500]);
}

#[test]
fn a_new_operator_version_rearms_terminal_failed_once() {
    let mut sim = Simulator::new(0, |world| {
        let version = world.cloud(|version: &mut u8| version.to_string());
        Operator::new().version(version).terminal_period(Period::NEVER).manage(things(world))
    });
    sim.fail("bad", Failure::invalid("bad"));
    let (bad, good) = (sim.add(thing("bad")), sim.add(thing("good")));
    sim.then(Step::Crash);
    sim.world().cloud(|version: &mut u8| *version = 2);
    RESTARTS.into_iter().for_each(|restart| sim.then(restart));
    assert_eq!((sim.tries(&bad), sim.tries(&good)), (2, 1));
}
