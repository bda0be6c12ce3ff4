//! One attempt: what it is told, what is kept of it, and what it cannot break.

use std::time::Duration;

use crate::{cloud::*, scripted};

#[test]
fn new_request_ids_and_our_own_writes_cause_no_call_and_fold_into_one_cause() {
    let mut sim = simulate(|operator| operator);
    sim.fail("a", quota());
    let a = sim.add(thing("a"));
    while sim.tries(&a) < 100 {
        let (due, tries) = (sim.lifecycle(&a).next_attempt_at().unwrap(), sim.tries(&a));
        sim.advance(between(sim.now(), due) + SECOND / 10);
        assert_eq!(sim.attempts(&a)[tries..], [due]);
    }
    let life = &sim.status(&a)["lifecycle"];
    assert_eq!(
        (&life["rootCause"]["count"], &life["rootCause"]["requestId"]),
        (&json!(100), &json!("req-1"))
    );
    assert_eq!(life["latestFailure"]["requestId"], "req-100");
    let [event] = &sim.events(&a)[..] else { panic!("repeats are one Event") };
    assert_eq!(
        (event.warning, &*event.reason, &*event.message, event.count),
        (true, "Quota", "Quota OverQuota: no room (request req-1)", 100)
    );
}

#[test]
fn after_a_call_with_no_answer_the_next_attempt_is_told_that_it_may_have_taken_effect() {
    let mut sim = scripted!(|world, _, attempt| {
        world.cloud(|told: &mut Vec<bool>| told.push(attempt.may_have_taken_effect()));
        world.call(|(): &mut ()| Ok(Progress::Ready)).await
    });
    let reset = Failure::from(std::io::Error::from(std::io::ErrorKind::ConnectionReset));
    let error =
        Failure::from_reply(http::StatusCode::INTERNAL_SERVER_ERROR, &Default::default(), "name taken");
    let a = sim.add(thing("a"));
    for fault in [Fault::Fail(reset), Fault::Fail(error), Fault::Hang] {
        // A refusal raises no doubt, and settles none.
        [Fault::Fail(quota()), fault, Fault::Fail(quota())].into_iter().for_each(|fault| sim.fault(fault));
        sim.then(Step::Retry((&a).into()));
        sim.advance(10 * MINUTE);
    }
    let told = sim.world().cloud(|told: &mut Vec<bool>| told.clone());
    assert_eq!(told, [&[true], &[false, false, true, true].repeat(3)[..]].concat());
}

#[test]
fn a_status_write_that_fails_five_times_is_retried_without_another_attempt() {
    let mut sim = simulate(|operator| operator);
    sim.step(Step::FailStatusWrites(5));
    let a = sim.add(thing("a"));
    assert_eq!(sim.status_writes(), 3, "it backs off");
    sim.advance(10 * SECOND);
    assert_eq!((sim.status_writes(), sim.tries(&a), sim.made()), (6, 1, 1));
    assert_eq!(
        (&sim.status(&a)["seen"], &sim.condition(&a, "Ready")["status"]),
        (&json!("0"), &json!("True"))
    );
}

#[test]
fn what_was_set_and_remembered_is_kept_when_a_later_call_fails() {
    let mut sim = scripted!(|_, _, attempt| {
        attempt.remember("id", "net-1").await?;
        attempt.set_status(seen("net-1"));
        Err(quota())
    });
    let a = sim.add(thing("a"));
    let status = sim.status(&a);
    assert_eq!(
        (&status["seen"], &status["lifecycle"]["remembered"]["id"]),
        (&json!("net-1"), &json!("net-1"))
    );
    assert_eq!(
        (&status["lifecycle"]["rootCause"]["code"], &status["observedGeneration"]),
        (&json!("OverQuota"), &json!(1))
    );
}

#[test]
fn remember_returns_only_once_the_status_holds_it_and_refuses_too_much() {
    let mut sim = scripted!(|world, thing, attempt| {
        attempt.remember("id", "x".repeat(thing.spec.size as usize)).await?;
        world.call(|(): &mut ()| Ok(Progress::Ready)).await
    });
    sim.step(Step::FailStatusWrites(4));
    let a = sim.add(thing("a").size(1));
    assert_eq!(sim.world().calls(), []);
    sim.ready_within(MINUTE, &a);
    let b = sim.add(thing("b").size(40_000));
    assert_has!(sim.lifecycle(&b).root_cause().unwrap(), "at most 32 KiB");
}

#[test]
fn success_counts_for_the_old_generation_only_and_the_new_one_starts_at_once() {
    let mut sim = scripted!(|_, _, _| {
        tokio::time::sleep(10 * SECOND).await;
        Ok(Progress::Ready)
    });
    let a = sim.add(thing("a"));
    sim.add(a.clone().size(2));
    sim.advance(15 * SECOND);
    assert_eq!(
        (sim.state(&a), &sim.condition(&a, "Ready")["status"]),
        (State::Provisioning, &json!("False"))
    );
    assert_eq!(between(sim.attempts(&a)[0], sim.attempts(&a)[1]), 10 * SECOND);
    sim.ready_within(4 * SECOND, &a);
    assert_eq!(sim.condition(&a, "Ready")["observedGeneration"], 2);
}

#[test]
fn an_attempt_that_hangs_or_panics_is_a_failure_and_holds_up_no_other() {
    let mut sim = scripted!(|_, thing, attempt| match thing.name() {
        "hangs" if attempt.lifecycle().attempts() == 1 => std::future::pending().await,
        "panics" if attempt.lifecycle().attempts() == 1 => panic!("boom"),
        _ => Ok(Progress::Ready),
    });
    let [hangs, panics, fine] = ["hangs", "panics", "fine"].map(thing);
    [&hangs, &panics, &fine].into_iter().for_each(|one| sim.apply(one));
    sim.advance(SECOND);
    assert_eq!(sim.state(&fine), State::Ready);
    assert_has!(sim.lifecycle(&panics).root_cause().unwrap(), "Panicked", "boom");
    sim.advance(5 * MINUTE);
    assert_has!(sim.lifecycle(&hangs).root_cause().unwrap(), "AttemptTimedOut", "within 5m");
    sim.converge(MINUTE).unwrap();
}

#[test]
fn a_panic_that_cannot_be_printed_stops_nothing() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let mut own = std::process::Command::new(std::env::current_exe().unwrap());
    let ran = own.args(["--nocapture", "an_attempt_that_hangs_or_panics"]).stderr(full).output().unwrap();
    assert_has!(String::from_utf8(ran.stdout).unwrap(), "ok. 1 passed");
}

#[test]
fn a_callback_that_panics_stops_nothing() {
    let mut sim = Simulator::new(0, |world| {
        let options =
            KindOptions::new().paused_when(|_| panic!("boom")).ignore_metadata_keys(|_| panic!("boom"));
        Operator::new().manage_with(things(world), options.map_conditions(|_| panic!("boom")))
    });
    let a = sim.add(thing("a"));
    sim.annotate(&a, "x", Some("y"));
    sim.advance(SECOND);
    assert_eq!((sim.state(&a), sim.tries(&a)), (State::Ready, 2));
}

#[test]
fn a_cured_failure_of_an_old_generation_is_not_shown() {
    let mut sim = simulate(|operator| operator);
    sim.fail("a", quota());
    let a = sim.add(thing("a"));
    sim.mend("a");
    (1..16).for_each(|size| drop(sim.add(thing("a").size(size))));
    sim.fail("a", Failure::invalid("too large"));
    sim.add(thing("a").size(99));
    let mut status = sim.status(&a);
    assert_eq!(
        (&status["observedGeneration"], &status["lifecycle"]["rootCause"]["message"]),
        (&json!(17), &json!("too large"))
    );
    assert_has!(status["lifecycle"]["past"].take(), "OverQuota");
    assert!(!status.to_string().contains("OverQuota"));
}

#[test]
fn a_step_that_passes_cures_its_root_cause() {
    let mut sim = scripted!(|world, _, attempt| {
        attempt.step("create", world.call(|(): &mut ()| Ok(()))).await?;
        Err(Failure::new(Class::Conflict, "the tag is locked"))
    });
    sim.fault(Fault::Fail(quota()));
    let a = sim.add(thing("a"));
    assert_eq!(sim.lifecycle(&a).root_cause().unwrap().step.as_deref(), Some("create"));
    sim.advance(2 * SECOND);
    assert_eq!(sim.lifecycle(&a).root_cause().unwrap().class, Class::Conflict);
}

#[test]
fn absurd_delays_are_capped() {
    let mut sim = scripted!(|_, thing, _| match thing.name() {
        "hint" => Err(quota().with_retry_after(Duration::MAX)),
        "poll" => Ok(Progress::in_progress("Slow", "", Duration::MAX)),
        "eager" => Ok(Progress::in_progress("Fast", "", Duration::ZERO)),
        _ => Ok(Progress::ReadyFor(Duration::MAX)),
    });
    for (name, wait) in [("hint", HOUR), ("poll", 24 * HOUR), ("eager", SECOND), ("ready", 3650 * 24 * HOUR)]
    {
        let one = sim.add(thing(name));
        let life = sim.lifecycle(&one);
        assert!(
            between(life.updated_at(), life.next_attempt_at().unwrap_or(life.updated_at())) <= wait,
            "{name}"
        );
    }
    sim.advance(HOUR);
    assert_eq!([sim.tries(&thing("hint")), sim.tries(&thing("poll")), sim.tries(&thing("ready"))], [2, 1, 2]);
    assert!((3600..=3603).contains(&sim.tries(&thing("eager"))));
}

#[test]
fn at_most_the_set_number_of_attempts_run_at_once() {
    let mut sim = Simulator::new(0, |world| {
        Operator::new().concurrency(3).manage(script!(world, |_, _, _| {
            tokio::time::sleep(10 * SECOND).await;
            Ok(Progress::Ready)
        }))
    });
    let all: Vec<_> = (0..7).map(|n| thing(&format!("t{n}"))).collect();
    all.iter().for_each(|one| sim.apply(one));
    for started in [3, 6, 7] {
        sim.advance(9 * SECOND);
        assert_eq!(all.iter().map(|one| sim.tries(one)).sum::<usize>(), started);
    }
}

#[test]
fn a_quick_attempt_writes_status_once_and_a_slow_one_shows_provisioning() {
    let mut sim = simulate(|operator| operator);
    sim.add(thing("quick"));
    assert_eq!(sim.status_writes(), 1);
    sim.fault(Fault::Hang);
    let slow = sim.add(thing("slow"));
    sim.advance(SECOND);
    assert_eq!(sim.status(&slow)["lifecycle"]["state"], "Provisioning");
    assert_eq!(
        (&sim.condition(&slow, "Reconciling")["status"], sim.condition(&slow, "Stalled")),
        (&json!("True"), Value::Null)
    );
}

#[test]
fn stalled_takes_the_place_of_reconciling_and_stays_through_a_timed_rearm() {
    let mut sim = simulate(|operator| operator);
    sim.fail("a", Failure::invalid("bad"));
    let a = sim.add(thing("a"));
    let stalled = sim.condition(&a, "Stalled");
    assert_eq!((&stalled["status"], sim.condition(&a, "Reconciling")), (&json!("True"), Value::Null));
    sim.fault(Fault::Hang);
    sim.advance(6 * MINUTE);
    assert_eq!((sim.state(&a), sim.condition(&a, "Stalled")), (State::Provisioning, stalled));
    sim.mend("a");
    sim.ready_within(HOUR, &a);
    assert_eq!(sim.status(&a)["conditions"].as_array().unwrap().len(), 1);
    assert_eq!(sim.events(&a).last().unwrap().reason, "Recovered");
}

#[test]
fn a_failure_held_until_an_edit_has_no_timer_and_heeds_no_dependency() {
    let mut sim = simulate(|operator| operator);
    sim.fail("a", Failure::new(Class::Auth, "the account locks after three tries").until_edited());
    sim.add(thing("base"));
    let a = sim.add(thing("a").needs("base"));
    sim.add(thing("base").size(2));
    sim.advance(48 * HOUR);
    assert_eq!((sim.state(&a), sim.tries(&a)), (State::TerminalFailed, 1));
    sim.then(Step::Retry((&a).into()));
    assert_eq!(sim.tries(&a), 2);
}

#[test]
fn a_kinds_rule_goes_before_the_operators() {
    let mut sim = Simulator::new(0, |world| {
        let rule = |class| kube_rearm::Rule::new(class).code("overquota");
        Operator::new()
            .rule(rule(Class::Invalid))
            .manage_with(things(world), KindOptions::new().rule(rule(Class::Conflict)))
    });
    sim.fail("a", quota());
    let a = sim.add(thing("a"));
    assert_eq!(sim.lifecycle(&a).root_cause().unwrap().class, Class::Conflict);
}
