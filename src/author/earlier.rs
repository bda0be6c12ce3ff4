//! What this process knows of its earlier attempts on one resource. A restart forgets it.

use super::Progress;
use crate::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Earlier {
    /// One of them may have taken effect without saying so.
    pub in_doubt: bool,
    /// One of them has succeeded.
    pub was_in_order: bool,
}

impl Default for Earlier {
    /// The process before this one may have died in any call.
    fn default() -> Self {
        Self { in_doubt: true, was_in_order: false }
    }
}

impl Earlier {
    /// `has_plan` says that the gate has held an action back.
    pub fn follow(&mut self, result: &Result<Progress, Failure>, has_plan: bool) {
        match result {
            // The object is Ready, and still not as this release wants it.
            Ok(Progress::Ready) if has_plan => {}
            Ok(Progress::Ready | Progress::ReadyFor(_)) => {
                *self = Self { in_doubt: false, was_in_order: true }
            }
            // The reconciler has found out where things stand.
            Ok(Progress::InProgress { .. }) => self.in_doubt = false,
            Ok(Progress::Held { .. }) => {}
            // A later failure settles nothing about an earlier call.
            Err(failure) => self.in_doubt |= failure.may_have_taken_effect(),
        }
    }
}
