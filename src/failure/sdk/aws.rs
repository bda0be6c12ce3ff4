use std::{borrow::Borrow, error::Error};

use aws_smithy_runtime_api::client::{
    orchestrator::HttpResponse,
    result::{ConnectorError, SdkError},
};
use aws_smithy_types::error::metadata::{ErrorMetadata, ProvideErrorMetadata};

use crate::failure::{
    Class, Failure,
    chain::{Link, by_its_words, unanswered},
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
                let (reply, meta) = (error.raw(), error.err().meta());
                let (status, headers) = (
                    super::parts::status(reply.status().as_u16()),
                    super::parts::headers(reply.headers().iter()),
                );
                Self::from_coded_reply(
                    status,
                    &headers,
                    reply.body().bytes().unwrap_or_default(),
                    meta.code(),
                )
            }
            error @ SdkError::ConstructionFailure(_) => by_its_words(error).without_effect(),
            // The SDK calls it that too where it has no credentials, and sent nothing.
            error @ SdkError::DispatchFailure(dispatch) if !dispatch.is_io() && !dispatch.is_timeout() => {
                let failure = by_its_words(error);
                match failure.message().contains("credential") {
                    true => failure.with_class(Class::Auth).without_effect(),
                    false => failure,
                }
            }
            error => unanswered(error),
        }
    }
}

pub(super) fn convert(link: Link<'_>) -> Option<Failure> {
    if link.downcast_ref().is_some_and(|error: &ConnectorError| error.is_io() || error.is_timeout()) {
        return Some(unanswered(link));
    }
    let meta: &ErrorMetadata = link.downcast_ref()?;
    let mut failure = Failure::from_parts(Some(("", meta.code()?)), meta.message().or(meta.code())?);
    failure.0.request_id = meta.extra("aws_request_id").map(Into::into);
    Some(failure)
}
