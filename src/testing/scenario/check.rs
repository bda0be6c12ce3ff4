//! From a scenario to its verdict: the search for a schedule that fails, and the report of one.

use std::fmt;

use super::{
    Coverage, Scenario, aimed, paste,
    progress::{EVERY, Progress, print_uncaptured},
    random,
    reference::Reference,
    regressions::{Case, Generator, Regressions},
    run::{Broken, Run},
    shrink,
    story::Story,
};
use crate::{
    lifecycle::Period,
    testing::{CloudRule, Step, Violation},
    text::digest,
};

/// The shortest schedule found that breaks a rule. It prints as a timeline, and a test to paste.
#[derive(Clone)]
#[non_exhaustive]
pub struct Counterexample {
    /// The first rule that was broken.
    pub violation: Violation,
    /// The schedule, for [`Scenario::replay`].
    pub steps: Vec<Step>,
    timeline: String,
    test: String,
}

/// A case that has failed, before it is shrunk.
struct FailedCase {
    case: Case,
    steps: Vec<Step>,
    violation: Violation,
}

impl Scenario {
    /// Tries the schedules, and shrinks the first that fails. If none does, it prints what they
    /// covered, and shows any gap even where the test's output is captured.
    pub fn check(&self) -> Result<(), Counterexample> {
        let coverage = self.cover()?;
        println!("{coverage}");
        if !coverage.gaps.is_empty() {
            print_uncaptured(&format!("{} passes, but {}", self.subject(), coverage.gaps.join("; ")));
        }
        Ok(())
    }

    /// [`check`](Self::check), which gives what was covered in the place of printing it.
    pub fn cover(&self) -> Result<Coverage, Counterexample> {
        self.check_is_well_formed()?;
        let progress = Progress::start(self.subject(), EVERY, print_uncaptured);
        progress.set("learning what the operator makes with no faults".into());
        let reference = self.reference();
        let regressions =
            self.regressions.clone().map(|file| Regressions { file, scenario: self.fingerprint() });
        let saved = match &regressions {
            Some(regressions) => regressions.load().map_err(Counterexample::without_schedule)?,
            None => Vec::new(),
        };

        let mut coverage = Coverage::default();
        let Some(failed) = self.search(&saved, &mut coverage, &progress) else {
            coverage.finish(&self.setup, reference);
            return Ok(coverage);
        };
        // Both come before the shrinking, which someone may not wait for.
        print_uncaptured(&self.first_report(&failed));
        if let Some(regressions) = regressions
            && !saved.contains(&failed.case)
        {
            let outcome = match regressions.save(failed.case, &failed.violation) {
                Ok(()) => "is saved".into(),
                Err(error) => format!("could not be saved ({error})"),
            };
            eprintln!("the failing seed {outcome} in {}", regressions.file.display());
        }
        Err(self.shrink(failed, &progress))
    }

    fn subject(&self) -> String {
        format!("the scenario at {}", self.source)
    }

    fn check_is_well_formed(&self) -> Result<(), Counterexample> {
        let Some(mistake) = &self.setup.mistake else { return Ok(()) };
        Err(Counterexample::without_schedule(Violation::new("the scenario is well formed", mistake)))
    }

    fn first_report(&self, FailedCase { steps, violation, .. }: &FailedCase) -> String {
        let steps = Vec::from_iter(steps.iter().map(ToString::to_string)).join("; ");
        let budget = Period::every(self.shrink_budget);
        format!(
            "{} breaks {violation}\n  after: {steps}\n  shrinking that for up to {budget}",
            self.subject()
        )
    }

    /// What tells this scenario's saved cases from those of others in the same file.
    fn fingerprint(&self) -> String {
        let objects = self.setup.objects.iter().map(|object| format!("{}{}", object.target, object.json));
        format!("{:08x}", digest(objects) >> 32)
    }

    /// Plays the aimed cases, the random ones and those that were saved, and gives the one to report if any fails.
    fn search(&self, saved: &[Case], coverage: &mut Coverage, progress: &Progress) -> Option<FailedCase> {
        progress.set("aiming faults at each call and write".into());
        // Each object brings edits of its own, which would otherwise leave no room for faults.
        let limit = self.aimed.unwrap_or(100 + 100 * self.reference().managed.len());
        let aimed =
            if limit == 0 { Vec::new() } else { aimed::schedules(&self.setup, self.reference(), self.seed) };
        let aimed_count = aimed.len().min(limit);
        coverage.aimed = (aimed_count, aimed.len());

        let seed = self.seed;
        let numbered = |generator, count| (0..count).map(move |number| Case { seed, generator, number });
        let mut cases: Vec<_> = numbered(Generator::Aimed, aimed_count as u32)
            .chain(numbered(Generator::Random, self.cases))
            .collect();
        cases.extend(Vec::from_iter(saved.iter().filter(|case| !cases.contains(case))));

        // Most bugs of duplicates and leaks show in a restore too. So a failure of that rule is only kept in
        // reserve, while the rest of the aimed cases look for a plainer way.
        let mut in_restore = None;
        for (number, &case) in (1..).zip(&cases) {
            progress.set(format!("schedule {number} of {}", cases.len()));
            if in_restore.is_some() && case.generator == Generator::Random {
                break;
            }
            let steps = self.schedule(case, &aimed);
            let run = Run::new(&self.setup, self.reference(), case.seed, &steps);
            let Err(Broken { violation, .. }) = run.play(coverage) else { continue };
            let failed = FailedCase { case, steps, violation };
            if failed.violation.rule != CloudRule::RestoreFindsItsOwn.to_string() {
                return Some(failed);
            }
            in_restore.get_or_insert(failed);
        }
        in_restore
    }

    /// The steps of a case. `aimed` has the aimed schedules of the scenario's own seed, if they have been made.
    fn schedule(&self, case: Case, aimed: &[Vec<Step>]) -> Vec<Step> {
        let index = case.number as usize;
        // A saved case can be of another seed, or have a number that this scenario does not reach.
        match case.generator {
            Generator::Random => {
                random::schedule(&self.setup, self.reference(), self.steps, case.seed, case.number)
            }
            Generator::Aimed if case.seed == self.seed && !aimed.is_empty() => {
                aimed.get(index).cloned().unwrap_or_default()
            }
            Generator::Aimed => {
                let all = aimed::schedules(&self.setup, self.reference(), case.seed);
                all.into_iter().nth(index).unwrap_or_default()
            }
        }
    }

    /// Runs one schedule, with every check. Your own rules are checked throughout it.
    pub fn replay(&self, steps: &[Step]) -> Result<(), Counterexample> {
        self.check_is_well_formed()?;
        let run = Run::new(&self.setup, self.reference(), self.seed, steps)
            .with_timeline()
            .with_own_rules_throughout();
        run.play(&mut Coverage::default()).map_err(|broken| self.counterexample(self.seed, steps, broken))
    }

    fn reference(&self) -> &Reference {
        self.reference.get_or_init(|| Reference::learn(&self.setup))
    }

    fn shrink(
        &self,
        FailedCase { case, steps, violation }: FailedCase,
        progress: &Progress,
    ) -> Counterexample {
        let reference = self.reference();
        let seed = case.seed;
        let fails = |steps: &[Step]| {
            progress.set(format!("shrinking, and trying {} steps", steps.len()));
            // Past those limits even a correct operator fails, and the report would be of no use.
            Story(steps).keeps_the_limits(reference.pause)
                && Run::new(&self.setup, reference, seed, steps).play(&mut Coverage::default()).is_err()
        };
        let steps = shrink::shrink(steps, &self.setup, self.shrink_budget, fails);
        // Only this last run pays for a timeline.
        let broken = match Run::new(&self.setup, reference, seed, &steps)
            .with_timeline()
            .play(&mut Coverage::default())
        {
            Err(broken) => broken,
            Ok(()) => {
                let why =
                    "It did not fail again. Something that outlives a schedule, or is random, is at work.\n";
                Broken { violation, timeline: why.into() }
            }
        };
        self.counterexample(seed, &steps, broken)
    }

    fn counterexample(
        &self,
        seed: u64,
        steps: &[Step],
        Broken { violation, timeline }: Broken,
    ) -> Counterexample {
        let test = paste::test(&violation.rule, seed, steps, &self.setup.objects);
        Counterexample { violation, steps: steps.to_vec(), timeline, test }
    }
}

impl Counterexample {
    fn without_schedule(violation: Violation) -> Self {
        Self { violation, steps: Vec::new(), timeline: String::new(), test: String::new() }
    }

    /// A test that runs its steps again. It calls `scenario()` for the one that failed.
    pub fn as_test(&self) -> &str {
        &self.test
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n{}\n{}", self.violation, self.timeline, self.test)
    }
}

/// The timeline, so that `unwrap` and `?` in a test print it.
impl fmt::Debug for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Counterexample {}
