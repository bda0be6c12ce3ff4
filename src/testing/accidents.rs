//! The steps that are accidents, and what people do about them.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::{
    Object, Step, World, backups,
    cloud::{Accident, State},
    objects::Objects,
    recorder::spec_of,
};
use crate::{
    annotations::{ADOPT, ADOPTED, APPROVE, DELETION_POLICY},
    author::Options,
    engine::{Config, Part},
    lifecycle::{Lifecycle, Target, time::elapsed},
    status::stored,
    store::Store,
};

/// What those steps work on.
pub(super) struct Scene<'a> {
    pub world: &'a World,
    pub objects: &'a mut Objects,
    /// None while no operator runs.
    pub config: Option<&'a Config>,
}

fn checkpoint(object: &DynamicObject) -> &Value {
    &object.data["status"]["lifecycle"]
}

/// Whether its deletion is left to the default policy.
fn awaits_cleanup(object: &DynamicObject) -> bool {
    object.metadata.deletion_timestamp.is_none()
        && !object.finalizers().is_empty()
        && !object.annotations().contains_key(DELETION_POLICY)
}

/// Whether its own status says that its resource exists.
fn has_resource(object: &DynamicObject) -> bool {
    let own = checkpoint(object);
    own["outside"]["state"] == "Present" && own["uid"].as_str() == object.metadata.uid.as_deref()
}

/// The code of the plan in its status, if that waits for an approval which has not been given.
pub(super) fn code_to_approve(object: &DynamicObject) -> Option<String> {
    checkpoint(object).get("plan")?;
    let life = stored::of(object).filter(|found| found.is_about(&object.metadata))?.lifecycle;
    let plan = life.open_plan().filter(|plan| plan.reason.can_be_approved())?;
    (object.annotations().get(APPROVE) != Some(&plan.code)).then(|| plan.code.clone())
}

impl Scene<'_> {
    fn options(&self, kind: &Target) -> Option<&Options> {
        let config = self.config?;
        Some(&config.kind(config.find_kind(kind.group(), &kind.kind)?).options)
    }

    /// Only the managed layer sends nothing but actions, which the gate can hold back.
    fn is_managed_data(&self, kind: &Target) -> bool {
        self.options(kind).is_some_and(|options| options.has_outside_resource && options.holds_data())
    }

    fn bar(&self, object: &DynamicObject, accident: Accident) {
        State::of(self.world, |state| state.accidents.add(&object.uid().unwrap_or_default(), accident));
    }

    fn lift(&self, test: impl Fn(&str, &Accident) -> bool) {
        State::of(self.world, |state| state.accidents.lift(test));
    }

    pub fn uninstall(&mut self, Object { target: kind, .. }: &Object) {
        self.objects.uninstall(kind);
        for target in self.objects.all_of(kind) {
            if let Some(object) = self.objects.get(&target).filter(|object| awaits_cleanup(object)) {
                self.bar(object, Accident::Uninstall);
            }
            backups::delete(self.world, self.objects, &target);
        }
    }

    pub fn delete_all(&mut self, Object { target: kind, .. }: &Object) {
        let mut targets = self.objects.all_of(kind);
        targets.retain(|target| target.namespace == kind.namespace);
        if let Some(config) = self.config.filter(|_| self.options(kind).is_some_and(Options::holds_data)) {
            let is_old = |object: &&DynamicObject| {
                let age = object.creation_timestamp().map(|made| elapsed(made.0, self.world.now()));
                config.deletion_guard_age.duration().is_some_and(|least| age > Some(least))
            };
            let objects = targets.iter().filter_map(|target| self.objects.get(target));
            let guarded = Vec::from_iter(objects.filter(|object| awaits_cleanup(object)).filter(is_old));
            // The most that the limit can be, whichever other objects count.
            let limit = config.deletion_limit.unwrap_or((self.objects.stored.len() / 10).clamp(3, 50));
            // An operator whose watch is dead can learn of the deletions one by one, from its own writes.
            if guarded.len() > limit && self.objects.feeds.are_prompt() {
                guarded.into_iter().for_each(|object| self.bar(object, Accident::Burst));
            }
        }
        targets.iter().for_each(|target| backups::delete(self.world, self.objects, target));
    }

    pub fn approve(&mut self, target: &Target) {
        let Some(object) = self.objects.get(target) else { return };
        let Some(code) = code_to_approve(object) else { return };
        let own = object.uid().unwrap_or_default();
        self.lift(|uid, accident| uid == own && *accident != Accident::Uninstall);
        self.objects
            .patch(target, Part::Metadata, &json!({"metadata": {"annotations": {APPROVE: code}}}))
            .ok();
    }

    /// Lifts the bars that `step` puts past what an operator can know, or that it answers.
    pub fn before(&self, step: &Step) {
        if matches!(step, Step::Restore | Step::Replace(_) | Step::Recreate(_) | Step::Move(_)) {
            State::of(self.world, |state| state.ownership.spared.extend(self.objects.spared()));
        }
        match step {
            Step::Apply(object) => self.before_edit(object),
            Step::Replace(object) => {
                self.before_edit(object);
                self.before_one_goes_unseen();
            }
            Step::Abandon(_)
            | Step::Recreate(_)
            | Step::Move(_)
            | Step::DropWatches(_)
            | Step::ForbidNamespace(..)
            | Step::FailWatches(_) => self.before_one_goes_unseen(),
            Step::LoseDisk | Step::Failover | Step::SecondOperator(true) => self.before_the_log_is_lost(),
            _ => {}
        }
    }

    /// A burst that no status shows yet may be too small to see by the time that the operator looks.
    fn before_one_goes_unseen(&self) {
        self.lift(|uid, accident| *accident == Accident::Burst && !self.status_has(uid, "massDeletion"));
    }

    fn status_has(&self, uid: &str, field: &str) -> bool {
        let is_it = |object: &&DynamicObject| object.metadata.uid.as_deref() == Some(uid);
        self.objects.stored.values().find(is_it).is_some_and(|object| !checkpoint(object)[field].is_null())
    }

    /// A restore shows only against a store that saw what was undone, until status says so.
    pub fn before_the_log_is_lost(&self) {
        self.lift(|uid, accident| {
            matches!(accident, Accident::Rollback(_)) && !self.status_has(uid, "rollback")
        });
    }

    /// An edit says what is wanted now, whatever a restore has undone.
    fn before_edit(&self, Object { target, json }: &Object) {
        let Some(object) = self.objects.get(target).filter(|object| object.data["spec"] != json["spec"])
        else {
            return;
        };
        let own = object.uid().unwrap_or_default();
        self.lift(|uid, accident| uid == own && matches!(accident, Accident::Rollback(_)));
    }

    pub fn after_deletion_outside(&self, target: &Target) {
        let Some(object) = self.objects.get(target).filter(|object| has_resource(object)) else { return };
        if self.is_managed_data(target) {
            self.bar(object, Accident::Loss);
        }
    }

    /// `store` is that of the operator which can tell what was undone, if any can.
    pub fn after_restore(&self, store: Option<&Store>) {
        // Status has gone back too, and with it whatever it said of an earlier accident.
        self.lift(|_, _| true);
        let Some(store) = store else { return };
        for kind in self.config.iter().flat_map(|config| &config.kinds).map(|kind| &kind.target) {
            let targets = self.objects.all_of(kind).into_iter().filter(|_| self.is_managed_data(kind));
            for object in targets.filter_map(|target| self.objects.get(&target)) {
                let (uid, restored) = (object.uid().unwrap_or_default(), spec_of(object));
                // An edit that a slow watch has yet to bring is in the snapshot, and has undone nothing.
                let has_seen_it = |life: &Lifecycle| object.metadata.generation <= Some(life.generation);
                let ledger = self.world.ledger.lock();
                let applied = ledger.last_attempt(&uid).filter(|last| last.store == store.id());
                let is_undone = applied
                    .is_some_and(|last| last.spec.as_ref().is_some_and(|spec| *spec != restored))
                    && store.lifecycle(&uid).is_some_and(|life| life.is_at_rest() && has_seen_it(&life))
                    && !ledger.shared.contains(&uid);
                drop(ledger);
                if is_undone {
                    self.bar(object, Accident::Rollback(restored));
                }
            }
        }
    }

    /// Restores the last snapshot into `other`, as a backup tool does: with new UIDs and the old status.
    pub fn restore_for_drill(&self, other: &mut Objects) {
        for (target, object) in self.objects.in_snapshot() {
            // Of a managed kind it takes what had settled. A create that was under way is on no record there.
            let is_being_adopted = object.annotations().get(ADOPT) != object.annotations().get(ADOPTED);
            let is_managed = self.options(&target).is_some_and(|options| options.has_outside_resource);
            let has_settled = has_resource(object) && !is_being_adopted;
            if object.metadata.deletion_timestamp.is_some() || (is_managed && !has_settled) {
                continue;
            }
            let restored = other.restore_one(&target, object).ok().filter(|_| is_managed);
            State::of(self.world, |state| {
                state.accidents.drills.extend(restored.and_then(|object| object.uid()))
            });
        }
    }
}
