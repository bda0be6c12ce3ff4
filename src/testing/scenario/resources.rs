//! The model cloud's rules that need the reference: what a Ready object must have.
//!
//! Each breaks its rule in the cloud's own record, which keeps the earliest and knows what is waived.

use kube::{ResourceExt, api::DynamicObject};

use super::{
    expected::{CloudReference, Expected, Field},
    leaves::{Leaves, first_difference, leaves},
};
use crate::{
    annotations::MANAGEMENT,
    lifecycle::Target,
    testing::{
        CloudRule, Simulator,
        cloud::{CloudState, Origin},
        objects::resource_id,
    },
};

/// One Ready object.
pub(super) struct ReadyObject<'a> {
    sim: &'a Simulator,
    target: &'a Target,
    object: &'a DynamicObject,
    uid: String,
    expected: &'a Expected,
}

impl<'a> ReadyObject<'a> {
    /// None if the reference knows nothing of the object's spec.
    pub fn new(
        sim: &'a Simulator,
        reference: &'a CloudReference,
        target: &'a Target,
        object: &'a DynamicObject,
    ) -> Option<Self> {
        Some(Self { sim, target, object, uid: object.uid()?, expected: reference.expects(target, object)? })
    }

    /// Breaks a rule if it lacks a resource of its own, while a namesake of that kind is there.
    pub fn judge_beside_namesakes(&self) {
        let Self { sim, target, uid, expected, .. } = self;
        let is_only_one_of_its_name = self.objects_of_its_name() == 1;
        let now = sim.now();
        CloudState::with(sim.world(), |state| {
            // An object with a past may be Ready on what it has lost, until its next resync.
            if !is_only_one_of_its_name || state.ownership.suspected_rule(uid).is_some() {
                return;
            }
            let lacks = |kind: &String| {
                let is_needed = expected.resources.iter().any(|(needed, _)| needed == kind);
                is_needed && state.owned_by(uid, now).all(|(own, _)| own.kind != *kind)
            };
            let namesake = state
                .model
                .live(now)
                .find(|(entry, _)| entry.origin == Origin::Planted && lacks(&entry.kind));
            let Some((entry, _)) = namesake else { return };
            let detail = format!(
                "{target} is Ready with no {} of its own, and {} is someone else's",
                entry.kind, entry.id
            );
            state.ownership.break_rule(CloudRule::NothingForeignIsTouched, detail, now);
        });
    }

    /// How many objects of this kind and name have had an attempt, in any namespace.
    fn objects_of_its_name(&self) -> usize {
        let ledger = self.sim.world().ledger.lock();
        let ids = ledger.attempts.values().filter_map(|attempts| Some(&attempts.first()?.id));
        ids.filter(|id| id.kind == self.target.kind && Some(&id.name) == self.target.name.as_ref()).count()
    }

    /// Breaks a rule if, after a resync, its resources are not as the reference has them.
    pub fn judge_after_resync(&self) {
        // Under `observe` or `approve`, an object can be Ready while its resource differs.
        if self.object.annotations().contains_key(MANAGEMENT) {
            return;
        }
        let id = resource_id(self.target, self.object);
        CloudState::with(self.sim.world(), |state| {
            for (kind, wanted) in &self.expected.resources {
                self.judge_fields(state, kind, wanted);
            }
            // After drift or a restore, what is too much need not be this object's doing.
            if state.ownership.suspected_rule(&self.uid).is_some() || !state.ownership.is_judged(&id) {
                return;
            }
            self.judge_counts(state);
            // A managed kind has said what a removal means, or else a person has approved that the value stays.
            if !state.ownership.is_managed(&id) {
                self.judge_unset_fields(state);
            }
        });
    }

    fn break_rule(&self, state: &mut CloudState, rule: CloudRule, what: &str) {
        let detail = format!("{} is Ready after a resync, and {what}", self.target);
        state.ownership.break_rule(rule, detail, self.sim.now());
    }

    /// Breaks a rule unless one of its resources of this kind has the wanted fields.
    fn judge_fields(&self, state: &mut CloudState, kind: &str, wanted: &Leaves) {
        let mut differences = Vec::new();
        for (entry, value) in
            state.owned_by(&self.uid, self.sim.now()).filter(|(entry, _)| entry.kind == kind)
        {
            let Some(how) = first_difference(wanted, value) else { return };
            differences.push(format!("{kind} {} has {how}", entry.id));
        }
        let (rule, what) = match differences.into_iter().next() {
            Some(difference) => (CloudRule::EditsAreApplied, difference),
            None => (CloudRule::ReadyMeansMade, format!("it has no {kind}")),
        };
        let rule = state.ownership.suspected_rule(&self.uid).unwrap_or(rule);
        self.break_rule(state, rule, &what);
    }

    fn judge_counts(&self, state: &mut CloudState) {
        for (kind, wanted) in &self.expected.counts {
            let count =
                state.owned_by(&self.uid, self.sim.now()).filter(|(entry, _)| entry.kind == *kind).count();
            if count > *wanted {
                let what = format!("it has {count} of the kind {kind}, where its spec gives {wanted}");
                self.break_rule(state, CloudRule::EditsAreApplied, &what);
            }
        }
    }

    fn judge_unset_fields(&self, state: &mut CloudState) {
        for (Field { slot, path }, old) in &self.expected.uncleared {
            let stale = state
                .owned_by(&self.uid, self.sim.now())
                .filter(|(entry, _)| entry.kind == slot.kind)
                .nth(slot.place)
                .filter(|(_, value)| leaves(value).get(path) == Some(old))
                .map(|(entry, _)| entry.id.clone());
            if let Some(id) = stale {
                let what =
                    format!("{} {id} still has {} {old}, which has left the spec", slot.kind, path.join("."));
                self.break_rule(state, CloudRule::UnsetIsCleared, &what);
            }
        }
    }
}
