//! Events that wait to be posted. News goes before repeats, and causes take turns, so that one new
//! failure does not wait behind thousands of another.

use std::collections::{BTreeMap, VecDeque};

use super::repeats::Allowance;
use crate::{engine::cluster::ClusterEvent, store::Commit};

/// Past this many, the cause with the most loses its oldest.
const BACKLOG: usize = 4096;
/// Few, so that an outage of the cloud does not become a flood on the API server.
const IN_FLIGHT: usize = 4;

type Waiting = VecDeque<(Commit, ClusterEvent)>;

#[derive(Default)]
pub(in crate::engine) struct Outbox {
    news: BTreeMap<u64, Waiting>,
    /// The causes in `news`, in turn.
    turns: VecDeque<u64>,
    repeats: Waiting,
    allowance: Allowance,
    waiting: usize,
    in_flight: usize,
    pub dropped: u64,
}

impl Outbox {
    pub fn add(&mut self, commit: Commit, cluster_event: ClusterEvent) {
        if cluster_event.count == 1 {
            let new_turn = || {
                self.turns.push_back(cluster_event.cause);
                Waiting::new()
            };
            self.news.entry(cluster_event.cause).or_insert_with(new_turn).push_back((commit, cluster_event));
        } else if self.allowance.take(cluster_event.last) {
            self.repeats.push_back((commit, cluster_event));
        } else {
            return self.dropped += 1;
        }
        self.waiting += 1;
        if self.waiting > BACKLOG {
            let largest = self.news.values_mut().max_by_key(|waiting| waiting.len());
            self.repeats.pop_front().or_else(|| largest?.pop_front());
            (self.waiting, self.dropped) = (BACKLOG, self.dropped + 1);
        }
    }

    /// The next to post, while there is room. [`Self::posted`] gives the room back.
    pub fn next(&mut self) -> Option<(Commit, ClusterEvent)> {
        let next =
            (self.in_flight < IN_FLIGHT).then(|| self.next_news().or_else(|| self.repeats.pop_front()))??;
        (self.waiting, self.in_flight) = (self.waiting - 1, self.in_flight + 1);
        Some(next)
    }

    fn next_news(&mut self) -> Option<(Commit, ClusterEvent)> {
        loop {
            let cause = self.turns.pop_front()?;
            if let Some(next) = self.news.get_mut(&cause)?.pop_front() {
                self.turns.push_back(cause);
                return Some(next);
            }
            self.news.remove(&cause);
        }
    }

    pub fn posted(&mut self, is_kept: bool) {
        (self.in_flight, self.dropped) = (self.in_flight - 1, self.dropped + u64::from(!is_kept));
    }
}
