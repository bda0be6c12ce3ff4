//! `--since` and `--until`.

use crate::query::{
    Criteria,
    typed_time::{self, End},
};
use anyhow::ensure;
use clap::Args;
use jiff::{Timestamp, tz::TimeZone};

use super::exit::Usage;

#[derive(Args)]
pub struct Window {
    /// Only since this long ago (8h), day (2026-12-25), local time (2026-12-25 03:00) or RFC 3339 time
    #[arg(long, value_parser = |text: &str| parse_time(text, End::Since), value_name = "TIME")]
    pub since: Option<Timestamp>,
    /// Only until then. A day counts to its end
    #[arg(long, value_parser = |text: &str| parse_time(text, End::Until), value_name = "TIME")]
    pub until: Option<Timestamp>,
}

fn parse_time(text: &str, end: End) -> Result<Timestamp, &'static str> {
    typed_time::parse(text, end, Timestamp::now(), &TimeZone::system())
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
