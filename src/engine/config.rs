//! What the author has chosen for the whole operator.

use std::{collections::BTreeMap, time::Duration};

use kube::api::DynamicObject;
use parking_lot::Mutex;

use super::runtime::panics::contain;
use crate::{
    author::{Around, Kind, WatchFilter},
    failure::{Redactor, Rule},
    lifecycle::{
        Period, Policy, Target,
        time::{DAY, MINUTE},
    },
    plan::Management,
    store::ResourceId,
};

/// An author's own test of whether an object of some kind is Ready.
type ReadyTest = Box<dyn Fn(&DynamicObject) -> bool + Send + Sync>;

/// One of the kinds that the operator manages, with one of its reconcilers, as its index in [`Config::kinds`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KindId(usize);

/// The least time between the starts of two attempts in one scope.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spacing {
    /// The spacing of each scope that is not in `scopes`.
    pub default: Duration,
    pub scopes: BTreeMap<String, Duration>,
}

/// The operator's settings, which its builder fills in and every owner reads.
pub(crate) struct Config {
    /// The managed kinds, each with its reconciler and its options.
    pub kinds: Vec<Kind>,
    /// The delays and periods that apply where a kind does not set its own.
    pub policy: Policy,
    /// The rules that classify failures. A kind's own rules are tried first.
    pub rules: Vec<Rule>,
    pub redactor: Redactor,
    /// How many attempts run at once, and how many writes are in flight at once.
    pub concurrency: usize,
    pub spacing: Spacing,
    /// The time-out of a kind that sets none. [`Self::timeout_of`] gives the one that applies.
    pub attempt_timeout: Duration,
    /// How long running attempts and writes have to end, once the operator is told to stop.
    pub shutdown_grace: Duration,
    /// The shortest resync period that an object's annotation can ask for.
    pub resync_floor: Duration,
    /// Whether a resource that turns Ready wakes its failing siblings.
    pub sibling_wakes: bool,
    /// Whether resources with the same failure take turns, and are woken when one of them recovers.
    pub shared_cause_wakes: bool,
    /// Whether every Ready resource is checked when a replica begins to lead.
    pub check_at_start: bool,
    /// Whether Kubernetes Events are posted.
    pub events: bool,
    /// The management of an object that has no annotation for it.
    pub management: Management,
    /// The age from which the deletion guard covers an object. `never` turns the guard off.
    pub deletion_guard_age: Period,
    /// How many guarded objects may be deleted at once. None leaves that to `plan::deletion_limit`.
    pub deletion_limit: Option<usize>,
    /// The operator's own version. What turned TerminalFailed under another version is tried again.
    pub version: Option<String>,
    /// The namespaces that the operator manages. Empty means all of them.
    pub namespaces: Vec<String>,
    /// The label selector of the managed objects, as kubectl takes it.
    pub selector: Option<String>,
    /// What is watched of each kind, by [`Self::key`].
    pub filters: BTreeMap<(String, String), WatchFilter>,
    /// The author's readiness tests, by [`Self::key`].
    pub ready_tests: BTreeMap<(String, String), ReadyTest>,
    /// Whether each kind has a status subresource, by [`Self::key`]. This is no setting: `watches` fills
    /// it in from discovery.
    pub has_status: Mutex<BTreeMap<(String, String), bool>>,
    /// The hooks that wrap each attempt, outermost first.
    pub hooks: Vec<Box<dyn Around>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            kinds: Vec::new(),
            policy: Policy::default(),
            rules: Vec::new(),
            redactor: Redactor::default(),
            concurrency: 32,
            spacing: Spacing::default(),
            attempt_timeout: 5 * MINUTE,
            shutdown_grace: Duration::from_secs(20),
            resync_floor: Duration::from_secs(1),
            sibling_wakes: true,
            shared_cause_wakes: true,
            check_at_start: false,
            events: true,
            management: Management::Full,
            deletion_guard_age: Period::every(DAY),
            deletion_limit: None,
            version: None,
            namespaces: Vec::new(),
            selector: None,
            filters: BTreeMap::new(),
            ready_tests: BTreeMap::new(),
            has_status: Mutex::default(),
            hooks: Vec::new(),
        }
    }
}

impl Config {
    /// The group and the kind of `target`, which are the same in each of its API versions.
    pub fn key(target: &Target) -> (String, String) {
        (target.group().into(), target.kind.clone())
    }

    pub fn kind(&self, id: KindId) -> &Kind {
        &self.kinds[id.0]
    }

    /// How long one attempt on this kind may take.
    pub fn timeout_of(&self, id: KindId) -> Duration {
        self.kind(id).options.attempt_timeout.unwrap_or(self.attempt_timeout)
    }

    pub fn each_kind(&self) -> impl Iterator<Item = (KindId, &Kind)> {
        self.kinds.iter().enumerate().map(|(index, kind)| (KindId(index), kind))
    }

    /// Each reconciler of the kind with this group and name.
    pub fn reconcilers_of<'a>(&'a self, group: &'a str, kind: &'a str) -> impl Iterator<Item = KindId> + 'a {
        let is_of_kind = move |known: &Kind| known.target.kind == kind && known.target.group() == group;
        self.each_kind().filter(move |(_, known)| is_of_kind(known)).map(|(id, _)| id)
    }

    /// The reconciler that owns this kind, and so says when its objects are Ready. A named one never does.
    pub fn find_kind(&self, group: &str, kind: &str) -> Option<KindId> {
        self.reconcilers_of(group, kind).find(|id| self.kind(*id).options.name.is_none())
    }

    /// The reconciler whose log has this id, if the operator still has that.
    pub fn kind_of_log(&self, id: &ResourceId) -> Option<KindId> {
        self.reconcilers_of(&id.group, &id.kind)
            .find(|kind| self.kind(*kind).options.name.as_deref() == id.reconciler())
    }

    /// Whether the watches have only the metadata of this kind.
    pub fn is_metadata_only(&self, target: &Target) -> bool {
        // Most operators have no filter, and making its key allocates.
        target.is_secret() || (!self.filters.is_empty() && self.filter(target).is_metadata_only)
    }

    pub fn filter(&self, target: &Target) -> WatchFilter {
        self.filters.get(&Self::key(target)).cloned().unwrap_or_default()
    }

    /// Runs an author's callback on the engine's task, where a panic would stop every resource.
    /// A panic is logged under the name `what`, and gives the default value.
    pub(super) fn catching_panics<T: Default>(&self, what: &str, callback: impl FnOnce() -> T) -> T {
        // No attempt is running, so the operator's redactor also stands in for the attempt's.
        let redactors = [self.redactor.clone(), self.redactor.clone()];
        contain(redactors, callback).unwrap_or_else(|_| {
            tracing::error!("{what} panicked");
            T::default()
        })
    }
}
