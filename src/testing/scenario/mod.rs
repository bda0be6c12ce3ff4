//! A property test of a whole operator.
//!
//! The builder below fills in a `setup`. From runs with no faults (`probe`), `reference` first learns what each
//! object's resource should be. `aimed` and `random` then make schedules, and `run` plays each on a simulator. One that
//! passes adds to `coverage`. One that fails goes through `shrink`, is printed by `timeline` and `paste`, and is saved
//! in `regressions`. Start with `Scenario::cover`, and then `run`.

mod aimed;
mod coverage;
mod leaves;
mod paste;
mod probe;
mod random;
mod reference;
mod regressions;
mod run;
mod setup;
mod shrink;
mod timeline;

use std::{cell::OnceCell, fmt, panic::Location, path::PathBuf, rc::Rc, str::FromStr, time::Duration};

pub use coverage::Coverage;
use random::Random;
use reference::Reference;
use regressions::{Case, Generator, Regressions};
use run::{Broken, Run};
use setup::Setup;

use super::{CloudRule, Object, Simulator, Step, Violation, World, simulator::Block};
use crate::{Operator, lifecycle::time::HOUR, text::digest};

/// Runs an operator through aimed and random schedules, and checks the promises, convergence, the
/// rules of the model [`Cloud`](super::Cloud) and your own. The same seed gives the same schedules.
#[must_use]
pub struct Scenario {
    setup: Setup,
    random: Random,
    /// How many random schedules to try.
    cases: u32,
    /// The most aimed schedules to try.
    aimed: usize,
    seed: u64,
    /// Where the test made the scenario.
    source: &'static Location<'static>,
    regressions: Option<PathBuf>,
    reference: OnceCell<Reference>,
}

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

/// A number from the environment. As in proptest, one that cannot be read is ignored with a warning.
fn from_env<T: FromStr>(name: &str, default: T) -> T {
    let Some(text) = std::env::var(name).ok().filter(|text| !text.trim().is_empty()) else { return default };
    text.trim().parse().unwrap_or_else(|_| {
        shrink::print_uncaptured(&format!("{name} is {text:?}, which is no whole number, so it is ignored"));
        default
    })
}

fn verdict(holds: bool) -> Result<(), String> {
    if holds { Ok(()) } else { Err("it does not hold".into()) }
}

impl Scenario {
    /// Tests the operator that `build` gives. See [`Simulator::new`].
    #[track_caller]
    pub fn new(build: impl Fn(&World) -> Operator + 'static) -> Self {
        let source = Location::caller();
        Self {
            setup: Setup {
                build: Rc::new(build),
                objects: Vec::new(),
                given: Vec::new(),
                own_steps: Vec::new(),
                always: Vec::new(),
                eventually: Vec::new(),
                blocks: Vec::new(),
                waived: Default::default(),
                clears_unset: false,
                limit: 2 * HOUR,
            },
            random: Random { steps: 24, cluster_faults: false, backups: false },
            cases: from_env("PROPTEST_CASES", 64),
            aimed: 160,
            seed: from_env("PROPTEST_RNG_SEED", 0),
            regressions: Some(regressions::default_file(source.file())),
            source,
            reference: OnceCell::new(),
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Setup)) -> Self {
        change(&mut self.setup);
        // What was learnt from the old setup may not be true of the new one.
        self.reference.take();
        self
    }

    /// Adds an object that schedules may apply and delete. A second of the same name is an edit, and
    /// shows the kit which of a resource's fields follow the spec.
    pub fn object(self, object: impl Into<Object>) -> Self {
        self.with(|setup| setup.objects.push(object.into()))
    }

    /// The objects that were added, in order.
    pub fn objects(&self) -> &[Object] {
        &self.setup.objects
    }

    /// Runs `prepare` before each schedule: to apply what must always be there, or to empty a mock server.
    pub fn given(self, prepare: impl Fn(&mut Simulator) + 'static) -> Self {
        self.with(|setup| setup.given.push(Box::new(prepare)))
    }

    /// Adds a step of your own, which schedules may take at any time. Its name stands in the timeline.
    pub fn step(self, name: impl Into<String>, action: impl Fn(&mut Simulator) + 'static) -> Self {
        self.with(|setup| setup.own_steps.push((name.into(), Box::new(action))))
    }

    /// Adds a rule that must hold after every step.
    pub fn always(self, rule: impl Into<String>, holds: impl Fn(&Simulator) -> bool + 'static) -> Self {
        self.always_ok(rule, move |sim| verdict(holds(sim)))
    }

    /// [`always`](Self::always), for a rule that says what is wrong.
    pub fn always_ok(
        self,
        rule: impl Into<String>,
        check: impl Fn(&Simulator) -> Result<(), String> + 'static,
    ) -> Self {
        self.with(|setup| setup.always.push((rule.into(), Box::new(check))))
    }

    /// Adds a rule that must hold once everything has converged.
    pub fn eventually(self, rule: impl Into<String>, holds: impl Fn(&Simulator) -> bool + 'static) -> Self {
        self.eventually_ok(rule, move |sim| verdict(holds(sim)))
    }

    /// [`eventually`](Self::eventually), for a rule that says what is wrong.
    pub fn eventually_ok(
        self,
        rule: impl Into<String>,
        check: impl Fn(&Simulator) -> Result<(), String> + 'static,
    ) -> Self {
        self.with(|setup| setup.eventually.push((rule.into(), Box::new(check))))
    }

    /// An object may stay as it is for as long as `lasts` says so of it, if it gives this reason: a
    /// failure's code or class, or the reason of a [`Progress`](crate::Progress). So may what waits for it.
    pub fn expect_block(self, reason: &str, lasts: impl Fn(&Simulator, &Object) -> bool + 'static) -> Self {
        self.with(|setup| {
            setup.blocks.push(Block { reason: reason.into(), lasts_while: Some(Rc::new(lasts)) })
        })
    }

    /// A failure with this code or class is rightly final, until the object is edited.
    pub fn expect_final(self, code: &str) -> Self {
        self.with(|setup| setup.blocks.push(Block { reason: code.into(), lasts_while: None }))
    }

    /// Does not check this rule, and leaves out the steps that are there only to test it.
    pub fn waive(self, rule: CloudRule) -> Self {
        self.with(|setup| _ = setup.waived.insert(rule))
    }

    /// A field that an edit takes out of the spec must be reset in the cloud. By default it may
    /// stay as it is, as it does under the managed layer.
    pub fn clears_what_is_unset(self) -> Self {
        self.with(|setup| setup.clears_unset = true)
    }

    /// Sets how soon after the faults stop everything must be Ready. The default is two hours,
    /// since a retry hint can last for one.
    pub fn converges_within(self, limit: Duration) -> Self {
        self.with(|setup| setup.limit = limit)
    }

    /// Sets how many random schedules are tried. The default is `PROPTEST_CASES`, or 64.
    pub fn cases(mut self, cases: u32) -> Self {
        self.cases = cases;
        self
    }

    /// Sets how many aimed schedules are tried at most, the most telling first. The default is 160.
    pub fn aimed(mut self, schedules: usize) -> Self {
        self.aimed = schedules;
        self
    }

    /// Sets the length of the longest random schedule. The default is 24 steps.
    pub fn steps(mut self, steps: usize) -> Self {
        self.random.steps = steps;
        self
    }

    /// Makes one random step in five a [fault of the cluster](super::strategies::cluster_fault): a
    /// restore, a replace, a second operator, a refused write and so on.
    ///
    /// Your own rules must allow for them. A restore takes objects away with no cleanup, and two
    /// operators can both create before they notice each other.
    pub fn cluster_faults(mut self) -> Self {
        self.random.cluster_faults = true;
        self
    }

    /// Makes one random step in six a [restore from a backup](super::strategies::backup), a copy or
    /// a confirmation. On the model cloud there are some restores without this.
    pub fn backups(mut self) -> Self {
        self.random.backups = true;
        self
    }

    /// Picks other schedules, UIDs and jitter. The default is `PROPTEST_RNG_SEED`, or 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Sets the file that failing seeds are saved to and run again from, or none. The default is
    /// under `proptest-regressions/`, and named for the file in which the scenario was made.
    pub fn regressions(mut self, file: Option<PathBuf>) -> Self {
        self.regressions = file;
        self
    }

    /// Tries the schedules, and shrinks the first that fails. If none does, it prints what they
    /// covered, and shows any gap even where the test's output is captured.
    pub fn check(&self) -> Result<(), Counterexample> {
        let coverage = self.cover()?;
        println!("{coverage}");
        if !coverage.gaps.is_empty() {
            shrink::print_uncaptured(&format!(
                "the scenario at {} passes, but {}",
                self.source,
                coverage.gaps.join("; ")
            ));
        }
        Ok(())
    }

    /// [`check`](Self::check), which gives what was covered in the place of printing it.
    pub fn cover(&self) -> Result<Coverage, Counterexample> {
        let reference = self.reference();
        let regressions =
            self.regressions.clone().map(|file| Regressions { file, scenario: self.fingerprint() });
        let saved = match &regressions {
            Some(regressions) => regressions.load().map_err(Counterexample::without_schedule)?,
            None => Vec::new(),
        };

        let mut coverage = Coverage::default();
        let Some(FailedCase { case, steps, violation }) = self.search(&saved, &mut coverage) else {
            coverage.find_gaps(&self.setup, reference);
            return Ok(coverage);
        };
        let found = self.shrink(case.seed, steps, violation);
        if let Some(regressions) = regressions
            && !saved.contains(&case)
        {
            let outcome = match regressions.save(case, &found.violation) {
                Ok(()) => "is saved".into(),
                Err(error) => format!("could not be saved ({error})"),
            };
            eprintln!("the failing seed {outcome} in {}", regressions.file.display());
        }
        Err(found)
    }

    /// What tells this scenario's saved cases from those of others in the same file.
    fn fingerprint(&self) -> String {
        let objects = self.setup.objects.iter().map(|object| format!("{}{}", object.target, object.json));
        format!("{:08x}", digest(objects) >> 32)
    }

    /// Plays the aimed cases, the random ones and those that were saved, and gives the one to report if any fails.
    fn search(&self, saved: &[Case], coverage: &mut Coverage) -> Option<FailedCase> {
        let aimed = if self.aimed == 0 {
            Vec::new()
        } else {
            aimed::schedules(&self.setup, self.reference(), self.seed)
        };
        let aimed_count = aimed.len().min(self.aimed);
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
        for case in cases {
            if in_restore.is_some() && case.generator == Generator::Random {
                break;
            }
            let steps = self.schedule(case, &aimed);
            let run = Run::new(&self.setup, self.reference(), case.seed);
            let Err(Broken { violation, .. }) = run.play(&steps, coverage) else { continue };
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
            Generator::Random => self.random.schedule(&self.setup, self.reference(), case.seed, case.number),
            Generator::Aimed if case.seed == self.seed && !aimed.is_empty() => {
                aimed.get(index).cloned().unwrap_or_default()
            }
            Generator::Aimed => {
                let all = aimed::schedules(&self.setup, self.reference(), case.seed);
                all.into_iter().nth(index).unwrap_or_default()
            }
        }
    }

    /// Runs one schedule, with every check.
    pub fn replay(&self, steps: &[Step]) -> Result<(), Counterexample> {
        let run = Run::new(&self.setup, self.reference(), self.seed).with_timeline();
        run.play(steps, &mut Coverage::default())
            .map_err(|broken| self.counterexample(self.seed, steps, broken))
    }

    fn reference(&self) -> &Reference {
        self.reference.get_or_init(|| Reference::learn(&self.setup))
    }

    fn shrink(&self, seed: u64, steps: Vec<Step>, violation: Violation) -> Counterexample {
        let run = || Run::new(&self.setup, self.reference(), seed);
        let fails = |steps: &[Step]| run().play(steps, &mut Coverage::default()).is_err();
        let steps = shrink::shrink(steps, &self.setup, fails, shrink::print_uncaptured);
        // Only this last run pays for a timeline.
        let broken = match run().with_timeline().play(&steps, &mut Coverage::default()) {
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

impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scenario")
            .field("objects", &self.setup.objects)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
