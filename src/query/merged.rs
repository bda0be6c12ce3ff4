//! One resource's events from every store that has had it, in order, and what is missing between them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    Coverage, Gap, Resource, outage_coverage,
    sources::{LastKnown, Sources, last_known},
};
use crate::{
    history::{Findings, Terms, Wanted},
    lifecycle::{Cause, Closure, Contradiction, Fact, Record, State},
    store::{ResourceId, Run, StoreError},
};

/// How many restores from a backup a history is followed through.
const MAX_RESTORES: usize = 8;

/// One resource's whole history.
pub(crate) struct MergedHistory {
    pub resource: Resource,
    pub steps: Vec<Step>,
    pub coverage: Coverage,
}

/// An event, and what it led to.
pub(crate) struct Step {
    /// It grows along the merged history. Within one log it is the sequence number.
    pub place: u64,
    pub store: String,
    pub record: Record,
    pub state: State,
    /// When the open episode began, and its root cause.
    pub episode: Option<(Timestamp, Cause)>,
    pub is_closed: bool,
    /// The object has gone, or its cleanup has just succeeded. `state` then says nothing true of it.
    pub is_deleted: bool,
}

/// All that is known of one UID, each with the id of its store.
fn runs(sources: &Sources, uid: &str, findings: &mut Findings) -> Result<Vec<(String, Run)>, StoreError> {
    let mut runs =
        sources.ask_archive(findings, |archive, findings| archive.runs(Wanted::Uid(uid), findings))?;
    runs.extend(sources.store.as_ref().map(|store| store.id().to_owned()).zip(sources.log(uid)?));
    Ok(runs)
}

/// The events of all runs of one UID, each once, oldest first.
fn in_order(runs: &[(String, Run)]) -> Result<Vec<Step>, StoreError> {
    let mut stores = BTreeMap::<_, BTreeMap<_, Step>>::new();
    for (store, run) in runs {
        let steps = stores.entry(store).or_default();
        run.replay(|record, life| {
            // The store and the archive overlap. Where retention has put a snapshot in an event's place, the
            // event itself may still be in the archive, and is preferred.
            let is_original = |known: &Step| !matches!(known.record.event.0, Fact::Trimmed { .. });
            if !steps.get(&(record.sequence, record.at)).is_some_and(is_original) {
                let episode = life.recent.episode_since.zip(life.root_cause().cloned());
                let step = Step {
                    place: 0,
                    store: store.clone(),
                    record: record.clone(),
                    state: life.state,
                    episode,
                    is_closed: life.closed.is_some(),
                    is_deleted: match life.closed {
                        Some(closure) => closure != Closure::Left,
                        None => life.deleting && life.state == State::Ready,
                    },
                };
                steps.insert((record.sequence, record.at), step);
            }
        })?;
    }
    let mut all = Vec::new();
    for steps in stores.into_values() {
        let mut steps = Vec::from_iter(steps.into_values());
        // A store that was put back from a backup uses its sequence numbers again.
        if steps.array_windows().any(|[a, b]| a.record.sequence == b.record.sequence) {
            steps.sort_by_key(|step| step.record.at);
        }
        // A clock that went back does not reorder a log.
        let mut time = Timestamp::MIN;
        all.extend(steps.into_iter().map(|step| {
            time = time.max(step.record.at);
            (time, step)
        }));
    }
    all.sort_by_key(|(time, _)| *time);
    Ok(all.into_iter().map(|(_, step)| step).collect())
}

/// What may be missing before each of these steps.
fn gaps(steps: &[Step], terms: &Terms, live_store: Option<&str>) -> Vec<Gap> {
    let mut gaps = Vec::new();
    // Each event so far, by its store and sequence number.
    let mut known = BTreeSet::new();
    let mut previous: Option<&Step> = None;
    for step @ Step { store, record, .. } in steps {
        let mut from = previous.map(|previous| previous.record.at);
        let skips_a_number = record.sequence > 1 && !known.contains(&(store, record.sequence - 1));
        // The store that is asked has all of its own events, sent or not.
        let handed_over_by = previous
            .map(|previous| previous.store.as_str())
            .filter(|other| other != store && Some(*other) != live_store);
        let why = match &record.event.0 {
            Fact::Trimmed { .. } => Some("retention has dropped the events"),
            Fact::Restored { origin, .. }
                if origin.as_ref().is_none_or(|from| !known.contains(&(&from.store, from.sequence))) =>
            {
                Some("another replica or a lost store kept some events")
            }
            _ if skips_a_number => Some("some events are missing from the archive"),
            _ if let Some(sent_until) =
                handed_over_by.and_then(|other| terms.cut_short(other, record.at)) =>
            {
                from = from.max(Some(sent_until));
                Some("a replica stopped without sending its last events, if it had any")
            }
            _ => None,
        };
        gaps.extend(why.map(|why| Gap { from, to: record.at, why: why.into() }));
        known.insert((store, record.sequence));
        previous = Some(step);
    }
    gaps
}

/// The object that this one was restored from: the last of its name before it.
fn predecessor(
    sources: &Sources,
    id: &ResourceId,
    steps: &[Step],
    findings: &mut Findings,
) -> Result<Option<Resource>, StoreError> {
    let is_backup =
        |step: &Step| matches!(step.record.event.0, Fact::Contradicted { how: Contradiction::Backup, .. });
    let Some(first) = steps.first().filter(|_| steps.iter().any(is_backup)) else { return Ok(None) };
    let born = |holder: &Resource| holder.lifecycle.first_seen();
    let is_earlier = |holder: &Resource| {
        (&holder.id.group, &holder.id.kind, &holder.id.namespace) == (&id.group, &id.kind, &id.namespace)
            && holder.id.uid != id.uid
            && born(holder) < first.record.at
    };
    Ok(sources.holders(&id.name, findings)?.into_iter().filter(is_earlier).max_by_key(born))
}

impl MergedHistory {
    pub fn of(sources: &Sources, uid: &str) -> Result<Option<Self>, StoreError> {
        let mut findings = Findings::default();
        let own_runs = runs(sources, uid, &mut findings)?;
        let present = sources.resource(uid);
        let is_live = sources.are_live() && present.is_some();
        let found = match present {
            Some(resource) => Some(LastKnown { resource, gone_by: None }),
            None => last_known(&own_runs, &findings.terms)?,
        };
        let Some(LastKnown { resource, gone_by }) = found else { return Ok(None) };

        // A restore from a backup gives an object a new UID. This has the steps of each UID, the newest first.
        let mut by_uid = vec![in_order(&own_runs)?];
        while by_uid.len() <= MAX_RESTORES
            && let Some(oldest) = by_uid.last()
            && let Some(earlier) = predecessor(sources, &resource.id, oldest, &mut findings)?
        {
            by_uid.push(in_order(&runs(sources, &earlier.id.uid, &mut findings)?)?);
        }
        let live_store = sources.store.as_ref().map(|store| store.id());
        let mut gaps: Vec<_> =
            by_uid.iter().flat_map(|steps| gaps(steps, &findings.terms, live_store)).collect();

        let mut steps = Vec::from_iter(by_uid.into_iter().rev().flatten());
        let mut place = 0_u64;
        for step in &mut steps {
            place = step.record.sequence.max(place.saturating_add(1));
            step.place = place;
        }
        let last = steps.last().map_or(resource.lifecycle.updated_at, |last| last.record.at);
        gaps.extend(gone_by.map(|to| Gap {
            from: Some(last),
            to,
            why: "it was deleted, and a replica stopped before it had sent that".into(),
        }));
        // A quiet resource is covered for as long as its last store went on sending.
        let sent = findings
            .terms
            .iter()
            .filter(|term| steps.last().is_some_and(|last| last.store == term.store))
            .map(|term| term.through);
        let since = steps.first().map(|first| first.record.at);
        let until = sent.chain(is_live.then(|| sources.now())).chain([last]).chain(gone_by).max();
        // Nothing is missing of a resource from before it was made, or after it had gone.
        let end = if resource.lifecycle.closed.is_some() { last } else { until.unwrap_or(last) };
        let downtimes = outage_coverage::downtimes(sources, &findings.terms, end);
        gaps.extend(downtimes.into_iter().filter(|gap| Some(gap.to) > since && gap.from < Some(end)));
        let coverage = Coverage { since, until, sources: sources.names(), gaps, skipped: findings.skipped };
        Ok(Some(Self { resource, steps, coverage }))
    }
}
