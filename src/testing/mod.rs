//! Finds the bugs that cloud operators have, with no cluster and no cloud.
//!
//! A [`Simulator`] runs your reconcilers on the real engine and store, in virtual time, with
//! objects in memory. A [`Scenario`] drives it through schedules of edits, crashes and faults, checks
//! the library's promises, the rules of the model [`Cloud`] and your own, and shrinks a failing case
//! to a short timeline. A [`Trial`] runs one attempt.
//!
#![doc = include_str!("../../docs/testing.md")]

// How a step passes through this folder:
//
// 1. `scenario` makes a schedule of `Step`s, or a test gives them one by one.
// 2. `simulator` carries each out on the cluster in memory (`objects`, `watches`), on the model `cloud`, or on
//    the operator (`replica`). `accidents` and `backups` tell the cloud's rules what a step has changed.
// 3. When time passes, the real engine reacts. It reaches the objects through `cluster`. A reconciler reaches
//    them through `api_server`, and its fake cloud through `world`, where a `fault` can strike the call.
// 4. `recorder`, `cluster` and `world` write what they see into the `ledger`. `secrets` and `log_tap` look for
//    the values of Secrets.
// 5. `checks` compares the ledger, the objects and the log, and gives a `Violation` if a rule is broken.
//
// `proxy` and `pace` are for clients that need a real socket. `trial` uses the objects alone, with no engine.
//
// Start with `step.rs`, and then `simulator/steps.rs`.

mod accidents;
mod api_server;
mod backups;
mod checks;
mod cloud;
mod cluster;
mod fault;
mod hazard;
mod ledger;
mod log_tap;
mod objects;
mod pace;
mod proxy;
mod recorder;
mod refusal;
mod replica;
mod rule;
mod scenario;
mod secrets;
mod simulator;
mod step;
pub mod strategies;
mod trial;
mod tripwire;
#[cfg(test)]
mod upgrade_tests;
mod violation;
mod watches;
mod world;

pub use cloud::Cloud;
pub use fault::Fault;
pub use proptest;
pub use proxy::Proxy;
pub use rule::CloudRule;
pub use scenario::{Counterexample, Coverage, Sample, Scenario};
pub use simulator::{PostedEvent, Simulator};
pub use step::{Object, Refused, Step};
pub use trial::{Outcome, Trial};
pub use violation::Violation;
pub use world::World;
