//! One page of a list from the API server, decoded as it arrives.

use std::{
    collections::BTreeMap,
    io::{self, BufReader},
};

use futures::io::{AllowStdIo, copy_buf};
use kube::{Client, Error, api::DynamicObject, core::ListMeta};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::found::Decoded;

#[derive(Deserialize)]
pub struct Page {
    pub metadata: ListMeta,
    pub items: Option<Vec<Listed>>,
}

/// An object in a list, with its checkpoint decoded.
#[derive(Deserialize)]
#[serde(from = "Item")]
pub struct Listed(pub Decoded);

/// The parts of a listed object that are used. Its spec and managed fields, which are most of it, are skipped.
#[derive(Deserialize)]
struct Item {
    metadata: Metadata,
    status: Option<Box<RawValue>>,
}

/// Decodes a status, less any field that is nested too deeply to decode. Such a field would otherwise
/// fail the list, and hide every object of its kind.
fn readable(status: &RawValue) -> Value {
    if let Ok(whole) = serde_json::from_str(status.get()) {
        return whole;
    }
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(status.get()).unwrap_or_default();
    fields
        .into_iter()
        .filter_map(|(name, raw)| Some((name, serde_json::from_str::<Value>(raw.get()).ok()?)))
        .collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    generation: Option<i64>,
    creation_timestamp: Option<jiff::Timestamp>,
    deletion_timestamp: Option<jiff::Timestamp>,
    annotations: Option<BTreeMap<String, String>>,
    finalizers: Option<Vec<String>>,
}

impl From<Item> for Listed {
    fn from(Item { metadata, status }: Item) -> Self {
        let metadata = kube::api::ObjectMeta {
            name: metadata.name,
            namespace: metadata.namespace,
            uid: metadata.uid,
            generation: metadata.generation,
            creation_timestamp: metadata.creation_timestamp.map(Into::into),
            deletion_timestamp: metadata.deletion_timestamp.map(Into::into),
            annotations: metadata.annotations,
            finalizers: metadata.finalizers,
            ..Default::default()
        };
        let status = status.as_deref().map(readable).unwrap_or_default();
        let object = DynamicObject { types: None, metadata, data: Value::from_iter([("status", status)]) };
        Self(Decoded::from(object))
    }
}

impl Page {
    /// Sends `request`, and pipes the body to a thread that decodes it. If this future is dropped the pipe
    /// closes, so no thread is left to wait for a silent server.
    pub async fn fetch(client: &Client, request: http::Request<Vec<u8>>) -> kube::Result<Self> {
        let body = client.request_stream(request).await?;
        let (reader, writer) = io::pipe().map_err(Error::ReadEvents)?;
        let decoding = tokio::task::spawn_blocking(|| serde_json::from_reader(BufReader::new(reader)));
        let copied = copy_buf(body, &mut AllowStdIo::new(writer)).await;
        let decoded: serde_json::Result<Self> =
            decoding.await.map_err(|error| Error::Service(error.into()))?;
        match (decoded, copied) {
            // A broken connection cuts the JSON short, and bad JSON breaks the pipe. The cause is reported.
            (Err(error), Err(cause)) if error.is_eof() => Err(Error::Service(cause.into())),
            (page, _) => page.map_err(Error::SerdeError),
        }
    }
}
