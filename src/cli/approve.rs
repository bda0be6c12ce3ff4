//! `approve` and `abandon`. Each only sets an annotation.

use std::io::BufRead;

use crate::{
    annotations,
    plan::{Hold, Plan},
};
use anyhow::{bail, ensure};
use serde_json::json;

use super::{
    args::{Approve, Change, DryRun, Flags},
    control::{check_managed, connect},
    exit::Exit,
    found::Found,
    output::safe,
    plan,
    streams::{aside, say},
};

/// Its plan, or why there is none that an approval would let run.
fn approvable(found: &Found) -> Result<&Plan, String> {
    let why_not = match found.plan() {
        None => "has no plan that waits".into(),
        Some(plan) if plan.approved => "has had its plan approved already".into(),
        Some(plan) if plan.reason == Hold::Inherited => {
            format!(
                "has inherited its resource: confirm that with `kubectl rearm adopt {}`",
                found.argument()
            )
        }
        Some(plan) if !plan.reason.can_be_approved() => {
            format!("only observes: change its annotation {}", annotations::MANAGEMENT)
        }
        Some(plan) => return Ok(plan),
    };
    Err(format!("{} {why_not}", found.id))
}

/// Such an object has no plan yet.
fn is_deleted_and_in_use(found: &Found) -> bool {
    let mut conditions = found.object.data["status"]["conditions"].as_array().into_iter().flatten();
    found.object.metadata.deletion_timestamp.is_some() && conditions.any(|one| one["reason"] == "InUse")
}

fn confirm(deletions: usize) -> anyhow::Result<()> {
    aside(&format!(
        "This deletes the resources of {deletions} objects, with any data in them. Go on? [y/N] "
    ));
    let mut answer = String::new();
    std::io::stdin().lock().read_line(&mut answer)?;
    if !answer.ends_with('\n') {
        aside("\n");
    }
    let agrees = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    ensure!(agrees, "nothing was approved: answer yes, or give --yes");
    Ok(())
}

pub async fn approve(flags: &Flags, Approve { change, yes }: &Approve) -> anyhow::Result<Exit> {
    let cluster = connect(flags).await?;
    let picks = change.targets.all || flags.selector.is_some();
    let targets = match change.targets.names.words.is_empty() && picks {
        true => cluster.fleet(None).await?,
        false => cluster.select(&change.targets).await?,
    };
    let mut plans = Vec::new();
    for found in &targets {
        match approvable(found) {
            Ok(plan) => plans.push((found, plan)),
            Err(why) if !picks => bail!(why),
            Err(why) if found.plan().is_some_and(Plan::awaits_person) => say!("warning: {}", safe(why)),
            Err(_) => {}
        }
    }

    let in_use = targets.iter().filter(|found| picks && is_deleted_and_in_use(found)).count();
    if in_use > 0 {
        aside(&format!(
            "{in_use} more are deleted and still in use. Once their users have gone they may ask too: run this again.\n"
        ));
    }

    let is_dry = change.dry_run != DryRun::None;
    let deletions = plans.iter().filter(|(_, plan)| plan.deletes()).count();
    if deletions > 1 && !yes && !is_dry {
        plans
            .iter()
            .for_each(|(found, plan)| say!("{}\n{}", safe(&found.id), plan::actions(plan).trim_end()));
        confirm(deletions)?;
    }
    for (found, plan) in &plans {
        cluster.annotate(found, json!({annotations::APPROVE: plan.code}), change.dry_run).await?;
    }

    let done = if is_dry { "would be approved" } else { "approved" };
    let items = Vec::from_iter(plans.iter().map(|(found, plan)| plan::data(found, plan)));
    flags.show_named(&json!({"items": items}), plans.iter().map(|(found, _)| &*found.id), || {
        let one =
            |(found, plan): &(&Found, &Plan)| format!("{} {done}:\n{}", safe(&found.id), plan::actions(plan));
        if plans.is_empty() {
            "Nothing here awaits approval.\n".into()
        } else {
            plans.iter().map(one).collect()
        }
    })?;
    Ok(Exit::Done)
}

pub async fn abandon(flags: &Flags, change: &Change) -> anyhow::Result<Exit> {
    let cluster = connect(flags).await?;
    let targets = cluster.select(&change.targets).await?;
    check_managed(&cluster, &targets, change).await?;
    for found in &targets {
        cluster.annotate(found, json!({annotations::DELETION_POLICY: "abandon"}), change.dry_run).await?;
    }

    let id = |found: &'_ Found| Some(found.life.as_ref()?.outside_id()?.to_owned());
    let items =
        targets.iter().map(|found| json!({"resource": found.id, "id": id(found), "seed": found.seed()}));
    let dry = if change.dry_run == DryRun::None { "" } else { " (dry run)" };
    let one = |found: &Found| {
        let is_deleted = found.object.metadata.deletion_timestamp.is_some();
        let when = if is_deleted { "abandoned" } else { "will be abandoned once it is deleted" };
        let resource = id(found).unwrap_or("what it made".into());
        let seed =
            found.seed().map(|seed| format!("  {}\n", safe(format!("{}: {seed}", annotations::IDENTITY))));
        format!(
            "{}\n{}",
            safe(format!("{} {when}{dry}, and {resource} stays", found.id)),
            seed.unwrap_or_default()
        )
    };
    flags.show_named(&json!({"items": Vec::from_iter(items)}), targets.iter().map(|found| &*found.id), || {
        let mut out: String = targets.iter().map(one).collect();
        if targets.iter().any(|found| found.seed().is_some()) {
            out += "\nTo take one back, apply it again and `adopt` it. In a namespace that is made anew, give it that annotation.\n";
        }
        out
    })?;
    Ok(Exit::Done)
}
