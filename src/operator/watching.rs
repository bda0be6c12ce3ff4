//! kube's watcher, with each list in pages, and a new list after anything that went wrong.

use std::{fmt::Debug, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{Api, Resource, api::DynamicObject, runtime::watcher};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::{
    engine::{PAGE, Source, WatchEvent},
    failure::Failure,
};

/// How often it looks where it may not watch, and the longest wait after an error.
pub(super) const POLL: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// Longer than a watch lasts, so it ends only a list that hangs.
const SILENCE: Duration = Duration::from_secs(600);
/// A reply is in memory twice while it is read, and an object can be large.
const LIST_PAGE: u32 = 200;

type Events<K> = BoxStream<'static, watcher::Result<watcher::Event<K>>>;

pub(super) struct Watching<K> {
    start: Box<dyn Fn() -> Events<K> + Send>,
    events: Events<K>,
    convert: fn(K) -> DynamicObject,
    back: watch::Receiver<()>,
    /// While a list is under way, its next page.
    listed: Option<Vec<DynamicObject>>,
    /// The pause before the next try, after an error.
    pause: Option<Duration>,
    next_pause: Duration,
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Watching<K> {
    pub fn stream(
        api: Api<K>,
        source: &Source,
        convert: fn(K) -> DynamicObject,
        mut back: watch::Receiver<()>,
    ) -> BoxStream<'static, WatchEvent> {
        let config = watcher::Config {
            label_selector: source.labels.clone(),
            ..watcher::Config::default().page_size(LIST_PAGE)
        };
        let start = Box::new(move || watcher(api.clone(), config.clone()).boxed());
        back.mark_unchanged();
        let watching = Self {
            events: start(),
            start,
            convert,
            back,
            listed: None,
            pause: None,
            next_pause: FIRST_RETRY,
        };
        stream::unfold(watching, |mut watching| async move { Some((watching.next().await, watching)) })
            .boxed()
    }

    /// kube would resume from the last version. After a restore of etcd that lies in the future,
    /// and the API server accepts such a watch and says nothing.
    fn restart(&mut self) {
        (self.events, self.listed) = ((self.start)(), None);
    }

    fn back_off(&mut self) {
        self.pause = Some(self.next_pause);
        self.next_pause = (self.next_pause * 2).min(POLL);
    }

    async fn next(&mut self) -> WatchEvent {
        let failure = loop {
            if let Some(pause) = self.pause.take() {
                tokio::time::sleep(pause).await;
            }
            let next = tokio::select! {
                next = self.events.next() => next,
                () = tokio::time::sleep(SILENCE), if self.listed.is_some() => None,
                Ok(()) = self.back.changed() => {
                    self.restart();
                    continue;
                }
            };
            let event = match next {
                None => break Failure::unanswered("the API server did not finish a list"),
                Some(Ok(watcher::Event::Init)) => {
                    self.listed = Some(Vec::new());
                    return WatchEvent::Listing;
                }
                Some(Ok(watcher::Event::InitApply(mut object))) => {
                    object.meta_mut().managed_fields = None;
                    let page = self.listed.get_or_insert_default();
                    page.push((self.convert)(object));
                    if page.len() == PAGE {
                        return WatchEvent::Page(std::mem::take(page));
                    }
                    continue;
                }
                Some(Ok(watcher::Event::InitDone)) => {
                    return WatchEvent::Listed(self.listed.take().unwrap_or_default());
                }
                Some(Ok(watcher::Event::Apply(object))) => {
                    WatchEvent::Applied(Box::new((self.convert)(object)))
                }
                Some(Ok(watcher::Event::Delete(object))) => {
                    WatchEvent::Deleted(Box::new((self.convert)(object)))
                }
                Some(Err(
                    watcher::Error::WatchError(status)
                    | watcher::Error::WatchStartFailed(kube::Error::Api(status)),
                )) => {
                    match status.code {
                        // It may list and not watch.
                        403 | 405 => {
                            self.pause = Some(POLL);
                            self.restart();
                            return WatchEvent::Polling(kube::Error::Api(status).into());
                        }
                        // A list would cost a busy server more than another try.
                        429 if self.next_pause < POLL => self.back_off(),
                        _ => break kube::Error::Api(status).into(),
                    }
                    continue;
                }
                Some(Err(watcher::Error::InitialListFailed(error))) => break error.into(),
                Some(Err(other)) => break other.into(),
            };
            self.next_pause = FIRST_RETRY;
            return event;
        };
        self.restart();
        self.back_off();
        WatchEvent::Failed(failure)
    }
}
