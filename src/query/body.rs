//! A lifecycle as the routes give it. Programs rely on these names, so the machine's own fields
//! can come and go without changing them.

use std::sync::Arc;

use serde::Serializer;
use serde_json::json;

use crate::lifecycle::{Lifecycle, is_unset};

pub(super) fn lifecycle<S: Serializer>(life: &Arc<Lifecycle>, serializer: S) -> Result<S::Ok, S::Error> {
    let (episode, inputs) = (&life.episode, &life.inputs);
    let always = [
        ("state", json!(life.state)),
        ("since", json!(life.since)),
        ("updatedAt", json!(life.updated_at)),
        ("sequence", json!(life.sequence)),
        ("generation", json!(life.generation)),
    ];
    let if_set = [
        ("attempts", json!(life.attempts)),
        ("running", json!(life.running)),
        ("nextAttemptAt", json!(life.next_attempt_at)),
        ("deleting", json!(life.deleting)),
        ("paused", json!(life.paused)),
        ("closed", json!(life.closed)),
        ("rootCause", json!(episode.root_cause)),
        ("latestFailure", json!(episode.latest_failure)),
        ("unresolved", json!(episode.unresolved)),
        ("earlier", json!(episode.earlier)),
        ("failingSince", json!(episode.failing_since)),
        ("backoffSince", json!(episode.backoff_since)),
        ("dependencyChanged", json!(episode.dependency_changed)),
        ("stalled", json!(episode.stalled)),
        ("edges", json!(inputs.edges)),
        ("metadataVersion", json!(inputs.metadata_version)),
        ("relatedVersion", json!(inputs.related_version)),
        ("scope", json!(inputs.scope)),
        ("waitingFor", json!(life.waiting_for)),
        ("note", json!(life.note)),
        ("remembered", json!(life.remembered)),
        ("retryToken", json!(life.retry_token)),
        ("recheckMs", json!(life.recheck_ms)),
        ("heldUntil", json!(life.held_until)),
        ("throttled", json!(life.throttled)),
        ("operatorVersion", json!(life.operator_version)),
        ("statusSequence", json!(life.status_sequence)),
        ("restoredFrom", json!(life.restored_from)),
    ];
    serializer.collect_map(always.into_iter().chain(if_set.into_iter().filter(|(_, value)| !is_unset(value))))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn it_is_what_the_first_release_gave() {
        for line in include_str!("../../migrations/format-1/checkpoints.jsonl").lines() {
            let body =
                lifecycle(&serde_json::from_str(line).unwrap(), serde_json::value::Serializer).unwrap();
            assert_eq!(body, line.parse::<Value>().unwrap());
        }
    }
}
