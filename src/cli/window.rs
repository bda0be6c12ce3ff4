//! `--since` and `--until`.

use crate::{Period, query::Criteria};
use anyhow::ensure;
use clap::Args;
use jiff::{
    Timestamp,
    civil::{Date, DateTime, Time},
    tz::TimeZone,
};

use super::exit::Usage;

#[derive(Args)]
pub struct Window {
    /// Only since this long ago (8h), day (2026-12-25), local time (2026-12-25 03:00) or RFC 3339 time
    #[arg(long, value_parser = |text: &str| parse_time(text, Time::MIN), value_name = "TIME")]
    pub since: Option<Timestamp>,
    /// Only until then. A day counts to its end
    #[arg(long, value_parser = |text: &str| parse_time(text, Time::MAX), value_name = "TIME")]
    pub until: Option<Timestamp>,
}

/// Reads a time in any of the forms that `--since` lists. A bare date stands for `time_of_day` on that day.
fn parse_time(text: &str, time_of_day: Time) -> Result<Timestamp, &'static str> {
    const EXPECTED: &str = "write how long ago, such as 1h, or a time, such as 2026-12-25, \"2026-12-25 03:00\" or 2026-12-25T03:00:00Z";

    let text = Vec::from_iter(text.split_whitespace()).join(" ").to_uppercase();
    if let Some(ago) = text.trim_end_matches(" AGO").parse().ok().and_then(Period::duration)
        && let Ok(at) = Timestamp::now().checked_sub(ago)
    {
        return Ok(at);
    }
    // The page prints its times with ` UTC`.
    if let Ok(at) = text.replace(" UTC", "Z").parse::<Timestamp>() {
        return Ok(at);
    }

    // What is left has no offset, and is local.
    let zone = TimeZone::system();
    let has_time_of_day = text.contains(['T', ' ']);
    if !has_time_of_day {
        let date = text.parse::<Date>().map_err(|_| EXPECTED)?;
        return zone.to_timestamp(date.to_datetime(time_of_day)).map_err(|_| EXPECTED);
    }
    let local = zone.to_ambiguous_timestamp(text.parse::<DateTime>().map_err(|_| EXPECTED)?);
    local.unambiguous().map_err(|_| "the clocks changed then, so add its offset, such as +01:00")
}

impl Window {
    /// The criteria that keep only what lies in this window.
    pub fn criteria(&self) -> anyhow::Result<Criteria> {
        if let (Some(since), Some(until)) = (self.since, self.until) {
            ensure!(since <= until, Usage("--since is after --until".into()));
        }
        let mut criteria = Criteria::new();
        if let Some(since) = self.since {
            criteria = criteria.since(since);
        }
        if let Some(until) = self.until {
            criteria = criteria.until(until);
        }
        Ok(criteria)
    }

    /// A line for each end that says how it was understood, since times are typed in the local zone and
    /// printed in UTC.
    pub fn reading(&self) -> String {
        let zone = TimeZone::system();
        let mut out = String::new();
        for (word, at) in [("Since", self.since), ("Until", self.until)] {
            let Some(at) = at else { continue };
            let local = at.to_zoned(zone.clone());
            let name = zone.iana_name().map_or(local.strftime("%Z").to_string(), Into::into);
            out += &format!("{word} {at:.0}, which is {} in {name}.\n", local.strftime("%Y-%m-%d %H:%M"));
        }
        out
    }
}
