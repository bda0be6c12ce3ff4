//! The engine's way to the objects in memory, where writes can be refused.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use jiff::Timestamp;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    Refused, World,
    cloud::Model,
    feeds::Item,
    ledger::Ledger,
    objects::{Objects, Refusal},
};
use crate::{
    engine::{Clock, Cluster, Notice, Part, Source, WatchEvent},
    failure::Failure,
    lifecycle::Target,
    status::patch::authored,
};

#[derive(Default)]
pub(super) struct WriteFaults {
    pub failing_status_writes: u32,
    pub refused: Option<(Refused, Timestamp)>,
}

pub(super) struct FakeCluster {
    pub objects: Arc<Mutex<Objects>>,
    pub faults: Mutex<WriteFaults>,
    pub ledger: Arc<Mutex<Ledger>>,
    pub world: World,
    pub clock: Clock,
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
        let (mut objects, mut ledger) = (self.objects.lock(), self.ledger.lock());
        ledger.status_writes += u64::from(part == Part::Status);
        if let Some(refusal) = self.faults.lock().strike(target, part, patch, self.clock.now()) {
            return Err(refusal.failure());
        }
        let before = objects.get(target).filter(|_| part == Part::Metadata).cloned();
        let after = objects.patch(target, part, patch).map_err(Refusal::failure)?;
        if let Some(released) = before.and_then(|before| ledger.finalizers_written(&before, &after)) {
            self.world.cloud(|model: &mut Model| model.let_go(&released));
        }
        Ok(after)
    }

    async fn apply(&self, target: &Target, object: &Value) -> Result<DynamicObject, Failure> {
        self.ledger.lock().applies += 1;
        self.objects.lock().apply(target, object).map_err(Refusal::failure)
    }

    async fn post(&self, notice: &Notice) -> Result<(), Failure> {
        self.ledger.lock().notices.insert(notice.key, notice.clone());
        Ok(())
    }
}
