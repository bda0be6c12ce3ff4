//! Keeps the log within its retention, and still replayable.

use std::{collections::BTreeSet, ops::Bound};

use jiff::Timestamp;

use super::{
    Retention, StoreError, codec,
    log::{Change, WHOLE},
    shared::Shared,
};
use crate::lifecycle::{Event, Fact, Lifecycle, Record, time::elapsed};

/// How many logs a step looks over in memory, for each entry that it could have read.
const SCAN: usize = 16;

/// The logs that are still to be looked at.
#[derive(Default)]
pub(super) struct Sweep {
    whole: Option<Whole>,
    /// The time and the ticket of the next sweep over all logs.
    asked: Option<(Timestamp, u64)>,
    too_long: BTreeSet<String>,
}

/// A sweep over all logs: it finds the closed and the old, and then drops and trims them.
struct Whole {
    now: Timestamp,
    ticket: u64,
    retention: Retention,
    /// Where the search goes on, until it is over.
    cursor: Option<Bound<Box<str>>>,
    closed: BTreeSet<(Timestamp, String)>,
    old: Vec<String>,
}

impl Whole {
    fn begin(shared: &Shared, (now, ticket): (Timestamp, u64)) -> Self {
        let mut state = shared.state.lock();
        // Those that stay are counted again at the end.
        state.closed = 0;
        let (retention, cursor) = (state.retention, Some(Bound::Unbounded));
        Self { now, ticket, retention, cursor, closed: BTreeSet::new(), old: Vec::new() }
    }

    /// False once the search is over.
    fn search(&mut self, shared: &Shared, count: usize) -> bool {
        let Some(start) = self.cursor.take() else { return false };
        let state = shared.state.lock();
        let heads = state.index.heads.range((start, Bound::Unbounded)).take(count);
        let last = heads.fold(None, |_, (uid, head)| {
            let is_old = head.oldest.is_some_and(|at| elapsed(at, self.now) > self.retention.max_age);
            self.old.extend(is_old.then(|| uid.to_string()));
            self.closed.extend(head.lifecycle.closed.map(|_| (head.lifecycle.updated_at, uid.to_string())));
            Some(uid)
        });
        self.cursor = last.cloned().map(Bound::Excluded);
        true
    }

    /// With whether it is to be dropped.
    fn next(&mut self) -> Option<(String, bool)> {
        let is_expired = |(at, _): &(Timestamp, _)| elapsed(*at, self.now) > self.retention.deleted_age;
        if self.closed.len() > self.retention.max_deleted || self.closed.first().is_some_and(is_expired) {
            return self.closed.pop_first().map(|(_, uid)| (uid, true));
        }
        self.old.pop().map(|uid| (uid, false))
    }

    fn end(self, shared: &Shared) {
        shared.state.lock().closed += self.closed.len();
        shared.progress.send_modify(|progress| progress.swept = self.ticket);
    }
}

impl Sweep {
    /// All that was appended up to `ticket` is on disk.
    pub fn add(&mut self, too_long: BTreeSet<String>, whole: Option<Timestamp>, ticket: u64) {
        self.too_long.extend(too_long);
        self.asked = whole.map(|now| (now, ticket)).or(self.asked);
    }

    pub fn is_whole(&self) -> bool {
        self.whole.is_some()
    }

    /// Drops or trims logs until it has read about `count` entries, and tells whether it did anything.
    pub fn step(&mut self, shared: &Shared, count: usize) -> Result<bool, StoreError> {
        if self.whole.is_none() {
            self.whole = self.asked.take().map(|asked| Whole::begin(shared, asked));
        }
        if self.whole.as_mut().is_some_and(|whole| whole.search(shared, count * SCAN)) {
            return Ok(true);
        }
        let (mut change, mut seen, mut read) = (Change::default(), BTreeSet::new(), 0);
        let (now, mut planned) = (self.whole.as_ref().map(|whole| whole.now), Ok(()));
        let mut is_over = false;
        while read < count && planned.is_ok() {
            let next = self.whole.as_mut().and_then(Whole::next);
            is_over |= next.is_none();
            let Some((uid, is_deleted)) = next.or_else(|| Some((self.too_long.pop_first()?, false))) else {
                break;
            };
            let head = shared.state.lock().index.heads.get(&*uid).map(|head| (head.log, head.len()));
            // Twice in one commit, its entries would be taken from the totals twice.
            let Some((number, length)) = head.filter(|_| seen.insert(uid.clone())) else { continue };
            read += length as usize + 1;
            planned = match is_deleted {
                true => drop_log(shared, &uid, number, &mut change),
                false => trim(shared, &uid, number, now, &mut change),
            };
        }
        shared.commit(&change)?;
        self.whole.take_if(|_| is_over).into_iter().for_each(|whole| whole.end(shared));
        planned.map(|()| read > 0 || now.is_some())
    }
}

fn drop_log(shared: &Shared, uid: &str, number: u64, change: &mut Change) -> Result<(), StoreError> {
    let entries = shared.read(|log| log.entries(number))?;
    let stored = entries.last().map(|(key, _)| codec::split_key(key)).transpose()?;
    let (waits, mut state) = (shared.waits_for_archive(), shared.state.lock());
    // One that has been opened again, or has events still queued or unsent, waits for the next sweep.
    let head = state.index.heads.get(uid).filter(|head| head.lifecycle.closed.is_some());
    let head = head.filter(|head| Some((number, head.lifecycle.sequence)) == stored);
    let unsent = head.map(|head| head.lifecycle.sequence.saturating_sub(head.sent.max(head.trimmed)));
    if let Some(unsent) = unsent.filter(|unsent| *unsent == 0 || !waits) {
        state.index.heads.remove(uid);
        state.lost += if state.is_archived { unsent } else { 0 };
        change.remove.extend(entries);
    }
    Ok(())
}

fn trim(
    shared: &Shared,
    uid: &str,
    number: u64,
    now: Option<Timestamp>,
    change: &mut Change,
) -> Result<(), StoreError> {
    let (waits, state) = (shared.waits_for_archive(), shared.state.lock());
    let Some(head) = state.index.heads.get(uid) else { return Ok(()) };
    let (retention, limit) = (state.retention, if waits { head.sent } else { u64::MAX });
    if limit <= head.trimmed {
        return Ok(());
    }
    drop(state);
    let records = shared.read(|log| log.records(number, WHOLE))?;
    let max = usize::try_from(retention.max_events).unwrap_or(usize::MAX);
    let surplus = if records.len() > max { records.len() - (max - max / 4) } else { 0 };
    let is_old = |record: &&Record| now.is_some_and(|now| elapsed(record.at, now) > retention.max_age);
    let due = surplus.max(records.iter().take_while(is_old).count());
    let (gone, kept) = records.split_at(due.min(records.partition_point(|record| record.sequence <= limit)));
    let Some(last) = gone.last() else { return Ok(()) };

    let snapshot = Box::new(Lifecycle::replay(gone)?);
    let folded = Record { sequence: last.sequence, at: last.at, event: Event(Fact::Trimmed { snapshot }) };
    let (insert, mut remove) =
        (codec::record_entries(number, &folded)?, shared.read(|log| log.entries(number))?);
    remove.retain(|(key, _)| codec::split_key(key).is_ok_and(|(_, n)| (1..=last.sequence).contains(&n)));
    change.remove.extend(remove);
    change.insert.extend(insert);
    let state = &mut *shared.state.lock();
    if let Some(head) = state.index.heads.get_mut(uid) {
        state.lost +=
            if state.is_archived { last.sequence.saturating_sub(head.sent.max(head.trimmed)) } else { 0 };
        let queued = (head.lifecycle.sequence > last.sequence).then_some(head.lifecycle.updated_at);
        head.whole_since = head.whole_since.max(Some(last.at));
        (head.trimmed, head.oldest) = (last.sequence, kept.first().map(|record| record.at).or(queued));
    }
    Ok(())
}
