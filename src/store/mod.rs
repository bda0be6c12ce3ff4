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

// For a maintainer: `append` folds the events into `index`, in memory, and gives a `Commit`. The one thread in `writer`
// then writes them to sled through `log`, syncs the file, and only then ends that commit. So after a crash the store has
// every event whose `Commit::durable` had returned, and perhaps a few more, less what retention has dropped. A store that
// is found damaged is set aside, and an empty one is begun.
//
// `open` reads it all back and tells damage from a clean end, with the counter that `folder` keeps outside sled. `codec`,
// `v1` and `v2` are the bytes. `sweep` applies retention, `compaction` frees the room, and `backlog` feeds the archive.

#[cfg(feature = "archive")]
mod backlog;
mod codec;
mod compaction;
mod disk;
mod error;
mod folder;
mod format;
mod id;
mod index;
mod log;
mod migrate;
mod open;
mod retention;
mod run;
mod shared;
mod sweep;
mod transfer;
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
    is_sweep: bool,
    progress: watch::Receiver<Progress>,
}

impl Commit {
    /// Returns once the events are on disk, after `fdatasync`.
    ///
    /// While the disk is full it waits. It fails only if the store closes first.
    pub async fn durable(mut self) -> Result<(), StoreError> {
        let mark = |progress: &Progress| if self.is_sweep { progress.swept } else { progress.durable };
        let reached = self.progress.wait_for(|progress| mark(progress) >= self.ticket).await;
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

    /// Everything appended so far.
    pub(crate) fn commit(&self) -> Commit {
        Commit {
            ticket: self.shared.state.lock().ticket,
            is_sweep: false,
            progress: self.shared.progress.subscribe(),
        }
    }

    /// The fold of a resource's log.
    pub fn lifecycle(&self, uid: &str) -> Option<Arc<Lifecycle>> {
        self.resource(uid).map(|(_, lifecycle)| lifecycle)
    }

    pub(crate) fn resource(&self, uid: &str) -> Option<(Arc<ResourceId>, Arc<Lifecycle>)> {
        self.shared.state.lock().index.heads.get(uid).map(|head| (head.id.clone(), head.lifecycle.clone()))
    }

    /// A resource's log, oldest first. It is empty for an unknown UID.
    pub fn records(&self, uid: &str) -> Result<Vec<Record>, StoreError> {
        let number = self.shared.number(uid);
        self.shared.read(|log| number.map_or(Ok(Vec::new()), |number| log.records(number, log::WHOLE)))
    }

    /// Every resource, deleted ones too, in order of UID.
    pub fn resources(&self) -> impl Iterator<Item = (Arc<ResourceId>, Arc<Lifecycle>)> + use<> {
        self.shared.heads().map(|head| (head.id, head.lifecycle))
    }

    /// The resources whose logs may tell of a failure or a wait that ended at or after `time`.
    pub(crate) fn eased_since(&self, time: Timestamp) -> impl Iterator<Item = Arc<ResourceId>> + use<> {
        self.shared.heads().filter(move |head| head.eased >= Some(time)).map(|head| head.id)
    }

    /// From when it has all of a resource's events, unless that is from its first.
    pub(crate) fn whole_since(&self, uid: &str) -> Option<Timestamp> {
        self.shared.state.lock().index.heads.get(uid)?.whole_since
    }

    /// Nothing is appended to a copy, so it ends where its last event does.
    pub(crate) fn is_copy(&self) -> bool {
        self.writer.check_writable().is_err()
    }

    pub(crate) fn retention(&self) -> Retention {
        self.shared.state.lock().retention
    }

    /// From now on, retention waits for the archive with this name.
    #[cfg(feature = "archive")]
    pub(crate) fn backlog(&self, archive: &str) -> Backlog {
        Backlog::attach(self.shared.clone(), archive)
    }

    /// Sets how much history is kept.
    pub fn set_retention(&self, retention: Retention) {
        self.shared.state.lock().retention = retention;
    }

    /// Drops what is past its age at `now`. An operator does this every hour.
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
    pub fn outage(&self) -> Option<String> {
        self.shared.progress.borrow().outage.clone()
    }

    /// The bytes that it takes on disk.
    pub fn size_on_disk(&self) -> u64 {
        self.shared.size_on_disk()
    }

    /// Made at random with the store. Checkpoints name the store that wrote them.
    pub(crate) fn id(&self) -> &str {
        &self.shared.id
    }

    #[cfg(feature = "operator")]
    pub(crate) fn progress(&self) -> watch::Receiver<Progress> {
        self.shared.progress.subscribe()
    }

    /// The real log with no thread and no syncing, so that virtual time stays in charge.
    #[cfg(any(test, feature = "testing"))]
    pub(crate) fn scratch(id: String) -> Result<Self, StoreError> {
        open::scratch(id).map(Self::new)
    }

    /// Forgets what is in memory, and reads the log again as a restart would.
    #[cfg(any(test, feature = "testing"))]
    pub(crate) fn reload(&self) -> Result<(), StoreError> {
        let index = self.shared.read(log::Log::scan)?;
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

    /// While a scratch store is stalled, nothing that is appended reaches its log.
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
