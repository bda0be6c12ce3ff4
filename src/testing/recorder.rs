//! Watches each attempt from outside, for the ledger and the model cloud.

use std::sync::Arc;

use async_trait::async_trait;
use kube::api::DynamicObject;
use tracing::instrument::WithSubscriber;

use super::{
    World,
    cloud::CloudState,
    cluster::FakeCluster,
    ledger::{Attempted, Running},
    objects::spec_of,
    world::CALLER,
};
use crate::{
    Around, Attempt, Failure, Progress, Work,
    annotations::{IDENTITY, ORPHAN},
    store::Store,
};

/// The hook that the simulator puts around each attempt of one operator.
pub(super) struct Recorder {
    pub cluster: Arc<FakeCluster>,
    pub store: Store,
    pub is_second_operator: bool,
}

/// Ends an attempt in the ledger when it is dropped, since an attempt that a crash cuts short never returns.
struct EndOnDrop<'a> {
    world: &'a World,
    attempt: &'a Attempt,
}

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.world.ledger.lock().attempt_ended(&self.attempt.id);
    }
}

impl Recorder {
    fn begin_in_ledger(&self, attempt: &Attempt, object: &DynamicObject) {
        let id = &attempt.id;
        let restores = self.cluster.objects.lock().restores;
        let mut ledger = self.cluster.world.ledger.lock();
        ledger.attempts.entry(id.uid.clone()).or_default().push(Attempted {
            id: id.clone(),
            at: attempt.now(),
            store: self.store.id().into(),
            spec: (!attempt.lifecycle().is_deleting()).then(|| spec_of(object)),
            restores,
        });
        ledger.running.push(Running { id: id.clone(), store: self.store.clone() });
        if self.is_second_operator {
            ledger.shared.insert(id.uid.clone());
        }
        if !self.is_start_on_disk(attempt) {
            ledger.started_before_commit = object.metadata.name.clone();
        }
    }

    fn is_start_on_disk(&self, attempt: &Attempt) -> bool {
        if !self.store.is_behind() {
            return true;
        }
        let on_disk = self.store.records(&attempt.id.uid).unwrap_or_default();
        on_disk.last().is_some_and(|last| last.sequence >= attempt.lifecycle().sequence)
    }

    fn begin_in_cloud(&self, attempt: &Attempt, object: &DynamicObject) {
        let id = &attempt.id;
        let life = attempt.lifecycle();
        CloudState::with(&self.cluster.world, |state| {
            state.ownership.attempt_began(object, life.remembered(IDENTITY));
            state.ownership.exemptions.attempt_began(&id.uid, self.is_second_operator);
            if self.is_second_operator {
                state.ownership.second_operator_began(&id.uid);
            }
            // A drill's copy has its original's identity, and must not take that one's place.
            if state.accidents.drill_copies.contains(&id.uid) {
                return;
            }
            if attempt.has_outside_resource() {
                state.ownership.add_managed_kind(&id.kind);
            }
            if let Some(identity) = attempt.identity() {
                let is_from_orphan = life.remembered(ORPHAN).is_some();
                state.ownership.uses_identity(&id.uid, identity, is_from_orphan);
            }
        });
    }
}

#[async_trait]
impl Around for Recorder {
    async fn around(&self, attempt: &Attempt, work: Work<'_>) -> Result<Progress, Failure> {
        let world = &self.cluster.world;
        self.begin_in_ledger(attempt, work.object());
        self.begin_in_cloud(attempt, work.object());
        let _end = EndOnDrop { world, attempt };
        let work = CALLER.scope(Some(attempt.id.clone()), world.pace.attempt(work));
        let log_tap = world.ledger.lock().log_tap.clone();
        let result = match log_tap {
            Some(tap) => work.with_subscriber(tap.dispatch).await,
            None => work.await,
        };
        // From a cleanup, Ready means that it has finished.
        if result.as_ref().is_ok_and(Progress::is_ready) && !attempt.lifecycle().is_deleting() {
            CloudState::with(world, |state| state.ownership.ready(&attempt.id, &state.model, attempt.now()));
        }
        result
    }
}
