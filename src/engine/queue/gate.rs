//! When a scope may make its next call.

use std::time::Duration;

use jiff::Timestamp;

use crate::lifecycle::{
    MAX_HINT,
    time::{after, elapsed},
};

/// The scope's own delay, where a throttle gives no hint.
const FLOOR: Duration = Duration::from_secs(2);
const CAP: Duration = Duration::from_secs(15 * 60);
/// After a hold, starts are this far apart, and each gap is a fifth shorter than the last: about
/// twenty attempts in five seconds.
const FIRST_GAP: Duration = Duration::from_secs(1);
const LAST_GAP: Duration = Duration::from_millis(10);

#[derive(Debug, Default)]
pub(super) struct Gate {
    held_until: Option<Timestamp>,
    throttled_since: Option<Timestamp>,
    next_start: Option<Timestamp>,
    gap: Duration,
}

impl Gate {
    /// When the next attempt may start, if that is later than `now`.
    pub fn closed_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.held_until.max(self.next_start).filter(|time| *time > now)
    }

    pub fn held_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.held_until.filter(|time| *time > now)
    }

    pub fn start(&mut self, now: Timestamp, spacing: Duration) {
        self.next_start = Some(after(now, self.gap.max(spacing)));
        self.gap = Some(self.gap * 4 / 5).filter(|gap| *gap >= LAST_GAP).unwrap_or_default();
    }

    /// Gives how long the scope is now held.
    pub fn throttle(&mut self, now: Timestamp, hint: Option<Duration>) -> Duration {
        let own = (elapsed(*self.throttled_since.get_or_insert(now), now) / 4).clamp(FLOOR, CAP);
        self.hold(now, after(now, hint.unwrap_or(own)));
        elapsed(now, self.held_until.unwrap_or(now))
    }

    pub fn hold(&mut self, now: Timestamp, until: Timestamp) {
        self.held_until = self.held_until.max(Some(until.min(after(now, MAX_HINT))));
        self.gap = FIRST_GAP;
    }

    /// An attempt that began before the throttle does not lift the hold.
    pub fn succeed(&mut self) {
        self.throttled_since = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millisecond(millis).unwrap()
    }

    #[test]
    fn its_own_delay_is_a_quarter_of_the_time_throttled_until_a_success() {
        let mut gate = Gate::default();
        assert_eq!(gate.throttle(at(0), None), FLOOR);
        assert_eq!(gate.throttle(at(100_000), None), Duration::from_secs(25));
        assert_eq!(gate.throttle(at(36_000_000), None), Duration::from_secs(900));
        gate.succeed();
        assert_eq!(gate.held_until(at(36_000_001)), Some(at(36_900_000)));
        assert_eq!(gate.held_until(at(36_900_000)), None);
        assert_eq!(gate.throttle(at(40_000_000), None), FLOOR);
    }

    #[test]
    fn a_hint_holds_for_at_most_an_hour_and_a_shorter_one_does_not_lift_it() {
        let mut gate = Gate::default();
        assert_eq!(gate.throttle(at(0), Some(Duration::MAX)), MAX_HINT);
        assert_eq!(gate.throttle(at(0), Some(Duration::from_secs(1))), MAX_HINT);
    }

    #[test]
    fn it_lets_go_with_shrinking_gaps() {
        let mut gate = Gate::default();
        gate.hold(at(0), at(1000));
        let (mut now, mut starts) = (at(0), Vec::new());
        while let Some(open) = gate.closed_until(now) {
            now = open;
            starts.push(now.as_millisecond());
            gate.start(now, Duration::ZERO);
        }
        assert_eq!(starts[..4], [1000, 2000, 2800, 3440]);
        assert_eq!(starts.len(), 22);
    }
}
