//! The records that the engine asks for directly, about things that no public `Input` describes.
//!
//! Like `decide`, each function here only gives records. Its caller applies and stores them.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Cause, Contradiction, Fact, Lifecycle, Note, Origin, Policy, Record, State, Verdict,
    time::{self, after},
};

impl Lifecycle {
    /// The records that replace the state with `snapshot`. It comes from the checkpoint that `origin`
    /// wrote, or with no origin from this very log, for an object that had left and is back.
    pub(crate) fn restore(&self, origin: Option<Origin>, snapshot: Self, now: Timestamp) -> Vec<Record> {
        // The other store has ended, or will end, only the actions that it knew of.
        let mut facts = self.give_up_actions(|own| !snapshot.open_actions.contains(own));
        facts.push(Fact::Restored { origin, snapshot: Box::new(snapshot) });
        self.records_of(facts, now)
    }

    /// The records that re-arm the object, because at `generation` it is not as it was known.
    pub(crate) fn contradict(&self, how: Contradiction, generation: i64, now: Timestamp) -> Vec<Record> {
        // The object is alive again, so no attempt will follow a plain reconciler's cleanup to its end.
        let ends_cleanup = how == Contradiction::Undeleted && self.outside.is_none();
        let mut facts = self.give_up_actions(|open| ends_cleanup && open.is_cleanup());
        facts.push(Fact::Contradicted { how, generation });
        let may_have_gone = matches!(how, Contradiction::Undeleted | Contradiction::Unreleased);
        if may_have_gone && let Some(outside) = &self.outside {
            facts.push(Fact::Outside { event: outside.come_back() });
        }
        self.records_of(facts, now)
    }

    /// The record of a write of status or of the finalizer that the cluster has refused, if that is news.
    pub(crate) fn refuse(&self, cause: Cause, policy: &Policy, now: Timestamp, random: u32) -> Vec<Record> {
        if !self.should_record_refusal(&cause) {
            return vec![];
        }
        let now = time::whole(now);
        let verdict =
            if policy.is_terminal(&cause, Duration::ZERO) { Verdict::Terminal } else { Verdict::Retry };
        let retry_at = policy.delay(&cause, Duration::ZERO, random).map(|delay| after(now, delay));
        // A refusal must not put off an attempt that is due sooner.
        let next = retry_at.into_iter().chain(self.next_attempt_at).min();
        self.records_of(vec![Fact::Refused { cause: Box::new(cause), verdict, next }], now)
    }

    fn should_record_refusal(&self, cause: &Cause) -> bool {
        // A running attempt meets the refusal by itself, or the write of its outcome does.
        if self.is_running() && self.closed.is_none() {
            return false;
        }
        // A refusal always ends Ready.
        if self.state == State::Ready {
            return true;
        }
        let shown = [self.root_cause(), self.latest_failure()];
        let is_shown = shown.into_iter().flatten().any(|shown| shown.repeats(cause));
        // The refusal would become the latest failure, and so end the wait for an edit.
        !is_shown && !self.has_failed_until_edited()
    }

    /// A record for history alone.
    pub(crate) fn notice(&self, note: Note, now: Timestamp) -> Vec<Record> {
        self.records_of(vec![Fact::Noted { note }], now)
    }

    /// The records of what an attempt has done, or has learnt of its outside resource.
    pub(crate) fn record_work(&self, facts: Vec<Fact>, now: Timestamp) -> Vec<Record> {
        // `apply` would refuse them after the log's end.
        if self.closed.is_some() { Vec::new() } else { self.records_of(facts, now) }
    }
}
