//! What this process knows of its earlier attempts on one resource. A restart forgets it.

use super::Progress;
use crate::failure::Failure;

/// What the earlier attempts on one object have shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Earlier {
    /// An earlier attempt may have taken effect without saying so.
    pub in_doubt: bool,
    /// An earlier attempt has succeeded, so this release of the operator agrees with what was applied.
    pub has_succeeded: bool,
}

impl Default for Earlier {
    /// The process before this one may have died in any call.
    fn default() -> Self {
        Self { in_doubt: true, has_succeeded: false }
    }
}

impl Earlier {
    /// Takes in how an attempt has ended. `has_plan` says that the gate has held one of its actions back.
    pub fn follow(&mut self, result: &Result<Progress, Failure>, has_plan: bool) {
        match result {
            // The object is Ready while an action waits, so it is still not as this release wants it.
            Ok(Progress::Ready) if has_plan => {}
            Ok(Progress::Ready | Progress::ReadyFor(_)) => {
                *self = Self { in_doubt: false, has_succeeded: true }
            }
            // The reconciler has found out where things stand.
            Ok(Progress::InProgress { .. }) => self.in_doubt = false,
            // A cleanup that is put off need not have read anything.
            Ok(Progress::Held { .. }) => {}
            // A later failure settles nothing about an earlier call.
            Err(failure) => self.in_doubt |= failure.may_have_taken_effect(),
        }
    }
}
