//! Serves the ports, so that connections which say nothing cannot use up the process's open files.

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

/// How many connections stay open, which is far below the usual limit of 1,024 open files.
const MAX_CONNECTIONS: usize = 128;
/// How long a new connection has for its request, before it can be closed to free a file.
const FIRST_REQUEST: Duration = Duration::from_millis(100);
/// How long a connection has for the head of its next request.
const IDLE: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(10);

/// What a connection is doing. The least is closed first: an idle one before a busy one, and then the one
/// that has been so for longest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Activity {
    is_busy: bool,
    since: Instant,
}

/// An open connection, which is closed when this is dropped.
struct Connection {
    task: AbortOnDropHandle<()>,
    activity: Arc<Mutex<Activity>>,
}

impl Activity {
    fn idle() -> Self {
        Self { is_busy: false, since: Instant::now() }
    }

    fn busy() -> Self {
        Self { is_busy: true, since: Instant::now() }
    }
}

impl Connection {
    fn serve(stream: TcpStream, router: Router) -> Self {
        let activity = Arc::new(Mutex::new(Activity::idle()));
        let for_service = activity.clone();
        let router = TowerToHyperService::new(router);
        let service = service_fn(move |request| {
            let activity = for_service.clone();
            let reply = router.call(request);
            *activity.lock() = Activity::busy();
            async move {
                let reply = reply.await;
                *activity.lock() = Activity::idle();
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

/// The open connections of both ports, so that a flood on one cannot take the other's last file.
#[derive(Clone, Default)]
pub(super) struct Connections(Arc<Mutex<Vec<Connection>>>);

impl Connections {
    pub async fn serve(self, listener: TcpListener, router: Router) -> Infallible {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    self.close_least_active(|open, _| open >= MAX_CONNECTIONS);
                    self.0.lock().push(Connection::serve(stream, router.clone()));
                }
                // Most likely the process has no file left. Linux says so even if nobody is waiting.
                Err(_) => {
                    self.close_least_active(|_, activity| activity.since.elapsed() >= FIRST_REQUEST);
                    sleep(ACCEPT_RETRY).await;
                }
            }
            // The new connection must get to read its request before a flood of others can push it out.
            tokio::task::yield_now().await;
        }
    }

    /// Closes the least active connection, if `should_close` says so of how many are open and of that one.
    fn close_least_active(&self, should_close: impl FnOnce(usize, Activity) -> bool) {
        let mut open = self.0.lock();
        open.retain(|connection| !connection.task.is_finished());
        let least = open.iter().map(|connection| *connection.activity.lock()).zip(0..).min();
        if let Some((activity, index)) = least
            && should_close(open.len(), activity)
        {
            open.swap_remove(index);
        }
    }
}
