//! From an HTTP reply to a failure.

use http::{HeaderMap, StatusCode};

use super::{
    Class, Failure, Hint,
    body::{Body, aws_code},
    fingerprint::request_id_in,
    hint::{self, header},
    rules::classify,
};

const MAX_BODY: usize = 2 << 20;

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

    /// `code` is what a client has already found.
    pub(super) fn from_coded_reply(
        status: StatusCode,
        headers: &HeaderMap,
        bytes: &[u8],
        code: Option<&str>,
    ) -> Self {
        let body = Body::read(&String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BODY)]));
        let code = code
            .or_else(|| header(headers, "x-amzn-errortype").map(aws_code))
            .or_else(|| body.said().find_map(|(code, _)| code))
            .or_else(|| header(headers, "x-ms-error-code"));
        let message = body.said().find_map(|(_, message)| message).filter(|message| !message.is_empty());
        let quota = body.quota.as_deref().map(|quota| (Some(quota), None));
        let class =
            classify(Some(status.as_u16()), quota.into_iter().chain([(code, message)]).chain(body.said()));

        let mut failure = Self::new(class, message.unwrap_or(&format!("HTTP {status}")));
        failure.0.code = code.map(Into::into);
        failure.0.status = Some(status.as_u16());
        // A gateway that gave up says nothing about what the service did.
        failure.0.answered = !(matches!(status.as_u16(), 502 | 504) && code.is_none());
        failure.take_id_and_hint(headers, &body);
        failure
    }

    pub(super) fn take_id_and_hint(&mut self, headers: &HeaderMap, body: &Body) {
        let messages = || body.said().filter_map(|(_, message)| message);
        let may_wait = !matches!(self.class(), Class::Invalid | Class::Aftermath);
        self.0.hint = hint::retry_after(headers)
            .or(body.retry_after.map(Hint::After))
            .or_else(|| (self.class() == Class::Throttled).then(|| hint::reset(headers))?)
            .or_else(|| messages().filter(|_| may_wait).find_map(|message| hint::in_prose(message, headers)));
        self.0.request_id = REQUEST_IDS
            .iter()
            .find_map(|name| header(headers, name))
            .or(body.request_id.as_deref())
            .or_else(|| messages().find_map(request_id_in))
            .map(Into::into);
    }
}
