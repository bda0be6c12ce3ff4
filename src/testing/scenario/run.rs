//! One schedule, and every check after it.

use std::{collections::BTreeSet, time::Duration};

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use super::{
    coverage::Coverage,
    reference::{Leaves, Reference, leaves},
    setup::{Rule, Setup},
    timeline::Timeline,
};
use crate::{
    annotations::MANAGEMENT,
    lifecycle::{
        State as Stage, Target,
        time::{HOUR, MINUTE},
    },
    testing::{
        CloudRule, Simulator, Step, Violation,
        checks::{block, check_cloud, retry},
        cloud::{Origin, State},
        hazard::Hazard,
        ledger::Access,
        violation::ensure,
    },
};

/// In the place of a resync that is further off than this, everything is retried.
const LONGEST_RESYNC: Duration = Duration::from_secs(7 * 86_400);

pub(super) struct Run<'a> {
    setup: &'a Setup,
    reference: &'a Reference,
    sim: Simulator,
    timeline: Option<Timeline>,
}

fn check_own(sim: &Simulator, rules: &[Rule]) -> Result<(), Violation> {
    check_cloud(sim)?;
    rules.iter().try_for_each(|(rule, holds)| holds(sim).map_err(|detail| Violation::new(rule, detail)))
}

/// The first field of `wanted` that `found` lacks, in words.
fn difference(wanted: &Leaves, found: &Value) -> Option<String> {
    let found = leaves(found);
    let (path, value) =
        wanted.iter().find(|(path, value)| found.get(*path).unwrap_or(&Value::Null) != *value)?;
    Some(format!(
        "{} {}, where its spec gives {value}",
        path.join("."),
        found.get(path).unwrap_or(&Value::Null)
    ))
}

impl<'a> Run<'a> {
    pub fn new(setup: &'a Setup, reference: &'a Reference, seed: u64) -> Self {
        Self { setup, reference, sim: setup.start(seed, 0), timeline: None }
    }

    pub fn with_timeline(self) -> Self {
        Self { timeline: Some(Timeline::new(self.sim.now())), ..self }
    }

    /// The error is the first rule that broke, and the timeline up to then.
    pub fn play(mut self, steps: &[Step], coverage: &mut Coverage) -> Result<(), (Violation, String)> {
        let Err(noticed) = self.steps(steps).and_then(|()| self.ending(steps, coverage)) else {
            return Ok(());
        };
        // The log is checked only now and then, so one of its rules may have broken before this.
        let violation = self.sim.check_promises().err().unwrap_or(noticed);
        let at = State::of(self.sim.world(), |state| state.ownership.broken.as_ref().map(|(_, at)| *at));
        let text = self.timeline.map(|timeline| timeline.end(&self.sim, at, &violation));
        Err((violation, text.unwrap_or_default()))
    }

    fn say(&mut self, what: impl ToString) {
        self.timeline.iter_mut().for_each(|timeline| timeline.say(&self.sim, what.to_string()));
    }

    fn steps(&mut self, steps: &[Step]) -> Result<(), Violation> {
        for step in steps {
            // A store that is about to be lost, whole or in part, is checked first.
            if matches!(step, Step::LoseDisk | Step::Failover)
                || (matches!(step, Step::Crash) && self.sim.stores.0.is_behind())
            {
                self.sim.check_promises()?;
            }
            self.say(step);
            let is_known = self.setup.perform(&mut self.sim, step);
            ensure(is_known, "the schedule is this scenario's", || format!("it has no step \"{step}\""))?;
            check_own(&self.sim, &self.setup.always)?;
        }
        Ok(())
    }

    fn ending(&mut self, steps: &[Step], coverage: &mut Coverage) -> Result<(), Violation> {
        let Self { setup, reference, .. } = *self;
        self.say("faults stop");
        // Where the cloud uses names, only one of the two can be Ready.
        for step in steps {
            if let Step::Twin(object) = step {
                self.steps(&[Step::Delete(object.twin())])?;
            }
        }
        if reference.uses_cloud {
            self.clear_litter()?;
        }
        self.sim.converge(setup.limit)?;
        if reference.uses_cloud {
            self.say("a resync");
            self.resync()?;
            self.check_resources();
        }
        self.sim.check_promises()?;
        check_own(&self.sim, &setup.always).and_then(|()| check_own(&self.sim, &setup.eventually))?;
        for (target, object) in self.sim.managed() {
            let word = block(&self.sim, &target, &object).map(|block| block.word.clone());
            word.into_iter().for_each(|word| self.sim.world().ledger.lock().count(Hazard::Block(word)));
        }
        let ready = self.ready();
        coverage.add(&self.sim.world().ledger.lock(), ready.iter().map(|(target, _)| target));

        let (calls, resting) =
            (self.sim.world().calls().len(), ready.iter().filter_map(|(_, one)| one.uid()).collect());
        if reference.uses_cloud {
            self.say("another resync");
            self.resync()?;
            self.check_no_writes(calls, &resting)?;
        }
        self.say("restart, lose the disk, and retry everything");
        let at_rest = self.sim.check_at_rest();
        self.check_no_writes(calls, &resting).and(at_rest)?;
        check_own(&self.sim, &setup.always)
    }

    fn ready(&self) -> Vec<(Target, DynamicObject)> {
        let is_ready = |(target, object): &(Target, DynamicObject)| {
            let life = self.sim.stores.0.lifecycle(&object.uid().unwrap_or_default()).unwrap_or_default();
            life.state == Stage::Ready && !life.deleting && block(&self.sim, target, object).is_none()
        };
        self.sim.managed().into_iter().filter(is_ready).collect()
    }

    /// What is in the way stays for a while after the faults, and then a person removes it.
    fn clear_litter(&mut self) -> Result<(), Violation> {
        self.sim.heal();
        self.sim.advance(self.reference.pause);
        let (now, living) =
            (self.sim.now(), Vec::from_iter(self.sim.managed().iter().filter_map(|(_, one)| one.uid())));
        let has_litter = State::of(self.sim.world(), |state| {
            state.ownership.check_unguarded(&state.model, now);
            state.has_litter(&living, now)
        });
        if has_litter {
            self.check_none_rests_on_a_namesake();
            check_cloud(&self.sim)?;
            self.say("someone clears away what is nobody's");
            State::of(self.sim.world(), |state| state.clear_litter(&living, now));
        }
        check_cloud(&self.sim)
    }

    /// An object with a past may be Ready on what it has lost, until its next resync.
    fn check_none_rests_on_a_namesake(&self) {
        let now = self.sim.now();
        for (target, object) in self.ready() {
            let (uid, ledger) = (object.uid().unwrap_or_default(), self.sim.world().ledger.lock());
            let ids = ledger.attempts.values().filter_map(|all| Some(&all.first()?.id));
            let holders =
                ids.filter(|id| id.kind == target.kind && Some(&id.name) == target.name.as_ref()).count();
            State::of(self.sim.world(), |state| {
                let lacks = |kind: &String| state.own(&uid, now).all(|(own, _)| own.kind != *kind);
                let lacking: Vec<_> =
                    self.reference.expects(&target, &object).iter().filter(|(kind, _)| lacks(kind)).collect();
                let detail = state.model.live(now).find_map(|(entry, _)| {
                    (entry.origin == Origin::Planted && lacking.iter().any(|(kind, _)| *kind == entry.kind))
                        .then(|| {
                            format!(
                                "{target} is Ready with no {} of its own, and {} is someone else's",
                                entry.kind, entry.id
                            )
                        })
                });
                if let Some(detail) =
                    detail.filter(|_| holders == 1 && state.ownership.suspect(&uid).is_none())
                {
                    state.ownership.break_rule(CloudRule::NothingForeignIsTouched, detail, now);
                }
            });
        }
    }

    fn resync(&mut self) -> Result<(), Violation> {
        let configs = self.sim.running.iter().map(|running| &running.config);
        let periods = configs.flat_map(|config| {
            config.kinds.iter().map(|kind| kind.options.policy.or(&config.policy).resync())
        });
        match periods.map(|period| period.duration().unwrap_or(Duration::MAX)).max().unwrap_or(HOUR) {
            period if period <= LONGEST_RESYNC => self.sim.advance(period + MINUTE),
            _ => retry(&mut self.sim, |_, _| true)?,
        }
        self.sim.converge(self.setup.limit)?;
        self.sim.advance(State::of(self.sim.world(), |state| state.model.slowness()));
        Ok(())
    }

    fn check_resources(&self) {
        let now = self.sim.now();
        for (target, object) in
            self.ready().iter().filter(|(_, one)| !one.annotations().contains_key(MANAGEMENT))
        {
            let uid = object.uid().unwrap_or_default();
            for (kind, wanted) in self.reference.expects(target, object) {
                State::of(self.sim.world(), |state| {
                    let own = state.own(&uid, now).filter(|(entry, _)| entry.kind == *kind);
                    let wrong =
                        own.map(|(entry, value)| Some((entry.id.clone(), difference(wanted, value)?)));
                    let (rule, what) = match wrong.collect::<Option<Vec<_>>>().as_deref() {
                        None => return,
                        Some([]) => (CloudRule::ReadyMeansMade, format!("it has no {kind}")),
                        Some([(id, how), ..]) => {
                            (CloudRule::EditsAreApplied, format!("{kind} {id} has {how}"))
                        }
                    };
                    let rule = state.ownership.suspect(&uid).unwrap_or(rule);
                    state.ownership.break_rule(
                        rule,
                        format!("{target} is Ready after a resync, and {what}"),
                        now,
                    );
                });
            }
        }
    }

    /// Since the call with this number, by the objects with these UIDs.
    fn check_no_writes(&self, since: usize, resting: &BTreeSet<String>) -> Result<(), Violation> {
        let write = self.sim.world().ledger.lock().calls.iter().skip(since).find_map(|call| {
            let by =
                call.by.as_ref().filter(|by| call.access == Access::Write && resting.contains(&by.uid))?;
            Some((format!("{by} was Ready, nothing had changed, and it sent: {}", call.what), call.at))
        });
        if let Some((detail, at)) = write {
            State::of(self.sim.world(), |state| {
                state.ownership.break_rule(CloudRule::NoWriteAtRest, detail, at)
            });
        }
        check_cloud(&self.sim)
    }
}
