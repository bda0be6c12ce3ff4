//! Kubernetes operators that never leave a resource stuck.
//!
//! You write one function that makes a resource real. The library decides when it runs, remembers
//! what happened, and tells people why something is not Ready. Start with `Reconciler` and
//! `Operator`.
//!
//! # Promises
//!
//! 1. **Never stuck.** Every resource that is not Ready has a finite next attempt, unless it is
//!    paused or someone has asked for no timed re-arm.
//! 2. **The root cause stays.** A later error never overwrites the first real one while the trouble
//!    lasts, and one known to be cured is never shown as current.
//! 3. **No wasted call.** An attempt runs because it is due or because an input changed.
//! 4. **No lost wake-up.** A new version of anything that an attempt read leads to another attempt.
//! 5. **The log is the truth.** State is the fold of the stored events, and an event is on disk
//!    before anyone acts on it.
//! 6. **Losing the disk loses only history.** The object's status holds enough to carry on.
//! 7. **The cluster may go backwards.** A restore, a replace, a copy or a second installation never
//!    leaves a resource falsely Ready, ignored, or without its cleanup.
//! 8. **One object, one outside resource.** With the `managed` layer, nothing is made twice, nothing
//!    is left behind in silence, and nothing of anyone else's is touched.
//! 9. **Every action is on record.** Each create, update and delete is in the log before it is sent,
//!    with what triggered it, and afterwards with how it ended.
//! 10. **An accident takes no data.** Under default settings, an uninstall, a burst of deletions, a restore
//!     that can be detected or a wrong reply does not delete, replace or roll back a resource that holds data.
//!
//! # Features
//!
//! | Feature | Default | Gives |
//! |---|---|---|
//! | `operator` | yes | `Operator`, `Reconciler` and the status types |
//! | `program` | yes | `Program`, which is a whole `main` |
//! | `server` | yes | History, the page, metrics and probes over HTTP |
//! | `rustls-tls` | yes | kube's TLS through rustls and ring |
//! | `openssl-tls` | | kube's TLS through OpenSSL |
//! | `archive` | | History in a bucket or a folder, by `REARM_ARCHIVE` |
//! | `aws`, `azure`, `postgres`, `reqwest`, `sqlx`, `tonic` | | Their errors as failures, with class, code, request id and hint |
//! | `testing` | | The simulator and the proptest strategies |
//! | `cli` | | The `kubectl-rearm` program |
//!
//! With none, [`failure`], [`plan`], [`lifecycle`], [`store`] and [`query`] build without kube.

// For a maintainer: `engine` runs everything. `lifecycle` decides for one object, `lifecycle::outside` for its resource in
// a cloud, and `plan` whether an action may run. `store` keeps the events, and `query` reads them for `web` and `cli`.
// `operator` puts the engine on a real cluster, and `testing` on one in memory. Each folder's mod.rs says where to start.
// What is `#[doc(hidden)]` is no part of the API, and is public only for the plugin, the tests and the benchmarks.

#![warn(missing_docs)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod annotations;
#[cfg(feature = "archive")]
pub mod archive;
#[cfg(feature = "operator")]
mod author;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "operator")]
mod engine;
pub mod failure;
mod history;
#[cfg_attr(
    not(feature = "operator"),
    allow(dead_code, unused_imports, reason = "only the engine drives its machines")
)]
pub mod lifecycle;
#[cfg(feature = "operator")]
pub mod managed;
#[cfg(feature = "operator")]
mod operator;
#[cfg_attr(
    not(feature = "operator"),
    allow(dead_code, unused_imports, reason = "only the engine asks the gate")
)]
pub mod plan;
#[cfg(feature = "program")]
mod program;
pub mod query;
#[cfg(feature = "operator")]
mod status;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod text;
#[cfg(feature = "server")]
mod web;

pub use failure::{Class, Failure, Redactor, Rule};
pub use lifecycle::{Backoff, Cause, Period, Policy, State};
pub use plan::{Management, Verb};
#[cfg(feature = "program")]
pub use program::{Program, Settings};
#[cfg(feature = "operator")]
pub use {
    async_trait::async_trait,
    author::{
        ActionBuilder, Applied, Around, Attempt, ConditionStatus, Foreign, KindOptions, Operation, Progress,
        Reconciler, Reference, Selection, WatchFilter, Work, random_password,
    },
    operator::{Error, Handle, Operator},
    status::{Checkpoint, Link, Status, crd},
};
pub use {http, jiff};

/// Compiles the examples in the manual.
#[cfg(all(doctest, feature = "operator"))]
#[doc = concat!(include_str!("../docs/failures.md"), include_str!("../docs/waking.md"), include_str!("../docs/actions.md"))]
#[doc = concat!(include_str!("../docs/approvals.md"), include_str!("../docs/monitoring.md"))]
#[doc = concat!(include_str!("../docs/children.md"), include_str!("../docs/any-kind.md"))]
struct Manual;
