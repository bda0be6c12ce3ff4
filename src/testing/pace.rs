//! Holds virtual time back while an attempt waits for a real socket.
//!
//! A paused runtime jumps to its next timer whenever no task can run, unless a blocking task does.
//! So one is kept running while an attempt waits for anything but the fake cloud's own latency.

use std::{sync::mpsc, time::Duration};

use tokio::sync::watch;

/// Silence for `SLICES` of these means that the attempt waits for a timer after all. There are
/// several, so that a thread which was not scheduled uses up only one.
const SLICE: Duration = Duration::from_millis(5);
const SLICES: u32 = 4;

#[derive(Clone, Default)]
pub(super) struct Pace(watch::Sender<State>);

#[derive(Default)]
struct State {
    is_kept: bool,
    /// Counts attempts, so that a call which outlives its attempt excuses no later one.
    epoch: u64,
    attempts: u32,
    virtual_waits: u32,
}

/// Undoes a change to the state when it is dropped.
struct Undo<F: Fn(&mut State)>(Pace, F);

impl<F: Fn(&mut State)> Drop for Undo<F> {
    fn drop(&mut self) {
        self.0.0.send_modify(&self.1);
    }
}

impl Pace {
    /// Whether any socket is in use.
    pub fn is_kept(&self) -> bool {
        self.0.borrow().is_kept
    }

    /// Each poll of `work` is a sign of life.
    pub async fn attempt<T>(&self, mut work: impl Future<Output = T> + Unpin) -> T {
        self.0.send_modify(|state| {
            *state =
                State { epoch: state.epoch + 1, attempts: state.attempts + 1, virtual_waits: 0, ..*state };
        });
        let _undo = Undo(self.clone(), |state| state.attempts -= 1);
        std::future::poll_fn(|context| {
            self.0.send_modify(|_| {});
            std::pin::Pin::new(&mut work).poll(context)
        })
        .await
    }

    /// Time may pass while `wait` lasts.
    pub async fn in_virtual_time<T>(&self, wait: impl Future<Output = T>) -> T {
        let epoch = self.0.borrow().epoch;
        self.0.send_modify(|state| state.virtual_waits += 1);
        let _undo = Undo(self.clone(), move |state| state.virtual_waits -= u32::from(state.epoch == epoch));
        wait.await
    }

    /// No virtual time passes while `wait` lasts. None if that is longer than `limit` in real time.
    pub async fn in_real_time<T>(&self, limit: Duration, wait: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            result = wait => Some(result),
            () = block(limit) => None,
        }
    }

    /// From now on, and for as long as `runtime` lives.
    pub fn keep(&self, runtime: &tokio::runtime::Handle) {
        if self.0.send_if_modified(|state| !std::mem::replace(&mut state.is_kept, true)) {
            runtime.spawn(hold(self.0.subscribe()));
        }
    }
}

/// Keeps a blocking task running for this long in real time, or until it is dropped.
async fn block(time: Duration) {
    let (_release, released) = mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || released.recv_timeout(time)).await.ok();
}

async fn hold(mut states: watch::Receiver<State>) {
    let mut silent = 0;
    loop {
        let holds = {
            let state = states.borrow_and_update();
            state.attempts > 0 && state.virtual_waits == 0 && silent < SLICES
        };
        tokio::select! {
            biased;
            changed = states.changed() => match changed {
                Ok(()) => silent = 0,
                Err(_) => return,
            },
            () = block(SLICE), if holds => silent += 1,
        }
    }
}
