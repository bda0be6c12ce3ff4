//! The steps that are accidents, and what people do about them.
//!
//! An accident is recorded against each object that the gate must then protect, and the model cloud objects to
//! any call that would take that object's data. It is cleared when a person answers it, or when a later step
//! leaves the operator no way to know of it. The last section of `docs/approvals.md` lists those limits.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use super::{
    Object, Step, World, backups,
    cloud::{Accident, CloudState},
    objects::{Backup, Objects, spec_of},
};
use crate::{
    annotations::{ADOPT, ADOPTED, APPROVE, DELETION_POLICY},
    author::Options,
    engine::Config,
    lifecycle::{Target, time::elapsed},
    status::stored,
    store::Store,
};

/// The parts of a simulation that these steps work on.
pub(super) struct AccidentSteps<'a> {
    pub world: &'a World,
    pub objects: &'a mut Objects,
    /// The leader's settings. None while it is stopped.
    pub config: Option<&'a Config>,
}

fn checkpoint(object: &DynamicObject) -> &Value {
    &object.data["status"]["lifecycle"]
}

/// Whether a deletion of the object would start a cleanup under the default deletion policy.
fn has_default_cleanup(object: &DynamicObject) -> bool {
    object.metadata.deletion_timestamp.is_none()
        && !object.finalizers().is_empty()
        && !object.annotations().contains_key(DELETION_POLICY)
}

/// Whether the object's own status, and not one from a backup, says that its resource exists.
fn has_resource(object: &DynamicObject) -> bool {
    let own = checkpoint(object);
    own["outside"]["state"] == "Present" && own["uid"].as_str() == object.metadata.uid.as_deref()
}

/// The code of the plan in the object's status, if that waits for an approval which has not been given.
pub(super) fn code_to_approve(object: &DynamicObject) -> Option<String> {
    // Most objects have no plan, and this saves decoding their checkpoints.
    checkpoint(object).get("plan")?;
    let life = stored::of(object).filter(|found| found.is_about(&object.metadata))?.lifecycle;
    let plan = life.open_plan().filter(|plan| plan.reason.can_be_approved())?;
    let is_approved = object.annotations().get(APPROVE) == Some(&plan.code);
    (!is_approved).then(|| plan.code.clone())
}

impl AccidentSteps<'_> {
    fn options(&self, kind: &Target) -> Option<&Options> {
        let config = self.config?;
        Some(&config.kind(config.find_kind(kind.group(), &kind.kind)?).options)
    }

    /// Whether the kind is managed and holds data. A plain reconciler can make calls that pass no gate.
    fn is_managed_data(&self, kind: &Target) -> bool {
        self.options(kind).is_some_and(|options| options.has_outside_resource && options.holds_data())
    }

    fn record(&self, object: &DynamicObject, accident: Accident) {
        CloudState::with(self.world, |state| {
            state.accidents.record(&object.uid().unwrap_or_default(), accident)
        });
    }

    fn clear_if(&self, test: impl Fn(&str, &Accident) -> bool) {
        CloudState::with(self.world, |state| state.accidents.clear_if(test));
    }

    pub fn uninstall(&mut self, kind: &Target) {
        self.objects.uninstall(kind);
        for target in self.objects.all_of(kind) {
            if let Some(object) = self.objects.get(&target).filter(|object| has_default_cleanup(object)) {
                self.record(object, Accident::Uninstall);
            }
            backups::delete(self.world, self.objects, &target);
        }
    }

    /// Deletes every object with the kind and the namespace of `like`.
    pub fn delete_all(&mut self, like: &Target) {
        let mut targets = self.objects.all_of(like);
        targets.retain(|target| target.namespace == like.namespace);
        if self.options(like).is_some_and(Options::holds_data) {
            self.record_any_burst(&targets);
        }
        for target in &targets {
            backups::delete(self.world, self.objects, target);
        }
    }

    /// Records a burst, if the deletion guard is sure to see one when all of `targets` are deleted.
    fn record_any_burst(&self, targets: &[Target]) {
        let Some(config) = self.config else { return };
        let is_old_enough = |object: &DynamicObject| {
            let age = object.creation_timestamp().map(|made| elapsed(made.0, self.world.now()));
            config.deletion_guard_age.duration().is_some_and(|least| age > Some(least))
        };
        let objects = targets.iter().filter_map(|target| self.objects.get(target));
        let guarded =
            Vec::from_iter(objects.filter(|object| has_default_cleanup(object) && is_old_enough(object)));
        // The most that the limit can be, whichever other objects count. The guard's formula is spelt out
        // again, so that a fault in it does not hide itself.
        let limit = config.deletion_limit.unwrap_or((self.objects.stored.len() / 10).clamp(3, 50));
        // An operator whose watch is dead can learn of the deletions one by one, from its own writes.
        if guarded.len() > limit && self.objects.watches.are_prompt() {
            for object in guarded {
                self.record(object, Accident::Burst);
            }
        }
    }

    pub fn approve(&mut self, target: &Target) {
        let Some(object) = self.objects.get(target) else { return };
        let Some(code) = code_to_approve(object) else { return };
        let own = object.uid().unwrap_or_default();
        // An uninstall skips the cleanup and makes no plan, so no approval answers it.
        self.clear_if(|uid, accident| uid == own && *accident != Accident::Uninstall);
        self.objects.annotate(target, APPROVE, Some(&code));
    }

    /// Clears the accidents that `step` answers, or hides from the operator.
    pub fn before(&self, step: &Step) {
        // The step may take back an `abandon` or an uninstall, which the operator may still keep to.
        if step.turns_back_objects() {
            for uid in self.objects.exempt_from_cleanup() {
                CloudState::with(self.world, |state| state.ownership.exemptions.add(&uid));
            }
        }
        match step {
            Step::Apply(object) => self.before_edit(object),
            Step::Replace(object) => {
                self.before_edit(object);
                self.before_a_deletion_is_missed();
            }
            Step::Abandon(_)
            | Step::Recreate(_)
            | Step::Move(_)
            | Step::DropWatches(_)
            | Step::ForbidNamespace(..)
            | Step::FailWatches(_) => self.before_a_deletion_is_missed(),
            Step::LoseDisk | Step::Failover | Step::SecondOperator(true) => self.before_the_log_is_lost(),
            _ => {}
        }
    }

    /// Clears each burst that no status shows yet. What the operator sees of it may be under the limit.
    fn before_a_deletion_is_missed(&self) {
        self.clear_if(|uid, accident| {
            *accident == Accident::Burst && !self.checkpoint_has(uid, "massDeletion")
        });
    }

    /// Clears each rollback that no status shows yet. Until then, only a store that saw what was undone can tell.
    pub fn before_the_log_is_lost(&self) {
        self.clear_if(|uid, accident| {
            matches!(accident, Accident::Rollback(_)) && !self.checkpoint_has(uid, "rollback")
        });
    }

    fn checkpoint_has(&self, uid: &str, field: &str) -> bool {
        let object = self.objects.stored.values().find(|object| object.metadata.uid.as_deref() == Some(uid));
        object.is_some_and(|object| !checkpoint(object)[field].is_null())
    }

    /// Clears the object's rollback. An edit says what is wanted now, whatever a restore has undone.
    fn before_edit(&self, Object { target, json }: &Object) {
        let Some(object) = self.objects.get(target) else { return };
        if object.data["spec"] != json["spec"] {
            let own = object.uid().unwrap_or_default();
            self.clear_if(|uid, accident| uid == own && matches!(accident, Accident::Rollback(_)));
        }
    }

    pub fn after_deletion_outside(&self, target: &Target) {
        let Some(object) = self.objects.get(target) else { return };
        if has_resource(object) && self.is_managed_data(target) {
            self.record(object, Accident::Loss);
        }
    }

    /// Records a rollback for each edit that a restore has undone. `witness` is the store of the operator
    /// which can tell that, if any can.
    pub fn after_restore(&self, witness: Option<&Store>) {
        // Status has gone back too, and with it whatever it said of an earlier accident.
        self.clear_if(|_, _| true);
        let (Some(store), Some(config)) = (witness, self.config) else { return };
        for kind in config.kinds.iter().filter(|kind| self.is_managed_data(&kind.target)) {
            for target in self.objects.all_of(&kind.target) {
                if let Some(object) = self.objects.get(&target)
                    && self.shows_undone_edit(store, object)
                {
                    self.record(object, Accident::Rollback(spec_of(object)));
                }
            }
        }
    }

    /// Whether the operator with this store had finished applying another spec than `restored` has.
    fn shows_undone_edit(&self, store: &Store, restored: &DynamicObject) -> bool {
        let uid = restored.uid().unwrap_or_default();
        let ledger = self.world.ledger.lock();
        let Some(last) = ledger.last_attempt(&uid) else { return false };
        let Some(life) = store.lifecycle(&uid) else { return false };
        let is_sole_operator = last.store == store.id() && !ledger.shared.contains(&uid);
        let has_applied_another =
            life.is_at_rest() && last.spec.as_ref().is_some_and(|spec| *spec != spec_of(restored));
        // An edit that a slow watch has yet to bring is in the snapshot, and has undone nothing.
        let has_seen_it = restored.metadata.generation <= Some(life.generation);
        is_sole_operator && has_applied_another && has_seen_it
    }

    /// Restores the last snapshot into `other`, as a backup tool does: with new UIDs and the old status.
    pub fn restore_for_drill(&self, other: &mut Objects) {
        for (target, object) in self.objects.in_snapshot() {
            let is_deleted = object.metadata.deletion_timestamp.is_some();
            let is_managed = self.options(&target).is_some_and(|options| options.has_outside_resource);
            let is_being_adopted = object.annotations().get(ADOPT) != object.annotations().get(ADOPTED);
            let has_settled = has_resource(object) && !is_being_adopted;
            // Of a managed kind, only what had settled is taken. A create that was under way is on no record
            // there, and an adoption that was not yet echoed would confirm itself.
            if is_deleted || (is_managed && !has_settled) {
                continue;
            }
            let restored = other.restore_one(&target, object, Backup::WithStatus);
            if is_managed && let Ok(copy) = restored {
                CloudState::with(self.world, |state| state.accidents.drill_copies.extend(copy.uid()));
            }
        }
    }
}
