//! Decides who is tried again when something changes: readers, siblings, and those with a shared cause.
//!
//! A change to an object marks its readers, which `index` knows. The loop compares each one's inputs with what its last
//! attempt saw, and asks here for a wake if they differ. `limit` may put that off, so that two resources cannot wake each other
//! without end.
//!
//! A new reason to re-arm is a variant of `lifecycle::Reason` and a call of `ask`. The compiler then asks for its arm in
//! `Lifecycle::heeds`, which decides in which states it starts an attempt.

mod index;
mod limit;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use index::{Index, Key};
use jiff::Timestamp;
use limit::Limit;

use super::{
    config::Config,
    model::{
        change::{Activity, Change, Occasion, Uid},
        reading::Labels,
    },
    runtime::timers::Timers,
};
use crate::{
    author::Name,
    lifecycle::{Closure, Lifecycle, Reason, State, Target},
};

/// How many others one recovery wakes. Each that recovers wakes as many again.
const SHARED_CAUSE_FAN_OUT: usize = 2;
/// With more failing siblings than this, their wakes thin out.
const CROWD: usize = 16;

#[derive(Default)]
struct Sleeper {
    life: Arc<Lifecycle>,
    owners: Vec<Key>,
    limit: Limit,
    sibling_limit: Limit,
    /// It has been one of many failing siblings since it was last Ready.
    in_crowd: bool,
    /// A wake that the limit, or a running attempt, has put off.
    put_off: Option<Reason>,
}

pub(super) struct Wakes {
    config: Arc<Config>,
    sleepers: BTreeMap<Uid, Sleeper>,
    index: Index,
    /// For each running attempt, the sibling groups in which someone has turned Ready since it began.
    attempting: BTreeMap<Uid, BTreeSet<Key>>,
    /// Resources whose inputs may have changed.
    unchecked: BTreeSet<Uid>,
    /// Their members are to be added to those, once for any number of changes.
    touched: BTreeSet<Key>,
    asked: VecDeque<(Uid, Reason)>,
    timers: Timers<Uid>,
}

impl Sleeper {
    /// Siblings have the same owner, or require the same object.
    fn groups<'a>(&'a self, life: &'a Lifecycle) -> impl Iterator<Item = Key> {
        let required = life.inputs.edges.iter().filter(|edge| edge.required);
        self.owners.iter().copied().chain(required.map(|edge| Key::requirers(&edge.target)))
    }

    fn keys(&self) -> Vec<Key> {
        let life = &self.life;
        let targets = life.inputs.edges.iter().map(|edge| &edge.target);
        let mut keys: Vec<_> = targets.flat_map(Key::of_reader).collect();
        let failing = matches!(life.state, State::RetryBackoff | State::TerminalFailed);
        if failing && !life.paused && life.closed.is_none() && self.put_off.is_none() {
            keys.extend(self.groups(life).chain(Key::cause(life)));
        }
        keys
    }
}

impl Wakes {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            config,
            sleepers: BTreeMap::new(),
            index: Index::default(),
            attempting: BTreeMap::new(),
            unchecked: BTreeSet::new(),
            touched: BTreeSet::new(),
            asked: VecDeque::new(),
            timers: Timers::default(),
        }
    }

    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let (resource, uid) = (&change.resource, &change.resource.uid);
        if change.is_no_longer_ours() {
            self.sleepers.remove(uid);
            self.attempting.remove(uid);
            self.timers.clear(uid);
            return self.index.set(uid, Vec::new());
        }
        let sleeper = self.sleepers.entry(uid.clone()).or_default();
        sleeper.life = resource.life.clone();
        sleeper.owners = resource.parsed.owners.iter().map(|owner| Key::owner(owner)).collect();
        self.index.set(uid, sleeper.keys());
        if resource.activity == Activity::Attempting {
            self.attempting.entry(uid.clone()).or_default();
        } else if let Some(succeeded) = self.attempting.remove(uid) {
            let put_off = self.take_put_off(uid);
            self.asked.extend(put_off.map(|reason| (uid.clone(), reason)));
            if let Occasion::Ended { .. } = change.occasion {
                self.follow_outcome(change, &succeeded, now);
            }
        }
        if change.occasion == (Occasion::Overwritten { authored: true }) {
            self.ask(uid.clone(), Reason::Unpublished);
        }
        if !matches!(change.occasion, Occasion::Told | Occasion::Started) {
            self.check(uid.clone());
        }
    }

    /// `succeeded` holds the groups that had a success while the attempt ran.
    fn follow_outcome(&mut self, change: &Change, succeeded: &BTreeSet<Key>, now: Timestamp) {
        let (uid, life, before) = (&change.resource.uid, &change.resource.life, &change.before);
        let Some(sleeper) = self.sleepers.get_mut(uid) else { return };
        let groups: BTreeSet<_> = sleeper.groups(life).chain(sleeper.groups(before)).collect();
        let is_done = life.closed == Some(Closure::Cleaned) || life.is_at_rest();
        if !is_done {
            if let Some(group) = groups.intersection(succeeded).next() {
                let crowded = self.index.members(*group).nth(CROWD).is_some();
                self.ask_sibling(uid, crowded, now);
            }
            return;
        }
        (sleeper.sibling_limit, sleeper.in_crowd) = (Limit::default(), false);
        let mut siblings = BTreeSet::new();
        if before.state != State::Ready && self.config.sibling_wakes {
            self.attempting.values_mut().for_each(|succeeded| succeeded.extend(&groups));
            siblings.extend(groups.iter().flat_map(|group| self.index.members(*group)).cloned());
            siblings.iter().for_each(|sibling| self.ask_sibling(sibling, siblings.len() > CROWD, now));
        }
        if let Some(cause) = Key::cause(before).filter(|_| self.config.shared_cause_wakes) {
            let heeds = |other: &&Uid| {
                !siblings.contains(*other)
                    && self
                        .sleepers
                        .get(*other)
                        .is_some_and(|other| other.life.heeds(Reason::SharedCause, now))
            };
            // From its own place on, so that the same two are not picked each time.
            let others = self.index.members_from(cause, uid).filter(heeds).take(SHARED_CAUSE_FAN_OUT);
            self.asked.extend(others.map(|other| (other.clone(), Reason::SharedCause)));
        }
    }

    fn ask_sibling(&mut self, uid: &Uid, crowded: bool, now: Timestamp) {
        let Some(sleeper) =
            self.sleepers.get_mut(uid).filter(|sleeper| sleeper.life.heeds(Reason::Sibling, now))
        else {
            return;
        };
        // Those whose wakes are put off leave the index, so the crowd is remembered.
        sleeper.in_crowd |= crowded;
        match sleeper.sibling_limit.next_allowed_in_crowd() {
            allowed if sleeper.in_crowd && allowed > Some(now) => self.put_off(uid, Reason::Sibling, allowed),
            _ => self.ask(uid.clone(), Reason::Sibling),
        }
    }

    /// Asks for a wake within the limit. One past it is put off, and never dropped.
    pub fn ask(&mut self, uid: Uid, reason: Reason) {
        self.asked.push_back((uid, reason));
    }

    pub fn check(&mut self, uid: Uid) {
        self.unchecked.insert(uid);
    }

    pub fn check_all(&mut self) {
        self.unchecked.extend(self.sleepers.keys().cloned());
    }

    fn keys_of_readers(&self, kind: &Target, (namespace, name): &Name, labels: &[Labels]) -> Vec<Key> {
        let places =
            [(namespace.as_deref(), Some(name.as_str())), (namespace.as_deref(), None), (None, None)];
        let mut keys = Vec::new();
        for place in places.map(|(namespace, name)| kind.at(namespace, name)) {
            keys.extend(labels.iter().flat_map(|labels| self.index.readers(&place, labels)));
        }
        keys
    }

    pub fn readers(&self, kind: &Target, name: &Name, labels: &[Labels]) -> BTreeSet<Uid> {
        let keys = self.keys_of_readers(kind, name, labels);
        keys.into_iter().flat_map(|key| self.index.members(key)).cloned().collect()
    }

    pub fn check_readers(&mut self, kind: &Target, name: &Name, labels: &[Labels]) {
        self.touched.extend(self.keys_of_readers(kind, name, labels));
    }

    /// Of the kind, in the namespace of `place` if it has one.
    pub fn check_readers_within(&mut self, place: &Target) {
        self.touched
            .extend([Key::readers_of_kind(place, place.namespace.as_deref()), Key::wide_readers(place)]);
    }

    /// The next resource whose inputs are to be compared. One with an attempt is, when that ends.
    pub fn next_unchecked(&mut self) -> Option<Uid> {
        let touched = std::mem::take(&mut self.touched);
        self.unchecked.extend(touched.into_iter().flat_map(|key| self.index.members(key)).cloned());
        std::iter::from_fn(|| self.unchecked.pop_first())
            .find(|uid| self.sleepers.contains_key(uid) && !self.attempting.contains_key(uid))
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next()
    }

    /// Who is to be woken next, and why. Its change must be followed before the next call.
    pub fn next(&mut self, now: Timestamp) -> Option<(Uid, Reason)> {
        while let Some(uid) = self.timers.pop(now) {
            let put_off = self.take_put_off(&uid);
            self.asked.extend(put_off.map(|reason| (uid, reason)));
        }
        loop {
            let (uid, reason) = self.asked.pop_front()?;
            if self.admits(&uid, reason, now) {
                return Some((uid, reason));
            }
        }
    }

    fn admits(&mut self, uid: &Uid, reason: Reason, now: Timestamp) -> bool {
        if self.attempting.contains_key(uid) {
            self.put_off(uid, reason, None);
            return false;
        }
        let Some(sleeper) = self.sleepers.get_mut(uid).filter(|sleeper| sleeper.life.heeds(reason, now))
        else {
            return false;
        };
        if !sleeper.life.is_owed(now) {
            sleeper.limit.refill(now);
            let allowed = sleeper.limit.next_allowed();
            if allowed > Some(now) {
                self.put_off(uid, reason, allowed);
                return false;
            }
            sleeper.limit.take(now);
        }
        if reason == Reason::Sibling {
            sleeper.sibling_limit.take(now);
        }
        true
    }

    fn put_off(&mut self, uid: &Uid, reason: Reason, until: Option<Timestamp>) {
        let Some(sleeper) = self.sleepers.get_mut(uid) else { return };
        sleeper.put_off = Some(sleeper.put_off.map_or(reason, |earlier| earlier.min(reason)));
        self.index.set(uid, sleeper.keys());
        until.inspect(|until| self.timers.set(uid.clone(), *until));
    }

    /// For an attempt that starts, and so serves it.
    pub fn take_put_off(&mut self, uid: &Uid) -> Option<Reason> {
        let sleeper = self.sleepers.get_mut(uid)?;
        let reason = sleeper.put_off.take()?;
        self.index.set(uid, sleeper.keys());
        self.timers.clear(uid);
        Some(reason)
    }
}

#[cfg(test)]
mod tests;
