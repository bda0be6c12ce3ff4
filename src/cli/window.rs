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
    #[arg(long, value_parser = |text: &str| read(text, Time::MIN), value_name = "TIME")]
    pub since: Option<Timestamp>,
    /// Only until then. A day counts to its end
    #[arg(long, value_parser = |text: &str| read(text, Time::MAX), value_name = "TIME")]
    pub until: Option<Timestamp>,
}

fn read(text: &str, in_a_day: Time) -> Result<Timestamp, &'static str> {
    let text = Vec::from_iter(text.split_whitespace()).join(" ").to_uppercase();
    let ago = text.trim_end_matches(" AGO").parse().ok().and_then(Period::duration);
    if let Some(at) =
        ago.and_then(|ago| Timestamp::now().checked_sub(ago).ok()).or(text.replace(" UTC", "Z").parse().ok())
    {
        return Ok(at);
    }
    let wanted = "write how long ago, such as 1h, or a time, such as 2026-12-25, \"2026-12-25 03:00\" or 2026-12-25T03:00:00Z";
    let zone = TimeZone::system();
    if !text.contains(['T', ' ']) {
        return zone
            .to_timestamp(text.parse::<Date>().map_err(|_| wanted)?.to_datetime(in_a_day))
            .map_err(|_| wanted);
    }
    let local = zone.to_ambiguous_timestamp(text.parse::<DateTime>().map_err(|_| wanted)?);
    local.unambiguous().map_err(|_| "the clocks changed then, so add its offset, such as +01:00")
}

impl Window {
    pub fn criteria(&self) -> anyhow::Result<Criteria> {
        ensure!(
            self.since.zip(self.until).is_none_or(|(since, until)| since <= until),
            Usage("--since is after --until".into())
        );
        Ok(self
            .until
            .into_iter()
            .fold(self.since.into_iter().fold(Criteria::new(), Criteria::since), Criteria::until))
    }

    /// How it was read. Times are printed in UTC, and typed in the local zone.
    pub fn reading(&self) -> String {
        let zone = TimeZone::system();
        let line = |(word, at): (&str, Option<Timestamp>)| {
            let local = at?.to_zoned(zone.clone());
            let name = zone.iana_name().map_or(local.strftime("%Z").to_string(), Into::into);
            Some(format!("{word} {:.0}, which is {} in {name}.\n", at?, local.strftime("%Y-%m-%d %H:%M")))
        };
        [("Since", self.since), ("Until", self.until)].into_iter().filter_map(line).collect()
    }
}
