//! Outages, and the episodes that status keeps.

use kube_rearm::{
    Checkpoint,
    query::{Criteria, Outage, Query, Resource},
    store::ResourceId,
};

use crate::cloud::*;

fn outages(query: &Query, criteria: Criteria) -> Vec<Outage> {
    query.outages(&criteria).unwrap().items
}

fn sizes(query: &Query) -> Vec<(String, u64, u64, bool)> {
    let mut all = Vec::from_iter(
        outages(query, Criteria::new())
            .into_iter()
            .map(|one| (one.scope, one.failed, one.waited, one.ended.is_some())),
    );
    all.sort();
    all
}

pub fn statuses(sim: &Simulator) -> Query {
    Query::from_statuses(sim.list::<Thing>().iter().map(|one| {
        let id =
            ResourceId::new("test", "Thing", Some("default"), one.name(), one.metadata.uid.as_ref().unwrap());
        Resource::new(id, one.status.clone().unwrap().rearm.lifecycle.unwrap().lifecycle().unwrap())
    }))
}

#[test]
fn a_quota_is_one_outage_in_each_scope_with_all_that_waited_or_was_deleted_whatever_their_names() {
    let mut sim = simulate(|operator| operator);
    let began = sim.now();
    sim.fail("*", quota());
    let mut far = thing("far");
    far.spec.scope = "other".into();
    // The message is "no room".
    for one in [thing("a"), thing("room"), thing("gone"), far, thing("b").needs("a"), thing("c").needs("b")] {
        sim.add(one);
    }
    sim.advance(HOUR);
    let both = |is_over| vec![(String::new(), 3, 2, is_over), ("other".into(), 1, 0, is_over)];
    assert_eq!([sizes(&sim.query()), sizes(&statuses(&sim))], [both(false), both(false)]);
    assert_eq!(
        Vec::from_iter(sim.query().causes(&Criteria::new()).items.iter().map(|group| group.failing)),
        [4]
    );

    sim.mend("*");
    sim.advance(HOUR);
    sim.delete(&thing("gone"));
    sim.advance(HOUR);
    assert_eq!(sizes(&sim.query()), both(true));
    let outage = outages(&sim.query(), Criteria::new().name("gone")).remove(0);
    assert!(outage.resources[0].deleted && outage.request_ids.contains(&"req-1".into()));
    assert_eq!(outage.ended_by.as_deref(), Some("succeeded"));
    assert!(
        between(began, outage.began) < SECOND && between(began + HOUR, outage.ended.unwrap()) < 16 * MINUTE
    );
    assert_eq!(sizes(&statuses(&sim)), [(String::new(), 2, 0, true), ("other".into(), 1, 0, true)]);

    sim.fail("a", quota());
    sim.add(thing("a").size(1));
    assert_eq!(sizes(&sim.query()).len(), 3, "it came back much later");
}

#[test]
fn a_missing_secret_and_a_cycle_are_outages_and_an_ordinary_wait_is_none() {
    let mut sim = simulate(|operator| operator);
    for n in 0..40 {
        let mut one = thing(&format!("t{n}"));
        one.spec.secret = Some("login".into());
        sim.apply(&one);
    }
    [thing("second").needs("first"), thing("first")].iter().for_each(|one| sim.apply(one));
    sim.advance(HOUR);
    sim.then(Step::Apply((&secret("login", "a-token")).into()));
    sim.advance(MINUTE);
    let [outage] = &outages(&sim.query(), Criteria::new())[..] else { panic!() };
    assert_eq!(
        (outage.waiting_for.as_deref(), outage.failed, outage.waited),
        (Some("Secret default/login"), 0, 40)
    );
    assert_eq!(outage.ended_by.as_deref(), Some("succeeded after a dependency changed"));

    [thing("x").needs("y"), thing("y").needs("x"), thing("behind").needs("x")]
        .iter()
        .for_each(|one| sim.apply(one));
    sim.advance(HOUR);
    assert_eq!(
        Vec::from_iter(outages(&sim.query(), Criteria::new().since(sim.now())).iter().map(|one| one.waited)),
        [3]
    );
    assert_eq!(
        Vec::from_iter(sim.query().overview(&Criteria::new()).problems.iter().map(|one| one.size)),
        [3]
    );
}

#[test]
fn a_window_finds_all_that_overlaps_it_though_nothing_happened_in_it() {
    let mut sim = simulate(|operator| operator);
    let start = sim.now();
    sim.fail("a", quota().until_edited());
    let uid = {
        let a = sim.add(thing("a"));
        sim.get(&a).unwrap().metadata.uid.unwrap()
    };
    sim.advance(100 * HOUR);
    sim.mend("a");
    sim.then(Step::Retry((&thing("a")).into()));
    sim.advance(10 * HOUR);
    for query in [sim.query(), statuses(&sim)] {
        let found = |from: u32| {
            let window = Criteria::new().since(start + from * HOUR).until(start + (from + 1) * HOUR);
            [query.errors(&uid, &window).unwrap().unwrap().episodes.len(), outages(&query, window).len()]
        };
        assert_eq!([found(50), found(105)], [[1; 2], [0; 2]]);
        assert_eq!(
            outages(&query, Criteria::new())[0].ended_by.as_deref(),
            Some("succeeded after a manual retry")
        );
    }
}

#[test]
fn status_keeps_the_last_three_episodes_in_a_bounded_size_and_at_no_extra_write() {
    let mut sim = simulate(|operator| operator);
    let (a, fine) = (sim.add(thing("a")), sim.add(thing("fine")));
    let uid = sim.get(&a).unwrap().metadata.uid.unwrap();
    let mut writes = Vec::new();
    for size in 1..=5 {
        let long = format!("{size}{}", "é".repeat(5000));
        sim.fail("a", Failure::invalid(&long).with_code(&long).terminal());
        sim.add(thing("a").size(size));
        sim.mend("a");
        let before = sim.status_writes();
        sim.then(Step::Retry((&a).into()));
        sim.advance(3 * HOUR);
        writes.push(sim.status_writes() - before);
    }
    assert_eq!(writes, [1; 5], "the write that says Ready");
    let past = &sim.status(&a)["lifecycle"]["past"];
    assert!(past.to_string().len() < 3 * 2048 && sim.status(&fine)["lifecycle"]["past"].is_null());

    sim.then(Step::LoseDisk);
    for query in [sim.query(), statuses(&sim)] {
        let errors = query.errors(&uid, &Criteria::new()).unwrap().unwrap();
        assert_eq!(
            Vec::from_iter(errors.episodes.iter().map(|one| &one.root_cause.message[..1])),
            ["5", "4", "3"]
        );
        assert!(
            errors
                .episodes
                .iter()
                .all(|one| one.root_cause.request_id.is_some() && one.ended > Some(one.began))
        );
        let (since, oldest) = (errors.coverage.since.unwrap(), errors.episodes[2].began);
        assert!(
            (3 * HOUR..4 * HOUR).contains(&between(since, oldest)),
            "from the end of the one that was dropped"
        );
        let before = query.errors(&uid, &Criteria::new().until(since - SECOND)).unwrap().unwrap();
        assert_eq!(before.coverage.none("failures"), "Nothing is known of failures in that span.");
    }
}

#[test]
fn a_status_of_the_first_release_vouches_for_no_time_before_it() {
    let objects = include_str!("../../migrations/format-1/operator/objects.jsonl")
        .lines()
        .map(|line| line.parse::<Value>().unwrap());
    let lives = objects.map(|object| {
        serde_json::from_value::<Checkpoint>(object["status"]["lifecycle"].clone())
            .unwrap()
            .lifecycle()
            .unwrap()
    });
    let ready = lives.into_iter().find(|life| life.state() == State::Ready).unwrap();
    let written = ready.updated_at();
    let query = Query::from_statuses([Resource::new(ResourceId::new("", "Network", None, "n", "u"), ready)]);
    assert_eq!(query.errors("u", &Criteria::new()).unwrap().unwrap().coverage.since, Some(written));
}

#[test]
fn history_goes_on_through_a_restore_from_a_backup() {
    let mut sim = simulate(|operator| operator);
    sim.fail("a", quota());
    let a = sim.add(thing("a"));
    sim.mend("a");
    sim.advance(MINUTE);
    sim.then(Step::Recreate((&a).into()));
    let uid = sim.get(&a).unwrap().metadata.uid.unwrap();
    let history = sim.query().history(&uid, &Criteria::new()).unwrap().unwrap();
    assert_has!(json!(history.entries), "req-1", "restored backup");
    assert!(history.entries.is_sorted_by(|a, b| a.sequence < b.sequence && a.at <= b.at));
}

#[test]
fn the_answers_of_two_shards_merge_and_count_nothing_twice() {
    let shard = |seed, name: &str| {
        let mut sim = Simulator::new(seed, |world| Operator::new().manage(things(world)));
        sim.fail("*", quota());
        sim.add(thing(name));
        sim.query().outages(&Criteria::new()).unwrap()
    };
    let mut all = shard(1, "a");
    [shard(2, "b"), shard(1, "a")].into_iter().for_each(|other| all.merge(other));
    assert_eq!(Vec::from_iter(all.items.iter().map(|one| one.failed)), [2]);
}

#[test]
fn the_log_has_one_line_for_a_new_cause_and_one_for_its_end_and_sums_up_repeats() {
    let log = crate::common::logged(|| {
        let mut sim = simulate(|operator| operator);
        sim.fail("*", quota());
        (0..30).for_each(|n| sim.apply(&thing(&format!("t{n}"))));
        sim.advance(16 * MINUTE);
        sim.mend("*");
        sim.advance(16 * MINUTE);
    });
    assert_eq!(
        ["new cause", "cause goes on", "cause ended", "no room"].map(|words| log.matches(words).count()),
        [1, 3, 1, 5],
        "{log}"
    );
    assert_has!(log, "resources=30");
}

#[test]
fn one_paused_member_does_not_change_the_advice_for_a_cause_and_the_future_has_no_outage() {
    let mut sim = simulate(|operator| operator);
    sim.fail("*", quota());
    ["a", "b"].into_iter().for_each(|name| drop(sim.add(thing(name))));
    sim.then(Step::Pause((&thing("a")).into(), true));
    let step = sim.query().overview(&Criteria::new()).problems.remove(0).next_step.unwrap();
    assert_has!(step.advice, "Raise the quota");
    assert!(outages(&sim.query(), Criteria::new().since(sim.now() + HOUR)).is_empty());
}
