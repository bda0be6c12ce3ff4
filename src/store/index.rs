//! The fold of every log, in memory.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use jiff::Timestamp;

use super::{
    ResourceId, StoreError,
    codec::{self, Entry},
};
use crate::lifecycle::{Fact, Lifecycle, Record};

/// A reader holds the lock for this many resources at a time, so that it never holds up a write.
const CHUNK: usize = 512;

#[derive(Clone)]
pub(super) struct Head {
    /// The number in its keys.
    pub log: u64,
    pub id: Arc<ResourceId>,
    pub lifecycle: Arc<Lifecycle>,
    /// The sequence number that retention has folded up to.
    pub trimmed: u64,
    /// When the oldest event after that happened.
    pub oldest: Option<Timestamp>,
    /// When a failure or a wait last ended, or a snapshot may have told of one.
    pub eased: Option<Timestamp>,
    /// The time of its last snapshot. Before it, events are missing.
    pub whole_since: Option<Timestamp>,
    /// The sequence number that the archive has up to.
    pub sent: u64,
    /// The state at that point, if it is at hand, so that sending need not read the whole log.
    #[cfg_attr(not(feature = "archive"), expect(dead_code, reason = "only the archiver reads it"))]
    pub at_sent: Option<Arc<Lifecycle>>,
}

impl Head {
    fn new(log: u64, id: ResourceId) -> Self {
        Self {
            log,
            id: Arc::new(id),
            lifecycle: Arc::default(),
            trimmed: 0,
            oldest: None,
            eased: None,
            whole_since: None,
            sent: 0,
            at_sent: None,
        }
    }

    fn apply(&mut self, record: &Record) -> Result<(), StoreError> {
        let before = self.lifecycle.trouble_marks();
        Arc::make_mut(&mut self.lifecycle).apply(record)?;
        if before != [None; 4] && before != self.lifecycle.trouble_marks() {
            self.eased = Some(record.at);
        } else if let Some(snapshot) = record.event.snapshot() {
            self.eased = self.eased.max(snapshot.recent.past.last().map(|episode| episode.ended));
        }
        if record.event.snapshot().is_some() {
            self.whole_since = self.whole_since.max(Some(record.at));
        }
        match record.event.0 {
            Fact::Trimmed { .. } => self.trimmed = record.sequence,
            _ => self.oldest = self.oldest.or(Some(record.at)),
        }
        Ok(())
    }

    pub fn len(&self) -> u64 {
        self.lifecycle.sequence - self.trimmed
    }
}

#[derive(Default)]
pub(super) struct Index {
    pub heads: BTreeMap<Box<str>, Head>,
    /// The highest number that a log has.
    last: u64,
}

/// Takes in what a scan finds, which comes in order of key.
#[derive(Default)]
pub(super) struct Loader(Vec<Head>);

impl Loader {
    pub fn load(&mut self, log: u64, sequence: u64, payload: &[u8]) -> Result<(), StoreError> {
        if sequence == 0 {
            self.0.push(Head::new(log, codec::header(payload)?));
            return Ok(());
        }
        let damaged = |what: &dyn ToString| StoreError::Damaged(format!("log {log}: {}", what.to_string()));
        let head = self.0.last_mut().filter(|head| head.log == log);
        let head = head.ok_or_else(|| damaged(&"its header is missing"))?;
        head.apply(&codec::record(sequence, payload)?).map_err(|error| damaged(&error))
    }

    pub fn finish(self) -> Index {
        let last = self.0.last().map_or(0, |head| head.log);
        Index { heads: self.0.into_iter().map(|head| (head.id.uid.as_str().into(), head)).collect(), last }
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

    /// Folds in all of `records` or none, and gives what is to be written.
    pub fn append(&mut self, id: &ResourceId, records: &[Record]) -> Result<(Vec<Entry>, Head), StoreError> {
        let (known, next) = (self.heads.get_mut(id.uid.as_str()), self.last.saturating_add(1));
        let (mut head, mut entries) = match &known {
            Some(head) => (Head::clone(head), Vec::new()),
            None => (Head::new(next, id.clone()), codec::header_entries(next, id)?),
        };
        for record in records {
            head.apply(record)?;
            entries.extend(codec::record_entries(head.log, record)?);
        }
        match known {
            Some(known) => *known = head.clone(),
            None => drop(self.heads.insert(id.uid.as_str().into(), head.clone())),
        }
        self.last = self.last.max(head.log);
        Ok((entries, head))
    }
}
