//! Tests that need no server: the engine in virtual time, the store on a real disk, and the plugin.

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each test program uses a part")]
mod common;

// The managed layer builds from outside the crate, so it uses the public API alone.
#[path = "../../src/managed/mod.rs"]
#[allow(
    dead_code,
    unused_imports,
    clippy::enum_variant_names,
    clippy::module_inception,
    reason = "it is only compiled"
)]
mod layer;
use kube_rearm::{
    Attempt, Class, Failure, KindOptions, Operation, Progress, Reconciler, State, annotations, lifecycle,
};

mod archive;
mod attempts;
mod backwards;
mod children;
mod cloud;
mod credentials;
mod deletion;
mod fingerprints;
mod five_stories;
mod fleet;
mod forged;
mod http;
mod in_use;
mod kit;
mod loops;
mod managed;
mod model;
mod neutron;
mod operations;
mod options;
mod outages;
mod page;
mod plugin;
mod query;
mod recovery;
mod redaction;
mod refusals;
mod replies;
mod resync;
mod scopes;
mod second_operator;
mod store_faults;
mod store_retention;
mod store_transfer;
mod waking;
