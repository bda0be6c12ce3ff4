//! What a running operator shares with its handles.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{engine::Remote, history::Elsewhere, query::INCIDENT_GAP, store::Store};

pub(crate) struct Live {
    pub token: Option<String>,
    pub incident_gap: Duration,
    /// While it is open.
    pub store: Option<Store>,
    /// While this replica leads.
    pub engine: Option<Remote>,
    /// Why the API server has not answered for a while.
    pub unreachable: Option<String>,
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
    pub failures: u64,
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
            lease_trouble: None,
            archive: None,
            archive_health: None,
        }
    }
}

impl Live {
    pub fn unready_reason(&self) -> Option<String> {
        let Some(store) = &self.store else { return Some("the store is not open".into()) };
        let outage = store.outage().map(|why| format!("the store cannot be written: {why}"));
        let cluster = self.unreachable.clone().or(self.lease_trouble.clone());
        outage.or(cluster).or_else(|| self.engine.as_ref()?.unready_reason())
    }
}
