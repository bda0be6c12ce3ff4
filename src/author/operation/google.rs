//! Google's operations: `google.longrunning.Operation`, and those of Compute, Cloud SQL and GKE.

use http::{HeaderMap, StatusCode};
use serde_json::Value;

use super::answer::{Operation, interval};
use crate::failure::{Class, Failure};

impl Operation {
    /// Reads the reply to a write or to a poll, where that is one of Google's operations. The handle
    /// is its `selfLink`, which is a URL, or else its `name`, which goes after the API's own.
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
        let is_done =
            json["done"] == true || text("status").is_some_and(|state| state.eq_ignore_ascii_case("done"));
        if !is_done {
            let nameless = || Failure::new(Class::Unknown, "the reply is no operation: it has no name");
            return Ok(Self::running(
                text("selfLink").or(text("name")).ok_or_else(nameless)?,
                interval(headers),
            ));
        }
        if json["error"].as_object().is_none_or(|error| error.is_empty()) {
            return Ok(Self::Succeeded);
        }
        // What the write would have been answered with, had it been quick.
        let own = json["httpErrorStatusCode"]
            .as_u64()
            .and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
        Ok(Self::Failed(Failure::from_reply(own.unwrap_or(status), headers, json["error"].to_string())))
    }
}
