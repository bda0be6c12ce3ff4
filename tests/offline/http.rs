//! The routes.

use kube_rearm::query::Query;

use crate::{
    cloud::*,
    plugin::{HOSTILE, rearm},
};

pub struct Server {
    pub url: String,
    runtime: tokio::runtime::Runtime,
}

impl Server {
    /// Under a prefix, as a host would mount it.
    pub fn new(query: Query, token: Option<&str>) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/rearm", listener.local_addr().unwrap());
        let router = axum::Router::new().nest("/rearm", query.router(token.map(Into::into)));
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { url, runtime }
    }

    fn send(&self, method: http::Method, path: &str, header: (&str, &str)) -> (u16, String) {
        self.runtime.block_on(async {
            let client = crate::common::http_client();
            let reply = client
                .request(method, format!("{}{path}", self.url))
                .header(header.0, header.1)
                .send()
                .await
                .unwrap();
            (reply.status().as_u16(), reply.text().await.unwrap())
        })
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        self.send(http::Method::GET, path, ("accept", "*/*"))
    }
}

pub fn failing() -> (Simulator, String) {
    let mut sim = simulate(|operator| operator);
    sim.fail("a", Failure::invalid(HOSTILE).with_code(HOSTILE));
    let a = sim.add(thing("a"));
    let uid = sim.get(&a).unwrap().metadata.uid.unwrap();
    (sim, uid)
}

#[test]
fn the_routes_give_the_queries_as_json_and_name_a_bad_parameter() {
    let (sim, uid) = failing();
    let server = Server::new(sim.query(), None);
    let json = |path: &str| serde_json::from_str::<Value>(&server.get(&format!("/api/v1/{path}")).1).unwrap();
    assert_eq!(json("resources?state=+terminalfailed&class=&kind=Things")["items"][0]["uid"], uid);
    assert_eq!(json("causes")["items"][0]["failing"], 1);
    // The second record is the seed of its identity, which history leaves out.
    assert_eq!(json(&format!("history/{uid}?limit=2"))["next"], "3");
    assert_eq!(json(&format!("errors/{uid}"))["episodes"][0]["rootCause"]["class"], "Invalid");
    assert_has!(json("resources?state=broken")["error"], "is not a state");
    assert_has!(json("resources?colour=red")["error"], "unknown field");
    assert_eq!(server.get("/api/v1/history/unknown").0, 404);
    assert_eq!(server.send(http::Method::POST, "/api/v1/resources", ("accept", "*/*")).0, 405);
}

#[test]
fn a_foreign_host_is_refused_unless_it_has_the_token() {
    let (sim, _) = failing();
    let (open, guarded) = (Server::new(sim.query(), None), Server::new(sim.query(), Some("sesame")));
    let status = |server: &Server, header| {
        ["", "/api/v1/causes"].map(|path| server.send(http::Method::GET, path, header).0)
    };
    for (host, wanted) in
        [("LOCALHOST:1", 200), ("[::1]", 200), ("rebound.example", 403), ("127.0.0.1.example", 403)]
    {
        assert_eq!(status(&open, ("host", host)), [wanted; 2], "{host}");
    }
    for (given, wanted) in
        [("Bearer sesame", 200), ("Basic OnNlc2FtZQ==", 200), ("Bearer sesam", 401), ("", 401)]
    {
        assert_eq!(status(&guarded, ("authorization", given)), [wanted; 2], "{given}");
    }
    let errors = |more: &str| rearm(&format!("errors thing/a --server {}{more}", guarded.url), "");
    assert_has!(errors("").refused(4), "needs its token");
    assert_has!(errors(" --history-token sesame").ok(), "Root cause");
}
