//! From an HTTP reply to a failure.

use http::{HeaderMap, StatusCode};

use super::{
    Class, Failure, Hint,
    body::Body,
    fingerprint::request_id_in,
    hint::{self, header},
    object::aws_code,
    rules::{Evidence, classify},
};

const MAX_BODY: usize = 2 << 20;

/// The headers that carry a request id. A provider's own come before those that any proxy may add.
const REQUEST_IDS: &[&str] = &[
    "x-ms-request-id",
    "x-amzn-requestid",
    "x-amz-request-id",
    "x-openstack-request-id",
    "x-compute-request-id",
    "audit-id",
    "x-ms-correlation-request-id",
    "x-github-request-id",
    "opc-request-id",
    "x-okta-request-id",
    "x-acs-request-id",
    "x-request-id",
    "request-id",
    "x-correlation-id",
    "cf-ray",
];

impl Failure {
    /// Reads a failed reply of any HTTP API.
    ///
    /// It also reads a 200 that reports a failed operation. It never fails: what it cannot parse
    /// becomes the message. It looks at the first 2 MiB of the body and at 24 levels of nesting.
    ///
    /// ```
    /// use kube_rearm::{Class, Failure};
    ///
    /// let body = r#"{"NeutronError": {"type": "OverQuota", "message": "Quota exceeded"}}"#;
    /// let failure = Failure::from_reply(http::StatusCode::CONFLICT, &http::HeaderMap::new(), body);
    /// assert_eq!((failure.class(), failure.code()), (Class::Quota, Some("OverQuota")));
    /// ```
    pub fn from_reply(status: StatusCode, headers: &HeaderMap, body: impl AsRef<[u8]>) -> Self {
        Self::from_coded_reply(status, headers, body.as_ref(), None)
    }

    /// Reads a reply. `code` is what a client has already found in it, and goes before any other.
    pub(super) fn from_coded_reply(
        status: StatusCode,
        headers: &HeaderMap,
        bytes: &[u8],
        code: Option<&str>,
    ) -> Self {
        let body = Body::read(&String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BODY)]));
        let code = code
            .or_else(|| header(headers, "x-amzn-errortype").map(aws_code))
            .or_else(|| body.code())
            .or_else(|| header(headers, "x-ms-error-code"));
        let message = body.messages().next().filter(|message| !message.is_empty());
        // The quota's name goes first, since only that tells a limit for a minute from one for a day.
        let quota = body.quota.as_deref().map(|quota| Evidence { code: Some(quota), message: None });
        let evidence = quota.into_iter().chain([Evidence { code, message }]).chain(body.evidence());
        let class = classify(Some(status.as_u16()), evidence);

        let mut failure = Self::new(class, message.unwrap_or(&format!("HTTP {status}")));
        failure.0.code = code.map(Into::into);
        failure.0.status = Some(status.as_u16());
        // A gateway that gave up says nothing about what the service did.
        let is_from_gateway = matches!(status.as_u16(), 502 | 504) && code.is_none();
        failure.0.answered = !is_from_gateway;
        failure.take_id_and_hint(headers, &body);
        failure
    }

    /// Sets the request id and the retry hint. The class must be set already, since the hint depends on it.
    pub(super) fn take_id_and_hint(&mut self, headers: &HeaderMap, body: &Body) {
        self.0.hint = find_hint(self.class(), headers, body);
        self.0.request_id = REQUEST_IDS
            .iter()
            .find_map(|name| header(headers, name))
            .or(body.request_id.as_deref())
            .or_else(|| body.messages().find_map(request_id_in))
            .map(Into::into);
    }
}

/// The retry hint, from the most explicit place that has one.
fn find_hint(class: Class, headers: &HeaderMap, body: &Body) -> Option<Hint> {
    if let Some(stated) = hint::retry_after(headers).or(body.retry_after.map(Hint::After)) {
        return Some(stated);
    }
    // The headers of a rate limit come with every reply, so they say nothing of any other failure.
    if class == Class::Throttled
        && let Some(reset) = hint::rate_limit_reset(headers)
    {
        return Some(reset);
    }
    // Waiting does not cure these, so a time in their message is about something else.
    if matches!(class, Class::Invalid | Class::Aftermath) {
        return None;
    }
    body.messages().find_map(|message| hint::in_prose(message, headers))
}
