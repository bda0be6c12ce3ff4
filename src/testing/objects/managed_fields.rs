//! Who owns each field of an object.
//!
//! Only applies are recorded, each with the values that it set. A manager has lost a field whose value has changed
//! since, and what no applier has belongs to whoever made the other writes. That saves tracking every status write.

use std::collections::BTreeMap;

use serde_json::Value;

use super::fields::FieldSet;
use crate::{
    author::{Applier, OnConflict},
    engine::Part,
    testing::refusal::Refusal,
};

/// The library's default field manager.
const OPERATOR: &str = "kube-rearm";
/// The manager of the fields that were set by a create, a replace or a patch.
const UPDATER: &str = "an update";

/// The fields of one part of an object, by the name of their manager.
#[derive(Clone, Default)]
pub(super) struct Owners(pub BTreeMap<String, FieldSet>);

/// The owners of both parts of an object.
#[derive(Clone, Default)]
pub(super) struct ManagedFields {
    main: Owners,
    status: Owners,
}

/// Who sends an apply.
pub(in crate::testing) struct Manager {
    pub name: String,
    pub on_conflict: OnConflict,
}

impl From<&Applier> for Manager {
    fn from(applier: &Applier) -> Self {
        match applier {
            Applier::Operator => Self { name: OPERATOR.into(), on_conflict: OnConflict::TakeOver },
            Applier::Object { suffix, on_conflict } => {
                Self { name: format!("{OPERATOR}-{suffix}"), on_conflict: *on_conflict }
            }
        }
    }
}

impl ManagedFields {
    pub fn of(&mut self, part: Part) -> &mut Owners {
        match part {
            Part::Metadata => &mut self.main,
            Part::Status => &mut self.status,
        }
    }
}

impl Owners {
    /// Takes account of the other writes since the last apply, which have left the object with `live`.
    pub fn catch_up(&mut self, live: &FieldSet) {
        for owned in self.0.values_mut() {
            owned.retain(|path, value| live.get(path) == Some(value));
        }
        let mut unowned = live.clone();
        unowned.retain(|path, _| self.0.values().all(|owned| !owned.contains_key(path)));
        self.0.entry(UPDATER.into()).or_default().extend(unowned);
    }

    /// The refusal of an apply that would change another manager's field.
    pub fn conflict(&self, wanted: &FieldSet) -> Option<Refusal> {
        let mut conflicts = Vec::new();
        for (name, owned) in &self.0 {
            let differs =
                |(path, value): &(_, &Value)| owned.get(*path).is_some_and(|theirs| theirs != *value);
            let paths = wanted.iter().filter(differs);
            conflicts.extend(paths.map(|(path, _)| format!("conflict with {name:?}: .{path}")));
        }
        let message = format!("Apply failed with {} conflict: {}", conflicts.len(), conflicts.join(", "));
        (!conflicts.is_empty()).then(|| Refusal::new(409, "Conflict", message))
    }
}
