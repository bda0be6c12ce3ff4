//! The store's error, and how sled's errors and panics become one.

use std::{io, path::PathBuf};

use super::format::CURRENT;
use crate::lifecycle::IllegalEvent;

/// Why the store could not do something.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Another process has it open.
    #[error("the store in {0} is locked by another process: each operator needs a folder of its own")]
    Locked(PathBuf),
    /// A later release wrote it.
    #[error("the store has format {0}, and this release reads up to format {max}: use a newer release, or another folder", max = CURRENT)]
    NewerFormat(u32),
    /// There is no store there.
    #[error("there is no store in {0}")]
    NotFound(PathBuf),
    /// The folder holds no store, but has this file, which a store would replace.
    #[error("{0} is no part of a store, which would replace it: give the store a folder of its own")]
    ForeignFile(PathBuf),
    /// An import would replace a store.
    #[error("there is already a store in {0}: import into an empty folder")]
    AlreadyExists(PathBuf),
    /// Its content is not what was written.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// It cannot be used at present.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// An event does not follow from the log.
    #[error(transparent)]
    Illegal(#[from] IllegalEvent),
    /// A UID or an event is past the format's limits.
    #[error("cannot be stored: {0}")]
    Unstorable(&'static str),
    /// A line of an import is wrong. Nothing was imported.
    #[error("line {0}: {1}")]
    BadLine(u64, String),
    /// The file system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// sled's error as the store's. It is not a `From`, which would make sled part of the public API.
pub(super) fn from_sled(error: sled::Error) -> StoreError {
    use io::ErrorKind::{InvalidData, InvalidInput, NotFound, UnexpectedEof};
    match error {
        // Those four kinds are about what the files contain. Any other, such as a full disk, must not have
        // a sound store set aside.
        sled::Error::Io(error)
            if !matches!(error.kind(), InvalidData | InvalidInput | NotFound | UnexpectedEof) =>
        {
            StoreError::Io(error)
        }
        other => StoreError::Damaged(crate::text::one_line(&other.to_string())),
    }
}

/// Runs `work`, and reports a panic as damage. sled panics on some damage, and on some write errors.
pub(super) fn catch_panic<T>(work: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = crate::text::one_line(crate::text::panic_message(&*panic));
        Err(StoreError::Damaged(format!("sled panicked: {}", crate::text::cut(&message, 200))))
    })
}
