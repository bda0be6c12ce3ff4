//! A property test of a whole operator.
//!
//! The builder below fills in a `setup`, and `check` carries it out in three stages:
//!
//! 1. `reference` learns from runs with no faults (`probe`, `fresh`, `contents`). It finds `edits` in the `schema`, what
//!    is `expected` in the cloud, where `rotations` go, and the `flaws` that even those runs have.
//! 2. `aimed` and `random` make schedules, and `run` plays each on a simulator. It judges the `resources` and the
//!    `children`, as far as the `story` allows. One that passes adds to `coverage`.
//! 3. One that fails is saved in `regressions`, goes through `shrink`, and is printed by `timeline` and `paste`.
//!
//! Start with `Scenario::cover` in `check`, and then `run`.

mod aimed;
mod check;
mod children;
mod contents;
mod coverage;
mod edits;
mod expected;
mod flaws;
mod fresh;
mod leaves;
mod paste;
mod probe;
mod progress;
mod random;
mod reference;
mod regressions;
mod resources;
mod rotations;
mod run;
mod sample;
mod scalars;
mod schema;
mod setup;
mod shrink;
mod story;
mod tampering;
mod timeline;

use std::{cell::OnceCell, fmt, panic::Location, path::PathBuf, rc::Rc, str::FromStr, time::Duration};

pub use check::Counterexample;
pub use coverage::Coverage;
use reference::Reference;
pub use sample::Sample;
use serde::Serialize;
use serde_json::{Value, json};
use setup::Setup;

use super::{Object, Simulator, World, rule::Rule, simulator::Block};
use crate::{Operator, lifecycle::time::HOUR};

/// Runs an operator through aimed and random schedules, and checks the promises, convergence, the
/// rules for children, secrets and the model [`Cloud`](super::Cloud), and your own. The same seed gives the same schedules.
#[must_use]
pub struct Scenario {
    setup: Setup,
    /// The length of the longest random schedule.
    steps: usize,
    /// How many random schedules to try.
    cases: u32,
    /// The most aimed schedules to try, if the author has said.
    aimed: Option<usize>,
    seed: u64,
    /// How long shrinking may take, in real time.
    shrink_budget: Duration,
    /// Where the test made the scenario.
    source: &'static Location<'static>,
    regressions: Option<PathBuf>,
    reference: OnceCell<Reference>,
}

/// A number from the environment. As in proptest, one that cannot be read is ignored with a warning.
fn from_env<T: FromStr>(name: &str, default: T) -> T {
    let Some(text) = std::env::var(name).ok().filter(|text| !text.trim().is_empty()) else { return default };
    text.trim().parse().unwrap_or_else(|_| {
        progress::print_uncaptured(&format!(
            "{name} is {text:?}, which is no whole number, so it is ignored"
        ));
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
                upgrade: None,
                objects: Vec::new(),
                schemas: Default::default(),
                given: Vec::new(),
                own_steps: Vec::new(),
                always: Vec::new(),
                eventually: Vec::new(),
                blocks: Vec::new(),
                waived: Default::default(),
                without_effect: Vec::new(),
                clears_unset: false,
                stresses_cluster: false,
                stresses_backups: false,
                mistake: None,
                limit: 2 * HOUR,
            },
            steps: 24,
            cases: from_env("PROPTEST_CASES", 64),
            aimed: None,
            shrink_budget: Duration::from_secs(30),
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

    /// Adds an object that schedules may apply and delete. If the operator manages it, they also set, change and
    /// remove each field that its schema has. A second object of the same name is an edit of your own.
    pub fn object(self, object: impl Into<Sample>) -> Self {
        let Sample { object, schema } = object.into();
        self.with(|setup| {
            setup.schemas.extend(schema.map(|schema| (object.target.clone(), schema)));
            setup.objects.push(object);
        })
    }

    /// Adds an edit of the last object for each of these values of one field, such as `spec.size`. Use it for values
    /// that the schema cannot suggest. Unlike an edit from the schema, each must become Ready.
    pub fn values(self, field: &str, values: impl IntoIterator<Item = impl Serialize>) -> Self {
        let path = Vec::from_iter(field.split('.').map(str::trim));
        let patch = |value| path.iter().rfold(json!(value), |inner: Value, key| json!({*key: inner}));
        self.with(|setup| {
            let Some(first) = setup.objects.last().map(|last| setup.first_version(last).clone()) else {
                setup.mistake.get_or_insert(format!("the values of {field} come before any object"));
                return;
            };
            if let Some(Err(why)) =
                setup.schemas.get(&first.target).map(|schema| schema::check_path(&schema(), &path))
            {
                setup.mistake.get_or_insert(format!("{} has no {field}: {why}", first.target));
            }
            setup.objects.extend(values.into_iter().map(|value| first.patched(patch(value))));
        })
    }

    /// Says that an edit of this field, such as `spec.timeout`, or of one within it, rightly changes no child, no
    /// resource and no status.
    pub fn without_effect(self, field: &str) -> Self {
        self.with(|setup| setup.without_effect.push(field.trim().into()))
    }

    /// Adds the operator's next release. Some schedules begin with the operator of [`new`](Self::new), and change to
    /// this one half-way. The others run this one alone, and every schedule must end as it would have it.
    pub fn upgrade(self, build: impl Fn(&World) -> Operator + 'static) -> Self {
        self.with(|setup| setup.upgrade = Some(Rc::new(build)))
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

    /// Does not check this rule, and leaves out the steps that are there only to test it. Give its name as a report
    /// has it, or a [`CloudRule`](super::CloudRule). The report of a check lists what was waived.
    pub fn waive(self, rule: impl ToString) -> Self {
        self.with(|setup| match Rule::named(&rule.to_string()) {
            Ok(rule) => _ = setup.waived.insert(rule),
            Err(mistake) => _ = setup.mistake.get_or_insert(mistake),
        })
    }

    /// A field that an edit takes out of the spec must become exactly as in a new resource, in a managed kind too.
    /// By default it must only not keep its value, and a managed kind may say that it does.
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

    /// Sets how many aimed schedules are tried at most, the most telling first. The default is 200, and 100
    /// more for each further object that the operator manages.
    pub fn aimed(mut self, schedules: usize) -> Self {
        self.aimed = Some(schedules);
        self
    }

    /// Sets the length of the longest random schedule. The default is 24 steps.
    pub fn steps(mut self, steps: usize) -> Self {
        self.steps = steps;
        self
    }

    /// Doubles the [faults of the cluster](super::strategies::cluster_fault) in random schedules, and holds your own
    /// rules to them.
    ///
    /// By default your rules end at a step that can leave an orphan: a restore of etcd, a replace, a second operator,
    /// an uninstall, an `abandon` or a drill. With this they must allow for objects that go with no cleanup, and for
    /// two plain operators that both create.
    pub fn cluster_faults(self) -> Self {
        self.with(|setup| setup.stresses_cluster = true)
    }

    /// Makes [restores from a backup](super::strategies::backup) and copies four times as frequent in random
    /// schedules, and holds your own rules to them. By default those hold only on the model cloud.
    pub fn backups(self) -> Self {
        self.with(|setup| setup.stresses_backups = true)
    }

    /// Sets how long a failing schedule is shrunk at most, in real time. The default is 30 s.
    pub fn shrink_for(mut self, budget: Duration) -> Self {
        self.shrink_budget = budget;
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
}

impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scenario")
            .field("objects", &self.setup.objects)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
