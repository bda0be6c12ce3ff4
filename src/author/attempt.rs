//! What a reconciler can ask and tell during one attempt.

use std::{fmt, future::Future, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

use super::{
    Earlier, Gathered, Packed,
    host::{Host, Need, News},
    identity, short_identity,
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

const MAX_STEPS: usize = 256;

/// One run of a reconciler on one resource.
///
/// **Reading is declaring.** Whatever is read through [`require`](Self::require),
/// [`read`](Self::read) or [`list`](Self::list) is watched, and a new version of it leads to
/// another attempt. A version is the UID, the generation and readiness, and for a kind that this
/// operator manages the author's status and conditions too. Name any other field with
/// [`Reference::watch_field`](super::Reference::watch_field). For a kind with no generation, such
/// as a Secret, any change counts.
pub struct Attempt {
    pub(crate) id: Arc<ResourceId>,
    /// As it was when the attempt began.
    pub(crate) object: Packed,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) earlier: Earlier,
    /// What the gate is told of the object.
    pub(crate) situation: Situation,
    pub(super) gathered: Arc<Mutex<Gathered>>,
    pub(super) host: Arc<dyn Host>,
}

impl Attempt {
    pub(crate) fn new(
        id: Arc<ResourceId>,
        object: Packed,
        lifecycle: Arc<Lifecycle>,
        earlier: Earlier,
        host: Arc<dyn Host>,
    ) -> Self {
        let gathered = Gathered::new(&lifecycle);
        let situation = Situation { rollback: lifecycle.gated.rollback, ..Situation::default() };
        Self { id, object, lifecycle, earlier, situation, gathered: Arc::new(Mutex::new(gathered)), host }
    }

    pub(crate) fn gathered(&self) -> Arc<Mutex<Gathered>> {
        self.gathered.clone()
    }

    /// Which resource it is on.
    pub fn resource(&self) -> &ResourceId {
        &self.id
    }

    /// The same for every attempt on this resource, on every replica: its UID.
    ///
    /// A restore from a backup changes it, so tag and name by [`identity`](Self::identity).
    pub fn idempotency_key(&self) -> &str {
        &self.id.uid
    }

    /// What the cloud is to know this object by: 32 hexadecimal digits. A restore or a move to
    /// another cluster keeps it, and a copy under another name gets its own.
    ///
    /// None unless the kind has a `cleanup` or [`with_identity`](crate::KindOptions::with_identity). Its seed is
    /// [remembered](Self::remembered) under the name of [its annotation](IDENTITY).
    pub fn identity(&self) -> Option<String> {
        let seed = self.lifecycle.remembered(IDENTITY).filter(|_| self.host.options().has_identity())?;
        Some(identity(seed, &self.id))
    }

    /// The [identity](Self::identity) as a name can take it: 20 lower-case letters.
    pub fn short_identity(&self) -> Option<String> {
        self.identity().as_deref().map(short_identity)
    }

    /// Whether its kind is run by the managed layer.
    pub(crate) fn has_outside_resource(&self) -> bool {
        self.host.options().has_outside_resource
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.host.timeout()
    }

    pub(crate) fn store_id(&self) -> &str {
        self.host.store_id()
    }

    /// Records that the object has seen its resource, unless another object of its kind holds that
    /// one. Of two that ask at once, one gets true.
    pub(crate) async fn claim(&self, seen: outside::Event) -> Result<bool, Failure> {
        self.host.claim(seen).await
    }

    pub(super) fn own(&self) -> Target {
        self.host.kind().at(self.id.namespace.as_deref(), Some(&self.id.name))
    }

    /// Whether an earlier attempt may have taken effect without saying so.
    ///
    /// It is true at first, after a restart, and after a failure that [is in
    /// doubt](Failure::may_have_taken_effect). It stays true until an attempt succeeds or is in progress.
    pub fn may_have_taken_effect(&self) -> bool {
        self.earlier.in_doubt
    }

    /// The resource's lifecycle as this attempt began, with its root cause.
    pub fn lifecycle(&self) -> &Lifecycle {
        &self.lifecycle
    }

    /// The operator's clock, which is virtual in the simulator.
    pub fn now(&self) -> jiff::Timestamp {
        self.host.now()
    }

    /// Sets the author's part of the status. It is published when the attempt ends, also if it
    /// then fails.
    ///
    /// It replaces the fields that the status type knows, and leaves any others. Conditions are
    /// merged by type. What it holds of the library's own fields is ignored.
    pub fn set_status(&self, status: impl Serialize) {
        self.gathered.lock().status = Some(fields(&status));
    }

    /// Sets one condition of the author's to true, beside whatever else the status holds.
    pub fn set_condition(&self, condition_type: &str, reason: &str, message: &str) {
        let mut condition = condition(condition_type, true, &self.reason(reason), &self.message(message));
        condition.last_transition_time.0 =
            jiff::Timestamp::from_second(self.now().as_second()).unwrap_or_default();
        self.gathered.lock().conditions.insert(condition_type.into(), Some(fields(&condition).into()));
    }

    /// Removes the author's condition of this type. One that is only left out of
    /// [`set_status`](Self::set_status) stays, since it may be another writer's.
    pub fn remove_condition(&self, condition_type: impl Into<String>) {
        self.gathered.lock().conditions.insert(condition_type.into(), None);
    }

    /// Returns once the cluster holds what [`set_status`](Self::set_status) was given, and fails if
    /// the cluster refuses it.
    pub async fn publish_status(&self) -> Result<(), Failure> {
        self.host.write(Need::Status).await
    }

    /// Hides `secret` in whatever this attempt reports. Secrets that it reads are hidden already.
    pub fn redact(&self, secret: impl AsRef<str>) {
        self.gathered.lock().secrets.add(secret);
    }

    /// `text` without the secrets that are known so far, for what is to be cut or remembered.
    pub fn redacted(&self, text: &str) -> String {
        self.host.redactor().redact_with(&self.gathered.lock().secrets, text)
    }

    fn reason(&self, reason: &str) -> String {
        reason_from(&self.redacted(reason)).unwrap_or_else(|| "Noted".into())
    }

    fn message(&self, message: &str) -> String {
        text::clean(&self.redacted(&text::cut(message, 32 * MAX_NOTE)), MAX_NOTE)
    }

    /// Adds a line to history, and posts it as an Event. `reason` is one CamelCase word.
    pub fn note(&self, reason: &str, message: &str) {
        self.host.tell(News::Note { reason: self.reason(reason), message: self.message(message) });
    }

    /// [Notes](Self::note) that `field` was changed outside and has been put right. One that keeps
    /// needing it is reported as a loop.
    pub fn note_mended(&self, field: &str, message: &str) {
        self.host.tell(News::Mended { field: self.message(field), message: self.message(message) });
    }

    /// Sets or removes an annotation of the object's own. Like anyone's, that wakes it once.
    pub async fn annotate(&self, key: &str, value: Option<&str>) -> Result<(), Failure> {
        let patch = json!({"metadata": {"uid": self.id.uid, "annotations": {key: value}}});
        self.host.patch(&self.own(), &patch).await
    }

    /// Names a part of the work. Once it passes, a root cause that came from it is known to be
    /// cured, and gives way to the next.
    pub async fn step<T, E: Into<Failure>>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        let name = text::clean(name, 64);
        let unfinished = self.gathered.lock().unfinished;
        let result = work.await.map_err(Into::into);
        // One that has left an operation running has not passed yet.
        if result.is_ok() && self.gathered.lock().unfinished == unfinished {
            self.pass(&name);
        } else {
            self.gathered.lock().passed.retain(|passed| *passed != name);
        }
        result.map_err(|mut failure: Failure| {
            failure.0.step.get_or_insert(name);
            failure
        })
    }

    /// A root cause that came from the step of this name is known to be cured.
    pub(crate) fn pass(&self, step: &str) {
        let passed = &mut self.gathered.lock().passed;
        if passed.len() < MAX_STEPS && !passed.iter().any(|name| name == step) {
            passed.push(step.into());
        }
    }

    /// Takes back that the step has passed, where a later part of it fails.
    pub(crate) fn fail_step(&self, failure: &Failure) {
        self.gathered.lock().passed.retain(|passed| Some(passed) != failure.0.step.as_ref());
    }

    /// Returns once the object has its finalizer. Only a kind with a
    /// [manual finalizer](crate::KindOptions::manual_finalizer) needs to call it.
    pub async fn add_finalizer(&self) -> Result<(), Failure> {
        self.host.write(Need::Finalizer).await
    }
}

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt").field("resource", &self.id).finish_non_exhaustive()
    }
}
