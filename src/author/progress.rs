use std::time::Duration;

/// How far an attempt got.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// The current generation is applied, or cleanup is done.
    Ready,
    /// Ready, and to be looked at again after this long, which is at least 1 s.
    ReadyFor(Duration),
    /// Work goes on outside. Made by [`Progress::in_progress`].
    #[non_exhaustive]
    InProgress {
        /// One CamelCase word, for the conditions.
        reason: String,
        /// What is going on, for people.
        message: String,
        /// When to try again: from 1 s to a day.
        poll: Duration,
    },
    /// Cleanup puts the deletion off. Made by [`Progress::held`].
    #[non_exhaustive]
    Held {
        /// One CamelCase word, for the conditions.
        reason: String,
        /// What it waits for, for people.
        message: String,
        /// When to try again: from 1 s to a day.
        poll: Duration,
    },
}

impl Progress {
    pub(crate) fn is_ready(&self) -> bool {
        matches!(self, Self::Ready | Self::ReadyFor(_))
    }

    /// Work goes on outside, and the next attempt is due after `poll`. This is no failure.
    pub fn in_progress(reason: impl Into<String>, message: impl Into<String>, poll: Duration) -> Self {
        Self::InProgress { reason: reason.into(), message: message.into(), poll }
    }

    /// [`in_progress`](Self::in_progress), for a cleanup that has taken nothing away yet. Under
    /// [`KindOptions::usable_while_held`](crate::KindOptions::usable_while_held) its users stay Ready.
    pub fn held(reason: impl Into<String>, message: impl Into<String>, poll: Duration) -> Self {
        Self::Held { reason: reason.into(), message: message.into(), poll }
    }
}
