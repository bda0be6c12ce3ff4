//! The test kit itself: what it catches, and long runs of it on the library.

mod first;
mod gallery;
mod http;
mod model_cloud;
mod reports;
mod tcp;
mod trials;

use std::{cell::Cell, rc::Rc};

use kube_rearm::{
    lifecycle::Lifecycle,
    store::Retention,
    testing::{Counterexample, Scenario, strategies},
};
use proptest::{
    prelude::*,
    strategy::ValueTree,
    test_runner::{FileFailurePersistence, RngSeed, TestRunner},
};

use crate::{cloud::*, common::rounds};

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override it.
pub fn seeded(name: &str, cases: u64) -> ProptestConfig {
    let file = format!("proptest-regressions/{name}.txt").leak();
    ProptestConfig {
        cases: rounds("PROPTEST_CASES", cases) as u32,
        rng_seed: RngSeed::Fixed(rounds("PROPTEST_RNG_SEED", 0)),
        failure_persistence: Some(Box::new(FileFailurePersistence::Direct(file))),
        ..ProptestConfig::default()
    }
}

#[track_caller]
fn caught(scenario: Scenario, rule: &str) -> Counterexample {
    let scenario = scenario.regressions(None);
    let found = scenario.check().unwrap_err();
    println!("{} steps: {found}", found.steps.len());
    assert!(found.violation.rule == rule && found.steps.len() <= 10, "{found}");
    assert_eq!(scenario.replay(&found.steps).unwrap_err().to_string(), found.to_string());
    found
}

fn creating(looks: bool) -> Scenario {
    let build = move |world: &World| {
        Operator::new().manage(script!((world.clone(), looks), |(world, looks), _, attempt| {
            let key = attempt.idempotency_key().to_owned();
            let exists = match looks {
                true => world.call(|made: &mut Vec<String>| Ok(made.contains(&key))).await?,
                false => attempt.remembered("made").is_some(),
            };
            if !exists {
                world
                    .call(|made: &mut Vec<String>| {
                        made.push(key);
                        Ok(())
                    })
                    .await?;
                attempt.remember("made", "yes").await?;
            }
            Ok(Progress::Ready)
        }))
    };
    let is_unique =
        |made: &mut Vec<String>| made.iter().collect::<std::collections::BTreeSet<_>>().len() == made.len();
    Scenario::new(build)
        .object(&thing("a"))
        .always("one for each object", move |sim| sim.world().cloud(is_unique))
}

#[test]
fn a_reconciler_that_creates_without_looking_is_caught() {
    insta::assert_snapshot!(caught(creating(false), "one for each object"));
    creating(true).check().unwrap();
}

fn giving_up(terminal: bool) -> Scenario {
    let build = move |world: &World| {
        Operator::new().terminal_period(Period::NEVER).manage(script!(
            (world.clone(), terminal),
            |(world, terminal), thing, attempt| {
                ensure(world, thing, attempt)
                    .await
                    .map_err(|failure| if *terminal { failure.terminal() } else { failure })
            }
        ))
    };
    Scenario::new(build).object(&thing("a"))
}

#[test]
fn a_reconciler_that_calls_a_curable_error_terminal_with_no_rearm_is_caught() {
    assert_has!(caught(giving_up(true), "convergence"), "TerminalFailed with no next attempt");
    giving_up(false).cover().unwrap();
}

fn reading(declared: bool) -> Scenario {
    let build = move |world: &World| {
        Operator::new().manage(script!((world.clone(), declared), |(world, declared), _, attempt| {
            let settings: Option<ConfigMap> = match declared {
                true => attempt.read("settings").await?,
                false => kube::Api::default_namespaced(world.client()).get_opt("settings").await?,
            };
            attempt.set_status(seen(json!(settings.map(|map| map.data))));
            Ok(Progress::Ready)
        }))
    };
    Scenario::new(build)
        .without_effect("spec")
        .object(&thing("a"))
        .object(&config_map("settings", "one"))
        .object(&config_map("settings", "two"))
}

#[test]
fn a_reconciler_that_reads_behind_the_librarys_back_is_caught() {
    caught(reading(false), "no lost wake-up");
    reading(true).cover().unwrap();
}

fn family(policy: Policy, cluster_faults: bool) -> Scenario {
    let build = move |world: &World| {
        Operator::new()
            .policy(policy.clone())
            .concurrency(2)
            .retention(Retention::default().max_events(60))
            .manage(things(world))
    };
    let mut c = thing("c").needs("a");
    (c.spec.secret, c.spec.scope) = (Some("login".into()), "other".into());
    let things = [
        thing("a"),
        thing("a").size(2),
        thing("b").needs("a"),
        thing("b"),
        c,
        thing("d").needs("b").needs("c"),
    ];
    let scenario = things.iter().fold(Scenario::new(build), Scenario::object);
    let scenario = scenario.object(&secret("login", "one-token")).object(&secret("login", "two-token"));
    if cluster_faults {
        return scenario.cluster_faults();
    }
    scenario.eventually("the cloud holds what is Ready, and nothing that has gone", |sim| {
        let (made, all) = (sim.world().cloud(|cloud: &mut Cloud| cloud.made.clone()), sim.list::<Thing>());
        let is_made = |one: &Thing| made.get(one.metadata.uid.as_ref().unwrap()) == Some(&one.spec.size);
        made.keys().all(|key| all.iter().any(|one| one.metadata.uid.as_ref() == Some(key)))
            && all.iter().all(|one| sim.state(one) != State::Ready || is_made(one))
    })
}

/// `SCHEDULES` makes it a long run. In three of four schedules the cluster has faults too.
#[test]
fn the_library_keeps_its_promises_under_any_schedule_and_policy() {
    let saved = include_str!("../../../proptest-regressions/schedules.txt").lines();
    let saved = saved.filter_map(|line| line.split('#').next()?.trim().parse().ok());
    let (first, steps) = (rounds("FIRST_SCHEDULE", 0), Rc::new(Cell::new(0)));
    for seed in saved.chain(first..first + rounds("SCHEDULES", 40)) {
        let mut runner =
            TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(seed), ..ProptestConfig::default() });
        let policy = strategies::policy().new_tree(&mut runner).unwrap().current();
        let counted = steps.clone();
        let count = move |_: &Simulator| counted.replace(counted.get() + 1) < u64::MAX;
        let scenario = family(policy.clone(), seed % 4 != 0)
            .always("counting", count)
            .seed(seed)
            .aimed(0)
            .cases(1)
            .steps(200)
            .regressions(None);
        if let Err(found) = scenario.converges_within(26 * HOUR).cover() {
            panic!("add {seed} to proptest-regressions/schedules.txt\n{policy:?}\n{found}");
        }
    }
    println!("{} steps", steps.get());
}

#[test]
fn the_same_seed_gives_the_same_run() {
    let objects = [thing("a"), thing("b").needs("a"), thing("c")].each_ref().map(Into::into);
    let steps = proptest::collection::vec(strategies::step(&objects), 300)
        .new_tree(&mut TestRunner::deterministic())
        .unwrap()
        .current();
    let run = |seed| {
        let mut sim = Simulator::new(seed, |world| Operator::new().manage(things(world)));
        steps.iter().for_each(|step| sim.step(step.clone()));
        (sim.world().calls(), json!(sim.list::<Thing>()))
    };
    assert_eq!(run(1), run(1));
    assert_ne!(run(1).0, run(2).0);
}

#[test]
fn a_reconciler_can_write_children_through_the_simulators_client() {
    use kube::api::{Api, Patch, PatchParams};
    let build = |world: &World| {
        let parent = script!(world, |world, thing, attempt| {
            let (maps, name) = (Api::<ConfigMap>::default_namespaced(world.client()), thing.name());
            if attempt.lifecycle().is_deleting() {
                if maps.get_opt(name).await?.is_some() {
                    maps.delete(name, &Default::default()).await?;
                }
                return Ok(Progress::Ready);
            }
            let mut child = config_map(name, &thing.spec.size.to_string());
            child.metadata.owner_references =
                Some(Vec::from_iter(kube::Resource::controller_owner_ref(thing, &())));
            maps.patch(name, &PatchParams::apply("test").force(), &Patch::Apply(child)).await?;
            Ok(Progress::Ready)
        });
        Operator::new().manage_with(parent, KindOptions::new().owns::<ConfigMap>())
    };
    let follows = |sim: &Simulator| {
        sim.list::<Thing>()
            .iter()
            .all(|one| sim.list::<ConfigMap>()[0].data == config_map("a", &one.spec.size.to_string()).data)
    };
    let scenario = ["spec.needs", "spec.scope", "spec.secret"]
        .into_iter()
        .fold(Scenario::new(build), Scenario::without_effect)
        .object(&thing("a"))
        .object(&thing("a").size(2))
        .object(&config_map("a", "tampered"));
    scenario.eventually("the child follows its parent", follows).cover().unwrap();
}

proptest! {
    #![proptest_config(seeded("inputs", 64))]

    #[test]
    fn the_input_strategy_drives_the_machine_and_its_log_replays(policy in strategies::policy(), seed: u64) {
        let mut runner = TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(seed), ..ProptestConfig::default() });
        let (mut life, mut log, mut now) = (Lifecycle::default(), Vec::new(), Timestamp::UNIX_EPOCH);
        for _ in 0..200 {
            let (wait, input) = (strategies::duration(), strategies::input(life.attempts(), now)).new_tree(&mut runner).unwrap().current();
            log.extend(life.step(input, &policy, now, seed as u32).unwrap());
            now += wait;
        }
        prop_assert_eq!(Lifecycle::replay(&log).unwrap(), life);
    }
}
