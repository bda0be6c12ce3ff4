//! One resource's failures, by episode and incident.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Coverage, Criteria, Query, Resource,
    merged::{MergedHistory, Step},
};
use crate::{
    history::UNKNOWN_END,
    lifecycle::{Cause, Lifecycle, PastEpisode, time::elapsed},
    store::StoreError,
};

/// One resource's failures.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Errors {
    /// The resource as it stands.
    pub resource: Resource,
    /// Which span this covers. Of any other, no episode says nothing.
    pub coverage: Coverage,
    /// This page, newest first.
    pub episodes: Vec<Episode>,
    /// If more follow, what to give to [`Criteria::after`].
    pub next: Option<String>,
}

/// The trouble from a first failure until Ready, a cure of all its causes, a new generation, or the start of deletion.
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
    /// Its failures, oldest first. One that is known only from status has none.
    pub incidents: Vec<Incident>,
    /// The cursor of a page that ends with it.
    #[serde(skip)]
    place: u64,
}

/// Failures that came close together, and are best read together.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Incident {
    /// Its first failure.
    pub began: Timestamp,
    /// Its last failure.
    pub ended: Timestamp,
    /// Each distinct cause, in the order in which they first came.
    pub causes: Vec<Occurrences>,
}

/// One cause within an incident.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Occurrences {
    /// The first of them, with the count of all and the time of the last.
    #[serde(flatten)]
    pub cause: Cause,
    /// The request id of each that had one.
    pub request_ids: Vec<String>,
}

impl Episode {
    fn open(began: Timestamp, root_cause: &Cause) -> Self {
        Self {
            root_cause: root_cause.clone(),
            began,
            ended: None,
            ended_by: None,
            incidents: Vec::new(),
            place: 0,
        }
    }

    fn close(self, at: Timestamp, by: &str) -> Self {
        Self { ended: Some(at), ended_by: Some(by.into()), ..self }
    }

    fn overlaps(&self, (since, until): (Timestamp, Timestamp)) -> bool {
        self.began <= until && self.ended.is_none_or(|ended| ended >= since)
    }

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
                known.cause.count += 1;
                known.cause.last_seen = at;
                known.request_ids.extend(request_ids);
            }
            None => incident.causes.push(Occurrences { cause: cause.clone(), request_ids }),
        }
    }
}

/// The episodes that a history has had so far.
#[derive(Default)]
struct Episodes {
    closed: Vec<Episode>,
    open: Option<Episode>,
}

impl Episodes {
    fn follow(&mut self, step: &Step, keeps: impl Fn(&Cause) -> bool, gap: Duration) {
        let record = &step.record;
        let failure = record.event.failure();
        // Another log begins here, or goes on from a state that came from elsewhere.
        if record.sequence == 1 || record.event.snapshot().is_some() {
            self.take_over(record.event.snapshot().unwrap_or(&Lifecycle::default()), record.at);
        }
        // A failure of a replaced generation opens no episode in the lifecycle, and is shown all the same.
        let of_lifecycle = step.episode.as_ref().map(|(began, root)| (*began, root));
        let of_this_failure = failure.map(|cause| (record.at, cause));
        if !step.is_closed
            && let Some((began, root)) = of_lifecycle.or(of_this_failure)
        {
            let episode = self.open.get_or_insert_with(|| Episode::open(began, root));
            episode.root_cause.clone_from(root);
            if let Some(cause) = failure.filter(|cause| keeps(cause)) {
                episode.add(cause, gap);
            }
        }
        // The lifecycle alone decides when an episode is over, so that this agrees with the object's status.
        if let Some(episode) = self.open.take_if(|_| step.episode.is_none()) {
            // A failure that leaves no episode open belonged to a generation that has been replaced.
            let by = failure.map_or_else(|| record.event.to_string(), |_| "superseded".into());
            self.closed.push(episode.close(record.at, &by));
        }
    }

    /// Goes on from a state that came from elsewhere, with the episodes that it remembers.
    fn take_over(&mut self, life: &Lifecycle, at: Timestamp) {
        for PastEpisode { root_cause, began, ended, ended_by, .. } in &life.recent.past {
            let is_this_one =
                |open: &mut Episode| open.overlaps((*began, *ended)) && open.root_cause.last_seen <= *ended;
            let is_known = self.closed.iter().chain(&self.open).any(|known| known.overlaps((*began, *began)));
            if let Some(open) = self.open.take_if(is_this_one) {
                self.closed.push(Episode { root_cause: root_cause.clone(), ..open }.close(*ended, ended_by));
            } else if !is_known {
                self.closed.push(Episode::open(*began, root_cause).close(*ended, ended_by));
            }
        }

        // If the state has no episode, or a later one, then the open one ended where no event shows it.
        let since = life.recent.episode_since;
        let is_over =
            |open: &mut Episode| since.is_none_or(|since| since > open.root_cause.last_seen.max(open.began));
        if let Some(open) = self.open.take_if(is_over) {
            self.closed.push(open.close(at, UNKNOWN_END));
        }
        // The last replica may have seen it end, and have stopped before status said so. It then goes on.
        if self.open.is_none()
            && let Some(last) = self.closed.pop_if(|last| Some(last.began) == since)
        {
            self.open = Some(Episode { ended: None, ended_by: None, ..last });
        }
    }

    /// Every episode of a history, oldest first. Their incidents hold only the failures that meet `criteria`.
    fn of(merged: &MergedHistory, criteria: &Criteria, gap: Duration) -> Vec<Episode> {
        let life = &merged.resource.lifecycle;
        let mut all = Self::default();
        for step in &merged.steps {
            let keeps = |cause: &Cause| {
                criteria.keeps_time(step.record.at)
                    && criteria.keeps_cause(Some(cause))
                    && criteria.state.is_none_or(|state| state == step.state)
            };
            all.follow(step, keeps, gap);
        }
        // Only a status is known, which has episodes and no events.
        if merged.steps.is_empty() {
            all.take_over(life, life.updated_at);
            let present = life.recent.episode_since.zip(life.root_cause());
            all.open = present.map(|(began, root)| Episode::open(began, root));
        }
        if life.closed.is_some()
            && let Some(open) = all.open.take()
        {
            all.closed.push(open.close(life.updated_at, UNKNOWN_END));
        }
        let mut episodes = all.closed;
        episodes.sort_by_key(|episode| episode.began);
        episodes.extend(all.open);
        episodes
    }
}

impl Errors {
    pub(crate) fn of(merged: &MergedHistory, criteria: &Criteria, gap: Duration) -> Self {
        let mut episodes = Episodes::of(merged, criteria, gap);
        // A place is made of the episode's start, so that it stays the same when older ones are dropped.
        let mut place = 0;
        for episode in &mut episodes {
            place = episode.began.as_millisecond().unsigned_abs().max(place + 1);
            episode.place = place;
        }
        let is_wanted = |episode: &Episode| {
            // One that is known only from status has no incidents, and can be kept only by its root cause.
            let is_kept_by_root = episode.overlaps(criteria.span())
                && criteria.keeps_cause(Some(&episode.root_cause))
                && criteria.state.is_none();
            let is_on_a_later_page = criteria.after_number().is_none_or(|after| episode.place < after);
            (is_kept_by_root || !episode.incidents.is_empty()) && is_on_a_later_page
        };
        let (episodes, next) =
            criteria.page(episodes.into_iter().rev().filter(is_wanted), |last| last.place.to_string());

        // A snapshot knows the episodes before it, though not their failures.
        let first_state = match merged.steps.first() {
            Some(first) => first.record.event.snapshot(),
            None => Some(&*merged.resource.lifecycle),
        };
        let since = first_state.map(Lifecycle::known_since).or(merged.coverage.since);
        let coverage = Coverage { since, ..merged.coverage.clone() }.within(criteria.span());
        Self { resource: merged.resource.clone(), coverage, episodes, next }
    }
}

impl Query {
    /// The episodes of the resource with this UID that meet `criteria` and overlap its span, or none
    /// if it is unknown.
    pub fn errors(&self, uid: &str, criteria: &Criteria) -> Result<Option<Errors>, StoreError> {
        Ok(MergedHistory::of(&self.sources, uid)?
            .map(|merged| Errors::of(&merged, criteria, self.incident_gap)))
    }
}
