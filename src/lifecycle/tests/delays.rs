use super::*;

fn quota() -> Failure {
    failure(Class::Quota, "Q")
}

fn invalid() -> Failure {
    failure(Class::Invalid, "I")
}

fn period(text: &str) -> Period {
    text.parse().unwrap()
}

/// State and delay after failing for `failing` seconds.
fn after(policy: Policy, failure: Failure, failing: u64) -> (State, Option<u64>) {
    let mut rig = Rig::with(policy);
    rig.fail(failure.clone());
    if failing > 0 {
        rig.wait(secs(failing));
        rig.give(Input::Wake(Reason::Notified));
        rig.fail(failure);
    }
    (rig.life.state(), rig.delay().map(|delay| delay.as_secs()))
}

#[test]
fn the_delay_is_a_quarter_of_the_time_failing_between_floor_and_cap() {
    use State::{RetryBackoff, TerminalFailed};
    let cases = [
        (quota(), 0, RetryBackoff, 2),
        (quota(), 100, RetryBackoff, 25),
        (quota(), 3599, RetryBackoff, 899),
        (quota(), 3600, TerminalFailed, 900),
        (quota(), 90_000, TerminalFailed, 900),
        (failure(Class::Throttled, "T"), 90_000, RetryBackoff, 900),
        (invalid(), 0, TerminalFailed, 300),
        (invalid(), 4000, TerminalFailed, 1000),
        (invalid(), 90_000, TerminalFailed, 3600),
        (failure(Class::Aftermath, "A"), 0, TerminalFailed, 300),
        (quota().terminal(), 0, TerminalFailed, 300),
    ];
    for (failure, failing, state, delay) in cases {
        assert_eq!(
            after(Policy::default(), failure.clone(), failing),
            (state, Some(delay)),
            "{failure} for {failing}"
        );
    }
}

#[test]
fn jitter_shortens_by_at_most_a_quarter() {
    for (random, millis) in [(0, 2000), (u32::MAX / 2, 1750), (u32::MAX, 1500)] {
        let mut rig = Rig { random, ..Rig::new() };
        rig.fail(quota());
        assert_eq!(rig.delay(), Some(Duration::from_millis(millis)));
    }
}

#[test]
fn the_rearm_period_follows_resync_unless_it_is_set_apart() {
    let delay = |policy, failure| after(policy, failure, 90_000).1;
    let resync = |text| Policy::default().resync_period(period(text));
    assert_eq!(after(resync("10s"), invalid(), 0).1, Some(10), "the cap wins over the floor");
    assert_eq!(delay(resync("10s"), quota()), Some(10));
    assert_eq!(delay(resync("never"), invalid()), Some(3600));
    assert_eq!(delay(resync("10s").terminal_period(period("2h")), invalid()), Some(7200));
    assert_eq!(delay(resync("10s").terminal_period(Period::NEVER), invalid()), None);
    assert_eq!(delay(resync("10s").terminal_period(Period::NEVER), quota()), Some(900));
}

#[test]
fn a_class_can_have_a_backoff_of_its_own() {
    let own = Backoff::RETRY.floor(secs(30)).cap(secs(40)).terminal_after(secs(100));
    let policy =
        || Policy::default().backoff(Class::Quota, own).backoff(Class::Invalid, own.never_terminal());
    assert_eq!(after(policy(), quota(), 0), (State::RetryBackoff, Some(30)));
    assert_eq!(after(policy(), quota(), 1000), (State::TerminalFailed, Some(40)));
    assert_eq!(after(policy(), invalid(), 9000), (State::RetryBackoff, Some(40)));
    assert_eq!(after(policy(), quota().terminal(), 0), (State::TerminalFailed, Some(30)));
}

#[test]
fn a_policy_overrides_only_what_it_sets() {
    let base = Policy::default()
        .resync_period(period("1m"))
        .ready_grace(secs(5))
        .backoff(Class::Auth, Backoff::TERMINAL);
    let own = Policy::default().resync_period(period("2m")).dependency_fallback(secs(7));
    assert_eq!(own.or(&base), base.resync_period(period("2m")).dependency_fallback(secs(7)));
    assert_eq!((own.grace(), own.fallback()), (secs(3600), secs(7)));
    assert_eq!(
        (Policy::default().ready_grace(secs(5)).grace(), Policy::default().fallback()),
        (secs(5), secs(900))
    );
}

#[test]
fn a_hint_is_a_lower_bound_up_to_an_hour() {
    let delay = |hint| after(Policy::default(), quota().with_retry_after(hint), 0).1;
    assert_eq!([secs(1), secs(303), Duration::MAX].map(delay), [2, 303, 3600].map(Some));
}

#[test]
fn absurd_delays_are_finite() {
    let endless = Backoff::RETRY.floor(Duration::MAX).cap(Duration::MAX);
    let policy =
        Policy::default().terminal_period(Period::every(Duration::MAX)).backoff(Class::Quota, endless);
    assert_eq!(after(policy, quota(), 0).1, Some(3650 * 86_400));
    for (poll, delay) in [(Duration::MAX, 86_400), (Duration::ZERO, 1), (secs(30), 30)] {
        let mut rig = Rig::new();
        rig.run(Outcome::in_progress(poll));
        assert_eq!(rig.delay(), Some(secs(delay)));
    }
}

#[test]
fn only_a_spec_a_dependency_or_a_retry_starts_the_delay_again() {
    let delay_after = |input| {
        let mut rig = Rig::new();
        rig.fail(quota());
        rig.wait(secs(400));
        rig.give(input);
        rig.fail(quota());
        rig.delay().unwrap().as_secs()
    };
    assert_eq!(
        [Input::Generation(2), Input::Retry("1".into()), Input::Wake(Reason::Dependency)].map(delay_after),
        [2; 3]
    );
    assert_eq!(
        [Reason::Sibling, Reason::SharedCause, Reason::Metadata].map(Input::Wake).map(delay_after),
        [100; 3]
    );
}

#[test]
fn time_spent_waiting_is_not_time_spent_failing() {
    let mut rig = Rig::new();
    rig.fail(quota());
    rig.run(Outcome::waiting("Network", "a"));
    assert_eq!(rig.delay(), Some(secs(900)));
    rig.wait(secs(7200));
    rig.fail(quota());
    assert_eq!((rig.life.state(), rig.delay()), (State::RetryBackoff, Some(secs(2))));
}

#[test]
fn a_restart_keeps_the_due_time() {
    for failure in [quota(), invalid(), quota().with_retry_after(secs(3000)), quota().until_edited()] {
        let mut rig = Rig::new();
        rig.fail(failure);
        rig.wait(secs(1));
        assert_eq!(rig.give(Input::Restart), [""; 0]);
    }
    let mut at_the_cap = Rig { random: 0, ..Rig::with(Policy::default().resync_period(period("10s"))) };
    at_the_cap.fail(invalid());
    at_the_cap.random = u32::MAX;
    assert_eq!(at_the_cap.give(Input::Restart), [""; 0]);
}

#[test]
fn a_restart_follows_a_changed_rearm_period() {
    let mut rig = Rig::new();
    rig.fail(invalid());
    for (text, delay) in [("10s", Some(10)), ("never", None), ("1m", Some(60))] {
        rig.policy = Policy::default().terminal_period(period(text));
        assert_eq!(rig.give(Input::Restart), ["Rescheduled"]);
        assert_eq!(rig.delay(), delay.map(secs));
    }
}

#[test]
fn a_clock_that_went_back_a_day_keeps_the_delay() {
    let mut rig = Rig::new();
    rig.fail(quota().with_retry_after(secs(60)));
    rig.now -= secs(86_400);
    rig.give(Input::Restart);
    assert_eq!((rig.delay(), rig.life.held_until), (Some(secs(60)), Some(rig.now + secs(60))));
    rig.fail(quota());
    assert_eq!(rig.delay(), Some(secs(15)));
}

#[test]
fn a_checkpoint_with_no_due_time_gets_one() {
    let mut rig = Rig::new();
    rig.life.next_attempt_at = None;
    rig.give(Input::Restart);
    assert_eq!(rig.delay(), Some(Duration::ZERO));
}

#[test]
fn periods_are_read_as_people_write_them() {
    let cases = [
        ("1h30m", 5400),
        ("90s", 90),
        ("1d", 86_400),
        (" 1H ", 3600),
        ("1.5h", 5400),
        ("1h 30m", 5400),
        ("1.5d", 129_600),
        ("0.7D", 60_480),
        ("30m1h", 5400),
        ("1.5h 0.5m", 5430),
        ("1h1h", 7200),
        ("2m\r\n", 120),
    ];
    for (text, seconds) in cases {
        assert_eq!(period(text).duration(), Some(secs(seconds)), "{text}");
    }
    assert_eq!(period("1ms").duration(), Some(Duration::from_millis(1)));
    assert_eq!(["Never", " never "].map(period), [Period::NEVER; 2]);
    assert_eq!(["90m", "never"].map(|text| period(text).to_string()), ["1h30m", "never"]);
    for text in [
        "0",
        "0s",
        "-1h",
        "60",
        "1.5",
        "soon",
        "",
        "1us",
        "1 month",
        "1.5mo",
        "30m1",
        "1h-5m",
        "1..5d",
        "99999999999999999999h",
    ] {
        let error = text.parse::<Period>().unwrap_err().to_string();
        assert!(error.contains("`never`") && error.contains(text), "{error}");
    }
}

#[test]
fn a_resync_falls_at_the_same_point_of_each_period() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let next = |now| period("60s").next_after(at(now), 7000);
    assert_eq!([next(600), next(606), next(607)], [607, 607, 667].map(|second| Some(at(second))));
    assert_eq!(Period::NEVER.next_after(at(0), 0), None);
}

#[test]
fn progress_resets_how_long_it_has_been_failing() {
    let mut rig = Rig::new();
    for _ in 0..5 {
        rig.fail(failure(Class::Quota, "Q"));
        assert_eq!((rig.life.state(), rig.delay()), (State::RetryBackoff, Some(secs(2))));
        (0..12).for_each(|_| _ = rig.run(Outcome::in_progress(secs(600))));
    }
    while rig.life.state() != State::TerminalFailed {
        rig.fail(failure(Class::Quota, "Q"));
    }
    rig.run(Outcome::in_progress(secs(5)));
    rig.fail(failure(Class::Conflict, "C"));
    assert_eq!(
        (rig.life.state(), rig.delay(), rig.causes()),
        (State::RetryBackoff, Some(secs(2)), ["Q", "C"])
    );
}

#[test]
fn an_operation_that_always_fails_still_backs_off() {
    let (mut rig, mut starts) = (Rig::new(), 0);
    while rig.life.state() != State::TerminalFailed {
        rig.run(Outcome::in_progress(secs(5)));
        rig.fail(failure(Class::Quota, "Q"));
        starts += 1;
        assert!(starts < 40);
    }
    assert!(rig.delay() > Some(secs(600)));
}
