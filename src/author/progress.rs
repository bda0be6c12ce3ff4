//! What an attempt returns when it has not failed.

use std::time::Duration;

/// Return this from a reconciler to say how far the attempt got.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// Return this once the current generation is applied, or once cleanup is done.
    Ready,
    /// Return this when the object is Ready and should be checked again after this long, which is at least 1
    /// s.
    ReadyFor(Duration),
    /// Return this while work goes on outside. Make it with [`Progress::in_progress`].
    #[non_exhaustive]
    InProgress {
        /// The conditions show this as their reason. It is one CamelCase word.
        reason: String,
        /// This tells people what is going on.
        message: String,
        /// The next attempt is due after this long, which is kept between 1 s and a day.
        poll: Duration,
    },
    /// Return this from a cleanup that puts the deletion off. Make it with [`Progress::held`].
    #[non_exhaustive]
    Held {
        /// The conditions show this as their reason. It is one CamelCase word.
        reason: String,
        /// This tells people what the cleanup waits for.
        message: String,
        /// The next attempt is due after this long, which is kept between 1 s and a day.
        poll: Duration,
    },
}

impl Progress {
    pub(crate) fn is_ready(&self) -> bool {
        matches!(self, Self::Ready | Self::ReadyFor(_))
    }

    /// Report that work goes on outside, and ask for the next attempt after `poll`. This is not a failure.
    /// `reason` is one CamelCase word, and `message` is for people.
    pub fn in_progress(reason: impl Into<String>, message: impl Into<String>, poll: Duration) -> Self {
        Self::InProgress { reason: reason.into(), message: message.into(), poll }
    }

    /// Put a deletion off, from a cleanup that has taken nothing away yet. This works like
    /// [`in_progress`](Self::in_progress), except that under
    /// [`KindOptions::usable_while_held`](crate::KindOptions::usable_while_held) the object's users stay
    /// Ready.
    pub fn held(reason: impl Into<String>, message: impl Into<String>, poll: Duration) -> Self {
        Self::Held { reason: reason.into(), message: message.into(), poll }
    }
}
