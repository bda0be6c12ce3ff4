//! A property test of a whole operator.

use std::{fmt, fmt::Write, rc::Rc, time::Duration};

use proptest::{
    prop_oneof,
    strategy::{Strategy, ValueTree},
    test_runner::{Config, RngSeed, TestRunner},
};

use super::{Object, Simulator, Step, Violation, World, checks::ensure, strategies};
use crate::{
    Operator,
    lifecycle::{Fact, time},
};

type Check = (String, Box<dyn Fn(&Simulator) -> bool>);

const MAX_SHRINKS: usize = 1000;
/// How many of the operator's events are shown after one step.
const EVENTS_SHOWN: usize = 6;

/// Runs an operator through random schedules, and checks the promises, convergence and your own
/// rules. The same seed gives the same schedules.
#[must_use]
pub struct Scenario {
    build: Rc<dyn Fn(&World) -> Operator>,
    objects: Vec<Object>,
    always: Vec<Check>,
    eventually: Vec<Check>,
    limit: Duration,
    cases: u32,
    steps: usize,
    seed: u64,
    cluster_faults: bool,
    backups: bool,
}

/// The shortest schedule found that breaks a rule. It prints as a timeline.
#[derive(Clone)]
#[non_exhaustive]
pub struct Counterexample {
    /// The rule that was broken.
    pub violation: Violation,
    /// The schedule, for [`Scenario::replay`].
    pub steps: Vec<Step>,
    timeline: String,
}

impl Scenario {
    /// Tests the operator that `build` gives. See [`Simulator::new`].
    pub fn new(build: impl Fn(&World) -> Operator + 'static) -> Self {
        Self {
            build: Rc::new(build),
            objects: Vec::new(),
            always: Vec::new(),
            eventually: Vec::new(),
            limit: 2 * time::HOUR,
            cases: 64,
            steps: 24,
            seed: 0,
            cluster_faults: false,
            backups: false,
        }
    }

    /// Adds an object that schedules may apply and delete. A second of the same name is an edit.
    pub fn object(mut self, object: impl Into<Object>) -> Self {
        self.objects.push(object.into());
        self
    }

    /// Adds a rule that must hold after every step.
    pub fn always(mut self, rule: impl Into<String>, holds: impl Fn(&Simulator) -> bool + 'static) -> Self {
        self.always.push((rule.into(), Box::new(holds)));
        self
    }

    /// Adds a rule that must hold once everything has converged.
    pub fn eventually(
        mut self,
        rule: impl Into<String>,
        holds: impl Fn(&Simulator) -> bool + 'static,
    ) -> Self {
        self.eventually.push((rule.into(), Box::new(holds)));
        self
    }

    /// Sets how soon after the faults stop everything must be Ready. The default is two hours,
    /// since a retry hint can hold for one.
    pub fn converges_within(mut self, limit: Duration) -> Self {
        self.limit = limit;
        self
    }

    /// Sets how many schedules are tried. The default is 64.
    pub fn cases(mut self, cases: u32) -> Self {
        self.cases = cases;
        self
    }

    /// Sets the length of the longest schedule. The default is 24 steps.
    pub fn steps(mut self, steps: usize) -> Self {
        self.steps = steps;
        self
    }

    /// Makes one step in five a [fault of the cluster](strategies::cluster_fault): a restore, a
    /// replace, a second operator, a refused write and so on.
    ///
    /// Your own rules must allow for them. A restore takes objects away with no cleanup, and two
    /// operators can both create before they notice each other.
    pub fn cluster_faults(mut self) -> Self {
        self.cluster_faults = true;
        self
    }

    /// Makes one step in six a [restore from a backup](strategies::backup), a copy or a confirmation.
    pub fn backups(mut self) -> Self {
        self.backups = true;
        self
    }

    /// Picks other schedules, UIDs and jitter. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Tries the schedules, and shrinks the first that fails.
    pub fn check(&self) -> Result<(), Counterexample> {
        let mut runner = TestRunner::new(Config {
            rng_seed: RngSeed::Fixed(self.seed),
            failure_persistence: None,
            ..Config::default()
        });
        let (step, fault) = (strategies::step(&self.objects), strategies::cluster_fault(&self.objects));
        let step = if self.cluster_faults { prop_oneof![4 => step, 1 => fault].boxed() } else { step };
        let backup = strategies::backup(&self.objects);
        let step = if self.backups { prop_oneof![5 => step, 1 => backup].boxed() } else { step };
        let schedules = proptest::collection::vec(step, 0..=self.steps);
        for mut tree in (0..self.cases).filter_map(|_| schedules.new_tree(&mut runner).ok()) {
            let Err(mut found) = self.replay(&tree.current()) else { continue };
            let mut more = tree.simplify();
            for _ in 0..MAX_SHRINKS {
                if !more {
                    break;
                }
                more = if self.improve(&mut found, &tree.current()) {
                    tree.simplify()
                } else {
                    tree.complicate()
                };
            }
            // proptest tries to drop each step only once, before it has simplified the others.
            while (0..found.steps.len()).any(|index| {
                let mut fewer = found.steps.clone();
                fewer.remove(index);
                self.improve(&mut found, &fewer)
            }) {}
            return Err(found);
        }
        Ok(())
    }

    fn improve(&self, found: &mut Counterexample, steps: &[Step]) -> bool {
        let same = self.replay(steps).err().filter(|simpler| simpler.violation.rule == found.violation.rule);
        same.map(|simpler| *found = simpler).is_some()
    }

    /// Runs one schedule, with every check.
    pub fn replay(&self, steps: &[Step]) -> Result<(), Counterexample> {
        let build = self.build.clone();
        let mut simulator = Simulator::new(self.seed, move |world| build(world));
        let mut timeline = Timeline { start: simulator.now(), ..Timeline::default() };
        let own = |simulator: &Simulator, checks: &[Check]| {
            checks
                .iter()
                .try_for_each(|(rule, holds)| ensure(holds(simulator), rule, || "it does not hold".into()))
        };
        let mut run = || {
            for step in steps {
                // A store that is about to be lost, whole or in part, is checked first.
                if matches!(step, Step::LoseDisk | Step::Failover)
                    || (matches!(step, Step::Crash) && simulator.stores.0.is_behind())
                {
                    simulator.check_promises()?;
                }
                timeline.line(simulator.now(), step);
                simulator.step(step.clone());
                timeline.events(&simulator);
                own(&simulator, &self.always)?;
            }
            timeline.line(simulator.now(), "faults stop");
            let converged = simulator.converge(self.limit);
            timeline.events(&simulator);
            simulator.check_promises().and(converged)?;
            own(&simulator, &self.always).and_then(|()| own(&simulator, &self.eventually))?;
            timeline.line(simulator.now(), "restart, lose the disk, and retry everything");
            simulator.check_at_rest()?;
            own(&simulator, &self.always)
        };
        run().map_err(|violation| Counterexample {
            violation,
            steps: steps.to_vec(),
            timeline: timeline.text,
        })
    }
}

#[derive(Default)]
struct Timeline {
    text: String,
    start: jiff::Timestamp,
    /// The last event shown, by store and UID.
    shown: std::collections::BTreeMap<(String, String), u64>,
}

impl Timeline {
    fn line(&mut self, at: jiff::Timestamp, what: impl fmt::Display) {
        let ms = time::elapsed(self.start, at).as_millis();
        writeln!(
            self.text,
            "{:>4}:{:02}:{:02}.{:03}  {what}",
            ms / 3_600_000,
            ms / 60_000 % 60,
            ms / 1000 % 60,
            ms % 1000
        )
        .ok();
    }

    fn events(&mut self, simulator: &Simulator) {
        let (store, mut new) = (&simulator.stores.0, Vec::new());
        for (id, life) in store.resources() {
            let shown = self.shown.insert((store.id().into(), id.uid.clone()), life.sequence).unwrap_or(0);
            let records =
                if shown < life.sequence { store.records(&id.uid).unwrap_or_default() } else { Vec::new() };
            let telling = records.into_iter().filter(|r| {
                r.sequence > shown && !matches!(r.event.0, Fact::Observed { .. } | Fact::Started { .. })
            });
            new.extend(telling.map(|record| (record.at, format!("    {id}: {}", record.event))));
        }
        new.sort_by_key(|(at, _)| *at);
        let left_out = new.len().saturating_sub(EVENTS_SHOWN);
        if let Some((at, _)) = new.get(EVENTS_SHOWN / 2).filter(|_| left_out > 1) {
            new.splice(
                EVENTS_SHOWN / 2..EVENTS_SHOWN / 2 + left_out,
                [(*at, format!("    … {left_out} more events"))],
            );
        }
        new.into_iter().for_each(|(at, line)| self.line(at, line));
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n{}", self.violation, self.timeline)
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
            .field("objects", &self.objects)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
