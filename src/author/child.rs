//! Kubernetes children, applied only where they differ.

use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{Resource, ResourceExt, api::DynamicObject};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Attempt, Found, Reference,
    child_changes::{Extent, changes},
    decode,
    object::{KindToRead, group_of},
};
use crate::{
    annotations::APPLIED,
    failure::{Class, Failure},
    lifecycle::{Edge, OWNERS, Target},
    plan::{Action, Outcome, Proposal, Purpose, Trigger, Verb, Wanted},
    status::patch::fields,
    text::digest,
};

/// Read this to learn what [`Attempt::apply`] did to a child, and whether the child is Ready.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Applied<K> {
    /// This is the child as the cluster has it, with its defaults and its status.
    pub object: K,
    /// This is true if the call made or changed the child.
    pub changed: bool,
    /// This is true if the child is Ready, by the same test as in [`require`](Attempt::require).
    pub ready: bool,
}

/// A child as it is to be applied. Throughout this file, `live` is the same child as the cluster has it.
struct Child {
    target: Target,
    owner: Target,
    /// The body of the server-side apply.
    json: Value,
}

/// Whether `live` has all of `wanted`. A list must have the same items, in the same order.
fn satisfies(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(wanted)) => wanted.iter().all(|(key, value)| satisfies(&live[key], value)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len()
                && live.iter().zip(wanted).all(|(live, wanted)| satisfies(live, wanted))
        }
        // The API server leaves most empty lists out.
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        _ => wanted.is_null() || live == wanted,
    }
}

/// The items of a list, and none for any other value.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Whether the list `live` has each item of the list `wanted`, in any order and beside any others.
fn has_each_item(live: &Value, wanted: &Value) -> bool {
    items(wanted).iter().all(|wanted| items(live).iter().any(|live| satisfies(live, wanted)))
}

/// The metadata to apply: the parts of `given` that an author decides, with `owner` as the controller.
fn metadata_to_apply(mut given: Value, child: &Target, owner: &Target, owner_uid: &str) -> Value {
    let mut owners = items(&given["ownerReferences"]).to_vec();
    // The author may have named the owner too, and it must be there only once.
    owners.retain(|reference| reference["uid"] != owner_uid);
    owners.push(json!({
        "apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name,
        "uid": owner_uid, "controller": true,
    }));
    let metadata = json!({
        "name": child.name, "namespace": child.namespace, "ownerReferences": owners,
        "labels": given["labels"].take(), "annotations": given["annotations"].take(),
        "finalizers": given["finalizers"].take(),
    });
    // This drops the parts that are null.
    fields(&metadata).into()
}

/// The digest of a child's body, for its annotation [`APPLIED`].
fn digest_of(mut body: Value, child: &Target) -> u64 {
    // Whoever may read only a Secret's metadata could guess a value from its digest.
    if child.is_secret()
        && let Some(Value::Object(data)) = body.get_mut("data")
    {
        for value in data.values_mut() {
            *value = Value::Null;
        }
    }
    // The digest is stored, so it must not depend on the order of the keys.
    body.sort_all_objects();
    digest([body.to_string()])
}

impl Child {
    fn new(target: Target, child: &impl Serialize, owner: Target, owner_uid: &str) -> Self {
        let mut parts = fields(child);
        parts.remove("status");
        let string_data = parts.remove("stringData");
        let mut json = Value::from(parts);
        // The API server moves `stringData` into `data`, so only `data` can be compared with the live Secret.
        if target.is_secret()
            && let Some(Value::Object(string_data)) = &string_data
        {
            for (key, text) in string_data {
                json["data"][key] = json!(ByteString(text.as_str().unwrap_or_default().into()));
            }
        }
        let given_metadata = json["metadata"].take();
        json["metadata"] = metadata_to_apply(given_metadata, &target, &owner, owner_uid);

        let digest = digest_of(json.clone(), &target);
        json["metadata"]["annotations"][APPLIED] = format!("{owner} {digest:016x}").into();
        Self { target, owner, json }
    }

    /// The value of the annotation [`APPLIED`], such as `Site shop/web 0123456789abcdef`.
    fn applied_annotation(&self) -> &Value {
        &self.json["metadata"]["annotations"][APPLIED]
    }

    /// Fails if `live` is not the owner's to change.
    fn check_owner(&self, live: &DynamicObject) -> Result<(), Failure> {
        let controller = live.owner_references().iter().find(|owner| owner.controller == Some(true));
        let whose = match controller {
            Some(controller) if self.is_owner(controller) => return Ok(()),
            Some(other) => format!("belongs to {} {}", other.kind, other.name),
            // A backup may drop owner references, and keeps annotations.
            None if live.annotations().get(APPLIED).is_some_and(|applied| self.names_owner(applied)) => {
                return Ok(());
            }
            None => "is not this object's".to_owned(),
        };
        let message = format!("{} exists, and {whose}", self.target);
        Err(Failure::new(Class::Conflict, message).with_code("ChildTaken"))
    }

    /// Whether `reference` is to the owner. It goes by kind and name, since a restore changes the UID.
    fn is_owner(&self, reference: &OwnerReference) -> bool {
        let group = group_of(&reference.api_version).unwrap_or_default();
        let is_same_kind = group == self.owner.group() && reference.kind == self.owner.kind;
        is_same_kind && self.owner.name.as_ref() == Some(&reference.name)
    }

    /// Whether a value of the annotation [`APPLIED`] was written for the owner.
    fn names_owner(&self, applied: &str) -> bool {
        let mut words = applied.split(' ');
        let kind = words.next();
        let path = words.next().unwrap_or_default();
        // A restore into another namespace leaves the old one in the annotation. The namespace need not be
        // compared, since a child is always in its owner's.
        let name = match self.owner.namespace {
            Some(_) => path.split_once('/').map(|(_, name)| name),
            None => Some(path),
        };
        kind == Some(&self.owner.kind) && name == self.owner.name.as_deref()
    }

    /// How this child compares with the one that was last applied, which decides its action's trigger.
    ///
    /// `was_changed_outside` says that the live child is not as the last attempt left it.
    fn compare_with_last_applied(&self, live: Option<&DynamicObject>, was_changed_outside: bool) -> Wanted {
        let Some(live) = live else {
            // The child has been deleted, or else it is wanted for the first time.
            return if was_changed_outside { Wanted::Same } else { Wanted::Different };
        };
        let last_applied = live.annotations().get(APPLIED);
        let has_same_digest = last_applied.is_some_and(|applied| *self.applied_annotation() == *applied);
        // A Secret's values are no part of the digest. If it differs though nobody has touched it, other
        // values are wanted.
        let has_new_values = self.target.is_secret() && !was_changed_outside;
        if has_same_digest && !has_new_values { Wanted::Same } else { Wanted::Different }
    }

    /// Whether `live` has the wanted metadata. That includes the digest, so a field which is no longer
    /// wanted shows here.
    fn metadata_is_satisfied_by(&self, live: &Value) -> bool {
        let live = &live["metadata"];
        let wanted = &self.json["metadata"];
        let has_maps = ["labels", "annotations"].iter().all(|map| satisfies(&live[map], &wanted[map]));
        // Other controllers add to these lists.
        let has_lists =
            ["ownerReferences", "finalizers"].iter().all(|list| has_each_item(&live[list], &wanted[list]));
        has_maps && has_lists
    }

    /// Whether `live` has all that is wanted outside the metadata.
    fn content_is_satisfied_by(&self, live: &Value) -> bool {
        let parts = self.json.as_object().into_iter().flatten();
        parts.filter(|(key, _)| *key != "metadata").all(|(key, wanted)| satisfies(&live[key], wanted))
    }
}

impl Attempt {
    /// Create or update a Kubernetes object as a child of this one. It is written by server-side apply, with
    /// an owner reference, and by default into the owner's namespace.
    ///
    /// Nothing is written where nothing differs, and each write is recorded as an action. The child is
    /// watched as if you had [read](Self::read) it, so it needs no [`owns`](crate::KindOptions::owns), and
    /// this write itself wakes nothing. If the child exists and is not this object's, this fails with a
    /// Conflict.
    ///
    /// Where the gate holds the write back, you get the child as it is, or as you asked for it if it does not
    /// exist. So the attempt goes on, and its plan shows every child that would change.
    pub async fn apply<K>(&self, child: &K) -> Result<Applied<K>, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned,
    {
        let edge = self.edge_to_child(child)?;
        let child = Child::new(edge.target.clone(), child, self.own_target(), &self.id.uid);
        let found = self.read_edge(edge.clone()).await?;
        let live = self.live_child(&child, &found).await?;
        let edge_as_found = Edge { version: found.version, ..edge.clone() };

        match &live {
            Some(live) if self.is_up_to_date(&child, live, &edge_as_found) => {
                return Ok(Applied { object: decode(live)?, changed: false, ready: found.ready });
            }
            Some(live) => child.check_owner(live)?,
            None => self.check_owner_is_alive().await?,
        }

        let was_changed_outside =
            self.lifecycle.inputs.has_other_version(&edge_as_found) || self.has_planned_drift(&child.target);
        let wanted = child.compare_with_last_applied(live.as_ref(), was_changed_outside);
        let (stored, ready) = match self.write_child(edge, &child, live.as_ref(), wanted).await {
            Ok(written) => written,
            // The attempt goes on, so that its other children join the same plan.
            Err(failure) if failure.0.is_stopped_by_gate => {
                let object = match &live {
                    Some(live) => decode(live)?,
                    None => K::deserialize(&child.json)?,
                };
                return Ok(Applied { object, changed: false, ready: found.ready && live.is_some() });
            }
            Err(failure) => return Err(failure),
        };
        // If the child is a Secret that this attempt has read, the next read must see what was written.
        self.gathered.lock().fetched_secrets.remove(&child.target);
        let changed = live.is_none_or(|live| live.resource_version() != stored.resource_version());
        Ok(Applied { object: decode(&stored)?, changed, ready })
    }

    /// The child as the cluster has it. `found` is what the watch has of it.
    async fn live_child(&self, child: &Child, found: &Found) -> Result<Option<DynamicObject>, Failure> {
        // A watch has only the metadata of a Secret.
        if child.target.is_secret() {
            let live = self.fetch(&child.target).await?;
            self.redact_secret_values(&serde_json::from_value(child.json.clone())?);
            if let Some(live) = &live {
                self.redact_secret_values(live);
            }
            return Ok(live);
        }
        match found.objects.last() {
            Some(cached) => Ok(Some(cached.whole())),
            // The watch may lag or be filtered, and an apply would take over an object that it has missed.
            None => self.fetch(&child.target).await,
        }
    }

    /// Whether an apply of `child` would change nothing.
    fn is_up_to_date(&self, child: &Child, live: &DynamicObject, edge_as_found: &Edge) -> bool {
        let life = &self.lifecycle;
        // With a plan, the last attempt may have seen this version and left it as it was.
        let was_applied = life.is_at_rest() && life.plan().is_none();
        let is_untouched = was_applied && life.inputs.edges.contains(edge_as_found);
        // The API server spells some values its own way, such as `1` for `1000m`, and those would differ for
        // ever. So the digest speaks for a child that nobody has touched. A Secret's digest lacks its values.
        let digest_is_enough = is_untouched && !child.target.is_secret();

        let live = json!(live);
        child.metadata_is_satisfied_by(&live) && (digest_is_enough || child.content_is_satisfied_by(&live))
    }

    /// Whether an earlier attempt has found drift in the child, and the gate has held the correction back.
    fn has_planned_drift(&self, child: &Target) -> bool {
        let Some(plan) = self.lifecycle.plan() else { return false };
        let is_on_child = |action: &Action| action.target == child.kind && action.id == Some(child.path());
        plan.actions.iter().any(|action| action.trigger == Trigger::Drift && is_on_child(action))
    }

    /// Sends the apply as an action. It gives the child as it was stored, and whether that is Ready.
    async fn write_child(
        &self,
        edge: Edge,
        child: &Child,
        live: Option<&DynamicObject>,
        wanted: Wanted,
    ) -> Result<(DynamicObject, bool), Failure> {
        let target = &child.target;
        let action_towards = |new: Value, extent: Extent| {
            let (verb, fields) = match live {
                Some(live) => (Verb::Update, changes(self, json!(live), new, extent, target.is_secret())),
                None => (Verb::Create, Vec::new()),
            };
            let trigger = self.circumstances().trigger(wanted);
            Action::new(verb, &target.kind, Some(&target.path()), trigger).with_fields(fields)
        };
        let action = action_towards(child.json.clone(), Extent::AppliedFields);
        let proposal = Proposal::new(action, Purpose::Child, child.applied_annotation().to_string());
        let mut started = self.start_action(proposal, None).await?;
        let result = self.host.apply(edge, &child.json).await;
        if let Ok((stored, _)) = &result {
            // Only the answer shows a field that was dropped, or one that the server only spells otherwise.
            started.action = action_towards(json!(stored), Extent::WholeObject);
        }
        self.end_action(started, Outcome::of(&result));
        result
    }

    /// The edge by which `child` is watched. It fails for a child that this object cannot own.
    fn edge_to_child<K>(&self, child: &K) -> Result<Edge, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static>,
    {
        let bad_child = |message: String| Failure::invalid(message).with_code("BadChild");
        let Some(name) = &child.meta().name else {
            return Err(bad_child(format!("a child {} has no name", K::kind(&()))));
        };
        // A change of labels or owners does not raise the generation, so it would not count as a new version.
        // Watching the owners is also what marks an edge as a child's.
        let mut reference = Reference::new(name).watch_field("metadata.labels").watch_field(OWNERS);
        if let Some(namespace) = &child.meta().namespace {
            reference = reference.namespace(namespace);
        }
        let edge = self.edge_to(KindToRead::of::<K>(), reference.0)?;

        // Kubernetes lets a namespaced object own only what is in its own namespace.
        if let Some(own_namespace) = &self.id.namespace
            && edge.target.namespace.as_ref() != Some(own_namespace)
        {
            return Err(bad_child(format!("{} cannot be owned from namespace {own_namespace}", edge.target)));
        }
        Ok(edge)
    }

    /// Fails if the attempt's own object has gone, or its deletion has begun unknown to this attempt.
    ///
    /// The garbage collector's deletion of a child can be seen before that of its owner. So this asks the API
    /// server, and not the watch.
    async fn check_owner_is_alive(&self) -> Result<(), Failure> {
        let is_alive = match self.fetch(&self.own_target()).await? {
            // A cleanup knows of the deletion, and may make children of its own.
            Some(owner) if owner.uid().as_ref() == Some(&self.id.uid) => {
                owner.metadata.deletion_timestamp.is_none() || self.lifecycle.deleting
            }
            _ => false,
        };
        if is_alive {
            return Ok(());
        }
        let message = "no child is made for an object that is being deleted";
        Err(Failure::new(Class::Conflict, message).with_code("Deleted"))
    }
}
