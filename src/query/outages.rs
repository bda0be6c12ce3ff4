//! What went wrong across the fleet, and when.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::{
    Coverage, Criteria, Gap, Query,
    grouping::{Group, group},
    sources::Sources,
};
use crate::{
    history::{FailureSpans, Findings, Trouble, UNKNOWN_END},
    lifecycle::{
        Cause, WaitReason,
        time::{DAY, after, elapsed},
    },
    store::{ResourceId, Run, Store, StoreError},
};

const REQUEST_IDS: usize = 5;
/// Objects that are applied together wait this long for each other.
const MOMENT: Duration = Duration::from_secs(1);
/// A Lease that is given up is taken within this.
const HANDOVER: Duration = Duration::from_secs(5);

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

fn latest(one: Option<Timestamp>, other: Option<Timestamp>) -> Option<Timestamp> {
    Some(one?.max(other?))
}

impl Outage {
    /// None where no resource meets `criteria`, and for the short waits of ordinary work.
    fn of(
        group: &Group<'_>,
        failure_spans: &FailureSpans,
        criteria: &Criteria,
        now: Timestamp,
        gap: Duration,
    ) -> Option<Self> {
        let (first, began) = (group.first()?, group.first_hand.first()?.began);
        let end = group.first_hand.iter().map(|share| share.end).max()?;
        let finite = |end: Timestamp| Some(end).filter(|end| *end != Timestamp::MAX);
        let (summary, waiting_for) = match &first.trouble {
            Trouble::Failure { cause, .. } => (cause.to_string(), None),
            Trouble::Wait { on, note } => {
                let longest =
                    group.first_hand.iter().map(|share| elapsed(share.began, share.end.min(now))).max()?;
                let is_ordinary = match WaitReason::of(note) {
                    Some(WaitReason::NotReady) | None => longest < gap,
                    Some(_) => longest < MOMENT && end <= now,
                };
                (Some(note.message.clone()).filter(|_| !is_ordinary)?, Some(on.to_string()))
            }
        };
        let mut endings = BTreeMap::<_, usize>::new();
        group
            .first_hand
            .iter()
            .filter_map(|share| share.failure_span.ended_by.as_deref())
            .for_each(|by| *endings.entry(by).or_default() += 1);
        let ended_by = endings.into_iter().max_by_key(|(by, count)| (*by != UNKNOWN_END, *count, by.len()));
        let kept = || {
            group
                .first_hand
                .iter()
                .chain(&group.behind)
                .filter(|share| criteria.keeps_id(&share.failure_span.id))
        };
        let mut outage = Self {
            id: group.id.clone(),
            summary,
            cause: first.cause().cloned(),
            waiting_for,
            scope: group.scope.into(),
            began,
            ended: finite(end),
            ended_by: finite(end).and(ended_by).map(|(by, _)| by.into()),
            request_ids: Vec::new(),
            failed: 0,
            waited: 0,
            resources: Vec::new(),
        };
        let resources = kept().map(|share| Affected {
            id: share.failure_span.id.clone(),
            failed: share.failure_span.cause().is_some(),
            began: share.began,
            ended: finite(share.end),
            deleted: failure_spans.is_deleted(&share.failure_span.id.uid),
        });
        outage.add(
            resources,
            group.first_hand.iter().filter_map(|share| share.failure_span.cause()?.request_id.clone()),
        );
        Some(outage).filter(|outage| !outage.resources.is_empty())
    }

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
                (known.failed, known.deleted) =
                    (known.failed || again.failed, known.deleted || again.deleted);
                (known.began, known.ended) = (known.began.min(again.began), latest(known.ended, again.ended));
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

    fn rank(&self) -> impl Ord + use<> {
        (self.ended.is_some(), Reverse(self.began), self.id.clone(), self.scope.clone())
    }
}

impl Outages {
    /// Adds another operator's answer to the same question. What both have is counted once.
    pub fn merge(&mut self, other: Self) {
        self.coverage.join(other.coverage);
        for new in other.items {
            let span = (new.began, new.ended.unwrap_or(Timestamp::MAX));
            match self
                .items
                .iter_mut()
                .find(|own| (&own.id, &own.scope) == (&new.id, &new.scope) && own.overlaps(span))
            {
                None => self.items.push(new),
                Some(own) => {
                    (own.began, own.ended) = (own.began.min(new.began), latest(own.ended, new.ended));
                    own.ended_by = own.ended.and(own.ended_by.take());
                    own.add(new.resources, new.request_ids);
                }
            }
        }
        self.items.sort_by_cached_key(Outage::rank);
    }
}

/// From when the archive has events, if it has any.
fn archived_since(findings: &Findings, gaps: &mut Vec<Gap>) -> Option<Timestamp> {
    let began = findings.terms.iter().map(|term| term.since).min()?;
    if findings.is_cut {
        return Some(Timestamp::MIN);
    }
    // A term goes on saying when it began, after the bucket's lifecycle rule has removed its first days.
    let first_day = findings.first_day?.to_zoned(TimeZone::UTC).ok()?.timestamp();
    if began < first_day {
        let why = "the archive no longer has the days before this one, and may lack part of it".into();
        gaps.push(Gap { from: None, to: after(first_day, DAY), why });
    }
    Some(began.max(first_day))
}

/// The time up to which the store may have dropped a deleted resource, for its age or for their number.
fn dropped_until(store: &Store, now: Timestamp) -> Option<Timestamp> {
    let retention = store.retention();
    let closed = store.resources().filter(|(_, life)| life.closed.is_some());
    let closed = Vec::from_iter(closed.map(|(_, life)| life.updated_at));
    let for_number =
        (closed.len() >= retention.max_deleted).then(|| closed.iter().min().copied().unwrap_or(now));
    now.checked_sub(retention.deleted_age).ok().max(for_number)
}

/// What the terms vouch for, and what the store and statuses know of the time before.
fn coverage(sources: &Sources, findings: Findings) -> Coverage {
    let (mut since, mut until) = (None::<Timestamp>, sources.are_live().then(|| sources.now()));
    let (mut forgetful, mut forgotten, mut gaps) = (0, None, Vec::new());
    let mut last_event = None;
    for one in sources.all() {
        last_event = last_event.max(Some(one.lifecycle.updated_at));
        let life = &one.lifecycle;
        let first = life.first_seen();
        (since, until) = (Some(since.unwrap_or(first).min(first)), until.max(Some(life.updated_at)));
        let known = sources
            .store
            .as_ref()
            .map_or(life.recent.forgotten_until, |store| store.whole_since(&one.id.uid));
        forgetful += usize::from(known.is_some());
        forgotten = forgotten.max(known);
    }
    let archived = archived_since(&findings, &mut gaps);
    if let Some(to) = forgotten.filter(|_| archived.is_none() || archived > since) {
        let why = format!("{forgetful} of the resources have only their last episodes from before then");
        gaps.push(Gap { from: None, to: to.min(archived.unwrap_or(to)), why });
    }
    let dropped = sources.store.as_ref().zip(until).and_then(|(store, until)| dropped_until(store, until));
    // The archive has those that were deleted since it begins.
    let dropped = dropped.map(|to| to.min(archived.unwrap_or(to)));
    if let Some(to) = dropped.filter(|to| since.is_some_and(|since| since < *to)) {
        gaps.push(Gap {
            from: None,
            to,
            why: "retention has dropped the resources that were deleted by then".into(),
        });
    }
    let (terms, own) =
        (Vec::from_iter(findings.terms.iter()), sources.store.as_ref().map(|store| store.id()));
    for shard in terms.chunk_by(|a, b| a.shard == b.shard) {
        let mut through = Timestamp::MIN;
        for (term, next) in shard.iter().zip(shard.iter().skip(1).map(Some).chain([None])) {
            if term.lost > 0 {
                let why = format!("retention dropped {} events before they could be archived", term.lost);
                gaps.push(Gap { from: Some(term.since), to: term.through, why });
            }
            through = through.max(term.through);
            // What it had not sent is in the store itself.
            if Some(term.store.as_str()) == own {
                through = through
                    .max(last_event.filter(|at| next.is_none_or(|next| *at < next.since)).unwrap_or(through));
            }
            until = until.max(Some(through));
            let Some(to) = next.map(|next| next.since).filter(|to| *to > through) else { continue };
            if Some(term.store.as_str()) != own && findings.terms.cut_short(&term.store, to).is_some() {
                gaps.push(Gap {
                    from: Some(through),
                    to,
                    why: "a replica stopped without sending its last events, if it had any".into(),
                });
            } else if elapsed(through, to) > HANDOVER {
                gaps.push(Gap {
                    from: Some(through),
                    to,
                    why: "no operator ran, or it never reached the archive".into(),
                });
            }
        }
    }
    Coverage {
        since: since.into_iter().chain(archived).min(),
        until,
        sources: sources.names(),
        gaps,
        skipped: findings.skipped,
    }
}

impl Query {
    /// The outages that overlap the span of `criteria`, with those of their resources that meet it.
    ///
    /// A resource that was rid of an outage more than a day before that span may be left out.
    pub fn outages(&self, criteria: &Criteria) -> Result<Outages, StoreError> {
        let (sources, span @ (since, until)) = (&self.sources, criteria.span());
        let (mut failure_spans, mut findings) = (FailureSpans::default(), Findings::default());
        for one in sources.all() {
            failure_spans.add(&Run { id: one.id, before: one.lifecycle, records: Vec::new() })?;
        }
        for id in
            sources.store.iter().flat_map(|store| store.eased_since(since.checked_sub(DAY).unwrap_or(since)))
        {
            sources.log(&id.uid)?.map(|log| failure_spans.add(&log)).transpose()?;
        }
        sources.ask_archive(&mut findings, |archive, findings| {
            archive.failure_spans(since, until, &mut failure_spans, findings)
        })?;
        failure_spans.bury(&findings.terms, |uid| sources.resource(uid).is_some());
        let coverage = coverage(sources, findings);
        let (all, now) = (failure_spans.take(), coverage.until.unwrap_or(sources.now()));
        let is_wanted = |outage: &Outage| {
            outage.overlaps(span)
                && since <= now.max(sources.now())
                && criteria
                    .class
                    .is_none_or(|class| outage.cause.as_ref().is_some_and(|cause| cause.class == class))
                && criteria.cause.as_ref().is_none_or(|start| outage.id.starts_with(start))
        };
        let groups = group(&all, self.incident_gap);
        let outages = groups
            .iter()
            .filter_map(|group| Outage::of(group, &failure_spans, criteria, now, self.incident_gap));
        let mut outages = Vec::from_iter(outages.filter(is_wanted));
        outages.sort_by_cached_key(Outage::rank);
        let (items, next) = criteria.numbered_page(outages);
        Ok(Outages { items, next, coverage: coverage.within(span) })
    }
}
