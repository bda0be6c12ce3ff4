//! What the operator does when nothing goes wrong, learnt by running it before any schedule.

use std::{collections::BTreeSet, time::Duration};

use super::{
    edits::SchemaEdits,
    expected::{CloudReference, Version},
    flaws::{Flaw, altered_numbers, ignored_fields, shared_names},
    fresh::{Fresh, FreshRuns},
    probe::Probe,
    rotations::Rotations,
    setup::{Ids, Setup},
    tampering::tampering_steps,
};
use crate::testing::{
    Object, Step,
    cloud::CloudState,
    objects::is_workload,
    rule::{CloudRule, Rule},
};

/// The most edits from one object's schema that get a fault at each call, as the author's own edits do.
const MAX_FAULTED_EDITS: usize = 5;

#[derive(Default)]
pub(super) struct Reference {
    /// The first version of each object that the operator manages.
    pub managed: Vec<Object>,
    /// Whether the fake is built on the model cloud.
    pub uses_cloud: bool,
    /// Whether the operator calls no other fake, whose contents the kit could not inspect.
    sees_every_effect: bool,
    /// Whether every kind is on the managed layer, and so passes the gate with all that it does.
    pub is_all_gated: bool,
    /// Whether any version has children.
    pub has_children: bool,
    /// Whether any version has a Secret, given or made.
    pub has_secrets: bool,
    waived: BTreeSet<Rule>,
    /// Long enough for any one change to be carried out.
    pub pause: Duration,
    /// The edits that faults are aimed at: the author's, and a few from the schema.
    pub faulted_edits: Vec<Object>,
    /// Every edit from the schema that the operator takes.
    pub schema_edits: Vec<Object>,
    /// Each that it does not, with why.
    pub left_out_edits: Vec<String>,
    /// For each managed object that has one, an edit that rolls a workload out.
    pub rollouts: Vec<Object>,
    /// Steps that each delete or change one child.
    pub child_drifts: Vec<Step>,
    /// Whether the first versions have a workload that keeps pods running.
    pub has_pods: bool,
    pub flaws: Vec<Flaw>,
    pub cloud: CloudReference,
    pub rotations: Rotations,
    pub fresh_runs: FreshRuns,
}

/// Whether a workload of `edited` has another spec than in `unedited`.
fn changes_a_workload(unedited: &Fresh, edited: &Fresh) -> bool {
    let mut workloads = unedited.main.children.iter().filter(|(_, child)| is_workload(&child.target));
    workloads.any(|(name, old)| {
        edited.stable_child(name).is_some_and(|new| new.manifest["spec"] != old.manifest["spec"])
    })
}

impl Reference {
    pub fn learn(setup: &Setup) -> Self {
        let (mut reference, unedited) = Self::of_first_versions(setup);
        let authors =
            Vec::from_iter(setup.edits().map(|edit| (edit.clone(), Fresh::of_versions(setup, Some(edit)))));
        let SchemaEdits { kept, left_out, untried } =
            SchemaEdits::learn(setup, &reference.managed, &unedited.main);
        let mut edits = Vec::new();
        for (list, is_from_schema) in [(&authors, false), (&kept, true)] {
            edits.extend(list.iter().map(|(object, fresh)| Version { object, fresh, is_from_schema }));
        }

        let runs = Vec::from_iter(edits.iter().map(|edit| &edit.fresh.main).chain([&unedited.main]));
        reference.has_children = runs.iter().any(|run| !run.children.is_empty());
        reference.has_pods = unedited.main.children.values().any(|child| child.runs_pods);
        reference.has_secrets =
            runs.iter().flat_map(|run| &run.existing).any(|name| name.starts_with("Secret "));
        reference.faulted_edits = setup.edits().cloned().collect();
        reference.schema_edits = kept.iter().map(|(edit, _)| edit.clone()).collect();
        reference.left_out_edits = left_out;
        reference.child_drifts = tampering_steps(&unedited, &edits);
        reference.rotations = Rotations::learn(setup, &unedited, &edits);
        for first in reference.managed.clone() {
            let own = Vec::from_iter(edits.iter().filter(|edit| edit.object.target == first.target));
            reference.choose_faulted_edits(&unedited, &own);
            let rollout = own.iter().find(|edit| changes_a_workload(&unedited, edit.fresh));
            reference.rollouts.extend(rollout.map(|edit| edit.object.clone()));
            let first = Version { object: &first, fresh: &unedited, is_from_schema: false };
            reference.flaws.extend(shared_names(setup, first.object, &unedited.main));
            reference.flaws.extend(altered_numbers(&first, &own));
            if reference.sees_every_effect {
                reference.flaws.extend(ignored_fields(setup, &first, &own, &untried));
            }
            if reference.uses_cloud {
                reference.cloud.learn(setup, &first, &edits);
            }
        }
        reference
    }

    /// What one run of the first versions shows, and their fresh run.
    fn of_first_versions(setup: &Setup) -> (Self, Fresh) {
        let probe = Probe::new(setup, Ids::Main, None);
        let sim = &probe.sim;
        let targets = Vec::from_iter(sim.managed().into_iter().map(|(target, _)| target));
        let mut kinds = sim.leader.iter().flat_map(|leader| &leader.config.kinds);
        let uses_client = sim.world().ledger.lock().calls.iter().any(|call| !call.access.is_to_cloud());
        let calls_a_fake = sim.world().ledger.lock().calls.iter().any(|call| call.access.is_to_cloud());
        let uses_cloud = CloudState::with(sim.world(), |state| state.is_used);
        let reference = Self {
            managed: setup
                .first_versions()
                .filter(|first| targets.contains(&first.target))
                .cloned()
                .collect(),
            uses_cloud,
            sees_every_effect: uses_cloud || !calls_a_fake,
            is_all_gated: kinds.all(|kind| kind.options.has_outside_resource) && !uses_client,
            waived: setup.waived.clone(),
            pause: probe.pause(),
            ..Self::default()
        };
        let main = probe.contents();
        drop(probe);
        (reference, Fresh { main, control: Probe::new(setup, Ids::Control, None).contents() })
    }

    /// Chooses among the edits from one object's schema. `edits` are all of that object's, the author's first.
    fn choose_faulted_edits(&mut self, unedited: &Fresh, edits: &[&Version<'_>]) {
        // Two edits that touch the same parts in the same way most likely make the same calls.
        let mut seen = BTreeSet::new();
        let is_new = |edit: &&&Version<'_>| seen.insert(edit.fresh.changes_from(unedited));
        let chosen = edits.iter().filter(is_new).filter(|edit| edit.is_from_schema).take(MAX_FAULTED_EDITS);
        self.faulted_edits.extend(chosen.map(|edit| edit.object.clone()));
    }

    /// Whether this rule is checked, and so the steps that test it are wanted.
    pub fn checks(&self, rule: impl Into<Rule>) -> bool {
        !self.waived.contains(&rule.into())
    }

    /// [`checks`](Self::checks), for a rule that only the model cloud can judge.
    pub fn checks_in_cloud(&self, rule: CloudRule) -> bool {
        self.uses_cloud && self.checks(rule)
    }
}
