//! What is wrong now, how much it holds up, since when, and what to do. The page, the plugin and
//! the routes all show this one model.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Criteria, NextStep, Query, Release, Resource,
    command::Reach,
    graph::Name,
    grouping::{Group, group, scoped},
};
use crate::{
    history::{FailureSpan, Trouble},
    lifecycle::{Cause, Lifecycle, State, WaitReason},
    text::digest,
};

/// How many resources a problem names.
const SAMPLE: usize = 10;
/// How many newer failures a problem lists beside its root cause.
const LATEST: usize = 3;

/// The fleet as it stands, without what is deleted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Overview {
    /// How many resources there are.
    pub total: u64,
    /// How many are in each state.
    pub states: BTreeMap<State, u64>,
    /// How many are paused, in any state.
    pub paused: u64,
    /// How many are being deleted, in any state.
    pub deleting: u64,
    /// What matters most first. Each resource that is not at rest is in exactly one.
    pub problems: Vec<Problem>,
    /// The releases of the operator that are under way, in any namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<Release>,
}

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
    /// The root cause, as the resource that met it first has it.
    pub cause: Option<Cause>,
    /// The scope of its failures.
    pub scope: String,
    /// When the first of its resources met it.
    pub since: Timestamp,
    /// How many resources it holds up.
    pub size: u64,
    /// How many of them fail.
    pub failing: u64,
    /// How many of them wait.
    pub waiting: u64,
    /// What the last attempts met instead of the root cause: the three most common.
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

/// Something newer than the root cause.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Latest {
    /// In one line.
    pub summary: String,
    /// How many resources have met it.
    pub resources: u64,
}

/// A problem with all of its resources, before any is filtered out.
struct Draft<'a> {
    id: String,
    kind: ProblemKind,
    title: String,
    scope: &'a str,
    since: Timestamp,
    /// The first is the one that advice is about.
    members: Vec<&'a Resource>,
}

impl<'a> Draft<'a> {
    fn of(group: &Group<'a>, by_uid: &HashMap<&str, &'a Resource>) -> Option<Self> {
        let first = group.first()?;
        let (kind, title) = match &first.trouble {
            Trouble::Failure { cause, .. } => (
                ProblemKind::Failure,
                format!("{} {}", cause.class, cause.code.as_deref().unwrap_or_default()),
            ),
            Trouble::Wait { note, .. } => (ProblemKind::Wait, note.message.clone()),
        };
        let members = group.shares().filter_map(|share| by_uid.get(share.span.id.uid.as_str()).copied());
        let id = scoped(&group.id, group.scope);
        Some(Self {
            id,
            kind,
            title: title.trim_end().into(),
            scope: group.scope,
            since: first.began,
            members: members.collect(),
        })
    }

    /// The problem as it concerns the resources that meet `criteria`, if it concerns any.
    fn finish(self, criteria: &Criteria) -> Option<Problem> {
        let first = *self.members.first()?;
        let cause = first.lifecycle.root_cause();
        let mut members =
            Vec::from_iter(self.members.into_iter().filter(|one| criteria.keeps_id(&one.id)).cloned());
        if members.is_empty() || !criteria.keeps_class(cause) {
            return None;
        }
        members.sort_by(|a, b| a.urgency().cmp(&b.urgency()));

        let fails = |one: &&Resource| one.lifecycle.root_cause().is_some();
        let failing = members.iter().filter(fails).count();
        let waiting = members.iter().filter(|one| !fails(one) && one.lifecycle.waiting_for.is_some()).count();
        let reach = if failing <= 1 {
            Reach::One
        } else if members.iter().all(|one| one.id.namespace == first.id.namespace) {
            Reach::SameCause
        } else {
            Reach::Everywhere(&self.id)
        };
        // The advice is that of a member which has the problem itself. A paused one would only be told to resume.
        let has_it_itself = |one: &&Resource| match failing {
            0 => one.lifecycle.waiting_for == first.lifecycle.waiting_for,
            _ => fails(one),
        };
        let example = members.iter().filter(|one| !one.lifecycle.paused).find(has_it_itself).unwrap_or(first);
        let next_step = example.next_step_reaching(None, reach);
        Some(Problem {
            id: self.id,
            kind: self.kind,
            title: self.title,
            cause: cause.cloned(),
            scope: self.scope.into(),
            since: self.since,
            size: members.len() as u64,
            failing: failing as u64,
            waiting: waiting as u64,
            latest: latest(&members),
            next_step,
            resources: members.iter().take(SAMPLE).cloned().collect(),
            members,
        })
    }

    /// The problem of a resource that neither fails nor waits, with no members yet. None if it is at rest.
    fn of_busy(life: &Lifecycle) -> Option<Self> {
        let reason = life.note.as_ref().map(|note| format!(": {}", note.reason)).unwrap_or_default();
        let draft = |kind, title: String, since| {
            let id = format!("{:016x}", digest([&title]));
            Some(Self { id, kind, title, scope: "", since, members: Vec::new() })
        };
        if let Some(since) = life.recent.paused_since {
            draft(ProblemKind::Pause, "Paused".into(), since)
        } else if let Some(plan) = life.open_plan() {
            draft(ProblemKind::Approval, format!("Awaiting approval: {}", plan.reason), plan.since)
        } else if life.deleting {
            draft(ProblemKind::Deletion, format!("Being deleted{reason}"), life.trouble_since())
        } else if life.state == State::Ready {
            None
        } else {
            draft(ProblemKind::Work, format!("An attempt is due or under way{reason}"), life.since)
        }
    }

    /// What its first member waits for, if that exists and the member has no failure of its own.
    fn awaited(&self) -> Option<Name<'a>> {
        let life = &self.members.first()?.lifecycle;
        let only_waits = life.root_cause().is_none() && life.wait_reason() == Some(WaitReason::NotReady);
        life.waiting_for.as_deref().filter(|_| only_waits).map(Name::from)
    }
}

/// What the failing members have met since their root cause, the most common first.
fn latest(members: &[Resource]) -> Vec<Latest> {
    let mut by_key = BTreeMap::<&str, Latest>::new();
    for life in members.iter().map(|one| &one.lifecycle) {
        let Some(root) = life.root_cause() else { continue };
        let (key, news): (_, &dyn ToString) = match (life.note.as_deref(), life.latest_failure()) {
            (Some(note), _) => (&note.reason, &note.message),
            (None, Some(latest)) if !latest.repeats(root) => (&latest.fingerprint, latest),
            _ => continue,
        };
        let entry = by_key.entry(key).or_insert_with(|| Latest { summary: news.to_string(), resources: 0 });
        entry.resources += 1;
    }
    let mut all = Vec::from_iter(by_key.into_values());
    all.sort_by_key(|one| Reverse(one.resources));
    all.truncate(LATEST);
    all
}

fn drafts<'a>(unsettled: &'a [Resource], spans: &'a [FailureSpan]) -> Vec<Draft<'a>> {
    // First those that neither fail nor wait: the paused, the deleted and so on.
    let mut busy = BTreeMap::<String, Draft<'_>>::new();
    let mut problem_of_busy = HashMap::<Name<'_>, String>::new();
    for one in unsettled.iter().filter(|one| one.lifecycle.trouble_marks() == [None; 4]) {
        let Some(own) = Draft::of_busy(&one.lifecycle) else { continue };
        problem_of_busy.insert(Name::from(&*one.id), own.id.clone());
        let since = own.since;
        let draft = busy.entry(own.id.clone()).or_insert(own);
        draft.since = draft.since.min(since);
        draft.members.push(one);
    }

    let by_uid = unsettled.iter().map(|one| (one.id.uid.as_str(), one)).collect();
    let mut drafts = Vec::new();
    // All of these spans go on, so no gap parts them.
    for draft in group(spans, Duration::MAX).iter().filter_map(|group| Draft::of(group, &by_uid)) {
        // To wait for what is only paused or busy is no problem of its own.
        let behind = draft.awaited().and_then(|name| problem_of_busy.get(&name));
        match behind.and_then(|id| busy.get_mut(id)) {
            Some(other) => other.members.extend(draft.members),
            None => drafts.push(draft),
        }
    }
    drafts.extend(busy.into_values());
    drafts
}

impl Overview {
    /// The problem with this id, or else all whose ids start so.
    pub(crate) fn with_id(mut self, id: &str) -> Vec<Problem> {
        let is_whole = self.problems.iter().any(|problem| problem.id == id);
        self.problems.retain(|problem| if is_whole { problem.id == id } else { problem.id.starts_with(id) });
        self.problems
    }
}

impl Problem {
    /// All of its resources, the failing ones first. JSON does not carry them.
    pub(crate) fn members(&self) -> &[Resource] {
        &self.members
    }
}

impl Query {
    /// How the resources stand that meet the kind, namespace and name of `criteria`.
    pub fn overview(&self, criteria: &Criteria) -> Overview {
        let mut overview =
            Overview { states: State::ALL.map(|state| (state, 0)).into(), ..Overview::default() };
        // Not filtered: what holds up a resource that meets the criteria may not meet them itself.
        let mut unsettled = Vec::new();
        for one in self.sources.all().filter(|one| one.lifecycle.closed.is_none()) {
            let life = &one.lifecycle;
            if criteria.keeps_id(&one.id) {
                overview.total += 1;
                *overview.states.entry(life.state).or_default() += 1;
                overview.paused += u64::from(life.paused);
                overview.deleting += u64::from(life.deleting);
            }
            if !life.is_at_rest() || life.paused || life.deleting || life.open_plan().is_some() {
                unsettled.push(one);
            }
        }
        // Each counts once: under its root cause, or with none under its wait.
        let spans = Vec::from_iter(
            unsettled.iter().filter_map(|one| FailureSpan::open(&one.id, &one.lifecycle).into_iter().next()),
        );
        overview.problems =
            drafts(&unsettled, &spans).into_iter().filter_map(|draft| draft.finish(criteria)).collect();
        overview.problems.sort_by(|a, b| {
            // Failures and waits rank together, by size.
            let rank = |one: &Problem| (one.kind.max(ProblemKind::Wait), Reverse(one.size), one.since);
            rank(a).cmp(&rank(b)).then_with(|| a.id.cmp(&b.id))
        });
        overview.releases = self.releases(criteria);
        overview
    }
}
