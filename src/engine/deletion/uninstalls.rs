//! Whether an object is deleted only because its CRD is.
//!
//! The API server marks a CRD as deleted before it deletes any of its objects. So an answer that the
//! CRD is not deleted clears the objects that were seen deleting before the question was asked, and no others.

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

#[derive(Default)]
struct Kind {
    /// Its deleted objects whose cleanup has not begun, numbered in the order in which they were seen.
    waiting: BTreeMap<Uid, u64>,
    last_number: u64,
    /// The last number that an answer has cleared.
    cleared: u64,
    /// The last number that the question under way is about.
    asking: Option<u64>,
    ask_at: Option<Timestamp>,
    failure: Option<Failure>,
}

#[derive(Default)]
pub(in crate::engine) struct Uninstalls(BTreeMap<KindId, Kind>);

impl Kind {
    fn next_question(&self) -> Option<Timestamp> {
        self.ask_at.filter(|_| self.asking.is_none() && !self.waiting.is_empty())
    }
}

impl Uninstalls {
    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let Resource { uid, life, parsed, kind, .. } = &change.resource;
        let is_waiting = life.deleting
            && life.closed.is_none()
            && !life.gated.cleanup_begun
            && parsed.deletion_policy != DeletionPolicy::Always
            && !change.is_no_longer_ours();
        let kind = self.0.entry(*kind).or_default();
        if !is_waiting {
            kind.waiting.remove(uid);
        } else if !kind.waiting.contains_key(uid) {
            kind.last_number += 1;
            kind.waiting.insert(uid.clone(), kind.last_number);
            kind.ask_at = Some(now);
        }
    }

    /// The next kind to ask about.
    pub fn next(&mut self, now: Timestamp) -> Option<KindId> {
        let (id, kind) =
            self.0.iter_mut().find(|(_, kind)| kind.next_question().is_some_and(|at| at <= now))?;
        kind.asking = Some(kind.last_number);
        kind.ask_at = None;
        kind.failure = None;
        Some(*id)
    }

    /// Gives the objects that are to go with no cleanup.
    pub fn answered(
        &mut self,
        id: KindId,
        is_uninstalled: Result<bool, Failure>,
        now: Timestamp,
    ) -> Vec<Uid> {
        let Some(kind) = self.0.get_mut(&id) else { return Vec::new() };
        let Some(asked) = kind.asking.take() else { return Vec::new() };
        kind.ask_at.get_or_insert(after(now, if is_uninstalled.is_ok() { ASK_AGAIN } else { RETRY }));
        match is_uninstalled {
            Ok(false) => kind.cleared = asked,
            Err(failure) => kind.failure = Some(failure),
            Ok(true) => {
                let going = kind.waiting.iter().filter(|(_, number)| **number <= asked);
                let going = Vec::from_iter(going.map(|(uid, _)| uid.clone()));
                // Their going can free an object of another kind, whose CRD has most likely gone too.
                for (_, other) in self.0.iter_mut().filter(|(other, _)| **other != id) {
                    other.cleared = 0;
                    other.ask_at = Some(now);
                }
                return going;
            }
        }
        Vec::new()
    }

    /// `Ok` if its cleanup may begin. None until there is an answer.
    pub fn verdict(&self, resource: &Resource) -> Option<Result<(), Failure>> {
        let uncleared =
            |kind: &&Kind| kind.waiting.get(&resource.uid).is_some_and(|number| *number > kind.cleared);
        let Some(kind) = self.0.get(&resource.kind).filter(uncleared) else { return Some(Ok(())) };
        let failure = kind.failure.as_ref()?;
        let message = format!(
            "its cleanup waits, since it is not known whether its CRD is deleted: {}",
            failure.message()
        );
        let mut failure =
            Failure::new(failure.class(), message).with_code("UninstallUnknown").without_effect();
        failure.0.from_api_server = true;
        Some(Err(failure))
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.0.values().filter_map(Kind::next_question).min()
    }
}
