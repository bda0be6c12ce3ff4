//! What the operator has changed across the fleet, and when.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{Coverage, Criteria, Query, outage_coverage};
use crate::{
    history::{ActionEntry, ActionEvent, ActionFilter, Findings, LooseEnds, NewestActions},
    store::{ResourceId, StoreError},
};

/// The actions within a span.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Actions {
    /// This page, newest first.
    pub items: Vec<ActionEntry>,
    /// If more follow, what to give to [`Criteria::after`].
    pub next: Option<String>,
    /// Which span this covers. Of any other, no action says nothing.
    pub coverage: Coverage,
}

impl Query {
    /// The actions that meet the span, kind, namespace, name, verb, trigger and search of `criteria`.
    pub fn actions(&self, criteria: &Criteria) -> Result<Actions, StoreError> {
        let (since, until) = criteria.span();
        let word = criteria.search.as_ref().map(|text| text.trim().to_lowercase());
        let keeps = |ActionEntry { resource, action, .. }: &ActionEntry| {
            let is_of_its_sort = criteria.verb.is_none_or(|verb| verb == action.verb)
                && criteria.trigger.is_none_or(|trigger| trigger == action.trigger);
            let is_found =
                word.as_ref().is_none_or(|word| resource.name.contains(word) || action.mentions(word));
            is_of_its_sort && is_found && criteria.keeps_id(resource)
        };
        let filter = ActionFilter {
            since,
            until,
            before: criteria.after.as_ref().and_then(|cursor| cursor.parse().ok()),
            verb: criteria.verb,
            trigger: criteria.trigger,
            keeps_place: &|id| criteria.keeps_place(id),
            keeps: &keeps,
        };
        // One more than a page shows whether another follows.
        let mut newest = NewestActions::new(filter, criteria.page_size() + 1);
        let mut loose_ends = self.add_stored_actions(criteria, &mut newest)?;

        let mut findings = Findings::default();
        let mut archived = self
            .sources
            .ask_archive(&mut findings, |archive, findings| archive.actions(&mut newest, findings))?;
        // The store has the end of what it began, even before that is sent.
        archived.forget_starts(|start| self.is_stored(start));
        loose_ends.merge(archived);
        loose_ends.unended().for_each(|start| newest.add(start));

        let (page, next) = criteria.page(newest.newest_first(), |(position, _)| position.to_string());
        let coverage = outage_coverage::of(&self.sources, findings).within((since, until));
        Ok(Actions { items: page.into_iter().map(|(_, entry)| entry).collect(), next, coverage })
    }

    /// Adds the ended actions in the store, from the logs that acted last, and reads no more than are needed.
    fn add_stored_actions(
        &self,
        criteria: &Criteria,
        newest: &mut NewestActions<'_>,
    ) -> Result<LooseEnds, StoreError> {
        let acted = self.sources.store.iter().flat_map(|store| store.acted_since(newest.filter.since));
        let mut logs = Vec::from_iter(acted.filter(|(_, id)| criteria.keeps_id(id)));
        logs.sort_by_key(|(at, _)| Reverse(*at));
        let mut loose_ends = LooseEnds::default();
        for (at, id) in logs {
            if !newest.could_take(at) {
                break;
            }
            let events = self.stored_actions(&id)?;
            let mut of_log = LooseEnds::default();
            events.iter().for_each(|event| of_log.follow(event));
            loose_ends.merge(of_log);
            newest.add_ended(events);
        }
        Ok(loose_ends)
    }

    pub(super) fn stored_actions(&self, id: &ResourceId) -> Result<Vec<ActionEvent>, StoreError> {
        let Some(log) = self.sources.log(&id.uid)? else { return Ok(Vec::new()) };
        Ok(log.records.iter().filter_map(|record| ActionEvent::of(&log.id, record)).collect())
    }

    fn is_stored(&self, event: &ActionEvent) -> bool {
        let stored = self.stored_actions(&event.entry.resource).unwrap_or_default();
        stored.iter().any(|own| own.position() == event.position())
    }
}
