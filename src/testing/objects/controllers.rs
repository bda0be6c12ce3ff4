//! Kubernetes' own controllers, as far as a reconciler sees them: a workload among the children turns Ready after a
//! while, or never. No Pod is made for it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kube::api::DynamicObject;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Objects,
    workloads::{PLURALS, Revision, is_workload, revision},
};
use crate::{engine::Part, lifecycle::Target};

/// How long a rollout takes.
const ROLLOUT: Duration = Duration::from_secs(30);

/// The status of a workload whose rollout has ended.
fn ready_status(plural: &str, workload: &DynamicObject) -> Value {
    let generation = workload.metadata.generation;
    let replicas = workload.data["spec"]["replicas"].as_i64().unwrap_or(1);
    let condition = |name: &str| json!([{"type": name, "status": "True"}]);
    match plural {
        "jobs" => json!({"succeeded": 1, "conditions": condition("Complete")}),
        "pods" => json!({"phase": "Running", "conditions": condition("Ready")}),
        "persistentvolumeclaims" => json!({"phase": "Bound"}),
        "daemonsets" => json!({
            "observedGeneration": generation, "desiredNumberScheduled": 1, "currentNumberScheduled": 1,
            "updatedNumberScheduled": 1, "numberAvailable": 1, "numberReady": 1, "numberMisscheduled": 0,
        }),
        _ => json!({
            "observedGeneration": generation, "replicas": replicas, "updatedReplicas": replicas,
            "readyReplicas": replicas, "availableReplicas": replicas, "conditions": condition("Available"),
        }),
    }
}

impl Objects {
    /// The children that are workloads, and not yet Ready with their present spec.
    fn rolling_out(&self) -> Vec<(Target, Revision, Value)> {
        let mut all = Vec::new();
        for (key, object) in self.stored.iter().filter(|(key, _)| PLURALS.contains(&key.plural.as_str())) {
            let target = key.target(object);
            let revision = revision(object);
            let is_run_here = is_workload(&target)
                && self.journal.creator_of(object).is_some()
                && !self.workloads.left_to_the_test.contains(&revision.0);
            let status = ready_status(&key.plural, object);
            if is_run_here && object.data["status"] != status {
                all.push((target, revision, status));
            }
        }
        all
    }

    /// Ends the rollouts that are due, and gives when the next one is.
    fn advance_rollouts(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let mut running = BTreeMap::new();
        for (target, revision, status) in self.rolling_out() {
            let if_new = (!self.workloads.are_stalling).then_some(now + ROLLOUT);
            let ends = self.workloads.rollouts.get(&revision).copied().unwrap_or(if_new);
            if ends.is_some_and(|ends| ends <= now) {
                self.put(&target, Part::Status, json!({"metadata": {}, "status": status})).ok();
            } else {
                running.insert(revision, ends);
            }
        }
        self.workloads.rollouts = running;
        self.workloads.rollouts.values().flatten().min().copied()
    }
}

/// The controllers' task, which runs for as long as the simulator does.
pub(in crate::testing) async fn run_workloads(objects: Arc<Mutex<Objects>>) {
    let changed = objects.lock().workloads.changed.clone();
    loop {
        // A statement of its own, so that the lock is released before the wait.
        let next = objects.lock().advance_rollouts();
        match next {
            Some(due) => drop(tokio::time::timeout_at(due, changed.notified()).await),
            None => changed.notified().await,
        }
    }
}
