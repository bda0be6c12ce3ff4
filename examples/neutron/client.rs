//! Calls to Neutron over HTTP. No error code is named here: the library reads the reply.

use std::time::Duration;

use kube_rearm::{Failure, async_trait};
use reqwest::{Client, Url, redirect::Policy};
use serde_json::{Value, json};

pub enum Call<'a> {
    /// Those with any of these values in this field.
    Find(&'a str, &'a [String]),
    /// A null field is left to Neutron.
    Create(Value),
    Update(&'a str, Value),
    Tag(&'a str, Vec<&'a str>),
    Delete(&'a str),
    /// The project that the token is for.
    Project,
}

/// A trait, so that tests can put a fake in its place.
#[async_trait]
pub trait Neutron: Send + Sync {
    async fn send(&self, kind: &str, token: Option<&str>, call: Call<'_>) -> Result<Value, Failure>;
}

pub struct Http {
    client: Client,
    base: Url,
}

impl Http {
    pub fn new(url: &str) -> anyhow::Result<Self> {
        let base = Url::parse(url.trim())?;
        anyhow::ensure!(matches!(base.scheme(), "http" | "https"), "it must start with http:// or https://");
        #[allow(deprecated, reason = "ring is what kube uses by default, and it builds without CMake")]
        rustls::crypto::ring::default_provider().install_default().ok();
        // A redirect would carry the token to another host.
        let client = Client::builder().timeout(Duration::from_secs(60)).redirect(Policy::none()).build()?;
        Ok(Self { client, base })
    }
}

#[async_trait]
impl Neutron for Http {
    async fn send(&self, kind: &str, token: Option<&str>, call: Call<'_>) -> Result<Value, Failure> {
        let (plural, is_project) = (format!("{kind}s"), matches!(call, Call::Project));
        let url = |segments: &[&str]| {
            let mut url = self.base.clone();
            if let Ok(mut path) = url.path_segments_mut() {
                path.pop_if_empty().push("v2.0").extend(segments);
            }
            url
        };
        let mut request = match call {
            Call::Find(field, values) => self
                .client
                .get(url(&[&plural]))
                .query(&Vec::from_iter(values.iter().map(|value| (field, value)))),
            Call::Create(mut fields) => {
                fields
                    .as_object_mut()
                    .into_iter()
                    .for_each(|fields| fields.retain(|_, value| !value.is_null()));
                self.client.post(url(&[&plural])).json(&json!({kind: fields}))
            }
            Call::Update(id, fields) => self.client.put(url(&[&plural, id])).json(&json!({kind: fields})),
            Call::Tag(id, tags) => self.client.put(url(&[&plural, id, "tags"])).json(&json!({"tags": tags})),
            Call::Delete(id) => self.client.delete(url(&[&plural, id])),
            Call::Project => self.client.get(url(&["quotas", "project"])),
        };
        if let Some(token) = token {
            request = request.header("X-Auth-Token", token);
        }
        let reply = request.send().await.map_err(reqwest::Error::without_url)?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let body = reply.bytes().await.map_err(reqwest::Error::without_url)?;
        // With no Keystone, or no quotas, a token is for no project.
        if is_project && matches!(status.as_u16(), 400 | 404) {
            return Ok(Value::Null);
        }
        if !status.is_success() {
            return Err(Failure::from_reply(status, &headers, &body));
        }
        if body.is_empty() {
            return Ok(Value::Null);
        }
        let reply: Value = serde_json::from_slice(&body)?;
        let inside = [kind, &plural, "tags", "project"].into_iter().find_map(|key| reply.get(key));
        let inside = inside.or(is_project.then_some(&Value::Null));
        Ok(inside.ok_or_else(|| format!("Neutron's reply holds no {kind}"))?.clone())
    }
}
