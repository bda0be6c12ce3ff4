//! What each version of an object must have in the model cloud, and how that can be disturbed.
//!
//! The kit knows nothing of what a field means. It compares the fresh runs of an object's versions. A field that
//! differs between the main and the control run marks whose resource it is. One that differs between versions follows
//! the spec. One that an edit changes in place can drift.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{
    contents::{Resources, Slot},
    fresh::Fresh,
    leaves::{Leaves, Path, leaves, tree},
    probe::Probe,
    scalars::successor,
    setup::{Ids, Setup},
};
use crate::{
    lifecycle::Target,
    testing::{Object, Step, objects::spec_of},
};

/// What a namesake has in the place of the object's name.
const OTHER_NAME: &str = "someone-else";

/// What has been learnt of the model cloud.
#[derive(Default)]
pub(super) struct CloudReference {
    /// Steps that each change one field which the operator can put right in place. Each has the version of the
    /// object for which the new value is wrong.
    pub drifts: Vec<Step>,
    /// Steps that each delete an object's resources of one kind.
    pub outside_deletions: Vec<Step>,
    /// Steps that each make someone else's resource, which looks like an object's own.
    pub namesakes: Vec<Step>,
    expected: Vec<Expected>,
}

/// What one version of an object must have.
pub(super) struct Expected {
    version: Object,
    /// The kind of each resource, and its fields that follow the spec.
    pub resources: Vec<(String, Leaves)>,
    /// How many resources it has of each kind of which another version has more or fewer.
    pub counts: BTreeMap<String, usize>,
    /// The values that were seen to stay from a version which sets what this one leaves out.
    pub uncleared: Vec<(Field, Value)>,
}

/// A version of an object with its fresh run.
pub(super) struct Version<'a> {
    pub object: &'a Object,
    pub fresh: &'a Fresh,
    /// It is an edit from the schema, and not the author's.
    pub is_from_schema: bool,
}

/// One field of one of an object's resources.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Field {
    pub slot: Slot,
    pub path: Path,
}

impl Field {
    pub fn all_of(resources: &Resources) -> impl Iterator<Item = Self> {
        resources.iter().flat_map(|(slot, fields)| {
            fields.keys().map(|path| Self { slot: slot.clone(), path: path.clone() })
        })
    }

    pub fn value_in<'a>(&self, resources: &'a Resources) -> Option<&'a Value> {
        resources.get(&self.slot)?.get(&self.path)
    }
}

/// The resources that were made for one version of one object.
struct Made<'a> {
    version: &'a Object,
    is_from_schema: bool,
    main: &'a Resources,
    control: &'a Resources,
}

impl<'a> Made<'a> {
    /// None unless the version became Ready in both runs.
    fn of(version: &Version<'a>) -> Option<Self> {
        let name = version.object.target.to_string();
        Some(Self {
            version: version.object,
            is_from_schema: version.is_from_schema,
            main: version.fresh.main.resources.get(&name)?,
            control: version.fresh.control.resources.get(&name)?,
        })
    }

    fn value(&self, field: &Field) -> Option<&Value> {
        field.value_in(self.main)
    }

    fn count(&self, kind: &str) -> usize {
        self.main.keys().filter(|slot| slot.kind == kind).count()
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

    /// The kind of each resource, with the values that it must have of the `wanted` fields.
    fn resources(&self, setup: &Setup, wanted: &BTreeSet<Field>) -> Vec<(String, Leaves)> {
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
        resources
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
    versions.iter().flat_map(|one| Field::all_of(one.main)).filter(follows_spec).collect()
}

/// What edits to one version have shown.
#[derive(Default)]
struct EditFindings {
    /// The fields that did not become as in a fresh run, and may not, since the new spec leaves something out.
    may_stay: BTreeSet<Field>,
    /// Those of them that kept their old value, with that value.
    uncleared: Vec<(Field, Value)>,
    /// The fields that were changed in place.
    updated: BTreeSet<Field>,
}

impl EditFindings {
    /// Makes `from`, edits it into `to`, and sees what becomes of the fields that follow the spec.
    fn try_edit(&mut self, setup: &Setup, from: &Made<'_>, to: &Made<'_>, following: &BTreeSet<Field>) {
        let differing = Vec::from_iter(following.iter().filter(|field| from.value(field) != to.value(field)));
        if differing.is_empty() {
            return;
        }
        let mut probe = Probe::new(setup, Ids::Main, Some(from.version));
        probe.apply([to.version]);
        let Some(edited) = probe.contents().resources.remove(&to.version.target.to_string()) else { return };

        let new_spec = leaves(&spec(to.version));
        let unsets_a_field = leaves(&spec(from.version)).keys().any(|path| !new_spec.contains_key(path));
        for field in differing {
            let value = field.value_in(&edited);
            if value == to.value(field) {
                // If the edit has replaced the resource, the field may be one that cannot change.
                let id = Field { slot: field.slot.clone(), path: vec!["id".into()] };
                if id.value_in(&edited) == from.value(&id) {
                    self.updated.insert(field.clone());
                }
            } else if unsets_a_field && !setup.clears_unset {
                self.may_stay.insert(field.clone());
                let kept = value.filter(|_| value == from.value(field));
                self.uncleared.extend(kept.map(|kept| (field.clone(), kept.clone())));
            }
        }
    }
}

/// The step that gives this field a wrong value, under the first version that has a right one.
fn drift_of(field: &Field, versions: &[Made<'_>]) -> Option<Step> {
    let (under, right) = versions.iter().find_map(|one| Some((one.version, one.value(field)?)))?;
    let of_another_version = versions.iter().filter_map(|one| one.value(field)).find(|other| *other != right);
    let wrong = match (of_another_version, right) {
        (Some(other), _) => other.clone(),
        (None, Value::Bool(flag)) => json!(!flag),
        (None, Value::Number(number)) => json!(number.as_i64()?.checked_add(1)?),
        (None, Value::String(text)) => json!(successor(text)),
        (None, _) => return None,
    };
    Some(Step::Tamper(under.clone(), field.slot.kind.clone(), tree([(field.path.clone(), wrong)].into())))
}

impl CloudReference {
    /// Learns about the object whose first version is `first`. `edits` are those of every object.
    pub fn learn(&mut self, setup: &Setup, first: &Version<'_>, edits: &[Version<'_>]) {
        let target = &first.object.target;
        let (own, others): (Vec<_>, Vec<_>) = edits.iter().partition(|edit| edit.object.target == *target);
        let versions = Vec::from_iter([first].into_iter().chain(own).filter_map(Made::of));
        let beside_other_edits = Vec::from_iter(
            others.iter().filter_map(|edit| edit.fresh.main.resources.get(&target.to_string())),
        );
        let following = fields_that_follow_spec(&versions, &beside_other_edits);
        let Some(first) = versions.first() else { return };

        let findings = Vec::from_iter(versions.iter().map(|to| {
            let mut findings = EditFindings::default();
            // There are too many edits from the schema to try each after each.
            let is_tried = |from: &&Made<'_>| {
                let has_first = from.version == first.version || to.version == first.version;
                has_first || !(from.is_from_schema || to.is_from_schema)
            };
            for from in versions.iter().filter(is_tried) {
                findings.try_edit(setup, from, to, &following);
            }
            findings
        }));
        let kinds =
            BTreeSet::from_iter(versions.iter().flat_map(|one| one.main.keys()).map(|slot| &slot.kind));
        let count_follows_spec = |kind: &&String| {
            let is_as_first = |other: &&Resources| {
                other.keys().filter(|slot| slot.kind == **kind).count() == first.count(kind)
            };
            versions.iter().any(|one| one.count(kind) != first.count(kind))
                && beside_other_edits.iter().all(is_as_first)
        };
        let counted = Vec::from_iter(kinds.into_iter().filter(count_follows_spec));
        for (to, own) in versions.iter().zip(&findings) {
            let mut wanted = following.clone();
            // What can stay on the way back to the first version can stay on the way to any that is like it there.
            wanted.retain(|field| {
                let stays_as_in_first =
                    to.value(field) == first.value(field) && findings[0].may_stay.contains(field);
                !stays_as_in_first && !own.may_stay.contains(field)
            });
            self.expected.push(Expected {
                version: to.version.clone(),
                resources: to.resources(setup, &wanted),
                counts: counted.iter().map(|kind| ((*kind).clone(), to.count(kind))).collect(),
                uncleared: own.uncleared.clone(),
            });
        }

        let updated = BTreeSet::from_iter(findings.iter().flat_map(|one| &one.updated));
        self.drifts.extend(updated.into_iter().filter_map(|field| drift_of(field, &versions)));
        // One step deletes all of a kind, so only the first of each kind needs one.
        for slot in first.main.keys().filter(|slot| slot.place == 0) {
            self.outside_deletions.push(Step::Tamper(first.version.clone(), slot.kind.clone(), Value::Null));
        }
        self.namesakes.extend(first.namesakes());
    }

    /// What this object must have if it is Ready. None if its spec is that of no version.
    pub fn expects(&self, target: &Target, object: &DynamicObject) -> Option<&Expected> {
        self.expected
            .iter()
            .find(|one| one.version.target == *target && spec(&one.version) == spec_of(object))
    }
}
