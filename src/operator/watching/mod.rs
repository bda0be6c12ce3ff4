//! One watch: a list in pages, and then its events, with a new list whenever some may have been missed.
//!
//! Start with `Watching::run`. `list` sends the pages, and notes their version. `follow` then passes on the
//! events of one connection after another, each from the version that the last has reached. That goes on after an
//! error too, if the API server at once shows a version that has not gone back. A `Broken` ends it, and the list begins again.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{
    AsyncBufReadExt, FutureExt, SinkExt, StreamExt, TryStreamExt,
    channel::mpsc,
    stream::{self, BoxStream},
};
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::{
    Client,
    api::{ListParams, WatchParams},
    client::Body,
    core::ListMeta,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    objects::{self, parse},
    request::{self, Request, TIMEOUT},
    restores::{self, Restores},
};
use crate::{
    author::Packed,
    engine::{PAGE, PATIENCE, Source, WatchEvent, metadata_only},
    failure::Failure,
};

/// How often a kind is listed where it may not be watched, and the longest wait after an error.
pub(super) const POLL: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// How many objects one request lists. A reply is in memory twice while it is read, and an object can be large.
const LIST_PAGE: u32 = 200;
/// The API server is asked to end each watch after this long. A connection that a balancer has forgotten looks
/// like a quiet one, and shows only when that end does not come.
const WATCH_SECONDS: u32 = 30;
/// How much later than that the end may come.
const GRACE: Duration = Duration::from_secs(5);
/// The time for each try of a short request. The client's pool may have forgotten connections too, so the
/// first tries are soon given up.
const TRIES: [Duration; 6] = [QUICK, QUICK, QUICK, GRACE, Duration::from_secs(10), TIMEOUT];
const QUICK: Duration = Duration::from_secs(2);

/// Why a watch needs a new list.
enum Broken {
    /// The API server no longer has its version, or has gone back to before it.
    Outdated,
    /// It may list and not watch.
    MayNotWatch(Failure),
    Failed(Failure),
}

/// How one connection of a watch ended, where the watch may go on from its version.
enum Ended {
    /// The API server ended it when it was asked to.
    OnTime,
    /// It was cut, throttled or silent.
    Unexpectedly,
}

/// One reply to a list. Its objects stay text, so that one which does not decode fails no other.
#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// One event of a watch, as the API server sends it.
#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// How much of each object a watch asks for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Whole,
    Metadata,
}

struct Watching {
    client: Client,
    source: Source,
    extent: Extent,
    restores: Arc<Restores>,
    events: mpsc::Sender<WatchEvent>,
    /// The resourceVersion up to which everything has been passed on.
    version: String,
    /// The engine has been told of a failure, and of no list or new connection since.
    has_failed: bool,
    /// Since when every connection has failed with nothing to show.
    failing_since: Option<Instant>,
    /// How long the next `back_off` waits.
    next_pause: Duration,
}

/// The events of a watch on `source`, without end. The stream works only while it is polled,
/// so a list is asked for only once its `Listing` has been taken.
pub(super) fn watch(
    client: Client,
    source: Source,
    extent: Extent,
    restores: Arc<Restores>,
) -> BoxStream<'static, WatchEvent> {
    let (events, received) = mpsc::channel(0);
    let watching = Watching {
        client,
        source,
        extent,
        restores,
        events,
        version: String::new(),
        has_failed: false,
        failing_since: None,
        next_pause: FIRST_RETRY,
    };
    // `run` gives no item. It is part of the stream so that it is polled, and dropped, with the receiver.
    stream::select(received, watching.run().into_stream().map(|never| match never {})).boxed()
}

impl From<Failure> for Broken {
    fn from(failure: Failure) -> Self {
        if failure.http_status() == Some(410) { Self::Outdated } else { Self::Failed(failure) }
    }
}

impl Watching {
    async fn run(mut self) -> Infallible {
        loop {
            // A new subscription for each list, since a list answers every restore that came before it.
            let mut restored = self.restores.subscribe();
            let Err(broken) = tokio::select! {
                end = self.list_and_watch() => end,
                Ok(()) = restored.changed() => continue,
            };
            match broken {
                Broken::Outdated => self.back_off(None).await,
                Broken::MayNotWatch(failure) => {
                    self.emit(WatchEvent::Polling(failure)).await;
                    sleep(POLL).await;
                }
                Broken::Failed(failure) => {
                    self.emit(WatchEvent::Failed(failure.clone())).await;
                    self.back_off(Some(&failure)).await;
                }
            }
        }
    }

    async fn emit(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::Failed(_) => self.has_failed = true,
            WatchEvent::Listed(_) | WatchEvent::Resumed => self.has_failed = false,
            _ => {}
        }
        // The receiver is dropped only together with this.
        self.events.send(event).await.ok();
    }

    /// Waits, for twice as long each time. It is at least as long as the server has asked for, up to a minute.
    async fn back_off(&mut self, failure: Option<&Failure>) {
        let asked = failure.and_then(|failure| failure.retry_after(Timestamp::now())).unwrap_or_default();
        sleep(self.next_pause.max(asked.min(2 * TIMEOUT))).await;
        self.next_pause = (self.next_pause * 2).min(POLL);
    }

    async fn list_and_watch(&mut self) -> Result<Infallible, Broken> {
        self.list().await?;
        self.failing_since = None;
        loop {
            match self.watch_once().await {
                Ok(Ended::OnTime) => continue,
                Ok(Ended::Unexpectedly) => self.back_off(None).await,
                Err(Broken::Failed(failure)) if self.may_resume_after(&failure) => {
                    self.emit(WatchEvent::Failed(failure.clone())).await;
                    self.back_off(Some(&failure)).await;
                }
                Err(broken) => return Err(broken),
            }
            // The API server may have been restarted on a restored etcd. It would accept a watch from a
            // version that lies in its future, and say nothing.
            let reply = self.open(|this| restores::version_request(&this.source.target), &TRIES).await?;
            let current = restores::version_in(&request::read(reply).await?)?;
            if restores::is_before(&current, &self.version) {
                return Err(Broken::Outdated);
            }
        }
    }

    /// Opens one connection of the watch, and passes on its events.
    async fn watch_once(&mut self) -> Result<Ended, Broken> {
        let body =
            self.open(Self::watch_request, &TRIES).await.map_err(|failure| match failure.http_status() {
                Some(403 | 405) => Broken::MayNotWatch(failure),
                _ => failure.into(),
            })?;
        if self.has_failed {
            self.emit(WatchEvent::Resumed).await;
        }
        self.follow(body).await
    }

    /// Notes a failure of the watch, and tells whether another connection is worth trying before a list.
    fn may_resume_after(&mut self, failure: &Failure) -> bool {
        // Where no watch works, a list now and then is all that brings any change.
        let has_lasted = self.failing_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE;
        // With no answer the API server may have been away, and restored. What does not decode would come again.
        let is_passing_error = failure.http_status().is_some_and(|status| status != 404);
        is_passing_error && !has_lasted
    }

    /// Notes that the watch works.
    fn reset_failures(&mut self) {
        self.next_pause = FIRST_RETRY;
        self.failing_since = None;
    }

    /// Sends a request, and again where it is throttled or has no answer within the time of one of its
    /// `tries`. To begin the list anew would cost a busy server more.
    async fn open(
        &mut self,
        request: impl Fn(&Self) -> Result<Request, Failure>,
        tries: &[Duration],
    ) -> Result<Body, Failure> {
        let began = Instant::now();
        let mut try_index = 0;
        loop {
            let sent = Instant::now();
            let limit = tries[try_index];
            let failure = match request::open(&self.client, request(self)?, limit).await {
                Ok(body) => return Ok(body),
                Err(failure) => failure,
            };
            let has_timed_out = sent.elapsed() >= limit;
            if failure.http_status() == Some(429) {
                if began.elapsed() >= PATIENCE {
                    self.emit(WatchEvent::Failed(failure.clone())).await;
                }
                self.back_off(Some(&failure)).await;
            } else if has_timed_out && try_index + 1 < tries.len() {
                try_index += 1;
            } else {
                return Err(failure);
            }
        }
    }

    fn list_request(&self, token: Option<&String>) -> Result<Request, Failure> {
        let to = request::to(&self.source.target);
        let params = ListParams {
            label_selector: self.source.labels.clone(),
            continue_token: token.cloned(),
            ..ListParams::default().limit(LIST_PAGE)
        };
        Ok(if self.extent == Extent::Metadata { to.list_metadata(&params)? } else { to.list(&params)? })
    }

    fn watch_request(&self) -> Result<Request, Failure> {
        let to = request::to(&self.source.target);
        let params = WatchParams {
            label_selector: self.source.labels.clone(),
            ..WatchParams::default().timeout(WATCH_SECONDS)
        };
        let mut request = if self.extent == Extent::Metadata {
            to.watch_metadata(&params, &self.version)?
        } else {
            to.watch(&params, &self.version)?
        };
        // The client's gzip stops after the first member, and a server may send one for each event.
        request
            .headers_mut()
            .insert(http::header::ACCEPT_ENCODING, http::HeaderValue::from_static("identity"));
        Ok(request)
    }

    /// Decodes one object. None for what is no object at all, since to fail would stop every other object of its kind.
    fn decode(&self, json: &RawValue) -> Option<Packed> {
        match objects::read(json.get()) {
            Ok(object) if self.extent == Extent::Metadata => {
                Some(Packed::new(&metadata_only(object.metadata())))
            }
            Ok(object) => Some(object),
            Err(failure) => {
                tracing::warn!(watch = %self.source.target, "an object is left out: {failure}");
                None
            }
        }
    }

    fn advance_to(&mut self, version: Option<String>) {
        if let Some(version) = version.filter(|version| !version.is_empty()) {
            self.restores.note_version(&self.source.target, &version);
            self.version = version;
        }
    }

    async fn list(&mut self) -> Result<(), Broken> {
        self.emit(WatchEvent::Listing).await;
        let mut token = None;
        let mut objects = Vec::new();
        loop {
            let body = self.open(|this| this.list_request(token.as_ref()), &[TIMEOUT]).await?;
            let text = request::read(body).await?;
            let page: Page<'_> = parse(&text)?;
            for item in page.items.into_iter().flatten() {
                objects.extend(self.decode(item));
                if objects.len() == PAGE {
                    self.emit(WatchEvent::Page(std::mem::take(&mut objects))).await;
                }
            }
            token = page.metadata.continue_.filter(|token| !token.is_empty());
            if token.is_none() {
                self.advance_to(page.metadata.resource_version);
                self.emit(WatchEvent::Listed(objects)).await;
                return Ok(());
            }
        }
    }

    /// Passes on the events of one connection.
    async fn follow(&mut self, body: Body) -> Result<Ended, Broken> {
        let began = Instant::now();
        let end = began + Duration::from_secs(WATCH_SECONDS.into());
        let mut lines = body.into_data_stream().map_err(std::io::Error::other).into_async_read().lines();
        let ended = loop {
            // Where the engine was behind, the end may have passed while nothing was read.
            let line = match timeout_at(end.max(Instant::now()) + GRACE, lines.next()).await {
                Ok(Some(Ok(line))) => line,
                // The server's count began a moment before this one.
                Ok(None) if Instant::now() + Duration::from_secs(1) >= end => break Ended::OnTime,
                Ok(None) => break Ended::Unexpectedly,
                // Many a balancer closes a connection that is idle.
                Ok(Some(Err(_))) => break Ended::Unexpectedly,
                Err(_) => {
                    tracing::info!(watch = %self.source.target, "its connection has gone silent: opening another");
                    break Ended::Unexpectedly;
                }
            };
            let event = match serde_json::from_str(&line) {
                Ok(event) => event,
                // The line is empty, or the connection has ended within it.
                Err(error) if error.is_eof() => continue,
                Err(error) => return Err(objects::bad_reply(&error).into()),
            };
            match self.pass_on(event).await {
                Err(failure) if failure.http_status() == Some(429) => break Ended::Unexpectedly,
                taken => taken?,
            }
        };
        // A connection that has lasted is a success, even with no event.
        if began.elapsed() >= POLL {
            self.reset_failures();
        }
        Ok(ended)
    }

    /// Passes on one event. An `ERROR` event is the failure.
    async fn pass_on(&mut self, Line { r#type, object }: Line<'_>) -> Result<(), Failure> {
        if r#type == "ERROR" {
            let status: kube::core::Status = parse(object.get().as_bytes())?;
            return Err(kube::Error::Api(status.boxed()).into());
        }
        let Some(object) = self.decode(object) else { return Ok(()) };
        self.advance_to(object.resource_version().map(Into::into));
        self.reset_failures();
        match r#type {
            "ADDED" | "MODIFIED" => self.emit(WatchEvent::Applied(object)).await,
            "DELETED" => self.emit(WatchEvent::Deleted(object)).await,
            // A bookmark brings only its version.
            _ => {}
        }
        Ok(())
    }
}

#[cfg(all(test, feature = "testing"))]
mod tests;
