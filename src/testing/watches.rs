//! The watches on the cluster in memory, and what can go wrong with them.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use http::StatusCode;
use jiff::Timestamp;
use tokio::{sync::Notify, time::Instant};

use super::refusal::api_server_failure;
use crate::{
    engine::{Source, WatchEvent},
    failure::Failure,
};

/// The longest that a real watch takes to notice that its connection is dead.
const SILENCE: Duration = Duration::from_secs(35);

/// What a watch delivers.
pub(super) enum Item {
    Event(WatchEvent),
    /// A list of the objects. It is taken when its turn comes, so that it is as fresh as a real one.
    List,
}

/// What the reader of a watch finds.
pub(super) enum Next {
    Ready(Item),
    /// The next item is delayed until then.
    DueAt(Instant),
    Empty,
}

/// The reading end of a watch. To drop it closes the watch.
pub(super) struct Subscription {
    id: u64,
    /// Notified when the watch's queue has changed.
    pub changed: Arc<Notify>,
}

struct Watch {
    source: Source,
    /// Each item, with when it is due.
    queue: VecDeque<(Instant, Item)>,
    changed: Arc<Notify>,
    is_forbidden: bool,
}

/// A time in which every event is lost.
struct Outage {
    until: Timestamp,
    /// What each list fails with. With none, the operator is told nothing.
    error: Option<Failure>,
}

#[derive(Default)]
pub(super) struct Watches {
    /// How late each event arrives.
    pub delay: Duration,
    outage: Option<Outage>,
    /// Until then events are kept back, and not lost.
    silent_until: Option<Instant>,
    forbidden_namespaces: BTreeSet<String>,
    open: BTreeMap<u64, Watch>,
    last_id: u64,
}

impl Watch {
    /// Starts the watch afresh. Its list fails with `outage_error`, or else if its namespace is forbidden.
    fn relist(&mut self, outage_error: Option<&Failure>) {
        let list = match outage_error {
            Some(error) => Item::Event(WatchEvent::Failed(error.clone())),
            None if self.is_forbidden => {
                let error = api_server_failure(StatusCode::FORBIDDEN, "the simulator forbids this namespace");
                Item::Event(WatchEvent::Failed(error))
            }
            None => Item::List,
        };
        self.queue = [Item::Event(WatchEvent::Listing), list].map(|item| (Instant::now(), item)).into();
        self.changed.notify_one();
    }
}

impl Watches {
    pub fn open(&mut self, source: &Source) -> Subscription {
        // Forgets the watches whose subscriptions have been dropped.
        self.open.retain(|_, watch| Arc::strong_count(&watch.changed) > 1);
        let changed = Arc::new(Notify::new());
        let is_forbidden =
            source.target.namespace.as_ref().is_some_and(|own| self.forbidden_namespaces.contains(own));
        let mut watch =
            Watch { source: source.clone(), queue: VecDeque::new(), changed: changed.clone(), is_forbidden };
        watch.relist(self.outage_error().as_ref());
        self.last_id += 1;
        self.open.insert(self.last_id, watch);
        Subscription { id: self.last_id, changed }
    }

    pub fn next(&mut self, subscription: &Subscription) -> Next {
        let Some(Watch { queue, .. }) = self.open.get_mut(&subscription.id) else { return Next::Empty };
        let Some(&(due, _)) = queue.front() else { return Next::Empty };
        let Some((_, item)) = queue.pop_front_if(|_| due <= Instant::now()) else { return Next::DueAt(due) };
        // The list is about to be taken, and so has all that the events behind it would tell.
        if matches!(item, Item::List) {
            queue.clear();
        }
        Next::Ready(item)
    }

    /// Queues for each watch the event that `event_for` gives for its source, if any.
    pub fn send(&mut self, event_for: impl Fn(&Source) -> Option<WatchEvent>) {
        if self.outage.is_some() {
            return;
        }
        let delayed = Instant::now() + self.delay;
        let due = self.silent_until.map_or(delayed, |until| delayed.max(until));
        for watch in self.open.values_mut().filter(|watch| !watch.is_forbidden) {
            watch.queue.extend(event_for(&watch.source).map(|event| (due, Item::Event(event))));
            watch.changed.notify_one();
        }
    }

    /// Breaks every connection, which loses the events on their way. Each watch lists again, unless a silent
    /// outage keeps it from noticing.
    pub fn disconnect(&mut self) {
        let error = self.outage_error();
        let is_unnoticed = self.outage.is_some() && error.is_none();
        for watch in self.open.values_mut() {
            if is_unnoticed {
                watch.queue.retain(|(_, item)| matches!(item, Item::List));
            } else {
                watch.relist(error.as_ref());
            }
        }
    }

    /// Begins a silent outage.
    pub fn drop_until(&mut self, until: Timestamp) {
        self.outage = Some(Outage { until, error: None });
    }

    /// Begins an outage in which each watch and list fails.
    pub fn fail_until(&mut self, until: Timestamp, error: Failure) {
        self.outage = Some(Outage { until, error: Some(error) });
        self.disconnect();
    }

    fn outage_error(&self) -> Option<Failure> {
        self.outage.as_ref()?.error.clone()
    }

    pub fn outage_ends(&self) -> Option<Timestamp> {
        self.outage.as_ref().map(|outage| outage.until)
    }

    pub fn end_outage(&mut self) {
        // Only a new list makes up for the events that were lost.
        if self.outage.take().is_some() {
            self.disconnect();
        }
    }

    pub fn silence(&mut self) {
        self.silent_until = Some(Instant::now() + SILENCE);
    }

    /// Forbids or allows the watches of this one namespace. A watch of all namespaces is not affected.
    pub fn set_forbidden(&mut self, namespace: &str, is_forbidden: bool) {
        if is_forbidden {
            self.forbidden_namespaces.insert(namespace.into());
        } else {
            self.forbidden_namespaces.remove(namespace);
        }
        let error = self.outage_error();
        for watch in self.open.values_mut() {
            let is_there = watch.source.target.namespace.as_deref() == Some(namespace);
            if is_there && watch.is_forbidden != is_forbidden {
                watch.is_forbidden = is_forbidden;
                watch.relist(error.as_ref());
            }
        }
    }

    pub fn allow_all(&mut self) {
        for namespace in self.forbidden_namespaces.clone() {
            self.set_forbidden(&namespace, false);
        }
    }

    /// Whether every watch gets each event at once.
    pub fn are_prompt(&self) -> bool {
        let is_silent = self.silent_until.is_some_and(|until| Instant::now() < until);
        let are_late = is_silent || !self.delay.is_zero();
        let lose_events = self.outage.is_some() || !self.forbidden_namespaces.is_empty();
        !are_late && !lose_events
    }
}
