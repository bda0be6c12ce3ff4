//! Remembered values: what one attempt leaves for the next.

use std::sync::Arc;

use super::{
    Attempt,
    host::{Need, News},
};
use crate::{annotations::PREFIX, failure::Failure, text::clean};

/// The library keeps the seed, uses and handles of operations under these keys.
fn check_is_authors(key: &str) -> Result<(), Failure> {
    if !key.starts_with(PREFIX) {
        return Ok(());
    }
    let message =
        format!("cannot change {}: keys that begin with {PREFIX} are the library's own", clean(key, 64));
    Err(Failure::invalid(message).with_code("ReservedKey"))
}

impl Attempt {
    /// A value that this or an earlier attempt remembered.
    pub fn remembered(&self, key: &str) -> Option<String> {
        self.gathered.lock().remembered.get(key).cloned()
    }

    /// Keeps an external id, a handle or an intent. It returns once both the log and the object's
    /// status hold it, so never give it a secret. A resource can keep 32 KiB in all, under keys that do
    /// not begin with `kube-rearm.io/`.
    pub async fn remember(&self, key: &str, value: impl Into<String>) -> Result<(), Failure> {
        self.remember_soon(key, value)?;
        self.publish_checkpoint().await
    }

    /// [`remember`](Self::remember) with no wait and no write of its own. It goes out with the next
    /// status, so a crash can lose it.
    pub fn remember_soon(&self, key: &str, value: impl Into<String>) -> Result<(), Failure> {
        check_is_authors(key)?;
        self.keep(key, value.into())
    }

    /// Drops a remembered value, in the same commit as this attempt's outcome. The library's own stay.
    pub fn forget(&self, key: &str) {
        match check_is_authors(key) {
            Ok(()) => self.forget_with_outcome(key),
            Err(refusal) => tracing::warn!("{}", refusal.message()),
        }
    }

    /// [`remember_soon`](Self::remember_soon), under any key.
    pub(super) fn keep(&self, key: &str, value: String) -> Result<(), Failure> {
        if self.remembered(key).as_ref() != Some(&value) {
            self.gathered.lock().remember(key, &value)?;
            self.host.tell(News::Remembered { key: key.into(), value: Some(value) });
        }
        Ok(())
    }

    /// Remembers a value of the library's before the reconciler runs, which then finds it in its lifecycle too.
    pub(crate) fn keep_from_start(&mut self, key: &str, value: String) {
        Arc::make_mut(&mut self.lifecycle).remembered.insert(key.into(), value.clone());
        self.gathered.lock().remembered.insert(key.into(), value.clone());
        self.host.tell(News::Remembered { key: key.into(), value: Some(value) });
    }

    pub(crate) fn forget_with_outcome(&self, key: &str) {
        let mut gathered = self.gathered.lock();
        if gathered.remembered.remove(key).is_some() {
            gathered.forgotten.push(key.into());
        }
    }

    pub(super) fn forget_soon(&self, key: &str) {
        if self.gathered.lock().remembered.remove(key).is_some() {
            self.host.tell(News::Remembered { key: key.into(), value: None });
        }
    }

    /// Returns once the log and the object's status hold all that this attempt has recorded so far.
    pub(crate) async fn publish_checkpoint(&self) -> Result<(), Failure> {
        self.host.write(Need::Checkpoint).await.map_err(Failure::without_effect)
    }
}
