//! Replies that mislead, calls that land late, and two installations.

use std::time::Duration;

use super::*;

/// What Envoy answers when it has lost the connection to a service that may have the request.
fn mesh_503() -> Failure {
    let body =
        "upstream connect error or disconnect/reset before headers. reset reason: connection termination";
    Failure::from_reply(http::StatusCode::SERVICE_UNAVAILABLE, &Default::default(), body)
}

/// It strikes the call after the next read.
fn after_read(fault: Fault) -> Fault {
    Fault::After(1, Box::new(fault))
}

/// Story 44.
#[test]
fn a_create_that_a_mesh_answers_with_503_or_that_outlasts_its_operator_makes_one_resource() {
    let faults =
        [Fault::FailAfterEffect(mesh_503()), Fault::LandLate(40 * SECOND), Fault::LandLate(299 * SECOND)];
    for (fault, restart) in
        faults.iter().flat_map(|fault| [Step::Crash, Step::LoseDisk].map(|step| (fault, step)))
    {
        for is_deleted in [false, true] {
            let (mut sim, a) = (managed::<TAG>(), thing("a"));
            sim.model().lag_reads(5 * SECOND);
            sim.fault(after_read(fault.clone()));
            sim.apply(&a);
            sim.step(Step::AdvanceCalls(2));
            if matches!(fault, Fault::FailAfterEffect(_)) {
                sim.advance(SECOND);
            }
            sim.step(restart.clone());
            if is_deleted {
                sim.remove(&a);
            }
            sim.advance(HOUR);
            let left = usize::from(!is_deleted);
            assert_eq!(
                (sim.sent("create"), sim.ids().len(), sim.exists(&a)),
                (1, left, !is_deleted),
                "{fault}"
            );
            sim.check_promises().unwrap();
        }
    }
}

#[test]
fn the_wait_for_a_create_in_doubt_ends_once_it_shows_and_lasts_for_the_clients_time_out() {
    let mut sim = managed::<TAG>();
    sim.model().lag_reads(5 * SECOND);
    sim.fault(after_read(Fault::FailAfterEffect(mesh_503())));
    let a = sim.add(thing("a"));
    assert!(sim.ready_within(MINUTE, &a) < 7 * SECOND);

    let mut sim = configured::<TAG>(|layer| layer.call_timeout(MINUTE).read_lag(15 * SECOND));
    sim.fault(after_read(Fault::Fail(mesh_503())));
    let a = sim.add(thing("a"));
    assert!((74..77).contains(&sim.ready_within(2 * MINUTE, &a).as_secs()));
}

/// Story 45.
#[test]
fn three_seconds_of_empty_lists_cause_no_second_resource_and_no_leak() {
    let mut sim = managed::<TAG>();
    let (checked, deleted) = (sim.add(thing("checked")), sim.add(thing("deleted")));
    let dependent = sim.add(thing("dependent").needs("checked"));
    sim.advance(10 * MINUTE);
    let (since, tries) = (sim.lifecycle(&checked).since(), sim.tries(&dependent));
    sim.fault(Fault::EmptyReads(3 * SECOND));
    sim.step(Step::Retry((&checked).into()));
    sim.remove(&deleted);
    assert_eq!(sim.status(&checked)["lifecycle"]["outside"]["state"], "Missing");
    assert!(sim.exists(&deleted));
    sim.advance(MINUTE);
    assert_eq!(
        (sim.sent("create"), sim.ids(), sim.exists(&deleted)),
        (3, vec!["id-1".into(), "id-3".into()], false)
    );
    let life = sim.lifecycle(&checked);
    assert_eq!((life.state(), life.since(), life.root_cause()), (State::Ready, since, None));
    assert_eq!(sim.tries(&dependent), tries);
    sim.check_promises().unwrap();
}

#[test]
fn an_empty_list_makes_no_duplicate_of_what_a_restored_object_inherits() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    sim.stop();
    sim.step(Step::Move((&a).into()));
    sim.advance(HOUR);
    sim.fault(Fault::EmptyReads(3 * SECOND));
    sim.start();
    sim.ready_within(MINUTE, &a);
    assert_eq!(sim.sent("create"), 1);
}

/// Story 46.
#[test]
fn two_installations_that_share_no_lease_make_nothing_twice() {
    fn run<const BY: u8>(seed: u64, watch_delay: Duration) {
        let mut sim = Simulator::new(seed, operator::<BY>);
        sim.model().lag_reads(SECOND / 2);
        sim.step(Step::SecondOperator(true));
        sim.advance(SECOND);
        sim.step(Step::DelayWatches(watch_delay));
        let all = Vec::from_iter((0..10).map(|number| thing(&format!("t{number}"))));
        all.iter().for_each(|one| sim.apply(one));
        sim.advance(2 * MINUTE);
        let ready = all.iter().filter(|one| sim.condition(one, "Ready")["status"] == "True").count();
        assert_eq!(
            (sim.sent("create"), sim.ids().len(), ready),
            (10, 10, 10),
            "seed {seed}, {watch_delay:?}"
        );
        all.iter().for_each(|one| sim.delete(one));
        sim.advance(3 * MINUTE);
        assert_eq!((sim.ids().len(), sim.list::<Thing>().len()), (0, 0), "seed {seed}, {watch_delay:?}");
        sim.check_promises().unwrap();
    }
    for seed in 0..6 {
        for watch_delay in [Duration::ZERO, SECOND / 200, SECOND] {
            run::<TAG>(seed, watch_delay);
            run::<NOTHING>(seed, watch_delay);
        }
    }
}

#[test]
fn the_loser_takes_over_once_the_winner_is_gone_and_its_create_can_no_longer_land() {
    let mut waits = Vec::new();
    for seed in 0..6 {
        let mut sim = Simulator::new(seed, operator::<TAG>);
        sim.step(Step::SecondOperator(true));
        sim.advance(SECOND);
        sim.fault(Fault::After(2, Box::new(Fault::Hang)));
        let a = sim.add(thing("a"));
        sim.step(Step::SecondOperator(false));
        waits.push(sim.ready_within(30 * MINUTE, &a));
        assert_eq!((sim.sent("create"), sim.ids().len()), (2, 1));
    }
    assert!(waits.iter().all(|wait| *wait > 9 * MINUTE), "{waits:?}");
}

#[test]
fn an_update_that_lands_late_and_undoes_a_newer_one_is_put_right_before_the_resync() {
    let mut sim = Simulator::new(0, |world| operator::<TAG>(world).resync_period(Period::NEVER));
    let a = sim.add(thing("a"));
    sim.fault(after_read(Fault::LandLate(4 * MINUTE)));
    sim.add(thing("a").size(1));
    sim.add(thing("a").size(2));
    assert_eq!(sim.state(&a), State::Ready);
    sim.step(Step::LoseDisk);
    sim.advance(5 * MINUTE);
    assert_eq!(sim.model().contents()[0]["size"], 1);
    sim.advance(5 * MINUTE);
    assert_eq!(sim.model().contents()[0]["size"], 2);
    let tries = sim.tries(&a);
    sim.advance(5 * HOUR);
    assert_eq!(sim.tries(&a), tries);
}

#[test]
fn where_names_are_unique_a_create_in_doubt_is_sent_again_at_once_and_its_twin_is_waited_for() {
    let mut sim = configured::<NAME>(Managed::unique_names);
    sim.fault(after_read(Fault::LandLate(4 * MINUTE)));
    let a = sim.add(thing("a"));
    sim.ready_within(3 * SECOND, &a);
    sim.remove(&a);
    assert_eq!((sim.ids().len(), sim.exists(&a)), (0, true));
    sim.advance(11 * MINUTE);
    assert_eq!((sim.sent("create"), sim.sent("delete"), sim.ids().len(), sim.exists(&a)), (2, 2, 0, false));
    sim.check_promises().unwrap();
}

#[test]
fn a_token_is_sent_again_only_within_its_life() {
    for (downtime, creates) in [(4 * MINUTE, 2), (6 * MINUTE, 1)] {
        let mut sim = managed::<TOKEN>();
        sim.fault(Fault::LoseReply);
        let a = sim.add(thing("a"));
        sim.stop();
        sim.advance(downtime);
        sim.then(Step::LoseDisk);
        assert_eq!(sim.sent("create"), creates);
        if creates == 1 {
            assert_has!(sim.trouble(&a), "OutcomeUnknown");
        }
    }
}

#[test]
fn a_token_that_expires_while_status_is_being_written_is_not_sent() {
    let mut sim = configured::<TOKEN>(|layer| layer.token_life(MINUTE));
    sim.fault(Fault::LoseReply);
    let a = sim.add(thing("a"));
    sim.step(Step::RefuseWrites(Refused::Throttled, 2 * MINUTE));
    sim.advance(10 * MINUTE);
    assert_has!(sim.history(&a), "TokenExpired");
    assert_has!(sim.trouble(&a), "OutcomeUnknown");
    assert_eq!(sim.sent("create"), 1);
}

#[test]
fn two_matches_are_a_failure_that_names_both_and_only_the_known_one_is_touched() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    let mut twin = sim.model().contents().remove(0);
    twin["id"] = "twin".into();
    sim.model().tamper("twin", twin.clone());
    sim.add(thing("a").size(1));
    assert_has!(sim.trouble(&a), "TwoMatches", "id-1 and twin", "It keeps to id-1");
    assert_eq!(sim.model().contents()[0]["size"], 1);
    sim.remove(&a);
    assert_eq!((sim.exists(&a), sim.model().contents()), (false, vec![twin]));
    assert_has!(format!("{:?}", sim.events(&a)), "LeftAlone", "twin is not deleted");
}

#[test]
fn what_a_create_in_two_calls_has_left_untagged_is_offered_for_adoption() {
    for is_its_own in [true, false] {
        let mut sim = managed::<NAME>();
        sim.fault(after_read(Fault::Fail(mesh_503())));
        let a = sim.add(thing("a"));
        sim.model().tamper("a", json!({"size": 0, "zone": ""}));
        sim.advance(MINUTE);
        assert_has!(
            sim.condition(&a, "Ready"),
            "may have made a,",
            "kubectl rearm adopt thing/a -n default --id ID"
        );
        sim.advance(HOUR);
        let message = sim.trouble(&a);
        let nothing = &message[message.rfind("nothing:").unwrap()..][..16];
        sim.tell(&a, annotations::ADOPT, if is_its_own { "a" } else { nothing });
        match is_its_own {
            true => {
                assert!(sim.state(&a) == State::Ready && sim.model().contents()[0]["identity"].is_string())
            }
            false => assert_has!(sim.trouble(&a), "NotOwned"),
        }
        sim.remove_guarded(&a);
        assert_eq!(
            (sim.exists(&a), sim.ids().len(), sim.sent("create")),
            (false, usize::from(!is_its_own), 1)
        );
        sim.check_promises().unwrap();
    }
}
