//! What only the writer touches: the totals, the folder, and any compaction that is under way.

use std::thread::{self, JoinHandle};

use parking_lot::RwLock;

use super::{
    StoreError,
    codec::Meta,
    compaction::Compaction,
    error::contained,
    folder::{self, Counter, Folder},
    log::{Change, Log},
};

/// A log smaller than this is not worth compacting.
const MIN_COMPACTION: u64 = 16 << 20;

/// None after a write error, since sled's reads then show the failed batch.
pub(super) type Slot = RwLock<Option<Log>>;

pub(super) struct Disk {
    pub meta: Meta,
    folder: Option<Folder>,
    /// The size after the last compaction, or the last try at one.
    compacted: u64,
    compaction: Option<Compaction>,
    /// Closes and deletes the log that the last compaction replaced, which can take a second.
    remover: Option<JoinHandle<()>>,
}

pub(super) fn size(slot: &Slot) -> u64 {
    slot.read().as_ref().map_or(0, Log::size)
}

impl Disk {
    pub fn new(meta: Meta, folder: Option<Folder>) -> Self {
        Self { meta, folder, compacted: 0, compaction: None, remover: None }
    }

    pub fn path(&self) -> Option<std::path::PathBuf> {
        self.folder.as_ref().map(|folder| folder.path.clone())
    }

    /// If the slot is empty, it opens the log again.
    pub fn commit(&mut self, slot: &Slot, change: &Change) -> Result<(), StoreError> {
        let meta = change.meta_after(&self.meta);
        contained(|| self.write(slot, change, &meta))?;
        self.meta = meta;
        if let Some(Err(error)) = self.compaction.as_mut().map(|copy| contained(|| copy.mirror(change))) {
            tracing::warn!(%error, "could not compact the store");
            self.give_up_compaction();
        }
        Ok(())
    }

    fn write(&mut self, slot: &Slot, change: &Change, meta: &Meta) -> Result<(), StoreError> {
        let is_closed = slot.read().is_none();
        if is_closed && let Some(folder) = &self.folder {
            folder.finish_swap()?;
            let log = Log::open(&folder.log())?;
            if log.meta()?.is_none_or(|found| found.commits < self.meta.commits) {
                return Err(StoreError::Damaged("it lost commits: restart the operator".into()));
            }
            // Reads stay stopped until the change is known to be on disk.
            log.write(change, meta)?;
            log.sync()?;
            *slot.write() = Some(log);
        } else {
            let write = |log: &Option<Log>| log.as_ref().ok_or_else(closed)?.write(change, meta);
            // sled's iterators are no snapshots, so a reader must not be part-way through a removal.
            if change.remove.is_empty() { write(&slot.read()) } else { write(&slot.write()) }?;
            slot.read().as_ref().ok_or_else(closed)?.sync()?;
        }
        let counter = Counter { commits: meta.commits, size: size(slot) };
        self.folder.as_mut().map_or(Ok(()), |folder| folder.write_counter(counter))
    }

    /// sled reuses space poorly. Waiting for the size to double bounds the cost of copying.
    pub fn wants_compaction(&self, slot: &Slot) -> bool {
        let limit = MIN_COMPACTION.max(4 * self.meta.totals.bytes).max(2 * self.compacted);
        self.compaction.is_some() || size(slot) > limit
    }

    /// Begins a compaction, or copies `count` more entries. Until the end, it gives how many
    /// resources are done.
    pub fn compact(&mut self, slot: &Slot, count: usize) -> Result<Option<u64>, StoreError> {
        contained(|| self.step(slot, count)).inspect_err(|_| self.give_up_compaction())
    }

    fn step(&mut self, slot: &Slot, count: usize) -> Result<Option<u64>, StoreError> {
        let Some(folder) = &mut self.folder else { return Ok(None) };
        let Some(mut copy) = self.compaction.take() else {
            self.compacted = size(slot);
            self.remover.take().map(JoinHandle::join);
            return Ok(Some(self.compaction.insert(Compaction::begin(folder)?).done));
        };
        if !copy.step(slot.read().as_ref().ok_or_else(closed)?, &self.meta, count)? {
            return Ok(Some(self.compaction.insert(copy).done));
        }
        // sled goes by its open file, so the new log need not be opened again under its new name.
        let (old, path) = {
            let mut log = slot.write();
            let (old, path) = (log.take(), folder.exchange()?);
            self.compacted = log.insert(copy.into_log()).size();
            (old, path)
        };
        let remove = move || {
            drop(old);
            folder::remove_gently(&path).ok();
        };
        self.remover = Some(thread::Builder::new().name("rearm-remove".into()).spawn(remove)?);
        folder.write_counter(Counter { commits: self.meta.commits, size: self.compacted }).map(|()| None)
    }

    /// Gives its space back, and waits for the last one's.
    pub fn give_up_compaction(&mut self) {
        contained(|| Ok(self.compaction.take().map(drop))).ok();
        self.remover.take().map(JoinHandle::join);
        self.folder.as_ref().map(Folder::discard_swap);
    }

    /// Lets go of the folder's lock.
    pub fn close(&mut self) {
        self.give_up_compaction();
        self.folder = None;
    }
}

fn closed() -> StoreError {
    StoreError::Unavailable("it is closed".into())
}
