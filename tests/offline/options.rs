//! What operators that already exist need, to keep behaving as they did.

use kube::Resource;

use crate::{cloud::*, scripted};

fn with(options: fn(KindOptions<Thing>) -> KindOptions<Thing>) -> Simulator {
    Simulator::new(0, move |world| Operator::new().manage_with(things(world), options(KindOptions::new())))
}

#[test]
fn a_kind_without_status_is_never_written_to_and_a_restart_causes_no_attempt() {
    let mut sim = with(KindOptions::without_status);
    sim.fault(Fault::Fail(quota()));
    let a = sim.add(thing("a"));
    sim.ready_within(MINUTE, &a);
    sim.then(Step::Crash);
    assert_eq!((sim.status_writes(), sim.tries(&a), sim.events(&a).len()), (0, 2, 2));
}

#[test]
fn a_manual_finalizer_spares_what_was_never_admitted_its_cleanup() {
    let mut sim = Simulator::new(0, |world| {
        let admit = script!(world, |world, thing, attempt| {
            thing.require_all(attempt).await?;
            attempt.add_finalizer().await?;
            ensure(world, thing, attempt).await
        });
        Operator::new().manage_with(admit, KindOptions::new().manual_finalizer())
    });
    for (one, calls) in [(thing("typo").needs("missing"), 0), (thing("admitted"), 2)] {
        let one = sim.add(one);
        sim.then(Step::Delete((&one).into()));
        assert_eq!((sim.get(&one).is_none(), sim.world().calls().len()), (true, calls));
    }
}

#[test]
fn an_authors_condition_is_silent_when_only_its_time_differs_and_can_be_removed() {
    let mut sim = scripted!(|_, thing, attempt| {
        let synced = json!({"type": "Synced", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": attempt.now()});
        match thing.spec.size {
            0 => attempt.set_status(json!({"conditions": [synced]})),
            _ => attempt.remove_condition("Synced"),
        }
        Ok(Progress::Ready)
    });
    let a = sim.add(thing("a"));
    sim.advance(5 * HOUR);
    assert_eq!(
        (sim.tries(&a), sim.status_writes(), &sim.condition(&a, "Synced")["reason"]),
        (6, 1, &json!("Done"))
    );
    sim.add(thing("a").size(1));
    assert_eq!(
        (sim.condition(&a, "Synced"), &sim.condition(&a, "Ready")["status"]),
        (Value::Null, &json!("True"))
    );
}

#[test]
fn a_check_at_start_runs_once_on_ready_resources_and_writes_nothing() {
    let mut sim = simulate(|operator| operator.check_at_start(true).post_events(false));
    sim.fail("bad", Failure::invalid("bad"));
    let (ready, bad) = (sim.add(thing("ready")), sim.add(thing("bad")));
    sim.step(Step::Crash);
    sim.advance(MINUTE);
    assert_eq!(
        (sim.tries(&ready), sim.tries(&bad), sim.status_writes(), sim.events(&bad)),
        (2, 1, 2, vec![])
    );
}

#[test]
fn a_selector_on_owned_children_does_not_hide_what_attempts_read() {
    let mut sim = Simulator::new(0, |world| {
        let read = script!(world, |_, _, attempt| attempt
            .require::<ConfigMap>("settings")
            .await
            .map(|_| Progress::Ready));
        Operator::new().manage_with(read, KindOptions::new().owns_matching::<ConfigMap>("app=child"))
    });
    sim.apply(&config_map("settings", ""));
    let a = sim.add(thing("a"));
    for (app, tries) in [("other", 1), ("child", 2)] {
        let mut child = config_map(app, "");
        child.metadata.labels = Some([("app".into(), app.into())].into());
        child.metadata.owner_references =
            Some(Vec::from_iter(sim.get(&a).unwrap().controller_owner_ref(&())));
        sim.then(Step::Apply((&child).into()));
        assert_eq!((sim.state(&a), sim.tries(&a)), (State::Ready, tries));
    }
}

#[test]
fn remember_waits_for_the_disk_where_no_status_holds_the_value() {
    for options in [KindOptions::without_status, KindOptions::without_checkpoint, |options| options] {
        let mut sim = Simulator::new(0, move |world| {
            let create = script!(world, |world, _, attempt| {
                tokio::time::sleep(2 * SECOND).await;
                attempt.remember("intent", "create").await?;
                world.call(|(): &mut ()| Ok(Progress::Ready)).await
            });
            Operator::new().manage_with(create, options(KindOptions::new()))
        });
        sim.add(thing("a"));
        sim.step(Step::DelayCommits(MINUTE));
        sim.advance(59 * SECOND);
        assert_eq!(sim.world().calls().len(), 0);
        sim.advance(2 * SECOND);
        assert_eq!(sim.world().calls().len(), 1);
    }
}

#[test]
fn a_reconciler_behind_a_pointer_keeps_its_scope_and_whether_it_has_a_cleanup() {
    struct Bare;
    #[kube_rearm::async_trait]
    impl kube_rearm::Reconciler for Bare {
        type Resource = Thing;
        async fn reconcile(&self, _: &Thing, _: &kube_rearm::Attempt) -> Outcome {
            Ok(Progress::Ready)
        }
    }
    let shared = Simulator::new(0, |world| Operator::new().manage(std::sync::Arc::new(things(world))));
    let boxed = Simulator::new(0, |_| {
        Operator::new().manage::<Box<dyn kube_rearm::Reconciler<Resource = Thing>>>(Box::new(Bare))
    });
    let seen = [shared, boxed].map(|mut sim| {
        let a = sim.add(Thing::new("a", ThingSpec { scope: "s".into(), ..ThingSpec::default() }));
        (sim.state(&a), sim.has_finalizer(&a), sim.status(&a)["lifecycle"]["scope"] == "s")
    });
    assert_eq!(seen, [(State::Ready, true, true), (State::Ready, false, false)]);
}
