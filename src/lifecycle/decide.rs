//! Which events an input calls for.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    AttemptResult, Cause, Closure, Contradiction, Ending, Event, Fact, IllegalEvent, Input, Lifecycle, Note,
    Origin, Outcome, Policy, Reason, Record, State, Verdict,
    policy::MAX_HINT,
    time::{self, after, elapsed},
};
use crate::failure::{Class, Handling};

const MIN_POLL: Duration = Duration::from_secs(1);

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
        let facts = match input {
            _ if self.closed.is_some() => vec![],
            Input::Generation(generation) if self.sequence == 0 => vec![Fact::Observed { generation }],
            Input::Deleting(generation) if self.sequence == 0 => {
                vec![Fact::Observed { generation }, Fact::DeletionRequested { generation }]
            }
            _ if self.sequence == 0 => vec![],

            Input::Deleting(generation) if !self.deleting => vec![Fact::DeletionRequested { generation }],
            Input::Generation(generation) | Input::Deleting(generation) if generation != self.generation => {
                vec![Fact::Rearmed { reason: Reason::Spec, generation, token: None }]
            }
            Input::Paused(true) if !self.paused => vec![Fact::Paused],
            Input::Paused(false) if self.paused => vec![Fact::Resumed],
            Input::Retry(token) if self.retry_token() != Some(&token) => {
                vec![self.rearm(Reason::Manual, Some(token))]
            }
            Input::Approve(code) => match self.plan().filter(|plan| plan.is_approved_by(&code)) {
                Some(plan) => {
                    vec![Fact::Approved { code: plan.code.clone() }, self.rearm(Reason::Approval, None)]
                }
                None => vec![],
            },
            Input::Wake(reason) if self.heeds(reason, now) => vec![self.rearm(reason, None)],
            Input::Start if self.is_due(now) => {
                let timed = (self.state == State::TerminalFailed).then(|| self.rearm(Reason::Resync, None));
                timed.into_iter().chain([self.start()]).collect()
            }
            Input::Remember(key, value) if self.remembered(&key) != value.as_deref() => {
                vec![Fact::Remembered { key, value }]
            }
            Input::Finish(attempt, outcome) => self.conclude(attempt, outcome, policy, now, random),
            Input::Restart if self.is_running() => {
                [self.give_up_calls(), vec![Fact::Interrupted { attempt: self.attempts }]].concat()
            }
            Input::Restart => self.reschedule(policy, now, random).into_iter().collect(),
            Input::Close(closure) => [self.give_up_actions(|_| true), self.closing(closure)].concat(),
            _ => vec![],
        };
        self.number(facts, now)
    }

    /// The record that takes over `snapshot`: from a checkpoint, or with none from this very log.
    pub(crate) fn restore(&self, origin: Option<Origin>, snapshot: Self, now: Timestamp) -> Vec<Record> {
        // The other store has ended, or will end, only the actions that it knew of.
        let mut facts = self.give_up_actions(|own| !snapshot.open_actions.contains(own));
        facts.push(Fact::Restored { origin, snapshot: Box::new(snapshot) });
        self.number(facts, now)
    }

    /// The start of a check that has been running without one, now that something else happens.
    pub(crate) fn start_check(&self, now: Timestamp) -> Vec<Record> {
        self.number(vec![self.start()], now)
    }

    /// The record that owes an attempt, because the object at `generation` is not as it was known.
    pub(crate) fn contradict(&self, how: Contradiction, generation: i64, now: Timestamp) -> Vec<Record> {
        // No attempt will follow a plain reconciler's cleanup to its end any more.
        let ends_cleanup = how == Contradiction::Undeleted && self.outside.is_none();
        let mut facts = self.give_up_actions(|open| ends_cleanup && open.is_cleanup());
        facts.push(Fact::Contradicted { how, generation });
        self.number(facts, now)
    }

    /// The record of a write that the cluster refused, unless it is shown already. A running
    /// attempt meets the refusal by itself, or its outcome does.
    pub(crate) fn refuse(&self, cause: Cause, policy: &Policy, now: Timestamp, random: u32) -> Vec<Record> {
        let is_shown =
            [self.root_cause(), self.latest_failure()].iter().flatten().any(|shown| shown.repeats(&cause));
        // As the latest failure it would lift that hold.
        let is_held = self.latest_failure().is_some_and(|latest| latest.handling == Handling::UntilEdited);
        if ((is_shown || is_held) && self.state != State::Ready)
            || (self.is_running() && self.closed.is_none())
        {
            return vec![];
        }
        let now = time::whole(now);
        let verdict =
            if policy.is_terminal(&cause, Duration::ZERO) { Verdict::Terminal } else { Verdict::Retry };
        let timer = policy.delay(&cause, Duration::ZERO, random).map(|delay| after(now, delay));
        let next = timer.into_iter().chain(self.next_attempt_at).min();
        self.number(vec![Fact::Refused { cause: Box::new(cause), verdict, next }], now)
    }

    /// A record for history alone.
    pub(crate) fn notice(&self, note: Note, now: Timestamp) -> Vec<Record> {
        self.number(vec![Fact::Noted { note }], now)
    }

    /// The records of what an attempt has done, or has learnt of its outside resource.
    pub(crate) fn record_work(&self, facts: Vec<Fact>, now: Timestamp) -> Vec<Record> {
        if self.closed.is_some() { Vec::new() } else { self.number(facts, now) }
    }

    /// The end of each call that an attempt has left without an outcome.
    fn give_up_calls(&self) -> Vec<Fact> {
        self.give_up_actions(|open| !open.is_operation)
    }

    pub(super) fn number(&self, facts: Vec<Fact>, now: Timestamp) -> Vec<Record> {
        let at = time::whole(now);
        let record = |(fact, n)| Record { sequence: self.sequence.saturating_add(n), at, event: Event(fact) };
        facts.into_iter().zip(1..).map(record).collect()
    }

    pub(crate) fn is_due(&self, now: Timestamp) -> bool {
        !self.paused && !self.is_running() && self.next_attempt_at.is_some_and(|next| next <= now)
    }

    fn rearm(&self, reason: Reason, token: Option<String>) -> Fact {
        Fact::Rearmed { reason, generation: self.generation, token }
    }

    fn start(&self) -> Fact {
        Fact::Started { attempt: self.attempts.saturating_add(1) }
    }

    /// Whether an attempt is coming anyway, as soon as one can start.
    pub(crate) fn is_owed(&self, now: Timestamp) -> bool {
        match self.state {
            State::Pending => true,
            // In a blip its own timer may wait for a turn, so only a wake counts.
            State::Ready if self.root_cause().is_some() => {
                self.next_attempt_at.is_some_and(|next| next <= now.min(self.updated_at))
            }
            State::Ready => self.next_attempt_at.is_some_and(|next| next <= now),
            _ => self.running.is_some_and(|running| running.rearmed),
        }
    }

    /// Whether a wake for `reason` would change anything.
    pub(crate) fn heeds(&self, reason: Reason, now: Timestamp) -> bool {
        let latest = self.latest_failure();
        let owed = self.is_owed(now);
        let failing = matches!(self.state, State::RetryBackoff | State::TerminalFailed);
        let waits_for_edit = self.state == State::TerminalFailed
            && latest.is_some_and(|cause| cause.handling == Handling::UntilEdited);
        match reason {
            // These have inputs of their own.
            Reason::Spec | Reason::Manual | Reason::Resync | Reason::Approval => false,
            Reason::Unpublished => !owed,
            _ if waits_for_edit => false,
            // Even when an attempt is owed anyway, the change restarts the delay and may cure.
            Reason::Dependency => !owed || (latest.is_some() && !self.episode.dependency_changed),
            Reason::Related | Reason::Metadata | Reason::Notified | Reason::OtherOperator => !owed,
            // A guess does not override what the service asked for.
            Reason::Sibling | Reason::SharedCause => failing && self.held_until.is_none_or(|end| end <= now),
            Reason::OperatorVersion => self.state == State::TerminalFailed,
        }
    }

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
        let is_check = self.state == State::Ready && !self.is_running();
        let expected = self.attempts.saturating_add(u64::from(is_check));
        if attempt != expected || !(is_check || self.is_running()) {
            return vec![];
        }
        let (report, ending) = (*outcome.report, self.judge(outcome.result, policy, now, random));
        let succeeded = matches!(ending, Ending::Succeeded { .. });
        let unchanged = ending == Ending::Succeeded { recheck_ms: self.recheck_ms, next: None }
            && report.inputs == self.inputs
            && (self.finalizer || !report.finalizer)
            && report.forgotten.is_empty()
            && !report.status_changed;
        if is_check && unchanged && self.next_attempt_at.is_none() {
            return vec![];
        }
        let cleaned = succeeded && self.deleting && self.running.is_some_and(|r| !r.superseded);
        let mut facts = Vec::from_iter(is_check.then(|| self.start()));
        facts.extend(if cleaned { self.give_up_actions(|_| true) } else { self.give_up_calls() });
        facts.push(Fact::Finished { attempt, report, ending });
        if cleaned {
            facts.extend(self.closing(Closure::Cleaned));
        }
        facts
    }

    fn judge(&self, result: AttemptResult, policy: &Policy, now: Timestamp, random: u32) -> Ending {
        match result {
            AttemptResult::Ready { recheck } => {
                let recheck = recheck.map(|wait| wait.max(MIN_POLL));
                let recheck_ms = recheck.map(|wait| time::millis(wait).unsigned_abs());
                // The same wait twice is a period, which the engine keeps without the log.
                let next = recheck.filter(|_| recheck_ms != self.recheck_ms).map(|wait| after(now, wait));
                Ending::Succeeded { recheck_ms, next }
            }
            AttemptResult::InProgress { note, poll } => {
                Ending::InProgress { note, next: after(now, poll.clamp(MIN_POLL, time::DAY)) }
            }
            AttemptResult::Waiting { on, note } => {
                Ending::Waiting { on: *on, note, next: after(now, policy.fallback()) }
            }
            AttemptResult::AwaitingApproval { note } => {
                Ending::AwaitingApproval { note, next: after(now, policy.fallback()) }
            }
            AttemptResult::Failed { cause, hint, operator_version } => {
                let clock = |since: Option<Timestamp>| elapsed(since.unwrap_or(now), now);
                let failing = clock(self.episode.failing_since);
                let is_blip = matches!(cause.class, Class::Transient | Class::Throttled)
                    && cause.handling == Handling::ByClass;
                let verdict = if self.state == State::Ready && is_blip && failing < policy.grace() {
                    Verdict::Tolerate
                } else if policy.is_terminal(&cause, failing) {
                    Verdict::Terminal
                } else {
                    Verdict::Retry
                };
                let held_until = hint.map(|hint| after(now, hint.min(MAX_HINT)));
                let delay = policy.delay(&cause, clock(self.episode.backoff_since), random);
                let next = delay.map(|delay| after(now, delay).max(held_until.unwrap_or(now)));
                Ending::Failed { cause, verdict, next, held_until, operator_version }
            }
        }
    }

    /// Keeps the due time within today's policy, and within reach of a clock that went back.
    fn reschedule(&self, policy: &Policy, now: Timestamp, random: u32) -> Option<Fact> {
        let base = self.updated_at.min(now);
        let shift = |time: Timestamp| {
            if base < self.updated_at { after(base, elapsed(self.updated_at, time)) } else { time }
        };
        let held_until = self.held_until.map(shift);
        let mut next = self.next_attempt_at.map(shift);
        // Only a checkpoint that someone has edited lacks a due time, or has one out of reach.
        let within = |longest| Some(next.unwrap_or(now).min(after(base, longest)));
        match (self.state, self.latest_failure()) {
            (State::RetryBackoff | State::TerminalFailed | State::Ready, Some(cause)) => {
                let limit = policy.cap(cause).map(|cap| after(base, cap).max(held_until.unwrap_or(base)));
                if limit.is_none() || next.is_none_or(|next| Some(next) > limit) {
                    let delay = policy.delay(cause, time::LONGEST, random);
                    next = delay.map(|delay| after(base, delay).max(held_until.unwrap_or(base)));
                }
            }
            (State::Ready, None) => {}
            (State::AwaitingDependency, _) => next = within(policy.fallback()),
            (State::Provisioning, _) => next = within(time::DAY),
            _ => next = within(Duration::ZERO),
        }
        ((next, held_until) != (self.next_attempt_at, self.held_until))
            .then_some(Fact::Rescheduled { next, held_until })
    }
}
