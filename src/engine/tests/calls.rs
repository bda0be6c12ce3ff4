use parking_lot::Mutex;

use super::*;
use crate::engine::{
    ClusterEvent, Fence, Part, WatchEvent,
    calls::{Calls, answer::Answer},
    model::write::Write,
    watches::Order,
};

fn at_version(version: &str) -> DynamicObject {
    object("a", json!({"metadata": {"resourceVersion": version}}))
}

#[tokio::test(start_paused = true)]
async fn a_watch_waits_for_an_engine_that_is_behind_and_one_that_is_started_anew_or_stopped_ends() {
    let cluster = Puppet::answering([]);
    let (mut calls, answers) = Calls::new(cluster.clone(), Fence::new(|| true));
    [0, 1].into_iter().for_each(|_| calls.carry_out(Order::StartStanding(source())));
    for _ in 0..100 {
        cluster.send(WatchEvent::Listing).await;
    }
    assert_eq!((answers.len(), cluster.open_watches()), (64, vec![false, true]));
    calls.carry_out(Order::Stop(source()));
    tokio::time::sleep(Duration::from_millis(1)).await;
    assert_eq!(cluster.open_watches(), [false, false]);
}

#[tokio::test(start_paused = true)]
async fn past_the_bound_a_watch_is_polled_until_there_is_room() {
    let cluster = Puppet::answering([]);
    let (mut calls, mut answers) = Calls::new(cluster.clone(), Fence::new(|| true));
    let place = |number: u32| Arc::new(Source { target: target(&number.to_string()), labels: None });
    (0..200).for_each(|number| calls.carry_out(Order::StartOnDemand(place(number))));
    let mut lists = std::collections::BTreeMap::<_, u32>::new();
    let mut run = async |seconds: u32| {
        for _ in 0..seconds * 100 {
            tokio::time::sleep(Duration::from_millis(10)).await;
            assert!(cluster.open_watches().iter().filter(|open| **open).count() <= 64 + 16);
            let answer = |(_, sender): &(_, tokio::sync::mpsc::UnboundedSender<_>)| {
                sender.send(WatchEvent::Listed(vec![]))
            };
            cluster.watches.lock().iter().skip(64).for_each(|watch| drop(answer(watch)));
            while let Ok(Answer::Watch(source, _)) = answers.try_recv() {
                *lists.entry(source).or_default() += 1;
            }
        }
        (lists.len(), lists.values().sum::<u32>())
    };
    assert_eq!(run(1).await, (136, 136));
    assert_eq!(run(20).await, (136, 136 + 160));
    (0..136).for_each(|number| calls.carry_out(Order::Stop(place(number))));
    run(1).await;
    assert_eq!(cluster.open_watches().iter().filter(|open| **open).count(), 64);
}

#[tokio::test(start_paused = true)]
async fn only_a_conflict_is_followed_by_a_read_of_the_version_that_won() {
    for (first, version, verbs, went_back) in [
        (Ok(at_version("11")), Some("11"), "patch", false),
        (Err(reply(409, "")), Some("9"), "patch get", true),
        (Err(reply(500, "")), None, "patch", false),
    ] {
        let cluster = Puppet::answering([first, Ok(at_version("9"))]);
        let (mut calls, mut answers) = Calls::new(cluster.clone(), Fence::new(|| true));
        let Resource { uid, source, object: basis, commit, .. } = Sample::new("a").resource();
        calls.write(Write {
            uid,
            source,
            target: target("a"),
            basis,
            commit,
            patch: Some((Part::Status, json!({}).into())),
        });
        tokio::time::sleep(Duration::from_millis(1)).await;
        let Ok(Answer::Written(_, _, written)) = answers.try_recv() else { panic!("no answer") };
        let metadata = written.object.map(|object| object.metadata()).unwrap_or_default();
        assert_eq!((metadata.resource_version.as_deref(), written.went_back), (version, went_back));
        assert_eq!(cluster.calls.lock().join(" "), verbs);
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn missing_rights_to_events_are_warned_of_once_and_nothing_else_is_taken_for_them() {
    let log = Log::default();
    let writer = log.clone();
    // With a lone subscriber, tracing lets the first thread that reaches a line decide if it is ever logged.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let _logging = tracing::subscriber::set_default(
        tracing_subscriber::fmt().with_writer(move || writer.clone()).finish(),
    );
    let answers = [reply(500, ""), reply(403, "it is being terminated"), reply(403, "no"), reply(403, "no")];
    let (mut calls, _answers) = Calls::new(Puppet::answering(answers.map(Err)), Fence::new(|| true));
    let Resource { id: about, commit, .. } = Sample::new("a").resource();
    let (api_version, reason, message) = Default::default();
    let cluster_event = ClusterEvent {
        about,
        api_version,
        key: 0,
        cause: 0,
        warning: true,
        reason,
        message,
        count: 1,
        first: at(0),
        last: at(0),
    };
    for warnings in [0, 0, 1, 1] {
        calls.post((commit.clone(), cluster_event.clone()));
        tokio::time::sleep(Duration::from_millis(1)).await;
        assert_eq!(String::from_utf8_lossy(&log.0.lock()).matches("grant create").count(), warnings);
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_that_may_not_be_fetched_counts_as_having_left_the_selector() {
    let cluster = Puppet::answering([Err(reply(500, "")), Err(reply(403, "no"))]);
    let (mut calls, mut answers) = Calls::new(cluster, Fence::new(|| true));
    let Resource { id, source, .. } = Sample::new("a").resource();
    let closure = crate::lifecycle::Closure::Orphaned;
    calls.probe(crate::engine::resources::Departure { id, source, closure, existed_at: at(0) });
    let answer = tokio::time::timeout(Duration::from_secs(60), answers.recv()).await;
    assert!(matches!(answer, Ok(Some(Answer::Probed(_, true)))));
}

#[test]
fn a_target_names_its_api_resource() {
    assert_eq!(crate::engine::api_resource(&target("a")), kube::api::ApiResource::erase::<Widget>(&()));
}
