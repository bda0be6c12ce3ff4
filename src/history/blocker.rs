//! What keeps a resource from being Ready, as those that depend on it are told.
//!
//! A status follows a chain of waits one write at a time, and a query follows it at once. Both ask here
//! whether the chain goes on and what to say where it ends, so they name the same cause.

use crate::lifecycle::{Cause, Lifecycle, Target};

/// The first thing that stands in a resource's way.
pub(crate) enum Blocker<'a> {
    Paused,
    /// The chain goes on to this object.
    Dependency(&'a Target),
    Failure(&'a Cause),
    /// Nothing, or only what its note says.
    Other,
}

impl Lifecycle {
    pub(crate) fn blocker(&self) -> Blocker<'_> {
        if self.paused {
            Blocker::Paused
        } else if let Some(awaited) = &self.waiting_for {
            // Its root cause may be from before the wait, and curing that would not end the wait.
            Blocker::Dependency(awaited)
        } else if let Some(root) = self.root_cause() {
            Blocker::Failure(root)
        } else {
            Blocker::Other
        }
    }

    /// Its blocker in words. They hold no count or request id, so that a repeat does not rewrite every dependent.
    pub(crate) fn trouble(&self) -> Option<String> {
        match self.blocker() {
            Blocker::Paused => Some("it is paused".into()),
            Blocker::Failure(root) => Some(root.to_string()),
            Blocker::Dependency(_) | Blocker::Other => self.note().map(Into::into),
        }
    }
}
