use std::time::Duration;

use super::{
    Lane::{Edit, Timer},
    *,
};

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

fn queue(workers: usize, jobs: impl IntoIterator<Item = (u32, i64, &'static str, Lane)>) -> Scheduler<u32> {
    let mut scheduler = Scheduler::new(workers, Spacing::default());
    for (key, due, scope, lane) in jobs {
        scheduler.set(&key, Some(Job { due: at(due), scope: scope.into(), lane, is_urgent: false }));
    }
    scheduler
}

fn drain(scheduler: &mut Scheduler<u32>, now: i64) -> Vec<u32> {
    std::iter::from_fn(|| scheduler.pop(at(now))).map(|(key, _)| key).collect()
}

#[test]
fn nothing_starts_before_it_is_due() {
    let mut scheduler = queue(8, [(1, 10, "", Timer), (2, 5, "", Timer)]);
    assert_eq!(drain(&mut scheduler, 4), [0; 0]);
    assert_eq!(scheduler.next_deadline(at(4)), Some(at(5)));
    assert_eq!(drain(&mut scheduler, 5), [2]);
    assert_eq!(drain(&mut scheduler, 10), [1]);
    assert_eq!(scheduler.next_deadline(at(10)), None);
}

#[test]
fn a_job_is_replaced_or_dropped_whether_or_not_it_is_due() {
    let mut scheduler =
        queue(1, [(1, 0, "", Timer), (2, 0, "", Timer), (3, 9, "", Timer), (4, 1, "", Timer)]);
    assert_eq!(drain(&mut scheduler, 1), [1]);
    scheduler.set(&2, Some(Job { due: at(20), scope: "".into(), lane: Timer, is_urgent: false }));
    scheduler.set(&3, None);
    scheduler.release(&"".into());
    assert_eq!(drain(&mut scheduler, 1), [4]);
    scheduler.release(&"".into());
    assert_eq!(scheduler.next_deadline(at(1)), Some(at(20)));
}

#[test]
fn edits_go_first_and_every_fourth_start_is_a_timer() {
    for (edits_in, timers_in) in [("", ""), ("a", "b")] {
        let edits = (1..=7).map(|key| (key, 5, edits_in, Edit));
        let mut scheduler = queue(64, edits.chain((11..=14).map(|key| (key, 0, timers_in, Timer))));
        assert_eq!(drain(&mut scheduler, 5), [1, 2, 3, 11, 4, 5, 6, 12, 7, 13, 14]);
    }
}

#[test]
fn timers_do_not_starve_in_a_scope_with_a_rate() {
    let edits = (1..=9).map(|key| (key, 0, "slow", Edit));
    let others = (20..29).map(|key| (key, i64::from(key) - 20, "other", Timer));
    let mut scheduler = queue(64, edits.chain(others).chain([(10, 0, "slow", Timer)]));
    scheduler.spacing.scopes.insert("slow".into(), Duration::from_secs(1));
    let slow: Vec<_> = (0..5).flat_map(|now| drain(&mut scheduler, now)).filter(|key| *key < 20).collect();
    assert_eq!(slow, [1, 2, 3, 10, 4]);
}

#[test]
fn scopes_are_served_round_robin() {
    let jobs =
        [(1, 0, "a", Timer), (2, 0, "a", Timer), (3, 0, "a", Timer), (4, 1, "b", Timer), (5, 1, "b", Timer)];
    assert_eq!(drain(&mut queue(64, jobs), 1), [1, 4, 2, 5, 3]);
}

#[test]
fn a_named_scope_leaves_a_quarter_of_the_workers() {
    let started =
        |workers, scope| drain(&mut queue(workers, (0..99).map(|key| (key, 0, scope, Timer))), 0).len();
    assert_eq!([started(32, ""), started(32, "a"), started(2, "a"), started(1, "a")], [32, 24, 1, 1]);

    let mut scheduler = queue(4, (0..9).map(|key| (key, 0, "a", Timer)));
    assert_eq!(drain(&mut scheduler, 0), [0, 1, 2]);
    scheduler.release(&"a".into());
    assert_eq!(drain(&mut scheduler, 0), [3]);
}

#[test]
fn the_spare_worker_is_for_an_urgent_edit_even_in_a_scope_that_has_its_share() {
    for (scope, share) in [("", 7), ("named", 6)] {
        let mut scheduler = queue(8, (0..20).map(|key| (key, 0, scope, Lane::Edit)));
        scheduler.keep_spare(at(60));
        assert_eq!(drain(&mut scheduler, 0).len(), share);
        assert_eq!(scheduler.next_deadline(at(0)), scope.is_empty().then_some(at(60)));
        for key in [98, 99] {
            scheduler
                .set(&key, Some(Job { due: at(1), scope: scope.into(), lane: Lane::Edit, is_urgent: true }));
        }
        assert_eq!(drain(&mut scheduler, 1), [98]);
    }
    let mut scheduler = queue(8, (0..20).map(|key| (key, 0, "", Lane::Timer)));
    scheduler.keep_spare(at(60));
    assert_eq!(drain(&mut scheduler, 60).len(), 8);
}

#[test]
fn with_every_worker_busy_there_is_nothing_to_wait_for() {
    let mut scheduler = queue(1, [(1, 0, "", Timer), (2, 5, "", Timer)]);
    assert_eq!(drain(&mut scheduler, 0), [1]);
    assert_eq!(scheduler.next_deadline(at(0)), None);
}

#[test]
fn a_throttled_scope_waits_while_others_go_on() {
    let mut scheduler = queue(8, [(1, 0, "held", Edit), (2, 0, "free", Timer)]);
    scheduler.limiter(&"held".into()).throttle(at(0), at(303));
    assert_eq!(drain(&mut scheduler, 0), [2]);
    assert_eq!(scheduler.next_deadline(at(0)), Some(at(303)));
    assert_eq!(drain(&mut scheduler, 303), [1]);
}

#[test]
fn only_idle_scopes_are_forgotten() {
    let jobs =
        [(1, 0, "running", Timer), (2, 0, "done", Timer), (3, 99, "later", Timer), (4, 0, "dropped", Timer)];
    let mut scheduler = queue(8, jobs);
    scheduler.limiter(&"dropped".into()).throttle(at(0), at(1));
    assert_eq!(drain(&mut scheduler, 0), [1, 2]);
    scheduler.release(&"done".into());
    scheduler.set(&4, None);
    scheduler.limiter(&"held".into()).throttle(at(0), at(50));
    scheduler.limiter(&"later".into());
    scheduler.forget_idle_scopes(at(10));
    let names: Vec<_> = scheduler.scopes.keys().map(|name| &**name).collect();
    assert_eq!(names, ["dropped", "held", "later", "running"]);
}

#[test]
fn only_an_edit_that_is_due_and_has_not_started_counts_as_one() {
    let mut scheduler = queue(8, [(1, 0, "", Timer), (2, 5, "a", Edit)]);
    assert!(!scheduler.has_due_edit(at(4)) && scheduler.has_due_edit(at(5)));
    assert_eq!(scheduler.pop(at(5)).unwrap().0, 2);
    assert!(!scheduler.has_due_edit(at(5)));
}
