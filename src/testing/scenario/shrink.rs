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

/// Past the test harness's capture, which would show it only at the end, or never.
pub(super) fn tell(text: &str) {
    writeln!(std::io::stderr(), "{text}").ok();
}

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

fn simpler(step: &Step, setup: &Setup) -> Vec<Step> {
    match step {
        Step::LoseDisk => vec![Step::Crash],
        Step::Failover => vec![Step::Crash, Step::LoseDisk],
        Step::Move(object) => vec![Step::Recreate(object.clone())],
        Step::Apply(object) if setup.first(object) != object => {
            vec![Step::Apply(setup.first(object).clone())]
        }
        Step::Fault(fault) => simpler_faults(fault).into_iter().map(Step::Fault).collect(),
        Step::FailStatusWrites(2..) => vec![Step::FailStatusWrites(1)],
        _ => Vec::new(),
    }
}

/// `fails` is asked about each candidate, and `report` hears how far it has come if that takes long.
pub(super) fn shrink(
    mut steps: Vec<Step>,
    setup: &Setup,
    mut fails: impl FnMut(&[Step]) -> bool,
    mut report: impl FnMut(&str),
) -> Vec<Step> {
    let (mut tries, mut reported) = (0, Instant::now());
    let mut improve = |steps: &mut Vec<Step>, candidate: Vec<Step>| {
        tries += 1;
        if reported.elapsed() >= PROGRESS_EVERY {
            reported = Instant::now();
            report(&format!("shrinking a counterexample: {} steps after {tries} tries", steps.len()));
        }
        let is_better = tries <= MAX_TRIES && fails(&candidate);
        if is_better {
            *steps = candidate;
        }
        is_better
    };
    loop {
        let mut has_improved = false;
        for width in std::iter::successors(Some(steps.len() / 2), |width| (*width > 1).then_some(width / 2)) {
            let (width, mut end) = (width.max(1), steps.len());
            while end >= width {
                let fewer = [&steps[..end - width], &steps[end..]].concat();
                has_improved |= improve(&mut steps, fewer);
                end -= width;
            }
        }
        for index in 0..steps.len() {
            has_improved |= simpler(&steps[index], setup).into_iter().any(|step| {
                let candidate = [&steps[..index], &[step], &steps[index + 1..]].concat();
                improve(&mut steps, candidate)
            });
        }
        if !has_improved {
            return steps;
        }
    }
}
