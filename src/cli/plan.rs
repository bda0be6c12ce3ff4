//! `plan`: the actions that wait, and why. It needs only the right to list.

use std::fmt::Write;

use crate::plan::Plan;
use anyhow::{bail, ensure};
use kube::api::ListParams;
use serde_json::{Value, json};

use super::{
    args::{Flags, Names},
    cluster::Cluster,
    exit::{Exit, Usage},
    found::Found,
    output::{bold, relative, safe},
};

/// Those that are named, or all of the kinds that are named, or all of every kind.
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
        let named =
            cluster.list(kind, ListParams::default().fields(&format!("metadata.name={name}"))).await?;
        ensure!(!named.is_empty(), "there is no {} {name:?} here", kind.resource.kind);
        all.extend(named);
    }
    Ok(all)
}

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
        out.extend(action.fields.iter().map(|field| format!("    {}\n", safe(field))));
        if action.more_fields > 0 {
            writeln!(out, "    and {} more fields", action.more_fields).ok();
        }
    }
    out
}

fn text(found: &Found, plan: &Plan) -> String {
    let standing = if plan.approved { "approved, and not done yet" } else { "waits" };
    let heading = bold(&safe(&found.id));
    format!("{heading} {standing}: {}, since {}\n{}", plan.reason, relative(plan.since), actions(plan))
}

pub async fn run(flags: &Flags, names: &Names) -> anyhow::Result<Exit> {
    let cluster = Cluster::connect(flags).await?;
    let all = choose(&cluster, names).await?;
    let planned = Vec::from_iter(all.iter().filter_map(|found| Some((found, found.plan()?))));
    let items = Vec::from_iter(planned.iter().map(|(found, plan)| data(found, plan)));
    flags.show_named(&json!({"items": items}), planned.iter().map(|(found, _)| &*found.id), || {
        if planned.is_empty() {
            return "No action waits here.\n".into();
        }
        let mut out = Vec::from_iter(planned.iter().map(|(found, plan)| text(found, plan))).concat();
        // One piece of advice for each reason, from the first object that has it.
        let mut advised = Vec::new();
        for (found, plan) in planned.iter().filter(|(_, plan)| plan.awaits_person()) {
            if !advised.contains(&plan.reason) {
                advised.push(plan.reason);
                out.push('\n');
                flags.next_step(&mut out, found.next_step().as_ref());
            }
        }
        out
    })?;
    Ok(Exit::Done)
}
