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
    /// What was never tested, in words.
    pub gaps: Vec<String>,
    struck: BTreeMap<Hazard, u64>,
    ready: BTreeSet<Target>,
    unattributed: usize,
}

impl Coverage {
    /// How often each kind of fault struck, by its name in the report.
    pub fn struck(&self) -> BTreeMap<String, u64> {
        self.struck.iter().map(|(hazard, count)| (hazard.to_string(), *count)).collect()
    }

    pub(super) fn add<'a>(&mut self, ledger: &Ledger, ready: impl Iterator<Item = &'a Target>) {
        let (attempts, writes) = (
            ledger.attempts.values().flatten(),
            ledger.calls.iter().filter(|call| call.access == Access::Write),
        );
        self.schedules += 1;
        self.attempts += attempts.clone().filter(|one| one.spec.is_some()).count();
        self.cleanups += attempts.filter(|one| one.spec.is_none()).count();
        self.calls += ledger.calls.len();
        self.writes += writes.clone().count();
        self.unattributed += writes.filter(|call| call.by.is_none()).count();
        ledger
            .struck
            .iter()
            .for_each(|(hazard, count)| *self.struck.entry(hazard.clone()).or_default() += count);
        self.ready.extend(ready.cloned());
    }

    pub(super) fn find_gaps(&mut self, setup: &Setup, reference: &Reference) {
        let mut wanted = vec![Hazard::LostDisk, Hazard::FailedWrite, Hazard::LostWriteReply, Hazard::Crash];
        let mut gap = |is_there: bool, text: String| self.gaps.extend(is_there.then_some(text));
        gap(
            reference.managed.is_empty(),
            "the scenario has no object of a kind that the operator manages".into(),
        );
        gap(self.cleanups == 0, "cleanup never ran".into());
        gap(self.calls == 0, "no call reached a fake cloud, so none of its faults struck".into());
        gap(
            self.calls > 0 && !reference.uses_cloud,
            "the fake is not built on `Cloud`, so none of its rules were checked".into(),
        );
        gap(
            self.unattributed > 0,
            format!("{} writes came from no known attempt, so no rule judged them", self.unattributed),
        );
        for object in &reference.managed {
            gap(!self.ready.contains(&object.target), format!("{} never ended Ready", object.target));
        }
        wanted.extend(
            [Hazard::FailedCall, Hazard::LostReply, Hazard::HungCall].into_iter().filter(|_| self.calls > 0),
        );
        let of_cloud = [
            (Hazard::Drift, CloudRule::DriftIsMended),
            (Hazard::Vanishing, CloudRule::DriftIsMended),
            (Hazard::Namesake, CloudRule::NothingForeignIsTouched),
            (Hazard::Restore, CloudRule::RestoreFindsItsOwn),
        ];
        let applies = |(_, rule): &(Hazard, CloudRule)| reference.uses_cloud && !setup.waived.contains(rule);
        wanted.extend(of_cloud.into_iter().filter(applies).map(|(hazard, _)| hazard));
        wanted.extend(setup.own_steps.iter().map(|(name, _)| Hazard::Own(name.clone())));
        wanted.extend(setup.blocks.iter().map(|block| Hazard::Block(block.word.clone())));
        for hazard in wanted {
            let advice = match hazard == Hazard::Drift && reference.drifts.is_empty() {
                true => ": add a second version of an object, which differs in each field that can change",
                false => "",
            };
            gap(!self.struck.contains_key(&hazard), format!("no {hazard} ever struck{advice}"));
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { schedules, aimed: (aimed, possible), attempts, cleanups, calls, writes, .. } = self;
        writeln!(f, "{schedules} schedules passed, {aimed} of them aimed, of {possible} that could be")?;
        writeln!(
            f,
            "  ran: {attempts} attempts, {cleanups} cleanups, {calls} calls, {writes} writes to the model cloud"
        )?;
        let struck: Vec<_> = self.struck.iter().map(|(hazard, count)| format!("{hazard} {count}")).collect();
        write!(f, "  struck: {}", if struck.is_empty() { "nothing".into() } else { struck.join(", ") })?;
        self.gaps.iter().try_for_each(|gap| write!(f, "\n  not covered: {gap}"))
    }
}
