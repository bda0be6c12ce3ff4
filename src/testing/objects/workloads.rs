//! Which objects are workloads, and how far each one's rollout has come.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::{ResourceExt, api::DynamicObject};
use tokio::{sync::Notify, time::Instant};

use super::fields::Shape;
use crate::lifecycle::Target;

pub(super) const PLURALS: [&str; 7] =
    ["deployments", "statefulsets", "replicasets", "daemonsets", "jobs", "pods", "persistentvolumeclaims"];

/// One spec of one workload: its UID and its generation.
pub(super) type Revision = (String, Option<i64>);

#[derive(Default)]
pub(in crate::testing) struct Workloads {
    /// A rollout that begins now never ends.
    pub are_stalling: bool,
    /// When each rollout ends, or None if it is stalled.
    pub(super) rollouts: BTreeMap<Revision, Option<Instant>>,
    /// The UIDs of the workloads whose status a test writes itself.
    pub(super) left_to_the_test: BTreeSet<String>,
    pub(super) changed: Arc<Notify>,
}

pub(super) fn revision(workload: &DynamicObject) -> Revision {
    (workload.uid().unwrap_or_default(), workload.metadata.generation)
}

impl Workloads {
    /// Has the controllers look at every workload.
    pub(super) fn wake(&self) {
        self.changed.notify_one();
    }

    /// An object with this plural has been written.
    pub(super) fn notice(&self, plural: &str) {
        if PLURALS.contains(&plural) {
            self.wake();
        }
    }

    /// A test has applied an object that exists. If that is a workload, the test is playing its controller.
    pub(super) fn leave_to_the_test(&mut self, target: &Target, uid: String) {
        if PLURALS.contains(&target.plural.as_str()) {
            self.left_to_the_test.insert(uid);
        }
    }

    pub fn is_stalled(&self, workload: &DynamicObject) -> bool {
        self.rollouts.get(&revision(workload)) == Some(&None)
    }

    /// Begins each stalled rollout again, and stalls no more.
    pub fn heal(&mut self) {
        self.are_stalling = false;
        self.rollouts.retain(|_, ends| ends.is_some());
        self.wake();
    }
}

/// Whether Kubernetes' own controllers give objects of this kind a status.
pub(in crate::testing) fn is_workload(kind: &Target) -> bool {
    PLURALS.contains(&kind.plural.as_str()) && Shape::of(kind).is_built_in()
}

/// Whether this is a workload that keeps at least one pod running.
pub(in crate::testing) fn runs_pods(kind: &Target, object: &DynamicObject) -> bool {
    matches!(kind.plural.as_str(), "deployments" | "statefulsets" | "daemonsets")
        && is_workload(kind)
        && object.data["spec"]["replicas"] != 0
}
