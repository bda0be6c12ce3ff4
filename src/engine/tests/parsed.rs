use super::*;
use crate::{Period, annotations::*};

fn parsed(options: KindOptions<Widget>, metadata: Value) -> ParsedObject {
    let config = config_with(options, |_| {});
    ParsedObject::of(&object("a", json!({"metadata": metadata})), config.kind(kind()), &config)
}

#[test]
fn a_period_under_the_floor_is_raised_with_a_complaint_and_a_blank_value_is_unset() {
    for (typed, period, complaints) in
        [("999ms", "1s", 1), ("1s", "1s", 0), ("1.5d", "36h", 0), ("never", "never", 0)]
    {
        let found = parsed(KindOptions::new(), json!({"annotations": {RESYNC_PERIOD: typed, RETRY: " "}}));
        assert_eq!(
            (found.resync, found.complaints.len(), found.retry),
            (period.parse::<Period>().ok(), complaints, None)
        );
    }
}

#[test]
fn the_annotation_or_the_authors_test_pauses() {
    for (typed, by_test, paused) in
        [(" Yes", false, true), ("no", true, true), ("no", false, false), ("perhaps", false, false)]
    {
        let options = KindOptions::new().paused_when(move |_| by_test);
        assert_eq!(parsed(options, json!({"annotations": {PAUSED: typed}})).paused, paused);
    }
}

#[test]
fn the_version_of_metadata_is_of_each_key_that_wakes() {
    let version = |metadata| {
        parsed(KindOptions::new().ignore_metadata_keys(|key| key == "ignored"), metadata).metadata_version
    };
    assert_eq!(version(json!({"annotations": {RETRY: "1", "ignored": "1"}})), 0);
    let [label, annotation] = ["labels", "annotations"].map(|part| version(json!({part: {"a": "1"}})));
    assert!(label != 0 && label != annotation);
    assert_eq!(version(json!({"labels": {"a": "1"}, "annotations": {"a": "1"}})), label ^ annotation);
}

#[test]
fn a_kind_is_found_by_its_group_and_its_name_together() {
    let found = [("example.io", "Widget"), ("other.io", "Widget"), ("example.io", "Other")];
    assert_eq!(found.map(|(group, kind)| config().find_kind(group, kind).is_some()), [true, false, false]);
    assert_eq!(Config::key(&target("a")), ("example.io".into(), "Widget".into()));
}
