//! From a schedule that fails to a short one.
//!
//! A shorter schedule is taken whichever rule it breaks. So the rule that is named is that of the
//! plainest way to the bug, and not that of a late consequence.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use super::{aimed::plain_failure, setup::Setup};
use crate::testing::{Fault, Step};

const MAX_TRIES: usize = 2000;
const PROGRESS_EVERY: Duration = Duration::from_secs(3);

/// Prints past the test harness's capture, which would show the text only at the end, or never.
pub(super) fn print_uncaptured(text: &str) {
    writeln!(std::io::stderr(), "{text}").ok();
}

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

/// Shortens and simplifies a schedule for as long as it still fails.
///
/// `fails` is asked about each candidate, and `report` hears how far it has come if that takes long.
pub(super) fn shrink(
    steps: Vec<Step>,
    setup: &Setup,
    fails: impl FnMut(&[Step]) -> bool,
    report: impl FnMut(&str),
) -> Vec<Step> {
    let mut shrinker = Shrinker { steps, fails, report, tries: 0, reported_at: Instant::now() };
    loop {
        let has_removed = shrinker.remove_steps();
        let has_simplified = shrinker.simplify_steps(setup);
        if !has_removed && !has_simplified {
            return shrinker.steps;
        }
    }
}

struct Shrinker<F, R> {
    /// The best schedule so far that fails.
    steps: Vec<Step>,
    fails: F,
    report: R,
    tries: usize,
    reported_at: Instant,
}

impl<F: FnMut(&[Step]) -> bool, R: FnMut(&str)> Shrinker<F, R> {
    /// Takes the candidate if it fails too, and tells whether it did.
    fn try_candidate(&mut self, candidate: Vec<Step>) -> bool {
        self.tries += 1;
        if self.reported_at.elapsed() >= PROGRESS_EVERY {
            self.reported_at = Instant::now();
            (self.report)(&format!(
                "shrinking a counterexample: {} steps after {} tries",
                self.steps.len(),
                self.tries
            ));
        }
        let is_better = self.tries <= MAX_TRIES && (self.fails)(&candidate);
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
