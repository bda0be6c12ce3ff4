//! Calls to Neutron over HTTP. No error code is named here: the library reads the reply.

use std::time::Duration;

use anyhow::Context;
use kube_rearm::{Class, Failure, async_trait};
use reqwest::{Client, Url, redirect::Policy};
use serde_json::{Value, json};

use super::keystone::{Application, Keystone};

/// How long a call may take. One that gets no answer can still land for that long.
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub enum Login {
    Token(String),
    Application(Application),
}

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
    async fn send(&self, kind: &str, login: Option<&Login>, call: Call<'_>) -> Result<Value, Failure>;
}

pub struct Http {
    client: Client,
    base: Url,
    keystone: Option<Keystone>,
}

fn parse(url: &str) -> anyhow::Result<Url> {
    let url = Url::parse(url.trim())?;
    anyhow::ensure!(matches!(url.scheme(), "http" | "https"), "it must start with http:// or https://");
    Ok(url)
}

impl Http {
    pub fn new(neutron: &str, keystone: Option<&str>) -> anyhow::Result<Self> {
        let base = parse(neutron).context("NEUTRON_URL")?;
        let keystone = keystone.map(parse).transpose().context("OS_AUTH_URL")?;
        #[allow(deprecated, reason = "ring is what kube uses by default, and it builds without CMake")]
        rustls::crypto::ring::default_provider().install_default().ok();
        // A redirect would carry the token to another host.
        let mut client = Client::builder().timeout(TIMEOUT).redirect(Policy::none());
        if keystone.iter().chain([&base]).all(|url| url.scheme() == "http") {
            client = client.tls_certs_only([]);
        }
        let client = client
            .build()
            .context("an https:// URL needs a CA bundle, in /etc/ssl/certs or SSL_CERT_FILE")?;
        Ok(Self { client, base, keystone: keystone.map(Keystone::new) })
    }

    async fn token(&self, login: Option<&Login>) -> Result<Option<String>, Failure> {
        match (login, &self.keystone) {
            (None, _) => Ok(None),
            (Some(Login::Token(token)), _) => Ok(Some(token.clone())),
            (Some(Login::Application(own)), Some(keystone)) => {
                keystone.token(&self.client, own).await.map(Some).map_err(Failure::without_effect)
            }
            (Some(_), None) => {
                Err(Failure::new(Class::Auth, "an application credential needs the operator's OS_AUTH_URL"))
            }
        }
    }
}

#[async_trait]
impl Neutron for Http {
    async fn send(&self, kind: &str, login: Option<&Login>, call: Call<'_>) -> Result<Value, Failure> {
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
        let token = self.token(login).await?;
        if let Some(token) = &token {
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
            if let (Some(Login::Application(own)), Some(keystone), 401) =
                (login, &self.keystone, status.as_u16())
            {
                keystone.forget(own);
            }
            // The library hides what it has read from a Secret, and has not seen this.
            let issued = token.filter(|_| matches!(login, Some(Login::Application(_))));
            let body = issued.iter().fold(String::from_utf8_lossy(&body).into_owned(), |body, token| {
                body.replace(token, "[redacted]")
            });
            return Err(Failure::from_reply(status, &headers, body));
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
