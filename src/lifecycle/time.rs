//! Arithmetic on time that cannot overflow, in the whole milliseconds that the store keeps.

use std::time::Duration;

use jiff::Timestamp;

pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const DAY: Duration = Duration::from_secs(86_400);
/// No delay is longer than this, whatever was asked for.
pub(crate) const LONGEST: Duration = Duration::from_secs(3650 * 86_400);

/// `duration` in milliseconds, cut to [`LONGEST`].
pub(crate) fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.min(LONGEST).as_millis()).unwrap_or(i64::MAX)
}

/// The time `delay` after `time`, or `time` itself where no timestamp is that late.
pub(crate) fn after(time: Timestamp, delay: Duration) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond() + millis(delay)).unwrap_or(time)
}

/// The time from `from` to `to`, or zero where the clock has gone back.
pub(crate) fn elapsed(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}

/// `time` cut to a whole millisecond, so that it is the same when it is read back from the store.
pub(crate) fn whole(time: Timestamp) -> Timestamp {
    after(time, Duration::ZERO)
}
