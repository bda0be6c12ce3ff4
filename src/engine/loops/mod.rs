//! Resources that go round without getting anywhere: waking themselves, or mending the same drift.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::model::change::{Change, Loop, Notice, Occasion, Uid};
use crate::lifecycle::{
    Reason,
    time::{DAY, elapsed},
};

/// Wakes in a row, each on the heels of an attempt.
const WAKES: u32 = 20;
/// The longest that the wake limit puts one off, and a little.
const HEELS: Duration = Duration::from_secs(35);
/// An edit is not put off.
const HEELS_OF_AN_EDIT: Duration = Duration::from_secs(1);
/// Mends of one field, each within a day of the last.
const MENDS: u32 = 3;
const MAX_FIELDS: usize = 16;

/// One more time round.
pub(super) struct LoopCount {
    pub of: Loop,
    /// At the first, and then at each doubling.
    pub notice: Option<Notice>,
}

#[derive(Default)]
pub(super) struct Loops {
    /// Wakes in a row, and when the last attempt ended.
    wakes: BTreeMap<Uid, (u32, Timestamp)>,
    mends: BTreeMap<Uid, BTreeMap<String, (u32, Timestamp)>>,
}

fn loop_count(of: Loop, count: u32, least: u32, message: impl FnOnce() -> String) -> Option<LoopCount> {
    let is_told = count.is_multiple_of(least) && (count / least).is_power_of_two();
    (count >= least).then(|| LoopCount {
        of,
        notice: is_told.then(|| Notice::warning(&format!("{of:?}Loop"), message())),
    })
}

impl Loops {
    #[must_use]
    pub fn follow(&mut self, change: &Change, now: Timestamp) -> Vec<LoopCount> {
        let uid = &change.resource.uid;
        if change.is_no_longer_ours() {
            self.wakes.remove(uid);
            self.mends.remove(uid);
            return Vec::new();
        }
        if let (Occasion::Ended { .. }, Some((_, ended))) = (change.occasion, self.wakes.get_mut(uid)) {
            *ended = now;
        }
        let reasons = change.records.iter().filter_map(|record| record.event.rearm_reason());
        let mut loop_counts: Vec<_> = reasons.filter_map(|reason| self.woken(change, reason, now)).collect();
        let fields = change.notices.iter().filter_map(|notice| notice.mended.as_ref());
        loop_counts.extend(fields.filter_map(|field| self.mended(uid, field, now)));
        loop_counts
    }

    fn woken(&mut self, change: &Change, reason: Reason, now: Timestamp) -> Option<LoopCount> {
        let heels = match reason {
            Reason::Dependency | Reason::Related | Reason::Metadata => HEELS,
            Reason::Spec => HEELS_OF_AN_EDIT,
            _ => return None,
        };
        // One that was owed an attempt anyway has not gone round, nor has one that its users are leaving.
        if change.before.is_owed(now) || change.before.note.as_ref().is_some_and(|note| note.held) {
            return None;
        }
        let (count, ended) = self.wakes.entry(change.resource.uid.clone()).or_default();
        let follows = change.before.is_running() || elapsed(*ended, now) <= heels;
        *count = if follows { count.saturating_add(1) } else { 1 };
        loop_count(Loop::Wake, *count, WAKES, || {
            format!(
                "each of its last {count} attempts was followed by a wake ({reason}): look for an attempt that writes what it reads, such as a time stamp"
            )
        })
    }

    fn mended(&mut self, uid: &Uid, field: &str, now: Timestamp) -> Option<LoopCount> {
        let fields = self.mends.entry(uid.clone()).or_default();
        fields.retain(|_, (_, last)| elapsed(*last, now) <= DAY);
        if fields.len() >= MAX_FIELDS && !fields.contains_key(field) {
            return None;
        }
        let (count, last) = fields.entry(field.into()).or_default();
        (*count, *last) = (count.saturating_add(1), now);
        loop_count(Loop::Drift, *count, MENDS, || {
            format!("{field} has been mended {count} times: something else keeps changing it back")
        })
    }

    pub fn forget_quiet(&mut self, now: Timestamp) {
        self.wakes.retain(|_, (count, ended)| *count > 1 && elapsed(*ended, now) <= DAY);
    }
}

#[cfg(test)]
mod tests;
