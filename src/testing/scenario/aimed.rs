//! Schedules that aim: each plain story once, and then a fault at each call and each write in turn.
//!
//! A saved regression is only a seed and a place in the list, so the order in which schedules are added matters.

use std::slice;

use super::{reference::Reference, setup::Setup};
use crate::{
    Class, Failure,
    lifecycle::time::HOUR,
    testing::{
        CloudRule, Fault, Step,
        api_server::CHANGED,
        ledger::{Access, Call},
        rule::Rule,
    },
};

type Schedule = Vec<Step>;

/// How much a schedule is likely to show. Where not all can be tried, the first go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    /// What people do, with no fault.
    Story,
    /// An edit from the schema, with no fault.
    SchemaEdit,
    /// A failure, a lost reply or a crash, at a write to the cloud or of a child.
    AtWrite,
    /// The same at a read with an answer that it has not had before.
    AtNewAnswer,
    /// An edit or a deletion, straight after a write.
    InterruptedWrite,
    /// At a write of the library's own, or an interruption after a read.
    AtClusterWrite,
    /// At a call with the answer that it had before, as when polling.
    AtRepeat,
}

impl Priority {
    /// The priority of an interruption, at a call where a fault has this one. There are many more of those.
    fn of_interruption(self) -> Self {
        if self == Self::AtWrite { Self::InterruptedWrite } else { self.max(Self::AtClusterWrite) }
    }
}

pub(super) fn plain_failure() -> Failure {
    Failure::new(Class::Transient, "injected")
}

/// Every aimed schedule, the most telling first.
pub(super) fn schedules(setup: &Setup, reference: &Reference, seed: u64) -> Vec<Schedule> {
    if reference.managed.is_empty() {
        return Vec::new();
    }
    let create: Schedule = setup.first_versions().cloned().map(Step::Apply).collect();
    let pause = [Step::Advance(reference.pause)];
    let create_and_wait = [&create[..], &pause].concat();
    let delete: Schedule = reference.managed.iter().cloned().map(Step::Delete).collect();
    let mut builder = Builder {
        setup,
        reference,
        seed,
        create: &create,
        pause: &pause,
        create_and_wait: &create_and_wait,
        delete: &delete,
        all: Vec::new(),
    };
    builder.add_plain_stories();
    builder.add_drift_stories();
    builder.add_namesake_stories();
    builder.add_restore_stories();
    builder.add_accident_stories();
    builder.add_child_stories();
    builder.add_rotation_and_upgrade_stories();
    builder.add_faults();

    // The lower priorities are shuffled, so that a limit takes a sample of every phase, and each seed another.
    let mut all = builder.all;
    let mut random = fastrand::Rng::with_seed(seed);
    all.sort_by_cached_key(|(priority, _)| {
        let is_shuffled = *priority >= Priority::AtNewAnswer;
        (*priority, is_shuffled.then(|| random.u32(..)))
    });
    all.into_iter().map(|(_, schedule)| schedule).collect()
}

struct Builder<'a> {
    setup: &'a Setup,
    reference: &'a Reference,
    seed: u64,
    /// Applies the first version of every object.
    create: &'a [Step],
    /// Waits until any one change has been carried out.
    pause: &'a [Step],
    create_and_wait: &'a [Step],
    /// Deletes all that the operator manages.
    delete: &'a [Step],
    all: Vec<(Priority, Schedule)>,
}

/// A change, in the course of which faults are to strike.
struct Phase<'a> {
    /// What leads up to the change, with no faults.
    before: &'a [Step],
    change: &'a [Step],
    /// What people may do in the middle of the change.
    interruptions: &'a [Schedule],
}

/// What a phase's change leads to when nothing goes wrong.
struct Rehearsal {
    cloud_calls: Vec<Call>,
    cluster_writes: u32,
    /// How many of those were the library's writes of children.
    child_writes: u32,
}

/// The priority of a fault at `call`, which comes after `earlier`.
fn priority_at(call: &Call, earlier: &[Call]) -> Priority {
    let is_same =
        |other: &&Call| (&other.by, &other.what, &other.answer) == (&call.by, &call.what, &call.answer);
    let repeats = earlier.iter().filter(is_same).count();
    match (call.access, repeats) {
        // Many reconcilers apply each child in every attempt.
        (Access::ClusterWrite, _) if call.answer != CHANGED => Priority::AtRepeat,
        // Calls of unknown access can all look alike, and any may be a write.
        (Access::Write | Access::ClusterWrite, 0) | (Access::Unknown, 0..3) => Priority::AtWrite,
        (Access::Read | Access::ClusterRead, 0) => Priority::AtNewAnswer,
        _ => Priority::AtRepeat,
    }
}

impl Builder<'_> {
    fn add(&mut self, priority: Priority, parts: &[&[Step]]) {
        self.all.push((priority, parts.concat()));
    }

    /// Adds a story that begins once all is made, with a pause after each part but the last.
    fn add_story(&mut self, parts: &[&[Step]]) {
        let rest = parts.join(self.pause);
        self.add(Priority::Story, &[self.create_and_wait, &rest]);
    }

    fn add_plain_stories(&mut self) {
        let Self { setup, reference, create, delete, .. } = *self;
        self.add(Priority::Story, &[create]);
        for edit in &reference.faulted_edits {
            let apply = [Step::Apply(edit.clone())];
            let revert = [Step::Apply(setup.first_version(edit).clone())];
            self.add_story(&[&apply]);
            self.add_story(&[&apply, &revert]);
            self.add_story(&[&apply, delete]);
        }
        for edit in reference.schema_edits.iter().filter(|edit| !reference.faulted_edits.contains(edit)) {
            let edited = [self.create_and_wait, &[Step::Apply(edit.clone())]].concat();
            let revert = [Step::Apply(setup.first_version(edit).clone())];
            self.add(Priority::SchemaEdit, &[&edited]);
            self.add(Priority::SchemaEdit, &[&edited, self.pause, &revert]);
        }
        self.add_story(&[delete]);
        self.add_story(&[delete, create]);
        // With one object, to delete it is to delete all.
        if reference.managed.len() > 1 {
            for object in &reference.managed {
                self.add_story(&[&[Step::Delete(object.clone())]]);
            }
        }
        for (name, _) in &setup.own_steps {
            let own = [Step::Own(name.clone())];
            self.add_story(&[&own]);
            self.add_story(&[&own, delete]);
        }
    }

    fn add_drift_stories(&mut self) {
        let Self { setup, reference, delete, .. } = *self;
        if !reference.checks_in_cloud(CloudRule::DriftIsMended) {
            return;
        }
        for drift in &reference.cloud.drifts {
            match drift {
                // A field that the first version leaves out drifts only under a later one.
                Step::Tamper(version, ..) if setup.first_version(version) != version => {
                    self.add_story(&[&[Step::Apply(version.clone())], slice::from_ref(drift)])
                }
                _ => self.add_story(&[slice::from_ref(drift)]),
            }
        }
        for outside_deletion in reference.cloud.outside_deletions.iter().map(slice::from_ref) {
            self.add_story(&[outside_deletion]);
            self.add_story(&[outside_deletion, delete]);
        }
    }

    fn add_namesake_stories(&mut self) {
        let Self { reference, create, pause, delete, .. } = *self;
        if !reference.checks_in_cloud(CloudRule::NothingForeignIsTouched) {
            return;
        }
        for namesake in reference.cloud.namesakes.iter().map(slice::from_ref) {
            self.add(Priority::Story, &[namesake, create]);
            self.add(Priority::Story, &[namesake, create, pause, delete]);
            // The object's own resource goes, and a cleanup then finds someone else's in its place.
            if reference.checks_in_cloud(CloudRule::DriftIsMended) {
                self.add_story(&[&reference.cloud.outside_deletions, &[namesake, delete].concat()]);
            }
        }
        let namespaced = reference.managed.iter().filter(|object| object.target.namespace.is_some());
        let twins = Vec::from_iter(namespaced.cloned().map(Step::Twin));
        if !twins.is_empty() {
            // The empty part gives a pause, since the end of a schedule deletes the twins.
            self.add_story(&[&twins, &[]]);
        }
    }

    fn add_restore_stories(&mut self) {
        let Self { reference, delete, .. } = *self;
        if !reference.checks(CloudRule::RestoreFindsItsOwn) {
            return;
        }
        for object in &reference.managed {
            for restore in [Step::Recreate, Step::Move].map(|step| [step(object.clone())]) {
                self.add_story(&[&restore]);
                self.add_story(&[&restore, &[Step::Confirm(object.clone())], delete]);
            }
        }
    }

    fn add_accident_stories(&mut self) {
        let Self { reference, delete, .. } = *self;
        let edit = Vec::from_iter(reference.faulted_edits.first().cloned().map(Step::Apply));
        if reference.checks(Rule::ClusterMayGoBackwards) {
            self.add_story(&[&[&[Step::Snapshot], &edit[..]].concat(), &[Step::Restore]]);
            self.add_story(&[&[&[Step::Snapshot], delete].concat(), &[Step::Restore]]);
        }
        if !reference.checks(CloudRule::AccidentsTakeNoData) {
            return;
        }
        let uninstall = Vec::from_iter(reference.managed.iter().cloned().map(Step::Uninstall));
        self.add_story(&[&uninstall]);
        self.add_story(&[&uninstall, self.create]);
        if reference.is_all_gated {
            // The copies have the spec from before the edit, and must neither bring that back nor delete anything.
            self.add_story(&[
                &[&[Step::Snapshot], &edit[..]].concat(),
                &[Step::Drill(true)],
                &[Step::Drill(false)],
                &[],
            ]);
        }
    }

    fn add_child_stories(&mut self) {
        let Self { setup, reference, .. } = *self;
        if reference.checks(CloudRule::DriftIsMended) {
            for drift in &reference.child_drifts {
                self.add_story(&[slice::from_ref(drift)]);
            }
        }
        if reference.has_pods && reference.checks(Rule::ReadyWaitsForPods) {
            self.add(Priority::Story, &[&[Step::StallWorkloads(true)], self.create]);
            for edit in &reference.rollouts {
                self.add_story(&[&[Step::StallWorkloads(true), Step::Apply(edit.clone())]]);
            }
        }
        for edit in reference.rollouts.iter().filter(|_| reference.checks(Rule::BadRolloutCanBeUndone)) {
            let revert = Step::Apply(setup.first_version(edit).clone());
            self.add_story(&[
                &[Step::StallWorkloads(true), Step::Apply(edit.clone())],
                &[Step::StallWorkloads(false), revert],
            ]);
        }
    }

    fn add_rotation_and_upgrade_stories(&mut self) {
        let Self { setup, reference, delete, .. } = *self;
        for rotation in reference.rotations.steps.iter().map(slice::from_ref) {
            self.add_story(&[rotation]);
            self.add_story(&[rotation, delete]);
        }
        if setup.upgrade.is_none() {
            return;
        }
        let upgrade = [Step::Upgrade];
        self.add_story(&[&upgrade]);
        self.add_story(&[&upgrade, delete]);
        // An attempt on each object at once, for a scenario in which nothing waits for a resync.
        self.add_story(&[&upgrade, &self.retry()]);
        for edit in &reference.faulted_edits {
            let apply = [Step::Apply(edit.clone())];
            self.add_story(&[&upgrade, &apply]);
            self.add_story(&[&apply, &upgrade, &[Step::Apply(setup.first_version(edit).clone())]]);
        }
    }

    fn retry(&self) -> Schedule {
        self.reference.managed.iter().cloned().map(Step::Retry).collect()
    }

    /// Adds faults in a create, in each edit, in each rotation, in a delete, and in a retry of what is Ready.
    fn add_faults(&mut self) {
        let Self { setup, reference, create, create_and_wait, delete, .. } = *self;
        let delete_and_crash = [delete, &[Step::Crash]].concat();
        let mut interruptions = vec![delete.to_vec(), delete_and_crash];
        interruptions.extend(reference.faulted_edits.iter().map(|edit| vec![Step::Apply(edit.clone())]));
        self.add_faults_in(&Phase { before: &[], change: create, interruptions: &interruptions });
        // The library's time-out ends any call that hangs, so one is enough.
        self.add(Priority::Story, &[&[Step::Fault(Fault::Hang)], create_and_wait]);
        // Faults at the library's own writes come last, and a large scenario may reach none of them.
        for fault in [Step::LoseWriteReply(0), Step::FailStatusWrites(1)] {
            self.add(Priority::Story, &[&[fault], create_and_wait]);
        }

        for edit in &reference.faulted_edits {
            let revert = vec![Step::Apply(setup.first_version(edit).clone())];
            self.add_faults_in(&Phase {
                before: create_and_wait,
                change: &[Step::Apply(edit.clone())],
                interruptions: &[revert, delete.to_vec()],
            });
        }
        for rotation in reference.rotations.steps.iter().map(slice::from_ref) {
            self.add_faults_in(&Phase {
                before: create_and_wait,
                change: rotation,
                interruptions: &[rotation.to_vec()],
            });
        }
        self.add_faults_in(&Phase { before: create_and_wait, change: delete, interruptions: &[] });
        // Code that reads twice gets over one failure, even if it takes that for an answer.
        let outage = [Step::Fault(Fault::Outage(plain_failure(), reference.pause))];
        self.add(Priority::Story, &[create_and_wait, &outage, delete, self.pause]);

        let retry = self.retry();
        self.add_faults_in(&Phase { before: create_and_wait, change: &retry, interruptions: &[] });
    }

    fn add_faults_in(&mut self, phase: &Phase<'_>) {
        let rehearsal = self.rehearse(phase);
        self.add_faults_at_calls(phase, &rehearsal.cloud_calls);
        self.add_faults_at_writes(phase, rehearsal.cluster_writes);
        // A resync that falls into the pause mends a write that was left out. It cannot fall into both of these.
        let later = [phase.before, &[Step::Advance(HOUR / 2)]].concat();
        let lead_ins = if phase.before.is_empty() { vec![phase.before] } else { vec![phase.before, &later] };
        for passed in 0..rehearsal.child_writes {
            for before in &lead_ins {
                self.add(
                    Priority::AtWrite,
                    &[before, &[Step::FailChildWrite(passed)], phase.change, self.pause],
                );
            }
        }
    }

    fn rehearse(&self, phase: &Phase<'_>) -> Rehearsal {
        let mut sim = self.setup.start(self.seed, &[]);
        for step in phase.before {
            sim.step(step.clone());
        }
        let calls_before = sim.world().ledger.lock().calls.len();
        let writes_before = sim.world().ledger.lock().accepted_writes;
        let child_writes_before = sim.child_writes();
        for step in phase.change {
            sim.step(step.clone());
        }
        sim.advance(self.reference.pause);
        let ledger = sim.world().ledger.lock();
        Rehearsal {
            cloud_calls: ledger.calls[calls_before..].to_vec(),
            cluster_writes: ledger.accepted_writes - writes_before,
            child_writes: (ledger.child_writes - child_writes_before) as u32,
        }
    }

    fn add_faults_at_calls(&mut self, phase: &Phase<'_>, calls: &[Call]) {
        let Phase { before, change, interruptions } = *phase;
        for (passed, call) in (0..).zip(calls) {
            let priority = priority_at(call, &calls[..passed as usize]);
            // To lose the reply to a read is only to fail it.
            let lost = (!call.access.is_read()).then_some(Fault::LoseReply);
            for fault in lost.into_iter().chain([Fault::Fail(plain_failure())]) {
                let fault = [Step::Fault(Fault::After(passed, Box::new(fault)))];
                // It ends with a pause, since a fault that has not struck by the end of a schedule is withdrawn.
                self.add(priority, &[before, &fault, change, self.pause]);
            }
            // An upgrade is a crash too, after which other code must carry on from what the call has left.
            let stops = [Some(vec![Step::Crash]), self.setup.upgrade.as_ref().map(|_| vec![Step::Upgrade])];
            let until_then = [before, change, &[Step::AdvanceCalls(passed + 1)]].concat();
            for stop in stops.iter().flatten() {
                self.add(priority, &[&until_then, stop]);
            }
            for interruption in interruptions {
                self.add(priority.of_interruption(), &[&until_then, interruption]);
            }
        }
    }

    fn add_faults_at_writes(&mut self, phase: &Phase<'_>, writes: u32) {
        let Phase { before, change, interruptions } = *phase;
        for passed in 0..writes {
            // Polling writes status again and again, so the middle of a long phase is all alike.
            let is_near_an_end = passed < 4 || passed + 2 >= writes;
            let is_telling = is_near_an_end || self.reference.has_children;
            let priority = if is_telling { Priority::AtClusterWrite } else { Priority::AtRepeat };
            self.add(priority, &[before, &[Step::LoseWriteReply(passed)], change, self.pause]);
            for stop in [Step::Crash, Step::LoseDisk] {
                self.add(priority, &[before, change, &[Step::AdvanceWrites(passed + 1), stop]]);
            }
            // With children, these writes are the operator's real work, and people can come between them.
            for then in interruptions.iter().filter(|_| self.reference.has_children) {
                self.add(Priority::AtRepeat, &[before, change, &[Step::AdvanceWrites(passed + 1)], then]);
            }
        }
    }
}
