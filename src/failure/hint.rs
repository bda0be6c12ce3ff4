//! How long a service asks to be left alone.

use std::{sync::LazyLock, time::Duration};

use http::HeaderMap;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use super::{Hint, pattern};

/// The headers that give a delay in milliseconds.
const MILLISECONDS: &[&str] = &["retry-after-ms", "x-ms-retry-after-ms", "x-amz-retry-after"];
/// The headers that say when a rate limit ends, each with the one that says how many calls are left.
const RESETS: &[(&str, &str)] = &[
    ("x-ratelimit-reset-after", "x-ratelimit-remaining"),
    ("x-ratelimit-reset", "x-ratelimit-remaining"),
    ("x-rate-limit-reset", "x-rate-limit-remaining"),
    ("ratelimit-reset", "ratelimit-remaining"),
    ("x-ratelimit-reset-requests", "x-ratelimit-remaining-requests"),
    ("x-ratelimit-reset-tokens", "x-ratelimit-remaining-tokens"),
];
/// A number from here on is no delay, but seconds since 1970. From a thousand times more, it is milliseconds.
const MIN_UNIX_TIME: f64 = 1e9;

/// One limit in a `RateLimit` header. The groups are the calls that are left, and when the limit ends.
static RATE_LIMIT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:r|remaining)=(\d+)[^\x22]*?\b(?:t|reset)=(\d+)"));
/// A sentence that says when to come back. The groups are a time and its zone, or else a span.
static PROSE: LazyLock<Regex> = LazyLock::new(|| {
    let verb = r"(?:retry|try again|try your request again|wait|resets?|available)(?:[ -](?:again|after|in|for|at|until|on|least|about))*:? '?";
    let time = r"(\d{4}-\d\d-\d\d[t ]\d\d:\d\d:\d\d(?:\.\d+)?) ?(z|utc|[+-]\d\d:?\d\d)";
    let span = r"((?:\d+(?:\.\d+)?'? ?(?:milliseconds?|seconds?|minutes?|hours?|secs?|mins?|ms|µs|h|m|s) ?)+)(?:[^a-z]|$|\b)";
    pattern(&format!(r"(?i)\b{verb}(?:{time}|{span})"))
});

/// A header's text, trimmed, unless it is empty.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim).filter(|value| !value.is_empty())
}

/// A delay of this many seconds, if that is more than none.
pub(super) fn seconds(seconds: f64) -> Option<Duration> {
    (seconds > 0.0).then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

/// The hint to wait until `time`. It goes by the server's own clock where that is given, since ours may differ.
fn until(time: Timestamp, headers: &HeaderMap) -> Option<Hint> {
    match header(headers, "date").and_then(date) {
        Some(sent) => time.duration_since(sent).try_into().ok().map(Hint::After),
        None => Some(Hint::At(time)),
    }
}

/// A time as HTTP or RFC 3339 writes it.
fn date(text: &str) -> Option<Timestamp> {
    httpdate::parse_http_date(text).ok().and_then(|time| time.try_into().ok()).or_else(|| text.parse().ok())
}

/// A delay such as `1m30s` or `2 minutes`.
fn span(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok().and_then(|span| seconds(span.as_secs_f64()))
}

/// The hint in `Retry-After`, or in a header like it that is more precise.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Hint> {
    let number = |name: &str| header(headers, name)?.parse::<f64>().ok();
    let precise = MILLISECONDS.iter().find_map(|name| number(name)).map(|ms| ms / 1000.0);
    match precise.or_else(|| number("retry-after")) {
        Some(delay) => seconds(delay).map(Hint::After),
        None => until(date(header(headers, "retry-after")?)?, headers),
    }
}

/// When the rate limit that is used up ends. Services give that as a delay or a time, in any form.
pub(super) fn rate_limit_reset(headers: &HeaderMap) -> Option<Hint> {
    let text = reset_of_spent_limit(headers)?;
    match text.parse::<f64>() {
        Ok(number) if number >= MIN_UNIX_TIME => {
            let milliseconds = if number >= MIN_UNIX_TIME * 1000.0 { number } else { number * 1000.0 };
            until(Timestamp::from_millisecond(milliseconds as i64).ok()?, headers)
        }
        Ok(delay) => seconds(delay).map(Hint::After),
        Err(_) => span(text).map(Hint::After).or_else(|| until(date(text)?, headers)),
    }
}

/// The text that says when a limit ends. A limit that has calls left is not the one that was hit.
fn reset_of_spent_limit(headers: &HeaderMap) -> Option<&str> {
    let is_spent = |left: &str| left.parse::<f64>().is_ok_and(|left| left < 1.0);
    for (reset, left) in RESETS {
        if let Some(text) = header(headers, reset)
            && header(headers, left).is_none_or(is_spent)
        {
            return Some(text);
        }
    }
    RATE_LIMIT.captures_iter(header(headers, "ratelimit")?).find_map(|limit| {
        let (_, [left, reset]) = limit.extract();
        is_spent(left).then_some(reset)
    })
}

/// The hint in a message such as "Please try again after 17 seconds."
pub(super) fn in_prose(message: &str, headers: &HeaderMap) -> Option<Hint> {
    let found = PROSE.captures(message)?;
    let group = |number| found.get(number).map(|group| group.as_str().trim().to_lowercase());
    if let Some(delay) = group(3) {
        return span(&delay.replace('\'', "")).map(Hint::After);
    }
    let time = group(1)?;
    let zone = group(2)?.replace("utc", "z");
    until(format!("{time}{zone}").parse().ok()?, headers)
}
