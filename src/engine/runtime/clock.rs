//! The time that every owner goes by.

use std::time::Duration;

use jiff::Timestamp;
use tokio::{sync::watch, time::Instant};

use crate::lifecycle::time;

/// The wall clock may run this far ahead before the host counts as having slept.
const TOLERANCE: Duration = Duration::from_secs(2);
/// How often the wall clock is compared with this one.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// The wall clock as read once, moved on by tokio's monotonic one and by any sleep of the host. It
/// never goes back, and a paused runtime gives virtual time.
#[derive(Clone, Debug)]
pub(crate) struct Clock {
    /// The wall clock at `start`.
    wall: Timestamp,
    start: Instant,
    /// How long the host has slept since. It is a channel, so that a change ends each `sleep_until`.
    slept: watch::Sender<Duration>,
}

impl Clock {
    pub fn starting_at(wall: Timestamp) -> Self {
        Self { wall: time::whole(wall), start: Instant::now(), slept: watch::Sender::default() }
    }

    pub fn now(&self) -> Timestamp {
        time::after(self.wall, self.start.elapsed() + self.slept())
    }

    /// All the time that the monotonic clock has missed.
    pub fn slept(&self) -> Duration {
        *self.slept.borrow()
    }

    /// Catches up with `wall`, if that is clearly ahead.
    pub fn follow(&self, wall: Timestamp) {
        let missed = time::elapsed(self.now(), wall);
        if missed > TOLERANCE {
            self.slept.send_modify(|slept| *slept += missed);
        }
    }

    /// Follows the wall clock for ever.
    pub async fn keep_following(&self, wall: impl Fn() -> Timestamp) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            self.follow(wall());
        }
    }

    /// Sleeps until `deadline`, or until the host turns out to have slept, which brings every deadline nearer.
    pub async fn sleep_until(&self, deadline: Timestamp) {
        let mut slept = self.slept.subscribe();
        // The monotonic clock has not counted the host's sleep, so it has that much less to go.
        let since_start = time::elapsed(self.wall, deadline).saturating_sub(*slept.borrow_and_update());
        let end = self.start + since_start;
        tokio::time::timeout_at(end, slept.changed()).await.ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::tests::at;

    #[tokio::test(start_paused = true)]
    async fn it_follows_the_wall_clock_over_a_sleep_and_never_back() {
        let clock = Clock::starting_at(at(0));
        clock.follow(at(-86_400));
        clock.follow(at(2));
        assert_eq!(clock.now(), at(0));
        tokio::select! {
            never = clock.keep_following(|| at(86_400)) => match never {},
            () = clock.sleep_until(at(3600)) => {}
        }
        assert_eq!((clock.now(), clock.start.elapsed()), (at(86_400), CHECK_EVERY));
        clock.sleep_until(at(86_410)).await;
        assert_eq!(clock.now(), at(86_410));
    }
}
