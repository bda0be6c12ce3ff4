//! Shows, with no cluster, that a reconciler converges.
//!
//! A [`Simulator`] runs your reconcilers on the real engine and store, in virtual time, with
//! objects in memory. A [`Scenario`] drives it through random schedules of edits, crashes and
//! faults, checks the library's promises and your own, and shrinks a failing case to a short
//! timeline.
//!
#![doc = include_str!("../../docs/testing.md")]

mod api_server;
mod checks;
mod cloud;
mod cluster;
mod feeds;
mod ledger;
mod objects;
mod replica;
mod scenario;
mod simulator;
mod step;
pub mod strategies;
mod world;

pub use checks::Violation;
pub use cloud::Cloud;
pub use proptest;
pub use scenario::{Counterexample, Scenario};
pub use simulator::{PostedEvent, Simulator};
pub use step::{Object, Refused, Step};
pub use world::{Fault, World};
