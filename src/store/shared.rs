//! What appenders, readers and the writer share: the index, the queue and the log.

use std::{collections::BTreeSet, mem, path::PathBuf, sync::Arc, thread, time::Duration};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex, RwLock};
use tokio::sync::watch;

use super::{
    ResourceId, Retention, StoreError,
    codec::Entry,
    disk::{self, Disk, Slot},
    error::contained,
    index::{Head, Index},
    log::{Change, Log},
};
use crate::lifecycle::Record;

const RETRY: Duration = Duration::from_secs(1);
/// How many entries a step copies while nobody appends.
const OFFLINE_STEP: usize = 16_384;

#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    pub(super) durable: u64,
    /// Each sweep that was asked for up to this ticket has ended.
    pub(super) swept: u64,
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
    pub closing: bool,
    /// An archive follows the store, so retention waits for it.
    pub is_archived: bool,
    /// How many events retention has dropped all the same, that the archive has not been told of.
    pub lost: u64,
}

/// All that was queued up to a ticket.
pub(super) struct Work {
    pub insert: Vec<Entry>,
    pub ticket: u64,
    pub too_long: BTreeSet<String>,
    pub sweep: Option<Timestamp>,
}

pub(super) struct Shared {
    pub id: String,
    /// None for a copy.
    #[cfg_attr(not(feature = "archive"), expect(dead_code, reason = "only the archiver reads it"))]
    pub folder: Option<PathBuf>,
    pub damage: Option<String>,
    pub state: Mutex<State>,
    pub progress: watch::Sender<Progress>,
    log: Slot,
    disk: Mutex<Disk>,
    work: Condvar,
}

impl Shared {
    pub fn new(log: Log, index: Index, disk: Disk, damage: Option<String>) -> Arc<Self> {
        Arc::new(Self {
            id: disk.meta.id.clone(),
            folder: disk.path(),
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

    pub fn request_sweep(&self, now: Timestamp) -> u64 {
        let mut state = self.state.lock();
        state.sweep = Some(now);
        state.ticket += 1;
        state.ticket
    }

    pub fn read<T>(&self, read: impl FnOnce(&Log) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let outage = || self.progress.borrow().outage.clone().unwrap_or_else(|| "it is closed".into());
        let log = self.log.read();
        let log = log.as_ref().ok_or_else(|| StoreError::Unavailable(outage()))?;
        contained(|| read(log))
    }

    /// In order of UID.
    pub fn heads(self: &Arc<Self>) -> impl Iterator<Item = Head> + use<> {
        let (shared, first) = (self.clone(), self.state.lock().index.chunk(None));
        let next =
            move |chunk: &Vec<Head>| Some(shared.state.lock().index.chunk(Some(&chunk.last()?.id.uid)));
        std::iter::successors(Some(first), next).flatten()
    }

    /// Whether retention leaves alone what the archive lacks.
    pub fn waits_for_archive(&self) -> bool {
        let (size, state) = (self.size_on_disk(), self.state.lock());
        state.is_archived && size < state.retention.max_unarchived
    }

    /// The number of a resource's log.
    pub fn number(&self, uid: &str) -> Option<u64> {
        self.state.lock().index.heads.get(uid).map(|head| head.log)
    }

    pub fn size_on_disk(&self) -> u64 {
        disk::size(&self.log)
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
        while let Err(error) = disk.commit(&self.log, change) {
            if self.progress.borrow().outage.is_none() {
                tracing::error!(%error, "cannot write to the store: no attempt starts until it can");
            }
            self.progress.send_modify(|progress| progress.outage = Some(error.to_string()));
            let broken = self.log.write().take();
            contained(|| Ok(broken.map(drop))).ok();
            disk.give_up_compaction();
            if self.state.lock().closing {
                return Err(error);
            }
            thread::sleep(RETRY);
        }
        if self.progress.send_if_modified(|progress| progress.outage.take().is_some()) {
            tracing::info!("the store can be written again");
        }
        Ok(())
    }

    /// One step, if any is due. Tells whether more are.
    pub fn compact_if_wasteful(&self, count: usize) -> Result<bool, StoreError> {
        let mut disk = self.disk.lock();
        Ok(disk.wants_compaction(&self.log) && disk.compact(&self.log, count)?.is_some())
    }

    pub fn compact(&self, mut progress: impl FnMut(u64, u64)) -> Result<(), StoreError> {
        let (mut disk, total) = (self.disk.lock(), self.state.lock().index.heads.len() as u64);
        while let Some(done) = disk.compact(&self.log, OFFLINE_STEP)? {
            progress(done.min(total), total);
        }
        progress(total, total);
        Ok(())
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
        self.disk.lock().close();
    }
}
