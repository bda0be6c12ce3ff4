//! What the operator makes when nothing goes wrong, learnt by running it.
//!
//! The kit knows nothing of what a field means. It makes each version of each object in an empty cloud, twice: in a
//! main run, and in a control run with other UIDs and ids. A field that differs between the two marks whose resource
//! it is. One that differs between versions follows the spec. One that an edit changes in place can drift.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use kube::api::DynamicObject;
use serde_json::Value;

use super::{
    leaves::{Leaves, Path, leaves, tree},
    probe::{Ids, Probe, Resources, Slot},
    setup::Setup,
};
use crate::{
    lifecycle::Target,
    testing::{CloudRule, Object, Step, cloud::CloudState, objects::spec_of},
};

/// What a namesake has in the place of the object's name.
const OTHER_NAME: &str = "someone-else";

#[derive(Default)]
pub(super) struct Reference {
    /// The first version of each object that the operator manages.
    pub managed: Vec<Object>,
    /// Whether the fake is built on the model cloud.
    pub uses_cloud: bool,
    waived: BTreeSet<CloudRule>,
    /// Long enough for any one change to be carried out.
    pub pause: Duration,
    /// Steps that each change one field which the operator can put right in place.
    pub drifts: Vec<Step>,
    /// Steps that each delete an object's resources of one kind.
    pub outside_deletions: Vec<Step>,
    /// Steps that each make someone else's resource, which looks like an object's own.
    pub namesakes: Vec<Step>,
    expected: Vec<Expected>,
}

/// What one version of an object must have.
struct Expected {
    version: Object,
    /// The kind of each resource, and its fields that follow the spec.
    resources: Vec<(String, Leaves)>,
}

/// One field of one of an object's resources.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Field {
    slot: Slot,
    path: Path,
}

impl Field {
    fn value_in<'a>(&self, resources: &'a Resources) -> Option<&'a Value> {
        resources.get(&self.slot)?.get(&self.path)
    }
}

/// What every Ready object had, in the main and the control run of one set of versions.
struct Runs {
    main: BTreeMap<Target, Resources>,
    control: BTreeMap<Target, Resources>,
}

impl Runs {
    fn with_edit(setup: &Setup, edit: &Object) -> Self {
        let main = Probe::new(setup, Ids::MAIN, Some(edit)).resources();
        let control = Probe::new(setup, Ids::CONTROL, Some(edit)).resources();
        Self { main, control }
    }

    /// What was made for this version, if it became Ready in both runs.
    fn made_for<'a>(&'a self, version: &'a Object) -> Option<Made<'a>> {
        Some(Made {
            version,
            main: self.main.get(&version.target)?,
            control: self.control.get(&version.target)?,
        })
    }
}

/// The resources that were made for one version of one object.
struct Made<'a> {
    version: &'a Object,
    main: &'a Resources,
    control: &'a Resources,
}

impl Made<'_> {
    fn value(&self, field: &Field) -> Option<&Value> {
        field.value_in(self.main)
    }

    fn fields(&self) -> impl Iterator<Item = Field> {
        self.main.iter().flat_map(|(slot, fields)| {
            fields.keys().map(|path| Field { slot: slot.clone(), path: path.clone() })
        })
    }

    /// Whether the field is the same whatever the UIDs and ids are.
    fn is_stable(&self, field: &Field) -> bool {
        field.value_in(self.main) == field.value_in(self.control)
    }

    /// For each resource, steps that make another cluster's of the same name, and one that was made by hand.
    fn namesakes(&self) -> Vec<Step> {
        let mut all = Vec::new();
        for (slot, fields) in self.control {
            let is_stable = |path: &Path| self.is_stable(&Field { slot: slot.clone(), path: path.clone() });
            // Another cluster's has that cluster's marks of ownership. An id that the cloud chose is left to it.
            let mut of_other_cluster = fields.clone();
            of_other_cluster.retain(|path, _| is_stable(path) || *path != ["id"]);
            let mut by_hand = fields.clone();
            by_hand.retain(|path, _| is_stable(path));
            for namesake in [of_other_cluster, by_hand] {
                all.push((slot.kind.clone(), as_someone_elses(namesake, self.version.name())));
            }
        }
        // The two are the same for a resource with no marks.
        all.dedup();
        all.into_iter().map(|(kind, fields)| Step::Plant(kind, fields)).collect()
    }

    /// What this version must have, where `wanted` are the fields to check.
    fn expected(&self, setup: &Setup, wanted: &BTreeSet<Field>) -> Expected {
        let mut resources = Vec::new();
        for slot in self.main.keys() {
            let mut fields = Leaves::new();
            for field in wanted.iter().filter(|field| field.slot == *slot) {
                if let Some(value) = self.value(field) {
                    fields.insert(field.path.clone(), value.clone());
                } else if setup.clears_unset {
                    // Null says that the field must be absent.
                    fields.insert(field.path.clone(), Value::Null);
                }
            }
            resources.push((slot.kind.clone(), fields));
        }
        Expected { version: self.version.clone(), resources }
    }
}

fn spec(version: &Object) -> Value {
    serde_json::from_value(version.json.clone()).map(|object| spec_of(&object)).unwrap_or_default()
}

/// A resource with these fields, which keeps its own name but otherwise does not mention the object `name`.
fn as_someone_elses(mut fields: Leaves, name: &str) -> Value {
    for (path, leaf) in &mut fields {
        let is_own_name = matches!(&path[..], [key] if key == "id" || key.to_lowercase().ends_with("name"));
        if !is_own_name {
            replace_name(leaf, name);
        }
    }
    tree(fields)
}

/// Replaces `name` wherever it stands as a word, as in a tag of `namespace/name`.
fn replace_name(value: &mut Value, name: &str) {
    match value {
        Value::String(text) => {
            let word = crate::text::pattern(&format!(r"\b{}\b", regex::escape(name)));
            *text = word.replace_all(text, OTHER_NAME).into();
        }
        Value::Array(items) => items.iter_mut().for_each(|item| replace_name(item, name)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace_name(field, name)),
        _ => {}
    }
}

/// The fields that depend on an object's spec, and on nothing else.
///
/// `beside_other_edits` is what the first version has in each run where another object is edited.
fn fields_that_follow_spec(versions: &[Made<'_>], beside_other_edits: &[&Resources]) -> BTreeSet<Field> {
    let Some(first) = versions.first() else { return BTreeSet::new() };
    // A field that differs might then follow a label or an annotation.
    if versions.iter().any(|one| one.version.json["metadata"] != first.version.json["metadata"]) {
        return BTreeSet::new();
    }
    let follows_spec = |field: &Field| {
        let is_stable = versions.iter().all(|one| one.is_stable(field));
        let differs_by_version = versions.iter().any(|one| one.value(field) != first.value(field));
        let ignores_other_objects =
            beside_other_edits.iter().all(|other| field.value_in(other) == first.value(field));
        is_stable && differs_by_version && ignores_other_objects
    };
    versions.iter().flat_map(Made::fields).filter(follows_spec).collect()
}

/// What an edit from one version to another has shown.
#[derive(Default)]
struct EditFindings {
    /// The fields that kept their old value, and may, since the new spec leaves something out.
    may_stay: BTreeSet<Field>,
    /// A resource's kind and a patch to it, for each field that the edit changed in place.
    drifts: Vec<(String, Value)>,
}

/// Makes `from`, edits it into `to`, and sees what becomes of the fields that follow the spec.
fn try_edit(setup: &Setup, from: &Made<'_>, to: &Made<'_>, following: &BTreeSet<Field>) -> EditFindings {
    let mut findings = EditFindings::default();
    let mut probe = Probe::new(setup, Ids::MAIN, Some(from.version));
    probe.apply([to.version]);
    let Some(edited) = probe.resources().remove(&to.version.target) else { return findings };

    let new_spec = leaves(&spec(to.version));
    let unsets_a_field = leaves(&spec(from.version)).keys().any(|path| !new_spec.contains_key(path));
    for field in following.iter().filter(|field| from.value(field) != to.value(field)) {
        let is_applied = field.value_in(&edited) == to.value(field);
        if !is_applied {
            if unsets_a_field && !setup.clears_unset {
                findings.may_stay.insert(field.clone());
            }
            continue;
        }
        // If the edit has replaced the resource, the field may be one that cannot change.
        let id = Field { slot: field.slot.clone(), path: vec!["id".into()] };
        if id.value_in(&edited) == from.value(&id) {
            // A value that one version gives is wrong for the other.
            let value = from.value(field).or(to.value(field)).cloned().unwrap_or_default();
            findings.drifts.push((field.slot.kind.clone(), tree([(field.path.clone(), value)].into())));
        }
    }
    findings
}

impl Reference {
    pub fn learn(setup: &Setup) -> Self {
        let probe = Probe::new(setup, Ids::MAIN, None);
        let targets: Vec<_> = probe.sim.managed().into_iter().map(|(target, _)| target).collect();
        let mut reference = Self {
            managed: setup
                .first_versions()
                .filter(|first| targets.contains(&first.target))
                .cloned()
                .collect(),
            uses_cloud: CloudState::with(probe.sim.world(), |state| state.is_used),
            waived: setup.waived.clone(),
            pause: probe.pause(),
            ..Self::default()
        };
        if !reference.uses_cloud {
            return reference;
        }
        let unedited =
            Runs { main: probe.resources(), control: Probe::new(setup, Ids::CONTROL, None).resources() };
        let edited: Vec<_> = setup.edits().map(|edit| (edit, Runs::with_edit(setup, edit))).collect();
        for first in reference.managed.clone() {
            let mut versions = Vec::from_iter(unedited.made_for(&first));
            let mut beside_other_edits = Vec::new();
            for (edit, runs) in &edited {
                if edit.target == first.target {
                    versions.extend(runs.made_for(edit));
                } else {
                    beside_other_edits.extend(runs.main.get(&first.target));
                }
            }
            let following = fields_that_follow_spec(&versions, &beside_other_edits);
            reference.learn_object(setup, &versions, &following);
        }
        reference
    }

    /// Learns from the versions of one object, whose fields that follow the spec are `following`.
    fn learn_object(&mut self, setup: &Setup, versions: &[Made<'_>], following: &BTreeSet<Field>) {
        let Some(first) = versions.first() else { return };
        let mut drifts = Vec::new();
        for to in versions {
            let mut wanted = following.clone();
            // With no such field, an edit has nothing to show.
            if !following.is_empty() {
                for from in versions.iter().filter(|from| from.version != to.version) {
                    let findings = try_edit(setup, from, to, following);
                    wanted.retain(|field| !findings.may_stay.contains(field));
                    drifts.extend(findings.drifts);
                }
            }
            self.expected.push(to.expected(setup, &wanted));
        }
        drifts.sort_by_cached_key(|(kind, patch)| (kind.clone(), patch.to_string()));
        drifts.dedup();

        let tamper = |kind, patch| Step::Tamper(first.version.clone(), kind, patch);
        self.drifts.extend(drifts.into_iter().map(|(kind, patch)| tamper(kind, patch)));
        // One step deletes all of a kind, so only the first of each kind needs one.
        for slot in first.main.keys().filter(|slot| slot.place == 0) {
            self.outside_deletions.push(tamper(slot.kind.clone(), Value::Null));
        }
        self.namesakes.extend(first.namesakes());
    }

    /// Whether this rule of the model cloud applies, and so the steps that test it are wanted.
    pub fn checks(&self, rule: CloudRule) -> bool {
        self.uses_cloud && !self.waived.contains(&rule)
    }

    /// The resources that this object must have if it is Ready, each with its kind.
    pub fn expects(&self, target: &Target, object: &DynamicObject) -> &[(String, Leaves)] {
        let is_its = |one: &&Expected| one.version.target == *target && spec(&one.version) == spec_of(object);
        self.expected.iter().find(is_its).map_or(&[], |one| &one.resources)
    }
}
