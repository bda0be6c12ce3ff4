//! The engine's one way to a cluster, and the writes that take several requests.
//!
//! Start with the trait in `api`. `operator` implements it on a real API server, and `testing` in memory.
//! The loop never awaits the trait itself: `calls` and the tasks of `attempts` do, and send it what comes back.
//!
//! The other files are built on the trait, and keep no state. `handover` records an orphan and releases its
//! children, `secret_finalizer` adds or removes the finalizer that protects a Secret, and `refusal` says which
//! failed writes would fail again.

mod api;
pub(super) mod handover;
pub(super) mod refusal;
pub(super) mod secret_finalizer;

pub(crate) use api::{
    Cluster, ClusterEvent, PAGE, Part, Source, Unchanged, WatchEvent, api_resource, metadata_only,
};
