//! The errors of tonic, with Google's error details.

use std::time::Duration;

use tonic::Status;
use tonic_types::{ErrorDetails, StatusExt};

use crate::failure::{
    Class, Failure, Hint,
    body::Body,
    chain::{Link, by_its_words, chain, join},
    grpc,
    rules::{Evidence, classify},
};

/// How many of a request's bad fields are named in the message.
const MAX_VIOLATIONS: usize = 8;

pub(super) fn convert(link: Link<'_>) -> Option<Failure> {
    let status: &Status = link.downcast_ref()?;
    let grpc_code = format!("{:?}", status.code());
    let details = status.get_error_details();
    let headers = status.metadata().as_ref();
    let message = chain(link).skip(1).fold(own_message(status, &details), join);
    // Google's reason is more specific than the gRPC code.
    let code = match details.error_info() {
        Some(info) if !info.reason.is_empty() => &info.reason,
        _ => &grpc_code,
    };
    let layers = [code, &grpc_code]
        .map(|code| Evidence { code: Some(code.as_str()), message: Some(message.as_str()) });
    let mut failure = Failure::new(classify(None, layers.into_iter()), &message).with_code(code);

    // What gRPC itself says of the delay and the request goes before what is found as in an HTTP reply.
    failure.take_id_and_hint(headers, &Body::read(status.message()));
    let pushback = headers.get("grpc-retry-pushback-ms").and_then(|ms| ms.to_str().ok()?.parse().ok());
    let delay =
        details.retry_info().and_then(|info| info.retry_delay).or(pushback.map(Duration::from_millis));
    if let Some(delay) = delay {
        failure.0.hint = Some(Hint::After(delay));
    }
    if let Some(info) = details.request_info() {
        failure.0.request_id = Some(info.request_id.clone());
    }

    // Only a status that tonic has made itself has a source, so the server did not send that one.
    let transport_failure = link.source().map(by_its_words);
    let got_no_answer = transport_failure.is_some() || grpc_code == "DeadlineExceeded";
    failure.0.answered = !(failure.class() == Class::Transient && got_no_answer);
    let may_have_been_sent = transport_failure.is_none_or(|failure| failure.may_have_taken_effect());
    failure.0.effect = Some(grpc::leaves_doubt(&grpc_code) && may_have_been_sent);
    Some(failure)
}

/// The status's message, or else the meaning of its code, and then each field that it finds fault with.
fn own_message(status: &Status, details: &ErrorDetails) -> String {
    let text = if status.message().is_empty() { status.code().description() } else { status.message() };
    let violations =
        details.bad_request().into_iter().flat_map(|all| &all.field_violations).take(MAX_VIOLATIONS);
    violations.fold(text.to_owned(), |all, one| format!("{all}; {}: {}", one.field, one.description))
}
