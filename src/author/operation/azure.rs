//! Azure's long-running operations, as Resource Manager's specification and its SDKs' pollers read them.

use http::{HeaderMap, StatusCode};
use serde_json::Value;

use super::{
    answer::{Operation, Protocol, poll_interval},
    handle::Polls,
};
use crate::failure::{Failure, header};

/// What the word in a `status` or a `provisioningState` means.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Succeeded,
    Failed,
    /// Any other word. Each service has its own.
    Running,
}

impl State {
    /// The state at a JSON pointer, or none where the body has no word there.
    fn at(body: &Value, pointer: &str) -> Option<Self> {
        let word = body.pointer(pointer)?.as_str()?.trim().to_lowercase();
        match word.as_str() {
            "" => None,
            "succeeded" | "completed" => Some(Self::Succeeded),
            "failed" | "canceled" | "cancelled" => Some(Self::Failed),
            _ => Some(Self::Running),
        }
    }
}

/// The parts of a 2xx reply that speak of an operation. It may answer a write, or a poll of any sort.
struct Reply<'a> {
    code: StatusCode,
    /// The URL of a monitor, which reports the operation's `status`.
    monitor_url: Option<&'a str>,
    /// The header `Location`, which need not be something to poll.
    location: Option<&'a str>,
    /// The body's `status`, as a monitor gives it.
    status: Option<State>,
    /// The body's `provisioningState`, as a resource gives it.
    provisioning: Option<State>,
}

impl<'a> Reply<'a> {
    fn new(code: StatusCode, headers: &'a HeaderMap, body: &[u8]) -> Self {
        // A reply may have no body at all.
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        Self {
            code,
            monitor_url: header(headers, "azure-asyncoperation").or(header(headers, "operation-location")),
            location: header(headers, "location"),
            status: State::at(&body, "/status"),
            provisioning: State::at(&body, "/properties/provisioningState")
                .or(State::at(&body, "/provisioningState")),
        }
    }

    fn is_accepted(&self) -> bool {
        self.code == StatusCode::ACCEPTED
    }

    fn is_resource_busy(&self) -> bool {
        matches!(self.provisioning, Some(State::Running | State::Failed))
    }

    /// The `Location`, if that is where the operation's result will be.
    fn result_url(&self) -> Option<&'a str> {
        // In a 200, or a 201 that is finished, it is only the resource's own URL.
        let may_be_unfinished = self.code != StatusCode::OK && self.provisioning.is_none();
        let is_to_be_polled = self.is_accepted() || self.is_resource_busy() || may_be_unfinished;
        if is_to_be_polled { self.location } else { None }
    }

    /// What to poll, if the reply names anything.
    fn handle(&self) -> Option<&'a str> {
        self.monitor_url.or(self.result_url())
    }

    /// Whether the reply, if it is a resource, is a finished one.
    fn is_resource_done(&self) -> bool {
        let goes_on = self.is_accepted() || self.is_resource_busy();
        !goes_on && self.handle().is_none()
    }

    /// Whether the body lacks any state. A 204 is meant to have no body, so it lacks nothing.
    fn has_no_state(&self) -> bool {
        let has_state = self.status.is_some() || self.provisioning.is_some();
        !has_state && self.code != StatusCode::NO_CONTENT
    }

    fn has_failed(&self) -> bool {
        if let Some(status) = self.status {
            return status == State::Failed;
        }
        // Beside a monitor or a 202, the resource may still have the state that an earlier operation has left.
        let has_new_operation = self.monitor_url.is_some() || (self.is_accepted() && self.location.is_some());
        self.provisioning == Some(State::Failed) && !has_new_operation
    }

    fn has_succeeded(&self) -> bool {
        match self.status {
            // A resource that is busy, with something to poll, outweighs a `status` beside it.
            Some(State::Succeeded) => !self.is_resource_busy() || self.handle().is_none(),
            Some(State::Failed | State::Running) => false,
            // With no state at all, a reply to a write or from a `Location` is a success, and one from a
            // monitor is no answer. Only the slot knows which was asked, so it decides.
            None => self.is_resource_done() && !self.has_no_state(),
        }
    }

    fn protocol(&self) -> Protocol {
        let has_monitor = self.monitor_url.is_some();
        Protocol {
            polls: if has_monitor { Polls::Monitor } else { Polls::Result },
            is_resource_done: self.is_resource_done(),
            is_resource_busy: self.is_resource_busy(),
            gives_status: has_monitor,
            has_no_state: self.has_no_state(),
        }
    }
}

impl Operation {
    /// Read Azure's reply to a write or to a poll. The handle is the URL to poll, from
    /// `Azure-AsyncOperation`, `Operation-Location` or `Location`. A write with none of those headers goes by
    /// its `provisioningState`: see [`or_poll`](Self::or_poll).
    ///
    /// Pass the result to [`Attempt::operation`](crate::Attempt::operation) or to the managed layer as it is,
    /// and do not match on it yourself. A 200 with no state in it means one thing from a write and another
    /// from a monitor, so it is `Running` until they have read it.
    pub fn from_azure_reply(
        status: StatusCode,
        headers: &HeaderMap,
        body: impl AsRef<[u8]>,
    ) -> Result<Self, Failure> {
        let failure = || Failure::from_reply(status, headers, &body);
        if !status.is_success() {
            return Err(failure());
        }
        let reply = Reply::new(status, headers, body.as_ref());
        if reply.has_failed() {
            return Ok(Self::Failed(failure()));
        }
        if reply.has_succeeded() {
            return Ok(Self::Succeeded);
        }
        Ok(Self::Running {
            handle: reply.handle().unwrap_or_default().into(),
            interval: poll_interval(headers),
            protocol: reply.protocol(),
        })
    }
}
