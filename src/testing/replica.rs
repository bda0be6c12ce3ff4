//! One running operator in a simulation.

use std::sync::Arc;

use kube::api::DynamicObject;
use tokio::{runtime::Runtime, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use super::{cluster::FakeCluster, ledger::Call};
use crate::{
    Attempt, Handle, Operator,
    engine::{Config, Engine, Fence, Parts},
    operator::Lent,
    store::Store,
};

pub(super) struct Replica {
    pub config: Arc<Config>,
    pub handle: Handle,
    engine: JoinHandle<()>,
    _lent: [Lent; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Leader {
        after_another: bool,
    },
    /// It shares no Lease with the leader.
    Second,
}

/// All of an object but its metadata and status.
pub(super) fn spec_of(object: &DynamicObject) -> serde_json::Value {
    let mut data = object.data.clone();
    data.as_object_mut().map(|data| data.remove("status"));
    data
}

impl Replica {
    /// Within the simulator's runtime.
    pub fn start(
        operator: Operator,
        cluster: &Arc<FakeCluster>,
        store: &Store,
        role: Role,
        seed: u64,
    ) -> Self {
        let Operator { mut config, retention, handle, .. } = operator;
        let (seen, disk) = (cluster.clone(), store.clone());
        config.on_attempt = Some(Box::new(move |attempt: &Attempt, object: &DynamicObject| {
            let (uid, life, restores) =
                (attempt.idempotency_key(), attempt.lifecycle(), seen.objects.lock().restores);
            let mut ledger = seen.ledger.lock();
            let call = Call {
                at: attempt.now(),
                store: disk.id().into(),
                spec: (!life.is_deleting()).then(|| spec_of(object)),
                restores,
            };
            ledger.calls.entry(uid.into()).or_default().push(call);
            ledger.note_adoption(object);
            ledger.shared.extend((role == Role::Second).then(|| uid.into()));
            let on_disk = || disk.records(uid).ok().and_then(|records| Some(records.last()?.sequence));
            if disk.is_behind() && on_disk() < Some(life.sequence) {
                ledger.hasty = object.metadata.name.clone();
            }
        }));
        store.set_retention(retention);
        let config = Arc::new(config);
        let (engine, remote) = Engine::new(Parts {
            config: config.clone(),
            cluster: cluster.clone(),
            store: store.clone(),
            metrics: handle.metrics.clone(),
            clock: cluster.clock.clone(),
            fence: Fence::new(|| true),
            seed,
            address: None,
            others_led: role == Role::Leader { after_another: true },
            asleep_since: None,
        });
        let _lent = [handle.lend_store(store), handle.lend_engine(remote)];
        Self { config, handle, engine: tokio::spawn(engine.run(CancellationToken::new())), _lent }
    }

    /// Only a panic ends an engine.
    pub fn has_panicked(&self) -> bool {
        self.engine.is_finished()
    }

    /// It passes on a panic of the engine's.
    pub fn kill(self, runtime: &Runtime) {
        self.engine.abort();
        if let Err(error) = runtime.block_on(self.engine)
            && let Ok(panic) = error.try_into_panic()
        {
            std::panic::resume_unwind(panic);
        }
    }
}
