//! `history` and `errors`.

use std::fmt::Write;

use crate::query::{Coverage, Criteria, Episode, Errors, History, Query, Resource};
use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Event;
use kube::{Api, api::ListParams};
use serde_json::{Value, json};

use super::{
    args::{Flags, Past},
    cluster::Cluster,
    exit::{Exit, Usage},
    found::Found,
    holder::{Unknown, find},
    output::{self, bold, describe, paragraphs, safe, table, time, title},
    source::{Source, Unreached},
    streams::{say, unless_reader_has_left},
    why,
};

/// So that `errors` fits one screen, unless the output is wide.
const EPISODES: usize = 3;
const INCIDENTS: usize = 3;

/// What is said of one resource.
struct Answer(Value, String);

pub async fn history(flags: &Flags, args: &Past) -> anyhow::Result<Exit> {
    let criteria = args.criteria()?;
    let ask = async |source: &Source<'_>, uid: &str| {
        let history = source.history(uid, &criteria).await?;
        Ok(Answer(json!(history), history_text(flags, &history)))
    };
    answer(flags, args, ask, |found| Answer(json!({}), why::text(flags, found, None))).await
}

pub async fn errors(flags: &Flags, args: &Past) -> anyhow::Result<Exit> {
    let criteria = args.criteria()?;
    let tell = |errors: Errors| Answer(json!(errors), errors_text(flags, &errors));
    let ask = async |source: &Source<'_>, uid: &str| source.errors(uid, &criteria).await.map(tell);
    let from_status = |found: &Found| {
        let errors = Query::from_statuses(found.resource()).errors(&found.id.uid, &criteria).ok().flatten();
        errors.map_or_else(|| Answer(json!({}), why::text(flags, found, None)), tell)
    };
    answer(flags, args, ask, from_status).await
}

impl Past {
    fn criteria(&self) -> anyhow::Result<Criteria> {
        Ok(self
            .state
            .into_iter()
            .fold(self.class.into_iter().fold(self.window.criteria()?, Criteria::class), Criteria::state))
    }
}

async fn operator_of<'a>(
    flags: &'a Flags,
    (kind, name): (&str, &str),
) -> anyhow::Result<Result<Source<'a>, anyhow::Error>> {
    let cluster = Cluster::connect(flags).await?;
    let address = match cluster.get(cluster.kinds.named(kind)?, name).await {
        Ok(found) => found.address(),
        // It may be deleted, or hidden from this user. Another of its kind, or a Lease, still knows the operator.
        Err(missing) => {
            match cluster.fleet(Some(kind)).await.unwrap_or_default().iter().find_map(Found::address) {
                None => Some(Source::addresses(&cluster).await.pop().ok_or_else(|| anyhow::anyhow!("{missing:#}, and nothing names its operator: if it was deleted, give --operator-namespace, --server or --archive"))?),
                address => address,
            }
        }
    };
    Ok(Source::discover(&cluster, address).await.context(Unreached(String::new())))
}

async fn answer(
    flags: &Flags,
    args: &Past,
    ask: impl AsyncFn(&Source<'_>, &str) -> anyhow::Result<Answer>,
    from_status: impl Fn(&Found) -> Answer,
) -> anyhow::Result<Exit> {
    let (names, named) = (args.names.each()?, Source::named(flags)?);
    ensure!(args.uid.is_none() || names.len() == 1, Usage("--uid is for one name".into()));
    let (mut exit, mut answers) = (Exit::Done, Vec::new());
    for (kind, name) in &names {
        let name = (*kind, name.as_str());
        let look_up = async |source: &Source<'_>| {
            ask(source, &find(flags, source, name, args.uid.as_deref()).await?.id.uid).await
        };
        let asked = match &named {
            Some(source) => look_up(source).await,
            None => match operator_of(flags, name).await? {
                Ok(source) => look_up(&source).await,
                Err(error) => Err(error),
            },
        };
        answers.push(match asked {
            Err(error) if !error.is::<Unknown>() && !matches!(named, Some(Source::Local(_))) => {
                exit = Exit::Unreached;
                from_cluster(flags, args, name, error, &from_status).await?
            }
            asked => asked?,
        });
    }
    let (mut data, texts): (Vec<_>, Vec<_>) =
        answers.into_iter().map(|Answer(data, text)| (data, text)).unzip();
    let data = if data.len() == 1 { data.remove(0) } else { json!({"items": data}) };
    let printed = flags.notice(&args.window.reading()).map_err(Into::into);
    unless_reader_has_left(printed.and_then(|()| flags.show(&data, || texts.join("\n"))))?;
    Ok(exit)
}

/// What status and Events hold, where the operator cannot be asked.
async fn from_cluster(
    flags: &Flags,
    args: &Past,
    (kind, name): (&str, &str),
    error: anyhow::Error,
    from_status: impl Fn(&Found) -> Answer,
) -> anyhow::Result<Answer> {
    let Ok(cluster) = Cluster::connect(flags).await else { return Err(error) };
    let found = async { cluster.get(cluster.kinds.named(kind)?, name).await }.await.ok();
    let Some(found) = found
        .filter(|found| args.uid.as_ref().is_none_or(|uid| found.id.uid.eq_ignore_ascii_case(uid.trim())))
    else {
        return Err(error);
    };
    let api =
        Api::<Event>::namespaced(cluster.client.clone(), found.id.namespace.as_deref().unwrap_or("default"));
    let about = ListParams::default().fields(&format!("involvedObject.uid={}", found.id.uid));
    let listed = flags.timed(api.list(&about)).await;
    let last = |event: &Event| event.last_timestamp.as_ref().map(|time| time.0);
    let mut events = Vec::from_iter(listed.iter().flatten().filter(|event| last(event) >= args.window.since));
    events.sort_by_key(|event| event.first_timestamp.clone());

    say!("warning: {}. This is only what status and Events hold.", describe(&error));
    let row = |event: &&Event| {
        let message = flags.brief(event.message.as_deref().unwrap_or_default(), 160);
        vec![last(event).map(time).unwrap_or_default(), event.count.unwrap_or(1).to_string(), message]
    };
    let events_text = match &listed {
        Err(_) => "Its Events cannot be read.\n".into(),
        Ok(_) if events.is_empty() => "No Events.\n".into(),
        Ok(_) => table(&["LAST SEEN", "COUNT", "EVENT"], events.iter().map(row)),
    };
    let Answer(mut data, text) = from_status(&found);
    let status = why::data(&found.id, found.life.as_deref(), found.checkpoint.as_ref());
    (data["partial"], data["status"], data["events"]) = (describe(&error).into(), status, json!(events));
    Ok(Answer(data, format!("{text}\n{events_text}")))
}

fn heading(flags: &Flags, resource: &Resource, coverage: &Coverage) -> String {
    let life = &resource.lifecycle;
    let state = life.closure().map_or(output::state(life.state()), |closure| closure.to_string());
    let partial = if coverage.has_gaps() { "This history is partial.\n" } else { "" };
    format!("{}: {state}\n{partial}{}", safe(&resource.id), flags.coverage(coverage))
}

fn history_text(flags: &Flags, history: &History) -> String {
    let mut gaps = history.coverage.gaps.iter().filter(|gap| gap.from.is_some()).peekable();
    let rows = history.entries.iter().flat_map(|entry| {
        let gap = std::iter::from_fn(|| gaps.next_if(|gap| gap.to <= entry.at))
            .last()
            .map(|_| vec!["…".into(), String::new(), "(gap)".into()]);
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
        gap.into_iter().chain([vec![time(entry.at), entry.state.to_string(), summary]])
    });
    heading(flags, &history.resource, &history.coverage) + &table(&["TIME", "STATE", "EVENT"], rows)
}

fn errors_text(flags: &Flags, errors: &Errors) -> String {
    let mut out = heading(flags, &errors.resource, &errors.coverage);
    let shown = if flags.is_wide() { usize::MAX } else { EPISODES };
    for episode in errors.episodes.iter().take(shown) {
        episode_text(flags, &mut out, episode);
        let latest = errors
            .resource
            .lifecycle
            .latest_failure()
            .filter(|_| episode.ended.is_none() && episode.incidents.is_empty());
        if let Some(latest) = latest.filter(|latest| latest.fingerprint != episode.root_cause.fingerprint) {
            flags.cause(&mut out, "Latest failure", latest);
        }
    }
    match errors.episodes.len() {
        0 => out += &paragraphs(&errors.coverage.none("failures")),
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
