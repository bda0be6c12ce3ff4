//! What an author sees: the reconciler, the attempt, references and options.
//!
//! Start with `reconciler`, which runs the author's code for one attempt, and then `attempt`. The `Attempt` that the
//! code is given has its methods in several files: `reading`, `child`, `memory`, `action` and `operation`. Each
//! action asks the gate through `gating`. What an attempt has set or read meanwhile is kept in `gathered`.
//!
//! An attempt reaches whoever runs it through one trait, in `host`. The engine implements it, and so does a `Trial`.

mod action;
mod around;
mod attempt;
mod child;
mod child_changes;
mod earlier;
mod fields;
mod filter;
mod gathered;
mod gating;
mod host;
mod identity;
mod kind;
mod made;
mod memory;
mod object;
mod operation;
mod options;
mod packed;
mod progress;
mod reading;
mod reconciler;
mod reference;

pub use action::ActionBuilder;
pub use around::{Around, Work};
pub use attempt::Attempt;
pub use child::Applied;
pub(crate) use earlier::Earlier;
pub use filter::WatchFilter;
pub(crate) use gathered::Gathered;
pub(crate) use host::{Found, Host, Need, News, wait};
pub(crate) use identity::{identity, short_identity};
pub(crate) use kind::Kind;
pub(crate) use object::{Name, decode, name_of, target_of};
pub use operation::Operation;
pub(crate) use operation::{Polled, Standing, as_read_from_status, running};
pub use options::KindOptions;
pub(crate) use options::{Options, Users};
pub(crate) use packed::Packed;
pub use progress::Progress;
pub use reconciler::Reconciler;
pub use reference::{Reference, Selection};
