//! What is wrong now, how much it holds up, since when, and what to do. The page, the plugin and
//! the routes all show this one model.
//!
//! Each resource that is not at rest goes into one problem, by the first thing that stands in its way: a pause, a
//! plan that waits for a person, a failure, a wait, and last its own deletion or work.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    Criteria, Problem, ProblemKind, Query, Release, Resource,
    graph::Name,
    grouping::{Group, Share, group, scoped},
    problem::Draft,
};
use crate::{
    history::{FailureSpan, Trouble},
    lifecycle::{Lifecycle, State, WaitReason},
    plan::Hold,
    text::digest,
};

/// The fleet as it stands, without what is deleted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Overview {
    /// How many resources there are.
    pub total: u64,
    /// How many are in each state.
    pub states: BTreeMap<State, u64>,
    /// How many are Ready, though their last check has failed.
    #[serde(default)]
    pub failing_checks: u64,
    /// How many there are of each kind, whichever kind was asked for.
    #[serde(default)]
    pub kinds: BTreeMap<String, u64>,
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

impl<'a> Draft<'a> {
    fn of_group(group: &Group<'a>, by_uid: &HashMap<&str, &'a Resource>) -> Option<Self> {
        let first = group.first()?;
        let (kind, title) = match &first.trouble {
            Trouble::Failure { cause, .. } => (
                ProblemKind::Failure,
                format!("{} {}", cause.class, cause.code.as_deref().unwrap_or_default()),
            ),
            Trouble::Wait { note, .. } => (ProblemKind::Wait, note.message.clone()),
        };
        let resources = |shares: &[Share<'_>]| {
            shares.iter().filter_map(|share| by_uid.get(share.span.id.uid.as_str()).copied()).collect()
        };
        Some(Self {
            id: scoped(&group.id, group.scope),
            kind,
            title: title.trim_end().into(),
            scope: group.scope,
            since: first.began,
            first_hand: resources(&group.first_hand),
            behind: resources(&group.behind),
        })
    }

    /// The problem of a resource that is not in one for a failure or a wait, with no members yet. None if it is at rest.
    fn of_own_state(life: &Lifecycle) -> Option<Self> {
        let reason = life.note.as_ref().map(|note| format!(": {}", note.reason)).unwrap_or_default();
        let draft = |kind, title: String, since| {
            let id = format!("{:016x}", digest([&title]));
            Some(Self { id, kind, title, scope: "", since, first_hand: Vec::new(), behind: Vec::new() })
        };
        if let Some(since) = life.recent.paused_since {
            draft(ProblemKind::Pause, "Paused".into(), since)
        } else if let Some(plan) = life.open_plan() {
            let what = if plan.reason == Hold::ResourceMissing {
                "Missing from the cloud"
            } else {
                "Awaiting approval"
            };
            draft(ProblemKind::Approval, format!("{what}: {}", plan.reason), plan.since)
        } else if life.deleting {
            draft(ProblemKind::Deletion, format!("Being deleted{reason}"), life.trouble_since())
        } else if life.state == State::Ready {
            None
        } else {
            draft(ProblemKind::Work, format!("An attempt is due or under way{reason}"), life.since)
        }
    }

    /// What its first member waits for, if this is a wait for an object to be there and Ready.
    fn awaited(&self) -> Option<Name<'a>> {
        let life = &self.first_hand.first()?.lifecycle;
        let awaits_readiness =
            matches!(life.wait_reason(), Some(WaitReason::NotReady | WaitReason::NotFound));
        life.waiting_for
            .as_deref()
            .filter(|_| self.kind == ProblemKind::Wait && awaits_readiness)
            .map(Name::from)
    }
}

/// The failure or the wait by which a resource is grouped, unless a person stands in its way first.
fn trouble_of(Resource { id, lifecycle: life }: &Resource) -> Option<FailureSpan> {
    if life.paused || life.open_plan().is_some() {
        return None;
    }
    FailureSpan::open(id, life).into_iter().next()
}

/// `spans` are the troubles of those of `unsettled` that have one.
fn drafts<'a>(unsettled: &'a [Resource], spans: &'a [FailureSpan]) -> Vec<Draft<'a>> {
    let by_uid: HashMap<_, _> = unsettled.iter().map(|one| (one.id.uid.as_str(), one)).collect();
    let mut untroubled = by_uid.clone();
    for span in spans {
        untroubled.remove(span.id.uid.as_str());
    }

    // First those that are grouped by their own state: the paused, the deleted and so on.
    let mut by_state = BTreeMap::<String, Draft<'_>>::new();
    let mut problem_by_name = HashMap::<Name<'_>, String>::new();
    for one in unsettled.iter().filter(|one| untroubled.contains_key(one.id.uid.as_str())) {
        let Some(own) = Draft::of_own_state(&one.lifecycle) else { continue };
        problem_by_name.insert(Name::from(&*one.id), own.id.clone());
        let since = own.since;
        let draft = by_state.entry(own.id.clone()).or_insert(own);
        draft.since = draft.since.min(since);
        draft.first_hand.push(one);
    }

    let mut drafts = Vec::new();
    // All of these spans go on, so no gap parts them.
    for draft in group(spans, Duration::MAX).iter().filter_map(|group| Draft::of_group(group, &by_uid)) {
        // To wait for what is only paused or busy is no problem of its own.
        let awaited = draft.awaited().and_then(|name| problem_by_name.get(&name));
        match awaited.and_then(|id| by_state.get_mut(id)) {
            Some(other) => other.behind.extend(draft.first_hand.into_iter().chain(draft.behind)),
            None => drafts.push(draft),
        }
    }
    drafts.extend(by_state.into_values());
    drafts
}

impl Overview {
    /// How many resources are not Ready.
    pub fn not_ready(&self) -> u64 {
        self.total - self.states.get(&State::Ready).unwrap_or(&0)
    }

    /// The problem with this id, or else all whose ids start so.
    pub(crate) fn with_id(mut self, id: &str) -> Vec<Problem> {
        let is_whole = self.problems.iter().any(|problem| problem.id == id);
        self.problems.retain(|problem| if is_whole { problem.id == id } else { problem.id.starts_with(id) });
        self.problems
    }
}

impl Query {
    /// How the resources stand that meet the kind, namespace and name of `criteria`.
    pub fn overview(&self, criteria: &Criteria) -> Overview {
        let mut overview =
            Overview { states: State::ALL.map(|state| (state, 0)).into(), ..Overview::default() };
        // Not filtered: what holds up a resource that meets the criteria may not meet them itself.
        let mut unsettled = Vec::new();
        for one in self.sources.present().into_iter().filter(|one| one.lifecycle.closed.is_none()) {
            let life = &one.lifecycle;
            if criteria.keeps_namespace(&one.id) {
                *overview.kinds.entry(one.id.kind.clone()).or_default() += 1;
            }
            if criteria.keeps_id(&one.id) {
                overview.failing_checks += u64::from(life.state == State::Ready && !life.is_at_rest());
                overview.total += 1;
                *overview.states.entry(life.state).or_default() += 1;
                overview.paused += u64::from(life.paused);
                overview.deleting += u64::from(life.deleting);
            }
            if !life.is_at_rest() || life.paused || life.deleting || life.open_plan().is_some() {
                unsettled.push(one);
            }
        }
        let spans = Vec::from_iter(unsettled.iter().filter_map(trouble_of));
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
