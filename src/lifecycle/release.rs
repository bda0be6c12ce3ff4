//! An object's part in a staged release of the operator. `engine::releases` decides who gets a slot.

use jiff::Timestamp;

use super::{Lifecycle, ReleaseRecord, ReleaseStage, time::HOUR};
use crate::plan::{Hold, Plan};

/// What the remembered keys begin with that name a child which a release has changed, and which has yet to be
/// Ready again. The value is the child in words. This is a stored format.
pub(crate) const ROLLING_OUT: &str = "kube-rearm.io/rolling-out/";
/// A release counts as over once nothing has waited or happened in it for this long.
pub(crate) const RELEASE_QUIET: std::time::Duration = HOUR;

impl Lifecycle {
    pub(crate) fn release_stage(&self) -> Option<ReleaseStage> {
        self.gated.release.as_ref().filter(|_| self.closed.is_none()).map(|record| record.stage)
    }

    /// Whether a release may have changed the object, and it has not come back Ready since.
    pub(crate) fn is_in_release(&self) -> bool {
        matches!(self.release_stage(), Some(ReleaseStage::Sent | ReleaseStage::Excused))
    }

    /// Its plan, if that waits for a slot in a release.
    pub(crate) fn staged_plan(&self) -> Option<&Plan> {
        let waits = |plan: &&Plan| plan.reason == Hold::StagedRelease && !plan.approved;
        self.plan().filter(waits).filter(|_| !self.is_in_release() && self.closed.is_none())
    }

    /// A child that the release has changed, and that is not Ready again yet.
    pub(crate) fn child_rolling_out(&self) -> Option<&str> {
        let mut children = self.remembered.iter().filter(|(key, _)| key.starts_with(ROLLING_OUT));
        children.next().map(|(_, child)| child.as_str())
    }

    pub(super) fn take_slot(&mut self, began: Timestamp, approved: bool, at: Timestamp) {
        // An edit or a pause frees a slot, also one that the attempt asks for only afterwards.
        let is_superseded = self.running.is_some_and(|running| running.superseded);
        if !is_superseded && !self.paused {
            let record = ReleaseRecord { stage: ReleaseStage::Sent, began, at, approved };
            self.gated.release = Some(Box::new(record));
        }
    }

    /// Moves an object that is in a release on to `stage`.
    pub(super) fn enter_release_stage(&mut self, stage: ReleaseStage, at: Timestamp) {
        if self.is_in_release()
            && let Some(record) = &mut self.gated.release
        {
            record.stage = stage;
            record.at = at;
        }
    }

    /// Frees the object's slot after an edit, a pause or a deletion, which say nothing about the release.
    pub(super) fn leave_release(&mut self) {
        if self.is_in_release() {
            self.gated.release = None;
        }
    }
}
