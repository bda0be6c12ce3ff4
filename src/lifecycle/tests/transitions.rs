use super::*;

const NOTHING: [&str; 0] = [];

fn ready() -> Rig {
    let mut rig = Rig::new();
    rig.run(Outcome::ready());
    rig
}

#[test]
fn the_same_observation_twice_changes_nothing() {
    let mut rig = Rig::new();
    let remember = |value: Option<&str>| Input::Remember("id".into(), value.map(Into::into));
    let inputs = [
        Input::Generation(2),
        Input::Retry("a".into()),
        Input::Paused(true),
        Input::Paused(false),
        remember(Some("1")),
        remember(None),
        Input::Deleting(3),
    ];
    for input in inputs {
        assert_eq!(rig.give(input.clone()).len(), 1, "{input:?}");
        assert_eq!(rig.give(input.clone()), NOTHING, "{input:?}");
    }
    assert_eq!((rig.life.generation(), rig.life.retry_token(), rig.life.is_deleting()), (3, Some("a"), true));
}

#[test]
fn a_log_begins_only_when_the_object_is_seen() {
    let first =
        |input| Lifecycle::default().decide(input, &Policy::default(), Timestamp::UNIX_EPOCH, 0).len();
    assert_eq!(
        [Input::Generation(1), Input::Deleting(1), Input::Paused(true), Input::Restart].map(first),
        [1, 2, 0, 0]
    );
}

#[test]
fn success_for_an_old_generation_starts_the_new_one_at_once() {
    for input in [Input::Generation(2), Input::Deleting(2)] {
        let mut rig = Rig::new();
        rig.start();
        rig.give(input);
        assert_eq!((rig.life.state(), rig.delay()), (State::Provisioning, None));
        assert_eq!(rig.end(Outcome::ready()), ["Succeeded"]);
        assert_eq!(
            (rig.life.state(), rig.delay(), rig.life.closure()),
            (State::Pending, Some(Duration::ZERO), None)
        );
    }
}

#[test]
fn a_retry_during_an_attempt_is_not_lost() {
    let mut rig = Rig::new();
    rig.start();
    rig.give(Input::Retry("a".into()));
    assert_eq!(rig.give(Input::Wake(Reason::Notified)), NOTHING);
    rig.end(Outcome::failed(&failure(Class::Invalid, "I"), rig.now));
    assert_eq!(
        (rig.life.state(), rig.delay(), rig.life.episode.stalled),
        (State::Pending, Some(Duration::ZERO), false)
    );

    let mut rig = ready();
    rig.record(rig.life.start_check(rig.now));
    rig.give(Input::Retry("a".into()));
    assert_eq!(rig.give(Input::Start), NOTHING);
    rig.end(Outcome::ready());
    assert_eq!((rig.life.state(), rig.delay()), (State::Ready, Some(Duration::ZERO)));
}

#[test]
fn a_late_or_repeated_result_changes_nothing() {
    let mut rig = Rig::new();
    assert_eq!(rig.give(Input::Finish(0, Outcome::ready())), NOTHING);
    rig.fail(failure(Class::Quota, "Q"));
    assert_eq!(rig.give(Input::Finish(1, Outcome::ready())), NOTHING);
    assert_eq!(rig.give(Input::Finish(2, Outcome::ready())), NOTHING);
    rig.start();
    assert_eq!(rig.give(Input::Finish(1, Outcome::ready())), NOTHING);
    assert_eq!((rig.life.attempts(), rig.life.is_running()), (2, true));
}

#[test]
fn a_check_is_recorded_only_if_it_finds_something() {
    let mut rig = ready();
    assert_eq!(rig.run(Outcome::ready()), NOTHING);
    let changes: [fn(&mut Report); 3] =
        [|r| r.status_changed = true, |r| r.forgotten.push("id".into()), |r| r.inputs.scope = "s".into()];
    for change in changes {
        let (mut rig, mut outcome) = (rig.clone(), Outcome::ready());
        change(&mut outcome.report);
        assert_eq!(rig.run(outcome), ["Started", "Succeeded"]);
    }
    assert_eq!(rig.give(Input::Wake(Reason::Metadata)), ["Rearmed"]);
    assert_eq!(rig.give(Input::Wake(Reason::Metadata)), NOTHING);
    assert_eq!(rig.run(Outcome::ready()), ["Started", "Succeeded"]);
}

#[test]
fn an_outcome_forgets_what_it_names_and_notes_a_changed_status() {
    let mut rig = Rig::new();
    ["a", "b"].into_iter().for_each(|key| _ = rig.give(Input::Remember(key.into(), Some("1".into()))));
    let mut outcome = Outcome::ready();
    (outcome.report.forgotten, outcome.report.status_changed) = (vec!["a".into()], true);
    rig.run(outcome);
    assert_eq!(
        (rig.life.remembered("a"), rig.life.remembered("b"), rig.life.status_sequence),
        (None, Some("1"), 5)
    );
}

#[test]
fn the_same_time_to_check_again_twice_is_kept_without_the_log() {
    let ready_for = |seconds| Outcome {
        result: AttemptResult::Ready { recheck: Some(secs(seconds)) },
        ..Outcome::ready()
    };
    let mut rig = Rig::new();
    rig.run(ready_for(60));
    assert_eq!((rig.delay(), rig.give(Input::Wake(Reason::Sibling))), (Some(secs(60)), vec![]));
    assert_eq!((rig.run(ready_for(60)).len(), rig.delay()), (2, None));
    assert_eq!(rig.run(ready_for(60)), NOTHING);
    assert_eq!((rig.run(ready_for(0)).len(), rig.delay()), (2, Some(secs(1))));
}

#[test]
fn a_ready_resource_rides_out_blips_for_an_hour() {
    for (class, then) in [(Class::Transient, State::TerminalFailed), (Class::Throttled, State::RetryBackoff)]
    {
        let mut rig = ready();
        let since = rig.life.since();
        for wait in [5, 3599] {
            rig.wait(secs(wait));
            rig.fail(failure(class, "Blip"));
            assert_eq!((rig.life.state(), rig.life.since(), rig.causes()[0]), (State::Ready, since, "Blip"));
        }
        rig.wait(secs(1));
        rig.fail(failure(class, "Blip"));
        assert_eq!((rig.life.state(), rig.life.since(), rig.life.updated_at()), (then, rig.now, rig.now));
    }
    let mut rig = ready();
    rig.fail(failure(Class::Transient, "Marked").terminal());
    assert_eq!(rig.life.state(), State::TerminalFailed);
}

#[test]
fn stalled_outlasts_a_timed_rearm_and_a_guess_but_not_a_change() {
    let stalled_after = |then: &dyn Fn(&mut Rig)| {
        let mut rig = Rig::new();
        rig.fail(failure(Class::Invalid, "I"));
        then(&mut rig);
        rig.life.episode.stalled
    };
    assert!(stalled_after(&|rig| rig.start()));
    assert!(stalled_after(&|rig| rig.fail(failure(Class::Invalid, "I"))));
    assert!(stalled_after(&|rig| rig.fail(failure(Class::Transient, "T"))));
    assert!(stalled_after(&|rig| _ = rig.give(Input::Wake(Reason::Sibling))));
    assert!(!stalled_after(&|rig| _ = rig.give(Input::Wake(Reason::Dependency))));
    assert!(!stalled_after(&|rig| _ = rig.run(Outcome::waiting("Network", "a"))));
    assert!(!stalled_after(&|rig| _ = rig.run(Outcome::in_progress(secs(1)))));
}

#[test]
fn a_failure_marked_until_edited_heeds_only_people() {
    let mut rig = Rig::new();
    rig.fail(failure(Class::Auth, "Locked").until_edited());
    assert_eq!((rig.life.state(), rig.delay()), (State::TerminalFailed, None));
    for reason in
        [Reason::Dependency, Reason::Sibling, Reason::Notified, Reason::OperatorVersion, Reason::Manual]
    {
        assert_eq!(rig.give(Input::Wake(reason)), NOTHING);
    }
    assert_eq!(rig.clone().give(Input::Wake(Reason::Unpublished)), ["Rearmed"]);
    assert_eq!(rig.give(Input::Retry("1".into())), ["Rearmed"]);
    assert_eq!(rig.give(Input::Wake(Reason::Unpublished)), NOTHING);
    rig.run(Outcome::waiting("Secret", "a"));
    assert_eq!(rig.give(Input::Wake(Reason::Dependency)), ["Rearmed"]);
}

#[test]
fn a_guess_waits_for_the_retry_hint() {
    let mut rig = Rig::new();
    rig.fail(failure(Class::Invalid, "I").with_retry_after(secs(60)));
    assert_eq!((rig.give(Input::Wake(Reason::Sibling)), rig.life.throttled), (vec![], false));
    rig.wait(secs(60));
    assert_eq!(rig.give(Input::Wake(Reason::SharedCause)), ["Rearmed"]);
    rig.fail(failure(Class::Throttled, "T"));
    assert!(rig.life.throttled);
}

#[test]
fn a_dependency_change_is_recorded_once_even_when_an_attempt_is_pending() {
    let mut rig = Rig::new();
    rig.fail(failure(Class::Auth, "A"));
    rig.give(Input::Wake(Reason::Sibling));
    assert_eq!(rig.give(Input::Wake(Reason::Dependency)), ["Rearmed"]);
    assert_eq!(rig.give(Input::Wake(Reason::Dependency)), NOTHING);
}

#[test]
fn nothing_starts_while_paused_or_after_the_end() {
    let mut rig = Rig::new();
    assert!(!rig.life.is_paused() && !rig.life.is_deleting());
    rig.give(Input::Paused(true));
    assert_eq!((rig.give(Input::Start), rig.life.is_paused()), (vec![], true));
    rig.give(Input::Paused(false));
    rig.give(Input::Deleting(2));
    assert_eq!(rig.run(Outcome::in_progress(secs(1))), ["InProgress"]);
    assert_eq!(rig.life.note(), Some("an operation is running"));
    assert_eq!(rig.run(Outcome::ready()), ["Succeeded", "Closed"]);
    assert_eq!((rig.give(Input::Generation(9)), rig.life.closure()), (vec![], Some(Closure::Cleaned)));
}

#[test]
fn a_restored_checkpoint_carries_on_in_this_log() {
    let mut other = Rig::new();
    other.fail(failure(Class::Quota, "Q"));
    let origin = Origin { store: "other".into(), sequence: 3 };
    let mut rig = Rig::new();
    rig.wait(secs(1));
    rig.record(rig.life.restore(Some(origin.clone()), other.life.clone(), rig.now));
    assert_eq!(rig.life, Lifecycle { sequence: 2, restored_from: Some(Box::new(origin)), ..other.life });

    for (closure, reopens) in [(Closure::Left, true), (Closure::Deleted, false)] {
        let mut rig = rig.clone();
        rig.give(Input::Close(closure));
        let records = rig.life.restore(None, rig.life.clone(), rig.now);
        assert_eq!(rig.life.apply(&records[0]).is_ok(), reopens);
    }
}

#[test]
fn an_event_that_cannot_follow_is_refused() {
    let allows = |life: &Lifecycle, sequence, fact| {
        let mut after = life.clone();
        let allowed =
            after.apply(&Record { sequence, at: Timestamp::UNIX_EPOCH, event: Event(fact) }).is_ok();
        assert!(allowed || after == *life);
        allowed
    };
    let (new, mut rig) = (Lifecycle::default(), Rig::new());
    let trimmed = || Fact::Trimmed { snapshot: Box::default() };
    assert!(allows(&new, 7, trimmed()) && !allows(&new, 0, trimmed()) && !allows(&rig.life, 2, trimmed()));
    assert!(
        !allows(&new, 1, Fact::Paused)
            && !allows(&rig.life, 3, Fact::Paused)
            && !allows(&rig.life, 1, Fact::Paused)
    );
    assert!(!allows(&rig.life, 2, Fact::Observed { generation: 1 }));
    assert!(
        !allows(&rig.life, 2, Fact::Started { attempt: 0 })
            && !allows(&rig.life, 2, Fact::Interrupted { attempt: 0 })
    );
    rig.start();
    assert!(
        !allows(&rig.life, 3, Fact::Started { attempt: 2 })
            && !allows(&rig.life, 3, Fact::Interrupted { attempt: 2 })
    );
    rig.end(Outcome::failed(&failure(Class::Invalid, "I"), rig.now));
    assert!(!allows(&rig.life, 4, Fact::Started { attempt: 2 }));
    rig.give(Input::Close(Closure::Deleted));
    assert!(!allows(&rig.life, 5, Fact::Paused));
}
