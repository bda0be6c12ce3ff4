//! An error with its sources, read by its words.

use std::{error::Error, io};

use super::{Class, Failure};

/// A source chain can be made circular.
const MAX_SOURCES: usize = 32;

pub(super) type Link<'a> = &'a (dyn Error + 'static);

pub(super) fn chain(error: Link<'_>) -> impl Iterator<Item = Link<'_>> {
    // An `io::Error` passes over the error that it wraps.
    std::iter::successors(Some(error), |&link| match link.downcast_ref().and_then(io::Error::get_ref) {
        Some(inner) => Some(inner),
        None => link.source(),
    })
    .take(MAX_SOURCES)
}

/// Many errors already print their source.
pub(super) fn join(mut message: String, link: Link<'_>) -> String {
    let text = link.to_string();
    if !message.contains(&text) {
        message.push_str(if message.is_empty() { "" } else { ": " });
        message.push_str(&text);
    }
    message
}

/// For a type that nothing knows.
pub(super) fn by_its_words(error: Link<'_>) -> Failure {
    let text = chain(error).fold(String::new(), join);
    let mut failure = Failure::from_text(&text);
    match chain(error).filter_map(|link| link.downcast_ref().map(io::Error::kind)).find(is_of_network) {
        Some(kind) => {
            (failure.0.class, failure.0.answered) = (Class::Transient, false);
            failure.0.effect = Some(kind != io::ErrorKind::ConnectionRefused);
        }
        // "Invalid" may as well be about a reply that did not decode, so `?` alone means retry.
        None if failure.code().is_none() && matches!(failure.class(), Class::Invalid | Class::Aftermath) => {
            failure.0.class = Class::Unknown
        }
        None => {}
    }
    failure.noting_retries(&text)
}

/// For one that is known to have had no reply. Its words may still tell of a name or a certificate.
#[cfg(any(feature = "aws", feature = "azure", feature = "reqwest"))]
pub(super) fn unanswered(error: Link<'_>) -> Failure {
    let mut failure = by_its_words(error);
    if matches!(failure.class(), Class::Transient | Class::Unknown) {
        (failure.0.class, failure.0.answered) = (Class::Transient, false);
    }
    failure
}

fn is_of_network(kind: &io::ErrorKind) -> bool {
    use io::ErrorKind as Kind;
    matches!(
        kind,
        Kind::ConnectionRefused
            | Kind::ConnectionReset
            | Kind::ConnectionAborted
            | Kind::NotConnected
            | Kind::HostUnreachable
            | Kind::NetworkUnreachable
            | Kind::NetworkDown
            | Kind::BrokenPipe
            | Kind::TimedOut
    )
}
