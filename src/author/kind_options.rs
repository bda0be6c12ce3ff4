//! The builder in which an author chooses how one kind is managed.

use std::{marker::PhantomData, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Resource, api::DynamicObject, runtime::reflector::ObjectRef};
use serde::de::DeserializeOwned;

use super::{
    Name, Upkeep, decode,
    object::group_of,
    options::{Access, DEFAULT_FINALIZER, Mapper, Options, Relation, Users},
    target_of,
};
use crate::{
    failure::Rule,
    lifecycle::{Policy, Target},
};

/// Choose how one kind is managed with these options. Give them to
/// [`Operator::manage_with`](crate::Operator::manage_with).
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
    pub(super) upkeep: Option<Box<dyn Upkeep>>,
    kind: PhantomData<fn(K)>,
}

/// The objects of the kind `owner` that `child` has an owner reference to.
fn owners_of(child: &DynamicObject, owner: &Target, owner_is_namespaced: bool) -> Vec<Name> {
    // An owner reference has no namespace, since a namespaced owner is always in its child's.
    let namespace = if owner_is_namespaced { child.metadata.namespace.clone() } else { None };
    let group = group_of(&owner.api_version);
    let references = child.metadata.owner_references.iter().flatten();
    references
        // The version is not compared, since every version of a kind names the same objects.
        .filter(|reference| reference.kind == owner.kind && group_of(&reference.api_version) == group)
        .map(|reference| (namespace.clone(), reference.name.clone()))
        .collect()
}

impl<K> Default for KindOptions<K> {
    fn default() -> Self {
        Self { options: Options::default(), upkeep: None, kind: PhantomData }
    }
}

impl<K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned + 'static> KindOptions<K> {
    /// Start from the default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Give this kind a policy of its own. It overrides the operator's wherever it sets something.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.options.policy = policy;
        self
    }

    /// Classify this kind's failures by a rule of your own. It is tried before the operator's rules and the
    /// built-in table.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.options.rules.push(rule);
        self
    }

    /// Choose the name of the finalizer. The default is `kube-rearm.io/cleanup`.
    pub fn finalizer(mut self, name: impl Into<String>) -> Self {
        self.options.finalizer = name.into();
        self
    }

    /// Add the finalizer yourself, with [`Attempt::add_finalizer`](crate::Attempt::add_finalizer). An object
    /// that never got as far as making anything is then deleted with no cleanup.
    pub fn manual_finalizer(mut self) -> Self {
        self.options.manual_finalizer = true;
        self
    }

    /// Give each object an [identity](crate::Attempt::identity) that outlives its UID. A kind with a
    /// `cleanup` has one without asking.
    pub fn with_identity(mut self) -> Self {
        self.options.asks_for_identity = true;
        self
    }

    /// Declare that what this kind makes holds no data, so that it can be deleted, made again or rolled back
    /// without asking anyone. Otherwise a kind with a `cleanup` is taken to hold data.
    pub fn disposable(mut self) -> Self {
        self.options.is_disposable = true;
        self
    }

    pub(crate) fn with_outside_resource(mut self) -> Self {
        self.options.has_outside_resource = true;
        self
    }

    /// Keep a deleted object usable while its cleanup puts the deletion off with
    /// [`Progress::held`](crate::Progress::held). Until the cleanup reports that it is in progress, the
    /// object stays Ready for those that have already [required](crate::Attempt::require) it, and for no
    /// newcomer.
    ///
    /// With this option alone, the cleanup starts even while the object is in use, and decides by itself how
    /// long to wait.
    pub fn usable_while_held(self) -> Self {
        self.ask_for_at_least(Users::KeptUsable)
    }

    /// Delay an object's cleanup for as long as anything in its own namespace uses it. This includes
    /// [`usable_while_held`](Self::usable_while_held), and is the default for a kind with a `cleanup`.
    pub fn wait_for_users(self) -> Self {
        self.ask_for_at_least(Users::WaitedFor)
    }

    /// Delay an object's cleanup for its users in other namespaces too, beyond
    /// [`wait_for_users`](Self::wait_for_users). Any tenant that can name the object can then block its
    /// deletion.
    pub fn wait_for_users_anywhere(self) -> Self {
        self.ask_for_at_least(Users::WaitedForAnywhere)
    }

    /// Start an object's cleanup at once, even while it is in use. You need this if the cleanup itself
    /// removes the users.
    pub fn ignore_users(mut self) -> Self {
        self.options.ignores_users = true;
        self
    }

    pub(crate) fn wait_for_users_unless_ignored(self) -> Self {
        if self.options.ignores_users { self } else { self.wait_for_users() }
    }

    /// Keeps the strongest choice, so that the order of the author's calls does not matter.
    fn ask_for_at_least(mut self, least: Users) -> Self {
        self.options.asked_users = self.options.asked_users.max(least);
        self
    }

    /// Protect the credentials that cleanup will need. Each Secret that an attempt reads by name in its
    /// object's namespace gets a finalizer, until that object's cleanup is done.
    ///
    /// The operator needs the rights to patch Secrets and to get their namespace.
    pub fn hold_secrets(mut self) -> Self {
        self.options.protects_secrets = true;
        self
    }

    /// Limit how long one attempt on this kind may take. This overrides the operator's time-out.
    pub fn attempt_timeout(mut self, timeout: Duration) -> Self {
        self.options.attempt_timeout = Some(timeout);
        self
    }

    /// Limit how long an [operation](crate::Attempt::operation) may run before it counts as a failure. The
    /// default is a day.
    pub fn operation_timeout(mut self, timeout: Duration) -> Self {
        self.options.operations.timeout = timeout;
        self
    }

    /// Name a host on which your [operations](crate::Attempt::operation) are polled, such as
    /// `management.azure.com`. Call it again to add another. A URL on any other host is then refused.
    ///
    /// With no host named, a URL that is known only from the object's status, as after a failover, is polled
    /// only on Azure's and Google's API hosts. A handle that is a plain name is always polled.
    pub fn operation_host(mut self, host: impl AsRef<str>) -> Self {
        self.options.operations.hosts.push(host.as_ref().trim().to_lowercase());
        self
    }

    /// Reconcile an object again when a `Child` that has an owner reference to it changes. A child that you
    /// [apply](crate::Attempt::apply) is watched without this.
    pub fn owns<Child: Resource<DynamicType = (), Scope: 'static>>(self) -> Self {
        self.owns_matching::<Child>("")
    }

    /// Watch only the children that match a label selector, and otherwise do as [`owns`](Self::owns) does.
    /// The selector does not narrow what attempts can read.
    pub fn owns_matching<Child: Resource<DynamicType = (), Scope: 'static>>(
        mut self,
        selector: &str,
    ) -> Self {
        let (owner, owner_is_namespaced) = target_of::<K>();
        let selector = selector.trim();
        let labels = (!selector.is_empty()).then(|| selector.to_owned());
        let wakes: Mapper = Box::new(move |child| owners_of(child, &owner, owner_is_namespaced));
        let (target, namespaced) = target_of::<Child>();
        self.options.relations.push(Relation { target, namespaced, labels, is_owned: true, wakes });
        self
    }

    /// Reconcile objects again when an object of the kind `Other` changes. `mapper` is given that object, and
    /// names the ones to wake. A Secret comes with its metadata only.
    pub fn watches<Other, I>(mut self, mapper: impl Fn(Other) -> I + Send + Sync + 'static) -> Self
    where
        Other: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
        I: IntoIterator<Item = ObjectRef<K>>,
    {
        let wakes: Mapper = Box::new(move |other| {
            // The author's function cannot be asked about an object that does not decode.
            let Ok(other) = decode::<Other>(other) else { return Vec::new() };
            mapper(other).into_iter().map(|woken| (woken.namespace, woken.name)).collect()
        });
        let (target, namespaced) = target_of::<Other>();
        self.options.relations.push(Relation { target, namespaced, labels: None, is_owned: false, wakes });
        self
    }

    /// Pause the objects for which `test` is true, such as by a field of your spec. The annotation
    /// [`PAUSED`](crate::annotations::PAUSED) still pauses an object too.
    pub fn paused_when(mut self, test: impl Fn(&K) -> bool + Send + Sync + 'static) -> Self {
        self.options.is_paused =
            Some(Box::new(move |object| decode(object).is_ok_and(|resource| test(&resource))));
        self
    }

    /// Keep some labels and annotations from waking their object. A change to one whose key passes `test`
    /// causes no attempt.
    pub fn ignore_metadata_keys(mut self, test: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.options.ignores_key = Box::new(test);
        self
    }

    /// Rewrite or drop the conditions that the library writes, for a CRD with a vocabulary of its own. `|_|
    /// None` writes none.
    ///
    /// The type that comes out may depend only on the type that goes in. A type that is written here
    /// overrides your own condition of that type.
    pub fn map_conditions(
        mut self,
        map: impl Fn(Condition) -> Option<Condition> + Send + Sync + 'static,
    ) -> Self {
        self.options.map_condition = Box::new(map);
        self
    }

    /// Leave `status.lifecycle` out, for a CRD that has no room for it.
    ///
    /// Losing the store then loses root causes, due times and remembered values, and every object is tried
    /// again.
    pub fn without_checkpoint(mut self) -> Self {
        self.options.checkpoint = false;
        self
    }

    /// Manage a kind that has no status at all. Implement kube's `HasStatus` for it by hand, with `()`.
    ///
    /// Such a kind has no [checkpoint](Self::without_checkpoint) either, so only Events and history say why
    /// an object is not Ready.
    pub fn without_status(mut self) -> Self {
        self.options.status = false;
        self.without_checkpoint()
    }

    /// Name a reconciler that does not own its kind: one on a [`Foreign`](crate::Foreign) kind, or a second one on
    /// a kind of yours. The name is up to 40 lower-case letters, digits and dashes.
    ///
    /// Such a reconciler [writes no status](Self::without_status), and has its own history and the finalizer
    /// `kube-rearm.io/cleanup-NAME`. So choose a name that no other operator has, and never change it.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        if self.options.finalizer == DEFAULT_FINALIZER {
            self.options.finalizer = format!("{DEFAULT_FINALIZER}-{name}");
        }
        self.options.name = Some(name);
        self.without_status()
    }

    /// Let a new release of the operator change this many objects at once from its start, and not one. Each
    /// object that comes back Ready still adds a slot, up to a tenth of the kind. Zero counts as one.
    pub fn release_slots(mut self, slots: usize) -> Self {
        self.options.release_slots = Some(slots.max(1));
        self
    }

    /// Let a new release of the operator change every object at once. You need this if what you want of an object
    /// often changes for a reason that no attempt reads from the cluster, as in an autoscaler.
    pub fn without_staged_releases(mut self) -> Self {
        self.options.release_slots = None;
        self
    }

    /// Delete each child that an earlier attempt [applied](crate::Attempt::apply), once an attempt ends Ready
    /// without applying it. [Fields of other objects](crate::Attempt::apply_fields) are given up in the same way.
    ///
    /// Turn it on only if every attempt that returns Ready applies every child, or else calls
    /// [`keep_children`](crate::Attempt::keep_children).
    pub fn prune_children(mut self) -> Self {
        self.options.prunes_children = true;
        self
    }

    /// Let a namespaced object have children in other namespaces, and of cluster scope. No owner reference can
    /// reach those, so the object gets a finalizer, and the library deletes them after its cleanup.
    ///
    /// If a child's namespace comes from the spec, check it, since any tenant could name any namespace.
    pub fn children_anywhere(mut self) -> Self {
        self.options.has_children_anywhere = true;
        self
    }

    /// Declare that attempts read this kind, so that the [roles](crate::Operator::rbac) allow it.
    pub fn reads<Other: Resource<DynamicType = (), Scope: 'static>>(self) -> Self {
        self.declare::<Other>(Access::Read)
    }

    /// Declare that attempts apply or delete children of this kind, so that the [roles](crate::Operator::rbac)
    /// allow it. A generated Secret and a connection Secret are children too.
    pub fn applies<Child: Resource<DynamicType = (), Scope: 'static>>(self) -> Self {
        self.declare::<Child>(Access::Apply)
    }

    /// Declare that attempts [apply fields](crate::Attempt::apply_fields) to objects of this kind, so that the
    /// [roles](crate::Operator::rbac) allow it.
    pub fn patches<Other: Resource<DynamicType = (), Scope: 'static>>(self) -> Self {
        self.declare::<Other>(Access::Patch)
    }

    fn declare<Other: Resource<DynamicType = (), Scope: 'static>>(mut self, access: Access) -> Self {
        self.options.rights.push((target_of::<Other>().0, access));
        self
    }

    pub(crate) fn with_upkeep(mut self, upkeep: impl Upkeep + 'static) -> Self {
        self.upkeep = Some(Box::new(upkeep));
        self
    }
}
