//! A failure as the HTTP reply that would have caused it.

use http::{HeaderValue, Response, StatusCode, header};
use jiff::Timestamp;
use serde_json::json;

use crate::{Class, Failure, lifecycle::time::HOUR};

/// Never a 404, which a reconciler may rightly take for absence. The words are for where the
/// status alone does not give the class.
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

/// None for one that had no answer. The code stands where most SDKs look for it.
pub(super) fn of(failure: &Failure, now: Timestamp) -> Option<Response<Vec<u8>>> {
    let given = failure.http_status().and_then(|status| Some((StatusCode::from_u16(status).ok()?, "")));
    let (status, words) = failure.0.answered.then(|| given.unwrap_or(usual(failure.class())))?;
    let (code, message) = (failure.code().unwrap_or("Injected"), format!("{words}{}", failure.message()));
    let body = json!({"__type": code, "code": code, "message": message, "error": {"code": code, "message": message}});
    let mut reply = Response::new(body.to_string().into_bytes());
    *reply.status_mut() = status;
    let wait = failure.retry_after(now).map(|wait| wait.min(HOUR).as_secs_f64().ceil().to_string());
    let (id, json) = (failure.request_id(), Some("application/json"));
    let headers = [(header::CONTENT_TYPE, json), (header::RETRY_AFTER, wait.as_deref())];
    let ids = ["x-request-id", "x-amzn-requestid"].map(|name| (header::HeaderName::from_static(name), id));
    for (name, value) in headers.into_iter().chain(ids) {
        reply
            .headers_mut()
            .extend(value.and_then(|text| HeaderValue::from_str(text).ok()).map(|value| (name, value)));
    }
    Some(reply)
}
