//! Stops time at a call or a write, after its effect and before its reply.

use parking_lot::Mutex;
use tokio::sync::Notify;

/// What a tripwire counts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Counted {
    CloudCall,
    ClusterWrite,
}

/// How many more calls or writes may pass before time stops.
pub(super) struct Countdown {
    pub what: Counted,
    pub left: u32,
}

#[derive(Default)]
pub(super) struct Tripwire {
    countdown: Mutex<Option<Countdown>>,
    passed: Notify,
}

impl Tripwire {
    pub fn set(&self, countdown: Option<Countdown>) {
        *self.countdown.lock() = countdown;
    }

    /// Counts a call or a write, and tells whether it is the one that was waited for.
    pub fn pass(&self, what: Counted) -> bool {
        let mut countdown = self.countdown.lock();
        let Some(countdown) = countdown.as_mut() else { return false };
        if countdown.what != what || countdown.left == 0 {
            return false;
        }
        countdown.left -= 1;
        self.passed.notify_one();
        countdown.left == 0
    }

    /// Waits until the countdown is at zero, which is for ever if none is set.
    pub async fn tripped(&self) {
        while !matches!(*self.countdown.lock(), Some(Countdown { left: 0, .. })) {
            self.passed.notified().await;
        }
    }
}
