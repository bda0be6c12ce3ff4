//! Second operators, known by the checkpoints that they write.
//!
//! Each answers the other's write with one of its own, so both soon know. The store with the higher
//! id then yields. Once the other has been silent for long enough, the one that yielded takes the resource
//! back. It writes first, which the other answers if it is alive.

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

/// How long the other operator may be silent after its last write, when it has nothing to do.
const SILENCE_AT_REST: Duration = Duration::from_secs(10 * 60);
/// How long it may be silent once an attempt is due.
const SILENCE_WHEN_DUE: Duration = Duration::from_secs(60);

/// What follows from a checkpoint that another store has written.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// It is that store's first. One write alone may be a restore, or a move between shards.
    FirstWrite,
    /// There is a second operator, and it is the one to yield.
    Stay,
    /// There is a second operator, and this one is to yield.
    Yield,
}

/// The other store that last wrote a resource's checkpoint.
struct Writer {
    /// The store, and the furthest point in its log that any of its checkpoints has shown.
    furthest: Origin,
    last_write: Timestamp,
}

#[derive(Default)]
pub(super) struct OtherOperators {
    writers: BTreeMap<Uid, Writer>,
    /// When each resource that this operator has yielded is to be taken back.
    silences: Timers<Uid>,
}

impl OtherOperators {
    /// Notes that another store has written the checkpoint `found`, which ends its silence.
    pub fn note_write(&mut self, uid: &Uid, found: &Published, own_store: &str, now: Timestamp) -> Verdict {
        self.silences.clear(uid);
        let earlier = match self.writers.remove(uid) {
            Some(writer) if writer.furthest.store == found.store => Some(writer.furthest),
            _ => None,
        };
        let verdict = match &earlier {
            None => Verdict::FirstWrite,
            // Both operators compare the same two ids, so they agree on who yields.
            Some(_) if found.store.as_str() <= own_store => Verdict::Yield,
            Some(_) => Verdict::Stay,
        };
        let furthest = match earlier {
            // A restore of etcd has brought back an older checkpoint, which `is_latest` must be able to tell.
            Some(earlier) if earlier.sequence > found.lifecycle.sequence => earlier,
            _ => found.origin(),
        };
        self.writers.insert(uid.clone(), Writer { furthest, last_write: now });
        verdict
    }

    /// Whether `found` is the furthest that the other operator has got. If not, the cluster has gone back.
    pub fn is_latest(&self, uid: &Uid, found: &Published) -> bool {
        self.writers.get(uid).is_some_and(|writer| writer.furthest == found.origin())
    }

    /// Sets when the other operator will have been silent for too long, unless it writes first.
    /// `found` is the checkpoint that the object has.
    pub fn expect_write(&mut self, found: Option<&Published>, resource: &Resource, now: Timestamp) {
        let uid = &resource.uid;
        let last_write = self.writers.get(uid).map_or(now, |writer| writer.last_write);
        let mut limit = after(last_write, SILENCE_AT_REST);
        if let Some(due) = self.their_next_attempt(found, resource, now) {
            limit = limit.min(after(due.max(now), SILENCE_WHEN_DUE));
        }
        // Only a write of the other's extends its time. Any other version of the object can only shorten it.
        if let Some(set_before) = self.silences.get(uid) {
            limit = limit.min(set_before);
        }
        self.silences.set(uid.clone(), limit);
    }

    /// When the other operator should next run an attempt, if it is alive. None if it has none planned.
    fn their_next_attempt(
        &self,
        found: Option<&Published>,
        resource: &Resource,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let Some(found) = found.filter(|found| self.has_caught_up(found, resource)) else { return Some(now) };
        if found.lifecycle.paused {
            return None;
        }
        let due = found.lifecycle.next_attempt_at?;
        // A throttled scope, or a wait for its turn, puts an attempt off past its own timer.
        match found.scope_held_until.max(found.turn_by) {
            Some(put_off_until) => Some(due.max(put_off_until)),
            None => Some(due),
        }
    }

    /// Whether the other operator's checkpoint shows that it has seen all that the object asks for.
    fn has_caught_up(&self, found: &Published, resource: &Resource) -> bool {
        let theirs = &found.lifecycle;
        let object = &resource.parsed;
        let has_seen_object = theirs.generation == object.generation
            && theirs.deleting == object.is_deleting()
            && theirs.paused == object.paused;
        let has_seen_retry = object.retry.is_none() || object.retry == theirs.retry_token;
        has_seen_object
            && has_seen_retry
            && !resource.lacks_finalizer()
            && self.is_latest(&resource.uid, found)
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.writers.remove(uid);
        self.silences.clear(uid);
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.silences.next()
    }

    /// The next resource whose other operator has been silent for too long.
    pub fn next_silent(&mut self, now: Timestamp) -> Option<Uid> {
        self.silences.pop(now)
    }
}
