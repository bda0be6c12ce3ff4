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

#[async_trait]
pub(crate) trait Host: Send + Sync {
    fn now(&self) -> Timestamp;

    fn options(&self) -> &Options;

    /// The kind of the attempt's own object.
    fn kind(&self) -> &Target;

    fn redactor(&self) -> &Redactor;

    /// How long the attempt may take.
    fn timeout(&self) -> Duration;

    fn store_id(&self) -> &str;

    /// Reads from the watches, and records the edge.
    async fn read(&self, edge: Edge) -> Result<Found, Failure>;

    /// Reads one object whole, past the watches.
    async fn fetch(&self, target: &Target) -> Result<Option<DynamicObject>, Failure>;

    /// Returns once the log and the cluster hold it.
    async fn write(&self, need: Need) -> Result<(), Failure>;

    /// Returns at once. The log gets it before anything that follows.
    fn tell(&self, news: News);

    /// Returns once the log holds these on disk.
    async fn log(&self, facts: Vec<Fact>) -> Result<(), Failure>;

    /// Records that a resource was seen, and gives true, unless another object of the kind holds it.
    async fn claim(&self, seen: outside::Event) -> Result<bool, Failure>;

    /// A merge patch on an object's metadata.
    async fn patch(&self, target: &Target, patch: &Value) -> Result<(), Failure>;

    /// Applies a child, moves its edge to the answer, and tells whether that is Ready.
    async fn apply(&self, edge: Edge, child: &Value) -> Result<(DynamicObject, bool), Failure>;
}

/// The answer to a read.
#[derive(Debug)]
pub(crate) struct Found {
    /// Its place among the attempt's edges.
    pub edge: usize,
    pub objects: Arc<[Packed]>,
    pub ready: bool,
    pub version: u64,
    /// The key under which the reader is to remember that it uses the object.
    pub used: Option<String>,
}

/// What an attempt does not wait for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum News {
    /// With no value, it is forgotten.
    Remembered {
        key: String,
        value: Option<String>,
    },
    /// Events of an action, or of the outside resource.
    Work(Vec<Fact>),
    Note {
        reason: String,
        message: String,
    },
    /// A field that was changed outside has been put right.
    Mended {
        field: String,
        message: String,
    },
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

/// No failure at all, but a wait on the attempt's edge with this index.
pub(crate) fn wait(edge: usize, reason: WaitReason, message: String) -> Failure {
    let mut failure = Failure::new(Class::Dependency, message).with_code(reason.code());
    failure.0.waits_on = Some(edge);
    failure
}
