use serde_json::json;

use super::*;
use crate::{
    Failure, KindOptions, Policy,
    engine::tests::*,
    lifecycle::{Contradiction, Input, Outcome, tests::secs},
};

fn due(queue: &mut Queue, now: Timestamp) -> Vec<String> {
    std::iter::from_fn(|| queue.next(now)).map(|(uid, _)| uid.to_string()).collect()
}

fn workers(count: usize) -> Queue {
    Queue::new(&config_with(KindOptions::new(), |config| config.concurrency = count), None)
}

fn ready(name: &str) -> Sample {
    let mut sample = Sample::new(name);
    sample.rig.run(Outcome::ready());
    sample
}

#[test]
fn a_worker_is_held_from_the_start_until_a_change_shows_no_attempt() {
    for ending in [Occasion::OtherInput, Occasion::Gone] {
        let (mut queue, [mut a, mut b]) = (workers(1), ["a", "b"].map(Sample::new));
        [a.take_up(), b.take_up()].iter().for_each(|change| queue.follow(change, at(0)));
        assert_eq!(due(&mut queue, at(0)), ["a"]);
        queue.follow(&a.start(), at(0));
        assert_eq!(due(&mut queue, at(0)), [""; 0]);
        a.activity = if ending == Occasion::Gone { Activity::Attempting } else { Activity::Idle };
        queue.follow(&a.change(ending), at(0));
        assert_eq!(due(&mut queue, at(0)), ["b"]);
    }
}

#[test]
fn an_edit_goes_before_a_timer_and_a_rearm_by_the_operator_is_no_edit() {
    for (reason, is_edit) in [(Reason::Dependency, true), (Reason::Unpublished, false)] {
        let (mut queue, mut a) = (workers(8), ready("a"));
        queue.follow(&a.resume(), at(0));
        queue.follow(&a.give(Input::Wake(reason)), at(0));
        assert_eq!((queue.has_room(1, at(0)), due(&mut queue, at(0)).len()), (is_edit, 1));
    }
}

#[test]
fn a_ready_resource_is_checked_by_its_period_its_author_or_its_host_unless_it_is_paused() {
    let (mut queue, mut a) = (workers(8), ready("a"));
    queue.follow(&a.resume(), at(0));
    assert!(queue.next_deadline(at(0)).is_some_and(|next| at(60) < next && next <= at(3600)));
    a.rig.policy = Policy::default().resync_period(Period::NEVER);
    queue.follow(&a.change(Occasion::Seen), at(0));
    assert_eq!(queue.next_deadline(at(0)), None);
    queue.follow(&a.end_for(Outcome::ready(), Some(secs(0))), at(0));
    assert_eq!(queue.next_deadline(at(0)), Some(at(1)));
    queue.check_now(&a.resource(), at(0));
    assert!(queue.has_room(1, at(0)));
    queue.follow(&a.give(Input::Paused(true)), at(0));
    assert_eq!(due(&mut queue, at(9)), [""; 0]);
}

#[test]
fn what_is_due_after_a_restart_a_restore_or_a_sleep_starts_at_fifty_a_second() {
    for how in ["restart", "restore", "sleep"] {
        let (mut queue, now) = (workers(999), at(7200));
        for n in 0..200 {
            let mut sample =
                if how == "restart" { Sample::new(&n.to_string()) } else { ready(&n.to_string()) };
            queue.follow(&sample.resume(), if how == "sleep" { at(0) } else { now });
            if how == "restore" {
                sample.rig.contradict(Contradiction::OlderVersion, 1);
                queue.follow(&sample.change(Occasion::Seen), now);
            }
        }
        if how == "sleep" {
            queue.catch_up(now);
        }
        assert_eq!(
            [7200, 7201, 7203].map(|second| due(&mut queue, at(second)).len()),
            [50, 50, 100],
            "{how}"
        );
    }
}

#[test]
fn a_throttle_holds_its_own_scope_and_a_restart_keeps_the_hold() {
    let (mut queue, mut a, mut other) = (workers(8), Sample::new("a"), Sample::new("other"));
    other.edit(json!({"spec": {"scope": "other"}}));
    queue.follow(&a.take_up(), at(0));
    due(&mut queue, at(0));
    let mut outcome = Outcome::failed(&Failure::new(Class::Throttled, "slow down"), at(0));
    queue.conclude(&a.uid(), &mut outcome.result, at(0));
    a.rig.run(outcome);
    assert_eq!([&a, &other].map(|one| queue.throttled_until(&one.resource(), at(0))), [Some(at(2)), None]);
    let mut restarted = workers(8);
    restarted.follow(&a.resume(), at(1));
    assert_eq!(restarted.throttled_until(&a.resource(), at(1)), Some(at(2)));
}

#[test]
fn what_is_taken_back_waits_for_the_second_operators_answer() {
    let (mut queue, mut a) = (workers(8), Sample::new("a"));
    queue.follow(&a.change(Occasion::TakenBack), at(0));
    assert_eq!(queue.next_deadline(at(0)), Some(at(5)));
}

#[test]
fn a_check_that_fell_due_between_two_terms_runs_and_one_missed_in_downtime_waits() {
    for (asleep_since, checks) in [(Some(at(-86_400)), 1), (Some(at(-1)), 0), (None, 0)] {
        let mut queue = Queue::new(&config(), asleep_since);
        queue.follow(&ready("a").resume(), at(0));
        assert_eq!(due(&mut queue, at(0)).len(), checks);
    }
}
