//! The error types of clients, each behind its feature.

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
#[cfg(feature = "tonic")]
mod tonic;

use super::{Failure, chain::Link};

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
