//! The Secrets that an attempt reads: fetching their values, and hiding those in whatever it reports.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::api::DynamicObject;

use super::{Attempt, decode, fields::is_secret_name};
use crate::{failure::Failure, lifecycle::Target};

/// The keys under which a Secret has an address or a name, and no secret. Their values are often plain words, such
/// as `postgres`, and to hide those would garble every message.
const PLAIN_KEYS: [&str; 18] = [
    "user",
    "username",
    "host",
    "hostname",
    "server",
    "address",
    "endpoint",
    "port",
    "database",
    "dbname",
    "db",
    "sslmode",
    "region",
    "bucket",
    "project",
    "namespace",
    "type",
    "provider",
];

/// Whether a key is one of [`PLAIN_KEYS`], in any spelling: `DB_HOST`, `PGUSER` and `admin-username` are.
pub(crate) fn is_plain_key(key: &str) -> bool {
    let key = key.to_lowercase();
    let is_listed = |word: &str| PLAIN_KEYS.contains(&word);
    let Some((front, last_word)) = key.rsplit_once(['_', '-', '.']) else {
        return is_listed(&key) || key.strip_prefix("pg").is_some_and(is_listed);
    };
    // After a secret's name, as in `pass-user`, the last word only says whose that is.
    let front_may_be_secret =
        is_secret_name(front) || ["pass", "pwd", "key", "auth"].iter().any(|word| front.contains(word));
    ENDINGS.contains(&last_word) && !front_may_be_secret
}

/// The words that still mean a name or an address at the end of a longer key.
const ENDINGS: [&str; 7] = ["user", "username", "host", "hostname", "port", "database", "region"];

impl Attempt {
    /// A Secret with its values, which no watch has. From here on, the attempt hides those values.
    pub(super) async fn fetch_secret(&self, target: &Target) -> Result<Option<Arc<DynamicObject>>, Failure> {
        debug_assert!(target.is_secret());
        if let Some(known) = self.gathered.lock().fetched_secrets.get(target) {
            return Ok(Some(known.clone()));
        }
        let Some(secret) = self.fetch(target).await? else { return Ok(None) };
        self.redact_secret_values(&secret);
        self.gathered.lock().secrets_read.insert(target.clone());
        let secret = Arc::new(secret);
        // Each verb may read its credentials anew, and they must not change between two calls of one attempt.
        if self.host.options().protects_secrets {
            self.gathered.lock().fetched_secrets.insert(target.clone(), secret.clone());
        }
        Ok(Some(secret))
    }

    /// Hides each secret value of `secret`, both in base64 and decoded, since a message may quote either.
    pub(super) fn redact_secret_values(&self, secret: &DynamicObject) {
        let encoded = secret.data["data"].as_object().into_iter().flatten();
        for (_, base64) in encoded.filter(|(key, _)| !is_plain_key(key)) {
            self.redact(base64.as_str().unwrap_or_default());
        }
        if let Ok(Secret { data: Some(decoded), .. }) = decode::<Secret>(secret) {
            for (_, bytes) in decoded.iter().filter(|(key, _)| !is_plain_key(key)) {
                self.redact(String::from_utf8_lossy(&bytes.0));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::is_plain_key;

    #[test]
    fn only_a_key_that_names_an_address_or_a_user_is_plain() {
        for key in
            ["username", "host", "Port", "DB_HOST", "PGUSER", "admin-username", "sslmode", "POSTGRES_USER"]
        {
            assert!(is_plain_key(key), "{key}");
        }
        for key in [
            "password",
            "url",
            "key",
            "password-user",
            "pass-user",
            "pwd_user",
            "token.host",
            "ghost",
            "key.db",
            "auth-server",
        ] {
            assert!(!is_plain_key(key), "{key}");
        }
    }
}
