use super::*;
use crate::{
    engine::tests::*,
    lifecycle::{Input, Outcome},
};

/// Which rounds were counted and which told, of attempts that are each woken `gap` seconds after the last.
fn wake(rounds: i64, gap: i64, reason: Reason) -> (usize, Vec<i64>) {
    let (mut loops, mut sample, mut loop_counts) = (Loops::default(), Sample::new("a"), Vec::new());
    for round in 1..=rounds {
        drop(sample.start());
        assert!(loops.follow(&sample.end(Outcome::ready()), at((round - 1) * gap)).is_empty());
        let woken = loops.follow(&sample.give(Input::Wake(reason)), at(round * gap));
        loop_counts.extend(woken.into_iter().map(|loop_count| (round, loop_count.notice.is_some())));
    }
    (loop_counts.len(), loop_counts.into_iter().filter_map(|(round, told)| told.then_some(round)).collect())
}

#[test]
fn wakes_soon_after_attempts_are_reported_at_twenty_and_at_each_doubling() {
    assert_eq!(wake(100, 30, Reason::Metadata), (81, vec![20, 40, 80]));
}

#[test]
fn wakes_that_are_far_apart_or_come_from_outside_are_no_loop() {
    assert_eq!([wake(50, 36, Reason::Metadata).0, wake(50, 1, Reason::Notified).0], [0, 0]);
}

#[test]
fn the_third_correction_of_one_field_is_a_loop_unless_a_quiet_day_came_between() {
    let (mut loops, mut sample) = (Loops::default(), Sample::new("a"));
    let mut correct = |field: &str, hour: i64| {
        let mut change = sample.change(Occasion::OtherInput);
        change
            .notices
            .push(Notice { corrected_field: Some(field.into()), ..Notice::warning("DriftMended", "") });
        loops.follow(&change, at(hour * 3600)).len()
    };
    let corrections = [("mtu", 0), ("mtu", 1), ("name", 2), ("mtu", 3), ("mtu", 28)];
    assert_eq!(corrections.map(|(field, hour)| correct(field, hour)), [0, 0, 0, 1, 0]);
}
