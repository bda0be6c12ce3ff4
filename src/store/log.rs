//! One sled database, used only in the ways that were measured to be safe.

use std::{
    fs::File,
    ops::{Bound, RangeInclusive},
    path::Path,
    time::{Duration, Instant},
};

use super::{
    StoreError,
    codec::{self, Entry, META_KEY, Meta, Totals},
    error::from_sled,
    index::{Index, Loader},
};
use crate::lifecycle::Record;

/// sled's default is 1 GiB, and no faster.
const CACHE: u64 = 16 << 20;
/// sled's own threads keep its file locked for a moment after it is dropped.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// Every record of a log, without its header.
pub(super) const WHOLE: RangeInclusive<u64> = 1..=u64::MAX;

pub(super) struct Log {
    db: sled::Db,
    /// sled's data file. None for a scratch log, which is never synced.
    file: Option<File>,
}

/// What one commit does.
#[derive(Default)]
pub(super) struct Change {
    pub remove: Vec<Entry>,
    pub insert: Vec<Entry>,
}

impl Change {
    pub fn meta_after(&self, before: &Meta) -> Meta {
        let mut meta = Meta { commits: before.commits + 1, ..before.clone() };
        self.remove.iter().for_each(|(key, value)| meta.totals.remove(key, value));
        self.insert.iter().for_each(|(key, value)| meta.totals.add(key, value));
        meta
    }
}

fn config() -> sled::Config {
    sled::Config::new().cache_capacity(CACHE).flush_every_ms(None)
}

impl Log {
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

    pub fn size(&self) -> u64 {
        self.file.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |meta| meta.len())
    }

    pub fn meta(&self) -> Result<Option<Meta>, StoreError> {
        let value = self.db.get(META_KEY).map_err(from_sled)?;
        value.map(|value| codec::decode(codec::unseal(META_KEY, &value)?)).transpose()
    }

    /// Atomic, and harmless to repeat.
    pub fn write(&self, change: &Change, meta: &Meta) -> Result<(), StoreError> {
        let mut batch = sled::Batch::default();
        change.remove.iter().for_each(|(key, _)| batch.remove(key.as_slice()));
        change.insert.iter().for_each(|(key, value)| batch.insert(key.as_slice(), value.as_slice()));
        batch.insert(META_KEY, codec::seal(META_KEY, &codec::encode(meta)?));
        self.db.apply_batch(batch).map_err(from_sled)
    }

    /// sled's `flush` only calls `sync_file_range`, which a power cut can undo.
    pub fn sync(&self) -> Result<(), StoreError> {
        if let Some(file) = &self.file {
            self.db.flush().map_err(from_sled)?;
            file.sync_data()?;
        }
        Ok(())
    }

    /// For filling a new log, which nobody reads before it is whole.
    pub fn fill(&self, entries: Vec<Entry>, totals: &mut Totals) -> Result<(), StoreError> {
        entries.into_iter().try_for_each(|(key, value)| {
            totals.add(&key, &value);
            self.db.insert(key, value).map(drop).map_err(from_sled)
        })
    }

    /// The opposite of [`Self::fill`].
    pub fn erase(&self, entries: Vec<Entry>, totals: &mut Totals) -> Result<(), StoreError> {
        entries.into_iter().try_for_each(|(key, value)| {
            totals.remove(&key, &value);
            self.db.remove(key).map(drop).map_err(from_sled)
        })
    }

    fn range_after(&self, key: &[u8]) -> sled::Iter {
        self.db.range::<&[u8], _>((Bound::Excluded(key), Bound::Unbounded))
    }

    /// The next keys and values, as they are stored.
    pub fn after(&self, key: &[u8], count: usize) -> Result<Vec<Entry>, StoreError> {
        self.range_after(key).take(count).map(owned).collect()
    }

    /// One resource's keys and values, as they are stored.
    pub fn entries(&self, log: u64) -> Result<Vec<Entry>, StoreError> {
        self.db.scan_prefix(log.to_be_bytes()).map(owned).collect()
    }

    /// Those with these sequence numbers.
    pub fn records(&self, log: u64, sequences: RangeInclusive<u64>) -> Result<Vec<Record>, StoreError> {
        let mut records = Vec::new();
        let keys = codec::key(log, *sequences.start(), 0)..=codec::key(log, *sequences.end(), u8::MAX);
        join(self.db.range(keys), |_, sequence, payload| {
            records.push(codec::record(sequence, payload)?);
            Ok(())
        })?;
        Ok(records)
    }

    /// Visits every header and record, and checks that together they are all that was written.
    pub fn each(
        &self,
        visit: impl FnMut(u64, u64, &[u8]) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let found = join(self.range_after(META_KEY), visit)?;
        found.check(self.meta()?.map(|meta| meta.totals).unwrap_or_default())
    }

    /// Replays every log.
    pub fn scan(&self) -> Result<Index, StoreError> {
        let mut loader = Loader::default();
        self.each(|log, sequence, payload| loader.load(log, sequence, payload))?;
        Ok(loader.finish())
    }
}

fn owned(entry: sled::Result<(sled::IVec, sled::IVec)>) -> Result<Entry, StoreError> {
    entry.map(|(key, value)| (key.to_vec(), value.to_vec())).map_err(from_sled)
}

/// Puts split records together again.
fn join(
    entries: sled::Iter,
    mut visit: impl FnMut(u64, u64, &[u8]) -> Result<(), StoreError>,
) -> Result<Totals, StoreError> {
    let mut totals = Totals::default();
    let (mut first, mut payload): (Option<sled::IVec>, _) = (None, Vec::new());
    let mut emit = |key: &[u8], payload: &[u8]| {
        let (log, sequence) = codec::split_key(key)?;
        visit(log, sequence, payload)
    };
    for entry in entries {
        let (key, value) = entry.map_err(from_sled)?;
        totals.add(&key, &value);
        let part = codec::unseal(&key, &value)?;
        if key.last() == Some(&0)
            && let Some(previous) = first.replace(key)
        {
            emit(&previous, &payload)?;
            payload.clear();
        }
        payload.extend_from_slice(part);
    }
    first.map_or(Ok(()), |key| emit(&key, &payload))?;
    Ok(totals)
}
