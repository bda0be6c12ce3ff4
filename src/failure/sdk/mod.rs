//! The error types of clients, each behind its feature.
//!
//! Each file has one `convert`, which gives None unless a link is of its client's type. A reply is handed on to
//! `reply`, and an error with none to `chain`. What a file adds is what only the type can tell, above all whether
//! the call was sent. `reqwest` is a short one to start with.

#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "azure")]
mod azure;
#[cfg(feature = "operator")]
mod kube;
#[cfg(any(feature = "operator", feature = "aws", feature = "azure"))]
mod parts;
#[cfg(feature = "reqwest")]
mod reqwest;
#[cfg(any(feature = "postgres", feature = "sqlx"))]
mod sql;
#[cfg(feature = "tonic")]
mod tonic;

use super::{Failure, chain::Link};

/// The failure for one link of a chain of sources, and those below it, if that is a client's error.
pub(super) fn convert(link: Link<'_>) -> Option<Failure> {
    const ALL: &[fn(Link<'_>) -> Option<Failure>] = &[
        #[cfg(feature = "operator")]
        kube::convert,
        #[cfg(feature = "aws")]
        aws::convert,
        #[cfg(feature = "azure")]
        azure::convert,
        #[cfg(feature = "reqwest")]
        reqwest::convert,
        #[cfg(feature = "postgres")]
        sql::convert_postgres,
        #[cfg(feature = "sqlx")]
        sql::convert_sqlx,
        #[cfg(feature = "tonic")]
        tonic::convert,
    ];
    ALL.iter().find_map(|convert| convert(link))
}
