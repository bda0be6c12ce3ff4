//! Which spans of time the archive is known to have whole.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A replica's time as the leader, as far as it has sent. Its JSON form is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Term {
    pub store: String,
    /// The same for replicas that take over from each other.
    pub shard: String,
    pub since: Timestamp,
    /// All events of this store up to here have been sent.
    pub through: Timestamp,
    /// It ended at `through`.
    pub ended: bool,
    /// How many events retention dropped before they could be sent.
    pub lost: u64,
}

/// The latest word on each term, by shard and start.
#[derive(Debug, Default)]
pub(crate) struct Terms(BTreeMap<(String, Timestamp, String), Term>);

impl Terms {
    #[cfg(feature = "archive")]
    pub fn add(&mut self, term: Term) {
        let known =
            self.0.entry((term.shard.clone(), term.since, term.store.clone())).or_insert(term.clone());
        if (term.through, term.ended) > (known.through, known.ended) {
            *known = term;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Term> {
        self.0.values()
    }

    /// When the last of `stores` was succeeded by another leader, if all of them have been. A new leader
    /// records every object, so an object that only these stores know had gone by then.
    pub fn outlived<'a>(&self, stores: impl IntoIterator<Item = &'a str>) -> Option<Timestamp> {
        let successor = |store: &str| {
            let own = self.iter().filter(|term| term.store == store).max_by_key(|term| term.since)?;
            self.iter().find(|term| term.shard == own.shard && term.since > own.since).map(|term| term.since)
        };
        stores.into_iter().map(successor).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// None if all that `store` wrote before `time` has been sent. Else, up to when it has.
    pub fn cut_short(&self, store: &str, time: Timestamp) -> Option<Timestamp> {
        let own = self.iter().filter(|term| term.store == store);
        let Some(last) = own.max_by_key(|term| term.through) else { return Some(Timestamp::MIN) };
        let has_sent_all = last.ended || last.through >= time;
        (!has_sent_all).then_some(last.through)
    }
}
