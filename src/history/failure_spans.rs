//! One resource's time with one failure or one wait. Outages are made of these.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Terms;
use crate::{
    failure::Class,
    lifecycle::{Cause, Closure, Lifecycle, Note, PastEpisode, Target, ended_by},
    store::{ResourceId, Run, StoreError},
    text::digest,
};

pub(crate) const UNKNOWN_END: &str = "not known: it is missing from history";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Trouble {
    Failure { cause: Cause, scope: String },
    Wait { on: Target, note: Note },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FailureSpan {
    pub id: Arc<ResourceId>,
    pub trouble: Trouble,
    pub began: Timestamp,
    /// When it ended, or was last known to go on.
    pub seen: Timestamp,
    pub ended_by: Option<String>,
}

/// When a resource's state was last known, and whether it had been deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Sighting(Timestamp, bool);

/// Spans from any number of sources, in any order. Each is kept once, as it was last seen.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct FailureSpans {
    all: BTreeMap<u64, FailureSpan>,
    /// By a digest of the UID.
    sightings: BTreeMap<u64, Sighting>,
    /// The stores in the archive that have seen each resource.
    #[serde(skip)]
    witnesses: BTreeMap<u64, BTreeSet<Arc<str>>>,
}

impl FailureSpan {
    /// Its root cause, any other real cause of its last failure, and its wait, in that order.
    pub fn open(id: &Arc<ResourceId>, life: &Lifecycle) -> Vec<Self> {
        let failure_span =
            |trouble, began| Self { id: id.clone(), trouble, began, seen: life.updated_at, ended_by: None };
        let mut open = Vec::new();
        if let (Some(since), Some(root)) = (life.recent.episode_since, life.root_cause()) {
            let is_news = |latest: &&Cause| {
                !latest.repeats(root) && !latest.is_stand_in() && latest.class != Class::Aftermath
            };
            open.extend([root].into_iter().chain(life.latest_failure().filter(is_news)).map(|cause| {
                let trouble = Trouble::Failure { cause: cause.clone(), scope: life.inputs.scope.clone() };
                failure_span(trouble, cause.first_seen.max(since))
            }));
        }
        if let (Some(since), Some(on), Some(note)) =
            (life.recent.waiting_since, &life.waiting_for, &life.note)
        {
            open.push(failure_span(Trouble::Wait { on: (**on).clone(), note: (**note).clone() }, since));
        }
        open
    }

    fn past(
        id: &Arc<ResourceId>,
        PastEpisode { root_cause, scope, began, ended, ended_by }: PastEpisode,
    ) -> Self {
        let began = began.max(root_cause.first_seen);
        Self {
            id: id.clone(),
            trouble: Trouble::Failure { cause: root_cause, scope },
            began,
            seen: ended,
            ended_by: Some(ended_by),
        }
    }

    /// The end of time while it goes on.
    pub fn end(&self) -> Timestamp {
        if self.ended_by.is_some() { self.seen } else { Timestamp::MAX }
    }

    pub fn cause(&self) -> Option<&Cause> {
        match &self.trouble {
            Trouble::Failure { cause, .. } => Some(cause),
            Trouble::Wait { .. } => None,
        }
    }

    fn key(&self) -> u64 {
        let what = match &self.trouble {
            Trouble::Failure { cause, .. } => &cause.fingerprint,
            Trouble::Wait { note, .. } => &note.reason,
        };
        digest([self.id.uid.as_bytes(), what.as_bytes(), &self.began.as_millisecond().to_be_bytes()])
    }
}

impl FailureSpans {
    fn keep(&mut self, failure_span: FailureSpan) {
        let rank = |failure_span: &FailureSpan| {
            (
                failure_span.seen,
                failure_span.ended_by.is_some(),
                failure_span.cause().map(|cause| cause.message.len()),
            )
        };
        let key = failure_span.key();
        if self.all.get(&key).is_none_or(|known| rank(known) < rank(&failure_span)) {
            self.all.insert(key, failure_span);
        }
    }

    fn sight(&mut self, uid: u64, sighting: Sighting) {
        let known = self.sightings.entry(uid).or_insert(sighting);
        *known = sighting.max(*known);
    }

    /// All that a lifecycle knows by itself.
    fn see(&mut self, id: &Arc<ResourceId>, life: &Lifecycle) {
        life.recent.past.iter().for_each(|episode| self.keep(FailureSpan::past(id, episode.clone())));
        FailureSpan::open(id, life).into_iter().for_each(|failure_span| self.keep(failure_span));
    }

    /// Gives the state at the run's end.
    pub fn add(&mut self, run: &Run) -> Result<Arc<Lifecycle>, StoreError> {
        let (id, before) = (&run.id, &run.before);
        if run.records.is_empty() {
            self.see(id, before);
        }
        let (mut open, mut woken_by) = (FailureSpan::open(id, before), before.recent.woken_by);
        let life = run.replay(|record, life| {
            let still = FailureSpan::open(id, life);
            let is_snapshot = record.event.snapshot().is_some();
            for failure_span in open
                .drain(..)
                .filter(|failure_span| still.iter().all(|other| other.key() != failure_span.key()))
            {
                // Under another replica it may have ended long before.
                let ended = || FailureSpan {
                    seen: record.at,
                    ended_by: Some(ended_by(record, woken_by)),
                    ..failure_span.clone()
                };
                self.keep(if is_snapshot { failure_span.clone() } else { ended() });
            }
            if is_snapshot {
                self.see(id, life);
            }
            (open, woken_by) = (still, life.recent.woken_by);
        })?;
        let seen = run.records.last().map_or(life.updated_at, |last| last.at);
        open.into_iter().for_each(|failure_span| self.keep(FailureSpan { seen, ..failure_span }));
        let is_deleted = life.closed.is_some_and(|closure| closure != Closure::Left);
        self.sight(digest([&id.uid]), Sighting(seen, is_deleted));
        Ok(life)
    }

    #[cfg(feature = "archive")]
    pub fn merge(&mut self, other: Self, store: &str) {
        let store = Arc::<str>::from(store);
        other
            .sightings
            .keys()
            .for_each(|uid| _ = self.witnesses.entry(*uid).or_default().insert(store.clone()));
        other.all.into_values().for_each(|failure_span| self.keep(failure_span));
        other.sightings.into_iter().for_each(|(uid, sighting)| self.sight(uid, sighting));
    }

    /// Its resource has been seen since, and without it.
    fn is_stale(&self, failure_span: &FailureSpan) -> bool {
        failure_span.ended_by.is_none()
            && self
                .sightings
                .get(&digest([&failure_span.id.uid]))
                .is_some_and(|last| last.0 > failure_span.seen)
    }

    /// Whether any that began by `time` has no end yet.
    #[cfg(feature = "archive")]
    pub fn any_open(&self, time: Timestamp) -> bool {
        self.all.values().any(|failure_span| {
            failure_span.began <= time && failure_span.ended_by.is_none() && !self.is_stale(failure_span)
        })
    }

    /// Ends the spans of resources that were deleted in a replica's last, unsent minute.
    pub fn bury(&mut self, terms: &Terms, exists: impl Fn(&str) -> bool) {
        for failure_span in self
            .all
            .values_mut()
            .filter(|failure_span| failure_span.ended_by.is_none() && !exists(&failure_span.id.uid))
        {
            let uid = digest([&failure_span.id.uid]);
            if terms.outlived(self.witnesses.get(&uid).into_iter().flatten().map(|store| &**store)).is_some()
            {
                failure_span.ended_by = Some(UNKNOWN_END.into());
                self.sightings.entry(uid).and_modify(|last| last.1 = true);
            }
        }
    }

    pub fn is_deleted(&self, uid: &str) -> bool {
        self.sightings.get(&digest([uid])).is_some_and(|last| last.1)
    }

    /// Takes out every span. One whose end was lost ends where it was last seen.
    pub fn take(&mut self) -> Vec<FailureSpan> {
        let all = std::mem::take(&mut self.all);
        let close = |failure_span: FailureSpan| match self.is_stale(&failure_span) {
            true => FailureSpan { ended_by: Some(UNKNOWN_END.into()), ..failure_span },
            false => failure_span,
        };
        all.into_values().map(close).collect()
    }
}
