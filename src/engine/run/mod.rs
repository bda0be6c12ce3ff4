//! The loop. It takes answers from the cluster and messages from attempts, and passes each to its owner.
//!
//! Start with `Engine::run`. Whenever `resources` gives a `Change`, `spread` shows it to every other owner. Each
//! pass then starts the writes and attempts that are due, and sleeps until the earliest deadline that any owner has.

mod deletion;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::api::DynamicObject;
use tokio::sync::{
    mpsc::{self, error::TryRecvError},
    watch,
};
use tokio_util::sync::CancellationToken;

use super::{
    attempts::{Attempts, Message, Request},
    calls::{Calls, answer::Answer},
    cluster::{Cluster, Source, WatchEvent, refusal},
    config::Config,
    deletion::Deletion,
    loops::Loops,
    model::{
        change::{Activity, Change, Notice, Uid},
        reading::Reading,
        uses,
        write::Written,
    },
    publish::{Publish, Report, Surroundings},
    queue::Queue,
    resources::Resources,
    runtime::{clock::Clock, fence::Fence},
    telemetry::{
        journal::Journal,
        metrics::{Meter, Metrics},
    },
    wakes::Wakes,
    watches::{ObjectEvent, Watches},
};
use crate::{
    author::{Name, News},
    failure::{Class, Failure},
    lifecycle::{
        Edge, Fact, Input, Reason, State, Target,
        time::{HOUR, after, elapsed},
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
        for (id, life) in self.resources.begin(&self.watches.managed_sources(), self.now) {
            self.queue.restore_hold(&life, self.now);
            self.deletion.recall(&id, &life, self.now);
            life.inputs
                .edges
                .iter()
                .filter(|_| life.closed.is_none())
                .for_each(|edge| self.watches.need(&edge.target));
        }
        let (mut answers, mut messages, mut notifications) = (Vec::new(), Vec::new(), Vec::new());
        let (mut disk, mut slept, mut sweep_at, mut give_up) =
            (store.progress(), Duration::ZERO, self.now, None);
        while fence.is_open() {
            self.now = clock.now();
            if std::mem::replace(&mut slept, clock.slept()) != slept {
                self.now = clock.now();
                self.queue.catch_up(self.now);
            }
            receive(|| self.inbox.answers.try_recv(), &mut answers).for_each(|answer| self.on_answer(answer));
            receive(|| self.inbox.messages.try_recv(), &mut messages)
                .for_each(|message| self.on_message(message));
            receive(|| self.inbox.notifications.try_recv(), &mut notifications)
                .for_each(|one| self.on_notification(one));
            self.pass_time();
            if sweep_at <= self.now {
                sweep_at = after(self.now, HOUR);
                self.sweep();
            }
            self.check_inputs();
            self.check_deletions();
            self.start_writes();
            let writable = disk.borrow_and_update().outage.is_none();
            let is_open = writable && give_up.is_none() && self.watches.has_begun();
            while is_open && self.has_room() && self.start_attempt().is_some() {}
            self.start_writes();
            self.watches.take_orders().into_iter().for_each(|order| self.calls.obey(order));
            std::iter::from_fn(|| self.publish.outbox.next())
                .for_each(|cluster_event| self.calls.post(cluster_event));
            self.meter.dropped_events(std::mem::take(&mut self.publish.outbox.dropped));
            if give_up
                .is_some_and(|limit| limit <= self.now || (self.attempts.is_idle() && self.publish.is_idle()))
            {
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
        self.resources.give(uid, input, self.now).into_iter().for_each(|change| self.spread(change));
    }

    /// Gives the commit that holds them, or none if the log has not taken them.
    fn record(&mut self, uid: &Uid, facts: Vec<Fact>) -> Option<Commit> {
        let change = self.resources.record(uid, facts, self.now)?;
        let commit = (!change.records.is_empty()).then(|| change.resource.commit.clone());
        self.spread(change);
        commit
    }

    fn notice(&mut self, uid: &Uid, notice: Notice) {
        self.resources.notice(uid, notice, self.now).into_iter().for_each(|change| self.spread(change));
    }

    fn on_answer(&mut self, answer: Answer) {
        match answer {
            Answer::Watch(source, _) if !self.watches.is_current(&source) => {}
            Answer::Watch(source, event) => {
                let changes_health = matches!(event, WatchEvent::Listed(_) | WatchEvent::Failed(_));
                self.watches
                    .take(&source, event, self.now)
                    .into_iter()
                    .for_each(|object_event| self.on_object_event(object_event));
                if changes_health {
                    self.report_health();
                }
            }
            Answer::Fetched(source, name, answer) => self
                .watches
                .take_fetched(&source, name, answer)
                .into_iter()
                .for_each(|one| self.on_object_event(one)),
            Answer::Written(uid, source, written) => self.on_written(&uid, &source, written),
            Answer::Posted(is_kept) => self.publish.outbox.posted(is_kept),
            Answer::Probed(departure, exists) => self.close(&departure, exists),
            Answer::Uninstalled(kind, answer) => self.on_uninstalled(kind, answer),
            Answer::HandedOver(uid, answer) => self.on_handed_over(&uid, answer),
            Answer::Leftover(secret) => self.deletion.secrets.suspect(secret),
            Answer::Held(secret, answer) => {
                if let Some((user, notice)) =
                    self.deletion.secrets.answered(&secret, answer.as_ref().err(), self.now)
                {
                    self.notice(&user, notice);
                }
                if let Ok(Some(object)) = answer {
                    self.take_written(&secret, &object, None);
                }
                self.serve_parked();
            }
        }
    }

    fn take_written(&mut self, target: &Target, object: &DynamicObject, removals: Option<u64>) {
        self.watches
            .take_written(target, object, removals)
            .into_iter()
            .for_each(|one| self.on_object_event(one));
    }

    fn serve_parked(&mut self) {
        self.attempts.take_parked().into_iter().for_each(|(uid, read)| self.serve(&uid, read));
    }

    fn on_object_event(&mut self, object_event: ObjectEvent) {
        match object_event {
            ObjectEvent::Present { kind, source, object, went_back } => {
                let (whole, packed) = *object;
                if self.attempts.learn_of_cleanup(kind, &whole) {
                    self.resources
                        .add_implied_uses(self.now)
                        .into_iter()
                        .for_each(|change| self.spread(change));
                }
                let has_cleanup = |resource: &_| self.attempts.adds_finalizer(resource);
                let change = self.resources.observe(
                    (kind, source),
                    (&whole, packed),
                    went_back,
                    has_cleanup,
                    self.now,
                );
                change.into_iter().for_each(|change| self.spread(change));
            }
            ObjectEvent::Gone(uid) => {
                if let Some((change, departure)) = self.resources.remove(&uid, self.now) {
                    self.spread(change);
                    self.depart(departure);
                }
            }
            ObjectEvent::Listed(source) => {
                self.resources.unlisted(&source).into_iter().for_each(|one| self.depart(one))
            }
            ObjectEvent::Fetched => self.serve_parked(),
            ObjectEvent::Changed(source, name, labels) => {
                self.wakes.check_readers(&source.target, &name, &labels);
                if source.target.is_secret() {
                    self.deletion.secrets.check(source.target.at(name.0.as_deref(), Some(&name.1)));
                }
            }
            ObjectEvent::WentBack(source, name, labels) => {
                for uid in self.wakes.readers(&source.target, &name, &labels) {
                    self.on_input_gone_back(&uid, &source.target);
                }
            }
            ObjectEvent::Related(kind, name) => {
                self.resources.named(kind, name).into_iter().for_each(|uid| self.wakes.check(uid.clone()))
            }
            ObjectEvent::Answered { source, has_relations } => {
                if has_relations {
                    self.wakes.check_all();
                }
                self.wakes.check_readers_within(&source.target);
                if self.watches.is_standing(&source) {
                    self.recount_users();
                }
                if source.target.is_secret() || self.watches.is_standing(&source) {
                    self.deletion.secrets.check_all();
                }
                self.serve_parked();
            }
        }
    }

    /// Each watch shows a restore of etcd in its own time. So a reader's own object may show it too early
    /// or too late to keep an old password from being sent.
    fn on_input_gone_back(&mut self, uid: &Uid, kind: &Target) {
        let is_at_risk = self.resources.get(uid).is_some_and(|reader| {
            self.parts.config.kind(reader.kind).options.holds_data()
                && !reader.life.deleting
                && self.watches.has_other_input(reader, kind)
        });
        if is_at_risk {
            self.resources.input_went_back(uid, self.now).into_iter().for_each(|change| self.spread(change));
        }
    }

    fn report_health(&mut self) {
        self.meter.unhealthy(self.watches.unhealthy().count());
        self.unready.send_replace(self.watches.unready_reason());
    }

    fn on_written(&mut self, uid: &Uid, source: &Arc<Source>, written: Written) {
        let resource = self.resources.get(uid);
        let report = self.publish.written(resource, &written, self.now);
        match (report, resource) {
            (Some(Report::Accepted), Some(resource))
                if resource.activity == Activity::Idle && refusal::is_shown_by(&resource.life) =>
            {
                self.wakes.ask(uid.clone(), Reason::Unpublished);
            }
            (Some(Report::Failed), _) => self.meter.write_failed(&source.target.kind),
            (Some(Report::Refused(failure)), _) => {
                self.meter.write_failed(&source.target.kind);
                self.resources
                    .refuse(uid, &failure, self.now)
                    .into_iter()
                    .for_each(|change| self.spread(change));
            }
            _ => {}
        }
        let Some(object) = written.object else { return };
        if written.went_back {
            self.watches.relist(source);
        }
        self.watches
            .take_answer(source, *object)
            .into_iter()
            .for_each(|object_event| self.on_object_event(object_event));
    }

    fn on_message(&mut self, message: Message) {
        if let Some((uid, request)) = self.attempts.open(message, self.now) {
            self.serve(&uid, request);
        }
    }

    fn serve(&mut self, uid: &Uid, request: Request) {
        match request {
            Request::Begun => self.publish.begun(uid, self.now),
            Request::Cleanup(reply) => match self.clearance(uid) {
                Some(clearance) => drop(reply.send(clearance)),
                None => self.attempts.postpone(uid, Request::Cleanup(reply)),
            },
            Request::OrphanWritten(reply) => match self.resources.get(uid) {
                Some(resource) if self.deletion.orphans.is_unwritten(&resource.id) => {
                    self.attempts.postpone(uid, Request::OrphanWritten(reply))
                }
                _ => drop(reply.send(Ok(()))),
            },
            Request::Read(edge, reply) => {
                self.watches.need(&edge.target);
                let Some(reader) = self.resources.get(uid) else { return };
                let mut reading = self.watches.read_for(reader, &edge);
                let used = uses::of(&self.parts.config, reader, &edge, &reading);
                // In the same step as the read, so that no deletion can come between.
                if let Some(key) = used.clone().filter(|key| reader.life.remembered(key).is_none()) {
                    self.tell(uid, Input::Remember(key, Some(String::new())));
                    self.check_secrets();
                }
                if self.deletion.secrets.is_being_held(&edge.target) {
                    reading = Reading::Pending;
                }
                self.attempts.answer(uid, edge, reading, used, reply);
            }
            Request::Tell(News::Remembered { key, value }) => self.tell(uid, Input::Remember(key, value)),
            Request::Tell(News::Work(facts)) => drop(self.record(uid, facts)),
            Request::Log(facts, reply) => {
                let unrecorded = || Failure::new(Class::Transient, "the action could not be recorded");
                reply.send(self.record(uid, facts).ok_or_else(unrecorded)).ok();
            }
            Request::Tell(News::Note { reason, message }) => {
                self.notice(uid, Notice::normal(&reason, message))
            }
            Request::Tell(News::Mended { field, message }) => {
                self.notice(uid, Notice { mended: Some(field), ..Notice::warning("DriftMended", message) })
            }
            Request::Claim(seen, reply) => {
                // In one step with the check, so that no other claim can come between.
                let is_granted = !self.resources.is_claimed(uid, &seen)
                    && self.record(uid, vec![Fact::Outside { event: seen }]).is_some();
                reply.send(Ok(is_granted)).ok();
            }
            Request::Removals(target, reply) => drop(reply.send(Ok(self.watches.removals(&target)))),
            Request::Applied(edge, object, removals, reply) => {
                self.take_written(&edge.target, &object, Some(removals));
                let reading = self.watches.read_written(&edge, *object);
                self.attempts.wrote(uid, &edge, &reading);
                reply.send(Ok(matches!(reading, Reading::Found { ready: true, .. }))).ok();
            }
            Request::Write(need, reply) => {
                self.publish.add(uid, self.attempts.take_status(uid));
                self.publish.wait(uid, (need, reply));
            }
            Request::Ended(result) => {
                let ended = self
                    .resources
                    .get(uid)
                    .and_then(|resource| self.attempts.end(resource, result, self.now));
                let Some(mut ended) = ended else { return };
                let _span = ended.span.entered();
                self.queue.conclude(uid, &mut ended.outcome.result, self.now);
                self.publish.add(uid, ended.status);
                self.resources
                    .finish(uid, ended.number, ended.outcome, self.now)
                    .into_iter()
                    .for_each(|change| self.spread(change));
                // So that the next outcome finds these woken, and wakes others.
                self.wake();
            }
        }
    }

    fn on_notification(&mut self, (group, kind, name): Notification) {
        let uid =
            self.parts.config.find_kind(&group, &kind).and_then(|kind| self.resources.named(kind, name));
        uid.into_iter().for_each(|uid| self.wakes.ask(uid.clone(), Reason::Notified));
    }

    fn pass_time(&mut self) {
        while let Some((uid, ending)) = self.attempts.next_timed_out(self.now) {
            self.serve(&uid, ending);
        }
        while let Some(change) = self.resources.take_back(self.now) {
            self.spread(change);
        }
        if self.watches.pass_time(self.now) {
            self.report_health();
        }
        if self.watches.is_untidy(self.now) {
            self.stop_unused_watches();
        }
    }

    fn stop_unused_watches(&mut self) {
        let edges = self.resources.iter().flat_map(|resource| &resource.life.inputs.edges);
        let running = self.attempts.targets().chain(self.deletion.secrets.targets());
        self.watches.keep_only(edges.map(|edge| &edge.target).chain(running));
    }

    fn sweep(&mut self) {
        self.parts.store.sweep(self.now).ok();
        // Before the first list, the readers that the store knows of are not here yet.
        if self.watches.has_begun() {
            self.stop_unused_watches();
        }
        self.find_leftovers();
        self.loops.forget_quiet(self.now);
        self.queue.forget_idle_scopes(self.now);
    }

    fn check_inputs(&mut self) {
        self.wake();
        while let Some(uid) = self.wakes.next_unchecked() {
            let Some(resource) = self.resources.get(&uid) else { continue };
            resource.life.inputs.edges.iter().for_each(|edge| self.watches.need(&edge.target));
            match self.watches.changed_input(resource) {
                Some(reason) => self.wakes.ask(uid, reason),
                // The chain that it names may have changed.
                None if resource.life.state == State::AwaitingDependency => self.publish.compare(&uid),
                None => {}
            }
            self.wake();
        }
    }

    fn wake(&mut self) {
        while let Some((uid, reason)) = self.wakes.next(self.now) {
            let at_rest = self.resources.get(&uid).filter(|one| one.life.is_at_rest());
            match at_rest {
                Some(resource) if reason == Reason::Notified => self.queue.check_now(resource, self.now),
                _ => self.tell(&uid, Input::Wake(reason)),
            }
        }
    }

    fn start_writes(&mut self) {
        while let Some(uid) = self.publish.next(self.now) {
            let Some(resource) = self.resources.get(&uid) else { continue };
            let around = || Surroundings {
                dependency: resource
                    .life
                    .waiting_for
                    .clone()
                    .map(|on| self.watches.read(&Edge { target: *on, ..Edge::default() })),
                scope_held_until: self.queue.held_until(resource, self.now),
                turn_by: self.queue.turn_by(&uid),
            };
            self.publish
                .write(resource, around, self.now)
                .into_iter()
                .for_each(|write| self.calls.write(write));
        }
    }

    /// Attempts wait for a backlog of status writes, which an edit's own write would queue behind.
    /// Timers alone can make it twice the workers long, so an edit is let in above that, and an
    /// urgent one above what new objects make.
    fn has_room(&mut self) -> bool {
        let rounds = self.publish.backlog();
        rounds == 0 || (rounds < 6 && self.queue.has_due_edit(rounds >= 3, self.now))
    }

    /// None if nothing is due, or no worker is free.
    fn start_attempt(&mut self) -> Option<()> {
        let (uid, due) = self.queue.next(self.now)?;
        let change = self.resources.start(&uid, self.wakes.take_put_off(&uid), self.now)?;
        let resource = &change.resource;
        if resource.activity == Activity::Attempting {
            self.meter.started(&resource.id.kind, elapsed(due, self.now));
            self.attempts.start(
                resource,
                self.publish.object_as_written(resource),
                self.watches.related_version(resource),
            );
        }
        self.spread(change);
        Some(())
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
