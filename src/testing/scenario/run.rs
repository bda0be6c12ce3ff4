//! One schedule, and every check after it.

use std::{collections::BTreeSet, time::Duration};

use kube::{ResourceExt, api::DynamicObject};

use super::{
    coverage::Coverage,
    leaves::{Leaves, first_difference},
    reference::Reference,
    setup::{Rule, Setup},
    timeline::Timeline,
};
use crate::{
    annotations::MANAGEMENT,
    lifecycle::{
        State, Target,
        time::{HOUR, MINUTE},
    },
    testing::{
        CloudRule, Simulator, Step, Violation,
        checks::{check_cloud, expected_block, retry_all},
        cloud::{CloudState, Origin},
        hazard::Hazard,
        ledger::Access,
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

/// How a run has failed.
pub(super) struct Broken {
    /// The first rule that broke.
    pub violation: Violation,
    /// What led up to that. It is empty unless the run kept a timeline.
    pub timeline: String,
}

/// The moment at which a run had converged.
struct RestingPoint {
    /// How many calls had been made.
    calls: usize,
    /// The UIDs of the objects that were Ready.
    ready: BTreeSet<String>,
}

impl<'a> Run<'a> {
    pub fn new(setup: &'a Setup, reference: &'a Reference, seed: u64) -> Self {
        Self { setup, reference, sim: setup.start(seed), timeline: None }
    }

    pub fn with_timeline(self) -> Self {
        Self { timeline: Some(Timeline::new(self.sim.now())), ..self }
    }

    pub fn play(mut self, steps: &[Step], coverage: &mut Coverage) -> Result<(), Broken> {
        let Err(noticed) = self.play_and_check(steps, coverage) else { return Ok(()) };
        // The log is checked only now and then, so one of its rules may have broken before this.
        let violation = self.sim.check_promises().err().unwrap_or(noticed);
        let broke_at = self.with_cloud(|state| state.ownership.first_breach.as_ref().map(|breach| breach.at));
        let timeline = match self.timeline {
            Some(timeline) => timeline.end(&self.sim, broke_at, &violation),
            None => String::new(),
        };
        Err(Broken { violation, timeline })
    }

    fn play_and_check(&mut self, steps: &[Step], coverage: &mut Coverage) -> Result<(), Violation> {
        for step in steps {
            self.take_step(step)?;
        }
        self.announce("faults stop");
        // Where the cloud uses names, only one of an object and its twin can be Ready.
        for step in steps {
            if let Step::Twin(object) = step {
                self.take_step(&Step::Delete(object.twin()))?;
            }
        }
        self.check_convergence()?;
        let ready = self.add_to_coverage(coverage);
        self.check_at_rest(&RestingPoint { calls: self.sim.world().calls().len(), ready })
    }

    fn take_step(&mut self, step: &Step) -> Result<(), Violation> {
        // A store that is about to be lost, whole or in part, is checked first.
        let loses_events = match step {
            Step::LoseDisk | Step::Failover => true,
            Step::Crash => self.sim.store.is_behind(),
            _ => false,
        };
        if loses_events {
            self.sim.check_promises()?;
        }
        self.announce(step);
        self.setup.perform(&mut self.sim, step)?;
        self.check_rules(&self.setup.always)
    }

    /// Ends the faults, and checks that everything comes right.
    fn check_convergence(&mut self) -> Result<(), Violation> {
        if self.reference.uses_cloud {
            self.clear_leftovers()?;
        }
        self.sim.converge(self.setup.limit)?;
        // Nothing tells the operator of drift, so it has until its next resync.
        if self.reference.uses_cloud {
            self.announce("a resync");
            self.resync()?;
            self.judge_resources();
        }
        self.sim.check_promises()?;
        self.check_rules(&self.setup.always)?;
        self.check_rules(&self.setup.eventually)
    }

    /// Counts this run, and gives the UIDs of the objects that ended Ready.
    fn add_to_coverage(&self, coverage: &mut Coverage) -> BTreeSet<String> {
        for (target, object) in self.sim.managed() {
            if let Some(block) = expected_block(&self.sim, &target, &object) {
                self.sim.world().ledger.lock().count(Hazard::Block(block.reason.clone()));
            }
        }
        let ready = self.ready();
        coverage.add(&self.sim.world().ledger.lock(), ready.iter().map(|(target, _)| target));
        ready.iter().filter_map(|(_, object)| object.uid()).collect()
    }

    /// Checks that neither a resync, a restart nor a retry changes anything.
    fn check_at_rest(&mut self, since: &RestingPoint) -> Result<(), Violation> {
        if self.reference.uses_cloud {
            self.announce("another resync");
            self.resync()?;
            self.check_no_writes(since)?;
        }
        self.announce("restart, lose the disk, and retry everything");
        let at_rest = self.sim.check_at_rest();
        // Where both rules are broken, the needless write is the one that is reported.
        self.check_no_writes(since)?;
        at_rest?;
        self.check_rules(&self.setup.always)
    }

    /// Begins a part of the timeline, if one is kept.
    fn announce(&mut self, what: impl ToString) {
        if let Some(timeline) = &mut self.timeline {
            timeline.begin_part(&self.sim, what.to_string());
        }
    }

    fn with_cloud<T>(&self, access: impl FnOnce(&mut CloudState) -> T) -> T {
        CloudState::with(self.sim.world(), access)
    }

    /// Checks the model cloud's rules, and then these of the author's.
    fn check_rules(&self, rules: &[Rule]) -> Result<(), Violation> {
        check_cloud(&self.sim)?;
        rules
            .iter()
            .try_for_each(|(name, check)| check(&self.sim).map_err(|detail| Violation::new(name, detail)))
    }

    /// The objects that are Ready, and neither deleted nor in an expected block.
    fn ready(&self) -> Vec<(Target, DynamicObject)> {
        let is_ready = |(target, object): &(Target, DynamicObject)| {
            let life = self.sim.lifecycle_of(object);
            life.state == State::Ready
                && !life.deleting
                && expected_block(&self.sim, target, object).is_none()
        };
        self.sim.managed().into_iter().filter(is_ready).collect()
    }

    /// Leaves namesakes and orphans in the way for a while after the faults, and then removes them as a person would.
    fn clear_leftovers(&mut self) -> Result<(), Violation> {
        self.sim.heal();
        self.sim.advance(self.reference.pause);
        let now = self.sim.now();
        let living = Vec::from_iter(self.sim.managed().iter().filter_map(|(_, object)| object.uid()));
        self.with_cloud(|state| state.ownership.check_missing_finalizers(&state.model, now));
        if self.with_cloud(|state| state.has_leftovers(&living, now)) {
            for (target, object) in self.ready() {
                self.judge_ready_on_namesake(&target, &object);
            }
            check_cloud(&self.sim)?;
            self.announce("someone clears away what is nobody's");
            self.with_cloud(|state| state.clear_leftovers(&living, now));
        }
        check_cloud(&self.sim)
    }

    /// Breaks a rule if a Ready object lacks a resource of its own, while a namesake of that kind is there.
    fn judge_ready_on_namesake(&self, target: &Target, object: &DynamicObject) {
        let uid = object.uid().unwrap_or_default();
        // An object with a past may be Ready on what it has lost, until its next resync.
        let has_a_past = self.objects_named_like(target) != 1
            || self.with_cloud(|state| state.ownership.suspected_rule(&uid).is_some());
        if has_a_past {
            return;
        }
        let now = self.sim.now();
        let expected = self.reference.expects(target, object);
        self.with_cloud(|state| {
            let lacks = |kind: &String| {
                let is_needed = expected.iter().any(|(needed, _)| needed == kind);
                is_needed && state.owned_by(&uid, now).all(|(own, _)| own.kind != *kind)
            };
            let namesake = state
                .model
                .live(now)
                .find(|(entry, _)| entry.origin == Origin::Planted && lacks(&entry.kind));
            let Some((entry, _)) = namesake else { return };
            let detail = format!(
                "{target} is Ready with no {} of its own, and {} is someone else's",
                entry.kind, entry.id
            );
            state.ownership.break_rule(CloudRule::NothingForeignIsTouched, detail, now);
        });
    }

    /// How many objects of this kind and name have had an attempt, in any namespace.
    fn objects_named_like(&self, target: &Target) -> usize {
        let ledger = self.sim.world().ledger.lock();
        let ids = ledger.attempts.values().filter_map(|attempts| Some(&attempts.first()?.id));
        ids.filter(|id| id.kind == target.kind && Some(&id.name) == target.name.as_ref()).count()
    }

    /// Lets every object have a resync, and waits until the cloud shows what came of that.
    fn resync(&mut self) -> Result<(), Violation> {
        let configs = self.sim.leader.iter().map(|leader| &leader.config);
        let periods = configs.flat_map(|config| {
            config.kinds.iter().map(|kind| kind.options.policy.or(&config.policy).resync())
        });
        let longest = periods.map(|period| period.duration().unwrap_or(Duration::MAX)).max().unwrap_or(HOUR);
        if longest <= LONGEST_RESYNC {
            self.sim.advance(longest + MINUTE);
        } else {
            retry_all(&mut self.sim)?;
        }
        self.sim.converge(self.setup.limit)?;
        let settling_time = self.with_cloud(|state| state.model.settling_time());
        self.sim.advance(settling_time);
        Ok(())
    }

    /// Breaks a rule for each Ready object whose resources are not as the reference has them.
    fn judge_resources(&self) {
        for (target, object) in self.ready() {
            // Under `observe` or `approve`, an object can be Ready while its resource differs.
            if object.annotations().contains_key(MANAGEMENT) {
                continue;
            }
            let uid = object.uid().unwrap_or_default();
            for (kind, wanted) in self.reference.expects(&target, &object) {
                self.judge_resource(&target, &uid, kind, wanted);
            }
        }
    }

    /// Breaks a rule unless one of the object's resources of this kind has the wanted fields.
    fn judge_resource(&self, target: &Target, uid: &str, kind: &str, wanted: &Leaves) {
        let now = self.sim.now();
        self.with_cloud(|state| {
            let mut differences = Vec::new();
            for (entry, value) in state.owned_by(uid, now).filter(|(entry, _)| entry.kind == kind) {
                let Some(how) = first_difference(wanted, value) else { return };
                differences.push(format!("{kind} {} has {how}", entry.id));
            }
            let (rule, what) = match differences.into_iter().next() {
                Some(difference) => (CloudRule::EditsAreApplied, difference),
                None => (CloudRule::ReadyMeansMade, format!("it has no {kind}")),
            };
            let rule = state.ownership.suspected_rule(uid).unwrap_or(rule);
            state.ownership.break_rule(rule, format!("{target} is Ready after a resync, and {what}"), now);
        });
    }

    /// Checks that no object which was Ready at that point has written to the cloud since.
    fn check_no_writes(&self, since: &RestingPoint) -> Result<(), Violation> {
        let write = self.sim.world().ledger.lock().calls.iter().skip(since.calls).find_map(|call| {
            let by = call.by.as_ref()?;
            let is_needless = call.access == Access::Write && since.ready.contains(&by.uid);
            is_needless.then(|| {
                (format!("{by} was Ready, nothing had changed, and it sent: {}", call.what), call.at)
            })
        });
        // Through the cloud's rules, since the author may have waived this one.
        if let Some((detail, at)) = write {
            self.with_cloud(|state| state.ownership.break_rule(CloudRule::NoWriteAtRest, detail, at));
        }
        check_cloud(&self.sim)
    }
}
