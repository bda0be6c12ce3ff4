//! What a version of an object means, given what is known of it.
//!
//! `Observer` has three ways in. `take_up` is for the first version that this engine sees, `see` for each further one,
//! and `take_back` for a resource that was yielded to a second operator. Each settles which memory of the object
//! is to be believed, and ends with `inputs::follow_object`.

use jiff::Timestamp;

use super::{
    backups,
    draft::Draft,
    inputs::{CleanupBy, follow_object},
    other_operators::{OtherOperators, Verdict},
    seeds, trust,
};
use crate::{
    author::{Options, Packed},
    engine::{
        config::Config,
        model::{
            change::{Activity, Occasion, Resource, Uid},
            uses,
        },
    },
    lifecycle::{Contradiction, Input, Lifecycle, Reason, State},
    plan::{Hold, Management, Plan},
    status::{
        patch::authored,
        published::{Published, Stamp},
        stored,
    },
    store::Store,
};

/// Judges each version of each object against what is known of it.
pub(super) struct Observer {
    store: Store,
    /// Another replica has led since this store was last used, so its logs may be behind.
    pub others_led: bool,
    other_operators: OtherOperators,
}

/// Who had written the checkpoint in the last version of an object, and who has in this one.
struct Stamps {
    before: Stamp,
    after: Stamp,
}

/// The checkpoint in the object's status, if its kind keeps one.
fn checkpoint(config: &Config, resource: &Resource) -> Option<Published> {
    if !config.kind(resource.kind).options.checkpoint {
        return None;
    }
    stored::read(&resource.object.status()["lifecycle"])
}

impl Observer {
    pub fn new(store: Store, others_led: bool) -> Self {
        Self { store, others_led, other_operators: OtherOperators::default() }
    }

    /// Takes in the first version of an object, and picks up where this store, or the checkpoint, left off.
    pub fn take_up(&mut self, config: &Config, draft: &mut Draft) -> Occasion {
        let options = &config.kind(draft.resource.kind).options;
        seeds::drop_if_unused(draft, None, options);
        let log = draft.resource.life.clone();
        let object = draft.resource.object.clone();
        let is_known = |found: &Published| trust::is_known(&found.origin(), &log, self.store.id());

        let mut found = checkpoint(config, &draft.resource);
        let backup = found.take_if(|found| {
            // Format 1 names no object, so `is_about` can only guess by the time. The log knows better.
            let is_known_format_1 = found.uid.is_none() && is_known(found);
            !found.is_about(&object.metadata()) && !is_known_format_1
        });
        let foreign = found.as_ref().filter(|found| !is_known(found)).cloned();
        // If another store has written the status since, this log's last outcome is no longer the one to show.
        let unpublished = foreign.is_none() && self.is_status_behind(&log, found.as_ref(), &object, options);

        // A checkpoint that lags stays so through other replicas' checks, which this log knows nothing of.
        let may_have_missed_check = self.others_led
            && foreign.is_none()
            && found.as_ref().is_some_and(|found| log.is_at_rest() && found.lifecycle.inputs != log.inputs);

        self.resume(config, draft, found, foreign.as_ref());
        if unpublished || may_have_missed_check {
            draft.give(Input::Wake(Reason::Unpublished));
        } else if config.version.is_some() && draft.life().operator_version != config.version {
            draft.give(Input::Wake(Reason::OperatorVersion));
        }
        draft.resource.needs_finalizer |= draft.life().finalizer;
        if draft.resource.lacks_finalizer() {
            warn_of_missing_finalizer(draft);
        }
        // If the last release kept no uses, the edges still show them.
        for key in uses::implied(config, &draft.resource) {
            draft.give(uses::remember(key));
        }
        // A backup with no status shows only by its seed.
        if draft.life().attempts == 0 && backups::has_earlier_objects_seed(&draft.resource) {
            backups::mark_inherited(draft, options);
        }
        if let Some(backup) = &backup {
            backups::inherit(draft, backup, &self.store, options);
        }
        if is_applied_with_unknown_fields(draft) {
            draft.record_fields_of_spec();
        }
        // `REARM_MANAGEMENT` changes with no event on the object.
        if draft.life().plan().is_some_and(|plan| is_outdated(plan, draft.resource.parsed.management)) {
            draft.give(Input::Wake(Reason::Metadata));
        }

        let has_another_managed = foreign.is_some() || self.others_led;
        let cleanup_by =
            if has_another_managed { CleanupBy::PerhapsAnother } else { CleanupBy::OnlyThisEngine };
        follow_object(draft, cleanup_by);
        Occasion::TakenUp { unpublished }
    }

    /// Whether the log has an outcome whose part of the status never reached the object.
    ///
    /// The author's status is not stored, so only another attempt can publish it.
    fn is_status_behind(
        &self,
        log: &Lifecycle,
        found: Option<&Published>,
        object: &Packed,
        options: &Options,
    ) -> bool {
        let has_set_status = log.status_sequence > 0;
        match found {
            Some(found) if trust::is_own(&found.origin(), log, self.store.id()) => {
                log.status_sequence > found.lifecycle.sequence
            }
            // The object still has the checkpoint that the log took over, so no write has passed since.
            Some(_) => has_set_status,
            // The status is lost, with whatever this store, or the one that it took over from, had put there.
            None if options.checkpoint => has_set_status || log.restored_from.is_some(),
            None if !options.status => false,
            // With no checkpoint, the generation is all that there is to go by.
            None => has_set_status && object.status()["observedGeneration"] != log.generation,
        }
    }

    /// Goes on from the log or from the checkpoint `found`, whichever is to be believed. `foreign` is that same
    /// checkpoint, if the log does not know it.
    fn resume(
        &self,
        config: &Config,
        draft: &mut Draft,
        found: Option<Published>,
        foreign: Option<&Published>,
    ) {
        let contradiction = trust::choose(draft, found, self.store.id(), &config.redactor);
        if config.kind(draft.resource.kind).options.has_outside_resource {
            // An earlier release kept the outside resource in remembered values.
            let uid = draft.resource.uid.clone();
            draft.record(|life, now| life.upgrade(&uid, now));
        }
        // Even where the log has won, the other store may have sent a create.
        if let Some(foreign) = foreign {
            trust::learn_outside(draft, foreign, self.store.id());
        }
        // Any attempt that the winner shows as running has died with its process.
        draft.give(Input::Restart);
        if let Some(how) = contradiction {
            draft.contradict(how);
        }
    }

    /// Takes in a further version of an object. `was` is the resource before that.
    pub fn see(&mut self, config: &Config, draft: &mut Draft, was: &Resource, went_back: bool) -> Occasion {
        let stamps = Stamps { before: was.stamp(), after: draft.resource.stamp() };
        // The checkpoint is decoded only if it is news: it has changed, and not by this store's write.
        let is_foreign = stamps.after != stamps.before && self.own_sequence(&stamps.after, was).is_none();
        let foreign = if is_foreign { checkpoint(config, &draft.resource) } else { None };
        let of_other_operator =
            foreign.as_ref().filter(|found| found.is_about(&draft.resource.object.metadata()));
        if was.activity == Activity::Yielded {
            self.see_while_yielded(config, draft, of_other_operator);
            return Occasion::Seen;
        }

        seeds::drop_if_unused(draft, Some(was), &config.kind(was.kind).options);
        let contradiction = self.contradiction_between(was, &draft.resource, &stamps, went_back);
        if let Some(found) = of_other_operator {
            trust::learn_outside(draft, found, self.store.id());
        }
        let mut occasion = Occasion::Seen;
        if let Some(how) = contradiction {
            // The cluster has gone back, so a foreign checkpoint is no sign of an operator that is alive.
            self.other_operators.forget(&was.uid);
            draft.contradict(how);
        } else if was.life.closed.is_none() {
            if let Some(found) = of_other_operator {
                occasion = self.meet_other_operator(draft, was, found);
            } else if let Some(backup) = &foreign {
                // A backup's status can be written some time after its object was made.
                backups::inherit(draft, backup, &self.store, &config.kind(was.kind).options);
            }
        }
        if occasion == Occasion::Yielded {
            return occasion;
        }

        if draft.resource.lacks_finalizer() && was.parsed.has_finalizer {
            warn_of_missing_finalizer(draft);
        }
        // The re-arm period follows the resync period. `Restart` moves an idle resource's timer to fit, and
        // would end a running attempt.
        if draft.resource.parsed.resync != was.parsed.resync && draft.resource.activity == Activity::Idle {
            draft.give(Input::Restart);
        }
        let cleanup_by = CleanupBy::of(&draft.resource);
        follow_object(draft, cleanup_by);
        occasion
    }

    /// Takes in a version of a resource that this operator has yielded. Nothing is recorded, and only the time
    /// to take it back moves. `written` is the other operator's checkpoint, if this version has brought a new one.
    fn see_while_yielded(&mut self, config: &Config, draft: &Draft, written: Option<&Published>) {
        let resource = &draft.resource;
        if let Some(found) = written {
            self.other_operators.note_write(&resource.uid, found, self.store.id(), draft.now);
        }
        self.other_operators.expect_write(checkpoint(config, resource).as_ref(), resource, draft.now);
    }

    /// The sequence of the stamped checkpoint, if this store wrote it for this very resource.
    fn own_sequence(&self, stamp: &Stamp, resource: &Resource) -> Option<u64> {
        let origin = stamp.origin.as_ref()?;
        let is_of_resource = stamp.uid.as_deref() == Some(&*resource.uid);
        (is_of_resource && trust::is_own(origin, &resource.life, self.store.id())).then_some(origin.sequence)
    }

    /// How the version in `resource` contradicts the log, or the version before it in `was`.
    fn contradiction_between(
        &self,
        was: &Resource,
        resource: &Resource,
        stamps: &Stamps,
        went_back: bool,
    ) -> Option<Contradiction> {
        if let Some(how) = trust::contradiction(&was.life, resource) {
            return Some(how);
        }
        let object = &resource.parsed;
        if was.life.closed.is_some() {
            return if went_back { trust::unreleased(&was.life, object) } else { None };
        }
        // The log knows a spec only once an attempt on it has ended, so the two versions are compared too.
        // With a checkpoint of this generation, the spec may only read differently after a change of the CRD.
        let has_other_spec =
            object.generation == was.parsed.generation && object.spec_version != was.parsed.spec_version;
        if has_other_spec && stamps.after.generation != Some(object.generation) {
            return Some(Contradiction::OtherSpec);
        }
        (went_back || self.has_older_checkpoint(was, stamps)).then_some(Contradiction::OlderVersion)
    }

    /// Whether one checkpoint of this store's has been replaced by an earlier one.
    fn has_older_checkpoint(&self, was: &Resource, stamps: &Stamps) -> bool {
        let Some(before) = self.own_sequence(&stamps.before, was) else { return false };
        let Some(after) = self.own_sequence(&stamps.after, was) else { return false };
        // A store that has lost events takes over its own checkpoint, and numbers on from the shorter log.
        let was_taken_over = was.life.restored_from.as_deref() == stamps.before.origin.as_ref();
        after < before && !was_taken_over
    }

    /// Answers a checkpoint of this object that another store has just written.
    fn meet_other_operator(&mut self, draft: &mut Draft, was: &Resource, found: &Published) -> Occasion {
        draft.resource.has_other_writer = true;
        let verdict = self.other_operators.note_write(&was.uid, found, self.store.id(), draft.now);
        // To yield now would leave the call in doubt, and to answer would only be answered.
        // The attempt's outcome is written soon, and the two then settle who goes on.
        if draft.life().is_calling() {
            return Occasion::Seen;
        }
        match verdict {
            // The other would be left with a create in doubt, so it is told the answer first.
            Verdict::Yield if trust::lacks_own_answer(draft.life(), found, self.store.id()) => {}
            Verdict::Yield => {
                self.yield_to(draft, found);
                return Occasion::Yielded;
            }
            Verdict::FirstWrite => {
                let theirs = &found.store;
                draft.note_in_history("Overwritten", &format!("another store, {theirs}, wrote its status"));
                // This is a last, late write of the leader or the shard that this one took over from.
                if was.life.restored_from.as_ref().is_some_and(|from| from.store == *theirs) {
                    trust::add_remembered(draft, found);
                }
            }
            Verdict::Stay => {}
        }
        Occasion::Overwritten { authored: has_other_authored_status(was, &draft.resource) }
    }

    /// Leaves the resource to the operator that wrote `found`, until that one falls silent.
    fn yield_to(&mut self, draft: &mut Draft, found: &Published) {
        draft.interrupt();
        let theirs = &found.store;
        let place = found.operator.as_ref().map(|address| format!(", at {address}")).unwrap_or_default();
        let message = format!(
            "a second operator manages this too (store {theirs}{place}), so this one (store {}) stands back: remove one, or give both the same REARM_LEASE",
            self.store.id()
        );
        draft.warn("SecondOperator", message);
        draft.resource.activity = Activity::Yielded;
        self.other_operators.expect_write(Some(found), &draft.resource, draft.now);
    }

    /// Manages a yielded resource again, and goes on from wherever the second operator left off.
    pub fn take_back(&mut self, config: &Config, draft: &mut Draft) {
        draft.resource.activity = Activity::Idle;
        let found = checkpoint(config, &draft.resource);
        if let Some(found) = &found
            && found.is_about(&draft.resource.object.metadata())
        {
            trust::learn_outside(draft, found, self.store.id());
        }
        // If the other's last checkpoint is no longer there, the cluster has gone back meanwhile.
        let latest = found.filter(|found| self.other_operators.is_latest(&draft.resource.uid, found));
        let went_back = latest.is_none();
        if let Some(latest) = latest
            && !trust::is_known(&latest.origin(), draft.life(), self.store.id())
        {
            trust::restore(draft, latest, &config.redactor);
        }
        draft.give(Input::Restart);
        let contradiction = trust::contradiction(draft.life(), &draft.resource);
        if let Some(how) = contradiction.or(went_back.then_some(Contradiction::OlderVersion)) {
            draft.contradict(how);
        }
        follow_object(draft, CleanupBy::PerhapsAnother);
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.other_operators.forget(uid);
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.other_operators.next_deadline()
    }

    /// The next yielded resource that is to be taken back.
    pub fn next_silent(&mut self, now: Timestamp) -> Option<Uid> {
        self.other_operators.next_silent(now)
    }
}

/// Whether the present spec was applied by a release that did not record which fields it had set.
fn is_applied_with_unknown_fields(draft: &Draft) -> bool {
    let life = draft.life();
    let Some(outside) = &life.outside else { return false };
    let is_applied = life.state == State::Ready && life.generation == draft.resource.parsed.generation;
    is_applied && outside.id().is_some() && outside.fields().is_none()
}

/// Whether the plan waits because of a management that the object no longer has.
fn is_outdated(plan: &Plan, management: Management) -> bool {
    match plan.reason {
        Hold::Observing => management != Management::Observe,
        Hold::ApprovalRequired => management != Management::Approve,
        _ => false,
    }
}

/// Whether the author's part of the status differs between two versions of an object.
fn has_other_authored_status(was: &Resource, resource: &Resource) -> bool {
    let before = was.object.status();
    let after = resource.object.status();
    !authored(&before).eq(authored(&after))
}

fn warn_of_missing_finalizer(draft: &mut Draft) {
    let message = "its finalizer was removed, as by `kubectl replace`, and is put back";
    draft.warn("FinalizerRemoved", message.into());
}
