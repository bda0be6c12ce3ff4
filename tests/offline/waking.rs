//! Who is tried again when something changes.

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Namespace};
use kube::{
    Resource,
    api::{ApiResource, DynamicObject},
    runtime::reflector::ObjectRef,
};
use kube_rearm::{Reference, Selection};

use crate::{cloud::*, scripted};

fn message(sim: &Simulator, thing: &Thing) -> String {
    sim.condition(thing, "Ready")["message"].as_str().unwrap().into()
}

fn deployment(ready: u32, note: &str) -> Deployment {
    let status = json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "readyReplicas": ready,
        "availableReplicas": ready, "conditions": [{"type": "Note", "status": "True", "message": note}]});
    let spec = json!({"replicas": 2, "selector": {}, "template": {}});
    serde_json::from_value(json!({"metadata": {"name": "web"}, "spec": spec, "status": status})).unwrap()
}

#[test]
fn a_dependent_wakes_at_once_when_its_dependency_is_ready_at_its_current_generation() {
    let mut sim = simulate(|operator| operator.policy(Policy::default().dependency_fallback(100 * HOUR)));
    let dependent = sim.add(thing("dependent").needs("base"));
    sim.advance(24 * HOUR);
    assert_eq!(
        (sim.tries(&dependent), message(&sim, &dependent)),
        (1, "Thing default/base does not exist".into())
    );
    let base = sim.add(thing("base"));
    assert_eq!(sim.state(&dependent), State::Ready);

    sim.then(Step::Pause((&base).into(), true));
    sim.add(base.clone().size(2));
    assert_eq!(sim.state(&dependent), State::AwaitingDependency);
    sim.then(Step::Pause((&base).into(), false));
    let ready_at = sim.lifecycle(&base).since();
    assert_eq!((sim.state(&dependent), sim.attempts(&dependent).last()), (State::Ready, Some(&ready_at)));
}

#[test]
fn what_an_unready_dependency_publishes_wakes_nobody_who_waits_for_it() {
    let mut sim = scripted!(|_, thing, attempt| {
        thing.require_all(attempt).await?;
        attempt.set_status(seen(attempt.now()));
        Err(quota())
    });
    sim.add(thing("base"));
    let dependent = sim.add(thing("dependent").needs("base"));
    sim.advance(10 * MINUTE);
    assert_eq!(sim.tries(&dependent), 1);
}

#[test]
fn a_change_during_an_attempt_is_not_lost() {
    let mut sim = scripted!(|_, _, attempt| {
        let value = attempt.read::<ConfigMap>("settings").await?.and_then(|map| map.data?.remove("value"));
        tokio::time::sleep(10 * SECOND).await;
        attempt.read::<ConfigMap>("settings").await?;
        attempt.set_status(seen(value.unwrap_or_default()));
        Ok(Progress::Ready)
    });
    let a = sim.add(thing("a"));
    sim.apply(&config_map("settings", "new"));
    sim.advance(30 * SECOND);
    assert_eq!((&sim.status(&a)["seen"], sim.tries(&a)), (&json!("new"), 2));
}

#[test]
fn a_dependency_that_is_ready_a_moment_early_gets_spaced_retries() {
    let mut sim = simulate(|operator| operator);
    let dependent = sim.add(thing("dependent").needs("base"));
    sim.advance(5 * HOUR);
    sim.fail("dependent", Failure::new(Class::Dependency, "the role cannot be assumed"));
    sim.add(thing("base"));
    sim.advance(9 * SECOND);
    sim.mend("dependent");
    sim.ready_within(3 * SECOND, &dependent);
    assert!((5..=7).contains(&sim.world().cloud(|cloud: &mut Cloud| cloud.refused)));
}

#[test]
fn rotated_credentials_wake_every_reader_from_terminal_failed_too() {
    for made_anew in [false, true] {
        let mut sim = simulate(|operator| operator.shared_cause_wakes(false).sibling_wakes(false));
        sim.apply(&secret("login", "old-token"));
        sim.fail("*", Failure::new(Class::Auth, "expired"));
        let readers = ["a", "b", "c"].map(|name| {
            let mut one = thing(name);
            one.spec.secret = Some("login".into());
            sim.add(one)
        });
        sim.advance(2 * HOUR);
        assert_eq!(readers.each_ref().map(|one| sim.state(one)), [State::TerminalFailed; 3]);
        sim.mend("*");
        if made_anew {
            sim.delete(&secret("login", ""));
        }
        sim.then(Step::Apply((&secret("login", if made_anew { "old-token" } else { "new-token" })).into()));
        assert_eq!(readers.each_ref().map(|one| sim.state(one)), [State::Ready; 3]);
    }
}

#[test]
fn a_cycle_shows_its_path_and_removing_one_edge_frees_it() {
    let mut sim = simulate(|operator| operator);
    let [a, b, other] =
        [thing("a").needs("b"), thing("b").needs("a"), thing("other")].map(|one| sim.add(one));
    assert_eq!(message(&sim, &a), "dependency cycle: it waits for Thing default/b -> Thing default/a");
    assert_eq!(message(&sim, &b), "dependency cycle: it waits for Thing default/a -> Thing default/b");
    let writes = sim.status_writes();
    sim.advance(10 * MINUTE);
    assert_eq!(
        (sim.status_writes(), &sim.condition(&a, "Ready")["reason"]),
        (writes, &json!("DependencyCycle"))
    );
    sim.add(thing("b"));
    assert_eq!(([&a, &b].map(|one| sim.state(one)), sim.tries(&other)), ([State::Ready; 2], 1));
}

#[test]
fn a_chain_names_its_cause_without_an_attempt_but_not_across_namespaces() {
    let mut sim = simulate(|operator| operator);
    sim.fail("a", quota());
    let mut foreign = thing("foreign").needs("default/b");
    foreign.metadata.namespace = Some("tenant".into());
    let [a, _, c, foreign] =
        [thing("a"), thing("b").needs("a"), thing("c").needs("b"), foreign].map(|one| sim.add(one));
    assert_eq!(
        message(&sim, &c),
        "Thing default/b is not Ready: it waits for Thing default/a: Quota OverQuota: no room"
    );
    assert_has!(message(&sim, &foreign), "Thing default/a");
    assert!(!sim.status(&foreign).to_string().contains("no room"));
    sim.fail("a", Failure::invalid("bad size"));
    sim.add(a.size(2));
    assert_has!(message(&sim, &c), "bad size");
    assert_eq!(sim.tries(&c), 1);
}

#[test]
fn a_parent_that_owns_a_child_that_requires_it_settles() {
    let mut sim = Simulator::new(0, |world| {
        Operator::new().manage_with(things(world), KindOptions::new().owns::<Thing>())
    });
    let parent = sim.add(thing("parent"));
    let mut child = thing("child").needs("parent");
    child.metadata.owner_references =
        Some(Vec::from_iter(sim.get(&parent).unwrap().controller_owner_ref(&())));
    let child = sim.add(child);
    let tries = (sim.tries(&parent), sim.tries(&child));
    assert!((2..=3).contains(&tries.0) && tries.1 == 1, "{tries:?}");
    sim.advance(MINUTE);
    assert_eq!((sim.tries(&parent), sim.tries(&child)), tries);
}

#[test]
fn a_reconciler_that_stamps_its_own_object_is_held_to_the_wake_limit() {
    let stamping = |options: fn() -> KindOptions<Thing>| {
        let mut sim = Simulator::new(0, move |world| {
            let stamp = script!(world, |world, thing, attempt| {
                tokio::time::sleep(SECOND / 100).await;
                let patch = json!({"metadata": {"annotations": {"stamp": attempt.now().to_string()}}});
                let things = kube::Api::<Thing>::default_namespaced(world.client());
                things.patch(thing.name(), &Default::default(), &kube::api::Patch::Merge(patch)).await?;
                Ok(Progress::Ready)
            });
            Operator::new().resync_period(Period::NEVER).manage_with(stamp, options())
        });
        let a = sim.add(thing("a"));
        sim.advance(HOUR);
        sim.tries(&a)
    };
    assert!((130..=150).contains(&stamping(KindOptions::new)));
    assert_eq!(stamping(|| KindOptions::new().ignore_metadata_keys(|key| key == "stamp")), 1);
}

#[test]
fn the_last_wake_of_a_burst_is_put_off_and_not_dropped() {
    let mut sim = scripted!(|_, _, attempt| {
        let all = attempt.list::<ConfigMap>(Selection::all().label("app", "x")).await?;
        attempt.set_status(seen(all.len()));
        Ok(Progress::Ready)
    });
    let a = sim.add(thing("a"));
    for n in 0..20 {
        sim.apply(&config_map(&format!("m{n}"), ""));
        sim.advance(SECOND / 100);
    }
    assert_eq!(sim.tries(&a), 6);
    sim.advance(SECOND);
    assert_eq!((&sim.status(&a)["seen"], sim.tries(&a)), (&json!("20"), 7));
    sim.then(Step::Apply((&secret("unlabelled", "")).into()));
    sim.then(Step::DropWatches(SECOND / 2));
    assert_eq!(sim.tries(&a), 7, "a relist is no change");
}

#[test]
fn a_workload_is_ready_by_kstatus_and_only_watched_fields_wake() {
    let mut sim = scripted!(|_, thing, attempt| {
        let watched = if thing.name() == "watcher" { "status.conditions.0.message" } else { "status.none" };
        attempt.require::<Deployment>(Reference::new("web").watch_field(watched)).await?;
        Ok(Progress::Ready)
    });
    sim.apply(&deployment(1, "a"));
    let (watcher, other) = (sim.add(thing("watcher")), sim.add(thing("other")));
    assert_eq!(sim.state(&other), State::AwaitingDependency);
    sim.then(Step::Apply((&deployment(2, "a")).into()));
    sim.then(Step::Apply((&deployment(2, "b")).into()));
    assert_eq!((sim.state(&other), sim.tries(&other), sim.tries(&watcher)), (State::Ready, 2, 3));
}

#[test]
fn a_readiness_test_of_the_authors_decides_for_dynamic_and_cluster_scoped_kinds_too() {
    let mut sim = Simulator::new(0, |world| {
        let is_blessed = |namespace: &Namespace| namespace.metadata.labels.is_some();
        Operator::new().ready_when(is_blessed).manage(script!(world, |_, _, attempt| {
            let kind = ApiResource::erase::<Namespace>(&());
            let found: DynamicObject =
                attempt.require_dynamic(&kind, Reference::new("team").cluster_scoped()).await?;
            attempt.set_status(seen(found.metadata.name.unwrap()));
            Ok(Progress::Ready)
        }))
    });
    let team = |labels: Value| {
        serde_json::from_value::<Namespace>(json!({"metadata": {"name": "team", "labels": labels}})).unwrap()
    };
    sim.apply(&team(Value::Null));
    let a = sim.add(thing("a"));
    assert_eq!(message(&sim, &a), "Namespace team is not Ready");
    sim.then(Step::Apply((&team(json!({"blessed": "yes"}))).into()));
    assert_eq!(sim.status(&a)["seen"], "team");
}

#[test]
fn a_reference_that_is_no_name_is_invalid() {
    let mut sim = simulate(|operator| operator);
    let a = sim.add(thing("a").needs("x?watch=1"));
    assert_has!(sim.lifecycle(&a).root_cause().unwrap(), "Invalid BadReference", "x?watch=1");
}

#[test]
fn a_watched_object_and_the_host_can_wake_a_resource() {
    let mut sim = Simulator::new(0, |world| {
        let named = |map: ConfigMap| map.data.map(|data| ObjectRef::new(&data["value"]).within("default"));
        Operator::new().manage_with(things(world), KindOptions::new().watches(named))
    });
    sim.fail("a", Failure::invalid("bad"));
    let (a, b) = (sim.add(thing("a")), sim.add(thing("b")));
    sim.then(Step::Apply((&config_map("note", "a")).into()));
    for name in ["a", "b", "unknown"] {
        assert!(sim.handle().unwrap().wake::<Thing>(Some("default"), name));
    }
    sim.advance(SECOND);
    assert_eq!(
        (sim.rearms(&a), sim.tries(&b), sim.rearms(&b)),
        (vec![Reason::Related, Reason::Notified], 2, vec![])
    );
}

#[test]
fn a_sibling_that_turns_ready_during_a_failing_attempt_still_wakes_it() {
    let mut sim = scripted!(|world, thing, attempt| {
        thing.require_all(attempt).await?;
        let has_admin =
            world.cloud(|admin: &mut bool| std::mem::replace(admin, *admin || thing.name() == "admin"));
        if thing.name() == "login" && !has_admin {
            tokio::time::sleep(5 * SECOND).await;
            return Err(Failure::invalid("no admin"));
        }
        Ok(Progress::Ready)
    });
    let [_, login, _] = [thing("server"), thing("login").needs("server"), thing("admin").needs("server")]
        .map(|one| sim.add(one));
    sim.ready_within(5 * SECOND, &login);
}

#[test]
fn sibling_and_shared_cause_wakes_can_each_be_turned_off() {
    for (siblings, shared, woken) in
        [(true, false, [true, false]), (false, true, [false, true]), (false, false, [false; 2])]
    {
        let mut sim = simulate(move |operator| operator.sibling_wakes(siblings).shared_cause_wakes(shared));
        sim.add(thing("base"));
        sim.fail("*", Failure::invalid("shared"));
        sim.fail("sibling", Failure::invalid("its own"));
        let mut elsewhere = thing("elsewhere");
        elsewhere.spec.scope = "other".into();
        let all = [thing("first").needs("base"), thing("sibling").needs("base"), thing("alike"), elsewhere];
        let [first, sibling, alike, elsewhere] = all.map(|one| sim.add(one));
        sim.mend("*");
        sim.then(Step::Retry((&first).into()));
        assert_eq!(([&sibling, &alike].map(|one| sim.tries(one) == 2), sim.tries(&elsewhere)), (woken, 1));
    }
}

#[test]
fn a_watch_filters_namespaces_confine_reads_and_lists() {
    let mut sim = Simulator::new(0, |world| {
        let read = script!(world, |_, thing, attempt| {
            let other = || kube_rearm::Reference::new("map").namespace("other");
            if thing.spec.size > 0 {
                attempt.require::<ConfigMap>(other()).await?;
            }
            let all: Vec<ConfigMap> = attempt.list(kube_rearm::Selection::all().all_namespaces()).await?;
            let places: Vec<_> = all.into_iter().filter_map(|map| map.metadata.namespace).collect();
            attempt.set_status(seen(format!(
                "{places:?} {}",
                attempt.read::<ConfigMap>(other()).await?.is_some()
            )));
            Ok(Progress::Ready)
        });
        let filter = kube_rearm::WatchFilter::default().namespace("two").namespace("one");
        Operator::new().watch_filter::<ConfigMap>(filter).manage(read)
    });
    let a = sim.add(thing("a"));
    for namespace in ["one", "two", "other"] {
        let mut map = config_map("map", "");
        map.metadata.namespace = Some(namespace.into());
        sim.then(Step::Apply((&map).into()));
    }
    assert_eq!((&sim.status(&a)["seen"], sim.tries(&a)), (&json!(r#"["one", "two"] false"#), 3));
    let a = sim.add(a.size(1));
    assert_has!(message(&sim, &a), "ConfigMap other/map does not exist", "watch filter");
}

#[test]
fn a_change_in_a_condition_that_its_author_set_wakes_a_reader() {
    let mut sim = scripted!(|world, thing, attempt| {
        thing.require_all(attempt).await?;
        let status = if world.cloud(|degraded: &mut bool| *degraded) { "True" } else { "False" };
        let own = json!({"type": "Degraded", "status": status, "reason": "Seen", "message": "", "lastTransitionTime": attempt.now()});
        attempt.set_status(json!({"conditions": [own]}));
        Ok(Progress::Ready)
    });
    let (base, reader) = (sim.add(thing("base")), sim.add(thing("reader").needs("base")));
    for (degraded, tries) in [(false, 1), (true, 2), (true, 2), (false, 3)] {
        sim.world().cloud(|now: &mut bool| *now = degraded);
        sim.then(Step::Retry((&base).into()));
        assert_eq!(sim.tries(&reader), tries);
    }
}
