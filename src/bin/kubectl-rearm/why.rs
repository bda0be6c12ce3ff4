//! `why`: all that one object's status says. It needs only the right to read that object.

use std::fmt::Write;

use jiff::Timestamp;
use kube::ResourceExt;
use kube_rearm::{
    Checkpoint, Class, State, annotations,
    lifecycle::{Lifecycle, WaitReason},
    store::ResourceId,
};
use serde_json::{Value, json};

use crate::{
    args::{Flags, Why},
    cluster::{Cluster, Found},
    exit::Exit,
    holder,
    lines::Lines,
    output::{self, relative, safe, time},
    source::Source,
};

pub async fn run(flags: &Flags, args: &Why) -> anyhow::Result<Exit> {
    let (all_ready, mut data, texts): (bool, Vec<Value>, Vec<String>) = match Source::named(flags)? {
        Some(source) => {
            let found = holder::find(flags, &source, &args.targets, None).await?;
            let (id, life) = (&found.id, &found.lifecycle);
            (
                life.state() == State::Ready && life.closure().is_none(),
                vec![data(id, Some(life), None)],
                vec![explain(flags, id, life, None)],
            )
        }
        None => {
            let cluster = Cluster::connect(flags).await?;
            let found = cluster.select(&args.targets).await?;
            let lines = Lines::around(&cluster, &found).await;
            let describe = |found: &Found| {
                let mut data = data(&found.id, found.life.as_ref(), found.checkpoint.as_ref());
                let mut text = text(flags, found);
                if let Some((others, tried)) = lines.of(found) {
                    data["causeLastTriedAt"] = json!(tried);
                    let turns =
                        format!("with {others} more here. The cause was last tried {}", relative(tried));
                    flags.field(&mut text, "Takes turns", turns);
                }
                (data, text)
            };
            let (data, texts) = found.iter().map(describe).unzip();
            (found.iter().all(Found::is_ready), data, texts)
        }
    };
    let data =
        if data.len() == 1 && flags.selector.is_none() { data.remove(0) } else { json!({"items": data}) };
    flags.show(&data, || texts.join("\n"))?;
    Ok(if args.exit_code && !all_ready { Exit::NotReady } else { Exit::Done })
}

pub fn data(id: &ResourceId, life: Option<&Lifecycle>, checkpoint: Option<&Checkpoint>) -> Value {
    json!({
        "group": id.group, "kind": id.kind, "namespace": id.namespace, "name": id.name, "uid": id.uid,
        "state": life.map(Lifecycle::state),
        "since": life.map(Lifecycle::since),
        "paused": life.is_some_and(Lifecycle::is_paused),
        "deleting": life.is_some_and(Lifecycle::is_deleting),
        "rootCause": life.and_then(Lifecycle::root_cause),
        "latestFailure": life.and_then(Lifecycle::latest_failure),
        "note": life.and_then(Lifecycle::note),
        "waitReason": checkpoint.and_then(Checkpoint::chain_end).map(|(_, reason)| reason).or(life.and_then(Lifecycle::wait_reason)),
        "chain": checkpoint.map(Checkpoint::chain).unwrap_or_default(),
        "chainCause": checkpoint.and_then(Checkpoint::chain_cause),
        "nextAttemptAt": life.and_then(Lifecycle::next_attempt_at),
        "turnBy": checkpoint.and_then(Checkpoint::turn_by),
        "nextAttempt": life.map(|life| next_attempt(life, checkpoint)),
    })
}

pub fn text(flags: &Flags, found: &Found) -> String {
    let Some(life) = &found.life else {
        let mut out = format!(
            "{} has no status.lifecycle: no kube-rearm operator has written one yet.\n",
            safe(&found.id)
        );
        for c in found.object.data["status"]["conditions"].as_array().into_iter().flatten() {
            let field = |name: &str| c[name].as_str().unwrap_or_default();
            flags.field(
                &mut out,
                "Condition",
                format!("{}={} {} {}", field("type"), field("status"), field("reason"), field("message")),
            );
        }
        return out;
    };
    let mut out = explain(flags, &found.id, life, found.checkpoint.as_ref());
    let conditions = found.object.data["status"]["conditions"].as_array().into_iter().flatten();
    for condition in conditions.filter(|_| found.is_own() && !life.is_deleting()) {
        if let Some(kind @ ("Inherited" | "Observing")) = condition["type"].as_str() {
            flags.field(&mut out, kind, condition["message"].as_str().unwrap_or_default());
        }
    }
    let is_paused = found.object.annotations().contains_key(annotations::PAUSED);
    let change = match () {
        () if !found.is_own() => "This status was written for another object, as in a restored backup.",
        () if found.object.metadata.deletion_timestamp.is_some() && !life.is_deleting() => {
            "It has been deleted since, and waits for its finalizers."
        }
        () if !found.is_current() => "The spec has changed since.",
        () if life.is_paused() && !is_paused => "It has no pause annotation now.",
        () => return out,
    };
    flags.field(&mut out, "Out of date", format!("{change} If this lasts, check that the operator runs."));
    out
}

fn explain(flags: &Flags, id: &ResourceId, life: &Lifecycle, checkpoint: Option<&Checkpoint>) -> String {
    let mut out = String::new();
    let flag = |on: bool, text| if on { text } else { "" };
    let (deleting, paused) =
        (flag(life.is_deleting(), ", being deleted"), flag(life.is_paused(), ", paused"));
    if let Some(closure) = life.closure() {
        return format!("{} has gone: {closure}.\n", safe(id));
    }
    writeln!(
        out,
        "{} is {}{deleting}{paused}, since {}",
        safe(id),
        output::state(life.state()),
        relative(life.since())
    )
    .ok();
    if let Some(root) = life.root_cause() {
        flags.cause(&mut out, "Root cause", root);
        match life.latest_failure() {
            Some(latest) if latest.fingerprint != root.fingerprint => {
                flags.cause(&mut out, "Latest failure", latest)
            }
            Some(latest) if latest.count > 1 => {
                let id =
                    latest.request_id.as_ref().map(|id| format!(", request id {id}")).unwrap_or_default();
                flags.field(
                    &mut out,
                    "Latest failure",
                    format!("the same, at {}{id}", time(latest.last_seen)),
                );
            }
            _ => {}
        }
    }
    let chain = checkpoint.map(Checkpoint::chain).unwrap_or_default();
    if let Some(note) = life.note() {
        flags.field(
            &mut out,
            if life.state() == State::AwaitingDependency { "Waiting" } else { "Under way" },
            note,
        );
    }
    if chain.len() > 1 {
        flags.field(&mut out, "Chain", chain.join(" -> "));
    }
    if let Some(cause) = checkpoint.and_then(Checkpoint::chain_cause) {
        flags.field(&mut out, "Because", cause);
    }
    flags.field(&mut out, "Next attempt", next_attempt(life, checkpoint));
    if let Some(step) = next_step(flags, id, life, checkpoint) {
        flags.field(&mut out, "Next step", step.0);
        out.extend(step.1.map(|command| format!("{:16}kubectl rearm {}\n", "", safe(command))));
    }
    out
}

fn next_attempt(life: &Lifecycle, checkpoint: Option<&Checkpoint>) -> String {
    let held = checkpoint.and_then(Checkpoint::scope_held_until);
    let Some(due) = life.next_attempt_at().map(|due| due.max(held.unwrap_or(due))) else {
        return match life.state() {
            _ if life.is_paused() => "none while it is paused",
            _ if life.is_running() => "one is running",
            State::Ready => "at its next resync, or when something that it reads changes",
            _ => "none is timed: it waits for an edit or a retry",
        }
        .into();
    };
    let turn_by = checkpoint.and_then(Checkpoint::turn_by).filter(|_| due <= Timestamp::now());
    let due = turn_by.map_or(due, |by| by.max(due));
    let reason = match life.state() {
        _ if life.is_paused() => return "none while it is paused".into(),
        _ if Timestamp::now().duration_since(due).as_secs() > 60 => {
            "overdue, so the operator is stopped, busy or throttled"
        }
        _ if turn_by == Some(due) => {
            let by = format!("{} ({})", relative(due), time(due));
            return format!("it waits for its turn among those that fail as it does: at the latest {by}");
        }
        _ if held == Some(due) => "when the throttle on its scope ends",
        State::TerminalFailed => "a timed re-arm; sooner if its spec or a dependency changes",
        State::RetryBackoff => "when its backoff ends; sooner if its spec or a dependency changes",
        State::AwaitingDependency => "a fallback; at once when that dependency changes",
        State::Provisioning => "to poll",
        State::Pending => "as soon as a worker is free",
        State::Ready => "a check",
    };
    format!("{} ({}): {reason}", relative(due), time(due))
}

/// Advice, and perhaps a command.
fn next_step(
    flags: &Flags,
    id: &ResourceId,
    life: &Lifecycle,
    checkpoint: Option<&Checkpoint>,
) -> Option<(&'static str, Option<String>)> {
    let argument = |id: &ResourceId| flags.argument(id);
    if life.is_paused() {
        return Some(("Resume it:", Some(format!("resume {}", argument(id)))));
    }
    let end = checkpoint.and_then(Checkpoint::chain_end);
    match (end.as_ref().map(|(_, reason)| *reason).or(life.wait_reason()), end) {
        (Some(WaitReason::Cycle), _) => {
            return Some(("This is a cycle. Remove one of its references.", None));
        }
        (Some(WaitReason::NotFound), _) => {
            return Some(("Create what it waits for, or mend the reference.", None));
        }
        (Some(WaitReason::Forbidden), _) => {
            return Some(("Let the operator get, list and watch what it waits for.", None));
        }
        (Some(WaitReason::KindNotInstalled), _) => {
            return Some(("Install the CRD of what it waits for.", None));
        }
        (_, Some((end, _))) => {
            let end = ResourceId::new("", &end.kind, end.namespace.as_deref(), &end.name, "");
            return Some(("Look at the end of the chain:", Some(format!("why {}", argument(&end)))));
        }
        (_, None) => {}
    }
    let root = life.root_cause()?;
    let advice = match root.class {
        _ if matches!(
            root.code.as_deref(),
            Some(
                "BadDeletionPolicy"
                    | "BadManagement"
                    | "BadAdoption"
                    | "AdoptionNotAllowed"
                    | "IdentityChanged"
            )
        ) =>
        {
            return Some(("Mend or remove that annotation.", None));
        }
        _ if root.code.as_deref() == Some("Inherited") => {
            return Some(("If no other cluster needs it:", Some(format!("adopt {}", argument(id)))));
        }
        _ if matches!(
            root.code.as_deref(),
            Some("OutcomeUnknown" | "NeverListed" | "HeldElsewhere" | "PlaceChanged")
        ) =>
        {
            return Some(("Do as the message says. That is acted on at once.", None));
        }
        _ if matches!(root.code.as_deref(), Some("StatusRefused" | "FinalizerRefused")) => {
            return Some((
                "Mend the CRD, the operator's RBAC or the webhook. The write is retried by itself.",
                None,
            ));
        }
        Class::Transient | Class::Throttled => {
            return Some(("None yet: this usually clears by itself.", None));
        }
        Class::Invalid => return Some(("Mend the spec. An edit is tried at once.", None)),
        Class::Quota => "Raise the quota, free some of it, or choose another region. Then, to skip the wait:",
        Class::Dependency => "Create or mend what the message names. Then, to skip the wait:",
        Class::Conflict => "Free what is in use, or choose another name. Then, to skip the wait:",
        Class::Auth => "Mend the credentials or their permissions. Then, to skip the wait:",
        Class::Aftermath => "Remove what an earlier failure left behind. Then, to skip the wait:",
        _ => "Mend what the message says. Then, to skip the wait:",
    };
    Some((advice, Some(format!("retry {} --wait", argument(id)))))
}
