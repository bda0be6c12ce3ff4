//! Serves one port, so that connections which say nothing cannot use up the process's open files.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::Router;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

/// For each port. Both together stay far below the usual limit of 1,024 open files.
const MAX_CONNECTIONS: usize = 64;
/// How long a connection has for the head of its next request.
const IDLE: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(10);

/// The least is closed first: an idle one before a busy one, and then the one that has been so for longest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Activity {
    is_busy: bool,
    since: Instant,
}

/// Dropping it closes it.
struct Connection {
    task: AbortOnDropHandle<()>,
    activity: Arc<Mutex<Activity>>,
}

impl Activity {
    fn now(is_busy: bool) -> Self {
        Self { is_busy, since: Instant::now() }
    }
}

impl Connection {
    fn serve(stream: TcpStream, router: Router) -> Self {
        let activity = Arc::new(Mutex::new(Activity::now(false)));
        let (own, router) = (activity.clone(), TowerToHyperService::new(router));
        let service = service_fn(move |request| {
            let (activity, reply) = (own.clone(), router.call(request));
            *activity.lock() = Activity::now(true);
            async move {
                let reply = reply.await;
                *activity.lock() = Activity::now(false);
                reply
            }
        });
        let served = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .serve_connection(TokioIo::new(stream), service);
        // A client that leaves or times out is no news.
        Self { task: AbortOnDropHandle::new(tokio::spawn(async move { drop(served.await) })), activity }
    }
}

pub(super) async fn serve(listener: TcpListener, router: Router) -> Infallible {
    let mut open = Vec::<Connection>::new();
    loop {
        let accepted = listener.accept().await;
        open.retain(|connection| !connection.task.is_finished());
        // An error most likely means that the process has no file left.
        if (accepted.is_err() || open.len() >= MAX_CONNECTIONS)
            && let Some(least) = (0..open.len()).min_by_key(|index| *open[*index].activity.lock())
        {
            open.swap_remove(least);
        }
        match accepted {
            Ok((stream, _)) => open.push(Connection::serve(stream, router.clone())),
            Err(_) => sleep(ACCEPT_RETRY).await,
        }
        // So that it reads its request before a flood of others can push it out.
        tokio::task::yield_now().await;
    }
}
