//! Resources with the same latest failure in one scope ask one question, so they take turns.
//!
//! They are the members of a line. Only the first member gets a turn, one gap after the last member was
//! tried. Each of the others waits until it is first, or until its own cap.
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

/// The digest of the scope and the fingerprint that the members of a line share.
type LineKey = u64;

/// What a member's own lifecycle says of its next attempt.
#[derive(Clone, Debug, PartialEq)]
struct Place {
    line: LineKey,
    /// When it first failed for this cause.
    first_seen: Timestamp,
    /// When it last did.
    failed: Timestamp,
    /// Its own timer. No turn comes sooner.
    due: Timestamp,
    /// When it is tried even with no turn, since the same words can hide two causes.
    latest: Timestamp,
    /// The least gap that a retry hint or the author's floor asks for.
    min_gap: Duration,
    /// It has failed once, and was not failing before.
    is_newcomer: bool,
}

/// A member's position in its line. Newcomers go first, the latest of them first, so that one passing
/// failure does not wait behind a hundred lost causes. The others go by their own timers.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Newcomer(Reverse<Timestamp>),
    Regular(Timestamp),
}

struct Line {
    /// Never empty: a line goes with its last member.
    waiting: BTreeSet<(Rank, Uid)>,
    /// The calls that the members' own timers would make in [`RATE_UNIT`]. Turns never make more.
    rate: u64,
    /// When the cause was first seen.
    since: Timestamp,
    /// When a member last failed or began an attempt.
    last_tried: Timestamp,
    /// When a newcomer last began an attempt. Newcomers count their gap from this, since in a long
    /// line the members that reach their caps keep moving `last_tried`.
    last_newcomer: Timestamp,
    /// That of the member which failed last.
    min_gap: Duration,
    /// It has had two members at once.
    is_shared: bool,
    /// How many turns need no gap, since a member has got past the cause.
    free_turns: usize,
}

#[derive(Default)]
pub(super) struct Turns {
    places: BTreeMap<Uid, Place>,
    lines: BTreeMap<LineKey, Line>,
}

/// Whether an attempt on `resource` could start, if one were due.
pub(super) fn can_start(resource: &Resource) -> bool {
    resource.activity == Activity::Idle && !resource.life.paused && resource.life.closed.is_none()
}

/// The line of the latest failure, if that is of a sort which many resources can share.
fn line_of(life: &Lifecycle) -> Option<LineKey> {
    let cause = life.latest_failure()?;
    let can_be_shared = matches!(cause.class, Class::Quota | Class::Auth | Class::Transient);
    (can_be_shared && cause.handling == Handling::ByClass)
        .then(|| digest([&life.inputs.scope, &cause.fingerprint]))
}

impl Place {
    /// The place of `resource`, if it waits in a line. One that has been woken skips the line.
    fn of(resource: &Resource) -> Option<Self> {
        let life = &resource.life;
        let cause = life.latest_failure()?;
        let due = life.next_attempt_at?;
        let waits_for_timer = match life.state {
            State::RetryBackoff | State::TerminalFailed => true,
            State::Ready => !life.has_pending_attempt(due),
            _ => false,
        };
        if !waits_for_timer || !can_start(resource) {
            return None;
        }
        // After the clock went back, the failure can lie in the future.
        let failed = cause.last_seen.min(life.updated_at);
        let cap = resource.policy.cap(cause)?;
        // Those that first fail together must not all reach their caps together. So the UID
        // shortens the first cap by up to a quarter.
        let spread = if cause.count == 1 { digest([&resource.id.uid]) % 1024 } else { 0 };
        let longest_wait = cap - cap / 4096 * spread as u32;
        let hint = life.held_until.map(|until| elapsed(failed, until));
        Some(Self {
            line: line_of(life)?,
            first_seen: cause.first_seen,
            failed,
            due,
            latest: after(failed, longest_wait).max(due),
            min_gap: hint.max(resource.policy.non_default_floor(cause)).unwrap_or_default(),
            is_newcomer: cause.count == 1 && life.episode.backoff_since == Some(cause.last_seen),
        })
    }

    fn rank(&self) -> Rank {
        if self.is_newcomer { Rank::Newcomer(Reverse(self.failed)) } else { Rank::Regular(self.due) }
    }

    /// How many calls its own timer would make in [`RATE_UNIT`].
    fn rate(&self) -> u64 {
        let delay_ms = elapsed(self.failed, self.due).as_millis().clamp(1, RATE_UNIT.into()) as u64;
        RATE_UNIT.div_ceil(delay_ms)
    }
}

impl Line {
    fn first(&self) -> Option<&Uid> {
        self.waiting.first().map(|(_, uid)| uid)
    }

    /// When the turn of the first member comes. None where it need only wait for its own timer.
    fn next_turn(&self, first: &Place) -> Option<Timestamp> {
        if !self.is_shared || self.free_turns > 0 {
            return None;
        }
        let by_age = (elapsed(self.since, self.last_tried) / PART_OF_AGE).clamp(MIN_GAP, MAX_GAP);
        let by_rate = Duration::from_millis(RATE_UNIT / self.rate.max(1));
        let gap = by_age.max(by_rate).max(self.min_gap);
        let last = if first.is_newcomer { self.last_newcomer.max(first.failed) } else { self.last_tried };
        Some(after(last, gap))
    }
}

impl Turns {
    /// Moves the resource into its line or out of it, and gives the other members whose times may have moved.
    pub fn follow(&mut self, change: &Change, now: Timestamp) -> Vec<Uid> {
        let uid = &change.resource.uid;
        // One whose start was refused still looks as if it waited, and must not block the line.
        let leaves = change.is_no_longer_ours() || change.occasion == Occasion::Started;
        let place = if leaves { None } else { Place::of(&change.resource) };

        // During an attempt it has no place, so only its lifecycle says which line it came from.
        let line_of_last_failure = line_of(&change.before);
        let old_line = self.places.get(uid).map(|place| place.line);
        let new_line = place.as_ref().map(|place| place.line);
        let lines = [line_of_last_failure, old_line, new_line];

        // Only a first member has a turn. So only those that are first, before or after, can move.
        let mut moved: Vec<_> = self.first_members(lines).collect();
        match change.occasion {
            Occasion::Started => self.record_start(uid, now),
            Occasion::Ended { .. } => self.record_outcome(change),
            _ => {}
        }
        if self.places.get(uid) != place.as_ref() {
            self.leave(uid);
            if let Some(place) = place {
                self.join(uid, place);
            }
        }
        moved.extend(self.first_members(lines));
        moved.retain(|other| other != uid);
        moved.dedup();
        moved
    }

    fn first_members(&self, lines: [Option<LineKey>; 3]) -> impl Iterator<Item = Uid> {
        lines.into_iter().flatten().filter_map(|line| self.lines.get(&line)?.first().cloned())
    }

    /// Begins a new gap in the line of a member whose attempt starts.
    fn record_start(&mut self, uid: &Uid, now: Timestamp) {
        let Some(place) = self.places.get(uid) else { return };
        let Some(line) = self.lines.get_mut(&place.line) else { return };
        line.last_tried = now;
        line.free_turns = line.free_turns.saturating_sub(1);
        if place.is_newcomer {
            line.last_newcomer = now;
        }
    }

    /// Frees turns in the line that an attempt came from, or takes them all back if the cause stands.
    fn record_outcome(&mut self, change: &Change) {
        let Some(key) = line_of(&change.before) else { return };
        let Some(line) = self.lines.get_mut(&key) else { return };
        line.free_turns = match freed_turns(change) {
            Some(more) => (line.free_turns + more).min(line.waiting.len()),
            None => 0,
        };
    }

    fn leave(&mut self, uid: &Uid) {
        let Some(place) = self.places.remove(uid) else { return };
        let Some(line) = self.lines.get_mut(&place.line) else { return };
        line.waiting.remove(&(place.rank(), uid.clone()));
        line.rate -= place.rate();
        if line.waiting.is_empty() {
            debug_assert_eq!(line.rate, 0, "a line's rate is the sum of its members'");
            self.lines.remove(&place.line);
        }
    }

    fn join(&mut self, uid: &Uid, place: Place) {
        debug_assert!(!self.places.contains_key(uid), "a resource waits in one line");
        let line = self.lines.entry(place.line).or_insert(Line {
            waiting: BTreeSet::new(),
            rate: 0,
            since: place.first_seen,
            last_tried: place.failed,
            last_newcomer: place.failed,
            min_gap: place.min_gap,
            is_shared: false,
            free_turns: 0,
        });
        line.is_shared |= !line.waiting.is_empty();
        line.waiting.insert((place.rank(), uid.clone()));
        line.rate += place.rate();
        line.since = line.since.min(place.first_seen);
        // After a restart, members join in any order.
        if place.failed >= line.last_tried {
            line.last_tried = place.failed;
            line.min_gap = place.min_gap;
        }
        self.places.insert(uid.clone(), place);
    }

    /// When a member's attempt starts, as its line stands.
    pub fn due(&self, uid: &Uid) -> Option<Timestamp> {
        let place = self.places.get(uid)?;
        let turn = match self.lines.get(&place.line) {
            Some(line) if line.first() == Some(uid) => line.next_turn(place).unwrap_or(place.due),
            _ => place.latest,
        };
        Some(turn.clamp(place.due, place.latest))
    }

    /// When a member is tried even if no turn has come to it.
    pub fn latest(&self, uid: &Uid) -> Option<Timestamp> {
        self.places.get(uid).map(|place| place.latest)
    }
}

/// How many turns a member's outcome frees, or none if the cause stands.
fn freed_turns(change: &Change) -> Option<usize> {
    let before = &change.before;
    let life = &change.resource.life;
    let failure = change.records.iter().find_map(|record| record.event.failure());
    match failure {
        Some(cause) if line_of(life) == line_of(before) || cause.is_stand_in() => None,
        // For such a recovery `wakes` also wakes two that share the cause, so one turn is enough.
        None if life.is_at_rest() && before.state != State::Ready => Some(1),
        _ => Some(2),
    }
}
