//! Which span an answer about the whole fleet covers, and what may be missing within it.
//!
//! "No outages" is worth something only for a time of which everything is known. So each way in which
//! a source forgets has a function here that turns it into a gap.

use std::time::Duration;

use jiff::{Timestamp, tz::TimeZone};

use super::{Coverage, Gap, sources::Sources};
use crate::{
    history::{Findings, Terms},
    lifecycle::time::{DAY, after, elapsed},
    store::Store,
};

/// A Lease that is given up is taken within this.
const HANDOVER: Duration = Duration::from_secs(5);

/// How far back and forth the store and the statuses reach.
#[derive(Default)]
struct Reach {
    first_seen: Option<Timestamp>,
    last_event: Option<Timestamp>,
    /// How many resources have lost their oldest events or episodes.
    trimmed: usize,
    /// The latest time up to which one of them has.
    trimmed_until: Option<Timestamp>,
}

impl Reach {
    fn of(sources: &Sources) -> Self {
        let mut reach = Self::default();
        for one in sources.all() {
            let life = &one.lifecycle;
            reach.first_seen = earliest(reach.first_seen, Some(life.first_seen()));
            reach.last_event = reach.last_event.max(Some(life.updated_at));
            let trimmed_until = match &sources.store {
                Some(store) => store.whole_since(&one.id.uid),
                None => life.recent.forgotten_until,
            };
            reach.trimmed += usize::from(trimmed_until.is_some());
            reach.trimmed_until = reach.trimmed_until.max(trimmed_until);
        }
        reach
    }
}

/// The earlier of two times. `Option::min` would take none for the earliest.
fn earliest(one: Option<Timestamp>, other: Option<Timestamp>) -> Option<Timestamp> {
    one.into_iter().chain(other).min()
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
    let deleted = store.resources().filter(|(_, life)| life.closed.is_some());
    let deleted_at = Vec::from_iter(deleted.map(|(_, life)| life.updated_at));
    let for_age = now.checked_sub(retention.deleted_age).ok();
    let is_full = deleted_at.len() >= retention.max_deleted;
    let for_number = is_full.then(|| deleted_at.iter().min().copied().unwrap_or(now));
    for_age.max(for_number)
}

/// Adds the gaps within and between the leaders' terms, and gives the time up to which the archive has events.
fn gaps_of_terms(
    terms: &Terms,
    own_store: Option<&str>,
    last_event: Option<Timestamp>,
    gaps: &mut Vec<Gap>,
) -> Option<Timestamp> {
    let mut archived_until = None;
    let all = Vec::from_iter(terms.iter());
    for shard in all.chunk_by(|a, b| a.shard == b.shard) {
        let mut known_until = Timestamp::MIN;
        for (index, term) in shard.iter().enumerate() {
            let next_began = shard.get(index + 1).map(|next| next.since);
            let is_own = own_store == Some(term.store.as_str());
            if term.lost > 0 {
                let why = format!("retention dropped {} events before they could be archived", term.lost);
                gaps.push(Gap { from: Some(term.since), to: term.through, why });
            }
            known_until = known_until.max(term.through);
            // What this replica had not sent is in its store, which is asked too.
            if is_own
                && let Some(last_event) = last_event
                && next_began.is_none_or(|next| last_event < next)
            {
                known_until = known_until.max(last_event);
            }
            archived_until = archived_until.max(Some(known_until));

            let Some(next_began) = next_began.filter(|next| *next > known_until) else { continue };
            let why = if !is_own && terms.cut_short(&term.store, next_began).is_some() {
                "a replica stopped without sending its last events, if it had any"
            } else if elapsed(known_until, next_began) > HANDOVER {
                "no operator ran, or it never reached the archive"
            } else {
                continue;
            };
            gaps.push(Gap { from: Some(known_until), to: next_began, why: why.into() });
        }
    }
    archived_until
}

/// The times up to `until` in which the store's replica recorded nothing, and no other is known to have.
pub(super) fn downtimes(sources: &Sources, terms: &Terms, until: Timestamp) -> Vec<Gap> {
    let Some(store) = &sources.store else { return Vec::new() };
    let own_shard = terms.iter().find(|term| term.store == store.id()).map(|term| &term.shard);
    let mut times = store.downtimes(until);
    for other in terms.iter().filter(|term| term.store != store.id() && Some(&term.shard) == own_shard) {
        let outside_it =
            |(from, to): (Timestamp, Timestamp)| [(from, to.min(other.since)), (from.max(other.through), to)];
        times = times
            .into_iter()
            .flat_map(outside_it)
            .filter(|(from, to)| elapsed(*from, *to) > HANDOVER)
            .collect();
    }
    let why = "the operator was down, on standby or cut off from the cluster";
    times.into_iter().map(|(from, to)| Gap { from: Some(from), to, why: why.into() }).collect()
}

/// What the archive's terms vouch for, and what the store and statuses know of the time before.
pub(super) fn of(sources: &Sources, findings: Findings) -> Coverage {
    let reach = Reach::of(sources);
    let until = sources.are_live().then(|| sources.now()).max(reach.last_event);
    let mut gaps = Vec::new();
    let archived_since = archived_since(&findings, &mut gaps);
    // Whatever the store has forgotten since the archive began, the archive still has.
    let before_the_archive = |to: Timestamp| archived_since.map_or(to, |since| to.min(since));

    let archive_has_all = archived_since.is_some() && archived_since <= reach.first_seen;
    if let Some(to) = reach.trimmed_until
        && !archive_has_all
    {
        let why =
            format!("{} of the resources have only their last episodes from before then", reach.trimmed);
        gaps.push(Gap { from: None, to: before_the_archive(to), why });
    }
    if let (Some(store), Some(until)) = (&sources.store, until)
        && let Some(to) = dropped_until(store, until).map(before_the_archive)
        && reach.first_seen.is_some_and(|first_seen| first_seen < to)
    {
        let why = "retention has dropped the resources that were deleted by then".into();
        gaps.push(Gap { from: None, to, why });
    }
    gaps.extend(until.into_iter().flat_map(|until| downtimes(sources, &findings.terms, until)));
    let own_store = sources.store.as_ref().map(|store| store.id());
    let archived_until = gaps_of_terms(&findings.terms, own_store, reach.last_event, &mut gaps);
    Coverage {
        since: earliest(reach.first_seen, archived_since),
        until: until.max(archived_until),
        sources: sources.names(),
        gaps,
        skipped: findings.skipped,
    }
}
