//! Decides who is tried again when something changes: readers, siblings, and those with a shared cause.
//!
//! A change to an object marks its readers as unchecked, and `index` knows who they are. The loop takes each from
//! `next_unchecked`, compares its inputs with what its last attempt saw, and calls `ask` if they differ. `next` then gives
//! the wakes that may happen. `limit` puts the others off, so that two resources cannot wake each other without end.
//!
//! Start with `Wakes::follow`, which keeps the index up to date and turns a recovery into wakes for others.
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
    model::change::{Activity, Change, Occasion, Uid},
    runtime::{table::Table, timers::Timers},
};
use crate::{
    author::Name,
    lifecycle::{Closure, Lifecycle, Reason, State, Target},
    status::selector::Terms,
};

/// How many others one recovery wakes. Each that recovers wakes as many again.
const SHARED_CAUSE_FAN_OUT: usize = 2;
/// With more failing siblings than this, their wakes thin out.
const CROWD: usize = 16;

/// What is known of one resource that can be woken.
#[derive(Default)]
struct Entry {
    life: Arc<Lifecycle>,
    /// The groups of siblings that it is in by its owner references.
    owners: Vec<Key>,
    /// Counts wakes of any reason.
    limit: Limit,
    /// Counts wakes by siblings since it was last Ready.
    sibling_limit: Limit,
    /// It has been one of many failing siblings since it was last Ready.
    in_crowd: bool,
    /// A wake that the limit, or a running attempt, has put off.
    put_off: Option<Reason>,
}

pub(super) struct Wakes {
    config: Arc<Config>,
    entries: Table<Uid, Entry>,
    index: Index,
    /// For each running attempt, the sibling groups in which someone has turned Ready since it began.
    attempting: BTreeMap<Uid, BTreeSet<Key>>,
    /// Resources whose inputs may have changed.
    unchecked: BTreeSet<Uid>,
    /// Groups whose members are yet to be added to `unchecked`. That is done once for any number of changes.
    unchecked_groups: BTreeSet<Key>,
    /// Wakes that have not been through the limit yet.
    asked: VecDeque<(Uid, Reason)>,
    /// When each wake that the limit has put off is asked for again.
    timers: Timers<Uid>,
}

impl Entry {
    /// The groups of siblings that the resource is in, with `life` as its lifecycle. Siblings have the
    /// same owner, or require the same object.
    fn sibling_groups<'a>(&'a self, life: &'a Lifecycle) -> impl Iterator<Item = Key> {
        let required = life.inputs.edges.iter().filter(|edge| edge.required);
        self.owners.iter().copied().chain(required.map(|edge| Key::requirers(&edge.target)))
    }

    /// The keys that the resource is indexed under.
    fn keys(&self) -> Vec<Key> {
        let life = &self.life;
        let targets = life.inputs.edges.iter().map(|edge| &edge.target);
        let mut keys: Vec<_> = targets.flat_map(Key::of_reader).collect();
        // Another's recovery matters only to one that is failing, can be tried, and has no wake coming.
        let is_failing = matches!(life.state, State::RetryBackoff | State::TerminalFailed);
        let can_be_tried = !life.paused && life.closed.is_none();
        if is_failing && can_be_tried && self.put_off.is_none() {
            keys.extend(self.sibling_groups(life).chain(Key::cause(life)));
        }
        keys
    }
}

impl Wakes {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            config,
            entries: Table::default(),
            index: Index::default(),
            attempting: BTreeMap::new(),
            unchecked: BTreeSet::new(),
            unchecked_groups: BTreeSet::new(),
            asked: VecDeque::new(),
            timers: Timers::default(),
        }
    }

    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let resource = &change.resource;
        let uid = &resource.uid;
        if change.is_no_longer_ours() {
            self.forget(uid);
            return;
        }
        let entry = self.entries.entry(uid.clone()).or_default();
        entry.life = resource.life.clone();
        entry.owners = resource.parsed.owners.iter().map(|owner| Key::owner(owner)).collect();
        self.index.set(uid, entry.keys());

        if resource.activity == Activity::Attempting {
            self.attempting.entry(uid.clone()).or_default();
        } else if let Some(recovered_groups) = self.attempting.remove(uid) {
            self.ask_again(uid);
            if let Occasion::Ended { .. } = change.occasion {
                self.follow_outcome(change, &recovered_groups, now);
            }
        }
        // Only an attempt can set the author's part of the status again.
        if matches!(change.occasion, Occasion::Overwritten { authored: true }) {
            self.ask(uid.clone(), Reason::Unpublished);
        }
        // These two change neither the object nor what its last attempt saw.
        if !matches!(change.occasion, Occasion::OtherInput | Occasion::Started) {
            self.check(uid.clone());
        }
    }

    fn forget(&mut self, uid: &Uid) {
        self.entries.remove(uid);
        self.attempting.remove(uid);
        self.timers.clear(uid);
        self.index.set(uid, Vec::new());
    }

    /// `recovered_groups` are the groups of siblings that had a success while the attempt ran.
    fn follow_outcome(&mut self, change: &Change, recovered_groups: &BTreeSet<Key>, now: Timestamp) {
        let uid = &change.resource.uid;
        let life = &change.resource.life;
        let Some(entry) = self.entries.get_mut(uid) else { return };
        let groups: BTreeSet<_> =
            entry.sibling_groups(life).chain(entry.sibling_groups(&change.before)).collect();

        let has_succeeded = life.closed == Some(Closure::Cleaned) || life.is_at_rest();
        if !has_succeeded {
            // It was not failing while it ran, so it missed the wake of a sibling that recovered meanwhile.
            if let Some(group) = groups.intersection(recovered_groups).next() {
                let is_crowd = self.index.members(*group).nth(CROWD).is_some();
                self.ask_as_sibling(uid, is_crowd, now);
            }
            return;
        }
        entry.sibling_limit = Limit::default();
        entry.in_crowd = false;

        // A check of a resource that was Ready already is no news for its siblings.
        let wakes_siblings = self.config.sibling_wakes && change.before.state != State::Ready;
        let siblings = if wakes_siblings { self.wake_siblings(&groups, now) } else { BTreeSet::new() };
        if self.config.shared_cause_wakes
            && let Some(cause) = Key::cause(&change.before)
        {
            self.wake_others_with_cause(cause, uid, &siblings, now);
        }
    }

    /// Asks for a wake of each failing member of `groups`, and gives them.
    fn wake_siblings(&mut self, groups: &BTreeSet<Key>, now: Timestamp) -> BTreeSet<Uid> {
        for recovered_groups in self.attempting.values_mut() {
            recovered_groups.extend(groups);
        }
        let siblings: BTreeSet<_> =
            groups.iter().flat_map(|group| self.index.members(*group)).cloned().collect();
        let is_crowd = siblings.len() > CROWD;
        for sibling in &siblings {
            self.ask_as_sibling(sibling, is_crowd, now);
        }
        siblings
    }

    /// Asks for a wake of a few that still have the cause which `recovered` had. Its `siblings` have had theirs.
    fn wake_others_with_cause(
        &mut self,
        cause: Key,
        recovered: &Uid,
        siblings: &BTreeSet<Uid>,
        now: Timestamp,
    ) {
        let heeds =
            |uid: &Uid| self.entries.get(uid).is_some_and(|entry| entry.life.heeds(Reason::SharedCause, now));
        // From its own place on, so that the same two are not picked each time.
        let members = self.index.members_from(cause, recovered);
        let others = members.filter(|&other| !siblings.contains(other) && heeds(other));
        self.asked
            .extend(others.take(SHARED_CAUSE_FAN_OUT).map(|other| (other.clone(), Reason::SharedCause)));
    }

    /// Asks for a wake by a sibling. In a crowd, that has a limit of its own.
    fn ask_as_sibling(&mut self, uid: &Uid, is_crowd: bool, now: Timestamp) {
        let Some(entry) = self.entries.get_mut(uid) else { return };
        if !entry.life.heeds(Reason::Sibling, now) {
            return;
        }
        // Those whose wakes are put off leave the index, so the crowd is remembered.
        entry.in_crowd |= is_crowd;
        match entry.sibling_limit.next_allowed_in_crowd() {
            Some(allowed) if entry.in_crowd && allowed > now => {
                self.put_off_until(uid, Reason::Sibling, allowed)
            }
            _ => self.ask(uid.clone(), Reason::Sibling),
        }
    }

    /// Asks for a wake within the limit. One past it is put off, and never dropped.
    pub fn ask(&mut self, uid: Uid, reason: Reason) {
        self.asked.push_back((uid, reason));
    }

    /// Asks for the wake that was put off, if there is one.
    fn ask_again(&mut self, uid: &Uid) {
        if let Some(reason) = self.take_put_off(uid) {
            self.ask(uid.clone(), reason);
        }
    }

    /// Has the inputs of this resource compared with what its last attempt saw.
    pub fn check(&mut self, uid: Uid) {
        self.unchecked.insert(uid);
    }

    pub fn check_all(&mut self) {
        self.unchecked.extend(self.entries.keys().cloned());
    }

    /// The groups that read an object which has, or had, one of these sets of terms.
    fn keys_of_readers(&self, kind: &Target, (namespace, name): &Name, terms: &[Terms]) -> Vec<Key> {
        // Most kinds have no reader, and this saves making the keys.
        if self.index.members(Key::readers_of_kind(kind, None)).next().is_none() {
            return Vec::new();
        }
        let by_name = kind.at(namespace.as_deref(), Some(name.as_str()));
        let in_namespace = kind.at(namespace.as_deref(), None);
        let in_cluster = kind.at(None, None);
        let mut keys = Vec::new();
        for target in [by_name, in_namespace, in_cluster] {
            keys.extend(terms.iter().flat_map(|terms| self.index.readers(&target, terms)));
        }
        keys
    }

    /// The resources that read this object, by name or in a list.
    pub fn readers(&self, kind: &Target, name: &Name, terms: &[Terms]) -> BTreeSet<Uid> {
        let keys = self.keys_of_readers(kind, name, terms);
        keys.into_iter().flat_map(|key| self.index.members(key)).cloned().collect()
    }

    /// The resources that read `object` by its name.
    pub fn readers_by_name(&self, object: &Target) -> impl Iterator<Item = &Uid> {
        self.index.readers(object, &Terms::new()).into_iter().flat_map(|key| self.index.members(key))
    }

    /// Has the [readers](Self::readers) of this object checked.
    pub fn check_readers(&mut self, kind: &Target, name: &Name, terms: &[Terms]) {
        self.unchecked_groups.extend(self.keys_of_readers(kind, name, terms));
    }

    /// Has everyone checked who may read something of the kind of `place`, in its namespace if it has one.
    pub fn check_readers_within(&mut self, place: &Target) {
        self.unchecked_groups.insert(Key::readers_of_kind(place, place.namespace.as_deref()));
        self.unchecked_groups.insert(Key::cluster_wide_readers(place));
    }

    /// The next resource whose inputs are to be compared.
    pub fn next_unchecked(&mut self) -> Option<Uid> {
        for group in std::mem::take(&mut self.unchecked_groups) {
            self.unchecked.extend(self.index.members(group).cloned());
        }
        // One with a running attempt can be skipped, since `follow` has it checked when that ends.
        std::iter::from_fn(|| self.unchecked.pop_first())
            .find(|uid| self.entries.contains_key(uid) && !self.attempting.contains_key(uid))
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next()
    }

    /// Who is to be woken next, and why. Its change must be followed before the next call.
    pub fn next(&mut self, now: Timestamp) -> Option<(Uid, Reason)> {
        while let Some(uid) = self.timers.pop(now) {
            self.ask_again(&uid);
        }
        loop {
            let (uid, reason) = self.asked.pop_front()?;
            if self.admit(&uid, reason, now) {
                return Some((uid, reason));
            }
        }
    }

    /// Counts a wake against the limits, and tells whether it may happen. One that may not is put off,
    /// unless it would change nothing.
    fn admit(&mut self, uid: &Uid, reason: Reason, now: Timestamp) -> bool {
        // It needs no timer, since `follow` asks again when the attempt ends.
        if self.attempting.contains_key(uid) {
            self.put_off(uid, reason);
            return false;
        }
        let Some(entry) = self.entries.get_mut(uid) else { return false };
        if !entry.life.heeds(reason, now) {
            return false;
        }
        // Where an attempt is coming anyway, a wake adds none, and so is free.
        if !entry.life.has_pending_attempt(now) {
            entry.limit.refill(now);
            if let Some(allowed) = entry.limit.next_allowed()
                && allowed > now
            {
                self.put_off_until(uid, reason, allowed);
                return false;
            }
            entry.limit.take(now);
        }
        if reason == Reason::Sibling {
            entry.sibling_limit.take(now);
        }
        true
    }

    fn put_off(&mut self, uid: &Uid, reason: Reason) {
        let Some(entry) = self.entries.get_mut(uid) else { return };
        // One attempt serves both. `Reason` lists first the one that is to be kept.
        entry.put_off = Some(entry.put_off.map_or(reason, |earlier| earlier.min(reason)));
        self.index.set(uid, entry.keys());
    }

    fn put_off_until(&mut self, uid: &Uid, reason: Reason, until: Timestamp) {
        debug_assert!(self.entries.contains_key(uid), "only a known resource has a limit to wait for");
        self.put_off(uid, reason);
        self.timers.set(uid.clone(), until);
    }

    /// Removes the wake that was put off, as for an attempt that starts and so serves it.
    pub fn take_put_off(&mut self, uid: &Uid) -> Option<Reason> {
        let entry = self.entries.get_mut(uid)?;
        let reason = entry.put_off.take()?;
        self.index.set(uid, entry.keys());
        self.timers.clear(uid);
        Some(reason)
    }
}

#[cfg(test)]
mod tests;
