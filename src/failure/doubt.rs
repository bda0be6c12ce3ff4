//! The one rule of doubt: whether a call that failed may have done its work all the same.

use std::sync::LazyLock;

use regex::Regex;

use super::{Class, Failure, pattern};

/// How clients say that they sent a call more than once: reqwest-retry, `azure_core`, and the AWS SDKs
/// whose errors reach a reconciler as text. A count of one try, or of no retry, is no retry.
static RETRIED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)after [1-9]\d* retr(y|ies)|max retries: [1-9]|retry policy expired|(after|attempts,|attempt count:) ([2-9]|[1-9]\d+)( attempts| tries|[,)])",
    )
});
/// Codes as clouds spell them: `NotFound`, `NOT_FOUND`, `InvalidVpcID.NotFound`, `NoSuchBucket` and so on.
static NOT_FOUND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)not_?found|no_?such|does_?not_?exist|non_?existent"));

/// Whether a reply is the service's own refusal, which alone shows that a call did no work.
///
/// A 503 is none, since a proxy also sends one for a call that it has forwarded.
pub(super) fn is_refusal(status: u16, class: Class) -> bool {
    matches!(class, Class::Quota | Class::Throttled) || (matches!(status, 400..500) && status != 408)
}

impl Failure {
    /// Says that the call changed nothing, as when it was never sent.
    #[must_use]
    pub fn without_effect(mut self) -> Self {
        self.0.effect = Some(false);
        self
    }

    /// Says that the client had sent the call before. This failure is of the last try alone, so an
    /// earlier one may have done the work.
    #[must_use]
    pub fn after_retry(mut self) -> Self {
        self.0.effect = Some(true);
        self
    }

    /// Whether the call may have done its work all the same.
    ///
    /// It did not if it was never sent, got any 4xx but 408, got a quota or throttle error at any
    /// status, or is marked [`without_effect`](Self::without_effect). A failure that you make with
    /// [`new`](Self::new) stands for such a refusal, unless its class is Transient or Unknown. Every
    /// other failure is in doubt, and so is the refusal of a [retry](Self::after_retry).
    pub fn may_have_taken_effect(&self) -> bool {
        if let Some(known) = self.0.effect {
            return known;
        }
        match self.0.status {
            Some(status) => !is_refusal(status, self.0.class),
            None => !self.0.answered || matches!(self.0.class, Class::Transient | Class::Unknown),
        }
    }

    /// [`after_retry`](Self::after_retry), if the error's `text` shows that.
    pub(super) fn noting_retries(self, text: &str) -> Self {
        if RETRIED.is_match(text) { self.after_retry() } else { self }
    }

    /// Whether the service says that what the call named is not there.
    pub(crate) fn is_not_found(&self) -> bool {
        // These speak of a Kubernetes object that the verb read, or of the credentials.
        let is_about_another = self.0.waits_on.is_some() || self.0.class == Class::Auth;
        let says_not_found =
            self.0.status == Some(404) || self.code().is_some_and(|code| NOT_FOUND.is_match(code));
        says_not_found && !is_about_another
    }
}
