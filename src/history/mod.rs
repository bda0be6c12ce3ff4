//! What every source of history has in common, so that one query can ask the store, the archive and status.
//!
//! `failure_spans` turns a resource's events into spans of failing or waiting, which outages are made of. `term`
//! says which spans the archive has whole, and `orphan` is what a resource leaves when it has no cleanup.
//! `actions` gathers the newest actions of a fleet. `blocker` says where a chain of waits ends. `archive` implements [`Elsewhere`], and `query` asks it.

mod actions;
#[cfg(any(feature = "operator", feature = "server"))]
mod blocker;
mod failure_spans;
mod orphan;
mod term;

use std::{fmt, sync::Arc};

pub use actions::ActionEntry;
pub(crate) use actions::{ActionEvent, ActionFilter, LooseEnds, NewestActions};
pub(crate) use failure_spans::{FailureSpan, FailureSpans, Trouble, UNKNOWN_END};
use jiff::{Timestamp, civil::Date};
pub use orphan::Orphan;
#[cfg(feature = "archive")]
pub(crate) use term::Term;
pub(crate) use term::Terms;

use crate::{
    lifecycle::Lifecycle,
    store::{ResourceId, Run},
};

/// Which resources an archive is asked for.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "archive"), expect(dead_code, reason = "only an archive reads what is wanted"))]
pub(crate) enum Wanted<'a> {
    Name(&'a str),
    Uid(&'a str),
}

/// What reading an archive has shown of the archive itself.
#[derive(Default)]
pub(crate) struct Findings {
    pub terms: Terms,
    /// Each file that could not be read, and why.
    pub skipped: Vec<String>,
    /// It has older days than were read.
    pub is_cut: bool,
    /// The oldest day of which a file was read.
    pub first_day: Option<Date>,
    /// Nothing has been written there.
    pub is_empty: bool,
}

#[cfg(feature = "archive")]
impl Findings {
    pub fn has_day(&mut self, day: Option<Date>) {
        self.first_day = self.first_day.into_iter().chain(day).min();
    }
}

/// History that is kept elsewhere. An error says why none of it can be read.
pub(crate) trait Elsewhere: fmt::Debug + Send + Sync {
    /// Each with the id of the store that it came from.
    fn runs(&self, wanted: Wanted<'_>, findings: &mut Findings) -> Result<Vec<(String, Run)>, String>;

    /// Gives each object as each of its runs since then has left it, in no order.
    fn states(
        &self,
        since: Timestamp,
        take: &mut dyn FnMut(&Arc<ResourceId>, &Lifecycle),
        findings: &mut Findings,
    ) -> Result<(), String>;

    /// Adds the actions that have ended, and gives what is known of those that may not have.
    fn actions(&self, into: &mut NewestActions<'_>, findings: &mut Findings) -> Result<LooseEnds, String>;

    /// Adds at least the failure spans that overlap this time.
    fn failure_spans(
        &self,
        since: Timestamp,
        until: Timestamp,
        into: &mut FailureSpans,
        findings: &mut Findings,
    ) -> Result<(), String>;
}
