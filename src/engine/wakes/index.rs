//! Who reads an object, shares a cause or has a sibling.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    engine::model::{
        change::Uid,
        reading::{Labels, wanted_labels},
    },
    lifecycle::{Lifecycle, Target},
    text::digest,
};

/// A digest, so that an entry is small. A collision costs a comparison or a wake too many.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(u64);

impl Key {
    fn of(role: &str, target: &Target) -> Self {
        let [namespace, name] =
            [&target.namespace, &target.name].map(|part| part.as_deref().unwrap_or_default());
        Self(digest([role, &target.api_version, &target.kind, namespace, name]))
    }

    fn place(target: &Target) -> Self {
        Self::of("read", target)
    }

    fn with(self, label: (&String, &String)) -> Self {
        Self(digest([&self.0.to_be_bytes(), label.0.as_bytes(), label.1.as_bytes()]))
    }

    fn end(self) -> Self {
        Self(!self.0)
    }

    /// A reader of a list is under a key for all the labels that it asks for, and under one for
    /// each step on the way there. See [`Index::readers`].
    pub fn of_reader(target: &Target) -> Vec<Self> {
        let mut keys = vec![
            Self::readers_of_kind(target, None),
            Self::readers_of_kind(target, target.namespace.as_deref().or(Some("*"))),
        ];
        let mut last = Self::place(target);
        for label in &wanted_labels(target) {
            last = last.with(label);
            keys.push(last);
        }
        keys.push(last.end());
        keys
    }

    pub fn readers_of_kind(kind: &Target, namespace: Option<&str>) -> Self {
        Self(digest(["kind", &kind.api_version, &kind.kind, namespace.unwrap_or_default()]))
    }

    /// Those who list a kind in all namespaces, or read one that has none.
    pub fn wide_readers(kind: &Target) -> Self {
        Self::readers_of_kind(kind, Some("*"))
    }

    pub fn requirers(target: &Target) -> Self {
        Self::of("sibling", target)
    }

    pub fn owner(uid: &str) -> Self {
        Self(digest(["owner", uid]))
    }

    pub fn cause(life: &Lifecycle) -> Option<Self> {
        life.latest_failure().map(|cause| Self(digest(["cause", &life.inputs.scope, &cause.fingerprint])))
    }
}

#[derive(Default)]
pub(super) struct Index {
    members: BTreeSet<(Key, Uid)>,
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
        self.keys.extend((!keys.is_empty()).then(|| (uid.clone(), keys)));
    }

    /// The keys of those who read `place`, and ask for no label that is not among `labels`.
    pub fn readers(&self, place: &Target, labels: &Labels) -> Vec<Key> {
        let mut found = vec![Key::place(place)];
        for label in labels.iter().filter(|_| place.name.is_none()) {
            let longer = found.iter().map(|key| key.with(label));
            found.extend(Vec::from_iter(longer.filter(|key| self.members(*key).next().is_some())));
        }
        found.into_iter().map(Key::end).collect()
    }

    pub fn members(&self, key: Key) -> impl Iterator<Item = &Uid> {
        self.tail(key, Uid::default())
    }

    /// All of them, beginning at `first` and going round.
    pub fn members_from<'a>(&'a self, key: Key, first: &'a Uid) -> impl Iterator<Item = &'a Uid> {
        self.tail(key, first.clone()).chain(self.members(key).take_while(move |other| *other < first))
    }

    fn tail(&self, key: Key, from: Uid) -> impl Iterator<Item = &Uid> {
        self.members.range((key, from)..).take_while(move |(found, _)| *found == key).map(|(_, uid)| uid)
    }
}
