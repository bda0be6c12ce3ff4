//! From each resource's failure spans to what they have in common: a cause, and all that waits behind it.
//!
//! Start with [`group`]. It gives each span to the cause that explains it, splits each cause where it paused,
//! and then adds to each group the waits that stand behind it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;

use super::graph::{Name, Visit, walk};
use crate::{
    failure::fingerprints_with_name,
    history::{FailureSpan, Trouble},
    lifecycle::{Cause, time::elapsed},
    store::ResourceId,
    text::digest,
};

/// A failure span, or the part of it that belongs to a group.
#[derive(Clone, Copy)]
pub(crate) struct Share<'a> {
    pub span: &'a FailureSpan,
    pub began: Timestamp,
    /// `Timestamp::MAX` while it goes on.
    pub end: Timestamp,
}

/// One cause in one scope over one span of time.
pub(crate) struct Group<'a> {
    /// The cause's fingerprint, or a digest of what is waited for.
    pub id: String,
    pub scope: &'a str,
    /// Those that met the cause themselves, earliest first. There is at least one.
    pub first_hand: Vec<Share<'a>>,
    /// Those that waited for one of them, directly or through others.
    pub behind: Vec<Share<'a>>,
}

/// A span is told from an equal one by its address, since all of them lie in one slice.
type SpanAddress = *const FailureSpan;

type SpansByName<'a> = HashMap<Name<'a>, Vec<&'a FailureSpan>>;

fn name(span: &FailureSpan) -> Name<'_> {
    Name::from(&*span.id)
}

fn awaited(span: &FailureSpan) -> Option<Name<'_>> {
    match &span.trouble {
        Trouble::Wait { on, .. } => Some(on.into()),
        Trouble::Failure { .. } => None,
    }
}

impl<'a> Share<'a> {
    fn whole(span: &'a FailureSpan) -> Self {
        Self { span, began: span.began, end: span.end() }
    }

    /// The part of this share that overlaps `other`, if any does.
    fn during(self, other: Self) -> Option<Self> {
        let overlap = Self { began: self.began.max(other.began), end: self.end.min(other.end), ..self };
        (overlap.began <= overlap.end).then_some(overlap)
    }
}

/// Finds the fingerprint that a failure shares with those of other resources.
///
/// A fingerprint ignores the resource's own name. Where that name is also a word of the message, as
/// for a Network named `network`, it takes out too much, and differs from everyone else's.
pub(crate) struct Fingerprints<'a> {
    /// For each fingerprint, the one name of all resources that have it. None where they have several names.
    only_name: HashMap<&'a str, Option<&'a str>>,
}

impl<'a> Fingerprints<'a> {
    pub fn of(failures: impl Iterator<Item = (&'a ResourceId, &'a Cause)>) -> Self {
        let mut only_name = HashMap::new();
        for (id, cause) in failures {
            let name = Some(id.name.as_str());
            let known = only_name.entry(cause.fingerprint.as_str()).or_insert(name);
            if *known != name {
                *known = None;
            }
        }
        Self { only_name }
    }

    pub fn shared(&self, id: &ResourceId, cause: &'a Cause) -> &'a str {
        // Resources of several names have it, so no name has cut anything out of it.
        if self.only_name.get(cause.fingerprint.as_str()) == Some(&None) {
            return &cause.fingerprint;
        }
        let own_ids = [cause.request_id.as_deref().unwrap_or_default(), &id.uid];
        let candidates =
            fingerprints_with_name(cause.class, cause.code.as_deref(), &cause.message, &own_ids, &id.name);
        for candidate in candidates {
            if let Some((known, _)) = self.only_name.get_key_value(candidate.as_str()) {
                return known;
            }
        }
        &cause.fingerprint
    }
}

/// One id for a cause in a scope.
pub(crate) fn scoped(id: &str, scope: &str) -> String {
    if scope.is_empty() { id.into() } else { format!("{id}-{:08x}", digest([scope]) >> 32) }
}

/// What a wait has in the place of a fingerprint.
fn wait_id(span: &FailureSpan) -> String {
    let Trouble::Wait { on, note } = &span.trouble else { return String::new() };
    format!("{:016x}", digest([&on.to_string(), &note.reason]))
}

/// The part of a wait that is a cause of its own, because no trouble of what it waits for explains it.
fn unexplained<'a>(wait: &'a FailureSpan, by_resource: &SpansByName<'a>) -> Option<Share<'a>> {
    let share = Share::whole(wait);
    let troubles = awaited(wait).and_then(|on| by_resource.get(&on)).into_iter().flatten();
    let overlaps = troubles.filter_map(|trouble| share.during(Share::whole(trouble)));
    match overlaps.map(|overlap| overlap.end).max() {
        None => Some(share),
        Some(explained_until) if explained_until == share.end => None,
        // A wait always ends a moment after the trouble that it waited out, and that moment is no new cause.
        Some(_) if wait.ended_by.is_some() => None,
        Some(explained_until) => Some(Share { began: explained_until, ..share }),
    }
}

/// The shares that each cause has at first hand, by its id and scope.
fn by_cause(spans: &[FailureSpan]) -> BTreeMap<(String, &str), Vec<Share<'_>>> {
    let mut by_resource = SpansByName::new();
    for span in spans {
        by_resource.entry(name(span)).or_default().push(span);
    }
    let fingerprints = Fingerprints::of(spans.iter().filter_map(|span| Some((&*span.id, span.cause()?))));

    let mut causes = BTreeMap::<_, Vec<_>>::new();
    for span in spans {
        match &span.trouble {
            Trouble::Failure { cause, scope } => {
                let id = fingerprints.shared(&span.id, cause).to_owned();
                causes.entry((id, scope.as_str())).or_default().push(Share::whole(span));
            }
            Trouble::Wait { .. } => {
                if let Some(share) = unexplained(span, &by_resource) {
                    causes.entry((wait_id(span), "")).or_default().push(share);
                }
            }
        }
    }
    causes
}

/// Splits one cause's shares wherever nothing had it for longer than `gap`.
fn split_at_gaps(mut shares: Vec<Share<'_>>, gap: Duration) -> Vec<Vec<Share<'_>>> {
    shares.sort_by_key(|share| (share.began, &share.span.id));
    let mut parts = Vec::<Vec<_>>::new();
    let mut last_end = Timestamp::MIN;
    for share in shares {
        match parts.last_mut() {
            Some(part) if elapsed(last_end, share.began) <= gap => part.push(share),
            _ => parts.push(vec![share]),
        }
        last_end = last_end.max(share.end);
    }
    parts
}

/// Spans of one cause that are less than `gap` apart are one group.
pub(crate) fn group(spans: &[FailureSpan], gap: Duration) -> Vec<Group<'_>> {
    let mut waiters = SpansByName::new();
    for span in spans {
        if let Some(on) = awaited(span) {
            waiters.entry(on).or_default().push(span);
        }
    }

    let mut groups = Vec::new();
    for ((id, scope), shares) in by_cause(spans) {
        for first_hand in split_at_gaps(shares, gap) {
            groups.push(Group::new(id.clone(), scope, first_hand, &waiters));
        }
    }

    // What no group has reached waits in a cycle, or behind one. The cycle's own members come first, so that
    // one of them heads its group.
    let mut grouped: HashSet<SpanAddress> = groups.iter().flat_map(Group::addresses).collect();
    let mut left = Vec::from_iter(spans.iter().filter(|span| !grouped.contains(&std::ptr::from_ref(*span))));
    left.sort_by_key(|span| (!waiters.contains_key(&name(span)), &span.id));
    for span in left {
        if !grouped.contains(&std::ptr::from_ref(span)) {
            let group = Group::new(wait_id(span), "", vec![Share::whole(span)], &waiters);
            grouped.extend(group.addresses());
            groups.push(group);
        }
    }
    groups
}

impl<'a> Group<'a> {
    fn new(id: String, scope: &'a str, first_hand: Vec<Share<'a>>, waiters: &SpansByName<'a>) -> Self {
        debug_assert!(!first_hand.is_empty(), "a group has a cause");
        // A waiter takes its share from the first span that leads to it. The latest goes first, so that
        // a wait that goes on is not cut short by a span that has ended.
        let mut starts = first_hand.clone();
        starts.sort_by_key(|share| Reverse(share.end));
        let waiting_meanwhile = |visit: &Visit<Share<'a>>| {
            let waits = waiters.get(&name(visit.node.span)).into_iter().flatten();
            waits.filter_map(|wait| Share::whole(wait).during(visit.node)).collect()
        };
        let behind = walk(starts, |share| std::ptr::from_ref(share.span), waiting_meanwhile)
            .filter(|visit| visit.depth > 0 && !visit.is_repeat)
            .map(|visit| visit.node)
            .collect();
        Self { id, scope, first_hand, behind }
    }

    pub fn first(&self) -> Option<&'a FailureSpan> {
        self.first_hand.first().map(|share| share.span)
    }

    /// Those that met the cause, and then those that waited.
    pub fn shares(&self) -> impl Iterator<Item = &Share<'a>> {
        self.first_hand.iter().chain(&self.behind)
    }

    fn addresses(&self) -> impl Iterator<Item = SpanAddress> {
        self.shares().map(|share| std::ptr::from_ref(share.span))
    }
}
