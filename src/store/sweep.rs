//! Keeps each log within its retention, and still replayable.
//!
//! A log is *trimmed* by putting one `Trimmed` record, with the state so far, in the place of its oldest
//! records. A deleted resource's log is *dropped* whole. Each is part of one commit, so a crash leaves the log
//! as it was before or after.
//!
//! A log that grows too long is trimmed at once. Ages are checked only by a *full sweep*, over all logs.

use std::{collections::BTreeSet, ops::Bound};

use jiff::Timestamp;

use super::{
    Retention, StoreError,
    codec::{self, Position},
    database::{ALL_RECORDS, Change},
    shared::Shared,
};
use crate::lifecycle::{Event, Fact, Lifecycle, Record, time::elapsed};

/// How many heads a step searches in memory, for each entry that it could have read from disk.
const HEADS_PER_ENTRY: usize = 16;

/// The work of retention that is still to be done.
#[derive(Default)]
pub(super) struct Sweep {
    /// The full sweep that is under way.
    full: Option<FullSweep>,
    /// The next full sweep. A later request replaces an earlier one, and answers both.
    requested: Option<Request>,
    /// The UIDs of the logs that have too many events.
    too_long: BTreeSet<String>,
}

/// A request for a full sweep.
struct Request {
    /// The time from which ages are measured.
    now: Timestamp,
    /// The ticket that is reported as swept at the end.
    ticket: u64,
}

/// A sweep over all logs. It first searches the index for the closed and the old, and then drops and trims them.
struct FullSweep {
    request: Request,
    retention: Retention,
    /// The UID at which the search goes on. None once the search is over.
    cursor: Option<Bound<Box<str>>>,
    /// The closed logs, by the time of their last event and their UID, so that the oldest is first.
    closed: BTreeSet<(Timestamp, String)>,
    /// The UIDs of the logs that have an event past its age.
    old: Vec<String>,
}

/// What is to be done to the log with this UID.
enum Task {
    Drop(String),
    Trim(String),
}

/// What one step has gathered for its commit.
#[derive(Default)]
struct Batch {
    change: Change,
    /// About how many entries were read for it.
    entries_read: usize,
    /// The full sweep, if there is one, has no task left.
    ends_full_sweep: bool,
}

impl FullSweep {
    fn begin(shared: &Shared, request: Request) -> Self {
        let mut state = shared.state.lock();
        // Those that stay are counted again at the end.
        state.closed_logs = 0;
        Self {
            request,
            retention: state.retention,
            cursor: Some(Bound::Unbounded),
            closed: BTreeSet::new(),
            old: Vec::new(),
        }
    }

    fn is_searching(&self) -> bool {
        self.cursor.is_some()
    }

    /// Searches the next `count` heads. The search is over when there are none.
    fn search(&mut self, shared: &Shared, count: usize) {
        let Some(start) = self.cursor.take() else { return };
        let state = shared.state.lock();
        let mut last_uid = None;
        for (uid, head) in state.index.heads.range((start, Bound::Unbounded)).take(count) {
            if head.oldest_event_at.is_some_and(|at| elapsed(at, self.request.now) > self.retention.max_age) {
                self.old.push(uid.to_string());
            }
            if head.lifecycle.closed.is_some() {
                self.closed.insert((head.lifecycle.updated_at, uid.to_string()));
            }
            last_uid = Some(uid);
        }
        self.cursor = last_uid.cloned().map(Bound::Excluded);
    }

    fn next_task(&mut self) -> Option<Task> {
        debug_assert!(
            !self.is_searching(),
            "which closed logs are the oldest is known only after the search"
        );
        let are_too_many = self.closed.len() > self.retention.max_deleted;
        let is_oldest_expired = self
            .closed
            .first()
            .is_some_and(|(at, _)| elapsed(*at, self.request.now) > self.retention.deleted_age);
        if are_too_many || is_oldest_expired {
            return self.closed.pop_first().map(|(_, uid)| Task::Drop(uid));
        }
        self.old.pop().map(Task::Trim)
    }

    fn end(self, shared: &Shared) {
        shared.state.lock().closed_logs += self.closed.len();
        shared.progress.send_modify(|progress| progress.swept = self.request.ticket);
    }
}

impl Sweep {
    /// Takes on more work. All that was appended up to `ticket` must be on disk, since logs are read from there.
    pub fn add(&mut self, too_long: BTreeSet<String>, full_sweep_at: Option<Timestamp>, ticket: u64) {
        self.too_long.extend(too_long);
        if let Some(now) = full_sweep_at {
            self.requested = Some(Request { now, ticket });
        }
    }

    pub fn is_in_full_sweep(&self) -> bool {
        self.full.is_some()
    }

    /// Drops or trims logs until it has read about `count` entries. Tells whether more may be left to do.
    pub fn step(&mut self, shared: &Shared, count: usize) -> Result<bool, StoreError> {
        if self.full.is_none() {
            self.full = self.requested.take().map(|request| FullSweep::begin(shared, request));
        }
        if let Some(full) = &mut self.full
            && full.is_searching()
        {
            full.search(shared, count * HEADS_PER_ENTRY);
            return Ok(true);
        }

        let was_in_full_sweep = self.is_in_full_sweep();
        let mut batch = Batch::default();
        let gathered = self.gather(shared, count, &mut batch);
        // What was gathered before an error is committed all the same, since the index already shows it.
        shared.commit(&batch.change)?;
        if batch.ends_full_sweep
            && let Some(full) = self.full.take()
        {
            full.end(shared);
        }
        gathered?;
        // Another full sweep may have been requested behind one that has just ended.
        Ok(batch.entries_read > 0 || was_in_full_sweep)
    }

    /// Carries tasks out on the index, and gathers in `batch` what does the same to the database.
    fn gather(&mut self, shared: &Shared, count: usize, batch: &mut Batch) -> Result<(), StoreError> {
        let now = self.full.as_ref().map(|full| full.request.now);
        let mut seen = BTreeSet::new();
        while batch.entries_read < count {
            let of_full_sweep = self.full.as_mut().and_then(FullSweep::next_task);
            batch.ends_full_sweep |= of_full_sweep.is_none();
            let Some(task) = of_full_sweep.or_else(|| self.too_long.pop_first().map(Task::Trim)) else {
                break;
            };
            let (Task::Drop(uid) | Task::Trim(uid)) = &task;

            let state = shared.state.lock();
            let Some(head) = state.index.heads.get(uid.as_str()) else { continue };
            // If a log were in one commit twice, its entries would be taken from the totals twice.
            if !seen.insert(uid.clone()) {
                continue;
            }
            let number = head.number;
            batch.entries_read += head.kept_events() as usize + 1;
            drop(state);

            match &task {
                Task::Drop(uid) => drop_log(shared, uid, number, &mut batch.change)?,
                Task::Trim(uid) => trim(shared, uid, number, now, &mut batch.change)?,
            }
        }
        Ok(())
    }
}

/// Drops a closed log. One that has been opened again, or has events still queued or unsent, waits for the
/// next full sweep.
fn drop_log(shared: &Shared, uid: &str, number: u64, change: &mut Change) -> Result<(), StoreError> {
    let entries = shared.read(|database| database.entries(number))?;
    let last_stored = entries.last().map(|(key, _)| codec::position(key)).transpose()?;
    let waits_for_archive = shared.waits_for_archive();

    // The checks and the removal are under one lock, so that no append comes between them.
    let mut state = shared.state.lock();
    let Some(head) = state.index.heads.get(uid) else { return Ok(()) };
    let sequence = head.lifecycle.sequence;
    let is_reopened = head.lifecycle.closed.is_none();
    let has_queued_events = last_stored != Some(Position { log: number, sequence });
    let unarchived = head.unarchived_up_to(sequence);
    if is_reopened || has_queued_events || (waits_for_archive && unarchived > 0) {
        return Ok(());
    }
    state.index.heads.remove(uid);
    state.count_lost(unarchived);
    change.remove.extend(entries);
    Ok(())
}

/// Folds a log's oldest records into one. With no `now`, it goes by their number alone.
fn trim(
    shared: &Shared,
    uid: &str,
    number: u64,
    now: Option<Timestamp>,
    change: &mut Change,
) -> Result<(), StoreError> {
    let waits_for_archive = shared.waits_for_archive();
    let state = shared.state.lock();
    let Some(head) = state.index.heads.get(uid) else { return Ok(()) };
    let retention = state.retention;
    let may_trim_through = if waits_for_archive { head.archived_through } else { u64::MAX };
    if may_trim_through <= head.trimmed_through {
        return Ok(());
    }
    // Appends go on while the log is read.
    drop(state);

    let records = shared.read(|database| database.records(number, ALL_RECORDS))?;
    let due = count_past_retention(&records, retention, now);
    let allowed = records.partition_point(|record| record.sequence <= may_trim_through);
    let (folded, kept) = records.split_at(due.min(allowed));
    let Some(last) = folded.last() else { return Ok(()) };

    // The snapshot takes the sequence number of the last record that it replaces, so the next still follows.
    let snapshot = Box::new(Lifecycle::replay(folded)?);
    let trimmed = Record { sequence: last.sequence, at: last.at, event: Event(Fact::Trimmed { snapshot }) };
    let insert = codec::record_entries(number, &trimmed)?;
    let mut remove = shared.read(|database| database.entries(number))?;
    // From 1, so that the header stays.
    remove.retain(|(key, _)| codec::position(key).is_ok_and(|at| (1..=last.sequence).contains(&at.sequence)));
    change.remove.extend(remove);
    change.insert.extend(insert);
    note_trim(shared, uid, last, kept);
    Ok(())
}

/// How many records at the start of a log are too many or too old.
fn count_past_retention(records: &[Record], retention: Retention, now: Option<Timestamp>) -> usize {
    let max = usize::try_from(retention.max_events).unwrap_or(usize::MAX);
    // A quarter more goes than must, so that the log is not trimmed again at its next event.
    let too_many = if records.len() > max { records.len() - (max - max / 4) } else { 0 };
    let too_old = match now {
        Some(now) => records.iter().take_while(|record| elapsed(record.at, now) > retention.max_age).count(),
        None => 0,
    };
    too_many.max(too_old)
}

/// Tells the index that a log is folded up to `last`, and that `kept` are its stored records after that.
fn note_trim(shared: &Shared, uid: &str, last: &Record, kept: &[Record]) {
    let mut state = shared.state.lock();
    let Some(head) = state.index.heads.get_mut(uid) else { return };
    let unarchived = head.unarchived_up_to(last.sequence);
    head.trimmed_through = last.sequence;
    head.whole_since = head.whole_since.max(Some(last.at));
    head.oldest_event_at = match kept.first() {
        Some(record) => Some(record.at),
        // More events are queued, and the index knows only the time of the latest.
        None if head.lifecycle.sequence > last.sequence => Some(head.lifecycle.updated_at),
        None => None,
    };
    state.count_lost(unarchived);
}
