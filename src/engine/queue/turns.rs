//! Resources with the same latest failure in one scope ask one question, so they take turns.
//!
//! A turn only puts a timer off, and all of it follows from the members' lifecycles. So waiting
//! writes nothing, and a restart or a failover finds the same line.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    engine::model::change::{Activity, Change, Occasion, Resource, Uid},
    failure::{Class, Handling},
    lifecycle::{
        Lifecycle, State,
        time::{after, elapsed},
    },
    text::digest,
};

/// The gap between two turns is this part of the cause's age, within the bounds below.
const PART_OF_AGE: u32 = 64;
const MIN_GAP: Duration = Duration::from_secs(1);
const MAX_GAP: Duration = Duration::from_secs(10);
/// Rates count calls in this many milliseconds, so that their sum is exact.
const RATE_UNIT: u64 = 1 << 40;

/// What a member's own lifecycle says of its next attempt.
#[derive(Clone, Debug, PartialEq)]
struct Place {
    line: u64,
    first_seen: Timestamp,
    failed: Timestamp,
    /// Its own timer. No turn comes sooner.
    due: Timestamp,
    /// Its cap, since the same words can hide two causes.
    by: Timestamp,
    /// The least gap that a retry hint or the author's floor asks for.
    least: Duration,
    is_newcomer: bool,
}

/// Newcomers go first, the latest of them first, so that one blip does not wait behind a hundred
/// lost causes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Newcomer(Reverse<Timestamp>),
    Regular(Timestamp),
}

struct Line {
    waiting: BTreeSet<(Rank, Uid)>,
    /// The calls that the members' own timers would make. Turns never make more.
    rate: u64,
    since: Timestamp,
    /// When a member last failed or began an attempt.
    last_tried: Timestamp,
    /// When a newcomer last began one. In a long line, those that reach their caps leave no gap.
    last_newcomer: Timestamp,
    least: Duration,
    /// It has had two members at once.
    is_shared: bool,
    /// Turns that need no gap, since a member has got past the cause.
    free: usize,
}

#[derive(Default)]
pub(super) struct Turns {
    places: BTreeMap<Uid, Place>,
    lines: BTreeMap<u64, Line>,
}

fn line_of(life: &Lifecycle) -> Option<u64> {
    let cause = life.latest_failure()?;
    let is_shared = matches!(cause.class, Class::Quota | Class::Auth | Class::Transient);
    (is_shared && cause.handling == Handling::ByClass)
        .then(|| digest([&life.inputs.scope, &cause.fingerprint]))
}

impl Place {
    /// None for one that has been woken, and so skips the line.
    fn of(resource: &Resource) -> Option<Self> {
        let life = &resource.life;
        let (cause, due) = (life.latest_failure()?, life.next_attempt_at?);
        let has_timer = match life.state {
            State::RetryBackoff | State::TerminalFailed => true,
            State::Ready => !life.is_owed(due),
            _ => false,
        };
        if !has_timer || resource.activity != Activity::Idle || life.paused || life.closed.is_some() {
            return None;
        }
        // After the clock went back, the failure can lie in the future.
        let failed = cause.last_seen.min(life.updated_at);
        let cap = resource.policy.cap(cause)?;
        // Those that first fail together must not all reach their caps together.
        let spread = if cause.count == 1 { digest([&resource.id.uid]) % 1024 } else { 0 };
        let hint = life.held_until.map(|until| elapsed(failed, until));
        Some(Self {
            line: line_of(life)?,
            first_seen: cause.first_seen,
            failed,
            due,
            by: after(failed, cap - cap / 4096 * spread as u32).max(due),
            least: hint.max(resource.policy.authors_floor(cause)).unwrap_or_default(),
            is_newcomer: cause.count == 1 && life.episode.backoff_since == Some(cause.last_seen),
        })
    }

    fn rank(&self) -> Rank {
        if self.is_newcomer { Rank::Newcomer(Reverse(self.failed)) } else { Rank::Regular(self.due) }
    }

    fn rate(&self) -> u64 {
        RATE_UNIT.div_ceil(elapsed(self.failed, self.due).as_millis().clamp(1, RATE_UNIT.into()) as u64)
    }
}

impl Line {
    fn first(&self) -> Option<&Uid> {
        self.waiting.first().map(|(_, uid)| uid)
    }

    /// None where the first member need only wait for its own timer.
    fn next_turn(&self, first: &Place) -> Option<Timestamp> {
        let last = if first.is_newcomer { self.last_newcomer.max(first.failed) } else { self.last_tried };
        let by_age = (elapsed(self.since, self.last_tried) / PART_OF_AGE).clamp(MIN_GAP, MAX_GAP);
        let by_rate = Duration::from_millis(RATE_UNIT / self.rate.max(1));
        (self.is_shared && self.free == 0).then(|| after(last, by_age.max(by_rate).max(self.least)))
    }
}

impl Turns {
    /// Gives the other members whose times may have moved.
    pub fn follow(&mut self, change: &Change, now: Timestamp) -> Vec<Uid> {
        let (uid, before) = (&change.resource.uid, line_of(&change.before));
        // One that could not start must not hold up the line.
        let place = Place::of(&change.resource)
            .filter(|_| !change.is_no_longer_ours() && change.occasion != Occasion::Started);
        let old = self.places.get(uid).map(|place| place.line);
        let lines = [before, old, place.as_ref().map(|place| place.line)];
        let mut moved: Vec<_> = self.firsts(lines).collect();
        if let Some(line) = old.and_then(|line| self.lines.get_mut(&line))
            && change.occasion == Occasion::Started
        {
            (line.last_tried, line.free) = (now, line.free.saturating_sub(1));
            if self.places.get(uid).is_some_and(|place| place.is_newcomer) {
                line.last_newcomer = now;
            }
        }
        if let Some(line) = before.and_then(|line| self.lines.get_mut(&line))
            && matches!(change.occasion, Occasion::Ended { .. })
        {
            line.free = freed(change).map_or(0, |more| (line.free + more).min(line.waiting.len()));
        }
        if self.places.get(uid) != place.as_ref() {
            self.leave(uid);
            place.into_iter().for_each(|place| self.join(uid, place));
        }
        moved.extend(self.firsts(lines));
        moved.retain(|other| other != uid);
        moved.dedup();
        moved
    }

    fn firsts(&self, lines: [Option<u64>; 3]) -> impl Iterator<Item = Uid> {
        lines.into_iter().filter_map(|line| self.lines.get(&line?)?.first().cloned())
    }

    fn leave(&mut self, uid: &Uid) -> Option<()> {
        let place = self.places.remove(uid)?;
        let line = self.lines.get_mut(&place.line)?;
        line.waiting.remove(&(place.rank(), uid.clone()));
        line.rate -= place.rate();
        line.waiting.is_empty().then(|| drop(self.lines.remove(&place.line)))
    }

    fn join(&mut self, uid: &Uid, place: Place) {
        let line = self.lines.entry(place.line).or_insert(Line {
            waiting: BTreeSet::new(),
            rate: 0,
            since: place.first_seen,
            last_tried: place.failed,
            last_newcomer: place.failed,
            least: place.least,
            is_shared: false,
            free: 0,
        });
        line.is_shared |= !line.waiting.is_empty();
        line.waiting.insert((place.rank(), uid.clone()));
        line.rate += place.rate();
        line.since = line.since.min(place.first_seen);
        if place.failed >= line.last_tried {
            (line.last_tried, line.least) = (place.failed, place.least);
        }
        self.places.insert(uid.clone(), place);
    }

    /// When a member's attempt starts, as the line now stands.
    pub fn due(&self, uid: &Uid) -> Option<Timestamp> {
        let place = self.places.get(uid)?;
        let line = self.lines.get(&place.line).filter(|line| line.first() == Some(uid));
        let turn = line.map_or(place.by, |line| line.next_turn(place).unwrap_or(place.due));
        Some(turn.clamp(place.due, place.by))
    }

    /// When a member is tried even if no turn has come to it.
    pub fn by(&self, uid: &Uid) -> Option<Timestamp> {
        self.places.get(uid).map(|place| place.by)
    }
}

/// How many turns a member's outcome frees, or none if the cause stands.
fn freed(change: &Change) -> Option<usize> {
    let (before, life) = (&change.before, &change.resource.life);
    match change.records.iter().find_map(|record| record.event.failure()) {
        Some(cause) if line_of(life) == line_of(before) || cause.is_stand_in() => None,
        // A recovery also wakes two that are not Ready.
        None if life.is_at_rest() && before.state != State::Ready => Some(1),
        _ => Some(2),
    }
}
