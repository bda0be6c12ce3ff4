//! What an answer rests on.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Which span an answer covers, and where it came from. It prints as a few sentences.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Coverage {
    /// The start of what is known, within the span that was asked for. None if nothing of it is known.
    pub since: Option<Timestamp>,
    /// Its end.
    pub until: Option<Timestamp>,
    /// What was asked.
    pub sources: Vec<Source>,
    /// Spans of which something may be missing, oldest first.
    pub gaps: Vec<Gap>,
    /// Each file of the archive that could not be read, and why.
    pub skipped: Vec<String>,
}

/// A layer of history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Source {
    /// Objects' statuses.
    Status,
    /// One replica's store.
    Store,
    /// The archive.
    Archive,
}

/// A span of which something may be missing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gap {
    /// Its start, unless it reaches back to the beginning.
    pub from: Option<Timestamp>,
    /// Its end.
    pub to: Timestamp,
    /// What is missing, and why.
    pub why: String,
}

impl Coverage {
    /// Keeps what bears on the span that was asked for.
    pub(super) fn within(mut self, (since, until): (Timestamp, Timestamp)) -> Self {
        let known = self.since.zip(self.until);
        let overlap =
            known.map(|(from, to)| (from.max(since), to.min(until))).filter(|(from, to)| from <= to);
        (self.since, self.until) = overlap.unzip();
        self.gaps.retain(|gap| gap.to >= since && gap.from <= Some(until));
        self.tidy();
        self
    }

    /// Of two answers about different resources: only what both cover is whole.
    pub(crate) fn join(&mut self, other: Self) {
        if let (Some(own), Some(theirs)) = (self.since, other.since)
            && own != theirs
        {
            let why = "some of its sources do not reach back this far".into();
            self.gaps.push(Gap { from: Some(own.min(theirs)), to: own.max(theirs), why });
        }
        self.since = self.since.into_iter().chain(other.since).min();
        self.until = self.until.into_iter().chain(other.until).min();
        self.sources.extend(other.sources);
        self.gaps.extend(other.gaps);
        self.skipped.extend(other.skipped);
        self.tidy();
    }

    fn tidy(&mut self) {
        fn once<T: Ord>(all: &mut Vec<T>) {
            all.sort();
            all.dedup();
        }
        once(&mut self.sources);
        once(&mut self.gaps);
        once(&mut self.skipped);
    }

    /// Whether something may be missing within its span.
    pub fn has_gaps(&self) -> bool {
        !self.gaps.is_empty() || !self.skipped.is_empty()
    }

    /// What to say where nothing was found, such as `No failures.` It says so only of a span that is known.
    #[doc(hidden)]
    pub fn none(&self, what: &str) -> String {
        match self.since.zip(self.until) {
            None => format!("Nothing is known of {what} in that span."),
            Some(_) if self.has_gaps() => {
                format!("What is known has no {what}, but some of it is missing.")
            }
            Some((since, until)) => format!("No {what} from {since:.0} to {until:.0}."),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Status => "status (the last three episodes of each object that still exists)",
            Self::Store => "the operator's store",
            Self::Archive => "the archive",
        })
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.from {
            Some(from) => write!(f, "Gap from {from:.0} to {:.0}: {}.", self.to, self.why),
            None => write!(f, "Gap up to {:.0}: {}.", self.to, self.why),
        }
    }
}

/// A line for the span, and one for each gap and each skipped file.
impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sources = Vec::from_iter(self.sources.iter().map(Source::to_string)).join(" and ");
        match self.since.zip(self.until) {
            Some((since, until)) => writeln!(f, "Covers {since:.0} to {until:.0}, from {sources}.")?,
            None if sources.is_empty() => {}
            None => writeln!(f, "Asked {sources}, which covers none of that span.")?,
        }
        self.gaps.iter().try_for_each(|gap| writeln!(f, "{gap}"))?;
        self.skipped.iter().try_for_each(|file| writeln!(f, "Skipped {file}."))
    }
}
