use super::*;

/// A log with every kind of event but `Trimmed`, and every field set somewhere.
pub(crate) fn everything() -> Rig {
    let mut rig = Rig::new();
    rig.run(Outcome::waiting("Network", "private"));
    rig.give(Input::Wake(Reason::Dependency));
    rig.start();
    rig.give(Input::Remember("id".into(), Some("x".repeat(4100))));
    rig.give(Input::Restart);
    rig.run(Outcome::in_progress(secs(5)));
    rig.give(Input::Remember("id".into(), None));

    rig.start();
    let mut failure =
        failure(Class::Quota, "OverQuota").with_request_id("req-1").with_retry_after(secs(9)).terminal();
    failure.0.step = Some("create".into());
    let mut outcome = Outcome::failed(&failure, rig.now);
    let (api_version, kind, plural) = ("v1".into(), "Secret".into(), "secrets".into());
    let target = Target {
        api_version,
        kind,
        plural,
        namespace: Some("a".into()),
        name: None,
        selector: Some("{}".into()),
    };
    let edges = vec![Edge { target, fields: vec!["status.x".into()], required: true, version: 7 }];
    let inputs =
        Inputs { edges, spec_version: 0, metadata_version: 8, related_version: 9, scope: "project".into() };
    *outcome.report = Report {
        inputs,
        passed: vec!["find".into()],
        forgotten: vec!["old".into()],
        status_changed: true,
        finalizer: false,
    };
    if let AttemptResult::Failed { operator_version, .. } = &mut outcome.result {
        *operator_version = Some("1.0".into());
    }
    rig.end(outcome);
    rig.policy = Policy::default().terminal_period(Period::every(secs(60)));
    rig.give(Input::Restart);
    rig.record(rig.life.restore(
        Some(Origin { store: "other".into(), sequence: 4 }),
        rig.life.clone(),
        rig.now,
    ));
    rig.fail(Failure::unanswered("reset"));
    rig.give(Input::Retry("now".into()));
    rig.give(Input::Paused(true));
    rig.give(Input::Paused(false));
    rig.give(Input::Close(Closure::Left));
    rig.record(rig.life.restore(None, rig.life.clone(), rig.now));
    rig.give(Input::Generation(2));
    rig.run(Outcome { result: AttemptResult::Ready { recheck: Some(secs(60)) }, ..Outcome::ready() });
    rig.give(Input::Deleting(3));
    rig.run(Outcome::ready());
    rig
}

#[test]
fn every_event_reads_as_a_line() {
    let log = everything().log;
    let lines: Vec<_> =
        log.iter().map(|record| format!("{}: {}", record.event.name(), record.event)).collect();
    insta::assert_snapshot!(lines.join("\n"));
    let reasons: Vec<_> = log.iter().filter_map(|record| record.event.rearm_reason()).collect();
    assert_eq!(reasons, [Reason::Dependency, Reason::Resync, Reason::Manual, Reason::Spec]);
    assert_eq!(log.iter().filter_map(|record| record.event.failure()).count(), 2);
}

#[test]
fn a_checkpoint_leaves_out_what_is_not_set() {
    let json = serde_json::to_value(Rig::new().life).unwrap();
    let keys: Vec<_> = json.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["firstSeen", "generation", "nextAttemptAt", "sequence", "since", "state", "updatedAt"]);
}

#[test]
fn states_are_read_in_any_letter_case() {
    assert_eq!(" terminalFAILED ".parse::<State>().unwrap(), State::TerminalFailed);
    assert!("failed".parse::<State>().unwrap_err().to_string().contains("RetryBackoff"));
}
