//! The rule that a rotation is applied.
//!
//! The kit cannot tell where a password goes, or in what form. So it learns which fields change when a Secret does,
//! and later holds those to a fresh run of the final Secrets.

use std::collections::BTreeSet;

use super::{
    contents::Contents,
    expected::{Field, Version},
    fresh::Fresh,
    probe::Probe,
    setup::{Ids, Setup},
};
use crate::testing::{
    Step, Violation,
    objects::{FieldPath, FieldSet},
    rule::Rule,
};

#[derive(Default)]
pub(super) struct Rotations {
    /// Steps that each rotate one Secret, to values that the operator can work with.
    pub steps: Vec<Step>,
    /// The fields of resources that follow a Secret, each with its object's name.
    in_cloud: BTreeSet<(String, Field)>,
    /// The fields of children that do, each with its child's name.
    in_children: BTreeSet<(String, FieldPath)>,
}

impl Rotations {
    pub fn learn(setup: &Setup, unedited: &Fresh, edits: &[Version<'_>]) -> Self {
        let mut rotations = Self::default();
        let made = &unedited.main;
        let peoples = made.existing.iter().filter(|name| !made.children.contains_key(*name));
        for secret in peoples.filter(|name| name.starts_with("Secret ")) {
            let step = Step::Rotate(secret.clone());
            let mut probe = Probe::empty(setup, Ids::Main);
            setup.first_versions().for_each(|first| probe.sim.apply(first));
            probe.sim.step(step.clone());
            probe.apply([]);
            let rotated = probe.contents();
            // With a made-up password, the operator may no longer be able to sign in.
            if rotated.ready == made.ready {
                rotations.steps.push(step);
                rotations.learn_from(unedited, &rotated);
            }
        }
        for edit in edits.iter().filter(|edit| edit.object.target.is_secret()) {
            rotations.learn_from(unedited, &edit.fresh.main);
        }
        rotations
    }

    /// Learns from a run that differs from `unedited` in one Secret.
    fn learn_from(&mut self, unedited: &Fresh, rotated: &Contents) {
        for (name, before) in &unedited.main.resources {
            let (Some(control), Some(after)) =
                (unedited.control.resources.get(name), rotated.resources.get(name))
            else {
                continue;
            };
            let follows = |field: &Field| {
                field.value_in(before) == field.value_in(control)
                    && field.value_in(before) != field.value_in(after)
            };
            self.in_cloud.extend(Field::all_of(before).filter(follows).map(|field| (name.clone(), field)));
        }
        for (name, child) in &rotated.children {
            let after: FieldSet = child.fields();
            let changed = unedited
                .stable_fields(name)
                .into_iter()
                .filter(|(path, value)| after.get(path) != Some(value));
            self.in_children.extend(changed.map(|(path, _)| (name.clone(), path)));
        }
    }

    pub fn reach_the_cloud(&self) -> bool {
        !self.in_cloud.is_empty()
    }

    /// Whether this field of this child follows a Secret.
    pub fn reach(&self, child: &str, field: &FieldPath) -> bool {
        self.in_children.contains(&(child.into(), field.clone()))
    }

    /// Checks the resources of the Ready objects. The rules for children do the rest.
    pub fn check(&self, found: &Contents, fresh: &Fresh) -> Result<(), Violation> {
        for (name, field) in &self.in_cloud {
            let [found, main, control] = [found, &fresh.main, &fresh.control]
                .map(|contents| contents.resources.get(name).and_then(|resources| field.value_in(resources)));
            // The final spec may no longer name the Secret, or may have the password generated.
            let is_known = found.is_some() && main.is_some() && main == control;
            if is_known && found != main {
                let Field { slot, path } = field;
                let detail = format!(
                    "{name} is Ready, and the {} of its {} is from before the Secret changed",
                    path.join("."),
                    slot.kind
                );
                return Err(Violation::new(Rule::RotationIsApplied, detail));
            }
        }
        Ok(())
    }
}
