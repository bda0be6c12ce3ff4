//! Random schedules. Every other one leaves out about half of the kinds of step, since a run with
//! every fault in it seldom gets far with any.

use std::mem::discriminant;

use proptest::{
    prelude::*,
    sample::select,
    strategy::{Union, ValueTree},
    test_runner::{Config, RngSeed, TestRunner},
};

use super::{reference::Reference, setup::Setup};
use crate::testing::{CloudRule, Fault, Step, strategies};

#[derive(Clone, Copy)]
pub(super) struct Random {
    pub steps: usize,
    pub cluster_faults: bool,
    pub backups: bool,
}

/// What tells two steps of one kind from two of different kinds.
fn kind_of(step: &Step) -> impl PartialEq + use<> {
    let fault = match step {
        Step::Fault(Fault::After(_, fault)) => Some(discriminant(&**fault)),
        _ => None,
    };
    (discriminant(step), fault)
}

impl Random {
    fn step(self, setup: &Setup, reference: &Reference) -> BoxedStrategy<Step> {
        let (step, fault) = (strategies::step(&setup.objects), strategies::cluster_fault(&setup.objects));
        let step = if self.cluster_faults { prop_oneof![4 => step, 1 => fault].boxed() } else { step };
        let backup = strategies::backup(&setup.objects);
        let step = if self.backups { prop_oneof![5 => step, 1 => backup].boxed() } else { step };
        let restores = reference.managed.iter().cloned();
        let restores = restores
            .flat_map(|one| [Step::Recreate, Step::Move, Step::Confirm].map(|step| step(one.clone())));
        let of_cloud = [
            (CloudRule::DriftIsMended, reference.drifts.clone()),
            (CloudRule::DriftIsMended, reference.vanishings.clone()),
            (CloudRule::NothingForeignIsTouched, reference.namesakes.clone()),
            (CloudRule::RestoreFindsItsOwn, restores.collect()),
        ];
        let of_cloud =
            of_cloud.into_iter().filter(|(rule, _)| reference.uses_cloud && !setup.waived.contains(rule));
        let own = setup.own_steps.iter().map(|(name, _)| vec![Step::Own(name.clone())]);
        let more = of_cloud.map(|(_, steps)| steps).chain(own).filter(|steps| !steps.is_empty());
        let more: Vec<_> = more.map(|steps| (1, select(steps).boxed())).collect();
        if more.is_empty() { step } else { Union::new_weighted([vec![(20, step)], more].concat()).boxed() }
    }

    /// The same seed and number give the same one.
    pub fn schedule(self, setup: &Setup, reference: &Reference, seed: u64, number: u32) -> Vec<Step> {
        let seed = seed ^ u64::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
        let mut draw = |step, lengths| {
            let tree = proptest::collection::vec(step, lengths).new_tree(&mut runner);
            tree.map(|tree| tree.current()).unwrap_or_default()
        };
        let step = self.step(setup, reference);
        if number.is_multiple_of(2) {
            return draw(step, 0..=self.steps);
        }
        let stop = prop_oneof![
            3 => (1..5_u32).prop_map(Step::AdvanceCalls),
            1 => (1..5_u32).prop_map(Step::AdvanceWrites),
            1 => (0..4_u32).prop_map(Step::LoseWriteReply),
        ];
        let (mut random, mut chosen) = (fastrand::Rng::with_seed(seed), Vec::new());
        let is_used = |step: &Step| {
            let known = chosen.iter().find(|(kind, _)| *kind == kind_of(step)).map(|(_, is_used)| *is_used);
            known.unwrap_or_else(|| {
                let is_used = matches!(step, Step::Apply(_) | Step::Advance(_)) || random.bool();
                chosen.push((kind_of(step), is_used));
                is_used
            })
        };
        let drawn =
            draw(prop_oneof![7 => step, 1 => stop].boxed(), self.steps..=self.steps.saturating_mul(2));
        setup
            .firsts()
            .cloned()
            .map(Step::Apply)
            .chain(drawn.into_iter().filter(is_used))
            .take(self.steps)
            .collect()
    }
}
