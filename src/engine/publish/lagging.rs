//! When an object keeps a checkpoint that lags behind its log. So a failover writes no status, and neither does
//! a wake that finds nothing to do.
//!
//! A checkpoint is for whoever takes over without the log. One that lags in the version of an input costs them
//! one check. The danger is an input that goes back to that version, such as a label that is set and removed:
//! they would see no change, and not undo what was done for the version between.
//!
//! A managed kind is safe from that, since what it does shows in `lastChange`, and so is published. So is an object with
//! some input that can never go back. For any other, the changed versions are published once as `UNKNOWN_VERSION`,
//! which no input ever matches.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    author::Options,
    engine::model::{
        change::{Resource, Uid},
        reading::UNAVAILABLE,
        version::version_of,
    },
    lifecycle::{Edge, Inputs, Lifecycle, Target},
    status::{
        patch::fields,
        published::Published,
        stored::{self, UNKNOWN_VERSION},
    },
};

#[derive(Default)]
pub(super) struct Lagging {
    /// For each reader, an object that has been given a new generation since the reader's status was last written.
    edited_inputs: BTreeMap<Uid, Target>,
}

impl Lagging {
    /// Notes that `input`, which `reader` reads by name, has a new generation.
    pub fn note_edited_input(&mut self, reader: Uid, input: Target) {
        self.edited_inputs.entry(reader).or_insert(input);
    }

    /// Notes that the reader's checkpoint is being replaced, that the edit may have been undone, or that the reader has gone.
    pub fn forget(&mut self, reader: &Uid) {
        self.edited_inputs.remove(reader);
    }

    /// The checkpoint to write in the place of `json`, or none if that can stay. `fresh` is the log's own, and
    /// nothing else in the status needs a write.
    pub fn replacement(
        &self,
        resource: &Resource,
        options: &Options,
        json: &Value,
        mut fresh: Published,
    ) -> Option<Published> {
        // A second operator goes by the counts and times.
        if resource.has_other_writer {
            return Some(fresh);
        }
        let Some(current) = stored::read(json).filter(|current| only_lags(current, json, &fresh)) else {
            return Some(fresh);
        };
        let life = &resource.life;
        let published = &current.lifecycle.inputs;
        let has_same_inputs = *published == life.inputs && !life.is_running();
        let needs_no_version = !life.is_at_rest() || has_same_inputs || options.has_outside_resource;
        if needs_no_version || self.leads_to_check(resource, published) {
            return None;
        }
        for (version, old) in fresh.lifecycle.inputs.versions_mut().zip(published.versions()) {
            if *version != old {
                *version = UNKNOWN_VERSION;
            }
        }
        Some(fresh)
    }

    /// Whether some `published` version can never be the present one again. The resource has the same edges.
    fn leads_to_check(&self, resource: &Resource, published: &Inputs) -> bool {
        let edited = self.edited_inputs.get(&resource.uid);
        // A generation only rises, and so does the `resourceVersion` by which a Secret or a ConfigMap goes.
        let is_outdated = |(old, own): (&Edge, &Edge)| {
            let is_by_resource_version = old.target.is_secret() || old.target.kind == "ConfigMap";
            let only_rises = is_by_resource_version || edited == Some(&old.target);
            found_one_object(old) && old.version != own.version && only_rises
        };
        published.versions().any(|version| version == UNKNOWN_VERSION)
            || published.edges.iter().zip(&resource.life.inputs.edges).any(is_outdated)
    }
}

/// Whether `edge` is a read by name that found its object. One that was missing can go missing again.
fn found_one_object(edge: &Edge) -> bool {
    let version_of_none = version_of::<&[u8]>([]);
    edge.target.name.is_some() && edge.version != version_of_none && edge.version != UNAVAILABLE
}

/// Whether `fresh` says the same as `current`, but for what is allowed to lag. `json` is `current` as it is stored.
fn only_lags(current: &Published, json: &Value, fresh: &Published) -> bool {
    let life = &fresh.lifecycle;
    let old = &current.lifecycle;
    let is_own = current.store == fresh.store && old.sequence <= life.sequence;
    // After a take-over, any status that the author has set since must show by this store's checkpoint.
    let is_taken_over = life.restored_from.as_deref() == Some(&current.origin()) && life.status_sequence == 0;
    let mut lagging = fresh.clone();
    lagging.lifecycle.sequence = old.sequence;
    if is_taken_over {
        lagging.store.clone_from(&current.store);
        lagging.lifecycle.status_sequence = old.status_sequence;
        lagging.lifecycle.restored_from.clone_from(&old.restored_from);
    } else if !is_own || !life.is_at_rest() {
        return false;
    }
    if life.is_at_rest() {
        undo_checks(&mut lagging.lifecycle, old);
    }
    // As JSON, so that a checkpoint of an earlier format is written anew.
    stored::write(&lagging) == stored::shortest(fields(json))
}

/// Sets all that a check with no finding changes in a Ready `life` back to what `old` has.
fn undo_checks(life: &mut Lifecycle, old: &Lifecycle) {
    life.updated_at = old.updated_at;
    life.attempts = old.attempts;
    life.inputs_changed = old.inputs_changed;
    // These are cleared and not copied, so that a checkpoint which shows a check as due or running is replaced.
    life.running = None;
    if life.recheck_ms.is_none() {
        life.next_attempt_at = None;
    }
    for (version, old) in life.inputs.versions_mut().zip(old.inputs.versions()) {
        *version = old;
    }
}
