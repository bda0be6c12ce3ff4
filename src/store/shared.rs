//! What appenders, readers and the writer share: the index, the queue and the database.
//!
//! Each append, and each request for a sweep, takes the next *ticket*. The writer reports in [`Progress`] which
//! ticket it has reached, and that is all that a `Commit` waits on.

use std::{collections::BTreeSet, mem, path::PathBuf, sync::Arc, thread, time::Duration};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex, RwLock};
use tokio::sync::watch;

use super::{
    ResourceId, Retention, StoreError,
    codec::Entry,
    database::{Change, Database},
    disk::{self, Disk, Slot},
    error::catch_panic,
    index::{Appended, Head, Index},
    uptime::Uptime,
};
use crate::lifecycle::Record;

/// How long the writer waits before it tries a failed commit again.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How many entries a step of compaction copies while nobody appends.
const OFFLINE_STEP: usize = 16_384;

/// How far the writer has got.
#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    /// Each append up to this ticket is on disk.
    pub(super) durable: u64,
    /// Each sweep that was asked for up to this ticket has ended.
    pub(super) swept: u64,
    /// Why commits fail at present, if they do.
    pub outage: Option<String>,
}

/// What appends change. The index is ahead of the disk by what is queued.
#[derive(Default)]
pub(super) struct State {
    pub index: Index,
    pub retention: Retention,
    /// The last ticket that was given out. It starts from 0 at each open.
    pub ticket: u64,
    /// An estimate of how many logs are closed, which only decides when to sweep. A full sweep counts them anew.
    pub closed_logs: usize,
    /// The entries that are yet to be written.
    queue: Vec<Entry>,
    /// The UIDs of the logs that have grown past `max_events`.
    too_long: BTreeSet<String>,
    /// A full sweep is wanted, with ages measured from this time.
    full_sweep_at: Option<Timestamp>,
    /// The last `Store` has been dropped.
    pub closing: bool,
    /// An archive follows the store, so retention waits for it.
    pub has_archive: bool,
    /// How many events retention has dropped unsent, that the archive has not been told of.
    pub lost: u64,
}

impl State {
    /// Counts events that retention has dropped unsent. With no archive, that is no loss.
    pub fn count_lost(&mut self, events: u64) {
        if self.has_archive {
            self.lost += events;
        }
    }
}

/// All that was queued up to a ticket.
pub(super) struct Work {
    pub insert: Vec<Entry>,
    pub ticket: u64,
    pub too_long: BTreeSet<String>,
    pub full_sweep_at: Option<Timestamp>,
}

pub(super) struct Shared {
    pub id: String,
    /// The store's folder. None for a copy or a scratch store.
    #[cfg_attr(
        not(any(feature = "archive", feature = "operator")),
        expect(dead_code, reason = "only they write there")
    )]
    pub folder: Option<PathBuf>,
    /// What was wrong with the store that this one replaced.
    pub damage: Option<String>,
    pub state: Mutex<State>,
    pub uptime: Mutex<Uptime>,
    pub progress: watch::Sender<Progress>,
    database: Slot,
    disk: Mutex<Disk>,
    /// Wakes the writer's thread, which waits on it with `state`.
    work: Condvar,
}

impl Shared {
    pub fn new(database: Database, index: Index, disk: Disk, damage: Option<String>) -> Arc<Self> {
        Arc::new(Self {
            id: disk.meta.id.clone(),
            folder: disk.path(),
            damage,
            state: Mutex::new(State { index, ..State::default() }),
            uptime: Mutex::new(disk.path().as_deref().map(Uptime::load).unwrap_or_default()),
            progress: watch::Sender::default(),
            database: RwLock::new(Some(database)),
            disk: Mutex::new(disk),
            work: Condvar::new(),
        })
    }

    /// Folds `records` into the index, and queues them for the writer.
    pub fn enqueue(&self, id: &ResourceId, records: &[Record]) -> Result<(), StoreError> {
        let Some(last) = records.last() else { return Ok(()) };
        // The writer takes the queue under this lock too, so an append is never split between two commits.
        let mut state = self.state.lock();
        let Appended { entries, head } = state.index.append(id, records)?;
        state.queue.extend(entries);
        state.ticket += 1;

        if head.kept_events() > state.retention.max_events {
            state.too_long.insert(id.uid.clone());
        }
        if head.lifecycle.closed.is_some() {
            state.closed_logs += 1;
        }
        // An eighth of slack, so that each sweep drops many.
        let max_deleted = state.retention.max_deleted;
        if state.closed_logs > max_deleted.saturating_add(max_deleted / 8) {
            state.full_sweep_at = Some(last.at);
        }
        Ok(())
    }

    /// Asks for a full sweep, and gives the ticket to wait for.
    pub fn request_sweep(&self, now: Timestamp) -> u64 {
        let mut state = self.state.lock();
        state.full_sweep_at = Some(now);
        state.ticket += 1;
        state.ticket
    }

    /// Reads from the database, unless a write error or the end of the store has closed it.
    pub fn read<T>(&self, read: impl FnOnce(&Database) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let slot = self.database.read();
        let Some(database) = slot.as_ref() else {
            let outage = self.progress.borrow().outage.clone();
            return Err(StoreError::Unavailable(outage.unwrap_or_else(|| "it is closed".into())));
        };
        catch_panic(|| read(database))
    }

    /// Every head, in order of UID. It is no snapshot: appends go on between one chunk and the next.
    pub fn heads(self: &Arc<Self>) -> impl Iterator<Item = Head> + use<> {
        let shared = self.clone();
        let first_chunk = self.state.lock().index.chunk(None);
        let next_chunk = move |chunk: &Vec<Head>| {
            let last = chunk.last()?;
            Some(shared.state.lock().index.chunk(Some(&last.id.uid)))
        };
        std::iter::successors(Some(first_chunk), next_chunk).flatten()
    }

    /// Whether retention leaves alone what the archive lacks.
    pub fn waits_for_archive(&self) -> bool {
        let size = self.size_on_disk();
        let state = self.state.lock();
        state.has_archive && size < state.retention.max_unarchived
    }

    /// The number of a resource's log.
    pub fn log_number(&self, uid: &str) -> Option<u64> {
        self.state.lock().index.heads.get(uid).map(|head| head.number)
    }

    pub fn size_on_disk(&self) -> u64 {
        disk::size(&self.database)
    }

    pub fn take_work(&self) -> Work {
        let mut state = self.state.lock();
        Work {
            insert: mem::take(&mut state.queue),
            ticket: state.ticket,
            too_long: mem::take(&mut state.too_long),
            full_sweep_at: state.full_sweep_at.take(),
        }
    }

    /// Makes `change` durable, however many tries that takes. It gives up only when the store closes.
    ///
    /// The index already shows the change, so to skip it would leave a gap before the next.
    pub fn commit(&self, change: &Change) -> Result<(), StoreError> {
        if change.is_empty() {
            return Ok(());
        }
        let mut disk = self.disk.lock();
        while let Err(error) = disk.commit(&self.database, change) {
            if self.progress.borrow().outage.is_none() {
                tracing::error!(%error, "cannot write to the store: no attempt starts until it can");
            }
            self.progress.send_modify(|progress| progress.outage = Some(error.to_string()));
            // sled's reads would show the failed batch, so the database is closed. The next try opens it again.
            let broken = self.database.write().take();
            catch_panic(|| Ok(broken.map(drop))).ok();
            // The disk may be full, and a compaction's copy takes room.
            disk.give_up_compaction();
            if self.state.lock().closing {
                return Err(error);
            }
            thread::sleep(RETRY_DELAY);
        }
        let has_recovered = self.progress.send_if_modified(|progress| progress.outage.take().is_some());
        if has_recovered {
            tracing::info!("the store can be written again");
        }
        Ok(())
    }

    /// Does one step of compaction, if any is due. Tells whether more are.
    pub fn compact_if_wasteful(&self, count: usize) -> Result<bool, StoreError> {
        let mut disk = self.disk.lock();
        if !disk.wants_compaction(&self.database) {
            return Ok(false);
        }
        Ok(disk.compact(&self.database, count)?.is_some())
    }

    /// Does a whole compaction, due or not. No commit can be made meanwhile.
    pub fn compact(&self, mut progress: impl FnMut(u64, u64)) -> Result<(), StoreError> {
        let mut disk = self.disk.lock();
        let total = self.state.lock().index.heads.len() as u64;
        while let Some(done) = disk.compact(&self.database, OFFLINE_STEP)? {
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

    /// Closes the database, and then releases the folder's lock.
    pub fn close(&self) {
        *self.database.write() = None;
        self.disk.lock().close();
    }
}
