//! Watches each attempt from outside, for the ledger and the model cloud.

use std::sync::Arc;

use async_trait::async_trait;
use kube::api::DynamicObject;

use super::{World, cloud::State, cluster::FakeCluster, ledger::Attempted, world::CALLER};
use crate::{
    Around, Attempt, Failure, Progress, Work,
    annotations::{IDENTITY, ORPHAN},
    store::Store,
};

pub(super) struct Recorder {
    pub cluster: Arc<FakeCluster>,
    pub disk: Store,
    pub is_second: bool,
}

/// All of an object but its metadata and status.
pub(super) fn spec_of(object: &DynamicObject) -> serde_json::Value {
    let mut data = object.data.clone();
    data.as_object_mut().map(|data| data.remove("status"));
    data
}

/// It ends when it is dropped, as by a crash.
struct Running<'a>(&'a World, &'a Attempt);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let Self(world, attempt) = self;
        let running = &mut world.ledger.lock().running;
        running.iter().position(|(id, _)| Arc::ptr_eq(id, &attempt.id)).map(|index| running.remove(index));
    }
}

impl Recorder {
    fn begin<'a>(&'a self, attempt: &'a Attempt, object: &DynamicObject) -> Running<'a> {
        let (world, id, life) = (&self.cluster.world, &attempt.id, attempt.lifecycle());
        let restores = self.cluster.objects.lock().restores;
        let mut ledger = world.ledger.lock();
        ledger.attempts.entry(id.uid.clone()).or_default().push(Attempted {
            id: id.clone(),
            at: attempt.now(),
            store: self.disk.id().into(),
            spec: (!life.is_deleting()).then(|| spec_of(object)),
            restores,
        });
        ledger.running.push((id.clone(), self.disk.clone()));
        ledger.shared.extend(self.is_second.then(|| id.uid.clone()));
        let on_disk = || self.disk.records(&id.uid).ok().and_then(|records| Some(records.last()?.sequence));
        if self.disk.is_behind() && on_disk() < Some(life.sequence) {
            ledger.hasty = object.metadata.name.clone();
        }
        State::of(world, |state| {
            state.ownership.attempt_began(object, life.remembered(IDENTITY), self.is_second);
            if attempt.has_outside_resource() && !state.accidents.drills.contains(&id.uid) {
                state.ownership.is_run_by_the_layer(&id.kind);
                let identity = attempt.identity().unwrap_or_default();
                state.ownership.goes_by(&id.uid, identity, life.remembered(ORPHAN).is_some());
            }
        });
        Running(world, attempt)
    }
}

#[async_trait]
impl Around for Recorder {
    async fn around(&self, attempt: &Attempt, work: Work<'_>) -> Result<Progress, Failure> {
        let (world, _running) = (&self.cluster.world, self.begin(attempt, work.object()));
        let result = CALLER.scope(Some(attempt.id.clone()), world.pace.attempt(work)).await;
        if result.as_ref().is_ok_and(Progress::is_ready) && !attempt.lifecycle().is_deleting() {
            State::of(world, |state| state.ownership.ready(&attempt.id, &state.model, attempt.now()));
        }
        result
    }
}
