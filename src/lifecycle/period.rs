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

    /// Once in each `duration`, which is held between a millisecond and ten years.
    pub fn every(duration: Duration) -> Self {
        Self(Some(duration.clamp(Duration::from_millis(1), time::LONGEST)))
    }

    /// The duration, unless it is never.
    pub fn duration(self) -> Option<Duration> {
        self.0
    }

    /// The first time after `now` at the point in the period that `phase` picks.
    pub(crate) fn next_after(self, now: Timestamp, phase: u64) -> Option<Timestamp> {
        let period = i128::from(time::millis(self.0?));
        let into = (i128::from(now.as_millisecond()) - i128::from(phase)).rem_euclid(period);
        Some(time::after(now, Duration::from_millis(u64::try_from(period - into).ok()?)))
    }
}

/// The text is not a period.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} {problem}: write a period such as 90s, 1h30m or 1d, or `never` to turn it off")]
pub struct ParsePeriodError {
    text: String,
    problem: &'static str,
}

fn span(text: &str) -> Option<SignedDuration> {
    text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

/// As in Go, units come in any order and each may have a fraction, which jiff does not allow.
fn sum_of_terms(text: &str) -> Option<SignedDuration> {
    static TERM: LazyLock<Regex> = LazyLock::new(|| pattern(r"([0-9]*\.?[0-9]+)\s*(\p{L}+)\s*"));
    let first = TERM.replace_all(text, "").is_empty().then_some(SignedDuration::ZERO)?;
    TERM.captures_iter(text)
        .try_fold(first, |sum, term| {
            let (_, [count, unit]) = term.extract();
            let seconds = span(&format!("1{unit}"))?.as_secs_f64() * count.parse::<f64>().ok()?;
            sum.checked_add(SignedDuration::try_from_secs_f64(seconds).ok()?)
        })
        .filter(|sum| sum.unsigned_abs() <= time::LONGEST)?
        .round(Unit::Microsecond)
        .ok()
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
        let duration =
            span(&clean).or_else(|| sum_of_terms(&clean)).ok_or_else(|| refuse("is not a period"))?;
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
