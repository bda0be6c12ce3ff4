//! Tests that need no server: the engine in virtual time, the store on a real disk, and the plugin.

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each test program uses a part")]
mod common;

mod accidents;
mod actions;
mod any_kind;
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
mod fleet_actions;
mod forged;
mod http;
mod in_use;
mod kit;
mod loops;
mod managed;
mod model;
mod neutron;
mod odd_objects;
mod operations;
mod options;
mod outages;
mod page;
mod plugin;
mod pruning;
mod query;
mod recovery;
mod redaction;
mod refusals;
mod releases;
mod replies;
mod resync;
mod scopes;
mod second_operator;
mod store_faults;
mod store_retention;
mod store_transfer;
mod waking;
mod wasted_work;
