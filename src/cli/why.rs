//! `why`: all that one object's status says. It needs only the right to read that object.

use std::sync::Arc;

use crate::{
    State, annotations,
    lifecycle::Lifecycle,
    query::{
        Resource,
        explanation::{Detail, Explanation, NextAttempt, Surroundings},
    },
    store::ResourceId,
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    args::{Flags, Why},
    cluster::Cluster,
    exit::Exit,
    found::Found,
    holder,
    output::{self, relative, safe, time},
    presence::Absent,
    source::Source,
    turns::Turns,
    watch::{self, View},
};

/// The fields of an answer's data whose change is news to someone who watches. The passing of time is none.
const NEWS: [&str; 9] =
    ["state", "paused", "deleting", "latestFailure", "note", "plan", "chain", "current", "operatorRuns"];

/// What is said of one resource, for programs and for people.
struct Answer {
    id: Arc<ResourceId>,
    data: Value,
    text: String,
    is_ready: bool,
}

pub async fn run(flags: &Flags, args: &Why) -> anyhow::Result<Exit> {
    if flags.names_source() {
        let read = async || Ok(view(flags, args, from_source(flags, args).await?));
        return watch::show(flags, &args.mode, read).await;
    }
    let cluster = Cluster::connect(flags).await?;
    watch::show(flags, &args.mode, async || Ok(view(flags, args, from_cluster(&cluster, args).await?))).await
}

fn view(flags: &Flags, args: &Why, answers: Vec<Answer>) -> View {
    // As with kubectl, a selector gives a list even where it matches one object.
    let asks_for_one = !args.targets.is_selection(flags);
    let data = match &answers[..] {
        [only] if asks_for_one => only.data.clone(),
        all => json!({"items": Vec::from_iter(all.iter().map(|one| &one.data))}),
    };
    View {
        data,
        text: Vec::from_iter(answers.iter().map(|one| one.text.as_str())).join("\n"),
        is_ready: answers.iter().all(|one| one.is_ready),
        gist: answers.iter().flat_map(|one| NEWS.map(|key| one.data[key].to_string())).collect(),
        ids: answers.into_iter().map(|one| one.id).collect(),
    }
}

/// The answers from a store, an archive or an operator's routes.
async fn from_source(flags: &Flags, args: &Why) -> anyhow::Result<Vec<Answer>> {
    let source = Source::given(flags)?;
    let unknown = Surroundings::default();
    let mut answers = Vec::new();
    for (kind, name) in args.targets.names.each()? {
        let resource = holder::find(flags, &source, (kind, &name), None).await?;
        holder::note_age(flags, std::iter::once(&resource));
        let Resource { id, lifecycle: life } = &resource;
        let next_step = resource.next_step(None);

        let explanation = Explanation::of(id, life, &unknown, Timestamp::now());
        let mut text = explain(flags, id, life, &explanation);
        if life.closure().is_none() {
            flags.field(&mut text, "Next attempt", next_attempt(&explanation));
        }
        flags.next_step(&mut text, next_step.as_ref());

        let mut data = data(id, Some(life), &unknown);
        data["nextStep"] = json!(next_step);
        let is_ready = life.state() == State::Ready && life.closure().is_none();
        answers.push(Answer { id: id.clone(), data, text, is_ready });
    }
    Ok(answers)
}

/// The answers from the objects' statuses.
async fn from_cluster(cluster: &Cluster<'_>, args: &Why) -> anyhow::Result<Vec<Answer>> {
    let flags = cluster.flags;
    let all = cluster.select(&args.targets).await?;
    let turns = Turns::around(cluster, &all).await;
    let absent = Absent::among(cluster, &all).await;
    let answer = |found: &Found| {
        let absence = absent.of(found);
        let mut text = text(flags, found, absence);
        let mut data = data(&found.id, found.life.as_deref(), found.surroundings());
        data["current"] = found.is_current().into();
        // The plugin can see that no operator runs, but never be sure that one does.
        data["operatorRuns"] = json!(absence.map(|_| false));
        data["nextStep"] = json!(found.next_step().filter(|_| obstacle(found, absence).is_none()));
        if let Some((others, tried)) = turns.of(found) {
            data["causeLastTriedAt"] = json!(tried);
            let line = format!("with {others} more here. The cause was last tried {}", relative(tried));
            flags.field(&mut text, "Takes turns", line);
        }
        Answer { id: found.id.clone(), data, text, is_ready: found.is_ready() }
    };
    Ok(all.iter().map(answer).collect())
}

/// The object's name, beside its lifecycle in the shape of a checkpoint.
pub fn data(id: &ResourceId, life: Option<&Lifecycle>, surroundings: &Surroundings) -> Value {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Data<'a> {
        #[serde(flatten)]
        id: &'a ResourceId,
        #[serde(flatten)]
        life: Option<&'a Lifecycle>,
        #[serde(flatten)]
        surroundings: &'a Surroundings,
        state_since: Option<Timestamp>,
        next_attempt: Option<String>,
    }
    let explanation = life.map(|life| Explanation::of(id, life, surroundings, Timestamp::now()));
    let mut data = json!(Data {
        id,
        life,
        surroundings,
        state_since: life.map(Lifecycle::since),
        next_attempt: explanation.as_ref().map(next_attempt),
    });
    // Each retry changes the state, so the time that people ask for is the start of the trouble.
    data["since"] = json!(life.map(Lifecycle::trouble_since));
    data
}

/// What has happened to the object that its status does not know of, if anything.
fn out_of_date(found: &Found) -> Option<&'static str> {
    let life = found.life.as_ref()?;
    if !found.is_own() {
        Some("This status was written for another object, as in a restored backup.")
    } else if found.is_deleted() && !life.is_deleting() {
        Some("It has been deleted since, and waits for its finalizers.")
    } else if !found.is_current() {
        Some("The spec has changed since, and no operator has seen this generation.")
    } else if life.is_paused() && !found.object.annotations().contains_key(annotations::PAUSED) {
        Some("It has no pause annotation now.")
    } else {
        None
    }
}

/// What must be done before anything that the object's status would suggest.
fn obstacle(found: &Found, absence: Option<&str>) -> Option<String> {
    if absence.is_some() {
        Some("Start the operator, or see why its pod does not run. Until then nothing is tried.".into())
    } else if let Some(finalizers) = found.held_by_others() {
        Some(format!("The finalizers {finalizers} hold it. Look at the controllers that own them."))
    } else if out_of_date(found).is_some() {
        Some(
            "If this lasts, check that the operator runs, and that its namespaces and selector include this."
                .into(),
        )
    } else {
        None
    }
}

/// What is said of an object for people. `absence` says why no operator runs, if that is known.
pub fn text(flags: &Flags, found: &Found, absence: Option<&str>) -> String {
    let Some(life) = &found.life else { return without_checkpoint(flags, found) };
    let explanation = Explanation::of(&found.id, life, found.surroundings(), Timestamp::now());
    let mut out = explain(flags, &found.id, life, &explanation);
    if found.is_own() && !life.is_deleting() {
        for condition in found.conditions() {
            if let Some(kind @ ("Inherited" | "Observing" | "Ungated")) = condition["type"].as_str() {
                flags.field(&mut out, kind, condition["message"].as_str().unwrap_or_default());
            }
        }
    }
    if let Some(change) = out_of_date(found) {
        flags.field(&mut out, "Out of date", change);
    }
    // The timer in a status means nothing with no operator to run it, or once the spec has changed.
    if let Some(why) = absence {
        flags.field(&mut out, "Operator", format!("No operator is running: {why}."));
    } else if found.is_current() {
        flags.field(&mut out, "Next attempt", next_attempt(&explanation));
    }
    match obstacle(found, absence) {
        Some(advice) => flags.field(&mut out, "Next step", advice),
        None => flags.next_step(&mut out, found.next_step().as_ref()),
    }
    out
}

/// The text for an object that has no checkpoint, of which only its conditions can be shown.
fn without_checkpoint(flags: &Flags, found: &Found) -> String {
    let mut out =
        format!("{} has no status.lifecycle: no kube-rearm operator has written one yet.\n", safe(&found.id));
    for condition in found.conditions() {
        let field = |name: &str| condition[name].as_str().unwrap_or_default();
        let line = format!("{}={} {} {}", field("type"), field("status"), field("reason"), field("message"));
        flags.field(&mut out, "Condition", line);
    }
    out
}

/// The part of the text that every source can give: the state, and the details of `explanation`.
fn explain(flags: &Flags, id: &ResourceId, life: &Lifecycle, explanation: &Explanation<'_>) -> String {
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
    for (label, detail) in &explanation.details {
        match detail {
            Detail::Cause(cause) => flags.cause(&mut out, label, cause),
            Detail::Repeat(cause) => {
                let id = cause.request_id.as_ref().map(|id| format!(", request id {id}")).unwrap_or_default();
                flags.field(&mut out, label, format!("the same, at {}{id}", time(cause.last_seen)));
            }
            Detail::At(at, "") => flags.field(&mut out, label, format!("{} ({})", relative(*at), time(*at))),
            Detail::At(at, what) => {
                flags.field(&mut out, label, format!("{} ({}): {what}", relative(*at), time(*at)))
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

fn next_attempt(explanation: &Explanation<'_>) -> String {
    match explanation.next_attempt {
        NextAttempt::At(due, reason) => format!("{} ({}): {reason}", relative(due), time(due)),
        NextAttempt::Untimed(reason) => reason.into(),
    }
}
