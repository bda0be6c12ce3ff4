//! The engine on a real cluster.

mod api;
#[cfg(feature = "archive")]
mod archiving;
mod builder;
mod choices;
mod contact;
mod crd_check;
mod discovery;
mod error;
mod gauges;
mod handle;
mod lease;
mod live;
mod rbac;
mod run;
#[cfg(feature = "server")]
mod serve;
mod settings;
mod timeout;
mod uninstall;
mod watching;

pub use builder::Operator;
pub use error::Error;
pub use handle::Handle;
#[cfg(feature = "testing")]
pub(crate) use handle::Lent;
