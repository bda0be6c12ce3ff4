//! One resource's failures, by episode and incident.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Criteria, Query, Resource, history::partial};
use crate::{
    lifecycle::{Cause, Ending, Fact, Lifecycle, Reason, Record, time::elapsed},
    store::StoreError,
};

/// One resource's failures.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Errors {
    /// The resource as it stands.
    pub resource: Resource,
    /// Why some failures may be missing, after a failover or retention.
    pub partial: Option<String>,
    /// This page, newest first.
    pub episodes: Vec<Episode>,
    /// If more follow, what to give to [`Criteria::after`].
    pub next: Option<String>,
}

/// The trouble from a first failure until Ready, a new generation, or the start of deletion.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Episode {
    /// Its root cause: the last one, where one was cured and gave way.
    pub root_cause: Cause,
    /// When it began.
    pub began: Timestamp,
    /// When it ended, unless it goes on.
    pub ended: Option<Timestamp>,
    /// The event that ended it, in words.
    pub ended_by: Option<String>,
    /// Its failures, oldest first.
    pub incidents: Vec<Incident>,
    #[serde(skip)]
    sequence: u64,
}

/// Failures that came close together, and are best read together.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Incident {
    /// Its first failure.
    pub began: Timestamp,
    /// Its last failure.
    pub ended: Timestamp,
    /// Each distinct cause, in order of first sighting.
    pub causes: Vec<Occurrences>,
}

/// One cause within an incident.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Occurrences {
    /// The first of them, with the count and the last sighting of all.
    #[serde(flatten)]
    pub cause: Cause,
    /// The request id of each that had one.
    pub request_ids: Vec<String>,
}

impl Episode {
    fn add(&mut self, cause: &Cause, gap: Duration) {
        let at = cause.last_seen;
        if self.incidents.last().is_none_or(|last| elapsed(last.ended, at) >= gap) {
            self.incidents.push(Incident { began: at, ended: at, causes: Vec::new() });
        }
        let Some(incident) = self.incidents.last_mut() else { return };
        incident.ended = at;
        let request_ids = Vec::from_iter(cause.request_id.clone());
        match incident.causes.iter_mut().find(|known| known.cause.repeats(cause)) {
            Some(known) => {
                (known.cause.count, known.cause.last_seen) = (known.cause.count + 1, at);
                known.request_ids.extend(request_ids);
            }
            None => incident.causes.push(Occurrences { cause: cause.clone(), request_ids }),
        }
    }
}

fn ends_episode(record: &Record, after: &Lifecycle) -> bool {
    match &record.event.0 {
        Fact::Rearmed { reason, .. } => *reason == Reason::Spec,
        Fact::DeletionRequested { .. } | Fact::Closed { .. } => true,
        // A failure that leaves no root cause belonged to a generation that has been replaced.
        Fact::Finished { ending: Ending::Succeeded { .. } | Ending::Failed { .. }, .. }
        | Fact::Restored { .. }
        | Fact::Contradicted { .. } => after.root_cause().is_none(),
        _ => false,
    }
}

impl Query {
    /// The failures of the resource with this UID that meet `criteria`, or none if it is unknown.
    pub fn errors(&self, uid: &str, criteria: &Criteria) -> Result<Option<Errors>, StoreError> {
        let Some(resource) = self.resource(uid) else { return Ok(None) };
        let records = self.store.records(uid)?;
        let (mut life, mut episodes, mut open) = (Lifecycle::default(), Vec::new(), None::<Episode>);
        for record in &records {
            life.apply(record)?;
            let failure = record.event.failure();
            if let Some(root) = life.root_cause().or(failure).filter(|_| life.closed.is_none()) {
                let episode = open.get_or_insert_with(|| Episode {
                    root_cause: root.clone(),
                    began: life.episode.failing_since.unwrap_or(record.at),
                    ended: None,
                    ended_by: None,
                    incidents: Vec::new(),
                    sequence: record.sequence,
                });
                episode.root_cause.clone_from(root);
                let kept = |cause: &&Cause| {
                    criteria.keeps_time(record.at)
                        && criteria.keeps_cause(Some(cause))
                        && criteria.state.is_none_or(|state| state == life.state)
                };
                failure.filter(kept).into_iter().for_each(|cause| episode.add(cause, self.incident_gap));
            }
            if let Some(episode) = open.take_if(|_| ends_episode(record, &life)) {
                let ended_by = failure.map_or_else(|| record.event.to_string(), |_| "superseded".into());
                episodes.push(Episode { ended: Some(record.at), ended_by: Some(ended_by), ..episode });
            }
        }
        // One whose failures were all trimmed, or are in another store, still has its root cause.
        let kept = episodes.into_iter().chain(open).rev().filter(|episode| {
            let root = &episode.root_cause;
            let root_kept = criteria.keeps_time(root.last_seen)
                && criteria.keeps_cause(Some(root))
                && criteria.state.is_none();
            (root_kept || !episode.incidents.is_empty())
                && criteria.after_number().is_none_or(|n| episode.sequence < n)
        });
        let (episodes, next) = criteria.page(kept, |last| last.sequence.to_string());
        Ok(Some(Errors { resource, partial: partial(&records), episodes, next }))
    }
}
