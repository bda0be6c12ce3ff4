use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::body;
use crate::{lifecycle::Lifecycle, store::ResourceId};

/// A resource as it stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resource {
    /// Which one.
    #[serde(flatten)]
    pub id: Arc<ResourceId>,
    /// Its state and causes.
    #[serde(with = "body")]
    pub lifecycle: Arc<Lifecycle>,
}

impl Resource {
    /// For [`Query::from_statuses`](super::Query::from_statuses).
    pub fn new(id: impl Into<Arc<ResourceId>>, lifecycle: impl Into<Arc<Lifecycle>>) -> Self {
        Self { id: id.into(), lifecycle: lifecycle.into() }
    }

    /// What fails comes first, the oldest trouble first, and what is deleted last.
    pub(super) fn urgency(&self) -> impl Ord + '_ {
        let life = &self.lifecycle;
        let rank = match life.root_cause() {
            _ if life.closed.is_some() => 6,
            Some(_) if life.episode.stalled => 0,
            Some(_) => 1,
            None if life.waiting_for.is_some() => 3,
            None if life.deleting || life.paused => 2,
            None if life.is_at_rest() => 5,
            None => 4,
        };
        // Whole minutes, so that rows do not change places over nothing.
        (
            rank,
            (rank < 4).then(|| life.trouble_since().as_second() / 60),
            &self.id.namespace,
            &self.id.kind,
            &self.id.name,
        )
    }
}
