//! Google's operations: `google.longrunning.Operation`, and those of Compute, Cloud SQL and GKE.

use http::{HeaderMap, StatusCode};
use serde_json::Value;

use super::answer::{Operation, poll_interval};
use crate::failure::{Class, Failure};

impl Operation {
    /// Read Google's reply to a write or to a poll, where that reply is an operation. The handle is the
    /// operation's `selfLink`, which is a URL. Where it has none, the handle is its `name`, which you append
    /// to the API's base URL.
    pub fn from_google_reply(
        status: StatusCode,
        headers: &HeaderMap,
        body: impl AsRef<[u8]>,
    ) -> Result<Self, Failure> {
        if !status.is_success() {
            return Err(Failure::from_reply(status, headers, body));
        }
        let json: Value = serde_json::from_slice(body.as_ref())?;
        let text = |key: &str| json.get(key)?.as_str().filter(|text| !text.is_empty());
        // `google.longrunning` has `done`, and the older APIs have a `status`.
        let is_done =
            json["done"] == true || text("status").is_some_and(|state| state.eq_ignore_ascii_case("done"));
        if !is_done {
            let Some(handle) = text("selfLink").or(text("name")) else {
                return Err(Failure::new(Class::Unknown, "the reply is no operation: it has no name"));
            };
            return Ok(Self::running(handle, poll_interval(headers)));
        }
        if json["error"].as_object().is_none_or(|error| error.is_empty()) {
            return Ok(Self::Succeeded);
        }
        // The poll's own status is a success, and would say nothing of the failure's class.
        let status = status_of_error(&json).unwrap_or(status);
        Ok(Self::Failed(Failure::from_reply(status, headers, json["error"].to_string())))
    }
}

/// The status that a failed operation's write would have been answered with, had it been quick.
fn status_of_error(operation: &Value) -> Option<StatusCode> {
    let code = u16::try_from(operation["httpErrorStatusCode"].as_u64()?).ok()?;
    StatusCode::from_u16(code).ok()
}
