//! `history` and `errors`.

use std::fmt::Write;

use anyhow::Context;
use k8s_openapi::api::core::v1::Event;
use kube::{Api, api::ListParams};
use kube_rearm::{
    Checkpoint,
    query::{Criteria, Episode, Errors, History, Resource},
};
use serde_json::json;

use crate::{
    args::{Flags, Past},
    cluster::Cluster,
    exit::Exit,
    holder::{Unknown, find, one},
    output::{self, bold, describe, safe, table, time, title},
    source::{Source, Unreached},
    why,
};

/// So that `errors` fits one screen, unless the output is wide.
const EPISODES: usize = 2;
const INCIDENTS: usize = 3;

pub async fn history(flags: &Flags, args: &Past) -> anyhow::Result<Exit> {
    let ask = async |source: &Source<'_>, uid: &str| source.history(uid, &args.criteria()).await;
    answer(flags, args, ask, history_text).await
}

pub async fn errors(flags: &Flags, args: &Past) -> anyhow::Result<Exit> {
    let ask = async |source: &Source<'_>, uid: &str| source.errors(uid, &args.criteria()).await;
    answer(flags, args, ask, errors_text).await
}

impl Past {
    fn criteria(&self) -> Criteria {
        let criteria = self.since.into_iter().fold(Criteria::new(), Criteria::since);
        let criteria = self.until.into_iter().fold(criteria, Criteria::until);
        let criteria = self.class.into_iter().fold(criteria, Criteria::class);
        self.state.into_iter().fold(criteria, Criteria::state)
    }
}

async fn answer<T: serde::Serialize>(
    flags: &Flags,
    args: &Past,
    ask: impl AsyncFn(&Source<'_>, &str) -> anyhow::Result<T>,
    text: fn(&Flags, &T) -> String,
) -> anyhow::Result<Exit> {
    let (kind, name) = one(&args.targets)?;
    let source = match Source::named(flags)? {
        Some(source) => Ok(source),
        None => {
            let cluster = Cluster::connect(flags).await?;
            let address = match cluster.get(cluster.kind(kind)?, &name).await {
                Ok(found) => found.checkpoint.as_ref().and_then(Checkpoint::history_address),
                // It may be deleted, and another of its kind still knows the operator.
                Err(missing) => {
                    let others = cluster.fleet(Some(kind)).await.unwrap_or_default();
                    Some(
                        others
                            .iter()
                            .find_map(|other| other.checkpoint.as_ref()?.history_address())
                            .ok_or(missing)?,
                    )
                }
            };
            Source::discover(&cluster, address).await.context(Unreached(String::new()))
        }
    };
    let asked = async {
        let source = source?;
        ask(&source, &find(flags, &source, &args.targets, args.uid.as_deref()).await?.id.uid).await
    };
    match asked.await {
        Ok(found) => flags.show(&found, || text(flags, &found)).map(|()| Exit::Done),
        Err(error) if error.is::<Unknown>() || flags.store.is_some() => Err(error),
        Err(error) => from_cluster(flags, args, error).await,
    }
}

/// What status and Events hold, where the operator cannot be asked.
async fn from_cluster(flags: &Flags, args: &Past, error: anyhow::Error) -> anyhow::Result<Exit> {
    let Ok(cluster) = Cluster::connect(flags).await else { return Err(error) };
    let Some(found) = cluster.select(&args.targets).await.ok().and_then(|mut found| found.pop()) else {
        return Err(error);
    };
    let api =
        Api::<Event>::namespaced(cluster.client.clone(), found.id.namespace.as_deref().unwrap_or("default"));
    let about = ListParams::default().fields(&format!("involvedObject.uid={}", found.id.uid));
    let mut events = flags.timed(api.list(&about)).await.map(|list| list.items).unwrap_or_default();
    let last = |event: &Event| event.last_timestamp.as_ref().map(|time| time.0);
    events.retain(|event| last(event) >= args.since);
    events.sort_by_key(|event| event.first_timestamp.clone());

    eprintln!("warning: {}. This is only what status and Events hold.", describe(&error));
    let status = why::data(&found.id, found.life.as_ref(), found.checkpoint.as_ref());
    let row = |event: &Event| {
        let message = flags.brief(event.message.as_deref().unwrap_or_default(), 160);
        vec![last(event).map(time).unwrap_or_default(), event.count.unwrap_or(1).to_string(), message]
    };
    let events_text = if events.is_empty() {
        "No Events.\n".into()
    } else {
        table(&["LAST SEEN", "COUNT", "EVENT"], events.iter().map(row))
    };
    let data = json!({"partial": describe(&error), "status": status, "events": events});
    flags.show(&data, || format!("{}\n{events_text}", why::text(flags, &found)))?;
    Ok(Exit::Unreached)
}

fn heading(resource: &Resource, partial: Option<&String>) -> String {
    let life = &resource.lifecycle;
    let state = life.closure().map_or(output::state(life.state()), |closure| closure.to_string());
    let partial = partial.map(|why| format!("This history is partial: {}.\n", safe(why)));
    format!("{}: {state}\n{}", safe(&resource.id), partial.unwrap_or_default())
}

fn history_text(flags: &Flags, history: &History) -> String {
    let rows = history.entries.iter().map(|entry| {
        let summary = match &entry.failure {
            Some(cause) => {
                let id = cause
                    .request_id
                    .as_ref()
                    .map(|id| format!(" (request {})", safe(id)))
                    .unwrap_or_default();
                format!("failed: {}{id}", flags.brief(cause, 120))
            }
            None => safe(&entry.summary),
        };
        vec![time(entry.at), entry.state.to_string(), summary]
    });
    heading(&history.resource, history.partial.as_ref()) + &table(&["TIME", "STATE", "EVENT"], rows)
}

fn errors_text(flags: &Flags, errors: &Errors) -> String {
    let mut out = heading(&errors.resource, errors.partial.as_ref());
    let shown = if flags.is_wide() { usize::MAX } else { EPISODES };
    errors.episodes.iter().take(shown).for_each(|episode| episode_text(flags, &mut out, episode));
    match errors.episodes.len() {
        0 => out += "No failures.\n",
        all if all > shown => {
            _ = writeln!(out, "\nAnd {} earlier episodes: -o wide shows them.", all - shown)
        }
        _ => {}
    }
    out
}

fn episode_text(flags: &Flags, out: &mut String, episode: &Episode) {
    let end = episode
        .ended
        .zip(episode.ended_by.as_ref())
        .map(|(at, by)| format!(" to {}: {}", time(at), safe(by)));
    writeln!(
        out,
        "\n{} from {}{}",
        bold("Episode"),
        time(episode.began),
        end.unwrap_or(", still open".into())
    )
    .ok();
    flags.cause(out, "Root cause", &episode.root_cause);
    // The first incident holds the cause, and the last ones are the news.
    let left_out = if flags.is_wide() { 0 } else { episode.incidents.len().saturating_sub(INCIDENTS) };
    for (index, incident) in
        episode.incidents.iter().enumerate().filter(|(index, _)| !(1..=left_out).contains(index))
    {
        flags.field(out, "Incident", format!("{} to {}", time(incident.began), time(incident.ended)));
        for seen in &incident.causes {
            let is_root = seen.cause.fingerprint == episode.root_cause.fingerprint;
            let message = if is_root { "the root cause" } else { &seen.cause.message };
            let line = format!("{}× {}: {message}", seen.cause.count, title(&seen.cause));
            flags.field(out, "", flags.brief(line, 82));
            match seen.request_ids.as_slice() {
                [] => {}
                [.., last] if !flags.is_wide() => flags.field(out, "", format!("last request id {last}")),
                all => flags.field(out, "", format!("request ids {}", all.join(" "))),
            }
        }
        if index == 0 && left_out > 0 {
            flags.field(out, "", format!("… {left_out} more incidents: -o wide shows them"));
        }
    }
}
