//! The metrics that are read from the running operator at each scrape.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
};

use super::live::{ArchiveHealth, Live};
use crate::{
    plan::Hold,
    query::{Criteria, Query, Release},
    store::Store,
};

pub(super) struct Gauges(pub Arc<Mutex<Live>>);

/// A gauge with no labels.
struct Plain {
    name: &'static str,
    help: &'static str,
    value: i64,
}

impl Plain {
    fn new(name: &'static str, help: &'static str, value: impl Into<i64>) -> Self {
        Self { name, help, value: value.into() }
    }

    fn encode(self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        ConstGauge::new(self.value).encode(encoder.encode_descriptor(
            self.name,
            self.help,
            None,
            MetricType::Gauge,
        )?)
    }
}

/// The resources of one kind that are held up for one reason.
#[derive(Clone, Copy, Default)]
struct Tally {
    count: i64,
    longest_seconds: i64,
}

/// One figure of a release.
type Figure = fn(&Release) -> u64;

/// The values of the label `reason`, in the order of each kind's tallies.
const HELD_REASONS: [&str; 3] = ["waiting", "paused", "deleting"];

/// How many resources wait, are paused or are being deleted, and for how long at most.
fn encode_held(store: &Store, kinds: &[String], encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
    let now = Timestamp::now();
    // Every series is there at zero too, so that an alert sees no gap.
    let mut by_kind: BTreeMap<_, _> =
        kinds.iter().map(|kind| (kind, [Tally::default(); HELD_REASONS.len()])).collect();
    for (id, life) in store.resources() {
        let Some(tallies) = by_kind.get_mut(&id.kind) else { continue };
        let times = [life.recent.waiting_since, life.recent.paused_since, life.recent.deleting_since];
        for (tally, since) in tallies.iter_mut().zip(times) {
            let Some(since) = since else { continue };
            tally.count += 1;
            tally.longest_seconds = tally.longest_seconds.max(now.duration_since(since).as_secs());
        }
    }
    let mut encode = |name: &str, help: &str, value: fn(&Tally) -> i64| -> fmt::Result {
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (kind, tallies) in &by_kind {
            for (reason, tally) in HELD_REASONS.into_iter().zip(tallies) {
                ConstGauge::new(value(tally))
                    .encode(family.encode_family(&[("kind", kind.as_str()), ("reason", reason)])?)?;
            }
        }
        Ok(())
    };
    encode("rearm_held_resources", "Resources that wait, are paused or are being deleted.", |tally| {
        tally.count
    })?;
    encode("rearm_held_longest_seconds", "How long the oldest of them has been so.", |tally| {
        tally.longest_seconds
    })
}

/// How many plans wait for a person, by why they do.
fn encode_plans(store: &Store, kinds: &[String], encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
    let mut counts = BTreeMap::new();
    for kind in kinds {
        for reason in Hold::AWAITING_PERSON {
            counts.insert((kind.clone(), reason), 0_i64);
        }
    }
    for (id, life) in store.resources() {
        if let Some(plan) = life.open_plan()
            && let Some(count) = counts.get_mut(&(id.kind.clone(), plan.reason))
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

/// How far each kind's release has come, and whether it has stopped.
fn encode_releases(query: &Query, kinds: &[String], encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
    let releases = query.releases(&Criteria::new());
    let kinds = BTreeSet::from_iter(kinds);
    // A kind with several reconcilers has a release for each.
    let sum = |kind: &str, value: Figure| -> u64 {
        releases.iter().filter(|one| one.kind == kind).map(value).sum()
    };
    let stages: [(_, Figure); 4] = [
        ("done", |release| release.done),
        ("at_work", |release| release.at_work),
        ("failing", |release| release.failing),
        ("waiting", |release| release.waiting),
    ];
    let help = "Resources in the release that is under way, by how far it has got with them.";
    let mut family = encoder.encode_descriptor("rearm_release_resources", help, None, MetricType::Gauge)?;
    for kind in &kinds {
        for (stage, value) in stages {
            ConstGauge::new(sum(kind, value))
                .encode(family.encode_family(&[("kind", kind.as_str()), ("stage", stage)])?)?;
        }
    }
    let help = "Whether a release cannot go on.";
    let mut family = encoder.encode_descriptor("rearm_release_stopped", help, None, MetricType::Gauge)?;
    for kind in &kinds {
        let stopped = sum(kind, |release| release.stopped.into());
        ConstGauge::new(stopped).encode(family.encode_family(&[("kind", kind.as_str())])?)?;
    }
    Ok(())
}

fn encode_archive_counters(health: ArchiveHealth, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
    for (name, help, value) in [
        ("rearm_archive_failures", "Sends that failed.", health.failures),
        ("rearm_archive_lost_events", "Events that retention dropped before they were sent.", health.lost),
    ] {
        ConstCounter::new(value).encode(encoder.encode_descriptor(
            name,
            help,
            None,
            MetricType::Counter,
        )?)?;
    }
    Ok(())
}

fn replica_gauges(live: &Live) -> [Plain; 3] {
    [
        Plain::new("rearm_leader", "Whether this replica runs attempts.", live.engine.is_some()),
        Plain::new("rearm_ready", "Whether /readyz passes.", live.unready_reason().is_none()),
        Plain::new(
            "rearm_api_server_reachable",
            "Whether the API server has answered in the last 20 s.",
            live.unreachable.is_none(),
        ),
    ]
}

fn archive_gauges(health: ArchiveHealth) -> [Plain; 2] {
    let lag = health.behind_since.map_or(0, |since| since.elapsed().as_secs().cast_signed());
    [
        Plain::new("rearm_archive_lag_seconds", "How long the oldest unsent event has waited.", lag),
        Plain::new("rearm_archive_healthy", "Whether the last send succeeded.", !health.is_failing),
    ]
}

fn store_gauges(store: &Store) -> [Plain; 3] {
    let size = i64::try_from(store.size_on_disk()).unwrap_or(i64::MAX);
    [
        Plain::new("rearm_store_size_bytes", "The store's size on disk.", size),
        Plain::new("rearm_store_healthy", "Whether the store can be written.", store.outage().is_none()),
        Plain::new(
            "rearm_store_damaged",
            "Whether a damaged store was moved aside at start.",
            store.damage().is_some(),
        ),
    ]
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let live = self.0.lock();
        let mut gauges = Vec::from(replica_gauges(&live));
        let store = live.store.clone();
        let archive = live.archive_health;
        // Only the leader has these, and only its store is up to date.
        let kinds = live.engine.as_ref().map(|engine| engine.kinds.clone());
        // The rest goes through every resource, and the probes and the Lease need this lock.
        drop(live);

        if let (Some(store), Some(kinds)) = (&store, &kinds) {
            encode_held(store, kinds, &mut encoder)?;
            encode_plans(store, kinds, &mut encoder)?;
            encode_releases(&Query::new(store.clone()), kinds, &mut encoder)?;
        }
        if let Some(health) = archive {
            encode_archive_counters(health, &mut encoder)?;
            gauges.extend(archive_gauges(health));
        }
        if let Some(store) = &store {
            gauges.extend(store_gauges(store));
        }
        gauges.into_iter().try_for_each(|gauge| gauge.encode(&mut encoder))
    }
}

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gauges").finish_non_exhaustive()
    }
}
