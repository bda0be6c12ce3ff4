//! What the operator makes when nothing goes wrong, learnt by running it.
//!
//! The kit knows nothing of what a field means. It makes each version of each object in an empty
//! cloud, twice, with other UIDs and ids. A field that differs between the twins marks whose
//! resource it is. One that differs between versions follows the spec. One that an edit changes in
//! place can drift.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::setup::Setup;
use crate::{
    lifecycle::{
        State as Stage, Target,
        time::{HOUR, MINUTE},
    },
    testing::{
        Object, Simulator, Step,
        checks::unsettled,
        cloud::{BUSY, State},
        recorder::spec_of,
    },
};

/// The seed and the first id of each twin.
const TWINS: [(u64, usize); 2] = [(u64::MAX, 0), (u64::MAX - 1, 1000)];
const OTHER_NAME: &str = "someone-else";

pub(super) type Path = Vec<String>;
/// A list counts as one value.
pub(super) type Leaves = BTreeMap<Path, Value>;
/// A resource's kind, and its place among its object's of that kind.
type Slot = (String, usize);
/// What each Ready object has.
type Snapshot = BTreeMap<Target, BTreeMap<Slot, Leaves>>;

/// What one version of an object must have.
struct Expected {
    version: Object,
    /// By kind, the fields that follow the spec.
    resources: Vec<(String, Leaves)>,
}

#[derive(Default)]
pub(super) struct Reference {
    /// The first version of each object that the operator manages.
    pub managed: Vec<Object>,
    pub uses_cloud: bool,
    /// Long enough for any one change to be carried out.
    pub pause: Duration,
    pub drifts: Vec<Step>,
    pub vanishings: Vec<Step>,
    pub namesakes: Vec<Step>,
    expected: Vec<Expected>,
}

pub(super) fn leaves(value: &Value) -> Leaves {
    match value {
        Value::Null => Leaves::new(),
        Value::Object(fields) => {
            let below =
                fields.iter().flat_map(|(key, value)| leaves(value).into_iter().map(move |leaf| (key, leaf)));
            below.map(|(key, (path, leaf))| ([vec![key.clone()], path].concat(), leaf)).collect()
        }
        Value::Array(items) => {
            let mut items = items.clone();
            items.sort_by_cached_key(Value::to_string);
            [(Path::new(), items.into())].into()
        }
        leaf => [(Path::new(), leaf.clone())].into(),
    }
}

fn tree(leaves: Leaves) -> Value {
    leaves.into_iter().fold(json!({}), |mut all, (path, leaf)| {
        json_patch::merge(&mut all, &path.into_iter().rfold(leaf, |inner, key| json!({key: inner})));
        all
    })
}

fn spec(version: &Object) -> Value {
    serde_json::from_value(version.json.clone()).map(|object| spec_of(&object)).unwrap_or_default()
}

/// `name` where it stands as a word, as in a tag of `namespace/name`.
fn disown(value: &mut Value, name: &str) {
    match value {
        Value::String(text) => {
            let word = crate::text::pattern(&format!(r"\b{}\b", regex::escape(name)));
            *text = word.replace_all(text, OTHER_NAME).into();
        }
        Value::Array(items) => items.iter_mut().for_each(|item| disown(item, name)),
        Value::Object(fields) => fields.values_mut().for_each(|field| disown(field, name)),
        _ => {}
    }
}

/// One run with no fault.
struct Probe(Simulator);

impl Probe {
    /// Of every object's first version, but for `instead`.
    fn new(setup: &Setup, (seed, first_id): (u64, usize), instead: Option<&Object>) -> Self {
        let mut probe = Self(setup.start(seed, first_id));
        probe.apply(
            setup.firsts().map(|first| instead.filter(|other| other.target == first.target).unwrap_or(first)),
        );
        probe
    }

    fn apply<'a>(&mut self, objects: impl IntoIterator<Item = &'a Object>) {
        objects.into_iter().for_each(|object| self.0.apply(object));
        self.0.advance(self.pause());
        self.0.advance_until(HOUR, |sim| unsettled(sim).is_none());
    }

    fn pause(&self) -> Duration {
        State::of(self.0.world(), |state| state.model.slowness()).saturating_mul(6).saturating_add(5 * MINUTE)
    }

    fn snapshot(&self) -> Snapshot {
        let (sim, mut all) = (&self.0, Snapshot::new());
        for (target, uid) in
            sim.managed().into_iter().filter_map(|(target, object)| Some((target, object.uid()?)))
        {
            if sim.stores.0.lifecycle(&uid).is_some_and(|life| life.state == Stage::Ready) {
                let own = all.entry(target).or_default();
                State::of(sim.world(), |state| {
                    for (entry, value) in state.own(&uid, sim.now()) {
                        let place = own.keys().filter(|(kind, _)| *kind == entry.kind).count();
                        let mut fields = leaves(value);
                        fields.retain(|path, _| *path != [BUSY]);
                        own.insert((entry.kind.clone(), place), fields);
                    }
                });
            }
        }
        all
    }
}

/// One version of one object, made twice.
struct Made<'a> {
    version: &'a Object,
    twins: [&'a BTreeMap<Slot, Leaves>; 2],
}

impl Made<'_> {
    fn get(&self, twin: usize, (slot, path): &(Slot, Path)) -> Option<&Value> {
        self.twins[twin].get(slot)?.get(path)
    }

    fn is_stable(&self, field: &(Slot, Path)) -> bool {
        self.get(0, field) == self.get(1, field)
    }

    /// Another cluster's resource of the same name, and one that was made by hand.
    fn namesakes(&self) -> Vec<Step> {
        let mut all = Vec::new();
        for ((slot, fields), keeps_marks) in self.twins[1].iter().flat_map(|one| [(one, true), (one, false)])
        {
            let mut fields = fields.clone();
            fields.retain(|path, _| {
                self.is_stable(&(slot.clone(), path.clone())) || (keeps_marks && *path != ["id"])
            });
            for (path, leaf) in &mut fields {
                if !matches!(&path[..], [key] if key == "id" || key.to_lowercase().ends_with("name")) {
                    disown(leaf, self.version.name());
                }
            }
            all.push((slot.0.clone(), tree(fields)));
        }
        all.dedup();
        all.into_iter().map(|(kind, fields)| Step::Plant(kind, fields)).collect()
    }
}

fn fields_of(resources: &BTreeMap<Slot, Leaves>) -> impl Iterator<Item = (Slot, Path)> {
    resources.iter().flat_map(|(slot, fields)| fields.keys().map(|path| (slot.clone(), path.clone())))
}

impl Reference {
    pub fn learn(setup: &Setup) -> Self {
        let probe = Probe::new(setup, TWINS[0], None);
        let targets: Vec<_> = probe.0.managed().into_iter().map(|(target, _)| target).collect();
        let mut reference = Self {
            managed: setup.firsts().filter(|first| targets.contains(&first.target)).cloned().collect(),
            uses_cloud: State::of(probe.0.world(), |state| state.is_used),
            pause: probe.pause(),
            ..Self::default()
        };
        if !reference.uses_cloud {
            return reference;
        }
        let base = [probe.snapshot(), Probe::new(setup, TWINS[1], None).snapshot()];
        let twins = |edit| TWINS.map(|twin| Probe::new(setup, twin, Some(edit)).snapshot());
        let edited: Vec<_> = setup.edits().map(|edit| (edit, twins(edit))).collect();
        for first in reference.managed.clone() {
            let (own, others): (Vec<_>, Vec<_>) =
                edited.iter().partition(|(edit, _)| edit.target == first.target);
            let runs = [(&first, &base)].into_iter().chain(own.into_iter().map(|(edit, runs)| (*edit, runs)));
            let made = runs.filter_map(|(version, [one, other])| {
                Some(Made { version, twins: [one.get(&first.target)?, other.get(&first.target)?] })
            });
            let others = others.into_iter().filter_map(|(_, [run, _])| run.get(&first.target));
            reference.study(setup, &made.collect::<Vec<_>>(), &others.collect::<Vec<_>>());
        }
        reference
    }

    /// `others` is what the first version has where another object is edited.
    fn study(&mut self, setup: &Setup, made: &[Made<'_>], others: &[&BTreeMap<Slot, Leaves>]) {
        let Some(first) = made.first() else { return };
        let follows_spec = |field: &(Slot, Path)| {
            let elsewhere = |other: &&BTreeMap<Slot, Leaves>| other.get(&field.0)?.get(&field.1).cloned();
            made.iter().all(|one| {
                one.is_stable(field) && one.version.json["metadata"] == first.version.json["metadata"]
            }) && made.iter().any(|one| one.get(0, field) != first.get(0, field))
                && others.iter().all(|other| elsewhere(other).as_ref() == first.get(0, field))
        };
        let followed: BTreeSet<_> =
            made.iter().flat_map(|one| fields_of(one.twins[0])).filter(follows_spec).collect();
        let mut drifts = Vec::new();
        for to in made {
            let mut wanted = followed.clone();
            for from in made.iter().filter(|from| from.version != to.version && !followed.is_empty()) {
                let mut probe = Probe::new(setup, TWINS[0], Some(from.version));
                probe.apply([to.version]);
                let Some(after) = probe.snapshot().remove(&to.version.target) else { continue };
                let given = leaves(&spec(to.version));
                let leaves_out = !setup.clears_unset
                    && leaves(&spec(from.version)).keys().any(|path| !given.contains_key(path));
                for field @ (slot, path) in
                    followed.iter().filter(|field| from.get(0, field) != to.get(0, field))
                {
                    let (now, id) =
                        (|path| after.get(slot)?.get(path), (slot.clone(), vec!["id".to_owned()]));
                    if now(path) != to.get(0, field) && leaves_out {
                        // What a spec leaves out may stay as it is.
                        wanted.remove(field);
                    } else if now(path) == to.get(0, field) && now(&id.1) == from.get(0, &id) {
                        let old = from.get(0, field).or(to.get(0, field)).cloned().unwrap_or_default();
                        drifts.push((slot.0.clone(), tree([(path.clone(), old)].into())));
                    }
                }
            }
            let resource = |(slot, fields): (&Slot, &Leaves)| {
                let mut fields = fields.clone();
                fields.retain(|path, _| wanted.contains(&(slot.clone(), path.clone())));
                for (_, path) in wanted.iter().filter(|(own, _)| own == slot && setup.clears_unset) {
                    fields.entry(path.clone()).or_default();
                }
                (slot.0.clone(), fields)
            };
            let resources = to.twins[0].iter().map(resource).collect();
            self.expected.push(Expected { version: to.version.clone(), resources });
        }
        drifts.sort_by_cached_key(|(kind, patch)| (kind.clone(), patch.to_string()));
        drifts.dedup();
        let tamper = |(kind, patch)| Step::Tamper(first.version.clone(), kind, patch);
        let kinds = first.twins[0]
            .keys()
            .filter(|(_, place)| *place == 0)
            .map(|(kind, _)| (kind.clone(), Value::Null));
        self.vanishings.extend(kinds.map(tamper));
        self.drifts.extend(drifts.into_iter().map(tamper));
        self.namesakes.extend(first.namesakes());
    }

    /// By kind, the resources that this object must have if it is Ready.
    pub fn expects(&self, target: &Target, object: &DynamicObject) -> &[(String, Leaves)] {
        let is_its = |one: &&Expected| one.version.target == *target && spec(&one.version) == spec_of(object);
        self.expected.iter().find(is_its).map_or(&[], |one| &one.resources)
    }
}
