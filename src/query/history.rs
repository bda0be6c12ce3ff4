//! One resource's events.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Coverage, Criteria, Query, Resource,
    merged::{MergedHistory, Step},
};
use crate::{
    lifecycle::{Cause, Reason, State, is_default},
    plan::{Action, Outcome},
    store::StoreError,
};

/// One resource's events, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct History {
    /// The resource as it stands.
    pub resource: Resource,
    /// Which span this covers, and each gap in it.
    pub coverage: Coverage,
    /// This page.
    pub entries: Vec<Entry>,
    /// If more follow, what to give to [`Criteria::after`].
    pub next: Option<String>,
}

/// One event, and the state that it led to.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its place in the log. Where several logs are merged, it counts on through them.
    pub sequence: u64,
    /// The id of the store that recorded it.
    #[serde(default)]
    pub store: String,
    /// When it happened.
    pub at: Timestamp,
    /// Its [name](crate::lifecycle::Event::name).
    pub event: String,
    /// The state after it.
    pub state: State,
    /// Whether the object had gone by then, or its cleanup had succeeded. `state` is then only the last that it had.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleted: bool,
    /// The event in words.
    pub summary: String,
    /// Why, if it is a re-arm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The failure, if it is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Cause>,
    /// The action, if it is the start or the end of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    /// How that ended, if it is the end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

impl Entry {
    pub(crate) fn of(Step { place, store, record, state, is_deleted, .. }: &Step) -> Self {
        Self {
            sequence: *place,
            store: store.clone(),
            at: record.at,
            event: record.event.name().into(),
            state: *state,
            deleted: *is_deleted,
            summary: record.event.to_string(),
            reason: record.event.rearm_reason(),
            failure: record.event.failure().cloned(),
            action: record.event.action().cloned(),
            outcome: record.event.outcome(),
        }
    }
}

impl Query {
    /// The events of the resource with this UID that meet `criteria`, or none if it is unknown. They
    /// begin with those of the object that it was restored from, if there is one. The library's own
    /// bookkeeping is left out, so their sequence numbers can have gaps.
    pub fn history(&self, uid: &str, criteria: &Criteria) -> Result<Option<History>, StoreError> {
        let Some(MergedHistory { resource, steps, coverage }) = MergedHistory::of(&self.sources, uid)? else {
            return Ok(None);
        };
        let kept = steps.iter().filter(|step| {
            Some(step.place) > criteria.after_number()
                && !step.record.event.is_internal()
                && criteria.keeps_time(step.record.at)
                && criteria.keeps_cause(step.record.event.failure())
                && criteria.state.is_none_or(|state| state == step.state && !step.is_deleted)
        });
        let (entries, next) = criteria.page(kept.map(Entry::of), |last| last.sequence.to_string());
        let coverage = coverage.within(criteria.span());
        Ok(Some(History { resource, coverage, entries, next }))
    }
}
