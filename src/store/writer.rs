//! Group commit. One thread does all the writing, since sled's `flush_async` deadlocks under load.
//!
//! Appends that arrive during one sync share the next. Upkeep, which is sweeping and compacting, runs on the same
//! thread in small steps between commits. [`drain`] is that loop.

#[cfg(any(test, feature = "testing"))]
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{
    StoreError,
    database::Change,
    shared::{Shared, Work},
    sweep::Sweep,
};

/// How many entries each kind of upkeep handles between two commits, and so what an append can wait for.
const UPKEEP_STEP: usize = 128;
/// A commit of this many appends shows that the store is busy. One attempt by itself seldom makes as many.
const BUSY: u64 = 4;
/// The least time from the start of such a commit to the next. A sync costs the same for few appends as for
/// many, so fewer of them save CPU, and leave the disk to others.
const BUSY_GAP: Duration = Duration::from_millis(8);

/// The owner of a store's thread. Dropping it writes what is queued, and closes the store.
pub(super) struct Writer {
    pub shared: Arc<Shared>,
    mode: Mode,
}

enum Mode {
    /// A live store. The handle is taken only to be joined, on drop.
    Thread(Option<JoinHandle<()>>),
    /// A copy, whose folder is deleted on drop.
    ReadOnly { _copy: tempfile::TempDir },
    /// A scratch store, which is written by whichever thread appends.
    #[cfg(any(test, feature = "testing"))]
    Inline { stalled: AtomicBool },
}

/// Commits what is queued and does a step of upkeep, in turns, until no upkeep is left.
///
/// It fails only if the store closes while it cannot be written.
fn drain(shared: &Shared) -> Result<(), StoreError> {
    let mut sweep = Sweep::default();
    let warn = |error: &StoreError| tracing::warn!(%error, "could not trim or compact the store");
    loop {
        let Work { insert, ticket, too_long, full_sweep_at } = shared.take_work();
        // Upkeep does as much again as the commit has, so that it keeps up with any rate of appends.
        let count = UPKEEP_STEP + insert.len();
        shared.commit(&Change { insert, remove: Vec::new() })?;
        acknowledge(shared, ticket);

        sweep.add(too_long, full_sweep_at, ticket);
        // An error uses up only the log that caused it, so the sweep goes on with the others.
        let is_sweeping = sweep.step(shared, count).inspect_err(warn).unwrap_or(true);
        // What a sweep is about to drop is not worth copying, and closing would discard the copy.
        let may_compact = !sweep.is_in_full_sweep() && !shared.state.lock().closing;
        let is_compacting =
            may_compact && shared.compact_if_wasteful(count).inspect_err(warn).unwrap_or(false);
        if !is_sweeping && !is_compacting {
            return Ok(());
        }
    }
}

/// Lets `Commit::durable` return for each append up to `ticket`, all of which must have been synced.
fn acknowledge(shared: &Shared, ticket: u64) {
    shared.progress.send_if_modified(|progress| {
        debug_assert!(ticket >= progress.durable, "tickets are committed in order");
        let has_advanced = ticket != progress.durable;
        progress.durable = ticket;
        has_advanced
    });
}

impl Writer {
    pub fn thread(shared: Arc<Shared>) -> Result<Self, StoreError> {
        let for_thread = shared.clone();
        let run = move || {
            while for_thread.wait_for_work() {
                let began = Instant::now();
                let durable = || for_thread.progress.borrow().durable;
                let durable_before = durable();
                if drain(&for_thread).is_err() {
                    break;
                }
                if durable() - durable_before >= BUSY {
                    thread::sleep(BUSY_GAP.saturating_sub(began.elapsed()));
                }
            }
        };
        let thread = thread::Builder::new().name("rearm-store".into()).spawn(run)?;
        Ok(Self { shared, mode: Mode::Thread(Some(thread)) })
    }

    pub fn read_only(shared: Arc<Shared>, copy: tempfile::TempDir) -> Self {
        Self { shared, mode: Mode::ReadOnly { _copy: copy } }
    }

    #[cfg(any(test, feature = "testing"))]
    pub fn inline(shared: Arc<Shared>) -> Self {
        Self { shared, mode: Mode::Inline { stalled: false.into() } }
    }

    #[cfg(any(test, feature = "testing"))]
    pub fn stall(&self, on: bool) {
        if let Mode::Inline { stalled } = &self.mode {
            stalled.store(on, Relaxed);
            self.wake();
        }
    }

    pub fn check_writable(&self) -> Result<(), StoreError> {
        match self.mode {
            Mode::ReadOnly { .. } => Err(StoreError::Unavailable("a copy is read-only".into())),
            _ => Ok(()),
        }
    }

    /// Has what is queued written.
    pub fn wake(&self) {
        match &self.mode {
            #[cfg(any(test, feature = "testing"))]
            Mode::Inline { stalled } if !stalled.load(Relaxed) => drop(drain(&self.shared)),
            _ => self.shared.announce_work(),
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Mode::Thread(thread) = &mut self.mode {
            self.shared.begin_closing();
            if let Some(thread) = thread.take() {
                thread.join().ok();
            }
            self.shared.close();
        }
    }
}
