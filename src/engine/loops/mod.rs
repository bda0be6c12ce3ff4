//! Finds resources that go round without getting anywhere: each attempt wakes them again, or the same
//! drift is corrected again and again.
//!
//! Start with `Loops::follow`. It counts the wakes and the corrections in each `Change`, and gives a
//! `LoopCount` for each one that is part of a loop. It only reports: the wake limit is what slows a loop.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::model::change::{Change, Loop, Notice, Occasion, Uid};
use crate::lifecycle::{
    Reason,
    time::{DAY, elapsed},
};

/// How many wakes in a row, each soon after an attempt, make a loop.
const WAKE_THRESHOLD: u32 = 20;
/// How soon after an attempt a wake counts. It is a little more than the longest that the wake limit puts one off.
const WAKE_WINDOW: Duration = Duration::from_secs(35);
/// The same for an edit of the spec, which the wake limit does not put off.
const EDIT_WINDOW: Duration = Duration::from_secs(1);
/// How many corrections of one field, each within a day of the last, make a loop.
const DRIFT_THRESHOLD: u32 = 3;
/// How many fields of one resource have their corrections counted.
const MAX_FIELDS: usize = 16;

/// One more round of a loop.
pub(super) struct LoopCount {
    pub of: Loop,
    /// A warning, at the round that reaches the threshold and then at each doubling.
    pub notice: Option<Notice>,
}

/// Wakes in a row of one resource.
#[derive(Default)]
struct WakeStreak {
    count: u32,
    attempt_ended: Timestamp,
}

/// Corrections in a row of one field.
#[derive(Default)]
struct DriftStreak {
    count: u32,
    last_corrected: Timestamp,
}

#[derive(Default)]
pub(super) struct Loops {
    wakes: BTreeMap<Uid, WakeStreak>,
    /// By resource, and then by field.
    drifts: BTreeMap<Uid, BTreeMap<String, DriftStreak>>,
}

impl LoopCount {
    /// The round that a streak of `count` has come to, or none if that is too short for a loop.
    fn of_streak(of: Loop, count: u32, message: impl FnOnce() -> String) -> Option<Self> {
        let threshold = match of {
            Loop::Wake => WAKE_THRESHOLD,
            Loop::Drift => DRIFT_THRESHOLD,
        };
        if count < threshold {
            return None;
        }
        let has_doubled = count.is_multiple_of(threshold) && (count / threshold).is_power_of_two();
        let notice = has_doubled.then(|| Notice::warning(&format!("{of:?}Loop"), message()));
        Some(Self { of, notice })
    }
}

impl Loops {
    /// Gives the rounds of loops that `change` holds.
    #[must_use]
    pub fn follow(&mut self, change: &Change, now: Timestamp) -> Vec<LoopCount> {
        let uid = &change.resource.uid;
        if change.is_no_longer_ours() {
            self.wakes.remove(uid);
            self.drifts.remove(uid);
            return Vec::new();
        }
        if matches!(change.occasion, Occasion::Ended { .. })
            && let Some(streak) = self.wakes.get_mut(uid)
        {
            streak.attempt_ended = now;
        }
        let mut loop_counts = Vec::new();
        for reason in change.records.iter().filter_map(|record| record.event.rearm_reason()) {
            loop_counts.extend(self.count_wake(change, reason, now));
        }
        for field in change.notices.iter().filter_map(|notice| notice.corrected_field.as_ref()) {
            loop_counts.extend(self.count_correction(uid, field, now));
        }
        loop_counts
    }

    fn count_wake(&mut self, change: &Change, reason: Reason, now: Timestamp) -> Option<LoopCount> {
        // Only these can come from something that the attempt itself wrote to the cluster.
        let window = match reason {
            Reason::Dependency | Reason::Related | Reason::Metadata => WAKE_WINDOW,
            Reason::Spec => EDIT_WINDOW,
            _ => return None,
        };
        let before = &change.before;
        // A wake adds no round where an attempt was due anyway. And a blocked deletion is woken as
        // each of its users leaves, which is progress.
        let is_deletion_blocked = before.note.as_ref().is_some_and(|note| note.held);
        if before.has_pending_attempt(now) || is_deletion_blocked {
            return None;
        }
        let streak = self.wakes.entry(change.resource.uid.clone()).or_default();
        let follows_attempt = before.is_running() || elapsed(streak.attempt_ended, now) <= window;
        streak.count = if follows_attempt { streak.count.saturating_add(1) } else { 1 };
        let count = streak.count;
        LoopCount::of_streak(Loop::Wake, count, || {
            format!(
                "each of its last {count} attempts was followed by a wake ({reason}): look for an attempt that writes what it reads, such as a time stamp"
            )
        })
    }

    fn count_correction(&mut self, uid: &Uid, field: &str, now: Timestamp) -> Option<LoopCount> {
        let fields = self.drifts.entry(uid.clone()).or_default();
        fields.retain(|_, streak| elapsed(streak.last_corrected, now) <= DAY);
        if fields.len() >= MAX_FIELDS && !fields.contains_key(field) {
            return None;
        }
        let streak = fields.entry(field.into()).or_default();
        streak.count = streak.count.saturating_add(1);
        streak.last_corrected = now;
        let count = streak.count;
        LoopCount::of_streak(Loop::Drift, count, || {
            format!("{field} has been mended {count} times: something else keeps changing it back")
        })
    }

    /// Frees the memory of resources that were woken only once, or have had no attempt for a day.
    pub fn forget_quiet(&mut self, now: Timestamp) {
        self.wakes.retain(|_, streak| streak.count > 1 && elapsed(streak.attempt_ended, now) <= DAY);
    }
}

#[cfg(test)]
mod tests;
