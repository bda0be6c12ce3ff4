//! Bugs that a fresh run has too, so that no comparison with one can show them.
//!
//! They show where fresh runs of different objects are laid side by side.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    contents::Contents,
    expected::Version,
    leaves::{Path, leaves},
    probe::Probe,
    setup::{Ids, Setup},
};
use crate::testing::{Object, Violation, rule::Rule};

/// A rule that is broken whenever this version of an object is Ready.
pub(super) struct Flaw {
    pub version: Object,
    pub violation: Violation,
}

/// The children of `first` that a second object of its kind would want too.
pub(super) fn shared_names(setup: &Setup, first: &Object, unedited: &Contents) -> Vec<Flaw> {
    let owner = first.target.to_string();
    let spec = leaves(&first.json["spec"]);
    let mut suspects = Vec::new();
    for (name, child) in unedited.children_of(&owner).filter(|(_, child)| child.is_owned) {
        // A name that comes from the spec is for people to keep apart.
        let own_name = child.target.name.as_deref().unwrap_or_default();
        if !spec.values().filter_map(Value::as_str).any(|text| !text.is_empty() && own_name.contains(text)) {
            suspects.push(name);
        }
    }
    if suspects.is_empty() {
        return Vec::new();
    }

    let renamed = first.renamed(&format!("{}-2", first.name()));
    let beside =
        setup.first_versions().map(|object| if object == first { &renamed } else { object }).cloned();
    let mut others = vec![(renamed.clone(), Vec::from_iter(beside))];
    if first.target.namespace.is_some() {
        others.push((first.twin(), setup.first_versions().map(Object::twin).collect()));
    }
    let mut flaws = Vec::new();
    for (other, objects) in others {
        let mut probe = Probe::empty(setup, Ids::Main);
        probe.apply(&objects);
        let contents = probe.contents();
        let other = other.target.to_string();
        for (name, _) in contents.children_of(&other).filter(|(name, _)| suspects.contains(name)) {
            let detail = format!("{owner} owns {name}, and {other} would want a child of that name too");
            flaws.push(Flaw {
                version: first.clone(),
                violation: Violation::new(Rule::TwoObjectsFit, detail),
            });
        }
    }
    flaws
}

/// The fields of the spec in which two versions differ.
fn changed_fields(one: &Object, other: &Object) -> BTreeSet<Path> {
    let [one, other] = [one, other].map(|version| leaves(&version.json["spec"]));
    one.keys().chain(other.keys()).filter(|path| one.get(*path) != other.get(*path)).cloned().collect()
}

/// The edits of `first` that each change one field of its spec, by that field.
fn by_field<'a>(first: &Object, edits: &[&'a Version<'a>]) -> BTreeMap<Path, Vec<&'a Version<'a>>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for edit in edits {
        if let Ok([path]) = <[Path; 1]>::try_from(Vec::from_iter(changed_fields(first, edit.object))) {
            all.entry(path).or_default().push(*edit);
        }
    }
    all
}

/// Each number in the children and the resources of `owner`, by words for where it is.
fn numbers(run: &Contents, owner: &str) -> BTreeMap<String, Value> {
    let mut all = BTreeMap::new();
    for (name, child) in run.children_of(owner) {
        all.extend(child.fields().into_iter().map(|(path, value)| (format!("{path} of {name}"), value)));
    }
    for (slot, fields) in run.resources.get(owner).into_iter().flatten() {
        let place = |path: &Path| format!("{} of its {}", path.join("."), slot.kind);
        all.extend(fields.iter().map(|(path, value)| (place(path), value.clone())));
    }
    all.retain(|_, value| value.is_number());
    all
}

/// The values of a number that are not passed on as they are, though others are. Mostly a zero is taken for unset.
pub(super) fn altered_numbers(first: &Version<'_>, edits: &[&Version<'_>]) -> Vec<Flaw> {
    let owner = first.object.target.to_string();
    let mut flaws = Vec::new();
    for (field, versions) in by_field(first.object, edits) {
        // By each place, the versions that have a number there, with the spec's number and that one.
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for version in versions.into_iter().chain([first]) {
            let Some(wanted) = leaves(&version.object.json["spec"]).remove(&field).filter(Value::is_number)
            else {
                continue;
            };
            for (place, found) in numbers(&version.fresh.main, &owner) {
                places.entry(place).or_default().push((version.object, wanted.clone(), found));
            }
        }
        for (place, seen) in places {
            let (copied, altered): (Vec<_>, Vec<_>) =
                seen.into_iter().partition(|(_, wanted, found)| wanted == found);
            // One equal pair can be chance.
            if copied.len() < 2 {
                continue;
            }
            for (version, wanted, found) in altered {
                let field = field.join(".");
                let detail = format!(
                    "{owner} is Ready with {wanted} for spec.{field}, and {place} is {found}. Other values are passed on \
                     as they are"
                );
                let violation = Violation::new(Rule::NumbersArePassedOn, detail);
                flaws.push(Flaw { version: version.clone(), violation });
            }
        }
    }
    flaws
}

/// The fields of the spec whose edits change no child, no resource and no status. `untried` are the edits that were left out.
pub(super) fn ignored_fields(
    setup: &Setup,
    first: &Version<'_>,
    edits: &[&Version<'_>],
    untried: &[Object],
) -> Vec<Flaw> {
    // An edit that was refused shows that its field is read, and one that was never run shows nothing.
    let untried = untried.iter().filter(|edit| edit.target == first.object.target);
    let unknown = BTreeSet::from_iter(untried.flat_map(|edit| changed_fields(first.object, edit)));
    let has_effect = |edit: &&Version<'_>| {
        !edit.fresh.changes_from(first.fresh).is_empty()
            || edit.fresh.main.elsewhere != first.fresh.main.elsewhere
    };
    let mut flaws = Vec::new();
    for (path, versions) in by_field(first.object, edits) {
        let field = format!("spec.{}", path.join("."));
        let is_exempt =
            setup.without_effect.iter().any(|exempt| format!("{field}.").starts_with(&format!("{exempt}.")));
        if is_exempt || unknown.contains(&path) || versions.iter().any(has_effect) {
            continue;
        }
        let detail = format!(
            "no edit of {field} in {} changes a child, a resource or a status. If that is right, say \
             `.without_effect({field:?})`",
            first.object.target
        );
        let violation = Violation::new(Rule::EachFieldHasAnEffect, detail);
        flaws.extend(
            versions.iter().map(|edit| Flaw { version: edit.object.clone(), violation: violation.clone() }),
        );
    }
    flaws
}
