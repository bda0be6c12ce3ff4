use parking_lot::Mutex;

use super::*;
use crate::engine::{
    Fence, Notice, Part, WatchEvent,
    calls::{Answer, Calls},
    watches::Order,
    write::Write,
};

fn with_managers(version: &str) -> DynamicObject {
    object("a", json!({"metadata": {"resourceVersion": version, "managedFields": [{}]}}))
}

#[tokio::test(start_paused = true)]
async fn a_watch_brings_no_managed_fields_and_one_that_is_started_anew_or_stopped_ends() {
    let cluster = Puppet::answering([]);
    let (mut calls, mut answers) = Calls::new(cluster.clone(), Fence::new(|| true));
    [0, 1].into_iter().for_each(|_| calls.obey(Order::Start(source())));
    for event in
        [WatchEvent::Listed(vec![with_managers("1")]), WatchEvent::Applied(Box::new(with_managers("2")))]
    {
        cluster.send(event).await;
        let Ok(Answer::Watch(_, event)) = answers.try_recv() else { panic!("no event") };
        assert!(format!("{event:?}").contains("managed_fields: None"));
    }
    assert_eq!(cluster.open_watches(), [false, true]);
    calls.obey(Order::Stop(source()));
    tokio::time::sleep(Duration::from_millis(1)).await;
    assert_eq!(cluster.open_watches(), [false, false]);
}

#[tokio::test(start_paused = true)]
async fn only_a_conflict_is_followed_by_a_look_at_the_version_that_won() {
    for (first, version, verbs, went_back) in [
        (Ok(with_managers("11")), Some("11"), "patch", false),
        (Err(reply(409, "")), Some("9"), "patch get", true),
        (Err(reply(500, "")), None, "patch", false),
    ] {
        let cluster = Puppet::answering([first, Ok(with_managers("9"))]);
        let (mut calls, mut answers) = Calls::new(cluster.clone(), Fence::new(|| true));
        let Resource { uid, source, object: basis, commit, .. } = Sample::new("a").resource();
        calls.write(Write {
            uid,
            source,
            target: target("a"),
            basis,
            commit,
            patch: Some((Part::Status, json!({}))),
        });
        tokio::time::sleep(Duration::from_millis(1)).await;
        let Ok(Answer::Written(_, _, written)) = answers.try_recv() else { panic!("no answer") };
        let metadata = written.object.map(|object| object.metadata).unwrap_or_default();
        assert_eq!(
            (metadata.resource_version.as_deref(), metadata.managed_fields, written.went_back),
            (version, None, went_back)
        );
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
    let _logging = tracing::subscriber::set_default(
        tracing_subscriber::fmt().with_writer(move || writer.clone()).finish(),
    );
    let answers = [reply(500, ""), reply(403, "it is being terminated"), reply(403, "no"), reply(403, "no")];
    let (mut calls, _answers) = Calls::new(Puppet::answering(answers.map(Err)), Fence::new(|| true));
    let Resource { id: about, commit, .. } = Sample::new("a").resource();
    let (api_version, reason, message) = Default::default();
    let notice = Notice {
        about,
        api_version,
        key: 0,
        warning: true,
        reason,
        message,
        count: 1,
        first: at(0),
        last: at(0),
    };
    for warnings in [0, 0, 1, 1] {
        calls.post((commit.clone(), notice.clone()));
        tokio::time::sleep(Duration::from_millis(1)).await;
        assert_eq!(String::from_utf8_lossy(&log.0.lock()).matches("grant create").count(), warnings);
    }
}

#[test]
fn a_target_names_its_api_resource() {
    assert_eq!(crate::engine::api_resource(&target("a")), kube::api::ApiResource::erase::<Widget>(&()));
}
