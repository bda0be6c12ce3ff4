//! The tasks that bring each watch's events, within a bound on open connections.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use tokio::{
    sync::{Semaphore, mpsc},
    time::{Instant, sleep, sleep_until},
};

use super::answer::Answer;
use crate::engine::cluster::{Cluster, Source, WatchEvent};

/// How many of the watches that attempts have asked for stay open. The others are polled.
const MAX_OPEN_WATCHES: usize = 64;
/// How many first lists run at once, and how many polls.
const MAX_LISTS: usize = 8;
/// A poll keeps its permit for at least this long. With [`MAX_LISTS`] permits, that makes ten polls a second.
const POLL_LENGTH: Duration = Duration::from_millis(800);
/// The pause between two polls of one source.
const POLL_GAP: Duration = Duration::from_secs(5);

/// What the watches' tasks share.
pub(in crate::engine) struct Feeds {
    cluster: Arc<dyn Cluster>,
    outbox: mpsc::Sender<Answer>,
    open_watches: Semaphore,
    /// First lists have permits of their own, so that an attempt which waits for one is not behind the polls.
    first_lists: Semaphore,
    polls: Semaphore,
}

/// How long a stream of events is forwarded.
#[derive(Clone, Copy, PartialEq)]
enum Until {
    /// Until the first list has ended or failed.
    Listed,
    /// Until the task is aborted.
    Stopped,
}

impl Feeds {
    pub fn new(cluster: Arc<dyn Cluster>, outbox: mpsc::Sender<Answer>) -> Arc<Self> {
        Arc::new(Self {
            cluster,
            outbox,
            open_watches: Semaphore::new(MAX_OPEN_WATCHES),
            first_lists: Semaphore::new(MAX_LISTS),
            polls: Semaphore::new(MAX_LISTS),
        })
    }

    /// The task of a watch that is always open, and does not count against the bound.
    pub fn standing(self: Arc<Self>, source: Arc<Source>) -> impl Future<Output = ()> {
        let events = self.cluster.watch(&source);
        async move { self.forward(&source, events, Until::Stopped).await }
    }

    /// The task of a watch that attempts have asked for. It polls until there is room to keep the watch open.
    pub async fn on_demand(self: Arc<Self>, source: Arc<Source>) {
        // One future for all rounds, so that the task keeps its place in the semaphore's queue.
        let mut watch_permit = std::pin::pin!(self.open_watches.acquire());
        // The first list starts at once, and its permit is not kept for longer than it takes.
        let mut list_permits = &self.first_lists;
        let mut gap = Duration::ZERO;
        let _watch_permit = loop {
            let list_permit = async {
                sleep(gap).await;
                list_permits.acquire().await
            };
            let _list_permit = tokio::select! {
                biased;
                permit = &mut watch_permit => break permit,
                permit = list_permit => permit,
            };
            let keep_permit_until = Instant::now() + gap.min(POLL_LENGTH);
            self.forward(&source, self.cluster.watch(&source), Until::Listed).await;
            sleep_until(keep_permit_until).await;
            list_permits = &self.polls;
            gap = POLL_GAP;
        };
        self.forward(&source, self.cluster.watch(&source), Until::Stopped).await;
    }

    /// Sends `events` to the loop. The channel is bounded, so nothing more is read while the engine is behind.
    async fn forward(&self, source: &Arc<Source>, mut events: BoxStream<'static, WatchEvent>, until: Until) {
        while let Some(event) = events.next().await {
            let ends_list = matches!(event, WatchEvent::Listed(_) | WatchEvent::Failed(_));
            let has_engine_gone = self.outbox.send(Answer::Watch(source.clone(), event)).await.is_err();
            if has_engine_gone || (ends_list && until == Until::Listed) {
                return;
            }
        }
    }
}
