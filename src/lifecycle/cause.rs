//! A failure in the form in which it is stored and shown.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{is_default, time};
use crate::{
    failure::{Class, Failure, Handling, fingerprint},
    text,
};

/// The bytes of a message.
pub(crate) const MAX_MESSAGE: usize = 2048;
/// The bytes of a code or a request id.
pub(crate) const MAX_LABEL: usize = 160;

/// A failure as it is kept: redacted, on one line, cut to 2 KiB, and folded with its repeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Cause {
    /// What kind of trouble it is.
    #[serde(default = "unknown_class")]
    pub class: Class,
    /// The most specific error code.
    #[serde(default, skip_serializing_if = "is_default")]
    pub code: Option<String>,
    /// What the service said.
    pub message: String,
    /// The id that support will ask for: a root cause's first, and a latest failure's last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request_id: Option<String>,
    /// How many times it was seen.
    pub count: u32,
    /// When it was first seen.
    pub first_seen: Timestamp,
    /// When it was last seen.
    pub last_seen: Timestamp,
    /// Equal for repeats of one cause, on any resource.
    pub fingerprint: String,
    /// The step that it came from, if the author named one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Option<String>,
    /// The call had no answer, as after a time-out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) unanswered: bool,
    /// What the author asked for, over what the class implies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) handling: Handling,
}

/// For a checkpoint whose class is of a later release, and has been left out.
fn unknown_class() -> Class {
    Class::Unknown
}

impl Cause {
    /// `failure` as seen once, at `now`. The fingerprint ignores `own_names`, which are the resource's, so
    /// that one cause has one fingerprint on every resource.
    pub(crate) fn new(
        failure: &Failure,
        now: Timestamp,
        own_names: &[&str],
        redact: impl Fn(&str) -> String,
    ) -> Self {
        let clean = |raw: &str| text::one_line(&redact(raw));
        let label = |raw: &str| text::cut(&clean(&text::cut(raw, MAX_MESSAGE)), MAX_LABEL);
        let code = failure.code().map(label);
        let message = clean(failure.message());
        // The request id differs with each repeat, and a message may quote it.
        let ignored = [&[failure.request_id().unwrap_or_default()], own_names].concat();
        Self {
            class: failure.class(),
            fingerprint: fingerprint(failure.class(), code.as_deref(), &message, &ignored),
            code,
            message: text::cut(&message, MAX_MESSAGE),
            request_id: failure.request_id().map(label),
            count: 1,
            first_seen: time::whole(now),
            last_seen: time::whole(now),
            step: failure.0.step.clone(),
            unanswered: !failure.0.answered,
            handling: failure.0.handling,
        }
    }

    /// Whether it is a throttle or a call with no answer. Those say nothing about the resource, so each is
    /// the root cause only until a real failure comes.
    pub(crate) fn is_stand_in(&self) -> bool {
        self.unanswered || self.class == Class::Throttled
    }

    /// Whether the two are the same cause.
    pub(crate) fn repeats(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

/// `Quota OverQuota: Quota exceeded`
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.code {
            Some(code) => write!(f, "{} {code}: {}", self.class, self.message),
            None => write!(f, "{}: {}", self.class, self.message),
        }
    }
}
