//! Which failures are one cause.

use crate::cloud::*;

/// Whether two resources, `db-1` and `db-2`, that fail with these messages have one cause.
fn fold(first: &str, second: &str) -> bool {
    let mut sim = simulate(|operator| operator);
    let [first, second] = [("db-1", first), ("db-2", second)].map(|(name, message)| {
        sim.fail(name, Failure::new(Class::Quota, message));
        let one = sim.add(thing(name));
        sim.lifecycle(&one).root_cause().unwrap().fingerprint.clone()
    });
    first == second
}

#[test]
fn ids_times_and_the_resources_own_name_do_not_part_a_cause() {
    for (first, second) in [
        ("No. ActivityId: 4a1f-01, v2", "No. ActivityId: 9c2e-77, v2"),
        ("No (Request-ID: req-a1b2)", "No (Request-ID: req-c3d4)"),
        (
            "No.\nRequestId:1a-2b\nTime:2030-01-01T00:00:01.123Z",
            "No.\nRequestId:3c-4d\nTime:2031-02-03T04:05:06.789Z",
        ),
        ("at this time Thu, 04 Apr 2024 17:35:21 GMT.", "at this time Fri, 05 Apr 2024 01:02:03 GMT."),
        ("Account db-1 at /accounts/db-1 is full", "Account db-2 at /accounts/db-2 is full"),
        ("Try again after '17' seconds", "Try again after '303' seconds"),
        ("Limit: 10, Current Usage: 8", "Limit: 10, Current Usage: 9"),
    ] {
        assert!(fold(first, second), "{first}");
    }
}

#[test]
fn different_causes_never_fold() {
    for (first, second) in [
        ("Quota exceeded for ['network']", "Quota exceeded for ['port']"),
        (
            "Subnet 0a1b2c3d-0000-4000-8000-000000000001 is full",
            "Subnet 0a1b2c3d-0000-4000-8000-000000000002 is full",
        ),
        ("10.0.0.5 is taken", "10.0.0.6 is taken"),
        ("db-1-logs is full", "db-2-logs is full"),
        ("upstream gave 502", "upstream gave 403"),
    ] {
        assert!(!fold(first, second), "{first}");
    }
    let long = "x".repeat(3000);
    assert!(!fold(&format!("{long} one"), &format!("{long} two")), "they differ past what is stored");
}

#[test]
fn failures_in_a_row_that_differ_only_in_ids_which_the_object_does_not_hold_are_repeats() {
    let count = |own: &str, messages: [&str; 3]| {
        let mut sim = simulate(|operator| operator);
        let mut a = thing("a");
        a.spec.scope = own.into();
        sim.apply(&a);
        for message in messages {
            sim.fail("a", Failure::new(Class::Conflict, message));
            sim.then(Step::Retry((&a).into()));
        }
        sim.lifecycle(&a).latest_failure().unwrap().count
    };
    let stray = ["see 4a1f9c2e-77aa", "see 0b3d55e1-19ff", "see 77c0ffee-0001"];
    assert!(count("", stray) >= 3);
    assert_eq!(count("0b3d55e1-19ff", stray), 1);
    assert_eq!(count("", ["port 80 is taken", "port 81 is taken", "port 82 is taken"]), 1);
}

#[test]
fn a_refusal_that_nothing_explains_is_stalled_after_minutes_and_still_tried_as_often() {
    let [refused, other] = [400, 418].map(|status: u16| {
        let (mut sim, a) = (simulate(|operator| operator), thing("a"));
        sim.fail(
            "a",
            Failure::from_reply(status.try_into().unwrap(), &Default::default(), "The frobnicator declined."),
        );
        sim.apply(&a);
        let stalled = [2, 3].map(|minutes| {
            sim.advance(minutes * MINUTE);
            sim.condition(&a, "Stalled").is_object()
        });
        sim.then(Step::Crash);
        sim.advance(30 * MINUTE);
        sim.check_promises().unwrap();
        (stalled, sim.tries(&a))
    });
    assert_eq!([refused.0, other.0], [[false, true], [false, false]]);
    assert!(refused.1.abs_diff(other.1) <= 2, "{refused:?} {other:?}");
}
