//! The values that pass between `publish` and the cluster.

use std::sync::Arc;

use serde_json::Value;

use super::change::Uid;
use crate::{
    author::Packed,
    engine::cluster::{Part, Source},
    failure::Failure,
    lifecycle::Target,
    store::Commit,
};

/// One patch of an object's status or metadata.
pub(in crate::engine) struct Write {
    pub uid: Uid,
    /// The watch whose cache takes the answer.
    pub source: Arc<Source>,
    pub target: Target,
    /// The version of the object that the patch was made from.
    pub basis: Packed,
    /// The patch is sent once this commit is on disk, so that status never says more than the log.
    pub commit: Commit,
    /// None where the object needs no change, and only the commit is waited for.
    pub patch: Option<(Part, Arc<Value>)>,
}

/// The answer to a [`Write`]. It is empty where there was no patch to send.
#[derive(Debug, Default)]
pub(in crate::engine) struct Written {
    /// The object after the write. After a conflict, the version that won.
    pub object: Option<Packed>,
    pub failure: Option<Failure>,
    /// Whether `object` is older than the write's basis, as after a restore of etcd.
    pub went_back: bool,
}
