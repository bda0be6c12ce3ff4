//! Owns the watches and what they have brought.
//!
//! Start with `intake`, which is given each watch event. It puts the object into that watch's `cache`, and
//! gives an `ObjectEvent` for whatever is news. `reads` answers an attempt's read from the caches, with
//! `readiness` for whether each object is Ready. `inputs` compares those answers with what the last attempt saw.
//!
//! `pool` decides which watches run, and `health` which of them keep failing. `relations` knows who owns or
//! watches an object. `terms` and `long_lists` make lists cheap.
//!
//! A *standing* watch is on a kind that is managed, owned or watched, and runs for as long as the engine
//! does. Any other starts when an attempt first reads from it, and stops when it has no reader.

mod cache;
mod health;
mod inputs;
mod intake;
mod long_lists;
mod pool;
mod readiness;
mod reads;
mod relations;
mod terms;

use std::{sync::Arc, time::Duration};

pub(crate) use health::PATIENCE;
use health::WatchHealth;
pub(super) use intake::ObjectEvent;
use jiff::Timestamp;
use long_lists::LongLists;
pub(super) use pool::Order;
use pool::{Listing, Pool, Watch};
use relations::Relations;

use super::{
    cluster::Source,
    config::{Config, KindId},
    model::change::Change,
};
use crate::lifecycle::{Edge, Target, time::after};

/// How long a watch outlasts its last reader.
const LINGER: Duration = Duration::from_secs(30);
/// What a log filter knows the lines about watches by.
const LOG_TARGET: &str = module_path!();

pub(super) struct Watches {
    config: Arc<Config>,
    pool: Pool,
    relations: Relations,
    health: WatchHealth,
    long_lists: LongLists,
    /// When the watches that have no reader are next stopped.
    stop_unused_at: Option<Timestamp>,
}

/// Whether the resource has stopped reading something, which may leave a watch with no reader.
fn drops_an_edge(change: &Change) -> bool {
    let before = &change.before.inputs.edges;
    if change.is_no_longer_ours() {
        return !before.is_empty();
    }
    let edges = &change.resource.life.inputs.edges;
    let is_dropped = |old: &Edge| edges.iter().all(|edge| edge.target != old.target);
    // The search is quadratic, and most changes leave the edges as they were.
    before != edges && before.iter().any(is_dropped)
}

impl Watches {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            pool: Pool::new(config.clone()),
            config,
            relations: Relations::default(),
            health: WatchHealth::default(),
            long_lists: LongLists::default(),
            stop_unused_at: None,
        }
    }

    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        if self.stop_unused_at.is_none() && drops_an_edge(change) {
            self.stop_unused_at = Some(after(now, LINGER));
        }
    }

    pub fn is_standing(&self, source: &Source) -> bool {
        self.pool.is_standing(source)
    }

    /// Whether an event that came with this very `Arc` is from the latest start of its watch.
    pub fn is_current(&self, source: &Arc<Source>) -> bool {
        self.pool.is_current(source)
    }

    pub fn managed_sources(&self) -> Vec<Arc<Source>> {
        self.pool.managed().map(|(source, _)| source.clone()).collect()
    }

    /// Whether each standing watch has had an answer. No attempt starts before that, since any kind's
    /// checkpoint can show that a scope is throttled.
    pub fn has_begun(&self) -> bool {
        self.pool.standing().all(|(_, watch)| !matches!(watch.listing, Listing::Pending))
    }

    /// Whether every object of a managed kind has been seen. A forbidden namespace does not count, since it would
    /// stop the others for as long as it is.
    pub fn has_listed(&self, kind: KindId) -> bool {
        let mut own = self.pool.managed().filter(|(_, watch)| watch.manages.contains(&kind));
        own.all(|(_, watch)| !matches!(watch.listing, Listing::Pending | Listing::Unreachable(_)))
    }

    /// The watches to start or stop, and the objects to fetch, since the last call.
    pub fn take_orders(&mut self) -> Vec<Order> {
        std::mem::take(&mut self.pool.orders)
    }

    /// Starts the watches that reading `target` needs.
    pub fn need(&mut self, target: &Target) {
        self.pool.need(target);
    }

    /// Asks for a fresh list, since what the cluster has answered does not fit the cache.
    pub fn relist(&mut self, source: &Arc<Source>) {
        self.pool.restart(source);
    }

    /// Whether it is time to call [`Self::keep_only`].
    pub fn should_stop_unused(&self, now: Timestamp) -> bool {
        self.stop_unused_at.is_some_and(|at| at <= now)
    }

    /// Stops the watches that none of `targets` needs.
    pub fn keep_only<'a>(&mut self, targets: impl Iterator<Item = &'a Target>) {
        for stopped in self.pool.keep_only(targets.collect()) {
            self.health.forget(&stopped);
        }
        // No event would correct a list whose watch has stopped.
        self.long_lists.clear();
        self.stop_unused_at = None;
    }

    /// A watch on managed objects that has not been listed, and so may hide a user. With a namespace,
    /// only one that covers that namespace counts.
    pub fn unlisted(&self, namespace: Option<&str>) -> Option<&Target> {
        let mut in_reach = self.pool.managed().filter(|(source, _)| pool::covers(source, namespace));
        // A kind that is not installed has no objects to hide.
        let (source, _) =
            in_reach.find(|(_, watch)| !matches!(watch.listing, Listing::Done | Listing::NotInstalled))?;
        Some(&source.target)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.health.next_deadline().into_iter().chain(self.stop_unused_at).min()
    }

    /// Tells whether the health of a watch may have changed.
    pub fn pass_time(&mut self, now: Timestamp) -> bool {
        self.health.pass_time(now)
    }

    /// The watches that keep failing. One on a kind that attempts ask for and never could read does not
    /// count, since their status says so.
    pub fn unhealthy(&self) -> impl Iterator<Item = &Arc<Source>> {
        let counts = |watch: &Watch| !watch.manages.is_empty() || watch.is_listed();
        self.health.unhealthy().filter(move |source| self.pool.get(source).is_some_and(counts))
    }

    /// Why the operator cannot do its work. What an attempt reads does not count, since one tenant
    /// could then make the operator unready for all.
    pub fn unready_reason(&self) -> Option<String> {
        let why = |source| self.health.last_error(source).map(|why| format!(": {why}")).unwrap_or_default();
        if let Some((source, _)) = self.pool.managed().find(|(_, watch)| !watch.is_listed()) {
            return Some(format!("not every managed kind has been listed{}", why(source)));
        }
        let source = self.unhealthy().find(|source| self.pool.is_standing(source))?;
        Some(format!("cannot watch {}{}", source.target, why(source)))
    }
}

#[cfg(test)]
mod tests;
