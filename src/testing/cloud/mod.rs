//! A cloud for fakes to be built on. It knows who made what, so it can judge them.

mod accidents;
mod model;
mod ownership;
mod state;

use std::{fmt, sync::Arc, time::Duration};

pub(super) use accidents::Accident;
pub(super) use model::{BUSY, Origin};
pub(super) use ownership::Left;
use serde_json::Value;
pub(super) use state::State;

use super::{World, hazard::Hazard, ledger::Access};
use crate::{Failure, Operation, Verb, lifecycle::time::after, text::cut};

/// How long a timeline's copy of a request may be.
const SHOWN: usize = 120;

/// One kind of resource in a model cloud. Each is a JSON object with an `id`.
///
/// Every call takes 20 ms, and [faults](super::Fault) strike it. The cloud knows which object's
/// attempt makes each call, and holds it to the [rules](super::CloudRule).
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

fn tell(value: &Value) -> String {
    value[BUSY].as_str().map_or(id_of(value).into(), |busy| format!("{} ({busy})", id_of(value)))
}

impl Cloud {
    /// The one in this world, with the kind `resource`.
    pub fn of(world: &World) -> Self {
        State::of(world, |state| state.is_used = true);
        Self { world: world.clone(), kind: "resource".into() }
    }

    /// Another kind of resource in the same cloud, with ids and traits of its own.
    pub fn kind(&self, kind: &str) -> Self {
        Self { world: self.world.clone(), kind: kind.into() }
    }

    fn with(self, change: impl FnOnce(&mut model::Traits)) -> Self {
        State::of(&self.world, |state| change(state.model.traits.entry(self.kind.clone()).or_default()));
        self
    }

    /// A read shows the cloud as it was this long before.
    pub fn lag_reads(self, lag: Duration) -> Self {
        self.with(|traits| traits.lag = lag)
    }

    /// A write only begins an operation, which takes this long. Meanwhile the resource has the field
    /// `busy`, which is `creating`, `updating` or `deleting`.
    pub fn operations_take(self, time: Duration) -> Self {
        self.with(|traits| traits.takes = time)
    }

    /// There may be only this many.
    pub fn quota(self, resources: usize) -> Self {
        self.with(|traits| traits.quota = Some(resources))
    }

    /// This top-level field cannot change.
    pub fn fixed(self, field: &str) -> Self {
        self.with(|traits| _ = traits.fixed.insert(field.into()))
    }

    /// One that passes `test` cannot be deleted.
    pub fn in_use_while(self, test: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        self.with(|traits| traits.in_use = Some(Arc::new(test)))
    }

    /// This top-level field holds the id of another resource, which must exist and is then in use.
    pub fn refers_by(self, field: &str) -> Self {
        self.with(|traits| _ = traits.references.insert(field.into()))
    }

    /// An object may have this many at once. The default is 1.
    pub fn per_object(self, resources: usize) -> Self {
        self.with(|traits| traits.extra = resources.saturating_sub(1))
    }

    /// These belong to no one object, so any may make, change or leave them.
    pub fn shared(self) -> Self {
        self.with(|traits| traits.is_shared = true)
    }

    /// The moment at which a call reaches the cloud.
    async fn reach<T>(&self, effect: impl FnOnce(&mut State, state::Request<'_>) -> T) -> T {
        let (by, now) = (self.world.caller(), self.world.now());
        State::of(&self.world, |state| {
            effect(state, state::Request { kind: &self.kind, by: by.as_deref(), now })
        })
    }

    /// A call that changes something, and so can land late.
    async fn write<T>(
        &self,
        verb: Verb,
        what: String,
        effect: impl Fn(&mut State, state::Request<'_>) -> Result<T, Failure> + Clone + Send + Sync + 'static,
        tell: impl FnOnce(&T) -> String,
    ) -> Result<T, Failure> {
        let (by, what) = (self.world.caller(), cut(&what, SHOWN));
        if let Some(by) = &by {
            let ledger = self.world.ledger.lock();
            let is_on_record = ledger.has_action_on_disk(by);
            let spec = ledger.last_attempt(&by.uid).and_then(|attempt| attempt.spec.clone());
            drop(ledger);
            let request = state::Request { kind: &self.kind, by: Some(by), now: self.world.now() };
            State::of(&self.world, |state| {
                if !is_on_record {
                    state.sent_with_no_record(request, &what);
                }
                state.check_for_accident(request, verb, spec.as_ref(), &what);
            });
        }
        let put_off = |delay| {
            let (kind, by, effect) = (self.kind.clone(), by.clone(), effect.clone());
            let lands = after(self.world.now(), delay);
            let land = move |state: &mut State| {
                effect(state, state::Request { kind: &kind, by: by.as_deref(), now: lands }).ok();
            };
            State::of(&self.world, |state| state.land_at(lands, Box::new(land)));
        };
        self.world.exchange_or_put_off(Access::Write, what, self.reach(&effect), tell, Some(&put_off)).await
    }

    /// Makes a resource, and gives it. An `id` among the fields is a name that only one can have.
    /// Without one, the cloud chooses.
    pub async fn create(&self, fields: Value) -> Result<Value, Failure> {
        let what = format!("create {} {fields}", self.kind);
        self.write(Verb::Create, what, move |state, request| state.create(request, fields.clone()), tell)
            .await
    }

    /// Changes a resource by a JSON merge patch, and gives it.
    pub async fn update(&self, id: &str, patch: Value) -> Result<Value, Failure> {
        let what = format!("update {} {id} {patch}", self.kind);
        let id = id.to_owned();
        self.write(Verb::Update, what, move |state, request| state.update(request, &id, &patch), tell).await
    }

    /// Deletes a resource.
    pub async fn delete(&self, id: &str) -> Result<(), Failure> {
        let what = format!("delete {} {id}", self.kind);
        let id = id.to_owned();
        self.write(Verb::Delete, what, move |state, request| state.delete(request, &id), |()| "ok".into())
            .await
    }

    async fn read(&self, what: String, test: impl Fn(&Value) -> bool) -> Result<Vec<Value>, Failure> {
        let read = |state: &mut State, request: state::Request<'_>| {
            if self.world.faults.lock().empties_read(request.now) {
                self.world.ledger.lock().count(Hazard::EmptyRead);
                return Ok(Vec::new());
            }
            Ok(state.model.read(request.kind, request.now).into_iter().filter(test).collect())
        };
        let tell = |all: &Vec<Value>| match all.is_empty() {
            true => "none".into(),
            false => cut(&Vec::from_iter(all.iter().map(tell)).join(", "), SHOWN),
        };
        self.world.exchange(Access::Read, cut(&what, SHOWN), self.reach(read), tell).await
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
        let poll = |state: &mut State, request: state::Request<'_>| {
            let running = || Operation::running(id, state.model.traits(request.kind).takes / 4);
            Ok(if state.model.is_changing(request.kind, id, request.now) {
                running()
            } else {
                Operation::Succeeded
            })
        };
        let tell =
            |one: &Operation| if matches!(one, Operation::Succeeded) { "done" } else { "running" }.into();
        let what = cut(&format!("poll {} {id}", self.kind), SHOWN);
        self.world.exchange(Access::Read, what, self.reach(poll), tell).await
    }

    /// What is really there, oldest first, with no call.
    pub fn contents(&self) -> Vec<Value> {
        let now = self.world.now();
        State::of(&self.world, |state| {
            let own = state.model.live(now).filter(|(entry, _)| entry.kind == self.kind);
            own.map(|(_, value)| value.clone()).collect()
        })
    }

    /// As someone in the cloud's console: patches the resource with this id, or makes one that is
    /// nobody's. Null deletes it.
    pub fn tamper(&self, id: &str, patch: Value) {
        let request = state::Request { kind: &self.kind, by: None, now: self.world.now() };
        State::of(&self.world, |state| state.tamper(request, id, patch));
    }
}

impl fmt::Debug for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cloud").field("kind", &self.kind).finish_non_exhaustive()
    }
}
