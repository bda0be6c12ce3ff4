//! The errors of reqwest.

use crate::failure::{
    Failure,
    chain::{Link, by_its_words, unanswered},
};

pub(super) fn convert(link: Link<'_>) -> Option<Failure> {
    let error: &reqwest::Error = link.downcast_ref()?;
    let mut failure = match error.status() {
        // `error_for_status` has dropped the headers and the body.
        Some(status) => Failure::from_reply(status, &Default::default(), ""),
        None if error.is_connect() => unanswered(link).without_effect(),
        None if error.is_timeout() || error.is_request() || error.is_body() => unanswered(link),
        None if error.is_builder() => by_its_words(link).without_effect(),
        None => by_its_words(link),
    };
    // The URL's path and query differ between resources, and can contain a secret.
    if let Some(url) = error.url() {
        failure.0.message = failure.0.message.replace(url.as_str(), &url.origin().ascii_serialization());
    }
    Some(failure)
}
