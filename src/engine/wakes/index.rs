//! Who reads an object, shares a cause or has a sibling.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    engine::change::Uid,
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

    pub fn readers(target: &Target) -> Self {
        Self::of("read", target)
    }

    pub fn readers_of_kind(kind: &Target) -> Self {
        Self(digest(["kind", &kind.api_version, &kind.kind]))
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
        for key in self.keys.remove(uid).unwrap_or_default() {
            self.members.remove(&(key, uid.clone()));
        }
        self.members.extend(keys.iter().map(|key| (*key, uid.clone())));
        self.keys.extend((!keys.is_empty()).then(|| (uid.clone(), keys)));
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
