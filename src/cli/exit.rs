//! How a command ends.

/// The outcome of a command that gave its answer. Each value is the exit code.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Done = 0,
    NotReady = 3,
    /// The operator could not be reached, so any answer came from status and Events.
    Unreached = 4,
}

/// A mistake on the command line. Its exit code is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);
