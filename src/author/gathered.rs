//! What an attempt has gathered. The engine reads it too, so that a time-out loses none of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::api::DynamicObject;
use serde_json::Value;

use super::Slot;
use crate::{
    failure::{Failure, Redactor},
    lifecycle::{Lifecycle, OpenAction, Target},
    plan::Held,
    status::{
        limits::MAX_REMEMBERED,
        patch::{Fields, StatusChange, set_condition},
    },
    text,
};

/// When an attempt writes a new use of another object to status. That must be before it acts on the object.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum NewUses {
    /// At the read, since the reconciler may make calls that the library does not see.
    #[default]
    AtOnce,
    /// Before the first action.
    Deferred,
    /// Before the first action, and a new use is waiting for that.
    Due,
}

/// All that one attempt has set and learnt so far.
#[derive(Default)]
pub(crate) struct Gathered {
    /// The default `Reconciler::cleanup` has been called, so the reconciler has none of its own.
    pub called_default_cleanup: bool,
    /// The status that the next change starts from: the object's, or the last one that was taken.
    pub status_before: Fields,
    /// What `set_status` was last given, until it is taken.
    pub(super) status: Option<Fields>,
    /// The conditions to set, by type. `None` removes the condition of that type.
    pub(super) conditions: BTreeMap<String, Option<Value>>,
    /// The object's remembered values, with this attempt's changes.
    pub remembered: BTreeMap<String, String>,
    /// The keys that are to be forgotten in the same commit as the outcome.
    pub forgotten: Vec<String>,
    /// The names of the steps that have passed.
    pub passed: Vec<String>,
    /// How many times an operation was found still running. A step during which this rises has not passed.
    pub times_operation_was_running: u32,
    /// The names of the operations that have succeeded.
    pub(super) operations_done: BTreeSet<String>,
    /// `Attempt::operation` has been called, which an attempt may do once.
    pub(super) has_unnamed_operation: bool,
    /// Something that the attempt has read is at another version than the last attempt found.
    pub(super) inputs_changed: bool,
    /// When a new use goes into status.
    pub(super) new_uses: NewUses,
    /// The objects that its lists have left out, since they do not decode.
    pub(super) left_out: BTreeSet<Target>,
    /// The inventory's key for each child and each set of fields that this attempt has applied, or tried to.
    pub(super) applied: BTreeSet<String>,
    /// This attempt prunes nothing, however it ends.
    pub(super) keeps_children: bool,
    /// The cleanup ends without having deleted a resource that may exist.
    pub leaves_resource: bool,
    /// The object's deletion waits, and what is being done is no part of that.
    pub(super) is_upkeep: bool,
    /// What becomes [`Earlier::sent_values`](super::Earlier::sent_values).
    pub sent_values: Option<u64>,
    /// What the gate has answered.
    pub held: Held,
    /// The answer, if the attempt has asked for a slot in a release.
    pub(super) slot: Option<Slot>,
    /// A key for each child that exists, that this attempt has applied, and that is not Ready.
    pub(super) unready_children: BTreeSet<String>,
    /// Something is wrong with the object's resource that no action which waits explains.
    pub(super) is_unwell: bool,
    last_action_number: u32,
    /// The actions that earlier attempts have left running, until this attempt ends them.
    pub(super) operation_actions: Vec<OpenAction>,
    /// The values to hide in whatever this attempt reports.
    pub secrets: Redactor,
    /// The Secrets whose values are among `secrets`.
    pub(super) secrets_read: BTreeSet<Target>,
    /// The Secrets as they were first fetched, for a kind with `hold_secrets`. Credentials must not change
    /// between two calls of one attempt.
    pub(super) fetched_secrets: BTreeMap<Target, Arc<DynamicObject>>,
}

impl Gathered {
    pub fn new(life: &Lifecycle) -> Self {
        Self {
            remembered: life.remembered.clone(),
            // The log pairs starts and ends by number, so a new action must not take an open one's.
            last_action_number: life.open_actions.iter().map(|open| open.number).max().unwrap_or(0),
            operation_actions: life.open_actions.clone(),
            ..Self::default()
        }
    }

    pub(super) fn next_action_number(&mut self) -> u32 {
        self.last_action_number = self.last_action_number.wrapping_add(1);
        self.last_action_number
    }

    /// Forgets what has been set in the status, and not taken yet.
    pub(super) fn drop_status(&mut self) {
        self.status = None;
        self.conditions.clear();
    }

    /// What the author has changed in the status since this was last called.
    pub fn take_status(&mut self) -> StatusChange {
        let conditions = std::mem::take(&mut self.conditions);
        let mut status = match self.status.take() {
            Some(status) => status,
            None if conditions.is_empty() => return StatusChange::default(),
            // Only conditions were set, so the rest of the status stays as it is.
            None => self.status_before.clone(),
        };
        let mut removed_types = Vec::new();
        for (condition_type, condition) in conditions {
            match condition {
                Some(condition) => set_condition(&mut status, &condition_type, Some(condition)),
                None => removed_types.push(condition_type),
            }
        }
        // An attempt may publish more than once, and each change starts from the one before.
        let before = std::mem::replace(&mut self.status_before, status.clone());
        StatusChange::between(&before, status, &removed_types)
    }

    /// Sets a remembered value, unless all of them together would pass their limit.
    pub(super) fn remember(&mut self, key: &str, value: &str) -> Result<(), Failure> {
        let others = self.remembered.iter().filter(|(other, _)| *other != key);
        let bytes_of_others: usize = others.map(|(key, value)| key.len() + value.len()).sum();
        if bytes_of_others + key.len() + value.len() > MAX_REMEMBERED {
            let message = format!("cannot remember {}: a resource keeps at most 32 KiB", text::cut(key, 64));
            return Err(Failure::invalid(message).with_code("TooMuchRemembered"));
        }
        // If this attempt has forgotten the key, its outcome would otherwise drop the new value too.
        self.forgotten.retain(|other| other != key);
        self.remembered.insert(key.into(), value.into());
        Ok(())
    }
}
