//! Finds the bugs that cloud operators have, with no cluster and no cloud.
//!
//! A [`Simulator`] runs your reconcilers on the real engine and store, in virtual time, with
//! objects in memory. A [`Scenario`] drives it through schedules of edits, crashes and faults, checks
//! the library's promises, the rules of the model [`Cloud`] and your own, and shrinks a failing case
//! to a short timeline. A [`Trial`] runs one attempt.
//!
#![doc = include_str!("../../docs/testing.md")]

mod accidents;
mod api_server;
mod backups;
mod checks;
mod cloud;
mod cluster;
mod fault;
mod feeds;
mod hazard;
mod ledger;
mod objects;
mod pace;
mod proxy;
mod recorder;
mod replica;
mod scenario;
mod simulator;
mod step;
pub mod strategies;
mod trial;
mod tripwire;
#[cfg(test)]
mod upgrade_tests;
mod violation;
mod world;

pub use cloud::Cloud;
pub use fault::Fault;
pub use proptest;
pub use proxy::Proxy;
pub use scenario::{Counterexample, Coverage, Scenario};
pub use simulator::{PostedEvent, Simulator};
pub use step::{Object, Refused, Step};
pub use trial::{Outcome, Trial};
pub use violation::{CloudRule, Violation};
pub use world::World;
