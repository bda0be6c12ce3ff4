//! The metrics that are read from the running operator at each scrape.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::gauge::ConstGauge,
};

use super::live::Live;

pub(super) struct Gauges(pub Arc<Mutex<Live>>);

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let live = self.0.lock();
        let mut gauges: Vec<(_, _, i64)> = vec![
            ("rearm_leader", "Whether this replica runs attempts.", live.engine.is_some().into()),
            ("rearm_ready", "Whether /readyz passes.", live.unready_reason().is_none().into()),
            (
                "rearm_api_server_reachable",
                "Whether the API server has answered in the last 20 s.",
                live.unreachable.is_none().into(),
            ),
        ];
        let store = live.store.clone();
        drop(live);
        if let Some(store) = store {
            gauges.extend([
                (
                    "rearm_store_size_bytes",
                    "The store's size on disk.",
                    store.size_on_disk().try_into().unwrap_or(i64::MAX),
                ),
                ("rearm_store_healthy", "Whether the store can be written.", store.outage().is_none().into()),
                (
                    "rearm_store_damaged",
                    "Whether a damaged store was moved aside at start.",
                    store.damage().is_some().into(),
                ),
            ]);
        }
        gauges.into_iter().try_for_each(|(name, help, value)| {
            let gauge = ConstGauge::new(value);
            gauge.encode(encoder.encode_descriptor(name, help, None, gauge.metric_type())?)
        })
    }
}

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gauges").finish_non_exhaustive()
    }
}
