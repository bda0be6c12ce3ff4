//! `plan`: the actions that wait, and why. It needs only the right to list.

use std::{cmp::Reverse, collections::BTreeMap, fmt::Write};

use crate::{
    plan::{Action, Plan, Trigger},
    query::{Criteria, Query, Release},
};
use anyhow::{bail, ensure};
use kube::api::ListParams;
use serde_json::{Value, json};

use super::{
    args::Flags,
    cluster::{Cluster, with_name},
    exit::{Exit, Usage},
    found::Found,
    names::Names,
    output::{bold, relative, safe},
};

/// How many of the objects that have one change are named.
const SAMPLE: usize = 3;

/// The objects that are named, or all of the kinds that are named, or all of every kind.
async fn choose(cluster: &Cluster<'_>, names: &Names) -> anyhow::Result<Vec<Found>> {
    if names.words.is_empty() {
        return cluster.fleet(None).await;
    }
    let mut all = Vec::new();
    for (typed, name) in names.parse()? {
        let kind = cluster.kinds.named(typed)?;
        let Some(name) = name.map(str::to_lowercase) else {
            all.extend(cluster.list(kind, ListParams::default()).await?);
            continue;
        };
        if cluster.flags.selector.is_some() {
            bail!(Usage("give names, or -l, not both".into()));
        }
        // A list, and not a get, so that one right is enough for every form of the command.
        let named = cluster.list(kind, with_name(&name)).await?;
        ensure!(!named.is_empty(), "there is no {} {name:?} here", kind.resource.kind);
        all.extend(named);
    }
    Ok(all)
}

/// One object's plan, for programs.
pub fn data(found: &Found, plan: &Plan) -> Value {
    let Plan { reason, message, actions, code, since, approved, .. } = plan;
    json!({
        "resource": found.id, "reason": reason, "message": message, "actions": actions,
        "code": code, "since": since, "approved": approved,
    })
}

/// Each action on a line, with each of its fields on one below.
pub fn actions(plan: &Plan) -> String {
    let mut out = String::new();
    for action in &plan.actions {
        let id = action.id.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
        writeln!(out, "  {}", safe(format!("{} {}{id} ({})", action.verb, action.target, action.trigger)))
            .ok();
        for field in &action.fields {
            writeln!(out, "    {}", safe(field)).ok();
        }
        if action.more_fields > 0 {
            writeln!(out, "    and {} more fields", action.more_fields).ok();
        }
    }
    out
}

/// A release's plan on one line, with no ids, so that it is the same for each object that gets the same change.
fn release_line(plan: &Plan) -> Option<String> {
    let is_release = !plan.approved && plan.actions.iter().all(|action| action.trigger == Trigger::Release);
    let without_id = |action: &Action| Action { id: None, ..action.clone() }.to_string();
    is_release.then(|| Vec::from_iter(plan.actions.iter().map(without_id)).join("; "))
}

/// The plans, with the objects that a release changes alike on one line, and the most common change first.
fn plans_text(planned: &[(&Found, &Plan)]) -> String {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (index, (found, plan)) in planned.iter().enumerate() {
        if let Some(line) = release_line(plan) {
            alike.entry((&found.id.kind, plan.reason, line)).or_default().push(index);
        }
    }
    let mut groups = Vec::from_iter(alike.into_iter().filter(|(_, members)| members.len() > 1));
    groups.sort_by_key(|(_, members)| Reverse(members.len()));

    let mut out = String::new();
    let mut is_shown = vec![false; planned.len()];
    for ((_, reason, line), members) in groups {
        let names = Vec::from_iter(members.iter().take(SAMPLE).map(|index| planned[*index].0.id.to_string()));
        let more = if members.len() > SAMPLE {
            format!(" and {} more", members.len() - SAMPLE)
        } else {
            String::new()
        };
        let subject = bold(&safe(format!("{} objects", members.len())));
        writeln!(out, "{subject} wait: {reason} ({}{more})", safe(names.join(", "))).ok();
        writeln!(out, "  {}", safe(line)).ok();
        for index in members {
            is_shown[index] = true;
        }
    }
    for ((found, plan), _) in planned.iter().zip(is_shown).filter(|(_, is_shown)| !is_shown) {
        let name = bold(&safe(&found.id));
        let progress = if plan.approved { "approved, and not done yet" } else { "waits" };
        writeln!(out, "{name} {progress}: {}, since {}", plan.reason, relative(plan.since)).ok();
        out += &actions(plan);
    }
    out
}

fn releases_text(flags: &Flags, releases: &[Release]) -> String {
    let mut out = String::new();
    for release in releases {
        let name = bold(&safe(format!("A release for {}", release.kind)));
        let progress = if release.stopped { " has stopped" } else { "" };
        let within = if flags.all_namespaces { "" } else { " in this namespace" };
        writeln!(out, "{name}{progress}: {release}{within}. It began {}", relative(release.began)).ok();
        if let Some(cause) = &release.cause {
            writeln!(out, "  {}", safe(cause)).ok();
        }
        flags.next_step(&mut out, release.next_step.as_ref());
        out.push('\n');
    }
    out
}

/// The deletions that have no plan yet. Someone who undoes a mass deletion must not overlook them.
fn in_use_text(in_use: &[&Found]) -> String {
    let line = |found: &&Found| {
        format!("{} is deleted, and its resource goes once nothing uses it.\n", bold(&safe(&found.id)))
    };
    in_use.iter().map(line).collect()
}

fn text(flags: &Flags, planned: &[(&Found, &Plan)], releases: &[Release]) -> String {
    let mut out = releases_text(flags, releases);
    if planned.is_empty() {
        return out + "No action waits here.\n";
    }
    out += &plans_text(planned);
    // One piece of advice for each reason, from the first object that has it.
    let mut advised = Vec::new();
    for (found, plan) in planned {
        if plan.awaits_person() && !advised.contains(&plan.reason) {
            advised.push(plan.reason);
            out.push('\n');
            flags.next_step(&mut out, found.next_step().as_ref());
        }
    }
    out
}

pub async fn run(flags: &Flags, names: &Names) -> anyhow::Result<Exit> {
    let cluster = Cluster::connect(flags).await?;
    let all = choose(&cluster, names).await?;
    let planned = Vec::from_iter(all.iter().filter_map(|found| Some((found, found.plan()?))));
    let items = Vec::from_iter(planned.iter().map(|(found, plan)| data(found, plan)));
    let ids = planned.iter().map(|(found, _)| &*found.id);
    // A few objects that are named would give a wrong count of a release.
    let is_whole = flags.selector.is_none()
        && (names.words.is_empty() || names.parse()?.iter().all(|(_, name)| name.is_none()));
    let releases = Query::from_statuses(all.iter().filter(|_| is_whole).filter_map(Found::resource))
        .releases(&Criteria::new());
    let in_use = Vec::from_iter(all.iter().filter(|found| found.is_deleted_and_in_use()));
    let in_use_ids = Vec::from_iter(in_use.iter().map(|found| &found.id));
    flags.show_named(
        &json!({"items": items, "releases": releases, "deletedInUse": in_use_ids}),
        ids,
        || in_use_text(&in_use) + &text(flags, &planned, &releases),
    )?;
    Ok(Exit::Done)
}
