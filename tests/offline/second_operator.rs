//! Two operators that share no Lease.

use crate::cloud::*;

fn standing_back(sim: &Simulator) -> [u32; 2] {
    [sim.handle(), sim.second_handle()].map(|handle| {
        let text = handle.map(|handle| handle.metrics_text()).unwrap_or_default();
        text.lines()
            .find_map(|line| line.strip_prefix("rearm_standing_back{kind=\"Thing\"} ")?.parse().ok())
            .unwrap_or(0)
    })
}

fn both(seed: u64) -> (Simulator, [Thing; 3]) {
    let mut sim =
        Simulator::new(seed, |world| Operator::new().resync_period(Period::NEVER).manage(things(world)));
    sim.step(Step::SecondOperator(true));
    let all = [thing("a"), thing("b").needs("a"), thing("c").needs("missing")].map(|one| sim.add(one));
    sim.advance(10 * SECOND);
    (sim, all)
}

#[test]
fn exactly_one_stands_back_and_says_so_and_nothing_is_written_at_rest() {
    let mut losers = std::collections::BTreeSet::new();
    for seed in 0..8 {
        let (mut sim, all) = both(seed);
        losers.insert(standing_back(&sim));
        for one in &all {
            assert_eq!(sim.warnings(one), ["SecondOperator"], "seed {seed}");
        }
        let (writes, tries) = (sim.status_writes(), sim.tries(&all[0]));
        sim.advance(9 * MINUTE);
        assert_eq!(sim.status_writes(), writes);

        // The one that stands back asks now and then whether the other lives, and calls no cloud.
        sim.advance(HOUR);
        assert!(sim.status_writes() - writes < 60 && standing_back(&sim).contains(&3), "seed {seed}");
        let a = sim.add(thing("a").size(1));
        sim.then(Step::Delete((&all[1]).into()));
        assert_eq!((sim.tries(&a), sim.made()), (tries + 1, 1));
        sim.check_promises().unwrap();
    }
    assert_eq!(losers, [[0, 3], [3, 0]].into());
}

#[test]
fn the_one_that_stood_back_goes_on_once_the_other_is_silent() {
    let (mut sim, [a, b, _]) = (0..).map(both).find(|(sim, _)| standing_back(sim) == [3, 0]).unwrap();
    assert_has!(sim.history(&a), "a second operator manages this too");
    sim.step(Step::SecondOperator(false));
    let b = sim.add(b.size(5));
    sim.advance(58 * SECOND);
    assert_eq!(sim.status(&b)["seen"], "0");
    sim.advance(10 * SECOND);
    assert_eq!((&sim.status(&b)["seen"], standing_back(&sim)), (&json!("5"), [2, 0]));
    let tries = sim.tries(&a);
    sim.advance(9 * MINUTE);
    assert_eq!((standing_back(&sim), sim.tries(&a)), ([0, 0], tries));
}

#[test]
fn one_foreign_write_is_answered_and_is_no_reason_to_stand_back() {
    for (shown, tries) in [("0", 1), ("theirs", 2)] {
        let mut sim = simulate(|operator| operator);
        let mut a = sim.add(thing("a"));
        let (own, mut status) = (sim.status(&a), sim.status(&a));
        (status["lifecycle"]["store"], status["seen"]) = (json!("0"), json!(shown));
        a.status = serde_json::from_value(status).unwrap();
        let a = sim.add(a);
        assert_eq!(
            (&sim.status(&a)["lifecycle"]["store"], &sim.status(&a)["seen"]),
            (&own["lifecycle"]["store"], &own["seen"])
        );
        assert_eq!((sim.tries(&a), standing_back(&sim)), (tries, [0, 0]));
        assert_has!(sim.history(&a), "another store, 0, wrote its status");
    }
}
