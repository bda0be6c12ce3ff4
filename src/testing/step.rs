//! What can happen in a simulation.

use std::{fmt, time::Duration};

use kube::Resource;
use serde::Serialize;
use serde_json::Value;

use super::Fault;
use crate::{
    author::target_of,
    lifecycle::{Period, Target},
};

/// Any Kubernetes object. A reference to a typed one converts to it, and one with no namespace is
/// put in `default`.
#[derive(Clone, PartialEq)]
pub struct Object {
    pub(super) target: Target,
    pub(super) json: Value,
}

impl<K: Resource<DynamicType = (), Scope: 'static> + Serialize> From<&K> for Object {
    fn from(object: &K) -> Self {
        let (kind, namespaced) = target_of::<K>();
        let namespace = namespaced.then(|| object.meta().namespace.as_deref().unwrap_or("default"));
        Self {
            target: kind.at(namespace, object.meta().name.as_deref()),
            json: serde_json::to_value(object).unwrap_or_default(),
        }
    }
}

impl From<&Object> for Object {
    fn from(object: &Object) -> Self {
        object.clone()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let content = ["spec", "data"].iter().find_map(|part| self.json.get(part)).map(Value::to_string);
        write!(f, "{} {}", self.target, crate::text::cut(&content.unwrap_or_default(), 80))
    }
}

/// One thing that happens. Only [`Step::Advance`] and [`Step::Sleep`] take time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step {
    /// Creates the object, or replaces its spec. Labels and annotations are merged, and a status
    /// that it has is written too.
    Apply(Object),
    /// Deletes it, subject to its finalizers.
    Delete(Object),
    /// Sets its retry annotation to a new value.
    Retry(Object),
    /// Pauses or resumes it.
    Pause(Object, bool),
    /// Lets time pass.
    Advance(Duration),
    /// Kills the operator, and starts it again on its store.
    Crash,
    /// Kills the operator, and starts it again with an empty store.
    LoseDisk,
    /// Kills the operator, and lets the other of two replicas lead, with whatever its store holds.
    Failover,
    /// Fails this many status writes.
    FailStatusWrites(u32),
    /// Delays each watch event from now on by this long.
    DelayWatches(Duration),
    /// Drops watch events for this long, after which the watches list again.
    DropWatches(Duration),
    /// Puts a fault into the fake cloud.
    Fault(Fault),
    /// Holds back the leader's commits for this long. A crash meanwhile loses them.
    DelayCommits(Duration),
    /// Fails every watch and list for this long.
    FailWatches(Duration),
    /// Refuses these writes of the library's for this long.
    RefuseWrites(Refused, Duration),
    /// Saves the cluster, as `etcdctl snapshot save` does.
    Snapshot,
    /// Puts the cluster back to its last snapshot, or with none to empty. No store goes back.
    Restore,
    /// As `kubectl replace`: whatever the manifest lacks goes, finalizers too. Status stays.
    Replace(Object),
    /// As a backup tool: removes it by force, and makes it anew with a new UID and its old status.
    Recreate(Object),
    /// Starts or stops a second operator, with a store of its own and no election.
    SecondOperator(bool),
    /// The host sleeps: the wall clock jumps by this much, and the monotonic one does not.
    Sleep(Duration),
    /// As [`Recreate`](Self::Recreate), with no status.
    Move(Object),
    /// Copies it under this name, with its annotations and its status.
    Copy(Object, String),
    /// As `kubectl rearm adopt`, if it has inherited a resource.
    Confirm(Object),
}

/// Which writes the cluster refuses.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Refused {
    /// A status that sets this top-level field of the author's, with 422.
    Field(String),
    /// A status that sets any field of the author's, with 422.
    AnyField,
    /// Every status, with 403.
    Status,
    /// Every change to finalizers or annotations, with 403.
    Metadata,
    /// Every change to a Secret, with 403.
    Secrets,
    /// Every write, with 429.
    Throttled,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Apply(object) => write!(f, "apply {object:?}"),
            Self::Delete(object) => write!(f, "delete {}", object.target),
            Self::Retry(object) => write!(f, "retry {}", object.target),
            Self::Pause(object, paused) => {
                write!(f, "{} {}", if *paused { "pause" } else { "resume" }, object.target)
            }
            Self::Advance(time) => write!(f, "wait {}", Period::every(*time)),
            Self::Crash => f.write_str("crash and restart"),
            Self::LoseDisk => f.write_str("crash and lose the disk"),
            Self::Failover => f.write_str("fail over to the other replica"),
            Self::FailStatusWrites(count) => write!(f, "fail the next {count} status writes"),
            Self::DelayWatches(time) => write!(f, "delay watch events by {}", Period::every(*time)),
            Self::DropWatches(time) => write!(f, "drop watch events for {}", Period::every(*time)),
            Self::Fault(fault) => fault.fmt(f),
            Self::DelayCommits(time) => write!(f, "hold back commits for {}", Period::every(*time)),
            Self::FailWatches(time) => write!(f, "fail watches for {}", Period::every(*time)),
            Self::RefuseWrites(which, time) => {
                write!(f, "refuse writes ({which:?}) for {}", Period::every(*time))
            }
            Self::Snapshot => f.write_str("take a snapshot of the cluster"),
            Self::Restore => f.write_str("restore the cluster"),
            Self::Replace(object) => write!(f, "replace {object:?}"),
            Self::Recreate(object) => write!(f, "restore {} from a backup", object.target),
            Self::Move(object) => write!(f, "restore {} from a backup with no status", object.target),
            Self::Copy(object, name) => write!(f, "copy {} to {name}", object.target),
            Self::Confirm(object) => write!(f, "confirm what {} has inherited", object.target),
            Self::SecondOperator(on) => write!(f, "{} a second operator", if *on { "start" } else { "stop" }),
            Self::Sleep(time) => write!(f, "the host sleeps for {}", Period::every(*time)),
        }
    }
}
