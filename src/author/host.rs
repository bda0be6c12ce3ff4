//! All that an attempt asks of whoever runs it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use kube::api::DynamicObject;

use crate::{
    failure::{Class, Failure},
    lifecycle::{Edge, Target, WaitReason},
};

#[async_trait]
pub(crate) trait Host: Send + Sync {
    fn now(&self) -> Timestamp;

    fn operation_limits(&self) -> &OperationLimits;

    /// Reads from the watches, and records the edge.
    async fn read(&self, edge: Edge) -> Result<Found, Failure>;

    /// Reads one object whole, past the watches.
    async fn fetch(&self, target: &Target) -> Result<Option<DynamicObject>, Failure>;

    /// Returns once the log and the cluster hold it.
    async fn write(&self, need: Need) -> Result<(), Failure>;
}

/// The answer to a read.
#[derive(Debug)]
pub(crate) struct Found {
    /// Its place among the attempt's edges.
    pub edge: usize,
    pub objects: Vec<Arc<DynamicObject>>,
    pub ready: bool,
}

/// A write that an attempt waits for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Need {
    Remembered { key: String, value: String },
    Status,
    Finalizer,
}

pub(crate) struct OperationLimits {
    pub timeout: Duration,
    /// Where a handle may point. Empty for anywhere.
    pub hosts: Vec<String>,
}

/// No failure at all, but a wait on the attempt's edge with this index.
pub(crate) fn wait(edge: usize, reason: WaitReason, message: String) -> Failure {
    let mut failure = Failure::new(Class::Dependency, message).with_code(reason.code());
    failure.0.waits_on = Some(edge);
    failure
}
