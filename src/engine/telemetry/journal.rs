//! What the log says of failures: a line when a cause appears, one when it ends, and sums in between.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    engine::model::change::{Change, Occasion},
    lifecycle::{Cause, Lifecycle, Period, WaitReason, time::elapsed},
    text::digest,
};

const SUM_EVERY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(in crate::engine) struct Journal(BTreeMap<u64, Entry>);

struct Entry {
    text: String,
    scope: String,
    began: Timestamp,
    /// How many resources have it now, and had it at most.
    resources: (u64, u64),
    failures: u64,
    /// When it last had a line, and its failures by then.
    told: (Timestamp, u64),
}

fn key(life: &Lifecycle, fingerprint: &str) -> u64 {
    digest([&life.inputs.scope, fingerprint])
}

/// To wait for what is not Ready is ordinary, or has a cause of its own.
fn wait(life: &Lifecycle) -> Option<(u64, &str)> {
    let note =
        life.note().filter(|_| life.wait_reason().is_some_and(|reason| reason != WaitReason::NotReady))?;
    Some((digest([note]), note))
}

/// Earlier causes of the episode count too, so that two which alternate do not fill the log.
fn keys(life: &Lifecycle) -> BTreeSet<u64> {
    let causes = life.root_cause().into_iter().chain(life.latest_failure()).map(|cause| &cause.fingerprint);
    let fingerprints = causes.chain(life.episode.earlier.iter().map(|tally| &tally.fingerprint));
    fingerprints
        .map(|one| key(life, one))
        .chain(wait(life).map(|(key, _)| key))
        .filter(|_| life.closed.is_none())
        .collect()
}

impl Journal {
    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let (id, life) = (&change.resource.id, &*change.resource.life);
        // A namespace that is being deleted takes no Events, so the log must say it too.
        if let Some(plan) = change.new_plan() {
            tracing::warn!(resource = %id, reason = %plan.reason, "awaiting approval: {}", plan.message);
        }
        let before = if matches!(change.occasion, Occasion::TakenUp { .. }) {
            BTreeSet::new()
        } else {
            keys(&change.before)
        };
        let after = if change.occasion == Occasion::Gone { BTreeSet::new() } else { keys(life) };
        for &new in after.difference(&before) {
            let entry = self.0.entry(new).or_insert_with(|| {
                let cause = [life.root_cause(), life.latest_failure()]
                    .into_iter()
                    .flatten()
                    .find(|cause| key(life, &cause.fingerprint) == new);
                let note = wait(life).filter(|(key, _)| *key == new).map(|(_, note)| note.to_owned());
                let (text, scope) =
                    (cause.map(Cause::to_string).or(note).unwrap_or_default(), life.inputs.scope.clone());
                if !text.is_empty() {
                    let request_id = cause.and_then(|cause| cause.request_id.as_deref());
                    tracing::warn!(resource = %id, scope, request_id, "new cause: {text}");
                }
                Entry { text, scope, began: now, resources: (0, 0), failures: 0, told: (now, 0) }
            });
            entry.resources = (entry.resources.0 + 1, entry.resources.1.max(entry.resources.0 + 1));
        }
        for cause in change.records.iter().filter_map(|record| record.event.failure()) {
            self.0
                .get_mut(&key(life, &cause.fingerprint))
                .into_iter()
                .for_each(|entry| entry.count(cause, now));
        }
        for old in before.difference(&after) {
            let Some(entry) = self.0.get_mut(old) else { continue };
            entry.resources.0 -= 1;
            if entry.resources.0 == 0 {
                self.0.remove(old).into_iter().for_each(|entry| entry.end(now));
            }
        }
    }
}

impl Entry {
    fn count(&mut self, cause: &Cause, now: Timestamp) {
        self.failures += 1;
        if self.text.is_empty() {
            self.text = cause.to_string();
        }
        if elapsed(self.told.0, now) >= SUM_EVERY {
            let (resources, failures, request_id) =
                (self.resources.0, self.failures - self.told.1, cause.request_id.as_deref());
            tracing::warn!(
                scope = self.scope,
                resources,
                failures,
                request_id,
                "cause goes on: {}",
                self.text
            );
            self.told = (now, self.failures);
        }
    }

    fn end(self, now: Timestamp) {
        let Self { text, scope, began, resources: (_, resources), failures, .. } = self;
        if !text.is_empty() {
            let lasted = Period::every(Duration::from_secs(elapsed(began, now).as_secs().max(1)));
            tracing::info!(scope, resources, failures, %lasted, "cause ended: {text}");
        }
    }
}
