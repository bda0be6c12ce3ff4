//! How events fill a lifecycle's recent episodes.

use jiff::Timestamp;

use super::{
    Cause, Ending, Fact, Lifecycle, MAX_PAST, MAX_PAST_MESSAGE, PastEpisode, Reason, RecentEpisodes, Record,
    Target, WaitReason,
};
use crate::text::cut;

/// What an event may put an end to.
pub(super) struct Troubles {
    root_cause: Option<Cause>,
    wait: Option<(Target, Option<WaitReason>)>,
}

/// What ended a trouble, in words.
pub(crate) fn ended_by(record: &Record, woken_by: Option<Reason>) -> String {
    let outcome = match &record.event.0 {
        Fact::Finished { ending: Ending::Succeeded { .. }, .. } => "succeeded",
        Fact::Finished { ending: Ending::Failed { .. }, .. } | Fact::Refused { .. } => "failed otherwise",
        Fact::Finished { .. } => "got further",
        Fact::Rearmed { reason: Reason::Spec, .. } => return "an edit of the spec".into(),
        _ => return record.event.to_string(),
    };
    let after = match woken_by {
        Some(Reason::Manual) => " after a manual retry",
        Some(Reason::Dependency) => " after a dependency changed",
        Some(Reason::OperatorVersion) => " with a new version of the operator",
        _ => "",
    };
    format!("{outcome}{after}")
}

impl Lifecycle {
    /// When its present trouble began: its first failure, its wait or its deletion. With none, it
    /// is [`since`](Self::since), which a new attempt moves.
    pub fn trouble_since(&self) -> Timestamp {
        let RecentEpisodes { episode_since, waiting_since, deleting_since, .. } = self.recent;
        [episode_since, waiting_since, deleting_since].into_iter().flatten().min().unwrap_or(self.since)
    }

    /// From when it knows all of its episodes.
    pub(crate) fn known_since(&self) -> Timestamp {
        self.recent.forgotten_until.or(self.recent.first_seen).unwrap_or(self.updated_at)
    }

    /// When it was first seen, as far as that is known.
    pub(crate) fn first_seen(&self) -> Timestamp {
        self.recent.first_seen.unwrap_or(self.known_since())
    }

    /// It changes whenever a failure or a wait begins or ends.
    pub(crate) fn trouble_marks(&self) -> [Option<Timestamp>; 4] {
        let [root, latest] = [self.root_cause(), self.latest_failure()].map(|cause| Some(cause?.first_seen));
        [self.recent.episode_since, self.recent.waiting_since, root, latest]
    }

    pub(super) fn troubles(&self) -> Troubles {
        Troubles {
            root_cause: self.root_cause().filter(|_| self.closed.is_none()).cloned(),
            wait: self.waiting_for.as_deref().map(|on| (on.clone(), self.wait_reason())),
        }
    }

    /// `record` has just been folded in.
    ///
    /// This is the one place that ends an episode: it is over once no root cause is left, or the log is closed.
    pub(super) fn look_back(&mut self, before: Troubles, record: &Record) {
        let at = record.at;
        match record.event.0 {
            // A snapshot has replaced the whole state, so `before` says nothing about it.
            Fact::Restored { .. } | Fact::Trimmed { .. } => return self.fill_recent(),
            Fact::Observed { .. } => self.recent.first_seen = Some(at),
            Fact::Rearmed { reason, .. } if before.root_cause.is_some() || before.wait.is_some() => {
                // An edit ends the trouble itself, so it explains no later outcome.
                self.recent.woken_by = Some(reason).filter(|reason| *reason != Reason::Spec);
            }
            _ => {}
        }
        let is_over = self.root_cause().is_none() || self.closed.is_some();
        if let Some(mut root_cause) = before.root_cause.filter(|_| is_over) {
            root_cause.message = cut(&root_cause.message, MAX_PAST_MESSAGE);
            let own = &mut self.recent;
            let began = own.episode_since.unwrap_or(at);
            let ended_by = ended_by(record, own.woken_by);
            // Every resource keeps this in memory, and `push` alone would make room for four.
            own.past.reserve_exact(1);
            own.past.push(PastEpisode {
                root_cause,
                scope: self.inputs.scope.clone(),
                began,
                ended: at,
                ended_by,
            });
            if own.past.len() > MAX_PAST {
                own.forgotten_until = Some(own.past.remove(0).ended);
            }
        }
        if matches!(record.event.0, Fact::Finished { .. } | Fact::Closed { .. }) {
            self.recent.woken_by = None;
        }
        // A wait for another object, or for another reason, is a new one.
        let wait = self.waiting_for.as_deref().map(|on| (on, self.wait_reason()));
        if wait != before.wait.as_ref().map(|(on, reason)| (on, *reason)) {
            self.recent.waiting_since = None;
        }
        self.stamp(at, at);
    }

    /// Makes up what a snapshot or a checkpoint lacks from what it has.
    pub(crate) fn fill_recent(&mut self) {
        if self.recent.first_seen.is_none() {
            self.recent.forgotten_until.get_or_insert(self.updated_at);
        }
        self.stamp(self.root_cause().map_or(self.since, |root| root.first_seen), self.since);
    }

    /// Gives a start to each trouble that has none, and takes it from each that is over.
    fn stamp(&mut self, failure_began: Timestamp, other_began: Timestamp) {
        let (own, is_open) = (&mut self.recent, self.closed.is_none());
        for (since, holds, began) in [
            (&mut own.episode_since, self.episode.root_cause.is_some(), failure_began),
            (&mut own.waiting_since, self.waiting_for.is_some(), other_began),
            (&mut own.paused_since, self.paused, other_began),
            (&mut own.deleting_since, self.deleting, other_began),
        ] {
            *since = (holds && is_open).then_some(since.unwrap_or(began));
        }
    }
}
