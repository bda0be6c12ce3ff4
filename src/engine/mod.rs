//! Many resources: a short loop that passes values between owners.
//!
//! An owner has private state, and sees neither the engine nor another owner. One task runs them
//! all, with ordered maps, one clock and one seeded generator, so a run in virtual time is
//! repeatable. `docs/architecture.md` follows a value on its way round.

mod answer;
mod attempts;
mod calls;
mod change;
mod clearance;
mod clock;
mod cluster;
mod config;
mod controls;
mod deletion;
mod feeds;
mod fence;
mod handover;
mod holding;
mod journal;
mod loops;
mod metrics;
mod panics;
mod publish;
mod queue;
mod reading;
mod refusal;
mod resources;
mod run;
mod timers;
mod unready;
mod uses;
mod version;
mod wakes;
mod watches;
mod write;

pub(crate) use clock::Clock;
pub(crate) use cluster::{
    Cluster, LAST_APPLIED, Notice, PAGE, Part, Source, WatchEvent, api_resource, metadata_only,
};
pub(crate) use config::Config;
pub(crate) use fence::Fence;
pub(crate) use handover::record_names;
pub(crate) use metrics::Metrics;
pub(crate) use run::{Engine, Parts, Remote};
#[cfg(feature = "testing")]
pub(crate) use unready::reason as why_unready;
pub(crate) use watches::PATIENCE;

#[cfg(test)]
pub(crate) mod tests;
