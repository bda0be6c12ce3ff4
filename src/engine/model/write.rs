//! The values that pass between `publish` and the cluster.

use std::sync::Arc;

use kube::api::DynamicObject;
use serde_json::Value;

use super::change::Uid;
use crate::{
    author::Packed,
    engine::cluster::{Part, Source},
    failure::Failure,
    lifecycle::Target,
    store::Commit,
};

pub(in crate::engine) struct Write {
    pub uid: Uid,
    pub source: Arc<Source>,
    pub target: Target,
    /// What the patch was made from.
    pub basis: Packed,
    /// It is sent once this is on disk.
    pub commit: Commit,
    /// None where the object already says all of it, and only the disk is waited for.
    pub patch: Option<(Part, Value)>,
}

#[derive(Debug, Default)]
pub(in crate::engine) struct Written {
    /// The object after the write. After a conflict, the version that won.
    pub object: Option<Box<DynamicObject>>,
    pub failure: Option<Failure>,
    /// That is older than the version which the patch was made from.
    pub went_back: bool,
}
