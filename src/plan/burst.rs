//! When deletions are too many for one span of time.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use jiff::Timestamp;

/// The span of time within which deletions are counted against the limit.
pub(crate) const BURST_WINDOW: Duration = Duration::from_secs(600);

/// How many of `population` may be deleted within the window, unless the operator's settings give a number.
pub(crate) fn deletion_limit(population: usize) -> usize {
    (population / 10).clamp(3, 50)
}

/// The spans in which more was deleted than the limit allows, in order.
pub(crate) struct Bursts(Vec<RangeInclusive<Timestamp>>);

impl Bursts {
    /// The bursts among `deletions`. Each has a time, and a key for what it counts as: its object, or its
    /// namespace. Deletions with one key count once.
    pub fn among<K: Ord>(mut deletions: Vec<(Timestamp, K)>, limit: usize) -> Self {
        deletions.sort();
        let mut spans: Vec<RangeInclusive<Timestamp>> = Vec::new();
        // The window ends at each deletion in turn. `first` is the earliest one that is still in it.
        let mut in_window = BTreeMap::<&K, usize>::new();
        let mut first = 0;
        for (end, key) in &deletions {
            *in_window.entry(key).or_default() += 1;
            while end.duration_since(deletions[first].0).unsigned_abs() > BURST_WINDOW {
                let leaving = &deletions[first].1;
                match in_window.get_mut(leaving) {
                    Some(count) if *count > 1 => *count -= 1,
                    _ => {
                        in_window.remove(leaving);
                    }
                }
                first += 1;
            }
            if in_window.len() > limit {
                spans.push(deletions[first].0..=*end);
            }
        }
        // `contains` searches by this order.
        debug_assert!(spans.is_sorted_by_key(|span| *span.start()));
        debug_assert!(spans.is_sorted_by_key(|span| *span.end()));
        Self(spans)
    }

    /// Whether a deletion at `time` is part of a burst.
    pub fn contains(&self, time: Timestamp) -> bool {
        // Starts and ends both rise, so only the first span that reaches `time` can contain it.
        let index = self.0.partition_point(|span| *span.end() < time);
        self.0.get(index).is_some_and(|span| span.contains(&time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minutes_in_bursts(deletions: &[(i64, u8)]) -> Vec<i64> {
        let at = |minute: i64| Timestamp::from_second(minute * 60).unwrap();
        let bursts = Bursts::among(deletions.iter().map(|(minute, key)| (at(*minute), *key)).collect(), 3);
        deletions.iter().map(|(minute, _)| *minute).filter(|minute| bursts.contains(at(*minute))).collect()
    }

    #[test]
    fn the_limit_is_a_tenth_from_three_to_fifty() {
        assert_eq!([0, 39, 40, 499, 10_000].map(deletion_limit), [3, 3, 4, 49, 50]);
    }

    #[test]
    fn a_burst_is_more_than_the_limit_within_any_ten_minutes() {
        assert_eq!(minutes_in_bursts(&[(0, 0), (0, 1), (0, 2)]), [0; 0]);
        assert_eq!(minutes_in_bursts(&[(0, 0), (4, 1), (8, 2), (12, 3), (16, 4)]), [0; 0]);
        assert_eq!(minutes_in_bursts(&[(30, 5), (0, 0), (9, 1), (15, 2), (18, 3), (19, 4)]), [9, 15, 18, 19]);
        assert_eq!(minutes_in_bursts(&[(0, 0), (1, 0), (2, 1), (3, 1), (4, 2)]), [0; 0]);
    }
}
