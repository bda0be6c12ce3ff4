//! Objects by label, so that a `list` of a few among many costs only those few.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;

use crate::{
    author::{Name, Packed},
    engine::model::reading::Labels,
};

/// By key and value, for the keys that a selector has named.
#[derive(Default)]
pub(super) struct LabelIndex(BTreeMap<String, BTreeMap<String, BTreeSet<Name>>>);

impl LabelIndex {
    pub fn cover<'a>(&mut self, labels: &Labels, all: impl Iterator<Item = (&'a Name, &'a Packed)>) {
        if labels.keys().any(|key| !self.0.contains_key(key)) {
            labels.keys().for_each(|key| _ = self.0.entry(key.clone()).or_default());
            all.for_each(|(name, object)| self.insert(name, object.head().labels()));
        }
    }

    pub fn insert(&mut self, name: &Name, labels: &Labels) {
        for (key, values) in &mut self.0 {
            labels.get(key).map(|value| values.entry(value.clone()).or_default().insert(name.clone()));
        }
    }

    pub fn remove(&mut self, name: &Name, object: &Packed) {
        let labels = (!self.0.is_empty()).then(|| object.head().metadata.labels).flatten();
        for (key, value) in labels.unwrap_or_default() {
            if let Some(values) = self.0.get_mut(&key)
                && values.get_mut(&value).is_some_and(|names| names.remove(name) && names.is_empty())
            {
                values.remove(&value);
            }
        }
    }

    /// The names with the rarest of `labels`, unless none of those is covered.
    pub fn fewest(&self, labels: &Labels) -> Option<&BTreeSet<Name>> {
        static NONE: BTreeSet<Name> = BTreeSet::new();
        let each =
            labels.iter().filter_map(|(key, value)| Some(self.0.get(key)?.get(value).unwrap_or(&NONE)));
        each.min_by_key(|names| names.len())
    }
}
