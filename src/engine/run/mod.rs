//! The loop. It takes answers from the cluster and messages from attempts, and passes each to its owner.
//!
//! Start with `Engine::run`. Whenever `resources` gives a `Change`, `broadcast` shows it to every other owner. Each
//! pass then starts the writes and attempts that are due, and sleeps until the earliest deadline that any owner has.
//!
//! The other files are more methods of `Engine`. `answers` takes what the cluster sends, `requests` what attempts
//! send, and `due` what the clock brings. `deletion` has every step that blocks or frees a deletion.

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
    releases::Releases,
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

/// How many messages of each sort are handled in one pass.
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
    /// The seed of the generator of jitter.
    pub seed: u64,
    /// Where this operator's history is served.
    pub address: Option<String>,
    /// Another replica has led since this store was last used.
    pub others_led: bool,
    /// The cluster may have been restored, in a way that this store cannot tell.
    pub may_be_restored: bool,
    /// When this store's last term as leader was last awake, if nobody has led since.
    pub asleep_since: Option<Timestamp>,
}

/// One call of `Handle::wake`.
struct Notification {
    group: String,
    kind: String,
    name: Name,
}

/// The host's way to a running engine.
#[derive(Clone)]
pub(crate) struct Remote {
    notifications: mpsc::Sender<Notification>,
    unready: watch::Receiver<Option<String>>,
    /// The names of the managed kinds.
    pub kinds: Vec<String>,
}

impl Remote {
    /// Asks for an attempt on an object. False if too many such calls are waiting, or the engine has stopped.
    pub fn wake(&self, group: String, kind: String, name: Name) -> bool {
        self.notifications.try_send(Notification { group, kind, name }).is_ok()
    }

    /// Why the engine cannot do its work, if it cannot.
    pub fn unready_reason(&self) -> Option<String> {
        self.unready.borrow().clone()
    }
}

/// The channels into the loop: from the cluster, from attempts, and from the host.
struct Inbox {
    answers: mpsc::Receiver<Answer>,
    messages: mpsc::UnboundedReceiver<Message>,
    notifications: mpsc::Receiver<Notification>,
}

/// What has ended the loop's sleep, and is handled in the next pass.
#[derive(Default)]
struct Received {
    answers: Vec<Answer>,
    messages: Vec<Message>,
    notifications: Vec<Notification>,
}

/// The owners, and the loop's own state. Dropping it ends every attempt at once, which is what losing the lead needs.
pub(crate) struct Engine {
    watches: Watches,
    resources: Resources,
    wakes: Wakes,
    queue: Queue,
    attempts: Attempts,
    publish: Publish,
    deletion: Deletion,
    releases: Releases,
    loops: Loops,

    parts: Parts,
    inbox: Inbox,
    calls: Calls,
    meter: Meter,
    journal: Journal,
    unready: watch::Sender<Option<String>>,
    /// The time of the present pass. It is read once, so that all owners agree on it.
    now: Timestamp,
}

impl Engine {
    pub fn new(parts: Parts) -> (Self, Remote) {
        let Parts { config, cluster, store, clock, fence, .. } = &parts;
        let (calls, answers) = Calls::new(cluster.clone(), fence.clone());
        let (attempts, messages) =
            Attempts::new(config.clone(), cluster.clone(), clock.clone(), fence.clone(), store.id());
        let (notifier, notifications) = mpsc::channel(NOTIFICATIONS);
        let watches = Watches::new(config.clone());
        let unready = watch::Sender::new(watches.unready_reason());
        let remote = Remote {
            notifications: notifier,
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
            releases: Releases::new(config),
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
        let mut received = Received::default();
        let mut disk = store.progress();
        let mut known_suspension = Duration::ZERO;
        let mut sweep_at = self.now;
        // Set once `stop` has come.
        let mut grace_ends: Option<Timestamp> = None;
        while fence.is_open() {
            self.now = clock.now();
            // If the machine has been suspended, many timers are overdue at once, and the queue must pace them.
            let suspension = clock.slept();
            if suspension != known_suspension {
                known_suspension = suspension;
                // The clock may have jumped only after the reading above.
                self.now = clock.now();
                self.queue.catch_up(self.now);
            }

            self.handle_inbox(&mut received);
            self.pass_time();
            if sweep_at <= self.now {
                sweep_at = after(self.now, HOUR);
                self.sweep();
            }
            self.check_inputs();
            self.check_deletions();
            self.advance_releases();

            // An attempt's start must be on disk before it runs.
            let is_disk_writable = disk.borrow_and_update().outage.is_none();
            let may_start_attempts = is_disk_writable && grace_ends.is_none() && self.watches.has_begun();
            // Writes go first, since their backlog decides whether there is room for attempts.
            self.start_writes();
            if may_start_attempts {
                self.start_attempts();
            }
            // Those starts are news for status too.
            self.start_writes();
            self.start_other_calls();

            let is_idle = self.attempts.is_idle() && self.publish.is_idle();
            if grace_ends.is_some_and(|end| end <= self.now || is_idle) {
                return;
            }

            // An attempt that is due and cannot start is no deadline, or the loop would spin.
            let next_attempt =
                if may_start_attempts && self.has_room() { self.queue.next_deadline(self.now) } else { None };
            let deadlines = [next_attempt, self.next_deadline_of_other_owners(), grace_ends];
            let wake_at = deadlines.into_iter().flatten().fold(sweep_at, Timestamp::min);
            tokio::select! {
                // A fixed order, so that a run can be repeated.
                biased;
                () = fence.closed() => {}
                () = stop.cancelled(), if grace_ends.is_none() => {
                    grace_ends = Some(after(clock.now(), config.shutdown_grace));
                    self.publish.stop();
                }
                // A closed channel gives 0 at once, which the pattern turns into a branch that is disabled.
                1.. = self.inbox.answers.recv_many(&mut received.answers, BATCH) => {}
                1.. = self.inbox.messages.recv_many(&mut received.messages, BATCH) => {}
                1.. = self.inbox.notifications.recv_many(&mut received.notifications, BATCH) => {}
                _ = disk.changed(), if !is_disk_writable => {}
                () = clock.sleep_until(wake_at) => {}
            }
        }
    }

    /// Tells the owners what the store knows, before any watch has answered.
    fn recall_stored_resources(&mut self) {
        for (id, life) in self.resources.begin(&self.watches.managed_sources(), self.now) {
            self.queue.restore_throttle(&life, self.now);
            self.deletion.recall(&id, &life, self.now);
            // What each resource has read is watched again, to find what changed while the operator was down.
            if life.closed.is_none() {
                for edge in &life.inputs.edges {
                    self.watches.need(&edge.target);
                }
            }
        }
    }

    /// Handles a batch from each channel. `select!` favours the first that is ready, so taking from all of
    /// them here keeps one from starving another.
    fn handle_inbox(&mut self, received: &mut Received) {
        for answer in take_batch(&mut received.answers, || self.inbox.answers.try_recv()) {
            self.on_answer(answer);
        }
        for message in take_batch(&mut received.messages, || self.inbox.messages.try_recv()) {
            self.on_message(message);
        }
        for notification in take_batch(&mut received.notifications, || self.inbox.notifications.try_recv()) {
            self.on_notification(notification);
        }
    }

    /// The earliest deadline of any owner but the queue.
    fn next_deadline_of_other_owners(&self) -> Option<Timestamp> {
        let deadlines = [
            self.watches.next_deadline(),
            self.resources.next_deadline(),
            self.wakes.next_deadline(),
            self.attempts.next_deadline(),
            self.publish.next_deadline(),
            self.deletion.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Broadcasts each of `changes`, which is most often an `Option`.
    fn broadcast_all(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.broadcast(change);
        }
    }

    /// Shows a change to every other owner.
    fn broadcast(&mut self, change: Change) {
        let resource = &change.resource;
        let now = self.now;
        self.meter.follow(&change, now);
        self.journal.follow(&change, now);
        self.attempts.follow(&change);
        self.watches.follow(&change, now);
        self.wakes.follow(&change, now);
        self.queue.follow(&change, now);
        let is_scope_throttled = self.queue.throttled_until(resource, now).is_some();
        self.publish.follow(&change, is_scope_throttled, now);
        self.deletion.follow(&change, now);
        self.releases.follow(&change, now);
        for loop_count in self.loops.follow(&change, now) {
            self.meter.looped(&resource.id.kind, loop_count.of);
            if let Some(notice) = loop_count.notice {
                tracing::warn!(resource = %resource.id, "{}", notice.message);
                self.publish.notice(&resource.id, &resource.source, &resource.commit, &notice, now);
            }
        }
        if change.closes_log() {
            self.report_orphan(&resource.id, &resource.source, &resource.life);
        }
    }

    /// Gives one input to a resource's machine.
    fn give(&mut self, uid: &Uid, input: Input) {
        let change = self.resources.give(uid, input, self.now);
        self.broadcast_all(change);
    }

    /// Appends facts to a resource's log. Gives the commit that contains them, or none if the log has not taken them.
    fn record(&mut self, uid: &Uid, facts: Vec<Fact>) -> Option<Commit> {
        let change = self.resources.record(uid, facts, self.now)?;
        let commit = (!change.records.is_empty()).then(|| change.resource.commit.clone());
        self.broadcast(change);
        commit
    }

    /// Puts a notice in a resource's history, and has it posted as an Event.
    fn notice(&mut self, uid: &Uid, notice: Notice) {
        let change = self.resources.notice(uid, notice, self.now);
        self.broadcast_all(change);
    }

    fn on_notification(&mut self, Notification { group, kind, name }: Notification) {
        for kind in self.parts.config.reconcilers_of(&group, &kind) {
            if let Some(uid) = self.resources.named(kind, name.clone()) {
                self.wakes.ask(uid.clone(), Reason::Notified);
            }
        }
    }
}

/// Takes what is in `received`, and up to a batch more of what has come since.
fn take_batch<T>(received: &mut Vec<T>, mut try_recv: impl FnMut() -> Result<T, TryRecvError>) -> Vec<T> {
    received.extend(std::iter::from_fn(|| try_recv().ok()).take(BATCH));
    std::mem::take(received)
}
