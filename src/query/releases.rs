//! How far a staged release of the operator has come. The page, the plugin and the metrics all show this.

use std::{collections::BTreeMap, fmt, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Criteria, NextStep, Query, Resource,
    command::{Command, Reach},
};
use crate::lifecycle::{Lifecycle, RELEASE_QUIET, ReleaseStage, time::elapsed};

/// An object that has had its slot for this long is taken to be stuck, though it has not failed.
const STUCK_AFTER: Duration = Duration::from_secs(30 * 60);

/// A release that is changing the objects of one kind, or has done so within the last hour.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Release {
    /// The kind.
    pub kind: String,
    /// When it reached its first object.
    pub began: Timestamp,
    /// How many objects it has changed, and are Ready.
    pub done: u64,
    /// How many it has changed, and are on their way to Ready.
    pub at_work: u64,
    /// How many it has tried to change, and fail.
    pub failing: u64,
    /// How many wait for a slot. An object that has not been checked since the release began is not counted.
    pub waiting: u64,
    /// Whether objects wait, and every one that has a slot fails or is stuck.
    pub stopped: bool,
    /// Of the objects that have a slot and fail or are stuck, the first, with its trouble.
    pub cause: Option<String>,
    /// What to do, if it has stopped.
    pub next_step: Option<NextStep>,
}

/// Such as `3 done, 0 at work, 1 failing, 16 waiting`.
impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { done, at_work, failing, waiting, .. } = self;
        write!(f, "{done} done, {at_work} at work, {failing} failing, {waiting} waiting")
    }
}

/// When the object entered its stage in a release.
fn staged_at(life: &Lifecycle) -> Option<Timestamp> {
    life.gated.release.as_ref().map(|record| record.at)
}

/// Why an object with a slot does not come back Ready, if it fails or is stuck.
fn trouble(life: &Lifecycle, now: Timestamp) -> Option<String> {
    if let Some(cause) = life.root_cause() {
        return Some(cause.to_string());
    }
    if elapsed(staged_at(life)?, now) < STUCK_AFTER {
        return None;
    }
    let child = life.child_rolling_out().map(|child| format!("{child} has not turned Ready"));
    Some(child.or(life.note().map(Into::into)).unwrap_or_else(|| "it has not turned Ready".into()))
}

fn next_step(waiting: &Resource) -> NextStep {
    NextStep {
        advice: "If the release is at fault, roll the operator back or fix it. If that failure has nothing to do with it:".into(),
        command: Command::Approve.line(&waiting.id, Reach::One),
        more_commands: Vec::new(),
        runbook: Some("docs/runbooks.md#rearmreleasestopped".into()),
    }
}

impl Release {
    /// `members` are the objects of one kind that wait for a release, or have had one.
    fn of(members: &[Resource], now: Timestamp) -> Option<Self> {
        let in_stage = |stage| members.iter().filter(move |one| one.lifecycle.release_stage() == Some(stage));
        let waits = |one: &&Resource| one.lifecycle.staged_plan().is_some();
        let began_of = |one: &Resource| one.lifecycle.gated.release.as_ref().map(|record| record.began);
        let first_wait = members.iter().filter_map(|one| Some(one.lifecycle.staged_plan()?.since)).min();
        let began = members.iter().filter_map(began_of).max().or(first_wait)?;

        let mut with_slot = Vec::from_iter(in_stage(ReleaseStage::Sent));
        with_slot.sort_by_key(|one| staged_at(&one.lifecycle));
        let last_step = members.iter().filter_map(|one| staged_at(&one.lifecycle)).max();
        let is_recent = last_step.is_some_and(|last| elapsed(last, now) < RELEASE_QUIET);
        if with_slot.is_empty() && first_wait.is_none() && !is_recent {
            return None;
        }

        let troubles = Vec::from_iter(
            with_slot.iter().filter_map(|one| Some(format!("{}: {}", one.id, trouble(&one.lifecycle, now)?))),
        );
        let stopped = first_wait.is_some() && !troubles.is_empty() && troubles.len() == with_slot.len();
        let changed = Vec::from_iter(members.iter().filter(|one| one.lifecycle.is_in_release()));
        let failing = changed.iter().filter(|one| one.lifecycle.root_cause().is_some()).count();
        // One that waits again is not done, whatever an earlier start of the operator did to it.
        let done = in_stage(ReleaseStage::Done).filter(|one| began_of(one) == Some(began) && !waits(one));
        let first_waiting = members.iter().filter(waits).min_by_key(|one| (&one.id.namespace, &one.id.name));
        Some(Self {
            kind: members.first()?.id.kind.clone(),
            began,
            done: done.count() as u64,
            at_work: (changed.len() - failing) as u64,
            failing: failing as u64,
            waiting: members.iter().filter(waits).count() as u64,
            stopped,
            cause: troubles.into_iter().next(),
            next_step: first_waiting.filter(|_| stopped).map(next_step),
        })
    }
}

impl Query {
    /// The release of each kind that has one under way. A release spans namespaces, so of `criteria` only the kind counts.
    pub(crate) fn releases(&self, criteria: &Criteria) -> Vec<Release> {
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for one in self.sources.all() {
            let life = &one.lifecycle;
            if (life.release_stage().is_some() || life.staged_plan().is_some())
                && criteria.keeps_kind(&one.id)
            {
                // Each reconciler of a kind has slots of its own.
                let key = (one.id.kind.clone(), one.id.group.clone(), one.id.reconciler().map(str::to_owned));
                by_kind.entry(key).or_default().push(one);
            }
        }
        by_kind.values().filter_map(|members| Release::of(members, self.sources.now())).collect()
    }
}
