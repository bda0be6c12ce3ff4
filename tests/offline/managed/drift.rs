//! Updates, and changes behind the operator's back.

use super::*;

fn mended(sim: &Simulator, thing: &Thing) -> Vec<String> {
    sim.events(thing)
        .into_iter()
        .filter(|event| event.reason == "DriftMended")
        .map(|event| event.message)
        .collect()
}

/// Story 40.
#[test]
fn drift_and_the_deletion_of_what_is_disposable_are_mended_and_told_and_an_edit_is_not_drift() {
    for lag in [0, 20] {
        let mut sim = configured::<TAG>(Managed::disposable);
        sim.model().lag_reads(SECOND * lag);
        let a = sim.add(thing("a"));
        sim.ready_within(MINUTE, &a);
        sim.add(thing("a").size(2));
        for change in [json!({"size": 9}), Value::Null] {
            sim.advance(2 * HOUR);
            sim.model().tamper("id-1", change);
        }
        sim.advance(2 * HOUR);
        let told =
            ["size had drifted to 9, and is 2 again", "id-1 had been deleted outside, so it is made anew"];
        assert_eq!(
            (mended(&sim, &a), sim.sent("update"), sim.ids()),
            (told.map(String::from).into(), 2, vec!["id-2".into()])
        );
        assert_has!(sim.history(&a), told[0], told[1]);
    }
}

#[test]
fn a_check_that_finds_nothing_is_one_read_and_no_write() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    let counts = |sim: &Simulator| {
        (sim.status_writes(), sim.records(&a).len(), sim.world().calls().len() - sim.tries(&a))
    };
    let before = counts(&sim);
    sim.advance(5 * HOUR);
    assert_eq!((counts(&sim), sim.tries(&a), before.0), (before, 6, 2));
}

/// Story 39.
#[test]
fn an_update_that_is_accepted_and_ignored_names_the_field_and_backs_off() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    sim.quirks(|quirks| quirks.ignores_updates = true);
    sim.add(thing("a").size(2));
    assert_has!(sim.condition(&a, "Ready"), "False", "size is 0, not 2");
    sim.advance(2 * HOUR);
    assert_has!(sim.condition(&a, "Stalled"), "UpdateIgnored", "size is 0, not 2");
    assert!((20..50).contains(&sim.sent("update")) && mended(&sim, &a).is_empty(), "{}", sim.sent("update"));
    sim.quirks(|quirks| quirks.ignores_updates = false);
    sim.ready_within(15 * MINUTE, &a);
}

#[test]
fn a_field_that_cannot_change_stops_the_whole_update() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    let mut moved = thing("a").size(1);
    moved.spec.scope = "west".into();
    sim.add(moved);
    assert_has!(sim.trouble(&a), r#"Invalid Immutable: zone is "", not "west""#);
    assert_eq!(sim.sent("update"), 0);
}

#[test]
fn mending_the_same_drift_again_and_again_is_reported() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    for size in 1..=3 {
        assert!(!sim.warnings(&a).contains(&"DriftLoop".into()));
        sim.model().tamper("id-1", json!({"size": size}));
        sim.advance(HOUR);
    }
    assert!(sim.warnings(&a).contains(&"DriftLoop".into()));
    assert_has!(sim.metrics(), "rearm_loops_total{kind=\"Thing\",loop=\"Drift\"} 1");
}
