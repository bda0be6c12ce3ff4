//! Keeps the log within its retention, and still replayable.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{StoreError, codec, log::Change, shared::Shared};
use crate::lifecycle::{Event, Fact, Lifecycle, Record, time::elapsed};

/// How many logs one commit trims or drops.
const BATCH: usize = 256;

pub(super) fn retain(
    shared: &Shared,
    too_long: &BTreeSet<String>,
    sweep: Option<Timestamp>,
) -> Result<(), StoreError> {
    let mut uids: Vec<_> = too_long.iter().cloned().collect();
    if let Some(now) = sweep {
        drop_deleted(shared, now)?;
        let state = shared.state.lock();
        let is_old = |at| elapsed(at, now) > state.retention.max_age;
        let old = state.index.heads.values().filter(|head| head.oldest.is_some_and(is_old));
        uids.extend(old.map(|head| head.id.uid.clone()).filter(|uid| !too_long.contains(uid)));
    }
    in_batches(shared, &uids, |uid, number, change| trim(shared, uid, number, sweep, change))
}

fn in_batches(
    shared: &Shared,
    uids: &[String],
    plan: impl Fn(&str, u64, &mut Change) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    uids.chunks(BATCH).try_for_each(|batch| {
        let mut change = Change::default();
        let planned = batch
            .iter()
            .try_for_each(|uid| shared.number(uid).map_or(Ok(()), |number| plan(uid, number, &mut change)));
        shared.commit(&change).and(planned)
    })
}

fn drop_deleted(shared: &Shared, now: Timestamp) -> Result<(), StoreError> {
    let mut state = shared.state.lock();
    let heads = state.index.heads.values().filter(|head| head.lifecycle.closed.is_some());
    let mut closed: Vec<_> = heads.map(|head| (head.lifecycle.updated_at, head.id.uid.clone())).collect();
    closed.sort();
    let expired = closed.partition_point(|(at, _)| elapsed(*at, now) > state.retention.deleted_age);
    let going = expired.max(closed.len().saturating_sub(state.retention.max_deleted));
    state.closed = closed.len() - going;
    drop(state);

    let uids: Vec<_> = closed.into_iter().take(going).map(|(_, uid)| uid).collect();
    in_batches(shared, &uids, |uid, number, change| {
        let entries = shared.read(|log| log.entries(number))?;
        let stored = entries.last().map(|(key, _)| codec::split_key(key)).transpose()?;
        let heads = &mut shared.state.lock().index.heads;
        // One with events still queued waits for the next sweep.
        if heads.get(uid).map(|head| head.lifecycle.sequence) == stored.map(|(_, last)| last) {
            heads.remove(uid);
            change.remove.extend(entries);
        }
        Ok(())
    })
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
