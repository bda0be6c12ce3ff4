//! Runs the engine on a real cluster.
//!
//! An author sets an `Operator` up through `builder` and `settings`. Start with `run`, which opens the store,
//! has `crd_check` check the CRDs, and runs one engine for each term that `lease` wins.
//!
//! `api` is the engine's cluster. Its requests go out through `request`, and `objects` decodes the replies.
//! `watching` is one watch, which `restores` and `contact` tell when to list again. `discovery` and
//! `uninstall` ask about a kind itself.
//!
//! `handle` is what the author's program can ask of a running operator. It reads what the other parts have put
//! into `live`, and so do `gauges` and the two ports of `serve` and `connections`. `archiving` feeds the
//! archive, and `rbac` makes the roles that all of this needs.

mod api;
#[cfg(feature = "archive")]
mod archiving;
mod builder;
mod choices;
#[cfg(feature = "server")]
mod connections;
mod contact;
mod crd_check;
mod discovery;
mod error;
mod gauges;
mod handle;
mod lease;
mod live;
mod objects;
mod rbac;
mod request;
mod restores;
mod run;
#[cfg(feature = "server")]
mod serve;
mod settings;
mod uninstall;
mod watching;

pub use builder::Operator;
pub use error::Error;
pub use handle::Handle;
#[cfg(feature = "testing")]
pub(crate) use handle::Lent;
