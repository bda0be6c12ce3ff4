//! When a re-arm leads to an attempt, and what else each [`Reason`] changes.
//!
//! Every match on a reason here is exhaustive, so that the compiler asks each question of a new one.
//! `reason.rs` lists the steps for adding one.

use jiff::Timestamp;

use super::{Lifecycle, Reason, State};
use crate::failure::Handling;

impl Reason {
    /// Whether the delay starts again from its floor, and Stalled ends. That takes a person or a changed
    /// dependency: after a timer or a guess the same failure is likely, and Stalled would flap.
    pub(super) fn restarts_backoff(self) -> bool {
        match self {
            Self::Spec | Self::Manual | Self::Dependency | Self::Approval => true,
            Self::Related
            | Self::Metadata
            | Self::Notified
            | Self::Sibling
            | Self::SharedCause
            | Self::OperatorVersion
            | Self::Unpublished
            | Self::Resync
            | Self::OtherOperator
            | Self::Release => false,
        }
    }

    /// Whether something other than the spec has changed that an attempt reads. The next action may then
    /// be triggered by that change, and not by drift.
    pub(super) fn changes_inputs(self) -> bool {
        match self {
            Self::Dependency | Self::Related | Self::Metadata => true,
            Self::Spec
            | Self::Manual
            | Self::Notified
            | Self::Sibling
            | Self::SharedCause
            | Self::OperatorVersion
            | Self::Unpublished
            | Self::Resync
            | Self::OtherOperator
            | Self::Approval
            | Self::Release => false,
        }
    }
}

impl Lifecycle {
    /// Whether a wake for `reason` would change anything. One that would not is not recorded.
    pub(crate) fn heeds(&self, reason: Reason, now: Timestamp) -> bool {
        let has_pending_attempt = self.has_pending_attempt(now);
        let waits_for_edit = self.state == State::TerminalFailed && self.has_failed_until_edited();
        let is_past_hint = self.held_until.is_none_or(|end| end <= now);
        match reason {
            // These never come as a wake. Each has an input of its own, which is `Start` for `Resync`.
            Reason::Spec | Reason::Manual | Reason::Resync | Reason::Approval => false,
            // Only an attempt can write the author's status again, so even `until_edited` gives way.
            Reason::Unpublished => !has_pending_attempt,
            // The failure has come from a release and not from the spec, so `until_edited` gives way here too.
            Reason::Release => !has_pending_attempt && is_past_hint,
            _ if waits_for_edit => false,
            Reason::Dependency => {
                // Even with an attempt pending, the change restarts the delay and may cure a cause.
                let may_cure = self.latest_failure().is_some() && !self.episode.dependency_changed;
                !has_pending_attempt || may_cure
            }
            Reason::Related | Reason::Metadata | Reason::Notified | Reason::OtherOperator => {
                !has_pending_attempt
            }
            Reason::Sibling | Reason::SharedCause => {
                let is_failing = matches!(self.state, State::RetryBackoff | State::TerminalFailed);
                // Another object's success is only a guess, and does not override the service's retry hint.
                is_failing && is_past_hint
            }
            Reason::OperatorVersion => self.state == State::TerminalFailed,
        }
    }

    /// Whether an attempt is pending: it comes with no further wake, as soon as one can start.
    pub(crate) fn has_pending_attempt(&self, now: Timestamp) -> bool {
        match self.state {
            State::Pending => true,
            // In a blip, the retry timer may run out and still wait for its turn, so only a wake counts.
            // A wake sets the due time to that of its own event, and a timer sets a later one.
            State::Ready if self.root_cause().is_some() => {
                self.next_attempt_at.is_some_and(|next| next <= now.min(self.updated_at))
            }
            State::Ready => self.next_attempt_at.is_some_and(|next| next <= now),
            _ => self.running.is_some_and(|running| running.rearmed),
        }
    }

    /// Whether an attempt may start at `now`.
    pub(crate) fn is_due(&self, now: Timestamp) -> bool {
        let can_start = !self.paused && !self.is_running();
        can_start && self.next_attempt_at.is_some_and(|next| next <= now)
    }

    /// Whether the author has marked the latest failure `until_edited`.
    pub(super) fn has_failed_until_edited(&self) -> bool {
        self.latest_failure().is_some_and(|latest| latest.handling == Handling::UntilEdited)
    }
}
