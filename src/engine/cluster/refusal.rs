//! A write of the library's own that the cluster refused, as a failure.

use super::Part;
use crate::{
    failure::{Class, Failure},
    lifecycle::Lifecycle,
};

/// The step that a refusal is recorded under, so that the cause is cured once a write passes.
pub(in crate::engine) const STEP: &str = "kube-rearm.io/write";

/// Whether sending the same write again would get the same answer.
///
/// A 404 or a 409 is not firm, since it only says that the object has gone or has changed meanwhile.
pub(in crate::engine) fn is_firm(failure: &Failure) -> bool {
    let Some(status) = failure.http_status() else { return false };
    // An admission webhook denies with any status that it likes, so the API server's own words are matched.
    // "failed calling webhook" is not among them: that is a time-out or an outage, which passes.
    let message = failure.message();
    let is_denied = message.contains("admission webhook \"") && message.contains("\" denied the request");
    is_denied || matches!(status, 400 | 403 | 405 | 413 | 415 | 422)
}

/// The code of the cause, and the reason of the Event, for a refused write to `part`.
pub(in crate::engine) fn code(part: Part) -> &'static str {
    match part {
        Part::Status => "StatusRefused",
        Part::Metadata => "FinalizerRefused",
    }
}

/// The resource's failure, given the cluster's `answer` to a write to `part`.
pub(in crate::engine) fn failure(part: Part, answer: &Failure) -> Failure {
    let class = match answer.http_status() {
        Some(401 | 403) => Class::Auth,
        Some(..500) if is_firm(answer) => Class::Invalid,
        _ => Class::Transient,
    };
    let what = match part {
        Part::Status => "status",
        Part::Metadata => "finalizer",
    };
    let message = format!("the {what} cannot be written: {}", answer.message());
    let mut failure = Failure::new(class, message).with_code(code(part));
    failure.0.status = answer.http_status();
    failure.0.step = Some(STEP.into());
    failure.0.from_api_server = true;
    // The write is no call to the cloud, so it leaves nothing in doubt there.
    failure.without_effect()
}

/// Whether the root cause or the latest failure is a refused write.
pub(in crate::engine) fn is_shown_by(life: &Lifecycle) -> bool {
    [life.root_cause(), life.latest_failure()]
        .into_iter()
        .flatten()
        .any(|cause| cause.step.as_deref() == Some(STEP))
}
