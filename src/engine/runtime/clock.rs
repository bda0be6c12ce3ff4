use std::time::Duration;

use jiff::Timestamp;
use tokio::{sync::watch, time::Instant};

use crate::lifecycle::time;

/// The wall clock may run this far ahead before the host counts as having slept.
const DRIFT: Duration = Duration::from_secs(2);
const LOOK: Duration = Duration::from_secs(1);

/// The wall clock as read once, moved on by tokio's monotonic one and by any sleep of the host. It
/// never goes back, and a paused runtime gives virtual time.
#[derive(Clone, Debug)]
pub(crate) struct Clock {
    wall: Timestamp,
    start: Instant,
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
        if missed > DRIFT {
            self.slept.send_modify(|slept| *slept += missed);
        }
    }

    pub async fn keep_following(&self, wall: impl Fn() -> Timestamp) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(LOOK).await;
            self.follow(wall());
        }
    }

    /// It also ends when the host turns out to have slept.
    pub async fn sleep_until(&self, deadline: Timestamp) {
        let mut slept = self.slept.subscribe();
        let end = self.start + time::elapsed(self.wall, deadline).saturating_sub(*slept.borrow_and_update());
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
        assert_eq!((clock.now(), clock.start.elapsed()), (at(86_400), LOOK));
        clock.sleep_until(at(86_410)).await;
        assert_eq!(clock.now(), at(86_410));
    }
}
