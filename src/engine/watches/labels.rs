//! Objects by label, so that a `list` of a few among many costs only those few.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;

use crate::{
    author::{Name, Packed},
    engine::model::reading::Labels,
};

/// The names of objects, by a label's key and then by its value. It has only the keys that a selector has named.
#[derive(Default)]
pub(super) struct LabelIndex(BTreeMap<String, BTreeMap<String, BTreeSet<Name>>>);

impl LabelIndex {
    /// Adds the keys of `labels`. If one is new, `all` the objects of the cache are indexed again.
    pub fn add_keys<'a>(&mut self, labels: &Labels, all: impl Iterator<Item = (&'a Name, &'a Packed)>) {
        if labels.keys().all(|key| self.0.contains_key(key)) {
            return;
        }
        for key in labels.keys() {
            self.0.entry(key.clone()).or_default();
        }
        for (name, object) in all {
            self.insert(name, object.head().labels());
        }
    }

    pub fn insert(&mut self, name: &Name, labels: &Labels) {
        for (key, values) in &mut self.0 {
            if let Some(value) = labels.get(key) {
                values.entry(value.clone()).or_default().insert(name.clone());
            }
        }
    }

    pub fn remove(&mut self, name: &Name, object: &Packed) {
        // This saves decoding the object.
        if self.0.is_empty() {
            return;
        }
        for (key, value) in object.head().labels() {
            let Some(values) = self.0.get_mut(key) else { continue };
            let Some(names) = values.get_mut(value) else { continue };
            names.remove(name);
            if names.is_empty() {
                values.remove(value);
            }
        }
    }

    /// The names that have the rarest of `labels`, among which are all that have every one. None if no
    /// key of `labels` is indexed.
    pub fn candidates(&self, labels: &Labels) -> Option<&BTreeSet<Name>> {
        static EMPTY: BTreeSet<Name> = BTreeSet::new();
        let by_label =
            labels.iter().filter_map(|(key, value)| Some(self.0.get(key)?.get(value).unwrap_or(&EMPTY)));
        by_label.min_by_key(|names| names.len())
    }
}
