//! Every request to the API server is sent from here.
//!
//! kube's own helpers have no time-out and drop the reply's headers. They also log a reply that does not
//! decode, which may be a page of Secrets.

use std::time::Duration;

use http_body_util::BodyExt;
use kube::{
    Client, Resource,
    api::{DynamicObject, GetParams},
    client::Body,
};
use serde::de::DeserializeOwned;

use super::objects::{self, parse};
use crate::{
    author::Packed,
    engine::api_resource,
    failure::Failure,
    lifecycle::{Period, Target},
};

/// How long the API server has to begin its reply.
pub(super) const TIMEOUT: Duration = Duration::from_secs(30);
/// How long a reply that has begun may pause.
const STALL: Duration = Duration::from_secs(30);

pub(super) type Request = http::Request<Vec<u8>>;

/// Builds requests for the target's kind, in its namespace if it has one.
pub(super) fn to(target: &Target) -> kube::api::Request {
    kube::api::Request::new(DynamicObject::url_path(&api_resource(target), target.namespace.as_deref()))
}

/// Fails as unanswered if `call` takes longer than `limit`.
async fn within<T>(limit: Duration, call: impl Future<Output = T>) -> Result<T, Failure> {
    let late =
        |_| Failure::unanswered(format!("the API server did not answer within {}", Period::every(limit)));
    tokio::time::timeout(limit, call).await.map_err(late)
}

/// Gives the body of a successful reply as soon as it begins.
pub(super) async fn open(client: &Client, request: Request, limit: Duration) -> Result<Body, Failure> {
    let sent = within(limit, client.send(request.map(Body::from))).await?;
    let (head, body) = sent?.into_parts();
    if head.status.is_success() {
        return Ok(body);
    }
    let mut failure = Failure::from_reply(head.status, &head.headers, read(body).await?);
    // A failure is classed by who gave it: the API server's 429 must not throttle a cloud's scope.
    failure.0.from_api_server = true;
    Err(failure)
}

/// Reads a body to its end. The limit is on each pause, since a large list can take long.
pub(super) async fn read(mut body: Body) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    while let Some(frame) = within(STALL, body.frame()).await? {
        if let Some(data) = frame?.data_ref() {
            bytes.extend_from_slice(data);
        }
    }
    Ok(bytes)
}

/// Gives the whole body of a successful reply.
pub(super) async fn send(client: &Client, request: Request) -> Result<Vec<u8>, Failure> {
    read(open(client, request, TIMEOUT).await?).await
}

/// Sends a request whose reply is one object.
pub(super) async fn object(client: &Client, request: Request) -> Result<DynamicObject, Failure> {
    Ok(packed(client, request).await?.whole())
}

/// The same, for a caller that needs no tree.
pub(super) async fn packed(client: &Client, request: Request) -> Result<Packed, Failure> {
    objects::read(&String::from_utf8_lossy(&send(client, request).await?))
}

/// The object that `target` names, or none if it does not exist.
pub(super) async fn get(client: &Client, target: &Target) -> Result<Option<DynamicObject>, Failure> {
    let name = target.name.as_deref().unwrap_or_default();
    match object(client, to(target).get(name, &GetParams::default())?).await {
        Err(failure) if failure.http_status() == Some(404) => Ok(None),
        found => found.map(Some),
    }
}

/// Gets a path whose reply is no object, such as discovery's.
pub(super) async fn get_path<T: DeserializeOwned>(client: &Client, path: &str) -> Result<T, Failure> {
    parse(&send(client, http::Request::get(path).body(Vec::new())?).await?)
}
