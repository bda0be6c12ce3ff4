//! What the calls to the cluster bring back.

use std::sync::Arc;

use kube::api::DynamicObject;

use crate::{
    author::Name,
    engine::{
        cluster::{Source, WatchEvent, handover::HandedOver},
        config::KindId,
        model::{change::Uid, write::Written},
        resources::Departure,
    },
    failure::Failure,
    lifecycle::Target,
};

/// The result of one call, or one event of a watch.
///
/// All come through one channel, in order, since a list is judged by which answers came before it began.
pub(in crate::engine) enum Answer {
    Watch(Arc<Source>, WatchEvent),
    /// The result of a write to a managed object's status or finalizer.
    Written(Uid, Arc<Source>, Written),
    /// An object that a watch had not kept, or none if it does not exist.
    Fetched(Arc<Source>, Name, Result<Option<Box<DynamicObject>>, Failure>),
    /// Whether the cluster took an Event.
    Posted(bool),
    /// Whether an object that a watch has lost still exists.
    Probed(Departure, bool),
    /// A Secret's metadata after an edit of its finalizer, or none if the Secret does not exist.
    SecretEdited(Target, Result<Option<Box<DynamicObject>>, Failure>),
    /// A Secret that a list has shown with this operator's finalizer.
    ProtectedSecret(Target),
    /// Whether the kind's CRD is being deleted.
    Uninstalled(KindId, Result<bool, Failure>),
    HandedOver(Uid, Result<HandedOver, Failure>),
}
