//! The tasks that bring each watch's events, within a bound on open connections.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use tokio::{
    sync::{Semaphore, mpsc},
    time::{Instant, sleep, sleep_until},
};

use super::answer::Answer;
use crate::engine::cluster::{Cluster, Source, WatchEvent};

/// How many watches that attempts have asked for stay open. The others are polled.
const LIVE: usize = 64;
/// How many first lists run at once, and how many polls.
const LISTS: usize = 8;
/// A poll keeps its place for at least this long, which makes ten a second.
const POLL_LENGTH: Duration = Duration::from_millis(800);
const POLL_GAP: Duration = Duration::from_secs(5);

pub(in crate::engine) struct Feeds {
    cluster: Arc<dyn Cluster>,
    outbox: mpsc::Sender<Answer>,
    live: Semaphore,
    first_lists: Semaphore,
    polls: Semaphore,
}

impl Feeds {
    pub fn new(cluster: Arc<dyn Cluster>, outbox: mpsc::Sender<Answer>) -> Arc<Self> {
        let [live, first_lists, polls] = [LIVE, LISTS, LISTS].map(Semaphore::new);
        Arc::new(Self { cluster, outbox, live, first_lists, polls })
    }

    /// For a watch that does not count against the bound.
    pub fn standing(self: Arc<Self>, source: Arc<Source>) -> impl Future<Output = ()> {
        let events = self.cluster.watch(&source);
        async move { self.forward(&source, events, |_| false).await }
    }

    /// Polls until there is room for a watch.
    pub async fn on_demand(self: Arc<Self>, source: Arc<Source>) {
        let mut room = std::pin::pin!(self.live.acquire());
        let (mut lists, mut gap) = (&self.first_lists, Duration::ZERO);
        let _room = loop {
            let turn = async {
                sleep(gap).await;
                lists.acquire().await
            };
            let _turn = tokio::select! {
                biased;
                room = &mut room => break room,
                turn = turn => turn,
            };
            let end = Instant::now() + gap.min(POLL_LENGTH);
            let is_last = |event: &WatchEvent| matches!(event, WatchEvent::Listed(_) | WatchEvent::Failed(_));
            self.forward(&source, self.cluster.watch(&source), is_last).await;
            sleep_until(end).await;
            (lists, gap) = (&self.polls, POLL_GAP);
        };
        self.forward(&source, self.cluster.watch(&source), |_| false).await;
    }

    /// While the engine is behind, it reads nothing more.
    async fn forward(
        &self,
        source: &Arc<Source>,
        mut events: BoxStream<'static, WatchEvent>,
        is_last: impl Fn(&WatchEvent) -> bool,
    ) {
        while let Some(event) = events.next().await {
            let is_last = is_last(&event);
            if self.outbox.send(Answer::Watch(source.clone(), event)).await.is_err() || is_last {
                return;
            }
        }
    }
}
