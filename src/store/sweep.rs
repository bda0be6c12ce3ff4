//! Keeps the log within its retention, and still replayable.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{StoreError, codec, log::Change, shared::Shared};
use crate::lifecycle::{Event, Fact, Lifecycle, Record, time::elapsed};

/// The logs that are still to be looked at.
#[derive(Default)]
pub(super) struct Sweep {
    /// The time and the ticket of a sweep over all logs.
    whole: Option<(Timestamp, u64)>,
    /// The same for the next one.
    asked: Option<(Timestamp, u64)>,
    deleted: Vec<String>,
    old: Vec<String>,
    too_long: BTreeSet<String>,
}

impl Sweep {
    /// All that was appended up to `ticket` is on disk.
    pub fn add(&mut self, too_long: BTreeSet<String>, whole: Option<Timestamp>, ticket: u64) {
        self.too_long.extend(too_long);
        self.asked = whole.map(|now| (now, ticket)).or(self.asked);
    }

    /// Drops or trims logs until it has read about `count` entries, and tells whether it did any.
    pub fn step(&mut self, shared: &Shared, count: usize) -> Result<bool, StoreError> {
        if self.deleted.is_empty() && self.old.is_empty() {
            self.whole.take().inspect(|(_, ticket)| shared.progress.send_modify(|all| all.swept = *ticket));
            self.whole = self.asked.take();
            if let Some((now, _)) = self.whole {
                self.plan(shared, now);
            }
        }
        let (mut change, mut seen, mut read) = (Change::default(), BTreeSet::new(), 0);
        let planned = loop {
            let Some((uid, is_deleted)) = (read < count).then(|| self.next()).flatten() else { break Ok(()) };
            let head = shared.state.lock().index.heads.get(&*uid).map(|head| (head.log, head.len()));
            // Twice in one commit, its entries would be taken from the totals twice.
            let Some((number, length)) = head.filter(|_| seen.insert(uid.clone())) else { continue };
            read += length as usize + 1;
            let planned = match is_deleted {
                true => drop_log(shared, &uid, number, &mut change),
                false => trim(shared, &uid, number, self.whole.map(|(now, _)| now), &mut change),
            };
            if planned.is_err() {
                break planned;
            }
        };
        shared.commit(&change).and(planned).map(|()| read > 0 || self.whole.is_some())
    }

    pub fn is_whole(&self) -> bool {
        self.whole.is_some()
    }

    /// With whether it is to be dropped.
    fn next(&mut self) -> Option<(String, bool)> {
        let deleted = self.deleted.pop().map(|uid| (uid, true));
        deleted.or_else(|| Some((self.old.pop().or_else(|| self.too_long.pop_first())?, false)))
    }

    fn plan(&mut self, shared: &Shared, now: Timestamp) {
        let mut state = shared.state.lock();
        let (retention, mut closed) = (state.retention, Vec::new());
        for head in state.index.heads.values() {
            let is_old = head.oldest.is_some_and(|at| elapsed(at, now) > retention.max_age);
            self.old.extend(is_old.then(|| head.id.uid.clone()));
            closed.extend(head.lifecycle.closed.map(|_| (head.lifecycle.updated_at, head.id.clone())));
        }
        closed.sort_by_key(|(at, _)| *at);
        let expired = closed.partition_point(|(at, _)| elapsed(*at, now) > retention.deleted_age);
        let going = expired.max(closed.len().saturating_sub(retention.max_deleted));
        state.closed = closed.len() - going;
        self.deleted = closed.iter().take(going).rev().map(|(_, id)| id.uid.clone()).collect();
    }
}

fn drop_log(shared: &Shared, uid: &str, number: u64, change: &mut Change) -> Result<(), StoreError> {
    let entries = shared.read(|log| log.entries(number))?;
    let stored = entries.last().map(|(key, _)| codec::split_key(key)).transpose()?;
    let heads = &mut shared.state.lock().index.heads;
    // One that has been opened again, or has events still queued, waits for the next sweep.
    let head = heads.get(uid).filter(|head| head.lifecycle.closed.is_some());
    if head.is_some_and(|head| Some((number, head.lifecycle.sequence)) == stored) {
        heads.remove(uid);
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
    let retention = shared.state.lock().retention;
    let records = shared.read(|log| log.records(number))?;
    let max = usize::try_from(retention.max_events).unwrap_or(usize::MAX);
    let surplus = if records.len() > max { records.len() - (max - max / 4) } else { 0 };
    let is_old = |record: &&Record| now.is_some_and(|now| elapsed(record.at, now) > retention.max_age);
    let (gone, kept) = records.split_at(surplus.max(records.iter().take_while(is_old).count()));
    let Some(last) = gone.last() else { return Ok(()) };

    let snapshot = Box::new(Lifecycle::replay(gone)?);
    let folded = Record { sequence: last.sequence, at: last.at, event: Event(Fact::Trimmed { snapshot }) };
    let (insert, mut remove) =
        (codec::record_entries(number, &folded)?, shared.read(|log| log.entries(number))?);
    remove.retain(|(key, _)| codec::split_key(key).is_ok_and(|(_, n)| (1..=last.sequence).contains(&n)));
    change.remove.extend(remove);
    change.insert.extend(insert);
    if let Some(head) = shared.state.lock().index.heads.get_mut(uid) {
        let queued = (head.lifecycle.sequence > last.sequence).then_some(head.lifecycle.updated_at);
        (head.trimmed, head.oldest) = (last.sequence, kept.first().map(|record| record.at).or(queued));
    }
    Ok(())
}
