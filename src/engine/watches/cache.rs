//! The objects that one watch has brought. Of a large watch, it keeps only those that are read.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
};

use kube::{
    ResourceExt,
    api::{DynamicObject, TypeMeta},
    core::SelectorExt,
};

use super::labels::LabelIndex;
use crate::{
    author::{Name, Packed, name_of},
    engine::model::reading::{Labels, wanted_labels},
    lifecycle::Target,
    status::limits::selector,
    text::digest,
};

/// Objects that nobody has asked for are kept while the cache is smaller than this.
const SPARE: usize = 1 << 20;

/// Which objects a cache keeps, beside those that are asked for by name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keeps {
    All,
    UpTo(usize),
}

pub(super) struct Entry {
    pub object: Packed,
    /// The last question that was put about it, and the answer: whether it is Ready, and its version.
    pub verdict: Cell<Option<(u64, bool, u64)>>,
}

/// A list that is under way.
#[derive(Default)]
struct List {
    seen: BTreeSet<u64>,
    /// The objects that a write of ours has brought since it was asked for.
    answered: BTreeSet<u64>,
}

pub(super) struct Cache {
    pub keeps: Keeps,
    objects: BTreeMap<Name, Entry>,
    bytes: usize,
    /// The digests of the names that are asked for.
    pub wanted: BTreeSet<u64>,
    /// The digests of the names that exist and are not kept.
    unread: BTreeSet<u64>,
    is_filling: bool,
    by_label: LabelIndex,
    list: Option<List>,
    /// Counts deletions, and lists, which can hide one.
    pub removals: u64,
}

/// What became of the object under one name.
pub(super) struct Update {
    pub name: Name,
    pub old: Option<Packed>,
    pub new: Option<(DynamicObject, Packed)>,
    pub went_back: bool,
}

pub(super) fn key(namespace: Option<&str>, name: &str) -> u64 {
    digest([namespace.unwrap_or_default(), name])
}

fn key_of(name: &Name) -> u64 {
    key(name.0.as_deref(), &name.1)
}

impl Entry {
    pub fn new(object: Packed) -> Self {
        Self { object, verdict: Cell::new(None) }
    }
}

impl Update {
    /// Before and after.
    pub fn labels(&self) -> [Labels; 2] {
        let old = self.old.as_ref().and_then(|old| old.head().metadata.labels);
        [old, self.new.as_ref().map(|(new, _)| new.labels().clone())].map(Option::unwrap_or_default)
    }
}

impl Default for Cache {
    fn default() -> Self {
        let (objects, wanted, unread, by_label) = Default::default();
        Self {
            keeps: Keeps::UpTo(SPARE),
            objects,
            bytes: 0,
            wanted,
            unread,
            is_filling: false,
            by_label,
            list: None,
            removals: 0,
        }
    }
}

impl Cache {
    pub fn begin_list(&mut self) {
        self.list = Some(List::default());
    }

    /// A list is newer than all that came before it was asked for. So a lower version in it means
    /// that the cluster went back.
    pub fn page(&mut self, kind: &Target, objects: Vec<DynamicObject>) -> Vec<Update> {
        let take = |object: DynamicObject| {
            let (key, list) = (key_of(&name_of(&object)), self.list.get_or_insert_default());
            list.seen.insert(key);
            // Whatever its UID: a Secret is often rotated by deleting it and making it anew.
            let known = self.objects.get(&name_of(&object));
            let went_back = !list.answered.contains(&key)
                && known.is_some_and(|known| known.object.is_newer_than(&object));
            if went_back {
                self.insert(kind, object).map(|update| Update { went_back, ..update })
            } else {
                self.apply(kind, object)
            }
        };
        objects.into_iter().filter_map(take).collect()
    }

    /// Removes what no page held.
    pub fn end_list(&mut self) -> Vec<Update> {
        self.removals += 1;
        let seen = self.list.take().unwrap_or_default().seen;
        self.unread.retain(|key| seen.contains(key));
        let gone: Vec<_> =
            self.objects.keys().filter(|name| !seen.contains(&key_of(name))).cloned().collect();
        gone.into_iter().map(|name| self.remove(name)).collect()
    }

    /// A watch event can come after the answer to a later write of our own.
    pub fn apply(&mut self, kind: &Target, object: DynamicObject) -> Option<Update> {
        self.same(&object)
            .is_none_or(|known| !known.is_newer_than(&object))
            .then(|| self.insert(kind, object))?
    }

    /// An object that is not known may have gone meanwhile, unless the caller knows that it `is_there`.
    pub fn answer(&mut self, kind: &Target, object: DynamicObject, is_there: bool) -> Option<Update> {
        if self.same(&object).is_none() && (!is_there || self.knows(&name_of(&object))) {
            return None;
        }
        let update = self.apply(kind, object)?;
        self.list.iter_mut().for_each(|list| _ = list.answered.insert(key_of(&update.name)));
        Some(update)
    }

    /// It counts only if the watch has said nothing of that name since.
    pub fn fetched(&mut self, kind: &Target, name: Name, found: Option<DynamicObject>) -> Option<Update> {
        self.unread.contains(&key_of(&name)).then_some(())?;
        match found {
            Some(object) => {
                self.list.iter_mut().for_each(|list| _ = list.answered.insert(key_of(&name)));
                self.insert(kind, object)
            }
            None => Some(self.remove(name)),
        }
    }

    pub fn remove(&mut self, name: Name) -> Update {
        self.removals += 1;
        self.unread.remove(&key_of(&name));
        Update { old: self.take(&name), new: None, name, went_back: false }
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn knows(&self, name: &Name) -> bool {
        self.objects.contains_key(name) || self.unread.contains(&key_of(name))
    }

    /// Keeps what `target` reads from now on. Tells whether that is new, and some of it is missing.
    pub fn want(&mut self, target: &Target) -> bool {
        let is_new = match &target.name {
            Some(name) => {
                self.keeps != Keeps::All && self.wanted.insert(key(target.namespace.as_deref(), name))
            }
            None => {
                let all = self.objects.iter().map(|(name, entry)| (name, &entry.object));
                self.by_label.cover(&wanted_labels(target), all);
                self.keep_all()
            }
        };
        is_new && self.lacks(target)
    }

    /// Tells whether that is new, and takes another list.
    pub fn keep_all(&mut self) -> bool {
        let is_new = std::mem::replace(&mut self.keeps, Keeps::All) != Keeps::All;
        self.is_filling |= is_new && !self.unread.is_empty();
        is_new && self.is_filling
    }

    /// True once, when that list has come.
    pub fn has_filled_up(&mut self) -> bool {
        self.unread.is_empty() && std::mem::take(&mut self.is_filling)
    }

    /// Lets go of what is no longer wanted, as far as there is no room for it.
    pub fn keep_only(&mut self, wanted: BTreeSet<u64>) {
        self.wanted = wanted;
        let Keeps::UpTo(spare) = self.keeps else { return };
        let unwanted = self.objects.keys().filter(|name| !self.wanted.contains(&key_of(name)));
        for name in Vec::from_iter(unwanted.cloned()) {
            if self.bytes > spare {
                self.take(&name);
                self.unread.insert(key_of(&name));
            }
        }
    }

    fn lacks(&self, target: &Target) -> bool {
        match &target.name {
            Some(name) => self.unread.contains(&key(target.namespace.as_deref(), name)),
            None => !self.unread.is_empty(),
        }
    }

    /// None where some of them may not be kept.
    pub fn matching(&self, target: &Target) -> Option<Vec<&Entry>> {
        if self.lacks(target) {
            return None;
        }
        if let Some(name) = &target.name {
            return Some(Vec::from_iter(self.objects.get(&(target.namespace.clone(), name.clone()))));
        }
        let start = (target.namespace.clone(), String::new());
        let is_within = |(name, _): &(&Name, _)| target.namespace.is_none() || name.0 == target.namespace;
        let candidates: Box<dyn Iterator<Item = _>> = match self.by_label.fewest(&wanted_labels(target)) {
            Some(names) => Box::new(names.range(start..).filter_map(|name| self.objects.get_key_value(name))),
            None => Box::new(self.objects.range(start..)),
        };
        let selector = target.selector.as_deref().and_then(selector).unwrap_or_default();
        let matches =
            |entry: &&Entry| selector.selects_all() || selector.matches(entry.object.head().labels());
        Some(candidates.take_while(is_within).map(|(_, entry)| entry).filter(matches).collect())
    }

    fn same(&self, object: &DynamicObject) -> Option<&Packed> {
        let known = self.objects.get(&name_of(object)).map(|entry| &entry.object);
        known.filter(|known| known.uid().map(|uid| &**uid) == object.metadata.uid.as_deref())
    }

    fn take(&mut self, name: &Name) -> Option<Packed> {
        let old = self.objects.remove(name)?.object;
        self.bytes -= old.size();
        self.by_label.remove(name, &old);
        Some(old)
    }

    /// None if it is no news. After a restore a version can be used again, so content is compared.
    fn insert(&mut self, kind: &Target, mut object: DynamicObject) -> Option<Update> {
        object.types = Some(TypeMeta { api_version: kind.api_version.clone(), kind: kind.kind.clone() });
        // Nothing here reads it, and it is often half of an object.
        object.metadata.managed_fields = None;
        let (name, known) = (name_of(&object), self.same(&object));
        let packed = Packed::new(&object, known);
        if known == Some(&packed) {
            return None;
        }
        let (old, key) = (self.take(&name), key_of(&name));
        let has_room = !matches!(self.keeps, Keeps::UpTo(spare) if self.bytes + packed.size() > spare);
        if has_room || self.wanted.contains(&key) {
            self.unread.remove(&key);
            self.bytes += packed.size();
            self.by_label.insert(&name, object.labels());
            self.objects.insert(name.clone(), Entry::new(packed.clone()));
        } else {
            self.unread.insert(key);
        }
        Some(Update { name, old, new: Some((object, packed)), went_back: false })
    }
}
