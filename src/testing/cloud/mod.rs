//! A cloud for fakes to be built on. It knows who made what, so it can judge them.
//!
//! A call on a [`Cloud`] goes through the world, where a fault can strike it, and then reaches `state`. That lets
//! `model` answer it, and `ownership` and `accidents` judge it. A broken rule does not fail the call: it is kept
//! until the next check. Start with `Cloud::write`, and then `state`.

mod accidents;
mod exemptions;
mod model;
mod ownership;
mod state;

use std::{fmt, sync::Arc, time::Duration};

pub(super) use accidents::Accident;
pub(super) use model::{BUSY, Origin};
pub(super) use ownership::LeftBehind;
use serde_json::Value;
pub(super) use state::CloudState;
use state::Request;

use super::{World, hazard::Hazard, ledger::Access};
use crate::{Failure, Operation, Verb, lifecycle::time::after, store::ResourceId, text::cut};

/// How long a timeline's copy of a request may be.
const MAX_SHOWN: usize = 120;

/// One kind of resource in a model cloud. Each is a JSON object with an `id`.
///
/// Every call takes 20 ms, and [faults](super::Fault) strike it. The cloud knows which object's
/// attempt makes each call, and checks it against the [rules](super::CloudRule).
///
/// | A refusal's code | Status | When |
/// |---|---|---|
/// | `NotFound` | 404 | The resource is not there, or one that it [refers to](Self::refers_by). |
/// | `AlreadyExists` | 409 | Its name is taken. |
/// | `OperationInProgress` | 409 | An [operation](Self::operations_take) runs on it. |
/// | `InUse` | 409 | It is to be deleted, and is [in use](Self::in_use_while) or referred to. |
/// | `QuotaExceeded` | 403 | The [quota](Self::quota) is used up. |
/// | `InvalidParameterValue` | 400 | A [fixed](Self::fixed) field is to change. |
#[derive(Clone)]
pub struct Cloud {
    world: World,
    kind: String,
}

fn id_of(value: &Value) -> &str {
    value["id"].as_str().unwrap_or_default()
}

/// A resource as a timeline shows it, such as `id-1 (creating)`.
fn describe(resource: &Value) -> String {
    match resource[BUSY].as_str() {
        Some(operation) => format!("{} ({operation})", id_of(resource)),
        None => id_of(resource).into(),
    }
}

impl Cloud {
    /// The model cloud of this world, with the kind `resource`.
    pub fn of(world: &World) -> Self {
        CloudState::with(world, |state| state.is_used = true);
        Self { world: world.clone(), kind: "resource".into() }
    }

    /// Another kind of resource in the same cloud, with ids and traits of its own.
    pub fn kind(&self, kind: &str) -> Self {
        Self { world: self.world.clone(), kind: kind.into() }
    }

    fn with_traits(self, change: impl FnOnce(&mut model::Traits)) -> Self {
        CloudState::with(&self.world, |state| {
            change(state.model.traits.entry(self.kind.clone()).or_default())
        });
        self
    }

    /// A read shows the cloud as it was this long before.
    pub fn lag_reads(self, lag: Duration) -> Self {
        self.with_traits(|traits| traits.lag = lag)
    }

    /// A write only begins an operation, which takes this long. Meanwhile the resource has the field
    /// `busy`, which is `creating`, `updating` or `deleting`.
    pub fn operations_take(self, time: Duration) -> Self {
        self.with_traits(|traits| traits.operation_time = time)
    }

    /// There may be only this many.
    pub fn quota(self, resources: usize) -> Self {
        self.with_traits(|traits| traits.quota = Some(resources))
    }

    /// This top-level field cannot change.
    pub fn fixed(self, field: &str) -> Self {
        self.with_traits(|traits| _ = traits.fixed.insert(field.into()))
    }

    /// One that passes `test` cannot be deleted.
    pub fn in_use_while(self, test: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        self.with_traits(|traits| traits.in_use = Some(Arc::new(test)))
    }

    /// This top-level field has the id of another resource, which must exist and is then in use.
    pub fn refers_by(self, field: &str) -> Self {
        self.with_traits(|traits| _ = traits.references.insert(field.into()))
    }

    /// An object may have this many at once. The default is 1.
    pub fn per_object(self, resources: usize) -> Self {
        self.with_traits(|traits| traits.extra_per_object = resources.saturating_sub(1))
    }

    /// These belong to no one object, so any may make, change or leave them.
    pub fn shared(self) -> Self {
        self.with_traits(|traits| traits.is_shared = true)
    }

    /// Runs `effect` on the cloud. It is async so that nothing happens until the call arrives, or at all if a
    /// fault stops it.
    async fn reach<T>(&self, effect: impl FnOnce(&mut CloudState, Request<'_>) -> T) -> T {
        let by = self.world.caller();
        let request = Request { kind: &self.kind, by: by.as_deref(), now: self.world.now() };
        CloudState::with(&self.world, |state| effect(state, request))
    }

    /// Makes a call that changes something, and so can land late.
    async fn write<T>(
        &self,
        verb: Verb,
        what: String,
        effect: impl Fn(&mut CloudState, Request<'_>) -> Result<T, Failure> + Clone + Send + Sync + 'static,
        describe: impl FnOnce(&T) -> String,
    ) -> Result<T, Failure> {
        let by = self.world.caller();
        let what = cut(&what, MAX_SHOWN);
        if let Some(by) = &by {
            self.judge_sending(by, verb, &what);
        }
        let land_late = |delay| {
            let kind = self.kind.clone();
            let by = by.clone();
            let effect = effect.clone();
            let lands = after(self.world.now(), delay);
            let land = move |state: &mut CloudState| {
                // The caller has had its failure long ago, so the answer goes nowhere.
                effect(state, Request { kind: &kind, by: by.as_deref(), now: lands }).ok();
            };
            CloudState::with(&self.world, |state| state.land_at(lands, Box::new(land)));
        };
        self.world
            .exchange_or_land_late(Access::Write, what, self.reach(&effect), describe, Some(&land_late))
            .await
    }

    /// Checks the rules that a write breaks by being sent, whether or not it arrives.
    fn judge_sending(&self, by: &Arc<ResourceId>, verb: Verb, what: &str) {
        let is_on_record = self.world.ledger.lock().has_action_on_disk(by);
        let spec = self.world.ledger.lock().last_attempt(&by.uid).and_then(|attempt| attempt.spec.clone());
        let request = Request { kind: &self.kind, by: Some(by), now: self.world.now() };
        CloudState::with(&self.world, |state| {
            if !is_on_record {
                state.sent_with_no_record(request, what);
            }
            state.check_for_accident(request, verb, spec.as_ref(), what);
        });
    }

    /// Makes a resource, and gives it. An `id` among the fields is a name that only one can have.
    /// Without one, the cloud chooses.
    pub async fn create(&self, fields: Value) -> Result<Value, Failure> {
        let what = format!("create {} {fields}", self.kind);
        self.write(Verb::Create, what, move |state, request| state.create(request, fields.clone()), describe)
            .await
    }

    /// Changes a resource by a JSON merge patch, and gives it.
    pub async fn update(&self, id: &str, patch: Value) -> Result<Value, Failure> {
        let what = format!("update {} {id} {patch}", self.kind);
        let id = id.to_owned();
        self.write(Verb::Update, what, move |state, request| state.update(request, &id, &patch), describe)
            .await
    }

    /// Deletes a resource.
    pub async fn delete(&self, id: &str) -> Result<(), Failure> {
        let what = format!("delete {} {id}", self.kind);
        let id = id.to_owned();
        self.write(Verb::Delete, what, move |state, request| state.delete(request, &id), |()| "ok".into())
            .await
    }

    async fn read(&self, what: String, test: impl Fn(&Value) -> bool) -> Result<Vec<Value>, Failure> {
        let read = |state: &mut CloudState, request: Request<'_>| {
            if self.world.faults.lock().empties_read(request.now) {
                self.world.ledger.lock().count(Hazard::EmptyRead);
                return Ok(Vec::new());
            }
            Ok(state.model.read(request.kind, test, request.now))
        };
        let describe_all = |all: &Vec<Value>| match all.is_empty() {
            true => "none".into(),
            false => cut(&Vec::from_iter(all.iter().map(describe)).join(", "), MAX_SHOWN),
        };
        self.world.exchange(Access::Read, cut(&what, MAX_SHOWN), self.reach(read), describe_all).await
    }

    /// The resource with this id, as a read shows it.
    pub async fn get(&self, id: &str) -> Result<Option<Value>, Failure> {
        Ok(self.read(format!("get {} {id}", self.kind), |one| id_of(one) == id).await?.pop())
    }

    /// The oldest resource that passes `test`, as a read shows it.
    pub async fn find(&self, test: impl Fn(&Value) -> bool) -> Result<Option<Value>, Failure> {
        Ok(self.read(format!("find {}", self.kind), test).await?.into_iter().next())
    }

    /// Every resource, oldest first, as a read shows it.
    pub async fn list(&self) -> Result<Vec<Value>, Failure> {
        self.read(format!("list {}", self.kind), |_| true).await
    }

    /// Whether an operation still runs on this resource. The handle is its id, and this read does not lag.
    pub async fn poll(&self, id: &str) -> Result<Operation, Failure> {
        let poll = |state: &mut CloudState, request: Request<'_>| {
            if !state.model.is_changing(request.kind, id, request.now) {
                return Ok(Operation::Succeeded);
            }
            let poll_after = state.model.traits(request.kind).operation_time / 4;
            Ok(Operation::running(id, poll_after))
        };
        let describe_operation = |operation: &Operation| match operation {
            Operation::Succeeded => "done".into(),
            _ => "running".into(),
        };
        let what = cut(&format!("poll {} {id}", self.kind), MAX_SHOWN);
        self.world.exchange(Access::Read, what, self.reach(poll), describe_operation).await
    }

    /// What is really there, oldest first, with no call.
    pub fn contents(&self) -> Vec<Value> {
        let now = self.world.now();
        CloudState::with(&self.world, |state| {
            let own = state.model.live(now).filter(|(entry, _)| entry.kind == self.kind);
            own.map(|(_, value)| value.clone()).collect()
        })
    }

    /// As someone in the cloud's console: patches the resource with this id, or makes one that is
    /// nobody's. Null deletes it.
    pub fn tamper(&self, id: &str, patch: Value) {
        let request = Request { kind: &self.kind, by: None, now: self.world.now() };
        CloudState::with(&self.world, |state| state.tamper(request, id, patch));
    }
}

impl fmt::Debug for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cloud").field("kind", &self.kind).finish_non_exhaustive()
    }
}
