//! What still happens to an object while its deletion waits.
//!
//! A deletion can wait for days, for its users or for a person, and its resource is in use all that time. So a
//! leaked password must still be rotated. This is no part of `Reconciler::cleanup`, since an author's reconciler
//! that wraps the managed layer must not be called before its cleanup may begin.

use async_trait::async_trait;
use kube::api::DynamicObject;

use super::Attempt;
use crate::failure::Failure;

/// Whether an attempt on a deleted object will get as far as its delete.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Deletion {
    Waits,
    /// Nothing has stopped it so far. The gate still may, so the attempt reads what should then wake it.
    MayGoAhead,
}

#[async_trait]
pub(crate) trait Upkeep: Send + Sync {
    async fn run(&self, object: &DynamicObject, attempt: &Attempt, deletion: Deletion)
    -> Result<(), Failure>;
}

impl Attempt {
    /// Runs the kind's upkeep on a deleted object whose cleanup has not begun.
    pub(crate) async fn keep_up(
        &self,
        upkeep: &dyn Upkeep,
        object: &DynamicObject,
        deletion: Deletion,
    ) -> Result<(), Failure> {
        if self.lifecycle.gated.cleanup_begun {
            return Ok(());
        }
        self.gathered.lock().is_upkeep = true;
        let result = upkeep.run(object, self, deletion).await;
        self.gathered.lock().is_upkeep = false;
        result
    }
}
