//! The cluster refuses the library's own writes.

use crate::{cloud::*, scripted};

fn refuse(sim: &mut Simulator, which: Refused, length: std::time::Duration) {
    sim.step(Step::RefuseWrites(which, length));
}

#[test]
fn a_refused_field_is_named_and_the_rest_is_published() {
    let mut sim = scripted!(|_, _, attempt| {
        attempt.set_status(json!({"seen": "kept", "seenAt": "refused"}));
        attempt.remember("id", "1").await?;
        Ok(Progress::Ready)
    });
    refuse(&mut sim, Refused::Field("seenAt".into()), HOUR);
    let a = sim.add(thing("a"));
    let status = sim.status(&a);
    assert_eq!((&status["seen"], &status["lifecycle"]["remembered"]["id"]), (&json!("kept"), &json!("1")));
    assert_has!(sim.condition(&a, "Stalled"), "StatusRefused", "status.seenAt");
    assert_eq!(
        (sim.condition(&a, "Ready")["status"].as_str(), sim.warnings(&a)),
        (Some("False"), vec!["StatusRefused".into()])
    );
    assert_has!(sim.history(&a), "a write was refused");
}

#[test]
fn a_refusal_backs_off_never_shows_ready_and_ends_soon_after_the_cluster_relents() {
    for which in [Refused::AnyField, Refused::Status] {
        let mut sim = simulate(|operator| operator);
        refuse(&mut sim, which.clone(), HOUR);
        let (a, reader) = (sim.add(thing("a")), sim.add(thing("reader").needs("a")));
        let is_ready =
            |sim: &Simulator| sim.state(&a) == State::Ready || sim.condition(&a, "Ready")["status"] == "True";
        assert_eq!(sim.advance_until(HOUR - 3 * SECOND, is_ready), None);
        let root = sim.lifecycle(&a).root_cause().unwrap().clone();
        assert_eq!(
            (root.code.as_deref(), root.count as usize, sim.made()),
            (Some("StatusRefused"), sim.tries(&a), 1)
        );
        assert!(
            (5..40).contains(&sim.tries(&a)) && sim.status_writes() < 500,
            "{} writes",
            sim.status_writes()
        );
        assert_has!(sim.warnings(&a).join(" "), "StatusRefused");
        assert!(sim.ready_within(33 * SECOND, &a) > SECOND, "{which:?}");
        sim.ready_within(MINUTE, &reader);
        sim.check_promises().unwrap();
    }
}

#[test]
fn a_finalizer_that_cannot_be_added_put_back_or_removed_is_a_cause_in_status() {
    let mut sim = simulate(|operator| operator);
    let a = thing("a");
    for (step, made) in
        [(Step::Apply((&a).into()), 0), (Step::Replace((&a).into()), 1), (Step::Delete((&a).into()), 0)]
    {
        refuse(&mut sim, Refused::Metadata, 10 * MINUTE);
        sim.then(step.clone());
        sim.advance(9 * MINUTE);
        assert_has!(
            sim.condition(&a, "Ready"),
            "False",
            "FinalizerRefused",
            "the simulator forbids this write"
        );
        assert_eq!(sim.made(), made, "{step}");
        sim.advance(4 * MINUTE);
        assert!(sim.get(&a).is_none_or(|_| sim.state(&a) == State::Ready && sim.has_finalizer(&a)), "{step}");
        sim.check_promises().unwrap();
    }
    assert!(sim.get(&a).is_none());
}

#[test]
fn a_status_that_keeps_failing_is_a_warning_and_costs_no_attempt() {
    let mut sim = simulate(|operator| operator);
    sim.step(Step::FailStatusWrites(12));
    let a = sim.add(thing("a"));
    assert_eq!(sim.warnings(&a), [""; 0]);
    sim.advance(10 * MINUTE);
    assert_eq!((sim.events(&a)[0].count, sim.tries(&a), sim.status_writes()), (12, 1, 13));
    assert_has!(sim.metrics(), "rearm_write_failures_total{kind=\"Thing\"} 12");
}

#[test]
fn a_throttled_finalizer_holds_no_scope() {
    let mut sim = simulate(|operator| operator);
    let a = sim.add(thing("a"));
    refuse(&mut sim, Refused::Throttled, 10 * MINUTE);
    let b = sim.add(thing("b"));
    sim.advance(5 * MINUTE);
    let a = sim.add(a.size(1));
    assert_eq!((sim.tries(&a), sim.lifecycle(&b).root_cause().unwrap().class), (2, Class::Transient));
}
