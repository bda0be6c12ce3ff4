//! The engine's one way to a cluster, and the writes that take several requests.
//!
//! Start with the trait in `api`. `operator` implements it on a real API server, and `testing` in memory.
//! `handover` records an orphan and releases its children, `holding` puts a finalizer on a Secret, and
//! `refusal` says which failed writes would fail again.

mod api;
pub(super) mod handover;
pub(super) mod holding;
pub(super) mod refusal;

pub(crate) use api::{
    Cluster, ClusterEvent, LAST_APPLIED, PAGE, Part, Source, WatchEvent, api_resource, metadata_only,
};
