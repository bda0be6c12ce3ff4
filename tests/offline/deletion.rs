//! Cleanup, and the ways out of it.

use kube_rearm::{lifecycle::Closure, query::Criteria};

use crate::cloud::*;

fn closures(sim: &Simulator, name: &str) -> Vec<Option<Closure>> {
    let mut all = sim.query().resources(&Criteria::new().name(name).with_deleted()).items;
    all.sort_by_key(|found| found.lifecycle.closure().is_none());
    all.iter().map(|found| found.lifecycle.closure()).collect()
}

#[test]
fn cleanup_runs_from_every_state() {
    for state in State::ALL {
        let mut sim = simulate(|operator| operator.concurrency(1));
        let mut a = sim.add(thing("a")).size(1);
        match state {
            State::Pending => {
                sim.fault(Fault::Hang);
                sim.add(thing("hog"));
            }
            State::AwaitingDependency => a = a.needs("missing"),
            State::Provisioning => sim.fault(Fault::Hang),
            State::RetryBackoff => sim.fault(Fault::Fail(quota())),
            State::TerminalFailed => sim.fault(Fault::Fail(Failure::invalid("bad").until_edited())),
            State::Ready => {}
        }
        let a = sim.add(a);
        assert_eq!(sim.state(&a), state);
        sim.delete(&a);
        sim.delete(&thing("hog"));
        sim.converge(6 * MINUTE).unwrap();
        assert_eq!((sim.made(), closures(&sim, "a")), (0, vec![Some(Closure::Cleaned)]), "{state}");
    }
}

#[test]
fn cleanup_has_its_own_cause_and_backoff_and_does_not_wait_for_a_dependency() {
    let mut sim = simulate(|operator| operator);
    let base = sim.add(thing("base"));
    sim.fail("a", quota());
    let a = sim.add(thing("a").needs("base"));
    sim.advance(2 * HOUR);
    sim.then(Step::Delete((&base).into()));
    sim.fail("a", Failure::new(Class::Conflict, "in use"));
    sim.then(Step::Delete((&a).into()));
    let life = sim.lifecycle(&a);
    assert_eq!(
        (life.state(), life.is_deleting(), life.root_cause().unwrap().class),
        (State::RetryBackoff, true, Class::Conflict)
    );
    sim.mend("a");
    sim.advance(2 * SECOND);
    assert!(sim.get(&a).is_none());
}

#[test]
fn an_object_deleted_while_the_operator_is_down_is_cleaned_up_without_the_store() {
    let mut sim = simulate(|operator| operator);
    let a = sim.add(thing("a"));
    sim.stop();
    sim.then(Step::Delete((&a).into()));
    assert_eq!((sim.made(), sim.get(&a).is_some()), (1, true));
    sim.then(Step::LoseDisk);
    assert_eq!((sim.made(), sim.get(&a).is_some()), (0, false));
}

#[test]
fn abandon_is_a_recorded_way_out_and_a_misspelt_one_deletes_nothing() {
    let mut sim = simulate(|operator| operator);
    let a = sim.add(thing("a"));
    sim.annotate(&a, annotations::DELETION_POLICY, Some("abandn"));
    sim.then(Step::Delete((&a).into()));
    assert_has!(sim.lifecycle(&a).root_cause().unwrap(), "not delete, confirm, always or abandon");
    sim.annotate(&a, annotations::DELETION_POLICY, Some(" Abandon "));
    sim.advance(SECOND);
    assert_eq!(
        (sim.made(), sim.get(&a).is_some(), closures(&sim, "a")),
        (1, false, vec![Some(Closure::Abandoned)])
    );
}

struct NoCleanup(World);

#[kube_rearm::async_trait]
impl kube_rearm::Reconciler for NoCleanup {
    type Resource = Thing;

    async fn reconcile(&self, _: &Thing, attempt: &kube_rearm::Attempt) -> Outcome {
        attempt.remember("key", attempt.idempotency_key()).await?;
        self.0.call(|(): &mut ()| Ok(Progress::Ready)).await
    }
}

#[test]
fn an_object_made_again_under_its_name_during_an_attempt_inherits_nothing() {
    for missed in [false, true] {
        let mut sim = Simulator::new(0, |world| Operator::new().manage(NoCleanup(world.clone())));
        sim.fault(Fault::Fail(quota()));
        sim.fault(Fault::Hang);
        let a = sim.add(thing("a"));
        sim.advance(5 * SECOND);
        let old = sim.get(&a).unwrap().metadata;
        assert_eq!((old.finalizers, sim.lifecycle(&a).is_running()), (None, true));
        if missed {
            sim.step(Step::DropWatches(SECOND / 2));
        }
        sim.delete(&a);
        sim.add(thing("a"));
        let names: Vec<_> = sim.records(&a).iter().map(|record| record.event.name()).collect();
        assert_eq!(names, ["Observed", "Started", "Remembered", "Succeeded"]);
        assert_eq!(closures(&sim, "a"), [Some(Closure::Deleted), None]);
        let history = sim.query().errors(&old.uid.unwrap(), &Criteria::new()).unwrap().unwrap();
        assert_eq!(history.episodes[0].root_cause.class, Class::Quota);
    }
}

#[test]
fn an_object_that_leaves_the_selector_is_not_taken_for_deleted() {
    let mut sim = simulate(|operator| operator.selector("shard=one"));
    let on = |shard: &str| {
        let mut a = thing("a");
        a.metadata.labels = Some([("shard".into(), shard.into())].into());
        a
    };
    sim.add(on("one"));
    let a = sim.add(on("two"));
    assert_eq!((sim.made(), sim.tries(&a), closures(&sim, "a")), (1, 1, vec![Some(Closure::Left)]));
    sim.add(on("one"));
    assert_eq!((sim.state(&a), closures(&sim, "a")), (State::Ready, vec![None]));
}
