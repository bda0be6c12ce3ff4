//! The objects that an operator may let go with no cleanup, though nothing on them says so any more.
//!
//! A restore of etcd can undo an `abandon` or an uninstall. An operator whose log has closed on that keeps to it,
//! since a later object may have inherited the resource. One that runs an attempt on the object has no such log.

use std::collections::BTreeSet;

/// Each set has UIDs. There is one for each operator, since one's attempt says nothing of the other's log.
#[derive(Default)]
pub(in crate::testing) struct Exemptions {
    of_leader: BTreeSet<String>,
    /// None while no second operator runs.
    of_second: Option<BTreeSet<String>>,
}

impl Exemptions {
    /// The object's deletion was to have no cleanup.
    pub fn add(&mut self, uid: &str) {
        self.of_leader.insert(uid.into());
        if let Some(of_second) = &mut self.of_second {
            of_second.insert(uid.into());
        }
    }

    pub fn contains(&self, uid: &str) -> bool {
        self.of_leader.contains(uid) || self.of_second.as_ref().is_some_and(|uids| uids.contains(uid))
    }

    pub fn attempt_began(&mut self, uid: &str, is_second_operator: bool) {
        if !is_second_operator {
            self.of_leader.remove(uid);
        } else if let Some(of_second) = &mut self.of_second {
            of_second.remove(uid);
        }
    }

    /// A second operator starts with an empty store.
    pub fn second_operator_runs(&mut self, runs: bool) {
        self.of_second = runs.then(BTreeSet::new);
    }
}
