//! The values that pass from `resources` to the other owners.

use std::{sync::Arc, time::Duration};

use super::{parsed::ParsedObject, version::version_of};
use crate::{
    annotations::IDENTITY,
    author::{Name, Packed},
    engine::{cluster::Source, config::KindId},
    lifecycle::{Closure, Fact, Lifecycle, Policy, Record, Target},
    plan::Plan,
    status::published::Stamp,
    store::{Commit, ResourceId},
};

pub(in crate::engine) type Uid = Arc<str>;

/// A resource at one moment. All but `life` can be lost in a restart.
#[derive(Clone)]
pub(in crate::engine) struct Resource {
    pub uid: Uid,
    pub id: Arc<ResourceId>,
    pub kind: KindId,
    pub source: Arc<Source>,
    pub object: Packed,
    pub parsed: Arc<ParsedObject>,
    pub policy: Arc<Policy>,
    pub life: Arc<Lifecycle>,
    /// Whoever acts on `life` waits for this first.
    pub commit: Commit,
    pub activity: Activity,
    /// It has had the finalizer, so it is owed a cleanup.
    pub needs_finalizer: bool,
    /// Another store has written its checkpoint while this replica led.
    pub contested: bool,
    /// Its log is closed, and what it leaves has been handed over.
    pub is_handed_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::engine) enum Activity {
    Idle,
    Attempting,
    /// A second operator has it.
    StandingBack,
}

/// What one input did to one resource, perhaps nothing.
#[must_use = "every owner must follow it"]
pub(in crate::engine) struct Change {
    pub occasion: Occasion,
    pub before: Arc<Lifecycle>,
    /// As it is after the change.
    pub resource: Resource,
    pub records: Vec<Record>,
    /// For people, as Kubernetes Events.
    pub notices: Vec<Notice>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::engine) enum Occasion {
    /// This engine saw the object for the first time. Its last outcome may never have been published.
    TakenUp {
        unpublished: bool,
    },
    Seen,
    /// Another store wrote the status, and perhaps changed the author's part.
    Overwritten {
        authored: bool,
    },
    StoodBack,
    /// The second operator has been silent for long enough.
    TakenBack,
    Started,
    Ended {
        recheck: Option<Duration>,
    },
    /// A wake, a remembered value or a refused write.
    Told,
    Gone,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::engine) struct Notice {
    pub warning: bool,
    pub reason: String,
    pub message: String,
    /// The field whose drift it is about.
    pub mended: Option<String>,
}

/// How a resource can go round without getting anywhere.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::engine) enum Loop {
    /// Each attempt wakes it again.
    Wake,
    /// The same field drifts again each time that it has been corrected.
    Drift,
}

impl Resource {
    pub fn target(&self) -> Target {
        self.source.target.at(self.id.namespace.as_deref(), Some(&self.id.name))
    }

    pub fn name(&self) -> Name {
        (self.id.namespace.clone(), self.id.name.clone())
    }

    pub fn stamp(&self) -> Stamp {
        Stamp::of(&self.object.head().data["status"])
    }

    pub fn lacks_finalizer(&self) -> bool {
        self.needs_finalizer && !self.parsed.has_finalizer && !self.parsed.deleting
    }

    /// The seed of its identity, if its kind has one. Once its reconciler has run, it never changes.
    pub fn seed(&self) -> Option<&str> {
        let given = self.parsed.seed.as_ref()?.as_deref();
        Some(self.life.remembered(IDENTITY).or(given).unwrap_or(&self.uid))
    }

    /// Its seed, where the annotation is missing.
    pub fn unwritten_seed(&self) -> Option<&str> {
        self.seed().filter(|_| self.parsed.seed == Some(None) && !self.parsed.deleting)
    }

    /// The annotation, where it is not its seed.
    pub fn wrong_seed(&self) -> Option<&str> {
        self.parsed.seed.as_ref()?.as_deref().filter(|given| Some(*given) != self.seed())
    }

    /// Writing the seed wakes nothing. Spoiling or mending it does.
    pub fn metadata_version(&self) -> u64 {
        self.parsed.metadata_version ^ self.wrong_seed().map_or(0, |wrong| version_of([wrong]))
    }

    /// Whether it may leave an orphan or children, and must keep its finalizer until they have been handed over.
    pub fn awaits_handover(&self) -> bool {
        let skips_cleanup = matches!(self.life.closed, Some(Closure::Abandoned | Closure::Uninstalled));
        self.parsed.has_finalizer && !self.is_handed_over && (skips_cleanup || self.life.remains().is_some())
    }

    /// Nothing that it read is needed for it any more.
    pub fn is_released(&self) -> bool {
        self.life.closed.is_some() && !self.parsed.has_finalizer
    }
}

impl Change {
    pub fn has(&self, test: impl Fn(&Fact) -> bool) -> bool {
        self.records.iter().any(|record| test(&record.event.0))
    }

    /// The plan that has begun to wait for a person, if any.
    pub fn new_plan(&self) -> Option<&Plan> {
        let is_new = |plan: &&Plan| self.before.plan().is_none_or(|before| before.code != plan.code);
        self.resource
            .life
            .open_plan()
            .filter(is_new)
            .filter(|_| self.has(|fact| matches!(fact, Fact::Planned { .. })))
    }

    /// Whether nobody here is to act on it any more.
    pub fn is_no_longer_ours(&self) -> bool {
        self.occasion == Occasion::Gone || self.resource.activity == Activity::StandingBack
    }
}

impl Notice {
    pub fn normal(reason: &str, message: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.into(), message: message.into(), mended: None }
    }

    pub fn warning(reason: &str, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }
}
