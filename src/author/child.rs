//! Kubernetes children, applied only where they differ.

use kube::{Resource, ResourceExt, api::DynamicObject};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Applier, Attempt, Found, Reference,
    body::{as_stored, digest_of, includes, items, satisfies},
    child_changes::{Extent, changes},
    decode,
    inventory::{Item, Sort},
    object::KindToRead,
    owner::{Owner, Tie},
};
use crate::{
    annotations::{APPLIED, OWNER},
    failure::{Class, Failure},
    lifecycle::{Edge, OWNERS, Target},
    plan::{Action, Outcome, Proposal, Purpose, Trigger, Verb, Wanted},
    status::patch::fields,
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

impl Applied<DynamicObject> {
    pub(super) fn decoded<K: DeserializeOwned>(self) -> Result<Applied<K>, Failure> {
        Ok(Applied { object: decode(&self.object)?, changed: self.changed, ready: self.ready })
    }
}

/// A child as it is to be applied. Throughout this file, `live` is the same child as the cluster has it.
pub(super) struct Child {
    /// The edge by which it is watched.
    edge: Edge,
    tie: Tie,
    /// `Sort::Child`, or `Sort::Secret` for one of the library's own.
    sort: Sort,
    /// The body of the server-side apply.
    pub json: Value,
    /// What an approval of this body is tied to.
    public_digest: String,
}

/// The metadata to apply: the parts of `given` that an author decides, and the tie to the owner.
fn metadata_to_apply(mut given: Value, child: &Target, owner: &Owner, tie: Tie) -> Value {
    let mut owners = items(&given["ownerReferences"]).to_vec();
    // The author may have named the owner too. From another namespace that would get the child collected at once.
    owners.retain(|reference| reference["uid"] != owner.uid);
    match tie {
        Tie::Reference => owners.push(owner.reference()),
        Tie::Annotation => given["annotations"][OWNER] = owner.annotation(child).into(),
    }
    let metadata = json!({
        "name": child.name, "namespace": child.namespace,
        "ownerReferences": (!owners.is_empty()).then_some(owners),
        "labels": given["labels"].take(), "annotations": given["annotations"].take(),
        "finalizers": given["finalizers"].take(),
    });
    // This drops the parts that are null.
    fields(&metadata).into()
}

impl Child {
    pub fn new(attempt: &Attempt, edge: Edge, given: &impl Serialize, sort: Sort) -> Self {
        let owner = attempt.owner();
        let target = &edge.target;
        // A Secret of the library's must stay with an orphan, however its object goes.
        let tie = if sort == Sort::Secret { Tie::Annotation } else { owner.tie_to(target) };
        let mut json = as_stored(target, given);
        if let Some(parts) = json.as_object_mut() {
            parts.remove("status");
        }
        let given_metadata = json["metadata"].take();
        json["metadata"] = metadata_to_apply(given_metadata, target, &owner, tie);

        let public_digest = attempt.public_digest_of(json.clone(), target);
        let digest = digest_of(json.clone(), target);
        json["metadata"]["annotations"][APPLIED] = format!("{} {digest:016x}", owner.target).into();
        Self { edge, tie, sort, json, public_digest }
    }

    fn target(&self) -> &Target {
        &self.edge.target
    }

    /// The value of the annotation [`APPLIED`], such as `Site shop/web 0123456789abcdef`.
    fn applied_annotation(&self) -> &Value {
        &self.json["metadata"]["annotations"][APPLIED]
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
        let has_new_values = self.target().is_secret() && !was_changed_outside;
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
            ["ownerReferences", "finalizers"].iter().all(|list| includes(&live[list], &wanted[list]));
        has_maps && has_lists
    }

    /// Whether `live` has all that is wanted outside the metadata.
    fn content_is_satisfied_by(&self, live: &Value) -> bool {
        let parts = self.json.as_object().into_iter().flatten();
        parts.filter(|(key, _)| *key != "metadata").all(|(key, wanted)| satisfies(&live[key], wanted))
    }
}

fn bad_child(message: String) -> Failure {
    Failure::invalid(message).with_code("BadChild")
}

impl Attempt {
    /// Create or update a Kubernetes object as a child of this one. It is written by server-side apply, with
    /// an owner reference, and by default into the owner's namespace. A child anywhere else needs
    /// [`children_anywhere`](crate::KindOptions::children_anywhere).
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
        let applied = self.apply_as_child(child).await;
        // The author may go on past the failure, and what this child was to replace must then stay.
        if applied.is_err() {
            self.keep_children();
        }
        applied
    }

    async fn apply_as_child<K>(&self, child: &K) -> Result<Applied<K>, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned,
    {
        let Some(name) = &child.meta().name else {
            return Err(bad_child(format!("a child {} has no name", K::kind(&()))));
        };
        let mut reference = Reference::new(name);
        if let Some(namespace) = &child.meta().namespace {
            reference = reference.namespace(namespace);
        }
        let edge = self.edge_to_child(KindToRead::of::<K>(), reference)?;
        self.check_is_watched_whole(&edge.target)?;
        self.apply_child(&Child::new(self, edge, child, Sort::Child)).await?.decoded()
    }

    pub(super) async fn apply_child(&self, child: &Child) -> Result<Applied<DynamicObject>, Failure> {
        let applied = self.apply_where_it_differs(child).await?;
        // With no UID it is only what was asked for, since its create waits.
        if !applied.ready && applied.object.metadata.uid.is_some() {
            self.note_unready_child(child.target());
        }
        Ok(applied)
    }

    async fn apply_where_it_differs(&self, child: &Child) -> Result<Applied<DynamicObject>, Failure> {
        let target = child.target();
        self.gathered.lock().applied.insert(child.sort.key(target));
        let found = self.read_edge(child.edge.clone()).await?;
        if target.is_secret() {
            self.redact_secret_values(&serde_json::from_value(child.json.clone())?);
        }
        let live = self.live_object(target, &found).await?;
        let edge_as_found = Edge { version: found.version, ..child.edge.clone() };

        match live {
            Some(live) if self.is_up_to_date(child, &live, &edge_as_found) => {
                // It may have come with a backup, or be from before the kind was pruned.
                if let Some(item) = self.item_of(child) {
                    self.add_to_inventory(&item).await?;
                }
                return Ok(Applied { object: live, changed: false, ready: found.ready });
            }
            Some(ref live) => self.owner().check_owns(target, live, child.tie)?,
            None => self.check_owner_is_alive().await?,
        }

        let was_changed_outside =
            self.lifecycle.inputs.has_other_version(&edge_as_found) || self.has_planned_drift(target);
        let wanted = child.compare_with_last_applied(live.as_ref(), was_changed_outside);
        let (stored, ready) = match self.write_child(child, live.as_ref(), found.ready, wanted).await {
            Ok(written) => written,
            // The attempt goes on, so that its other children join the same plan.
            Err(failure) if failure.0.is_stopped_by_gate => {
                let ready = found.ready && live.is_some();
                let object = live.map_or_else(|| serde_json::from_value(child.json.clone()), Ok)?;
                return Ok(Applied { object, changed: false, ready });
            }
            Err(failure) => return Err(failure),
        };
        let changed = live.is_none_or(|live| live.resource_version() != stored.resource_version());
        Ok(Applied { object: stored, changed, ready })
    }

    /// The child's item in the inventory. One that is never pruned, and goes with its owner, needs none.
    fn item_of(&self, child: &Child) -> Option<Item> {
        let is_needed = child.tie == Tie::Annotation || self.host.options().prunes_children;
        is_needed.then(|| Item::new(child.sort, child.target()))
    }

    /// An object that is about to be written, as the cluster has it. `found` is what the watch has of it.
    pub(super) async fn live_object(
        &self,
        target: &Target,
        found: &Found,
    ) -> Result<Option<DynamicObject>, Failure> {
        // A watch has only the metadata of a Secret.
        if target.is_secret() {
            let live = self.fetch(target).await?;
            if let Some(live) = &live {
                self.redact_secret_values(live);
            }
            return Ok(live);
        }
        match found.objects.last() {
            Some(cached) => Ok(Some(cached.whole())),
            // The watch may lag or be filtered, and an apply would take over an object that it has missed.
            None => self.fetch(target).await,
        }
    }

    /// Whether the last attempt applied all that it wanted, and the object is at the version that it left.
    pub(super) fn is_untouched(&self, edge_as_found: &Edge) -> bool {
        let life = &self.lifecycle;
        // With a plan, the last attempt may have seen this version and left it as it was.
        life.is_at_rest() && life.plan().is_none() && life.inputs.edges.contains(edge_as_found)
    }

    /// Whether an apply of `child` would change nothing.
    fn is_up_to_date(&self, child: &Child, live: &DynamicObject, edge_as_found: &Edge) -> bool {
        // The API server spells some values its own way, such as `1` for `1000m`, and those would differ for
        // ever. So the digest speaks for a child that nobody has touched. A Secret's digest lacks its values.
        let digest_is_enough = self.is_untouched(edge_as_found) && !child.target().is_secret();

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
        child: &Child,
        live: Option<&DynamicObject>,
        was_ready: bool,
        wanted: Wanted,
    ) -> Result<(DynamicObject, bool), Failure> {
        let target = child.target();
        let action_towards = |new: Value, extent: Extent| {
            let (verb, fields) = match live {
                Some(live) => (Verb::Update, changes(self, json!(live), new, extent, target.is_secret())),
                None => (Verb::Create, Vec::new()),
            };
            let trigger = self.circumstances().trigger(wanted);
            Action::new(verb, &target.kind, Some(&target.path()), trigger).with_fields(fields)
        };
        let action = action_towards(child.json.clone(), Extent::AppliedFields);
        let purpose = if child.sort == Sort::Secret { Purpose::OwnSecret } else { Purpose::Child };
        let is_staged = purpose == Purpose::Child && self.is_staged_in_cluster(action.verb);
        let action = self
            .pass_gate(Proposal { is_staged, ..Proposal::new(action, purpose, &child.public_digest) })
            .await?;
        // A child that was not Ready before may never be, and one with no generation has no rollout.
        if was_ready && live.is_some_and(|live| live.metadata.generation.is_some()) {
            self.await_rollout(target).await?;
        }
        let mut started = self.log_start(action, None).await?;
        let result = self.send_apply(&child.edge, &child.json, self.item_of(child), Applier::Operator).await;
        if let Ok((stored, _)) = &result {
            // Only the answer shows a field that was dropped, or one that the server only spells otherwise.
            started.action = action_towards(json!(stored), Extent::WholeObject);
        }
        self.end_action(started, Outcome::of(&result));
        result
    }

    /// Sends an apply, once status has its `item`. Otherwise a lost disk could leave the write on no record.
    pub(super) async fn send_apply(
        &self,
        edge: &Edge,
        body: &Value,
        item: Option<Item>,
        applier: Applier,
    ) -> Result<(DynamicObject, bool), Failure> {
        if let Some(item) = item {
            self.add_to_inventory(&item).await?;
            if !self.is_in_published_inventory(&item) {
                self.publish_checkpoint().await?;
            }
        }
        // If this is a Secret that the attempt has read, the next read must see what was written.
        self.gathered.lock().fetched_secrets.remove(&edge.target);
        self.host.apply(edge.clone(), body, applier).await
    }

    /// The edge by which a child is watched. It fails for a child that this object may not have.
    pub(super) fn edge_to_child(&self, kind: KindToRead, reference: Reference) -> Result<Edge, Failure> {
        // A change of labels or owners does not raise the generation, so it would not count as a new version.
        // Watching the owners is also what marks an edge as a child's.
        let edge = self.edge_to(kind, reference.watch_field("metadata.labels").watch_field(OWNERS).0)?;
        // A namespace that comes from a tenant's spec must not lead anywhere unless the author has thought of that.
        if let Some(own_namespace) = &self.id.namespace
            && !self.owner().can_refer_from(&edge.target)
            && !self.host.options().has_children_anywhere
        {
            let target = &edge.target;
            return Err(bad_child(format!(
                "{target} cannot be owned from namespace {own_namespace}, unless the kind has `children_anywhere`"
            )));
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
            Some(owner) if owner.uid().as_ref() == Some(&self.owner().uid) => {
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
