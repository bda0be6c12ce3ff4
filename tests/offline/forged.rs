//! Status is outside input.

use kube_rearm::Operation;

use crate::cloud::*;

/// Merges `forgery` into its checkpoint while the operator is down, and loses the disk.
fn forge(sim: &mut Simulator, thing: &Thing, forgery: Value) {
    sim.stop();
    let mut status = sim.status(thing);
    status["lifecycle"].as_object_mut().unwrap().extend(forgery.as_object().unwrap().clone());
    sim.apply(&Thing { status: serde_json::from_value(status).unwrap(), ..thing.clone() });
    sim.then(Step::LoseDisk);
}

#[test]
fn a_hold_in_status_is_for_its_own_scope_and_for_an_hour_at_most() {
    for (scope, wait) in [("theirs", SECOND), ("own", HOUR)] {
        let mut sim = simulate(|operator| operator);
        let scoped =
            |name, scope: &str| Thing::new(name, ThingSpec { scope: scope.into(), ..ThingSpec::default() });
        let a = sim.add(scoped("a", "own"));
        forge(&mut sim, &a, json!({"throttled": true, "heldUntil": "2999-01-01T00:00:00Z", "scope": scope}));
        let victim = scoped("victim", scope);
        sim.apply(&victim);
        assert!(sim.ready_within(wait + 5 * SECOND, &victim) > wait / 100);
    }
}

#[test]
fn a_checkpoint_cannot_start_a_cleanup_or_put_an_attempt_out_of_reach() {
    let far = "2999-01-01T00:00:00Z";
    for forgery in [
        json!({"deleting": true, "state": "Pending"}),
        json!({"state": "AwaitingDependency", "nextAttemptAt": far}),
        json!({"state": "Pending", "nextAttemptAt": far, "updatedAt": far}),
        json!({"state": "Pending", "attempts": u64::MAX, "closed": "Cleaned"}),
        json!({"state": "Hibernating", "nextAttemptAt": far}),
        json!({"generation": i64::MAX}),
        json!({"edges": [{"apiVersion": "v1", "kind": "Secret", "plural": "../secrets", "version": 0}]}),
        json!({"remembered": {"id": "x".repeat(1 << 20)}}),
    ] {
        let mut sim = simulate(|operator| operator.resync_period(Period::NEVER));
        let a = sim.add(thing("a"));
        forge(&mut sim, &a, forgery.clone());
        sim.advance(15 * MINUTE);
        assert_eq!((sim.state(&a), sim.tries(&a), sim.made()), (State::Ready, 2, 1), "{forgery:.200}");
        assert!(sim.status(&a).to_string().len() < 1000);
    }
}

#[test]
fn a_cause_in_status_is_redacted_and_bounded_like_a_reply() {
    let mut sim = simulate(|operator| operator);
    sim.fail("a", Failure::invalid("bad"));
    let a = sim.add(thing("a"));
    let mut cause = sim.status(&a)["lifecycle"]["rootCause"].clone();
    cause["message"] = format!("\u{1b}[2J password=hunter22 {}", "x".repeat(9999)).into();
    forge(&mut sim, &a, json!({"rootCause": cause}));
    let message = sim.lifecycle(&a).root_cause().unwrap().message.clone();
    assert!(message.starts_with("\\u{1b}[2J password=[redacted] xxx") && message.len() < 2100, "{message}");
}

#[test]
fn an_operations_url_in_status_is_polled_only_on_an_allowed_host_and_not_for_ever() {
    for (url, since, code) in [
        ("https://other.test/op", "2030-01-01T00:00:00Z", "BadOperationHandle"),
        ("https://cloud.test/op", "2999-01-01T00:00:00Z", "OperationTimedOut"),
    ] {
        let mut sim = Simulator::new(0, |world| {
            let operate = script!(world, |world, _, attempt| {
                let running = || Ok(Operation::running("https://cloud.test/op", 30 * SECOND));
                let poll = |url: String| {
                    world.call(move |polled: &mut Vec<String>| running().inspect(|_| polled.push(url)))
                };
                attempt.operation(|| async { running() }, poll).await
            });
            Operator::new().manage_with(operate, KindOptions::new().operation_host(" Cloud.test"))
        });
        let a = sim.add(thing("a"));
        let handle = json!({"handle": url, "since": since, "generation": 1}).to_string();
        forge(&mut sim, &a, json!({"remembered": {"kube-rearm.io/operation": handle}}));
        sim.advance(2 * MINUTE);
        assert_eq!(sim.lifecycle(&a).root_cause().unwrap().code.as_deref(), Some(code));
        assert!(
            sim.world().cloud(|polled: &mut Vec<String>| polled.iter().all(|url| url.contains("cloud.test"))
                && !polled.is_empty())
        );
    }
}

#[test]
fn with_no_host_named_a_url_that_only_status_holds_is_neither_polled_nor_started_again() {
    for (url, loses_disk, is_polled) in [
        ("https://cloud.test/op", false, true),
        ("https://cloud.test/op", true, false),
        ("https://management.azure.com/op", true, true),
        ("projects/p/operations/7", true, true),
    ] {
        let mut sim = Simulator::new(0, move |world| {
            world.cloud(|calls: &mut Calls| calls.url = url);
            Operator::new().manage(script!(world, |world, _, attempt| {
                let call = |count: fn(&mut Calls)| {
                    world.call(move |calls: &mut Calls| {
                        count(calls);
                        Ok(Operation::running(calls.url, 30 * SECOND))
                    })
                };
                attempt
                    .operation(|| call(|calls| calls.starts += 1), |_| call(|calls| calls.polls += 1))
                    .await
            }))
        });
        let calls = |sim: &Simulator| sim.world().cloud(|calls: &mut Calls| (calls.starts, calls.polls > 0));
        let a = sim.add(thing("a"));
        sim.step(if loses_disk { Step::LoseDisk } else { Step::Crash });
        sim.advance(HOUR);
        // Neither a restart on the log that now holds it, nor a retry, makes it trusted.
        sim.then(Step::Crash);
        sim.then(Step::Retry((&a).into()));
        sim.advance(HOUR);
        assert_eq!(calls(&sim), (1, is_polled), "{url}");
        if !is_polled {
            assert_has!(sim.condition(&a, "Stalled"), "cloud.test", "operation_host");
            sim.advance(24 * HOUR);
            assert_eq!(calls(&sim).0, 2, "the retry counts once the operation has timed out");
        }
    }
}

#[derive(Default)]
struct Calls {
    url: &'static str,
    starts: u32,
    polls: u32,
}

#[test]
fn a_managed_kind_reads_until_the_effect_shows_where_only_status_holds_the_url() {
    use crate::managed::{Outside, TAG, managed};
    let mut sim = managed::<TAG>();
    // A poll would panic, since it has no reply.
    sim.quirks(|quirks| (quirks.polls, quirks.handle) = (Some(Vec::new()), Some("https://cloud.test/op")));
    sim.model().lag_reads(2 * HOUR);
    let a = sim.add(thing("a"));
    for (verb, size) in [("create", 0), ("update", 1)] {
        sim.add(thing("a").size(size));
        sim.step(Step::LoseDisk);
        sim.advance(MINUTE);
        sim.fault(Fault::EmptyReads(SECOND));
        sim.advance(HOUR);
        assert_eq!((sim.state(&a), sim.sent(verb)), (State::Provisioning, 1), "{verb}");
        sim.advance(HOUR + 2 * MINUTE);
        assert_eq!((sim.state(&a), sim.sent(verb)), (State::Ready, 1), "{verb}");
        assert_eq!(sim.lifecycle(&a).remembered("kube-rearm.io/operation"), None);
    }
}

#[test]
fn a_reply_to_a_poll_that_status_may_have_aimed_does_not_vouch_for_another_host() {
    let mut sim = crate::scripted!(|world, _, attempt| {
        let start = || async { Ok(Operation::running("https://www.googleapis.com/op", SECOND)) };
        let poll = |url: String| {
            world.call(move |polled: &mut Vec<String>| {
                polled.push(url);
                Ok(Operation::running("https://other.test/op", SECOND))
            })
        };
        attempt.operation(start, poll).await
    });
    let a = sim.add(thing("a"));
    sim.advance(HOUR);
    assert_eq!(
        sim.world().cloud(|polled: &mut Vec<String>| polled.clone()),
        ["https://www.googleapis.com/op"]
    );
    assert_has!(sim.condition(&a, "Stalled"), "other.test", "operation_host");
}
