//! What recovery costs with many resources. Time is virtual, so the figures are exact.

use std::time::Duration;

use crate::cloud::*;

fn failing(sim: &mut Simulator, count: usize, failure: Failure) -> Vec<Thing> {
    sim.fail("*", failure);
    let all: Vec<_> = (0..count).map(|n| thing(&format!("t{n}"))).collect();
    all.iter().for_each(|one| sim.apply(one));
    all
}

fn blocked_by_one_quota(seed: u64) -> (Simulator, Vec<Thing>) {
    let mut sim = Simulator::new(seed, |world| Operator::new().manage(things(world)));
    let all = failing(&mut sim, 100, quota());
    sim.advance(8 * HOUR);
    (sim, all)
}

/// `SEEDS` makes it a long run.
#[test]
fn a_hundred_resources_blocked_for_eight_hours_are_back_within_seconds() {
    let (mut lag, mut most_calls) = (Duration::ZERO, 0);
    let seeds = crate::common::rounds("SEEDS", 3);
    for seed in 0..seeds {
        let (mut sim, all) = blocked_by_one_quota(seed);
        most_calls = all.iter().map(|one| sim.tries(one)).fold(most_calls, usize::max);
        sim.mend("*");
        let lifted = sim.now();
        sim.advance(5 * MINUTE);
        assert!(all.iter().all(|one| sim.state(one) == State::Ready));
        lag += all.iter().map(|one| between(lifted, sim.lifecycle(one).since())).sum::<Duration>()
            / 100
            / seeds as u32;
    }
    println!("mean time to Ready {lag:.1?}, and at most {most_calls} failed calls");
    assert!(lag < 10 * SECOND && most_calls <= 42, "{lag:?} {most_calls}");
}

#[test]
fn a_quota_that_lifts_for_only_one_wastes_two_calls() {
    let (mut sim, all) = blocked_by_one_quota(0);
    all[1..].iter().for_each(|one| sim.fail(one.name(), quota()));
    sim.mend("*");
    sim.ready_within(15 * MINUTE, &all[0]);
    sim.advance(HOUR);
    assert_eq!(
        all.iter().flat_map(|one| sim.rearms(one)).filter(|reason| *reason != Reason::Resync).count(),
        2
    );
}

#[test]
fn a_line_makes_one_call_in_each_gap_across_a_restart_and_a_failover_unless_it_is_turned_off() {
    for (is_on, calls) in [(true, 10..30), (false, 40..200)] {
        let mut sim = simulate(move |operator| operator.shared_cause_wakes(is_on));
        failing(&mut sim, 100, quota());
        sim.advance(12 * MINUTE);
        for step in [Step::Advance(SECOND), Step::Crash, Step::LoseDisk, Step::Failover] {
            let before = sim.world().calls().len();
            sim.step(step.clone());
            sim.advance(SECOND * 125);
            let made = sim.world().calls().len() - before;
            assert!(calls.contains(&made), "{is_on} {step}: {made}");
        }
    }
}

#[test]
fn a_newcomer_takes_the_next_turn_and_an_edit_or_a_retry_needs_none() {
    let mut sim = simulate(|operator| operator);
    let all = failing(&mut sim, 100, quota());
    sim.advance(HOUR);
    let writes = sim.status_writes();
    sim.advance(MINUTE);
    assert!(sim.status_writes() - writes < 12, "one that waits writes nothing");
    assert!(sim.status(&all[0])["lifecycle"]["turnBy"].is_string());
    let tries = [sim.tries(&all[0]), sim.tries(&all[1])];
    sim.apply(&all[0].clone().size(9));
    sim.step(Step::Retry((&all[1]).into()));
    sim.advance(SECOND / 10);
    assert_eq!([sim.tries(&all[0]) - 1, sim.tries(&all[1]) - 1], tries);

    all.iter().for_each(|one| sim.fail(one.name(), quota()));
    sim.apply(&thing("blip"));
    sim.advance(SECOND / 10);
    sim.mend("*");
    sim.ready_within(11 * SECOND, &thing("blip"));
}

#[test]
fn of_two_causes_with_the_same_words_the_one_that_clears_leaves_nobody_past_the_cap() {
    let mut sim = simulate(|operator| operator);
    let all = failing(&mut sim, 300, quota());
    all.iter().filter(|one| !one.name().ends_with('7')).for_each(|one| sim.fail(one.name(), quota()));
    sim.advance(HOUR);
    sim.mend("*");
    sim.advance(15 * MINUTE);
    for one in &all {
        assert_eq!(sim.state(one) == State::Ready, one.name().ends_with('7'), "{}", one.name());
        let longest = sim.attempts(one).windows(2).map(|pair| between(pair[0], pair[1])).max().unwrap();
        assert!(longest < 15 * MINUTE + SECOND, "{longest:?}");
    }
}

#[test]
fn repeats_of_a_crowd_cost_few_writes_and_events_and_status_is_never_far_behind() {
    let mut sim = simulate(|operator| operator);
    let all = failing(&mut sim, 200, Failure::new(Class::Unknown, "no turns for this"));
    sim.advance(2 * MINUTE);
    let posted = all.iter().map(|one| sim.events(one).len()).sum::<usize>();
    assert!(sim.world().calls().len() > 2000 && sim.status_writes() < 200 + 150, "{}", sim.status_writes());
    assert!(posted == 200 && !sim.metrics().contains("rearm_events_dropped_total 0"));

    sim.fail("t7", Failure::invalid("news"));
    sim.advance_until(MINUTE, |sim| sim.state(&all[7]) == State::TerminalFailed).unwrap();
    sim.advance(SECOND / 10);
    assert_has!(format!("{} {:?}", sim.status(&all[7]), sim.warnings(&all[7])), "TerminalFailed", "news");
    let attempts: Vec<_> = all.iter().map(|one| sim.lifecycle(one).attempts()).collect();
    sim.advance(5 * MINUTE + SECOND);
    for (one, attempts) in all.iter().zip(attempts) {
        assert!(sim.status(one)["lifecycle"]["attempts"].as_u64().unwrap() >= attempts);
    }
}

#[test]
fn an_edit_does_not_wait_for_a_thousand_new_objects() {
    let mut sim = simulate(|operator| operator.concurrency(4));
    let old = sim.add(thing("old"));
    (0..1000).for_each(|n| sim.apply(&thing(&format!("t{n}"))));
    sim.advance(SECOND / 10);
    sim.apply(&old.clone().size(2));
    sim.advance(SECOND / 20);
    assert!(sim.tries(&old) == 2 && sim.made() < 100);
}

fn calls_of_siblings(count: usize) -> usize {
    let mut sim = simulate(|operator| operator.resync_period(Period::NEVER).terminal_period(Period::NEVER));
    sim.add(thing("parent"));
    for n in 0..count / 2 {
        sim.fail(&format!("bad{n}"), Failure::invalid("for good"));
        sim.apply(&thing(&format!("bad{n}")).needs("parent"));
    }
    for n in 0..count / 2 {
        sim.apply(&thing(&format!("good{n}")).needs("parent"));
        sim.advance(10 * SECOND);
    }
    sim.advance(24 * HOUR);
    assert_eq!(sim.made(), count / 2 + 1);
    sim.world().calls().len()
}

#[test]
fn a_thousand_siblings_cost_calls_in_proportion_to_their_number() {
    let (some, many) = (calls_of_siblings(250), calls_of_siblings(1000));
    println!("{some} calls for 250 siblings, and {many} for 1,000");
    assert!(many < 5 * some && many < 10_000, "{some} {many}");
}
