//! `plan`: the actions that wait, and why. It needs only the right to list.

use std::fmt::Write;

use crate::plan::Plan;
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

fn text(flags: &Flags, planned: &[(&Found, &Plan)]) -> String {
    if planned.is_empty() {
        return "No action waits here.\n".into();
    }
    let mut out = String::new();
    for (found, plan) in planned {
        let name = bold(&safe(&found.id));
        let progress = if plan.approved { "approved, and not done yet" } else { "waits" };
        writeln!(out, "{name} {progress}: {}, since {}", plan.reason, relative(plan.since)).ok();
        out += &actions(plan);
    }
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
    flags.show_named(&json!({"items": items}), ids, || text(flags, &planned))?;
    Ok(Exit::Done)
}
