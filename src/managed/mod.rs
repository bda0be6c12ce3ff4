//! One object, one outside resource. You write the cloud's verbs as an [`External`], and
//! [`Managed`] decides when each is safe.
//!

// For a maintainer: start with `run`. It asks the machine in `lifecycle::outside` for the next step, calls that verb of
// the author's, and gives the result back. `send` does so for a write, and `comparison` finds the fields that differ. Nothing
// here decides what is safe.
#![doc = include_str!("../../docs/managed.md")]

// The rules are all in `lifecycle::outside`. `run.rs` gives that machine the result of each verb, and
// calls the verb that it names next.

mod adoption;
mod comparison;
mod external;
mod field_names;
mod layer;
mod managing;
mod matching;
mod removed;
mod requests;
mod run;
mod send;

pub use comparison::Comparison;
pub use external::{Created, External};
pub use layer::Managed;
pub use managing::Managing;

pub use crate::lifecycle::outside::{Finds, Seen};
