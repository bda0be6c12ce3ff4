//! What can happen in a simulation.

use std::{fmt, time::Duration};

use kube::Resource;
use serde::Serialize;
use serde_json::{Value, json};

use super::Fault;
use crate::{
    author::target_of,
    lifecycle::{Period, Target},
    status::patch::{fields, merge_patch},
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

impl Object {
    /// Its name.
    pub fn name(&self) -> &str {
        self.target.name.as_deref().unwrap_or_default()
    }

    /// Another version of it, changed by a JSON merge patch such as `{"spec": {"size": 2}}`.
    pub fn patched(&self, patch: Value) -> Self {
        let mut version = self.clone();
        json_patch::merge(&mut version.json, &patch);
        version
    }

    /// The JSON merge patch that makes this version of `earlier`.
    pub(super) fn patch_from(&self, earlier: &Self) -> Value {
        merge_patch(&fields(&earlier.json), fields(&self.json)).into()
    }

    /// Whether the two differ at most in fields that are null.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.target == other.target && fields(&self.json) == fields(&other.json)
    }

    /// An object with no content, for a step that only needs to say which is meant.
    pub(super) fn reference_to(target: Target) -> Self {
        Self { target, json: json!({}) }
    }

    /// The same object under another name.
    pub(super) fn renamed(&self, name: &str) -> Self {
        let target = self.target.at(self.target.namespace.as_deref(), Some(name));
        Self { target, ..self.patched(json!({"metadata": {"name": name}})) }
    }

    /// The same object in another namespace, if its kind has them.
    pub(super) fn twin(&self) -> Self {
        let mut twin = self.clone();
        if let Some(namespace) = &mut twin.target.namespace {
            *namespace = "elsewhere".into();
        }
        twin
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

/// One thing that happens. Only [`Step::Sleep`] and those that advance take time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step {
    /// Creates the object, or replaces its spec. Labels and annotations are merged, and a status
    /// that it has is written too.
    Apply(Object),
    /// Deletes the object, subject to its finalizers.
    Delete(Object),
    /// Sets its retry annotation to a new value.
    Retry(Object),
    /// With true, pauses the object. With false, resumes it.
    Pause(Object, bool),
    /// Lets time pass.
    Advance(Duration),
    /// Kills the operator, and starts it again on its store.
    Crash,
    /// Kills the operator, and starts it again with an empty store.
    LoseDisk,
    /// Kills the operator, and lets the other of two replicas lead, with whatever its store has.
    Failover,
    /// Fails this many status writes.
    FailStatusWrites(u32),
    /// Delays each watch event from now on by this long.
    DelayWatches(Duration),
    /// Drops watch events for this long, after which the watches list again.
    DropWatches(Duration),
    /// Puts a fault into the next calls to the fake cloud, or through [`World::client`](super::World::client).
    Fault(Fault),
    /// Delays the leader's commits for this long. A crash meanwhile loses them.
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
    /// Lets time pass, an hour at most, until this many more calls have been made, to the cloud or through the
    /// client. The last has had its effect, and its reply is on the way.
    AdvanceCalls(u32),
    /// As [`AdvanceCalls`](Self::AdvanceCalls), for the library's writes to the cluster.
    AdvanceWrites(u32),
    /// This many writes to the cluster pass. The next takes effect, and its reply is lost.
    LoseWriteReply(u32),
    /// As someone in the [cloud](super::Cloud)'s console: patches the object's resources of this
    /// kind. Null deletes those that are not in use.
    Tamper(Object, String, Value),
    /// Someone else makes a resource of this kind, with these fields, unless its name is taken or
    /// has only just come free. A scenario removes it again once the faults have stopped.
    Plant(String, Value),
    /// Applies the object in another namespace too. A scenario deletes that one once the faults have stopped.
    Twin(Object),
    /// As `kubectl rearm approve`, if the plan in its status waits for that.
    Approve(Object),
    /// As `kubectl rearm abandon`: sets its deletion policy.
    Abandon(Object),
    /// As `kubectl delete --all`: deletes every object of its kind in its namespace.
    DeleteAll(Object),
    /// Deletes the CRD of its kind, and so every object of that. The CRD is installed again once they have gone.
    Uninstall(Object),
    /// Restores the last [snapshot](Self::Snapshot) into a second cluster, with an operator of its own on
    /// the same cloud. With false, it deletes every object there.
    Drill(bool),
    /// With true, the object does not decode, as when it is nested too deeply. That lasts until false, or until faults stop.
    Spoil(Object, bool),
    /// With true, RBAC forbids each watch that is kept to this namespace. That lasts until false, or until faults stop.
    ForbidNamespace(String, bool),
    /// Every watch's connection is forgotten. Its events come when the operator has noticed, 35 s later.
    SilenceWatches,
    /// This many of the library's writes of children pass. The next is refused with 429.
    FailChildWrite(u32),
    /// Someone deletes the child of this name, such as `ConfigMap default/web`.
    DeleteChild(String),
    /// Someone changes the child of this name by a JSON merge patch.
    EditChild(String, Value),
    /// With true, a workload that is made or changed from now on does not turn Ready. With false, later ones do again.
    /// One that has stalled stays so until its spec changes, or faults stop.
    StallWorkloads(bool),
    /// Gives new passwords to the Secret of this name, such as `Secret default/login`.
    Rotate(String),
    /// Changes to the [scenario's second release](super::Scenario::upgrade). A bare simulator has
    /// [a method](super::Simulator::upgrade) for that.
    Upgrade,
    /// The [scenario's own step](super::Scenario::step) of this name. A bare simulator has none.
    Own(String),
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

impl Step {
    /// Whether the step can take from an object what the operator has written to it.
    pub(super) fn turns_back_objects(&self) -> bool {
        matches!(self, Self::Restore | Self::Replace(_) | Self::Recreate(_) | Self::Move(_))
    }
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
            Self::Spoil(object, true) => write!(f, "make {} undecodable", object.target),
            Self::Spoil(object, false) => write!(f, "make {} decode again", object.target),
            Self::ForbidNamespace(name, is_forbidden) => {
                write!(f, "{} namespace {name}", if *is_forbidden { "forbid" } else { "allow" })
            }
            Self::SilenceWatches => f.write_str("silence every watch"),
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
            Self::AdvanceCalls(count) => write!(f, "wait until call {count} has had its effect"),
            Self::AdvanceWrites(count) => write!(f, "wait until write {count} has reached the cluster"),
            Self::LoseWriteReply(count) => {
                write!(f, "lose the reply to write {} to the cluster", count.saturating_add(1))
            }
            Self::Tamper(object, kind, Value::Null) => {
                write!(f, "someone deletes the {kind} of {}", object.target)
            }
            Self::Tamper(object, kind, patch) => {
                write!(f, "someone sets {patch} on the {kind} of {}", object.target)
            }
            Self::Plant(kind, fields) => write!(f, "someone else makes {kind} {fields}"),
            Self::Twin(object) => write!(f, "apply {:?}", object.twin()),
            Self::Approve(object) => write!(f, "approve the plan of {}", object.target),
            Self::Abandon(object) => write!(f, "abandon {}", object.target),
            Self::DeleteAll(object) => {
                write!(f, "delete every {}", object.target.at(object.target.namespace.as_deref(), None))
            }
            Self::Uninstall(object) => write!(f, "delete the CRD of {}", object.target.kind),
            Self::Drill(true) => f.write_str("restore the snapshot into a second cluster"),
            Self::Drill(false) => f.write_str("delete every object of the second cluster"),
            Self::FailChildWrite(count) => write!(f, "fail write {} of a child", count.saturating_add(1)),
            Self::DeleteChild(child) => write!(f, "someone deletes {child}"),
            Self::EditChild(child, patch) => write!(f, "someone sets {patch} on {child}"),
            Self::StallWorkloads(true) => f.write_str("rollouts that begin from now on never end"),
            Self::StallWorkloads(false) => f.write_str("rollouts that begin from now on end"),
            Self::Rotate(secret) => write!(f, "rotate {secret}"),
            Self::Upgrade => f.write_str("upgrade the operator"),
            Self::Own(name) => f.write_str(name),
            Self::Sleep(time) => write!(f, "the host sleeps for {}", Period::every(*time)),
        }
    }
}
