//! What an author sees: the reconciler, the attempt, references and options.
//!
//! An attempt reaches whoever runs it through one trait, `Host`.

mod attempt;
mod filter;
mod host;
mod kind;
mod object;
mod operation;
mod progress;
mod reading;
mod reconciler;
mod reference;

pub use attempt::Attempt;
pub(crate) use attempt::Gathered;
pub use filter::WatchFilter;
pub(crate) use host::{Found, Host, Need, OperationLimits, wait};
pub(crate) use kind::Kind;
pub use kind::KindOptions;
pub(crate) use object::{Name, decode, name_of, target_of};
pub use operation::Operation;
pub use progress::Progress;
pub use reconciler::Reconciler;
pub use reference::{Reference, Selection};
