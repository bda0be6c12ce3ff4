//! Ways to the API server that misbehave.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    task::{Poll, ready},
    time::Duration,
};

use axum::body::{Body, Bytes};
use futures::StreamExt;
use http::{HeaderMap, Method, Request, Response, Uri};
use kube::Client;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::bed::Bed;

pub struct Proxy {
    pub port: u16,
    pub cut: watch::Sender<bool>,
}

impl Bed {
    fn listener_and_server(&self) -> (TcpListener, u16) {
        let ports = std::fs::read_to_string(self.kubeconfig.with_file_name("ports")).unwrap();
        let server: u16 = ports.split(' ').next().unwrap().parse().unwrap();
        (self.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap(), server)
    }

    /// It can go silent, as in a network partition.
    pub fn proxy(&self) -> Proxy {
        let (listener, server) = self.listener_and_server();
        let (port, (cut, is_cut)) = (listener.local_addr().unwrap().port(), watch::channel(false));
        self.runtime.spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut is_cut = is_cut.clone();
                tokio::spawn(async move {
                    let carry = async {
                        tokio::io::copy_bidirectional(
                            &mut near,
                            &mut TcpStream::connect(("127.0.0.1", server)).await?,
                        )
                        .await
                    };
                    tokio::select! {
                        biased;
                        _ = is_cut.wait_for(|cut| *cut) => {}
                        _ = carry => return,
                    }
                    // Silent while it lasts, and then closed.
                    is_cut.wait_for(|cut| !*cut).await.ok();
                });
            }
        });
        Proxy { port, cut }
    }

    /// A balancer that forgets each connection which is idle for this long, and closes none. It gives its
    /// port, and counts those.
    pub fn forgetful_proxy(&self, idle: Duration) -> (u16, Arc<AtomicUsize>) {
        let (listener, server) = self.listener_and_server();
        let (port, forgotten) = (listener.local_addr().unwrap().port(), Arc::new(AtomicUsize::new(0)));
        let count = forgotten.clone();
        self.runtime.spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let count = count.clone();
                tokio::spawn(async move {
                    let mut far = TcpStream::connect(("127.0.0.1", server)).await?;
                    let (mut up, mut down) = ([0; 4096], [0; 4096]);
                    loop {
                        match tokio::select! {
                            size = near.read(&mut up) => (&up[..size?], &mut far),
                            size = far.read(&mut down) => (&down[..size?], &mut near),
                            () = tokio::time::sleep(idle) => break,
                        } {
                            ([], _) => return std::io::Result::Ok(()),
                            (bytes, to) => to.write_all(bytes).await?,
                        }
                    }
                    count.fetch_add(1, SeqCst);
                    std::future::pending().await
                });
            }
        });
        (port, forgotten)
    }

    /// A kubeconfig for a proxy that gives each request to `relay`, with a client of the API server.
    pub fn kubeconfig_behind<F: Future<Output = Response<Body>> + Send>(
        &self,
        name: &str,
        relay: impl FnOnce(Client, Request<Vec<u8>>) -> F + Clone + Send + Sync + 'static,
    ) -> PathBuf {
        let client = self.client.clone();
        let handle = async move |method: Method, uri: Uri, mut headers: HeaderMap, body: Bytes| {
            headers.remove("host");
            headers.remove("accept-encoding");
            let mut request = Request::new(body.to_vec());
            (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri, headers);
            relay(client, request).await
        };
        let server = self.serve(axum::Router::new().fallback(handle));
        let config = serde_json::json!({
            "current-context": "c", "clusters": [{"name": "c", "cluster": {"server": server}}],
            "users": [{"name": "c", "user": {}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c", "namespace": self.namespace}}],
        });
        let path = self.folder.path().join(name);
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// This proxy hides a restart of the API server. It answers `/version` itself and holds other requests
    /// meanwhile. A watch that has broken ends cleanly, or stays silent.
    pub fn kubeconfig_behind_a_patient_proxy(&self, is_silent: bool) -> PathBuf {
        self.kubeconfig_behind(&format!("patient-{is_silent}"), async move |client, request| {
            if request.uri().path() == "/version" {
                return Response::new(Body::from("{}"));
            }
            let reply = loop {
                match client.send(request.clone().map(Into::into)).await {
                    Ok(reply) if !matches!(reply.status().as_u16(), 429 | 500..) => break reply,
                    _ => tokio::time::sleep(Duration::from_millis(200)).await,
                }
            };
            let (status, mut chunks) = (reply.status(), Body::new(reply.into_body()).into_data_stream());
            let passed =
                futures::stream::poll_fn(move |context| match ready!(chunks.poll_next_unpin(context)) {
                    Some(Err(_)) if is_silent => Poll::Pending,
                    Some(Err(_)) => Poll::Ready(None),
                    chunk => Poll::Ready(chunk),
                });
            Response::builder().status(status).body(Body::from_stream(passed)).unwrap()
        })
    }
}

/// The API server's own reply to `request`.
pub async fn pass_on(client: &Client, request: Request<Vec<u8>>) -> Response<Body> {
    let reply = client.send(request.map(Into::into)).await.unwrap();
    Response::builder().status(reply.status()).body(Body::new(reply.into_body())).unwrap()
}
