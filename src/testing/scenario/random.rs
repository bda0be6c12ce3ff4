//! Random schedules. Every other one leaves out about half of the kinds of step, since a run with
//! every fault in it seldom gets far with any.
//!
//! A saved regression is only a seed and a number. To change a weight, or the order of any choices or draws, gives it
//! another schedule.

use std::{
    mem::{Discriminant, discriminant},
    ops::RangeInclusive,
};

use proptest::{
    prelude::*,
    sample::select,
    strategy::{Union, ValueTree},
    test_runner::{Config, RngSeed, TestRunner},
};

use super::{reference::Reference, setup::Setup};
use crate::testing::{CloudRule, Fault, Step, strategies};

/// What the author has asked of random schedules.
#[derive(Clone, Copy)]
pub(super) struct Random {
    /// The length of the longest.
    pub steps: usize,
    pub cluster_faults: bool,
    pub backups: bool,
}

/// A step without its arguments. Each sort of cloud fault is a kind of its own.
#[derive(PartialEq)]
struct StepKind {
    step: Discriminant<Step>,
    fault: Option<Discriminant<Fault>>,
}

impl StepKind {
    fn of(step: &Step) -> Self {
        // The strategies wrap every fault in `After`.
        let fault = match step {
            Step::Fault(Fault::After(_, fault)) => Some(discriminant(&**fault)),
            _ => None,
        };
        Self { step: discriminant(step), fault }
    }
}

/// Which kinds of step one schedule uses. A coin is tossed for each kind when it first comes.
struct KindChoice {
    coin: fastrand::Rng,
    is_used: Vec<(StepKind, bool)>,
}

impl KindChoice {
    fn uses(&mut self, step: &Step) -> bool {
        // Without these, nothing would happen.
        if matches!(step, Step::Apply(_) | Step::Advance(_)) {
            return true;
        }
        let kind = StepKind::of(step);
        if let Some((_, is_used)) = self.is_used.iter().find(|(known, _)| *known == kind) {
            return *is_used;
        }
        let is_used = self.coin.bool();
        self.is_used.push((kind, is_used));
        is_used
    }
}

fn draw(seed: u64, step: BoxedStrategy<Step>, length: RangeInclusive<usize>) -> Vec<Step> {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    let tree = proptest::collection::vec(step, length).new_tree(&mut runner);
    tree.map(|tree| tree.current()).unwrap_or_default()
}

/// The steps that only this scenario has, in groups that are each as likely.
fn scenario_steps(setup: &Setup, reference: &Reference) -> Vec<Vec<Step>> {
    let restores = reference
        .managed
        .iter()
        .flat_map(|object| [Step::Recreate, Step::Move, Step::Confirm].map(|step| step(object.clone())));
    let of_cloud = [
        (CloudRule::DriftIsMended, reference.drifts.clone()),
        (CloudRule::DriftIsMended, reference.outside_deletions.clone()),
        (CloudRule::NothingForeignIsTouched, reference.namesakes.clone()),
        (CloudRule::RestoreFindsItsOwn, restores.collect()),
    ];
    let of_cloud = of_cloud.into_iter().filter(|(rule, _)| reference.checks(*rule)).map(|(_, steps)| steps);
    let own = setup.own_steps.iter().map(|(name, _)| vec![Step::Own(name.clone())]);
    of_cloud.chain(own).filter(|steps| !steps.is_empty()).collect()
}

impl Random {
    fn step(self, setup: &Setup, reference: &Reference) -> BoxedStrategy<Step> {
        let mut step = strategies::step(&setup.objects);
        if self.cluster_faults {
            step = prop_oneof![4 => step, 1 => strategies::cluster_fault(&setup.objects)].boxed();
        }
        if self.backups {
            step = prop_oneof![5 => step, 1 => strategies::backup(&setup.objects)].boxed();
        }
        let groups = scenario_steps(setup, reference);
        if groups.is_empty() {
            return step;
        }
        let mut choices = vec![(20, step)];
        choices.extend(groups.into_iter().map(|steps| (1, select(steps).boxed())));
        Union::new_weighted(choices).boxed()
    }

    /// Makes a schedule. The same seed and number give the same one.
    pub fn schedule(self, setup: &Setup, reference: &Reference, seed: u64, number: u32) -> Vec<Step> {
        // The number is spread over all the bits, so that neighbouring seeds do not share their schedules.
        let seed = seed ^ u64::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let step = self.step(setup, reference);
        if number.is_multiple_of(2) {
            return draw(seed, step, 0..=self.steps);
        }
        let at_call_or_write = prop_oneof![
            3 => (1..5_u32).prop_map(Step::AdvanceCalls),
            1 => (1..5_u32).prop_map(Step::AdvanceWrites),
            1 => (0..4_u32).prop_map(Step::LoseWriteReply),
        ];
        let step = prop_oneof![7 => step, 1 => at_call_or_write].boxed();
        // More are drawn than are needed, since some kinds are left out.
        let drawn = draw(seed, step, self.steps..=self.steps.saturating_mul(2));
        let mut kinds = KindChoice { coin: fastrand::Rng::with_seed(seed), is_used: Vec::new() };
        let creates = setup.first_versions().cloned().map(Step::Apply);
        creates.chain(drawn.into_iter().filter(|step| kinds.uses(step))).take(self.steps).collect()
    }
}
