//! What a reconciler can ask and tell during one attempt.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    fmt,
    future::Future,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio::sync::OnceCell;

use super::{
    Earlier, Gathered, Packed,
    host::{Host, Need, News},
    short_identity,
};
use crate::{
    annotations::IDENTITY,
    failure::Failure,
    lifecycle::{Lifecycle, Target, outside},
    plan::Situation,
    status::{
        conditions::{condition, reason_from},
        limits::MAX_NOTE,
        patch::fields,
    },
    store::ResourceId,
    text,
};

/// How many steps one attempt can report as passed.
const MAX_STEPS: usize = 256;
/// The bytes of a step's name.
const MAX_STEP_NAME: usize = 64;
/// The bytes of a text that are searched for secrets. That is far more than is ever shown, so that redaction
/// sees a secret whole before the last cut.
const MAX_REDACTED: usize = 32 * 1024;

/// Use this in a reconciler to read other objects, set the status, remember values and record your calls. It
/// stands for one run of your code on one object.
///
/// **Reading is declaring.** Whatever you read through [`require`](Self::require), [`read`](Self::read) or
/// [`list`](Self::list) is watched, and a new version of it leads to another attempt. A new version is a
/// change of the UID, the generation or readiness. For a kind that this operator manages, a change of its
/// author's status and conditions counts too. Name any other field with
/// [`Reference::watch_field`](super::Reference::watch_field). For a kind with no generation, such as a
/// Secret, any change counts.
pub struct Attempt {
    pub(crate) id: Arc<ResourceId>,
    /// The object as it was when the attempt began.
    pub(crate) object: Packed,
    /// The object's lifecycle as it was when the attempt began.
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) earlier: Earlier,
    /// What the gate is told of the object.
    pub(crate) situation: Situation,
    /// What the attempt has set and learnt so far. Its lock is not reentrant, and most methods here take it.
    pub(super) gathered: Arc<Mutex<Gathered>>,
    pub(super) host: Arc<dyn Host>,
    /// For each type that [`once`](Self::once) was asked for, an `OnceCell<Arc<T>>`.
    values: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

/// Give this to [`Attempt::set_condition_status`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionStatus {
    /// The condition holds.
    True,
    /// It does not hold.
    False,
    /// The operator cannot tell.
    Unknown,
}

impl Attempt {
    pub(crate) fn new(
        id: Arc<ResourceId>,
        object: Packed,
        lifecycle: Arc<Lifecycle>,
        earlier: Earlier,
        host: Arc<dyn Host>,
    ) -> Self {
        let mut gathered = Gathered::new(&lifecycle);
        gathered.sent_values = earlier.sent_values;
        let situation = Situation { rollback: lifecycle.gated.rollback, ..Situation::default() };
        Self {
            id,
            object,
            lifecycle,
            earlier,
            situation,
            gathered: Arc::new(Mutex::new(gathered)),
            host,
            values: Mutex::default(),
        }
    }

    /// A handle on what the attempt gathers, which outlives the attempt.
    pub(crate) fn gathered(&self) -> Arc<Mutex<Gathered>> {
        self.gathered.clone()
    }

    /// Find out which object this attempt is on: its kind, namespace, name and UID.
    pub fn resource(&self) -> &ResourceId {
        &self.id
    }

    /// Get a key for a cloud's short-lived idempotency token. It is the object's UID, so it is the same in
    /// every attempt and on every replica.
    ///
    /// A restore from a backup changes the UID. To tag or name a resource, use [`identity`](Self::identity).
    pub fn idempotency_key(&self) -> &str {
        self.id.object_uid()
    }

    /// Get the value to tag this object's outside resource with, so that you can find the resource again. It
    /// has 32 hexadecimal digits. A restore or a move to another cluster keeps it, and a copy under another
    /// name gets its own.
    ///
    /// It is `None` unless the kind has a `cleanup` or [`with_identity`](crate::KindOptions::with_identity).
    /// Its seed is [remembered](Self::remembered) under the name of [its annotation](IDENTITY).
    pub fn identity(&self) -> Option<String> {
        if !self.host.options().has_identity() {
            return None;
        }
        let seed = self.lifecycle.remembered(IDENTITY)?;
        Some(self.id.identity(seed))
    }

    /// Get the [identity](Self::identity) in a form that fits into a resource's name: 20 lower-case letters.
    pub fn short_identity(&self) -> Option<String> {
        self.identity().as_deref().map(short_identity)
    }

    /// Whether the object's kind is run by the managed layer.
    pub(crate) fn has_outside_resource(&self) -> bool {
        self.host.options().has_outside_resource
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.host.timeout()
    }

    pub(crate) fn store_id(&self) -> &str {
        self.host.store_id()
    }

    /// Records that the object has seen its resource, unless another object of its kind owns that resource.
    /// Of two objects that ask at once, one gets true.
    pub(crate) async fn claim(&self, seen: outside::Event) -> Result<bool, Failure> {
        self.host.claim(seen).await
    }

    /// Where the attempt's own object is in the cluster.
    pub(super) fn own_target(&self) -> Target {
        self.host.kind().at(self.id.namespace.as_deref(), Some(&self.id.name))
    }

    /// Ask before a create whether an earlier attempt may have taken effect without saying so.
    ///
    /// The answer is true at first, after a restart, and after a failure that [is in
    /// doubt](Failure::may_have_taken_effect). It stays true until an attempt succeeds or reports that it is
    /// in progress.
    pub fn may_have_taken_effect(&self) -> bool {
        self.earlier.in_doubt
    }

    /// Inspect the object's state and root cause, as they were when this attempt began.
    pub fn lifecycle(&self) -> &Lifecycle {
        &self.lifecycle
    }

    /// Read the time from the operator's clock. Prefer it to the system's, since it is virtual in the
    /// simulator.
    pub fn now(&self) -> jiff::Timestamp {
        self.host.now()
    }

    /// Set your part of the object's status. It is published when the attempt ends, even if the attempt
    /// fails.
    ///
    /// This replaces the fields that your status type knows, and leaves any others. Conditions are merged by
    /// type. Any values that `status` has for the library's own fields are ignored.
    pub fn set_status(&self, status: impl Serialize) {
        self.gathered.lock().status = Some(fields(&status));
    }

    /// Set one condition of your own to true, and leave the rest of the status as it is.
    pub fn set_condition(&self, condition_type: &str, reason: &str, message: &str) {
        self.set_condition_status(condition_type, ConditionStatus::True, reason, message);
    }

    /// Set one condition of your own to any status, such as false or unknown.
    pub fn set_condition_status(
        &self,
        condition_type: &str,
        status: ConditionStatus,
        reason: &str,
        message: &str,
    ) {
        let mut condition = condition(condition_type, true, &self.reason(reason), &self.message(message));
        condition.status = format!("{status:?}");
        // Kubernetes keeps such times in whole seconds.
        condition.last_transition_time.0 =
            jiff::Timestamp::from_second(self.now().as_second()).unwrap_or_default();
        self.gathered.lock().conditions.insert(condition_type.into(), Some(fields(&condition).into()));
    }

    /// Remove your condition of this type. Leaving it out of [`set_status`](Self::set_status) does not remove
    /// it, since it may be another writer's.
    pub fn remove_condition(&self, condition_type: impl Into<String>) {
        self.gathered.lock().conditions.insert(condition_type.into(), None);
    }

    /// Publish the status now, before the attempt ends. This returns once the cluster has stored what
    /// [`set_status`](Self::set_status) was given, and fails if the cluster refuses it.
    pub async fn publish_status(&self) -> Result<(), Failure> {
        self.host.write(Need::Status).await
    }

    /// Hide `secret` in whatever this attempt reports. The values of the Secrets that it reads are hidden
    /// already.
    pub fn redact(&self, secret: impl AsRef<str>) {
        self.gathered.lock().secrets.add(secret);
    }

    /// Take the secrets that are known so far out of `text`. Do that before you shorten a text, since a part
    /// of a secret is not recognised, and before you remember one.
    pub fn redacted(&self, text: &str) -> String {
        self.host.redactor().redact_with(&self.gathered.lock().secrets, text)
    }

    /// `text` as it may be shown: redacted, on one line, and at most `max` bytes long.
    pub(super) fn redacted_line(&self, text: &str, max: usize) -> String {
        text::clean(&self.redacted(&text::cut(text, MAX_REDACTED)), max)
    }

    /// An author's word as the reason of a condition or an Event.
    fn reason(&self, reason: &str) -> String {
        reason_from(&self.redacted(reason)).unwrap_or_else(|| "Noted".into())
    }

    /// An author's text as the message of a condition or an Event.
    fn message(&self, message: &str) -> String {
        self.redacted_line(message, MAX_NOTE)
    }

    /// Tell people about something that happened. The note is added to history, and posted as an Event.
    /// `reason` is one CamelCase word.
    pub fn note(&self, reason: &str, message: &str) {
        self.host.tell(News::Note { reason: self.reason(reason), message: self.message(message) });
    }

    /// Tell people about something that needs their attention, though the attempt has not failed. This works
    /// like [`note`](Self::note), and the Event's type is Warning.
    pub fn warn(&self, reason: &str, message: &str) {
        self.host.tell(News::Warning { reason: self.reason(reason), message: self.message(message) });
    }

    /// Share a value, such as a connection, within this attempt. The first call for a type awaits `make`, and
    /// later ones get the same value and drop their `make` unstarted. The value is dropped when the attempt ends.
    ///
    /// In a managed kind, call it from `prepare` and from each verb. A cleanup has no `prepare`, so there the
    /// first verb makes the value.
    pub async fn once<T: Send + Sync + 'static, E: Into<Failure>>(
        &self,
        make: impl Future<Output = Result<T, E>>,
    ) -> Result<Arc<T>, Failure> {
        let new_cell = || Arc::new(OnceCell::<Arc<T>>::new()) as Arc<dyn Any + Send + Sync>;
        let cell = self.values.lock().entry(TypeId::of::<T>()).or_insert_with(new_cell).clone();
        let cell = cell
            .downcast::<OnceCell<Arc<T>>>()
            .map_err(|_| Failure::from("a value is under another's type"))?;
        cell.get_or_try_init(async || make.await.map(Arc::new).map_err(Into::into)).await.cloned()
    }

    /// Report that you have corrected drift in `field`, as a [note](Self::note). A field that keeps drifting
    /// is reported as a loop.
    pub(crate) fn note_corrected_drift(&self, field: &str, message: &str) {
        self.host.tell(News::DriftCorrected { field: self.message(field), message: self.message(message) });
    }

    /// Set an annotation on this attempt's object, or remove it with `None`. Like anyone else's change, that
    /// wakes the object once.
    pub async fn annotate(&self, key: &str, value: Option<&str>) -> Result<(), Failure> {
        // With the UID, the API server refuses the patch if another object has taken this name.
        let patch = json!({"metadata": {"uid": self.id.object_uid(), "annotations": {key: value}}});
        self.host.patch(&self.own_target(), &patch).await
    }

    /// Give a name to one part of your work, so that the library can tell when its failure is over. Once the
    /// step passes, a root cause that came from it counts as cured, and gives way to the next.
    pub async fn step<T, E: Into<Failure>>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        let name = text::clean(name, MAX_STEP_NAME);
        let times_before = self.gathered.lock().times_operation_was_running;
        let result = work.await.map_err(Into::into);
        // A step that has left an operation running returns `Ok`, and has not passed yet.
        let left_operation_running = self.gathered.lock().times_operation_was_running != times_before;
        if result.is_ok() && !left_operation_running {
            self.mark_step_passed(&name);
        } else {
            // A step of the same name may have passed earlier in this attempt.
            self.gathered.lock().passed.retain(|passed| *passed != name);
        }
        result.map_err(|mut failure: Failure| {
            // Where steps are nested, the failure keeps the name of the innermost.
            failure.0.step.get_or_insert(name);
            failure
        })
    }

    /// Notes that a step has passed, so that a root cause which came from it counts as cured.
    pub(crate) fn mark_step_passed(&self, step: &str) {
        let passed = &mut self.gathered.lock().passed;
        if passed.len() < MAX_STEPS && !passed.iter().any(|name| name == step) {
            passed.push(step.into());
        }
    }

    /// Takes back that the step which `failure` names has passed, for when a later part of that step fails.
    pub(crate) fn mark_step_failed(&self, failure: &Failure) {
        self.gathered.lock().passed.retain(|passed| Some(passed) != failure.0.step.as_ref());
    }

    /// Add the finalizer before you first make something. This returns once the object has it. Only a kind
    /// with a [manual finalizer](crate::KindOptions::manual_finalizer) needs to call it.
    pub async fn add_finalizer(&self) -> Result<(), Failure> {
        self.host.write(Need::Finalizer).await
    }
}

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt").field("resource", &self.id).finish_non_exhaustive()
    }
}
