//! What a passing run has shown, and what it has not.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::{reference::Reference, setup::Setup};
use crate::{
    lifecycle::Target,
    testing::{
        CloudRule,
        hazard::Hazard,
        ledger::{Access, Ledger},
        rule::Rule,
    },
};

/// What the schedules of a passing [`Scenario`](super::Scenario) covered. It prints as a report.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Coverage {
    /// How many schedules were run.
    pub schedules: usize,
    /// How many of them were aimed, and how many could have been.
    pub aimed: (usize, usize),
    /// How often `reconcile` ran.
    pub attempts: usize,
    /// How often `cleanup` ran.
    pub cleanups: usize,
    /// How many calls reached the fake cloud.
    pub calls: usize,
    /// How many of them are known to be writes.
    pub writes: usize,
    /// How often a child was created, changed or deleted.
    pub child_writes: usize,
    /// How many edits were made from the schemas.
    pub edits: usize,
    /// Each edit from a schema that the operator refuses, and that so is in no schedule, with why.
    pub left_out_edits: Vec<String>,
    /// The names of the rules that were not checked.
    pub waived: Vec<String>,
    /// What was never tested, in words.
    pub gaps: Vec<String>,
    /// In how many schedules the author's rules were given up, or would have been.
    pub(super) without_own_rules: usize,
    struck: BTreeMap<Hazard, u64>,
    /// The objects that were Ready at the end of any schedule.
    ready: BTreeSet<Target>,
    /// How many writes came from no known attempt.
    unattributed: usize,
}

impl Coverage {
    /// How often each kind of fault struck, by its name in the report.
    pub fn struck(&self) -> BTreeMap<String, u64> {
        self.struck.iter().map(|(hazard, count)| (hazard.to_string(), *count)).collect()
    }

    /// Counts a schedule that has converged.
    pub(super) fn add<'a>(&mut self, ledger: &Ledger, ready: impl Iterator<Item = &'a Target>) {
        self.schedules += 1;
        for attempt in ledger.attempts.values().flatten() {
            if attempt.is_cleanup() {
                self.cleanups += 1;
            } else {
                self.attempts += 1;
            }
        }
        self.calls += ledger.calls.iter().filter(|call| call.access.is_to_cloud()).count();
        for write in ledger.calls.iter().filter(|call| call.access == Access::Write) {
            self.writes += 1;
            self.unattributed += usize::from(write.by.is_none());
        }
        for (hazard, count) in &ledger.struck {
            *self.struck.entry(hazard.clone()).or_default() += count;
        }
        self.ready.extend(ready.cloned());
    }

    /// Fills in the rest, once every schedule has passed.
    pub(super) fn finish(&mut self, setup: &Setup, reference: &Reference) {
        self.edits = reference.schema_edits.len();
        self.left_out_edits.clone_from(&reference.left_out_edits);
        self.waived = setup.waived.iter().map(ToString::to_string).collect();
        if setup.always.is_empty() && setup.eventually.is_empty() {
            self.without_own_rules = 0;
        }
        self.find_gaps(setup, reference);
    }

    fn find_gaps(&mut self, setup: &Setup, reference: &Reference) {
        if reference.managed.is_empty() {
            self.gaps.push("the scenario has no object of a kind that the operator manages".into());
        }
        // Such an operator needs neither a cleanup nor a cloud.
        let makes_only_children = reference.has_children && self.calls == 0;
        if self.cleanups == 0 && !makes_only_children {
            self.gaps.push("cleanup never ran".into());
        }
        if self.calls == 0 && !makes_only_children {
            self.gaps.push("no call reached a fake cloud, so none of its faults struck".into());
        } else if self.calls > 0 && !reference.uses_cloud {
            self.gaps.push("the fake is not built on `Cloud`, so none of its rules were checked".into());
        }
        if self.unattributed > 0 {
            self.gaps.push(format!(
                "{} writes came from no known attempt, so no rule judged them",
                self.unattributed
            ));
        }
        for object in reference.managed.iter().filter(|object| !self.ready.contains(&object.target)) {
            self.gaps.push(format!("{} never ended Ready", object.target));
        }
        for hazard in self.expected_hazards(setup, reference) {
            if self.struck.contains_key(&hazard) {
                continue;
            }
            let advice = match hazard == Hazard::Drift && reference.cloud.drifts.is_empty() {
                true => ": add a second version of an object, which differs in each field that can change",
                false => "",
            };
            self.gaps.push(format!("no {hazard} ever struck{advice}"));
        }
    }

    /// The hazards that a thorough run of this scenario would meet.
    fn expected_hazards(&self, setup: &Setup, reference: &Reference) -> Vec<Hazard> {
        let mut hazards = vec![Hazard::LostDisk, Hazard::FailedWrite, Hazard::LostWriteReply, Hazard::Crash];
        // With no calls at all, one gap says so already.
        if self.calls > 0 {
            hazards.extend([Hazard::FailedCall, Hazard::LostReply, Hazard::HungCall]);
        }
        let of_cloud = [
            (Hazard::Drift, CloudRule::DriftIsMended),
            (Hazard::Vanishing, CloudRule::DriftIsMended),
            (Hazard::Namesake, CloudRule::NothingForeignIsTouched),
            (Hazard::Restore, CloudRule::RestoreFindsItsOwn),
        ];
        hazards.extend(
            of_cloud
                .into_iter()
                .filter(|(_, rule)| reference.checks_in_cloud(*rule))
                .map(|(hazard, _)| hazard),
        );
        let where_possible = [
            (Hazard::EtcdRestore, reference.checks(Rule::ClusterMayGoBackwards)),
            (Hazard::Accident, reference.checks(CloudRule::AccidentsTakeNoData)),
            (
                Hazard::ChildDrift,
                reference.checks(CloudRule::DriftIsMended) && !reference.child_drifts.is_empty(),
            ),
            (Hazard::Rotation, !reference.rotations.steps.is_empty()),
            (Hazard::Upgrade, setup.upgrade.is_some()),
        ];
        hazards.extend(
            where_possible.into_iter().filter(|(_, is_possible)| *is_possible).map(|(hazard, _)| hazard),
        );
        hazards.extend(setup.own_steps.iter().map(|(name, _)| Hazard::Own(name.clone())));
        hazards.extend(setup.blocks.iter().map(|block| Hazard::Block(block.reason.clone())));
        hazards
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { schedules, aimed: (aimed, possible), attempts, cleanups, calls, writes, .. } = self;
        writeln!(f, "{schedules} schedules passed, {aimed} of them aimed, of {possible} that could be")?;
        writeln!(
            f,
            "  ran: {attempts} attempts, {cleanups} cleanups, {calls} calls, {writes} writes to the model cloud, \
             {} writes of children, {} edits from the schema",
            self.child_writes, self.edits
        )?;
        let struck: Vec<_> = self.struck.iter().map(|(hazard, count)| format!("{hazard} {count}")).collect();
        write!(f, "  struck: {}", if struck.is_empty() { "nothing".into() } else { struck.join(", ") })?;
        if !self.waived.is_empty() {
            write!(f, "\n  waived: {}", self.waived.join(", "))?;
        }
        if self.without_own_rules > 0 {
            let count = self.without_own_rules;
            write!(
                f,
                "\n  your own rules ended early in {count} schedules, at a step that can leave an orphan"
            )?;
        }
        self.left_out_edits.iter().try_for_each(|edit| write!(f, "\n  edit left out: {edit}"))?;
        self.gaps.iter().try_for_each(|gap| write!(f, "\n  not covered: {gap}"))
    }
}
