//! Events that wait to be posted. News goes before repeats, and causes take turns, so that one new
//! failure does not wait behind thousands of another.

use std::collections::{BTreeMap, VecDeque};

use super::repeats::Allowance;
use crate::{engine::cluster::ClusterEvent, store::Commit};

/// Past this many, the oldest repeat is dropped, or else the oldest Event of the cause with the most.
const MAX_WAITING: usize = 4096;
/// Few, so that an outage of the cloud does not become a flood on the API server.
const MAX_IN_FLIGHT: usize = 4;

/// Events, each with the commit that must be on disk before it is posted.
type Waiting = VecDeque<(Commit, ClusterEvent)>;

#[derive(Default)]
pub(in crate::engine) struct Outbox {
    /// Events that are posted for the first time, by cause.
    news: BTreeMap<u64, Waiting>,
    /// The causes in `news`, in the order in which they are served.
    rotation: VecDeque<u64>,
    /// Events that only raise a count.
    repeats: Waiting,
    allowance: Allowance,
    /// How many are in `news` and `repeats` together.
    waiting: usize,
    in_flight: usize,
    /// How many were dropped or failed, since the loop last took this count.
    pub dropped: u64,
}

impl Outbox {
    pub fn add(&mut self, commit: Commit, cluster_event: ClusterEvent) {
        if cluster_event.count == 1 {
            if !self.news.contains_key(&cluster_event.cause) {
                self.rotation.push_back(cluster_event.cause);
            }
            self.news.entry(cluster_event.cause).or_default().push_back((commit, cluster_event));
            debug_assert_eq!(self.rotation.len(), self.news.len(), "each cause is in the rotation once");
        } else if self.allowance.take(cluster_event.last) {
            self.repeats.push_back((commit, cluster_event));
        } else {
            self.dropped += 1;
            return;
        }
        self.waiting += 1;
        if self.waiting > MAX_WAITING {
            self.drop_one();
        }
    }

    fn drop_one(&mut self) {
        if self.repeats.pop_front().is_none()
            && let Some(largest) = self.news.values_mut().max_by_key(|waiting| waiting.len())
        {
            largest.pop_front();
        }
        self.waiting -= 1;
        self.dropped += 1;
    }

    /// The next Event to post, while there is room. [`Self::posted`] gives the room back.
    pub fn next(&mut self) -> Option<(Commit, ClusterEvent)> {
        if self.in_flight >= MAX_IN_FLIGHT {
            return None;
        }
        let next = self.next_news().or_else(|| self.repeats.pop_front())?;
        self.waiting -= 1;
        self.in_flight += 1;
        Some(next)
    }

    fn next_news(&mut self) -> Option<(Commit, ClusterEvent)> {
        loop {
            let cause = self.rotation.pop_front()?;
            if let Some(next) = self.news.get_mut(&cause)?.pop_front() {
                self.rotation.push_back(cause);
                return Some(next);
            }
            self.news.remove(&cause);
        }
    }

    /// Notes that a post has ended. One that failed is not tried again.
    pub fn posted(&mut self, is_kept: bool) {
        self.in_flight -= 1;
        if !is_kept {
            self.dropped += 1;
        }
    }
}
