//! Lets virtual time pass, which is when operators run.

use std::time::Duration;

use jiff::Timestamp;

use super::Simulator;
use crate::{
    lifecycle::time::{HOUR, after},
    testing::tripwire::{Countdown, Counted},
};

impl Simulator {
    /// Lets time pass.
    pub fn advance(&mut self, time: Duration) {
        let end = after(self.now(), time);
        // No task ends a watch outage or a delay of commits, so time stops at each, and this loop ends it.
        loop {
            let outage_ends = self.objects.lock().watches.outage_ends();
            let next = [outage_ends, self.commits_resume].into_iter().flatten().fold(end, Timestamp::min);
            let has_tripped = self.runtime.block_on(async {
                tokio::select! {
                    biased;
                    () = self.world.tripwire.tripped() => true,
                    () = self.world.clock.sleep_until(next) => false,
                }
            });
            if has_tripped {
                break;
            } else if outage_ends == Some(next) {
                self.change(|objects| objects.watches.end_outage());
            } else if self.commits_resume == Some(next) {
                self.resume_commits();
            } else {
                debug_assert_eq!(next, end);
                break;
            }
        }
        self.resume_engine_panics();
    }

    /// Fails the test if an engine has panicked. Tokio would keep the panic inside the engine's task.
    fn resume_engine_panics(&mut self) {
        for replica in [&mut self.leader, &mut self.second] {
            if let Some(panicked) = replica.take_if(|replica| replica.has_panicked()) {
                panicked.kill(&self.runtime);
            }
        }
    }

    /// Lets time pass until `count` more calls or writes have had their effect, or for an hour.
    pub(super) fn advance_by(&mut self, what: Counted, count: u32) {
        self.world.tripwire.set(Some(Countdown { what, left: count }));
        self.advance(HOUR);
        self.world.tripwire.set(None);
    }

    /// Lets time pass until `done`, and gives how long that took, or none if `limit` came first.
    ///
    /// It asks `done` every 50 ms at first, and later once in each hundredth of the time so far.
    pub fn advance_until(
        &mut self,
        limit: Duration,
        mut done: impl FnMut(&Self) -> bool,
    ) -> Option<Duration> {
        let mut passed = Duration::ZERO;
        while !done(self) {
            let left = limit.saturating_sub(passed);
            if left.is_zero() {
                return None;
            }
            let hundredth = Duration::from_millis(passed.as_secs().saturating_mul(10));
            let step = hundredth.max(Duration::from_millis(50)).min(left);
            self.advance(step);
            passed += step;
        }
        Some(passed)
    }
}
