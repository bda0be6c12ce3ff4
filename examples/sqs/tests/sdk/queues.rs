use serde_json::{Value, json};

use crate::bed::{Bed, until};

#[test]
fn a_queue_is_made_mended_kept_under_its_name_and_deleted() {
    let bed = Bed::new();
    let _operator = bed.start();
    bed.apply("jobs", json!({"visibilityTimeout": 45}), json!({}));
    let url = bed.ready("jobs")["status"]["url"].take();
    let timeout = || {
        bed.sqs("GetQueueAttributes", json!({"QueueUrl": url, "AttributeNames": ["All"]}))["Attributes"]["VisibilityTimeout"].take()
    };
    assert_eq!(timeout(), "45");
    bed.sqs("SetQueueAttributes", json!({"QueueUrl": url, "Attributes": {"VisibilityTimeout": "5"}}));
    bed.annotate("jobs", "retry=1");
    until(timeout, |seconds| seconds == "45");
    let events = || bed.kubectl("get events -o json", b"");
    until(events, |all| all.to_string().contains("visibilityTimeout had drifted to 5, and is 45 again"));

    bed.apply("jobs", json!({"name": "other"}), json!({}));
    bed.wait("jobs", |found| found["status"]["lifecycle"]["state"] == "TerminalFailed");
    bed.kubectl("delete queue jobs --wait=false", b"");
    bed.wait("jobs", Value::is_null);
    assert_eq!((bed.queues(), bed.calls("CreateQueue")), (0, 1));
}

#[test]
fn the_place_names_the_account_and_an_object_with_the_region_alone_carries_on() {
    let bed = Bed::new();
    let operator = bed.start();
    bed.apply("jobs", json!({}), json!({}));
    let place = |queue: &Value| queue["status"]["lifecycle"]["outside"]["place"]["words"].clone();
    let words = "account 123456789012 in us-east-1";
    assert_eq!(place(&bed.ready("jobs")), words);
    drop(operator);

    // The digest is the start of the SHA-256 of the words.
    let earlier = json!({"words": "us-east-1", "digest": "487d653406a6aebc"});
    let patch = json!({"status": {"lifecycle": {"outside": {"place": earlier}}}});
    let patched =
        bed.kubectl(&format!("patch queue jobs --subresource=status --type=merge -o json -p {patch}"), b"");
    assert_eq!(place(&patched), "us-east-1");
    let _operator = bed.start();
    bed.annotate("jobs", "retry=1");
    bed.wait("jobs", |queue| place(queue) == words);
    bed.ready("jobs");
    assert_eq!(bed.calls("CreateQueue"), 1);
}

#[test]
fn a_name_that_is_taken_is_a_conflict_and_that_queue_is_never_touched() {
    let bed = Bed::new();
    bed.sqs("CreateQueue", json!({"QueueName": "theirs"}));
    let _operator = bed.start();
    bed.apply("theirs", json!({"visibilityTimeout": 45}), json!({}));
    assert_eq!(bed.fails_with("theirs", "NotOwned")["class"], "Conflict");
    bed.kubectl("delete queue theirs --wait=false", b"");
    bed.wait("theirs", Value::is_null);
    let writes =
        ["CreateQueue", "SetQueueAttributes", "TagQueue", "DeleteQueue"].map(|action| bed.calls(action));
    assert_eq!((bed.queues(), writes), (1, [0; 4]));
}

#[test]
fn a_queue_that_was_deleted_a_moment_ago_is_waited_for_as_long_as_sqs_says() {
    let bed = Bed::new();
    let message =
        "You must wait 6 seconds after deleting a queue before you can create another with the same name.";
    bed.front.lock().refusal = Some(("CreateQueue", "QueueDeletedRecently", message));
    let _operator = bed.start();
    bed.apply("jobs", json!({}), json!({}));
    let cause = bed.fails_with("jobs", "QueueDeletedRecently");
    assert_eq!((&cause["class"], &cause["message"]), (&json!("Transient"), &json!(message)));
    let life = bed.wait("jobs", |found| found["status"]["lifecycle"]["state"] == "RetryBackoff")["status"]["lifecycle"].take();
    let time = |key: &str| life[key].as_str().unwrap().parse::<kube_rearm::jiff::Timestamp>().unwrap();
    assert!(time("nextAttemptAt").duration_since(time("updatedAt")).as_secs() >= 6, "{life}");
    bed.front.lock().refusal = None;
    bed.ready("jobs");
    assert_eq!(bed.queues(), 1);
}

#[test]
fn a_throttle_holds_the_account_and_its_repeats_are_one_cause() {
    let bed = Bed::new();
    bed.front.lock().refusal = Some(("GetQueueUrl", "RequestThrottled", "Request is throttled."));
    let _operator = bed.start();
    bed.apply("first", json!({}), json!({}));
    let cause =
        bed.wait("first", |found| found["status"]["lifecycle"]["rootCause"]["count"].as_u64() >= Some(2));
    let cause = &cause["status"]["lifecycle"]["rootCause"];
    assert_eq!((&cause["class"], &cause["requestId"]), (&json!("Throttled"), &json!("request-1")));
    bed.apply("second", json!({}), json!({}));
    bed.wait("second", |found| found["status"]["lifecycle"]["scopeHeldUntil"].is_string());
    bed.front.lock().refusal = None;
    _ = ["first", "second"].map(|name| bed.ready(name));
    assert_eq!(bed.calls("CreateQueue"), 2);
}

#[test]
fn a_restored_object_finds_its_queue_and_deletes_it_only_once_confirmed() {
    let bed = Bed::new();
    let operator = bed.start();
    bed.apply("jobs", json!({}), json!({}));
    let backup = bed.ready("jobs");
    drop(operator);
    bed.kubectl(r#"patch queue jobs --type=merge -p {"metadata":{"finalizers":null}}"#, b"");
    bed.kubectl("delete queue jobs", b"");
    let key = "kube-rearm.io/identity";
    bed.apply("jobs", json!({}), json!({key: backup["metadata"]["annotations"][key]}));

    let _operator = bed.start();
    assert_eq!(bed.ready("jobs")["status"]["arn"], backup["status"]["arn"]);
    bed.kubectl("delete queue jobs --wait=false", b"");
    let held = bed.wait("jobs", |queue| queue["status"]["lifecycle"]["plan"]["reason"] == "Inherited");
    assert!(held["status"]["lifecycle"]["plan"]["message"].as_str().unwrap().contains("delete queue jobs"));
    assert_eq!(bed.queues(), 1);
    bed.annotate("jobs", "adopt=jobs");
    bed.wait("jobs", Value::is_null);
    assert_eq!((bed.queues(), bed.calls("CreateQueue")), (0, 1));
}
