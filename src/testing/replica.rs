//! One running operator in a simulation.

use std::sync::Arc;

use tokio::{runtime::Runtime, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use super::{cluster::FakeCluster, recorder::Recorder};
use crate::{
    Handle, Operator,
    engine::{Config, Engine, Fence, Parts},
    operator::Lent,
    store::Store,
};

pub(super) struct Replica {
    pub config: Arc<Config>,
    pub handle: Handle,
    engine: JoinHandle<()>,
    /// While these live, `handle` reaches this replica's store and engine.
    _lent: [Lent; 2],
}

/// How a replica stands to the others.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It leads, and no other has led since its store was last used.
    Leader,
    /// It leads after another, so its store may be behind.
    NewLeader,
    /// It shares no Lease with the leader.
    Second,
}

impl Replica {
    /// Starts the engine. The caller must have entered the simulator's runtime.
    pub fn start(
        operator: Operator,
        cluster: &Arc<FakeCluster>,
        store: &Store,
        role: Role,
        seed: u64,
    ) -> Self {
        let Operator { mut config, retention, handle, .. } = operator;
        let recorder = Recorder {
            cluster: cluster.clone(),
            store: store.clone(),
            is_second_operator: role == Role::Second,
        };
        config.hooks.insert(0, Box::new(recorder));
        // A socket does not say which attempt it serves, so only one may run.
        if cluster.world.pace.is_enabled() {
            config.concurrency = 1;
        }
        store.set_retention(retention);
        let config = Arc::new(config);
        let (engine, remote) = Engine::new(Parts {
            config: config.clone(),
            cluster: cluster.clone(),
            store: store.clone(),
            metrics: handle.metrics.clone(),
            clock: cluster.world.clock.clone(),
            fence: Fence::new(|| true),
            seed,
            address: None,
            may_be_restored: false,
            others_led: role == Role::NewLeader,
            asleep_since: None,
        });
        let _lent = [handle.lend_store(store), handle.lend_engine(remote)];
        Self { config, handle, engine: tokio::spawn(engine.run(CancellationToken::new())), _lent }
    }

    /// Whether the engine has ended. Nothing cancels it here, so only a panic does that.
    pub fn has_panicked(&self) -> bool {
        self.engine.is_finished()
    }

    /// Stops the engine as a crash would, and passes on any panic of the engine's.
    pub fn kill(self, runtime: &Runtime) {
        self.engine.abort();
        if let Err(error) = runtime.block_on(self.engine)
            && let Ok(panic) = error.try_into_panic()
        {
            std::panic::resume_unwind(panic);
        }
    }
}
