//! Which resources meet some criteria, where that takes more than a look at each.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{Criteria, Query, Resource, grouping::Fingerprints};
use crate::{history::Findings, lifecycle::Cause};

/// A shorter text is no request id, and is not worth reading logs for.
const MIN_REQUEST_ID: usize = 5;

fn has(text: &dyn ToString, word: &str) -> bool {
    text.to_string().to_lowercase().contains(word)
}

fn mentions(cause: &Cause, word: &str) -> bool {
    has(cause, word) || cause.request_id.as_ref().is_some_and(|id| has(id, word))
}

fn shows(Resource { id, lifecycle: life }: &Resource, word: &str) -> bool {
    let past = life.recent.past.iter().map(|episode| &episode.root_cause);
    has(id, word)
        || has(&format_args!("{}/{}", id.kind, id.name), word)
        || id.uid == word
        || life.note().is_some_and(|note| has(&note, word))
        || life
            .root_cause()
            .into_iter()
            .chain(life.latest_failure())
            .chain(past)
            .any(|cause| mentions(cause, word))
}

impl Query {
    /// In order of UID, with what could not be read. The archive is asked only for a name with its
    /// deleted holders.
    pub(crate) fn select(&self, criteria: &Criteria) -> (Vec<Resource>, Vec<String>) {
        let (sources, mut findings) = (&self.sources, Findings::default());
        let mut all = match &criteria.name {
            Some(name) if criteria.deleted == Some(true) => sources
                .holders(name, &mut findings)
                .map_err(|error| findings.skipped.push(error.to_string()))
                .unwrap_or_default(),
            _ => sources.all().collect(),
        };
        if let Some(start) = &criteria.cause {
            let failing =
                Vec::from_iter(all.iter().filter_map(|one| Some((&*one.id, one.lifecycle.root_cause()?))));
            let fingerprints = Fingerprints::of(failing.iter().copied());
            let has_it = failing.iter().filter(|(id, root)| {
                root.fingerprint.starts_with(start) || fingerprints.shared(id, root).starts_with(start)
            });
            let uids: HashSet<_> = has_it.map(|(id, _)| id.uid.clone()).collect();
            all.retain(|one| uids.contains(&one.id.uid));
        }
        all.retain(|one| criteria.keeps_resource(&one.id, &one.lifecycle));
        if let Some(id) = &criteria.problem {
            let problems = self.overview(&Criteria::new()).with_id(id);
            let uids: HashSet<_> =
                problems.iter().flat_map(|problem| problem.members()).map(|one| &one.id.uid).collect();
            all.retain(|one| uids.contains(&one.id.uid));
        }
        if let Some(word) = criteria.search.as_ref().map(|text| text.trim().to_lowercase()) {
            let (shown, others): (Vec<_>, _) = all.into_iter().partition(|one| shows(one, &word));
            all = if shown.is_empty() && word.len() >= MIN_REQUEST_ID {
                self.in_logs(others, &word)
            } else {
                shown
            };
        }
        (all, findings.skipped)
    }

    /// A lifecycle has only the first and the last request id of a cause.
    fn in_logs(&self, mut candidates: Vec<Resource>, word: &str) -> Vec<Resource> {
        let eased: HashSet<_> =
            self.sources.store.iter().flat_map(|store| store.eased_since(Timestamp::MIN)).collect();
        candidates.retain(|one| {
            let has_failed = one.lifecycle.root_cause().is_some() || eased.contains(&one.id);
            let log = has_failed.then(|| self.sources.log(&one.id.uid).ok()?).flatten();
            log.is_some_and(|log| {
                log.records
                    .iter()
                    .filter_map(|record| record.event.failure())
                    .any(|cause| mentions(cause, word))
            })
        });
        candidates
    }
}
