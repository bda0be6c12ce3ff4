//! The metrics that are read from the running operator at each scrape.

use std::{collections::BTreeMap, fmt, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
};

use super::live::Live;
use crate::{plan::Hold, store::Store};

pub(super) struct Gauges(pub Arc<Mutex<Live>>);

/// How many resources wait, are paused or are being deleted, and for how long at most.
fn encode_held(store: &Store, kinds: &[String], encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
    const REASONS: [&str; 3] = ["waiting", "paused", "deleting"];
    let (mut held, now) =
        (BTreeMap::from_iter(kinds.iter().map(|kind| (kind, [[0_i64; 2]; 3]))), Timestamp::now());
    for (id, life) in store.resources() {
        let times = [life.recent.waiting_since, life.recent.paused_since, life.recent.deleting_since];
        for ([count, longest], since) in held.get_mut(&id.kind).into_iter().flatten().zip(times) {
            if let Some(since) = since {
                (*count, *longest) = (*count + 1, now.duration_since(since).as_secs().max(*longest));
            }
        }
    }
    let families = [
        ("rearm_held_resources", "Resources that wait, are paused or are being deleted."),
        ("rearm_held_longest_seconds", "How long the oldest of them has been so."),
    ];
    for (index, (name, help)) in families.into_iter().enumerate() {
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (kind, reason, figures) in held
            .iter()
            .flat_map(|(kind, all)| REASONS.iter().zip(all).map(move |(reason, one)| (kind, reason, one)))
        {
            ConstGauge::new(figures[index])
                .encode(family.encode_family(&[("kind", kind.as_str()), ("reason", reason)])?)?;
        }
    }
    Ok(())
}

/// How many plans wait for a person, by why they do.
fn encode_plans(store: &Store, kinds: &[String], encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
    let reasons = Hold::ALL.into_iter().filter(|reason| *reason != Hold::Observing);
    let series =
        kinds.iter().flat_map(|kind| reasons.clone().map(move |reason| ((kind.clone(), reason), 0_i64)));
    let mut counts = BTreeMap::from_iter(series);
    for (id, life) in store.resources() {
        if let Some(count) = life.open_plan().and_then(|plan| counts.get_mut(&(id.kind.clone(), plan.reason)))
        {
            *count += 1;
        }
    }
    let help = "Resources whose plan waits for a person, by the reason.";
    let mut family = encoder.encode_descriptor("rearm_awaiting_approval", help, None, MetricType::Gauge)?;
    for ((kind, reason), count) in counts {
        ConstGauge::new(count)
            .encode(family.encode_family(&[("kind", kind), ("reason", reason.to_string())])?)?;
    }
    Ok(())
}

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
        let (store, archive) = (live.store.clone(), live.archive_health);
        let kinds = live.engine.as_ref().map(|engine| engine.kinds.clone());
        drop(live);
        if let Some((store, kinds)) = store.as_ref().zip(kinds) {
            encode_held(store, &kinds, &mut encoder)?;
            encode_plans(store, &kinds, &mut encoder)?;
        }
        if let Some(health) = archive {
            let lag = health.behind_since.map_or(0, |since| since.elapsed().as_secs().cast_signed());
            gauges.extend([
                ("rearm_archive_lag_seconds", "How long the oldest unsent event has waited.", lag),
                ("rearm_archive_healthy", "Whether the last send succeeded.", (!health.is_failing).into()),
            ]);
            for (name, help, value) in [
                ("rearm_archive_failures", "Sends that failed.", health.failures),
                (
                    "rearm_archive_lost_events",
                    "Events that retention dropped before they were sent.",
                    health.lost,
                ),
            ] {
                let counter = ConstCounter::new(value);
                counter.encode(encoder.encode_descriptor(name, help, None, counter.metric_type())?)?;
            }
        }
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
