//! From a schedule that fails to a short one.
//!
//! A shorter schedule is taken whichever rule it breaks. So the rule that is named is that of the
//! plainest way to the bug, and not that of a late consequence.

use std::time::{Duration, Instant};

use super::{aimed::plain_failure, setup::Setup};
use crate::testing::{Fault, Step};

/// The faults to try in the place of this one, the simplest first.
fn simpler_faults(fault: &Fault) -> Vec<Fault> {
    match fault {
        Fault::After(calls, inner) => {
            let sooner = (1..*calls).take(3).map(|calls| Fault::After(calls, inner.clone()));
            let plainer =
                simpler_faults(inner).into_iter().map(|fault| Fault::After(*calls, Box::new(fault)));
            [(**inner).clone()].into_iter().chain(sooner).chain(plainer).collect()
        }
        Fault::Fail(failure) if *failure == plain_failure() => Vec::new(),
        _ => vec![Fault::Fail(plain_failure())],
    }
}

/// The steps to try in the place of this one, the simplest first.
fn simpler_steps(step: &Step, setup: &Setup) -> Vec<Step> {
    match step {
        Step::LoseDisk => vec![Step::Crash],
        Step::Failover => vec![Step::Crash, Step::LoseDisk],
        Step::Move(object) => vec![Step::Recreate(object.clone())],
        Step::Apply(object) if setup.first_version(object) != object => {
            vec![Step::Apply(setup.first_version(object).clone())]
        }
        Step::Fault(fault) => simpler_faults(fault).into_iter().map(Step::Fault).collect(),
        Step::FailStatusWrites(2..) => vec![Step::FailStatusWrites(1)],
        _ => Vec::new(),
    }
}

/// Shortens and simplifies a schedule for as long as it still `fails`, and `budget` lasts in real time.
pub(super) fn shrink(
    steps: Vec<Step>,
    setup: &Setup,
    budget: Duration,
    fails: impl FnMut(&[Step]) -> bool,
) -> Vec<Step> {
    let mut shrinker = Shrinker { steps, fails, start: Instant::now(), budget };
    loop {
        let has_removed = shrinker.remove_steps();
        let has_simplified = shrinker.simplify_steps(setup);
        if !has_removed && !has_simplified {
            return shrinker.steps;
        }
    }
}

struct Shrinker<F> {
    /// The best schedule so far that fails.
    steps: Vec<Step>,
    fails: F,
    start: Instant,
    budget: Duration,
}

impl<F: FnMut(&[Step]) -> bool> Shrinker<F> {
    /// Takes the candidate if it fails too, and tells whether it did.
    fn try_candidate(&mut self, candidate: Vec<Step>) -> bool {
        let is_better = self.start.elapsed() < self.budget && (self.fails)(&candidate);
        if is_better {
            self.steps = candidate;
        }
        is_better
    }

    /// Tries to do without each half, then each quarter, and so on down to single steps.
    fn remove_steps(&mut self) -> bool {
        let mut has_improved = false;
        let mut width = (self.steps.len() / 2).max(1);
        while width > 0 {
            // From the end, so that a removal does not move the steps that are yet to be tried.
            let mut end = self.steps.len();
            while end >= width {
                let fewer = [&self.steps[..end - width], &self.steps[end..]].concat();
                has_improved |= self.try_candidate(fewer);
                end -= width;
            }
            width /= 2;
        }
        has_improved
    }

    /// Tries a simpler step in the place of each.
    fn simplify_steps(&mut self, setup: &Setup) -> bool {
        let mut has_improved = false;
        for index in 0..self.steps.len() {
            for simpler in simpler_steps(&self.steps[index], setup) {
                let mut candidate = self.steps.clone();
                candidate[index] = simpler;
                if self.try_candidate(candidate) {
                    has_improved = true;
                    break;
                }
            }
        }
        has_improved
    }
}
