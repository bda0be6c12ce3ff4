//! `why`: all that one object's status says. It needs only the right to read that object.

use std::sync::Arc;

use crate::{
    Checkpoint, State, annotations,
    lifecycle::Lifecycle,
    query::{
        Resource,
        explanation::{Circumstances, Detail, Explanation, NextAttempt},
    },
    store::ResourceId,
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    args::{Flags, Why},
    cluster::Cluster,
    exit::Exit,
    found::Found,
    holder,
    lines::Lines,
    output::{self, relative, safe, time},
    presence::Absent,
    source::Source,
    watch::{self, View},
};

pub async fn run(flags: &Flags, args: &Why) -> anyhow::Result<Exit> {
    let is_one = |count| count == 1 && flags.selector.is_none() && !args.targets.all;
    let view = |all: Vec<(Arc<ResourceId>, Value, String)>, is_ready| {
        let (ids, (mut data, texts)): (Vec<_>, (Vec<_>, Vec<_>)) =
            all.into_iter().map(|(id, data, text)| (id, (data, text))).unzip();
        let timeless = |one: &Value| {
            [
                "state",
                "paused",
                "deleting",
                "latestFailure",
                "note",
                "plan",
                "chain",
                "current",
                "operatorRuns",
            ]
            .map(|key| one[key].to_string())
            .concat()
        };
        let gist = data.iter().map(timeless).collect();
        View {
            data: if is_one(data.len()) { data.remove(0) } else { json!({"items": data}) },
            text: texts.join("\n"),
            ids,
            is_ready,
            gist,
        }
    };
    if flags.names_source() {
        let look = async || {
            let (source, mut all, mut is_ready) = (Source::given(flags)?, Vec::new(), true);
            for (kind, name) in args.targets.names.each()? {
                let one @ Resource { id, lifecycle: life, .. } =
                    &holder::find(flags, &source, (kind, &name), None).await?;
                holder::note_age(flags, [one].into_iter());
                let (mut data, mut text) = (data(id, Some(life), None), explain(flags, id, life, None));
                if life.closure().is_none() {
                    flags.field(&mut text, "Next attempt", next_attempt(life, None));
                }
                flags.next_step(&mut text, one.next_step(None).as_ref());
                data["nextStep"] = json!(one.next_step(None));
                is_ready &= life.state() == State::Ready && life.closure().is_none();
                all.push((id.clone(), data, text));
            }
            Ok(view(all, is_ready))
        };
        return watch::show(flags, &args.mode, look).await;
    }
    let cluster = Cluster::connect(flags).await?;
    let look = async || {
        let found = cluster.select(&args.targets).await?;
        let (lines, absent) = (Lines::around(&cluster, &found).await, Absent::among(&cluster, &found).await);
        let describe = |found: &Found| {
            let (mut data, absence) =
                (data(&found.id, found.life.as_deref(), found.checkpoint.as_ref()), absent.of(found));
            let mut text = text(flags, found, absence);
            (data["current"], data["operatorRuns"]) =
                (found.is_current().into(), json!(absence.map(|_| false)));
            data["nextStep"] = json!(found.next_step().filter(|_| obstacle(found, absence).is_none()));
            if let Some((others, tried)) = lines.of(found) {
                data["causeLastTriedAt"] = json!(tried);
                flags.field(
                    &mut text,
                    "Takes turns",
                    format!("with {others} more here. The cause was last tried {}", relative(tried)),
                );
            }
            (found.id.clone(), data, text)
        };
        Ok(view(found.iter().map(describe).collect(), found.iter().all(Found::is_ready)))
    };
    watch::show(flags, &args.mode, look).await
}

pub fn data(id: &ResourceId, life: Option<&Lifecycle>, checkpoint: Option<&Checkpoint>) -> Value {
    json!({
        "group": id.group, "kind": id.kind, "namespace": id.namespace, "name": id.name, "uid": id.uid,
        "state": life.map(Lifecycle::state),
        "since": life.map(Lifecycle::trouble_since),
        "stateSince": life.map(Lifecycle::since),
        "paused": life.is_some_and(Lifecycle::is_paused),
        "deleting": life.is_some_and(Lifecycle::is_deleting),
        "rootCause": life.and_then(Lifecycle::root_cause),
        "latestFailure": life.and_then(Lifecycle::latest_failure),
        "note": life.and_then(Lifecycle::note),
        "plan": life.and_then(Lifecycle::plan),
        "waitReason": checkpoint.and_then(Checkpoint::chain_end).map(|(_, reason)| reason).or(life.and_then(Lifecycle::wait_reason)),
        "chain": checkpoint.map(Checkpoint::chain).unwrap_or_default(),
        "chainCause": checkpoint.and_then(Checkpoint::chain_cause),
        "nextAttemptAt": life.and_then(Lifecycle::next_attempt_at),
        "turnBy": checkpoint.and_then(Checkpoint::turn_by),
        "nextAttempt": life.map(|life| next_attempt(life, checkpoint)),
    })
}

/// What has happened to the object that its status does not know of.
fn news(found: &Found) -> Option<&'static str> {
    let life = found.life.as_ref()?;
    Some(match () {
        () if !found.is_own() => "This status was written for another object, as in a restored backup.",
        () if found.object.metadata.deletion_timestamp.is_some() && !life.is_deleting() => {
            "It has been deleted since, and waits for its finalizers."
        }
        () if !found.is_current() => "The spec has changed since, and no operator has seen this generation.",
        () if life.is_paused() && !found.object.annotations().contains_key(annotations::PAUSED) => {
            "It has no pause annotation now."
        }
        () => return None,
    })
}

/// What must be done before anything that its status would suggest.
fn obstacle(found: &Found, absence: Option<&str>) -> Option<String> {
    match (absence, found.held_by_others()) {
        (Some(_), _) => Some("Start the operator, or see why its pod does not run. Until then nothing is tried.".into()),
        (_, Some(finalizers)) => Some(format!("The finalizers {finalizers} hold it. Look at the controllers that own them.")),
        _ => news(found).map(|_| "If this lasts, check that the operator runs, and that its namespaces and selector include this.".into()),
    }
}

/// `absence` says why no operator runs, if that is known.
pub fn text(flags: &Flags, found: &Found, absence: Option<&str>) -> String {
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
        if let Some(kind @ ("Inherited" | "Observing" | "Ungated")) = condition["type"].as_str() {
            flags.field(&mut out, kind, condition["message"].as_str().unwrap_or_default());
        }
    }
    news(found).into_iter().for_each(|news| flags.field(&mut out, "Out of date", news));
    match absence {
        Some(why) => flags.field(&mut out, "Operator", format!("No operator is running: {why}.")),
        None if found.is_current() => {
            flags.field(&mut out, "Next attempt", next_attempt(life, found.checkpoint.as_ref()))
        }
        None => {}
    }
    match obstacle(found, absence) {
        Some(advice) => flags.field(&mut out, "Next step", advice),
        None => flags.next_step(&mut out, found.next_step().as_ref()),
    }
    out
}

fn explanation<'a>(life: &'a Lifecycle, checkpoint: Option<&Checkpoint>) -> Explanation<'a> {
    let circumstances = checkpoint.map(|checkpoint| Circumstances {
        chain: checkpoint.chain(),
        because: checkpoint.chain_cause(),
        knows_queue: true,
        scope_held_until: checkpoint.scope_held_until(),
        turn_by: checkpoint.turn_by(),
    });
    Explanation::of(life, &circumstances.unwrap_or_default(), Timestamp::now())
}

fn explain(flags: &Flags, id: &ResourceId, life: &Lifecycle, checkpoint: Option<&Checkpoint>) -> String {
    if let Some(closure) = life.closure() {
        return format!("{} has gone: {closure}, at {}.\n", safe(id), time(life.updated_at()));
    }
    let deleting = if life.is_deleting() { ", being deleted" } else { "" };
    let paused = if life.is_paused() { ", paused" } else { "" };
    let mut out = format!(
        "{} is {}{deleting}{paused}, since {}\n",
        safe(id),
        output::state(life.state()),
        relative(life.trouble_since())
    );
    for (label, detail) in explanation(life, checkpoint).details {
        match detail {
            Detail::Cause(cause) => flags.cause(&mut out, label, cause),
            Detail::Repeat(cause) => {
                let id = cause.request_id.as_ref().map(|id| format!(", request id {id}")).unwrap_or_default();
                flags.field(&mut out, label, format!("the same, at {}{id}", time(cause.last_seen)));
            }
            Detail::Lines(lines) => {
                for (index, line) in lines.iter().enumerate() {
                    flags.field(&mut out, if index == 0 { label } else { "" }, line);
                }
            }
        }
    }
    out
}

fn next_attempt(life: &Lifecycle, checkpoint: Option<&Checkpoint>) -> String {
    match explanation(life, checkpoint).next_attempt {
        NextAttempt::At(due, reason) => format!("{} ({}): {reason}", relative(due), time(due)),
        NextAttempt::Untimed(reason) => reason.into(),
    }
}
