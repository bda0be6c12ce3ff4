//! Whether an object is deleted only because its CRD is.
//!
//! The API server marks a CRD as deleted before it deletes any of its objects. So an answer that the
//! CRD is not deleted clears the objects that were seen deleting before the question was asked, and no others.
//! To tell which those are, each deleted object takes a ticket, and each question covers the tickets up to then.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::{
    engine::{
        config::KindId,
        model::change::{Change, Resource, Uid},
    },
    failure::Failure,
    lifecycle::time::after,
    plan::DeletionPolicy,
};

/// An object that is deleted already gets no event when its CRD is, so the question is repeated for it.
const ASK_AGAIN: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(5);

/// The number that a deleted object takes, counted from 1 within its kind.
type Ticket = u64;

/// The question "is the CRD deleted?" for one kind.
#[derive(Default)]
struct Question {
    /// The kind's deleted objects whose cleanup has not begun.
    waiting: BTreeMap<Uid, Ticket>,
    last_ticket: Ticket,
    /// The objects with a ticket up to this one are known not to be part of an uninstall.
    cleared_up_to: Ticket,
    /// While the question is in flight, the last ticket that it covers.
    asking_up_to: Option<Ticket>,
    ask_at: Option<Timestamp>,
    /// Why the last try had no answer. It is dropped when the next begins.
    failure: Option<Failure>,
}

#[derive(Default)]
pub(in crate::engine) struct Uninstalls(BTreeMap<KindId, Question>);

impl Question {
    /// When to ask next. None while the question is in flight, or no object waits for it.
    fn due_at(&self) -> Option<Timestamp> {
        let is_needed = self.asking_up_to.is_none() && !self.waiting.is_empty();
        if is_needed { self.ask_at } else { None }
    }

    fn blocks(&self, uid: &Uid) -> bool {
        self.waiting.get(uid).is_some_and(|ticket| *ticket > self.cleared_up_to)
    }
}

impl Uninstalls {
    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let Resource { uid, life, parsed, kind, .. } = &change.resource;
        // A cleanup that has begun goes on through an uninstall, and `always` asks for one even then.
        let awaits_cleanup = life.deleting && life.closed.is_none() && !life.gated.cleanup_begun;
        let could_skip_cleanup = parsed.deletion_policy != DeletionPolicy::Always;
        let needs_answer = awaits_cleanup && could_skip_cleanup && !change.is_no_longer_ours();
        let question = self.0.entry(*kind).or_default();
        if !needs_answer {
            question.waiting.remove(uid);
        } else if !question.waiting.contains_key(uid) {
            question.last_ticket += 1;
            question.waiting.insert(uid.clone(), question.last_ticket);
            question.ask_at = Some(now);
        }
    }

    /// The next kind to ask about. The answer must be given to [`Self::answered`].
    pub fn next(&mut self, now: Timestamp) -> Option<KindId> {
        let (kind, question) =
            self.0.iter_mut().find(|(_, question)| question.due_at().is_some_and(|at| at <= now))?;
        question.asking_up_to = Some(question.last_ticket);
        question.ask_at = None;
        question.failure = None;
        Some(*kind)
    }

    /// Takes the cluster's answer, and gives the objects that are to go with no cleanup.
    pub fn answered(
        &mut self,
        kind: KindId,
        is_uninstalled: Result<bool, Failure>,
        now: Timestamp,
    ) -> Vec<Uid> {
        let Some(question) = self.0.get_mut(&kind) else { return Vec::new() };
        let Some(asked_up_to) = question.asking_up_to.take() else { return Vec::new() };
        debug_assert!(question.cleared_up_to <= asked_up_to, "an answer is older than the one before it");
        // An object that was deleted meanwhile has set an earlier time, which stays.
        let pause = if is_uninstalled.is_ok() { ASK_AGAIN } else { RETRY };
        question.ask_at.get_or_insert(after(now, pause));
        match is_uninstalled {
            Ok(false) => {
                question.cleared_up_to = asked_up_to;
                Vec::new()
            }
            Ok(true) => {
                let covered = question.waiting.iter().filter(|(_, ticket)| **ticket <= asked_up_to);
                let going = Vec::from_iter(covered.map(|(uid, _)| uid.clone()));
                self.ask_again_of_other_kinds(kind, now);
                going
            }
            Err(failure) => {
                question.failure = Some(failure);
                Vec::new()
            }
        }
    }

    /// Withdraws what was cleared of every other kind. The objects that go with `uninstalled` may be the last
    /// users of one, whose cleanup would then begin, though its own CRD has most likely gone too.
    fn ask_again_of_other_kinds(&mut self, uninstalled: KindId, now: Timestamp) {
        for (_, question) in self.0.iter_mut().filter(|(kind, _)| **kind != uninstalled) {
            question.cleared_up_to = 0;
            question.ask_at = Some(now);
        }
    }

    /// `Ok` if no uninstall blocks the resource's cleanup, and an error if the question has failed.
    /// None until there is an answer.
    pub fn verdict(&self, resource: &Resource) -> Option<Result<(), Failure>> {
        match self.0.get(&resource.kind) {
            Some(question) if question.blocks(&resource.uid) => {
                question.failure.as_ref().map(|failure| Err(uninstall_unknown(failure)))
            }
            _ => Some(Ok(())),
        }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.0.values().filter_map(Question::due_at).min()
    }
}

/// The failure of an attempt whose cleanup waits, because the question has failed with `cause`.
fn uninstall_unknown(cause: &Failure) -> Failure {
    let message =
        format!("its cleanup waits, since it is not known whether its CRD is deleted: {}", cause.message());
    let mut failure = Failure::new(cause.class(), message).with_code("UninstallUnknown").without_effect();
    // So that a 429 does not throttle the cloud's scope.
    failure.0.from_api_server = true;
    failure
}
