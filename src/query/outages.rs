//! What went wrong across the fleet, and when.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Coverage, Criteria, NextStep, Query,
    grouping::{Group, Share, group},
    outage_coverage,
};
use crate::{
    history::{FailureSpans, Findings, Trouble, UNKNOWN_END},
    lifecycle::{
        Cause, Note, WaitReason,
        time::{DAY, elapsed},
    },
    store::{ResourceId, Run, StoreError},
};

/// How many request ids an outage keeps.
const REQUEST_IDS: usize = 5;
/// Objects that are applied together wait this long for each other.
const MOMENT: Duration = Duration::from_secs(1);
/// A cause that nothing has had for this long is over. If it comes back, that is another outage.
const BREAK: Duration = Duration::from_secs(30);

/// The outages that overlap a span.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outages {
    /// This page: those that go on, and then the rest, newest first.
    pub items: Vec<Outage>,
    /// If more follow, what to give to [`Criteria::after`].
    pub next: Option<String>,
    /// Which span this covers. Of any other, no outage says nothing.
    pub coverage: Coverage,
}

/// One cause in one scope over one span of time, with every resource that it failed or held up.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outage {
    /// The same for every outage of this cause. [`Criteria::cause`] takes it.
    pub id: String,
    /// The cause in one line.
    pub summary: String,
    /// The first failure, unless nothing failed.
    pub cause: Option<Cause>,
    /// Where nothing failed, what was waited for, such as `Secret default/login`.
    pub waiting_for: Option<String>,
    /// The scope of its failures, which is empty unless the reconciler names one.
    pub scope: String,
    /// When the first resource met it.
    pub began: Timestamp,
    /// When the last was rid of it, unless it goes on.
    pub ended: Option<Timestamp>,
    /// What ended it for most of them, in words.
    pub ended_by: Option<String>,
    /// Up to five, for the cloud's support.
    pub request_ids: Vec<String>,
    /// How many resources failed.
    pub failed: u64,
    /// How many only waited.
    pub waited: u64,
    /// All of them, those that failed first.
    pub resources: Vec<Affected>,
    /// While it goes on, the id of the [problem](super::Problem) that has its resources now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// While it goes on, what to do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_step: Option<NextStep>,
}

/// A resource in an outage.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Affected {
    /// Which one.
    #[serde(flatten)]
    pub id: Arc<ResourceId>,
    /// Whether it failed, or only waited.
    pub failed: bool,
    /// When it met the outage.
    pub began: Timestamp,
    /// When it was rid of it, if it is.
    pub ended: Option<Timestamp>,
    /// Whether it has been deleted since.
    pub deleted: bool,
}

/// The later of two ends, where none means that it goes on.
fn later_end(one: Option<Timestamp>, other: Option<Timestamp>) -> Option<Timestamp> {
    Some(one?.max(other?))
}

/// A share's end, unless it goes on.
fn finite(end: Timestamp) -> Option<Timestamp> {
    (end != Timestamp::MAX).then_some(end)
}

/// Whether these waits are short enough to be ordinary work, and no outage.
fn is_ordinary_wait(waits: &[Share<'_>], note: &Note, now: Timestamp, gap: Duration) -> bool {
    let longest =
        waits.iter().map(|share| elapsed(share.began, share.end.min(now))).max().unwrap_or_default();
    match WaitReason::of(note) {
        // What it waits for is being made, which takes a while.
        Some(WaitReason::NotReady) | None => longest < gap,
        // What is missing or forbidden is trouble at once, unless it came a moment later.
        Some(_) => longest < MOMENT && waits.iter().all(|share| share.end <= now),
    }
}

/// What ended most of these shares. An end that is known beats any number that are not.
fn most_common_end(shares: &[Share<'_>]) -> Option<String> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for ended_by in shares.iter().filter_map(|share| share.span.ended_by.as_deref()) {
        *counts.entry(ended_by).or_default() += 1;
    }
    let (ended_by, _) =
        counts.into_iter().max_by_key(|(by, count)| (*by != UNKNOWN_END, *count, by.len()))?;
    Some(ended_by.into())
}

impl Affected {
    /// Takes in another time of the same resource in the same outage.
    fn absorb(&mut self, other: &Self) {
        self.failed |= other.failed;
        self.deleted |= other.deleted;
        self.began = self.began.min(other.began);
        self.ended = later_end(self.ended, other.ended);
    }
}

impl Outage {
    /// None where no resource meets `criteria`, and for the short waits of ordinary work.
    fn of(
        group: &Group<'_>,
        spans: &FailureSpans,
        criteria: &Criteria,
        now: Timestamp,
        gap: Duration,
    ) -> Option<Self> {
        let first = group.first_hand.first()?;
        let (summary, waiting_for) = match &first.span.trouble {
            Trouble::Failure { cause, .. } => (cause.to_string(), None),
            Trouble::Wait { note, .. } if is_ordinary_wait(&group.first_hand, note, now, gap) => return None,
            Trouble::Wait { on, note } => (note.message.clone(), Some(on.to_string())),
        };
        let ended = finite(group.first_hand.iter().map(|share| share.end).max()?);
        let mut outage = Self {
            id: group.id.clone(),
            summary,
            cause: first.span.cause().cloned(),
            waiting_for,
            scope: group.scope.into(),
            began: first.began,
            ended,
            ended_by: ended.and(most_common_end(&group.first_hand)),
            request_ids: Vec::new(),
            failed: 0,
            waited: 0,
            resources: Vec::new(),
            problem: None,
            next_step: None,
        };
        let resources =
            group.shares().filter(|share| criteria.keeps_id(&share.span.id)).map(|share| Affected {
                id: share.span.id.clone(),
                failed: share.span.cause().is_some(),
                began: share.began,
                ended: finite(share.end),
                deleted: spans.is_deleted(&share.span.id.uid),
            });
        let request_ids = group.first_hand.iter().filter_map(|share| share.span.cause()?.request_id.clone());
        outage.add(resources, request_ids);
        (!outage.resources.is_empty()).then_some(outage)
    }

    /// Each resource and each request id is kept once, and the counts follow.
    fn add(
        &mut self,
        resources: impl IntoIterator<Item = Affected>,
        request_ids: impl IntoIterator<Item = String>,
    ) {
        self.resources.extend(resources);
        self.resources.sort_by(|a, b| a.id.cmp(&b.id));
        self.resources.dedup_by(|again, known| {
            let is_same = again.id == known.id;
            if is_same {
                known.absorb(again);
            }
            is_same
        });
        self.resources.sort_by_key(|one| !one.failed);
        self.failed = self.resources.iter().filter(|one| one.failed).count() as u64;
        self.waited = self.resources.len() as u64 - self.failed;
        for id in request_ids {
            if self.request_ids.len() < REQUEST_IDS && !self.request_ids.contains(&id) {
                self.request_ids.push(id);
            }
        }
    }

    fn overlaps(&self, (since, until): (Timestamp, Timestamp)) -> bool {
        self.began <= until && self.ended.is_none_or(|ended| ended >= since)
    }

    /// How much it has cost up to `now`: the time that its resources have spent in it, added up.
    #[cfg(any(feature = "server", feature = "cli"))]
    pub(crate) fn weight(&self, now: Timestamp) -> Duration {
        self.resources.iter().map(|one| elapsed(one.began, one.ended.unwrap_or(now))).sum()
    }

    /// Those that go on come first, and then the newest.
    fn rank(&self) -> impl Ord + use<> {
        (self.ended.is_some(), Reverse(self.began), self.id.clone(), self.scope.clone())
    }
}

impl Outages {
    /// Adds another operator's answer to the same question. What both have is counted once.
    #[doc(hidden)]
    pub fn merge(&mut self, other: Self) {
        self.coverage.join(other.coverage);
        for new in other.items {
            let span = (new.began, new.ended.unwrap_or(Timestamp::MAX));
            let is_same =
                |own: &&mut Outage| own.id == new.id && own.scope == new.scope && own.overlaps(span);
            let Some(own) = self.items.iter_mut().find(is_same) else {
                self.items.push(new);
                continue;
            };
            own.began = own.began.min(new.began);
            own.ended = later_end(own.ended, new.ended);
            if own.ended.is_none() {
                own.ended_by = None;
            }
            own.add(new.resources, new.request_ids);
        }
        self.items.sort_by_cached_key(Outage::rank);
    }
}

impl Query {
    /// The outages that overlap the span of `criteria`, with those of their resources that meet it.
    ///
    /// A resource that was rid of an outage more than a day before that span may be left out.
    pub fn outages(&self, criteria: &Criteria) -> Result<Outages, StoreError> {
        let all = self.all_outages(criteria)?;
        let (items, next) = criteria.numbered_page(all.items);
        Ok(Outages { items, next, ..all })
    }

    /// [`outages`](Self::outages), on one page of any length.
    pub(crate) fn all_outages(&self, criteria: &Criteria) -> Result<Outages, StoreError> {
        let asked @ (since, _) = criteria.span();
        let mut findings = Findings::default();
        let mut spans = self.failure_spans(asked, &mut findings)?;
        let coverage = outage_coverage::of(&self.sources, findings);
        // A copy of a store, or an archive, knows nothing after its last event.
        let known_until = coverage.until.unwrap_or(self.sources.now());
        // An outage that goes on overlaps every later span, and nothing is known of the future.
        let asks_for_the_future = since > known_until.max(self.sources.now());
        let is_wanted = |outage: &Outage| {
            !asks_for_the_future
                && outage.overlaps(asked)
                && criteria.keeps_class(outage.cause.as_ref())
                && criteria.cause.as_ref().is_none_or(|start| outage.id.starts_with(start))
        };

        let all = spans.take();
        let mut outages: Vec<_> = group(&all, BREAK.min(self.incident_gap))
            .iter()
            .filter_map(|group| Outage::of(group, &spans, criteria, known_until, self.incident_gap))
            .filter(is_wanted)
            .collect();
        outages.sort_by_cached_key(Outage::rank);
        self.link_to_problems(&mut outages, criteria);
        Ok(Outages { items: outages, next: None, coverage: coverage.within(asked) })
    }

    /// Gives each outage that goes on the problem of the first resource which is still in it.
    fn link_to_problems(&self, outages: &mut [Outage], criteria: &Criteria) {
        if outages.iter().all(|outage| outage.ended.is_some()) {
            return;
        }
        let overview = self.overview(&criteria.place());
        let mut by_uid = HashMap::new();
        for problem in &overview.problems {
            by_uid.extend(problem.members().iter().map(|one| (&one.id.uid, problem)));
        }
        for outage in outages.iter_mut().filter(|outage| outage.ended.is_none()) {
            let mut still_in_it = outage.resources.iter().filter(|one| one.ended.is_none());
            if let Some(problem) = still_in_it.find_map(|one| by_uid.get(&one.id.uid)) {
                outage.problem = Some(problem.id.clone());
                outage.next_step = problem.next_step.clone();
            }
        }
    }

    /// At least the failure spans that overlap this time, from every source.
    fn failure_spans(
        &self,
        (since, until): (Timestamp, Timestamp),
        findings: &mut Findings,
    ) -> Result<FailureSpans, StoreError> {
        let sources = &self.sources;
        let mut spans = FailureSpans::default();
        // A lifecycle has the trouble that goes on, and its last few episodes.
        for one in sources.all() {
            spans.add(&Run { id: one.id, before: one.lifecycle, records: Vec::new() })?;
        }
        // Only a log in which some trouble has ended can add to that. The extra day finds those that left an
        // outage before the span began.
        let a_day_earlier = since.checked_sub(DAY).unwrap_or(since);
        for id in sources.store.iter().flat_map(|store| store.eased_since(a_day_earlier)) {
            if let Some(log) = sources.log(&id.uid)? {
                spans.add(&log)?;
            }
        }
        sources.ask_archive(findings, |archive, findings| {
            archive.failure_spans(since, until, &mut spans, findings)
        })?;
        spans.end_those_of_the_deleted(&findings.terms, |uid| sources.resource(uid).is_some());
        Ok(spans)
    }
}
