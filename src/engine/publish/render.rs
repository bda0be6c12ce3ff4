//! The status and the finalizers that an object should have, and the patches that give them.

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::repeats;
use crate::{
    annotations::IDENTITY,
    author::{Kind, Packed},
    engine::{
        config::Config,
        model::{change::Resource, reading::Reading, unready},
    },
    lifecycle::{State, Target, WaitReason},
    status::{
        chain::{Chain, Link, MAX_CHAIN},
        conditions::conditions,
        limits::MAX_NOTE,
        patch::{Fields, StatusChange, fields, merge_patch, set_condition},
        published::{Published, name_digest},
        stored,
    },
    text::clean,
};

/// In these fields a checkpoint speaks of its store, and not of its resource.
const OF_THE_STORE: [&str; 4] = ["store", "sequence", "statusSequence", "restoredFrom"];

/// What a status says beside the resource's own lifecycle.
#[derive(Default)]
pub(in crate::engine) struct Surroundings {
    /// What it waits for.
    pub dependency: Option<Reading>,
    pub scope_held_until: Option<Timestamp>,
    pub turn_by: Option<Timestamp>,
}

pub(super) struct Renderer {
    pub config: std::sync::Arc<Config>,
    pub store: String,
    /// Where this operator's history is served.
    pub address: Option<String>,
}

/// The metadata that makes a patch fail unless the object is still as it was read. A merge patch replaces
/// lists whole, so on a newer version it would undo someone else's condition or finalizer.
fn precondition(object: &DynamicObject) -> Value {
    json!({"uid": object.metadata.uid, "resourceVersion": object.metadata.resource_version})
}

/// Leaves anyone else's finalizers alone.
pub(super) fn finalizer_patch(
    object: &DynamicObject,
    finalizer: &str,
    present: bool,
    seed: Option<&str>,
) -> Value {
    let others = object.finalizers().iter().map(String::as_str).filter(|other| *other != finalizer);
    let mut metadata = precondition(object);
    metadata["finalizers"] = others.chain(present.then_some(finalizer)).collect();
    if let Some(seed) = seed {
        metadata["annotations"] = json!({IDENTITY: seed});
    }
    json!({"metadata": metadata})
}

/// The object's status with the author's change made. The first starts from the kind's default status.
pub(super) fn authored_status(object: &DynamicObject, kind: &Kind, change: &StatusChange) -> Fields {
    let current = fields(&object.data["status"]);
    let is_first = current.keys().all(|key| key == "observedGeneration");
    let mut status = if is_first { kind.default_status.clone() } else { current };
    change.apply(&mut status);
    status
}

impl Renderer {
    /// Whether a write would only bring counts and times up to date. A second operator goes by those.
    pub fn is_repeat(&self, resource: &Resource, object: &DynamicObject, change: &StatusChange) -> bool {
        let is_said =
            |said: Published| said.store == self.store && repeats::is_repeat(&said.lifecycle, &resource.life);
        resource.life.latest_failure().is_some()
            && !resource.has_other_writer
            && stored::of(object).is_some_and(is_said)
            && authored_status(object, self.config.kind(resource.kind), change)
                == fields(&object.data["status"])
    }

    /// None where the object already says all of it.
    pub fn status_patch(
        &self,
        resource: &Resource,
        object: &DynamicObject,
        change: &StatusChange,
        around: Surroundings,
        now: Timestamp,
    ) -> Option<Value> {
        let kind = self.config.kind(resource.kind);
        if !kind.options.status {
            return None;
        }
        let current = &object.data["status"];
        let published = self.published(resource, object, around);

        let mut status = authored_status(object, kind, change);
        status.insert("observedGeneration".into(), resource.life.generation.into());
        self.set_conditions(&mut status, kind, &published, now);
        let checkpoint = stored::write(&published);
        if kind.options.checkpoint && !keeps_its_checkpoint(resource, &current["lifecycle"], &checkpoint) {
            status.insert("lifecycle".into(), checkpoint.into());
        }
        let patch = merge_patch(&fields(current), status);
        (!patch.is_empty()).then(|| json!({"metadata": precondition(object), "status": patch}))
    }

    fn published(&self, resource: &Resource, object: &DynamicObject, around: Surroundings) -> Published {
        let life = &resource.life;
        let chain = life.waiting_for.as_deref().map(|on| self.chain(resource, object, on, around.dependency));
        Published {
            lifecycle: (**life).clone(),
            store: self.store.clone(),
            uid: Some(resource.id.uid.clone()),
            name_digest: Some(name_digest(&resource.id)),
            chain: chain.unwrap_or_default(),
            scope_held_until: around.scope_held_until.filter(|_| life.state != State::Ready),
            turn_by: around.turn_by,
            operator: self.address.clone(),
        }
    }

    /// Sets the library's conditions as the author has mapped them, and removes those that do not apply.
    fn set_conditions(&self, status: &mut Fields, kind: &Kind, published: &Published, now: Timestamp) {
        // A condition's time is in whole seconds.
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        let (wanted, every_type): (Vec<_>, _) = self.config.catching_panics("a condition mapper", || {
            let wanted = conditions(published, now).into_iter().filter_map(&kind.options.map_condition);
            (wanted.collect(), kind.sample_conditions())
        });
        for sample in every_type {
            let condition = wanted.iter().find(|condition| condition.type_ == sample.type_);
            set_condition(status, &sample.type_, condition.map(|condition| fields(condition).into()));
        }
    }

    /// Its dependency's own chain, with the dependency in front. Changes travel down a chain one
    /// status write at a time, across operators too.
    fn chain(
        &self,
        resource: &Resource,
        object: &DynamicObject,
        on: &Target,
        reading: Option<Reading>,
    ) -> Chain {
        let own = Link::to(&resource.target());
        let first = Link::to(on);
        let dependency = match reading {
            Some(Reading::Found { objects, .. }) => objects.last().map(Packed::whole),
            Some(Reading::Unavailable(..)) => None,
            _ => {
                // Until the dependency can be seen, what was said of it stands.
                if let Some(said) = stored::of(object)
                    && said.chain.links.first().is_some_and(|link| link.is_same(&first))
                {
                    return said.chain;
                }
                None
            }
        };
        let theirs = dependency.as_ref().and_then(stored::of);
        let further = theirs.iter().flat_map(|theirs| theirs.chain.links.clone());
        let mut chain = Chain::default();
        for link in std::iter::once(first).chain(further).take(MAX_CHAIN) {
            let is_cycle = link.is_same(&own) || chain.links.iter().any(|earlier| link.is_same(earlier));
            chain.links.push(link);
            if is_cycle {
                return Chain { reason: Some(WaitReason::Cycle), ..chain };
            }
        }
        // Its reader may have no right to see another namespace.
        if on.namespace == own.namespace {
            chain.reason = theirs.as_ref().and_then(|theirs| theirs.chain.reason);
            let cause = match theirs {
                Some(theirs) => end_of_chain(theirs),
                None => dependency.and_then(|found| unready::reason(&self.config, on, &found)),
            };
            chain.cause = cause
                .map(|cause| clean(&self.config.redactor.redact(&cause), MAX_NOTE))
                .filter(|cause| !cause.is_empty());
        }
        chain
    }
}

/// A resource that was restored from another store's checkpoint keeps that for as long as it is true, so that
/// a failover writes nothing.
fn keeps_its_checkpoint(resource: &Resource, current: &Value, new: &Fields) -> bool {
    let life = &resource.life;
    let came_from_it = life.restored_from.as_deref().is_some_and(|from| current["store"] == from.store);
    let without_store = |mut checkpoint: Fields| {
        checkpoint.retain(|key, _| !OF_THE_STORE.contains(&key.as_str()));
        checkpoint
    };
    came_from_it
        && life.status_sequence == 0
        && !resource.has_other_writer
        && without_store(fields(current)) == without_store(new.clone())
}

/// The trouble at the end of a dependency's own chain.
fn end_of_chain(Published { lifecycle, chain, .. }: Published) -> Option<String> {
    // For what is missing or forbidden no status speaks, so there the note of its waiter is the last word.
    let goes_on =
        lifecycle.blocking_dependency().is_some() && lifecycle.wait_reason() == Some(WaitReason::NotReady);
    if goes_on { chain.cause } else { lifecycle.trouble() }
}
