//! The values that pass from `resources` to the other owners.

use std::{sync::Arc, time::Duration};

use super::{
    parsed::{ParsedObject, SeedAnnotation},
    version::version_of,
};
use crate::{
    annotations::IDENTITY,
    author::{Name, Packed},
    engine::{cluster::Source, config::KindId},
    lifecycle::{Closure, Fact, Lifecycle, Policy, Record, Target},
    plan::Plan,
    status::published::Stamp,
    store::{Commit, ResourceId},
};

/// What every owner knows a resource by: its object's `metadata.uid`, followed by its reconciler's name if that has one.
pub(in crate::engine) type Uid = Arc<str>;

/// One managed object with its lifecycle, at one moment. Only `life` is stored, so a restart loses the rest.
#[derive(Clone)]
pub(in crate::engine) struct Resource {
    pub uid: Uid,
    pub id: Arc<ResourceId>,
    pub kind: KindId,
    /// The watch that brought the object.
    pub source: Arc<Source>,
    pub object: Packed,
    pub parsed: Arc<ParsedObject>,
    /// The kind's policy, with the object's own resync period if it has one.
    pub policy: Arc<Policy>,
    pub life: Arc<Lifecycle>,
    /// The commit that puts `life` on disk. Whoever acts on `life` waits for this first.
    pub commit: Commit,
    pub activity: Activity,
    /// Whether the object has ever had the finalizer. If so a cleanup is due, and a missing finalizer is put back.
    pub needs_finalizer: bool,
    /// Whether another store has written the object's checkpoint while this replica led.
    pub has_other_writer: bool,
    /// Whether the log is closed, the orphan recorded and the children released. See [`Self::awaits_handover`].
    pub is_handed_over: bool,
}

/// What this engine is doing about a resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::engine) enum Activity {
    Idle,
    /// An attempt is running. The log does not always say so, since a check of a Ready resource starts
    /// without an event.
    Attempting,
    /// This engine has yielded the resource to a second operator, and makes no attempts and no writes.
    Yielded,
}

/// What one input did to one resource, perhaps nothing.
#[must_use = "every owner must follow it"]
pub(in crate::engine) struct Change {
    pub occasion: Occasion,
    /// The lifecycle before the change.
    pub before: Arc<Lifecycle>,
    /// The resource after the change.
    pub resource: Resource,
    /// What the change has appended to the log.
    pub records: Vec<Record>,
    /// What people are to be told, as Kubernetes Events.
    pub notices: Vec<Notice>,
}

/// The sort of input that led to a [`Change`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::engine) enum Occasion {
    /// This engine saw the object for the first time.
    TakenUp {
        /// The log has an outcome that never reached the object's status.
        unpublished: bool,
    },
    /// A further version of the object came.
    Seen,
    /// Another store wrote the status.
    Overwritten {
        /// That write changed the author's part of the status.
        authored: bool,
    },
    /// This engine yielded the resource to a second operator.
    Yielded,
    /// The second operator has been silent for long enough, so this engine manages the resource again.
    TakenBack,
    /// The queue asked for an attempt. The resource's activity says whether one began.
    Started,
    /// An attempt ended.
    Ended {
        /// How soon a Ready resource has asked to be checked again.
        recheck: Option<Duration>,
    },
    /// Any other input, such as a wake, a remembered value or a refused write.
    OtherInput,
    /// The watch has lost the object, which was deleted or has left the selector.
    Gone,
}

/// A message for people, which becomes a Kubernetes Event.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::engine) struct Notice {
    pub warning: bool,
    pub reason: String,
    pub message: String,
    /// The field whose drift was corrected, if the notice is about that.
    pub corrected_field: Option<String>,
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

    /// Who wrote the checkpoint in the object's status.
    pub fn stamp(&self) -> Stamp {
        Stamp::of(self.object.status_text())
    }

    /// Whether the finalizer has been removed, and is to be put back.
    pub fn lacks_finalizer(&self) -> bool {
        let was_removed = self.needs_finalizer && !self.parsed.has_finalizer;
        // The API server refuses a new finalizer on an object that is being deleted.
        was_removed && !self.parsed.is_deleting()
    }

    /// The seed of the resource's identity, if its kind has one. Once the reconciler has run, it never changes.
    pub fn seed(&self) -> Option<&str> {
        if self.parsed.seed == SeedAnnotation::NotUsed {
            return None;
        }
        // The log comes first, since something may have been made under its seed, and anyone can edit the annotation.
        Some(self.life.remembered(IDENTITY).or(self.parsed.seed.given()).unwrap_or(&self.uid))
    }

    /// The seed, if it has yet to be written to the object's annotation.
    pub fn unwritten_seed(&self) -> Option<&str> {
        let is_unwritten = self.parsed.seed == SeedAnnotation::Missing && !self.parsed.is_deleting();
        if is_unwritten { self.seed() } else { None }
    }

    /// The value of the identity annotation, if that is not the resource's seed.
    pub fn wrong_seed(&self) -> Option<&str> {
        let given = self.parsed.seed.given()?;
        (Some(given) != self.seed()).then_some(given)
    }

    /// The version of the metadata that an attempt sees.
    ///
    /// Only a wrong seed is part of it. So writing the seed wakes nothing, while an edit that makes the
    /// annotation wrong, or right again, wakes the resource.
    pub fn metadata_version(&self) -> u64 {
        match self.wrong_seed() {
            Some(wrong) => self.parsed.metadata_version ^ version_of([wrong]),
            None => self.parsed.metadata_version,
        }
    }

    /// Whether the object must keep its finalizer until its orphan is recorded and its children are released.
    pub fn awaits_handover(&self) -> bool {
        if !self.parsed.has_finalizer || self.is_handed_over {
            return false;
        }
        // With no cleanup there may be children to release, even where there is no orphan.
        let skips_cleanup = matches!(self.life.closed, Some(Closure::Abandoned | Closure::Uninstalled));
        skips_cleanup || self.life.remains().is_some()
    }

    /// Whether the log is closed and the finalizer removed, so that nothing which the resource read is needed.
    pub fn is_released(&self) -> bool {
        self.life.closed.is_some() && !self.parsed.has_finalizer
    }
}

impl Change {
    /// Whether the change has appended a fact that passes `test`.
    pub fn has(&self, test: impl Fn(&Fact) -> bool) -> bool {
        self.records.iter().any(|record| test(&record.event.0))
    }

    pub fn closes_log(&self) -> bool {
        self.has(|fact| matches!(fact, Fact::Closed { .. }))
    }

    /// The plan that has begun to wait for a person with this change, if any.
    pub fn new_plan(&self) -> Option<&Plan> {
        let plan = self.resource.life.open_plan()?;
        let is_new = self.before.plan().is_none_or(|before| before.code != plan.code);
        // A plan can also come with another store's checkpoint, and then it was waiting already.
        let is_planned_here = self.has(|fact| matches!(fact, Fact::Planned { .. }));
        (is_new && is_planned_here).then_some(plan)
    }

    /// Whether this engine is to stop acting on the resource: it has gone, or a second operator has it.
    pub fn is_no_longer_ours(&self) -> bool {
        self.occasion == Occasion::Gone || self.resource.activity == Activity::Yielded
    }

    /// Whether the resource has stopped being a user of anything, since it has no cleanup left to run.
    pub fn ends_uses(&self) -> bool {
        self.occasion == Occasion::Gone || self.resource.is_released()
    }
}

impl Notice {
    pub fn normal(reason: &str, message: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.into(), message: message.into(), corrected_field: None }
    }

    pub fn warning(reason: &str, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }
}
