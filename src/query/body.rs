//! A lifecycle as the routes give it. Programs rely on these names, so the machine's own fields
//! can come and go without changing them.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serializer};
use serde_json::json;

use crate::lifecycle::{Closure, Lifecycle, is_unset};

pub(super) fn serialize<S: Serializer>(life: &Arc<Lifecycle>, serializer: S) -> Result<S::Ok, S::Error> {
    let (episode, inputs, hindsight) = (&life.episode, &life.inputs, &life.hindsight);
    // A flag beside the closure, since a client of the first release refuses one that it does not know.
    let orphaned = life.closed == Some(Closure::Orphaned);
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
        ("closed", json!(if orphaned { Some(Closure::Deleted) } else { life.closed })),
        ("orphaned", json!(orphaned)),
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
        ("plan", json!(life.gated.plan)),
        ("firstSeen", json!(hindsight.first_seen)),
        ("forgottenUntil", json!(hindsight.forgotten_until)),
        ("past", json!(hindsight.past)),
        ("episodeSince", json!(hindsight.episode_since)),
        ("waitingSince", json!(hindsight.waiting_since)),
        ("pausedSince", json!(hindsight.paused_since)),
        ("deletingSince", json!(hindsight.deleting_since)),
    ];
    serializer.collect_map(always.into_iter().chain(if_set.into_iter().filter(|(_, value)| !is_unset(value))))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Lifecycle>, D::Error> {
    #[derive(Deserialize)]
    struct Body {
        #[serde(flatten)]
        life: Lifecycle,
        #[serde(default)]
        orphaned: bool,
    }
    let Body { life, orphaned } = Body::deserialize(deserializer)?;
    Ok(Arc::new(Lifecycle { closed: orphaned.then_some(Closure::Orphaned).or(life.closed), ..life }))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn it_is_what_the_first_release_gave() {
        for line in include_str!("../../migrations/format-1/checkpoints.jsonl").lines() {
            let body =
                serialize(&serde_json::from_str(line).unwrap(), serde_json::value::Serializer).unwrap();
            assert_eq!(body, line.parse::<Value>().unwrap());
        }
    }

    #[test]
    fn an_orphan_reads_as_deleted_to_a_client_that_knows_no_better() {
        let life = Arc::new(Lifecycle { closed: Some(Closure::Orphaned), ..Lifecycle::default() });
        let body = serialize(&life, serde_json::value::Serializer).unwrap();
        assert_eq!((body["closed"].as_str(), deserialize(&body).unwrap()), (Some("Deleted"), life));
    }
}
