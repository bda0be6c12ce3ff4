//! What a reconciler can ask and tell during one attempt.

use std::{collections::BTreeMap, fmt, future::Future, sync::Arc};

use parking_lot::Mutex;
use serde::Serialize;

use super::host::{Host, Need};
use crate::{
    failure::{Failure, Redactor},
    lifecycle::Lifecycle,
    status::{
        limits::MAX_REMEMBERED,
        patch::{Fields, StatusChange, fields},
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
    pub(super) id: Arc<ResourceId>,
    pub(super) lifecycle: Arc<Lifecycle>,
    in_doubt: bool,
    pub(super) gathered: Arc<Mutex<Gathered>>,
    pub(super) host: Arc<dyn Host>,
}

/// What an attempt has gathered. The engine reads it too, so that a time-out loses none of it.
#[derive(Default)]
pub(crate) struct Gathered {
    pub lacks_cleanup: bool,
    pub status_before: Fields,
    status: Option<Fields>,
    removed_conditions: Vec<String>,
    pub remembered: BTreeMap<String, String>,
    pub forgotten: Vec<String>,
    pub passed: Vec<String>,
    /// How many times an operation was found still running.
    pub unfinished: u32,
    pub secrets: Redactor,
}

impl Gathered {
    pub fn take_status(&mut self) -> StatusChange {
        let removed = std::mem::take(&mut self.removed_conditions);
        let status = self.status.take().or_else(|| (!removed.is_empty()).then(|| self.status_before.clone()));
        let Some(status) = status else { return StatusChange::default() };
        StatusChange::between(&std::mem::replace(&mut self.status_before, status.clone()), status, &removed)
    }
}

impl Attempt {
    pub(crate) fn new(
        id: Arc<ResourceId>,
        lifecycle: Arc<Lifecycle>,
        in_doubt: bool,
        host: Arc<dyn Host>,
    ) -> Self {
        let gathered = Gathered { remembered: lifecycle.remembered.clone(), ..Gathered::default() };
        Self { id, lifecycle, in_doubt, gathered: Arc::new(Mutex::new(gathered)), host }
    }

    pub(crate) fn gathered(&self) -> Arc<Mutex<Gathered>> {
        self.gathered.clone()
    }

    /// The same for every attempt on this resource, on every replica: its UID.
    ///
    /// Send it as the cloud's idempotency token, or put it in a tag and look for that before you
    /// create.
    pub fn idempotency_key(&self) -> &str {
        &self.id.uid
    }

    /// Whether an earlier attempt may have taken effect without saying so.
    ///
    /// It is true at first, after a restart, and after a call with no answer. It stays true until
    /// an attempt succeeds or is clearly refused.
    pub fn may_have_taken_effect(&self) -> bool {
        self.in_doubt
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

    /// Removes the author's condition of this type. One that is only left out of
    /// [`set_status`](Self::set_status) stays, since it may be another writer's.
    pub fn remove_condition(&self, condition_type: impl Into<String>) {
        self.gathered.lock().removed_conditions.push(condition_type.into());
    }

    /// Returns once the cluster holds what [`set_status`](Self::set_status) was given, and fails if
    /// the cluster refuses it.
    pub async fn publish_status(&self) -> Result<(), Failure> {
        self.host.write(Need::Status).await
    }

    /// A value that this or an earlier attempt remembered.
    pub fn remembered(&self, key: &str) -> Option<String> {
        self.gathered.lock().remembered.get(key).cloned()
    }

    /// Keeps an external id, a handle or an intent. It returns once both the log and the object's
    /// status hold it, so never give it a secret. A resource can keep 32 KiB in all.
    pub async fn remember(&self, key: &str, value: impl Into<String>) -> Result<(), Failure> {
        let value = value.into();
        {
            let mut gathered = self.gathered.lock();
            let others = gathered.remembered.iter().filter(|(other, _)| *other != key);
            if others.map(|(k, v)| k.len() + v.len()).sum::<usize>() + key.len() + value.len()
                > MAX_REMEMBERED
            {
                let message =
                    format!("cannot remember {}: a resource keeps at most 32 KiB", text::cut(key, 64));
                return Err(Failure::invalid(message).with_code("TooMuchRemembered"));
            }
            gathered.forgotten.retain(|other| other != key);
            gathered.remembered.insert(key.into(), value.clone());
        }
        self.host.write(Need::Remembered { key: key.into(), value }).await
    }

    /// Drops a remembered value, in the same commit as this attempt's outcome.
    pub fn forget(&self, key: &str) {
        let mut gathered = self.gathered.lock();
        if gathered.remembered.remove(key).is_some() {
            gathered.forgotten.push(key.into());
        }
    }

    /// Hides `secret` in whatever this attempt reports. Secrets that it reads are hidden already.
    pub fn redact(&self, secret: impl AsRef<str>) {
        self.gathered.lock().secrets.add(secret);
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
        let mut gathered = self.gathered.lock();
        gathered.passed.retain(|passed| *passed != name);
        match result {
            Ok(_) if gathered.unfinished == unfinished && gathered.passed.len() < MAX_STEPS => {
                gathered.passed.push(name);
                result
            }
            Ok(_) => result,
            Err(mut failure) => {
                failure.0.step.get_or_insert(name);
                Err(failure)
            }
        }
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
