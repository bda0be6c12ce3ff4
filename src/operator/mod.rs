//! The engine on a real cluster.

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
