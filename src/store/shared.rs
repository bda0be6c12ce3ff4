//! What appenders, readers and the writer share: the index, the queue and the log.

use std::{collections::BTreeSet, mem, sync::Arc, thread, time::Duration};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex, RwLock};
use tokio::sync::watch;

use super::{
    ResourceId, Retention, StoreError,
    codec::{Entry, Meta},
    error::contained,
    folder::{Counter, Folder},
    index::Index,
    log::{Change, Log},
    migrate,
};
use crate::lifecycle::Record;

const RETRY: Duration = Duration::from_secs(1);
/// A log smaller than this is not worth compacting.
const MIN_COMPACTION: u64 = 16 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    pub(super) durable: u64,
    pub outage: Option<String>,
}

/// What appends change. The index is ahead of the disk by what is queued.
#[derive(Default)]
pub(super) struct State {
    pub index: Index,
    pub retention: Retention,
    pub ticket: u64,
    /// How many logs are closed, perhaps counting some that were opened again.
    pub closed: usize,
    queue: Vec<Entry>,
    too_long: BTreeSet<String>,
    sweep: Option<Timestamp>,
    closing: bool,
}

/// All that was queued up to a ticket.
pub(super) struct Work {
    pub insert: Vec<Entry>,
    pub ticket: u64,
    pub too_long: BTreeSet<String>,
    pub sweep: Option<Timestamp>,
}

/// What only the writer touches.
pub(super) struct Disk {
    meta: Meta,
    folder: Option<Folder>,
    /// The size after the last compaction, or the last try at one.
    compacted: u64,
}

impl Disk {
    pub fn new(meta: Meta, folder: Option<Folder>) -> Self {
        Self { meta, folder, compacted: 0 }
    }
}

pub(super) struct Shared {
    pub id: String,
    pub damage: Option<String>,
    pub state: Mutex<State>,
    pub progress: watch::Sender<Progress>,
    /// None after a write error, since sled's reads then show the failed batch.
    log: RwLock<Option<Log>>,
    disk: Mutex<Disk>,
    work: Condvar,
}

impl Shared {
    pub fn new(log: Log, index: Index, disk: Disk, damage: Option<String>) -> Arc<Self> {
        Arc::new(Self {
            id: disk.meta.id.clone(),
            damage,
            state: Mutex::new(State { index, ..State::default() }),
            progress: watch::Sender::default(),
            log: RwLock::new(Some(log)),
            disk: Mutex::new(disk),
            work: Condvar::new(),
        })
    }

    pub fn enqueue(&self, id: &ResourceId, records: &[Record]) -> Result<(), StoreError> {
        let Some(last) = records.last() else { return Ok(()) };
        let mut state = self.state.lock();
        let (entries, head) = state.index.append(id, records)?;
        state.queue.extend(entries);
        state.ticket += 1;
        if head.len() > state.retention.max_events {
            state.too_long.insert(id.uid.clone());
        }
        state.closed += usize::from(head.lifecycle.closed.is_some());
        // With slack, so that each sweep drops many.
        if state.closed > state.retention.max_deleted.saturating_add(state.retention.max_deleted / 8) {
            state.sweep = Some(last.at);
        }
        Ok(())
    }

    pub fn request_sweep(&self, now: Timestamp) {
        let mut state = self.state.lock();
        state.sweep = Some(now);
        state.ticket += 1;
    }

    pub fn read<T>(&self, read: impl FnOnce(&Log) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let outage = || self.progress.borrow().outage.clone().unwrap_or_else(|| "it is closed".into());
        let log = self.log.read();
        let log = log.as_ref().ok_or_else(|| StoreError::Unavailable(outage()))?;
        contained(|| read(log))
    }

    /// The number of a resource's log.
    pub fn number(&self, uid: &str) -> Option<u64> {
        self.state.lock().index.heads.get(uid).map(|head| head.log)
    }

    pub fn size_on_disk(&self) -> u64 {
        self.log.read().as_ref().map_or(0, Log::size)
    }

    pub fn take_work(&self) -> Work {
        let mut state = self.state.lock();
        let (insert, too_long) = (mem::take(&mut state.queue), mem::take(&mut state.too_long));
        Work { insert, ticket: state.ticket, too_long, sweep: state.sweep.take() }
    }

    /// Keeps trying until the change is on disk. It gives up only when the store closes.
    pub fn commit(&self, change: &Change) -> Result<(), StoreError> {
        if change.insert.is_empty() && change.remove.is_empty() {
            return Ok(());
        }
        let mut disk = self.disk.lock();
        let meta = change.meta_after(&disk.meta);
        while let Err(error) = contained(|| self.try_commit(&mut disk, change, &meta)) {
            if self.progress.borrow().outage.is_none() {
                tracing::error!(%error, "cannot write to the store: no attempt starts until it can");
            }
            self.progress.send_modify(|progress| progress.outage = Some(error.to_string()));
            let broken = self.log.write().take();
            contained(|| Ok(broken.map(drop))).ok();
            if self.state.lock().closing {
                return Err(error);
            }
            thread::sleep(RETRY);
        }
        disk.meta = meta;
        if self.progress.send_if_modified(|progress| progress.outage.take().is_some()) {
            tracing::info!("the store can be written again");
        }
        Ok(())
    }

    fn try_commit(&self, disk: &mut Disk, change: &Change, meta: &Meta) -> Result<(), StoreError> {
        let is_closed = self.log.read().is_none();
        if is_closed && let Some(folder) = &disk.folder {
            folder.finish_swap()?;
            let log = Log::open(&folder.log())?;
            if log.meta()?.is_none_or(|found| found.commits < disk.meta.commits) {
                return Err(StoreError::Damaged("it lost commits: restart the operator".into()));
            }
            // Reads stay stopped until the change is known to be on disk.
            log.write(change, meta)?;
            log.sync()?;
            *self.log.write() = Some(log);
        } else if change.remove.is_empty() {
            self.read(|log| log.write(change, meta).and_then(|()| log.sync()))?;
        } else {
            // sled's iterators are no snapshots, so a reader must not be part-way through.
            self.log.write().as_ref().map(|log| log.write(change, meta)).transpose()?;
            self.read(Log::sync)?;
        }
        let counter = Counter { commits: meta.commits, size: self.size_on_disk() };
        disk.folder.as_mut().map_or(Ok(()), |folder| folder.write_counter(counter))
    }

    /// sled reuses space poorly. Waiting for the size to double bounds the cost of copying.
    pub fn compact_if_wasteful(&self) -> Result<(), StoreError> {
        let limit = {
            let disk = self.disk.lock();
            MIN_COMPACTION.max(4 * disk.meta.totals.bytes).max(2 * disk.compacted)
        };
        if self.size_on_disk() > limit { self.compact(|_, _| {}) } else { Ok(()) }
    }

    pub fn compact(&self, mut progress: impl FnMut(u64, u64)) -> Result<(), StoreError> {
        let disk = &mut *self.disk.lock();
        let Some(folder) = &mut disk.folder else { return Ok(()) };
        disk.compacted = self.size_on_disk();
        let (mut done, total) = (0, self.state.lock().index.heads.len() as u64);
        let unchanged = |sequence, payload: &[u8]| {
            done += u64::from(sequence == 0);
            progress(done, total);
            Ok(payload.to_vec())
        };
        self.read(|log| migrate::copy(folder, log, &disk.meta, unchanged))?;
        let mut log = self.log.write();
        *log = None;
        folder.swap()?;
        disk.compacted = log.insert(Log::open(&folder.log())?).size();
        folder.write_counter(Counter { commits: disk.meta.commits, size: disk.compacted })
    }

    /// Blocks until something is queued, and gives false once the store closes with nothing queued.
    pub fn wait_for_work(&self) -> bool {
        let mut state = self.state.lock();
        while state.ticket == self.progress.borrow().durable {
            if state.closing {
                return false;
            }
            self.work.wait(&mut state);
        }
        true
    }

    pub fn announce_work(&self) {
        self.work.notify_one();
    }

    pub fn begin_closing(&self) {
        self.state.lock().closing = true;
        self.announce_work();
    }

    /// Lets go of sled's file and of the folder's lock.
    pub fn close(&self) {
        *self.log.write() = None;
        self.disk.lock().folder = None;
    }
}
