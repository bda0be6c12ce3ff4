//! An operator as a program: its settings, its start and its stop.

use crate::bed::*;

#[test]
fn unset_and_empty_mean_an_hour_and_only_never_turns_resync_off() {
    let bed = Bed::new();
    for (typed, resync, terminal) in [
        ("", "1h", "1h"),
        (" 1H ", "1h", "1h"),
        ("1d", "24h", "24h"),
        ("90s", "1m30s", "1m30s"),
        ("Never", "never", "1h"),
    ] {
        let operator = bed.start("minimal", &[("REARM_RESYNC_PERIOD", typed), ("REARM_LEASE", "")]);
        assert_has!(
            operator.logs("effective settings"),
            format!("resync_period={resync} terminal_period={terminal} ")
        );
        operator.logs("leading=true");
    }
    bed.start("minimal", &[("REARM_LEASE", " Off ")]).logs("no leader election");
}

#[test]
fn a_bad_setting_stops_the_start_and_is_named() {
    let bed = Bed::new();
    let periods = ["0", "0s", "-1h", "3600", "hourly"].map(|typed| ("REARM_RESYNC_PERIOD", typed, "never"));
    let others = [
        ("REARM_TERMINAL_PERIOD", "0m", "never"),
        ("REARM_MANAGEMENT", "aprove", "full, approve or observe"),
        ("REARM_DELETION_GUARD_AGE", "0", "never"),
        ("REARM_DELETION_LIMIT", "10%", "not a number"),
        ("REARM_LISTEN", "0.0.0.0:0", "REARM_TOKEN"),
        ("REARM_METRICS_LISTEN", "metrics", "not an address"),
        ("REARM_NAMESPACES", "a/b", "namespace"),
        ("REARM_NAMESPACES", "All", "leave it empty"),
        ("REARM_LEASE", "none", "leave it empty"),
        ("REARM_SELECTOR", "a in (", "parse"),
        ("REARM_LEASE", "a/b/c", "NAMESPACE/NAME"),
        ("REARM_STORE", "/proc/version", "cannot open"),
    ];
    for (name, typed, advice) in periods.into_iter().chain(others) {
        let mut operator = bed.start("minimal", &[(name, typed)]);
        assert_eq!(operator.exit_code(), Some(1), "{name}={typed}");
        assert_has!(operator.logs("Error: "), name, advice);
    }
}

#[test]
fn a_second_operator_on_one_store_is_refused_and_the_first_stops_cleanly() {
    let bed = Bed::new();
    let mut first = bed.start("minimal", &[]);
    bed.apply("Widget/w", json!({}));
    bed.kubectl("wait --for=condition=Ready widget/w", "").ok();
    bed.start("minimal", &[]).logs("locked by another process");
    first.terminate();
    assert_eq!(first.exit_code(), Some(0));
    assert!(include_str!("../../examples/minimal.rs").lines().count() < 60);
}

#[test]
fn selectors_split_a_fleet_and_an_object_can_move_between_operators() {
    let bed = Bed::new();
    let other = bed.folder.path().join("other");
    let _one = bed.start("minimal", &[("REARM_SELECTOR", "shard=one")]);
    let _two = bed
        .start("minimal", &[("REARM_SELECTOR", "shard in (two)"), ("REARM_STORE", other.to_str().unwrap())]);
    bed.apply("Widget/w", json!({}));
    let mut stores = Vec::new();
    for shard in ["one", "two"] {
        bed.patch("Widget/w", json!({"metadata": {"labels": {"shard": shard}}, "spec": {"note": shard}}));
        stores.push(bed.reaches("Widget/w", "Ready")["store"].take());
    }
    assert_ne!(stores[0], stores[1]);
    until(|| bed.history("widget/w"), || bed.history("widget/w").contains("left this operator's"));
}
