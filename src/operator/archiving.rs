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

/// How often the store is checked for news.
const TICK: Duration = Duration::from_secs(2);
/// News goes at once after a quiet time, and then this often.
const EVERY: Duration = Duration::from_secs(45);
const RETRY: Duration = Duration::from_secs(10);
/// How long a shutdown waits for the last send. With the attempts' own grace, this fits the 30 s that a
/// pod has by default.
const LAST_SEND: Duration = Duration::from_secs(5);

/// The operator's end of the thread.
pub(super) struct Archiving {
    /// Dropping it has the thread send once more, and end.
    terms: mpsc::Sender<TermEvent>,
    done: oneshot::Receiver<()>,
}

/// A change of whether this replica leads. It carries its time, since the thread may be busy with a send.
enum TermEvent {
    Began(Timestamp),
    Ended(Timestamp),
}

/// The term lasts as long as this does.
pub(super) struct Leading<'a>(&'a Archiving);

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        self.0.terms.send(TermEvent::Ended(Timestamp::now())).ok();
    }
}

/// The state of the thread.
struct Worker {
    archiver: Archiver,
    live: Arc<Mutex<Live>>,
    health: ArchiveHealth,
    /// The earliest time for the next send.
    due: Instant,
}

impl Archiving {
    pub fn start(archiver: Archiver, live: Arc<Mutex<Live>>) -> Result<Self, Error> {
        let (terms, inbox) = mpsc::channel();
        let (finished, done) = oneshot::channel();
        let worker = Worker { archiver, live, health: ArchiveHealth::default(), due: Instant::now() };
        let run = move || {
            worker.run(&inbox);
            finished.send(()).ok();
        };
        let thread = std::thread::Builder::new().name("rearm-archive".into());
        thread.spawn(run).map_err(|error| Error::setting("REARM_ARCHIVE", error))?;
        Ok(Self { terms, done })
    }

    /// Tells the archive that a term begins.
    pub fn lead(&self) -> Leading<'_> {
        self.terms.send(TermEvent::Began(Timestamp::now())).ok();
        Leading(self)
    }

    /// Has the last events sent, and waits a short while for that.
    pub async fn finish(self) {
        drop(self.terms);
        if tokio::time::timeout(LAST_SEND, self.done).await.is_err() {
            tracing::warn!("the archive did not take the last events in time: they stay in the store");
        }
    }
}

impl Worker {
    fn run(mut self, inbox: &mpsc::Receiver<TermEvent>) {
        loop {
            match inbox.recv_timeout(TICK) {
                Ok(TermEvent::Began(at)) => {
                    self.archiver.lead(at);
                    self.due = Instant::now();
                    // The send waits for the next tick, which also has the events of the takeover.
                    continue;
                }
                Ok(TermEvent::Ended(at)) => {
                    self.archiver.stand_by(at);
                    self.due = Instant::now();
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    self.send();
                    return;
                }
            }
            if self.archiver.has_news(Timestamp::now()) {
                self.health.behind_since.get_or_insert_with(Instant::now);
                self.report_health();
                if Instant::now() >= self.due {
                    self.send();
                }
            }
        }
    }

    /// Sends once. Only the first failure of a run is logged, and the end of that run.
    fn send(&mut self) {
        let began = Instant::now();
        match self.archiver.send(Timestamp::now()) {
            Ok(events) => {
                if self.health.is_failing {
                    tracing::info!("the archive can be written again");
                }
                self.health.is_failing = false;
                self.health.behind_since = None;
                // A send with no events does not end a quiet time.
                self.due = if events > 0 { began + EVERY } else { began };
            }
            Err(error) => {
                if !self.health.is_failing {
                    tracing::error!(%error, "cannot write to the archive: events wait in the store until it can");
                }
                self.health.is_failing = true;
                self.health.failures += 1;
                self.due = Instant::now() + RETRY;
            }
        }
        self.report_health();
    }

    /// Shows the archive's health to the handles, for their metrics.
    fn report_health(&mut self) {
        let lost = self.archiver.lost();
        if self.health.lost == 0 && lost > 0 {
            tracing::error!("the store is past its limit, so retention drops events that are not archived");
        }
        self.health.lost = lost;
        self.live.lock().archive_health = Some(self.health);
    }
}
