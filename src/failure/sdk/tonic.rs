use std::time::Duration;

use tonic::Status;
use tonic_types::StatusExt;

use crate::failure::{
    Class, Failure, Hint,
    body::Body,
    chain::{Link, by_its_words, chain, join},
    grpc,
    rules::classify,
};

pub(super) fn convert(link: Link<'_>) -> Option<Failure> {
    let status: &Status = link.downcast_ref()?;
    let (name, details, headers) =
        (format!("{:?}", status.code()), status.get_error_details(), status.metadata().as_ref());
    let own = Some(status.message()).filter(|own| !own.is_empty()).unwrap_or(status.code().description());
    let violations = details.bad_request().into_iter().flat_map(|all| &all.field_violations).take(8);
    let message =
        violations.fold(own.to_owned(), |all, one| format!("{all}; {}: {}", one.field, one.description));
    let message = chain(link).skip(1).fold(message, join);
    let code =
        details.error_info().map(|info| &info.reason).filter(|reason| !reason.is_empty()).unwrap_or(&name);

    let said = [code, &name].map(|code| (Some(code.as_str()), Some(message.as_str())));
    let mut failure = Failure::new(classify(None, said.into_iter()), &message).with_code(code);
    failure.take_id_and_hint(headers, &Body::read(status.message()));
    let pushback = headers.get("grpc-retry-pushback-ms").and_then(|ms| ms.to_str().ok()?.parse().ok());
    let delay =
        details.retry_info().and_then(|info| info.retry_delay).or(pushback.map(Duration::from_millis));
    failure.0.hint = delay.map(Hint::After).or(failure.0.hint);
    failure.0.request_id =
        details.request_info().map(|info| info.request_id.clone()).or(failure.0.request_id.take());
    // Only one that tonic has made itself has a source.
    let below = link.source().map(by_its_words);
    failure.0.answered =
        failure.class() != Class::Transient || (below.is_none() && name != "DeadlineExceeded");
    failure.0.effect =
        Some(grpc::leaves_doubt(&name) && below.is_none_or(|below| below.may_have_taken_effect()));
    Some(failure)
}
