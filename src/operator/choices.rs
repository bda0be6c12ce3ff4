//! Settings whose default behaves otherwise than the same value would if someone had chosen it.

use std::net::SocketAddr;

/// Where history is served.
#[derive(Clone, Copy, Debug)]
pub(super) enum Listen {
    /// On loopback, if the port is free. For an address that is chosen, a port in use is an error.
    Default,
    At(SocketAddr),
    Off,
}

impl Listen {
    pub fn address(self) -> Option<SocketAddr> {
        if !cfg!(feature = "server") {
            return None;
        }
        match self {
            Self::Default => Some(([127, 0, 0, 1], 8470).into()),
            Self::At(address) => Some(address),
            Self::Off => None,
        }
    }
}

/// How the leader is elected.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Election {
    /// By a Lease named for the kinds and the shard, unless the host program has an election of its own.
    Default,
    Lease(String),
    Off,
}
