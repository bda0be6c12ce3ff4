//! The error types of clients, each behind its feature.

#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "azure")]
mod azure;
#[cfg(feature = "operator")]
mod kube;
#[cfg(feature = "reqwest")]
mod reqwest;
#[cfg(feature = "tonic")]
mod tonic;

use super::{Failure, convert::Link};

/// What one link of a chain of sources is, with those below it.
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
        #[cfg(feature = "tonic")]
        tonic::convert,
    ];
    ALL.iter().find_map(|convert| convert(link))
}

/// Those that are valid.
#[cfg(any(feature = "aws", feature = "azure"))]
fn headers<'a>(all: impl Iterator<Item = (&'a str, &'a str)>) -> http::HeaderMap {
    all.take(256).filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?))).collect()
}

#[cfg(any(feature = "operator", feature = "aws", feature = "azure"))]
fn status(number: u16) -> http::StatusCode {
    number.try_into().unwrap_or(http::StatusCode::BAD_GATEWAY)
}
