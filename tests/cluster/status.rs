//! What a real API server makes of the status and the Events.

use std::sync::Arc;

use crate::bed::*;

#[test]
fn an_object_that_does_not_decode_is_invalid_and_holds_up_no_other() {
    let bed = Bed::new();
    bed.apply("Thing/bad", json!({"size": 1_u64 << 40}));
    assert_eq!(bed.get("Thing/bad")["status"], json!({"observedGeneration": -1}));
    bed.apply("Thing/good", json!({}));
    bed.operate(bed.operator().manage(script!((), |_, _, _| Ok(Progress::Ready))));
    bed.reaches("Thing/good", "Ready");
    assert_has!(bed.reaches("Thing/bad", "TerminalFailed")["rootCause"], "Invalid", "spec.size");
    bed.apply("Thing/bad", json!({"size": 1}));
    bed.reaches("Thing/bad", "Ready");
}

#[test]
fn a_megabyte_that_echoes_a_password_is_accepted_and_the_password_is_nowhere() {
    let bed = Bed::new();
    bed.operate(bed.operator().manage(script!((), |_, _, attempt| {
        attempt.require::<k8s_openapi::api::core::v1::Secret>("login").await?;
        let body = format!("wrong password hunter22 \0\u{1b} {}", "é".repeat(1 << 19));
        Err(Failure::from_reply(http::StatusCode::UNAUTHORIZED, &Default::default(), body)
            .with_code("9 odd/code"))
    })));
    bed.apply("Secret/login", json!({"password": "hunter22"}));
    bed.apply("Thing/a", json!({}));
    bed.reaches("Thing/a", "RetryBackoff");
    let events = bed.wait("Event/", |list| list["items"][0].is_object());
    for text in [events.to_string(), bed.get("Thing/a").to_string(), bed.history("thing/a")] {
        assert!(text.contains("wrong password [redacted]") && !text.contains("hunter22"), "{text}");
    }
}

#[test]
fn another_writers_condition_is_left_alone() {
    let bed = Bed::new();
    bed.apply("Thing/a", json!({}));
    let theirs = json!({"type": "Audited", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    bed.patch("Thing/a/status", json!({"status": {"conditions": [theirs]}}));
    bed.operate(bed.operator().manage(script!((), |_, _, attempt| {
        attempt.set_status(seen("mine"));
        Ok(Progress::Ready)
    })));
    bed.reaches("Thing/a", "Ready");
    let found = bed.get("Thing/a");
    assert_eq!((condition(&found, "Audited"), &found["status"]["seen"]), (theirs, &json!("mine")));
}

#[test]
fn the_late_result_of_an_attempt_that_blocked_its_thread_changes_nothing() {
    let bed = Bed::new();
    let gate = Arc::new(std::sync::Barrier::new(2));
    bed.operate(bed.operator().attempt_timeout(SECOND).manage(script!(gate, |gate, _, attempt| {
        if attempt.lifecycle().attempts() > 1 {
            return Err(Failure::invalid("the later attempt"));
        }
        tokio::task::block_in_place(|| gate.wait());
        Ok(Progress::Ready)
    })));
    bed.apply("Thing/a", json!({}));
    bed.reaches("Thing/a", "TerminalFailed");
    gate.wait();
    bed.fail_again("Thing/a");
    let history = bed.history("thing/a");
    assert!(history.contains("AttemptTimedOut") && !history.contains("succeeded"), "{history}");
}

#[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[kube(group = "test.kube-rearm.io", version = "v1", kind = "Strict", namespaced, status = "StrictStatus")]
struct StrictSpec {}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct StrictStatus {
    id: Option<String>,
    #[schemars(length(max = 3))]
    zone: Option<String>,
    #[serde(flatten)]
    rearm: kube_rearm::Status,
}

struct Stricts;

#[kube_rearm::async_trait]
impl kube_rearm::Reconciler for Stricts {
    type Resource = Strict;

    async fn reconcile(&self, _: &Strict, attempt: &kube_rearm::Attempt) -> Outcome {
        attempt.set_status(json!({"id": "kept", "zone": "much too long"}));
        Ok(Progress::Ready)
    }
}

#[test]
fn a_field_that_the_crd_refuses_is_named_and_the_rest_is_published_until_the_crd_is_mended() {
    let (bed, crd) = (Bed::new(), json!(kube_rearm::crd::<Strict>()));
    bed.install(&crd);
    bed.operate(bed.operator().manage(Stricts));
    bed.apply("Strict/a", json!({}));
    assert_has!(
        bed.reaches("Strict/a", "TerminalFailed")["rootCause"],
        "StatusRefused",
        "status.zone",
        "Too long"
    );
    assert_eq!(bed.get("Strict/a")["status"]["id"], "kept");
    assert_has!(bed.rearm("why strict/a").ok(), "status.zone", "Fix the CRD");

    bed.install(crd.to_string().replace("\"maxLength\":3,", "").parse::<Value>().unwrap());
    bed.reaches("Strict/a", "Ready");
    assert_eq!(bed.get("Strict/a")["status"]["zone"], "much too long");
}
