//! The errors of the AWS SDK.

use std::{borrow::Borrow, error::Error};

use aws_smithy_runtime_api::client::{
    orchestrator::HttpResponse,
    result::{ConnectorError, SdkError},
};
use aws_smithy_types::error::metadata::{ErrorMetadata, ProvideErrorMetadata};

use super::parts;
use crate::failure::{
    Class, Failure,
    chain::{Link, by_its_words, unanswered},
    printed::Code,
};

impl Failure {
    /// Reads an error of the AWS SDK, as in `.send().await.map_err(Failure::from_aws)?`.
    ///
    /// Each operation has an error type of its own, so a bare `?` sees only its words: the code and
    /// the message, and not always the status, the request id or the hint.
    pub fn from_aws<E>(error: impl Borrow<SdkError<E, HttpResponse>>) -> Self
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        match error.borrow() {
            SdkError::ServiceError(error) => {
                let reply = error.raw();
                let status = parts::status(reply.status().as_u16());
                let headers = parts::headers(reply.headers().iter());
                let body = reply.body().bytes().unwrap_or_default();
                Self::from_coded_reply(status, &headers, body, error.err().meta().code())
            }
            error @ SdkError::ConstructionFailure(_) => by_its_words(error).without_effect(),
            // The SDK also reports a failed dispatch where it has no credentials, and sent nothing.
            error @ SdkError::DispatchFailure(dispatch) if !dispatch.is_io() && !dispatch.is_timeout() => {
                let failure = by_its_words(error);
                if failure.message().contains("credential") {
                    failure.with_class(Class::Auth).without_effect()
                } else {
                    failure
                }
            }
            error => unanswered(error),
        }
    }
}

/// What a bare `?` can do. `SdkError` has another type for each operation, so only these links below it are known.
pub(super) fn convert(link: Link<'_>) -> Option<Failure> {
    if link.downcast_ref().is_some_and(|error: &ConnectorError| error.is_io() || error.is_timeout()) {
        return Some(unanswered(link));
    }
    let meta: &ErrorMetadata = link.downcast_ref()?;
    let code = meta.code()?;
    let mut failure = Failure::from_coded_text(Some(Code::plain(code)), meta.message().unwrap_or(code));
    if let Some(id) = meta.extra("aws_request_id") {
        failure.0.request_id = Some(id.into());
    }
    Some(failure)
}
