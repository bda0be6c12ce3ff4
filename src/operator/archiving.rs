//! Sends to the archive from a thread of its own, which no attempt ever waits for.

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    Error,
    live::{ArchiveHealth, Live},
};
use crate::archive::Archiver;

const TICK: Duration = Duration::from_secs(2);
/// News goes at once after a quiet time, and then this often.
const EVERY: Duration = Duration::from_secs(45);
const RETRY: Duration = Duration::from_secs(10);
/// With the attempts' own grace, this fits the 30 s that a pod has by default.
const LAST_SEND: Duration = Duration::from_secs(5);

pub(super) struct Archiving {
    /// Whether this replica leads, and since when.
    turns: mpsc::Sender<(bool, Timestamp)>,
    done: oneshot::Receiver<()>,
}

/// The term lasts as long as this does.
pub(super) struct Leading<'a>(&'a Archiving);

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        self.0.turns.send((false, Timestamp::now())).ok();
    }
}

struct Sender {
    archiver: Archiver,
    live: Arc<Mutex<Live>>,
    health: ArchiveHealth,
    due: Instant,
}

impl Archiving {
    pub fn start(archiver: Archiver, live: Arc<Mutex<Live>>) -> Result<Self, Error> {
        let ((turns, inbox), (finished, done)) = (mpsc::channel(), oneshot::channel());
        let sender = Sender { archiver, live, health: ArchiveHealth::default(), due: Instant::now() };
        let run = move || {
            sender.run(&inbox);
            finished.send(()).ok();
        };
        let thread = std::thread::Builder::new().name("rearm-archive".into());
        thread.spawn(run).map_err(|error| Error::setting("REARM_ARCHIVE", error))?;
        Ok(Self { turns, done })
    }

    pub fn lead(&self) -> Leading<'_> {
        self.turns.send((true, Timestamp::now())).ok();
        Leading(self)
    }

    pub async fn finish(self) {
        drop(self.turns);
        if tokio::time::timeout(LAST_SEND, self.done).await.is_err() {
            tracing::warn!("the archive did not take the last events in time: they stay in the store");
        }
    }
}

impl Sender {
    fn run(mut self, inbox: &mpsc::Receiver<(bool, Timestamp)>) {
        loop {
            match inbox.recv_timeout(TICK) {
                Ok((leads, at)) => {
                    if leads {
                        self.archiver.lead(at)
                    } else {
                        self.archiver.stand_by(at)
                    }
                    self.due = Instant::now();
                    // The next tick also has the events of the takeover.
                    if leads {
                        continue;
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.send(),
            }
            if self.archiver.has_news(Timestamp::now()) {
                self.health.behind_since.get_or_insert_with(Instant::now);
                self.publish();
                if Instant::now() >= self.due {
                    self.send();
                }
            }
        }
    }

    fn send(&mut self) {
        let began = Instant::now();
        match self.archiver.send(Timestamp::now()) {
            Ok(events) => {
                if std::mem::take(&mut self.health.is_failing) {
                    tracing::info!("the archive can be written again");
                }
                (self.health.behind_since, self.due) = (None, if events > 0 { began + EVERY } else { began });
            }
            Err(error) => {
                if !std::mem::replace(&mut self.health.is_failing, true) {
                    tracing::error!(%error, "cannot write to the archive: events wait in the store until it can");
                }
                (self.health.failures, self.due) = (self.health.failures + 1, Instant::now() + RETRY);
            }
        }
        self.publish();
    }

    fn publish(&mut self) {
        let lost = self.archiver.lost();
        if self.health.lost == 0 && lost > 0 {
            tracing::error!("the store is past its limit, so retention drops events that are not archived");
        }
        self.health.lost = lost;
        self.live.lock().archive_health = Some(self.health);
    }
}
