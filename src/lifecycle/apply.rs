//! The transition table. Live work and replay both go through it.
//!
//! `allows` says which event may follow, and `transition` what each one changes. Neither has a policy or a
//! clock, so a log always replays to the same state.

use jiff::Timestamp;

use super::{
    Cause, Closure, Contradiction, Ending, Fact, Lifecycle, Note, Reason, Record, ReleaseStage, Report,
    Running, State, Target, Verdict, sparse::Sparse,
};
use crate::{failure::Class, plan::Rollback};

/// The most unreached children that are kept: as many as one attempt can apply.
const MAX_CHILDREN: usize = 256;
/// The `spec_version` of a generation whose spec no attempt has reported on.
const UNKNOWN_SPEC_VERSION: u64 = 0;

/// An event that cannot follow the ones before it.
#[derive(Debug, thiserror::Error)]
#[error("event {sequence} ({event}) cannot follow event {after}, in state {state}")]
pub struct IllegalEvent {
    sequence: u64,
    event: &'static str,
    after: u64,
    state: State,
}

/// Where an attempt's ending leaves the object, unless it was re-armed meanwhile.
struct Settled {
    state: State,
    next_attempt_at: Option<Timestamp>,
}

impl Lifecycle {
    /// The state that `records` lead to.
    pub fn replay<'a>(records: impl IntoIterator<Item = &'a Record>) -> Result<Self, IllegalEvent> {
        let mut lifecycle = Self::default();
        records.into_iter().try_for_each(|record| lifecycle.apply(record))?;
        Ok(lifecycle)
    }

    /// Folds in one event. An illegal one changes nothing.
    pub fn apply(&mut self, record: &Record) -> Result<(), IllegalEvent> {
        if !self.allows(record) {
            return Err(IllegalEvent {
                sequence: record.sequence,
                event: record.event.name(),
                after: self.sequence,
                state: self.state,
            });
        }
        let troubles_before = self.troubles();

        // While the object is Ready, its applied generation is the present one, and is not stored.
        // So write it down in case this event ends Ready, and drop it if the object is Ready afterwards.
        self.applied_generation = self.last_applied();
        self.transition(record);
        if self.state == State::Ready {
            self.applied_generation = None;
        }

        self.sequence = record.sequence;
        // Delays are measured from `updated_at`. A snapshot brings its own, and a note changes nothing.
        if !matches!(record.event.0, Fact::Restored { .. } | Fact::Noted { .. }) {
            self.updated_at = record.at;
        }
        self.update_recent(troubles_before, record);

        self.episode.shrink();
        self.gated.shrink();
        self.recent.shrink();
        Ok(())
    }

    /// Whether `record` can be the next in this log. The first arm that fits decides.
    fn allows(&self, record: &Record) -> bool {
        let is_log_empty = self.sequence == 0;
        let is_next_in_sequence = self.sequence.checked_add(1) == Some(record.sequence);
        match &record.event.0 {
            // It stands for all that retention has dropped, so it begins a log at any number.
            Fact::Trimmed { .. } => is_log_empty && record.sequence > 0,
            _ if !is_next_in_sequence => false,
            Fact::Observed { .. } => is_log_empty,
            // A checkpoint can begin or reopen any log. With none, only an object that had left comes back.
            Fact::Restored { origin, .. } => {
                origin.is_some() || matches!(self.closed, None | Some(Closure::Left))
            }
            _ if is_log_empty => false,
            // These two can follow a log's end: the object may be back, or its finalizer may not come off.
            Fact::Contradicted { .. } => true,
            Fact::Refused { .. } => !self.is_running() || self.closed.is_some(),
            _ if self.closed.is_some() => false,
            Fact::Started { attempt } => {
                // Only a re-arm leaves TerminalFailed.
                let can_start = !self.is_running() && self.state != State::TerminalFailed;
                can_start && *attempt > self.attempts
            }
            Fact::Finished { attempt, .. } | Fact::Interrupted { attempt } => {
                self.is_running() && *attempt == self.attempts
            }
            _ => true,
        }
    }

    fn transition(&mut self, record: &Record) {
        let at = record.at;
        match &record.event.0 {
            Fact::Observed { generation } => {
                self.generation = *generation;
                self.since = at;
                self.request_attempt(at);
            }
            Fact::Rearmed { reason: Reason::Spec, generation, .. } => {
                // After a restore, an edit shows that someone has seen the spec and said what they want.
                self.gated.rollback = None;
                self.leave_release();
                self.supersede(*generation, at);
            }
            Fact::Rearmed { reason, token, .. } => {
                if token.is_some() {
                    self.retry_token.clone_from(token);
                }
                self.rearm_with_same_spec(*reason, at);
            }
            Fact::DeletionRequested { generation } => {
                self.deleting = true;
                self.leave_release();
                self.supersede(*generation, at);
            }
            Fact::Paused => {
                self.paused = true;
                self.leave_release();
            }
            Fact::Resumed => self.paused = false,
            Fact::Started { attempt } => {
                self.attempts = *attempt;
                self.running = Some(Running::default());
                self.next_attempt_at = None;
                // A check runs without leaving Ready.
                if self.state != State::Ready {
                    self.enter(State::Provisioning, at);
                }
            }
            Fact::Remembered { key, value: Some(value) } => {
                self.remembered.insert(key.clone(), value.clone());
            }
            Fact::Remembered { key, value: None } => {
                self.remembered.remove(key);
            }
            Fact::Finished { report, ending, .. } => self.finish(report, ending, record),
            Fact::Interrupted { .. } => {
                self.running = None;
                self.next_attempt_at = Some(at);
                if self.state != State::Ready {
                    self.enter(State::Pending, at);
                }
            }
            Fact::Rescheduled { next, held_until } => {
                self.next_attempt_at = *next;
                self.held_until = *held_until;
                // After the wall clock went back, neither of the episode's clocks may start in the future.
                let episode = &mut *self.episode;
                for clock in [&mut episode.failing_since, &mut episode.backoff_since] {
                    *clock = clock.map(|since| since.min(at));
                }
            }
            Fact::Restored { origin, snapshot } => {
                *self = Self::clone(snapshot);
                if let Some(origin) = origin {
                    self.restored_from = Some(Box::new(origin.clone()));
                }
                // The snapshot's number may be one of another log.
                self.status_sequence = 0;
                self.closed = None;
            }
            Fact::Trimmed { snapshot } => *self = Self::clone(snapshot),
            Fact::Closed { closure } => self.closed = Some(*closure),
            Fact::Contradicted { how, generation } => self.start_over(*how, *generation, at),
            Fact::Refused { cause, verdict, next } => {
                // Any other object has its next attempt planned already, and keeps its state and timer.
                if self.state == State::Ready || self.closed.is_some() {
                    let settled = self.settle_failure(cause, *verdict, *next);
                    self.running = None;
                    self.next_attempt_at = settled.next_attempt_at;
                    self.enter(settled.state, at);
                } else {
                    self.episode.record_failure(cause);
                }
            }
            Fact::Noted { .. } => {}
            // The plan was made from a spec that has been replaced.
            Fact::Planned { .. } if self.running.is_some_and(|running| running.superseded) => {}
            // The approval may have come since the attempt began, and the pending attempt will use it.
            Fact::Planned { plan: None } if self.is_rearmed_with_approval() => {}
            Fact::Planned { plan } => self.gated.plan.clone_from(plan),
            Fact::Approved { .. } => {
                if let Some(plan) = &mut self.gated.plan {
                    plan.approved = true;
                }
            }
            Fact::MassDeletion => self.gated.mass_deletion = true,
            Fact::SlotTaken { began, approved } => self.take_slot(*began, *approved, at),
            Fact::SlotGivenUp => self.enter_release_stage(ReleaseStage::Excused, at),
            fact @ (Fact::ActionStarted { .. }
            | Fact::ActionRunning { .. }
            | Fact::ActionEnded { .. }
            | Fact::Outside { .. }) => self.follow_work(fact, at),
        }
    }

    /// Whether a re-arm has come since the running attempt began.
    fn is_rearmed_while_running(&self) -> bool {
        // A Ready resource shows such a re-arm only by its due time, which the attempt's start had cleared.
        self.running.is_some_and(|running| running.rearmed || self.next_attempt_at.is_some())
    }

    fn is_rearmed_with_approval(&self) -> bool {
        self.is_rearmed_while_running() && self.plan().is_some_and(|plan| plan.approved)
    }

    fn enter(&mut self, state: State, at: Timestamp) {
        if self.state != state {
            self.state = state;
            self.since = at;
        }
    }

    /// Makes another attempt due: now, or once the running one ends. Either way, Ready ends.
    fn request_attempt(&mut self, at: Timestamp) {
        if let Some(running) = &mut self.running {
            running.rearmed = true;
            self.enter(State::Provisioning, at);
        } else {
            self.next_attempt_at = Some(at);
            self.enter(State::Pending, at);
        }
    }

    fn rearm_with_same_spec(&mut self, reason: Reason, at: Timestamp) {
        if reason.restarts_backoff() {
            self.episode.restart_backoff();
        }
        // A change from before the first failure cures nothing.
        if reason == Reason::Dependency && self.episode.root_cause.is_some() {
            self.episode.dependency_changed = true;
        }
        if reason.changes_inputs() && self.applied_generation.is_some() {
            self.inputs_changed = true;
        }
        if self.state == State::Ready {
            // Its generation is still applied, so it stays Ready and is checked. A check that is due already keeps
            // its time, since the wait for a dependency's edit counts from that.
            self.next_attempt_at = Some(self.next_attempt_at.map_or(at, |due| due.min(at)));
        } else {
            self.request_attempt(at);
        }
    }

    /// Moves on to `generation`. The episode, the plan, the wait and any running attempt were about the
    /// spec before it, and stop counting.
    fn supersede(&mut self, generation: i64, at: Timestamp) {
        self.generation = generation;
        self.inputs.spec_version = UNKNOWN_SPEC_VERSION;
        self.episode.end_unresolved();
        self.gated.plan = None;
        self.waiting_for = None;
        self.note = None;
        if let Some(running) = &mut self.running {
            running.superseded = true;
        }
        self.request_attempt(at);
    }

    /// Drops what the object has contradicted, and re-arms it. A closed log is opened again.
    fn start_over(&mut self, how: Contradiction, generation: i64, at: Timestamp) {
        if let Some(closure) = self.closed.take() {
            self.running = None;
            // The remembered values name what cleanup has removed.
            if closure == Closure::Cleaned && how == Contradiction::Undeleted {
                self.remembered.clear();
            }
        }
        let is_only_older = matches!(how, Contradiction::OlderVersion | Contradiction::OlderInput);
        let is_same_spec = is_only_older && generation == self.generation;
        self.note_rollback(how, is_same_spec);
        if is_same_spec {
            // With the same spec the trouble is the same, so the episode goes on.
            let mut episode = self.episode.clone();
            episode.stalled = false;
            self.supersede(generation, at);
            self.episode = episode;
        } else {
            self.supersede(generation, at);
            // If the object is being deleted after all, the next `Input::Deleting` says so.
            self.deleting = false;
            // The same number may now stand for another spec.
            self.applied_generation = None;
        }
        if !self.deleting {
            self.gated.cleanup_begun = false;
            self.gated.mass_deletion = false;
        }
    }

    /// Tells the gate what a restore of etcd has undone.
    fn note_rollback(&mut self, how: Contradiction, is_same_spec: bool) {
        let undone = match how {
            // The object is a new one, or is still being deleted.
            Contradiction::Backup | Contradiction::Unreleased => return,
            Contradiction::Undeleted if self.gated.cleanup_begun => Rollback::Deletion,
            _ if is_same_spec => Rollback::Inputs,
            _ => Rollback::Spec,
        };
        // Each rollback includes the lesser ones, so a second restore never lowers it.
        self.gated.rollback = self.gated.rollback.max(Some(undone));
    }

    /// Ends the running attempt.
    fn finish(&mut self, report: &Report, ending: &Ending, record: &Record) {
        debug_assert!(self.is_running(), "`allows` lets only a running attempt finish");
        let at = record.at;
        let was_rearmed = self.is_rearmed_while_running();
        let was_superseded = self.running.is_some_and(|running| running.superseded);

        // These two compare the report with the inputs before it, so they come before `take_report`.
        self.update_inputs_changed(report, ending);
        self.keep_unreached_children(report, ending);
        self.take_report(report, record.sequence);

        self.running = None;
        self.next_attempt_at = None;
        self.waiting_for = None;
        self.note = None;
        self.recheck_ms = None;
        self.held_until = None;
        self.throttled = false;
        // A retry hint is about the service and not the spec, so it counts for a superseded attempt too.
        if let Ending::Failed { cause, held_until, operator_version, .. } = ending {
            self.held_until = *held_until;
            self.throttled = cause.class == Class::Throttled;
            self.operator_version.clone_from(operator_version);
        }

        if was_superseded {
            return self.finish_superseded(ending, at);
        }
        let settled = self.settle(ending, at);
        if was_rearmed {
            // The attempt may have missed what it was re-armed for, so another follows at once.
            self.episode.restart_backoff();
            self.next_attempt_at = Some(at);
            self.enter(if settled.state == State::Ready { State::Ready } else { State::Pending }, at);
        } else {
            self.next_attempt_at = settled.next_attempt_at;
            self.enter(settled.state, at);
        }
    }

    fn update_inputs_changed(&mut self, report: &Report, ending: &Ending) {
        self.inputs_changed = match ending {
            // What changed while the attempt ran may not have been applied.
            Ending::Succeeded { .. } => self.inputs_changed && self.is_rearmed_while_running(),
            // Nothing has been applied that the inputs could differ from.
            _ if self.applied_generation.is_none() => false,
            // The report is about to replace the old versions, so a change must be noted now.
            _ => {
                self.inputs_changed
                    || report.inputs.edges.iter().any(|edge| self.inputs.has_other_version(edge))
            }
        };
    }

    /// Keeps the children that this attempt did not apply, unless that shows that they are not wanted.
    fn keep_unreached_children(&mut self, report: &Report, ending: &Ending) {
        // An attempt that ends early or has a plan, and any cleanup, reads fewer children than the object has.
        let has_applied_all =
            matches!(ending, Ending::Succeeded { .. }) && !self.deleting && self.plan().is_none();
        if has_applied_all {
            self.unreached_children = Vec::new();
            return;
        }
        let is_reached =
            |child: &Target| report.inputs.edges.iter().any(|edge| edge.is_child() && edge.target == *child);
        let unreached = self.children().filter(|child| !is_reached(child));
        self.unreached_children = unreached.take(MAX_CHILDREN).cloned().collect();
    }

    /// Takes over what the attempt read and did, whatever its ending. `sequence` is that of its record.
    fn take_report(&mut self, report: &Report, sequence: u64) {
        self.inputs = report.inputs.clone();
        self.finalizer |= report.finalizer;
        self.remembered.retain(|key, _| !report.forgotten.contains(key));
        self.episode.cure_by_steps(&report.passed);
        if report.status_changed {
            self.status_sequence = sequence;
        }
    }

    /// Ends an attempt on a spec that has been replaced. Its ending says nothing about the present spec,
    /// so it decides neither the state nor the timer.
    fn finish_superseded(&mut self, ending: &Ending, at: Timestamp) {
        self.inputs.spec_version = UNKNOWN_SPEC_VERSION;
        match ending {
            // Nothing is left unresolved for an Aftermath to inherit.
            Ending::Succeeded { .. } => self.episode = Sparse::default(),
            Ending::Failed { cause, .. } => self.episode.record_superseded(cause),
            Ending::InProgress { .. } | Ending::Waiting { .. } | Ending::AwaitingApproval { .. } => {}
        }
        self.request_attempt(at);
    }

    /// Folds in the ending of an attempt on the present spec.
    fn settle(&mut self, ending: &Ending, at: Timestamp) -> Settled {
        match ending {
            Ending::Succeeded { recheck_ms, next } => {
                self.episode = Sparse::default();
                self.operator_version = None;
                self.recheck_ms = *recheck_ms;
                // With no action waiting, the resource matches the restored spec.
                if self.plan().is_none() {
                    self.gated.rollback = None;
                }
                if self.plan().is_none() && self.child_rolling_out().is_none() {
                    self.enter_release_stage(ReleaseStage::Done, at);
                }
                Settled { state: State::Ready, next_attempt_at: *next }
            }
            Ending::InProgress { note, next } => {
                self.episode.record_progress(at);
                self.note = Some(Box::new(note.clone()));
                Settled { state: State::Provisioning, next_attempt_at: Some(*next) }
            }
            Ending::Waiting { on, note, next } => {
                self.waiting_for = Some(Box::new(on.clone()));
                self.settle_wait(note, *next)
            }
            Ending::AwaitingApproval { note, next } => self.settle_wait(note, *next),
            Ending::Failed { cause, verdict, next, .. } => self.settle_failure(cause, *verdict, *next),
        }
    }

    fn settle_wait(&mut self, note: &Note, next: Timestamp) -> Settled {
        self.episode.record_wait();
        self.note = Some(Box::new(note.clone()));
        Settled { state: State::AwaitingDependency, next_attempt_at: Some(next) }
    }

    fn settle_failure(&mut self, cause: &Cause, verdict: Verdict, next: Option<Timestamp>) -> Settled {
        self.episode.record_failure(cause);
        self.episode.stalled |= verdict == Verdict::Terminal;
        Settled { state: verdict.state(), next_attempt_at: next }
    }
}
