//! Faults between a real client and a server whose protocol is not HTTP, such as a database.
//!
//! Nothing here knows the protocol. Whatever the client sends at once is one call, and what the server sends next is
//! its reply.

use std::{any::TypeId, io, net::SocketAddr};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
};

use super::{UPSTREAM_TIMEOUT, open_port};
use crate::{
    Failure,
    testing::{World, ledger::Access},
};

const CHUNK: usize = 64 << 10;

impl World {
    /// Listens on loopback, passes each connection on to `server`, and gives the address for a real client. It is for
    /// protocols of requests and replies, such as a database's. Each request is one call, and a fault that strikes it
    /// breaks the connection, before or after the server has carried it out.
    ///
    /// # Panics
    ///
    /// If no port can be opened.
    pub fn proxy_tcp(&self, server: SocketAddr) -> SocketAddr {
        self.listen((TypeId::of::<SocketAddr>(), server.to_string()), || {
            let listener = open_port(self)?;
            let address = listener.local_addr()?;
            let world = self.clone();
            self.runtime.spawn(async move {
                let mut connections = JoinSet::new();
                while let Ok((client, _)) = listener.accept().await {
                    // Forgets the connections that have ended.
                    while connections.try_join_next().is_some() {}
                    connections.spawn(relay(world.clone(), client, server));
                }
            });
            Ok(address)
        })
    }
}

async fn read_some(from: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(CHUNK);
    from.read_buf(&mut bytes).await?;
    Ok(bytes)
}

/// Passes bytes both ways until either side has closed, or a fault strikes. Both connections close with it.
async fn relay(world: World, mut client: TcpStream, address: SocketAddr) -> anyhow::Result<()> {
    let mut server = TcpStream::connect(address).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    loop {
        let for_client = tokio::select! {
            // The rest of a long reply.
            more = read_some(&mut server) => Some(more?).filter(|more| !more.is_empty()),
            request = read_some(&mut client) => match request? {
                request if request.is_empty() => None,
                request => Some(call(&world, &request, &client, &mut server).await?),
            },
        };
        let Some(bytes) = for_client else { return Ok(()) };
        client.write_all(&bytes).await?;
    }
}

/// Sends a request on, and gives the start of its reply. That is empty if the client sends more first.
async fn call(
    world: &World,
    request: &[u8],
    client: &TcpStream,
    server: &mut TcpStream,
) -> anyhow::Result<Vec<u8>> {
    let exchange = async {
        server.write_all(request).await?;
        let mut next = [0];
        tokio::select! {
            biased;
            reply = read_some(server) => reply,
            // A client that has closed reads as nothing. The server is still given the time to finish.
            Ok(1) = client.peek(&mut next) => Ok(Vec::new()),
        }
    };
    let effect = async {
        let reply = world.pace.in_real_time(UPSTREAM_TIMEOUT, exchange).await;
        let reply = reply.unwrap_or(Err(io::ErrorKind::TimedOut.into()));
        reply.map_err(|error| Failure::unanswered(format!("the server gave no answer: {error}")))
    };
    // The bytes are not shown, since they may hold a password.
    let what = format!("send {} bytes", request.len());
    let reply = world.exchange(Access::Unknown, what, effect, |_| "ok".into()).await;
    reply.map_err(|fault| anyhow::anyhow!("{fault}"))
}
