//! Schedules that aim: each plain story once, and then a fault at each call and each write in turn.
//!
//! A saved regression is only a seed and a place in the list, so the order in which schedules are added matters.

use std::slice;

use super::{reference::Reference, setup::Setup};
use crate::{
    Class, Failure,
    testing::{
        CloudRule, Fault, Object, Step,
        ledger::{Access, Call},
    },
};

type Schedule = Vec<Step>;

/// How much a schedule is likely to show. Where not all can be tried, the first go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    /// What people do, with no fault.
    Story,
    AtCloudWrite,
    /// At a read with an answer that it has not had before.
    AtNewAnswer,
    AtClusterWrite,
    /// At a call with the answer that it had before, as when polling.
    AtRepeat,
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
}

/// The priority of a fault at `call`, which comes after `earlier`.
fn priority_at(call: &Call, earlier: &[Call]) -> Priority {
    let is_same =
        |other: &&Call| (&other.by, &other.what, &other.answer) == (&call.by, &call.what, &call.answer);
    let repeats = earlier.iter().filter(is_same).count();
    match (call.access, repeats) {
        // Calls of unknown access can all look alike, and any may be a write.
        (Access::Write, 0) | (Access::Unknown, 0..3) => Priority::AtCloudWrite,
        (Access::Read, 0) => Priority::AtNewAnswer,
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
        for edit in setup.edits() {
            let apply = [Step::Apply(edit.clone())];
            let revert = [Step::Apply(setup.first_version(edit).clone())];
            self.add_story(&[&apply]);
            self.add_story(&[&apply, &revert]);
            self.add_story(&[&apply, delete]);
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
        if !reference.checks(CloudRule::DriftIsMended) {
            return;
        }
        for drift in &reference.drifts {
            self.add_story(&[slice::from_ref(drift)]);
            // A field that the first version leaves out drifts only under a later one.
            let is_of_same_object =
                |edit: &&Object| matches!(drift, Step::Tamper(object, ..) if object.target == edit.target);
            for edit in setup.edits().filter(is_of_same_object) {
                self.add_story(&[&[Step::Apply(edit.clone())], slice::from_ref(drift)]);
            }
        }
        for outside_deletion in reference.outside_deletions.iter().map(slice::from_ref) {
            self.add_story(&[outside_deletion]);
            self.add_story(&[outside_deletion, delete]);
        }
    }

    fn add_namesake_stories(&mut self) {
        let Self { reference, create, pause, delete, .. } = *self;
        if !reference.checks(CloudRule::NothingForeignIsTouched) {
            return;
        }
        for namesake in reference.namesakes.iter().map(slice::from_ref) {
            self.add(Priority::Story, &[namesake, create]);
            self.add(Priority::Story, &[namesake, create, pause, delete]);
            // The object's own resource goes, and a cleanup then finds someone else's in its place.
            if reference.checks(CloudRule::DriftIsMended) {
                self.add_story(&[&reference.outside_deletions, &[namesake, delete].concat()]);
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

    /// Adds faults in a create, in each edit, in a delete, and in a retry of what is Ready.
    fn add_faults(&mut self) {
        let Self { setup, reference, create, create_and_wait, delete, .. } = *self;
        let delete_and_crash = [delete, &[Step::Crash]].concat();
        let mut interruptions = vec![delete.to_vec(), delete_and_crash];
        interruptions.extend(setup.edits().map(|edit| vec![Step::Apply(edit.clone())]));
        self.add_faults_in(&Phase { before: &[], change: create, interruptions: &interruptions });

        for edit in setup.edits() {
            let revert = vec![Step::Apply(setup.first_version(edit).clone())];
            self.add_faults_in(&Phase {
                before: create_and_wait,
                change: &[Step::Apply(edit.clone())],
                interruptions: &[revert, delete.to_vec()],
            });
        }
        self.add_faults_in(&Phase { before: create_and_wait, change: delete, interruptions: &[] });

        let retry = Vec::from_iter(reference.managed.iter().cloned().map(Step::Retry));
        self.add_faults_in(&Phase { before: create_and_wait, change: &retry, interruptions: &[] });
    }

    fn add_faults_in(&mut self, phase: &Phase<'_>) {
        let rehearsal = self.rehearse(phase);
        self.add_faults_at_calls(phase, &rehearsal.cloud_calls);
        self.add_faults_at_writes(phase, rehearsal.cluster_writes);
    }

    fn rehearse(&self, phase: &Phase<'_>) -> Rehearsal {
        let mut sim = self.setup.start(self.seed);
        for step in phase.before {
            sim.step(step.clone());
        }
        let calls_before = sim.world().ledger.lock().calls.len();
        let writes_before = sim.world().ledger.lock().accepted_writes;
        for step in phase.change {
            sim.step(step.clone());
        }
        sim.advance(self.reference.pause);
        let ledger = sim.world().ledger.lock();
        Rehearsal {
            cloud_calls: ledger.calls[calls_before..].to_vec(),
            cluster_writes: ledger.accepted_writes - writes_before,
        }
    }

    fn add_faults_at_calls(&mut self, phase: &Phase<'_>, calls: &[Call]) {
        let Phase { before, change, interruptions } = *phase;
        for (passed, call) in (0..).zip(calls) {
            let priority = priority_at(call, &calls[..passed as usize]);
            // To lose the reply to a read is only to fail it.
            let lost = (call.access != Access::Read).then_some(Fault::LoseReply);
            for fault in lost.into_iter().chain([Fault::Fail(plain_failure())]) {
                let fault = [Step::Fault(Fault::After(passed, Box::new(fault)))];
                // It ends with a pause, since a fault that has not struck by the end of a schedule is withdrawn.
                self.add(priority, &[before, &fault, change, self.pause]);
            }
            for then in [vec![Step::Crash]].iter().chain(interruptions) {
                self.add(priority, &[before, change, &[Step::AdvanceCalls(passed + 1)], then]);
            }
        }
    }

    fn add_faults_at_writes(&mut self, phase: &Phase<'_>, writes: u32) {
        let Phase { before, change, .. } = *phase;
        for passed in 0..writes {
            // Polling writes status again and again, so the middle of a long phase is all alike.
            let is_near_an_end = passed < 4 || passed + 2 >= writes;
            let priority = if is_near_an_end { Priority::AtClusterWrite } else { Priority::AtRepeat };
            self.add(priority, &[before, &[Step::LoseWriteReply(passed)], change, self.pause]);
            for stop in [Step::Crash, Step::LoseDisk] {
                self.add(priority, &[before, change, &[Step::AdvanceWrites(passed + 1), stop]]);
            }
        }
    }
}
