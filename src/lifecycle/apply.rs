//! The transition table. Live work and replay both go through it.

use jiff::Timestamp;

use super::{
    Closure, Contradiction, Ending, Fact, Lifecycle, Note, Reason, Record, Report, State, Target, Verdict,
    episode::Episode, machine::Running,
};
use crate::{failure::Class, plan::Rollback};

/// As many as one attempt can apply.
const MAX_CHILDREN: usize = 256;

/// An event that cannot follow the ones before it.
#[derive(Debug, thiserror::Error)]
#[error("event {sequence} ({event}) cannot follow event {after}, in state {state}")]
pub struct IllegalEvent {
    sequence: u64,
    event: &'static str,
    after: u64,
    state: State,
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
            let (sequence, event) = (record.sequence, record.event.name());
            return Err(IllegalEvent { sequence, event, after: self.sequence, state: self.state });
        }
        let at = record.at;
        let troubles = self.troubles();
        // An event that ends Ready must not lose this.
        self.applied_generation = self.last_applied();
        match &record.event.0 {
            Fact::Observed { generation } => {
                self.generation = *generation;
                self.since = at;
                self.owe(at);
            }
            Fact::Rearmed { reason: Reason::Spec, generation, .. } => {
                // Someone has looked at the restored spec, and has said what they want.
                self.gated.rollback = None;
                self.supersede(*generation, at);
            }
            Fact::Rearmed { reason, token, .. } => {
                self.retry_token = token.clone().or(self.retry_token.take());
                if matches!(reason, Reason::Manual | Reason::Dependency | Reason::Approval) {
                    self.episode.backoff_since = None;
                    self.episode.stalled = false;
                }
                self.episode.dependency_changed |=
                    *reason == Reason::Dependency && self.episode.root_cause.is_some();
                self.inputs_changed |= self.applied_generation.is_some()
                    && matches!(reason, Reason::Dependency | Reason::Related | Reason::Metadata);
                match self.state {
                    State::Ready => self.next_attempt_at = Some(at),
                    _ => self.owe(at),
                }
            }
            Fact::DeletionRequested { generation } => {
                self.deleting = true;
                self.supersede(*generation, at);
            }
            Fact::Paused => self.paused = true,
            Fact::Resumed => self.paused = false,
            Fact::Started { attempt } => {
                self.attempts = *attempt;
                self.running = Some(Running::default());
                self.next_attempt_at = None;
                if self.state != State::Ready {
                    self.enter(State::Provisioning, at);
                }
            }
            Fact::Remembered { key, value: Some(value) } => {
                self.remembered.insert(key.clone(), value.clone());
            }
            Fact::Remembered { key, value: None } => drop(self.remembered.remove(key)),
            Fact::Finished { report, ending, .. } => self.finish(report, ending, record),
            Fact::Interrupted { .. } => {
                self.running = None;
                self.next_attempt_at = Some(at);
                if self.state != State::Ready {
                    self.enter(State::Pending, at);
                }
            }
            Fact::Rescheduled { next, held_until } => {
                (self.next_attempt_at, self.held_until) = (*next, *held_until);
                // After the clock went back, neither clock may start in the future.
                for clock in [&mut self.episode.failing_since, &mut self.episode.backoff_since] {
                    *clock = clock.map(|since| since.min(at));
                }
            }
            Fact::Restored { origin, snapshot } => {
                *self = Self::clone(snapshot);
                self.restored_from = origin.clone().map(Box::new).or(self.restored_from.take());
                self.status_sequence = 0;
                self.closed = None;
            }
            Fact::Trimmed { snapshot } => *self = Self::clone(snapshot),
            Fact::Closed { closure } => self.closed = Some(*closure),
            Fact::Contradicted { how, generation } => self.start_over(*how, *generation, at),
            Fact::Refused { cause, verdict, next } => {
                self.episode.record(cause);
                if self.state == State::Ready || self.closed.is_some() {
                    self.episode.stalled |= *verdict == Verdict::Terminal;
                    (self.running, self.next_attempt_at) = (None, *next);
                    self.enter(verdict.state(), at);
                }
            }
            Fact::Noted { .. } => {}
            // It was made from a spec that has been replaced.
            Fact::Planned { .. } if self.running.is_some_and(|running| running.superseded) => {}
            // The approval may have come since the attempt began, and the attempt that is owed will use it.
            Fact::Planned { plan: None } if self.is_rearmed_with_approval() => {}
            Fact::Planned { plan } => self.gated.plan.clone_from(plan),
            Fact::Approved { .. } => self.gated.plan.iter_mut().for_each(|plan| plan.approved = true),
            Fact::MassDeletion => self.gated.mass_deletion = true,
            fact @ (Fact::ActionStarted { .. }
            | Fact::ActionRunning { .. }
            | Fact::ActionEnded { .. }
            | Fact::Outside { .. }) => self.follow_work(fact, at),
        }
        if self.state == State::Ready {
            self.applied_generation = None;
        }
        self.sequence = record.sequence;
        if !matches!(record.event.0, Fact::Restored { .. } | Fact::Noted { .. }) {
            self.updated_at = at;
        }
        self.look_back(troubles, record);
        Ok(())
    }

    fn allows(&self, record: &Record) -> bool {
        let is_new = self.sequence == 0;
        let follows = self.sequence.checked_add(1) == Some(record.sequence);
        match &record.event.0 {
            Fact::Trimmed { .. } => is_new && record.sequence > 0,
            _ if !follows => false,
            Fact::Observed { .. } => is_new,
            Fact::Restored { origin, .. } => {
                origin.is_some() || matches!(self.closed, None | Some(Closure::Left))
            }
            _ if is_new => false,
            Fact::Contradicted { .. } => true,
            Fact::Refused { .. } => !self.is_running() || self.closed.is_some(),
            _ if self.closed.is_some() => false,
            Fact::Started { attempt } => {
                !self.is_running() && self.state != State::TerminalFailed && *attempt > self.attempts
            }
            Fact::Finished { attempt, .. } | Fact::Interrupted { attempt } => {
                self.is_running() && *attempt == self.attempts
            }
            _ => true,
        }
    }

    fn is_rearmed_with_approval(&self) -> bool {
        // A Ready resource that is re-armed while it runs has only the time of its next attempt.
        let is_rearmed =
            self.running.is_some_and(|running| running.rearmed || self.next_attempt_at.is_some());
        is_rearmed && self.plan().is_some_and(|plan| plan.approved)
    }

    fn enter(&mut self, state: State, at: Timestamp) {
        if self.state != state {
            (self.state, self.since) = (state, at);
        }
    }

    /// Another attempt is owed: now, or once the running one ends.
    fn owe(&mut self, at: Timestamp) {
        if let Some(running) = &mut self.running {
            running.rearmed = true;
            return self.enter(State::Provisioning, at);
        }
        self.next_attempt_at = Some(at);
        self.enter(State::Pending, at);
    }

    fn supersede(&mut self, generation: i64, at: Timestamp) {
        (self.generation, self.inputs.spec_version) = (generation, 0);
        self.episode.abandon();
        self.gated.plan = None;
        (self.waiting_for, self.note) = (None, None);
        if let Some(running) = &mut self.running {
            running.superseded = true;
        }
        self.owe(at);
    }

    fn start_over(&mut self, how: Contradiction, generation: i64, at: Timestamp) {
        if let Some(closure) = self.closed.take() {
            self.running = None;
            // They name what cleanup has removed.
            if (closure, how) == (Closure::Cleaned, Contradiction::Undeleted) {
                self.remembered.clear();
            }
        }
        // With the same spec, the trouble is the same.
        let is_same = matches!(how, Contradiction::OlderVersion | Contradiction::OlderInput)
            && generation == self.generation;
        self.note_rollback(how, is_same);
        let kept = is_same.then(|| (self.episode.clone(), self.deleting));
        self.supersede(generation, at);
        self.deleting = false;
        if let Some((episode, deleting)) = kept {
            (self.episode, self.deleting) = (Episode { stalled: false, ..episode }, deleting);
        } else {
            // The same number may now stand for another spec.
            self.applied_generation = None;
        }
        if !self.deleting {
            (self.gated.cleanup_begun, self.gated.mass_deletion) = (false, false);
        }
    }

    fn note_rollback(&mut self, how: Contradiction, is_same_spec: bool) {
        let undone = match how {
            // The object is a new one, or is still being deleted.
            Contradiction::Backup | Contradiction::Unreleased => return,
            Contradiction::Undeleted if self.gated.cleanup_begun => Rollback::Deletion,
            _ if is_same_spec => Rollback::Inputs,
            _ => Rollback::Spec,
        };
        self.gated.rollback = self.gated.rollback.max(Some(undone));
    }

    /// An attempt that ends early, and any cleanup, reads fewer children than the object has.
    fn keep_unreached_children(&mut self, report: &Report, ending: &Ending) {
        let is_whole = matches!(ending, Ending::Succeeded { .. }) && !self.deleting && self.plan().is_none();
        let is_reached =
            |child: &Target| report.inputs.edges.iter().any(|edge| edge.is_child() && edge.target == *child);
        let unreached = self.children().filter(|child| !is_whole && !is_reached(child));
        self.unreached_children = unreached.take(MAX_CHILDREN).cloned().collect();
    }

    fn finish(&mut self, report: &Report, ending: &Ending, record: &Record) {
        let (running, at) = (self.running.take().unwrap_or_default(), record.at);
        // A Ready resource that was re-armed while it ran.
        let owed = self.next_attempt_at.take().is_some() || running.rearmed;
        self.inputs_changed = match ending {
            // What changed while it ran may not have been applied.
            Ending::Succeeded { .. } => self.inputs_changed && owed,
            _ if self.applied_generation.is_none() => false,
            _ => {
                self.inputs_changed
                    || report.inputs.edges.iter().any(|edge| self.inputs.has_other_version(edge))
            }
        };
        self.keep_unreached_children(report, ending);
        self.inputs = report.inputs.clone();
        self.finalizer |= report.finalizer;
        self.remembered.retain(|key, _| !report.forgotten.contains(key));
        self.episode.cure_by_steps(&report.passed);
        if report.status_changed {
            self.status_sequence = record.sequence;
        }
        (self.waiting_for, self.note, self.recheck_ms) = (None, None, None);
        (self.held_until, self.throttled) = (None, false);
        if let Ending::Failed { cause, held_until, operator_version, .. } = ending {
            (self.held_until, self.throttled) = (*held_until, cause.class == Class::Throttled);
            self.operator_version.clone_from(operator_version);
        }

        if running.superseded {
            self.inputs.spec_version = 0;
            match ending {
                Ending::Succeeded { .. } => self.episode = Episode::default(),
                Ending::Failed { cause, .. } => self.episode.record_superseded(cause),
                Ending::InProgress { .. } | Ending::Waiting { .. } | Ending::AwaitingApproval { .. } => {}
            }
            return self.owe(at);
        }
        let (state, next) = self.settle(ending, at);
        if owed {
            self.episode.backoff_since = None;
            self.episode.stalled = false;
        }
        self.next_attempt_at = if owed { Some(at) } else { next };
        self.enter(if owed && state != State::Ready { State::Pending } else { state }, at);
    }

    fn settle(&mut self, ending: &Ending, at: Timestamp) -> (State, Option<Timestamp>) {
        match ending {
            Ending::Succeeded { recheck_ms, next } => {
                (self.episode, self.operator_version) = (Episode::default(), None);
                self.recheck_ms = *recheck_ms;
                if self.plan().is_none() {
                    self.gated.rollback = None;
                }
                (State::Ready, *next)
            }
            Ending::InProgress { note, next } => {
                self.episode.progress(at);
                self.note = Some(Box::new(note.clone()));
                (State::Provisioning, Some(*next))
            }
            Ending::Waiting { on, note, next } => {
                self.waiting_for = Some(Box::new(on.clone()));
                self.wait(note, *next)
            }
            Ending::AwaitingApproval { note, next } => self.wait(note, *next),
            Ending::Failed { cause, verdict, next, .. } => {
                self.episode.record(cause);
                self.episode.stalled |= *verdict == Verdict::Terminal;
                (verdict.state(), *next)
            }
        }
    }

    /// Waiting is not failing: it is never Stalled, and it stops both clocks.
    fn wait(&mut self, note: &Note, next: Timestamp) -> (State, Option<Timestamp>) {
        (self.episode.failing_since, self.episode.backoff_since) = (None, None);
        self.episode.stalled = false;
        self.note = Some(Box::new(note.clone()));
        (State::AwaitingDependency, Some(next))
    }
}
