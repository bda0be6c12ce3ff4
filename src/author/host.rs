//! All that an attempt asks of whoever runs it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use kube::api::DynamicObject;
use serde_json::Value;

use super::{Packed, options::Options};
use crate::{
    failure::{Class, Failure, Redactor},
    lifecycle::{Edge, Fact, Target, WaitReason, outside},
};

/// Whoever runs an attempt, and does its I/O: the engine, or the test kit's `Trial`.
#[async_trait]
pub(crate) trait Host: Send + Sync {
    fn now(&self) -> Timestamp;

    fn options(&self) -> &Options;

    /// The kind of the attempt's own object.
    fn kind(&self) -> &Target;

    /// The operator's own redactor. The secrets that an attempt learns are kept apart, in `Gathered`.
    fn redactor(&self) -> &Redactor;

    /// How long the attempt may take.
    fn timeout(&self) -> Duration;

    /// The id of the operator's store, which tells this operator from another.
    fn store_id(&self) -> &str;

    /// Whether the author has asked that this kind be watched by metadata only.
    fn is_metadata_only(&self, kind: &Target) -> bool;

    /// Reads from the watches, and records the edge, so that a new version wakes the reader.
    async fn read(&self, edge: Edge) -> Result<Found, Failure>;

    /// Reads one object whole from the API server. No edge is recorded.
    async fn fetch(&self, target: &Target) -> Result<Option<DynamicObject>, Failure>;

    /// Returns once the log and the cluster have what is needed.
    async fn write(&self, need: Need) -> Result<(), Failure>;

    /// Passes news on, and does not wait. The log gets the news before anything that follows.
    fn tell(&self, news: News);

    /// Appends facts to the log in one commit, and returns once that is on disk.
    async fn log(&self, facts: Vec<Fact>) -> Result<(), Failure>;

    /// Records that a resource was seen, and gives true, unless another object of the kind owns that
    /// resource.
    async fn claim(&self, seen: outside::Event) -> Result<bool, Failure>;

    /// Asks for a slot in the kind's release. With `is_approved`, the object gets one even if none is free.
    async fn take_slot(&self, is_approved: bool) -> Result<Slot, Failure>;

    /// Sends a merge patch on an object's metadata.
    async fn patch(&self, target: &Target, patch: &Value) -> Result<(), Failure>;

    /// Applies a child, and gives it as it was stored, with whether it is Ready. The edge moves on to that
    /// version, so the write does not wake the writer.
    async fn apply(
        &self,
        edge: Edge,
        child: &Value,
        applier: Applier,
    ) -> Result<(DynamicObject, bool), Failure>;

    /// Deletes the object of this name if it still has this UID, and has its own children collected.
    async fn delete(&self, target: &Target, uid: &str) -> Result<(), Failure>;
}

/// Whose fields a server-side apply sets.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Applier {
    /// The operator's field manager. It takes over any field, since the object is its own.
    Operator,
    /// One object's field manager, whose name is the operator's followed by `suffix`.
    Object { suffix: String, on_conflict: OnConflict },
}

/// What an apply does about a field that another manager has set to another value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OnConflict {
    Fail,
    TakeOver,
}

/// The answer to an attempt that asks for a slot in its kind's release.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Slot {
    /// The object has one, and the log says so.
    Taken,
    /// Other objects have them all.
    NoneFree,
    /// The kind's releases are not staged.
    NotNeeded,
}

/// The answer to a read.
#[derive(Debug)]
pub(crate) struct Found {
    /// The index of this read among the attempt's edges.
    pub edge: usize,
    pub objects: Arc<[Packed]>,
    /// Whether what was found is Ready.
    pub ready: bool,
    /// The version of what was found, as an edge records it.
    pub version: u64,
    /// The key under which the reader is to remember that it uses the object.
    pub used: Option<String>,
}

/// What an attempt tells its host without waiting for an answer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum News {
    /// A remembered value has been set, or with no `value` has been forgotten.
    Remembered { key: String, value: Option<String> },
    /// Events of an action, of the plan, or of the outside resource.
    Work(Vec<Fact>),
    /// A line for history, which is also posted as an Event.
    Note { reason: String, message: String },
    /// The same, as a Warning Event.
    Warning { reason: String, message: String },
    /// Drift in a field has been corrected.
    DriftCorrected { field: String, message: String },
}

/// A write that an attempt waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Need {
    /// The library's part of the status, even if the author's is refused.
    Checkpoint,
    /// The whole status.
    Status,
    Finalizer,
}

/// The error that makes an attempt wait for the object behind its edge with this index. It is a `Failure`
/// only so that `?` ends the reconciler's work. Outside a cleanup, the engine records it as a wait.
pub(crate) fn wait(edge: usize, reason: WaitReason, message: String) -> Failure {
    let mut failure = Failure::new(Class::Dependency, message).with_code(reason.code());
    failure.0.waits_on = Some(edge);
    failure
}
