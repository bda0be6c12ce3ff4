//! The Secret in which an object tells its users how to reach its resource.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use parking_lot::Mutex;

use crate::{Attempt, Failure, Reference, author::secret_lost};

/// Return this from [`External::connection`](super::External::connection) to publish what an application needs
/// to reach the resource. It goes into a Secret, which is deleted after the resource, and stays with an orphan.
///
/// A key that you no longer give stays in the Secret, since that may be its only copy.
#[derive(Clone)]
#[must_use]
pub struct Connection {
    secret: Reference,
    values: BTreeMap<String, String>,
    kept: Vec<String>,
}

impl Connection {
    /// Publish in the Secret of this name. If it exists and is not this object's, the attempt fails with a Conflict.
    pub fn new(secret: impl Into<Reference>) -> Self {
        Self { secret: secret.into(), values: BTreeMap::new(), kept: Vec::new() }
    }

    /// Set one key.
    pub fn value(mut self, key: &str, value: impl ToString) -> Self {
        self.values.insert(key.into(), value.to_string());
        self
    }

    /// Name a key whose value only the create's reply had, and [`Created::connection`](super::Created::connection)
    /// has given. If the Secret lacks it, the object fails with `SecretLost` and is not Ready.
    pub fn kept(mut self, key: &str) -> Self {
        self.kept.push(key.into());
        self
    }

    pub(super) async fn publish(self, attempt: &Attempt) -> Result<(), Failure> {
        let data = attempt.write_own_secret(&self.secret, self.values).await?.data.unwrap_or_default();
        match self.kept.iter().find(|key| !data.contains_key(*key)) {
            None => Ok(()),
            Some(key) => {
                let why = "only the reply to its create had that value";
                Err(secret_lost(&attempt.own_secret_target(&self.secret)?, key, why))
            }
        }
    }
}

/// It names the keys, and shows no value.
impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("secret", &self.secret).field("keys", &self.values.keys()).finish()
    }
}

/// What creates have replied and no Secret has yet, by the UID of each object. It cannot be asked for again and
/// must not go into the log, so this memory is all that stands between a refused write and its loss.
#[derive(Debug, Default)]
pub(super) struct Unpublished(Mutex<HashMap<String, Connection>>);

impl Unpublished {
    pub fn keep(&self, attempt: &Attempt, connection: Connection) {
        self.0.lock().insert(attempt.resource().uid.clone(), connection);
    }

    pub fn forget(&self, attempt: &Attempt) {
        self.0.lock().remove(&attempt.resource().uid);
    }

    /// Writes what is kept for the attempt's object, if anything is.
    pub async fn publish(&self, attempt: &Attempt) -> Result<(), Failure> {
        let Some(connection) = self.0.lock().get(&attempt.resource().uid).cloned() else { return Ok(()) };
        connection.publish(attempt).await?;
        self.forget(attempt);
        Ok(())
    }
}
