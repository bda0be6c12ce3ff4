//! A time as people type it. The plugin, the page and the routes all read it here.

use jiff::{
    Timestamp,
    civil::{Date, DateTime, Time},
    tz::TimeZone,
};

use crate::lifecycle::Period;

const EXPECTED: &str = "write how long ago, such as 1h, or a time, such as 2026-12-25, \"2026-12-25 03:00\" or 2026-12-25T03:00:00Z";

/// Which end of a span a time is. A bare date stands for that end of its day.
#[derive(Clone, Copy)]
pub(crate) enum End {
    Since,
    Until,
}

/// Reads how long ago, a day, a time in `zone`, or an RFC 3339 time.
pub(crate) fn parse(
    text: &str,
    end: End,
    now: Timestamp,
    zone: &TimeZone,
) -> Result<Timestamp, &'static str> {
    let text = Vec::from_iter(text.split_whitespace()).join(" ").to_uppercase();
    if let Some(ago) = text.trim_end_matches(" AGO").parse().ok().and_then(Period::duration)
        && let Ok(at) = now.checked_sub(ago)
    {
        return Ok(at);
    }
    // The page prints its times with ` UTC`.
    if let Ok(at) = text.replace(" UTC", "Z").parse::<Timestamp>() {
        return Ok(at);
    }

    // What is left has no offset.
    let has_time_of_day = text.contains(['T', ' ']);
    if !has_time_of_day {
        let date = text.parse::<Date>().map_err(|_| EXPECTED)?;
        let time_of_day = match end {
            End::Since => Time::MIN,
            End::Until => Time::MAX,
        };
        return zone.to_timestamp(date.to_datetime(time_of_day)).map_err(|_| EXPECTED);
    }
    let local = zone.to_ambiguous_timestamp(text.parse::<DateTime>().map_err(|_| EXPECTED)?);
    local.unambiguous().map_err(|_| "the clocks changed then, so add its offset, such as +01:00")
}
