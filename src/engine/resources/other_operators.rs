//! Second operators, known by the checkpoints that they write.
//!
//! Each answers the other's write with one of its own, so both soon know. The store with the higher
//! id then stands back. When it comes back it writes first, which the other answers if it is alive.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::{
    engine::{
        model::change::{Resource, Uid},
        runtime::timers::Timers,
    },
    lifecycle::{Origin, time::after},
    status::published::Published,
};

/// How long the other operator may be silent: with nothing to do, and with an attempt due.
const AT_REST: Duration = Duration::from_secs(10 * 60);
const WHEN_DUE: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// One write alone may be a restore, or a move between shards.
    First,
    Stay,
    StandBack,
}

#[derive(Default)]
pub(super) struct OtherOperators {
    /// Which store last wrote, how far it has got, and when it wrote.
    writers: BTreeMap<Uid, (Origin, Timestamp)>,
    silences: Timers<Uid>,
}

impl OtherOperators {
    pub fn wrote(&mut self, uid: &Uid, found: &Published, own_store: &str, now: Timestamp) -> Verdict {
        self.silences.clear(uid);
        let known =
            self.writers.remove(uid).map(|(known, _)| known).filter(|known| known.store == found.store);
        let furthest =
            known.clone().filter(|known| known.sequence > found.lifecycle.sequence).unwrap_or(found.origin());
        self.writers.insert(uid.clone(), (furthest, now));
        match known {
            None => Verdict::First,
            Some(_) if found.store.as_str() <= own_store => Verdict::StandBack,
            Some(_) => Verdict::Stay,
        }
    }

    /// Whether `found` is the furthest that the other operator has got. If not, the cluster has gone back.
    pub fn is_latest(&self, uid: &Uid, found: &Published) -> bool {
        self.writers.get(uid).is_some_and(|(furthest, _)| *furthest == found.origin())
    }

    /// Sets when the other operator will have been silent for too long, unless it writes first.
    pub fn wait(&mut self, found: Option<&Published>, resource: &Resource, now: Timestamp) {
        let (uid, object) = (&resource.uid, &resource.parsed);
        let current = found.filter(|found| {
            let life = &found.lifecycle;
            (life.generation, life.deleting, life.paused)
                == (object.generation, object.deleting, object.paused)
                && (object.retry.is_none() || object.retry == life.retry_token)
                && !resource.lacks_finalizer()
                && self.is_latest(uid, found)
        });
        let due = match current {
            Some(found) if found.lifecycle.paused => None,
            Some(found) => {
                let later = found.scope_held_until.max(found.turn_by);
                found.lifecycle.next_attempt_at.map(|due| due.max(later.unwrap_or(due)))
            }
            None => Some(now),
        };
        let last_write = self.writers.get(uid).map_or(now, |(_, at)| *at);
        let limits = [due.map(|due| after(due.max(now), WHEN_DUE)), self.silences.get(uid)];
        self.silences
            .set(uid.clone(), limits.into_iter().flatten().fold(after(last_write, AT_REST), Timestamp::min));
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.writers.remove(uid);
        self.silences.clear(uid);
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.silences.next()
    }

    pub fn next_silent(&mut self, now: Timestamp) -> Option<Uid> {
        self.silences.pop(now)
    }
}
