//! Settings whose default gives way where a choice would not.

use std::net::SocketAddr;

#[derive(Clone, Copy, Debug)]
pub(super) enum Listen {
    /// Loopback, if the port is free.
    Default,
    At(SocketAddr),
    Off,
}

impl Listen {
    pub fn address(self) -> Option<SocketAddr> {
        match self {
            Self::Default => Some(([127, 0, 0, 1], 8470).into()),
            Self::At(address) => Some(address),
            Self::Off => None,
        }
        .filter(|_| cfg!(feature = "server"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Election {
    /// On a Lease named for the kinds and the shard, if the cluster allows it.
    Default,
    Lease(String),
    Off,
}
