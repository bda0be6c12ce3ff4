use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// What kind of trouble a failure is. The class picks the delay and the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Class {
    /// The service is busy or briefly broken.
    Transient,
    /// Too many calls. It delays the whole scope, and never turns terminal.
    Throttled,
    /// Something that the request names is missing or not ready.
    Dependency,
    /// A quota or the provider's capacity is used up.
    Quota,
    /// Something else has taken the name, the address or the resource.
    Conflict,
    /// The credentials are wrong, or may not do this.
    Auth,
    /// The request can never pass as written. Terminal.
    Invalid,
    /// It fails only because an earlier attempt did. Terminal, and inherits that root cause.
    Aftermath,
    /// Nothing says what it is, so it is retried.
    Unknown,
}

impl Class {
    /// Every class.
    pub const ALL: &'static [Self] = &[
        Self::Transient,
        Self::Throttled,
        Self::Dependency,
        Self::Quota,
        Self::Conflict,
        Self::Auth,
        Self::Invalid,
        Self::Aftermath,
        Self::Unknown,
    ];
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// The text names no class.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a class: use one of {all:?}", all = Class::ALL)]
pub struct ParseClassError(String);

impl FromStr for Class {
    type Err = ParseClassError;

    fn from_str(text: &str) -> Result<Self, ParseClassError> {
        let named = |class: &&Self| class.to_string().eq_ignore_ascii_case(text.trim());
        Self::ALL.iter().find(named).copied().ok_or_else(|| ParseClassError(text.to_owned()))
    }
}
