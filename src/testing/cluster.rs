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
    cloud::CloudState,
    hazard::Hazard,
    ledger::Ledger,
    objects::{Objects, resource_id},
    refusal::Refusal,
    tripwire::Counted,
    watches::{Item, Next, Subscription},
};
use crate::{
    author::{Applier, Packed},
    engine::{Cluster, ClusterEvent, Part, Source, Unchanged, WatchEvent},
    failure::Failure,
    lifecycle::Target,
    status::patch::authored,
};

/// The faults that are to strike the engine's writes.
#[derive(Default)]
pub(super) struct WriteFaults {
    /// How many more status writes fail.
    pub failing_status_writes: u32,
    /// How many writes of children pass before one fails.
    pub child_writes_left: Option<u32>,
    /// How many writes pass before one loses its reply.
    pub replies_left: Option<u32>,
    /// Which writes are refused, and until when.
    pub refused: Option<(Refused, Timestamp)>,
}

pub(super) struct FakeCluster {
    pub objects: Arc<Mutex<Objects>>,
    pub faults: Mutex<WriteFaults>,
    pub world: World,
}

/// The state of the stream that one watch is.
struct WatchReader {
    objects: Arc<Mutex<Objects>>,
    source: Source,
    subscription: Subscription,
}

impl FakeCluster {
    pub fn new(objects: Arc<Mutex<Objects>>, world: &World) -> Arc<Self> {
        Arc::new(Self { objects, faults: Mutex::default(), world: world.clone() })
    }

    /// Carries out an attempt's write of a child, unless a fault strikes it. It tells the rules if the write's action
    /// is not on disk.
    fn write_child<T>(
        &self,
        target: &Target,
        write: impl FnOnce(&mut Objects) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let by = self.world.caller();
        let mut objects = self.objects.lock();
        let mut ledger = self.world.ledger.lock();
        ledger.child_writes += 1;
        if by.as_ref().is_some_and(|by| !ledger.has_action_on_disk(by)) {
            ledger.applied_without_action = Some(target.to_string());
        }
        if count_down(&mut self.faults.lock().child_writes_left) {
            ledger.count(Hazard::FailedWrite);
            // After a 500 the library would look again by itself, and so hide a failure that the author ignores.
            return Err(Refusal::new(429, "TooManyRequests", "too many requests, please try again later"));
        }
        objects.write_as(by, write)
    }

    /// Carries out a patch, unless a fault strikes it.
    fn write(&self, target: &Target, part: Part, patch: &Value) -> Result<DynamicObject, Refusal> {
        let mut objects = self.objects.lock();
        let mut ledger = self.world.ledger.lock();
        let now = self.world.now();
        ledger.status_writes += u64::from(part == Part::Status);
        ledger.record_write(target, now);
        // Writes take no virtual time, so two operators that answer each other would hang the test.
        if ledger.is_written_without_end(target) {
            return Err(Refusal::new(429, "TooManyRequests", "the simulator has stopped a loop of writes"));
        }
        if let Some(refusal) = self.faults.lock().strike(target, part, patch, now) {
            ledger.count(Hazard::FailedWrite);
            return Err(refusal);
        }
        match part {
            Part::Status => objects.patch(target, part, patch),
            Part::Metadata => self.write_metadata(&mut objects, &mut ledger, target, patch),
        }
    }

    /// Patches an object's metadata, and tells the rules what became of its finalizers.
    fn write_metadata(
        &self,
        objects: &mut Objects,
        ledger: &mut Ledger,
        target: &Target,
        patch: &Value,
    ) -> Result<DynamicObject, Refusal> {
        let before = objects.get(target).cloned().ok_or_else(|| Refusal::not_found(target))?;
        let uid = before.uid().unwrap_or_default();
        // Asked before the write, since an object that goes takes its annotations with it.
        let needs_no_cleanup = objects.needs_no_cleanup(target)
            || CloudState::with(&self.world, |state| state.ownership.exemptions.contains(&uid));
        let after = objects.patch(target, Part::Metadata, patch)?;
        ledger.record_added_finalizers(&before, &after);
        if !ledger.is_release(&before, &after) {
            return Ok(after);
        }
        if needs_no_cleanup {
            CloudState::with(&self.world, |state| state.ownership.released_as_orphan(&uid));
        } else {
            ledger.check_cleanup_ran(&before);
            let id = resource_id(target, &after);
            let now = self.world.now();
            CloudState::with(&self.world, |state| state.ownership.finalizer_removed(&id, &state.model, now));
        }
        Ok(after)
    }

    /// Gives the engine the result of a write that has had its effect, unless the reply is lost.
    async fn reply<T>(&self, written: Result<T, Refusal>) -> Result<T, Failure> {
        let written = written.map_err(Refusal::failure)?;
        self.world.ledger.lock().accepted_writes += 1;
        if self.world.tripwire.pass(Counted::ClusterWrite) {
            // The reply would otherwise take no time, and arrive before the simulator could stop.
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        if count_down(&mut self.faults.lock().replies_left) {
            self.world.ledger.lock().count(Hazard::LostWriteReply);
            return Err(Failure::unanswered("the simulator lost the reply to this write"));
        }
        Ok(written)
    }
}

impl WriteFaults {
    /// The refusal that this write gets, if any.
    fn strike(&mut self, target: &Target, part: Part, patch: &Value, now: Timestamp) -> Option<Refusal> {
        if part == Part::Status && self.failing_status_writes > 0 {
            self.failing_status_writes -= 1;
            return Some(Refusal::new(500, "InternalError", "the simulator failed this write"));
        }
        let (refused, _) = self.refused.as_ref().filter(|(_, until)| now < *until)?;
        // A null removes a field, and so sets none.
        let mut fields = authored(&patch["status"]).filter(|(_, value)| !value.is_null()).map(|(key, _)| key);
        let forbidden = Refusal::new(403, "Forbidden", "the simulator forbids this write");
        let invalid =
            |key| Refusal::new(422, "Invalid", format!("it is invalid: status.{key}: Invalid value"));
        match (refused, part) {
            (Refused::Field(name), Part::Status) => fields.find(|key| *key == name).map(invalid),
            (Refused::AnyField, Part::Status) => fields.next().map(invalid),
            (Refused::Status, Part::Status) | (Refused::Metadata, Part::Metadata) => Some(forbidden),
            (Refused::Secrets, _) => target.is_secret().then_some(forbidden),
            (Refused::Throttled, _) => {
                Some(Refusal::new(429, "TooManyRequests", "too many requests, please try again later"))
            }
            _ => None,
        }
    }
}

/// Counts a write, and tells whether it is the one that the fault strikes.
fn count_down(left: &mut Option<u32>) -> bool {
    let is_struck = *left == Some(0);
    *left = left.and_then(|left| left.checked_sub(1));
    is_struck
}

impl WatchReader {
    async fn next_event(&self) -> WatchEvent {
        let changed = &self.subscription.changed;
        loop {
            // A statement of its own, so that the lock is released before any arm runs.
            let next = self.objects.lock().watches.next(&self.subscription);
            match next {
                Next::Ready(Item::Event(event)) => return event,
                Next::Ready(Item::List) => {
                    return WatchEvent::Listed(
                        self.objects.lock().list(&self.source).iter().map(Packed::new).collect(),
                    );
                }
                // A new list can take the place of the delayed item meanwhile.
                Next::DueAt(due) => drop(tokio::time::timeout_at(due, changed.notified()).await),
                Next::Empty => changed.notified().await,
            }
        }
    }
}

#[async_trait]
impl Cluster for FakeCluster {
    fn watch(&self, source: &Source) -> BoxStream<'static, WatchEvent> {
        let subscription = self.objects.lock().watches.open(source);
        let reader = WatchReader { objects: self.objects.clone(), source: source.clone(), subscription };
        let next = |reader: WatchReader| async move {
            let event = reader.next_event().await;
            Some((event, reader))
        };
        futures::stream::unfold(reader, next).boxed()
    }

    async fn get(&self, target: &Target) -> Result<Option<DynamicObject>, Failure> {
        Ok(self.objects.lock().get(target).cloned())
    }

    async fn patch(&self, target: &Target, part: Part, patch: &Value) -> Result<DynamicObject, Failure> {
        self.reply(self.write(target, part, patch)).await
    }

    async fn apply(
        &self,
        target: &Target,
        object: &Value,
        applier: &Applier,
    ) -> Result<DynamicObject, Failure> {
        let apply = |objects: &mut Objects| objects.apply(target, Part::Metadata, object, &applier.into());
        let written = self.write_child(target, apply);
        self.reply(written).await
    }

    async fn apply_own(&self, target: &Target, object: &Value) -> Result<(), Failure> {
        let written = self.objects.lock().apply(target, Part::Metadata, object, &(&Applier::Operator).into());
        self.reply(written).await.map(drop)
    }

    async fn delete(&self, target: &Target, unchanged: Unchanged<'_>) -> Result<(), Failure> {
        // An attempt deletes a child by its UID, and the engine an orphan's record by its version.
        let deleted = match unchanged {
            Unchanged::Uid(_) => self.write_child(target, |objects| objects.delete_if(target, unchanged)),
            Unchanged::Version(_) => self.objects.lock().delete_if(target, unchanged),
        };
        self.reply(deleted).await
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
