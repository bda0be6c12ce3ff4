//! Limits the writes about repeats, so that a failure which status already shows costs the cluster next to nothing.

use std::time::Duration;

use jiff::Timestamp;

use crate::lifecycle::{Cause, Lifecycle, time::after};

/// A status that only a repeat has outdated is written after this long at the latest.
pub(super) const PUT_OFF: Duration = Duration::from_secs(300);
const GAP: Duration = Duration::from_secs(1);
const BURST: u32 = 25;

/// A token bucket. It lets one repeat through each second, after a burst, so a small operator shows every one.
#[derive(Default)]
pub(super) struct Allowance {
    /// When the whole burst is there again.
    full_at: Timestamp,
}

impl Allowance {
    /// Takes a token, and tells whether there was one.
    pub fn take(&mut self, now: Timestamp) -> bool {
        let full_at = after(self.full_at.max(now), GAP);
        let is_allowed = full_at <= after(now, GAP * BURST);
        if is_allowed {
            self.full_at = full_at;
        }
        is_allowed
    }
}

/// Whether `life` has only tried again since `published`, with the same result or none yet.
pub(super) fn is_repeat(published: &Lifecycle, life: &Lifecycle) -> bool {
    let has_same_outcome = published.state == life.state && published.held_until == life.held_until;
    (has_same_outcome || life.is_running()) && unchanged_by_retry(published) == unchanged_by_retry(life)
}

/// The parts of a lifecycle that another failure of the same cause leaves as they are.
fn unchanged_by_retry(life: &Lifecycle) -> impl PartialEq {
    let without_counts = |cause: &Cause| (cause.fingerprint.clone(), cause.class, cause.first_seen);
    let causes = [life.root_cause().map(without_counts), life.latest_failure().map(without_counts)];
    let asked = (life.generation, life.deleting, life.paused, life.closed, &life.retry_token);
    let known = (&life.inputs, &life.remembered, &life.note, life.finalizer, &life.operator_version);
    (causes, asked, known, &life.outside, &life.gated)
}
