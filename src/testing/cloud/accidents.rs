//! Promise 10: what no call may do to a resource after an accident, until a person says so.
//!
//! The simulator sets each bar from the step that it takes, and not from what the operator makes of it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::plan::Verb;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::testing) enum Accident {
    Uninstall,
    Burst,
    /// Its resource was deleted outside.
    Loss,
    /// A restore of etcd has put this spec in the place of one that was applied.
    Rollback(Value),
}

#[derive(Default)]
pub(in crate::testing) struct Accidents {
    /// By UID.
    bars: BTreeMap<String, Vec<Accident>>,
    /// The UIDs of the objects of recovery drills.
    pub drills: BTreeSet<String>,
}

impl Accidents {
    pub fn add(&mut self, uid: &str, accident: Accident) {
        self.bars.entry(uid.into()).or_default().push(accident);
    }

    /// Lifts each bar for which `test` holds, given its object's UID.
    pub fn lift(&mut self, test: impl Fn(&str, &Accident) -> bool) {
        for (uid, accidents) in &mut self.bars {
            accidents.retain(|accident| !test(uid, accident));
        }
    }

    /// Why this object may not send this now, if it may not. `spec` is what its attempt works on, and
    /// none in a cleanup.
    pub fn objection(&self, uid: &str, verb: Verb, spec: Option<&Value>) -> Option<&'static str> {
        if self.drills.contains(uid) {
            return Some("it is the copy in a recovery drill");
        }
        self.bars.get(uid)?.iter().find_map(|accident| match (accident, verb, spec) {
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
