//! What the page and the plugin count, held to the simulator's objects after every step.

use std::collections::{BTreeMap, BTreeSet};

use kube_rearm::query::Criteria;
use proptest::{prelude::*, test_runner::TestRunner};

use crate::{cloud::*, http::Server, kit::seeded, outages::statuses, plugin::rearm};

const NETWORKS: usize = 4;
const CODES: [&str; 2] = ["OverQuota", "Denied"];

#[derive(Clone, Debug)]
enum Move {
    /// An edit of one network, whose calls fail from now on with this code.
    Break(usize, &'static str),
    /// The cloud recovers, and every network is retried.
    Recover,
    Pause(usize, bool),
    Delete(usize),
    Secret(bool),
    Crash,
    Wait(std::time::Duration),
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let network = 0..NETWORKS;
    let one = prop_oneof![
        5 => (network.clone(), proptest::sample::select(&CODES[..])).prop_map(|(n, code)| Move::Break(n, code)),
        3 => Just(Move::Recover),
        2 => (network.clone(), any::<bool>()).prop_map(|(n, is_paused)| Move::Pause(n, is_paused)),
        1 => network.prop_map(Move::Delete),
        1 => any::<bool>().prop_map(Move::Secret),
        1 => Just(Move::Crash),
        // Most are shorter than a recovery, so that the page is seen in the middle of one.
        8 => (1..60_u32).prop_map(|milliseconds| Move::Wait(SECOND / 1000 * milliseconds)),
        3 => (1..90_u32).prop_map(|minutes| Move::Wait(MINUTE * minutes)),
    ];
    proptest::collection::vec(one, 25)
}

fn network(number: usize) -> Thing {
    thing(&format!("net-{number}"))
}

/// Each network has a subnet, which has a port. One attempt runs at a time, so that a recovery takes a while.
fn fleet() -> Simulator {
    let mut sim = simulate(|operator| operator.concurrency(1));
    sim.fail("*", quota());
    for n in 0..NETWORKS {
        let mut port = thing(&format!("port-{n}")).needs(&format!("subnet-{n}"));
        port.spec.secret = Some("login".into());
        [network(n), thing(&format!("subnet-{n}")).needs(network(n).name()), port]
            .iter()
            .for_each(|one| sim.apply(one));
    }
    sim.advance(MINUTE);
    sim
}

fn play(sim: &mut Simulator, next: &Move, size: u32) {
    match *next {
        Move::Break(n, code) => {
            let class = if code == CODES[0] { Class::Quota } else { Class::Auth };
            sim.fail(network(n).name(), Failure::new(class, "no room").with_code(code));
            sim.apply(&network(n).size(size));
        }
        Move::Recover => {
            sim.world().cloud(|cloud: &mut Cloud| cloud.failing.clear());
            (0..NETWORKS).for_each(|n| sim.step(Step::Retry((&network(n)).into())));
        }
        Move::Pause(n, is_paused) => sim.step(Step::Pause((&network(n)).into(), is_paused)),
        Move::Delete(n) => sim.delete(&network(n)),
        Move::Secret(true) => sim.apply(&secret("login", "a-token")),
        Move::Secret(false) => sim.delete(&secret("login", "")),
        Move::Crash => sim.step(Step::Crash),
        Move::Wait(time) => sim.advance(time),
    }
    sim.advance(SECOND / 1000);
}

/// Checks groups in the form of `list -o json` against each object's lifecycle, by its name.
fn check_groups(groups: &[Value], lives: &BTreeMap<String, Value>) {
    let mut seen = BTreeSet::new();
    let mut titles = BTreeSet::new();
    for group in groups {
        let title = group["title"].as_str().unwrap();
        assert!(titles.insert((title, group["scope"].as_str())), "{title} is there twice");
        let members = group["resources"].as_array().unwrap();
        let members = Vec::from_iter(members.iter().map(|one| one["name"].as_str().unwrap()));
        assert!(members.iter().all(|name| seen.insert(*name)), "{members:?} are in another group too");
        let count =
            |test: &dyn Fn(&Value) -> bool| members.iter().filter(|name| test(&lives[**name])).count();
        assert_eq!(group["ready"], count(&|life| life["state"] == "Ready"), "{title}");
        assert_eq!(group["paused"], count(&|life| life["paused"] == true), "{title}");
        match group["kind"].as_str().unwrap() {
            "Failure" => {
                let code = &group["cause"]["code"];
                let has_it = |life: &Value| {
                    [&life["latestFailure"], &life["rootCause"]].iter().any(|cause| cause["code"] == *code)
                };
                assert!(count(&has_it) as u64 >= group["failing"].as_u64().unwrap().max(1), "{title}");
            }
            "Wait" => {
                // What is there and not Ready has a cause of its own, under which those that wait for it belong.
                let awaited = title.strip_prefix("Thing default/").and_then(|rest| rest.split(' ').next());
                assert!(awaited.is_none_or(|name| !lives.contains_key(name)), "{title}: {lives:?}");
            }
            _ => {}
        }
    }
    for (name, life) in lives.iter().filter(|(_, life)| life["state"] != "Ready" || life["paused"] == true) {
        assert!(seen.contains(name.as_str()), "{name} is in no group: {life}");
    }
}

fn check_page_and_plugin(sim: &Simulator) {
    let lives = BTreeMap::from_iter(
        sim.list::<Thing>().iter().map(|one| (one.name().into(), json!(*sim.lifecycle(one)))),
    );
    let not_ready = lives.values().filter(|life| life["state"] != "Ready").count();
    let server = Server::new(sim.query(), None);
    let list = rearm(&format!("list -A -o json --server {}", server.url), "").json();
    let paused = lives.values().filter(|life| life["paused"] == true).count();
    assert_eq!(
        json!([list["total"], list["notReady"], list["paused"]]),
        json!([lives.len(), not_ready, paused])
    );
    let groups = list["groups"].as_array().unwrap();
    check_groups(groups, &lives);

    let page = server.get("").1;
    let is_cause = |group: &&Value| group["kind"] != "Work" && group["size"] != group["ready"];
    let headline = match (not_ready, groups.iter().filter(is_cause).count()) {
        (0, _) => format!("<h1>Ready: {} resources", lives.len()),
        (_, 0) => format!("<h1>Not Ready: {not_ready} of {} resources", lives.len()),
        (_, causes) => format!("<h1>Not Ready: {not_ready} of {} resources, for {causes} cause", lives.len()),
    };
    assert_has!(page, headline);
    for group in groups {
        assert_has!(page, format!("?problem={}", group["id"].as_str().unwrap()));
    }
}

/// With no operator to ask, the plugin goes by statuses. Those can be a moment behind, and must agree among themselves.
fn check_statuses(sim: &Simulator) {
    let all = sim.list::<Thing>();
    let lives =
        BTreeMap::from_iter(all.iter().map(|one| (one.name().into(), sim.status(one)["lifecycle"].clone())));
    if lives.values().any(Value::is_null) {
        return;
    }
    let query = statuses(sim);
    let overview = query.overview(&Criteria::new());
    assert_eq!(overview.not_ready() as usize, lives.values().filter(|life| life["state"] != "Ready").count());
    let with_members = |problem: &kube_rearm::query::Problem| {
        let mut group = json!(problem);
        group["resources"] = json!(query.resources(&Criteria::new().problem(&problem.id)).items);
        group
    };
    check_groups(&Vec::from_iter(overview.problems.iter().map(with_members)), &lives);
}

#[test]
fn counts_and_causes_are_those_of_the_objects_after_every_step() {
    let result = TestRunner::new(seeded("page", 16)).run(&moves(), |moves| {
        let mut sim = fleet();
        for (size, next) in (1..).zip(&moves) {
            play(&mut sim, next, size);
            check_page_and_plugin(&sim);
            check_statuses(&sim);
        }
        Ok(())
    });
    result.unwrap();
}

#[test]
fn causes_do_not_multiply_in_a_recovery() {
    let mut sim = fleet();
    play(&mut sim, &Move::Secret(true), 0);
    play(&mut sim, &Move::Recover, 0);
    let mut moments = 0;
    while sim.query().overview(&Criteria::new()).not_ready() > 0 {
        check_page_and_plugin(&sim);
        let problems = sim.query().overview(&Criteria::new()).problems;
        assert!(problems.len() <= 2, "the quota, and work under way: {problems:#?}");
        sim.advance(SECOND / 100);
        moments += 1;
    }
    assert!(moments > 3 * NETWORKS);
}
