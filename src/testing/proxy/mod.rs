//! Faults at the HTTP level, between a real client and a server on loopback.
//!
//! `bind` accepts a request, and `answer` gives it to a handler: the author's own, or `forward`, which passes it on
//! as one call of the world's. A failure that comes back is turned into HTTP by `reply`. Start with `World::serve`.
//! `tcp` is for other protocols.

#![expect(clippy::expect_used, reason = "this runs in tests, where a server that cannot start should panic")]

mod reply;
mod tcp;

use std::{any::TypeId, collections::BTreeMap, fmt, io, net::SocketAddr, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use http::{Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::{Fault, World, ledger::Access, objects::Objects, world::CALLER};
use crate::{Failure, engine::Clock, text::cut};

const MAX_BODY: usize = 16 << 20;
/// How long the server behind a proxy may take to answer, in real time.
const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(60);

type Reply = Result<Response<Vec<u8>>, Failure>;
type Handler = Arc<dyn Fn(Request<Vec<u8>>) -> BoxFuture<'static, Reply> + Send + Sync>;

/// The address of each server, by its handler's type and what it passes calls on to. They outlive a
/// restart of the operator, and end with the world's runtime.
#[derive(Default)]
struct Servers(BTreeMap<(TypeId, String), SocketAddr>);

impl World {
    /// Starts a fake API on loopback, and gives its URL for a real client. The handler is built on
    /// [`Cloud`](super::Cloud) or [`call`](Self::call), where faults strike. A failure that it returns
    /// is sent as an error reply, or as a closed connection if it had no answer.
    ///
    /// Virtual time waits for the client. Attempts then run one at a time, so that each call is
    /// known to be one object's.
    ///
    /// # Panics
    ///
    /// If no port can be opened.
    pub fn serve<H, F>(&self, handler: H) -> String
    where
        H: Fn(Request<Vec<u8>>) -> F + Send + Sync + 'static,
        F: Future<Output = Reply> + Send + 'static,
    {
        self.listen_for_http(
            (TypeId::of::<H>(), String::new()),
            Arc::new(move |request| Box::pin(handler(request))),
        )
    }

    /// As [`serve`](Self::serve), but passes each request on to a real or mock server, such as
    /// `http://127.0.0.1:5000`. Each is one call, which faults can strike.
    ///
    /// # Panics
    ///
    /// If `server` is not `http://HOST:PORT`, or no port can be opened.
    pub fn proxy(&self, server: &str) -> String {
        let handler = forward(self, server).expect("a server to pass calls on to");
        self.listen_for_http((TypeId::of::<Proxy>(), server.into()), handler)
    }

    /// Gives the URL of the HTTP server with this key.
    fn listen_for_http(&self, key: (TypeId, String), handler: Handler) -> String {
        let address = self.listen(key, || {
            let (address, server) = bind(self, handler)?;
            self.runtime.spawn(server);
            Ok(address)
        });
        format!("http://{address}")
    }

    /// Gives the address of the server with this key, and starts it the first time. Each restart of the
    /// operator asks again.
    fn listen(&self, key: (TypeId, String), start: impl FnOnce() -> io::Result<SocketAddr>) -> SocketAddr {
        self.pace.enable(&self.runtime);
        self.cloud(|Servers(known)| *known.entry(key).or_insert_with(|| start().expect("a port on loopback")))
    }
}

/// Puts [faults](Fault) between a real client and a real or mock server, in real time and with no
/// simulator. It stops when it is dropped.
pub struct Proxy {
    url: String,
    world: World,
    _server: JoinSet<()>,
}

impl Proxy {
    /// Listens on loopback, and passes each request on to `server`, such as `http://127.0.0.1:5000`.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(server: &str) -> io::Result<Self> {
        let clock = Clock::starting_at(Timestamp::now());
        let objects = Arc::new(Mutex::new(Objects::new(0, clock.clone())));
        let world = World::new(clock, objects);
        let (address, server) = bind(&world, forward(&world, server)?)?;
        Ok(Self { url: format!("http://{address}"), world, _server: JoinSet::from_iter([server]) })
    }

    /// Where the client is to call.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Queues a fault.
    pub fn fault(&self, fault: Fault) {
        self.world.faults.lock().add(fault, self.world.now());
    }

    /// Each request so far with what came of it, such as `POST /v1/disks -> 201 Created`.
    pub fn calls(&self) -> Vec<String> {
        self.world
            .ledger
            .lock()
            .calls
            .iter()
            .map(|call| format!("{} -> {}", call.what, call.answer))
            .collect()
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("url", &self.url).finish_non_exhaustive()
    }
}

/// Opens a port on loopback.
fn open_port(world: &World) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    // A tokio listener registers with the runtime that is current.
    let _context = world.runtime.enter();
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Opens a port for HTTP. It gives the address, and the server for the caller to spawn.
fn bind(world: &World, handler: Handler) -> io::Result<(SocketAddr, impl Future<Output = ()> + use<>)> {
    let listener = open_port(world)?;
    let address = listener.local_addr()?;
    let world = world.clone();
    let server = async move {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            // Forgets the connections that have ended.
            while connections.try_join_next().is_some() {}
            let world = world.clone();
            let handler = handler.clone();
            let service =
                hyper::service::service_fn(move |request| answer(world.clone(), handler.clone(), request));
            // A client would send a request again if a connection that it had kept were closed.
            let mut http = hyper::server::conn::http1::Builder::new();
            connections.spawn(http.keep_alive(false).serve_connection(TokioIo::new(socket), service));
        }
    };
    Ok((address, server))
}

/// Answers one request. An error closes the connection, which is how a client gets no answer.
async fn answer(
    world: World,
    handler: Handler,
    request: Request<Incoming>,
) -> io::Result<Response<Full<Bytes>>> {
    let caller = world.caller();
    let (head, body) = request.into_parts();
    let reply = match Limited::new(body, MAX_BODY).collect().await {
        Ok(body) => CALLER.scope(caller, handler(Request::from_parts(head, body.to_bytes().into()))).await,
        Err(error) => {
            let words = format!("a body may have 16 MiB, and this could not be read: {error}");
            Err(Failure::from_reply(StatusCode::PAYLOAD_TOO_LARGE, &Default::default(), words))
        }
    };
    let reply = match reply {
        Ok(reply) => reply,
        Err(failure) => reply::of(&failure, world.now()).ok_or(io::ErrorKind::ConnectionReset)?,
    };
    Ok(reply.map(Full::from))
}

/// The `HOST:PORT` of a plain HTTP URL with no path.
fn address_of(server: &str) -> Option<String> {
    let uri: Uri = server.trim().parse().ok()?;
    if uri.scheme_str() != Some("http") || uri.path() != "/" {
        return None;
    }
    Some(format!("{}:{}", uri.host()?, uri.port_u16().unwrap_or(80)))
}

/// A request as a timeline shows it.
fn describe(request: &Request<Vec<u8>>) -> String {
    // AWS's JSON APIs send every action to one path, and name it in this header.
    let action = request.headers().get("x-amz-target").and_then(|action| action.to_str().ok());
    cut(format!("{} {} {}", request.method(), request.uri(), action.unwrap_or_default()).trim(), 120)
}

/// A handler that passes each request on to `server`, as one call that faults can strike.
fn forward(world: &World, server: &str) -> io::Result<Handler> {
    let Some(address) = address_of(server) else {
        return Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            format!("{server:?} is not http://HOST:PORT"),
        ));
    };
    let world = world.clone();
    Ok(Arc::new(move |request| {
        let world = world.clone();
        let address = address.clone();
        let what = describe(&request);
        // A POST need not be a write, since such APIs read with it too.
        let access = if request.method().is_safe() { Access::Read } else { Access::Unknown };
        Box::pin(async move {
            let send = async {
                let sent = world.pace.in_real_time(UPSTREAM_TIMEOUT, send(&address, request)).await;
                let sent = sent.unwrap_or_else(|| Err(anyhow::anyhow!("it timed out")));
                sent.map_err(|error| Failure::unanswered(format!("{address} gave no answer: {error}")))
            };
            world.exchange(access, what, send, |reply| reply.status().to_string()).await
        })
    }))
}

/// Sends a request on. It keeps the client's own `Host`, which a signature may cover and links in the
/// reply should have.
async fn send(address: &str, request: Request<Vec<u8>>) -> anyhow::Result<Response<Vec<u8>>> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(TcpStream::connect(address).await?)).await?;
    let _connection = JoinSet::from_iter([connection]);
    let (mut head, body) = sender.send_request(request.map(Full::<Bytes>::from)).await?.into_parts();
    let body = Limited::new(body, MAX_BODY).collect().await.map_err(anyhow::Error::from_boxed)?;
    // The body has been collected, so it is in no chunks.
    head.headers.remove(header::TRANSFER_ENCODING);
    Ok(Response::from_parts(head, body.to_bytes().into()))
}
