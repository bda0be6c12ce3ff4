//! The queries as read-only JSON, and the page.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Json, Router,
    extract::{Path, Query as Params, RawQuery, Request, State, rejection::QueryRejection},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use base64::Engine;
use http::{HeaderValue, StatusCode, header, uri::Authority};
use serde::Serialize;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

use super::page;
use crate::{
    query::{Criteria, Query},
    store::StoreError,
};

/// How many queries run at once, each on a blocking thread. They are few, so that reconciling keeps its share.
const AT_ONCE: usize = 2;
/// How many requests may run or wait. Any more are refused.
const MAX_ADMITTED: usize = 64;

const SECURITY_HEADERS: [(header::HeaderName, &str); 3] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

/// Gives the query that answers a request now, or says why there is none.
pub(crate) type Source = Box<dyn Fn() -> Result<Query, &'static str> + Send + Sync>;

struct Server {
    source: Source,
    token: Option<String>,
    /// A permit for each query that runs.
    running: Arc<Semaphore>,
    /// A permit for each request that runs or waits.
    admitted: Semaphore,
}

/// An error reply: its status, and the reason in words.
struct Refusal(StatusCode, String);

/// A request's parameters. The handler gets the rejection, so that it is answered as a [`Refusal`].
type Parameters = Result<Params<Criteria>, QueryRejection>;

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, why) = self;
        let mut response = (status, Json(serde_json::json!({"error": why}))).into_response();
        // This makes a browser ask for the token, as a password.
        if status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"kube-rearm\""));
        }
        response
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self(StatusCode::BAD_REQUEST, crate::text::cut(&rejection.body_text(), 300))
    }
}

impl Query {
    /// The page at `/` and the JSON under `/api/v1/`, to serve or to nest in another router.
    ///
    /// With no token it answers only requests whose `Host` is loopback, which stops a web page
    /// from reaching it through DNS rebinding. With one, every request must carry it, as a bearer
    /// token or as the password.
    pub fn router(self, token: Option<String>) -> Router {
        router(Box::new(move || Ok(self.clone())), token)
    }
}

pub(crate) fn router(source: Source, token: Option<String>) -> Router {
    let token = token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    let server = Arc::new(Server {
        source,
        token,
        running: Arc::new(Semaphore::new(AT_ONCE)),
        admitted: Semaphore::new(MAX_ADMITTED),
    });
    Router::new()
        .route("/", get(home))
        .route("/api/v1/resources", get(|server, params| infallible(server, params, Query::resources)))
        .route("/api/v1/causes", get(|server, params| infallible(server, params, Query::causes)))
        .route("/api/v1/overview", get(|server, params| infallible(server, params, Query::overview)))
        .route("/api/v1/outages", get(|server, params| from_logs(server, params, Query::outages)))
        .route("/api/v1/actions", get(|server, params| from_logs(server, params, Query::actions)))
        .route("/api/v1/orphans", get(|server, params| from_logs(server, params, Query::orphans)))
        .route(
            "/api/v1/history/{uid}",
            get(|server, uid, params| by_uid(server, uid, params, Query::history)),
        )
        .route("/api/v1/errors/{uid}", get(|server, uid, params| by_uid(server, uid, params, Query::errors)))
        .route_layer(middleware::from_fn_with_state(server.clone(), guard))
        .with_state(server)
}

/// Admits a request that has the token. With no token set, it admits one whose `Host` is loopback.
async fn guard(State(server): State<Arc<Server>>, request: Request, next: Next) -> Result<Response, Refusal> {
    let headers = request.headers();
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    if let Some(token) = &server.token {
        let given = text(header::AUTHORIZATION).and_then(credential).unwrap_or_default();
        // In constant time, so that timing does not give the token away.
        if !bool::from(given.ct_eq(token.as_bytes())) {
            return Err(Refusal(StatusCode::UNAUTHORIZED, "this server needs its token".into()));
        }
    } else {
        // HTTP/2 has the host in the URI.
        let host = text(header::HOST)
            .and_then(|host| host.parse().ok())
            .or_else(|| request.uri().authority().cloned());
        if !host.as_ref().is_some_and(is_loopback) {
            return Err(Refusal(
                StatusCode::FORBIDDEN,
                "without a token, only a loopback Host is served".into(),
            ));
        }
    }
    let mut response = next.run(request).await;
    response
        .headers_mut()
        .extend(SECURITY_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    // As the API server does, it tells a program in this header what the page tells a person in its banner.
    if let Some(why) = (server.source)().ok().and_then(|query| query.sources.out_of_date)
        && let Ok(warning) =
            HeaderValue::from_str(&format!("299 - {:?}", format!("this is what was last known: {why}")))
    {
        response.headers_mut().insert(header::WARNING, warning);
    }
    Ok(response)
}

/// The bearer token in an `Authorization` header, or else the password of its `USER:PASSWORD`.
fn credential(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, value) = authorization.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(value.trim().into());
    }
    let pair = base64::engine::general_purpose::STANDARD.decode(value.trim()).ok()?;
    pair.splitn(2, |byte| *byte == b':').nth(1).map(Into::into)
}

fn is_loopback(host: &Authority) -> bool {
    let name = host.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

impl Server {
    /// Runs `question` when its turn comes. An answer of `None` is refused as not found.
    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Query) -> Result<Option<T>, StoreError> + Send + 'static,
    ) -> Result<T, Refusal> {
        let unavailable = |why: &dyn ToString| Refusal(StatusCode::SERVICE_UNAVAILABLE, why.to_string());
        let Ok(_admission) = self.admitted.try_acquire() else {
            return Err(Refusal(StatusCode::TOO_MANY_REQUESTS, "too many queries at once".into()));
        };
        let permit = self.running.clone().acquire_owned().await.map_err(|error| unavailable(&error))?;
        let query = (self.source)().map_err(|why| unavailable(&why))?;
        let task = tokio::task::spawn_blocking(move || {
            // The thread keeps the permit, because it runs on even if the client disconnects.
            let _permit = permit;
            question(&query)
        });
        let answer = task.await.map_err(|error| unavailable(&error))?;
        let found = answer.map_err(|error| unavailable(&error))?;
        found.ok_or_else(|| {
            Refusal(
                StatusCode::NOT_FOUND,
                "this history has no resource with that UID, or no such outage".into(),
            )
        })
    }
}

/// Answers a query that cannot fail.
async fn infallible<T: Serialize + Send + 'static>(
    State(server): State<Arc<Server>>,
    parameters: Parameters,
    question: fn(&Query, &Criteria) -> T,
) -> Result<Json<T>, Refusal> {
    let Params(criteria) = parameters?;
    server.ask(move |query| Ok(Some(Json(question(query, &criteria))))).await
}

/// Answers a query that may read logs, and so can fail.
async fn from_logs<T: Serialize + Send + 'static>(
    State(server): State<Arc<Server>>,
    parameters: Parameters,
    question: fn(&Query, &Criteria) -> Result<T, StoreError>,
) -> Result<Json<T>, Refusal> {
    let Params(criteria) = parameters?;
    server.ask(move |query| question(query, &criteria).map(Some)).await.map(Json)
}

/// Answers a query about the resource whose UID is in the path.
async fn by_uid<T: Serialize + Send + 'static>(
    State(server): State<Arc<Server>>,
    Path(uid): Path<String>,
    parameters: Parameters,
    question: fn(&Query, &str, &Criteria) -> Result<Option<T>, StoreError>,
) -> Result<Json<T>, Refusal> {
    let Params(criteria) = parameters?;
    server.ask(move |query| question(query, &uid, &criteria)).await.map(Json)
}

/// Serves the page and its script. A refusal here is a page too, and not JSON.
async fn home(State(server): State<Arc<Server>>, RawQuery(parameters): RawQuery) -> Response {
    let parameters = parameters.unwrap_or_default();
    if page::asks_for_script(&parameters) {
        return ([(header::CONTENT_TYPE, "text/javascript")], page::SCRIPT).into_response();
    }
    // A time such as `8h` is counted from the query's own.
    let render = move |query: &Query| match page::Asked::read(&parameters, query.sources.now()) {
        Ok(asked) => Ok(page::render(query, &asked)?.map(Ok)),
        Err(why) => Ok(Some(Err(Refusal(StatusCode::BAD_REQUEST, why)))),
    };
    let page = server.ask(render).await.flatten();
    match page {
        Ok(page) => Html(page.into_string()).into_response(),
        Err(Refusal(status, why)) => (status, Html(page::refusal(&why).into_string())).into_response(),
    }
}
