//! What the calls to the cluster bring back.

use std::sync::Arc;

use kube::api::DynamicObject;

use crate::{
    author::Name,
    engine::{
        cluster::{Source, WatchEvent},
        config::KindId,
        model::{change::Uid, write::Written},
        resources::Departure,
    },
    failure::Failure,
    lifecycle::Target,
};

/// All come through one channel, since a list is judged by which answers came before it began.
pub(in crate::engine) enum Answer {
    Watch(Arc<Source>, WatchEvent),
    Written(Uid, Arc<Source>, Written),
    /// An object that a watch had not kept.
    Fetched(Arc<Source>, Name, Result<Option<Box<DynamicObject>>, Failure>),
    /// Whether the cluster took the Event.
    Posted(bool),
    /// Whether the object still exists.
    Probed(Departure, bool),
    /// A Secret's metadata, after its finalizer was seen to.
    Held(Target, Result<Option<Box<DynamicObject>>, Failure>),
    /// A Secret that was found with this operator's finalizer.
    Leftover(Target),
    /// Whether the kind's CRD is being deleted.
    Uninstalled(KindId, Result<bool, Failure>),
    /// As [`carry_out`](super::handover::carry_out) gives it.
    HandedOver(Uid, Result<Option<Failure>, Failure>),
}
