//! The loop itself: what it does between the owners.

use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::{
    engine::{Clock, Engine, Fence, Metrics, Parts, Remote, WatchEvent},
    lifecycle::tests::secs,
};

struct Running {
    cluster: Arc<Puppet>,
    store: Store,
    remote: Remote,
    fence: Fence,
    stop: CancellationToken,
    engine: JoinHandle<()>,
}

impl Running {
    fn start(cluster: Arc<Puppet>, workers: usize) -> Self {
        let (store, fence, stop) =
            (Store::scratch("own".into()).unwrap(), Fence::new(|| true), CancellationToken::new());
        let (engine, remote) = Engine::new(Parts {
            config: config_with(KindOptions::new(), |config| {
                (config.concurrency, config.events) = (workers, false)
            }),
            cluster: cluster.clone(),
            store: store.clone(),
            metrics: Metrics::default(),
            clock: Clock::starting_at(at(0)),
            fence: fence.clone(),
            seed: 0,
            address: None,
            others_led: false,
            may_be_restored: false,
            asleep_since: None,
        });
        Self { cluster, store, remote, fence, engine: tokio::spawn(engine.run(stop.clone())), stop }
    }

    async fn list(&self, names: &[&str]) {
        self.cluster
            .send(WatchEvent::Listed(
                names.iter().map(|name| Packed::new(&object(name, json!({})))).collect(),
            ))
            .await;
    }

    fn attempts(&self) -> u64 {
        self.store.resources().map(|(_, life)| life.attempts).sum()
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_starts_nothing_and_waits_for_attempts_and_writes_only_within_the_grace() {
    for (name, answers, seconds) in [("a", 1, 0), ("a", 0, 20), ("hangs", 9, 20)] {
        let running = Running::start(Puppet::answering(vec![Ok(object(name, json!({}))); answers]), 8);
        running.list(&[name]).await;
        let start = Instant::now();
        running.stop.cancel();
        if seconds > 0 {
            running.list(&[name, "late"]).await;
        }
        assert_eq!(running.attempts(), 1);
        tokio::time::timeout(secs(60), running.engine).await.unwrap().unwrap();
        assert_eq!(start.elapsed().as_secs(), seconds, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_closed_fence_ends_it_at_once_and_the_host_learns_that() {
    let running = Running::start(Puppet::answering([]), 8);
    let wake = || running.remote.wake("example.io".into(), "Widget".into(), (None, "a".into()));
    assert!(running.remote.unready_reason().is_some());
    running.list(&["hangs"]).await;
    assert_eq!((running.remote.unready_reason(), wake()), (None, true));
    running.fence.close();
    sleep(Duration::from_millis(1)).await;
    assert!(running.engine.is_finished() && !wake());
}

#[tokio::test(start_paused = true)]
async fn edits_wait_for_three_rounds_of_writes_and_timers_for_one() {
    let running = Running::start(Puppet::answering([]), 1);
    running.list(&["a", "b", "c", "d", "e", "f"]).await;
    assert_eq!(running.attempts(), 4, "one write in flight, and three behind it");

    let running = Running::start(Puppet::answering([]), 1);
    running.list(&["a", "b"]).await;
    sleep(secs(7200)).await;
    assert_eq!(running.attempts(), 2, "a resync would be recorded, since it sets another status");
}

#[tokio::test(start_paused = true)]
async fn a_conflict_with_an_older_version_leads_to_a_fresh_list() {
    for (version, watches) in [("9", vec![false, true]), ("11", vec![true])] {
        let winner = object("a", json!({"metadata": {"resourceVersion": version}}));
        let running = Running::start(Puppet::answering([Err(reply(409, "")), Ok(winner)]), 8);
        running.list(&["a"]).await;
        assert_eq!(running.cluster.open_watches(), watches);
    }
}

#[tokio::test(start_paused = true)]
async fn every_hour_it_drops_what_is_past_its_age() {
    let running = Running::start(Puppet::answering([]), 8);
    running.store.set_retention(crate::store::Retention::default().deleted_age(secs(60)));
    running.list(&["a"]).await;
    running.list(&[]).await;
    for (wait, logs) in [(3590, 1), (20, 0)] {
        sleep(secs(wait)).await;
        assert_eq!(running.store.resources().count(), logs);
    }
}
