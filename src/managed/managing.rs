//! What a verb is given.

use std::{fmt, ops::Deref};

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::write_only::WriteOnlyFields;
use crate::{Attempt, Failure, Operation, lifecycle::outside::Object};

/// Use this in a verb to get what the layer knows for that call, such as the identity or the changes to send.
///
/// It dereferences to an [`Attempt`], so a verb can also read other objects and
/// [`remember`](Attempt::remember) values of its own. A verb cannot reach the layer's state.
pub struct Managing<'a> {
    attempt: &'a Attempt,
    object: &'a Object,
    write_only: &'a WriteOnlyFields,
    /// The token of a create. This field and the next two go in to a verb.
    pub(super) token: String,
    pub(super) is_holder: bool,
    pub(super) changes: Map<String, Value>,
    /// The operation that the verb has begun. This field and the next two come back out of a verb.
    pub(super) operation: Mutex<Option<Operation>>,
    /// The default `stamp` has been called, so the kind has none of its own.
    pub(super) called_default_stamp: Mutex<bool>,
    pub(super) earlier_places: Mutex<Vec<String>>,
}

impl<'a> Managing<'a> {
    pub(super) fn new(attempt: &'a Attempt, object: &'a Object, write_only: &'a WriteOnlyFields) -> Self {
        Self {
            attempt,
            object,
            write_only,
            token: String::new(),
            is_holder: false,
            changes: Map::new(),
            operation: Mutex::default(),
            called_default_stamp: Mutex::default(),
            earlier_places: Mutex::default(),
        }
    }

    /// Get the value to tag the resource with, and to search for it by. It has 32 hexadecimal digits.
    pub fn identity(&self) -> &str {
        &self.object.identity
    }

    /// Get the identity in a form that fits into a resource's name: 20 lower-case letters.
    /// [`Seen::identity`](super::Seen::identity) takes either form.
    pub fn short_identity(&self) -> &str {
        &self.object.short_identity
    }

    /// Get the idempotency token to send in `create`. It has 32 hexadecimal digits. It is the same after a
    /// crash, and new after an edit or a known deletion.
    pub fn create_token(&self) -> &str {
        &self.token
    }

    /// Get the [token](Self::create_token) as a version 4 UUID, for a cloud that demands one, as Google does
    /// for `requestId`.
    pub fn create_token_uuid(&self) -> String {
        // The bits are the token's, and not random. The builder only sets those of the version and the variant.
        let bytes = u128::from_str_radix(&self.token, 16).unwrap_or_default().to_be_bytes();
        uuid::Builder::from_random_bytes(bytes).into_uuid().to_string()
    }

    /// Get the fields to send in `update`. You get the wanted value of each top-level field that differs,
    /// with the default of any field [that has left the spec](super::Comparison::when_removed).
    pub fn changes(&self) -> &Map<String, Value> {
        &self.changes
    }

    /// Get the value of a [write-only field](super::External::write_only), in `create`, `update` or `connection`.
    /// In `update`, [`changes`](Self::changes) has the field too, whenever it is to be sent.
    pub fn write_only(&self, field: &str) -> Result<&str, Failure> {
        let missing = || {
            Failure::invalid(format!("the write-only field {field:?} has no value here")).with_code("NoValue")
        };
        self.write_only.value(field).ok_or_else(missing)
    }

    /// Get the value that `stamp` is to write as the resource's holder. It is `None` until someone has
    /// confirmed that the resource is this object's.
    pub fn holder(&self) -> Option<&str> {
        self.is_holder.then_some(&self.object.uid)
    }

    /// Tell the layer that your `create`, `update` or `delete` has begun a long-running operation. The layer
    /// does nothing else until [`External::poll`](super::External::poll) says that the operation has ended.
    pub fn follow(&self, operation: Operation) {
        *self.operation.lock() = Some(operation);
    }

    /// Tell the layer, in `place`, what an earlier release of your operator called the same place. A resource
    /// that was made under those words carries on, and gets the new ones when it is next seen.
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

/// It leaves out the changes, which may hold secrets.
impl fmt::Debug for Managing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Managing")
            .field("attempt", self.attempt)
            .field("write_only", self.write_only)
            .finish_non_exhaustive()
    }
}
