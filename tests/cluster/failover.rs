//! Two replicas of the Neutron operator, and a Lease of the default 15 s.

use std::{sync::Arc, time::Instant};

use axum::extract::Path;
use parking_lot::Mutex;

use crate::{
    bed::*,
    process::{DEPLOYED, Process},
};

/// When each replica's call began and ended.
type Calls = Arc<Mutex<Vec<(String, &'static str)>>>;

struct Ending(Calls, String);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.lock().push((self.1.clone(), "ended"));
    }
}

/// A Neutron that never answers the create of `slow`, and refuses any other. The second replica's
/// attempt begins with a look.
fn neutron(bed: &Bed, calls: Calls) -> String {
    let looks = calls.clone();
    let find = async move |Path(replica): Path<String>| {
        looks.lock().extend((replica == "second").then_some((replica, "began")));
        r#"{"networks": []}"#
    };
    let create = async move |Path(replica): Path<String>, body: String| {
        if body.contains("slow") {
            calls.lock().push((replica.clone(), "began"));
            let _ending = Ending(calls.clone(), replica);
            std::future::pending::<()>().await;
        }
        (http::StatusCode::BAD_REQUEST, "the mtu is malformed")
    };
    bed.serve(axum::Router::new().route("/{replica}/v2.0/networks", axum::routing::get(find).post(create)))
}

/// Gives how long the second replica took to start an attempt after `strike`.
fn hand_over(slow: bool, strike: impl FnOnce(&mut Process, &crate::proxy::Proxy)) -> std::time::Duration {
    let (bed, calls) = (Bed::alone(), Calls::default());
    bed.kubectl("delete lease neutron-operator --ignore-not-found -n neutron-operator", "").ok();
    let (url, proxy) = (neutron(&bed, calls.clone()), bed.proxy());
    let replica = |name: &str, port| {
        let (kubeconfig, store) = (bed.kubeconfig_with(DEPLOYED, port), bed.folder.path().join(name));
        let own = [("KUBECONFIG", kubeconfig.to_str().unwrap()), ("REARM_STORE", store.to_str().unwrap())];
        bed.start(
            "neutron",
            &[own[0], own[1], ("REARM_LEASE", "neutron-operator"), ("NEUTRON_URL", &format!("{url}/{name}"))],
        )
    };
    let mut first = replica("first", Some(proxy.port));
    bed.apply("Network/refused", json!({}));
    let before = bed.reaches("Network/refused", "TerminalFailed");
    if slow {
        bed.apply("Network/slow", json!({}));
        bed.reaches("Network/slow", "Provisioning");
    }
    let second = replica("second", None);
    until(|| second.log(), || bed.fetch(&format!("{}/readyz", second.url("REARM_METRICS_LISTEN"))).0 == 200);
    assert_eq!(bed.fetch(&second.url("REARM_LISTEN")).0, 503, "it stands by");

    strike(&mut first, &proxy);
    let struck = Instant::now();
    bed.apply("Network/slow", json!({}));
    until(|| second.log(), || calls.lock().iter().any(|(replica, _)| replica == "second"));
    let took = struck.elapsed();
    println!("the second replica took over after {took:.1?}");
    let mut order: Vec<_> = calls.lock().iter().map(|(replica, what)| format!("{replica} {what}")).collect();
    order.dedup();
    assert_eq!(order, ["first began", "first ended", "second began"][if slow { 0 } else { 2 }..]);

    let held =
        bed.rearm(&format!("why network/refused -o json --server {}", second.url("REARM_LISTEN"))).json();
    for after in [held, bed.life("Network/refused")] {
        assert_eq!(
            [&after["rootCause"], &after["nextAttemptAt"]],
            [&before["rootCause"], &before["nextAttemptAt"]]
        );
    }
    assert!(!second.log().contains("no leader election"));
    took
}

#[test]
fn the_other_replica_takes_over_from_a_leader_that_is_killed() {
    assert!(hand_over(true, |leader, _| leader.child.kill().unwrap()) < 20 * SECOND);
}

#[test]
fn a_leader_that_is_cut_off_stops_its_attempts_before_the_other_takes_over() {
    assert!(hand_over(true, |_, proxy| proxy.cut.send(true).unwrap()) < 20 * SECOND);
}

#[test]
fn sigterm_hands_over_without_waiting_for_the_lease() {
    let terminate = |leader: &mut Process, _: &_| {
        leader.terminate();
        assert_eq!(leader.exit_code(), Some(0));
    };
    assert!(hand_over(false, terminate) < 10 * SECOND);
}

#[test]
fn a_browser_with_the_token_follows_a_failover_by_itself() {
    let (bed, mut browser) = (Bed::new(), crate::common::browser::Browser::new());
    let replica = |name: &str| {
        let store = bed.folder.path().join(name);
        bed.start("minimal", &[("REARM_STORE", store.to_str().unwrap()), ("REARM_TOKEN", "sesame")])
    };
    let first = replica("first");
    bed.apply("Widget/w", json!({}));
    bed.reaches("Widget/w", "Ready");
    let second = replica("second");
    until(|| second.log(), || bed.probe(&second, "readyz").0 == 200);
    let with_token = |replica: &Process| replica.url("REARM_LISTEN").replace("://", "://anyone:sesame@");

    assert_eq!(bed.fetch(&first.url("REARM_LISTEN")).0, 401);
    assert_has!(browser.open(&with_token(&first)), "Ready: 1 resource");
    assert_has!(browser.follow("Ready 1"), "Widget");
    assert_has!(browser.open(&with_token(&second)), "not the leader");
    first.terminate();
    // The refresh must carry the token too.
    browser.run("await page.getByRole('heading', {name: 'Ready: 1 resource'}).waitFor()");
    assert_eq!(browser.text("#stale"), "");
}
