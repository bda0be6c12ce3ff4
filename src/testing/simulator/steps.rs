//! What each step does to a simulation.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Drill, Simulator, new_store};
use crate::{
    annotations,
    engine::Part,
    lifecycle::{
        Target,
        time::{LONGEST, after},
    },
    testing::{
        Fault, Object, Step, backups,
        cloud::CloudState,
        cluster::FakeCluster,
        hazard::Hazard,
        objects::{Backup, Objects},
        refusal::Refusal,
        replica::Role,
        secrets,
        tripwire::Counted,
    },
};

impl Simulator {
    /// Does one thing. The operator reacts when time next passes.
    pub fn step(&mut self, step: Step) {
        let now = self.now();
        self.has_gone_backwards |= step.turns_back_objects() || matches!(step, Step::SecondOperator(_));
        self.with_accidents(|accidents| accidents.before(&step));
        if matches!(step, Step::DeleteAll(_) | Step::Uninstall(_) | Step::Drill(true)) {
            self.count(Hazard::Accident);
        }
        match step {
            // What people do to objects.
            Step::Apply(object) => self.change(|objects| objects.upsert(&object)),
            Step::Twin(object) => self.apply(object.twin()),
            Step::Copy(object, name) => self.change(|objects| objects.copy(&object.target, &name)),
            Step::Delete(object) => {
                self.change(|objects| backups::delete(&self.world, objects, &object.target))
            }
            Step::Retry(object) => {
                let token = self.random.u64(..).to_string();
                self.annotate(object, annotations::RETRY, Some(&token));
            }
            Step::Pause(object, paused) => {
                self.annotate(object, annotations::PAUSED, paused.then_some("true"))
            }
            Step::Approve(object) => self.with_accidents(|accidents| accidents.approve(&object.target)),
            Step::Abandon(object) => self.annotate(object, annotations::DELETION_POLICY, Some("abandon")),
            Step::Confirm(object) => self.confirm_inherited(&object),
            Step::Rotate(secret) => self.rotate(&secret),

            // Children.
            Step::DeleteChild(child) => self.tamper_with_child(&child, None),
            Step::EditChild(child, patch) => self.tamper_with_child(&child, Some(&patch)),
            Step::StallWorkloads(are_stalling) => self.objects.lock().workloads.are_stalling = are_stalling,

            // Time.
            Step::Advance(time) => self.advance(time),
            Step::AdvanceCalls(count) => self.advance_by(Counted::CloudCall, count),
            Step::AdvanceWrites(count) => self.advance_by(Counted::ClusterWrite, count),
            Step::Sleep(length) => self.change(|_| self.world.clock.follow(after(now, length))),

            // The operator and its disk.
            Step::Crash => self.start(),
            Step::LoseDisk => self.lose_disk(),
            Step::Failover => self.fail_over(),
            Step::DelayCommits(length) => {
                self.commits_resume = Some(after(now, length));
                self.store.stall(true);
            }
            Step::SecondOperator(true) => self.start_second_operator(),
            Step::SecondOperator(false) => self.stop_second_operator(),

            // Writes to the cluster.
            Step::FailStatusWrites(count) => self.cluster.faults.lock().failing_status_writes = count,
            Step::LoseWriteReply(count) => self.cluster.faults.lock().replies_left = Some(count),
            Step::FailChildWrite(count) => self.cluster.faults.lock().child_writes_left = Some(count),
            Step::RefuseWrites(which, length) => {
                self.cluster.faults.lock().refused = Some((which, after(now, length)))
            }

            // Watches.
            Step::DelayWatches(delay) => self.objects.lock().watches.delay = delay.min(LONGEST),
            Step::DropWatches(length) => {
                self.change(|objects| objects.watches.drop_until(after(now, length)))
            }
            Step::FailWatches(length) => {
                let error =
                    Refusal::new(503, "ServiceUnavailable", "the simulator failed this watch").failure();
                self.change(|objects| objects.watches.fail_until(after(now, length), error));
            }
            Step::SilenceWatches => self.change(|objects| objects.watches.silence()),
            Step::ForbidNamespace(name, is_forbidden) => {
                self.change(|objects| objects.watches.set_forbidden(&name, is_forbidden))
            }
            Step::Spoil(object, is_spoilt) => {
                let why = is_spoilt.then_some("the simulator has spoilt it");
                self.annotate(object, annotations::UNREADABLE, why);
            }

            // Backups and accidents.
            Step::Snapshot => self.change(Objects::take_snapshot),
            Step::Restore => self.restore(),
            Step::Replace(object) => self.change(|objects| backups::replace(&self.world, objects, object)),
            Step::Recreate(object) => self.recreate(&object.target, Backup::WithStatus),
            Step::Move(object) => self.recreate(&object.target, Backup::WithoutStatus),
            Step::DeleteAll(object) => self.with_accidents(|accidents| accidents.delete_all(&object.target)),
            Step::Uninstall(object) => self.with_accidents(|accidents| accidents.uninstall(&object.target)),
            Step::Drill(true) => self.begin_drill(),
            Step::Drill(false) => self.delete_all_in_drill(),

            // The cloud.
            Step::Fault(fault) => self.world.faults.lock().add(fault, now),
            Step::Tamper(object, kind, patch) => self.tamper(&object, &kind, &patch),
            Step::Plant(kind, fields) => {
                if CloudState::with(&self.world, |state| state.model.plant(&kind, fields, now)) {
                    self.count(Hazard::Namesake);
                }
            }

            // Only a scenario knows what these do.
            Step::Own(_) | Step::Upgrade => {}
        }
    }

    /// [`Step::Apply`]
    pub fn apply(&mut self, object: impl Into<Object>) {
        self.step(Step::Apply(object.into()));
    }

    /// [`Step::Delete`]
    pub fn delete(&mut self, object: impl Into<Object>) {
        self.step(Step::Delete(object.into()));
    }

    /// [`Step::Fault`]
    pub fn fault(&mut self, fault: Fault) {
        self.step(Step::Fault(fault));
    }

    /// Sets or removes an annotation.
    pub fn annotate(&mut self, object: impl Into<Object>, key: &str, value: Option<&str>) {
        self.change(|objects| objects.annotate(&object.into().target, key, value));
    }

    /// Ends every fault, delay and pause, and stops a second operator and a drill.
    pub fn heal(&mut self) {
        self.end_drill();
        *self.world.faults.lock() = Default::default();
        *self.cluster.faults.lock() = Default::default();
        self.resume_commits();
        self.step(Step::DelayWatches(Duration::ZERO));
        self.change(|objects| {
            objects.watches.end_outage();
            objects.watches.allow_all();
            objects.make_all_readable();
            objects.workloads.heal();
        });
        self.stop_second_operator();
        for (target, object) in self.managed() {
            if object.annotations().contains_key(annotations::PAUSED) {
                self.change(|objects| objects.annotate(&target, annotations::PAUSED, None));
            }
        }
    }

    fn confirm_inherited(&mut self, object: &Object) {
        if let Some(id) = self.lifecycle(object).inherited_id() {
            // A request that equals its echo counts as handled, and a backup carries both.
            self.annotate(object, annotations::ADOPTED, None);
            self.annotate(object, annotations::ADOPT, Some(id));
        }
    }

    fn lose_disk(&mut self) {
        self.stop();
        self.count(Hazard::LostDisk);
        self.store = new_store(&mut self.random);
        self.restart_leader(Role::NewLeader);
    }

    /// Swaps the two replicas' stores, so that the next failover comes back to a log that is out of date.
    fn fail_over(&mut self) {
        self.stop();
        self.count(Hazard::LostDisk);
        let next = self.standby_store.take().unwrap_or_else(|| new_store(&mut self.random));
        self.standby_store = Some(std::mem::replace(&mut self.store, next));
        self.restart_leader(Role::NewLeader);
    }

    fn start_second_operator(&mut self) {
        self.step(Step::SecondOperator(false));
        let store = new_store(&mut self.random);
        self.second = Some(self.launch(&self.cluster.clone(), &store, Role::Second));
        CloudState::with(&self.world, |state| state.ownership.exemptions.second_operator_runs(true));
    }

    fn stop_second_operator(&mut self) {
        if let Some(second) = self.second.take() {
            second.kill(&self.runtime);
            CloudState::with(&self.world, |state| state.ownership.exemptions.second_operator_runs(false));
        }
    }

    fn restore(&self) {
        self.count(Hazard::EtcdRestore);
        self.change(|objects| backups::restore(&self.world, objects));
        // Two operators undo each other's checkpoints, so neither can tell a restore.
        let witness = self.second.is_none().then_some(&self.store);
        self.with_accidents(|accidents| accidents.after_restore(witness));
    }

    fn recreate(&self, target: &Target, backup: Backup) {
        let mut kinds = self.leader.iter().flat_map(|leader| &leader.config.kinds);
        let has_identity = kinds.any(|kind| kind.target.kind == target.kind && kind.options.has_identity());
        self.change(|objects| backups::recreate(&self.world, objects, target, backup, has_identity));
    }

    fn begin_drill(&mut self) {
        self.end_drill();
        let mut objects = Objects::new(self.random.u64(..), self.world.clock.clone());
        self.with_accidents(|accidents| accidents.restore_for_drill(&mut objects));
        let cluster = FakeCluster::new(Arc::new(Mutex::new(objects)), &self.world);
        let store = new_store(&mut self.random);
        let operator = self.launch(&cluster, &store, Role::Leader);
        self.drill = Some(Drill { cluster, operator });
    }

    /// The drill's operator keeps running, since what it does about these deletions is the test.
    fn delete_all_in_drill(&self) {
        let Some(Drill { cluster, operator }) = &self.drill else { return };
        let _context = self.runtime.enter();
        let mut objects = cluster.objects.lock();
        for kind in &operator.config.kinds {
            for target in objects.all_of(&kind.target) {
                objects.delete(&target).ok();
            }
        }
    }

    fn end_drill(&mut self) {
        if let Some(drill) = self.drill.take() {
            drill.operator.kill(&self.runtime);
        }
    }

    fn rotate(&self, secret: &str) {
        self.change(|objects| {
            let Some(target) = objects.named(secret).filter(Target::is_secret) else { return };
            let Some(patch) = objects.get(&target).map(secrets::rotation) else { return };
            if objects.patch(&target, Part::Metadata, &patch).is_ok() {
                self.count(Hazard::Rotation);
            }
        });
    }

    /// Patches the child, or with no patch deletes it.
    fn tamper_with_child(&self, child: &str, patch: Option<&Value>) {
        self.change(|objects| {
            let Some(target) = objects.named(child) else { return };
            let version = objects.version;
            match patch {
                Some(patch) => _ = objects.patch(&target, Part::Metadata, patch),
                None => backups::delete(&self.world, objects, &target),
            }
            if objects.version != version {
                self.count(Hazard::ChildDrift);
            }
        });
    }

    fn tamper(&self, object: &Object, kind: &str, patch: &Value) {
        let uid = self.uid(object).unwrap_or_default();
        let now = self.now();
        let has_changed =
            CloudState::with(&self.world, |state| state.tamper_with_own(&uid, kind, patch, now));
        if !has_changed {
            return;
        }
        if patch.is_null() {
            self.with_accidents(|accidents| accidents.after_deletion_outside(&object.target));
            self.count(Hazard::Vanishing);
        } else {
            self.count(Hazard::Drift);
        }
    }
}
