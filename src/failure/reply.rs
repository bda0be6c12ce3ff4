//! From an HTTP reply to a failure.

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;

use super::{
    Failure, Hint,
    body::{Body, aws_code, seconds},
    fingerprint::request_id_in,
    table::classify,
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
    "x-request-id",
    "request-id",
];
const MILLISECOND_HINTS: &[&str] = &["retry-after-ms", "x-ms-retry-after-ms", "x-amz-retry-after"];

impl Failure {
    /// Reads a failed reply of Azure, AWS, Google, OpenStack, Kubernetes or any other HTTP API.
    ///
    /// It also reads a 200 that reports a failed operation. It never fails: what it cannot parse
    /// becomes the message. It looks at the first 2 MiB of the body, 24 levels of nesting and 256
    /// XML nodes.
    ///
    /// ```
    /// use kube_rearm::{Class, Failure};
    ///
    /// let body = r#"{"NeutronError": {"type": "OverQuota", "message": "Quota exceeded"}}"#;
    /// let failure = Failure::from_reply(http::StatusCode::CONFLICT, &http::HeaderMap::new(), body);
    /// assert_eq!((failure.class(), failure.code()), (Class::Quota, Some("OverQuota")));
    /// ```
    pub fn from_reply(status: StatusCode, headers: &HeaderMap, body: impl AsRef<[u8]>) -> Self {
        let bytes = body.as_ref();
        let body = Body::read(&String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BODY)]));
        let inside_out = || body.layers.iter().rev();

        let code = header(headers, "x-amzn-errortype")
            .map(aws_code)
            .or_else(|| inside_out().find_map(|layer| layer.code.as_deref()))
            .or_else(|| header(headers, "x-ms-error-code"));
        let message = inside_out().find_map(|layer| layer.message.as_deref());
        let message = message.filter(|message| !message.is_empty());
        let outer = inside_out().map(|layer| (layer.code.as_deref(), layer.message.as_deref()));
        let class = classify(status.as_u16(), std::iter::once((code, message)).chain(outer));

        let mut failure = Self::new(class, message.unwrap_or(&format!("HTTP {status}")));
        failure.0.code = code.map(Into::into);
        failure.0.status = Some(status.as_u16());
        // A gateway that gave up says nothing about what the service did.
        failure.0.answered = !(matches!(status.as_u16(), 502 | 504) && code.is_none());
        failure.0.hint = hint(headers).or(body.retry_after.map(Hint::After));
        failure.0.request_id = REQUEST_IDS
            .iter()
            .find_map(|name| header(headers, name))
            .or(body.request_id.as_deref())
            .or_else(|| inside_out().find_map(|layer| request_id_in(layer.message.as_deref()?)))
            .map(Into::into);
        failure
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim).filter(|value| !value.is_empty())
}

fn hint(headers: &HeaderMap) -> Option<Hint> {
    let number = |name: &str| header(headers, name)?.parse::<f64>().ok();
    let date = |name: &str| httpdate::parse_http_date(header(headers, name)?).ok();
    let precise = MILLISECOND_HINTS.iter().find_map(|name| number(name)).map(|ms| ms / 1000.0);
    if let Some(delay) = precise.or_else(|| number("retry-after")) {
        return seconds(delay).map(Hint::After);
    }
    let until = date("retry-after")?;
    match date("date") {
        // The server's own clock, since ours may differ.
        Some(sent) => until.duration_since(sent).ok().map(Hint::After),
        None => Timestamp::try_from(until).ok().map(Hint::At),
    }
}
