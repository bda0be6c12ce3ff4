//! The error of `Operator::run`, and of reading the settings.

use std::path::PathBuf;

use crate::store::StoreError;

/// Why an operator could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting has a value that cannot be used. The text names the setting.
    #[error("{0}")]
    Setting(String),
    /// The store in this folder could not be opened.
    #[error("cannot open the store in {} (REARM_STORE): {}", .0.display(), .1)]
    Store(PathBuf, StoreError),
    /// There is no way to reach a cluster.
    #[error("cannot make a Kubernetes client: {0}")]
    Client(String),
    /// A CRD has no room for what would be written. The text says what to add.
    #[error("{0}")]
    Crd(String),
    /// The host dropped the sender of its leadership signal.
    #[error("the leadership signal was dropped")]
    LeadershipDropped,
}

impl Error {
    pub(super) fn setting(name: &str, problem: impl std::fmt::Display) -> Self {
        Self::Setting(format!("{name}: {problem}"))
    }
}
