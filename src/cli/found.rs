//! An object as the plugin has read it from the cluster.

use std::sync::Arc;

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::kinds::Kind;
use crate::{
    Link, State, annotations,
    lifecycle::{Lifecycle, WaitReason},
    plan::Plan,
    query::{NextStep, Resource, explanation::Surroundings},
    status::stored,
    store::ResourceId,
};

/// What a checkpoint says beside the lifecycle. All of it is unset for an object that has none.
#[derive(Default)]
struct CheckpointExtras {
    surroundings: Surroundings,
    /// The last link in its chain of waits, and why that cannot be had.
    chain_end: Option<(Link, WaitReason)>,
    /// Where its operator serves history.
    address: Option<String>,
    /// The checkpoint was written for this object, and did not come with a backup.
    is_own: bool,
}

/// An object whose checkpoint has been taken out of it and decoded, which a long list does as it arrives.
pub struct Decoded {
    object: DynamicObject,
    life: Option<Arc<Lifecycle>>,
    extras: CheckpointExtras,
}

impl From<DynamicObject> for Decoded {
    fn from(mut object: DynamicObject) -> Self {
        let json = object.data.pointer_mut("/status/lifecycle").map(Value::take);
        let Some(published) = json.as_ref().and_then(stored::read) else {
            return Self { object, life: None, extras: CheckpointExtras::default() };
        };
        let extras = CheckpointExtras {
            is_own: published.is_about(&object.metadata),
            chain_end: published.chain.end(),
            address: published.operator,
            surroundings: Surroundings {
                chain: published.chain.names(),
                chain_cause: published.chain.cause,
                knows_queue: true,
                scope_held_until: published.scope_held_until,
                turn_by: published.turn_by,
            },
        };
        Self { object, life: Some(Arc::new(published.lifecycle)), extras }
    }
}

/// An object of a known kind, with its checkpoint decoded.
pub struct Found {
    pub kind: Arc<Kind>,
    pub id: Arc<ResourceId>,
    /// The object, less `status.lifecycle`. One from a list has only its status and some of its metadata.
    pub object: DynamicObject,
    /// The lifecycle in its checkpoint, which may have been written for another object. See `is_own`.
    pub life: Option<Arc<Lifecycle>>,
    extras: CheckpointExtras,
}

impl Found {
    pub fn new(kind: &Arc<Kind>, object: DynamicObject) -> Self {
        Self::of(kind, object.into())
    }

    pub fn of(kind: &Arc<Kind>, Decoded { object, life, extras }: Decoded) -> Self {
        let id = ResourceId::new(
            &kind.resource.group,
            &kind.resource.kind,
            object.metadata.namespace.as_deref(),
            &object.name_any(),
            &object.uid().unwrap_or_default(),
        );
        Self { kind: kind.clone(), id: id.into(), object, life, extras }
    }

    pub fn surroundings(&self) -> &Surroundings {
        &self.extras.surroundings
    }

    /// Whether its status was written for it, and did not come with a backup.
    pub fn is_own(&self) -> bool {
        self.extras.is_own
    }

    /// Whether its status is about its present spec.
    pub fn is_current(&self) -> bool {
        let generation = self.object.metadata.generation.unwrap_or(0);
        self.is_own() && self.life.as_ref().is_some_and(|life| life.generation() == generation)
    }

    /// Whether it has a deletion timestamp. Its operator may not have seen that yet.
    pub fn is_deleted(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }

    /// Whether its cleanup waits for its users. Until they have gone it has no plan to approve.
    pub fn is_deleted_and_in_use(&self) -> bool {
        self.is_deleted() && self.conditions().any(|one| one["reason"] == "InUse")
    }

    /// The conditions in its status.
    pub fn conditions(&self) -> impl Iterator<Item = &Value> {
        self.object.data["status"]["conditions"].as_array().into_iter().flatten()
    }

    /// Whether an operator has written its checkpoint, or its CRD has the default status.
    pub fn is_managed(&self) -> bool {
        self.life.is_some() || self.object.data["status"] == json!({"observedGeneration": -1})
    }

    /// The object as a query takes it, if its status was written for it.
    pub fn resource(&self) -> Option<Resource> {
        if !self.is_own() {
            return None;
        }
        Some(Resource::new(self.id.clone(), self.life.clone()?))
    }

    /// The plan in its status, if that is about its present spec.
    pub fn plan(&self) -> Option<&Plan> {
        if !self.is_current() {
            return None;
        }
        self.life.as_ref()?.plan()
    }

    /// The seed of its identity, as its checkpoint remembers it, or else from its annotation.
    pub fn seed(&self) -> Option<&str> {
        let remembered = self.life.as_ref().and_then(|life| life.remembered(annotations::IDENTITY));
        remembered.or(self.object.annotations().get(annotations::IDENTITY).map(String::as_str))
    }

    /// Its id, with the kind as a command must name it.
    fn as_typed(&self) -> ResourceId {
        let ResourceId { kind, group, namespace, name, uid } = &*self.id;
        let kind = if self.kind.is_ambiguous { format!("{kind}.{group}") } else { kind.clone() };
        ResourceId::new("", &kind, namespace.as_deref(), name, uid)
    }

    /// The arguments that name it in a command, such as `network/a -n default`.
    pub fn argument(&self) -> String {
        self.as_typed().argument()
    }

    /// What a person should do about it, if its status was written for it.
    pub fn next_step(&self) -> Option<NextStep> {
        let end = self.extras.chain_end.as_ref().map(|(end, reason)| {
            (ResourceId::new("", &end.kind, end.namespace.as_deref(), &end.name, ""), *reason)
        });
        Resource::new(self.as_typed(), self.resource()?.lifecycle).next_step(end)
    }

    /// Where its operator serves history.
    pub fn address(&self) -> Option<String> {
        self.extras.address.clone()
    }

    /// The finalizers of an object that is deleted, and that its operator is done with or never had to clean up.
    pub fn held_by_others(&self) -> Option<String> {
        if !self.is_deleted() {
            return None;
        }
        let life = self.life.as_ref()?;
        let finalizers = self.object.finalizers();
        let is_cleaning_up = life.is_deleting() && life.state() != State::Ready;
        let has_our_finalizer = finalizers.iter().any(|one| one.starts_with("kube-rearm.io/"));
        if is_cleaning_up || has_our_finalizer {
            return None;
        }
        Some(finalizers.join(", "))
    }

    /// Whether it is Ready at its present generation, and not deleted.
    pub fn is_ready(&self) -> bool {
        let status_says_ready = self.life.as_ref().is_some_and(|life| life.state() == State::Ready);
        status_says_ready && self.is_current() && !self.is_deleted()
    }
}
