//! What is remembered of an operation: a stored format, described in `migrations/README.md`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::lifecycle::is_default;

/// A named one has `/NAME` after it.
pub(super) const KEY: &str = "kube-rearm.io/operation";
pub(super) const DONE: &str = "kube-rearm.io/operations-done";
/// What the operation with no name goes by among those that are done.
pub(super) const UNNAMED: &str = "@";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Handle {
    pub handle: String,
    pub since: Timestamp,
    pub generation: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub polls: Polls,
    /// It is an Azure monitor's, so a reply with no `status` is no answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gives_status: bool,
    /// The last manual retry before it began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Option<String>,
    /// Only status has named its host. The reader of a status sets this, whatever that says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_status: bool,
}

/// What a handle points to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Polls {
    /// Something that speaks of the operation, so that a poll can fail by itself.
    #[default]
    Monitor,
    /// Something that answers as the write would have: an error is the operation's.
    Result,
}

/// The operations that have succeeded, for as long as another still runs.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Done {
    pub generation: i64,
    pub names: BTreeSet<String>,
}

pub(super) fn is_handle_key(key: &str) -> bool {
    key.strip_prefix(KEY).is_some_and(|name| name.is_empty() || name.starts_with('/'))
}
