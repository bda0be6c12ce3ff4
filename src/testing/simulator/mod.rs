//! The real engine and store, in virtual time.
//!
//! This file has the simulator's state, and starts and kills its operators. A test changes that state with a step
//! (`steps`), lets the operator react (`time`), and reads what came of it (`inspect`). Start with `steps`.

#![expect(
    clippy::expect_used,
    reason = "this runs in tests, where a simulator that cannot start should panic"
)]

mod inspect;
mod steps;
mod time;

use std::{fmt, rc::Rc, sync::Arc};

pub use inspect::PostedEvent;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use super::{
    Object, World,
    accidents::AccidentSteps,
    cluster::FakeCluster,
    hazard::Hazard,
    objects::{Objects, run_workloads},
    replica::{Replica, Role},
};
use crate::{Operator, engine::Clock, lifecycle::Period, store::Store};

/// When virtual time begins: 2030-01-01T00:00:00Z.
pub(super) const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// Runs an operator with no cluster and no waiting. The same seed gives the same run.
///
/// It has a runtime of its own, so use it from a plain `#[test]`. Whatever a reconciler awaits
/// must be tokio's time, the [`World`], the attempt, or a reply from [`World::serve`] or
/// [`World::proxy`]: virtual time does not wait for other I/O.
pub struct Simulator {
    pub(super) objects: Arc<Mutex<Objects>>,
    cluster: Arc<FakeCluster>,
    /// The operator under test. None while it is stopped.
    pub(super) leader: Option<Replica>,
    /// An operator that runs beside the leader, with no election.
    second: Option<Replica>,
    drill: Option<Drill>,
    /// The leader's store.
    pub(super) store: Store,
    /// The store of the replica that leads after the next failover. None until there has been one.
    standby_store: Option<Store>,
    /// When the leader last started.
    led_since: Timestamp,
    /// When a [`DelayCommits`](super::Step::DelayCommits) ends.
    commits_resume: Option<Timestamp>,
    /// Whether any start of the operator has asked for no timed re-arm.
    pub(super) has_untimed_policy: bool,
    /// Whether the cluster has been restored, replaced or shared.
    pub(super) has_gone_backwards: bool,
    /// The reasons for which an object may rightly never be Ready.
    pub(super) blocks: Vec<Block>,
    build: Box<dyn Fn(&World) -> Operator>,
    world: World,
    /// The source of store ids, engine seeds and retry tokens. A seeded test depends on the order of its draws.
    random: fastrand::Rng,
    runtime: Runtime,
}

/// The second cluster of a recovery drill, and its operator.
struct Drill {
    cluster: Arc<FakeCluster>,
    operator: Replica,
}

type Condition = Rc<dyn Fn(&Simulator, &Object) -> bool>;

/// A reason for not being Ready that the author expects.
#[derive(Clone)]
pub(super) struct Block {
    /// A failure's code or class, or the reason of a wait.
    pub reason: String,
    /// The author's test of whether the block is still right. None for a failure that is final.
    pub lasts_while: Option<Condition>,
}

fn new_store(random: &mut fastrand::Rng) -> Store {
    Store::scratch(format!("{:016x}", random.u64(..))).expect("a temporary store")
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

        // Outside the runtime, the clock would start from real time.
        let context = runtime.enter();
        let clock = Clock::starting_at(start);
        let objects = Arc::new(Mutex::new(Objects::new(seed, clock.clone())));
        let world = World::new(clock, objects.clone());
        runtime.spawn(run_workloads(objects.clone()));
        drop(context);

        let mut random = fastrand::Rng::with_seed(seed);
        let store = new_store(&mut random);
        let mut simulator = Self {
            cluster: FakeCluster::new(objects.clone(), &world),
            objects,
            leader: None,
            second: None,
            drill: None,
            store,
            standby_store: None,
            led_since: start,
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
        self.note_uptime();
        let Some(leader) = self.leader.take() else { return };
        // Commits that have not reached the disk die with the process.
        if self.store.is_behind() {
            self.with_accidents(|accidents| accidents.before_the_log_is_lost());
        }
        let is_in_attempt = !self.world.ledger.lock().running.is_empty();
        if is_in_attempt {
            self.count(Hazard::Crash);
        }
        leader.kill(&self.runtime);
        self.store.reload().expect("a log that replays");
    }

    /// Starts the operator on its store, after killing it if it runs.
    pub fn start(&mut self) {
        self.restart_leader(Role::Leader);
    }

    /// Kills the operator, and starts the one that `build` gives on the same store, as a new release.
    pub fn upgrade(&mut self, build: impl Fn(&World) -> Operator + 'static) {
        self.build = Box::new(build);
        self.count(Hazard::Upgrade);
        self.start();
    }

    fn restart_leader(&mut self, role: Role) {
        debug_assert!(role != Role::Second, "a second operator never has the leader's store");
        self.stop();
        self.resume_commits();
        self.led_since = self.now();
        self.leader = Some(self.launch(&self.cluster.clone(), &self.store.clone(), role));
    }

    /// Tells the store that its operator has run until now, as a real one does every few seconds.
    fn note_uptime(&self) {
        if self.leader.is_some() {
            self.store.note_uptime(self.led_since, self.now());
        }
    }

    fn resume_commits(&mut self) {
        self.commits_resume = None;
        self.store.stall(false);
    }

    /// Builds the author's operator afresh, as a new process would, and starts its engine.
    fn launch(&mut self, cluster: &Arc<FakeCluster>, store: &Store, role: Role) -> Replica {
        let _context = self.runtime.enter();
        let operator = (self.build)(&self.world);
        operator.validate().expect("valid settings");
        let config = &operator.config;
        // Never reset, since the log keeps what was decided under an earlier start's policy.
        self.has_untimed_policy |=
            config.kinds.iter().any(|kind| kind.options.policy.or(&config.policy).rearm() == Period::NEVER);
        Replica::start(operator, cluster, store, role, self.random.u64(..))
    }

    /// Changes the objects within the runtime, since watch events and timestamps need its virtual time.
    fn change(&self, change: impl FnOnce(&mut Objects)) {
        let _context = self.runtime.enter();
        change(&mut self.objects.lock());
    }

    fn with_accidents(&self, act: impl FnOnce(&mut AccidentSteps<'_>)) {
        let config = self.leader.as_ref().map(|leader| &*leader.config);
        self.change(|objects| act(&mut AccidentSteps { world: &self.world, objects, config }));
    }

    fn count(&self, hazard: Hazard) {
        self.world.ledger.lock().count(hazard);
    }
}

impl fmt::Debug for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulator").field("now", &self.now()).finish_non_exhaustive()
    }
}
