//! `retry`, `pause` and `resume`. Each only sets an annotation.

use std::{collections::HashSet, time::Duration};

use crate::{
    State, annotations,
    query::{Criteria, Overview, Problem, Query, Resource},
};
use anyhow::{bail, ensure};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    annotate::IfGone,
    args::{Change, Flags, Retry},
    cluster::Cluster,
    exit::Exit,
    found::Found,
    guard::{check_managed, connect},
    output::safe,
    streams::{say, unless_reader_has_left},
    why,
};

/// How often `--wait` reads an object. Polling needs only the right to get it, where a watch would need more.
const POLL: Duration = Duration::from_millis(250);

/// Sets one annotation on each of `targets`, or removes it if `value` is null. Gives those that are still there.
async fn annotate(
    cluster: &Cluster<'_>,
    targets: Vec<Found>,
    change: &Change,
    key: &str,
    value: Value,
    if_gone: IfGone,
) -> anyhow::Result<Vec<Found>> {
    // An annotation that is there can always be removed, whether or not an operator manages the kind.
    let only_removes =
        value.is_null() && targets.iter().all(|found| found.object.annotations().contains_key(key));
    if !only_removes {
        check_managed(cluster, &targets, change).await?;
    }
    cluster.annotate_each(targets, json!({key: value}), change.dry_run, if_gone).await
}

/// Prints each of `targets` with the words `done`.
fn report(flags: &Flags, targets: &[Found], change: &Change, done: &str) -> anyhow::Result<Exit> {
    let ids = Vec::from_iter(targets.iter().map(|found| &*found.id));
    let dry = change.dry_run_suffix();
    let text = || ids.iter().map(|id| format!("{} {done}{dry}\n", safe(id))).collect();
    flags.show_named(&json!({"items": ids}), ids.iter().copied(), text)?;
    Ok(Exit::Done)
}

/// `pause`, or `resume` if `paused` is false.
pub async fn pause(flags: &Flags, change: &Change, paused: bool) -> anyhow::Result<Exit> {
    let cluster = connect(flags).await?;
    let targets = cluster.select(&change.targets).await?;
    let value = if paused { json!("true") } else { Value::Null };
    let targets =
        annotate(&cluster, targets, change, annotations::PAUSED, value, cluster.if_gone(change)).await?;
    report(flags, &targets, change, if paused { "paused" } else { "resumed" })
}

fn is_paused(found: &Found) -> bool {
    found.life.as_ref().is_some_and(|life| life.is_paused())
}

/// The objects that `retry` is for.
async fn choose(cluster: &Cluster<'_>, args: &Retry) -> anyhow::Result<Vec<Found>> {
    let targets = &args.change.targets;
    if let Some(id) = &args.cause {
        let digits = id.trim().chars().take_while(char::is_ascii_hexdigit).count();
        ensure!(digits >= 4, "--cause takes at least four characters of the id that `list` shows");
        let fleet = cluster.fleet(targets.names.only_kind("--cause")?).await?;
        let problems = overview_of(&fleet).with_id(&id.trim().to_lowercase());
        return failing_in(fleet, &problems);
    }
    let named = cluster.select(targets).await?;
    if !args.same_cause {
        return Ok(named);
    }
    let fleet = cluster.fleet(None).await?;
    let mut problems = overview_of(&fleet).problems;
    let has = |problem: &Problem, found: &Found| failing(problem).any(|one| one.id.uid == found.id.uid);
    if let Some(found) = named.iter().find(|found| !problems.iter().any(|problem| has(problem, found))) {
        bail!("{} has no root cause of its own: `why` says what it waits for", found.id);
    }
    problems.retain(|problem| named.iter().any(|found| has(problem, found)));
    failing_in(fleet, &problems)
}

fn overview_of(fleet: &[Found]) -> Overview {
    Query::from_statuses(fleet.iter().filter_map(Found::resource)).overview(&Criteria::new())
}

/// A problem's members, without those that only wait for a failing one.
fn failing(problem: &Problem) -> impl Iterator<Item = &Resource> {
    problem.members().iter().filter(|one| one.lifecycle.present_cause().is_some())
}

/// Those of `fleet` that fail in one of `problems`. Each is one cause in one scope, as `list` shows it.
fn failing_in(mut fleet: Vec<Found>, problems: &[Problem]) -> anyhow::Result<Vec<Found>> {
    let uids: HashSet<_> = problems.iter().flat_map(failing).map(|one| &one.id.uid).collect();
    fleet.retain(|found| uids.contains(&found.id.uid));
    ensure!(!fleet.is_empty(), "nothing here has that root cause");
    Ok(fleet)
}

pub async fn retry(flags: &Flags, args: &Retry) -> anyhow::Result<Exit> {
    let cluster = connect(flags).await?;
    let targets = choose(&cluster, args).await?;
    // Any new value asks for a retry, and status echoes it once the operator has seen it.
    let token = jiff::Timestamp::now().to_string();
    let is_by_cause = args.cause.is_some() || args.same_cause;
    let if_gone = if is_by_cause { IfGone::Warn } else { cluster.if_gone(&args.change) };
    let mut targets =
        annotate(&cluster, targets, &args.change, annotations::RETRY, token.as_str().into(), if_gone).await?;
    for found in targets.iter().filter(|found| is_paused(found)) {
        say!("warning: {} is paused, so its retry waits until it is resumed", safe(&found.id));
    }
    if !args.wait || args.change.is_dry_run() {
        return report(flags, &targets, &args.change, "will be retried");
    }

    let waited = tokio::time::timeout(args.timeout, wait_for_attempts(&cluster, &mut targets, &token)).await;
    let exit = match waited {
        Ok(exit) => exit?,
        Err(_) => {
            say!("warning: the attempt had not ended when --timeout ran out");
            Exit::NotReady
        }
    };
    let data: Vec<_> = targets
        .iter()
        .map(|found| why::data(&found.id, found.life.as_deref(), found.surroundings()))
        .collect();
    let text = || Vec::from_iter(targets.iter().map(|found| why::text(flags, found, None))).join("\n");
    let ids = targets.iter().map(|found| &*found.id);
    unless_reader_has_left(flags.show_named(&json!({"items": data}), ids, text))?;
    Ok(exit)
}

/// Polls each of `targets` until its retry has ended. Each is replaced by its latest reading, so that
/// there is something to show after a time-out.
async fn wait_for_attempts(
    cluster: &Cluster<'_>,
    targets: &mut [Found],
    token: &str,
) -> anyhow::Result<Exit> {
    let mut exit = Exit::Done;
    for found in targets {
        // One that has gone was being deleted, and its cleanup passed.
        while let Some(latest) =
            cluster.get_in(found.id.namespace.as_deref(), &found.kind, &found.id.name).await?
        {
            *found = latest;
            if is_paused(found) {
                exit = Exit::NotReady;
                break;
            }
            if has_retry_ended(found, token) {
                // A Ready resource stays Ready for a while through a transient failure.
                if !found.is_ready() || found.life.as_ref().is_some_and(|life| life.root_cause().is_some()) {
                    exit = Exit::NotReady;
                }
                break;
            }
            tokio::time::sleep(POLL).await;
        }
    }
    Ok(exit)
}

/// Whether the operator has seen the retry with this token, and has finished the attempt for it.
fn has_retry_ended(found: &Found, token: &str) -> bool {
    let Some(life) = &found.life else { return false };
    // A Ready resource stays Ready while its retry is pending, and is then due by its last event.
    let is_due = life.next_attempt_at().is_some_and(|due| due <= life.updated_at());
    let is_busy = life.is_running() || is_due || matches!(life.state(), State::Pending | State::Provisioning);
    life.retry_token() == Some(token) && !is_busy
}
