//! Stops virtual time while an attempt waits for a real socket.
//!
//! A paused runtime jumps to its next timer whenever no task can run, unless a blocking task does.
//! So one is kept running while an attempt waits for anything but the fake cloud's own latency.

use std::{
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    time::Duration,
};

use tokio::sync::watch;

/// An attempt that is not polled for `SLICES` of these, in real time, waits for a timer after all. There are
/// several, so that a thread which was not scheduled uses up only one.
const SLICE: Duration = Duration::from_millis(5);
const SLICES: u32 = 4;
/// How much faster than real time virtual time may run while a server may have more to say.
const TOP_SPEED: u32 = 10;

#[derive(Clone, Default)]
pub(super) struct Pace {
    state: watch::Sender<State>,
}

#[derive(Clone, Copy, Default)]
struct State {
    is_enabled: bool,
    /// How many attempts have begun. A call that outlives its attempt must not let time pass for a later one.
    epoch: u64,
    running_attempts: u32,
    /// How many waits of this epoch are for virtual time.
    virtual_waits: u32,
    /// On how many connections of this epoch the last reply may not be whole yet.
    open_replies: u32,
    /// How many attempts were dropped before their end, as in a crash.
    cancelled_attempts: u64,
}

/// Undoes a change to the state when it is dropped, since a future can be cancelled at any await.
struct Undo<F: Fn(&mut State)> {
    pace: Pace,
    undo: F,
}

impl<F: Fn(&mut State)> Drop for Undo<F> {
    fn drop(&mut self) {
        self.pace.state.send_modify(&self.undo);
    }
}

impl Pace {
    /// Makes virtual time wait for sockets, for as long as `runtime` lives.
    pub fn enable(&self, runtime: &tokio::runtime::Handle) {
        let is_first = self.state.send_if_modified(|state| !std::mem::replace(&mut state.is_enabled, true));
        if is_first {
            runtime.spawn(stop_time_for_sockets(self.state.subscribe()));
        }
    }

    /// Whether any socket is in use.
    pub fn is_enabled(&self) -> bool {
        self.state.borrow().is_enabled
    }

    /// Runs an attempt, and takes each poll of it as a sign of life.
    pub async fn attempt<T>(&self, mut work: impl Future<Output = T> + Unpin) -> T {
        self.state.send_modify(|state| {
            state.epoch += 1;
            state.running_attempts += 1;
            state.virtual_waits = 0;
            state.open_replies = 0;
        });
        let has_ended = AtomicBool::new(false);
        let undo = |state: &mut State| {
            state.running_attempts -= 1;
            state.cancelled_attempts += u64::from(!has_ended.load(Relaxed));
        };
        let _undo = Undo { pace: self.clone(), undo };
        let result = std::future::poll_fn(|context| {
            // This changes nothing, but starts the count of silent slices again.
            self.state.send_modify(|_| {});
            std::pin::Pin::new(&mut work).poll(context)
        })
        .await;
        has_ended.store(true, Relaxed);
        result
    }

    /// Ends at the first attempt that is cancelled after this call.
    pub fn next_cancellation(&self) -> impl Future<Output = ()> + use<> {
        let mut states = self.state.subscribe();
        let so_far = states.borrow().cancelled_attempts;
        async move { drop(states.wait_for(|state| state.cancelled_attempts > so_far).await) }
    }

    /// Lets virtual time pass while `wait` lasts.
    pub async fn in_virtual_time<T>(&self, wait: impl Future<Output = T>) -> T {
        self.counting(|state| &mut state.virtual_waits, wait).await
    }

    /// Keeps virtual time to `TOP_SPEED` while both `wait` and the present attempt last.
    pub async fn in_slow_time<T>(&self, wait: impl Future<Output = T>) -> T {
        self.counting(|state| &mut state.open_replies, wait).await
    }

    /// Adds one to a count of this epoch while `wait` lasts.
    async fn counting<T>(&self, count: fn(&mut State) -> &mut u32, wait: impl Future<Output = T>) -> T {
        let epoch = self.state.borrow().epoch;
        self.state.send_modify(|state| *count(state) += 1);
        let undo = move |state: &mut State| {
            // A later attempt has reset the count already.
            if state.epoch == epoch {
                *count(state) -= 1;
            }
        };
        let _undo = Undo { pace: self.clone(), undo };
        wait.await
    }

    /// Stops virtual time while `wait` lasts. None if that is longer than `limit` in real time.
    pub async fn in_real_time<T>(&self, limit: Duration, wait: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            result = wait => Some(result),
            () = stop_time(limit) => None,
        }
    }
}

/// Keeps a blocking task running for this long in real time, or until the future is dropped.
async fn stop_time(length: Duration) {
    // A blocking task cannot be aborted, so it waits on a channel that closes when this future is dropped.
    let (_release, released) = mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || released.recv_timeout(length)).await.ok();
}

async fn stop_time_for_sockets(mut states: watch::Receiver<State>) {
    loop {
        let state = *states.borrow_and_update();
        tokio::select! {
            biased;
            changed = states.changed() => if changed.is_err() { return },
            () = hold_back_time(state) => {}
        }
    }
}

/// Holds virtual time back as `state` calls for. It never ends, and is dropped at the next sign of life.
async fn hold_back_time(state: State) {
    if state.running_attempts > 0 {
        if state.virtual_waits == 0 {
            for _ in 0..SLICES {
                stop_time(SLICE).await;
            }
        }
        // Nothing tells whether the attempt waits for its own timer or for the server. So time passes, but too
        // slowly for a timeout to come before a busy server's reply.
        if state.open_replies > 0 {
            loop {
                tokio::time::sleep(SLICE * TOP_SPEED).await;
                stop_time(SLICE).await;
            }
        }
    }
    std::future::pending().await
}
