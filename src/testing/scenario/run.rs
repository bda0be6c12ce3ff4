//! One schedule, and every check after it.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};

use super::{
    children::{Comparison, Deletions, deletions, first_excess},
    contents::Contents,
    coverage::Coverage,
    flaws::Flaw,
    fresh::Inputs,
    leaves::leaves,
    reference::Reference,
    resources::ReadyObject,
    setup::{OwnRule, Setup},
    story::Story,
    timeline::Timeline,
};
use crate::{
    Verb,
    lifecycle::{
        State, Target,
        time::{HOUR, MINUTE},
    },
    testing::{
        CloudRule, Object, Simulator, Step, Violation,
        checks::{check_cloud, check_secrets, expected_block, first_unsettled, retry_all},
        cloud::CloudState,
        hazard::Hazard,
        ledger::Access,
        log_tap::LogTap,
        rule::Rule,
    },
};

/// In the place of a resync that is further off than this, everything is retried.
const LONGEST_RESYNC: Duration = Duration::from_secs(7 * 86_400);

pub(super) struct Run<'a> {
    setup: &'a Setup,
    reference: &'a Reference,
    seed: u64,
    story: Story<'a>,
    sim: Simulator,
    /// What there was before the first step.
    given: Option<Inputs>,
    own_rules: OwnRules,
    timeline: Option<Timeline>,
    /// When a rule broke that was only judged later.
    broke_at: Option<Timestamp>,
}

/// Whether the author's rules are checked.
#[derive(Clone, Copy, PartialEq)]
enum OwnRules {
    Throughout,
    /// Until a step that the author has not allowed for.
    SoFar,
    NoLonger,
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
    /// How many writes of children.
    child_writes: usize,
    /// The UIDs of the objects that were Ready.
    ready: BTreeSet<String>,
}

/// What a run held at some moment. It is compared with a fresh run only once this one needs the author's mock
/// server no more, since a fresh run may empty that.
struct Finding {
    at: Timestamp,
    contents: Contents,
    inputs: Inputs,
}

impl<'a> Run<'a> {
    pub fn new(setup: &'a Setup, reference: &'a Reference, seed: u64, steps: &'a [Step]) -> Self {
        let sim = setup.start(seed, steps);
        if reference.has_secrets {
            sim.world().ledger.lock().log_tap = Some(LogTap::new());
        }
        let given = Inputs::of(&sim);
        let story = Story(steps);
        Self {
            setup,
            reference,
            seed,
            story,
            sim,
            given,
            own_rules: OwnRules::SoFar,
            timeline: None,
            broke_at: None,
        }
    }

    pub fn with_timeline(self) -> Self {
        Self { timeline: Some(Timeline::new(self.sim.now())), ..self }
    }

    pub fn with_own_rules_throughout(self) -> Self {
        Self { own_rules: OwnRules::Throughout, ..self }
    }

    pub fn play(mut self, coverage: &mut Coverage) -> Result<(), Broken> {
        let Err(noticed) = self.play_and_check(coverage) else { return Ok(()) };
        // The log is checked only now and then, so one of its rules may have broken before this.
        let violation = self.unless_waived(self.sim.check_promises()).err().unwrap_or(noticed);
        let in_cloud = self.with_cloud(|state| state.ownership.first_breach.as_ref().map(|breach| breach.at));
        let timeline = match self.timeline {
            Some(timeline) => timeline.end(&self.sim, in_cloud.or(self.broke_at), &violation),
            None => String::new(),
        };
        Err(Broken { violation, timeline })
    }

    fn play_and_check(&mut self, coverage: &mut Coverage) -> Result<(), Violation> {
        for step in self.story.0 {
            self.take_step(step)?;
        }
        let while_stalled = self.finding_while_stalled();
        self.announce("faults stop");
        self.tidy_up()?;
        let converged = self.check_convergence()?;
        self.check_flaws()?;
        let resting_point = self.add_to_coverage(coverage);
        let at_rest = self.check_at_rest(&resting_point);
        // A child that is missing also shows as a write at rest, which tells the author less.
        self.compare(while_stalled, |comparison| comparison.check_stalled())?;
        self.compare(converged, |comparison| comparison.check())?;
        at_rest?;
        self.check_deletions_of_children()
    }

    fn take_step(&mut self, step: &Step) -> Result<(), Violation> {
        // A store that is about to be lost, whole or in part, is checked first.
        let loses_events = match step {
            Step::LoseDisk | Step::Failover => true,
            Step::Crash | Step::Upgrade => self.sim.store.is_behind(),
            _ => false,
        };
        if loses_events {
            self.check_promises()?;
        }
        if self.own_rules == OwnRules::SoFar
            && !self.setup.own_rules_allow_for(step, self.reference.uses_cloud)
        {
            self.own_rules = OwnRules::NoLonger;
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.begin_step(&self.sim, step);
        }
        self.setup.perform(&mut self.sim, step)?;
        self.check_rules(&self.setup.always)
    }

    /// Does what a person would once the faults have stopped.
    fn tidy_up(&mut self) -> Result<(), Violation> {
        for step in self.story.0 {
            // Where the cloud uses names, only one of an object and its double can be Ready.
            match step {
                Step::Twin(object) => self.take_step(&Step::Delete(object.twin()))?,
                Step::Copy(object, name) if !self.setup.has_object_named(&object.target, name) => {
                    let copy = object.target.at(object.target.namespace.as_deref(), Some(name));
                    self.take_step(&Step::Delete(Object::reference_to(copy)))?;
                }
                _ => {}
            }
        }
        // These steps can take away credentials that no finalizer could protect, and without which no cleanup ends.
        if self.story.has(Step::turns_back_objects) {
            for secret in self.setup.first_versions().filter(|object| object.target.is_secret()) {
                if self.sim.uid(secret).is_none() {
                    self.take_step(&Step::Apply(secret.clone()))?;
                }
            }
        }
        Ok(())
    }

    /// Ends the faults, and checks that everything comes right. It gives what is to be compared with a fresh run.
    fn check_convergence(&mut self) -> Result<Option<Finding>, Violation> {
        if self.reference.uses_cloud {
            self.clear_leftovers()?;
        }
        self.converge()?;
        // What is Ready must be right at once, and not only an hour later.
        let needs_a_resync = self.story.needs_a_resync();
        let at_once = if needs_a_resync { None } else { self.finding() };
        // Nothing tells the operator of drift, so it has until its next resync.
        if self.reference.uses_cloud || (needs_a_resync && self.reference.has_children) {
            self.announce("a resync");
            self.resync()?;
            self.judge_ready_objects(|object| object.judge_after_resync());
        }
        self.check_promises()?;
        self.check_rules(&self.setup.always)?;
        self.check_rules(&self.setup.eventually)?;
        Ok(if needs_a_resync { self.finding() } else { at_once })
    }

    fn converge(&mut self) -> Result<(), Violation> {
        let converged = self.sim.converge(self.setup.limit);
        self.unless_waived(converged.map(drop))
    }

    fn unless_waived(&self, result: Result<(), Violation>) -> Result<(), Violation> {
        let is_waived = |violation: &Violation| {
            Rule::named(&violation.rule).is_ok_and(|rule| !self.reference.checks(rule))
        };
        result.or_else(|violation| if is_waived(&violation) { Ok(()) } else { Err(violation) })
    }

    fn check_promises(&self) -> Result<(), Violation> {
        self.unless_waived(self.sim.check_promises())?;
        self.unless_waived(check_secrets(&self.sim))
    }

    /// Checks that no object is Ready with a spec whose fresh run has a flaw.
    fn check_flaws(&self) -> Result<(), Violation> {
        for Flaw { version, violation } in &self.reference.flaws {
            let has_version = |(target, object): &(Target, DynamicObject)| {
                *target == version.target && leaves(&object.data["spec"]) == leaves(&version.json["spec"])
            };
            if self.ready().iter().any(has_version) {
                self.unless_waived(Err(violation.clone()))?;
            }
        }
        Ok(())
    }

    /// Counts this run, which has converged.
    fn add_to_coverage(&self, coverage: &mut Coverage) -> RestingPoint {
        for (target, object) in self.sim.managed() {
            if let Some(block) = expected_block(&self.sim, &target, &object) {
                self.sim.world().ledger.lock().count(Hazard::Block(block.reason.clone()));
            }
        }
        let ready = self.ready();
        let child_writes = self.sim.objects.lock().journal.writes.len();
        let ledger = self.sim.world().ledger.lock();
        coverage.add(&ledger, ready.iter().map(|(target, _)| target));
        coverage.child_writes += child_writes;
        coverage.without_own_rules += usize::from(self.own_rules == OwnRules::NoLonger);
        let ready = ready.iter().filter_map(|(_, object)| object.uid()).collect();
        RestingPoint { calls: ledger.calls.len(), child_writes, ready }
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
        self.unless_waived(at_rest)?;
        self.unless_waived(check_secrets(&self.sim))?;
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
    fn check_rules(&self, rules: &[OwnRule]) -> Result<(), Violation> {
        check_cloud(&self.sim)?;
        if self.own_rules == OwnRules::NoLonger {
            return Ok(());
        }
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

    fn judge_ready_objects(&self, judge: impl Fn(&ReadyObject<'_>)) {
        for (target, object) in self.ready() {
            if let Some(ready) = ReadyObject::new(&self.sim, &self.reference.cloud, &target, &object) {
                judge(&ready);
            }
        }
    }

    /// Leaves namesakes and orphans in the way for a while after the faults, and then removes them as a person would.
    fn clear_leftovers(&mut self) -> Result<(), Violation> {
        self.sim.heal();
        self.sim.advance(self.reference.pause);
        let now = self.sim.now();
        let living = Vec::from_iter(self.sim.managed().iter().filter_map(|(_, object)| object.uid()));
        self.with_cloud(|state| state.ownership.check_missing_finalizers(&state.model, now));
        if self.with_cloud(|state| state.has_leftovers(&living, now)) {
            self.judge_ready_objects(|object| object.judge_beside_namesakes());
            check_cloud(&self.sim)?;
            self.announce("someone clears away what is nobody's");
            self.with_cloud(|state| state.clear_leftovers(&living, now));
        }
        check_cloud(&self.sim)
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
        self.converge()?;
        self.let_the_cloud_settle();
        Ok(())
    }

    fn let_the_cloud_settle(&mut self) {
        let settling_time = self.with_cloud(|state| state.model.settling_time());
        self.sim.advance(settling_time);
    }

    /// Checks that no object which was Ready at that point has written to the cloud or changed a child since.
    fn check_no_writes(&mut self, since: &RestingPoint) -> Result<(), Violation> {
        let write = self.sim.world().ledger.lock().calls.iter().skip(since.calls).find_map(|call| {
            let by = call.by.as_ref()?;
            let is_needless = call.access == Access::Write && since.ready.contains(by.object_uid());
            is_needless.then(|| {
                (format!("{by} was Ready, nothing had changed, and it sent: {}", call.what), call.at)
            })
        });
        // Through the cloud's rules, since the author may have waived this one.
        if let Some((detail, at)) = write {
            self.with_cloud(|state| state.ownership.break_rule(CloudRule::NoWriteAtRest, detail, at));
        }
        check_cloud(&self.sim)?;

        let writes = self.sim.objects.lock().journal.writes[since.child_writes..].to_vec();
        let Some(write) = writes.iter().find(|write| since.ready.contains(write.by.object_uid())) else {
            return Ok(());
        };
        let rule = if write.verb == Verb::Delete {
            Rule::NoNeedlessDeletion
        } else {
            CloudRule::NoWriteAtRest.into()
        };
        let detail = format!("{} was Ready, nothing had changed, and it {}", write.by, write.describe());
        self.broken_at(write.at, Violation::new(rule, detail))
    }

    fn broken_at(&mut self, at: Timestamp, violation: Violation) -> Result<(), Violation> {
        self.unless_waived(Err(violation)).inspect_err(|_| self.broke_at = Some(at))
    }
}

// The comparisons with other runs.
impl Run<'_> {
    /// What the run holds now, if a fresh run could say anything about that.
    fn finding(&mut self) -> Option<Finding> {
        let has_rotation = self.reference.rotations.reach_the_cloud() && self.story.changes_a_secret();
        // A fresh run has the same objects, but lacks whatever the author's steps have done to the cloud.
        let has_own_step = self.story.has(|step| matches!(step, Step::Own(_)));
        let has_other_cloud = has_own_step && !self.sim.world().calls().is_empty();
        if !(self.reference.has_children || has_rotation) || has_other_cloud {
            return None;
        }
        self.let_the_cloud_settle();
        let mut contents = Contents::of(&self.sim);
        let ready = BTreeSet::from_iter(self.ready().iter().map(|(target, _)| target.to_string()));
        contents.ready.retain(|name| ready.contains(name));
        contents.resources.retain(|name, _| ready.contains(name));
        let finding = Finding { at: self.sim.now(), contents, inputs: Inputs::of(&self.sim)? };
        // A timeline that ends at this finding must not show the checks that follow it.
        self.sim.advance(Duration::from_millis(1));
        Some(finding)
    }

    /// What the run holds once the operator has had time to undo a bad rollout, if there was one.
    fn finding_while_stalled(&mut self) -> Option<Finding> {
        if !self.story.is_only_a_bad_rollout() && !self.story.ends_in_stalled_rollouts() {
            return None;
        }
        self.announce("an hour passes, in which no stalled rollout ends");
        self.sim.advance(HOUR);
        self.finding()
    }

    fn compare(
        &mut self,
        finding: Option<Finding>,
        check_children: impl FnOnce(&Comparison<'_>) -> Result<(), Violation>,
    ) -> Result<(), Violation> {
        let (Some(Finding { at, contents, inputs }), Some(given)) = (finding, &self.given) else {
            return Ok(());
        };
        let Self { reference, story, .. } = *self;
        let fresh = reference.fresh_runs.of(self.setup, &inputs, given);
        // After a restore of etcd an old password can look current: see `docs/secrets.md`.
        if !story.has(|step| matches!(step, Step::Restore))
            && let Err(violation) = reference.rotations.check(&contents, &fresh)
        {
            self.broken_at(at, violation)?;
        }
        check_children(&Comparison { reference, story, found: &contents, fresh: &fresh })
            .or_else(|violation| self.broken_at(at, violation))
    }

    /// Checks that no object has deleted more children than in an undisturbed run.
    fn check_deletions_of_children(&mut self) -> Result<(), Violation> {
        let found = deletions(&self.sim);
        let Some(requests) = self.story.undisturbed().filter(|_| !found.is_empty()) else { return Ok(()) };
        let excess = first_excess(&found, &self.undisturbed_deletions(&requests)?);
        let Some((write, allowed)) = excess else { return Ok(()) };
        let detail = format!(
            "{} {}. That is deletion {} of a {}, where a run with no faults has {allowed}",
            write.by,
            write.describe(),
            allowed + 1,
            write.child.kind
        );
        self.broken_at(write.at, Violation::new(Rule::NoNeedlessDeletion, detail))
    }

    /// The deletions of children in a run that has only these requests, and time for each.
    fn undisturbed_deletions(&self, requests: &[Step]) -> Result<Deletions, Violation> {
        let twins = self.story.0.iter().filter_map(|step| match step {
            Step::Twin(object) => Some(Step::Delete(object.twin())),
            _ => None,
        });
        let mut undisturbed = self.setup.start(self.seed, requests);
        for step in requests.iter().cloned().chain(twins) {
            self.setup.perform(&mut undisturbed, &step)?;
            // A release reaches an object only at its next attempt.
            if matches!(step, Step::Upgrade) {
                retry_all(&mut undisturbed).ok();
            }
            undisturbed.advance(self.reference.pause);
            undisturbed.advance_until(HOUR, |sim| first_unsettled(sim).is_none());
        }
        Ok(deletions(&undisturbed))
    }
}
