//! Throttles, rates and fairness.

use crate::{cloud::*, scripted};

fn scoped(name: &str, scope: &str) -> Thing {
    let mut one = thing(name);
    one.spec.scope = scope.into();
    one
}

#[test]
fn one_429_silences_its_scope_across_a_restart_and_lets_go_gradually() {
    for restart in [Step::Crash, Step::LoseDisk] {
        let mut sim = simulate(|operator| operator);
        let headers = [(http::header::RETRY_AFTER, 303.into())].into_iter().collect();
        sim.fault(Fault::Fail(Failure::from_reply(http::StatusCode::TOO_MANY_REQUESTS, &headers, "")));
        let first = sim.add(scoped("first", "held"));
        let others: Vec<_> = (0..30).map(|n| sim.add(scoped(&format!("t{n}"), "held"))).collect();
        sim.then(restart);
        sim.then(Step::Retry((&first).into()));
        let free = sim.add(scoped("free", "other"));
        assert_eq!(sim.state(&free), State::Ready);
        assert!(sim.status(&others[0])["lifecycle"]["scopeHeldUntil"].is_string());
        sim.advance(5 * MINUTE);

        let throttled = sim.attempts(&first)[0];
        let after = |one| between(throttled, *sim.attempts(one).last().unwrap());
        let mut starts: Vec<_> = others.iter().chain([&first]).map(after).collect();
        starts.sort();
        assert!(starts[0] >= 303 * SECOND && starts[0] < 304 * SECOND, "{starts:?}");
        assert!(starts[1] - starts[0] >= SECOND && starts[30] < 310 * SECOND, "{starts:?}");
    }
}

#[test]
fn the_throttled_resource_goes_last_and_never_turns_terminal() {
    let mut sim = simulate(|operator| operator);
    sim.fail("first", Failure::new(Class::Throttled, "slow down").with_retry_after(MINUTE));
    let (first, second) = (sim.add(thing("first")), sim.add(thing("second")));
    sim.advance(3 * HOUR);
    assert!(sim.attempts(&second)[0] < sim.attempts(&first)[1]);
    assert_eq!(sim.state(&first), State::RetryBackoff);
}

#[test]
fn a_rate_spaces_the_attempts_of_each_scope() {
    let mut sim = simulate(|operator| operator.rate(2, SECOND).scope_rate("slow", 1, 5 * SECOND));
    for n in 0..30 {
        sim.apply(&scoped(&format!("f{n}"), "fast"));
        sim.apply(&scoped(&format!("s{n}"), "slow"));
    }
    sim.advance(10 * SECOND - SECOND / 10);
    let tried = |stem| (0..30).map(|n| sim.tries(&thing(&format!("{stem}{n}")))).sum::<usize>();
    assert_eq!((tried("f"), tried("s")), (20, 2));
}

#[test]
fn a_slow_scope_does_not_take_every_worker() {
    let mut sim = scripted!(|_, thing, _| {
        tokio::time::sleep(if thing.spec.scope == "slow" { MINUTE } else { SECOND / 10 }).await;
        Ok(Progress::Ready)
    });
    (0..200).for_each(|n| sim.apply(&scoped(&format!("s{n}"), "slow")));
    sim.advance(SECOND);
    let quick = sim.add(scoped("quick", "other"));
    assert_eq!(sim.state(&quick), State::Ready);
}

fn one_worker() -> Simulator {
    Simulator::new(0, |world| {
        Operator::new().concurrency(1).resync_period(period("1m")).manage(script!(world, |_, thing, _| {
            tokio::time::sleep(SECOND).await;
            if thing.name().starts_with("failing") { Err(quota()) } else { Ok(Progress::Ready) }
        }))
    })
}

#[test]
fn endless_edits_do_not_starve_retries_or_resyncs() {
    let mut sim = one_worker();
    let (failing, ready) = (sim.add(thing("failing")), sim.add(thing("ready")));
    for size in 0..300 {
        (0..5).for_each(|n| sim.apply(&thing(&format!("edited{n}")).size(size)));
        sim.advance(SECOND);
    }
    assert!(
        sim.tries(&failing) >= 10 && sim.tries(&ready) >= 5,
        "{} {}",
        sim.tries(&failing),
        sim.tries(&ready)
    );
}

#[test]
fn an_edit_goes_before_overdue_retries() {
    let mut sim = one_worker();
    (0..100).for_each(|n| sim.apply(&thing(&format!("failing{n}"))));
    sim.advance(3 * MINUTE);
    sim.advance(SECOND / 2);
    let edited = sim.add(thing("edited"));
    assert_eq!(sim.tries(&edited), 1);
}

#[test]
fn a_429_from_the_api_server_holds_no_scope() {
    let mut sim = scripted!(|_, thing, _| match thing.name() {
        "a" => {
            let status = json!({"code": 429, "reason": "TooManyRequests", "message": "too many requests"});
            Err(Failure::from(kube::Error::Api(serde_json::from_value(status)?)).with_retry_after(MINUTE))
        }
        _ => Ok(Progress::Ready),
    });
    let (a, b) = (sim.add(thing("a")), sim.add(thing("b")));
    sim.step(Step::Crash);
    let c = sim.add(thing("c"));
    assert_eq!([&b, &c].map(|one| sim.state(one)), [State::Ready; 2]);
    sim.advance(50 * SECOND);
    assert_eq!((sim.state(&a), sim.tries(&a)), (State::RetryBackoff, 1));
}
