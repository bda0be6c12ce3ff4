//! A period as people write one in a setting or an annotation, such as `1h30m` or `never`.

use std::{fmt, str::FromStr, sync::LazyLock, time::Duration};

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, Unit};
use regex::Regex;

use super::time;
use crate::text::pattern;

/// How often something happens: a positive duration, or never.
///
/// ```
/// use kube_rearm::Period;
///
/// assert_eq!(" 1H30m ".parse::<Period>()?, "90m".parse()?);
/// assert_eq!("Never".parse::<Period>()?, Period::NEVER);
/// assert!("0s".parse::<Period>().is_err());
/// # Ok::<(), kube_rearm::lifecycle::ParsePeriodError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(Option<Duration>);

impl Period {
    /// Not at all.
    pub const NEVER: Self = Self(None);

    /// Once in each `duration`, which is kept between a millisecond and ten years.
    pub fn every(duration: Duration) -> Self {
        Self(Some(duration.clamp(Duration::from_millis(1), time::LONGEST)))
    }

    /// The duration, unless it is never.
    pub fn duration(self) -> Option<Duration> {
        self.0
    }

    /// The first time after `now` at the point in the period that `phase` picks. Periods count from the
    /// epoch, so a restart moves nothing.
    pub(crate) fn next_after(self, now: Timestamp, phase: u64) -> Option<Timestamp> {
        let period_ms = i128::from(time::millis(self.0?));
        debug_assert!(period_ms > 0, "`every` allows nothing under a millisecond");
        let since_last_ms = (i128::from(now.as_millisecond()) - i128::from(phase)).rem_euclid(period_ms);
        let until_next_ms = u64::try_from(period_ms - since_last_ms).ok()?;
        Some(time::after(now, Duration::from_millis(until_next_ms)))
    }
}

/// The text is not a period.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} {problem}: write a period such as 90s, 1h30m or 1d, or `never` to turn it off")]
pub struct ParsePeriodError {
    text: String,
    problem: &'static str,
}

/// Reads a duration as jiff writes one, with days of 24 hours.
fn parse_span(text: &str) -> Option<SignedDuration> {
    let span: Span = text.parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

/// Reads a duration as Go does: units come in any order and each may have a fraction, which jiff does
/// not allow.
fn parse_sum_of_terms(text: &str) -> Option<SignedDuration> {
    static TERM: LazyLock<Regex> = LazyLock::new(|| pattern(r"([0-9]*\.?[0-9]+)\s*(\p{L}+)\s*"));
    let has_only_terms = TERM.replace_all(text, "").is_empty();
    if !has_only_terms {
        return None;
    }
    let mut sum = SignedDuration::ZERO;
    for term in TERM.captures_iter(text) {
        let (_, [count, unit]) = term.extract();
        let seconds = parse_span(&format!("1{unit}"))?.as_secs_f64() * count.parse::<f64>().ok()?;
        sum = sum.checked_add(SignedDuration::try_from_secs_f64(seconds).ok()?)?;
    }
    if sum.unsigned_abs() > time::LONGEST {
        return None;
    }
    // A fraction is not exact as a float, and may leave the sum a few nanoseconds off.
    sum.round(Unit::Microsecond).ok()
}

impl FromStr for Period {
    type Err = ParsePeriodError;

    fn from_str(text: &str) -> Result<Self, ParsePeriodError> {
        let refuse = |problem| ParsePeriodError { text: crate::text::cut(text, 64), problem };
        let clean = text.trim().to_lowercase();
        if clean == "never" {
            return Ok(Self::NEVER);
        }
        if clean.parse::<f64>().is_ok_and(f64::is_finite) {
            return Err(refuse("has no unit"));
        }
        let Some(duration) = parse_span(&clean).or_else(|| parse_sum_of_terms(&clean)) else {
            return Err(refuse("is not a period"));
        };
        if duration < SignedDuration::from_millis(1) {
            return Err(refuse("is not a positive time of a millisecond or more"));
        }
        Ok(Self::every(duration.unsigned_abs()))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(duration) = self.0 else { return f.write_str("never") };
        let spaced = format!("{:#}", SignedDuration::from_millis(time::millis(duration)));
        f.write_str(&spaced.replace(' ', ""))
    }
}
