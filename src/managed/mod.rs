//! Manage a resource in a cloud by writing that cloud's verbs as an [`External`]. [`Managed`] decides when
//! each verb is safe, so that one object has one outside resource.
//!

// For a maintainer: nothing here decides what is safe. The rules are all in the machine in
// `lifecycle::outside`, and this folder carries out the steps that it names. Start with `run`.
//
// One attempt passes through the folder so:
//
// 1. `layer` is the `Reconciler`. It starts a `Run`, with what `requests` has read from the annotations.
// 2. `run` asks the machine for a step, calls that verb of the author's `external`, and gives the result
//    back, until a step ends the attempt. Each verb is given a `Managing`.
// 3. For a compare, `comparison` finds the fields that differ. `matching` compares two values, `removed`
//    finds the fields that have left the spec, and `field_names` catches a misspelt name.
// 4. For a write, `send` records the action, calls the verb, and follows any operation that it begins.
// 5. `write_only` adds the fields that no comparison can see, and `connection` publishes a Secret at the end.
//    `rotation` keeps both up while a deletion waits.
#![doc = include_str!("../../docs/managed.md")]

mod adoption;
mod comparison;
mod connection;
mod external;
mod field_names;
mod layer;
mod managing;
mod matching;
mod removed;
mod requests;
mod rotation;
mod run;
mod send;
mod shared;
mod write_only;

pub use comparison::Comparison;
pub use connection::Connection;
pub use external::{Created, External};
pub use layer::Managed;
pub use managing::Managing;
pub use write_only::WriteOnly;

pub use crate::lifecycle::outside::{Finds, Seen};
