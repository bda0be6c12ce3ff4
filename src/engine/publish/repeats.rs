//! A failure that status already shows costs the cluster next to nothing.

use std::time::Duration;

use jiff::Timestamp;

use crate::lifecycle::{Cause, Lifecycle, time::after};

/// A status that only a repeat has outdated is written after this long at the latest.
pub(super) const PUT_OFF: Duration = Duration::from_secs(300);
const GAP: Duration = Duration::from_secs(1);
const BURST: u32 = 25;

/// Lets one repeat through each second, after a burst, so a small operator shows every one.
#[derive(Default)]
pub(super) struct Allowance {
    /// When the whole burst is there again.
    full_at: Timestamp,
}

impl Allowance {
    pub fn take(&mut self, now: Timestamp) -> bool {
        let full_at = after(self.full_at.max(now), GAP);
        let is_allowed = full_at <= after(now, GAP * BURST);
        if is_allowed {
            self.full_at = full_at;
        }
        is_allowed
    }
}

/// Whether `life` has only tried again since `said`, with the same result or none yet.
pub(super) fn is_repeat(said: &Lifecycle, life: &Lifecycle) -> bool {
    fn gist(life: &Lifecycle) -> impl PartialEq {
        let name = |cause: &Cause| (cause.fingerprint.clone(), cause.class, cause.first_seen);
        let causes = [life.root_cause().map(name), life.latest_failure().map(name)];
        let asked = (life.generation, life.deleting, life.paused, life.closed, &life.retry_token);
        let known = (&life.inputs, &life.remembered, &life.note, life.finalizer, &life.operator_version);
        (causes, asked, known, &life.outside)
    }
    let has_same_end = (said.state, said.held_until) == (life.state, life.held_until);
    (has_same_end || life.is_running()) && gist(said) == gist(life)
}
