//! When a scope may make its next call.

use std::time::Duration;

use jiff::Timestamp;

use crate::lifecycle::{
    MAX_HINT,
    time::{after, elapsed},
};

/// The bounds of the scope's own delay, which is used where a throttle gives no hint.
const MIN_DELAY: Duration = Duration::from_secs(2);
const MAX_DELAY: Duration = Duration::from_secs(15 * 60);
/// After a throttle, starts are this far apart, and each gap is a fifth shorter than the last: about
/// twenty attempts in five seconds.
const FIRST_GAP: Duration = Duration::from_secs(1);
/// Below this, the ramp-up is over.
const LAST_GAP: Duration = Duration::from_millis(10);

/// Spaces the attempts of one scope, and stops them while the service throttles it.
#[derive(Debug, Default)]
pub(super) struct RateLimiter {
    throttled_until: Option<Timestamp>,
    /// The first throttle since the last success.
    throttled_since: Option<Timestamp>,
    /// The end of the gap that follows the last start.
    next_start: Option<Timestamp>,
    /// The next gap of the ramp-up after a throttle, or zero.
    ramp_gap: Duration,
}

impl RateLimiter {
    /// When the next attempt may start, if that is later than `now`.
    pub fn blocked_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.throttled_until.max(self.next_start).filter(|time| *time > now)
    }

    /// The end of the throttle, if that is later than `now`.
    pub fn throttled_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.throttled_until.filter(|time| *time > now)
    }

    /// Notes that an attempt starts. `spacing` is the least gap that the author has set for this scope.
    pub fn record_start(&mut self, now: Timestamp, spacing: Duration) {
        self.next_start = Some(after(now, self.ramp_gap.max(spacing)));
        let shorter = self.ramp_gap * 4 / 5;
        self.ramp_gap = if shorter >= LAST_GAP { shorter } else { Duration::ZERO };
    }

    /// Notes that an attempt was throttled, and gives how long the scope waits from `now`.
    pub fn record_throttle(&mut self, now: Timestamp, hint: Option<Duration>) -> Duration {
        // The delay goes by time and not by a count, so many attempts that are throttled at once do not lengthen it.
        let since = *self.throttled_since.get_or_insert(now);
        let own_delay = (elapsed(since, now) / 4).clamp(MIN_DELAY, MAX_DELAY);
        self.throttle(now, after(now, hint.unwrap_or(own_delay)));
        elapsed(now, self.throttled_until.unwrap_or(now))
    }

    /// Stops the scope until `until`, or for [`MAX_HINT`] at most. A throttle is never shortened.
    pub fn throttle(&mut self, now: Timestamp, until: Timestamp) {
        let until = until.min(after(now, MAX_HINT));
        self.throttled_until = self.throttled_until.max(Some(until));
        self.ramp_gap = FIRST_GAP;
    }

    /// Notes that an attempt succeeded, so the next delay is the shortest again. The present throttle
    /// stays, since that attempt may have begun before it.
    pub fn record_success(&mut self) {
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
        let mut limiter = RateLimiter::default();
        assert_eq!(limiter.record_throttle(at(0), None), MIN_DELAY);
        assert_eq!(limiter.record_throttle(at(100_000), None), Duration::from_secs(25));
        assert_eq!(limiter.record_throttle(at(36_000_000), None), Duration::from_secs(900));
        limiter.record_success();
        assert_eq!(limiter.throttled_until(at(36_000_001)), Some(at(36_900_000)));
        assert_eq!(limiter.throttled_until(at(36_900_000)), None);
        assert_eq!(limiter.record_throttle(at(40_000_000), None), MIN_DELAY);
    }

    #[test]
    fn a_hint_throttles_for_at_most_an_hour_and_a_shorter_one_does_not_lift_it() {
        let mut limiter = RateLimiter::default();
        assert_eq!(limiter.record_throttle(at(0), Some(Duration::MAX)), MAX_HINT);
        assert_eq!(limiter.record_throttle(at(0), Some(Duration::from_secs(1))), MAX_HINT);
    }

    #[test]
    fn it_ramps_up_with_shrinking_gaps() {
        let mut limiter = RateLimiter::default();
        limiter.throttle(at(0), at(1000));
        let (mut now, mut starts) = (at(0), Vec::new());
        while let Some(open) = limiter.blocked_until(now) {
            now = open;
            starts.push(now.as_millisecond());
            limiter.record_start(now, Duration::ZERO);
        }
        assert_eq!(starts[..4], [1000, 2000, 2800, 3440]);
        assert_eq!(starts.len(), 22);
    }
}
