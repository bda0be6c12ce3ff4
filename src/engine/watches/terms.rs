//! Objects by label and by field, so that a `list` of a few among many costs only those few.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    author::{Name, Packed},
    status::selector::{Terms, is_field_key, terms_of},
};

/// The names of objects, by a term's key and then by its value. It has only the keys that a selector has named.
#[derive(Default)]
pub(super) struct TermIndex(BTreeMap<String, BTreeMap<String, BTreeSet<Name>>>);

impl TermIndex {
    /// Adds the keys of `terms`. If one is new, `all` the objects of the cache are indexed again.
    pub fn add_keys<'a>(&mut self, terms: &Terms, all: impl Iterator<Item = (&'a Name, &'a Packed)>) {
        if terms.iter().all(|(key, _)| self.0.contains_key(key)) {
            return;
        }
        for (key, _) in terms {
            self.0.entry(key.clone()).or_default();
        }
        for (name, object) in all {
            self.insert(name, &self.terms(object));
        }
    }

    /// The terms of `object`, under the keys that are indexed.
    pub fn terms(&self, object: &Packed) -> Terms {
        // This saves decoding the object.
        if self.0.is_empty() {
            return Terms::new();
        }
        // Labels are in the head, so only a field needs the spec, which can be large.
        let object = if self.0.keys().any(|key| is_field_key(key)) { object.whole() } else { object.head() };
        self.0.keys().flat_map(|key| terms_of(&object, key)).collect()
    }

    pub fn insert(&mut self, name: &Name, terms: &Terms) {
        for (key, value) in terms.iter().cloned() {
            self.0.entry(key).or_default().entry(value).or_default().insert(name.clone());
        }
    }

    /// Takes an object out, and gives the terms that it was under.
    pub fn remove(&mut self, name: &Name, object: &Packed) -> Terms {
        let terms = self.terms(object);
        for (key, value) in &terms {
            let Some(values) = self.0.get_mut(key) else { continue };
            let Some(names) = values.get_mut(value) else { continue };
            names.remove(name);
            if names.is_empty() {
                values.remove(value);
            }
        }
        terms
    }

    /// The names that have the rarest of `terms`, among which are all that have every one. None if no
    /// key of `terms` is indexed.
    pub fn candidates(&self, terms: &Terms) -> Option<&BTreeSet<Name>> {
        static EMPTY: BTreeSet<Name> = BTreeSet::new();
        let by_term =
            terms.iter().filter_map(|(key, value)| Some(self.0.get(key)?.get(value).unwrap_or(&EMPTY)));
        by_term.min_by_key(|names| names.len())
    }
}
