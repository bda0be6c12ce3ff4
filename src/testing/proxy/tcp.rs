//! Faults between a real client and a server whose protocol is not HTTP, such as a database.
//!
//! Nothing here knows the protocol. Whatever the client sends at once is one call, and what the server sends next is
//! its reply. Nothing tells where that ends, so the server may still be at work after a call. Virtual time must not run
//! away from it: it is slow while the attempt lasts, and stands still while a connection closes.

use std::{
    any::TypeId,
    io::{self, Read},
    net::{Shutdown, SocketAddr},
    pin::pin,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
};

use super::{MAX_BODY, UPSTREAM_TIMEOUT, open_port};
use crate::{
    Failure,
    testing::{World, ledger::Access},
};

const CHUNK: usize = 64 << 10;

impl World {
    /// Listens on loopback, passes each connection on to `server`, and gives the address for a real client. It is for
    /// protocols of requests and replies, such as a database's. Each request is one call, and a fault that strikes it
    /// breaks the connection, before or after the server has carried it out. So does a crash.
    ///
    /// While an attempt waits with a connection open, virtual time runs at up to ten times real time. So the server
    /// must answer within a tenth of the client's timeout. It must also close a connection once the client has.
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

/// A second handle on a connection to the server. Dropping it waits until the server has carried out all that it was
/// sent, or a request could take effect virtual hours later, or in the next schedule.
struct FinishOnDrop(std::net::TcpStream);

impl FinishOnDrop {
    fn finish(&self) -> io::Result<u64> {
        self.0.shutdown(Shutdown::Write)?;
        self.0.set_nonblocking(false)?;
        self.0.set_read_timeout(Some(UPSTREAM_TIMEOUT))?;
        io::copy(&mut (&self.0).take(MAX_BODY as u64), &mut io::sink())
    }
}

impl Drop for FinishOnDrop {
    fn drop(&mut self) {
        // It blocks the simulator's one thread on purpose. If it fails, the connection is gone already.
        self.finish().ok();
    }
}

/// What comes next on a pair of connections.
enum Next {
    Request(Vec<u8>),
    RestOfReply(Vec<u8>),
}

/// Passes bytes both ways until either side has closed, or a fault strikes. Both connections close with it.
async fn relay(world: World, mut client: TcpStream, address: SocketAddr) -> anyhow::Result<()> {
    // This blocks, so that no virtual time passes.
    let server = std::net::TcpStream::connect_timeout(&address, UPSTREAM_TIMEOUT)?;
    let _finish = FinishOnDrop(server.try_clone()?);
    server.set_nonblocking(true)?;
    let mut server = TcpStream::from_std(server)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    // A client's own tasks outlive a crash here, so they would keep the connection open.
    let mut cancelled = pin!(world.pace.next_cancellation());
    loop {
        let next = async {
            tokio::select! {
                biased;
                () = &mut cancelled => Err(io::ErrorKind::ConnectionAborted.into()),
                bytes = read_some(&mut server) => bytes.map(Next::RestOfReply),
                bytes = read_some(&mut client) => bytes.map(Next::Request),
            }
        };
        let for_client = match world.pace.in_slow_time(next).await? {
            Next::Request(bytes) | Next::RestOfReply(bytes) if bytes.is_empty() => return Ok(()),
            Next::Request(bytes) => call(&world, &bytes, &client, &mut server).await?,
            Next::RestOfReply(bytes) => bytes,
        };
        client.write_all(&for_client).await?;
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
