//! The watches on the cluster in memory, and what can go wrong with them.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use tokio::{sync::Notify, time::Instant};

use crate::{
    engine::{Source, WatchEvent},
    failure::Failure,
};

pub(super) enum Item {
    Event(WatchEvent),
    /// Taken when its turn comes, so that it is as fresh as a real one.
    List,
}

struct Feed {
    source: Source,
    queue: VecDeque<(Instant, Item)>,
    bell: Arc<Notify>,
}

#[derive(Default)]
pub(super) struct Feeds {
    pub delay: Duration,
    /// Until then events are lost: in silence, or with this error.
    outage: Option<(Timestamp, Option<Failure>)>,
    all: BTreeMap<u64, Feed>,
    opened: u64,
}

impl Feed {
    fn replace(&mut self, items: impl IntoIterator<Item = Item>) {
        self.queue = items.into_iter().map(|item| (Instant::now(), item)).collect();
        self.bell.notify_one();
    }

    fn relist(&mut self, error: Option<&Failure>) {
        let list = error.map_or(Item::List, |error| Item::Event(WatchEvent::Failed(error.clone())));
        self.replace([Item::Event(WatchEvent::Listing), list]);
    }
}

impl Feeds {
    /// Gives its number, and what rings when it has more.
    pub fn open(&mut self, source: &Source) -> (u64, Arc<Notify>) {
        self.all.retain(|_, feed| Arc::strong_count(&feed.bell) > 1);
        let bell = Arc::new(Notify::new());
        let mut feed = Feed { source: source.clone(), queue: VecDeque::new(), bell: bell.clone() };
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
        for feed in self.all.values_mut().filter(|_| self.outage.is_none()) {
            feed.queue.extend(
                event_for(&feed.source).map(|event| (Instant::now() + self.delay, Item::Event(event))),
            );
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

    /// Whether every watch gets each event at once.
    pub fn are_prompt(&self) -> bool {
        self.delay.is_zero() && self.outage_ends().is_none()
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
