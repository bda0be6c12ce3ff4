//! What an attempt has gathered. The engine reads it too, so that a time-out loses none of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::api::DynamicObject;
use serde_json::Value;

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

#[derive(Default)]
pub(crate) struct Gathered {
    pub lacks_cleanup: bool,
    pub status_before: Fields,
    pub(super) status: Option<Fields>,
    /// By type. None removes one.
    pub(super) conditions: BTreeMap<String, Option<Value>>,
    pub remembered: BTreeMap<String, String>,
    pub forgotten: Vec<String>,
    pub passed: Vec<String>,
    /// How many times an operation was found still running.
    pub unfinished: u32,
    pub(super) operations_done: BTreeSet<String>,
    pub(super) has_unnamed_operation: bool,
    /// Something that it has read is at another version than the last attempt found.
    pub(super) inputs_changed: bool,
    /// What its lists have left out.
    pub(super) left_out: BTreeSet<Target>,
    pub held: Held,
    last_action_number: u32,
    /// What earlier attempts have left running, until this one ends it.
    pub(super) operation_actions: Vec<OpenAction>,
    pub secrets: Redactor,
    /// The Secrets whose values are among `secrets`.
    pub(super) secrets_read: BTreeSet<Target>,
    /// Credentials, which must not change between two calls of one attempt.
    pub(super) fetched: BTreeMap<Target, Arc<DynamicObject>>,
}

impl Gathered {
    pub fn new(life: &Lifecycle) -> Self {
        Self {
            remembered: life.remembered.clone(),
            last_action_number: life.open_actions.iter().map(|open| open.number).max().unwrap_or(0),
            operation_actions: life.open_actions.clone(),
            ..Self::default()
        }
    }

    pub(super) fn next_action_number(&mut self) -> u32 {
        self.last_action_number = self.last_action_number.wrapping_add(1);
        self.last_action_number
    }

    pub fn take_status(&mut self) -> StatusChange {
        let conditions = std::mem::take(&mut self.conditions);
        let status =
            self.status.take().or_else(|| (!conditions.is_empty()).then(|| self.status_before.clone()));
        let Some(mut status) = status else { return StatusChange::default() };
        let mut removed = Vec::new();
        for (kind, condition) in conditions {
            match condition {
                None => removed.push(kind),
                condition => set_condition(&mut status, &kind, condition),
            }
        }
        StatusChange::between(&std::mem::replace(&mut self.status_before, status.clone()), status, &removed)
    }

    pub(super) fn remember(&mut self, key: &str, value: &str) -> Result<(), Failure> {
        let others = self.remembered.iter().filter(|(other, _)| *other != key);
        if others.map(|(k, v)| k.len() + v.len()).sum::<usize>() + key.len() + value.len() > MAX_REMEMBERED {
            let message = format!("cannot remember {}: a resource keeps at most 32 KiB", text::cut(key, 64));
            return Err(Failure::invalid(message).with_code("TooMuchRemembered"));
        }
        self.forgotten.retain(|other| other != key);
        self.remembered.insert(key.into(), value.into());
        Ok(())
    }
}
