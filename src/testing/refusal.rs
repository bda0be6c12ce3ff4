//! How the API server in memory says no.

use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::{failure::Failure, lifecycle::Target};

/// An error reply, with the fields of a Kubernetes `Status`.
pub(super) struct Refusal {
    /// The HTTP status.
    pub code: u16,
    pub reason: &'static str,
    message: String,
}

/// The failure that the library's own client makes of such a reply.
pub(super) fn api_server_failure(status: StatusCode, body: &str) -> Failure {
    let mut failure = Failure::from_reply(status, &HeaderMap::new(), body);
    failure.0.from_api_server = true;
    failure
}

impl Refusal {
    pub fn new(code: u16, reason: &'static str, message: impl ToString) -> Self {
        Self { code, reason, message: message.to_string() }
    }

    pub fn malformed(why: impl ToString) -> Self {
        Self::new(400, "BadRequest", why)
    }

    pub fn not_found(target: &Target) -> Self {
        let name = target.name.as_deref().unwrap_or_default();
        Self::new(404, "NotFound", format!("{} {name:?} not found", target.plural))
    }

    pub fn body(&self) -> Value {
        json!({
            "kind": "Status",
            "apiVersion": "v1",
            "status": "Failure",
            "code": self.code,
            "reason": self.reason,
            "message": self.message,
        })
    }

    pub fn failure(self) -> Failure {
        api_server_failure(StatusCode::from_u16(self.code).unwrap_or_default(), &self.body().to_string())
    }
}
