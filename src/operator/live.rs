//! What a running operator shares with its handles.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{engine::Remote, history::Elsewhere, query::INCIDENT_GAP, store::Store};

pub(crate) struct Live {
    /// What every request for history must carry.
    pub token: Option<String>,
    pub incident_gap: Duration,
    /// The store, while it is open.
    pub store: Option<Store>,
    /// The engine, while this replica leads.
    pub engine: Option<Remote>,
    /// Why the API server has not answered for a while.
    pub unreachable: Option<String>,
    /// Why it did not answer the last ping.
    pub missed_ping: Option<String>,
    /// Why the Lease cannot be used.
    pub lease_trouble: Option<String>,
    pub archive: Option<Arc<dyn Elsewhere>>,
    pub archive_health: Option<ArchiveHealth>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ArchiveHealth {
    /// Since when there is something to send.
    pub behind_since: Option<Instant>,
    pub is_failing: bool,
    /// How many sends have failed.
    pub failures: u64,
    /// How many events retention has dropped before they were sent.
    pub lost: u64,
}

impl Default for Live {
    fn default() -> Self {
        Self {
            token: None,
            incident_gap: INCIDENT_GAP,
            store: None,
            engine: None,
            unreachable: None,
            missed_ping: None,
            lease_trouble: None,
            archive: None,
            archive_health: None,
        }
    }
}

impl Live {
    /// Why this replica's store is not being kept up to date, though no other replica is known to lead.
    #[cfg(feature = "server")]
    pub fn cut_off_reason(&self) -> Option<String> {
        // A Lease is lost sooner than the API server counts as unreachable.
        let with_no_lease =
            self.missed_ping.as_ref().or(self.lease_trouble.as_ref()).filter(|_| self.engine.is_none());
        self.unreachable.as_ref().or(with_no_lease).cloned()
    }

    /// Why `/readyz` fails, if it does. Of several reasons it gives the most basic.
    pub fn unready_reason(&self) -> Option<String> {
        let Some(store) = &self.store else { return Some("the store is not open".into()) };
        if let Some(why) = store.outage() {
            return Some(format!("the store cannot be written: {why}"));
        }
        if let Some(why) = self.unreachable.as_ref().or(self.lease_trouble.as_ref()) {
            return Some(why.clone());
        }
        // A replica that stands by has no engine, and is ready.
        self.engine.as_ref()?.unready_reason()
    }
}
