//! Signing in with an application credential.

use std::{collections::HashMap, time::Duration};

use kube_rearm::{Failure, jiff::Timestamp};
use parking_lot::Mutex;
use reqwest::{Client, Url};
use serde_json::{Value, json};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Application {
    pub id: String,
    pub secret: String,
}

pub struct Keystone {
    url: Url,
    /// Each with when it is to be renewed.
    tokens: Mutex<HashMap<Application, (String, Timestamp)>>,
}

impl Keystone {
    /// With or without `/v3`.
    pub fn new(mut url: Url) -> Self {
        url.set_path(&format!("{}/v3/auth/tokens", url.path().trim_end_matches('/').trim_end_matches("/v3")));
        Self { url, tokens: Mutex::default() }
    }

    pub async fn token(&self, client: &Client, application: &Application) -> Result<String, Failure> {
        let now = Timestamp::now();
        if let Some((token, _)) = self.tokens.lock().get(application).filter(|(_, renewal)| now < *renewal) {
            return Ok(token.clone());
        }
        let credential = json!({"id": application.id, "secret": application.secret});
        let identity = json!({"methods": ["application_credential"], "application_credential": credential});
        let request = client
            .post(self.url.clone())
            .query(&[("nocatalog", "")])
            .json(&json!({"auth": {"identity": identity}}));
        let reply = request.send().await.map_err(reqwest::Error::without_url)?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let body = reply.bytes().await.map_err(reqwest::Error::without_url)?;
        if !status.is_success() {
            let failure = Failure::from_reply(status, &headers, &body);
            // Keystone's word for a credential that was deleted.
            return Err(if status == 404 { failure.with_class(kube_rearm::Class::Auth) } else { failure });
        }
        let token =
            headers.get("x-subject-token").ok_or("Keystone's reply holds no token")?.to_str()?.to_owned();
        let expiry: Timestamp =
            serde_json::from_value(serde_json::from_slice::<Value>(&body)?["token"]["expires_at"].take())?;
        let lasts = Duration::try_from(expiry.duration_since(now)).unwrap_or_default();
        let mut tokens = self.tokens.lock();
        tokens.retain(|_, (_, renewal)| now < *renewal);
        tokens.insert(application.clone(), (token.clone(), now + lasts / 2));
        Ok(token)
    }

    /// A token can be revoked before it expires.
    pub fn forget(&self, application: &Application) {
        self.tokens.lock().remove(application);
    }
}
