//! From a lifecycle that has no record of its outside resource, to one that has.
//!
//! Such a lifecycle was stored by a release that kept the resource in remembered values, which
//! `migrations/managed_record.rs` reads, or by a plain reconciler whose kind has become a managed one.

use jiff::Timestamp;

use super::{
    Fact, Lifecycle, Record, State,
    outside::{Event, Outside},
};
use crate::failure::Class;

impl Lifecycle {
    /// Upgrades a checkpoint of the object with this UID: moves the remembered values that describe the
    /// outside resource into its record.
    pub(crate) fn upgrade_in_place(&mut self, uid: &str) {
        if self.outside.is_none() {
            self.outside = Outside::from_released(&self.remembered, uid).map(Box::new);
        }
        self.remembered.retain(|key, _| !Outside::RELEASED_KEYS.contains(&key.as_str()));
    }

    /// The records that upgrade the log of a managed object, often none. A stored event never changes, so
    /// a log is upgraded by further events.
    pub(crate) fn upgrade(&self, uid: &str, now: Timestamp) -> Vec<Record> {
        if self.outside.is_some() || self.closed.is_some() {
            return Vec::new();
        }
        let outside = match Outside::from_released(&self.remembered, uid) {
            None if self.may_have_sent_a_create() => Some(Outside::in_doubt(uid, None)),
            released => released,
        };
        let mut facts = Vec::new();
        if let Some(outside) = outside {
            facts.push(Fact::Outside { event: Event::Replaced { with: Box::new(outside) } });
        }
        for key in Outside::RELEASED_KEYS {
            if self.remembered.contains_key(key) {
                facts.push(Fact::Remembered { key: key.into(), value: None });
            }
        }
        self.records_of(facts, now)
    }

    /// Whether a reconciler that kept no record may have a create in doubt: its last attempt was cut short,
    /// is in progress, or had no clear answer.
    fn may_have_sent_a_create(&self) -> bool {
        if self.state == State::Ready || self.deleting {
            return false;
        }
        let had_no_clear_answer =
            self.latest_failure().is_some_and(|last| matches!(last.class, Class::Transient | Class::Unknown));
        self.state == State::Provisioning || had_no_clear_answer
    }
}
