//! The errors of tokio-postgres and sqlx.

use crate::failure::{
    Failure,
    chain::{Link, unanswered},
    rules::{Evidence, classify},
};

/// The SQLSTATEs, by their start, after which a statement may have been committed all the same: a connection that
/// broke, an unknown completion, a server that went down, and a fault in the server or its system.
const IN_DOUBT: [&str; 6] = ["08", "40003", "57P01", "57P02", "58", "XX"];

/// The server's answer. Its detail is left out, since that quotes the values of rows.
fn of_state(state: &str, message: &str) -> Failure {
    let evidence = Evidence { code: Some(state), message: Some(message) };
    let mut failure = Failure::new(classify(None, std::iter::once(evidence)), message).with_code(state);
    failure.0.effect = Some(IN_DOUBT.iter().any(|start| state.starts_with(start)));
    failure
}

#[cfg(feature = "postgres")]
pub(super) fn convert_postgres(link: Link<'_>) -> Option<Failure> {
    let error: &tokio_postgres::Error = link.downcast_ref()?;
    match error.as_db_error() {
        Some(answer) => Some(of_state(answer.code().code(), answer.message())),
        None => error.is_closed().then(|| unanswered(link)),
    }
}

#[cfg(feature = "sqlx")]
pub(super) fn convert_sqlx(link: Link<'_>) -> Option<Failure> {
    use sqlx_core::Error;
    match link.downcast_ref()? {
        Error::Database(answer) => Some(of_state(&answer.code()?, answer.message())),
        Error::PoolTimedOut => Some(unanswered(link).without_effect()),
        _ => None,
    }
}
