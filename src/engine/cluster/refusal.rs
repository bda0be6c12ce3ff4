//! A write of the library's own that the cluster refused, as a failure.

use super::Part;
use crate::{
    failure::{Class, Failure},
    lifecycle::Lifecycle,
};

/// The step that such a failure comes from, so that it is cured once a write passes.
pub(in crate::engine) const STEP: &str = "kube-rearm.io/write";

/// Whether sending the same again would get the same answer. What has gone, or has changed
/// meanwhile, is not refused. An admission webhook refuses with any status that it likes.
pub(in crate::engine) fn is_firm(failure: &Failure) -> bool {
    // The API server's own words. "failed calling webhook" is a time-out or an outage, which passes.
    let message = failure.message();
    let is_denied = message.contains("admission webhook \"") && message.contains("\" denied the request");
    matches!(failure.http_status(), Some(400 | 403 | 405 | 413 | 415 | 422))
        || (failure.http_status().is_some() && is_denied)
}

pub(in crate::engine) fn code(part: Part) -> &'static str {
    match part {
        Part::Status => "StatusRefused",
        Part::Metadata => "FinalizerRefused",
    }
}

pub(in crate::engine) fn failure(part: Part, answer: &Failure) -> Failure {
    let class = match answer.http_status() {
        Some(401 | 403) => Class::Auth,
        Some(..500) if is_firm(answer) => Class::Invalid,
        _ => Class::Transient,
    };
    let what = if part == Part::Status { "status" } else { "finalizer" };
    let mut failure = Failure::new(class, format!("the {what} cannot be written: {}", answer.message()))
        .with_code(code(part));
    (failure.0.status, failure.0.step, failure.0.from_api_server) =
        (answer.http_status(), Some(STEP.into()), true);
    // It is no call to the cloud.
    failure.without_effect()
}

pub(in crate::engine) fn is_shown_by(life: &Lifecycle) -> bool {
    [life.root_cause(), life.latest_failure()]
        .into_iter()
        .flatten()
        .any(|cause| cause.step.as_deref() == Some(STEP))
}
