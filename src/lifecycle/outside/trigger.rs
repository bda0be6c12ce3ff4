//! Why an update is needed, and which of its fields a release has changed.

use super::{
    decision::Draft,
    differences::{Difference, Differences},
};
use crate::{
    plan::{Circumstances, Trigger, Wanted},
    text::sha256,
};

impl Draft<'_> {
    /// Why `differences` are to be removed.
    pub(super) fn trigger_of_update(&self, differences: &Differences) -> Trigger {
        let trigger = self.trigger_by_digest(differences);
        let has_new_value = differences.fields.iter().any(|one| self.is_newly_wanted(one, differences));
        if trigger != Trigger::Release || has_new_value {
            return trigger;
        }
        // Whatever else this release may want, none of it is among these fields.
        let is_rotated = |one: &Difference| {
            one.is_write_only || (one.change.sets_secret() && self.context.circumstances.inputs_changed)
        };
        if differences.fields.iter().any(is_rotated) { Trigger::Dependency } else { Trigger::Drift }
    }

    /// The trigger as far as the digest of all that is wanted can tell.
    fn trigger_by_digest(&self, differences: &Differences) -> Trigger {
        let circumstances = self.context.circumstances;
        let Some(applied) = &self.outside.applied else {
            return circumstances.trigger(Wanted::NotKnown);
        };
        if *applied != differences.wanted {
            return circumstances.trigger(Wanted::Different);
        }
        // The digest covers the generation. So that was applied, even if the attempt then failed.
        let circumstances = Circumstances { is_edited: false, ..circumstances };
        let has_secret = differences.fields.iter().any(|one| one.change.sets_secret());
        circumstances.trigger(if has_secret { Wanted::SameButForSecrets } else { Wanted::Same })
    }

    /// Whether another value may be wanted of the field than when the resource last matched. Secrets aside, since
    /// no digest covers them.
    fn is_newly_wanted(&self, field: &Difference, differences: &Differences) -> bool {
        let wants_all_the_same = self.outside.applied.as_ref() == Some(&differences.wanted);
        let digest = differences.field_digests.get(&field.top_level);
        let wants_the_same = digest.is_some_and(|digest| self.outside.applied_fields.contains(digest));
        !field.is_write_only && !wants_all_the_same && !wants_the_same
    }

    /// Where a release and something else both call for an update, the differences that are not the release's.
    /// They are sent first and alone, since the release may have to wait for days.
    pub(super) fn part_before_release(&self, differences: &Differences) -> Option<Differences> {
        if self.context.object.is_in_release || self.trigger_of_update(differences) != Trigger::Release {
            return None;
        }
        let rest = differences.fields.iter().filter(|one| !self.is_newly_wanted(one, differences));
        let fields = Vec::from_iter(rest.cloned());
        if fields.is_empty() {
            return None;
        }
        let mut changes = differences.changes.clone();
        changes.retain(|name, _| fields.iter().any(|one| one.top_level == *name));
        Some(Differences {
            fields,
            changes,
            // Another digest, so that the release's own update is not taken for a repeat of this one.
            wanted: sha256(&format!("part of {}", differences.wanted))[..16].into(),
            set_after_update: differences.set.clone(),
            is_partial: true,
            ..differences.clone()
        })
    }
}
