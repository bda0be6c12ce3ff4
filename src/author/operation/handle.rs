//! What is remembered of an operation: a stored format, described in `migrations/README.md`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::lifecycle::is_default;

/// The key of the unnamed operation's [`Handle`]. A named operation's key has `/NAME` after it.
pub(super) const KEY: &str = "kube-rearm.io/operation";
/// The key of [`Done`].
pub(super) const DONE: &str = "kube-rearm.io/operations-done";
/// What the operation with no name goes by among those that are done.
pub(super) const UNNAMED: &str = "@";

/// One running operation.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Handle {
    /// What the author's `poll` is given, such as a URL or a name.
    pub handle: String,
    /// When the operation began.
    pub since: Timestamp,
    /// The object's generation when the operation began.
    pub generation: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub polls: Polls,
    /// The handle is an Azure monitor's, so a reply with no `status` is no answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gives_status: bool,
    /// The token of the last manual retry before the operation began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Option<String>,
    /// Nothing but the object's status has named the handle's host. Whoever reads a status sets this anew,
    /// whatever the status itself claims.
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

/// Whether a remembered value is a [`Handle`]. [`DONE`] begins with [`KEY`] too, and is none.
pub(super) fn is_handle_key(key: &str) -> bool {
    key.strip_prefix(KEY).is_some_and(|name| name.is_empty() || name.starts_with('/'))
}
