//! The result of comparing a resource with its spec.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::set_fields::SetFields;
use crate::plan::FieldChange;

/// What a comparison has found.
#[derive(Clone, Debug, Default)]
pub(crate) struct Differences {
    /// Each field that is not as it is wanted.
    pub fields: Vec<Difference>,
    /// The wanted value of each top-level field that differs, for the update. It is never stored.
    pub changes: Map<String, Value>,
    /// A digest of the generation and of all that is wanted, but for secrets.
    pub wanted: String,
    /// A digest of each top-level field that is wanted, by its name. These leave secrets out too.
    pub field_digests: BTreeMap<String, String>,
    /// Each field that has left the spec with no word on what that means, and the value that it keeps.
    pub removed: Vec<FieldChange>,
    /// The fields that the layer has set, as this comparison shows them.
    pub set: SetFields,
    /// The same once the update has landed.
    pub set_after_update: SetFields,
    /// The same without those that have left the spec.
    pub set_after_leaving: SetFields,
    /// What a release changes has been left out.
    pub is_partial: bool,
}

/// One field that is not as it is wanted.
#[derive(Clone, Debug)]
pub(crate) struct Difference {
    pub change: FieldChange,
    /// The field cannot change once the resource exists.
    pub is_fixed: bool,
    /// The key in [`Differences::changes`] that sends it.
    pub top_level: String,
    /// No comparison has found it: its Secret has a value that has not been sent.
    pub is_write_only: bool,
}

impl Differences {
    /// The fields that differ, as in `mtu is 1300, not 1400`.
    pub(super) fn in_words(&self) -> String {
        in_words(self.fields.iter())
    }

    /// The same of the fields that cannot change, if any of those differs.
    pub(super) fn fixed_in_words(&self) -> Option<String> {
        let words = in_words(self.fields.iter().filter(|one| one.is_fixed));
        if words.is_empty() { None } else { Some(words) }
    }
}

fn in_words<'a>(differences: impl Iterator<Item = &'a Difference>) -> String {
    let one = |Difference { change, .. }: &Difference| {
        format!("{} is {}, not {}", change.path, change.old_text(), change.new_text())
    };
    Vec::from_iter(differences.map(one)).join("; ")
}
