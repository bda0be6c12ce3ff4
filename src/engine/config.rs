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
};

type ReadyTest = Box<dyn Fn(&DynamicObject) -> bool + Send + Sync>;

/// One of the kinds that the operator manages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KindId(usize);

/// The least time between two starts in a scope.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spacing {
    pub default: Duration,
    pub scopes: BTreeMap<String, Duration>,
}

pub(crate) struct Config {
    pub kinds: Vec<Kind>,
    pub policy: Policy,
    pub rules: Vec<Rule>,
    pub redactor: Redactor,
    pub concurrency: usize,
    pub spacing: Spacing,
    pub attempt_timeout: Duration,
    pub shutdown_grace: Duration,
    pub resync_floor: Duration,
    pub sibling_wakes: bool,
    pub shared_cause_wakes: bool,
    pub check_at_start: bool,
    pub events: bool,
    /// For objects with no annotation.
    pub management: Management,
    pub deletion_guard_age: Period,
    /// None for a tenth of the guarded objects.
    pub deletion_limit: Option<usize>,
    pub version: Option<String>,
    pub namespaces: Vec<String>,
    pub selector: Option<String>,
    /// Both by group and kind.
    pub filters: BTreeMap<(String, String), WatchFilter>,
    pub ready_tests: BTreeMap<(String, String), ReadyTest>,
    /// Whether each has a status subresource, as far as watches have found out. It is learnt, and not set.
    pub has_status: Mutex<BTreeMap<(String, String), bool>>,
    /// Outermost first.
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

    pub fn find_kind(&self, group: &str, kind: &str) -> Option<KindId> {
        self.kinds
            .iter()
            .position(|known| known.target.kind == kind && known.target.group() == group)
            .map(KindId)
    }

    pub fn filter(&self, target: &Target) -> WatchFilter {
        self.filters.get(&Self::key(target)).cloned().unwrap_or_default()
    }

    /// Runs an author's callback on the engine's task, where a panic would stop every resource.
    pub(super) fn guarded<T: Default>(&self, what: &str, callback: impl FnOnce() -> T) -> T {
        contain([self.redactor.clone(), self.redactor.clone()], callback).unwrap_or_else(|_| {
            tracing::error!("{what} panicked");
            T::default()
        })
    }
}
