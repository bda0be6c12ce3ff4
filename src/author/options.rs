//! What the author has chosen for one kind, as the rest of the library reads it.

use std::{sync::OnceLock, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::DynamicObject;

use super::Name;
use crate::{
    failure::Rule,
    lifecycle::{Policy, Target, time::DAY},
};

pub(super) const DEFAULT_FINALIZER: &str = "kube-rearm.io/cleanup";

type Test<T> = Box<dyn Fn(&T) -> bool + Send + Sync>;
/// Names the objects to wake when an object of another kind changes.
pub(super) type Mapper = Box<dyn Fn(&DynamicObject) -> Vec<Name> + Send + Sync>;

/// [`KindOptions`](super::KindOptions) with its type erased. The methods of `KindOptions` say what most fields mean.
pub(crate) struct Options {
    pub policy: Policy,
    pub rules: Vec<Rule>,
    pub finalizer: String,
    pub attempt_timeout: Option<Duration>,
    pub operations: OperationLimits,
    /// Whether `status.lifecycle` is written.
    pub checkpoint: bool,
    /// Whether any status is written.
    pub status: bool,
    pub manual_finalizer: bool,
    /// Whether the reconciler has a `cleanup` of its own. It takes an object to find that out, so it
    /// is set from the first one that decodes.
    pub has_cleanup: OnceLock<bool>,
    pub asks_for_identity: bool,
    /// The managed layer runs this kind.
    pub has_outside_resource: bool,
    pub is_disposable: bool,
    /// What the author has asked for about the object's users. [`users`](Self::users) has what applies.
    pub(super) asked_users: Users,
    pub(super) ignores_users: bool,
    /// The Secrets that attempts read are protected by a finalizer.
    pub protects_secrets: bool,
    pub relations: Vec<Relation>,
    /// The name of a reconciler that does not own the kind's status.
    pub name: Option<String>,
    /// How many slots a release has at first. With none, releases are not staged.
    pub release_slots: Option<usize>,
    pub prunes_children: bool,
    pub has_children_anywhere: bool,
    /// What the author has declared of the kinds that attempts touch. Only the roles go by it.
    pub rights: Vec<(Target, Access)>,
    pub map_condition: Box<dyn Fn(Condition) -> Option<Condition> + Send + Sync>,
    pub is_paused: Option<Test<DynamicObject>>,
    /// Whether a change to the label or annotation with this key wakes nothing.
    pub ignores_key: Test<str>,
}

/// What attempts do with the objects of some kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    Read,
    /// Apply fields of objects that are someone else's.
    Patch,
    /// Apply and delete children.
    Apply,
}

/// How long an operation may run, and where it may be polled.
pub(crate) struct OperationLimits {
    pub timeout: Duration,
    /// The hosts that a handle may point to, in lower case. It is empty where the author has named none.
    pub hosts: Vec<String>,
}

/// What a deleted object does about its users, which are the objects that have required it. Each variant
/// includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Users {
    /// No record is kept of who uses the object.
    Untracked,
    /// The object stays Ready for its users while its cleanup is put off.
    KeptUsable,
    /// Cleanup waits for the users in the object's own namespace.
    WaitedFor,
    /// Cleanup waits for the users in every namespace.
    WaitedForAnywhere,
}

impl Options {
    /// Whether the kind needs the finalizer even with no cleanup.
    pub fn needs_finalizer(&self) -> bool {
        self.asks_for_identity || self.asked_users >= Users::WaitedFor
    }

    /// Whether the reconciler is known to have a `cleanup`. It is false until an object has decoded.
    pub fn has_cleanup(&self) -> bool {
        self.has_cleanup.get() == Some(&true)
    }

    /// Whether the kind's objects get an identity. A kind with a cleanup makes something outside, which it
    /// must find again after a restore.
    pub fn has_identity(&self) -> bool {
        // The seed's annotation belongs to whoever owns the kind.
        self.name.is_none() && (self.asks_for_identity || self.has_cleanup())
    }

    /// Whether losing what the kind makes would lose data, which the gate then guards against.
    pub fn holds_data(&self) -> bool {
        (self.has_outside_resource || self.has_cleanup()) && !self.is_disposable
    }

    /// What a deleted object does about its users. A cleanup waits for them, unless the author has chosen
    /// something else.
    pub fn users(&self) -> Users {
        // A named reconciler does not say when the object is Ready, so nothing counts as its user.
        if self.name.is_some() {
            return Users::Untracked;
        }
        let has_chosen = self.ignores_users || self.asked_users != Users::Untracked;
        if self.has_cleanup() && !has_chosen { Users::WaitedFor } else { self.asked_users }
    }
}

/// Another kind whose changes wake this one.
pub(crate) struct Relation {
    pub target: Target,
    pub namespaced: bool,
    /// A label selector that narrows the watch.
    pub labels: Option<String>,
    /// The relation comes from `owns`, and not from `watches`.
    pub is_owned: bool,
    pub wakes: Mapper,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            rules: Vec::new(),
            finalizer: DEFAULT_FINALIZER.into(),
            attempt_timeout: None,
            operations: OperationLimits { timeout: DAY, hosts: Vec::new() },
            checkpoint: true,
            status: true,
            manual_finalizer: false,
            has_cleanup: OnceLock::new(),
            asks_for_identity: false,
            has_outside_resource: false,
            is_disposable: false,
            asked_users: Users::Untracked,
            ignores_users: false,
            protects_secrets: false,
            relations: Vec::new(),
            name: None,
            release_slots: Some(1),
            prunes_children: false,
            has_children_anywhere: false,
            rights: Vec::new(),
            map_condition: Box::new(Some),
            is_paused: None,
            ignores_key: Box::new(|_| false),
        }
    }
}
