//! Prometheus metrics. Labels are bounded: kinds, states, classes and reasons, and never any text.

use std::{collections::BTreeMap, fmt, time::Duration};

use jiff::Timestamp;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{
    engine::{
        config::Config,
        model::change::{Activity, Change, Loop, Occasion, Uid},
    },
    failure::Class,
    lifecycle::{Fact, State, time::elapsed},
};

/// Series with the label `kind`.
type ByKind<M> = Family<[(&'static str, String); 1], M, fn() -> M>;
/// Series with the label `kind` and one more.
type ByKindAnd<M> = Family<[(&'static str, String); 2], M>;

/// The series of one operator, which outlast each term's engine. Clones share them, and `register` says what each means.
#[derive(Clone, Debug)]
pub(crate) struct Metrics {
    resources: ByKindAnd<Gauge>,
    attempts: ByKind<Counter>,
    failures: ByKindAnd<Counter>,
    rearms: ByKindAnd<Counter>,
    write_failures: ByKind<Counter>,
    time_to_ready: ByKind<Histogram>,
    queue_delay: ByKind<Histogram>,
    contradictions: ByKind<Counter>,
    orphans: ByKind<Counter>,
    loops: ByKindAnd<Counter>,
    standing_back: ByKind<Gauge>,
    blind_watches: Gauge,
    dropped_events: Counter,
}

/// One engine's way to update the [`Metrics`]. Dropping it sets the gauges to zero, since a replica that
/// does not lead has no resources.
pub(in crate::engine) struct Meter {
    metrics: Metrics,
    kinds: Vec<String>,
    /// When each resource that is not Ready last was, or was first seen.
    unready_since: BTreeMap<Uid, Timestamp>,
}

fn by_kind(kind: &str) -> [(&'static str, String); 1] {
    [("kind", kind.into())]
}

fn by_kind_and(kind: &str, label: &'static str, value: impl fmt::Debug) -> [(&'static str, String); 2] {
    [("kind", kind.into()), (label, format!("{value:?}"))]
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            resources: Family::default(),
            attempts: Family::default(),
            failures: Family::default(),
            rearms: Family::default(),
            write_failures: Family::default(),
            time_to_ready: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.0625, 4.0, 11))
            }),
            queue_delay: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 11))),
            contradictions: Family::default(),
            orphans: Family::default(),
            loops: Family::default(),
            standing_back: Family::default(),
            blind_watches: Gauge::default(),
            dropped_events: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn register(&self, registry: &mut Registry) {
        let this = self.clone();
        registry.register("rearm_resources", "Resources by kind and state", this.resources);
        registry.register("rearm_attempts", "Attempts started, resyncs included", this.attempts);
        registry.register("rearm_failures", "Failed attempts by class", this.failures);
        registry.register("rearm_rearms", "Re-arms by reason", this.rearms);
        registry.register("rearm_write_failures", "Writes to an object that failed", this.write_failures);
        registry.register(
            "rearm_time_to_ready_seconds",
            "From first seen or last Ready, to Ready",
            this.time_to_ready,
        );
        registry.register("rearm_queue_delay_seconds", "From due to started", this.queue_delay);
        registry.register(
            "rearm_contradictions",
            "Objects that had gone back, or came from a backup",
            this.contradictions,
        );
        registry.register("rearm_orphans", "Objects that went without their cleanup", this.orphans);
        registry.register("rearm_loops", "Wakes and mends of resources that go round in a loop", this.loops);
        registry.register(
            "rearm_standing_back",
            "Resources that are left to a second operator",
            this.standing_back,
        );
        registry.register("rearm_blind_watches", "Watches that have failed for 20 s", this.blind_watches);
        registry.register(
            "rearm_events_dropped",
            "Kubernetes Events that were not posted",
            this.dropped_events,
        );
    }
}

impl Meter {
    /// Series start at zero, so that `rate` and `absent` work from the first scrape.
    pub fn new(metrics: Metrics, config: &Config) -> Self {
        let kinds: Vec<_> = config.kinds.iter().map(|kind| kind.target.kind.clone()).collect();
        for kind in &kinds {
            for counter in
                [&metrics.attempts, &metrics.write_failures, &metrics.contradictions, &metrics.orphans]
            {
                counter.get_or_create(&by_kind(kind)).inc_by(0);
            }
            for of in [Loop::Wake, Loop::Drift] {
                metrics.loops.get_or_create(&by_kind_and(kind, "loop", of)).inc_by(0);
            }
            for class in Class::ALL {
                metrics.failures.get_or_create(&by_kind_and(kind, "class", class)).inc_by(0);
            }
        }
        let meter = Self { metrics, kinds, unready_since: BTreeMap::new() };
        meter.reset_gauges();
        meter
    }

    fn reset_gauges(&self) {
        self.unhealthy(0);
        for kind in &self.kinds {
            self.metrics.standing_back.get_or_create(&by_kind(kind)).set(0);
            for state in State::ALL {
                self.metrics.resources.get_or_create(&by_kind_and(kind, "state", state)).set(0);
            }
        }
    }

    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        self.count_states(change);
        self.count_yielded(change);
        self.count_events(change);
        self.measure_time_to_ready(change, now);
    }

    /// Moves the resource from the gauge of its old state to that of its new one. A closed log counts in none.
    fn count_states(&self, change: &Change) {
        let kind = &change.resource.id.kind;
        let is_new = matches!(change.occasion, Occasion::TakenUp { .. });
        let life = &change.resource.life;
        let stays = (change.before.state, change.before.closed) == (life.state, life.closed);
        if stays && !is_new && change.occasion != Occasion::Gone {
            return;
        }
        if !is_new && change.before.closed.is_none() {
            self.metrics.resources.get_or_create(&by_kind_and(kind, "state", change.before.state)).dec();
        }
        if change.occasion != Occasion::Gone && life.closed.is_none() {
            self.metrics.resources.get_or_create(&by_kind_and(kind, "state", life.state)).inc();
        }
    }

    /// Counts the resources that are left to another operator.
    fn count_yielded(&self, change: &Change) {
        let step = match change.occasion {
            Occasion::Yielded => 1,
            Occasion::TakenBack => -1,
            Occasion::Gone if change.resource.activity == Activity::Yielded => -1,
            _ => return,
        };
        self.metrics.standing_back.get_or_create(&by_kind(&change.resource.id.kind)).inc_by(step);
    }

    fn count_events(&self, change: &Change) {
        let kind = &change.resource.id.kind;
        for event in change.records.iter().map(|record| &record.event) {
            if let Some(cause) = event.failure() {
                self.metrics.failures.get_or_create(&by_kind_and(kind, "class", cause.class)).inc();
            }
            if let Some(reason) = event.rearm_reason() {
                self.metrics.rearms.get_or_create(&by_kind_and(kind, "reason", reason)).inc();
            }
            if let Fact::Contradicted { .. } = event.0 {
                self.metrics.contradictions.get_or_create(&by_kind(kind)).inc();
            }
        }
    }

    fn measure_time_to_ready(&mut self, change: &Change, now: Timestamp) {
        let resource = &change.resource;
        if resource.life.state != State::Ready && change.occasion != Occasion::Gone {
            self.unready_since.entry(resource.uid.clone()).or_insert(now);
            return;
        }
        let Some(since) = self.unready_since.remove(&resource.uid) else { return };
        // Only an attempt that made it Ready is measured, and not a cleanup.
        if matches!(change.occasion, Occasion::Ended { .. }) && resource.life.closed.is_none() {
            let seconds = elapsed(since, now).as_secs_f64();
            self.metrics.time_to_ready.get_or_create(&by_kind(&resource.id.kind)).observe(seconds);
        }
    }

    /// Counts an attempt that has started `delay` after it was due.
    pub fn started(&self, kind: &str, delay: Duration) {
        self.metrics.attempts.get_or_create(&by_kind(kind)).inc();
        self.metrics.queue_delay.get_or_create(&by_kind(kind)).observe(delay.as_secs_f64());
    }

    pub fn write_failed(&self, kind: &str) {
        self.metrics.write_failures.get_or_create(&by_kind(kind)).inc();
    }

    pub fn orphaned(&self, kind: &str) {
        self.metrics.orphans.get_or_create(&by_kind(kind)).inc();
    }

    pub fn looped(&self, kind: &str, of: Loop) {
        self.metrics.loops.get_or_create(&by_kind_and(kind, "loop", of)).inc();
    }

    pub fn dropped_events(&self, count: u64) {
        self.metrics.dropped_events.inc_by(count);
    }

    /// Sets how many watches are unhealthy.
    pub fn unhealthy(&self, watches: usize) {
        self.metrics.blind_watches.set(watches.try_into().unwrap_or(i64::MAX));
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.reset_gauges();
    }
}
