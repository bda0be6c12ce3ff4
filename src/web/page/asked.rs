//! What a query string asks for. Every view has the same path, so that links work wherever the page is mounted.

use std::{collections::BTreeMap, fmt::Display, str::FromStr, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use serde_json::json;

use crate::{
    lifecycle::{Period, time::DAY},
    query::{
        Criteria,
        typed_time::{self, End},
    },
    text::clean,
};

/// The parameters that ask for a list of resources. Any other criterion only narrows the front page.
const LIST_FILTERS: [&str; 9] =
    ["name", "state", "cause", "problem", "search", "failing", "paused", "deleting", "deleted"];

pub(in crate::web) enum View {
    Front,
    List,
    /// The resource with this UID.
    Resource(String),
    /// An outage's id, which every outage of that cause shares, and a time within the one that is meant.
    Outage(String, Timestamp),
    Actions,
}

/// A request for the page.
pub(in crate::web) struct Asked {
    pub view: View,
    pub criteria: Criteria,
    /// How far back outages and actions are shown.
    pub last: Option<Duration>,
    /// How many outages or episodes are on the pages before the one to show.
    pub older: Option<usize>,
    /// The events before this one are shown.
    pub before: Option<u64>,
}

/// The parameters of a query string that have not been taken yet. None has an empty value.
struct Parameters(BTreeMap<String, String>);

fn not_understood(key: &str, error: impl Display) -> String {
    clean(&format!("The filter \"{key}\" is not understood: {error}"), 300)
}

impl Parameters {
    fn read(query: &str) -> Result<Self, String> {
        let pairs: Vec<(String, String)> =
            serde_urlencoded::from_str(query).map_err(|error| error.to_string())?;
        let trimmed = pairs.iter().map(|(key, value)| (key.trim().to_lowercase(), value.trim().to_owned()));
        Ok(Self(trimmed.filter(|(_, value)| !value.is_empty()).collect()))
    }

    fn take(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    fn take_parsed<T: FromStr<Err: Display>>(&mut self, key: &str) -> Result<Option<T>, String> {
        let Some(text) = self.take(key) else { return Ok(None) };
        text.parse::<T>().map(Some).map_err(|error| not_understood(key, error))
    }

    fn take_time(&mut self, key: &str, end: End, now: Timestamp) -> Result<Option<Timestamp>, String> {
        let read = |text: String| typed_time::parse(&text, end, now, &TimeZone::UTC);
        self.take(key).map(read).transpose().map_err(|error| not_understood(key, error))
    }

    /// The criteria among what is left. Other parameters, such as a chat program's, are ignored.
    fn into_criteria(mut self) -> Result<Criteria, String> {
        // `Criteria` refuses a field that it does not know, and its JSON has every one that it does.
        let known = json!(Criteria::new());
        self.0.retain(|key, _| known.get(key).is_some());
        // Each is first read alone, because serde's error does not name the field.
        for (key, value) in &self.0 {
            if let Err(error) = serde_json::from_value::<Criteria>(json!({key: value})) {
                return Err(not_understood(key, error));
            }
        }
        let mut criteria: Criteria =
            serde_json::from_value(json!(self.0)).map_err(|error| error.to_string())?;
        // On the page a cause stands for its whole problem, with those that wait behind it.
        let cause = criteria.cause.take();
        criteria.problem = criteria.problem.take().or(cause).map(|id| id.to_lowercase());
        Ok(criteria)
    }
}

impl Asked {
    /// Reads a query string. The error is for a person, and names the parameter that is wrong.
    pub fn read(query: &str, now: Timestamp) -> Result<Self, String> {
        let mut given = Parameters::read(query)?;
        let at = given.take_parsed::<Timestamp>("at")?;
        let before = given.take_parsed::<u64>("before")?;
        // A period with no duration has no limit.
        let last = given.take_parsed::<Period>("last")?.map(|last| last.duration().unwrap_or(Duration::MAX));
        let older = given.take_parsed("older")?;
        let since = given.take_time("since", End::Since, now)?;
        let until = given.take_time("until", End::Until, now)?;
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(not_understood("since", "it is after \"until\""));
        }

        let view = if given.take("actions").is_some() {
            View::Actions
        } else if let Some(uid) = given.take("uid") {
            View::Resource(uid)
        } else if let (Some(id), Some(at)) = (given.take("outage"), at) {
            View::Outage(id, at)
        } else if LIST_FILTERS.iter().any(|key| given.0.contains_key(*key)) {
            View::List
        } else {
            View::Front
        };
        Ok(Self { view, criteria: Criteria { since, until, ..given.into_criteria()? }, last, older, before })
    }

    /// The span of the past to show. It never reaches past `now`, since nothing is known of the future.
    pub(super) fn span(&self, now: Timestamp) -> (Timestamp, Timestamp) {
        let until = self.criteria.until.map_or(now, |until| until.min(now));
        let from_last = until.checked_sub(self.last.unwrap_or(DAY)).unwrap_or(Timestamp::MIN);
        (self.criteria.since.unwrap_or(from_last), until)
    }
}

/// The script is served whatever state the operator is in, so that a page which is refused comes right by itself.
pub(in crate::web) fn asks_for_script(query: &str) -> bool {
    Parameters::read(query).is_ok_and(|given| given.0.contains_key("script"))
}
