//! One object, one outside resource. You write the cloud's verbs as an [`External`], and
//! [`Managed`] decides when each is safe.
//!
#![doc = include_str!("../../docs/managed.md")]

mod comparison;
mod creation;
mod custody;
mod external;
mod layer;
mod managing;
mod record;
mod removal;
mod run;
mod seen;
mod upkeep;
mod wishes;

pub use comparison::Comparison;
pub use external::{Created, External, Finds};
pub use layer::Managed;
pub use managing::Managing;
#[cfg(feature = "testing")]
pub(crate) use record::RECORD;
pub use record::inherited_id;
pub use seen::Seen;
