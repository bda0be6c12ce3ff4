//! What an operator's author sees: the `Reconciler` to implement, the `Attempt` that it is given, and the
//! options of a kind.
//!
//! Start with `reconciler`, then read `driver` and `attempt`. One attempt passes through the folder so:
//!
//! 1. The engine makes an `Attempt`, and gives it to the `Driver` of the object's `Kind`.
//! 2. `driver` decodes the object, adds the finalizer, and calls the author's `reconcile` or `cleanup`.
//! 3. That code calls the methods of `Attempt`, which are in a file for each job:
//!    - `reading` and `secrets` read other objects, which a `reference` names;
//!    - `child` applies Kubernetes objects, `others_fields` parts of them, and `own_secrets` generated values;
//!    - `removal` takes those away again, by the `inventory` that they have left;
//!    - `action` wraps the author's own calls;
//!    - `memory` keeps values for later attempts, and `operation` polls long-running operations.
//! 4. Each action asks the gate through `gating`, which also turns the actions that wait into a plan. One that a
//!    release has triggered first asks for a slot, in `staging`.
//! 5. What the attempt has set or learnt meanwhile is in `gathered`, where the engine collects it.
//!
//! An attempt does no I/O of its own. It asks its `Host`, a trait that the engine and the test kit's `Trial`
//! implement.
//!
//! A *plain* reconciler is one that an author has written by hand, and not one that `managed` has made.

mod action;
mod around;
mod attempt;
mod body;
mod child;
mod child_changes;
mod driver;
mod earlier;
mod fields;
mod filter;
mod foreign;
mod gathered;
mod gating;
mod host;
mod identity;
mod inventory;
mod kind;
mod kind_options;
mod made;
mod memory;
mod metadata;
mod object;
mod operation;
mod options;
mod others_fields;
mod own_secrets;
mod owner;
mod packed;
mod progress;
mod reading;
mod reconciler;
mod reference;
mod removal;
mod secrets;
mod staging;
mod upkeep;

pub use action::ActionBuilder;
pub(crate) use action::Started;
pub use around::{Around, Work};
pub use attempt::{Attempt, ConditionStatus};
pub use child::Applied;
pub(crate) use earlier::Earlier;
#[cfg(feature = "testing")]
pub(crate) use fields::is_secret_name;
pub use filter::WatchFilter;
pub use foreign::Foreign;
pub(crate) use gathered::Gathered;
pub(crate) use host::{Applier, Found, Host, Need, News, OnConflict, Slot, wait};
pub(crate) use identity::short_identity;
pub(crate) use kind::Kind;
pub use kind_options::KindOptions;
pub(crate) use object::{Name, decode, target_of};
pub use operation::Operation;
pub(crate) use operation::{OperationState, Polled, as_read_from_status, running_progress};
pub(crate) use options::{Access, Options, Users};
pub use own_secrets::random_password;
pub(crate) use own_secrets::{secret_lost, text_in};
pub(crate) use packed::{Packed, RawFields};
pub use progress::Progress;
pub use reconciler::Reconciler;
pub use reference::{Reference, Selection};
#[cfg(feature = "testing")]
pub(crate) use secrets::is_plain_key;
pub(crate) use upkeep::{Deletion, Upkeep};
