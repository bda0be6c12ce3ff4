//! The event log, in sled.
//!
//! An operator opens its store by itself. Use this module to read one offline, or to keep
//! lifecycles without Kubernetes.
//!
//! ```
//! use kube_rearm::lifecycle::{Input, Lifecycle, Policy};
//! use kube_rearm::store::{ResourceId, Store};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let store = Store::open(&folder)?;
//! let id = ResourceId::new("example.io", "Widget", Some("default"), "first", "uid-1");
//! let now = "2030-01-01T00:00:00Z".parse()?;
//! let records = Lifecycle::default().decide(Input::Generation(1), &Policy::default(), now, 0);
//! store.append(&id, &records)?.durable().await?;
//! assert_eq!(store.records("uid-1")?, records);
//! # Ok(()) }
//! ```
//!
//! # After a crash
//!
//! Whether the process is killed or the power is cut, the next [`Store::open`] finds:
//!
//! - Every event whose [`Commit::durable`] had returned, less what [`Retention`] has dropped.
//! - Perhaps some that were appended after those. Each [`Store::append`] is kept whole or not at all, and
//!   none is kept without those before it.
//! - No half-done upkeep. A trim is one commit. A compaction, a migration or an import builds a new database
//!   beside the old, and one rename decides which of them counts.
//!
//! Nothing else has to survive, since each resource's [`Lifecycle`] is replayed from its events. Only how far
//! an archive has got may be forgotten, and then events are sent to it twice.
//!
//! Files that were truncated or changed are another matter. No part of such a store is used: it is moved
//! aside, an empty one takes its place, and [`Store::damage`] says why. The same is done if the process
//! has died three times in a row while it opened the store, since some damage shows in no other way.

// For a maintainer. A *log* is one resource's records, and the *database* is the sled instance that has every log.
//
// An append goes this way:
//
// 1. `Store::append` folds the records into the `index`, in memory, which refuses any that do not follow. Their
//    bytes are queued in `shared`, and the append is given the next *ticket*, which its `Commit` waits for.
// 2. The one thread in `writer` takes all that is queued, and has `disk` write it to the `database` as one atomic
//    batch. A crash from here on may keep it.
// 3. `disk` syncs the file. A crash from here on does keep it.
// 4. `disk` counts the commit in a file outside sled (see `folder`), by which a truncated database is found out.
// 5. `writer` publishes the ticket, and `Commit::durable` returns.
//
// Start with `writer::drain` for that path, and with `open` for the way back: it lists the checks that tell damage
// from a crash. `codec`, `v1` and `v2` are the bytes, and `migrate` brings older ones up to date. Between commits,
// `sweep` applies retention and `compaction` frees the room. `backlog` feeds the archive, `transfer` is export
// and import, and `uptime` says when the logs could not have shown anything.

#[cfg(feature = "archive")]
mod backlog;
mod codec;
mod compaction;
mod database;
mod disk;
mod error;
mod folder;
mod format;
mod id;
mod index;
mod migrate;
mod open;
mod retention;
mod run;
mod shared;
mod sweep;
mod transfer;
mod uptime;
mod v1;
mod v2;
mod writer;

use std::{fmt, path::Path, sync::Arc};

#[cfg(feature = "archive")]
pub(crate) use backlog::Backlog;
pub use error::StoreError;
pub use id::ResourceId;
use jiff::Timestamp;
pub use retention::Retention;
pub(crate) use run::Run;
use shared::{Progress, Shared};
use tokio::sync::watch;
use writer::Writer;

use crate::lifecycle::{Lifecycle, Record};

/// The logs of many resources. Clones share one store, which closes with the last of them.
#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    writer: Arc<Writer>,
}

/// Events that have been appended. Nobody may act on them before [`Commit::durable`] returns.
#[must_use]
#[derive(Clone, Debug)]
pub struct Commit {
    ticket: u64,
    /// It waits for a sweep to end, and not for an append to be on disk.
    is_sweep: bool,
    progress: watch::Receiver<Progress>,
}

impl Commit {
    /// Returns once the events are on disk, after `fdatasync`.
    ///
    /// While the disk is full it waits. It fails only if the store closes first.
    pub async fn durable(mut self) -> Result<(), StoreError> {
        let done_through =
            |progress: &Progress| if self.is_sweep { progress.swept } else { progress.durable };
        let reached = self.progress.wait_for(|progress| done_through(progress) >= self.ticket).await;
        reached.map(drop).map_err(|_| StoreError::Unavailable("it was closed".into()))
    }
}

impl Store {
    fn new(writer: Writer) -> Self {
        Self { shared: writer.shared.clone(), writer: Arc::new(writer) }
    }

    /// Opens the store in `folder`, or makes one. It blocks while it checks every event.
    ///
    /// A damaged store is moved aside, to `damaged-*` within the folder, and an empty one takes
    /// its place: see [`Store::damage`]. One that is locked or of a newer format is refused.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, StoreError> {
        open::live(folder.as_ref(), open::OnDamage::SetAside).map(Self::new)
    }

    /// Opens and checks a temporary copy, since sled cannot read without writing.
    ///
    /// Damage is an error, and the original is never touched. It is read-only.
    pub fn open_copy(folder: impl AsRef<Path>) -> Result<Self, StoreError> {
        open::copy(folder.as_ref()).map(Self::new)
    }

    /// Rewrites the store in `folder` into the least space, and gives its new size. An open store
    /// does this by itself. `progress` is told how many resources are done, and of how many.
    #[doc(hidden)]
    pub fn compact(folder: impl AsRef<Path>, progress: impl FnMut(u64, u64)) -> Result<u64, StoreError> {
        let store = Self::new(open::live(folder.as_ref(), open::OnDamage::Refuse)?);
        store.shared.compact(progress)?;
        Ok(store.size_on_disk())
    }

    /// Appends to a resource's log. Records that do not follow from it are refused.
    pub fn append(&self, id: &ResourceId, records: &[Record]) -> Result<Commit, StoreError> {
        self.writer.check_writable()?;
        self.shared.enqueue(id, records)?;
        self.writer.wake();
        Ok(self.commit())
    }

    /// A commit of everything that has been appended so far.
    pub(crate) fn commit(&self) -> Commit {
        Commit {
            ticket: self.shared.state.lock().ticket,
            is_sweep: false,
            progress: self.shared.progress.subscribe(),
        }
    }

    /// The fold of a resource's log. It includes appends that are not durable yet.
    pub fn lifecycle(&self, uid: &str) -> Option<Arc<Lifecycle>> {
        self.resource(uid).map(|(_, lifecycle)| lifecycle)
    }

    pub(crate) fn resource(&self, uid: &str) -> Option<(Arc<ResourceId>, Arc<Lifecycle>)> {
        self.shared.state.lock().index.heads.get(uid).map(|head| (head.id.clone(), head.lifecycle.clone()))
    }

    /// A resource's log, oldest first. It is empty for an unknown UID.
    ///
    /// It is read from the disk, so it may lack appends that are not durable yet.
    pub fn records(&self, uid: &str) -> Result<Vec<Record>, StoreError> {
        let number = self.shared.log_number(uid);
        self.shared.read(|database| match number {
            Some(number) => database.records(number, database::ALL_RECORDS),
            None => Ok(Vec::new()),
        })
    }

    /// Every resource, deleted ones too, in order of UID.
    pub fn resources(&self) -> impl Iterator<Item = (Arc<ResourceId>, Arc<Lifecycle>)> + use<> {
        self.shared.heads().map(|head| (head.id, head.lifecycle))
    }

    /// The resources whose logs may tell of a failure or a wait that ended at or after `time`.
    pub(crate) fn eased_since(&self, time: Timestamp) -> impl Iterator<Item = Arc<ResourceId>> + use<> {
        self.shared.heads().filter(move |head| head.trouble_ended_at >= Some(time)).map(|head| head.id)
    }

    /// The resources whose logs have an action at or after `time`, each with the time of its last.
    pub(crate) fn acted_since(
        &self,
        time: Timestamp,
    ) -> impl Iterator<Item = (Timestamp, Arc<ResourceId>)> + use<> {
        self.shared.heads().filter_map(move |head| Some((head.acted_at.filter(|at| *at >= time)?, head.id)))
    }

    /// Notes that this store's replica led, and reached the cluster, throughout this time. It may write a small file.
    #[cfg(feature = "operator")]
    pub(crate) fn note_uptime(&self, from: Timestamp, through: Timestamp) {
        let is_due = self.shared.uptime.lock().add(from, through);
        // Once the store is closed, the folder may be another process's.
        if let Some(folder) =
            self.shared.folder.as_ref().filter(|_| is_due && !self.shared.state.lock().closing)
        {
            // A copy, so that a slow disk keeps no query waiting. To lose it only makes a gap look longer.
            let uptime = self.shared.uptime.lock().clone();
            uptime.save(folder).ok();
        }
    }

    /// The times up to `now` in which this store's replica did not lead or was cut off, as far as those are known.
    pub(crate) fn downtimes(&self, now: Timestamp) -> Vec<(Timestamp, Timestamp)> {
        self.shared.uptime.lock().gaps(now)
    }

    /// The time from which the store has all of a resource's events. None if it has them from the first.
    pub(crate) fn whole_since(&self, uid: &str) -> Option<Timestamp> {
        self.shared.state.lock().index.heads.get(uid)?.whole_since
    }

    /// Whether this is a read-only copy. Nothing is appended to one, so it ends where its last event does.
    pub(crate) fn is_copy(&self) -> bool {
        self.writer.check_writable().is_err()
    }

    pub(crate) fn retention(&self) -> Retention {
        self.shared.state.lock().retention
    }

    /// What the archive with this name lacks. From this call on, retention waits for that archive.
    #[cfg(feature = "archive")]
    pub(crate) fn backlog(&self, archive: &str) -> Backlog {
        Backlog::attach(self.shared.clone(), archive)
    }

    /// Sets how much history is kept.
    #[doc(hidden)]
    pub fn set_retention(&self, retention: Retention) {
        self.shared.state.lock().retention = retention;
    }

    /// Drops what is past its age at `now`. An operator does this every hour.
    #[doc(hidden)]
    pub fn sweep(&self, now: Timestamp) -> Result<Commit, StoreError> {
        self.writer.check_writable()?;
        let ticket = self.shared.request_sweep(now);
        self.writer.wake();
        Ok(Commit { ticket, is_sweep: true, ..self.commit() })
    }

    /// What was wrong with the store that this one replaced, if opening found damage.
    pub fn damage(&self) -> Option<&str> {
        self.shared.damage.as_deref()
    }

    /// Why nothing can be written at present, such as a full disk. It keeps trying by itself.
    #[cfg(feature = "operator")]
    pub(crate) fn outage(&self) -> Option<String> {
        self.shared.progress.borrow().outage.clone()
    }

    /// The bytes that the store takes on disk.
    #[doc(hidden)]
    pub fn size_on_disk(&self) -> u64 {
        self.shared.size_on_disk()
    }

    /// The store's id, made at random with it. Checkpoints name the store that wrote them.
    pub(crate) fn id(&self) -> &str {
        &self.shared.id
    }

    #[cfg(feature = "operator")]
    pub(crate) fn progress(&self) -> watch::Receiver<Progress> {
        self.shared.progress.subscribe()
    }

    /// A store on a temporary database, with no thread and no syncing, so that virtual time stays in charge.
    #[cfg(any(test, feature = "testing"))]
    pub(crate) fn scratch(id: String) -> Result<Self, StoreError> {
        open::scratch(id).map(Self::new)
    }

    /// Forgets what is in memory, and reads the database again as a restart would.
    #[cfg(any(test, feature = "testing"))]
    pub(crate) fn reload(&self) -> Result<(), StoreError> {
        let index = self.shared.read(database::Database::scan)?;
        // A crash loses what is still queued.
        drop(self.shared.take_work());
        self.shared.state.lock().index = index;
        self.stall(false);
        Ok(())
    }

    /// Whether anything that was appended is not on disk yet.
    #[cfg(feature = "testing")]
    pub(crate) fn is_behind(&self) -> bool {
        self.shared.state.lock().ticket > self.shared.progress.borrow().durable
    }

    /// While a scratch store is stalled, nothing that is appended reaches its database.
    #[cfg(any(test, feature = "testing"))]
    pub(crate) fn stall(&self, stalled: bool) {
        self.writer.stall(stalled);
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("id", &self.id()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod format_tests;
