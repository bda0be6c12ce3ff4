//! The objects that one watch has brought. Of a large watch, it keeps only those that are read.
//!
//! Of each object that it does not keep, it has a digest of the name. So it can tell one that must be fetched
//! from one that does not exist.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::api::TypeMeta;

use super::terms::TermIndex;
use crate::{
    author::{Name, Packed},
    engine::model::{change::Uid, reading::wanted_terms},
    lifecycle::Target,
    status::selector::{Selector, Terms},
    text::digest,
};

/// Objects that nobody has asked for are kept while the cache has fewer bytes than this.
const SPARE_BYTES: usize = 1 << 20;

/// The digest of an object's namespace and name.
pub(super) type NameKey = u64;

/// Which objects a cache keeps, beside those that are asked for by name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keeps {
    All,
    /// As many as fit into this many bytes.
    UpTo(usize),
}

/// What to do with the answer to a write, where the cache knows nothing of that name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfUnknown {
    /// The caller knows that the object still exists, and belongs in this watch.
    Add,
    /// The watch may have told of its deletion already, and would not do so again.
    Ignore,
}

pub(super) struct Entry {
    pub object: Packed,
    /// The answer to the last question about the object, which saves decoding it for the next reader.
    pub verdict: Cell<Option<Verdict>>,
}

/// How one object looks to a reader.
#[derive(Clone, Copy)]
pub(super) struct Verdict {
    /// The digest of what the reader asked.
    pub question: u64,
    pub is_ready: bool,
    pub version: u64,
}

/// A list that is under way.
#[derive(Default)]
struct List {
    /// The objects in its pages so far.
    seen: BTreeSet<NameKey>,
    /// The objects that a write or a fetch has brought since the list was asked for. They may be newer than it.
    overtaken: BTreeSet<NameKey>,
}

pub(super) struct Cache {
    pub keeps: Keeps,
    /// The API version and the kind, which all of its objects share. None before the first.
    types: Option<Arc<TypeMeta>>,
    objects: BTreeMap<Name, Entry>,
    /// The size of all of `objects`.
    bytes: usize,
    /// The names that are asked for, and so are kept whether or not there is room.
    pub wanted: BTreeSet<NameKey>,
    /// The names that exist and are not kept.
    not_kept: BTreeSet<NameKey>,
    /// It has begun to keep all, and waits for the list that brings those it had not kept.
    is_filling: bool,
    by_term: TermIndex,
    list: Option<List>,
    /// Counts deletions, and lists, which can hide one.
    pub removals: u64,
}

/// What became of the object under one name.
pub(super) struct Update {
    pub name: Name,
    /// None if there was none, or it was not kept.
    pub old: Option<Packed>,
    /// None if it has gone.
    pub new: Option<Packed>,
    /// The object's terms before and after, as far as some list selects by them.
    pub terms: [Terms; 2],
    pub went_back: bool,
}

fn key(namespace: Option<&str>, name: &str) -> NameKey {
    digest([namespace.unwrap_or_default(), name])
}

fn key_of((namespace, name): &Name) -> NameKey {
    key(namespace.as_deref(), name)
}

/// The key of the one object that `target` names, or none for a list.
pub(super) fn key_of_target(target: &Target) -> Option<NameKey> {
    Some(key(target.namespace.as_deref(), target.name.as_deref()?))
}

impl Entry {
    pub fn new(object: Packed) -> Self {
        Self { object, verdict: Cell::new(None) }
    }
}

impl Update {
    /// Whether the object was there before, with an earlier spec. A deletion raises the generation too, and is no edit.
    pub fn is_edit(&self) -> bool {
        let (Some(old), Some(new)) = (&self.old, &self.new) else { return false };
        new.generation() > old.generation() && new.metadata().deletion_timestamp.is_none()
    }

    /// The UID of the old object, if that has gone or another has taken its name.
    pub fn removed_uid(&self) -> Option<Uid> {
        let old_uid = self.old.as_ref()?.uid()?;
        match &self.new {
            Some(new) if new.uid() == Some(old_uid) => None,
            _ => Some(old_uid.clone()),
        }
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            keeps: Keeps::UpTo(SPARE_BYTES),
            types: None,
            objects: BTreeMap::new(),
            bytes: 0,
            wanted: BTreeSet::new(),
            not_kept: BTreeSet::new(),
            is_filling: false,
            by_term: TermIndex::default(),
            list: None,
            removals: 0,
        }
    }
}

impl Cache {
    pub fn begin_list(&mut self) {
        self.list = Some(List::default());
    }

    /// Takes one page of a list.
    pub fn apply_page(&mut self, kind: &Target, objects: Vec<Packed>) -> Vec<Update> {
        objects.into_iter().filter_map(|object| self.apply_listed(kind, object)).collect()
    }

    fn apply_listed(&mut self, kind: &Target, object: Packed) -> Option<Update> {
        let name = object.name();
        let key = key_of(&name);
        let list = self.list.get_or_insert_default();
        list.seen.insert(key);
        // A list is newer than all that came before it was asked for. So a lower version in it means that
        // the cluster went back. That is so whatever the UID: a Secret is often rotated by making it anew.
        let is_older = self.objects.get(&name).is_some_and(|known| known.object.is_newer_than(&object));
        if is_older && !list.overtaken.contains(&key) {
            let update = self.insert(kind, name, object)?;
            return Some(Update { went_back: true, ..update });
        }
        self.insert_unless_older(kind, name, object)
    }

    /// Removes what was in no page of the list.
    pub fn end_list(&mut self) -> Vec<Update> {
        self.removals += 1;
        let seen = self.list.take().unwrap_or_default().seen;
        self.not_kept.retain(|key| seen.contains(key));
        let gone: Vec<_> =
            self.objects.keys().filter(|name| !seen.contains(&key_of(name))).cloned().collect();
        gone.into_iter().map(|name| self.remove(name)).collect()
    }

    /// Takes an object from a watch event. None if that is no news.
    pub fn apply(&mut self, kind: &Target, object: Packed) -> Option<Update> {
        self.insert_unless_older(kind, object.name(), object)
    }

    fn insert_unless_older(&mut self, kind: &Target, name: Name, object: Packed) -> Option<Update> {
        // A watch event can come after the answer to a later write of our own.
        if self.with_same_uid(&name, &object).is_some_and(|known| known.is_newer_than(&object)) {
            return None;
        }
        self.insert(kind, name, object)
    }

    /// Takes an object from the answer to a write.
    pub fn apply_written(&mut self, kind: &Target, object: Packed, if_unknown: IfUnknown) -> Option<Update> {
        let name = object.name();
        if self.with_same_uid(&name, &object).is_none() {
            // Where the name is known with another UID, or with none, only the watch can say which is newer.
            let may_add = if_unknown == IfUnknown::Add && !self.knows(&name);
            if !may_add {
                return None;
            }
        }
        let update = self.insert_unless_older(kind, name, object)?;
        self.overtake_list(&update.name);
        Some(update)
    }

    /// Takes the answer to a fetch of an object that was not kept.
    pub fn apply_fetched(&mut self, kind: &Target, name: Name, found: Option<Packed>) -> Option<Update> {
        // The watch has told of that name since, and the answer may be older.
        if !self.not_kept.contains(&key_of(&name)) {
            return None;
        }
        match found {
            Some(object) => {
                self.overtake_list(&name);
                self.insert(kind, name, object)
            }
            None => Some(self.remove(name)),
        }
    }

    /// Notes that the list under way, if any, may have an older version of `name` with no restore.
    fn overtake_list(&mut self, name: &Name) {
        if let Some(list) = &mut self.list {
            list.overtaken.insert(key_of(name));
        }
    }

    /// Notes that the object has gone.
    pub fn remove(&mut self, name: Name) -> Update {
        self.removals += 1;
        self.not_kept.remove(&key_of(&name));
        let (old, old_terms) = self.take(&name).unzip();
        Update {
            old,
            new: None,
            terms: [old_terms.unwrap_or_default(), Terms::new()],
            name,
            went_back: false,
        }
    }

    /// How many objects are kept.
    pub fn len(&self) -> usize {
        self.objects.len()
    }

    /// Whether an object of this name exists, kept or not.
    pub fn knows(&self, name: &Name) -> bool {
        self.objects.contains_key(name) || self.not_kept.contains(&key_of(name))
    }

    /// Keeps what `target` reads from here on. Tells whether the caller must fetch or list what is missing,
    /// which it does only at the first call.
    pub fn want(&mut self, target: &Target) -> bool {
        let is_new = match key_of_target(target) {
            Some(key) => self.keeps != Keeps::All && self.wanted.insert(key),
            None => {
                let all = self.objects.iter().map(|(name, entry)| (name, &entry.object));
                self.by_term.add_keys(&wanted_terms(target), all);
                self.keep_all()
            }
        };
        is_new && self.lacks(target)
    }

    /// Keeps every object from here on. Tells whether the caller must list again, for those that were not kept.
    pub fn keep_all(&mut self) -> bool {
        if self.keeps == Keeps::All {
            return false;
        }
        self.keeps = Keeps::All;
        self.is_filling |= !self.not_kept.is_empty();
        self.is_filling
    }

    /// True once, when the list that [`Self::keep_all`] asked for has come.
    pub fn has_filled_up(&mut self) -> bool {
        self.not_kept.is_empty() && std::mem::take(&mut self.is_filling)
    }

    /// Replaces the names that are wanted, and evicts other objects until there is room for the rest.
    pub fn keep_only(&mut self, wanted: BTreeSet<NameKey>) {
        self.wanted = wanted;
        let Keeps::UpTo(spare) = self.keeps else { return };
        let unwanted: Vec<_> =
            self.objects.keys().filter(|name| !self.wanted.contains(&key_of(name))).cloned().collect();
        for name in unwanted {
            if self.bytes <= spare {
                break;
            }
            self.take(&name);
            self.not_kept.insert(key_of(&name));
        }
    }

    /// Whether something that `target` reads may exist and not be kept.
    fn lacks(&self, target: &Target) -> bool {
        match key_of_target(target) {
            Some(key) => self.not_kept.contains(&key),
            None => !self.not_kept.is_empty(),
        }
    }

    /// The objects that `target` reads. None where some of them may not be kept.
    pub fn matching(&self, target: &Target) -> Option<Vec<&Entry>> {
        if self.lacks(target) {
            return None;
        }
        if let Some(name) = &target.name {
            return Some(Vec::from_iter(self.objects.get(&(target.namespace.clone(), name.clone()))));
        }
        // Names sort by namespace first, so one namespace is one range.
        let start = (target.namespace.clone(), String::new());
        let is_in_namespace =
            |(name, _): &(&Name, _)| target.namespace.is_none() || name.0 == target.namespace;
        let selector = Selector::of(target).unwrap_or_default();
        let candidates: Box<dyn Iterator<Item = _>> = match self.by_term.candidates(&selector.terms()) {
            Some(names) => Box::new(names.range(start..).filter_map(|name| self.objects.get_key_value(name))),
            None => Box::new(self.objects.range(start..)),
        };
        let in_namespace = candidates.take_while(is_in_namespace).map(|(_, entry)| entry);
        if selector.selects_all() {
            return Some(in_namespace.collect());
        }
        // Labels are in the head, so only a field needs the spec, which can be large.
        let unpack = if selector.fields.is_empty() { Packed::head } else { Packed::whole };
        let selects = selector.matcher();
        Some(in_namespace.filter(|entry| selects(&unpack(&entry.object))).collect())
    }

    /// The version that is kept of this very object, and not of another with its name.
    fn with_same_uid(&self, name: &Name, object: &Packed) -> Option<&Packed> {
        let known = &self.objects.get(name)?.object;
        (known.uid() == object.uid()).then_some(known)
    }

    /// Takes an object out of those that are kept, and gives it with its terms.
    fn take(&mut self, name: &Name) -> Option<(Packed, Terms)> {
        let old = self.objects.remove(name)?.object;
        self.bytes -= old.size();
        debug_assert!(self.bytes == 0 || !self.objects.is_empty(), "`bytes` is the size of what is kept");
        let terms = self.by_term.remove(name, &old);
        Some((old, terms))
    }

    /// Puts `object` under its name, whatever was there. None if it is no news.
    fn insert(&mut self, kind: &Target, name: Name, object: Packed) -> Option<Update> {
        // The items of a list need not name their kind, and must compare equal to the same from an event.
        let of_kind =
            || Arc::new(TypeMeta { api_version: kind.api_version.clone(), kind: kind.kind.clone() });
        let types = self.types.get_or_insert_with(of_kind).clone();
        let known = self.with_same_uid(&name, &object);
        let packed = object.sharing(&types, known);
        // After a restore a version can be used again, so content is compared.
        if known == Some(&packed) {
            return None;
        }
        let key = key_of(&name);
        let (old, old_terms) = self.take(&name).unzip();
        let terms = [old_terms.unwrap_or_default(), self.by_term.terms(&packed)];
        let has_room = match self.keeps {
            Keeps::All => true,
            Keeps::UpTo(spare) => self.bytes + packed.size() <= spare,
        };
        if has_room || self.wanted.contains(&key) {
            self.not_kept.remove(&key);
            self.bytes += packed.size();
            self.by_term.insert(&name, &terms[1]);
            self.objects.insert(name.clone(), Entry::new(packed.clone()));
        } else {
            self.not_kept.insert(key);
        }
        Some(Update { name, old, new: Some(packed), terms, went_back: false })
    }
}
