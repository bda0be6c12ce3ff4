//! The Secrets that an attempt reads: fetching their values, and hiding those in whatever it reports.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::api::DynamicObject;

use super::{Attempt, decode};
use crate::{failure::Failure, lifecycle::Target};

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

    /// Hides each value of `secret`, both in base64 and decoded, since a message may quote either.
    pub(super) fn redact_secret_values(&self, secret: &DynamicObject) {
        if let Some(encoded) = secret.data["data"].as_object() {
            for base64 in encoded.values().filter_map(|value| value.as_str()) {
                self.redact(base64);
            }
        }
        if let Ok(Secret { data: Some(decoded), .. }) = decode::<Secret>(secret) {
            for bytes in decoded.values() {
                self.redact(String::from_utf8_lossy(&bytes.0));
            }
        }
    }
}
