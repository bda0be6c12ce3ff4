use std::ops::Deref;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use crate::{Attempt, Operation};

/// An [`Attempt`], with what the layer knows for the verb that it calls.
#[derive(Debug)]
pub struct Managing<'a> {
    attempt: &'a Attempt,
    identity: &'a str,
    pub(super) token: String,
    pub(super) holds: bool,
    pub(super) changes: Map<String, Value>,
    operation: Mutex<Option<Operation>>,
}

impl<'a> Managing<'a> {
    pub(super) fn new(attempt: &'a Attempt, identity: &'a str) -> Self {
        Self {
            attempt,
            identity,
            token: String::new(),
            holds: false,
            changes: Map::new(),
            operation: Mutex::default(),
        }
    }

    /// What the cloud is to know this object by, in a tag or a name: 32 hexadecimal digits.
    pub fn identity(&self) -> &str {
        self.identity
    }

    /// For `create`: the cloud's idempotency token, 32 hexadecimal digits. It is the same after a
    /// crash, and new after an edit or a known deletion.
    pub fn create_token(&self) -> &str {
        &self.token
    }

    /// For `update`: the wanted value of each top-level field that differs.
    pub fn changes(&self) -> &Map<String, Value> {
        &self.changes
    }

    /// For `stamp`: who holds the resource, once someone has confirmed that.
    pub fn holder(&self) -> Option<&str> {
        self.holds.then(|| self.attempt.idempotency_key())
    }

    /// For `create`, `update` and `delete`: the call has begun this operation. Nothing else is
    /// done until [`External::poll`](super::External::poll) says that it has ended.
    pub fn follow(&self, operation: Operation) {
        *self.operation.lock() = Some(operation);
    }

    pub(super) fn take_operation(&self) -> Operation {
        self.operation.lock().take().unwrap_or(Operation::Succeeded)
    }
}

impl Deref for Managing<'_> {
    type Target = Attempt;

    fn deref(&self) -> &Attempt {
        self.attempt
    }
}
