//! One reason why resources are not at rest: how many it concerns, and what to do. The page and the plugin both
//! render its words.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Criteria, NextStep, Resource, command::Reach};
use crate::lifecycle::{Cause, Lifecycle, State};

/// How many resources a problem names.
const SAMPLE: usize = 10;
/// How many other failures a problem lists beside its cause, of those before it and of those after it.
const OTHERS: usize = 3;

/// One reason why resources are not at rest.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Problem {
    /// What [`Criteria::problem`] takes. For a failure it starts with the fingerprint.
    pub id: String,
    /// What sort of reason it is.
    pub kind: ProblemKind,
    /// In a few words, such as `Quota OverQuota`.
    pub title: String,
    /// The failure that stands in their way now, as the resource that met it first has it.
    pub cause: Option<Cause>,
    /// The scope of its failures.
    pub scope: String,
    /// When the first of its resources met it.
    pub since: Timestamp,
    /// How many resources it concerns.
    pub size: u64,
    /// How many of them fail.
    pub failing: u64,
    /// How many of them wait.
    pub waiting: u64,
    /// How many of them are Ready all the same.
    #[serde(default)]
    pub ready: u64,
    /// How many of them are paused.
    #[serde(default)]
    pub paused: u64,
    /// Their root causes, where those are not `cause`: the three most common.
    #[serde(default)]
    pub root_causes: Vec<Latest>,
    /// What the last attempts met instead of `cause`: the three most common.
    pub latest: Vec<Latest>,
    /// What to do.
    pub next_step: Option<NextStep>,
    /// Up to ten of them, the failing ones first.
    pub resources: Vec<Resource>,
    #[serde(skip)]
    members: Vec<Resource>,
}

/// In the order in which they matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ProblemKind {
    /// Attempts fail.
    Failure,
    /// Nothing fails, and something that is required cannot be had.
    Wait,
    /// A plan waits for a person.
    Approval,
    /// Deletion is under way or put off.
    Deletion,
    /// Someone has paused them.
    Pause,
    /// An attempt or an operation is due or under way.
    Work,
}

/// Something that resources have met beside their problem's cause.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Latest {
    /// In one line.
    pub summary: String,
    /// How many resources have met it.
    pub resources: u64,
}

/// A problem with all of its resources, before any is filtered out.
pub(super) struct Draft<'a> {
    pub id: String,
    pub kind: ProblemKind,
    pub title: String,
    pub scope: &'a str,
    pub since: Timestamp,
    /// Those that have the problem themselves. The first has had it longest.
    pub first_hand: Vec<&'a Resource>,
    /// Those that wait for one of them, directly or through others.
    pub behind: Vec<&'a Resource>,
}

impl Draft<'_> {
    /// The problem as it concerns the resources that meet `criteria`, if it concerns any.
    pub fn finish(self, criteria: &Criteria) -> Option<Problem> {
        let first = *self.first_hand.first()?;
        let cause = first.lifecycle.present_cause().filter(|_| self.kind == ProblemKind::Failure);
        let kept = |all: &[&Resource]| {
            let mut kept =
                Vec::from_iter(all.iter().copied().filter(|one| criteria.keeps_id(&one.id)).cloned());
            kept.sort_by(|a, b| a.urgency().cmp(&b.urgency()));
            kept
        };
        let first_hand = kept(&self.first_hand);
        let members = [&first_hand[..], &kept(&self.behind)].concat();
        if members.is_empty() || !criteria.keeps_class(cause) {
            return None;
        }
        let count =
            |test: fn(&Lifecycle) -> bool| members.iter().filter(|one| test(&one.lifecycle)).count() as u64;
        let only_waiting =
            if self.kind == ProblemKind::Wait { members.len() } else { members.len() - first_hand.len() };
        // With a filter, those that have the problem themselves may all be left out. The advice is still about them.
        let example = first_hand.first().unwrap_or(first);
        let ids = Vec::from_iter(first_hand.iter().map(|one| &*one.id));
        let reach = match self.kind {
            _ if ids.len() <= 1 => Reach::One,
            ProblemKind::Failure if ids.iter().all(|id| id.namespace == example.id.namespace) => {
                Reach::SameCause
            }
            ProblemKind::Failure => Reach::Everywhere(&self.id),
            _ => Reach::Each(&ids),
        };
        let next_step = example.next_step_reaching(None, reach).filter(|_| self.kind != ProblemKind::Work);
        Some(Problem {
            kind: self.kind,
            title: self.title,
            cause: cause.cloned(),
            scope: self.scope.into(),
            since: self.since,
            size: members.len() as u64,
            failing: first_hand.iter().filter(|one| one.lifecycle.present_cause().is_some()).count() as u64,
            waiting: only_waiting as u64,
            ready: count(|life| life.state == State::Ready),
            paused: count(|life| life.paused),
            root_causes: most_common(&members, |life| other_root_cause(life, self.kind)),
            latest: most_common(&members, |life| {
                newer_than_cause(life).filter(|_| self.kind == ProblemKind::Failure)
            }),
            next_step,
            resources: members.iter().take(SAMPLE).cloned().collect(),
            members,
            id: self.id,
        })
    }
}

/// A key that is the same for its repeats, and its words.
type Said<'a> = (&'a str, &'a dyn ToString);

/// The root cause, unless that is the cause which a problem of this kind shows.
fn other_root_cause(life: &Lifecycle, kind: ProblemKind) -> Option<Said<'_>> {
    let root = life.root_cause()?;
    let is_shown =
        kind == ProblemKind::Failure && life.present_cause().is_some_and(|cause| cause.repeats(root));
    (!is_shown).then_some((&root.fingerprint, root))
}

fn newer_than_cause(life: &Lifecycle) -> Option<Said<'_>> {
    let cause = life.present_cause()?;
    match (life.note.as_deref(), life.latest_failure()) {
        (Some(note), _) => Some((&note.reason, &note.message)),
        (None, Some(latest)) if !latest.repeats(cause) => Some((&latest.fingerprint, latest)),
        _ => None,
    }
}

fn most_common(members: &[Resource], said_of: impl Fn(&Lifecycle) -> Option<Said<'_>>) -> Vec<Latest> {
    let mut by_key = BTreeMap::<&str, Latest>::new();
    for (key, words) in members.iter().filter_map(|one| said_of(&one.lifecycle)) {
        by_key.entry(key).or_insert_with(|| Latest { summary: words.to_string(), resources: 0 }).resources +=
            1;
    }
    let mut all = Vec::from_iter(by_key.into_values());
    all.sort_by_key(|one| Reverse(one.resources));
    all.truncate(OTHERS);
    all
}

impl Problem {
    /// All of its resources, those that have it themselves first. JSON does not carry them.
    pub(crate) fn members(&self) -> &[Resource] {
        &self.members
    }
}

#[cfg(any(feature = "server", feature = "cli"))]
impl Problem {
    /// How its resources stand, such as `12 failing, 9 waiting behind`. It is empty where its title says it all.
    pub(crate) fn breakdown(&self) -> String {
        let first_hand = match self.kind {
            ProblemKind::Failure => (self.failing, "failing"),
            ProblemKind::Pause => (self.paused, "paused"),
            ProblemKind::Approval if self.waiting > 0 => (self.size - self.waiting, "awaiting a decision"),
            _ => (0, ""),
        };
        let behind = if self.kind == ProblemKind::Wait { 0 } else { self.waiting };
        let counts = [first_hand, (behind, "waiting behind"), (self.ready, "still Ready")];
        let words =
            counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, how)| format!("{count} {how}"));
        Vec::from_iter(words).join(", ")
    }

    /// What `cause` is called. It is no root cause where it has taken the place of every member's.
    pub(crate) fn cause_label(&self) -> &'static str {
        let is_root = |one: &Resource| {
            one.lifecycle
                .root_cause()
                .zip(one.lifecycle.present_cause())
                .is_some_and(|(root, now)| now.repeats(root))
        };
        if self.members.iter().any(is_root) { "Root cause" } else { "Cause" }
    }

    /// What else is said of it, each with its label.
    pub(crate) fn details(&self) -> Vec<(&'static str, String)> {
        let mut details = Vec::new();
        if let Some(Resource { id, lifecycle: life }) = self.members.first() {
            let held = life.note().filter(|_| self.kind == ProblemKind::Deletion);
            details.extend(held.map(|note| ("Held", format!("{id}: {note}"))));
            let planned = life.open_plan().and_then(|plan| plan.actions.first());
            details.extend(planned.map(|action| ("Plan", format!("{id}: {action}"))));
        }
        for (label, all) in [("Root cause", &self.root_causes), ("Latest", &self.latest)] {
            details.extend(all.iter().map(|one| (label, format!("for {}: {}", one.resources, one.summary))));
        }
        details
    }
}
