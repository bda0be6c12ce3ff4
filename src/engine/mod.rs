//! Runs many resources: a loop that passes values between owners.
//!
//! An owner is a folder with private state. It sees neither the loop nor another owner. One task runs them
//! all, with one clock and one seeded generator, so a run in virtual time is repeatable.
//!
//! Start with `run`, which is the loop. An edit passes through it like this:
//!
//! 1. `calls` brings the watch event, and `watches` finds that it is newer than the cache.
//! 2. `resources` appends it to the object's log, and gives a `Change`, which every other owner follows.
//! 3. `queue` makes the resource due, and `attempts` runs the reconciler.
//! 4. `resources` appends the outcome. `publish` writes the status, and `wakes` finds who has read it.
//!
//! Four more owners follow each change. `deletion` decides when a cleanup may run, and `releases` which objects a new
//! release of the operator may change. `loops` finds a resource that keeps waking itself, and `telemetry` writes log lines and metrics.
//!
//! The other modules are not owners. `model` has the values that pass between owners, `config` the author's
//! choices, and `runtime` the clock, the timers and the fence. `cluster` is the one way to the API server, and
//! `calls` runs the loop's requests to it in tasks.

mod attempts;
mod calls;
mod cluster;
mod config;
mod deletion;
mod loops;
mod model;
mod publish;
mod queue;
mod releases;
mod resources;
mod run;
mod runtime;
mod telemetry;
mod wakes;
mod watches;

pub(crate) use cluster::handover::record_names;
pub(crate) use cluster::{
    Cluster, ClusterEvent, PAGE, Part, Source, Unchanged, WatchEvent, api_resource, metadata_only,
};
pub(crate) use config::Config;
#[cfg(feature = "testing")]
pub(crate) use model::unready::reason as why_unready;
pub(crate) use run::{Engine, Parts, Remote};
pub(crate) use runtime::clock::Clock;
pub(crate) use runtime::fence::Fence;
pub(crate) use telemetry::metrics::Metrics;
pub(crate) use watches::PATIENCE;

#[cfg(test)]
pub(crate) mod tests;
