//! Who reads an object, shares a cause or has a sibling.
//!
//! Each such group has a `Key`, and the `Index` holds the members of each.
//!
//! Readers of a list with a selector form a trie. The path begins at the key of what is listed, and takes one
//! step for each label or field that the selector asks for, in sorted order. A reader is under each step of its path, and
//! under the `end` of the last. So a changed object follows only the paths that someone is on, and not every
//! subset of its terms.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    engine::model::{change::Uid, reading::wanted_terms},
    lifecycle::{Lifecycle, Target},
    status::selector::Terms,
    text::digest,
};

/// The name of a group of resources. It is a digest, so that an entry is small. A collision costs a
/// comparison or a wake too many.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(u64);

/// Stands for the namespace of a target that has none.
const NO_NAMESPACE: &str = "*";

impl Key {
    fn of(role: &str, target: &Target) -> Self {
        let namespace = target.namespace.as_deref().unwrap_or_default();
        let name = target.name.as_deref().unwrap_or_default();
        Self(digest([role, &target.api_version, &target.kind, namespace, name]))
    }

    /// The start of the paths of those who read `target`.
    fn root(target: &Target) -> Self {
        Self::of("read", target)
    }

    /// One step further on a path.
    fn with_term(self, (key, value): &(String, String)) -> Self {
        Self(digest([&self.0.to_be_bytes(), key.as_bytes(), value.as_bytes()]))
    }

    /// The group of those whose path ends here.
    fn end(self) -> Self {
        Self(!self.0)
    }

    /// All the keys that a reader of `target` is found under.
    pub fn of_reader(target: &Target) -> Vec<Self> {
        let namespace = target.namespace.as_deref().unwrap_or(NO_NAMESPACE);
        let mut keys =
            vec![Self::readers_of_kind(target, None), Self::readers_of_kind(target, Some(namespace))];
        let mut step = Self::root(target);
        for term in &wanted_terms(target) {
            step = step.with_term(term);
            keys.push(step);
        }
        keys.push(step.end());
        keys
    }

    /// Those who read anything of a kind in `namespace`. With none, every reader of the kind.
    pub fn readers_of_kind(kind: &Target, namespace: Option<&str>) -> Self {
        Self(digest(["kind", &kind.api_version, &kind.kind, namespace.unwrap_or_default()]))
    }

    /// Those who list a kind in all namespaces, or read one that has none.
    pub fn cluster_wide_readers(kind: &Target) -> Self {
        Self::readers_of_kind(kind, Some(NO_NAMESPACE))
    }

    /// The siblings that require `target`.
    pub fn requirers(target: &Target) -> Self {
        Self::of("sibling", target)
    }

    /// The siblings that have this owner.
    pub fn owner(uid: &str) -> Self {
        Self(digest(["owner", uid]))
    }

    /// Those with the same latest failure in the same scope.
    pub fn cause(life: &Lifecycle) -> Option<Self> {
        life.latest_failure().map(|cause| Self(digest(["cause", &life.inputs.scope, &cause.fingerprint])))
    }
}

#[derive(Default)]
pub(super) struct Index {
    members: BTreeSet<(Key, Uid)>,
    /// The same pairs by resource, so that they can be removed.
    keys: BTreeMap<Uid, Vec<Key>>,
}

impl Index {
    /// Replaces the keys that `uid` is found under.
    pub fn set(&mut self, uid: &Uid, keys: Vec<Key>) {
        if self.keys.get(uid) == Some(&keys) {
            return;
        }
        for key in self.keys.remove(uid).unwrap_or_default() {
            self.members.remove(&(key, uid.clone()));
        }
        self.members.extend(keys.iter().map(|key| (*key, uid.clone())));
        if !keys.is_empty() {
            self.keys.insert(uid.clone(), keys);
        }
    }

    /// The keys of those who read `target`, and ask for no term that is not among `terms`.
    pub fn readers(&self, target: &Target, terms: &Terms) -> Vec<Key> {
        let mut reached = vec![Key::root(target)];
        // A read by name has no selector.
        if target.name.is_none() {
            for term in terms {
                let steps = reached.iter().map(|key| key.with_term(term));
                let in_use: Vec<_> = steps.filter(|key| self.members(*key).next().is_some()).collect();
                reached.extend(in_use);
            }
        }
        reached.into_iter().map(Key::end).collect()
    }

    pub fn members(&self, key: Key) -> impl Iterator<Item = &Uid> {
        self.tail(key, Uid::default())
    }

    /// All the members of `key`, beginning at `first` and going round.
    pub fn members_from<'a>(&'a self, key: Key, first: &'a Uid) -> impl Iterator<Item = &'a Uid> {
        self.tail(key, first.clone()).chain(self.members(key).take_while(move |other| *other < first))
    }

    /// The members of `key` that do not sort before `from`.
    fn tail(&self, key: Key, from: Uid) -> impl Iterator<Item = &Uid> {
        self.members.range((key, from)..).take_while(move |(found, _)| *found == key).map(|(_, uid)| uid)
    }
}
