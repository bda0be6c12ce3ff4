use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{is_default, time};
use crate::{
    failure::{Class, Failure, Handling, fingerprint},
    text,
};

pub(crate) const MAX_MESSAGE: usize = 2048;
pub(crate) const MAX_LABEL: usize = 160;

/// A failure as it is kept: redacted, on one line, cut to 2 KiB, and folded with its repeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Cause {
    /// What kind of trouble it is.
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) unanswered: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) handling: Handling,
}

impl Cause {
    /// `own` holds the resource's own names, which the fingerprint ignores.
    pub(crate) fn new(
        failure: &Failure,
        now: Timestamp,
        own: &[&str],
        redact: impl Fn(&str) -> String,
    ) -> Self {
        let clean = |raw: &str| text::one_line(&redact(raw));
        let label = |raw: &str| text::cut(&clean(&text::cut(raw, MAX_MESSAGE)), MAX_LABEL);
        let (code, message) = (failure.code().map(label), clean(failure.message()));
        let own = [&[failure.request_id().unwrap_or_default()], own].concat();
        Self {
            class: failure.class(),
            fingerprint: fingerprint(failure.class(), code.as_deref(), &message, &own),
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

    /// A throttle or a call with no answer says nothing about the resource.
    pub(crate) fn is_stand_in(&self) -> bool {
        self.unanswered || self.class == Class::Throttled
    }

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
