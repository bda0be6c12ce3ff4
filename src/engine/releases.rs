//! Stages each kind's releases, so that a bad one breaks one object and not the fleet.
//!
//! An update that a release has triggered needs a slot. Its attempt asks, and `Releases::answer` decides. The
//! object's lifecycle then has the slot until it is Ready again, so `follow` rebuilds all slots from lifecycles, and
//! a restart or a lost disk frees none. An object that is refused stays Ready with a plan, and `next` has it woken once
//! a slot is free.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;

use super::{
    config::{Config, KindId},
    model::change::{Activity, Change, Occasion, Resource, Uid},
};
use crate::{
    author::Slot,
    lifecycle::{Fact, RELEASE_QUIET, ReleaseRecord, ReleaseStage, time::elapsed},
    plan::Hold,
};

/// A release never has more slots than one for this many objects, unless the author has asked for more.
const OBJECTS_PER_SLOT: usize = 10;

/// What the loop is to do for a release.
#[derive(Debug, PartialEq)]
pub(super) enum Task {
    Wake(Uid),
    /// Record that this object gives up its slot.
    Excuse(Uid),
}

/// The release of one kind.
#[derive(Default)]
struct Release {
    /// The slots at its start. None where the author has turned staging off.
    first_slots: Option<usize>,
    /// How many objects the kind has.
    objects: usize,
    /// How many have come back Ready under this engine. Any that did before may have had another release.
    recovered: usize,
    /// The objects that have a slot, each with when it took that.
    sent: BTreeMap<Uid, Timestamp>,
    /// The objects that wait for a slot, and have no attempt running or timed by a failure.
    waiting: BTreeSet<Uid>,
    /// The objects that have been woken for a slot, which is kept for each until its attempt ends.
    woken: BTreeSet<Uid>,
    /// When the latest release on record began.
    began: Option<Timestamp>,
    /// When this engine last gave out a slot, or got one back.
    last_active: Option<Timestamp>,
}

pub(super) struct Releases {
    kinds: BTreeMap<KindId, Release>,
    tasks: VecDeque<Task>,
}

impl Release {
    fn has_free_slot(&self) -> bool {
        let Some(first) = self.first_slots else { return true };
        let most = first.max(self.objects / OBJECTS_PER_SLOT);
        let slots = first.saturating_add(self.recovered).min(most);
        self.sent.len() + self.woken.len() < slots
    }

    /// When the release began that an object joins now. With none under way, that object begins one.
    fn join(&mut self, now: Timestamp) -> Timestamp {
        let is_unfinished = !self.sent.is_empty() || !self.waiting.is_empty() || !self.woken.is_empty();
        let is_recent = self.last_active.is_some_and(|last| elapsed(last, now) < RELEASE_QUIET);
        if !is_unfinished && !is_recent {
            self.began = None;
            self.recovered = 0;
        }
        self.last_active = Some(now);
        *self.began.get_or_insert(now)
    }

    /// Puts the changed object into the sets that its lifecycle calls for.
    fn sort(&mut self, change: &Change) {
        let Resource { uid, life, activity, .. } = &change.resource;
        let is_ours = !change.is_no_longer_ours();
        let record = life.gated.release.as_deref();
        self.began = self.began.max(record.map(|record| record.began));
        match record {
            Some(record) if is_ours && life.release_stage() == Some(ReleaseStage::Sent) => {
                self.sent.insert(uid.clone(), record.at);
            }
            _ => drop(self.sent.remove(uid)),
        }

        let needs_slot = is_ours && !life.paused && life.staged_plan().is_some();
        if !needs_slot || matches!(change.occasion, Occasion::Ended { .. }) {
            self.woken.remove(uid);
        }
        // One whose check has failed asks again by its own backoff, or each free slot would cost it a call.
        let can_be_woken = *activity == Activity::Idle && life.latest_failure().is_none();
        if needs_slot && can_be_woken && !self.woken.contains(uid) {
            self.waiting.insert(uid.clone());
        } else {
            self.waiting.remove(uid);
        }
    }
}

/// The object's record as it was before `change`, if that change has brought it back Ready.
fn recovery_in(change: &Change) -> Option<&ReleaseRecord> {
    let is_own_outcome = matches!(change.occasion, Occasion::Ended { .. });
    let is_done = change.resource.life.release_stage() == Some(ReleaseStage::Done);
    change
        .before
        .gated
        .release
        .as_deref()
        .filter(|_| is_own_outcome && is_done && change.before.is_in_release())
}

impl Releases {
    pub fn new(config: &Config) -> Self {
        let release = |first_slots| Release { first_slots, ..Release::default() };
        let kinds = config.each_kind().map(|(id, kind)| (id, release(kind.options.release_slots)));
        Self { kinds: kinds.collect(), tasks: VecDeque::new() }
    }

    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let resource = &change.resource;
        let Some(release) = self.kinds.get_mut(&resource.kind) else { return };
        match change.occasion {
            Occasion::TakenUp { .. } => {
                release.objects += 1;
                // This process may be a rollback or a fix, and what the last one broke must not wait out its backoff.
                if resource.life.is_in_release() {
                    self.tasks.push_back(Task::Wake(resource.uid.clone()));
                }
            }
            Occasion::Gone => release.objects = release.objects.saturating_sub(1),
            _ => {}
        }
        release.sort(change);

        let Some(record) = recovery_in(change) else { return };
        release.recovered += 1;
        release.last_active = Some(now);
        // A person has sent this one ahead, and it is well. So the release is not what ails those before it.
        if record.approved {
            let earlier = release.sent.iter().filter(|(_, sent_at)| **sent_at < record.at);
            self.tasks.extend(earlier.map(|(uid, _)| Task::Excuse(uid.clone())));
        }
    }

    /// Answers an attempt that asks for a slot, and gives the event that takes it, if one is needed.
    ///
    /// `knows_all` says that the kind has been listed. Until then, any slot may be an unseen object's.
    pub fn answer(
        &mut self,
        resource: &Resource,
        is_approved: bool,
        knows_all: bool,
        now: Timestamp,
    ) -> (Slot, Option<Fact>) {
        let Some(release) =
            self.kinds.get_mut(&resource.kind).filter(|release| release.first_slots.is_some())
        else {
            return (Slot::NotNeeded, None);
        };
        let life = &resource.life;
        if life.is_in_release() {
            return (Slot::Taken, None);
        }
        let is_free = release.woken.contains(&resource.uid) || (knows_all && release.has_free_slot());
        if life.paused || !(is_free || is_approved) {
            return (Slot::NoneFree, None);
        }
        let approved = is_approved && life.plan().is_some_and(|plan| plan.reason == Hold::StagedRelease);
        (Slot::Taken, Some(Fact::SlotTaken { began: release.join(now), approved }))
    }

    /// The next thing to do. Its change must be followed before the next call. `knows_all` is as above.
    pub fn next(&mut self, knows_all: impl Fn(KindId) -> bool) -> Option<Task> {
        if let Some(task) = self.tasks.pop_front() {
            return Some(task);
        }
        let can_go_on = |(kind, release): &(&KindId, &mut Release)| {
            !release.waiting.is_empty() && release.has_free_slot() && knows_all(**kind)
        };
        let (_, release) = self.kinds.iter_mut().find(can_go_on)?;
        let uid = release.waiting.pop_first()?;
        release.woken.insert(uid.clone());
        Some(Task::Wake(uid))
    }
}
