//! A change costs nothing to those whom it does not concern.

use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use kube_rearm::Selection;

use crate::{cloud::*, scripted};

/// A Thing's `size` is the seconds that its attempts take. Size 9 fails, and size 8 stays in progress.
fn slow_things() -> Simulator {
    scripted!(|_, thing, attempt| {
        attempt.read::<ConfigMap>("settings").await?;
        tokio::time::sleep(thing.spec.size * SECOND).await;
        thing.require_all(attempt).await?;
        match thing.spec.size {
            9 => Err(quota()),
            8 => Ok(Progress::in_progress("Resizing", "it goes on", MINUTE)),
            _ => Ok(Progress::Ready),
        }
    })
}

fn painted(sim: &Simulator) -> Option<String> {
    sim.world().cloud(|painted: &mut Option<String>| painted.clone())
}

fn version(sim: &Simulator, thing: &Thing) -> String {
    sim.get(thing).unwrap().resource_version().unwrap()
}

#[test]
fn a_ready_dependent_stays_so_through_an_edit_and_is_checked_once_at_its_end_with_no_write() {
    let mut sim = slow_things();
    let base = sim.add(thing("base"));
    let dependent = sim.add(thing("dependent").needs("base"));
    let (written, since) = (version(&sim, &dependent), sim.lifecycle(&dependent).since());
    sim.add(base.clone().size(5));
    assert_eq!(version(&sim, &dependent), written);
    // Not even a check for another reason runs meanwhile.
    sim.annotate(&dependent, "colour", Some("red"));
    let annotated = version(&sim, &dependent);
    sim.advance(MINUTE);
    assert_eq!(sim.attempts(&dependent)[1..], [sim.lifecycle(&base).since()]);
    assert_eq!((sim.lifecycle(&dependent).since(), version(&sim, &dependent)), (since, annotated));
}

#[test]
fn a_check_that_is_under_way_when_the_edit_comes_takes_no_ready_either() {
    let mut sim = slow_things();
    let base = sim.add(thing("base"));
    let dependent = sim.add(thing("dependent").needs("base").size(3));
    sim.advance(MINUTE);
    let since = sim.lifecycle(&dependent).since();
    sim.then(Step::Retry((&dependent).into()));
    sim.add(base.size(7));
    sim.advance(MINUTE);
    let life = sim.lifecycle(&dependent);
    assert_eq!((life.since(), life.next_attempt_at(), sim.tries(&dependent)), (since, None, 3));
}

#[test]
fn a_dependent_falls_when_the_edit_fails_or_has_taken_too_long_even_across_a_restart() {
    for (size, falls_after) in [(9, 9 * SECOND), (8, 15 * MINUTE)] {
        let mut sim = slow_things();
        let base = sim.add(thing("base"));
        let dependent = sim.add(thing("dependent").needs("base"));
        let edited_at = sim.now();
        sim.add(base.size(size));
        sim.advance(MINUTE);
        sim.then(Step::Crash);
        sim.advance(HOUR);
        let fell_at = sim.attempts(&dependent)[1];
        assert_eq!(between(edited_at, fell_at).as_secs(), falls_after.as_secs());
        assert_eq!(sim.state(&dependent), State::AwaitingDependency);
    }
}

#[test]
fn a_retry_does_not_lengthen_the_wait_for_an_edit() {
    let mut sim = slow_things();
    let base = sim.add(thing("base"));
    let dependent = sim.add(thing("dependent").needs("base"));
    sim.add(base.size(8));
    sim.advance(10 * MINUTE);
    sim.then(Step::Retry((&dependent).into()));
    sim.advance(6 * MINUTE);
    assert_eq!(sim.state(&dependent), State::AwaitingDependency);
}

#[test]
fn an_object_does_not_wait_for_the_edit_of_its_own_child_which_only_it_can_put_right() {
    let mut sim = scripted!(|_, _, attempt| {
        let settings: ConfigMap = attempt.require("settings").await?;
        let pod = json!({"metadata": {"labels": settings.data}});
        let web =
            json!({"metadata": {"name": "web"}, "spec": {"replicas": 1, "selector": {}, "template": pod}});
        attempt.apply::<Deployment>(&serde_json::from_value(web)?).await?;
        attempt.require::<Deployment>("web").await.map(|_| Progress::Ready)
    });
    sim.apply(&config_map("settings", "first"));
    let parent = sim.add(thing("parent"));
    sim.advance(MINUTE);
    assert_eq!(sim.state(&parent), State::Ready);

    sim.step(Step::StallWorkloads(true));
    let web: Deployment = serde_json::from_value(json!({"metadata": {"name": "web"}})).unwrap();
    for value in ["broken", "corrected"] {
        sim.apply(&config_map("settings", value));
        sim.advance(10 * SECOND);
        let labels = sim.get(&web).unwrap().spec.unwrap().template.metadata.unwrap().labels.unwrap();
        assert_eq!((labels["value"].as_str(), sim.state(&parent)), (value, State::AwaitingDependency));
    }
}

#[test]
fn the_edit_of_one_dependency_does_not_hide_that_another_has_failed() {
    let mut sim = slow_things();
    let [slow, broken] = ["slow", "broken"].map(|name| sim.add(thing(name)));
    let dependent = sim.add(thing("dependent").needs("slow").needs("broken"));
    sim.add(slow.size(8));
    sim.add(broken.size(9));
    assert_eq!(sim.state(&dependent), State::Ready);
    sim.advance(10 * SECOND);
    assert_eq!(sim.state(&dependent), State::AwaitingDependency);
}

#[test]
fn what_a_check_has_set_in_status_is_published_though_it_then_meets_an_edit() {
    let mut sim = scripted!(|_, thing, attempt| {
        attempt.set_status(seen(attempt.now()));
        tokio::time::sleep(thing.spec.size * SECOND).await;
        thing.require_all(attempt).await.map(|_| Progress::Ready)
    });
    let base = sim.add(thing("base"));
    let dependent = sim.add(thing("dependent").needs("base").size(3));
    sim.advance(MINUTE);
    sim.then(Step::Retry((&dependent).into()));
    sim.add(base.size(60));
    sim.advance(5 * SECOND);
    assert_eq!(sim.status(&dependent)["seen"], sim.attempts(&dependent)[1].to_string());
}

#[test]
fn an_edit_of_the_dependent_itself_waits_for_no_other_edit_to_show_what_it_needs() {
    let mut sim = slow_things();
    let base = sim.add(thing("base"));
    let dependent = sim.add(thing("dependent").needs("base"));
    sim.add(base.size(8));
    sim.add(dependent.clone().size(1));
    sim.advance(SECOND);
    assert_eq!(sim.state(&dependent), State::AwaitingDependency);
}

#[test]
fn a_wake_that_finds_nothing_writes_no_status_and_costs_one_check_after_a_lost_disk() {
    let mut sim = slow_things();
    sim.apply(&config_map("settings", "first"));
    let a = sim.add(thing("a"));
    let written = version(&sim, &a);
    sim.then(Step::Apply((&config_map("settings", "second")).into()));
    sim.then(Step::Crash);
    assert_eq!((sim.tries(&a), version(&sim, &a)), (2, written.clone()));
    sim.then(Step::LoseDisk);
    sim.advance(MINUTE);
    assert_eq!((sim.tries(&a), version(&sim, &a)), (3, written));

    // The next write takes the newer version with it.
    sim.then(Step::Retry((&a).into()));
    sim.then(Step::LoseDisk);
    sim.advance(MINUTE);
    assert_eq!(sim.tries(&a), 4);
}

#[test]
fn an_input_that_goes_back_while_nobody_leads_is_not_missed_and_costs_one_write_in_all() {
    let mut sim = scripted!(|world, thing, _| {
        let colour = thing.annotations().get("colour").cloned();
        world.cloud(|painted: &mut Option<String>| *painted = colour);
        Ok(Progress::Ready)
    });
    let a = sim.add(thing("a"));
    let writes = sim.status_writes();
    for colour in ["red", "green", "blue"] {
        sim.annotate(&a, "colour", Some(colour));
        sim.advance(SECOND);
    }
    assert_eq!((painted(&sim), sim.status_writes() - writes), (Some("blue".into()), 1));
    sim.stop();
    sim.annotate(&a, "colour", None);
    sim.step(Step::LoseDisk);
    sim.start();
    sim.advance(MINUTE);
    assert_eq!((painted(&sim), sim.status_writes() - writes), (None, 1));
}

#[test]
fn a_new_generation_that_is_undone_or_only_a_deletion_does_not_excuse_that_write() {
    let undo_an_edit = |sim: &mut Simulator, base: Thing| {
        sim.then(Step::Snapshot);
        sim.add(base.size(1));
        sim.advance(MINUTE);
        sim.then(Step::Restore);
    };
    let delete = |sim: &mut Simulator, base: Thing| sim.delete(&base);
    for prepare in [undo_an_edit, delete] {
        let mut sim = Simulator::new(0, |world| {
            let painter = script!(world, |world, thing, attempt| {
                thing.require_all(attempt).await?;
                if thing.name() == "a" {
                    let colour = thing.annotations().get("colour").cloned();
                    world.cloud(|painted: &mut Option<String>| *painted = colour);
                }
                Ok(Progress::Ready)
            });
            Operator::new().resync_period(Period::NEVER).manage_with(painter, KindOptions::new().disposable())
        });
        let base = sim.add(thing("base"));
        let a = sim.add(thing("a").needs("base"));
        prepare(&mut sim, base);
        sim.advance(MINUTE);
        sim.annotate(&a, "colour", Some("red"));
        sim.advance(MINUTE);
        assert_eq!(painted(&sim), Some("red".into()));

        sim.stop();
        sim.annotate(&a, "colour", None);
        sim.step(Step::LoseDisk);
        sim.start();
        sim.advance(MINUTE);
        assert_eq!(painted(&sim), None);
    }
}

#[test]
fn a_replica_that_leads_again_checks_what_another_may_have_done_behind_a_lagging_checkpoint() {
    let mut sim = slow_things();
    sim.apply(&config_map("settings", "first"));
    let [lagging, fresh] = ["lagging", "fresh"].map(|name| sim.add(thing(name)));
    sim.then(Step::Apply((&config_map("settings", "second")).into()));
    sim.then(Step::Retry((&fresh).into()));
    let (writes, tries) = (sim.status_writes(), [&lagging, &fresh].map(|one| sim.tries(one)));
    for _ in 0..2 {
        sim.then(Step::Failover);
        sim.advance(MINUTE);
    }
    assert_eq!([&lagging, &fresh].map(|one| sim.tries(one)), [tries[0] + 2, tries[1]]);
    assert_eq!(sim.status_writes(), writes);
}

#[test]
fn a_list_by_a_field_has_and_is_woken_by_only_what_matches_or_has_matched() {
    let mut sim = scripted!(|_, thing, attempt| {
        let found = attempt.list::<ConfigMap>(Selection::all().field("data.value", thing.name())).await?;
        attempt.set_status(seen(Vec::from_iter(found.iter().map(ResourceExt::name_any)).join(" ")));
        Ok(Progress::Ready)
    });
    let [a, b] = ["a", "b"].map(|name| sim.add(thing(name)));
    let mut after = |name: &str, value: &str| {
        sim.then(Step::Apply((&config_map(name, value)).into()));
        [&a, &b].map(|one| format!("{} {}", sim.tries(one), sim.status(one)["seen"].as_str().unwrap()))
    };
    assert_eq!(after("x", "a"), ["2 x", "1 "]);
    assert_eq!(after("y", "A"), ["2 x", "1 "]);
    assert_eq!(after("y", "a"), ["3 x y", "1 "]);
    assert_eq!(after("x", "b"), ["4 y", "2 x"]);

    // The selection is stored, and so a change during downtime is found.
    sim.stop();
    sim.apply(&config_map("z", "b"));
    sim.step(Step::LoseDisk);
    sim.start();
    sim.advance(MINUTE);
    assert_eq!((sim.tries(&a), sim.status(&b)["seen"].take()), (4, json!("x z")));
}

#[test]
fn a_selection_by_a_field_that_is_not_watched_or_of_too_many_bytes_is_refused() {
    let mut sim = scripted!(|_, thing, attempt| {
        attempt.list::<Secret>(Selection::all().field(&thing.spec.needs[0], "x")).await?;
        Ok(Progress::Ready)
    });
    let [by_name, by_type] =
        [("a", "metadata.name"), ("b", "type")].map(|(name, path)| sim.add(thing(name).needs(path)));
    assert_eq!(sim.state(&by_name), State::Ready);
    assert_has!(sim.lifecycle(&by_type).root_cause().unwrap(), "BadReference", "cannot select by \"type\"");
    let long = sim.add(thing("c").needs(&format!("metadata.{}", "x".repeat(9000))));
    assert_has!(sim.lifecycle(&long).root_cause().unwrap(), "BadReference", "more than 8192 bytes");
}
