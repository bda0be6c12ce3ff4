//! What keeps a resource from being Ready, as those that depend on it are told.
//!
//! A status follows a chain of waits one write at a time, and a query follows it at once. Both ask here
//! whether the chain goes on and what to say where it ends, so they name the same cause.

use crate::lifecycle::{Lifecycle, Target};

impl Lifecycle {
    /// The object to which the chain goes on. It ends at a paused resource, whatever that waits for.
    pub(crate) fn blocking_dependency(&self) -> Option<&Target> {
        self.waiting_for.as_deref().filter(|_| !self.paused)
    }

    /// What stands in its way, in words. They hold no count or request id, so that a repeat does not rewrite every
    /// dependent.
    pub(crate) fn trouble(&self) -> Option<String> {
        if self.paused {
            return Some("it is paused".into());
        }
        match self.root_cause() {
            // During a wait its root cause is from before, and curing that would not end the wait.
            Some(root) if self.waiting_for.is_none() => Some(root.to_string()),
            _ => self.note().map(Into::into),
        }
    }
}
