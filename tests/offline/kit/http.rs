//! Faults between a real HTTP client and a server.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use kube_rearm::testing::{Cloud, Proxy, Scenario};

use crate::{cloud::*, common::http_client};

async fn send(request: reqwest::RequestBuilder) -> Result<String, Failure> {
    let reply = request.send().await?;
    let (status, headers, body) = (reply.status(), reply.headers().clone(), reply.text().await?);
    if status.is_success() { Ok(body) } else { Err(Failure::from_reply(status, &headers, body)) }
}

/// It counts its requests.
async fn counter() -> (String, Arc<AtomicU32>) {
    let (count, listener) =
        (Arc::new(AtomicU32::new(0)), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (url, own) = (format!("http://{}", listener.local_addr().unwrap()), count.clone());
    let answer = async move |body: String| format!("{} {body}", own.fetch_add(1, SeqCst) + 1);
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    (url, count)
}

#[tokio::test]
async fn a_proxy_passes_fails_loses_and_hangs_calls() {
    let (server, count) = counter().await;
    let (proxy, client) = (Proxy::start(&format!(" {server}/ ")).unwrap(), http_client());
    let post = || send(client.post(format!("{}/disks?a=b", proxy.url())).body("hello"));
    assert_eq!(post().await.unwrap(), "1 hello");

    proxy.fault(Fault::Fail(quota().with_request_id("req-7").with_retry_after(MINUTE)));
    let refused = post().await.unwrap_err();
    assert_eq!(
        (refused.class(), refused.code(), refused.request_id()),
        (Class::Quota, Some("OverQuota"), Some("req-7"))
    );
    assert_eq!((refused.retry_after(Timestamp::now()), count.load(SeqCst)), (Some(MINUTE), 1));

    proxy.fault(Fault::LoseReply);
    assert!(post().await.unwrap_err().may_have_taken_effect());
    assert_eq!(count.load(SeqCst), 2);

    proxy.fault(Fault::Hang);
    let hung = tokio::spawn(send(client.get(proxy.url())));
    while proxy.calls().len() < 4 {
        tokio::task::yield_now().await;
    }
    assert_eq!((post().await.unwrap().as_str(), hung.is_finished()), ("3 hello", false));
    assert_eq!([&proxy.calls()[0], &proxy.calls()[3]], ["POST /disks?a=b -> 200 OK", "GET / -> no answer"]);
}

#[tokio::test]
async fn a_failure_of_each_class_reaches_the_client_as_that_class() {
    let proxy = Proxy::start(&counter().await.0).unwrap();
    for &class in Class::ALL {
        proxy.fault(Fault::Fail(Failure::new(class, "injected")));
        assert_eq!(send(http_client().get(proxy.url())).await.unwrap_err().class(), class);
    }
}

#[tokio::test]
async fn a_proxy_says_what_is_wrong_with_a_url() {
    for url in ["", "127.0.0.1:1", "https://127.0.0.1:1", "http://127.0.0.1:1/v2"] {
        assert_has!(Proxy::start(url).unwrap_err(), "is not http://HOST:PORT");
    }
}

/// `GET /TAG` gives the id or nothing, `POST /TAG` makes one, and `DELETE /ID` deletes it.
fn over_http(retries_blindly: bool) -> Scenario {
    let client = http_client();
    let build = move |world: &World| {
        let cloud = Cloud::of(world);
        let url = world.serve(move |request| {
            let (cloud, word) = (cloud.clone(), request.uri().path()[1..].to_owned());
            async move {
                let found = match request.method().as_str() {
                    "GET" => cloud.find(|one| one["tag"] == word).await?.unwrap_or_default(),
                    "POST" => cloud.create(json!({"tag": word})).await?,
                    _ => cloud.delete(&word).await.map(|()| Value::Null)?,
                };
                Ok(http::Response::new(found["id"].as_str().unwrap_or_default().into()))
            }
        });
        let reconciler =
            script!((client.clone(), url, retries_blindly), |(client, url, retries), _, attempt| {
                let own = format!("{url}/{}", attempt.identity().unwrap());
                match (send(client.get(&own)).await?.as_str(), attempt.lifecycle().is_deleting()) {
                    ("", false) if *retries && send(client.post(&own)).await.is_ok() => {}
                    ("", false) => drop(send(client.post(&own)).await?),
                    (id, true) if !id.is_empty() => drop(send(client.delete(format!("{url}/{id}"))).await?),
                    _ => {}
                }
                Ok(Progress::Ready)
            });
        Operator::new().manage_with(reconciler, KindOptions::new().with_identity())
    };
    Scenario::new(build)
        .without_effect("spec")
        .object(&thing("a"))
        .object(&thing("b"))
        .cases(8)
        .regressions(None)
}

#[test]
fn a_scenario_judges_a_reconciler_that_has_a_real_client_and_no_trait() {
    let found = over_http(true).check().unwrap_err();
    assert_eq!((&*found.violation.rule, found.steps.len()), ("no duplicate", 3), "{found}");
    assert!(over_http(false).cover().unwrap().struck()["lost reply"] > 0);
}
