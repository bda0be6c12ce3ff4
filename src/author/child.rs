//! Kubernetes children, applied only where they differ.

use k8s_openapi::ByteString;
use kube::{Resource, ResourceExt, api::DynamicObject};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Attempt, Reference,
    child_changes::{Later, changes},
    decode, target_of,
};
use crate::{
    annotations::APPLIED,
    failure::{Class, Failure},
    lifecycle::{Edge, OWNERS, Target},
    plan::{Action, Outcome, Proposal, Purpose, Trigger, Verb, Wanted},
    status::patch::fields,
    text::digest,
};

/// A child as the cluster holds it, after [`Attempt::apply`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Applied<K> {
    /// With its defaults and its status.
    pub object: K,
    /// Whether this call made or changed it.
    pub changed: bool,
    /// Whether [`require`](Attempt::require) would give it.
    pub ready: bool,
}

/// What is to be applied.
struct Child {
    target: Target,
    owner: Target,
    json: Value,
}

/// Whether `live` has all of `wanted`. A list has the same items, in the same order.
fn holds(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(wanted)) => wanted.iter().all(|(key, value)| holds(&live[key], value)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| holds(live, wanted))
        }
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        _ => wanted.is_null() || live == wanted,
    }
}

impl Child {
    fn new(target: Target, child: &impl Serialize, owner: Target, owner_uid: &str) -> Self {
        let mut json = fields(child);
        json.remove("status");
        let text = json.remove("stringData").filter(|_| target.is_secret()).unwrap_or_default();
        let mut json = Value::from(json);
        for (key, value) in text.as_object().into_iter().flatten() {
            json["data"][key] = json!(ByteString(value.as_str().unwrap_or_default().into()));
        }
        let mut metadata = json["metadata"].take();
        let own = json!({
            "apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name,
            "uid": owner_uid, "controller": true,
        });
        let others = metadata["ownerReferences"].as_array().into_iter().flatten();
        let owners: Vec<_> =
            others.filter(|other| other["uid"] != owner_uid).chain([&own]).cloned().collect();
        json["metadata"] = fields(&json!({
            "name": target.name, "namespace": target.namespace, "ownerReferences": owners,
            "labels": metadata["labels"].take(), "annotations": metadata["annotations"].take(),
            "finalizers": metadata["finalizers"].take(),
        }))
        .into();
        // Whoever may read only a Secret's metadata could guess a value from its digest.
        let mut shape = json.clone();
        let values = shape.get_mut("data").filter(|_| target.is_secret()).and_then(Value::as_object_mut);
        values.into_iter().flatten().for_each(|(_, value)| *value = Value::Null);
        shape.sort_all_objects();
        json["metadata"]["annotations"][APPLIED] =
            format!("{owner} {:016x}", digest([shape.to_string()])).into();
        Self { target, owner, json }
    }

    /// The owner goes by kind and name, since a restore changes its UID.
    fn check_owner(&self, live: &DynamicObject) -> Result<(), Failure> {
        let controller = live.owner_references().iter().find(|owner| owner.controller == Some(true));
        let is_own = match controller {
            Some(other) => {
                let group = other.api_version.rsplit_once('/').map_or("", |(group, _)| group);
                (group, &other.kind, Some(&other.name))
                    == (self.owner.group(), &self.owner.kind, self.owner.name.as_ref())
            }
            None => live.annotations().get(APPLIED).is_some_and(|applied| self.names_owner(applied)),
        };
        let whose = controller.map_or("is not this object's".into(), |other| {
            format!("belongs to {} {}", other.kind, other.name)
        });
        let taken = || Failure::new(Class::Conflict, format!("{} exists, and {whose}", self.target));
        is_own.then_some(()).ok_or_else(|| taken().with_code("ChildTaken"))
    }

    /// Whether the annotation of a child with no owner reference was written for its owner. A restore into
    /// another namespace leaves the old one in it. That is left out, since the two share their namespace.
    fn names_owner(&self, applied: &str) -> bool {
        let mut words = applied.split(' ');
        let (kind, place) = (words.next(), words.next().unwrap_or_default());
        let name = match self.owner.namespace {
            Some(_) => place.split_once('/').map(|(_, name)| name),
            None => Some(place),
        };
        kind == Some(&self.owner.kind) && name == self.owner.name.as_deref()
    }

    /// How this compares with what was last applied. `has_changed` says that the child is at another
    /// version than the last attempt left it at.
    fn wanted(&self, live: Option<&DynamicObject>, has_changed: bool) -> Wanted {
        let Some(live) = live else { return if has_changed { Wanted::Same } else { Wanted::Different } };
        let has_same_digest = live
            .annotations()
            .get(APPLIED)
            .is_some_and(|applied| self.json["metadata"]["annotations"][APPLIED] == *applied);
        // A Secret's values are no part of the digest. If nobody has touched it, other ones are wanted.
        let has_new_values = self.target.is_secret() && !has_changed;
        if has_same_digest && !has_new_values { Wanted::Same } else { Wanted::Different }
    }

    /// `is_untouched` covers values that the API server spells its own way, such as `1000m`.
    fn is_held_by(&self, live: &DynamicObject, is_untouched: bool) -> bool {
        let (live, wanted) = (json!(live), &self.json["metadata"]);
        let has_all = |list: &str| {
            let present = || live["metadata"][list].as_array().into_iter().flatten();
            wanted[list].as_array().into_iter().flatten().all(|one| present().any(|other| holds(other, one)))
        };
        let mut content = self.json.as_object().into_iter().flatten().filter(|(key, _)| *key != "metadata");
        ["labels", "annotations"].iter().all(|map| holds(&live["metadata"][map], &wanted[map]))
            && ["ownerReferences", "finalizers"].into_iter().all(has_all)
            && (is_untouched || content.all(|(key, value)| holds(&live[key], value)))
    }
}

impl Attempt {
    /// Makes a Kubernetes object so, by server-side apply, with this one as its owner.
    ///
    /// Nothing is written where nothing differs, and each write is recorded as an action. The child is watched as if it had been
    /// [read](Self::read), and this write wakes nothing, so it needs no
    /// [`owns`](crate::KindOptions::owns). One that exists and is not this object's is a Conflict.
    /// Its namespace is by default the owner's.
    ///
    /// Where the gate holds the write back, this gives the child as it is, or as it was asked for if it
    /// does not exist. So the attempt goes on, and its plan shows every child that would change.
    pub async fn apply<K>(&self, child: &K) -> Result<Applied<K>, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned,
    {
        let edge = self.edge_to(child)?;
        let child = Child::new(edge.target.clone(), child, self.own(), &self.id.uid);
        let (target, found) = (&child.target, self.read_edge(edge.clone()).await?);
        let (live, ready) = match found.objects.last().filter(|_| !target.is_secret()) {
            Some(cached) => (Some(cached.whole()), found.ready),
            None => (self.fetch(target).await?, found.ready),
        };
        if target.is_secret() {
            self.redact_values(&serde_json::from_value(child.json.clone())?);
            live.iter().for_each(|live| self.redact_values(live));
        }
        let last = Edge { version: found.version, ..edge.clone() };
        // With a plan, the last attempt may have seen this version and left it as it was.
        let was_applied = self.lifecycle.is_at_rest() && self.lifecycle.plan().is_none();
        let is_untouched = !target.is_secret() && was_applied && self.lifecycle.inputs.edges.contains(&last);
        match &live {
            Some(live) if child.is_held_by(live, is_untouched) => {
                return Ok(Applied { object: decode(live)?, changed: false, ready });
            }
            Some(live) => child.check_owner(live)?,
            None => self.check_alive().await?,
        }
        let has_changed = self.lifecycle.inputs.has_other_version(&last) || self.has_planned_drift(target);
        let wanted = child.wanted(live.as_ref(), has_changed);
        let (object, ready) = match self.write_child(edge, &child, live.as_ref(), wanted).await {
            Err(failure) if failure.0.is_held => {
                let object = match &live {
                    Some(live) => decode(live)?,
                    None => K::deserialize(&child.json)?,
                };
                return Ok(Applied { object, changed: false, ready: ready && live.is_some() });
            }
            result => result?,
        };
        self.gathered.lock().fetched.remove(target);
        let changed = live.is_none_or(|live| live.resource_version() != object.resource_version());
        Ok(Applied { object: decode(&object)?, changed, ready })
    }

    /// Whether an earlier attempt has found that the child had drifted, and was not let to correct that.
    fn has_planned_drift(&self, child: &Target) -> bool {
        let mut planned = self.lifecycle.plan().into_iter().flat_map(|plan| &plan.actions);
        planned.any(|one| {
            one.trigger == Trigger::Drift && one.target == child.kind && one.id == Some(child.path())
        })
    }

    /// The apply itself, as an action. It gives the child, and whether that is Ready.
    async fn write_child(
        &self,
        edge: Edge,
        child: &Child,
        live: Option<&DynamicObject>,
        wanted: Wanted,
    ) -> Result<(DynamicObject, bool), Failure> {
        let target = &child.target;
        let action = |later: Value, holds: Later| {
            let verb = if live.is_some() { Verb::Update } else { Verb::Create };
            let fields = live.map(|live| changes(self, json!(live), later, holds, target.is_secret()));
            Action::new(verb, &target.kind, Some(&target.path()), self.circumstances().trigger(wanted))
                .with_fields(fields.unwrap_or_default())
        };
        let digest = child.json["metadata"]["annotations"][APPLIED].to_string();
        let proposal = Proposal::new(action(child.json.clone(), Later::Wanted), Purpose::Child, digest);
        let mut started = self.start_action(proposal, None).await?;
        let result = self.host.apply(edge, &child.json).await;
        if let Ok((stored, _)) = &result {
            // Only the answer shows a field that was dropped, or one that the server only spells otherwise.
            started.action = action(json!(stored), Later::Stored);
        }
        self.end_action(started, Outcome::of(&result));
        result
    }

    fn edge_to<K: Resource<DynamicType = (), Scope: 'static>>(&self, child: &K) -> Result<Edge, Failure> {
        let invalid = |message: String| Failure::invalid(message).with_code("BadChild");
        let meta = child.meta();
        let name =
            meta.name.as_ref().ok_or_else(|| invalid(format!("a child {} has no name", K::kind(&()))))?;
        let reference = meta.namespace.iter().fold(Reference::new(name), Reference::namespace);
        let watched = reference.watch_field("metadata.labels").watch_field(OWNERS);
        let edge = self.edge(target_of::<K>(), watched.0)?;
        if self.id.namespace.is_some() && edge.target.namespace != self.id.namespace {
            return Err(invalid(format!(
                "{} cannot be owned from namespace {}",
                edge.target,
                self.id.namespace.as_deref().unwrap_or_default()
            )));
        }
        Ok(edge)
    }

    /// The garbage collector's deletion of a child can be seen before that of its owner.
    async fn check_alive(&self) -> Result<(), Failure> {
        let own = self.fetch(&self.own()).await?.filter(|own| own.uid().as_ref() == Some(&self.id.uid));
        let is_alive =
            own.is_some_and(|own| own.metadata.deletion_timestamp.is_none() || self.lifecycle.deleting);
        let deleted =
            || Failure::new(Class::Conflict, "no child is made for an object that is being deleted");
        is_alive.then_some(()).ok_or_else(|| deleted().with_code("Deleted"))
    }
}
