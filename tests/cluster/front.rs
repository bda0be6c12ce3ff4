//! What stands before real Neutron: Keystone's part, and a network that misbehaves on request.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::body::Bytes;
use http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;

use crate::{bed::*, common::http_client};

const NO_NETWORKS: &str = r#"{"networks": []}"#;
const MESH_ERROR: &str =
    "upstream connect error or disconnect/reset before headers. reset reason: connection termination";

#[derive(Default)]
pub struct Tricks {
    /// Creates reach Neutron, and their replies are lost.
    pub loses_creates: bool,
    /// A create is answered at once with a mesh's 503, and goes on to Neutron.
    pub mesh_fails_creates: bool,
    /// How long a create is on its way. It arrives even if its caller has gone.
    pub create_takes: Duration,
    /// For how long every list is empty, from the next.
    pub empty_lists: Option<Duration>,
    /// How many reads after a create come back empty, or fail.
    pub lag: u32,
    pub fails_lagging_reads: bool,
    pub drops_mtu: bool,
    /// A call with no token is refused.
    pub needs_token: bool,
    pub creates: u32,
    pub creates_landed: u32,
    pub updates: u32,
    empty_until: Option<Instant>,
    stale_reads: u32,
}

impl Tricks {
    /// The answer, if the call is not to reach Neutron.
    fn intercept(
        &mut self,
        method: &Method,
        has_token: bool,
        body: &mut Bytes,
    ) -> Option<(StatusCode, String)> {
        if let Some(length) = self.empty_lists.take_if(|_| method == Method::GET) {
            self.empty_until = Some(Instant::now() + length);
        }
        match *method {
            Method::GET if self.empty_until.is_some_and(|end| Instant::now() < end) => {
                return Some((StatusCode::OK, NO_NETWORKS.into()));
            }
            _ if self.needs_token && !has_token => return Some((StatusCode::UNAUTHORIZED, "sign in".into())),
            Method::POST => (self.creates, self.stale_reads) = (self.creates + 1, self.lag),
            Method::PUT => {
                self.updates += 1;
                *body = if self.drops_mtu { r#"{"network": {}}"#.into() } else { body.clone() };
            }
            Method::GET if self.stale_reads > 0 => {
                self.stale_reads -= 1;
                return Some(match self.fails_lagging_reads {
                    true => (StatusCode::SERVICE_UNAVAILABLE, "the replica is down".into()),
                    false => (StatusCode::OK, NO_NETWORKS.into()),
                });
            }
            _ => {}
        }
        None
    }
}

impl Bed {
    /// Gives its URL. A token is the name of the project that it is for, perhaps after `token-`.
    pub fn front(&self, set: impl FnOnce(&mut Tricks)) -> (String, Arc<Mutex<Tricks>>) {
        let tricks = Arc::new(Mutex::new(Tricks::default()));
        set(&mut tricks.lock());
        let own = tricks.clone();
        let pass = async move |method: Method, uri: Uri, headers: HeaderMap, mut body: Bytes| {
            let token =
                headers.get("x-auth-token").map(|token| token.to_str().unwrap().trim_start_matches("token-"));
            if let Some(answer) = own.lock().intercept(&method, token.is_some(), &mut body) {
                return answer;
            }
            // With no Keystone, Neutron cannot say whom a token is for.
            if let Some(project) = token.filter(|_| uri.path().ends_with("/quotas/project")) {
                return (StatusCode::OK, format!(r#"{{"project": {{"project_id": {project:?}}}}}"#));
            }
            let mut request =
                http_client().request(method.clone(), format!("{}{uri}", setting("NEUTRON_URL")));
            if let Some(project) = token {
                request = request.header("x-project-id", project).header("x-roles", "member,reader");
            }
            let request = request.header("content-type", "application/json").body(body);
            let reply = if method == Method::POST {
                let (delay, tricks) = (own.lock().create_takes, own.clone());
                let forwarded = tokio::spawn(async move {
                    tokio::time::sleep(delay).await;
                    let reply = request.send().await.unwrap();
                    tricks.lock().creates_landed += 1;
                    reply
                });
                if own.lock().mesh_fails_creates {
                    return (StatusCode::SERVICE_UNAVAILABLE, MESH_ERROR.into());
                }
                let reply = forwarded.await.unwrap();
                if own.lock().loses_creates {
                    return (StatusCode::GATEWAY_TIMEOUT, String::new());
                }
                reply
            } else {
                request.send().await.unwrap()
            };
            (reply.status(), reply.text().await.unwrap())
        };
        (self.serve(axum::Router::new().fallback(pass)), tricks)
    }
}
