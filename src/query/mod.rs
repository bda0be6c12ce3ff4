//! History as people read it: one resource's events, its errors by episode and incident, the
//! fleet grouped by cause, outages, and what the operator has changed.
//!
//! The same types are what the HTTP routes and `kubectl rearm -o json` give.
//!
//! ```
//! use kube_rearm::query::{Criteria, Query};
//! use kube_rearm::store::Store;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # drop(Store::open(&folder)?);
//! let query = Query::new(Store::open_copy(&folder)?);
//! for found in query.resources(&Criteria::new().kind("network").name("private").with_deleted()).items {
//!     for episode in query.errors(&found.id.uid, &Criteria::new())?.iter().flat_map(|e| &e.episodes) {
//!         println!("{}", episode.root_cause);
//!     }
//! }
//! # Ok(()) }
//! ```

// For a maintainer: each question has a file of its name, and asks `sources` for the store, the archive and statuses.
// `merged` puts one resource's events from all of those in order, for `history` and `errors`. `grouping` finds what
// resources have in common, for `overview` and `outages`. `graph` is the one walk over dependencies.
// `coverage` says what an answer rests on. `explanation` and `advice` hold the words that the page and the plugin both show.

mod actions;
mod advice;
pub(crate) mod command;
mod coverage;
mod criteria;
mod errors;
#[cfg(any(feature = "server", feature = "cli"))]
pub(crate) mod explanation;
mod fleet;
mod graph;
pub(crate) mod grouping;
mod history;
pub(crate) mod merged;
mod orphans;
mod outage_coverage;
mod outages;
mod overview;
mod problem;
mod releases;
mod resource;
mod runbook;
mod select;
mod sources;
#[cfg(any(feature = "server", feature = "cli"))]
mod tree;
pub(crate) mod typed_time;

use std::{sync::Arc, time::Duration};

pub use actions::Actions;
pub use advice::NextStep;
pub use coverage::{Coverage, Gap, Source};
pub use criteria::Criteria;
pub use errors::{Episode, Errors, Incident, Occurrences};
pub use fleet::{CauseGroup, Page};
pub use history::{Entry, History};
pub use outages::{Affected, Outage, Outages};
pub use overview::Overview;
pub use problem::{Latest, Problem, ProblemKind};
pub use releases::Release;
pub use resource::Resource;
use sources::Sources;
#[cfg(any(feature = "server", feature = "cli"))]
pub(crate) use tree::{Node, Tree};

pub use crate::history::{ActionEntry, Orphan};
use crate::store::Store;

/// Read-only questions to a store, an archive or statuses. Its methods block their thread, and never a writer.
#[derive(Clone, Debug)]
pub struct Query {
    pub(crate) sources: Sources,
    pub(crate) incident_gap: Duration,
}

/// The default of [`Query::incident_gap`].
pub(crate) const INCIDENT_GAP: Duration = Duration::from_secs(5 * 60);

impl Query {
    fn of(sources: Sources) -> Self {
        Self { sources, incident_gap: INCIDENT_GAP }
    }

    /// Asks this store.
    pub fn new(store: Store) -> Self {
        Self::of(Sources { store: Some(store), ..Sources::default() })
    }

    /// Asks what objects' statuses hold: each one's present trouble and its last three episodes.
    #[doc(hidden)]
    pub fn from_statuses(resources: impl IntoIterator<Item = Resource>) -> Self {
        let statuses = resources.into_iter().map(|one| (one.id.uid.clone(), one)).collect();
        Self::of(Sources { statuses: Some(Arc::new(statuses)), ..Sources::default() })
    }

    /// Asks this archive alone. It finds a resource by its name or its UID, and lists none.
    #[cfg(feature = "archive")]
    pub fn from_archive(archive: crate::archive::Archive) -> Self {
        Self::of(Sources::default()).with_archive(archive)
    }

    /// Asks this archive too, and merges the answers.
    #[cfg(feature = "archive")]
    #[must_use]
    pub fn with_archive(self, archive: crate::archive::Archive) -> Self {
        self.beside(Some(Arc::new(archive)))
    }

    #[cfg(any(feature = "archive", feature = "operator"))]
    pub(crate) fn beside(mut self, archive: Option<Arc<dyn crate::history::Elsewhere>>) -> Self {
        self.sources.archive = archive;
        self
    }

    #[cfg(feature = "testing")]
    pub(crate) fn at(mut self, now: jiff::Timestamp) -> Self {
        self.sources.now = Some(now);
        self
    }

    /// Says that the store is not being kept up to date, and why.
    #[cfg(all(feature = "operator", feature = "server"))]
    pub(crate) fn out_of_date(mut self, why: String) -> Self {
        self.sources.out_of_date = Some(why);
        self
    }

    /// Failures less than this far apart are one incident. The default is five minutes.
    #[must_use]
    pub fn incident_gap(mut self, gap: Duration) -> Self {
        self.incident_gap = gap;
        self
    }
}
