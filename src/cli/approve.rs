//! `approve` and `abandon`. Each only sets an annotation.

use std::{collections::BTreeSet, fmt::Write, io::BufRead};

use crate::{
    annotations,
    plan::{Hold, Plan},
};
use anyhow::{bail, ensure};
use serde_json::json;

use super::{
    annotate::IfGone,
    args::{Approve, Change, Flags},
    exit::Exit,
    found::Found,
    guard::{check_managed, connect},
    output::safe,
    plan,
    streams::{aside, say},
};

/// The object's plan, or why there is none that an approval would let run.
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

/// Keeps one plan of each kind's release. If that object comes back Ready the rest follow in stages, and if the
/// release is bad, a selection has not sent it to the whole fleet.
fn keep_releases_staged(plans: &mut Vec<(&Found, &Plan)>) {
    let before = plans.len();
    let mut kinds = BTreeSet::new();
    plans.retain(|(found, plan)| {
        plan.reason != Hold::StagedRelease || kinds.insert((&found.id.group, &found.id.kind))
    });
    if plans.len() < before {
        say!(
            "{} more wait for a release, and follow by themselves if the one that is approved turns Ready.",
            before - plans.len()
        );
    }
}

/// Asks on the terminal, and fails unless the answer is yes.
fn confirm(deletions: usize) -> anyhow::Result<()> {
    aside(&format!(
        "This deletes the resources of {deletions} objects, with any data in them. Go on? [y/N] "
    ));
    let mut answer = String::new();
    std::io::stdin().lock().read_line(&mut answer)?;
    // The input has ended with no newline, so the error would follow the question on its line.
    if !answer.ends_with('\n') {
        aside("\n");
    }
    let agrees = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    ensure!(agrees, "nothing was approved: answer yes, or give --yes");
    Ok(())
}

pub async fn approve(flags: &Flags, Approve { change, yes }: &Approve) -> anyhow::Result<Exit> {
    let cluster = connect(flags).await?;
    let is_selection = change.targets.is_selection(flags);
    let targets = if is_selection && change.targets.names.words.is_empty() {
        cluster.fleet(None).await?
    } else {
        cluster.select(&change.targets).await?
    };
    let mut plans = Vec::new();
    for found in &targets {
        match approvable(found) {
            Ok(plan) => plans.push((found, plan)),
            Err(why) if !is_selection => bail!(why),
            // A selection takes in objects with nothing to approve. Only those that need a person are mentioned.
            Err(why) if found.plan().is_some_and(Plan::awaits_person) => say!("warning: {}", safe(why)),
            Err(_) => {}
        }
    }

    if is_selection {
        keep_releases_staged(&mut plans);
    }

    let in_use = targets.iter().filter(|found| found.is_deleted_and_in_use()).count();
    if is_selection && in_use > 0 {
        say!(
            "{in_use} more are deleted and still in use. Once their users have gone they may ask too: run this again."
        );
    }

    let deletions = plans.iter().filter(|(_, plan)| plan.deletes()).count();
    let needs_confirmation = deletions > 1 && !yes && !change.is_dry_run();
    if needs_confirmation {
        for (found, plan) in &plans {
            say!("{}\n{}", safe(&found.id), plan::actions(plan).trim_end());
        }
        confirm(deletions)?;
    }
    let mut approved = Vec::new();
    for (found, plan) in plans {
        let approval = json!({annotations::APPROVE: plan.code});
        if plan.deletes() {
            // Status shows a plan until it is done, so an earlier approval can have ended the deletion since.
            cluster.annotate(found, approval, change.dry_run, IfGone::Ignore).await?;
        } else if !cluster.annotate(found, approval, change.dry_run, cluster.if_gone(change)).await? {
            continue;
        }
        approved.push((found, plan));
    }

    let done = if change.is_dry_run() { "would be approved" } else { "approved" };
    let items = Vec::from_iter(approved.iter().map(|(found, plan)| plan::data(found, plan)));
    flags.show_named(&json!({"items": items}), approved.iter().map(|(found, _)| &*found.id), || {
        let one =
            |(found, plan): &(&Found, &Plan)| format!("{} {done}:\n{}", safe(&found.id), plan::actions(plan));
        if approved.is_empty() {
            "Nothing here awaits approval.\n".into()
        } else {
            approved.iter().map(one).collect()
        }
    })?;
    Ok(Exit::Done)
}

pub async fn abandon(flags: &Flags, change: &Change) -> anyhow::Result<Exit> {
    let cluster = connect(flags).await?;
    let targets = cluster.select(&change.targets).await?;
    check_managed(&cluster, &targets, change).await?;
    let policy = json!({annotations::DELETION_POLICY: "abandon"});
    let targets = cluster.annotate_each(targets, policy, change.dry_run, cluster.if_gone(change)).await?;

    let item = |found: &Found| json!({"resource": found.id, "id": outside_id(found), "seed": found.seed()});
    let items = Vec::from_iter(targets.iter().map(item));
    let ids = targets.iter().map(|found| &*found.id);
    flags.show_named(&json!({"items": items}), ids, || abandoned_text(&targets, change))?;
    Ok(Exit::Done)
}

fn outside_id(found: &Found) -> Option<&str> {
    found.life.as_ref()?.outside_id()
}

/// What each of `targets` leaves behind, and the seed that takes it back.
fn abandoned_text(targets: &[Found], change: &Change) -> String {
    let dry = change.dry_run_suffix();
    let mut out = String::new();
    for found in targets {
        let when = if found.is_deleted() { "abandoned" } else { "will be abandoned once it is deleted" };
        let resource = outside_id(found).unwrap_or("what it made");
        writeln!(out, "{}", safe(format!("{} {when}{dry}, and {resource} stays", found.id))).ok();
        if let Some(seed) = found.seed() {
            writeln!(out, "  {}", safe(format!("{}: {seed}", annotations::IDENTITY))).ok();
        }
    }
    if targets.iter().any(|found| found.seed().is_some()) {
        out += "\nTo take one back, apply it again and `adopt` it. In a namespace that is made anew, give it that annotation.\n";
    }
    out
}
