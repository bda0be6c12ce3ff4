//! Azure's long-running operations, as Resource Manager's specification and its SDKs' pollers read them.

use http::{HeaderMap, StatusCode};
use serde_json::Value;

use super::{
    answer::{Operation, Protocol, interval},
    handle::Polls,
};
use crate::failure::{Failure, header};

/// Any other value means that it goes on.
const SUCCEEDED: [&str; 2] = ["succeeded", "completed"];
const FAILED: [&str; 3] = ["failed", "canceled", "cancelled"];

impl Operation {
    /// Reads the reply to a write or to a poll, in Azure's protocol. The handle is the URL to poll,
    /// from `Azure-AsyncOperation`, `Operation-Location` or `Location`. A write with none of them
    /// goes by its `provisioningState`: see [`or_poll`](Self::or_poll).
    ///
    /// Hand the answer to [`Attempt::operation`](crate::Attempt::operation) or to the managed layer as it is. A 200 with no
    /// state in it means one thing from a write and another from a monitor, so it is `Running` until they have read it.
    pub fn from_azure_reply(
        status: StatusCode,
        headers: &HeaderMap,
        body: impl AsRef<[u8]>,
    ) -> Result<Self, Failure> {
        let failure = || Failure::from_reply(status, headers, &body);
        if !status.is_success() {
            return Err(failure());
        }
        let header = |name| header(headers, name);
        let monitor = header("azure-asyncoperation").or(header("operation-location"));
        let json: Value = serde_json::from_slice(body.as_ref()).unwrap_or_default();
        let word =
            |path| Some(json.pointer(path)?.as_str()?.trim().to_lowercase()).filter(|word| !word.is_empty());
        let (state, provisioning) =
            (word("/status"), word("/properties/provisioningState").or(word("/provisioningState")));
        let is =
            |word: &Option<String>, among: &[&str]| word.as_deref().is_some_and(|word| among.contains(&word));

        let is_accepted = status == StatusCode::ACCEPTED;
        let is_busy = provisioning.is_some() && !is(&provisioning, &SUCCEEDED);
        // A 200, or a 201 that is finished, names the resource's own place.
        let location = header("location")
            .filter(|_| is_busy || (status != StatusCode::OK && provisioning.is_none()) || is_accepted);
        let handle = monitor.or(location);
        // Beside a monitor or a 202, it may still be the state that an earlier operation has left.
        let has_failed_itself = state.is_none()
            && monitor.is_none()
            && !(is_accepted && location.is_some())
            && is(&provisioning, &FAILED);
        if is(&state, &FAILED) || has_failed_itself {
            return Ok(Self::Failed(failure()));
        }
        let is_resource_done = handle.is_none() && !is_accepted && !is_busy;
        // From a write or a `Location` that is success, and from a monitor it is no answer. Only the handle
        // knows which was asked.
        let says_nothing = state.is_none() && provisioning.is_none() && status != StatusCode::NO_CONTENT;
        let has_succeeded = match state {
            Some(_) => is(&state, &SUCCEEDED) && (!is_busy || handle.is_none()),
            None => is_resource_done && !says_nothing,
        };
        if has_succeeded {
            return Ok(Self::Succeeded);
        }
        let polls = if monitor.is_some() { Polls::Monitor } else { Polls::Result };
        let protocol = Protocol {
            polls,
            is_resource_done,
            is_resource_busy: is_busy,
            gives_status: monitor.is_some(),
            says_nothing,
        };
        Ok(Self::Running { handle: handle.unwrap_or_default().into(), interval: interval(headers), protocol })
    }
}
