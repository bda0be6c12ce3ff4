//! What went wrong: class, code, message, request id and retry hint.
//!
//! [`Failure::from_reply`] reads an HTTP reply, [`Failure::from_text`] an error that has none, and
//! `?` converts any other error.

// For a maintainer. There are three ways in: `reply` for an HTTP reply, `printed` for an error's text, and `convert`
// for an error value, which asks `sdk` about the types that it knows and leaves the rest to `chain` and `printed`.
//
// A reply or a text then goes the same way. `tree` parses it, `body` takes that apart into layers with the help of
// `object`, `rules` picks the class from the layers, and `hint` finds the delay.
//
// The engine later asks `rule` for the author's own class, `doubt` whether the call may have taken effect, `redact`
// what may be shown, and `fingerprint` whether two failures are the same.
//
// Start with `Failure::from_coded_reply`, in `reply`.

mod body;
mod chain;
mod class;
mod convert;
mod doubt;
mod fingerprint;
mod grpc;
mod hint;
mod object;
mod printed;
mod redact;
mod reply;
mod rule;
mod rules;
mod sdk;
mod tree;

use std::{fmt, time::Duration};

pub use class::{Class, ParseClassError};
#[cfg(feature = "operator")]
pub(crate) use fingerprint::differ_only_in_ids;
pub(crate) use fingerprint::{fingerprint, fingerprints_with_name};
#[cfg(feature = "operator")]
pub(crate) use hint::{header, retry_after};
use jiff::Timestamp;
pub use redact::Redactor;
pub use rule::Rule;

use crate::text::{self, pattern};

/// Far more than is ever stored, so that redaction sees a secret whole before the last cut.
const MAX_MESSAGE: usize = 32 * 1024;

/// Why an attempt did not succeed.
///
/// `?` converts any error, `anyhow`'s too, and means retry. That blanket conversion is why a
/// `Failure` is not itself a [`std::error::Error`].
///
/// ```
/// use kube_rearm::{Class, Failure};
///
/// fn port(text: &str) -> Result<u16, Failure> {
///     match text.parse()? {
///         0 => Err(Failure::invalid("port 0 is reserved").with_code("BadPort")),
///         port => Ok(port),
///     }
/// }
/// assert_eq!(port("http").unwrap_err().class(), Class::Unknown);
/// assert_eq!(port("0").unwrap_err().class(), Class::Invalid);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Failure(pub(crate) Box<Details>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Details {
    pub class: Class,
    pub code: Option<String>,
    pub message: String,
    /// The HTTP status, if there was a reply.
    pub status: Option<u16>,
    pub request_id: Option<String>,
    pub hint: Option<Hint>,
    /// The service itself answered. A failure with no answer is the root cause only until one comes.
    pub answered: bool,
    /// Whether the call may have done its work, where someone knows better than class and status.
    pub effect: Option<bool>,
    /// The failure came from Kubernetes, and not from the cloud.
    pub from_api_server: bool,
    /// The named step of the attempt in which it happened.
    pub step: Option<String>,
    pub handling: Handling,
    /// Set by `require`: no failure at all, but a wait on the attempt's edge with this index.
    pub waits_on: Option<usize>,
    /// Set by the gate: no failure either, but a wait for a person.
    pub is_stopped_by_gate: bool,
}

/// When the service asks to be called again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hint {
    After(Duration),
    At(Timestamp),
}

/// What the author asked for, over what the class implies. The names of its variants are a stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Handling {
    #[default]
    ByClass,
    Terminal,
    UntilEdited,
    /// Set by the engine, and never by an author: a 400 that nothing explains keeps coming back. It is
    /// terminal, and still tried as often as before.
    Stubborn,
}

impl Failure {
    /// A failure of the given class.
    pub fn new(class: Class, message: impl AsRef<str>) -> Self {
        Self(Box::new(Details {
            class,
            code: None,
            message: text::cut(message.as_ref(), MAX_MESSAGE),
            status: None,
            request_id: None,
            hint: None,
            answered: true,
            effect: None,
            from_api_server: false,
            step: None,
            handling: Handling::ByClass,
            waits_on: None,
            is_stopped_by_gate: false,
        }))
    }

    /// The spec is wrong, and trying again soon will not help.
    pub fn invalid(message: impl AsRef<str>) -> Self {
        Self::new(Class::Invalid, message)
    }

    /// A call that got no answer, and so may have taken effect.
    ///
    /// It is the root cause only until a real answer comes.
    pub fn unanswered(message: impl AsRef<str>) -> Self {
        let mut failure = Self::new(Class::Transient, message);
        failure.0.answered = false;
        failure
    }

    /// Replaces the class.
    #[must_use]
    pub fn with_class(mut self, class: Class) -> Self {
        self.0.class = class;
        self
    }

    /// Sets the service's error code.
    #[must_use]
    pub fn with_code(mut self, code: impl Into<String>) -> Self {
        self.0.code = Some(code.into());
        self
    }

    /// Sets the id that the service's support will ask for.
    #[must_use]
    pub fn with_request_id(mut self, id: impl Into<String>) -> Self {
        self.0.request_id = Some(id.into());
        self
    }

    /// Sets a lower bound on the next delay. At most an hour of it is honoured.
    #[must_use]
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.0.hint = Some(Hint::After(delay));
        self
    }

    /// Goes straight to TerminalFailed, whatever the class. It is still re-armed.
    #[must_use]
    pub fn terminal(mut self) -> Self {
        self.0.handling = Handling::Terminal;
        self
    }

    /// Goes to TerminalFailed, and stays there until an edit, a manual retry or deletion.
    ///
    /// For calls that cost something each time they fail, such as a login that locks an account.
    #[must_use]
    pub fn until_edited(mut self) -> Self {
        self.0.handling = Handling::UntilEdited;
        self
    }

    /// What kind of trouble this is.
    pub fn class(&self) -> Class {
        self.0.class
    }

    /// The most specific error code, if there is one.
    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    /// The message, not yet redacted.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The HTTP status, if the failure came from a reply.
    pub fn http_status(&self) -> Option<u16> {
        self.0.status
    }

    /// The service's id for the failed request.
    pub fn request_id(&self) -> Option<&str> {
        self.0.request_id.as_deref()
    }

    /// How long after `now` the service asked to be left alone.
    pub fn retry_after(&self, now: Timestamp) -> Option<Duration> {
        self.0.hint.map(|hint| match hint {
            Hint::After(delay) => delay,
            Hint::At(time) => time.duration_since(now).try_into().unwrap_or_default(),
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code() {
            Some(code) => write!(f, "{code}: {}", self.message()),
            None => f.write_str(self.message()),
        }
    }
}
