//! A failure as the HTTP reply that would have caused it.

use http::{HeaderValue, Response, StatusCode, header};
use jiff::Timestamp;
use serde_json::json;

use crate::{Class, Failure, lifecycle::time::HOUR};

/// The usual status of a class, and the words to put before the message where the status alone does not give
/// the class. It is never a 404, which a reconciler may rightly take for absence.
fn usual(class: Class) -> (StatusCode, &'static str) {
    match class {
        Class::Transient => (StatusCode::SERVICE_UNAVAILABLE, ""),
        Class::Throttled => (StatusCode::TOO_MANY_REQUESTS, ""),
        Class::Dependency => (StatusCode::FAILED_DEPENDENCY, "a dependency is not ready: "),
        Class::Quota => (StatusCode::FORBIDDEN, "quota exceeded: "),
        Class::Conflict => (StatusCode::CONFLICT, ""),
        Class::Auth => (StatusCode::UNAUTHORIZED, ""),
        Class::Invalid => (StatusCode::BAD_REQUEST, "invalid parameter value: "),
        Class::Aftermath => (StatusCode::BAD_REQUEST, "it is in a failed provisioning state: "),
        Class::Unknown => (StatusCode::BAD_REQUEST, ""),
    }
}

/// The reply that a client would read as this failure. None for a failure that had no answer.
pub(super) fn of(failure: &Failure, now: Timestamp) -> Option<Response<Vec<u8>>> {
    if !failure.0.answered {
        return None;
    }
    let (status, prefix) = match failure.http_status().map(StatusCode::from_u16) {
        Some(Ok(status)) => (status, ""),
        _ => usual(failure.class()),
    };
    let code = failure.code().unwrap_or("Injected");
    let message = format!("{prefix}{}", failure.message());
    // The code stands in each place where the common SDKs look for it.
    let body = json!({"__type": code, "code": code, "message": message, "error": {"code": code, "message": message}});
    let mut reply = Response::new(body.to_string().into_bytes());
    *reply.status_mut() = status;

    let retry_after = failure.retry_after(now).map(|wait| wait.min(HOUR).as_secs_f64().ceil().to_string());
    let headers = [
        (header::CONTENT_TYPE, Some("application/json")),
        (header::RETRY_AFTER, retry_after.as_deref()),
        (header::HeaderName::from_static("x-request-id"), failure.request_id()),
        (header::HeaderName::from_static("x-amzn-requestid"), failure.request_id()),
    ];
    for (name, text) in headers {
        if let Some(Ok(value)) = text.map(HeaderValue::from_str) {
            reply.headers_mut().insert(name, value);
        }
    }
    Some(reply)
}
