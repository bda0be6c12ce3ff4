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
