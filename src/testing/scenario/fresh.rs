//! What the operator makes of some specs in an empty cluster and cloud, when nothing goes wrong.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    contents::{Child, Contents, manifest_of},
    probe::Probe,
    setup::{Ids, Setup},
};
use crate::{
    annotations::ORPHANS,
    lifecycle::Target,
    testing::{Object, Simulator, objects::FieldSet},
};

/// Two runs of the same specs. What differs between them follows no spec, such as a UID or a generated password.
#[derive(Default)]
pub(super) struct Fresh {
    pub main: Contents,
    pub control: Contents,
}

/// The manifest of each object that people have applied.
#[derive(Clone)]
pub(super) struct Inputs(BTreeMap<Target, Value>);

/// The fresh runs so far, by their inputs. Most schedules end with one of a few sets of specs.
#[derive(Default)]
pub(super) struct FreshRuns(RefCell<BTreeMap<String, Rc<Fresh>>>);

impl Fresh {
    /// Runs the first version of every object, or `instead` in the place of its object's.
    pub fn of_versions(setup: &Setup, instead: Option<&Object>) -> Self {
        let [main, control] = [Ids::Main, Ids::Control].map(|ids| Probe::new(setup, ids, instead).contents());
        Self { main, control }
    }

    /// The child of this name, if every run makes one.
    pub fn stable_child(&self, name: &str) -> Option<&Child> {
        self.main.children.get(name).filter(|_| self.control.children.contains_key(name))
    }

    /// The fields of the child of this name that are the same in every run.
    pub fn stable_fields(&self, name: &str) -> FieldSet {
        let fields = |contents: &Contents| contents.children.get(name).map(Child::fields).unwrap_or_default();
        let control = fields(&self.control);
        let mut stable = fields(&self.main);
        stable.retain(|path, value| control.get(path) == Some(value));
        stable
    }

    /// The children and the resources that an edit from `earlier` to this run would write, and how.
    pub fn changes_from(&self, earlier: &Self) -> BTreeSet<String> {
        let [old, new] = [earlier, self].map(Self::parts);
        let mut changes = BTreeSet::new();
        for name in old.keys().chain(new.keys()) {
            let verb = match (old.get(name), new.get(name)) {
                (None, _) => "create",
                (_, None) => "delete",
                (old, new) if old != new => "update",
                _ => continue,
            };
            changes.insert(format!("{verb} {name}"));
        }
        changes
    }

    /// Each child and each resource by a name, with its content as text.
    fn parts(&self) -> BTreeMap<String, String> {
        let mut parts = BTreeMap::new();
        for name in self.main.children.keys().filter(|name| self.stable_child(name).is_some()) {
            parts.insert(name.clone(), format!("{:?}", self.stable_fields(name)));
        }
        for (owner, resources) in &self.main.resources {
            for (slot, fields) in resources {
                parts.insert(format!("{} {} of {owner}", slot.kind, slot.place), format!("{fields:?}"));
            }
        }
        parts
    }
}

impl Inputs {
    /// None while one of them is being deleted, since no fresh run could be brought into that state.
    pub fn of(sim: &Simulator) -> Option<Self> {
        let managed = Vec::from_iter(sim.managed().into_iter().map(|(target, _)| target));
        let objects = sim.objects.lock();
        let mut all = BTreeMap::new();
        for (target, object) in objects.all() {
            let is_orphan_record = object.labels().contains_key(ORPHANS);
            if objects.journal.creator_of(object).is_some() || is_orphan_record {
                continue;
            }
            if object.metadata.deletion_timestamp.is_some() {
                return None;
            }
            let mut manifest = manifest_of(object);
            // The status of someone else's object says whether it is Ready.
            let status = if managed.contains(&target) { &Value::Null } else { &object.data["status"] };
            let rest = json!({
                "apiVersion": target.api_version, "kind": target.kind, "metadata": {"name": target.name}, "status": status,
            });
            json_patch::merge(&mut manifest, &rest);
            all.insert(target, manifest);
        }
        Some(Self(all))
    }
}

impl FreshRuns {
    /// The fresh run of `inputs`. `given` are those that the scenario's `given` had made, which it will make anew.
    pub fn of(&self, setup: &Setup, inputs: &Inputs, given: &Inputs) -> Rc<Fresh> {
        let changed = inputs.0.iter().filter(|(target, manifest)| given.0.get(target) != Some(manifest));
        let applied = Vec::from_iter(
            changed.map(|(target, json)| Object { target: target.clone(), json: json.clone() }),
        );
        let deleted = Vec::from_iter(given.0.keys().filter(|target| !inputs.0.contains_key(target)));

        let manifests = applied.iter().map(|object| format!("{} {}\n", object.target, object.json));
        let key = manifests.chain(deleted.iter().map(|target| format!("no {target}\n"))).collect();
        let run = |ids| {
            let mut probe = Probe::empty(setup, ids);
            for target in &deleted {
                probe.sim.delete(Object::reference_to((*target).clone()));
            }
            probe.apply(&applied);
            probe.contents()
        };
        let run_both = || Rc::new(Fresh { main: run(Ids::Main), control: run(Ids::Control) });
        self.0.borrow_mut().entry(key).or_insert_with(run_both).clone()
    }
}
