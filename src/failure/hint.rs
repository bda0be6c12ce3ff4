//! How long a service asks to be left alone.

use std::{sync::LazyLock, time::Duration};

use http::HeaderMap;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use super::{Hint, pattern};

const MILLISECONDS: &[&str] = &["retry-after-ms", "x-ms-retry-after-ms", "x-amz-retry-after"];
/// Each with the header that says how many calls are left.
const RESETS: &[(&str, &str)] = &[
    ("x-ratelimit-reset-after", "x-ratelimit-remaining"),
    ("x-ratelimit-reset", "x-ratelimit-remaining"),
    ("x-rate-limit-reset", "x-rate-limit-remaining"),
    ("ratelimit-reset", "ratelimit-remaining"),
    ("x-ratelimit-reset-requests", "x-ratelimit-remaining-requests"),
    ("x-ratelimit-reset-tokens", "x-ratelimit-remaining-tokens"),
];
/// A number of seconds past this is a time and no delay. A thousand times more, it counts milliseconds.
const EPOCH: f64 = 1e9;

static ITEM: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:r|remaining)=(\d+)[^\x22]*?\b(?:t|reset)=(\d+)"));
static PROSE: LazyLock<Regex> = LazyLock::new(|| {
    let verb = r"(?:retry|try again|try your request again|wait|resets?|available)(?:[ -](?:again|after|in|for|at|until|on|least|about))*:? '?";
    let time = r"(\d{4}-\d\d-\d\d[t ]\d\d:\d\d:\d\d(?:\.\d+)?) ?(z|utc|[+-]\d\d:?\d\d)";
    let span = r"((?:\d+(?:\.\d+)?'? ?(?:milliseconds?|seconds?|minutes?|hours?|secs?|mins?|ms|µs|h|m|s) ?)+)(?:[^a-z]|$|\b)";
    pattern(&format!(r"(?i)\b{verb}(?:{time}|{span})"))
});

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim).filter(|value| !value.is_empty())
}

pub(super) fn seconds(seconds: f64) -> Option<Duration> {
    (seconds > 0.0).then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

/// By the server's own clock where it is given, since ours may differ.
fn until(time: Timestamp, headers: &HeaderMap) -> Option<Hint> {
    match header(headers, "date").and_then(date) {
        Some(sent) => time.duration_since(sent).try_into().ok().map(Hint::After),
        None => Some(Hint::At(time)),
    }
}

fn date(text: &str) -> Option<Timestamp> {
    httpdate::parse_http_date(text).ok().and_then(|time| time.try_into().ok()).or_else(|| text.parse().ok())
}

/// `1m30s`, or `2 minutes`.
fn span(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok().and_then(|span| seconds(span.as_secs_f64()))
}

/// `Retry-After` and its kin.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Hint> {
    let number = |name: &str| header(headers, name)?.parse::<f64>().ok();
    let precise = MILLISECONDS.iter().find_map(|name| number(name)).map(|ms| ms / 1000.0);
    match precise.or_else(|| number("retry-after")) {
        Some(delay) => seconds(delay).map(Hint::After),
        None => until(date(header(headers, "retry-after")?)?, headers),
    }
}

/// When a rate limit ends. These headers come with every reply, so this is only for a throttle, and
/// not where they say that calls are left.
pub(super) fn reset(headers: &HeaderMap) -> Option<Hint> {
    let is_spent = |left: &str| left.parse::<f64>().is_ok_and(|left| left < 1.0);
    let mut apart = RESETS.iter().filter(|(_, left)| header(headers, left).is_none_or(is_spent));
    let items = header(headers, "ratelimit").into_iter().flat_map(|all| ITEM.captures_iter(all));
    let mut spent = items.map(|item| item.extract()).filter(|(_, [left, _])| is_spent(left));
    let text = apart.find_map(|(name, _)| header(headers, name)).or_else(|| Some(spent.next()?.1[1]))?;
    match text.parse::<f64>() {
        Ok(number) if number >= EPOCH => {
            let milliseconds = if number >= EPOCH * 1000.0 { number } else { number * 1000.0 };
            until(Timestamp::from_millisecond(milliseconds as i64).ok()?, headers)
        }
        Ok(delay) => seconds(delay).map(Hint::After),
        Err(_) => span(text).map(Hint::After).or_else(|| until(date(text)?, headers)),
    }
}

/// "Please try again after 17 seconds."
pub(super) fn in_prose(message: &str, headers: &HeaderMap) -> Option<Hint> {
    let found = PROSE.captures(message)?;
    let part = |number| found.get(number).map(|part| part.as_str().trim().to_lowercase());
    match part(3) {
        Some(text) => span(&text.replace('\'', "")).map(Hint::After),
        None => until(format!("{}{}", part(1)?, part(2)?.replace("utc", "z")).parse().ok()?, headers),
    }
}
