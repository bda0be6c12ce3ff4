//! An error with its sources, read by its words.

use std::{error::Error, io};

use super::{Class, Failure};

/// A source chain can be made circular.
const MAX_SOURCES: usize = 32;

/// One error in a chain of sources.
pub(super) type Link<'a> = &'a (dyn Error + 'static);

/// `error`, and then each of its sources.
pub(super) fn chain(error: Link<'_>) -> impl Iterator<Item = Link<'_>> {
    // The `source` of an `io::Error` passes over the error that it wraps, so that is asked for apart.
    std::iter::successors(Some(error), |&link| match link.downcast_ref().and_then(io::Error::get_ref) {
        Some(inner) => Some(inner),
        None => link.source(),
    })
    .take(MAX_SOURCES)
}

/// `message` with the text of `link` after it, unless it has that already: many errors print their source.
pub(super) fn join(mut message: String, link: Link<'_>) -> String {
    let text = link.to_string();
    if !message.contains(&text) {
        message.push_str(if message.is_empty() { "" } else { ": " });
        message.push_str(&text);
    }
    message
}

/// The failure for an error of a type that nothing knows, from the text of its whole chain.
pub(super) fn by_its_words(error: Link<'_>) -> Failure {
    let text = chain(error).fold(String::new(), join);
    let mut failure = Failure::from_text(&text);
    let network_error =
        chain(error).filter_map(|link| link.downcast_ref().map(io::Error::kind)).find(is_of_network);
    if let Some(kind) = network_error {
        failure.0.class = Class::Transient;
        failure.0.answered = false;
        // Only a refused connection shows that nothing was sent.
        failure.0.effect = Some(kind != io::ErrorKind::ConnectionRefused);
    } else if failure.code().is_none() && matches!(failure.class(), Class::Invalid | Class::Aftermath) {
        // Both are terminal, and "invalid" may as well be about a reply that did not decode. So with no code
        // to go by, `?` means retry.
        failure.0.class = Class::Unknown;
    }
    // Again, since a retry counts for more than the effect that was set above.
    failure.noting_retries(&text)
}

/// The failure for an error that is known to have had no reply. Where its words tell of an unknown host or
/// a bad certificate, that class stays.
#[cfg(any(feature = "aws", feature = "azure", feature = "reqwest", feature = "postgres", feature = "sqlx"))]
pub(super) fn unanswered(error: Link<'_>) -> Failure {
    let mut failure = by_its_words(error);
    if matches!(failure.class(), Class::Transient | Class::Unknown) {
        failure.0.class = Class::Transient;
        failure.0.answered = false;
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
