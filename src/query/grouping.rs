//! From each resource's failure spans to what they have in common: a cause, and all that waits behind it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    failure::fingerprints_with_name,
    history::{FailureSpan, Trouble},
    lifecycle::{Cause, time::elapsed},
    store::ResourceId,
    text::digest,
};

/// A failure span, or the part of it that belongs to a group. The end of time stands for none.
#[derive(Clone, Copy)]
pub(crate) struct Share<'a> {
    pub failure_span: &'a FailureSpan,
    pub began: Timestamp,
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

type Name<'a> = (&'a str, Option<&'a str>, Option<&'a str>);

fn name(id: &ResourceId) -> Name<'_> {
    (&id.kind, id.namespace.as_deref(), Some(&id.name))
}

fn awaited(failure_span: &FailureSpan) -> Option<Name<'_>> {
    match &failure_span.trouble {
        Trouble::Wait { on, .. } => Some((&on.kind, on.namespace.as_deref(), on.name.as_deref())),
        Trouble::Failure { .. } => None,
    }
}

impl<'a> Share<'a> {
    fn whole(failure_span: &'a FailureSpan) -> Self {
        Self { failure_span, began: failure_span.began, end: failure_span.end() }
    }

    fn during(self, other: Self) -> Option<Self> {
        Some(Self { began: self.began.max(other.began), end: self.end.min(other.end), ..self })
            .filter(|both| both.began <= both.end)
    }
}

/// A fingerprint ignores the resource's own name. Where that name is also a word of the message, as
/// for a Network named `network`, it takes out too much. This finds the one that the others have.
pub(crate) struct Fingerprints<'a>(HashMap<&'a str, Option<&'a str>>);

impl<'a> Fingerprints<'a> {
    pub fn of(failures: impl Iterator<Item = (&'a ResourceId, &'a Cause)>) -> Self {
        let mut only_name = HashMap::new();
        for (id, cause) in failures {
            only_name
                .entry(cause.fingerprint.as_str())
                .or_insert(Some(id.name.as_str()))
                .take_if(|name| *name != id.name);
        }
        Self(only_name)
    }

    pub fn shared(&self, id: &ResourceId, cause: &'a Cause) -> &'a str {
        if self.0.get(cause.fingerprint.as_str()) == Some(&None) {
            return &cause.fingerprint;
        }
        let own = [cause.request_id.as_deref().unwrap_or_default(), &id.uid];
        let others =
            fingerprints_with_name(cause.class, cause.code.as_deref(), &cause.message, &own, &id.name);
        others
            .iter()
            .find_map(|other| Some(*self.0.get_key_value(other.as_str())?.0))
            .unwrap_or(&cause.fingerprint)
    }
}

/// One word for a cause in a scope.
pub(crate) fn scoped(id: &str, scope: &str) -> String {
    if scope.is_empty() { id.into() } else { format!("{id}-{:08x}", digest([scope]) >> 32) }
}

fn wait_id(failure_span: &FailureSpan) -> String {
    let Trouble::Wait { on, note } = &failure_span.trouble else { return String::new() };
    format!("{:016x}", digest([&on.to_string(), &note.reason]))
}

/// Spans of one cause that are less than `gap` apart are one group.
pub(crate) fn group(failure_spans: &[FailureSpan], gap: Duration) -> Vec<Group<'_>> {
    let (mut own, mut waiters) =
        (HashMap::<_, Vec<&FailureSpan>>::new(), HashMap::<_, Vec<&FailureSpan>>::new());
    for failure_span in failure_spans {
        own.entry(name(&failure_span.id)).or_default().push(failure_span);
        awaited(failure_span).into_iter().for_each(|on| waiters.entry(on).or_default().push(failure_span));
    }
    let fingerprints = Fingerprints::of(
        failure_spans.iter().filter_map(|failure_span| Some((&*failure_span.id, failure_span.cause()?))),
    );
    let mut by_cause = BTreeMap::<_, Vec<Share<'_>>>::new();
    for failure_span in failure_spans {
        let mut share = Share::whole(failure_span);
        let key = match &failure_span.trouble {
            Trouble::Failure { cause, scope } => {
                (fingerprints.shared(&failure_span.id, cause).to_owned(), scope.as_str())
            }
            // A wait is a cause of its own only as far as no other trouble explains it.
            Trouble::Wait { .. } => {
                let theirs = awaited(failure_span).and_then(|on| own.get(&on)).into_iter().flatten();
                match theirs.filter_map(|other| share.during(Share::whole(other))).map(|both| both.end).max()
                {
                    Some(end) if end == share.end || failure_span.ended_by.is_some() => continue,
                    explained => share.began = explained.unwrap_or(share.began),
                }
                (wait_id(failure_span), "")
            }
        };
        by_cause.entry(key).or_default().push(share);
    }

    let mut groups = Vec::<Group<'_>>::new();
    for ((id, scope), mut shares) in by_cause {
        shares.sort_by_key(|share| (share.began, &share.failure_span.id));
        let mut end = None;
        for share in shares {
            match groups.last_mut().filter(|_| end.is_some_and(|end| elapsed(end, share.began) <= gap)) {
                Some(group) => group.first_hand.push(share),
                None => {
                    groups.push(Group { id: id.clone(), scope, first_hand: vec![share], behind: Vec::new() })
                }
            }
            end = end.max(Some(share.end));
        }
    }
    let mut reached = HashSet::new();
    groups.iter_mut().for_each(|group| group.add_waiters(&waiters, &mut reached));
    // What is left waits in a circle, or behind one. The circle's own members come first.
    let mut left = Vec::from_iter(
        failure_spans.iter().filter(|failure_span| !reached.contains(&std::ptr::from_ref(*failure_span))),
    );
    left.sort_by_key(|failure_span| (!waiters.contains_key(&name(&failure_span.id)), &failure_span.id));
    for failure_span in left {
        if !reached.contains(&std::ptr::from_ref(failure_span)) {
            let mut group = Group {
                id: wait_id(failure_span),
                scope: "",
                first_hand: vec![Share::whole(failure_span)],
                behind: Vec::new(),
            };
            group.add_waiters(&waiters, &mut reached);
            groups.push(group);
        }
    }
    groups
}

impl<'a> Group<'a> {
    fn add_waiters(
        &mut self,
        waiters: &HashMap<Name<'a>, Vec<&'a FailureSpan>>,
        reached: &mut HashSet<*const FailureSpan>,
    ) {
        let mut next = self.first_hand.clone();
        // The latest first, so that one that still waits is found so.
        next.sort_by_key(|share| share.end);
        let mut seen = BTreeSet::from_iter(next.iter().map(|share| std::ptr::from_ref(share.failure_span)));
        while let Some(holder) = next.pop() {
            for waiter in waiters.get(&name(&holder.failure_span.id)).into_iter().flatten() {
                if let Some(share) =
                    Share::whole(waiter).during(holder).filter(|_| seen.insert(std::ptr::from_ref(*waiter)))
                {
                    self.behind.push(share);
                    next.push(share);
                }
            }
        }
        reached.extend(seen);
    }

    pub fn first(&self) -> Option<&'a FailureSpan> {
        self.first_hand.first().map(|share| share.failure_span)
    }
}
