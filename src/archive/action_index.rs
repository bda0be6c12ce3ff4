//! What a part's index says of actions, so that a question about the fleet reads only the segments that it needs.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::segment::Segment;
use crate::{
    history::{ActionFilter, LooseEnds},
    plan::{Trigger, Verb},
    store::ResourceId,
};

/// Its field names are a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ActionIndex {
    /// One for each segment in which an action has ended.
    pub segments: Vec<Ended>,
    pub loose_ends: LooseEnds,
}

/// The actions that ended in one segment.
#[derive(Serialize, Deserialize)]
pub(super) struct Ended {
    pub segment: u32,
    oldest: Timestamp,
    pub newest: Timestamp,
    /// Each group, kind and namespace.
    places: BTreeSet<(String, String, Option<String>)>,
    sorts: BTreeSet<(Verb, Trigger)>,
}

impl ActionIndex {
    pub fn add(&mut self, number: u32, segment: &Segment) {
        let mut ended = None;
        for event in segment.actions() {
            self.loose_ends.follow(&event);
            let entry = event.entry;
            if entry.outcome.is_none() {
                continue;
            }
            let (places, sorts) = Default::default();
            let all = ended.get_or_insert(Ended {
                segment: number,
                oldest: entry.at,
                newest: entry.at,
                places,
                sorts,
            });
            all.oldest = all.oldest.min(entry.at);
            all.newest = all.newest.max(entry.at);
            let id = &entry.resource;
            all.places.insert((id.group.clone(), id.kind.clone(), id.namespace.clone()));
            all.sorts.insert((entry.action.verb, entry.action.trigger));
        }
        self.segments.extend(ended);
    }
}

impl Ended {
    /// Whether any of them may meet the filter.
    pub fn may_meet(&self, filter: &ActionFilter<'_>) -> bool {
        let until = filter.before.map_or(filter.until, |before| before.at.min(filter.until));
        let is_of_its_sort = |&(verb, trigger): &(Verb, Trigger)| {
            filter.verb.is_none_or(|wanted| wanted == verb)
                && filter.trigger.is_none_or(|wanted| wanted == trigger)
        };
        let is_in_its_place = |(group, kind, namespace): &(String, String, Option<String>)| {
            (filter.keeps_place)(&ResourceId::new(group, kind, namespace.as_deref(), "", ""))
        };
        let is_in_its_time = self.newest >= filter.since && self.oldest <= until;
        is_in_its_time && self.sorts.iter().any(is_of_its_sort) && self.places.iter().any(is_in_its_place)
    }
}
