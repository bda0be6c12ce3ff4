use std::sync::Arc;

use crate::{
    Checkpoint, annotations,
    lifecycle::Lifecycle,
    plan::Plan,
    query::{NextStep, Resource},
    store::ResourceId,
};
use kube::{ResourceExt, api::DynamicObject};

use super::kinds::Kind;

/// An object whose checkpoint has been taken out of it, and read.
pub struct Decoded {
    object: DynamicObject,
    checkpoint: Option<Checkpoint>,
    scope: String,
    is_own: bool,
    life: Option<Arc<Lifecycle>>,
}

impl From<DynamicObject> for Decoded {
    fn from(mut object: DynamicObject) -> Self {
        let names_it = object.data["status"]["lifecycle"]["uid"] == object.uid().unwrap_or_default();
        let scope = object.data["status"]["lifecycle"]["scope"].as_str().unwrap_or_default().into();
        let checkpoint: Option<Checkpoint> = object
            .data
            .pointer_mut("/status/lifecycle")
            .and_then(|json| serde_json::from_value(json.take()).ok()?);
        let life = checkpoint.as_ref().and_then(Checkpoint::lifecycle).map(Arc::new);
        let is_own = life.is_some()
            && (names_it || checkpoint.as_ref().is_some_and(|own| own.is_about(&object.metadata)));
        Self { object, checkpoint, scope, is_own, life }
    }
}

/// An object, with what its status holds.
pub struct Found {
    pub kind: Arc<Kind>,
    pub id: Arc<ResourceId>,
    pub object: DynamicObject,
    pub checkpoint: Option<Checkpoint>,
    pub scope: String,
    is_own: bool,
    pub life: Option<Arc<Lifecycle>>,
}

impl Found {
    pub fn new(kind: &Arc<Kind>, object: DynamicObject) -> Self {
        Self::of(kind, object.into())
    }

    pub fn of(kind: &Arc<Kind>, Decoded { object, checkpoint, scope, is_own, life }: Decoded) -> Self {
        let id = ResourceId::new(
            &kind.resource.group,
            &kind.resource.kind,
            object.metadata.namespace.as_deref(),
            &object.name_any(),
            &object.uid().unwrap_or_default(),
        );
        Self { kind: kind.clone(), id: id.into(), object, checkpoint, scope, is_own, life }
    }

    /// Whether its status was written for it, and did not come with a backup.
    pub fn is_own(&self) -> bool {
        self.is_own
    }

    /// Whether its status is about its present spec.
    pub fn is_current(&self) -> bool {
        self.is_own()
            && self
                .life
                .as_ref()
                .is_some_and(|life| life.generation() == self.object.metadata.generation.unwrap_or(0))
    }

    /// Whether an operator has written its checkpoint, or its CRD has the default status.
    pub fn is_managed(&self) -> bool {
        self.life.is_some() || self.object.data["status"] == serde_json::json!({"observedGeneration": -1})
    }

    /// As its status has it, if that was written for it.
    pub fn resource(&self) -> Option<Resource> {
        Some(Resource::new(self.id.clone(), self.life.clone().filter(|_| self.is_own())?))
    }

    /// The plan in its status, if that is about its present spec.
    pub fn plan(&self) -> Option<&Plan> {
        self.life.as_ref().filter(|_| self.is_current())?.plan()
    }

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

    /// `network/a -n default`
    pub fn argument(&self) -> String {
        self.as_typed().argument()
    }

    pub fn next_step(&self) -> Option<NextStep> {
        let end = self.checkpoint.as_ref()?.chain_end();
        let end = end.map(|(end, reason)| {
            (ResourceId::new("", &end.kind, end.namespace.as_deref(), &end.name, ""), reason)
        });
        Resource::new(self.as_typed(), self.resource()?.lifecycle).next_step(end)
    }

    pub fn address(&self) -> Option<String> {
        self.checkpoint.as_ref()?.history_address()
    }

    /// The finalizers of an object that is deleted, and that its operator is done with or never had to clean up.
    pub fn held_by_others(&self) -> Option<String> {
        let (life, finalizers) = (
            self.life.as_ref().filter(|_| self.object.metadata.deletion_timestamp.is_some())?,
            self.object.finalizers(),
        );
        let is_done = !life.is_deleting() || life.state() == crate::State::Ready;
        (is_done && !finalizers.iter().any(|one| one.starts_with("kube-rearm.io/")))
            .then(|| finalizers.join(", "))
    }

    pub fn is_ready(&self) -> bool {
        self.is_current()
            && self.object.metadata.deletion_timestamp.is_none()
            && self.life.as_ref().is_some_and(|life| life.state() == crate::State::Ready)
    }
}
