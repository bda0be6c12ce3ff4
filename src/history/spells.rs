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
pub(crate) struct Spell {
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

/// Spells from any number of sources, in any order. Each is kept once, as it was last seen.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Spells {
    all: BTreeMap<u64, Spell>,
    /// By a digest of the UID.
    sightings: BTreeMap<u64, Sighting>,
    /// The stores in the archive that have seen each resource.
    #[serde(skip)]
    witnesses: BTreeMap<u64, BTreeSet<Arc<str>>>,
}

impl Spell {
    /// Its root cause, any other real cause of its last failure, and its wait, in that order.
    pub fn open(id: &Arc<ResourceId>, life: &Lifecycle) -> Vec<Self> {
        let spell =
            |trouble, began| Self { id: id.clone(), trouble, began, seen: life.updated_at, ended_by: None };
        let mut open = Vec::new();
        if let (Some(since), Some(root)) = (life.hindsight.episode_since, life.root_cause()) {
            let is_news = |latest: &&Cause| {
                !latest.repeats(root) && !latest.is_stand_in() && latest.class != Class::Aftermath
            };
            open.extend([root].into_iter().chain(life.latest_failure().filter(is_news)).map(|cause| {
                let trouble = Trouble::Failure { cause: cause.clone(), scope: life.inputs.scope.clone() };
                spell(trouble, cause.first_seen.max(since))
            }));
        }
        if let (Some(since), Some(on), Some(note)) =
            (life.hindsight.waiting_since, &life.waiting_for, &life.note)
        {
            open.push(spell(Trouble::Wait { on: (**on).clone(), note: (**note).clone() }, since));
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

impl Spells {
    fn keep(&mut self, spell: Spell) {
        let rank = |spell: &Spell| {
            (spell.seen, spell.ended_by.is_some(), spell.cause().map(|cause| cause.message.len()))
        };
        let key = spell.key();
        if self.all.get(&key).is_none_or(|known| rank(known) < rank(&spell)) {
            self.all.insert(key, spell);
        }
    }

    fn sight(&mut self, uid: u64, sighting: Sighting) {
        let known = self.sightings.entry(uid).or_insert(sighting);
        *known = sighting.max(*known);
    }

    /// All that a lifecycle knows by itself.
    fn see(&mut self, id: &Arc<ResourceId>, life: &Lifecycle) {
        life.hindsight.past.iter().for_each(|episode| self.keep(Spell::past(id, episode.clone())));
        Spell::open(id, life).into_iter().for_each(|spell| self.keep(spell));
    }

    /// Gives the state at the run's end.
    pub fn add(&mut self, run: &Run) -> Result<Arc<Lifecycle>, StoreError> {
        let (id, before) = (&run.id, &run.before);
        if run.records.is_empty() {
            self.see(id, before);
        }
        let (mut open, mut woken_by) = (Spell::open(id, before), before.hindsight.woken_by);
        let life = run.replay(|record, life| {
            let still = Spell::open(id, life);
            let is_snapshot = record.event.snapshot().is_some();
            for spell in open.drain(..).filter(|spell| still.iter().all(|other| other.key() != spell.key())) {
                // Under another replica it may have ended long before.
                let ended =
                    || Spell { seen: record.at, ended_by: Some(ended_by(record, woken_by)), ..spell.clone() };
                self.keep(if is_snapshot { spell.clone() } else { ended() });
            }
            if is_snapshot {
                self.see(id, life);
            }
            (open, woken_by) = (still, life.hindsight.woken_by);
        })?;
        let seen = run.records.last().map_or(life.updated_at, |last| last.at);
        open.into_iter().for_each(|spell| self.keep(Spell { seen, ..spell }));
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
        other.all.into_values().for_each(|spell| self.keep(spell));
        other.sightings.into_iter().for_each(|(uid, sighting)| self.sight(uid, sighting));
    }

    /// Its resource has been seen since, and without it.
    fn is_stale(&self, spell: &Spell) -> bool {
        spell.ended_by.is_none()
            && self.sightings.get(&digest([&spell.id.uid])).is_some_and(|last| last.0 > spell.seen)
    }

    /// Whether any that began by `time` has no end yet.
    #[cfg(feature = "archive")]
    pub fn any_open(&self, time: Timestamp) -> bool {
        self.all
            .values()
            .any(|spell| spell.began <= time && spell.ended_by.is_none() && !self.is_stale(spell))
    }

    /// Ends the spells of resources that were deleted in a replica's last, unsent minute.
    pub fn bury(&mut self, terms: &Terms, exists: impl Fn(&str) -> bool) {
        for spell in self.all.values_mut().filter(|spell| spell.ended_by.is_none() && !exists(&spell.id.uid))
        {
            let uid = digest([&spell.id.uid]);
            if terms.outlived(self.witnesses.get(&uid).into_iter().flatten().map(|store| &**store)).is_some()
            {
                spell.ended_by = Some(UNKNOWN_END.into());
                self.sightings.entry(uid).and_modify(|last| last.1 = true);
            }
        }
    }

    pub fn is_deleted(&self, uid: &str) -> bool {
        self.sightings.get(&digest([uid])).is_some_and(|last| last.1)
    }

    /// Takes out every spell. One whose end was lost ends where it was last seen.
    pub fn take(&mut self) -> Vec<Spell> {
        let all = std::mem::take(&mut self.all);
        let close = |spell: Spell| match self.is_stale(&spell) {
            true => Spell { ended_by: Some(UNKNOWN_END.into()), ..spell },
            false => spell,
        };
        all.into_values().map(close).collect()
    }
}
