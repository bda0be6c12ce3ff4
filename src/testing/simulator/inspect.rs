//! What a test or a check can read from a simulation.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{Resource, api::DynamicObject};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Simulator;
use crate::{
    Handle,
    author::{Kind, Options, target_of},
    engine::{ClusterEvent, Source},
    lifecycle::{Lifecycle, Record, State, Target},
    query::Query,
    store::ResourceId,
    testing::{Object, cloud::CloudState, replica::Replica},
};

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

/// The object as its own type. Unlike the operator, a test can read one that is [spoilt](crate::testing::Step::Spoil).
fn typed<K: DeserializeOwned>(object: &DynamicObject) -> Option<K> {
    serde_json::from_value(json!(object)).ok()
}

fn has_same_name(id: &ResourceId, target: &Target) -> bool {
    id.kind == target.kind && id.namespace == target.namespace && target.name.as_ref() == Some(&id.name)
}

impl Simulator {
    /// The object as it is in the cluster now.
    pub fn get<K: DeserializeOwned>(&self, object: &K) -> Option<K>
    where
        for<'a> &'a K: Into<Object>,
    {
        typed(self.objects.lock().get(&object.into().target)?)
    }

    /// The object as it is now in the second cluster of a [drill](crate::testing::Step::Drill).
    pub fn get_in_drill<K: DeserializeOwned>(&self, object: &K) -> Option<K>
    where
        for<'a> &'a K: Into<Object>,
    {
        let drill = self.drill.as_ref()?;
        typed(drill.cluster.objects.lock().get(&object.into().target)?)
    }

    /// Every object of a kind.
    pub fn list<K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned>(&self) -> Vec<K> {
        let (kind, _) = target_of::<K>();
        let all = self.objects.lock().list(&Source { target: kind, labels: None });
        all.iter().filter_map(typed).collect()
    }

    /// Every object that the leader manages: of its kinds, in its namespaces, and with its labels.
    pub(in crate::testing) fn managed(&self) -> Vec<(Target, DynamicObject)> {
        let Some(Replica { config, .. }) = &self.leader else { return Vec::new() };
        let objects = self.objects.lock();
        let mut found = Vec::new();
        for (index, kind) in config.kinds.iter().enumerate() {
            // A kind with several reconcilers is listed once.
            if config.kinds[..index].iter().any(|earlier| earlier.target == kind.target) {
                continue;
            }
            let source = Source { target: kind.target.clone(), labels: config.selector.clone() };
            for object in objects.list(&source) {
                let namespace = object.metadata.namespace.as_ref();
                let is_watched = config.namespaces.is_empty()
                    || namespace.is_none_or(|own| config.namespaces.contains(own));
                if is_watched {
                    let target =
                        kind.target.at(namespace.map(String::as_str), object.metadata.name.as_deref());
                    found.push((target, object));
                }
            }
        }
        found
    }

    pub(in crate::testing) fn uid(&self, object: impl Into<Object>) -> Option<String> {
        self.objects.lock().get(&object.into().target)?.metadata.uid.clone()
    }

    /// The object's lifecycle in the leader's store, which is the default until the operator has seen the object.
    pub fn lifecycle(&self, object: impl Into<Object>) -> Arc<Lifecycle> {
        self.uid(object).and_then(|uid| self.store.lifecycle(&uid)).unwrap_or_default()
    }

    /// Each reconciler of an object that has been read from the cluster already, with the UID of its log.
    pub(in crate::testing) fn reconcilers_of(&self, object: &DynamicObject) -> Vec<(&Options, Arc<str>)> {
        let uid = Arc::from(object.metadata.uid.as_deref().unwrap_or_default());
        let is_its_kind = |kind: &&Kind| {
            let types = object.types.as_ref();
            types
                .is_some_and(|own| own.kind == kind.target.kind && own.api_version == kind.target.api_version)
        };
        let kinds = self.leader.iter().flat_map(|leader| &leader.config.kinds).filter(is_its_kind);
        kinds.map(|kind| (&kind.options, ResourceId::log_uid(&uid, kind.options.name.as_deref()))).collect()
    }

    /// The lifecycle of an object that has been read from the cluster already. Of several reconcilers' it is the
    /// first that is not Ready, if there is one.
    pub(in crate::testing) fn lifecycle_of(&self, object: &DynamicObject) -> Arc<Lifecycle> {
        let logs = self.reconcilers_of(object).into_iter();
        let all = logs.map(|(_, log)| self.store.lifecycle(&log).unwrap_or_default());
        all.min_by_key(|life| life.state == State::Ready).unwrap_or_default()
    }

    /// The object's log in the leader's store.
    pub fn records(&self, object: impl Into<Object>) -> Vec<Record> {
        self.uid(object).and_then(|uid| self.store.records(&uid).ok()).unwrap_or_default()
    }

    /// What the model [`Cloud`](crate::testing::Cloud) really has for this object, of any kind, oldest first.
    pub fn resources(&self, object: impl Into<Object>) -> Vec<Value> {
        let uid = self.uid(object).unwrap_or_default();
        let now = self.now();
        CloudState::with(&self.world, |state| {
            state.owned_by(&uid, now).map(|(_, value)| value.clone()).collect()
        })
    }

    /// When each attempt on the object began, resyncs included.
    pub fn attempts(&self, object: impl Into<Object>) -> Vec<Timestamp> {
        let uid = self.uid(object).unwrap_or_default();
        let ledger = self.world.ledger.lock();
        ledger.attempts.get(&uid).into_iter().flatten().map(|attempt| attempt.at).collect()
    }

    /// The object's Kubernetes Events, oldest first. Once it has gone, those of every object that had its name.
    pub fn events(&self, object: impl Into<Object>) -> Vec<PostedEvent> {
        let object: Object = object.into();
        let uid = self.uid(&object);
        let is_own = |event: &&ClusterEvent| match &uid {
            Some(uid) => event.about.object_uid() == uid,
            None => has_same_name(&event.about, &object.target),
        };
        let mut own: Vec<_> =
            self.world.ledger.lock().cluster_events.values().filter(is_own).cloned().collect();
        own.sort_by_key(|event| event.first);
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
        self.world.ledger.lock().child_writes
    }

    /// The leader's history.
    pub fn query(&self) -> Query {
        self.note_uptime();
        let live = self.handle().and_then(|handle| handle.query());
        live.unwrap_or_else(|| Query::new(self.store.clone())).at(self.now())
    }

    /// The running operator's handle.
    pub fn handle(&self) -> Option<Handle> {
        self.leader.as_ref().map(|leader| leader.handle.clone())
    }

    /// The handle of the [second operator](crate::testing::Step::SecondOperator), while it runs.
    pub fn second_handle(&self) -> Option<Handle> {
        self.second.as_ref().map(|second| second.handle.clone())
    }
}
