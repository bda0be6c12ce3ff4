//! Schedules that aim: each plain story once, and then a fault at each call and each write in turn.

use super::{reference::Reference, setup::Setup};
use crate::{
    Class, Failure,
    testing::{
        CloudRule, Fault, Object, Step,
        ledger::{Access, Call},
    },
};

type Schedule = Vec<Step>;

/// Where not all can be tried, the first go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Story,
    AtCloudWrite,
    AtNewAnswer,
    AtClusterWrite,
    /// A call with the answer that it had before, as when polling.
    AtRepeat,
}

pub(super) fn plain_failure() -> Failure {
    Failure::new(Class::Transient, "injected")
}

struct Aim<'a> {
    setup: &'a Setup,
    reference: &'a Reference,
    seed: u64,
    /// Applies the first version of every object.
    create: Schedule,
    /// And waits until they are made.
    made: Schedule,
    /// Deletes all that the operator manages.
    delete: Schedule,
    all: Vec<(Worth, Schedule)>,
}

/// All of them, the most telling first.
pub(super) fn schedules(setup: &Setup, reference: &Reference, seed: u64) -> Vec<Schedule> {
    let create: Schedule = setup.firsts().cloned().map(Step::Apply).collect();
    let made = [&create[..], &[Step::Advance(reference.pause)]].concat();
    let delete = reference.managed.iter().cloned().map(Step::Delete).collect();
    let mut aim = Aim { setup, reference, seed, create, made, delete, all: Vec::new() };
    if !reference.managed.is_empty() {
        aim.stories();
        aim.cloud_stories();
        aim.faults();
    }
    let (mut all, mut random) = (aim.all, fastrand::Rng::with_seed(seed));
    let is_sampled = |worth| worth >= Worth::AtNewAnswer;
    all.sort_by_cached_key(|(worth, _)| (*worth, is_sampled(*worth).then(|| random.u32(..))));
    all.into_iter().map(|(_, schedule)| schedule).collect()
}

impl Aim<'_> {
    fn add(&mut self, worth: Worth, parts: &[&[Step]]) {
        self.all.push((worth, parts.concat()));
    }

    /// Once all is made, with a pause after each part but the last.
    fn story(&mut self, parts: &[&[Step]]) {
        let rest = parts.join(&Step::Advance(self.reference.pause));
        self.all.push((Worth::Story, [self.made.clone(), rest].concat()));
    }

    fn stories(&mut self) {
        let (setup, reference, create, delete) =
            (self.setup, self.reference, self.create.clone(), self.delete.clone());
        self.add(Worth::Story, &[&create]);
        for edit in setup.edits() {
            let [there, back] = [edit, setup.first(edit)].map(|version| [Step::Apply(version.clone())]);
            self.story(&[&there]);
            self.story(&[&there, &back]);
            self.story(&[&there, &delete]);
        }
        self.story(&[&delete]);
        self.story(&[&delete, &create]);
        for object in reference.managed.iter().filter(|_| reference.managed.len() > 1) {
            self.story(&[&[Step::Delete(object.clone())]]);
        }
        for own in setup.own_steps.iter().map(|(name, _)| [Step::Own(name.clone())]) {
            self.story(&[&own]);
            self.story(&[&own, &delete]);
        }
    }

    fn cloud_stories(&mut self) {
        let (setup, reference, create, delete) =
            (self.setup, self.reference, self.create.clone(), self.delete.clone());
        let holds = |rule| reference.uses_cloud && !setup.waived.contains(&rule);
        let pause = [Step::Advance(reference.pause)];
        if holds(CloudRule::DriftIsMended) {
            for drift in &reference.drifts {
                self.story(&[std::slice::from_ref(drift)]);
                // A field that the first version leaves out drifts only under a later one.
                let is_its = |edit: &&Object| matches!(drift, Step::Tamper(object, ..) if object.target == edit.target);
                for edit in setup.edits().filter(is_its) {
                    self.story(&[&[Step::Apply(edit.clone())], std::slice::from_ref(drift)]);
                }
            }
            for vanishing in reference.vanishings.chunks(1) {
                self.story(&[vanishing]);
                self.story(&[vanishing, &delete]);
            }
        }
        for namesake in reference.namesakes.chunks(1).filter(|_| holds(CloudRule::NothingForeignIsTouched)) {
            self.add(Worth::Story, &[namesake, &create]);
            self.add(Worth::Story, &[namesake, &create, &pause, &delete]);
            if holds(CloudRule::DriftIsMended) {
                self.story(&[&reference.vanishings, &[namesake, &delete].concat()]);
            }
        }
        let namespaced = reference.managed.iter().filter(|object| object.target.namespace.is_some());
        let twins = Vec::from_iter(namespaced.cloned().map(Step::Twin));
        if holds(CloudRule::NothingForeignIsTouched) && !twins.is_empty() {
            self.story(&[&twins, &[]]);
        }
        for object in reference.managed.iter().filter(|_| holds(CloudRule::RestoreFindsItsOwn)) {
            for restore in [Step::Recreate, Step::Move].map(|step| [step(object.clone())]) {
                self.story(&[&restore]);
                self.story(&[&restore, &[Step::Confirm(object.clone())], &delete]);
            }
        }
    }

    fn faults(&mut self) {
        let (setup, made, delete) = (self.setup, self.made.clone(), self.delete.clone());
        let edits: Vec<_> = setup.edits().map(|edit| vec![Step::Apply(edit.clone())]).collect();
        let deleted_while_down = [&delete[..], &[Step::Crash]].concat();
        let interruptions = [&[delete.clone(), deleted_while_down], &edits[..]].concat();
        self.phase(&[], &self.create.clone(), &interruptions);
        for (edit, apply) in setup.edits().zip(&edits) {
            self.phase(&made, apply, &[vec![Step::Apply(setup.first(edit).clone())], delete.clone()]);
        }
        self.phase(&made, &delete, &[]);
        self.phase(&made, &Vec::from_iter(self.reference.managed.iter().cloned().map(Step::Retry)), &[]);
    }

    /// The calls to the cloud that `change` leads to, and how many writes to the cluster.
    fn rehearse(&self, before: &[Step], change: &[Step]) -> (Vec<Call>, u32) {
        let mut sim = self.setup.start(self.seed, 0);
        before.iter().for_each(|step| sim.step(step.clone()));
        let (calls, writes) = (sim.world().calls().len(), sim.world().ledger.lock().writes);
        change.iter().for_each(|step| sim.step(step.clone()));
        sim.advance(self.reference.pause);
        let ledger = sim.world().ledger.lock();
        (ledger.calls[calls..].to_vec(), ledger.writes - writes)
    }

    fn phase(&mut self, before: &[Step], change: &[Step], interruptions: &[Schedule]) {
        let (calls, writes) = self.rehearse(before, change);
        // A fault that has not struck by the end of a schedule is withdrawn.
        let pause = [Step::Advance(self.reference.pause)];
        for (passed, call) in (0..).zip(&calls) {
            let is_same = |other: &Call| {
                (&other.by, &other.what, &other.answer) == (&call.by, &call.what, &call.answer)
            };
            let repeats = calls[..passed as usize].iter().filter(|other| is_same(other)).count();
            let worth = match (call.access, repeats) {
                (Access::Write, 0) | (Access::Unknown, 0..3) => Worth::AtCloudWrite,
                (Access::Read, 0) => Worth::AtNewAnswer,
                _ => Worth::AtRepeat,
            };
            // To lose the reply to a read is only to fail it.
            let lost = (call.access != Access::Read).then_some(Fault::LoseReply);
            for fault in lost.into_iter().chain([Fault::Fail(plain_failure())]) {
                self.add(
                    worth,
                    &[before, &[Step::Fault(Fault::After(passed, Box::new(fault)))], change, &pause],
                );
            }
            for then in [vec![Step::Crash]].iter().chain(interruptions) {
                self.add(worth, &[before, change, &[Step::AdvanceCalls(passed + 1)], then]);
            }
        }
        for passed in 0..writes {
            // Polling writes status again and again, so the middle of a long phase is all alike.
            let worth =
                if passed < 4 || passed + 2 >= writes { Worth::AtClusterWrite } else { Worth::AtRepeat };
            self.add(worth, &[before, &[Step::LoseWriteReply(passed)], change, &pause]);
            for stop in [Step::Crash, Step::LoseDisk] {
                self.add(worth, &[before, change, &[Step::AdvanceWrites(passed + 1), stop]]);
            }
        }
    }
}
