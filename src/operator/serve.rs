//! The two listeners: history, and metrics with the probes.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use tokio::{net::TcpListener, task::JoinSet};

use super::{Error, Handle, Operator, choices::Listen, connections::Connections};

impl Handle {
    /// The page and the history routes, guarded as [`Query::router`](crate::query::Query::router)
    /// says by the operator's [token](crate::Operator::token) as it is set now.
    pub fn router(&self) -> Router {
        let handle = self.clone();
        let query = move || {
            let query = handle.query().ok_or("the store is not open yet")?;
            let cut_off = handle.live.lock().cut_off_reason();
            match cut_off {
                Some(why) => Ok(query.out_of_date(why)),
                None if handle.is_leading() => Ok(query),
                None => Err("this replica is not the leader"),
            }
        };
        crate::web::router(Box::new(query), self.live.lock().token.clone())
    }

    /// `/metrics`, `/healthz` and `/readyz`.
    pub fn metrics_router(&self) -> Router {
        let for_metrics = self.clone();
        let for_probe = self.clone();
        let metrics = async move || {
            ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], for_metrics.metrics_text())
        };
        let ready = async move || match for_probe.unready_reason() {
            None => (StatusCode::OK, "ok".to_owned()),
            Some(why) => (StatusCode::SERVICE_UNAVAILABLE, why),
        };
        Router::new()
            .route("/metrics", get(metrics))
            .route("/healthz", get(async || "ok"))
            .route("/readyz", get(ready))
    }
}

/// Opens a listener through `socket2`, since whether an IPv6 socket takes IPv4 too is otherwise up to the host.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket2::Socket::new(socket2::Domain::for_address(address), socket2::Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    TcpListener::from_std(socket.into())
}

/// Listens on `address`. Every interface means both families, or IPv4 alone on a host that has no IPv6.
fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    match listen(address) {
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            listen((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        listener => listener,
    }
}

/// Serves `router` in a new task, and gives its port. `setting` names the address in messages.
async fn serve(
    setting: &str,
    address: SocketAddr,
    router: Router,
    connections: Connections,
    tasks: &mut JoinSet<()>,
) -> Result<u16, Error> {
    let refuse = |error| Error::setting(setting, format!("cannot listen on {address}: {error}"));
    let listener = bind(address).map_err(refuse)?;
    let bound = listener.local_addr().map_err(refuse)?;
    tracing::info!("{setting}: listening on http://{bound}");
    tasks.spawn(async move { match connections.serve(listener, router).await {} });
    Ok(bound.port())
}

impl Operator {
    /// Starts both listeners. Gives the port of the history routes, if they are served.
    pub(super) async fn serve(&mut self, tasks: &mut JoinSet<()>) -> Result<Option<u16>, Error> {
        let connections = Connections::default();
        if let Some(address) = self.metrics_listen {
            serve("REARM_METRICS_LISTEN", address, self.handle.metrics_router(), connections.clone(), tasks)
                .await?;
        }
        let Some(address) = self.listen.address() else { return Ok(None) };
        match (serve("REARM_LISTEN", address, self.handle.router(), connections, tasks).await, self.listen) {
            // Nobody asked for this port, so another program on it is no reason to stop.
            (Err(error), Listen::Default) => {
                tracing::warn!("history is not served: {error}");
                Ok(None)
            }
            (served, _) => served.map(Some),
        }
    }
}
