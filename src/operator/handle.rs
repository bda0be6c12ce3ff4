//! What the host program can ask of a running operator.

use std::{fmt, sync::Arc};

use kube::Resource;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;

use super::{gauges::Gauges, live::Live};
use crate::{
    engine::{Metrics, Remote},
    query::Query,
    store::Store,
};

/// The host program's way into an [`Operator`](crate::Operator). Take it before `run`.
///
/// ```no_run
/// # async fn host(operator: kube_rearm::Operator, app: axum::Router) {
/// let handle = operator.handle();
/// let app = app.nest("/rearm", handle.router()).merge(handle.metrics_router());
/// # }
/// ```
#[derive(Clone)]
pub struct Handle {
    pub(crate) metrics: Metrics,
    pub(crate) live: Arc<Mutex<Live>>,
}

/// A loan of the store or the engine to the handles, which ends when this is dropped. A handle may outlive
/// the operator, and must not keep a store's folder locked.
pub(crate) struct Lent {
    handle: Handle,
    take_back: fn(&mut Live),
}

impl Drop for Lent {
    fn drop(&mut self) {
        (self.take_back)(&mut self.handle.live.lock());
    }
}

impl Handle {
    pub(super) fn new() -> Self {
        Self { metrics: Metrics::default(), live: Arc::default() }
    }

    pub(crate) fn lend_store(&self, store: &Store) -> Lent {
        self.live.lock().store = Some(store.clone());
        Lent { handle: self.clone(), take_back: |live| live.store = None }
    }

    pub(crate) fn lend_engine(&self, engine: Remote) -> Lent {
        self.live.lock().engine = Some(engine);
        Lent { handle: self.clone(), take_back: |live| live.engine = None }
    }

    /// Tries a resource again within the wake limit, as for a cloud's own notification.
    ///
    /// It gives false, and does nothing, while this replica does not lead, or while 65,536 calls wait.
    pub fn wake<K: Resource<DynamicType = ()>>(&self, namespace: Option<&str>, name: &str) -> bool {
        let name = (namespace.map(Into::into), name.into());
        let live = self.live.lock();
        let Some(engine) = &live.engine else { return false };
        engine.wake(K::group(&()).into(), K::kind(&()).into(), name)
    }

    /// This replica's history, and its archive's, while the operator runs.
    pub fn query(&self) -> Option<Query> {
        let live = self.live.lock();
        let store = live.store.clone()?;
        Some(Query::new(store).beside(live.archive.clone()).incident_gap(live.incident_gap))
    }

    /// Whether this replica runs attempts.
    pub fn is_leading(&self) -> bool {
        self.live.lock().engine.is_some()
    }

    /// Why a readiness probe should fail, if it should. A replica that stands by is ready, as
    /// long as it can reach the Lease.
    pub fn unready_reason(&self) -> Option<String> {
        self.live.lock().unready_reason()
    }

    /// Adds the metrics to the host's own `prometheus-client` registry.
    pub fn register_metrics(&self, registry: &mut Registry) {
        self.metrics.register(registry);
        registry.register_collector(Box::new(Gauges(self.live.clone())));
    }

    /// The metrics in Prometheus's text format, to append to those of any other library.
    pub fn metrics_text(&self) -> String {
        let mut registry = Registry::default();
        self.register_metrics(&mut registry);
        let mut open_metrics = String::new();
        prometheus_client::encoding::text::encode_registry(&mut open_metrics, &registry).ok();
        with_counter_suffixes(&open_metrics)
    }
}

/// Turns OpenMetrics into Prometheus's format, where a counter's `HELP` and `TYPE` lines have its `_total` too.
fn with_counter_suffixes(open_metrics: &str) -> String {
    let counters =
        open_metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
    let mut text = open_metrics.to_owned();
    for name in counters {
        text = text.replace(&format!(" {name} "), &format!(" {name}_total "));
    }
    text
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("leading", &self.is_leading()).finish_non_exhaustive()
    }
}
