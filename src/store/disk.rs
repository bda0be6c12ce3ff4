//! What only the writer touches: the meta record, the folder, and any compaction that is under way.
//!
//! The order of one commit is in [`Disk::write`]: the batch, the sync, and then the counter.

use std::{
    path::PathBuf,
    thread::{self, JoinHandle},
};

use parking_lot::RwLock;

use super::{
    StoreError,
    codec::Meta,
    compaction::Compaction,
    database::{Change, Database},
    error::catch_panic,
    folder::{self, Counter, Folder},
};

/// A database of fewer bytes than this is not worth compacting.
///
/// With as many deleted logs as are kept by default, sled's own reuse of space mostly stays below this. A compaction
/// there would save little disk, and cost memory: a second sled takes about 10 MiB, which the allocator may then keep.
const MIN_COMPACTION_SIZE: u64 = 24 << 20;

/// Where readers and the writer find the database.
///
/// It is empty once the store has closed, and after a write error, since sled's reads would then show the
/// failed batch.
pub(super) type Slot = RwLock<Option<Database>>;

pub(super) struct Disk {
    /// The meta record of the last commit that succeeded.
    pub meta: Meta,
    /// None for a copy, a scratch store, and a store that has closed.
    folder: Option<Folder>,
    /// The database's size after the last compaction, or before the last one that did not finish.
    compacted_size: u64,
    compaction: Option<Compaction>,
    /// The thread that closes and deletes the database that the last compaction replaced, which can take a second.
    remover: Option<JoinHandle<()>>,
}

/// The size of the database's file, or 0 while the slot is empty.
pub(super) fn size(slot: &Slot) -> u64 {
    slot.read().as_ref().map_or(0, Database::size)
}

fn opened(database: &Option<Database>) -> Result<&Database, StoreError> {
    database.as_ref().ok_or_else(|| StoreError::Unavailable("it is closed".into()))
}

impl Disk {
    pub fn new(meta: Meta, folder: Option<Folder>) -> Self {
        Self { meta, folder, compacted_size: 0, compaction: None, remover: None }
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.path.clone())
    }

    /// Makes `change` durable. If the slot is empty, it opens the database again.
    pub fn commit(&mut self, slot: &Slot, change: &Change) -> Result<(), StoreError> {
        let meta = change.meta_after(&self.meta);
        catch_panic(|| self.write(slot, change, &meta))?;
        // Not before: a failed commit may have landed, so its retry must write the very same batch.
        self.meta = meta;
        // The change is durable, so a failure to repeat it costs only the compaction.
        if let Some(compaction) = &mut self.compaction
            && let Err(error) = catch_panic(|| compaction.mirror(change))
        {
            tracing::warn!(%error, "could not compact the store");
            self.give_up_compaction();
        }
        Ok(())
    }

    fn write(&mut self, slot: &Slot, change: &Change, meta: &Meta) -> Result<(), StoreError> {
        let is_closed = slot.read().is_none();
        if is_closed && let Some(folder) = &self.folder {
            let database = self.reopen(folder)?;
            database.write(change, meta)?;
            database.sync()?;
            // Reads stay stopped until the change is known to be on disk.
            *slot.write() = Some(database);
        } else {
            if change.remove.is_empty() {
                opened(&slot.read())?.write(change, meta)?;
            } else {
                // sled's iterators are no snapshots, so the write lock keeps readers out of a removal.
                opened(&slot.write())?.write(change, meta)?;
            }
            opened(&slot.read())?.sync()?;
        }
        // The counter comes after the sync. If it were ever ahead, the next open would take that for damage.
        let counter = Counter { commits: meta.commits, size: size(slot) };
        if let Some(folder) = &mut self.folder {
            folder.write_counter(counter)?;
        }
        Ok(())
    }

    /// Opens the database after an error has closed it.
    fn reopen(&self, folder: &Folder) -> Result<Database, StoreError> {
        // The error may have come between the renames of a compaction.
        folder.finish_swap()?;
        let database = Database::open(&folder.database())?;
        // The index has every commit folded in, so writing on after a lost one would leave a gap.
        if database.meta()?.is_none_or(|found| found.commits < self.meta.commits) {
            return Err(StoreError::Damaged("it lost commits: restart the operator".into()));
        }
        Ok(database)
    }

    /// Whether a compaction is under way, or the file has grown enough for one. sled reuses space poorly.
    pub fn wants_compaction(&self, slot: &Slot) -> bool {
        let mostly_waste = 4 * self.meta.totals.bytes;
        // Waiting for the size to double bounds the cost of copying.
        let doubled = 2 * self.compacted_size;
        self.compaction.is_some() || size(slot) > MIN_COMPACTION_SIZE.max(mostly_waste).max(doubled)
    }

    /// Begins a compaction, or copies `count` more entries.
    ///
    /// Gives how many resources are done, or None once the compaction is over.
    pub fn compact(&mut self, slot: &Slot, count: usize) -> Result<Option<u64>, StoreError> {
        catch_panic(|| self.compaction_step(slot, count)).inspect_err(|_| self.give_up_compaction())
    }

    fn compaction_step(&mut self, slot: &Slot, count: usize) -> Result<Option<u64>, StoreError> {
        let Some(folder) = &mut self.folder else { return Ok(None) };
        let Some(mut compaction) = self.compaction.take() else {
            // Should this one fail, the next waits for the size to double.
            self.compacted_size = size(slot);
            // The swap will need the name of the folder that the last remover is deleting.
            join(&mut self.remover);
            let compaction = self.compaction.insert(Compaction::begin(folder)?);
            return Ok(Some(compaction.resources_done));
        };
        let is_whole = compaction.step(opened(&slot.read())?, &self.meta, count)?;
        if !is_whole {
            return Ok(Some(self.compaction.insert(compaction).resources_done));
        }

        let mut current = slot.write();
        // If a rename fails the slot stays empty, so the next commit opens whichever database won.
        let old = current.take();
        let old_path = folder.exchange()?;
        // sled goes by its open file, so the new database need not be opened again under its new name.
        self.compacted_size = current.insert(compaction.into_database()).size();
        drop(current);

        let remove = move || {
            drop(old);
            folder::remove_gently(&old_path).ok();
        };
        self.remover = Some(thread::Builder::new().name("rearm-remove".into()).spawn(remove)?);
        // The next open would suspect a file that is smaller than the counter says.
        folder.write_counter(Counter { commits: self.meta.commits, size: self.compacted_size })?;
        Ok(None)
    }

    /// Drops any compaction, and waits until its files and those that the last one replaced are gone.
    pub fn give_up_compaction(&mut self) {
        catch_panic(|| Ok(self.compaction.take().map(drop))).ok();
        join(&mut self.remover);
        if let Some(folder) = &self.folder {
            // What this leaves behind goes with the next compaction or open.
            folder.discard_swap().ok();
        }
    }

    /// Releases the folder's lock.
    pub fn close(&mut self) {
        self.give_up_compaction();
        self.folder = None;
    }
}

fn join(thread: &mut Option<JoinHandle<()>>) {
    if let Some(thread) = thread.take() {
        thread.join().ok();
    }
}
