//! What the log says of failures: a line when a cause appears, one when it ends, and sums in between.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    engine::model::change::{Change, Occasion, Resource},
    lifecycle::{Cause, Lifecycle, Period, WaitReason, time::elapsed},
    text::digest,
};

/// The least time between two lines about a cause that goes on.
const SUM_EVERY: Duration = Duration::from_secs(300);

/// The digest by which resources share an entry: of a scope and a fingerprint, or of the note of a wait.
type Key = u64;

/// The causes that at least one resource has.
#[derive(Default)]
pub(in crate::engine) struct Journal(BTreeMap<Key, Entry>);

struct Entry {
    /// Empty while only the fingerprint is known, as for an earlier cause of an episode after a restart.
    text: String,
    scope: String,
    began: Timestamp,
    /// How many resources have the cause.
    resources: u64,
    /// The most that have had it at once.
    peak_resources: u64,
    failures: u64,
    /// When the cause last had a line.
    logged_at: Timestamp,
    /// What `failures` was then.
    logged_failures: u64,
}

fn failure_key(life: &Lifecycle, fingerprint: &str) -> Key {
    digest([&life.inputs.scope, fingerprint])
}

fn wait_key(note: &str) -> Key {
    digest([note])
}

/// The note of a wait that counts as a cause, such as one for a forbidden kind.
fn wait_note(life: &Lifecycle) -> Option<&str> {
    match life.wait_reason()? {
        // To wait for what is not Ready is ordinary, or that dependency has a cause of its own.
        WaitReason::NotReady => None,
        _ => life.note(),
    }
}

/// The root cause and the latest failure, which are the causes that a lifecycle keeps whole.
fn whole_causes(life: &Lifecycle) -> impl Iterator<Item = &Cause> {
    life.root_cause().into_iter().chain(life.latest_failure())
}

/// The keys of all the causes that a resource has.
fn keys(life: &Lifecycle) -> BTreeSet<Key> {
    if life.closed.is_some() {
        return BTreeSet::new();
    }
    let current = whole_causes(life).map(|cause| &cause.fingerprint);
    // Earlier causes of the episode count too, so that two which alternate do not fill the log.
    let earlier = life.episode.earlier.iter().map(|tally| &tally.fingerprint);
    let failures = current.chain(earlier).map(|fingerprint| failure_key(life, fingerprint));
    failures.chain(wait_note(life).map(wait_key)).collect()
}

impl Journal {
    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let resource = &change.resource;
        // A namespace that is being deleted takes no Events, so the log must say it too.
        if let Some(plan) = change.new_plan() {
            tracing::warn!(resource = %resource.id, reason = %plan.reason, "awaiting approval: {}", plan.message);
        }
        let before = match change.occasion {
            // Whatever its stored lifecycle says, this journal has not counted it yet.
            Occasion::TakenUp { .. } => BTreeSet::new(),
            _ => keys(&change.before),
        };
        let after = match change.occasion {
            Occasion::Gone => BTreeSet::new(),
            _ => keys(&resource.life),
        };

        for &key in after.difference(&before) {
            self.add_resource(key, resource, now);
        }
        for cause in change.records.iter().filter_map(|record| record.event.failure()) {
            if let Some(entry) = self.0.get_mut(&failure_key(&resource.life, &cause.fingerprint)) {
                entry.count_failure(cause, now);
            }
        }
        for &key in before.difference(&after) {
            self.remove_resource(key, now);
        }
    }

    fn add_resource(&mut self, key: Key, resource: &Resource, now: Timestamp) {
        let entry = self.0.entry(key).or_insert_with(|| Entry::begin(key, resource, now));
        entry.resources += 1;
        entry.peak_resources = entry.peak_resources.max(entry.resources);
    }

    fn remove_resource(&mut self, key: Key, now: Timestamp) {
        let Some(entry) = self.0.get_mut(&key) else { return };
        debug_assert!(entry.resources > 0, "an entry goes with its last resource");
        entry.resources -= 1;
        if entry.resources == 0 {
            entry.log_end(now);
            self.0.remove(&key);
        }
    }
}

impl Entry {
    /// Logs a cause that `resource` is the first to have.
    fn begin(key: Key, resource: &Resource, now: Timestamp) -> Self {
        let life = &*resource.life;
        let cause = whole_causes(life).find(|cause| failure_key(life, &cause.fingerprint) == key);
        let text = match (cause, wait_note(life)) {
            (Some(cause), _) => cause.to_string(),
            (None, Some(note)) if wait_key(note) == key => note.to_owned(),
            _ => String::new(),
        };
        let scope = life.inputs.scope.clone();
        if !text.is_empty() {
            let request_id = cause.and_then(|cause| cause.request_id.as_deref());
            tracing::warn!(resource = %resource.id, scope, request_id, "new cause: {text}");
        }
        Self {
            text,
            scope,
            began: now,
            resources: 0,
            peak_resources: 0,
            failures: 0,
            logged_at: now,
            logged_failures: 0,
        }
    }

    /// Counts one failure, and logs the sum since the last line if that is long enough ago.
    fn count_failure(&mut self, cause: &Cause, now: Timestamp) {
        self.failures += 1;
        if self.text.is_empty() {
            self.text = cause.to_string();
        }
        if elapsed(self.logged_at, now) >= SUM_EVERY {
            tracing::warn!(
                scope = self.scope,
                resources = self.resources,
                failures = self.failures - self.logged_failures,
                request_id = cause.request_id.as_deref(),
                "cause goes on: {}",
                self.text
            );
            self.logged_at = now;
            self.logged_failures = self.failures;
        }
    }

    fn log_end(&self, now: Timestamp) {
        if self.text.is_empty() {
            return;
        }
        let lasted = Period::every(Duration::from_secs(elapsed(self.began, now).as_secs().max(1)));
        tracing::info!(
            scope = self.scope,
            resources = self.peak_resources,
            failures = self.failures,
            %lasted,
            "cause ended: {}",
            self.text
        );
    }
}
