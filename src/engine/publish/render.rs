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

/// In these a checkpoint speaks of its store, and not of its resource.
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

/// Lists are replaced whole, so a patch holds only for the version that it was made from.
fn guard(object: &DynamicObject) -> Value {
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
    let mut metadata = guard(object);
    metadata["finalizers"] = others.chain(present.then_some(finalizer)).collect();
    if let Some(seed) = seed {
        metadata["annotations"] = json!({IDENTITY: seed});
    }
    json!({"metadata": metadata})
}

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
            && !resource.contested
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
        let kind = Some(self.config.kind(resource.kind)).filter(|kind| kind.options.status)?;
        let (life, current) = (&resource.life, &object.data["status"]);
        let published = Published {
            lifecycle: (**life).clone(),
            store: self.store.clone(),
            uid: Some(resource.id.uid.clone()),
            name_digest: Some(name_digest(&resource.id)),
            chain: life
                .waiting_for
                .as_deref()
                .map(|on| self.chain(resource, object, on, around.dependency))
                .unwrap_or_default(),
            scope_held_until: around.scope_held_until.filter(|_| life.state != State::Ready),
            turn_by: around.turn_by,
            operator: self.address.clone(),
        };
        let mut status = authored_status(object, kind, change);
        status.insert("observedGeneration".into(), life.generation.into());

        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        let (wanted, ours): (Vec<_>, _) = self.config.guarded("a condition mapper", || {
            (
                conditions(&published, now).into_iter().filter_map(&kind.options.map_condition).collect(),
                kind.sample_conditions(),
            )
        });
        for sample in ours {
            let condition = wanted.iter().find(|condition| condition.type_ == sample.type_);
            set_condition(&mut status, &sample.type_, condition.map(|condition| fields(condition).into()));
        }
        let checkpoint = stored::write(&published);
        // Restored and unchanged since, it keeps its checkpoint, so that a failover writes nothing.
        let is_inherited =
            life.restored_from.as_deref().is_some_and(|from| current["lifecycle"]["store"] == from.store);
        let is_kept = is_inherited
            && life.status_sequence == 0
            && !resource.contested
            && says_the_same(fields(&current["lifecycle"]), checkpoint.clone());
        if kind.options.checkpoint && !is_kept {
            status.insert("lifecycle".into(), checkpoint.into());
        }
        let patch = merge_patch(&fields(current), status);
        (!patch.is_empty()).then(|| json!({"metadata": guard(object), "status": patch}))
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
        let (own, first) = (Link::to(&resource.target()), Link::to(on));
        let dependency = match reading {
            Some(Reading::Found { objects, .. }) => objects.last().map(Packed::whole),
            Some(Reading::Unavailable(..)) => None,
            // Until the dependency can be seen, what was said of it stands.
            _ => match stored::of(object)
                .filter(|said| said.chain.links.first().is_some_and(|link| link.is_same(&first)))
            {
                Some(said) => return said.chain,
                None => None,
            },
        };
        let theirs = dependency.as_ref().and_then(stored::of);
        let mut chain = Chain::default();
        for link in [first]
            .into_iter()
            .chain(theirs.iter().flat_map(|theirs| theirs.chain.links.clone()))
            .take(MAX_CHAIN)
        {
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

fn says_the_same(mut one: Fields, mut other: Fields) -> bool {
    for key in OF_THE_STORE {
        one.remove(key);
        other.remove(key);
    }
    one == other
}

/// With no count or request id, so that a repeat does not rewrite every dependent.
fn end_of_chain(Published { lifecycle, chain, .. }: Published) -> Option<String> {
    match lifecycle.root_cause() {
        _ if lifecycle.paused => Some("it is paused".into()),
        _ if lifecycle.wait_reason() == Some(WaitReason::NotReady) => chain.cause,
        Some(root) if lifecycle.waiting_for.is_none() => Some(root.to_string()),
        _ => lifecycle.note().map(Into::into),
    }
}
