//! The engine's way to the objects in memory, where writes can be refused.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    Refused, World,
    cloud::State,
    feeds::Item,
    hazard::Hazard,
    objects::{Objects, Refusal},
    tripwire::Counted,
};
use crate::{
    engine::{Cluster, ClusterEvent, Part, Source, WatchEvent},
    failure::Failure,
    lifecycle::Target,
    status::patch::authored,
    store::ResourceId,
};

#[derive(Default)]
pub(super) struct WriteFaults {
    pub failing_status_writes: u32,
    /// How many writes pass before one loses its reply.
    pub replies_left: Option<u32>,
    pub refused: Option<(Refused, Timestamp)>,
}

pub(super) struct FakeCluster {
    pub objects: Arc<Mutex<Objects>>,
    pub faults: Mutex<WriteFaults>,
    pub world: World,
}

impl FakeCluster {
    fn write(&self, target: &Target, part: Part, patch: &Value) -> Result<DynamicObject, Refusal> {
        let (mut objects, mut ledger, now) =
            (self.objects.lock(), self.world.ledger.lock(), self.world.now());
        ledger.status_writes += u64::from(part == Part::Status);
        // Writes take no virtual time, so two operators that answer each other would hang the test.
        if ledger.is_writing_without_end(target, now) {
            return Err(Refusal(429, "TooManyRequests", "the simulator has stopped a loop of writes".into()));
        }
        if let Some(refusal) = self.faults.lock().strike(target, part, patch, now) {
            ledger.count(Hazard::FailedWrite);
            return Err(refusal);
        }
        let before = objects.get(target).filter(|_| part == Part::Metadata).cloned();
        let was_spared = |uid: String| State::of(&self.world, |state| state.ownership.spared.contains(&uid));
        let needs_no_cleanup = objects.needs_no_cleanup(target)
            || before.as_ref().and_then(ResourceExt::uid).is_some_and(was_spared);
        let after = objects.patch(target, part, patch)?;
        if before.is_some_and(|before| ledger.finalizers_written(&before, &after, needs_no_cleanup)) {
            let (name, uid) = (after.name_any(), after.uid().unwrap_or_default());
            let id = ResourceId::new(target.group(), &target.kind, target.namespace.as_deref(), &name, &uid);
            State::of(&self.world, |state| match needs_no_cleanup {
                true => state.ownership.left_behind(&uid),
                false => state.ownership.finalizer_removed(&id, &state.model, now),
            });
        }
        Ok(after)
    }

    async fn reply(&self, written: Result<DynamicObject, Refusal>) -> Result<DynamicObject, Failure> {
        let written = written.map_err(Refusal::failure)?;
        self.world.ledger.lock().writes += 1;
        if self.world.tripwire.pass(Counted::ClusterWrite) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let mut faults = self.faults.lock();
        let is_lost = faults.replies_left == Some(0);
        faults.replies_left = faults.replies_left.and_then(|left| left.checked_sub(1));
        if is_lost {
            self.world.ledger.lock().count(Hazard::LostWriteReply);
            return Err(Failure::unanswered("the simulator lost the reply to this write"));
        }
        Ok(written)
    }
}

impl WriteFaults {
    fn strike(&mut self, target: &Target, part: Part, patch: &Value, now: Timestamp) -> Option<Refusal> {
        if let Some(left) = self.failing_status_writes.checked_sub(1).filter(|_| part == Part::Status) {
            self.failing_status_writes = left;
            return Some(Refusal(500, "InternalError", "the simulator failed this write".into()));
        }
        let mut fields = authored(&patch["status"]).filter(|(_, value)| !value.is_null()).map(|(key, _)| key);
        let forbidden = Refusal(403, "Forbidden", "the simulator forbids this write".into());
        let invalid = |key| Refusal(422, "Invalid", format!("it is invalid: status.{key}: Invalid value"));
        match (&self.refused.as_ref().filter(|(_, until)| now < *until)?.0, part) {
            (Refused::Field(name), Part::Status) => fields.find(|key| *key == name).map(invalid),
            (Refused::AnyField, Part::Status) => fields.next().map(invalid),
            (Refused::Status, Part::Status) | (Refused::Metadata, Part::Metadata) => Some(forbidden),
            (Refused::Secrets, _) => target.is_secret().then_some(forbidden),
            (Refused::Throttled, _) => {
                Some(Refusal(429, "TooManyRequests", "too many requests, please try again later".into()))
            }
            _ => None,
        }
    }
}

#[async_trait]
impl Cluster for FakeCluster {
    fn watch(&self, source: &Source) -> BoxStream<'static, WatchEvent> {
        let (number, bell) = self.objects.lock().feeds.open(source);
        let next = move |(objects, source, bell): (Arc<Mutex<Objects>>, Source, Arc<tokio::sync::Notify>)| async move {
            let event = loop {
                let next = objects.lock().feeds.next(number);
                match next {
                    Ok(Item::Event(event)) => break event,
                    Ok(Item::List) => break WatchEvent::Listed(objects.lock().list(&source)),
                    Err(Some(due)) => drop(tokio::time::timeout_at(due, bell.notified()).await),
                    Err(None) => bell.notified().await,
                }
            };
            Some((event, (objects, source, bell)))
        };
        futures::stream::unfold((self.objects.clone(), source.clone(), bell), next).boxed()
    }

    async fn get(&self, target: &Target) -> Result<Option<DynamicObject>, Failure> {
        Ok(self.objects.lock().get(target).cloned())
    }

    async fn patch(&self, target: &Target, part: Part, patch: &Value) -> Result<DynamicObject, Failure> {
        self.reply(self.write(target, part, patch)).await
    }

    async fn apply(&self, target: &Target, object: &Value) -> Result<DynamicObject, Failure> {
        let by = self.world.caller();
        {
            let mut ledger = self.world.ledger.lock();
            ledger.applies += 1;
            if by.is_some_and(|by| !ledger.has_action_on_disk(&by)) {
                ledger.unrecorded = Some(target.to_string());
            }
        }
        let written = self.objects.lock().apply(target, object);
        self.reply(written).await
    }

    async fn apply_own(&self, target: &Target, object: &Value) -> Result<(), Failure> {
        let written = self.objects.lock().apply(target, object);
        self.reply(written).await.map(drop)
    }

    async fn delete(&self, target: &Target, version: &str) -> Result<(), Failure> {
        let mut objects = self.objects.lock();
        if objects.get(target).is_some_and(|object| object.resource_version().as_deref() != Some(version)) {
            return Err(Refusal(409, "Conflict", "the object has been modified".into()).failure());
        }
        objects.delete(target).map(drop).map_err(Refusal::failure)
    }

    async fn is_uninstalled(&self, kind: &Target) -> Result<bool, Failure> {
        Ok(self.objects.lock().is_uninstalled(kind))
    }

    fn own_namespace(&self) -> &str {
        "default"
    }

    async fn post(&self, cluster_event: &ClusterEvent) -> Result<(), Failure> {
        self.world.ledger.lock().cluster_events.insert(cluster_event.key, cluster_event.clone());
        Ok(())
    }
}
