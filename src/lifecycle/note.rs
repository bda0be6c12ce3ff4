use serde::{Deserialize, Serialize};

/// Why it waits, or what is in progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub reason: String,
    pub message: String,
}
