//! Whether an object has gone without its resource.

use super::{Closure, Fact, Lifecycle, Note};
use crate::annotations::IDENTITY;

/// What leads back to a resource whose object has gone without it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Remains {
    /// In a few words: how the object went.
    pub how: &'static str,
    /// The resource's id, if the managed layer knew it.
    pub id: Option<String>,
    /// The seed of its identity, with which a new object finds it again.
    pub seed: Option<String>,
}

impl Lifecycle {
    /// What the object has left behind, if its log is closed and it may have left anything.
    pub(crate) fn remains(&self) -> Option<Remains> {
        self.remains_after(self.closed?)
    }

    fn remains_after(&self, closure: Closure) -> Option<Remains> {
        let outside = self.outside.as_deref();
        let seed = self.remembered(IDENTITY);
        let may_have_resource = match outside {
            Some(outside) => outside.may_own_resource(),
            // A plain reconciler does not say what it has made. With no identity, nothing could find it again.
            None => seed.is_some(),
        };
        let is_lost = outside.is_some_and(|outside| outside.lost_id().is_some());
        let how = match closure {
            Closure::Abandoned if may_have_resource => "abandoned",
            Closure::Uninstalled if may_have_resource => "uninstalled",
            // The operator may not have heard of its last create, so this one is always reported.
            Closure::Orphaned => "removed by force",
            // The reads that showed nothing may have been wrong.
            Closure::Cleaned if is_lost && !self.gated.cleanup_begun => "not found at deletion",
            _ => return None,
        };
        let id = outside.and_then(|outside| outside.id().or(outside.lost_id()));
        Some(Remains { how, id: id.map(Into::into), seed: seed.map(Into::into) })
    }

    /// The events that end the log. History names any orphan that can be found again.
    pub(super) fn closing(&self, closure: Closure) -> Vec<Fact> {
        let mut facts = Vec::new();
        if let Some(Remains { how, id, seed: Some(seed) }) = self.remains_after(closure) {
            let what = id.as_deref().unwrap_or("what it made");
            let message = format!("{what} is an orphan ({how}), and the seed {seed:?} takes it back");
            facts.push(Fact::Noted { note: Note::new("Orphaned", message) });
        }
        facts.push(Fact::Closed { closure });
        facts
    }
}
