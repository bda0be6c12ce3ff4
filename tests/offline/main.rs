//! Tests that need no server: the engine in virtual time, the store on a real disk, and the plugin.

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each test program uses a part")]
mod common;

mod attempts;
mod backwards;
mod cloud;
mod deletion;
mod fingerprints;
mod five_stories;
mod fleet;
mod forged;
mod http;
mod kit;
mod model;
mod neutron;
mod operations;
mod options;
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
