use std::collections::VecDeque;

use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::engine::tests::source;

enum Reply {
    Json(Value),
    /// With its `Retry-After`.
    Throttled(u32),
    /// It begins, and then says nothing.
    Silent,
    /// Its connection is closed within an event.
    Cut,
    /// It does not even begin.
    Never,
}

fn page(names: &[&str], version: &str, token: &str) -> Reply {
    let items = Vec::from_iter(names.iter().map(|name| json!({"metadata": {"name": name}})));
    Reply::Json(json!({"metadata": {"resourceVersion": version, "continue": token}, "items": items}))
}

/// Gives each request with its second, and each event, until the replies have run out.
async fn play(replies: impl IntoIterator<Item = Reply>) -> Vec<String> {
    let (replies, said, start) =
        (Mutex::new(VecDeque::from_iter(replies)), Arc::new(Mutex::new(Vec::new())), Instant::now());
    let (own, done) = (said.clone(), Arc::new(tokio::sync::Notify::new()));
    let finish = done.clone();
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let is_telling = |part: &&str| {
            ["continue=", "resourceVersion=", "limit=1"].iter().any(|key| part.starts_with(key))
        };
        let query = String::from_iter(request.uri().query().unwrap().split('&').filter(is_telling));
        own.lock().push(format!("{}s {query}", start.elapsed().as_secs()).trim().to_owned());
        let reply = replies.lock().pop_front().unwrap_or_else(|| {
            finish.notify_one();
            Reply::Never
        });
        async move {
            let head = http::Response::builder();
            let (head, chunks) = match reply {
                Reply::Json(json) => (head, stream::iter([Bytes::from(json.to_string())]).boxed()),
                Reply::Throttled(delay) => {
                    (head.status(429).header("retry-after", delay), stream::empty().boxed())
                }
                Reply::Cut => (head, stream::iter([Bytes::from(r#"{"type":"ADD"#)]).boxed()),
                Reply::Silent => (head, stream::pending().boxed()),
                Reply::Never => std::future::pending().await,
            };
            head.body(StreamBody::new(chunks.map(|chunk| Ok::<_, Infallible>(Frame::data(chunk)))))
        }
    });
    let events =
        watch(Client::new(server, "default"), Source::clone(&source()), Extent::Whole, Arc::default());
    let tell = |event| match event {
        WatchEvent::Listing => "listing".into(),
        WatchEvent::Listed(objects) => format!("listed {}", objects.len()),
        WatchEvent::Applied(object) => format!("applied {}", object.name().1),
        WatchEvent::Failed(_) => "failed".into(),
        other => format!("{other:?}"),
    };
    events.take_until(done.notified()).for_each(async |event| said.lock().push(tell(event))).await;
    said.lock().clone()
}

#[tokio::test(start_paused = true)]
async fn a_throttled_page_is_asked_for_again_after_the_servers_delay() {
    assert_eq!(
        play([page(&["a"], "9", "next"), Reply::Throttled(7), page(&["b"], "9", "")]).await,
        ["listing", "0s", "0s continue=next", "7s continue=next", "listed 2", "7s resourceVersion=9"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_goes_on_from_its_version_with_no_list_though_the_next_connection_is_dead_too() {
    let event = json!({"type": "ADDED", "object": {"metadata": {"name": "b", "resourceVersion": "12"}}});
    let said =
        play([page(&["a"], "9", ""), Reply::Silent, Reply::Never, page(&[], "20", ""), Reply::Json(event)])
            .await;
    assert_eq!(
        said[3..],
        [
            "0s resourceVersion=9",
            "35s limit=1",
            "37s limit=1",
            "37s resourceVersion=9",
            "applied b",
            "37s limit=1"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_early_lists_again_if_the_cluster_is_now_before_its_version() {
    let bookmark = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "609"}}});
    let said = play([page(&[], "200", ""), Reply::Json(bookmark), page(&[], "243", "")]).await;
    assert_eq!(said[4..], ["0s limit=1", "listing", "0s"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_cut_goes_on_with_no_list() {
    let said = play([page(&[], "9", ""), Reply::Cut, page(&[], "9", "")]).await;
    assert_eq!(said[3..], ["0s resourceVersion=9", "0s limit=1", "0s resourceVersion=9"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_has_been_reported_as_throttled_says_when_it_goes_on() {
    let said = play([page(&[], "9", ""), Reply::Throttled(30), Reply::Throttled(1), Reply::Cut]).await;
    assert_eq!(said[5..8], ["failed", "31s resourceVersion=9", "Resumed"]);
}

fn error(code: u16) -> Reply {
    Reply::Json(json!({"type": "ERROR", "object": {"status": "Failure", "code": code, "message": "no"}}))
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_with_an_error_goes_on_with_no_list() {
    let said = play([page(&[], "9", ""), error(500), page(&[], "9", ""), Reply::Cut]).await;
    assert_eq!(
        said[3..8],
        ["0s resourceVersion=9", "failed", "0s limit=1", "0s resourceVersion=9", "Resumed"]
    );
}

#[tokio::test(start_paused = true)]
async fn after_an_error_it_lists_again_unless_the_cluster_shows_that_it_has_not_gone_back() {
    let lists = async |after_the_first: Vec<Reply>| {
        let said = play([page(&[], "9", "")].into_iter().chain(after_the_first)).await;
        said.iter().filter(|line| *line == "listing").count()
    };
    assert_eq!(lists(vec![error(500), page(&[], "8", "")]).await, 2);
    assert_eq!(lists(vec![error(500), Reply::Cut]).await, 2);
    assert_eq!(lists(vec![error(410)]).await, 2);
    assert_eq!(lists(vec![error(404)]).await, 2);
    let errors = |count| (0..count).flat_map(|_| [error(500), page(&[], "9", "")]).collect();
    assert_eq!((lists(errors(8)).await, lists(errors(9)).await), (1, 2), "it has failed for 20 s");
}
