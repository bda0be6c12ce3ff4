//! One page of a list, decoded as it arrives.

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

#[derive(Deserialize)]
#[serde(from = "Item")]
pub struct Listed(pub Decoded);

/// Of a listed object, only what is used. Its spec and managed fields are most of it.
#[derive(Deserialize)]
struct Item {
    metadata: Metadata,
    status: Option<Box<RawValue>>,
}

/// A field that is nested too deeply to read is left out. It would otherwise hide every object of its kind.
fn readable(status: &RawValue) -> Value {
    serde_json::from_str(status.get()).unwrap_or_else(|_| {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(status.get()).unwrap_or_default();
        fields
            .into_iter()
            .filter_map(|(name, raw)| Some((name, serde_json::from_str::<Value>(raw.get()).ok()?)))
            .collect()
    })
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
        Self(DynamicObject { types: None, metadata, data: Value::from_iter([("status", status)]) }.into())
    }
}

impl Page {
    /// If it is dropped the pipe closes, so no thread is left to wait for a silent server.
    pub async fn fetch(client: &Client, request: http::Request<Vec<u8>>) -> kube::Result<Self> {
        let body = client.request_stream(request).await?;
        let (reader, writer) = io::pipe().map_err(Error::ReadEvents)?;
        let decoding = tokio::task::spawn_blocking(|| serde_json::from_reader(BufReader::new(reader)));
        let copied = copy_buf(body, &mut AllowStdIo::new(writer)).await;
        match (decoding.await.map_err(|error| Error::Service(error.into()))?, copied) {
            (Err(error), Err(cause)) if serde_json::Error::is_eof(&error) => {
                Err(Error::Service(cause.into()))
            }
            (page, _) => page.map_err(Error::SerdeError),
        }
    }
}
