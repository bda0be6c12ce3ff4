//! Tests on a real API server and a real Neutron. `testbed/run test` starts both.

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each test program uses a part")]
mod common;

mod accidents;
mod archive;
mod azure;
mod backwards;
mod bed;
mod children;
mod conformance;
mod crds;
mod deploy;
mod election;
mod failover;
mod faults;
mod front;
mod guest;
mod habits;
mod keystone;
mod managed;
mod migration;
mod neutron;
mod outages;
mod plugin;
mod process;
mod programs;
mod proxy;
mod reading;
mod releases;
mod shipping;
mod status;
mod wrong_replies;
