//! The fold of every log, in memory. None of it is stored: each open replays it from the database.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use jiff::Timestamp;

use super::{
    ResourceId, StoreError,
    codec::{self, Entry, HEADER_SEQUENCE, Position},
};
use crate::lifecycle::{Fact, Lifecycle, Record};

/// A reader keeps the lock for this many resources at a time, so that it never delays a write.
const CHUNK: usize = 512;

/// What one resource's log comes to.
#[derive(Clone)]
pub(super) struct Head {
    /// The log's number, with which its keys begin.
    pub number: u64,
    pub id: Arc<ResourceId>,
    pub lifecycle: Arc<Lifecycle>,
    /// The sequence number up to which retention has folded the records into one.
    pub trimmed_through: u64,
    /// When the oldest event after `trimmed_through` happened.
    pub oldest_event_at: Option<Timestamp>,
    /// When a failure or a wait last ended, or a snapshot may have told of one.
    pub trouble_ended_at: Option<Timestamp>,
    /// When the last event about an action happened.
    pub acted_at: Option<Timestamp>,
    /// The time of the log's last snapshot. Before it, events are missing.
    pub whole_since: Option<Timestamp>,
    /// The sequence number up to which the archive has the records.
    pub archived_through: u64,
    /// The state at `archived_through`, if it is at hand, so that sending need not read the whole log.
    #[cfg_attr(not(feature = "archive"), expect(dead_code, reason = "only the archiver reads it"))]
    pub archived_state: Option<Arc<Lifecycle>>,
}

impl Head {
    fn new(number: u64, id: ResourceId) -> Self {
        Self {
            number,
            id: Arc::new(id),
            lifecycle: Arc::default(),
            trimmed_through: 0,
            oldest_event_at: None,
            trouble_ended_at: None,
            acted_at: None,
            whole_since: None,
            archived_through: 0,
            archived_state: None,
        }
    }

    fn apply(&mut self, record: &Record) -> Result<(), StoreError> {
        let marks_before = self.lifecycle.trouble_marks();
        Arc::make_mut(&mut self.lifecycle).apply(record)?;

        let had_trouble = marks_before.iter().any(Option::is_some);
        if had_trouble && marks_before != self.lifecycle.trouble_marks() {
            self.trouble_ended_at = Some(record.at);
        } else if let Some(snapshot) = record.event.snapshot() {
            // The events of a snapshot's past episodes are not in the log.
            let last_ended = snapshot.recent.past.last().map(|episode| episode.ended);
            self.trouble_ended_at = self.trouble_ended_at.max(last_ended);
        }
        if record.event.action().is_some() {
            self.acted_at = self.acted_at.max(Some(record.at));
        }
        if record.event.snapshot().is_some() {
            self.whole_since = self.whole_since.max(Some(record.at));
        }
        match record.event.0 {
            Fact::Trimmed { .. } => self.trimmed_through = record.sequence,
            _ => self.oldest_event_at = self.oldest_event_at.or(Some(record.at)),
        }
        Ok(())
    }

    /// How many events the log has that retention has not folded.
    pub fn kept_events(&self) -> u64 {
        self.lifecycle.sequence - self.trimmed_through
    }

    /// How many of the kept events up to `sequence` the archive lacks.
    pub fn unarchived_up_to(&self, sequence: u64) -> u64 {
        sequence.saturating_sub(self.archived_through.max(self.trimmed_through))
    }
}

#[derive(Default)]
pub(super) struct Index {
    /// Each resource's head, by UID.
    pub heads: BTreeMap<Box<str>, Head>,
    /// The highest number that a log has been given.
    last_number: u64,
}

/// An append that the index has folded in, and that is yet to be written.
pub(super) struct Appended {
    pub entries: Vec<Entry>,
    /// The resource's head after it.
    pub head: Head,
}

/// Builds an index from what a scan finds. That comes in order of key: log by log, each with its header first.
#[derive(Default)]
pub(super) struct Loader(Vec<Head>);

impl Loader {
    pub fn load(&mut self, Position { log, sequence }: Position, payload: &[u8]) -> Result<(), StoreError> {
        if sequence == HEADER_SEQUENCE {
            self.0.push(Head::new(log, codec::header(payload)?));
            return Ok(());
        }
        let damaged = |what: &dyn ToString| StoreError::Damaged(format!("log {log}: {}", what.to_string()));
        let Some(head) = self.0.last_mut().filter(|head| head.number == log) else {
            return Err(damaged(&"its header is missing"));
        };
        // Each record was legal when it was appended, so one that is refused here shows damage.
        head.apply(&codec::record(sequence, payload)?).map_err(|error| damaged(&error))
    }

    pub fn finish(self) -> Index {
        let last_number = self.0.last().map_or(0, |head| head.number);
        let heads = self.0.into_iter().map(|head| (head.id.uid.as_str().into(), head)).collect();
        Index { heads, last_number }
    }
}

impl Index {
    /// The next few resources after the one with this UID.
    pub fn chunk(&self, after: Option<&str>) -> Vec<Head> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        self.heads
            .range::<str, _>((start, Bound::Unbounded))
            .take(CHUNK)
            .map(|(_, head)| head.clone())
            .collect()
    }

    /// Folds in all of `records` or none.
    pub fn append(&mut self, id: &ResourceId, records: &[Record]) -> Result<Appended, StoreError> {
        let known = self.heads.get_mut(id.uid.as_str());
        // The work is done on a clone, so that a record that is refused leaves the index as it was.
        let mut head = match &known {
            Some(head) => Head::clone(head),
            None => Head::new(self.last_number.saturating_add(1), id.clone()),
        };
        let mut entries = if known.is_some() { Vec::new() } else { codec::header_entries(head.number, id)? };
        for record in records {
            head.apply(record)?;
            entries.extend(codec::record_entries(head.number, record)?);
        }
        match known {
            Some(known) => *known = head.clone(),
            None => drop(self.heads.insert(id.uid.as_str().into(), head.clone())),
        }
        self.last_number = self.last_number.max(head.number);
        Ok(Appended { entries, head })
    }
}
