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
        if is(&state, &FAILED) || (state.is_none() && handle.is_none() && is(&provisioning, &FAILED)) {
            return Ok(Self::Failed(failure()));
        }
        let is_resource_done = handle.is_none() && !is_accepted && !is_busy;
        if (is(&state, &SUCCEEDED) && (!is_busy || handle.is_none())) || (is_resource_done && state.is_none())
        {
            return Ok(Self::Succeeded);
        }
        let polls = if monitor.is_some() { Polls::Monitor } else { Polls::Result };
        let protocol = Protocol { polls, is_resource_done, is_resource_busy: is_busy };
        Ok(Self::Running { handle: handle.unwrap_or_default().into(), interval: interval(headers), protocol })
    }
}
