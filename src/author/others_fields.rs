//! Fields of an object that is someone else's: applying them, and giving them up.
//!
//! Each object applies under a field manager of its own. The API server then knows which fields are whose, and an
//! apply with no fields removes those of that manager alone.

use kube::{Resource, ResourceExt, api::DynamicObject};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Applied, Applier, Attempt, OnConflict, Reference,
    body::{as_stored, includes},
    child_changes::{Extent, changes},
    inventory::{Item, Sort},
    object::KindToRead,
    wait,
};
use crate::{
    failure::Failure,
    lifecycle::{Edge, Target, WaitReason},
    plan::{Action, Outcome, Proposal, Purpose, Verb, Wanted},
    text::digest,
};

/// The author's fields as a body, which has yet to name its object.
fn body_of(target: &Target, fields: &impl Serialize) -> Result<Value, Failure> {
    let bad = |why: &str| Failure::invalid(format!("the fields for {target} {why}")).with_code("BadFields");
    let given = serde_json::to_value(fields)?;
    if !given.is_object()
        || !["metadata", "data"].iter().all(|part| given[part].is_object() || given[part].is_null())
    {
        return Err(bad("must be a JSON object in the shape of its manifest"));
    }
    if !given["status"].is_null() {
        return Err(bad("cannot include its status"));
    }
    Ok(as_stored(target, &given))
}

/// `body` with the name of `live`. The UID keeps the apply from making the object again if it has just gone.
fn addressed(mut body: Value, target: &Target, live: &DynamicObject) -> Value {
    body["apiVersion"] = json!(target.api_version);
    body["kind"] = json!(target.kind);
    body["metadata"]["name"] = json!(target.name);
    body["metadata"]["uid"] = json!(live.uid());
    if let Some(namespace) = &target.namespace {
        body["metadata"]["namespace"] = json!(namespace);
    }
    body
}

impl Attempt {
    /// Set some fields of an object that is not yours, such as a label on a Namespace. Give them in the shape of
    /// its manifest. A field that you leave out next time is removed, and so are all of them once your own object
    /// is deleted.
    ///
    /// The object is watched, and is never created: while it does not exist, `?` ends the attempt in
    /// AwaitingDependency. If someone else has set one of the fields to another value, this fails with a Conflict
    /// that names them.
    pub async fn apply_fields<K>(
        &self,
        reference: impl Into<Reference>,
        fields: impl Serialize,
    ) -> Result<Applied<K>, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        self.apply_fields_of(reference.into(), &fields, OnConflict::Fail).await
    }

    /// [`apply_fields`](Self::apply_fields), taking over any field that someone else has set. Giving such a field
    /// up removes it, and does not bring its earlier value back.
    pub async fn force_fields<K>(
        &self,
        reference: impl Into<Reference>,
        fields: impl Serialize,
    ) -> Result<Applied<K>, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        self.apply_fields_of(reference.into(), &fields, OnConflict::TakeOver).await
    }

    /// No `async fn`, so that the author's fields need not be `Send`.
    fn apply_fields_of<K, F: Serialize>(
        &self,
        reference: Reference,
        fields: &F,
        on_conflict: OnConflict,
    ) -> impl Future<Output = Result<Applied<K>, Failure>> + use<'_, K, F>
    where
        K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        // These do not raise the generation, so a change of them would not count as a new version.
        let reference = reference.watch_field("metadata.labels").watch_field("metadata.annotations");
        let prepared = self.edge_to(KindToRead::of::<K>(), reference.0).and_then(|edge| {
            self.check_is_watched_whole(&edge.target)?;
            Ok((body_of(&edge.target, fields)?, edge))
        });
        async move {
            let applied = async {
                let (body, edge) = prepared?;
                self.apply_body(edge, body, on_conflict).await?.decoded()
            };
            applied.await.inspect_err(|_| self.keep_children())
        }
    }

    async fn apply_body(
        &self,
        edge: Edge,
        body: Value,
        on_conflict: OnConflict,
    ) -> Result<Applied<DynamicObject>, Failure> {
        let target = &edge.target;
        self.gathered.lock().applied.insert(Sort::Fields.key(target));
        let found = self.read_edge(edge.clone()).await?;
        let Some(live) = self.live_object(target, &found).await? else {
            return Err(wait(found.edge, WaitReason::NotFound, format!("{target} does not exist")));
        };
        let body = addressed(body, target, &live);
        if target.is_secret() {
            self.redact_secret_values(&serde_json::from_value(body.clone())?);
        }

        // The digest shows a field that is no longer wanted, which no comparison with the object can.
        let digest = self.public_digest_of(body.clone(), target);
        let last = self.inventory_item(Sort::Fields, target).map(|item| item.digest);
        let edge_as_found = Edge { version: found.version, ..edge.clone() };
        let is_same = last.as_ref() == Some(&digest);
        // The API server spells some values its own way, so the digest speaks for an object that nobody has
        // touched. It cannot once something else has changed, since it leaves secrets out.
        let digest_is_enough = self.is_untouched(&edge_as_found) && !self.circumstances().inputs_changed;
        if is_same && (includes(&json!(live), &body) || (digest_is_enough && !target.is_secret())) {
            return Ok(Applied { object: live, changed: false, ready: found.ready });
        }

        let wanted = if is_same { Wanted::Same } else { Wanted::Different };
        let (stored, ready) = match self.write_fields(&edge, &live, body, wanted, on_conflict).await {
            Ok(written) => written,
            // The attempt goes on, so that its other writes join the same plan.
            Err(failure) if failure.0.is_stopped_by_gate => {
                return Ok(Applied { object: live, changed: false, ready: found.ready });
            }
            Err(failure) => return Err(failure),
        };
        self.note_in_inventory(&Item { digest, ..Item::new(Sort::Fields, target) })?;
        Ok(Applied { changed: live.resource_version() != stored.resource_version(), object: stored, ready })
    }

    /// Sends the apply as an action. It gives the object as it was stored, and whether that is Ready.
    async fn write_fields(
        &self,
        edge: &Edge,
        live: &DynamicObject,
        body: Value,
        wanted: Wanted,
        on_conflict: OnConflict,
    ) -> Result<(DynamicObject, bool), Failure> {
        let target = &edge.target;
        let action_towards = |new: Value, extent: Extent| {
            let fields = changes(self, json!(live), new, extent, target.is_secret());
            let trigger = self.circumstances().trigger(wanted);
            Action::new(Verb::Update, &target.kind, Some(&target.path()), trigger).with_fields(fields)
        };
        let action = action_towards(body.clone(), Extent::AppliedFields);
        let digest = self.public_digest_of(body.clone(), target);
        let mut started = self
            .start_action(Proposal { is_staged: true, ..Proposal::new(action, Purpose::Child, digest) }, None)
            .await?;
        // The item has no digest until the answer has come, so a write with no answer is sent again.
        let item = Item::new(Sort::Fields, target);
        let result = self.send_apply(edge, &body, Some(item), self.applier(on_conflict)).await;
        if let Ok((stored, _)) = &result {
            started.action = action_towards(json!(stored), Extent::WholeObject);
        }
        self.end_action(started, Outcome::of(&result));
        result
    }

    /// This object's own field manager. It goes by name and not by UID, so that it outlasts a restore.
    fn applier(&self, on_conflict: OnConflict) -> Applier {
        let id = &self.id;
        let namespace = id.namespace.as_deref().unwrap_or_default();
        let reconciler = id.reconciler().unwrap_or_default();
        let digest = digest([&id.group, &id.kind, namespace, &id.name, reconciler]);
        Applier::Object { suffix: format!("{}-{digest:016x}", id.kind.to_lowercase()), on_conflict }
    }

    /// Removes the fields that this object has applied to `target`. Those that another manager has too stay.
    pub(super) async fn give_up_fields(&self, target: &Target) -> Result<(), Failure> {
        let Some(live) = self.fetch(target).await? else { return Ok(()) };
        let edge = Edge { target: target.clone(), ..Edge::default() };
        let nothing = addressed(json!({}), target, &live);
        self.write_fields(&edge, &live, nothing, Wanted::Different, OnConflict::Fail).await.map(drop)
    }
}
