//! The sled database that contains every resource's log, used only in the ways that were measured to be safe.
//!
//! "How sled is used" in `docs/architecture.md` lists what was found.

use std::{
    fs::File,
    ops::{Bound, RangeInclusive},
    path::Path,
    time::{Duration, Instant},
};

use super::{
    StoreError,
    codec::{self, Entry, META_KEY, Meta, Position, Totals},
    error::from_sled,
    index::{Index, Loader},
};
use crate::lifecycle::Record;

/// sled's default is 1 GiB, and no faster. It takes several times this much, and the system caches the file too.
const CACHE_BYTES: u64 = 2 << 20;
/// sled's own threads keep its file locked for a moment after it is dropped.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// The sequence numbers of every record of a log, which leaves out its header.
pub(super) const ALL_RECORDS: RangeInclusive<u64> = 1..=u64::MAX;

pub(super) struct Database {
    db: sled::Db,
    /// sled's data file. None for a scratch database, which is never synced.
    file: Option<File>,
}

/// What one commit does. Removals come first, so a key that is in both lists is replaced.
#[derive(Default)]
pub(super) struct Change {
    /// The entries to remove, with their values, which are needed to keep the totals.
    pub remove: Vec<Entry>,
    pub insert: Vec<Entry>,
}

impl Change {
    pub fn is_empty(&self) -> bool {
        self.remove.is_empty() && self.insert.is_empty()
    }

    /// The meta record that is to be written with this change.
    pub fn meta_after(&self, before: &Meta) -> Meta {
        let mut meta = Meta { commits: before.commits + 1, ..before.clone() };
        for (key, value) in &self.remove {
            meta.totals.remove(key, value);
        }
        for (key, value) in &self.insert {
            meta.totals.add(key, value);
        }
        meta
    }
}

fn config() -> sled::Config {
    // No timed flush is needed, since each commit calls `Database::sync`.
    sled::Config::new().cache_capacity(CACHE_BYTES).flush_every_ms(None)
}

impl Database {
    /// Opens the database at `path`, or makes an empty one.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let started = Instant::now();
        let db = loop {
            match config().path(path).open() {
                Err(sled::Error::Io(error)) if error.to_string().contains("could not acquire lock") => {
                    if started.elapsed() > LOCK_WAIT {
                        return Err(StoreError::Locked(path.into()));
                    }
                    std::thread::sleep(Duration::from_millis(5));
                }
                opened => break opened.map_err(from_sled)?,
            }
        };
        // sled syncs neither its `conf` nor the folder.
        for file in [&path.join("conf"), path] {
            File::open(file)?.sync_all()?;
        }
        Ok(Self { db, file: Some(File::open(path.join("db"))?) })
    }

    #[cfg(any(test, feature = "testing"))]
    pub fn scratch() -> Result<Self, StoreError> {
        Ok(Self { db: config().temporary(true).open().map_err(from_sled)?, file: None })
    }

    /// The length of the data file, or 0 where that is not known.
    pub fn size(&self) -> u64 {
        let Some(file) = &self.file else { return 0 };
        file.metadata().map_or(0, |metadata| metadata.len())
    }

    /// The meta record. None before the first commit.
    pub fn meta(&self) -> Result<Option<Meta>, StoreError> {
        let Some(value) = self.db.get(META_KEY).map_err(from_sled)? else { return Ok(None) };
        codec::decode(codec::unseal(META_KEY, &value)?).map(Some)
    }

    /// Writes a change and its meta record as one batch, of which a crash keeps all or nothing.
    ///
    /// It is harmless to repeat, and it is not durable before [`Self::sync`].
    pub fn write(&self, change: &Change, meta: &Meta) -> Result<(), StoreError> {
        let mut batch = sled::Batch::default();
        for (key, _) in &change.remove {
            batch.remove(key.as_slice());
        }
        for (key, value) in &change.insert {
            batch.insert(key.as_slice(), value.as_slice());
        }
        batch.insert(META_KEY, codec::seal(META_KEY, &codec::encode(meta)?));
        self.db.apply_batch(batch).map_err(from_sled)
    }

    /// Makes all that was written durable.
    pub fn sync(&self) -> Result<(), StoreError> {
        if let Some(file) = &self.file {
            self.db.flush().map_err(from_sled)?;
            // sled's `flush` only calls `sync_file_range`, which a power cut can undo.
            file.sync_data()?;
        }
        Ok(())
    }

    /// Inserts entries one by one, and adds them to `totals`.
    ///
    /// It is not atomic, so it is only for a new database, which nobody reads before it is whole.
    pub fn fill(&self, entries: Vec<Entry>, totals: &mut Totals) -> Result<(), StoreError> {
        for (key, value) in entries {
            totals.add(&key, &value);
            self.db.insert(key, value).map_err(from_sled)?;
        }
        Ok(())
    }

    /// The opposite of [`Self::fill`].
    pub fn erase(&self, entries: Vec<Entry>, totals: &mut Totals) -> Result<(), StoreError> {
        for (key, value) in entries {
            totals.remove(&key, &value);
            self.db.remove(key).map_err(from_sled)?;
        }
        Ok(())
    }

    fn range_after(&self, key: &[u8]) -> sled::Iter {
        self.db.range::<&[u8], _>((Bound::Excluded(key), Bound::Unbounded))
    }

    /// The next `count` entries after `key`, as they are stored.
    pub fn entries_after(&self, key: &[u8], count: usize) -> Result<Vec<Entry>, StoreError> {
        self.range_after(key).take(count).map(to_entry).collect()
    }

    /// The entries of the log with this number, its header too, as they are stored.
    pub fn entries(&self, log: u64) -> Result<Vec<Entry>, StoreError> {
        self.db.scan_prefix(log.to_be_bytes()).map(to_entry).collect()
    }

    /// The records of one log that have these sequence numbers.
    pub fn records(&self, log: u64, sequences: RangeInclusive<u64>) -> Result<Vec<Record>, StoreError> {
        let first = codec::key(log, *sequences.start(), 0);
        let last = codec::key(log, *sequences.end(), u8::MAX);
        let mut records = Vec::new();
        join_parts(self.db.range(first..=last), |position, payload| {
            records.push(codec::record(position.sequence, payload)?);
            Ok(())
        })?;
        Ok(records)
    }

    /// Visits the payload of every header and record, and checks that together they are all that was written.
    pub fn each(
        &self,
        visit: impl FnMut(Position, &[u8]) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let found = join_parts(self.range_after(META_KEY), visit)?;
        let written = self.meta()?.map(|meta| meta.totals).unwrap_or_default();
        found.check(written)
    }

    /// Replays every log into an index.
    pub fn scan(&self) -> Result<Index, StoreError> {
        let mut loader = Loader::default();
        self.each(|position, payload| loader.load(position, payload))?;
        Ok(loader.finish())
    }
}

fn to_entry(entry: sled::Result<(sled::IVec, sled::IVec)>) -> Result<Entry, StoreError> {
    entry.map(|(key, value)| (key.to_vec(), value.to_vec())).map_err(from_sled)
}

/// Checks each entry, puts together the payloads that [`codec::split`] cut into parts, and visits each.
/// Gives the totals of the entries.
fn join_parts(
    entries: sled::Iter,
    mut visit: impl FnMut(Position, &[u8]) -> Result<(), StoreError>,
) -> Result<Totals, StoreError> {
    let mut totals = Totals::default();
    let mut payload = Vec::new();
    // The key of the first part of `payload`.
    let mut payload_key: Option<sled::IVec> = None;
    for entry in entries {
        let (key, value) = entry.map_err(from_sled)?;
        totals.add(&key, &value);
        let part = codec::unseal(&key, &value)?;
        // No part says that it is the last, so a payload is known to be whole only when the next begins.
        let is_first_part = key.last() == Some(&0);
        if is_first_part && let Some(previous) = payload_key.replace(key) {
            visit(codec::position(&previous)?, &payload)?;
            payload.clear();
        }
        payload.extend_from_slice(part);
    }
    if let Some(key) = payload_key {
        visit(codec::position(&key)?, &payload)?;
    }
    Ok(totals)
}
