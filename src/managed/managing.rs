//! What a verb is given.

use std::ops::Deref;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use crate::{Attempt, Operation, lifecycle::outside::Object};

/// An [`Attempt`], with what the layer knows for the verb that it calls.
///
/// A verb may [`remember`](Attempt::remember) values of its own. It cannot reach the layer's state.
#[derive(Debug)]
pub struct Managing<'a> {
    attempt: &'a Attempt,
    object: &'a Object,
    pub(super) token: String,
    pub(super) is_holder: bool,
    pub(super) changes: Map<String, Value>,
    pub(super) operation: Mutex<Option<Operation>>,
    /// The default `stamp` has been called.
    pub(super) lacks_stamp: Mutex<bool>,
    pub(super) earlier_places: Mutex<Vec<String>>,
}

impl<'a> Managing<'a> {
    pub(super) fn new(attempt: &'a Attempt, object: &'a Object) -> Self {
        Self {
            attempt,
            object,
            token: String::new(),
            is_holder: false,
            changes: Map::new(),
            operation: Mutex::default(),
            lacks_stamp: Mutex::default(),
            earlier_places: Mutex::default(),
        }
    }

    /// What the cloud is to know this object by, in a tag: 32 hexadecimal digits.
    pub fn identity(&self) -> &str {
        &self.object.identity
    }

    /// The same for a name: 20 lower-case letters. [`Seen::identity`](super::Seen::identity) takes either.
    pub fn short_identity(&self) -> &str {
        &self.object.short_identity
    }

    /// For `create`: the cloud's idempotency token, 32 hexadecimal digits. It is the same after a
    /// crash, and new after an edit or a known deletion.
    pub fn create_token(&self) -> &str {
        &self.token
    }

    /// The same as a version 4 UUID, which Google's `requestId` must be.
    pub fn create_token_uuid(&self) -> String {
        let bytes = u128::from_str_radix(&self.token, 16).unwrap_or_default().to_be_bytes();
        uuid::Builder::from_random_bytes(bytes).into_uuid().to_string()
    }

    /// For `update`: the wanted value of each top-level field that differs, with the default of any
    /// [that has left the spec](super::Comparison::when_removed).
    pub fn changes(&self) -> &Map<String, Value> {
        &self.changes
    }

    /// For `stamp`: who holds the resource, once someone has confirmed that.
    pub fn holder(&self) -> Option<&str> {
        self.is_holder.then_some(&self.object.uid)
    }

    /// For `create`, `update` and `delete`: the call has begun this operation. Nothing else is
    /// done until [`External::poll`](super::External::poll) says that it has ended.
    pub fn follow(&self, operation: Operation) {
        *self.operation.lock() = Some(operation);
    }

    /// For `place`: what an earlier release of your operator called the same place. What was made
    /// under those words carries on, and gets the new ones when it is next seen.
    pub fn place_was_called(&self, words: impl Into<String>) {
        self.earlier_places.lock().push(words.into());
    }
}

impl Deref for Managing<'_> {
    type Target = Attempt;

    fn deref(&self) -> &Attempt {
        self.attempt
    }
}
