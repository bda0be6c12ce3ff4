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

use super::{reference::Reference, setup::Setup, story::needs_a_pause_first};
use crate::testing::{CloudRule, Fault, Object, Step, rule::Rule, strategies};

/// The weight of the plain steps, beside which each group of a scenario's own has 1.
const PLAIN: u32 = 20;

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
    let for_rules = [
        (CloudRule::DriftIsMended, &reference.cloud.drifts),
        (CloudRule::DriftIsMended, &reference.cloud.outside_deletions),
        (CloudRule::DriftIsMended, &reference.child_drifts),
        (CloudRule::NothingForeignIsTouched, &reference.cloud.namesakes),
    ];
    let for_rules = for_rules.into_iter().filter(|(rule, _)| reference.checks(*rule));
    let mut groups = Vec::from_iter(for_rules.map(|(_, steps)| steps.clone()));
    groups.push(reference.rotations.steps.clone());
    if reference.has_children {
        groups.push((0..4).map(Step::FailChildWrite).collect());
    }
    if !reference.rollouts.is_empty() {
        groups.push([true, false].map(Step::StallWorkloads).into());
    }
    groups.extend(setup.upgrade.as_ref().map(|_| vec![Step::Upgrade]));
    groups.extend(setup.own_steps.iter().map(|(name, _)| vec![Step::Own(name.clone())]));
    groups.retain(|steps| !steps.is_empty());
    groups
}

/// Whether the step has a place in this scenario. One that is there only to test a waived rule has none.
fn is_wanted(step: &Step, reference: &Reference) -> bool {
    let is_managed = |object: &Object| reference.managed.iter().any(|one| one.target == object.target);
    match step {
        Step::Restore | Step::SecondOperator(_) => reference.checks(Rule::ClusterMayGoBackwards),
        Step::Replace(object) => reference.checks(Rule::ClusterMayGoBackwards) && is_managed(object),
        Step::Recreate(object) | Step::Move(object) | Step::Copy(object, _) => {
            reference.checks(CloudRule::RestoreFindsItsOwn) && is_managed(object)
        }
        // A plain reconciler in a second cluster would change the cloud with nothing to stop it.
        Step::Drill(_) => reference.checks(CloudRule::AccidentsTakeNoData) && reference.is_all_gated,
        Step::Uninstall(_) | Step::DeleteAll(_) | Step::Abandon(_) => {
            reference.checks(CloudRule::AccidentsTakeNoData)
        }
        _ => true,
    }
}

/// Any one step of the schedule with this number.
fn any_step(setup: &Setup, reference: &Reference, number: u32) -> BoxedStrategy<Step> {
    let objects = &setup.objects;
    let mut choices = vec![
        (PLAIN, strategies::step(objects)),
        (if setup.stresses_cluster { 5 } else { 2 }, strategies::cluster_fault(objects)),
        (if setup.stresses_backups { 4 } else { 1 }, strategies::backup(objects)),
        (1, strategies::accident(&reference.managed)),
    ];
    choices.extend(scenario_steps(setup, reference).into_iter().map(|steps| (1, select(steps).boxed())));

    // Each edit from a schema was tried alone, and those of two objects could clash. So the objects take turns.
    let turn =
        (number as usize / 2).checked_rem(reference.managed.len()).map(|index| &reference.managed[index]);
    let is_its = |edit: &&Object| turn.is_some_and(|object| object.target == edit.target);
    let edits = Vec::from_iter(reference.schema_edits.iter().filter(is_its).cloned().map(Step::Apply));
    if !edits.is_empty() {
        choices.push((3, select(edits).boxed()));
    }
    Union::new_weighted(choices).boxed()
}

/// Makes a schedule of about `length` steps at most. The same seed and number give the same one.
pub(super) fn schedule(
    setup: &Setup,
    reference: &Reference,
    length: usize,
    seed: u64,
    number: u32,
) -> Vec<Step> {
    // The number is spread over all the bits, so that neighbouring seeds do not share their schedules.
    let seed = seed ^ u64::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let step = any_step(setup, reference, number);
    let drawn = if number.is_multiple_of(2) {
        draw(seed, step, 0..=length)
    } else {
        of_some_kinds(setup, step, length, seed)
    };
    let mut steps = Vec::new();
    for step in drawn.into_iter().filter(|step| is_wanted(step, reference)) {
        if needs_a_pause_first(&step) {
            // The host's sleep lets the cloud catch up, and gives the operator no time to put anything right.
            steps.push(Step::Sleep(reference.pause));
        }
        steps.push(step);
    }
    steps
}

/// A schedule that makes every object, and then uses about half of the kinds of step.
fn of_some_kinds(setup: &Setup, step: BoxedStrategy<Step>, length: usize, seed: u64) -> Vec<Step> {
    let at_call_or_write = prop_oneof![
        3 => (1..5_u32).prop_map(Step::AdvanceCalls),
        1 => (1..5_u32).prop_map(Step::AdvanceWrites),
        1 => (0..4_u32).prop_map(Step::LoseWriteReply),
    ];
    let step = prop_oneof![7 => step, 1 => at_call_or_write].boxed();
    // More are drawn than are needed, since some kinds are left out.
    let drawn = draw(seed, step, length..=length.saturating_mul(2));
    let mut kinds = KindChoice { coin: fastrand::Rng::with_seed(seed), is_used: Vec::new() };
    let creates = setup.first_versions().cloned().map(Step::Apply);
    creates.chain(drawn.into_iter().filter(|step| kinds.uses(step))).take(length).collect()
}
