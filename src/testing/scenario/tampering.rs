//! What someone may do to children behind the operator's back.

use super::{expected::Version, fresh::Fresh};
use crate::{
    status::patch::{fields, merge_patch},
    testing::Step,
};

/// Steps that delete each child, and that give each the values which another version would.
pub(super) fn tampering_steps(unedited: &Fresh, edits: &[Version<'_>]) -> Vec<Step> {
    let mut steps = Vec::new();
    for (name, child) in &unedited.main.children {
        // A Secret may have the only copy of a value, and a Job that has run need not run again.
        let is_replaceable = !child.target.is_secret() && child.target.plural != "jobs";
        if !is_replaceable || unedited.stable_child(name).is_none() {
            continue;
        }
        steps.push(Step::DeleteChild(name.clone()));
        let stable = unedited.stable_fields(name);
        // Only a value that the operator sets is the operator's to put back.
        let changes_a_value = |edit: &&Version<'_>| {
            let other = edit.fresh.stable_fields(name);
            other.keys().eq(stable.keys()) && other != stable
        };
        if let Some(other) = edits.iter().find(changes_a_value).and_then(|edit| edit.fresh.stable_child(name))
        {
            let mut patch = merge_patch(&fields(&child.manifest), fields(&other.manifest));
            // An annotation may be the operator's note of what it has applied, which nobody else would edit.
            patch.remove("metadata");
            steps.extend((!patch.is_empty()).then(|| Step::EditChild(name.clone(), patch.into())));
        }
    }
    steps
}
