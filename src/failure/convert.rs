//! From any Rust error to a failure.

use std::{any::Any, error::Error, io, sync::LazyLock};

use regex::Regex;

use super::{Class, Failure, table::pattern};

/// A source chain can be made circular.
const MAX_SOURCES: usize = 32;

/// How HTTP clients word a call with no answer, where they expose no `io::Error`.
static NO_ANSWER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "(?i)error sending request|connection (closed|reset|refused|error)|timed out|dns error\
         |deadline has elapsed|broken pipe|error reading a body|dispatch failure",
    )
});

impl<E: Into<Box<dyn Error + Send + Sync>> + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        // Boxing an `anyhow::Error` hides its outermost error from `downcast_ref`.
        if let Some(error) = (&error as &dyn Any).downcast_ref::<anyhow::Error>() {
            return from_chain(error.as_ref());
        }
        from_chain(&*error.into())
    }
}

fn from_chain(error: &(dyn Error + 'static)) -> Failure {
    let mut message = String::new();
    let (mut unanswered, mut unsent) = (false, false);
    for link in std::iter::successors(Some(error), |&link| link.source()).take(MAX_SOURCES) {
        #[cfg(feature = "operator")]
        if let Some(kube::Error::Api(status)) = link.downcast_ref() {
            // Wrappers usually end with kube's own text, a debug dump of the whole status.
            let context = message.split("ApiError").next().unwrap_or_default();
            let mut failure = from_status(status);
            let context = context.trim_end_matches([':', ' ']);
            if !context.is_empty() {
                failure.0.message = format!("{context}: {}", failure.0.message);
            }
            return failure;
        }
        unanswered |= link.downcast_ref().is_some_and(is_network_error);
        unsent |= link.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::ConnectionRefused);
        let text = link.to_string();
        // Many errors already print their source.
        if !message.contains(&text) {
            message.push_str(if message.is_empty() { "" } else { ": " });
            message.push_str(&text);
        }
    }
    if unsent {
        Failure::unanswered(message).without_effect()
    } else if unanswered || NO_ANSWER.is_match(&message) {
        Failure::unanswered(message)
    } else {
        Failure::new(Class::Unknown, message)
    }
}

fn is_network_error(error: &io::Error) -> bool {
    use io::ErrorKind as Kind;
    matches!(
        error.kind(),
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

#[cfg(feature = "operator")]
fn from_status(status: &kube::core::Status) -> Failure {
    let code = http::StatusCode::from_u16(status.code).unwrap_or(http::StatusCode::BAD_GATEWAY);
    let body = match status.reason.as_str() {
        // kube's stand-in for a reply that was no `Status`.
        "Failed to parse error data" => status.message.clone().into_bytes(),
        _ => serde_json::to_vec(status).unwrap_or_default(),
    };
    let mut failure = Failure::from_reply(code, &http::HeaderMap::new(), body);
    failure.0.from_api_server = true;
    failure
}
