//! Which resources meet some criteria, where a resource's own fields do not settle that.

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

/// Whether a lower-case `word` is in the resource's name, its outside id, its note, its plan, or a cause that its
/// lifecycle keeps.
fn shows(Resource { id, lifecycle: life }: &Resource, word: &str) -> bool {
    let is_named = has(id, word) || has(&format_args!("{}/{}", id.kind, id.name), word) || id.uid == word;
    let mut texts = life.outside_id().into_iter().chain(life.note());
    let mut planned = life.plan().into_iter().flat_map(|plan| &plan.actions);
    let past = life.recent.past.iter().map(|episode| &episode.root_cause);
    let mut causes = life.root_cause().into_iter().chain(life.latest_failure()).chain(past);
    is_named
        || texts.any(|text| has(&text, word))
        || planned.any(|action| action.mentions(word))
        || causes.any(|cause| mentions(cause, word))
}

/// The UIDs of those whose root cause has a fingerprint that begins with `start`.
fn with_cause(resources: &[Resource], start: &str) -> HashSet<String> {
    let failing = || resources.iter().filter_map(|one| Some((&*one.id, one.lifecycle.root_cause()?)));
    let fingerprints = Fingerprints::of(failing());
    failing()
        .filter(|(id, root)| {
            root.fingerprint.starts_with(start) || fingerprints.shared(id, root).starts_with(start)
        })
        .map(|(id, _)| id.uid.clone())
        .collect()
}

impl Query {
    /// The resources that meet `criteria` in order of UID, and what could not be read of the archive.
    pub(crate) fn select(&self, criteria: &Criteria) -> (Vec<Resource>, Vec<String>) {
        let mut findings = Findings::default();
        let mut all = self.candidates(criteria, &mut findings);
        // Before any other filter, since a shared fingerprint is found among all that fail.
        if let Some(start) = &criteria.cause {
            let uids = with_cause(&all, start);
            all.retain(|one| uids.contains(&one.id.uid));
        }
        all.retain(|one| criteria.keeps_resource(&one.id, &one.lifecycle));
        if let Some(id) = &criteria.problem {
            let problems = self.overview(&Criteria::new()).with_id(id);
            let uids: HashSet<_> =
                problems.iter().flat_map(|problem| problem.members()).map(|one| &one.id.uid).collect();
            all.retain(|one| uids.contains(&one.id.uid));
        }
        if let Some(text) = &criteria.search {
            all = self.search(all, &text.trim().to_lowercase());
        }
        (all, findings.skipped)
    }

    /// The archive lists nothing, so it is asked only for a name with its deleted holders.
    fn candidates(&self, criteria: &Criteria, findings: &mut Findings) -> Vec<Resource> {
        let Some(name) = criteria.name.as_ref().filter(|_| criteria.deleted == Some(true)) else {
            return self.sources.present();
        };
        self.sources.holders(name, findings).unwrap_or_else(|error| {
            findings.skipped.push(error.to_string());
            Vec::new()
        })
    }

    fn search(&self, resources: Vec<Resource>, word: &str) -> Vec<Resource> {
        let (found, mut others): (Vec<_>, Vec<_>) =
            resources.into_iter().partition(|one| shows(one, word) || self.has_changed(one, word));
        if !found.is_empty() || word.len() < MIN_REQUEST_ID {
            return found;
        }
        // A lifecycle has only the first and the last request id of a cause. The others are in the logs,
        // which are slow to read, so only those that hold a failure are.
        let recovered: HashSet<_> =
            self.sources.store.iter().flat_map(|store| store.eased_since(Timestamp::MIN)).collect();
        others.retain(|one| one.lifecycle.root_cause().is_some() || recovered.contains(&one.id));
        others.retain(|one| self.log_mentions(&one.id.uid, word));
        others
    }

    /// Whether `word` is in the id or a field's name of any change to the resource, such as an id that it had before.
    fn has_changed(&self, Resource { id, lifecycle: life }: &Resource, word: &str) -> bool {
        // Most resources were only ever created, and their logs need not be read.
        let Some(last) = &life.recent.last_change else { return false };
        match self.stored_actions(id) {
            Ok(events) if !events.is_empty() => events.iter().any(|event| event.entry.action.mentions(word)),
            _ => has(&last.what, word),
        }
    }

    fn log_mentions(&self, uid: &str, word: &str) -> bool {
        let Ok(Some(log)) = self.sources.log(uid) else { return false };
        log.records.iter().filter_map(|record| record.event.failure()).any(|cause| mentions(cause, word))
    }
}
