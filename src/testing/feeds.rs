//! The watches on the cluster in memory, and what can go wrong with them.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use tokio::{sync::Notify, time::Instant};

use crate::{
    engine::{Source, WatchEvent},
    failure::Failure,
};

/// The longest that a real watch takes to notice that its connection is dead.
const SILENCE: Duration = Duration::from_secs(35);

pub(super) enum Item {
    Event(WatchEvent),
    /// Taken when its turn comes, so that it is as fresh as a real one.
    List,
}

struct Feed {
    source: Source,
    queue: VecDeque<(Instant, Item)>,
    bell: Arc<Notify>,
    is_forbidden: bool,
}

#[derive(Default)]
pub(super) struct Feeds {
    pub delay: Duration,
    /// Until then events are lost: in silence, or with this error.
    outage: Option<(Timestamp, Option<Failure>)>,
    silent_until: Option<Instant>,
    forbidden: BTreeSet<String>,
    all: BTreeMap<u64, Feed>,
    opened: u64,
}

impl Feed {
    fn replace(&mut self, items: impl IntoIterator<Item = Item>) {
        self.queue = items.into_iter().map(|item| (Instant::now(), item)).collect();
        self.bell.notify_one();
    }

    fn relist(&mut self, error: Option<&Failure>) {
        let forbidden = self.is_forbidden.then(|| {
            let mut failure = Failure::from_reply(
                StatusCode::FORBIDDEN,
                &HeaderMap::new(),
                "the simulator forbids this namespace",
            );
            failure.0.from_api_server = true;
            failure
        });
        let list = error
            .or(forbidden.as_ref())
            .map_or(Item::List, |error| Item::Event(WatchEvent::Failed(error.clone())));
        self.replace([Item::Event(WatchEvent::Listing), list]);
    }
}

impl Feeds {
    /// Gives its number, and what rings when it has more.
    pub fn open(&mut self, source: &Source) -> (u64, Arc<Notify>) {
        self.all.retain(|_, feed| Arc::strong_count(&feed.bell) > 1);
        let bell = Arc::new(Notify::new());
        let is_forbidden = source.target.namespace.as_ref().is_some_and(|own| self.forbidden.contains(own));
        let mut feed =
            Feed { source: source.clone(), queue: VecDeque::new(), bell: bell.clone(), is_forbidden };
        feed.relist(self.outage.as_ref().and_then(|(_, error)| error.as_ref()));
        self.opened += 1;
        self.all.insert(self.opened, feed);
        (self.opened, bell)
    }

    /// The next item, or when there will be one if that is known.
    pub fn next(&mut self, number: u64) -> Result<Item, Option<Instant>> {
        let queue = &mut self.all.get_mut(&number).ok_or(None)?.queue;
        let due = queue.front().ok_or(None)?.0;
        let (_, item) = queue.pop_front_if(|_| due <= Instant::now()).ok_or(Some(due))?;
        if matches!(item, Item::List) {
            queue.clear();
        }
        Ok(item)
    }

    pub fn send(&mut self, event_for: impl Fn(&Source) -> Option<WatchEvent>) {
        let due = self.silent_until.into_iter().fold(Instant::now() + self.delay, Instant::max);
        for feed in self.all.values_mut().filter(|feed| self.outage.is_none() && !feed.is_forbidden) {
            feed.queue.extend(event_for(&feed.source).map(|event| (due, Item::Event(event))));
            feed.bell.notify_one();
        }
    }

    /// Breaks every connection. A watch that is not in an outage lists again.
    pub fn cut(&mut self) {
        match &self.outage {
            Some((_, None)) => self
                .all
                .values_mut()
                .for_each(|feed| feed.queue.retain(|(_, item)| matches!(item, Item::List))),
            outage => self
                .all
                .values_mut()
                .for_each(|feed| feed.relist(outage.as_ref().and_then(|(_, error)| error.as_ref()))),
        }
    }

    pub fn begin_outage(&mut self, until: Timestamp, error: Option<Failure>) {
        let is_loud = error.is_some();
        self.outage = Some((until, error));
        if is_loud {
            self.cut();
        }
    }

    pub fn silence(&mut self) {
        self.silent_until = Some(Instant::now() + SILENCE);
    }

    pub fn forbid(&mut self, namespace: &str, is_forbidden: bool) {
        if is_forbidden {
            self.forbidden.insert(namespace.into());
        } else {
            self.forbidden.remove(namespace);
        }
        let error = self.outage.as_ref().and_then(|(_, error)| error.as_ref());
        let is_there = |feed: &&mut Feed| feed.source.target.namespace.as_deref() == Some(namespace);
        for feed in self.all.values_mut().filter(is_there).filter(|feed| feed.is_forbidden != is_forbidden) {
            feed.is_forbidden = is_forbidden;
            feed.relist(error);
        }
    }

    pub fn allow_all(&mut self) {
        self.forbidden.clone().iter().for_each(|namespace| self.forbid(namespace, false));
    }

    /// Whether every watch gets each event at once.
    pub fn are_prompt(&self) -> bool {
        let is_silent = self.silent_until.is_some_and(|until| Instant::now() < until);
        self.delay.is_zero() && self.outage_ends().is_none() && !is_silent && self.forbidden.is_empty()
    }

    pub fn outage_ends(&self) -> Option<Timestamp> {
        self.outage.as_ref().map(|(until, _)| *until)
    }

    pub fn end_outage(&mut self) {
        if self.outage.take().is_some() {
            self.cut();
        }
    }
}
