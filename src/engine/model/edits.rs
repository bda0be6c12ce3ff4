//! Whether an object that is not Ready is only applying an edit, and has met no trouble with it.
//!
//! Such an object is expected back soon, so those that require it and are Ready wait for it, and stay Ready.

use kube::api::DynamicObject;
use serde_json::Value;

use crate::{lifecycle::Target, status::patch::find_condition};

/// The reasons of a Deployment's `Progressing` condition while it rolls out.
const ROLLING_OUT: [&str; 3] = ["NewReplicaSetCreated", "FoundNewReplicaSet", "ReplicaSetUpdated"];
/// The reasons for `Ready=False` that tell of no trouble: this library's two, and the one that Flux has.
const AT_WORK: [&str; 3] = ["Pending", "Provisioning", "Progressing"];

/// Whether `object`, which is not Ready, is so only because its controller is at work on a new spec.
pub(in crate::engine) fn is_being_applied(kind: &Target, object: &DynamicObject) -> bool {
    let metadata = &object.metadata;
    // The first generation is no edit. It may be another object under the same name.
    let Some(generation) = metadata.generation.filter(|generation| *generation > 1) else { return false };
    if metadata.deletion_timestamp.is_some() {
        return false;
    }
    let status = &object.data["status"];
    let checkpoint = &status["lifecycle"];
    if checkpoint["store"].is_string() {
        let is_of_this_object = checkpoint["uid"].as_str() == metadata.uid.as_deref();
        return is_of_this_object && by_checkpoint(checkpoint, generation);
    }
    let is_true = |name| find_condition(status, name).is_some_and(|condition| condition["status"] == "True");
    if is_true("Stalled") {
        return false;
    }
    let is_unseen = status["observedGeneration"].as_i64().is_some_and(|observed| observed < generation);
    // A controller is also `Reconciling` while it retries or waits, and then says why it is not Ready.
    let has_trouble = find_condition(status, "Ready").is_some_and(|ready| {
        ready["status"] == "False" && !AT_WORK.iter().any(|reason| ready["reason"] == *reason)
    });
    let is_at_work = is_true("Reconciling") && !has_trouble;
    is_unseen || is_at_work || is_rolling_out(kind, &object.data["spec"], status)
}

/// The rule for any operator that is built on this library.
fn by_checkpoint(checkpoint: &Value, generation: i64) -> bool {
    let applied = match checkpoint["state"].as_str() {
        Some("Ready") => checkpoint["generation"].as_i64(),
        Some("Pending" | "Provisioning") => checkpoint["appliedGeneration"].as_i64(),
        _ => None,
    };
    let has_trouble = checkpoint["rootCause"].is_object() || checkpoint["paused"] == true;
    applied.is_some_and(|applied| applied < generation) && !has_trouble
}

/// Whether a built-in workload is replacing its Pods. One that has only lost a Pod is not.
fn is_rolling_out(kind: &Target, spec: &Value, status: &Value) -> bool {
    let strategy = &spec["updateStrategy"];
    // Under these, old Pods can stay for ever.
    if strategy["type"] == "OnDelete" || strategy["rollingUpdate"]["partition"].as_i64() > Some(0) {
        return false;
    }
    match (kind.group(), kind.kind.as_str()) {
        ("apps", "Deployment") => find_condition(status, "Progressing")
            .is_some_and(|progressing| ROLLING_OUT.iter().any(|reason| progressing["reason"] == *reason)),
        ("apps", "StatefulSet") => status["currentRevision"] != status["updateRevision"],
        ("apps", "DaemonSet") => {
            let count = |field: &str| status[field].as_i64().unwrap_or(0);
            count("updatedNumberScheduled") < count("desiredNumberScheduled")
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judge(kind: &str, generation: i64, status: Value) -> bool {
        let target = Target { api_version: "apps/v1".into(), kind: kind.into(), ..Target::default() };
        let object = json!({"metadata": {"uid": "u", "generation": generation}, "status": status});
        is_being_applied(&target, &serde_json::from_value(object).unwrap())
    }

    #[test]
    fn a_checkpoint_must_show_an_earlier_success_and_no_trouble() {
        let with = |more: Value| {
            let mut checkpoint = json!({"store": "s", "uid": "u", "state": "Provisioning", "generation": 2, "appliedGeneration": 1});
            json_patch::merge(&mut checkpoint, &more);
            judge("Widget", 2, json!({"lifecycle": checkpoint}))
        };
        assert!(with(json!({})) && with(json!({"state": "Ready", "generation": 1})));
        for not_an_edit in [
            json!({"appliedGeneration": null}),
            json!({"appliedGeneration": 2}),
            json!({"rootCause": {}}),
            json!({"paused": true}),
            json!({"state": "AwaitingDependency"}),
            json!({"state": "RetryBackoff"}),
            json!({"uid": "of a backup"}),
        ] {
            assert!(!with(not_an_edit.clone()), "{not_an_edit}");
        }
    }

    #[test]
    fn with_no_checkpoint_an_object_that_retries_or_waits_is_applying_no_edit() {
        let with = |ready: &str, reason: &str| {
            let conditions = json!([
                {"type": "Ready", "status": ready, "reason": reason},
                {"type": "Reconciling", "status": "True", "reason": reason},
            ]);
            judge("Widget", 2, json!({"observedGeneration": 2, "conditions": conditions}))
        };
        assert!(with("False", "Provisioning") && with("Unknown", "Fetching"));
        assert!(!with("False", "OverQuota") && !with("False", "DependencyNotReady"));
    }

    #[test]
    fn another_controllers_object_is_judged_by_its_conditions_and_its_rollout() {
        let with = |name: &str, reason: &str| json!({"observedGeneration": 2, "conditions": [{"type": name, "status": "True", "reason": reason}]});
        assert!(judge("Widget", 3, with("Ready", "")) && judge("Widget", 2, with("Reconciling", "")));
        assert!(!judge("Widget", 1, with("Reconciling", "")) && !judge("Widget", 3, with("Stalled", "")));
        assert!(judge("Deployment", 2, with("Progressing", "ReplicaSetUpdated")));
        for reason in ["NewReplicaSetAvailable", "ProgressDeadlineExceeded"] {
            assert!(!judge("Deployment", 2, with("Progressing", reason)));
        }
        let revisions = |update| json!({"currentRevision": "a", "updateRevision": update});
        assert!(judge("StatefulSet", 2, revisions("b")) && !judge("StatefulSet", 2, revisions("a")));
        let updated = |count| json!({"desiredNumberScheduled": 3, "updatedNumberScheduled": count});
        assert!(judge("DaemonSet", 2, updated(2)) && !judge("DaemonSet", 2, updated(3)));
        let kind = Target { api_version: "apps/v1".into(), kind: "StatefulSet".into(), ..Target::default() };
        for strategy in [json!({"type": "OnDelete"}), json!({"rollingUpdate": {"partition": 1}})] {
            assert!(!is_rolling_out(&kind, &json!({"updateStrategy": strategy}), &revisions("b")));
        }
    }
}
