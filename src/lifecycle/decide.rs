//! Which events an input calls for.
//!
//! Nothing here changes the state: `apply.rs` does that. All that the policy and the random number decide
//! is written into the events, so that replay needs neither.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    AttemptResult, Cause, Closure, Ending, Event, Fact, IllegalEvent, Input, Lifecycle, Outcome, Policy,
    Reason, Record, Report, State, Verdict,
    policy::MAX_HINT,
    time::{self, after, elapsed},
};
use crate::failure::{Class, Handling};

/// The shortest wait that an attempt can ask for, before a poll or before another check.
const MIN_POLL: Duration = Duration::from_secs(1);
/// The longest wait between two polls.
const MAX_POLL: Duration = time::DAY;

impl Lifecycle {
    /// Decides and applies, and gives the records that are to be stored.
    pub fn step(
        &mut self,
        input: Input,
        policy: &Policy,
        now: Timestamp,
        random: u32,
    ) -> Result<Vec<Record>, IllegalEvent> {
        let records = self.decide(input, policy, now, random);
        records.iter().try_for_each(|record| self.apply(record))?;
        Ok(records)
    }

    /// The records that `input` calls for, often none. `random` shortens a delay: by nothing at 0,
    /// and by a quarter at `u32::MAX`.
    pub fn decide(&self, input: Input, policy: &Policy, now: Timestamp, random: u32) -> Vec<Record> {
        let now = time::whole(now);
        let is_log_empty = self.sequence == 0;
        let facts = match input {
            _ if self.closed.is_some() => vec![],

            // A log begins only when the object is first seen.
            Input::Generation(generation) if is_log_empty => vec![Fact::Observed { generation }],
            Input::Deleting(generation) if is_log_empty => {
                vec![Fact::Observed { generation }, Fact::DeletionRequested { generation }]
            }
            _ if is_log_empty => vec![],

            Input::Deleting(generation) if !self.deleting => vec![Fact::DeletionRequested { generation }],
            Input::Generation(generation) | Input::Deleting(generation) if generation != self.generation => {
                vec![Fact::Rearmed { reason: Reason::Spec, generation, token: None }]
            }
            Input::Paused(true) if !self.paused => vec![Fact::Paused],
            Input::Paused(false) if self.paused => vec![Fact::Resumed],
            Input::Retry(token) if self.retry_token() != Some(&token) => {
                vec![self.rearm(Reason::Manual, Some(token))]
            }
            Input::Approve(code) => match self.plan() {
                Some(plan) if plan.is_approved_by(&code) => {
                    vec![Fact::Approved { code: plan.code.clone() }, self.rearm(Reason::Approval, None)]
                }
                _ => vec![],
            },
            Input::Wake(reason) if self.heeds(reason, now) => vec![self.rearm(reason, None)],
            // Only a re-arm leaves TerminalFailed, so its timer is recorded as one.
            Input::Start if self.is_due(now) && self.state == State::TerminalFailed => {
                vec![self.rearm(Reason::Resync, None), self.start()]
            }
            Input::Start if self.is_due(now) => vec![self.start()],
            Input::Remember(key, value) if self.remembered(&key) != value.as_deref() => {
                vec![Fact::Remembered { key, value }]
            }
            Input::Finish(attempt, outcome) => self.conclude(attempt, outcome, policy, now, random),
            Input::Restart if self.is_running() => {
                [self.give_up_calls(), vec![Fact::Interrupted { attempt: self.attempts }]].concat()
            }
            Input::Restart => self.reschedule(policy, now, random).into_iter().collect(),
            Input::Close(closure) => [self.give_up_actions(|_| true), self.closing(closure)].concat(),

            // Each guard above that failed says that the input is no news.
            _ => vec![],
        };
        self.records_of(facts, now)
    }

    /// The start of the check that is running, recorded late. A check of a Ready resource starts with no
    /// event, and needs one as soon as anything else is to be recorded.
    pub(crate) fn start_check(&self, now: Timestamp) -> Vec<Record> {
        self.records_of(vec![self.start()], now)
    }

    /// `facts` as the next records of this log.
    pub(super) fn records_of(&self, facts: Vec<Fact>, now: Timestamp) -> Vec<Record> {
        let at = time::whole(now);
        let record = |(fact, n)| Record { sequence: self.sequence.saturating_add(n), at, event: Event(fact) };
        facts.into_iter().zip(1..).map(record).collect()
    }

    /// The end of each call that an attempt has left without an outcome. A long-running operation stays
    /// open, since the next attempt polls it.
    fn give_up_calls(&self) -> Vec<Fact> {
        self.give_up_actions(|open| !open.is_operation)
    }

    fn rearm(&self, reason: Reason, token: Option<String>) -> Fact {
        Fact::Rearmed { reason, generation: self.generation, token }
    }

    fn start(&self) -> Fact {
        Fact::Started { attempt: self.next_attempt_number() }
    }

    fn next_attempt_number(&self) -> u64 {
        self.attempts.saturating_add(1)
    }

    /// The events that end the attempt with this number. A late or repeated result has none.
    fn conclude(
        &self,
        attempt: u64,
        outcome: Outcome,
        policy: &Policy,
        now: Timestamp,
        random: u32,
    ) -> Vec<Fact> {
        // A check of a Ready resource starts without an event, so that one which finds nothing
        // writes nothing.
        let is_unrecorded_check = self.state == State::Ready && !self.is_running();
        let is_current = if is_unrecorded_check {
            attempt == self.next_attempt_number()
        } else {
            self.is_running() && attempt == self.attempts
        };
        if !is_current {
            return vec![];
        }
        let report = *outcome.report;
        let ending = self.ending_of(outcome.result, policy, now, random);

        let mut facts = Vec::new();
        if is_unrecorded_check {
            if self.check_changes_nothing(&report, &ending) {
                return vec![];
            }
            facts.push(self.start());
        }
        // An attempt that began before the deletion is superseded, and its success is no cleanup.
        let was_cleanup = self.deleting && self.running.is_some_and(|running| !running.superseded);
        let is_cleaned_up = was_cleanup && matches!(ending, Ending::Succeeded { .. });
        // After the log's end, nothing polls an operation either.
        facts.extend(if is_cleaned_up { self.give_up_actions(|_| true) } else { self.give_up_calls() });
        facts.push(Fact::Finished { attempt, report, ending });
        if is_cleaned_up {
            facts.extend(self.closing(Closure::Cleaned));
        }
        facts
    }

    /// Whether a check of a Ready resource has ended with nothing that the log needs to know.
    fn check_changes_nothing(&self, report: &Report, ending: &Ending) -> bool {
        let ends_as_before = *ending == Ending::Succeeded { recheck_ms: self.recheck_ms, next: None };
        let has_new_finalizer = report.finalizer && !self.finalizer;
        let reports_news = report.inputs != self.inputs
            || has_new_finalizer
            || !report.forgotten.is_empty()
            || report.status_changed;
        // Only a recorded attempt clears a due time.
        ends_as_before && !reports_news && self.next_attempt_at.is_none()
    }

    /// An attempt's result, with what the policy makes of it: the verdict, and the time of the next attempt.
    fn ending_of(&self, result: AttemptResult, policy: &Policy, now: Timestamp, random: u32) -> Ending {
        match result {
            AttemptResult::Ready { recheck: None } => Ending::Succeeded { recheck_ms: None, next: None },
            AttemptResult::Ready { recheck: Some(wait) } => {
                let wait = wait.max(MIN_POLL);
                let recheck_ms = Some(time::millis(wait).unsigned_abs());
                // The same wait twice is a period, which the engine keeps without the log.
                let is_period = recheck_ms == self.recheck_ms;
                let next = if is_period { None } else { Some(after(now, wait)) };
                Ending::Succeeded { recheck_ms, next }
            }
            AttemptResult::InProgress { note, poll } => {
                Ending::InProgress { note, next: after(now, poll.clamp(MIN_POLL, MAX_POLL)) }
            }
            // A change or an approval ends these two waits. The timer is for one that is never seen.
            AttemptResult::Waiting { on, note } => {
                Ending::Waiting { on: *on, note, next: after(now, policy.fallback()) }
            }
            AttemptResult::AwaitingApproval { note } => {
                Ending::AwaitingApproval { note, next: after(now, policy.fallback()) }
            }
            AttemptResult::Failed { cause, hint, operator_version } => {
                let verdict = self.verdict_on(&cause, policy, now);
                let held_until = hint.map(|hint| after(now, hint.min(MAX_HINT)));
                let backing_off = elapsed(self.episode.backoff_since.unwrap_or(now), now);
                let delay = policy.delay(&cause, backing_off, random);
                let next = delay.map(|delay| retry_time(now, delay, held_until));
                Ending::Failed { cause, verdict, next, held_until, operator_version }
            }
        }
    }

    fn verdict_on(&self, cause: &Cause, policy: &Policy, now: Timestamp) -> Verdict {
        let failing = elapsed(self.episode.failing_since.unwrap_or(now), now);
        let is_blip =
            matches!(cause.class, Class::Transient | Class::Throttled) && cause.handling == Handling::ByClass;
        let is_within_grace = self.state == State::Ready && failing < policy.grace();
        if is_blip && is_within_grace {
            Verdict::Tolerate
        } else if policy.is_terminal(cause, failing) {
            Verdict::Terminal
        } else {
            Verdict::Retry
        }
    }

    /// After a restart: the event that brings the due time within today's policy, and within reach of a
    /// clock that went back. There is none where the due time can stay.
    fn reschedule(&self, policy: &Policy, now: Timestamp, random: u32) -> Option<Fact> {
        // Delays count from the last event. If that lies in the future, each keeps its length from now.
        let has_clock_gone_back = now < self.updated_at;
        let base = self.updated_at.min(now);
        let shift = |time: Timestamp| {
            if has_clock_gone_back { after(base, elapsed(self.updated_at, time)) } else { time }
        };
        let held_until = self.held_until.map(shift);
        let due = self.next_attempt_at.map(shift);

        // Only a checkpoint that someone has edited lacks a due time, or has one out of reach.
        let due_within = |longest| Some(due.unwrap_or(now).min(after(base, longest)));
        let next = match (self.state, self.latest_failure()) {
            (State::RetryBackoff | State::TerminalFailed | State::Ready, Some(cause)) => {
                let limit = policy.cap(cause).map(|cap| retry_time(base, cap, held_until));
                match (due, limit) {
                    (Some(due), Some(limit)) if due <= limit => Some(due),
                    // The longest delay of today's policy, which may be to have no timer.
                    _ => {
                        let delay = policy.delay(cause, time::LONGEST, random);
                        delay.map(|delay| retry_time(base, delay, held_until))
                    }
                }
            }
            (State::Ready, None) => due,
            (State::AwaitingDependency, _) => due_within(policy.fallback()),
            (State::Provisioning, _) => due_within(MAX_POLL),
            _ => due_within(Duration::ZERO),
        };
        let has_changed = next != self.next_attempt_at || held_until != self.held_until;
        has_changed.then_some(Fact::Rescheduled { next, held_until })
    }
}

/// The time `delay` after `from`, or the end of the service's retry hint if that is later.
fn retry_time(from: Timestamp, delay: Duration, hint_end: Option<Timestamp>) -> Timestamp {
    after(from, delay).max(hint_end.unwrap_or(from))
}
