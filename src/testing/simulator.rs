//! The real engine and store, in virtual time.

#![expect(
    clippy::expect_used,
    reason = "this runs in tests, where a simulator that cannot start should panic"
)]

use std::{fmt, rc::Rc, sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{Resource, ResourceExt, api::DynamicObject};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{
    Fault, Object, Step, World,
    accidents::Scene,
    api_server, backups,
    cloud::State,
    cluster::FakeCluster,
    hazard::Hazard,
    objects::{Objects, Refusal},
    replica::{Replica, Role},
    tripwire::Counted,
};
use crate::{
    Handle, Operator, annotations,
    author::target_of,
    engine::{Clock, ClusterEvent, Part, Source},
    lifecycle::{
        Lifecycle, Period, Record, Target,
        time::{HOUR, after},
    },
    query::Query,
    store::{ResourceId, Store},
};

/// 2030-01-01T00:00:00Z
pub(super) const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// Runs an operator with no cluster and no waiting. The same seed gives the same run.
///
/// It has a runtime of its own, so use it from a plain `#[test]`. Whatever a reconciler awaits
/// must be tokio's time, the [`World`], the attempt, or a reply from [`World::serve`] or
/// [`World::proxy`]: other I/O does not hold virtual time back.
pub struct Simulator {
    pub(super) objects: Arc<Mutex<Objects>>,
    cluster: Arc<FakeCluster>,
    pub(super) running: Option<Replica>,
    second: Option<Replica>,
    /// The second cluster of a recovery drill, and its operator.
    drill: Option<(Arc<FakeCluster>, Replica)>,
    /// The leader's store, and the other replica's.
    pub(super) stores: (Store, Option<Store>),
    commits_resume: Option<Timestamp>,
    /// Whether any start of the operator has asked for no timed re-arm.
    pub(super) has_untimed_policy: bool,
    /// Whether the cluster has been restored, replaced or shared.
    pub(super) has_gone_backwards: bool,
    /// What may rightly never be Ready.
    pub(super) blocks: Vec<Block>,
    build: Box<dyn Fn(&World) -> Operator>,
    world: World,
    random: fastrand::Rng,
    runtime: Runtime,
}

type Condition = Rc<dyn Fn(&Simulator, &Object) -> bool>;

/// A reason for not being Ready that the author expects.
#[derive(Clone)]
pub(super) struct Block {
    /// A failure's code or class, or the reason of a wait.
    pub word: String,
    /// None for a failure that is final.
    pub lasts_while: Option<Condition>,
}

/// A Kubernetes Event that the operator posted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PostedEvent {
    /// Whether its type is Warning, and not Normal.
    pub warning: bool,
    /// One word, which for a failure is its class.
    pub reason: String,
    /// Its note.
    pub message: String,
    /// How many times it has happened.
    pub count: u32,
}

fn new_store(random: &mut fastrand::Rng) -> Store {
    Store::scratch(format!("{:016x}", random.u64(..))).expect("a temporary store")
}

/// Unlike the operator, a test can read an object that is [spoilt](Step::Spoil).
fn typed<K: DeserializeOwned>(object: &DynamicObject) -> Option<K> {
    serde_json::from_value(json!(object)).ok()
}

impl Simulator {
    /// Starts the operator that `build` gives, and calls it again at each restart.
    ///
    /// The operator's client, listeners, store folder and election are not used.
    ///
    /// # Panics
    ///
    /// Within an async test, or if the operator's settings are wrong.
    pub fn new(seed: u64, build: impl Fn(&World) -> Operator + 'static) -> Self {
        Self::starting_at(START, seed, build)
    }

    pub(super) fn starting_at(
        start: Timestamp,
        seed: u64,
        build: impl Fn(&World) -> Operator + 'static,
    ) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .build()
            .expect("a runtime");
        let context = runtime.enter();
        let (clock, mut random) = (Clock::starting_at(start), fastrand::Rng::with_seed(seed));
        let objects = Arc::new(Mutex::new(Objects::new(seed, clock.clone())));
        let world = World::new(clock, api_server::client(objects.clone()));
        drop(context);
        let stores = (new_store(&mut random), None);
        let mut simulator = Self {
            cluster: Arc::new(FakeCluster {
                objects: objects.clone(),
                faults: Mutex::default(),
                world: world.clone(),
            }),
            objects,
            running: None,
            second: None,
            drill: None,
            stores,
            commits_resume: None,
            has_untimed_policy: false,
            has_gone_backwards: false,
            blocks: Vec::new(),
            build: Box::new(build),
            world,
            random,
            runtime,
        };
        simulator.start();
        simulator
    }

    /// The fake cloud and the client.
    pub fn world(&self) -> &World {
        &self.world
    }

    /// Virtual time.
    pub fn now(&self) -> Timestamp {
        self.world.now()
    }

    /// Kills the operator at once. Objects can change while it is down.
    pub fn stop(&mut self) {
        if let Some(running) = self.running.take() {
            if self.stores.0.is_behind() {
                self.in_scene(|scene| scene.before_the_log_is_lost());
            }
            let is_busy = !self.world.ledger.lock().running.is_empty();
            self.count(is_busy, Hazard::Crash);
            running.kill(&self.runtime);
            self.stores.0.reload().expect("a log that replays");
        }
    }

    /// Starts the operator on its store, after killing it if it runs.
    pub fn start(&mut self) {
        self.lead(false);
    }

    fn lead(&mut self, after_another: bool) {
        self.stop();
        self.commits_resume = None;
        self.stores.0.stall(false);
        self.running =
            Some(self.launch(&self.cluster.clone(), &self.stores.0.clone(), Role::Leader { after_another }));
    }

    fn launch(&mut self, cluster: &Arc<FakeCluster>, store: &Store, role: Role) -> Replica {
        let _context = self.runtime.enter();
        let operator = (self.build)(&self.world);
        operator.validate().expect("valid settings");
        let config = &operator.config;
        self.has_untimed_policy |=
            config.kinds.iter().any(|kind| kind.options.policy.or(&config.policy).rearm() == Period::NEVER);
        Replica::start(operator, cluster, store, role, self.random.u64(..))
    }

    /// Does one thing. The operator reacts when time next passes.
    pub fn step(&mut self, step: Step) {
        let now = self.now();
        self.has_gone_backwards |= matches!(
            step,
            Step::Restore | Step::Replace(_) | Step::Recreate(_) | Step::Move(_) | Step::SecondOperator(_)
        );
        self.in_scene(|scene| scene.before(&step));
        match step {
            Step::Approve(object) => self.in_scene(|scene| scene.approve(&object.target)),
            Step::Abandon(object) => self.annotate(object, annotations::DELETION_POLICY, Some("abandon")),
            Step::DeleteAll(object) => self.in_scene(|scene| scene.delete_all(&object)),
            Step::Uninstall(object) => self.in_scene(|scene| scene.uninstall(&object)),
            Step::Drill(true) => self.begin_drill(),
            Step::Drill(false) => self.tear_down_drill(),
            Step::Apply(object) => self.change(|objects| objects.upsert(&object)),
            Step::Delete(object) => {
                self.change(|objects| backups::delete(&self.world, objects, &object.target))
            }
            Step::Retry(object) => {
                let token = self.random.u64(..).to_string();
                self.annotate(object, annotations::RETRY, Some(&token));
            }
            Step::Pause(object, paused) => {
                self.annotate(object, annotations::PAUSED, paused.then_some("true"))
            }
            Step::Advance(time) => self.advance(time),
            Step::Crash => self.start(),
            Step::LoseDisk | Step::Failover => {
                self.stop();
                self.count(true, Hazard::LostDisk);
                let is_failover = matches!(step, Step::Failover);
                let next =
                    self.stores.1.take_if(|_| is_failover).unwrap_or_else(|| new_store(&mut self.random));
                let previous = std::mem::replace(&mut self.stores.0, next);
                self.stores.1 = if is_failover { Some(previous) } else { self.stores.1.take() };
                self.lead(true);
            }
            Step::FailStatusWrites(count) => self.cluster.faults.lock().failing_status_writes = count,
            Step::RefuseWrites(which, length) => {
                self.cluster.faults.lock().refused = Some((which, after(now, length)))
            }
            Step::DelayWatches(delay) => {
                self.objects.lock().feeds.delay = delay.min(crate::lifecycle::time::LONGEST)
            }
            Step::DropWatches(length) => {
                self.change(|objects| objects.feeds.begin_outage(after(now, length), None))
            }
            Step::FailWatches(length) => {
                let error =
                    Refusal(503, "ServiceUnavailable", "the simulator failed this watch".into()).failure();
                self.change(|objects| objects.feeds.begin_outage(after(now, length), Some(error)));
            }
            Step::Spoil(object, is_spoilt) => self.annotate(
                object,
                annotations::UNREADABLE,
                is_spoilt.then_some("the simulator has spoilt it"),
            ),
            Step::ForbidNamespace(name, is_forbidden) => {
                self.change(|objects| objects.feeds.forbid(&name, is_forbidden))
            }
            Step::SilenceWatches => self.change(|objects| objects.feeds.silence()),
            Step::DelayCommits(length) => {
                self.commits_resume = Some(after(now, length));
                self.stores.0.stall(true);
            }
            Step::Snapshot => self.change(Objects::snapshot),
            Step::Restore => {
                self.change(|objects| backups::restore(&self.world, objects));
                // Two operators undo each other's checkpoints, so neither can tell a restore.
                self.in_scene(|scene| {
                    scene.after_restore(Some(&self.stores.0).filter(|_| self.second.is_none()))
                });
            }
            Step::Replace(object) => self.change(|objects| backups::replace(&self.world, objects, object)),
            Step::Recreate(ref object) | Step::Move(ref object) => {
                let (target, with_status) = (&object.target, matches!(step, Step::Recreate(_)));
                let kinds = self.running.iter().flat_map(|running| &running.config.kinds);
                let has_identity = kinds
                    .into_iter()
                    .any(|kind| kind.target.kind == target.kind && kind.options.has_identity());
                self.change(|objects| {
                    backups::recreate(&self.world, objects, target, with_status, has_identity)
                });
            }
            Step::Copy(object, name) => self.change(|objects| _ = objects.copy(&object.target, &name)),
            Step::Confirm(object) => {
                if let Some(id) = self.lifecycle(&object).inherited_id() {
                    self.annotate(&object, annotations::ADOPTED, None);
                    self.annotate(&object, annotations::ADOPT, Some(id));
                }
            }
            Step::SecondOperator(false) => {
                self.second.take().into_iter().for_each(|second| second.kill(&self.runtime))
            }
            Step::SecondOperator(true) => {
                self.step(Step::SecondOperator(false));
                let store = new_store(&mut self.random);
                self.second = Some(self.launch(&self.cluster.clone(), &store, Role::Second));
            }
            Step::Sleep(length) => self.change(|_| self.world.clock.follow(after(now, length))),
            Step::Fault(fault) => self.world.faults.lock().add(fault, now),
            Step::AdvanceCalls(count) => self.advance_by(Counted::CloudCall, count),
            Step::AdvanceWrites(count) => self.advance_by(Counted::ClusterWrite, count),
            Step::LoseWriteReply(count) => self.cluster.faults.lock().replies_left = Some(count),
            Step::Tamper(object, kind, patch) => {
                let uid = self.uid(&object).unwrap_or_default();
                let has_struck =
                    State::of(&self.world, |state| state.tamper_with_own(&uid, &kind, &patch, now));
                if has_struck && patch.is_null() {
                    self.in_scene(|scene| scene.after_deletion_outside(&object.target));
                }
                self.count(has_struck, if patch.is_null() { Hazard::Vanishing } else { Hazard::Drift });
            }
            Step::Plant(kind, fields) => {
                let has_struck = State::of(&self.world, |state| state.model.plant(&kind, fields, now));
                self.count(has_struck, Hazard::Namesake);
            }
            Step::Twin(object) => self.step(Step::Apply(object.twin())),
            Step::Own(_) => {}
        }
    }

    fn in_scene(&self, act: impl FnOnce(&mut Scene<'_>)) {
        let config = self.running.as_ref().map(|running| &*running.config);
        self.change(|objects| act(&mut Scene { world: &self.world, objects, config }));
    }

    fn begin_drill(&mut self) {
        self.end_drill();
        let mut objects = Objects::new(self.random.u64(..), self.world.clock.clone());
        self.in_scene(|scene| scene.restore_for_drill(&mut objects));
        let objects = Arc::new(Mutex::new(objects));
        let cluster = Arc::new(FakeCluster { objects, faults: Mutex::default(), world: self.world.clone() });
        let store = new_store(&mut self.random);
        let operator = self.launch(&cluster, &store, Role::Leader { after_another: false });
        self.drill = Some((cluster, operator));
    }

    fn tear_down_drill(&self) {
        let Some((cluster, operator)) = &self.drill else { return };
        let (_context, mut objects) = (self.runtime.enter(), cluster.objects.lock());
        for kind in &operator.config.kinds {
            objects.all_of(&kind.target).iter().for_each(|target| _ = objects.delete(target));
        }
    }

    fn end_drill(&mut self) {
        self.drill.take().into_iter().for_each(|(_, operator)| operator.kill(&self.runtime));
    }

    /// The object as the second cluster of a [drill](Step::Drill) holds it now.
    pub fn get_in_drill<K: DeserializeOwned>(&self, object: &K) -> Option<K>
    where
        for<'a> &'a K: Into<Object>,
    {
        typed(self.drill.as_ref()?.0.objects.lock().get(&object.into().target)?)
    }

    fn count(&self, has_struck: bool, hazard: Hazard) {
        if has_struck {
            self.world.ledger.lock().count(hazard);
        }
    }

    /// [`Step::Apply`]
    pub fn apply(&mut self, object: impl Into<Object>) {
        self.step(Step::Apply(object.into()));
    }

    /// [`Step::Delete`]
    pub fn delete(&mut self, object: impl Into<Object>) {
        self.step(Step::Delete(object.into()));
    }

    /// [`Step::Fault`]
    pub fn fault(&mut self, fault: Fault) {
        self.step(Step::Fault(fault));
    }

    /// Sets or removes an annotation.
    pub fn annotate(&mut self, object: impl Into<Object>, key: &str, value: Option<&str>) {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        self.change(|objects| _ = objects.patch(&object.into().target, Part::Metadata, &patch));
    }

    fn change(&self, change: impl FnOnce(&mut Objects)) {
        let _context = self.runtime.enter();
        change(&mut self.objects.lock());
    }

    /// Lets time pass.
    pub fn advance(&mut self, time: Duration) {
        let end = after(self.now(), time);
        loop {
            let (watches, commits) = (self.objects.lock().feeds.outage_ends(), self.commits_resume);
            let next = [watches, commits].into_iter().flatten().fold(end, Timestamp::min);
            let has_tripped = self.runtime.block_on(async {
                tokio::select! {
                    biased;
                    () = self.world.tripwire.tripped() => true,
                    () = self.world.clock.sleep_until(next) => false,
                }
            });
            if has_tripped {
                break;
            } else if watches == Some(next) {
                self.change(|objects| objects.feeds.end_outage());
            } else if self.commits_resume.take_if(|resume| *resume == next).is_some() {
                self.stores.0.stall(false);
            } else {
                break;
            }
        }
        for replica in [&mut self.running, &mut self.second] {
            replica
                .take_if(|replica| replica.has_panicked())
                .into_iter()
                .for_each(|replica| replica.kill(&self.runtime));
        }
    }

    fn advance_by(&mut self, what: Counted, count: u32) {
        self.world.tripwire.set(Some((what, count)));
        self.advance(HOUR);
        self.world.tripwire.set(None);
    }

    /// Lets time pass until `done`, and gives how long that took, or none if `limit` came first.
    ///
    /// It looks every 50 ms at first, and later once in each hundredth of the time so far.
    pub fn advance_until(
        &mut self,
        limit: Duration,
        mut done: impl FnMut(&Self) -> bool,
    ) -> Option<Duration> {
        let mut passed = Duration::ZERO;
        while !done(self) {
            let left = limit.checked_sub(passed).filter(|left| !left.is_zero())?;
            let step = Duration::from_millis(50.max(passed.as_secs().saturating_mul(10))).min(left);
            self.advance(step);
            passed += step;
        }
        Some(passed)
    }

    /// Ends every fault, delay and pause, and stops a second operator and a drill.
    pub fn heal(&mut self) {
        self.end_drill();
        *self.world.faults.lock() = Default::default();
        *self.cluster.faults.lock() = Default::default();
        self.commits_resume = None;
        self.stores.0.stall(false);
        self.step(Step::DelayWatches(Duration::ZERO));
        self.change(|objects| {
            objects.feeds.end_outage();
            objects.feeds.allow_all();
            objects.unspoil();
        });
        self.second.take().into_iter().for_each(|second| second.kill(&self.runtime));
        for (target, _) in self.managed() {
            let patch = json!({"metadata": {"annotations": {annotations::PAUSED: null}}});
            if self
                .objects
                .lock()
                .get(&target)
                .is_some_and(|o| o.annotations().contains_key(annotations::PAUSED))
            {
                self.change(|objects| _ = objects.patch(&target, Part::Metadata, &patch));
            }
        }
    }

    /// What the model [`Cloud`](super::Cloud) really holds for this object, of any kind, oldest first.
    pub fn resources(&self, object: impl Into<Object>) -> Vec<Value> {
        let (uid, now) = (self.uid(object).unwrap_or_default(), self.now());
        State::of(&self.world, |state| state.own(&uid, now).map(|(_, value)| value.clone()).collect())
    }

    /// Every object of a kind that the operator manages.
    pub(super) fn managed(&self) -> Vec<(Target, DynamicObject)> {
        let Some(Replica { config, .. }) = &self.running else { return Vec::new() };
        let mut found = Vec::new();
        for kind in &config.kinds {
            for object in self
                .objects
                .lock()
                .list(&Source { target: kind.target.clone(), labels: config.selector.clone() })
            {
                let namespace = object.metadata.namespace.as_ref();
                if config.namespaces.is_empty() || namespace.is_none_or(|own| config.namespaces.contains(own))
                {
                    found.push((
                        kind.target.at(namespace.map(String::as_str), object.metadata.name.as_deref()),
                        object,
                    ));
                }
            }
        }
        found
    }

    /// The object as the cluster holds it now.
    pub fn get<K: DeserializeOwned>(&self, object: &K) -> Option<K>
    where
        for<'a> &'a K: Into<Object>,
    {
        typed(self.objects.lock().get(&object.into().target)?)
    }

    /// Every object of a kind.
    pub fn list<K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned>(&self) -> Vec<K> {
        let all = self.objects.lock().list(&Source { target: target_of::<K>().0, labels: None });
        all.iter().filter_map(typed).collect()
    }

    pub(super) fn uid(&self, object: impl Into<Object>) -> Option<String> {
        self.objects.lock().get(&object.into().target)?.metadata.uid.clone()
    }

    /// Its lifecycle as the store holds it, which is the default until the operator has seen it.
    pub fn lifecycle(&self, object: impl Into<Object>) -> Arc<Lifecycle> {
        self.uid(object).and_then(|uid| self.stores.0.lifecycle(&uid)).unwrap_or_default()
    }

    /// Its log in the leader's store.
    pub fn records(&self, object: impl Into<Object>) -> Vec<Record> {
        self.uid(object).and_then(|uid| self.stores.0.records(&uid).ok()).unwrap_or_default()
    }

    /// When each attempt on it began, resyncs included.
    pub fn attempts(&self, object: impl Into<Object>) -> Vec<Timestamp> {
        let (uid, ledger) = (self.uid(object).unwrap_or_default(), self.world.ledger.lock());
        ledger.attempts.get(&uid).into_iter().flatten().map(|attempt| attempt.at).collect()
    }

    /// Its Kubernetes Events, oldest first. Once it has gone, those of every object that had its name.
    pub fn events(&self, object: impl Into<Object>) -> Vec<PostedEvent> {
        let object = object.into();
        let (target, uid) = (object.target.clone(), self.uid(object));
        let is_own = |about: &ResourceId| match &uid {
            Some(uid) => about.uid == *uid,
            None => {
                (&about.kind, &about.namespace, Some(&about.name))
                    == (&target.kind, &target.namespace, target.name.as_ref())
            }
        };
        let mut own: Vec<_> = self
            .world
            .ledger
            .lock()
            .cluster_events
            .values()
            .filter(|one| is_own(&one.about))
            .cloned()
            .collect();
        own.sort_by_key(|cluster_event| cluster_event.first);
        own.into_iter()
            .map(|ClusterEvent { warning, reason, message, count, .. }| PostedEvent {
                warning,
                reason,
                message,
                count,
            })
            .collect()
    }

    /// How many status writes the operator has sent, failed ones too.
    pub fn status_writes(&self) -> u64 {
        self.world.ledger.lock().status_writes
    }

    /// How many writes [`Attempt::apply`](crate::Attempt::apply) has sent.
    pub fn child_writes(&self) -> u64 {
        self.world.ledger.lock().applies
    }

    /// The leader's history.
    pub fn query(&self) -> Query {
        let query = self.handle().and_then(|handle| handle.query());
        query.unwrap_or_else(|| Query::new(self.stores.0.clone())).at(self.now())
    }

    /// The running operator's handle.
    pub fn handle(&self) -> Option<Handle> {
        self.running.as_ref().map(|running| running.handle.clone())
    }

    /// The handle of the [second operator](Step::SecondOperator), while it runs.
    pub fn second_handle(&self) -> Option<Handle> {
        self.second.as_ref().map(|second| second.handle.clone())
    }
}

impl fmt::Debug for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulator").field("now", &self.now()).finish_non_exhaustive()
    }
}
