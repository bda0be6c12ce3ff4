//! The status and the finalizers that an object should have, and the patches that give them.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{lagging::Lagging, repeats};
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
    pub lagging: Lagging,
}

/// The metadata that makes a patch fail unless the object is still as it was read. A merge patch replaces
/// lists whole, so on a newer version it would undo someone else's condition or finalizer.
fn precondition(object: &Packed) -> Value {
    json!({"uid": object.uid(), "resourceVersion": object.resource_version()})
}

/// Leaves anyone else's finalizers alone.
pub(super) fn finalizer_patch(object: &Packed, finalizer: &str, present: bool, seed: Option<&str>) -> Value {
    let finalizers = object.metadata().finalizers.unwrap_or_default();
    let others = finalizers.iter().map(String::as_str).filter(|other| *other != finalizer);
    let mut metadata = precondition(object);
    metadata["finalizers"] = others.chain(present.then_some(finalizer)).collect();
    if let Some(seed) = seed {
        metadata["annotations"] = json!({IDENTITY: seed});
    }
    json!({"metadata": metadata})
}

/// The `current` status with the author's change made. The first starts from the kind's default status.
pub(super) fn authored_status(current: &Value, kind: &Kind, change: &StatusChange) -> Fields {
    let current = fields(current);
    let is_first = current.keys().all(|key| key == "observedGeneration");
    let mut status = if is_first { kind.default_status.clone() } else { current };
    change.apply(&mut status);
    status
}

impl Renderer {
    /// Whether a write would only bring counts and times up to date. A second operator goes by those.
    pub fn is_repeat(&self, resource: &Resource, current: &Value, change: &StatusChange) -> bool {
        let is_said =
            |said: Published| said.store == self.store && repeats::is_repeat(&said.lifecycle, &resource.life);
        resource.life.latest_failure().is_some()
            && !resource.has_other_writer
            && stored::read(&current["lifecycle"]).is_some_and(is_said)
            && authored_status(current, self.config.kind(resource.kind), change) == fields(current)
    }

    /// The patch from the `current` status. None where that already says all of it.
    pub fn status_patch(
        &self,
        resource: &Resource,
        current: &Value,
        change: &StatusChange,
        around: Surroundings,
        now: Timestamp,
    ) -> Option<Value> {
        let kind = self.config.kind(resource.kind);
        if !kind.options.status {
            return None;
        }
        let published = self.published(resource, current, around);

        let mut status = authored_status(current, kind, change);
        status.insert("observedGeneration".into(), resource.life.generation.into());
        self.set_conditions(&mut status, kind, &published, now);
        let before = fields(current);
        if kind.options.checkpoint {
            // A write that is needed anyway takes the newest checkpoint with it.
            let checkpoint = if status == before {
                self.lagging.replacement(resource, &kind.options, &current["lifecycle"], published)?
            } else {
                published
            };
            status.insert("lifecycle".into(), stored::write(&checkpoint).into());
        }
        let patch = merge_patch(&before, status);
        if patch.is_empty() {
            return None;
        }
        // `json!` would copy the patch.
        Some(Value::from_iter([("metadata", precondition(&resource.object)), ("status", patch.into())]))
    }

    fn published(&self, resource: &Resource, current: &Value, around: Surroundings) -> Published {
        let life = &resource.life;
        let chain =
            life.waiting_for.as_deref().map(|on| self.chain(resource, current, on, around.dependency));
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
        let (wanted, every_type): (Vec<_>, &[String]) =
            self.config.catching_panics("a condition mapper", || {
                let wanted = conditions(published, now).into_iter().filter_map(&kind.options.map_condition);
                (wanted.collect(), kind.condition_types())
            });
        for name in every_type {
            let condition = wanted.iter().find(|condition| condition.type_ == *name);
            set_condition(status, name, condition.map(|condition| fields(condition).into()));
        }
    }

    /// Its dependency's own chain, with the dependency in front. Changes travel down a chain one
    /// status write at a time, across operators too.
    fn chain(&self, resource: &Resource, current: &Value, on: &Target, reading: Option<Reading>) -> Chain {
        let own = Link::to(&resource.target());
        let first = Link::to(on);
        let dependency = match reading {
            Some(Reading::Found { objects, .. }) => objects.last().map(Packed::whole),
            Some(Reading::Unavailable(..)) => None,
            _ => {
                // Until the dependency can be seen, what was said of it stands.
                if let Some(said) = stored::read(&current["lifecycle"])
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

/// The trouble at the end of a dependency's own chain.
fn end_of_chain(Published { lifecycle, chain, .. }: Published) -> Option<String> {
    // For what is missing or forbidden no status speaks, so there the note of its waiter is the last word.
    let goes_on =
        lifecycle.blocking_dependency().is_some() && lifecycle.wait_reason() == Some(WaitReason::NotReady);
    if goes_on { chain.cause } else { lifecycle.trouble() }
}
