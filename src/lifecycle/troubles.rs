//! How events fill a lifecycle's [`RecentEpisodes`]: when each trouble began, and what ended it.
//!
//! A trouble is an episode, a wait, a pause or a deletion. `apply` takes the [`Troubles`] before each
//! event, and `update_recent` compares them with the state after it.

use jiff::Timestamp;

use super::{
    Cause, Ending, Fact, Lifecycle, MAX_PAST, MAX_PAST_MESSAGE, PastEpisode, Reason, RecentEpisodes, Record,
    Target, WaitReason,
};
use crate::{failure::Class, text::cut};

/// The troubles that an object had before an event, and that the event may end.
pub(super) struct Troubles {
    root_cause: Option<Cause>,
    wait: Option<Wait>,
}

/// What an object waits for, and why. A wait for another object, or for another reason, is a new one.
#[derive(PartialEq)]
struct Wait {
    on: Target,
    reason: Option<WaitReason>,
}

/// What ended a trouble, in words. `record` ended it, and `woken_by` is the re-arm that led to that.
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
    pub(crate) fn trouble_since(&self) -> Timestamp {
        let RecentEpisodes { episode_since, waiting_since, deleting_since, .. } = *self.recent;
        [episode_since, waiting_since, deleting_since].into_iter().flatten().min().unwrap_or(self.since)
    }

    /// The time from which every episode of the object is known.
    pub(crate) fn known_since(&self) -> Timestamp {
        self.recent.forgotten_until.or(self.first_seen).unwrap_or(self.updated_at)
    }

    /// When it was first seen, as far as that is known.
    pub(crate) fn first_seen(&self) -> Timestamp {
        self.first_seen.unwrap_or(self.known_since())
    }

    /// The failure that stands in its way now. That is its root cause, unless a wait or a failure that says
    /// something of its own has come since.
    pub(crate) fn present_cause(&self) -> Option<&Cause> {
        let root = self.root_cause()?;
        // A checkpoint of an earlier release has only the second of these.
        let gave_way_at = self.recent.gave_way_at.max(self.recent.waiting_since);
        // What has given way does not come back with a mere throttle, which is then all that is known.
        let candidates = [self.successor_of_root(), Some(root), self.latest_failure()];
        candidates.into_iter().flatten().find(|cause| Some(cause.last_seen) >= gave_way_at)
    }

    /// The latest failure, if it says something other than the root cause does.
    fn successor_of_root(&self) -> Option<&Cause> {
        let (root, latest) = self.root_cause().zip(self.latest_failure())?;
        let says_something =
            !latest.is_stand_in() && !matches!(latest.class, Class::Aftermath | Class::Transient);
        (says_something && !latest.repeats(root)).then_some(latest)
    }

    /// Whether what it waited for has changed, and the attempt that will look again has not ended.
    pub(crate) fn is_woken_from_wait(&self) -> bool {
        self.waiting_for.is_some() && self.recent.woken_by == Some(Reason::Dependency)
    }

    /// A value that changes whenever a failure or a wait begins or ends. It is only for comparing.
    pub(crate) fn trouble_marks(&self) -> [Option<Timestamp>; 4] {
        let root_since = self.root_cause().map(|cause| cause.first_seen);
        let latest_since = self.latest_failure().map(|cause| cause.first_seen);
        [self.recent.episode_since, self.recent.waiting_since, root_since, latest_since]
    }

    pub(super) fn troubles(&self) -> Troubles {
        Troubles { root_cause: self.open_root_cause().cloned(), wait: self.current_wait() }
    }

    /// The root cause of the open episode. An episode is over once it has none, or the log is closed.
    fn open_root_cause(&self) -> Option<&Cause> {
        if self.closed.is_some() { None } else { self.root_cause() }
    }

    fn current_wait(&self) -> Option<Wait> {
        let on = self.waiting_for.as_deref()?;
        Some(Wait { on: on.clone(), reason: self.wait_reason() })
    }

    /// Notes which troubles `record` has begun or ended. It has just been folded in.
    ///
    /// This is the one place that moves an episode into the past.
    pub(super) fn update_recent(&mut self, before: Troubles, record: &Record) {
        let had_trouble = before.root_cause.is_some() || before.wait.is_some();
        match record.event.0 {
            // A snapshot has replaced the whole state, so `before` says nothing about it.
            Fact::Restored { .. } | Fact::Trimmed { .. } => return self.fill_recent(),
            Fact::Observed { .. } => self.first_seen = Some(record.at),
            // An edit ends the trouble itself, so it explains no later outcome.
            Fact::Rearmed { reason: Reason::Spec, .. } if had_trouble => self.recent.woken_by = None,
            Fact::Rearmed { reason, .. } if had_trouble => self.recent.woken_by = Some(reason),
            _ => {}
        }
        if let Some(root_cause) = before.root_cause
            && self.open_root_cause().is_none()
        {
            self.add_past_episode(root_cause, record);
        }
        // A re-arm explains only the outcome that follows it.
        if matches!(record.event.0, Fact::Finished { .. } | Fact::Closed { .. }) {
            self.recent.woken_by = None;
        }
        if self.current_wait() != before.wait {
            self.recent.waiting_since = None;
        }
        self.update_start_times(record.at, record.at);
        let successor_since =
            self.successor_of_root().map(|cause| cause.first_seen).max(self.recent.waiting_since);
        self.recent.gave_way_at = self.open_root_cause().and(self.recent.gave_way_at.max(successor_since));
    }

    /// Keeps the episode that `record` has ended, and forgets the oldest if there are too many.
    fn add_past_episode(&mut self, mut root_cause: Cause, record: &Record) {
        root_cause.message = cut(&root_cause.message, MAX_PAST_MESSAGE);
        let recent = &mut self.recent;
        let episode = PastEpisode {
            root_cause,
            scope: self.inputs.scope.clone(),
            began: recent.episode_since.unwrap_or(record.at),
            ended: record.at,
            ended_by: ended_by(record, recent.woken_by),
        };
        // Every resource keeps this in memory, and `push` alone would make room for four.
        recent.past.reserve_exact(1);
        recent.past.push(episode);
        if recent.past.len() > MAX_PAST {
            let oldest = recent.past.remove(0);
            recent.forgotten_until = Some(oldest.ended);
        }
    }

    /// Estimates the times that a snapshot or a checkpoint lacks, from those that it has.
    pub(crate) fn fill_recent(&mut self) {
        // Format 1 kept no past episodes, so it vouches for no time before its last event.
        if self.first_seen.is_none() {
            self.recent.forgotten_until.get_or_insert(self.updated_at);
        }
        let failure_began = self.root_cause().map_or(self.since, |root| root.first_seen);
        self.update_start_times(failure_began, self.since);
    }

    /// Gives a start time to each trouble that has none, and takes it from each that is over.
    fn update_start_times(&mut self, failure_began: Timestamp, other_began: Timestamp) {
        let is_log_open = self.closed.is_none();
        let update = |since: &mut Option<Timestamp>, has_trouble: bool, began: Timestamp| {
            *since = if has_trouble && is_log_open { Some(since.unwrap_or(began)) } else { None };
        };
        update(&mut self.recent.episode_since, self.episode.root_cause.is_some(), failure_began);
        update(&mut self.recent.waiting_since, self.waiting_for.is_some(), other_began);
        update(&mut self.recent.paused_since, self.paused, other_began);
        update(&mut self.recent.deleting_since, self.deleting, other_began);
    }
}
