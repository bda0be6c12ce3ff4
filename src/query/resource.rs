//! One resource in an answer: its name, and its lifecycle in the JSON shape of a checkpoint.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use crate::{
    lifecycle::{Closure, Lifecycle, is_default},
    store::ResourceId,
};

/// A resource as it stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resource {
    /// Which one.
    #[serde(flatten)]
    pub id: Arc<ResourceId>,
    /// Its state and causes.
    #[serde(serialize_with = "with_orphaned")]
    pub lifecycle: Arc<Lifecycle>,
}

/// Adds the one documented field that a lifecycle does not store.
fn with_orphaned<S: Serializer>(lifecycle: &Arc<Lifecycle>, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Body<'a> {
        #[serde(flatten)]
        lifecycle: &'a Lifecycle,
        #[serde(skip_serializing_if = "is_default")]
        orphaned: bool,
    }
    Body { lifecycle, orphaned: lifecycle.closed == Some(Closure::Orphaned) }.serialize(serializer)
}

impl Resource {
    /// For [`Query::from_statuses`](super::Query::from_statuses).
    #[doc(hidden)]
    pub fn new(id: impl Into<Arc<ResourceId>>, lifecycle: impl Into<Arc<Lifecycle>>) -> Self {
        Self { id: id.into(), lifecycle: lifecycle.into() }
    }

    /// A key to sort by: what fails comes first, the oldest trouble first, and what has gone last.
    pub(crate) fn urgency(&self) -> impl Ord + '_ {
        let life = &self.lifecycle;
        let rank = match life.root_cause() {
            _ if life.closed.is_some() => Rank::Gone,
            Some(_) if life.episode.stalled => Rank::Stalled,
            Some(_) => Rank::Failing,
            None if life.waiting_for.is_some() => Rank::Waiting,
            None if life.deleting || life.paused => Rank::PausedOrDeleting,
            None if life.is_at_rest() => Rank::AtRest,
            None => Rank::Working,
        };
        // Whole minutes, so that rows do not change places over nothing.
        let troubled_since = (rank <= Rank::Waiting).then(|| life.trouble_since().as_second() / 60);
        (rank, troubled_since, &self.id.namespace, &self.id.kind, &self.id.name)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Stalled,
    Failing,
    PausedOrDeleting,
    Waiting,
    Working,
    AtRest,
    Gone,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn round_trip(lifecycle: Lifecycle) -> Value {
        let sent = json!(Resource::new(ResourceId::new("", "Disk", None, "a", "1"), lifecycle.clone()));
        assert_eq!(*serde_json::from_value::<Resource>(sent.clone()).unwrap().lifecycle, lifecycle);
        sent["lifecycle"].clone()
    }

    #[test]
    fn a_lifecycle_has_the_names_of_its_checkpoint() {
        for line in include_str!("../../migrations/format-1/checkpoints.jsonl").lines() {
            assert_eq!(round_trip(serde_json::from_str(line).unwrap()), line.parse::<Value>().unwrap());
        }
    }

    #[test]
    fn one_that_went_without_its_cleanup_is_orphaned() {
        assert_eq!(
            round_trip(Lifecycle { closed: Some(Closure::Orphaned), ..Lifecycle::default() })["orphaned"],
            true
        );
    }
}
