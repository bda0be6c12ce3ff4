//! The six states of an object, and the ways in which its log can end.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// Where a resource stands. There are exactly these six; deleting and paused are flags beside them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum State {
    /// An attempt is due, and has not started.
    #[default]
    Pending,
    /// Something that it requires is not Ready, or its plan awaits approval.
    AwaitingDependency,
    /// An attempt or an outside operation is under way.
    Provisioning,
    /// It failed, and may pass later.
    RetryBackoff,
    /// Someone should look. It is still re-armed.
    TerminalFailed,
    /// The current generation is applied.
    Ready,
}

impl State {
    /// Every state.
    pub const ALL: [Self; 6] = [
        Self::Pending,
        Self::AwaitingDependency,
        Self::Provisioning,
        Self::RetryBackoff,
        Self::TerminalFailed,
        Self::Ready,
    ];
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// The text names no state.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a state: use one of {all:?}", all = State::ALL)]
pub struct ParseStateError(String);

impl FromStr for State {
    type Err = ParseStateError;

    fn from_str(text: &str) -> Result<Self, ParseStateError> {
        let named = |state: &Self| state.to_string().eq_ignore_ascii_case(text.trim());
        Self::ALL.into_iter().find(named).ok_or_else(|| ParseStateError(text.to_owned()))
    }
}

/// How a log ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Closure {
    /// Cleanup succeeded.
    Cleaned,
    /// The deletion policy skipped cleanup.
    Abandoned,
    /// It was deleted with no cleanup to run.
    Deleted,
    /// It left this operator's namespaces or selector, and may come back.
    Left,
    /// It had the finalizer, and went without cleanup. What it made may still exist.
    Orphaned,
    /// Its CRD was deleted, so it went without cleanup.
    Uninstalled,
}
