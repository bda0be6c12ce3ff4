//! What an address asks for. There is one path, so that links hold wherever the page is mounted.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::{lifecycle::Period, query::Criteria, text::clean};

pub(in crate::web) enum View {
    Front,
    List,
    Resource(String),
    /// An id, and a time within it.
    Outage(String, Timestamp),
    Script,
}

pub(in crate::web) struct Asked {
    pub view: View,
    pub criteria: Criteria,
    /// How far back past outages are shown.
    pub last: Option<Duration>,
    /// Where the lists of outages and of episodes go on.
    pub older: Option<String>,
    /// The events before this one are shown.
    pub before: Option<u64>,
}

impl Asked {
    /// Parameters that mean nothing here, such as a chat program's, are passed over.
    pub fn read(query: &str) -> Result<Self, String> {
        let pairs: Vec<(String, String)> =
            serde_urlencoded::from_str(query).map_err(|error| error.to_string())?;
        let given = pairs.iter().map(|(key, value)| (key.trim().to_lowercase(), value.trim()));
        let mut given: BTreeMap<_, _> = given.filter(|(_, value)| !value.is_empty()).collect();
        let bad = |key: &str, error: &dyn ToString| {
            clean(&format!("The filter \"{key}\" is not understood: {}", error.to_string()), 300)
        };
        let mut own = |key: &str| given.remove(key).map(str::to_owned);
        let (uid, outage, script, older) = (own("uid"), own("outage"), own("script"), own("older"));
        let at = own("at").map(|text| text.parse()).transpose().map_err(|error| bad("at", &error))?;
        let before =
            own("before").map(|text| text.parse()).transpose().map_err(|error| bad("before", &error))?;
        let last = own("last")
            .map(|text| text.parse::<Period>())
            .transpose()
            .map_err(|error| bad("last", &error))?;

        let known = serde_json::json!(Criteria::new());
        given.retain(|key, _| known.get(key).is_some());
        let read = |pairs: serde_json::Value| serde_json::from_value::<Criteria>(pairs);
        for (key, value) in &given {
            read(serde_json::json!({key: value})).map(drop).map_err(|error| bad(key, &error))?;
        }
        let mut criteria = read(serde_json::json!(given)).map_err(|error| error.to_string())?;
        criteria.problem = criteria.problem.take().or(criteria.cause.take()).map(|id| id.to_lowercase());
        let picks =
            ["name", "state", "cause", "problem", "search", "failing", "paused", "deleting", "deleted"];
        let view = match (uid, outage.zip(at)) {
            _ if script.is_some() => View::Script,
            (Some(uid), _) => View::Resource(uid),
            (_, Some((id, at))) => View::Outage(id, at),
            _ if picks.iter().any(|key| given.contains_key(*key)) => View::List,
            _ => View::Front,
        };
        Ok(Self {
            view,
            criteria,
            last: last.map(|last| last.duration().unwrap_or(Duration::MAX)),
            older,
            before,
        })
    }

    pub fn is_script(&self) -> bool {
        matches!(self.view, View::Script)
    }
}
