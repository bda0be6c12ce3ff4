//! Creating once, and deleting until it is gone.

use kube_rearm::Operation;

use super::*;

#[test]
fn a_death_at_any_moment_of_a_create_or_a_delete_leaves_one_resource_and_then_none() {
    for (millis, restart) in (0..100).step_by(5).flat_map(|ms| [(ms, Step::Crash), (ms, Step::LoseDisk)]) {
        for mut sim in [managed::<TAG>(), managed::<NAME>(), managed::<TOKEN>()] {
            sim.model().lag_reads(20 * SECOND);
            for (step, left) in
                [(Step::Apply((&thing("a")).into()), 1), (Step::Delete((&thing("a")).into()), 0)]
            {
                sim.step(step);
                sim.advance(SECOND / 1000 * millis);
                sim.step(restart.clone());
                // A create that may have been sent can land for 5 min, and show 5 min after that.
                sim.converge(11 * MINUTE).unwrap();
                assert_eq!(
                    (sim.ids().len(), sim.exists(&thing("a"))),
                    (left, left == 1),
                    "{millis} {restart}"
                );
            }
            sim.check_promises().unwrap();
        }
    }
}

#[test]
fn a_create_that_shows_its_resource_needs_no_read_and_reads_that_lag_still_cause_no_second_and_no_leak() {
    for next in [Step::Retry((&thing("a")).into()), Step::LoseDisk, Step::Delete((&thing("a")).into())] {
        let mut sim = managed::<TAG>();
        sim.quirks(|quirks| quirks.shows_created = true);
        sim.model().lag_reads(MINUTE);
        let a = sim.add(thing("a"));
        assert_eq!(
            (sim.state(&a), sim.world().calls().len(), &sim.status(&a)["seen"]),
            (State::Ready, 2, &json!("id-1"))
        );
        sim.then(next.clone());
        sim.converge(11 * MINUTE).unwrap();
        assert_eq!((sim.sent("create"), sim.ids().len()), (1, usize::from(sim.exists(&a))), "{next}");
        sim.check_promises().unwrap();
    }
}

#[test]
fn a_create_whose_follow_up_fails_keeps_its_id_and_shows_the_failure() {
    let mut sim = managed::<NOTHING>();
    sim.fault(Fault::After(1, Box::new(Fault::Fail(quota()))));
    let a = sim.add(thing("a"));
    assert_eq!(sim.lifecycle(&a).root_cause().unwrap().class, Class::Quota);
    sim.then(Step::LoseDisk);
    sim.ready_within(5 * SECOND, &a);
    assert_eq!((sim.sent("create"), &sim.status(&a)["seen"]), (1, &json!("id-1")));
}

#[test]
fn a_read_that_lags_a_create_causes_no_second_one_and_holds_the_finalizer() {
    let mut sim = managed::<TAG>();
    sim.model().lag_reads(100 * SECOND);
    let a = sim.add(thing("a"));
    assert_has!(sim.condition(&a, "Ready"), "Creating", "not listed yet");
    sim.remove(&a);
    sim.advance(MINUTE);
    assert!(sim.exists(&a));
    sim.converge(10 * MINUTE).unwrap();
    assert_eq!((sim.sent("create"), sim.ids().len(), sim.exists(&a)), (1, 0, false));
}

#[test]
fn a_refused_create_holds_neither_the_retry_nor_the_deletion() {
    let mut sim = managed::<TAG>();
    let refuse = || Fault::After(1, Box::new(Fault::Fail(quota())));
    sim.fault(refuse());
    let a = sim.add(thing("a"));
    sim.ready_within(2 * SECOND, &a);
    sim.fault(refuse());
    let b = sim.add(thing("b"));
    sim.remove(&b);
    assert!(!sim.exists(&b));
}

#[test]
fn the_token_outlives_a_lost_disk_and_an_edit_while_unanswered_and_is_new_after_an_edit_or_a_deletion() {
    let mut sim = configured::<TAG>(Managed::disposable);
    let fail = |sim: &mut Simulator, failure| sim.fault(Fault::After(1, Box::new(Fault::Fail(failure))));
    let tokens = |sim: &Simulator| sim.quirks(|quirks| quirks.tokens.clone());
    fail(&mut sim, Failure::invalid("no"));
    let a = sim.add(thing("a"));
    fail(&mut sim, Failure::invalid("no"));
    sim.step(Step::LoseDisk);
    sim.then(Step::Retry((&a).into()));
    fail(&mut sim, Failure::unanswered("reset"));
    sim.add(thing("a").size(1));
    sim.add(thing("a").size(2));
    sim.step(Step::LoseDisk);
    sim.ready_within(11 * MINUTE, &a);
    sim.advance(5 * MINUTE);
    sim.model().tamper("id-1", Value::Null);
    sim.then(Step::Retry((&a).into()));
    sim.advance(30 * SECOND);
    let all = tokens(&sim);
    let first: Vec<_> = all.iter().map(|one| all.iter().position(|other| other == one).unwrap()).collect();
    assert_eq!(first, [0, 0, 2, 2, 4]);
}

/// Story 41.
#[test]
fn with_nothing_to_search_by_an_unanswered_create_waits_for_a_person() {
    for (was_made, is_deleted) in [(true, false), (false, false), (true, true), (false, true)] {
        let mut sim = managed::<NOTHING>();
        sim.fault(if was_made { Fault::LoseReply } else { Fault::Fail(Failure::unanswered("reset")) });
        let a = sim.add(thing("a"));
        sim.then(if is_deleted {
            Step::Delete((&a).into())
        } else {
            Step::Apply((&thing("a").size(1)).into())
        });
        sim.step(Step::LoseDisk);
        sim.advance(5 * HOUR);
        let message = sim.condition(&a, "Stalled")["message"].as_str().unwrap().to_owned();
        assert_has!(message, "outcome is unknown", "kubectl rearm adopt thing/a -n default --id ID");
        assert_eq!(sim.sent("create"), 1);

        sim.tell(&a, annotations::ADOPT, "nothing:00000000");
        assert_eq!(sim.sent("create"), 1);
        let nothing = &message[message.rfind("nothing:").unwrap()..][..16];
        sim.tell(&a, annotations::ADOPT, if was_made { "id-1" } else { nothing });
        sim.converge(MINUTE).unwrap();
        assert_eq!((sim.ids().len(), sim.exists(&a)), (usize::from(!is_deleted), !is_deleted));
        sim.check_promises().unwrap();
    }
}

#[test]
fn a_create_that_forgets_the_identity_is_not_repeated_for_ever() {
    let mut sim = managed::<TAG>();
    sim.quirks(|quirks| quirks.drops_tags = true);
    let a = sim.add(thing("a"));
    sim.advance(5 * HOUR);
    assert_eq!(sim.sent("create"), 2);
    assert_has!(sim.trouble(&a), "NeverListed");
    assert_has!(sim.history(&a), "id-1 was made and never listed");
    sim.quirks(|quirks| quirks.drops_tags = false);
    sim.model().tamper("id-2", Value::Null);
    sim.tell(&a, annotations::ADOPT, "id-1");
    assert_eq!((sim.state(&a), sim.sent("create")), (State::Ready, 2));
}

#[test]
fn a_second_create_with_no_answer_can_be_adopted_whatever_id_is_remembered() {
    let mut asked = 0;
    for millis in (0..60).step_by(5) {
        let mut sim = configured::<NOTHING>(Managed::disposable);
        let a = sim.add(thing("a"));
        sim.advance(5 * MINUTE);
        sim.model().tamper("id-1", Value::Null);
        sim.step(Step::Retry((&a).into()));
        // The second of the two reads, which leads to the create, is about to reach the cloud.
        sim.advance(30 * SECOND + SECOND / 1000 * (20 + millis));
        sim.then(Step::Crash);
        sim.advance(MINUTE);
        if sim.ids().len() == 1 {
            asked += usize::from(sim.state(&a) == State::TerminalFailed);
            sim.tell(&a, annotations::ADOPT, "id-2");
            assert_eq!((sim.state(&a), sim.ids().len()), (State::Ready, 1), "{millis}");
        }
    }
    assert!(asked > 0, "no crash came between the create and its reply");
}

#[test]
fn a_create_whose_operation_times_out_counts_as_unanswered() {
    let mut sim = configured::<TOKEN>(|layer| layer.token_life(48 * HOUR));
    sim.quirks(|quirks| {
        (quirks.drops_tags, quirks.polls) = (true, Some(vec![Operation::running("", HOUR); 200]))
    });
    let a = sim.add(thing("a"));
    sim.advance(30 * HOUR);
    assert_has!(sim.history(&a), "OperationTimedOut");
    let tokens = sim.quirks(|quirks| quirks.tokens.clone());
    assert_eq!((&tokens[0], sim.ids().len()), (&tokens[1], 1));
}

#[test]
fn an_object_that_has_made_nothing_is_let_go_without_its_credentials() {
    let mut sim = managed::<TAG>();
    let [mut a, mut b] = [thing("a"), thing("b")];
    (a.spec.secret, b.spec.secret) = (Some("mistyped".into()), Some("mistyped".into()));
    sim.add(thing("b"));
    for one in [sim.add(a.clone()), sim.add(b.clone())] {
        sim.remove(&one);
    }
    assert_eq!((sim.exists(&a), sim.exists(&b)), (false, true));
    assert_has!(format!("{:?}", sim.events(&a)), "NothingMade");
}

#[test]
fn long_operations_are_followed_across_restarts_and_a_failed_one_stays_the_root_cause() {
    let mut sim = managed::<TAG>();
    let running = || Operation::running("", 10 * SECOND);
    let polls = |sim: &Simulator, polls| sim.quirks(|quirks| quirks.polls = Some(polls));
    polls(&sim, vec![running(), Operation::Failed(quota())]);
    let a = sim.add(thing("a"));
    sim.model().tamper("id-1", json!({"state": "broken"}));
    sim.step(Step::LoseDisk);
    sim.advance(MINUTE);
    assert_eq!((sim.lifecycle(&a).root_cause().unwrap().class, sim.sent("create")), (Class::Quota, 1));
    assert_has!(sim.trouble(&a), "it is broken");

    polls(&sim, vec![running(), Operation::Succeeded, running(), Operation::Succeeded]);
    sim.add(thing("a").size(1));
    sim.model().tamper("id-1", json!({"state": null}));
    assert!(sim.ready_within(MINUTE, &a) > 15 * SECOND);
    sim.remove(&a);
    sim.advance(15 * SECOND);
    assert!(sim.exists(&a));
    sim.advance(5 * SECOND);
    assert_eq!(
        (sim.exists(&a), sim.quirks(|quirks| quirks.sent.clone())),
        (false, vec!["create", "update", "delete"])
    );
}

#[test]
fn a_busy_resource_gets_no_update_and_one_that_stays_busy_is_a_failure() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    sim.model().tamper("id-1", json!({"state": "resizing"}));
    sim.add(thing("a").size(1));
    sim.advance(HOUR);
    assert_has!(sim.condition(&a, "Ready"), "id-1 is resizing");
    assert!(sim.sent("update") == 0 && sim.tries(&a) < 90, "{}", sim.tries(&a));
    sim.advance(24 * HOUR);
    assert_has!(sim.trouble(&a), "StillBusy");
    sim.model().tamper("id-1", json!({"state": null}));
    sim.ready_within(2 * MINUTE, &a);
}

#[test]
fn the_finalizer_stays_until_the_resource_is_seen_to_be_gone() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    sim.quirks(|quirks| quirks.ignores_deletes = true);
    sim.remove(&a);
    sim.model().tamper("id-1", json!({"state": "deleting"}));
    sim.advance(10 * MINUTE);
    assert_eq!((sim.state(&a), sim.sent("delete")), (State::Provisioning, 1));
    sim.model().tamper("id-1", json!({"state": null}));
    sim.advance(10 * MINUTE);
    assert_has!(sim.trouble(&a), "DeleteIgnored");
    sim.quirks(|quirks| quirks.ignores_deletes = false);
    sim.converge(10 * MINUTE).unwrap();
    assert_eq!((sim.exists(&a), sim.ids().len()), (false, 0));
}

/// Stories 21 and 22.
#[test]
fn cleanup_needs_neither_its_dependency_nor_the_store() {
    let mut sim = managed::<TAG>();
    let (base, a) = (sim.add(thing("base")), sim.add(thing("a").needs("base")));
    sim.tell(&base, annotations::DELETION_POLICY, "abandon");
    sim.remove(&base);
    assert_eq!(sim.state(&a), State::AwaitingDependency);
    sim.stop();
    sim.remove(&a);
    sim.fault(Fault::Fail(quota()));
    sim.then(Step::LoseDisk);
    assert_has!(sim.trouble(&a), "OverQuota");
    sim.advance(2 * SECOND);
    assert_eq!((sim.exists(&a), sim.ids()), (false, vec!["id-1".to_owned()]));
}

/// Story 43.
#[test]
fn credentials_of_another_account_neither_create_again_nor_let_go() {
    let mut sim = managed::<TAG>();
    sim.apply(&secret("login", "one:password"));
    let mut a = thing("a");
    a.spec.secret = Some("login".into());
    let a = sim.add(a);
    sim.apply(&secret("login", "two:password"));
    sim.advance(HOUR);
    assert_has!(sim.condition(&a, "Stalled"), "PlaceChanged", "account one", "account two");
    sim.remove(&a);
    sim.step(Step::LoseDisk);
    sim.advance(HOUR);
    assert_eq!((sim.has_finalizer(&a), sim.sent("create")), (true, 1));
    sim.then(Step::Apply((&secret("login", "one:rotated")).into()));
    assert_eq!((sim.exists(&a), sim.ids().len()), (false, 0));
}
