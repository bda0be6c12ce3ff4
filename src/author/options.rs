//! What the author has chosen for one kind.

use std::{marker::PhantomData, sync::OnceLock, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Resource, api::DynamicObject, runtime::reflector::ObjectRef};
use serde::de::DeserializeOwned;

use super::{Name, decode, target_of};
use crate::{
    failure::Rule,
    lifecycle::{Policy, Target, time::DAY},
};

type Test<T> = Box<dyn Fn(&T) -> bool + Send + Sync>;
type Mapper = Box<dyn Fn(&DynamicObject) -> Vec<Name> + Send + Sync>;

/// How one kind is managed. Give it to [`Operator::manage_with`](crate::Operator::manage_with).
///
/// ```
/// # use serde::{Deserialize, Serialize};
/// # #[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
/// # #[kube(group = "example.io", version = "v1", kind = "Site", namespaced, status = "kube_rearm::Status")]
/// # struct SiteSpec {}
/// use k8s_openapi::api::apps::v1::Deployment;
///
/// let options = kube_rearm::KindOptions::<Site>::new().finalizer("example.io/site").owns::<Deployment>();
/// ```
#[must_use]
pub struct KindOptions<K> {
    pub(super) options: Options,
    kind: PhantomData<fn(K)>,
}

pub(crate) struct Options {
    pub policy: Policy,
    pub rules: Vec<Rule>,
    pub finalizer: String,
    pub attempt_timeout: Option<Duration>,
    pub operations: OperationLimits,
    pub checkpoint: bool,
    pub status: bool,
    pub manual_finalizer: bool,
    /// Whether the reconciler has a `cleanup` of its own. It takes an object to find that out, so it
    /// is set from the first one that decodes.
    pub has_cleanup: OnceLock<bool>,
    pub asks_for_identity: bool,
    /// The managed layer runs it.
    pub has_outside_resource: bool,
    pub is_disposable: bool,
    /// What the author has asked for. [`users`](Self::users) has what applies.
    asked_users: Users,
    ignores_users: bool,
    pub holds_secrets: bool,
    pub relations: Vec<Relation>,
    pub map_condition: Box<dyn Fn(Condition) -> Option<Condition> + Send + Sync>,
    pub is_paused: Option<Test<DynamicObject>>,
    pub ignores_key: Test<str>,
}

pub(crate) struct OperationLimits {
    pub timeout: Duration,
    /// Where a handle may point. Empty where the author has named no host.
    pub hosts: Vec<String>,
}

/// What a deleted object does about those that have required it. Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Users {
    Unknown,
    Served,
    WaitedFor,
    WaitedForAnywhere,
}

impl Options {
    /// Whether it needs the finalizer even with no cleanup.
    pub fn needs_finalizer(&self) -> bool {
        self.asks_for_identity || self.asked_users >= Users::WaitedFor
    }

    pub fn has_cleanup(&self) -> bool {
        self.has_cleanup.get() == Some(&true)
    }

    /// A kind with a cleanup makes something outside, which it must find again after a restore.
    pub fn has_identity(&self) -> bool {
        self.asks_for_identity || self.has_cleanup()
    }

    /// Whether losing what it makes would lose data, which the gate then guards against.
    pub fn holds_data(&self) -> bool {
        (self.has_outside_resource || self.has_cleanup()) && !self.is_disposable
    }

    /// A cleanup waits for the object's users, unless the author has chosen something else.
    pub fn users(&self) -> Users {
        let has_chosen = self.ignores_users || self.asked_users != Users::Unknown;
        if self.has_cleanup() && !has_chosen { Users::WaitedFor } else { self.asked_users }
    }
}

/// Another kind whose changes wake this one.
pub(crate) struct Relation {
    pub target: Target,
    pub namespaced: bool,
    pub labels: Option<String>,
    pub is_owned: bool,
    pub wakes: Mapper,
}

impl<K> Default for KindOptions<K> {
    fn default() -> Self {
        let options = Options {
            policy: Policy::default(),
            rules: Vec::new(),
            finalizer: "kube-rearm.io/cleanup".into(),
            attempt_timeout: None,
            operations: OperationLimits { timeout: DAY, hosts: Vec::new() },
            checkpoint: true,
            status: true,
            manual_finalizer: false,
            has_cleanup: OnceLock::new(),
            asks_for_identity: false,
            has_outside_resource: false,
            is_disposable: false,
            asked_users: Users::Unknown,
            ignores_users: false,
            holds_secrets: false,
            relations: Vec::new(),
            map_condition: Box::new(Some),
            is_paused: None,
            ignores_key: Box::new(|_| false),
        };
        Self { options, kind: PhantomData }
    }
}

impl<K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned + 'static> KindOptions<K> {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Overrides the operator's policy, wherever `policy` sets something.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.options.policy = policy;
        self
    }

    /// Adds a rule, tried before the operator's rules and the built-in table.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.options.rules.push(rule);
        self
    }

    /// Names the finalizer. The default is `kube-rearm.io/cleanup`.
    pub fn finalizer(mut self, name: impl Into<String>) -> Self {
        self.options.finalizer = name.into();
        self
    }

    /// Leaves it to the reconciler to call [`Attempt::add_finalizer`](crate::Attempt::add_finalizer),
    /// so that a resource that never got as far as making anything is deleted with no cleanup.
    pub fn manual_finalizer(mut self) -> Self {
        self.options.manual_finalizer = true;
        self
    }

    /// Gives each object an [identity](crate::Attempt::identity) that outlives its UID. A kind with a
    /// `cleanup` has one without asking.
    pub fn with_identity(mut self) -> Self {
        self.options.asks_for_identity = true;
        self
    }

    /// Says that what this kind makes holds no data, so that it can be deleted, made again or rolled back
    /// without asking anyone. A kind with a `cleanup` holds data unless it says this.
    pub fn disposable(mut self) -> Self {
        self.options.is_disposable = true;
        self
    }

    pub(crate) fn with_outside_resource(mut self) -> Self {
        self.options.has_outside_resource = true;
        self
    }

    /// Keeps a deleted object Ready for those that have [required](crate::Attempt::require) it, and
    /// for no newcomer, until its cleanup says that it is in progress. See
    /// [`Progress::held`](crate::Progress::held). The cleanup then decides alone, and starts whatever
    /// uses the object.
    pub fn usable_while_held(self) -> Self {
        self.users(Users::Served)
    }

    /// Starts no cleanup while anything in its own namespace uses the object. It includes
    /// [`usable_while_held`](Self::usable_while_held), and is the default for a kind with a `cleanup`.
    pub fn wait_for_users(self) -> Self {
        self.users(Users::WaitedFor)
    }

    /// [`wait_for_users`](Self::wait_for_users) in other namespaces too, so any tenant that can
    /// name the object can hold up its deletion.
    pub fn wait_for_users_anywhere(self) -> Self {
        self.users(Users::WaitedForAnywhere)
    }

    /// Starts cleanup at once, whatever uses the object, as a cleanup that removes its users needs.
    pub fn ignore_users(mut self) -> Self {
        self.options.ignores_users = true;
        self
    }

    pub(crate) fn wait_for_users_unless_ignored(self) -> Self {
        if self.options.ignores_users { self } else { self.wait_for_users() }
    }

    fn users(mut self, least: Users) -> Self {
        self.options.asked_users = self.options.asked_users.max(least);
        self
    }

    /// Keeps each Secret that an attempt reads by name in its own namespace until cleanup is done,
    /// by a finalizer. It needs the rights to patch Secrets and to get their namespace.
    pub fn hold_secrets(mut self) -> Self {
        self.options.holds_secrets = true;
        self
    }

    /// Overrides the operator's time-out for one attempt.
    pub fn attempt_timeout(mut self, timeout: Duration) -> Self {
        self.options.attempt_timeout = Some(timeout);
        self
    }

    /// Sets after how long an [operation](crate::Attempt::operation) that has not ended is a
    /// failure. The default is a day.
    pub fn operation_timeout(mut self, timeout: Duration) -> Self {
        self.options.operations.timeout = timeout;
        self
    }

    /// Lets an [operation](crate::Attempt::operation) be polled only at a URL on this host, such as
    /// `management.azure.com`. Call it again for another.
    ///
    /// Without it, a URL that only status holds, as after a failover, is polled only on Azure's and
    /// Google's API hosts. A handle that is a plain name is always polled.
    pub fn operation_host(mut self, host: impl AsRef<str>) -> Self {
        self.options.operations.hosts.push(host.as_ref().trim().to_lowercase());
        self
    }

    /// Wakes a resource when a `Child` with an owner reference to it changes.
    pub fn owns<Child: Resource<DynamicType = (), Scope: 'static>>(self) -> Self {
        self.owns_matching::<Child>("")
    }

    /// [`owns`](Self::owns), watching only children that match a label selector. What attempts
    /// read is not narrowed by it.
    pub fn owns_matching<Child: Resource<DynamicType = (), Scope: 'static>>(self, selector: &str) -> Self {
        let (owner, namespaced) = target_of::<K>();
        self.relate::<Child>(
            true,
            Some(selector.trim().to_owned()).filter(|labels| !labels.is_empty()),
            Box::new(move |child| {
                let references = child.metadata.owner_references.iter().flatten();
                let group =
                    |api_version: &str| api_version.rsplit_once('/').map(|(group, _)| group.to_owned());
                let ours = references
                    .filter(|r| r.kind == owner.kind && group(&r.api_version) == group(&owner.api_version));
                ours.map(|r| (child.metadata.namespace.clone().filter(|_| namespaced), r.name.clone()))
                    .collect()
            }),
        )
    }

    /// Wakes the resources that `mapper` names when an `Other` changes. A Secret comes with its
    /// metadata only.
    pub fn watches<Other, I>(self, mapper: impl Fn(Other) -> I + Send + Sync + 'static) -> Self
    where
        Other: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
        I: IntoIterator<Item = ObjectRef<K>>,
    {
        self.relate::<Other>(
            false,
            None,
            Box::new(move |other| {
                decode(other)
                    .into_iter()
                    .flat_map(&mapper)
                    .map(|found| (found.namespace, found.name))
                    .collect()
            }),
        )
    }

    fn relate<Other: Resource<DynamicType = (), Scope: 'static>>(
        mut self,
        is_owned: bool,
        labels: Option<String>,
        wakes: Mapper,
    ) -> Self {
        let (target, namespaced) = target_of::<Other>();
        self.options.relations.push(Relation { target, namespaced, labels, is_owned, wakes });
        self
    }

    /// Also pauses a resource for which `test` holds, beside the annotation.
    pub fn paused_when(mut self, test: impl Fn(&K) -> bool + Send + Sync + 'static) -> Self {
        self.options.is_paused = Some(Box::new(move |object| decode(object).is_ok_and(|k| test(&k))));
        self
    }

    /// A change to a label or annotation whose key passes `test` wakes nothing.
    pub fn ignore_metadata_keys(mut self, test: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.options.ignores_key = Box::new(test);
        self
    }

    /// Rewrites or drops each condition, for a CRD with a vocabulary of its own. `|_| None` writes
    /// none. The type that comes out may depend only on the type that goes in. A type that is
    /// written here overrides the author's own condition of that type.
    pub fn map_conditions(
        mut self,
        map: impl Fn(Condition) -> Option<Condition> + Send + Sync + 'static,
    ) -> Self {
        self.options.map_condition = Box::new(map);
        self
    }

    /// Writes no `status.lifecycle`, for a CRD with no room for it.
    ///
    /// Losing the store then loses root causes, due times and remembered values, and every
    /// resource is tried again.
    pub fn without_checkpoint(mut self) -> Self {
        self.options.checkpoint = false;
        self
    }

    /// Writes no status at all, for a kind that has none. Implement kube's `HasStatus` for it by
    /// hand, with `()`. It has no [checkpoint](Self::without_checkpoint) either, so only Events and
    /// history say why it is not Ready.
    pub fn without_status(mut self) -> Self {
        self.options.status = false;
        self.without_checkpoint()
    }
}
