//! What this process knows of its earlier attempts on one resource. A restart forgets it.

use super::{Gathered, Progress};
use crate::failure::Failure;

/// What the earlier attempts on one object have shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Earlier {
    /// An earlier attempt may have taken effect without saying so.
    pub in_doubt: bool,
    /// An earlier attempt has succeeded, so this release of the operator agrees with what was applied.
    pub has_succeeded: bool,
    /// A digest of the write-only values that the resource is known to have. It would let a reader test guesses, so
    /// it is never stored.
    pub sent_values: Option<u64>,
}

impl Default for Earlier {
    /// The process before this one may have died in any call.
    fn default() -> Self {
        Self { in_doubt: true, has_succeeded: false, sent_values: None }
    }
}

impl Earlier {
    /// Takes in how an attempt has ended, and what it has gathered.
    pub fn record_outcome(&mut self, result: &Result<Progress, Failure>, gathered: &Gathered) {
        self.sent_values = gathered.sent_values;
        let has_plan = gathered.held.reason().is_some();
        match result {
            // The object is Ready while an action waits, so it is still not as this release wants it.
            Ok(Progress::Ready | Progress::ReadyFor(_)) if has_plan => {}
            Ok(Progress::Ready | Progress::ReadyFor(_)) => {
                self.in_doubt = false;
                self.has_succeeded = true;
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
