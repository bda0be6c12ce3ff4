//! How a command ends.

/// How a command that ran came out.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Done = 0,
    NotReady = 3,
    /// The operator could not be reached, so any answer came from status and Events.
    Unreached = 4,
}

/// An error whose exit code is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);
