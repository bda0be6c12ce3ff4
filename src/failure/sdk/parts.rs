//! A client's own types for a reply, as those of `http`.

/// The headers that are valid, among the first 256.
#[cfg(any(feature = "aws", feature = "azure"))]
pub(super) fn headers<'a>(all: impl Iterator<Item = (&'a str, &'a str)>) -> http::HeaderMap {
    all.take(256).filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?))).collect()
}

/// The status with this number. One that HTTP does not have counts as a bad gateway.
pub(super) fn status(number: u16) -> http::StatusCode {
    number.try_into().unwrap_or(http::StatusCode::BAD_GATEWAY)
}
