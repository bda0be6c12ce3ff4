//! From a lifecycle that has no record of its outside resource, to one that has.

use jiff::Timestamp;

use super::{
    Fact, Lifecycle, Record, State,
    outside::{Event, Outside},
};
use crate::failure::Class;

impl Lifecycle {
    /// For a checkpoint of the object with this UID: moves the remembered values in which commit
    /// 78b591d kept the outside resource into its record.
    pub(crate) fn upgrade_in_place(&mut self, uid: &str) {
        self.outside =
            self.outside.take().or_else(|| Outside::from_released(&self.remembered, uid).map(Box::new));
        self.remembered.retain(|key, _| !Outside::RELEASED_KEYS.contains(&key.as_str()));
    }

    /// The same for a log, whose events never change, of a kind that is managed. Often there is nothing to do.
    pub(crate) fn upgrade(&self, uid: &str, now: Timestamp) -> Vec<Record> {
        if self.outside.is_some() || self.closed.is_some() {
            return Vec::new();
        }
        let released = Outside::from_released(&self.remembered, uid);
        let outside =
            released.or_else(|| self.may_have_sent_a_create().then(|| Outside::in_doubt(uid, None)));
        let replaced = outside.map(|with| Fact::Outside { event: Event::Replaced { with: Box::new(with) } });
        let stale = Outside::RELEASED_KEYS.into_iter().filter(|key| self.remembered.contains_key(*key));
        let forgotten = stale.map(|key| Fact::Remembered { key: key.into(), value: None });
        self.number(replaced.into_iter().chain(forgotten).collect(), now)
    }

    /// Of a reconciler that kept no record: whether its last attempt was cut short, is in progress, or had
    /// no clear answer.
    fn may_have_sent_a_create(&self) -> bool {
        let is_unclear =
            self.latest_failure().is_some_and(|last| matches!(last.class, Class::Transient | Class::Unknown));
        self.state != State::Ready && !self.deleting && (self.state == State::Provisioning || is_unclear)
    }
}
