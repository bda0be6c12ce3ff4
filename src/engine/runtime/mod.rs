//! What the engine needs of time and of tasks. Nothing here knows of Kubernetes.
//!
//! `clock` gives the one time that every owner goes by, and `timers` keeps an owner's deadlines. `fence`
//! stops every task once the lead is lost, and `panics` keeps an author's panic within its attempt. `table`
//! is the map for lookups by key.

pub(super) mod clock;
pub(super) mod fence;
pub(super) mod panics;
pub(super) mod table;
pub(super) mod timers;
