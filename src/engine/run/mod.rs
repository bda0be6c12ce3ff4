//! The loop. It takes answers from the cluster and messages from attempts, and passes each to its owner.
//!
//! Start with `Engine::run`. Whenever `resources` gives a `Change`, `spread` shows it to every other owner. Each
//! pass then starts the writes and attempts that are due, and sleeps until the earliest deadline that any owner has.
//!
//! `answers` takes what the cluster sends, `requests` what attempts send, and `due` what the clock brings.

mod answers;
mod deletion;
mod due;
mod requests;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::sync::{
    mpsc::{self, error::TryRecvError},
    watch,
};
use tokio_util::sync::CancellationToken;

use super::{
    attempts::{Attempts, Message},
    calls::{Calls, answer::Answer},
    cluster::Cluster,
    config::Config,
    deletion::Deletion,
    loops::Loops,
    model::change::{Change, Notice, Uid},
    publish::Publish,
    queue::Queue,
    resources::Resources,
    runtime::{clock::Clock, fence::Fence},
    telemetry::{
        journal::Journal,
        metrics::{Meter, Metrics},
    },
    wakes::Wakes,
    watches::Watches,
};
use crate::{
    author::Name,
    lifecycle::{
        Fact, Input, Reason,
        time::{HOUR, after},
    },
    store::{Commit, Store},
};

/// How many messages of each sort are handled between two looks at the queue.
const BATCH: usize = 256;
/// How many calls of `Handle::wake` can wait.
const NOTIFICATIONS: usize = 65_536;

/// What an engine works with.
#[derive(Clone)]
pub(crate) struct Parts {
    pub config: Arc<Config>,
    pub cluster: Arc<dyn Cluster>,
    pub store: Store,
    pub metrics: Metrics,
    pub clock: Clock,
    pub fence: Fence,
    pub seed: u64,
    /// Where this operator's history is served.
    pub address: Option<String>,
    /// Another replica has led since this store was last used.
    pub others_led: bool,
    /// The cluster may have been restored, in a way that this store cannot tell.
    pub may_be_restored: bool,
    /// When the last term was last awake, if nobody has led since.
    pub asleep_since: Option<Timestamp>,
}

/// A group, a kind and a name.
type Notification = (String, String, Name);

/// The host's way to a running engine.
#[derive(Clone)]
pub(crate) struct Remote {
    wakes: mpsc::Sender<Notification>,
    unready: watch::Receiver<Option<String>>,
    pub kinds: Vec<String>,
}

impl Remote {
    pub fn wake(&self, group: String, kind: String, name: Name) -> bool {
        self.wakes.try_send((group, kind, name)).is_ok()
    }

    pub fn unready_reason(&self) -> Option<String> {
        self.unready.borrow().clone()
    }
}

struct Inbox {
    answers: mpsc::Receiver<Answer>,
    messages: mpsc::UnboundedReceiver<Message>,
    notifications: mpsc::Receiver<Notification>,
}

/// Dropping it ends every attempt at once, which is what losing the lead needs.
pub(crate) struct Engine {
    watches: Watches,
    resources: Resources,
    wakes: Wakes,
    queue: Queue,
    attempts: Attempts,
    publish: Publish,
    deletion: Deletion,
    loops: Loops,

    parts: Parts,
    inbox: Inbox,
    calls: Calls,
    meter: Meter,
    journal: Journal,
    unready: watch::Sender<Option<String>>,
    now: Timestamp,
}

impl Engine {
    pub fn new(parts: Parts) -> (Self, Remote) {
        let Parts { config, cluster, store, clock, fence, .. } = &parts;
        let (calls, answers) = Calls::new(cluster.clone(), fence.clone());
        let (attempts, messages) =
            Attempts::new(config.clone(), cluster.clone(), clock.clone(), fence.clone(), store.id());
        let (wakes, notifications) = mpsc::channel(NOTIFICATIONS);
        let watches = Watches::new(config.clone());
        let unready = watch::Sender::new(watches.unready_reason());
        let remote = Remote {
            wakes,
            unready: unready.subscribe(),
            kinds: config.kinds.iter().map(|kind| kind.target.kind.clone()).collect(),
        };
        let engine = Self {
            watches,
            resources: Resources::new(config.clone(), store.clone(), parts.seed, parts.others_led),
            wakes: Wakes::new(config.clone()),
            queue: Queue::new(config, parts.asleep_since).checking_all(parts.may_be_restored),
            attempts,
            publish: Publish::new(config.clone(), store.id(), parts.address.clone()),
            deletion: Deletion::new(config),
            loops: Loops::default(),
            inbox: Inbox { answers, messages, notifications },
            calls,
            meter: Meter::new(parts.metrics.clone(), config),
            journal: Journal::default(),
            unready,
            now: clock.now(),
            parts,
        };
        (engine, remote)
    }

    /// Runs until `stop`, and then lets running attempts and writes end within the grace period.
    /// It ends at once when the fence closes.
    pub async fn run(mut self, stop: CancellationToken) {
        let Parts { clock, fence, store, config, .. } = self.parts.clone();
        self.recall_stored_resources();
        // What `select!` below has received, for the next pass to handle.
        let (mut answers, mut messages, mut notifications) = (Vec::new(), Vec::new(), Vec::new());
        let mut disk = store.progress();
        let mut slept = Duration::ZERO;
        let mut sweep_at = self.now;
        // The end of the grace period, once `stop` has come.
        let mut give_up = None;
        while fence.is_open() {
            self.now = clock.now();
            // The machine has been suspended, so many timers are overdue at once.
            if std::mem::replace(&mut slept, clock.slept()) != slept {
                self.now = clock.now();
                self.queue.catch_up(self.now);
            }

            for answer in receive(|| self.inbox.answers.try_recv(), &mut answers) {
                self.on_answer(answer);
            }
            for message in receive(|| self.inbox.messages.try_recv(), &mut messages) {
                self.on_message(message);
            }
            for notification in receive(|| self.inbox.notifications.try_recv(), &mut notifications) {
                self.on_notification(notification);
            }

            self.pass_time();
            if sweep_at <= self.now {
                sweep_at = after(self.now, HOUR);
                self.sweep();
            }
            self.check_inputs();
            self.check_deletions();

            // Writes go first, since their backlog decides whether there is room for attempts.
            self.start_writes();
            // An attempt's start must be on disk before it runs.
            let writable = disk.borrow_and_update().outage.is_none();
            let is_open = writable && give_up.is_none() && self.watches.has_begun();
            while is_open && self.has_room() && self.start_attempt().is_some() {}
            // Those starts are news for status too.
            self.start_writes();
            self.start_other_calls();

            let is_idle = self.attempts.is_idle() && self.publish.is_idle();
            if give_up.is_some_and(|limit| limit <= self.now || is_idle) {
                return;
            }

            let deadlines = [
                (is_open && self.has_room()).then(|| self.queue.next_deadline(self.now)).flatten(),
                self.watches.next_deadline(),
                self.resources.next_deadline(),
                self.wakes.next_deadline(),
                self.attempts.next_deadline(),
                self.publish.next_deadline(),
                self.deletion.next_deadline(),
                give_up,
            ];
            tokio::select! {
                biased;
                () = fence.closed() => {}
                () = stop.cancelled(), if give_up.is_none() => {
                    give_up = Some(after(clock.now(), config.shutdown_grace));
                    self.publish.stop();
                }
                1.. = self.inbox.answers.recv_many(&mut answers, BATCH) => {}
                1.. = self.inbox.messages.recv_many(&mut messages, BATCH) => {}
                1.. = self.inbox.notifications.recv_many(&mut notifications, BATCH) => {}
                _ = disk.changed(), if !writable => {}
                () = clock.sleep_until(deadlines.into_iter().flatten().fold(sweep_at, Timestamp::min)) => {}
            }
        }
    }

    /// Tells the owners what the store knows, before any watch has answered.
    fn recall_stored_resources(&mut self) {
        for (id, life) in self.resources.begin(&self.watches.managed_sources(), self.now) {
            self.queue.restore_hold(&life, self.now);
            self.deletion.recall(&id, &life, self.now);
            if life.closed.is_none() {
                for edge in &life.inputs.edges {
                    self.watches.need(&edge.target);
                }
            }
        }
    }

    fn spread_all(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.spread(change);
        }
    }

    /// Shows a change to every other owner.
    fn spread(&mut self, change: Change) {
        let (resource, now) = (&change.resource, self.now);
        self.meter.follow(&change, now);
        self.journal.follow(&change, now);
        self.attempts.follow(&change);
        self.watches.follow(&change, now);
        self.wakes.follow(&change, now);
        self.queue.follow(&change, now);
        self.publish.follow(&change, self.queue.held_until(resource, now).is_some(), now);
        self.deletion.follow(&change, now);
        for loop_count in self.loops.follow(&change, now) {
            self.meter.looped(&resource.id.kind, loop_count.of);
            if let Some(notice) = loop_count.notice {
                tracing::warn!(resource = %resource.id, "{}", notice.message);
                self.publish.notice(&resource.id, &resource.source, &resource.commit, &notice, now);
            }
        }
        if change.has(|fact| matches!(fact, Fact::Closed { .. })) {
            self.report_orphan(&resource.id, &resource.source, &resource.life);
        }
    }

    fn tell(&mut self, uid: &Uid, input: Input) {
        let change = self.resources.give(uid, input, self.now);
        self.spread_all(change);
    }

    /// Gives the commit that holds them, or none if the log has not taken them.
    fn record(&mut self, uid: &Uid, facts: Vec<Fact>) -> Option<Commit> {
        let change = self.resources.record(uid, facts, self.now)?;
        let commit = (!change.records.is_empty()).then(|| change.resource.commit.clone());
        self.spread(change);
        commit
    }

    fn notice(&mut self, uid: &Uid, notice: Notice) {
        let change = self.resources.notice(uid, notice, self.now);
        self.spread_all(change);
    }

    fn on_notification(&mut self, (group, kind, name): Notification) {
        let uid =
            self.parts.config.find_kind(&group, &kind).and_then(|kind| self.resources.named(kind, name));
        uid.into_iter().for_each(|uid| self.wakes.ask(uid.clone(), Reason::Notified));
    }
}

/// What `batch` holds and what has come since, so that no sort of message starves another.
fn receive<T>(
    mut next: impl FnMut() -> Result<T, TryRecvError>,
    batch: &mut Vec<T>,
) -> std::vec::IntoIter<T> {
    batch.extend(std::iter::from_fn(|| next().ok()).take(BATCH));
    std::mem::take(batch).into_iter()
}
