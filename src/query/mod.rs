//! History as people read it: one resource's events, its errors by episode and incident, and the
//! fleet grouped by root cause.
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

mod body;
mod criteria;
mod errors;
mod fleet;
mod history;
#[cfg(feature = "server")]
pub(crate) mod http;
#[cfg(feature = "server")]
mod page;

use std::time::Duration;

pub use criteria::Criteria;
pub use errors::{Episode, Errors, Incident, Occurrences};
pub use fleet::{CauseGroup, Page, Resource};
pub use history::{Entry, History};

use crate::store::Store;

/// Read-only questions to a store. Its methods block, briefly, and hold up no writer.
#[derive(Clone, Debug)]
pub struct Query {
    store: Store,
    incident_gap: Duration,
}

pub(crate) const INCIDENT_GAP: Duration = Duration::from_secs(5 * 60);

impl Query {
    /// Asks this store.
    pub fn new(store: Store) -> Self {
        Self { store, incident_gap: INCIDENT_GAP }
    }

    /// Failures less than this far apart are one incident. The default is five minutes.
    #[must_use]
    pub fn incident_gap(mut self, gap: Duration) -> Self {
        self.incident_gap = gap;
        self
    }
}
