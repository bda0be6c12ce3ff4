//! Group commit. One thread does all the writing, since sled's `flush_async` deadlocks under load.

#[cfg(any(test, feature = "testing"))]
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use super::{
    StoreError,
    log::Change,
    shared::{Shared, Work},
    sweep::Sweep,
};

/// How many entries each kind of upkeep handles between two commits, and so what an append can wait
/// for. Each does as many again as the commit held, so that it keeps up.
const STEP: usize = 128;

/// Dropping it writes what is queued, and closes the store.
pub(super) struct Writer {
    pub shared: Arc<Shared>,
    mode: Mode,
}

enum Mode {
    Thread(Option<JoinHandle<()>>),
    ReadOnly {
        _copy: tempfile::TempDir,
    },
    #[cfg(any(test, feature = "testing"))]
    Inline {
        stalled: AtomicBool,
    },
}

/// Commits what is queued, and goes on with that and with upkeep in turns until no upkeep is left.
fn drain(shared: &Shared) -> Result<(), StoreError> {
    let mut sweep = Sweep::default();
    let warn = |error: &StoreError| tracing::warn!(%error, "could not trim or compact the store");
    loop {
        let Work { insert, ticket, too_long, sweep: whole } = shared.take_work();
        let count = STEP + insert.len();
        shared.commit(&Change { insert, remove: Vec::new() })?;
        shared
            .progress
            .send_if_modified(|progress| std::mem::replace(&mut progress.durable, ticket) != ticket);
        sweep.add(too_long, whole, ticket);
        let is_sweeping = sweep.step(shared, count).inspect_err(warn).unwrap_or(true);
        // What a sweep is about to drop is not worth copying.
        let must_wait = sweep.is_whole() || shared.state.lock().closing;
        let is_compacting =
            !must_wait && shared.compact_if_wasteful(count).inspect_err(warn).unwrap_or(false);
        if !is_sweeping && !is_compacting {
            return Ok(());
        }
    }
}

impl Writer {
    pub fn thread(shared: Arc<Shared>) -> Result<Self, StoreError> {
        let own = shared.clone();
        let run = move || while own.wait_for_work() && drain(&own).is_ok() {};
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
            thread.take().map(JoinHandle::join);
            self.shared.close();
        }
    }
}
