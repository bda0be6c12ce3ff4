//! Remembered values: what one attempt leaves for the next.

use std::sync::Arc;

use super::{
    Attempt,
    gathered::NewUses,
    host::{Need, News},
};
use crate::{annotations::PREFIX, failure::Failure, text::clean};

/// Fails for a key of the library's own, such as those of the seed, of uses and of operations' handles.
fn check_not_reserved(key: &str) -> Result<(), Failure> {
    if !key.starts_with(PREFIX) {
        return Ok(());
    }
    let message =
        format!("cannot change {}: keys that begin with {PREFIX} are the library's own", clean(key, 64));
    Err(Failure::invalid(message).with_code("ReservedKey"))
}

impl Attempt {
    /// Read back a value that this or an earlier attempt has [remembered](Self::remember).
    pub fn remembered(&self, key: &str) -> Option<String> {
        self.gathered.lock().remembered.get(key).cloned()
    }

    /// Keep a value for later attempts, such as an outside id, a handle or an intent. This returns once both
    /// the log and the object's status have the value.
    ///
    /// Never give it a secret, since the status shows it. An object can keep 32 KiB in all, under keys that
    /// do not begin with `kube-rearm.io/`.
    pub async fn remember(&self, key: &str, value: impl Into<String>) -> Result<(), Failure> {
        self.remember_soon(key, value)?;
        self.publish_checkpoint().await
    }

    /// Keep a value that you can afford to lose in a crash. Unlike [`remember`](Self::remember), this does
    /// not wait and causes no status write: the value goes out with the next status.
    pub fn remember_soon(&self, key: &str, value: impl Into<String>) -> Result<(), Failure> {
        check_not_reserved(key)?;
        self.remember_any_key(key, value.into())
    }

    /// Drop a value that you have remembered. It goes in the same commit as this attempt's outcome. A key of
    /// the library's own is left alone, with a warning.
    pub fn forget(&self, key: &str) {
        match check_not_reserved(key) {
            Ok(()) => self.forget_with_outcome(key),
            Err(refusal) => tracing::warn!("{}", refusal.message()),
        }
    }

    /// [`remember_soon`](Self::remember_soon), for the library's own keys too.
    pub(crate) fn remember_any_key(&self, key: &str, value: String) -> Result<(), Failure> {
        // A reconciler may remember the same on every attempt, and a resync that finds nothing must write
        // nothing.
        if self.remembered(key).as_ref() == Some(&value) {
            return Ok(());
        }
        self.gathered.lock().remember(key, &value)?;
        self.host.tell(News::Remembered { key: key.into(), value: Some(value) });
        Ok(())
    }

    /// Remembers a value of the library's before the reconciler runs. The value is put into the attempt's
    /// lifecycle too, as if an earlier attempt had remembered it.
    pub(crate) fn remember_from_start(&mut self, key: &str, value: String) {
        debug_assert!(key.starts_with(PREFIX), "only the library's values skip the limit on size");
        Arc::make_mut(&mut self.lifecycle).remembered.insert(key.into(), value.clone());
        self.gathered.lock().remembered.insert(key.into(), value.clone());
        self.host.tell(News::Remembered { key: key.into(), value: Some(value) });
    }

    /// Forgets a value in the same commit as the attempt's outcome, so a crash before that keeps the value.
    pub(crate) fn forget_with_outcome(&self, key: &str) {
        let mut gathered = self.gathered.lock();
        if gathered.remembered.remove(key).is_some() {
            gathered.forgotten.push(key.into());
        }
    }

    /// Forgets a value in the log at once, ahead of whatever the attempt records next.
    pub(crate) fn forget_soon(&self, key: &str) {
        if self.gathered.lock().remembered.remove(key).is_some() {
            self.host.tell(News::Remembered { key: key.into(), value: None });
        }
    }

    /// Returns once the log and the object's status have all that this attempt has recorded so far.
    pub(crate) async fn publish_checkpoint(&self) -> Result<(), Failure> {
        // A status write does nothing to the cloud, so its failure leaves no doubt.
        self.host.write(Need::Checkpoint).await.map_err(Failure::without_effect)
    }

    /// Writes a new use to status, or notes that the first action must.
    pub(super) async fn publish_use(&self) -> Result<(), Failure> {
        if self.gathered.lock().new_uses == NewUses::AtOnce {
            return self.publish_checkpoint().await;
        }
        self.gathered.lock().new_uses = NewUses::Due;
        Ok(())
    }

    /// Lets new uses wait for the first action, so that they share one write. The caller must act only by actions.
    pub(crate) fn defer_uses(&self) {
        self.gathered.lock().new_uses = NewUses::Deferred;
    }

    /// Has each further use written at once. Tells whether the caller must publish the checkpoint before it acts.
    pub(crate) fn stop_deferring_uses(&self) -> bool {
        std::mem::take(&mut self.gathered.lock().new_uses) == NewUses::Due
    }
}
