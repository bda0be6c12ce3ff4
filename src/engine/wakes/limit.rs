//! Limits on how often one resource is woken, so that no loop can spin.

use std::time::Duration;

use jiff::Timestamp;

use crate::lifecycle::time::{MINUTE, after, elapsed};

/// How many wakes of a run need no gap.
const BURST: u8 = 5;
const MIN_GAP: Duration = Duration::from_secs(1);
const MAX_GAP: Duration = Duration::from_secs(30);

/// The present run of wakes of one resource. It is boxed, since most resources have none.
#[derive(Debug, Default)]
pub(super) struct Limit(Option<Box<Run>>);

#[derive(Debug)]
struct Run {
    count: u8,
    first: Timestamp,
    last: Timestamp,
}

impl Limit {
    /// When the next wake is allowed, or none if at any time. After the burst, the gap is a quarter of
    /// the time since the run began.
    pub fn next_allowed(&self) -> Option<Timestamp> {
        self.after_burst(|length| (length / 4).clamp(MIN_GAP, MAX_GAP))
    }

    /// The same among many failing siblings, where the gaps double with no cap. With a cap, each of n
    /// of them would be woken for each of n that turn Ready, if they do so slowly enough.
    pub fn next_allowed_in_crowd(&self) -> Option<Timestamp> {
        self.after_burst(|length| length.max(MIN_GAP))
    }

    /// `gap` is given the length of the run so far.
    fn after_burst(&self, gap: impl FnOnce(Duration) -> Duration) -> Option<Timestamp> {
        let run = self.0.as_ref().filter(|run| run.count >= BURST)?;
        Some(after(run.last, gap(elapsed(run.first, run.last))))
    }

    /// A quiet minute ends the run, and so refills the burst.
    pub fn refill(&mut self, now: Timestamp) {
        self.0.take_if(|run| elapsed(run.last, now) >= MINUTE);
    }

    /// Counts a wake.
    pub fn take(&mut self, now: Timestamp) {
        let run = self.0.get_or_insert_with(|| Box::new(Run { count: 0, first: now, last: now }));
        run.count = run.count.saturating_add(1);
        run.last = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(1000 + seconds).unwrap()
    }

    /// The gaps in milliseconds between wakes that come as fast as `rule` allows.
    fn gaps(rule: fn(&Limit) -> Option<Timestamp>, count: usize) -> Vec<u128> {
        let (mut wakes, mut now) = (Limit::default(), at(0));
        let mut gap = || {
            let next = rule(&wakes).unwrap_or(now).max(now);
            wakes.take(next);
            elapsed(std::mem::replace(&mut now, next), next).as_millis()
        };
        (0..count).map(|_| gap()).collect()
    }

    #[test]
    fn five_are_free_and_then_gaps_grow_from_one_second_to_thirty() {
        let gaps = gaps(Limit::next_allowed, 40);
        assert_eq!(gaps[..12], [0, 0, 0, 0, 0, 1000, 1000, 1000, 1000, 1000, 1250, 1562]);
        assert_eq!(gaps[39], 30_000);
    }

    #[test]
    fn in_a_crowd_gaps_double_without_end() {
        assert_eq!(
            gaps(Limit::next_allowed_in_crowd, 13)[4..],
            [0, 1000, 1000, 2000, 4000, 8000, 16_000, 32_000, 64_000]
        );
    }

    #[test]
    fn a_quiet_minute_refills_the_burst() {
        let mut wakes = Limit::default();
        (0..5).for_each(|_| wakes.take(at(0)));
        wakes.refill(at(59));
        assert_eq!(wakes.next_allowed(), Some(at(1)));
        wakes.refill(at(60));
        assert_eq!(wakes.next_allowed(), None);
    }
}
