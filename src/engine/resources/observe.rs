//! From an object to the machine's inputs.

use jiff::Timestamp;
use kube::api::DynamicObject;

use super::{
    draft::Draft,
    other_operators::{OtherOperators, Verdict},
    trust,
};
use crate::{
    annotations::{IDENTITY, INHERITED},
    engine::{
        config::Config,
        model::{
            change::{Activity, Notice, Occasion, Resource, Uid},
            uses,
        },
    },
    lifecycle::{Closure, Contradiction, Input, Reason, State},
    plan::{DeletionPolicy, Hold, Management, Plan},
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

fn checkpoint(config: &Config, resource: &Resource) -> Option<Published> {
    config.kind(resource.kind).options.checkpoint.then(|| stored::of(&resource.object.head()))?
}

impl Observer {
    pub fn new(store: Store, others_led: bool) -> Self {
        Self { store, others_led, other_operators: OtherOperators::default() }
    }

    /// Picks up where this store, or the checkpoint, left off.
    pub fn take_up(&mut self, config: &Config, draft: &mut Draft, object: &DynamicObject) -> Occasion {
        drop_unused_seed(draft);
        let own = draft.resource.life.clone();
        let is_known = |found: &Published| trust::is_known(&found.origin(), &own, self.store.id());
        let (mut found, options) =
            (checkpoint(config, &draft.resource), &config.kind(draft.resource.kind).options);
        let backup = found
            .take_if(|found| !found.is_about(&object.metadata) && (found.uid.is_some() || !is_known(found)));
        let unpublished = match &found {
            Some(found) if trust::is_own(&found.origin(), &own, self.store.id()) => {
                own.status_sequence > found.lifecycle.sequence
            }
            None if options.checkpoint => own.status_sequence > 0 || own.restored_from.is_some(),
            None if !options.status || object.data["status"]["observedGeneration"] == own.generation => false,
            _ => own.status_sequence > 0,
        };
        let goes_on = found.as_ref().is_none_or(is_known);

        let foreign = if goes_on { None } else { found.clone() };
        let contradiction = trust::choose(draft, found, self.store.id(), &config.redactor);
        if options.has_outside_resource {
            let uid = draft.resource.uid.clone();
            draft.record(|life, now| life.upgrade(&uid, now));
        }
        // Even where the log has won, the other store may have sent a create.
        foreign.inspect(|found| trust::learn_outside(draft, found, self.store.id()));
        draft.give(Input::Restart);
        contradiction.into_iter().for_each(|how| draft.contradict(how));
        let unpublished = unpublished && goes_on;
        if unpublished {
            draft.give(Input::Wake(Reason::Unpublished));
        } else if config.version.is_some() && draft.life().operator_version != config.version {
            draft.give(Input::Wake(Reason::OperatorVersion));
        }
        draft.resource.needs_finalizer |= draft.life().finalizer;
        if draft.resource.lacks_finalizer() {
            note_missing_finalizer(draft);
        }
        // An operator that has only now opted in knows them from its edges.
        for key in uses::implied(config, &draft.resource) {
            draft.give(Input::Remember(key, Some(String::new())));
        }
        if draft.life().attempts == 0 && trust::has_earlier_objects_seed(&draft.resource) {
            trust::mark_inherited(draft, options);
        }
        backup.inspect(|backup| trust::inherit(draft, backup, &self.store, options));
        if is_applied_with_unknown_fields(draft) {
            draft.record_fields_of_spec();
        }
        // `REARM_MANAGEMENT` changes with no event on the object.
        if draft.life().plan().is_some_and(|plan| is_outdated(plan, draft.resource.parsed.management)) {
            draft.give(Input::Wake(Reason::Metadata));
        }
        follow_object(draft, goes_on && !self.others_led);
        Occasion::TakenUp { unpublished }
    }

    /// A further version of an object, which was as `was`.
    pub fn see(
        &mut self,
        config: &Config,
        draft: &mut Draft,
        seen: &DynamicObject,
        was: &Resource,
        went_back: bool,
    ) -> Occasion {
        let (uid, object, life) = (was.uid.clone(), draft.resource.parsed.clone(), was.life.clone());
        let (before, after) = (was.stamp(), Stamp::of(&seen.data["status"]));
        let own_sequence = |stamp: &Stamp| {
            let origin = stamp.origin.as_ref().filter(|_| stamp.uid.as_deref() == Some(&uid))?;
            trust::is_own(origin, &life, self.store.id()).then_some(origin.sequence)
        };
        let is_foreign = after != before && own_sequence(&after).is_none();
        let foreign = is_foreign.then(|| checkpoint(config, &draft.resource)).flatten();
        if was.activity == Activity::StandingBack {
            let foreign = foreign.filter(|found| found.is_about(&seen.metadata));
            foreign.map(|found| self.other_operators.wrote(&uid, &found, self.store.id(), draft.now));
            self.other_operators.wait(
                checkpoint(config, &draft.resource).as_ref(),
                &draft.resource,
                draft.now,
            );
            return Occasion::Seen;
        }

        drop_unused_seed(draft);
        let has_older_checkpoint = own_sequence(&after)
            .is_some_and(|sequence| Some(sequence) < own_sequence(&before))
            && life.restored_from.as_deref() != before.origin.as_ref();
        // The log knows a spec only once an attempt on it has ended.
        let has_other_spec = object.generation == was.parsed.generation
            && object.spec_version != was.parsed.spec_version
            && after.generation != Some(object.generation);
        let contradiction = trust::contradiction(&life, &draft.resource).or(match life.closed {
            None if has_other_spec => Some(Contradiction::OtherSpec),
            None => (went_back || has_older_checkpoint).then_some(Contradiction::OlderVersion),
            Some(_) => trust::unreleased(&life, &object).filter(|_| went_back),
        });
        if let Some(found) = foreign.as_ref().filter(|found| found.is_about(&seen.metadata)) {
            trust::learn_outside(draft, found, self.store.id());
        }
        let mut occasion = Occasion::Seen;
        match (contradiction, foreign) {
            (Some(how), _) => {
                self.other_operators.forget(&uid);
                draft.contradict(how);
            }
            (None, Some(_)) if life.closed.is_some() => {}
            (None, Some(found)) if !found.is_about(&seen.metadata) => {
                trust::inherit(draft, &found, &self.store, &config.kind(was.kind).options)
            }
            (None, Some(found)) => occasion = self.meet_other_operator(draft, was, &found),
            (None, None) => {}
        }
        if occasion == Occasion::StoodBack {
            return occasion;
        }
        if draft.resource.lacks_finalizer() && was.parsed.has_finalizer {
            note_missing_finalizer(draft);
        }
        // The re-arm period follows the resync period.
        if object.resync != was.parsed.resync && draft.resource.activity == Activity::Idle {
            draft.give(Input::Restart);
        }
        follow_object(draft, !draft.resource.contested);
        occasion
    }

    fn meet_other_operator(&mut self, draft: &mut Draft, was: &Resource, found: &Published) -> Occasion {
        let theirs = &found.store;
        draft.resource.contested = true;
        match self.other_operators.wrote(&was.uid, found, self.store.id(), draft.now) {
            // To stand back now would leave the call in doubt, and to answer would only be answered.
            // The attempt's outcome is written soon, and the two then settle who goes on.
            _ if draft.life().is_calling() => return Occasion::Seen,
            // The other would be left with a create in doubt, so it is told the answer first.
            Verdict::StandBack if trust::lacks_own_answer(draft.life(), found, self.store.id()) => {}
            Verdict::StandBack => {
                draft.interrupt();
                let place =
                    found.operator.as_ref().map(|address| format!(", at {address}")).unwrap_or_default();
                let message = format!(
                    "a second operator manages this too (store {theirs}{place}), so this one (store {}) stands back: remove one, or give both the same REARM_LEASE",
                    self.store.id()
                );
                draft.note("SecondOperator", message);
                draft.resource.activity = Activity::StandingBack;
                self.other_operators.wait(Some(found), &draft.resource, draft.now);
                return Occasion::StoodBack;
            }
            Verdict::First => {
                draft.note_quietly("Overwritten", &format!("another store, {theirs}, wrote its status"));
                // The last write of the leader or the shard before this one.
                if was.life.restored_from.as_ref().is_some_and(|from| from.store == *theirs) {
                    trust::add_remembered(draft, found);
                }
            }
            Verdict::Stay => {}
        }
        let [before, after] = [was, &draft.resource].map(|resource| resource.object.head().data);
        Occasion::Overwritten { authored: !authored(&before["status"]).eq(authored(&after["status"])) }
    }

    /// Goes on from wherever the second operator left off.
    pub fn take_back(&mut self, config: &Config, draft: &mut Draft) {
        draft.resource.activity = Activity::Idle;
        let found = checkpoint(config, &draft.resource);
        if let Some(found) =
            found.as_ref().filter(|found| found.is_about(&draft.resource.object.head().metadata))
        {
            trust::learn_outside(draft, found, self.store.id());
        }
        let found = found.filter(|found| self.other_operators.is_latest(&draft.resource.uid, found));
        let went_back = found.is_none().then_some(Contradiction::OlderVersion);
        if let Some(found) =
            found.filter(|found| !trust::is_known(&found.origin(), draft.life(), self.store.id()))
        {
            trust::restore(draft, found, &config.redactor);
        }
        draft.give(Input::Restart);
        trust::contradiction(draft.life(), &draft.resource)
            .or(went_back)
            .into_iter()
            .for_each(|how| draft.contradict(how));
        follow_object(draft, false);
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.other_operators.forget(uid);
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.other_operators.next_deadline()
    }

    pub fn next_silent(&mut self, now: Timestamp) -> Option<Uid> {
        self.other_operators.next_silent(now)
    }
}

/// A second operator may have given the object an orphan's seed, while this one's first attempt had yet
/// to look for that orphan. Nothing has been made under the seed that this one chose, so it gives way.
fn drop_unused_seed(draft: &mut Draft) {
    let life = draft.life();
    let has_made_nothing = life.outside.as_ref().is_some_and(|outside| !outside.may_hold_resource());
    if draft.resource.wrong_seed().is_some() && has_made_nothing && !life.finalizer {
        draft.interrupt();
        draft.give(Input::Remember(IDENTITY.into(), None));
    }
}

/// As a release left it that did not record which fields it had set.
fn is_applied_with_unknown_fields(draft: &Draft) -> bool {
    let life = draft.life();
    let is_applied = life.state == State::Ready && life.generation == draft.resource.parsed.generation;
    is_applied
        && life.outside.as_ref().is_some_and(|outside| outside.id().is_some() && outside.fields().is_none())
}

/// Whether the plan waits for a management that the object no longer has.
fn is_outdated(plan: &Plan, management: Management) -> bool {
    match plan.reason {
        Hold::Observing => management != Management::Observe,
        Hold::ApprovalRequired => management != Management::Approve,
        _ => false,
    }
}

/// How the log of an object ends that goes with no finalizer of this operator's. `is_alone` says that
/// nobody else can have run its cleanup.
pub(super) fn closure_without_cleanup(resource: &Resource, is_alone: bool) -> Closure {
    if !is_alone || !resource.needs_finalizer {
        Closure::Deleted
    } else if resource.parsed.abandons() {
        Closure::Abandoned
    } else {
        Closure::Orphaned
    }
}

fn note_missing_finalizer(draft: &mut Draft) {
    draft.note(
        "FinalizerRemoved",
        "its finalizer was removed, as by `kubectl replace`, and is put back".into(),
    );
}

/// Gives the machine all that the object asks for. `is_alone` says that nobody else can have run
/// its cleanup.
fn follow_object(draft: &mut Draft, is_alone: bool) {
    let object = draft.resource.parsed.clone();
    draft.give(if object.deleting {
        Input::Deleting(object.generation)
    } else {
        Input::Generation(object.generation)
    });
    draft.give(Input::Paused(object.paused));
    object.retry.clone().map(|token| draft.give(Input::Retry(token)));
    object.approval.clone().map(|code| draft.give(Input::Approve(code)));
    if object.confirms_itself && draft.give(Input::Remember(INHERITED.into(), None)) {
        let message = "what an earlier object made is this object's, and will be deleted with it";
        draft.note_quietly("Confirmed", message);
        draft.notices.push(Notice::normal("Confirmed", message));
    }
    if !object.deleting || (object.has_finalizer && !object.abandons()) {
        return;
    }
    draft.resource.activity = Activity::Idle;
    // A lost store, or a release that gave its kind no identity, may have left the log without it.
    if draft.resource.needs_finalizer {
        draft.remember_seed();
    }
    if !object.has_finalizer {
        draft.give(Input::Close(closure_without_cleanup(&draft.resource, is_alone)));
    } else if draft.give(Input::Close(Closure::Abandoned)) {
        draft.notices.push(if object.deletion_policy == DeletionPolicy::Abandon {
            Notice::normal("Abandoned", "The deletion policy is abandon, so cleanup was skipped.")
        } else {
            let resource = draft.life().outside_id().unwrap_or("its resource");
            Notice::normal("LeftAlone", format!("{resource} is not deleted, since this object only observes"))
        });
    }
}
