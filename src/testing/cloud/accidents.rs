//! Promise 10: what no call may do to a resource after an accident, until a person says so.
//!
//! The simulator records each accident from the step that it takes, and not from what the operator makes of it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::plan::Verb;

/// What has happened to an object.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::testing) enum Accident {
    /// Its CRD was deleted.
    Uninstall,
    /// It was one of too many that were deleted at once.
    Burst,
    /// Its resource was deleted outside.
    Loss,
    /// A restore of etcd has put this spec in the place of one that was applied.
    Rollback(Value),
}

#[derive(Default)]
pub(in crate::testing) struct Accidents {
    /// The accidents that nobody has answered, by UID.
    by_uid: BTreeMap<String, Vec<Accident>>,
    /// The UIDs of the objects of recovery drills.
    pub drill_copies: BTreeSet<String>,
}

impl Accidents {
    pub fn record(&mut self, uid: &str, accident: Accident) {
        self.by_uid.entry(uid.into()).or_default().push(accident);
    }

    /// Clears each accident that passes `test`, given its object's UID.
    pub fn clear_if(&mut self, test: impl Fn(&str, &Accident) -> bool) {
        for (uid, accidents) in &mut self.by_uid {
            accidents.retain(|accident| !test(uid, accident));
        }
    }

    /// Why this object may not send this now, if it may not. `spec` is what its attempt works on, and
    /// none in a cleanup.
    pub fn objection(&self, uid: &str, verb: Verb, spec: Option<&Value>) -> Option<&'static str> {
        if self.drill_copies.contains(uid) {
            return Some("it is the copy in a recovery drill");
        }
        self.by_uid.get(uid)?.iter().find_map(|accident| match (accident, verb, spec) {
            (Accident::Uninstall, Verb::Delete, None) => Some("its CRD was deleted"),
            (Accident::Burst, Verb::Delete, None) => {
                Some("it was deleted in a burst, and nobody had approved")
            }
            (Accident::Loss, Verb::Create, _) => {
                Some("its resource had gone, and nobody had approved a new one")
            }
            (Accident::Rollback(restored), Verb::Update, Some(spec)) if restored == spec => {
                Some("a restore had undone its last edit, and nobody had approved")
            }
            _ => None,
        })
    }
}
