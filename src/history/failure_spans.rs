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
    lifecycle::{Cause, Closure, Lifecycle, Note, PastEpisode, Target, ended_by, is_default},
    store::{ResourceId, Run, StoreError},
    text::digest,
};

/// Stands where history would say what ended a span.
pub(crate) const UNKNOWN_END: &str = "not known: it is missing from history";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Trouble {
    Failure { cause: Cause, scope: String },
    Wait { on: Target, note: Note },
}

/// The time for which one resource had one trouble.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FailureSpan {
    pub id: Arc<ResourceId>,
    pub trouble: Trouble,
    pub began: Timestamp,
    /// When it ended, or was last known to go on.
    pub seen: Timestamp,
    /// What ended it, in words. None while it goes on.
    pub ended_by: Option<String>,
    /// It ended because another trouble took its place, though its episode went on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gave_way: bool,
    /// Its end is worked out from a later state, and not read from the event that ended it.
    #[serde(default, skip_serializing_if = "is_default")]
    is_estimate: bool,
}

/// When a resource's state was last known, and whether it had been deleted. The archive's index stores it as a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct LastSeen(Timestamp, bool);

/// Spans from any number of sources, in any order. Each is kept once, as it was last seen.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct FailureSpans {
    /// By [`FailureSpan::key`].
    all: BTreeMap<u64, FailureSpan>,
    /// By a digest of the UID.
    #[serde(rename = "sightings")]
    last_seen: BTreeMap<u64, LastSeen>,
    /// The stores in the archive that have seen each resource, by a digest of its UID.
    #[serde(skip)]
    seen_by: BTreeMap<u64, BTreeSet<Arc<str>>>,
}

impl FailureSpan {
    /// The troubles that go on: its present cause, any other real cause of its last failure, and its wait, in that order.
    pub fn open(id: &Arc<ResourceId>, life: &Lifecycle) -> Vec<Self> {
        let mut open = Vec::new();
        if let Some(present) = life.present_cause() {
            let is_news = |latest: &&Cause| {
                !latest.repeats(present) && !latest.is_stand_in() && latest.class != Class::Aftermath
            };
            let causes = [present].into_iter().chain(life.latest_failure().filter(is_news));
            open.extend(causes.filter_map(|cause| Self::of_failure(id, life, cause)));
        }
        if let (Some(since), Some(on), Some(note)) =
            (life.recent.waiting_since, &life.waiting_for, &life.note)
        {
            open.push(Self::going_on(
                id,
                life,
                Trouble::Wait { on: (**on).clone(), note: (**note).clone() },
                since,
            ));
        }
        open
    }

    fn going_on(id: &Arc<ResourceId>, life: &Lifecycle, trouble: Trouble, began: Timestamp) -> Self {
        Self {
            id: id.clone(),
            trouble,
            began,
            seen: life.updated_at,
            ended_by: None,
            gave_way: false,
            is_estimate: false,
        }
    }

    /// None once the episode is over.
    fn of_failure(id: &Arc<ResourceId>, life: &Lifecycle, cause: &Cause) -> Option<Self> {
        let began = cause.first_seen.max(life.recent.episode_since?);
        Some(Self::going_on(
            id,
            life,
            Trouble::Failure { cause: cause.clone(), scope: life.inputs.scope.clone() },
            began,
        ))
    }

    /// The span of the root cause, if another trouble has taken its place.
    fn of_displaced_root(id: &Arc<ResourceId>, life: &Lifecycle) -> Option<Self> {
        let root = life.root_cause()?;
        let (successor_began, ended_by) = match life.present_cause() {
            Some(present) if present.repeats(root) => return None,
            Some(present) => (present.first_seen, "failed otherwise"),
            None => (life.recent.waiting_since.or(life.recent.gave_way_at)?, "got further"),
        };
        let span = Self::of_failure(id, life, root)?;
        Some(Self {
            seen: successor_began.max(root.last_seen),
            ended_by: Some(ended_by.into()),
            gave_way: true,
            is_estimate: true,
            ..span
        })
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
            gave_way: false,
            is_estimate: false,
        }
    }

    /// `Timestamp::MAX` while it goes on.
    pub fn end(&self) -> Timestamp {
        if self.ended_by.is_some() { self.seen } else { Timestamp::MAX }
    }

    pub fn cause(&self) -> Option<&Cause> {
        match &self.trouble {
            Trouble::Failure { cause, .. } => Some(cause),
            Trouble::Wait { .. } => None,
        }
    }

    /// The same for one span, whichever source tells of it.
    fn key(&self) -> u64 {
        let what = match &self.trouble {
            Trouble::Failure { cause, .. } => &cause.fingerprint,
            Trouble::Wait { note, .. } => &note.reason,
        };
        digest([self.id.uid.as_bytes(), what.as_bytes(), &self.began.as_millisecond().to_be_bytes()])
    }
}

impl FailureSpans {
    /// Keeps the span, unless another source has told of it later or more fully.
    fn keep(&mut self, span: FailureSpan) {
        let rank = |span: &FailureSpan| {
            // A past episode takes its root cause to have lasted to its end, so a span that knows better comes first.
            let last_failure = span.cause().map(|cause| cause.last_seen);
            // A status cuts the messages of past episodes short, so the longer one is preferred.
            let words = span.cause().map(|cause| cause.message.len());
            (last_failure, span.gave_way, !span.is_estimate, span.seen, span.ended_by.is_some(), words)
        };
        let key = span.key();
        if self.all.get(&key).is_none_or(|known| rank(known) < rank(&span)) {
            self.all.insert(key, span);
        }
    }

    fn note_seen(&mut self, uid_digest: u64, seen: LastSeen) {
        let known = self.last_seen.entry(uid_digest).or_insert(seen);
        *known = seen.max(*known);
    }

    /// Keeps all that a lifecycle knows by itself.
    fn keep_all_of(&mut self, id: &Arc<ResourceId>, life: &Lifecycle) {
        for episode in &life.recent.past {
            self.keep(FailureSpan::past(id, episode.clone()));
        }
        for span in FailureSpan::open(id, life).into_iter().chain(FailureSpan::of_displaced_root(id, life)) {
            self.keep(span);
        }
    }

    /// Adds the spans of a run of events, and gives the state at its end.
    pub fn add(&mut self, run: &Run) -> Result<Arc<Lifecycle>, StoreError> {
        let id = &run.id;
        if run.records.is_empty() {
            self.keep_all_of(id, &run.before);
        }
        let mut open = FailureSpan::open(id, &run.before);
        let mut woken_by = run.before.recent.woken_by;
        let life = run.replay(|record, life| {
            let was_open = std::mem::replace(&mut open, FailureSpan::open(id, life));
            let is_snapshot = record.event.snapshot().is_some();
            for mut span in was_open {
                if open.iter().any(|other| other.key() == span.key()) {
                    continue;
                }
                // A snapshot does not say when the span ended. Under another replica that may have been long before.
                if !is_snapshot {
                    span.seen = record.at;
                    span.ended_by = Some(ended_by(record, woken_by));
                    span.gave_way = life.recent.episode_since.is_some_and(|since| since <= span.began);
                }
                self.keep(span);
            }
            if is_snapshot {
                self.keep_all_of(id, life);
            }
            woken_by = life.recent.woken_by;
        })?;

        let seen = run.records.last().map_or(life.updated_at, |last| last.at);
        for span in open {
            self.keep(FailureSpan { seen, ..span });
        }
        let is_deleted = life.closed.is_some_and(|closure| closure != Closure::Left);
        self.note_seen(digest([&id.uid]), LastSeen(seen, is_deleted));
        Ok(life)
    }

    /// Adds the spans that the archive has of `store`.
    #[cfg(feature = "archive")]
    pub fn merge(&mut self, other: Self, store: &str) {
        let store = Arc::<str>::from(store);
        for span in other.all.into_values() {
            self.keep(span);
        }
        for (uid_digest, seen) in other.last_seen {
            self.seen_by.entry(uid_digest).or_default().insert(store.clone());
            self.note_seen(uid_digest, seen);
        }
    }

    /// Whether the span has no end on record, although its resource has been seen since without it.
    fn has_lost_its_end(&self, span: &FailureSpan) -> bool {
        let last_seen = self.last_seen.get(&digest([&span.id.uid]));
        span.ended_by.is_none() && last_seen.is_some_and(|LastSeen(at, _)| *at > span.seen)
    }

    /// Whether any that began by `time` has no end yet.
    #[cfg(feature = "archive")]
    pub fn any_open(&self, time: Timestamp) -> bool {
        self.all
            .values()
            .any(|span| span.began <= time && span.ended_by.is_none() && !self.has_lost_its_end(span))
    }

    /// Ends the spans of resources that were deleted in a replica's last, unsent minute.
    pub fn end_those_of_the_deleted(&mut self, terms: &Terms, exists: impl Fn(&str) -> bool) {
        for span in self.all.values_mut() {
            if span.ended_by.is_some() || exists(&span.id.uid) {
                continue;
            }
            let uid_digest = digest([&span.id.uid]);
            let stores = self.seen_by.get(&uid_digest).into_iter().flatten().map(|store| &**store);
            if terms.outlived(stores).is_some() {
                span.ended_by = Some(UNKNOWN_END.into());
                self.last_seen.entry(uid_digest).and_modify(|LastSeen(_, is_deleted)| *is_deleted = true);
            }
        }
    }

    pub fn is_deleted(&self, uid: &str) -> bool {
        self.last_seen.get(&digest([uid])).is_some_and(|LastSeen(_, is_deleted)| *is_deleted)
    }

    /// Takes out every span. One whose end was lost ends where it was last seen.
    pub fn take(&mut self) -> Vec<FailureSpan> {
        let mut spans = Vec::from_iter(std::mem::take(&mut self.all).into_values());
        for span in &mut spans {
            if self.has_lost_its_end(span) {
                span.ended_by = Some(UNKNOWN_END.into());
            }
        }
        spans
    }
}
