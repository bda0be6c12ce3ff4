//! `history` and `errors`. Both ask a source of history, and fall back on status and Events where an
//! operator cannot be reached.

use std::fmt::Write;

use crate::{
    Cause,
    query::{Coverage, Criteria, Entry, Episode, Errors, History, Incident, Query, Resource},
};
use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::{Api, api::ListParams};
use serde_json::{Value, json};

use super::{
    args::{Flags, Past},
    cluster::Cluster,
    exit::{Exit, Usage},
    found::Found,
    holder::{Unknown, find, matches_uid},
    output::{self, bold, describe, paragraphs, safe, table, time, title},
    source::{Source, Unreached},
    streams::{say, unless_reader_has_left},
    why,
    window::Window,
};

/// How many episodes are shown unless the output is wide, so that `errors` fits one screen.
const EPISODES: usize = 3;
/// How many incidents of each episode are shown, likewise.
const INCIDENTS: usize = 3;

/// What is said of one resource, for programs and for people.
struct Answer {
    data: Value,
    text: String,
}

impl Answer {
    /// What `why` says, for where a status has nothing of what was asked.
    fn why(flags: &Flags, found: &Found) -> Self {
        Self { data: json!({}), text: why::text(flags, found, None) }
    }
}

pub async fn history(flags: &Flags, args: &Past) -> anyhow::Result<Exit> {
    let criteria = args.criteria()?;
    let from_source = async |source: &Source<'_>, uid: &str| {
        let history = source.history(uid, &criteria).await?;
        Ok(Answer { data: json!(history), text: history_text(flags, &history) })
    };
    answer_each(flags, args, from_source, |found| Answer::why(flags, found)).await
}

pub async fn errors(flags: &Flags, args: &Past) -> anyhow::Result<Exit> {
    let criteria = args.criteria()?;
    let answer = |errors: Errors| Answer { data: json!(errors), text: errors_text(flags, &errors) };
    let from_source = async |source: &Source<'_>, uid: &str| source.errors(uid, &criteria).await.map(answer);
    // A checkpoint has the last few episodes.
    let from_status =
        |found: &Found| match Query::from_statuses(found.resource()).errors(&found.id.uid, &criteria) {
            Ok(Some(errors)) => answer(errors),
            Ok(None) | Err(_) => Answer::why(flags, found),
        };
    answer_each(flags, args, from_source, from_status).await
}

impl Past {
    fn criteria(&self) -> anyhow::Result<Criteria> {
        let mut criteria = self.window.criteria()?;
        if let Some(class) = self.class {
            criteria = criteria.class(class);
        }
        if let Some(state) = self.state {
            criteria = criteria.state(state);
        }
        Ok(criteria)
    }
}

/// Where the operator of this object serves history. None if the object exists and does not say.
async fn operator_address(cluster: &Cluster<'_>, kind: &str, name: &str) -> anyhow::Result<Option<String>> {
    let missing = match cluster.get(cluster.kinds.named(kind)?, name).await {
        Ok(found) => return Ok(found.address()),
        Err(missing) => missing,
    };
    // The object may be deleted, or hidden from this user. Another of its kind, or a Lease, still knows the operator.
    let others = cluster.fleet(Some(kind)).await.unwrap_or_default();
    if let Some(address) = others.iter().find_map(Found::address) {
        return Ok(Some(address));
    }
    if let Some(address) = Source::addresses(cluster).await.pop() {
        return Ok(Some(address));
    }
    bail!(
        "{missing:#}, and nothing names its operator: if it was deleted, give --operator-namespace, --server or --archive"
    )
}

/// Prints an answer for each name: `from_source` of its UID, or `from_status` if its operator gives none.
async fn answer_each(
    flags: &Flags,
    args: &Past,
    from_source: impl AsyncFn(&Source<'_>, &str) -> anyhow::Result<Answer>,
    from_status: impl Fn(&Found) -> Answer,
) -> anyhow::Result<Exit> {
    let names = args.names.each()?;
    let given_source = Source::named(flags)?;
    ensure!(args.uid.is_none() || names.len() == 1, Usage("--uid is for one name".into()));
    let asks_operator = !matches!(given_source, Some(Source::Local(_)));

    let mut exit = Exit::Done;
    let mut answers = Vec::new();
    for (kind, name) in &names {
        let ask = async |source: &Source<'_>| {
            let resource = find(flags, source, (*kind, name.as_str()), args.uid.as_deref()).await?;
            from_source(source, &resource.id.uid).await
        };
        let asked = match &given_source {
            Some(source) => ask(source).await,
            None => {
                // These two errors end the command, since there is then no status to fall back on.
                let cluster = Cluster::connect(flags).await?;
                let address = operator_address(&cluster, kind, name).await?;
                match Source::discover(&cluster, address).await.context(Unreached(String::new())) {
                    Ok(source) => ask(&source).await,
                    Err(error) => Err(error),
                }
            }
        };
        match asked {
            Ok(answer) => answers.push(answer),
            // An operator that does not know the resource has answered.
            Err(error) if asks_operator && !error.is::<Unknown>() => {
                exit = Exit::Unreached;
                answers.push(from_cluster(flags, args, kind, name, error, &from_status).await?);
            }
            Err(error) => return Err(error),
        }
    }
    unless_reader_has_left(print_answers(flags, args, answers))?;
    Ok(exit)
}

fn print_answers(flags: &Flags, args: &Past, answers: Vec<Answer>) -> anyhow::Result<()> {
    let (mut data, texts): (Vec<_>, Vec<_>) = answers.into_iter().map(|one| (one.data, one.text)).unzip();
    let data = if data.len() == 1 { data.remove(0) } else { json!({"items": data}) };
    flags.notice(&args.window.reading())?;
    flags.show(&data, || texts.join("\n"))
}

/// The answer from status and Events, where asking the operator gave `error`. If the object cannot be
/// read either, that error is returned.
async fn from_cluster(
    flags: &Flags,
    args: &Past,
    kind: &str,
    name: &str,
    error: anyhow::Error,
    from_status: impl Fn(&Found) -> Answer,
) -> anyhow::Result<Answer> {
    let Ok(cluster) = Cluster::connect(flags).await else { return Err(error) };
    let Ok(kind) = cluster.kinds.named(kind) else { return Err(error) };
    let Ok(found) = cluster.get(kind, name).await else { return Err(error) };
    // The status says nothing of an earlier holder of the name.
    if !matches_uid(&found.id, args.uid.as_deref()) {
        return Err(error);
    }
    let events = events_about(&cluster, &found, &args.window).await;
    say!("warning: {}. This is only what status and Events hold.", describe(&error));

    let Answer { mut data, text } = from_status(&found);
    let text = match &events {
        Ok(events) => format!("{text}\n{}", events_text(flags, events)),
        Err(_) => format!("{text}\nIts Events cannot be read.\n"),
    };
    data["partial"] = describe(&error).into();
    data["status"] = why::data(&found.id, found.life.as_deref(), found.surroundings());
    data["events"] = json!(events.unwrap_or_default());
    Ok(Answer { data, text })
}

fn last_seen(event: &Event) -> Option<Timestamp> {
    event.last_timestamp.as_ref().map(|time| time.0)
}

/// The Events about `found` that were last seen at or after `since`, the oldest first.
async fn events_about(cluster: &Cluster<'_>, found: &Found, window: &Window) -> anyhow::Result<Vec<Event>> {
    // The Events of a cluster-scoped object are in `default`.
    let namespace = found.id.namespace.as_deref().unwrap_or("default");
    let api = Api::<Event>::namespaced(cluster.client.clone(), namespace);
    let about = ListParams::default().fields(&format!("involvedObject.uid={}", found.id.uid));
    let mut events = cluster.flags.timed(api.list(&about)).await?.items;
    if let Some(since) = window.since {
        events.retain(|event| last_seen(event).is_some_and(|at| at >= since));
    }
    if let Some(until) = window.until {
        events.retain(|event| event.first_timestamp.as_ref().is_some_and(|first| first.0 <= until));
    }
    events.sort_by_key(|event| event.first_timestamp.clone());
    Ok(events)
}

fn events_text(flags: &Flags, events: &[Event]) -> String {
    if events.is_empty() {
        return "No Events.\n".into();
    }
    let row = |event: &Event| {
        let message = flags.brief(event.message.as_deref().unwrap_or_default(), 160);
        vec![last_seen(event).map(time).unwrap_or_default(), event.count.unwrap_or(1).to_string(), message]
    };
    table(&["LAST SEEN", "COUNT", "EVENT"], events.iter().map(row))
}

fn heading(flags: &Flags, resource: &Resource, coverage: &Coverage) -> String {
    let life = &resource.lifecycle;
    let state = life.closure().map_or(output::state(life.state()), |closure| closure.to_string());
    let partial = if coverage.has_gaps() { "This history is partial.\n" } else { "" };
    format!("{}: {state}\n{partial}{}", safe(&resource.id), flags.coverage(coverage))
}

fn history_text(flags: &Flags, history: &History) -> String {
    // A gap with no start lies before the first entry, and gets no row.
    let mut gaps = history.coverage.gaps.iter().filter(|gap| gap.from.is_some()).peekable();
    let mut rows = Vec::new();
    for entry in &history.entries {
        // One row stands for all the gaps between two entries.
        let mut follows_gap = false;
        while gaps.next_if(|gap| gap.to <= entry.at).is_some() {
            follows_gap = true;
        }
        if follows_gap {
            rows.push(vec!["…".into(), String::new(), "(gap)".into()]);
        }
        let state = if entry.deleted { "Deleted".into() } else { entry.state.to_string() };
        rows.push(vec![time(entry.at), state, entry_text(flags, entry)]);
    }
    heading(flags, &history.resource, &history.coverage) + &table(&["TIME", "STATE", "EVENT"], rows)
}

fn entry_text(flags: &Flags, entry: &Entry) -> String {
    let Some(cause) = &entry.failure else { return safe(&entry.summary) };
    let request = cause.request_id.as_ref().map(|id| format!(" (request {})", safe(id))).unwrap_or_default();
    format!("failed: {}{request}", flags.brief(cause, 120))
}

fn errors_text(flags: &Flags, errors: &Errors) -> String {
    let mut out = heading(flags, &errors.resource, &errors.coverage);
    if errors.episodes.is_empty() {
        return out + &paragraphs(&errors.coverage.none("failures"));
    }
    let limit = flags.limit_unless_wide(EPISODES);
    for episode in errors.episodes.iter().take(limit) {
        episode_text(flags, &mut out, episode);
        // With no incidents to list, an open episode would show nothing newer than its root cause.
        let is_open_without_incidents = episode.ended.is_none() && episode.incidents.is_empty();
        if is_open_without_incidents
            && let Some(latest) = errors.resource.lifecycle.latest_failure()
            && !latest.repeats(&episode.root_cause)
        {
            flags.cause(&mut out, "Latest failure", latest);
        }
    }
    let left_out = errors.episodes.len().saturating_sub(limit);
    if left_out > 0 {
        writeln!(out, "\nAnd {left_out} earlier episodes: -o wide shows them.").ok();
    }
    out
}

fn episode_text(flags: &Flags, out: &mut String, episode: &Episode) {
    let end = match (episode.ended, &episode.ended_by) {
        (Some(at), Some(by)) => format!(" to {}: {}", time(at), safe(by)),
        _ => ", still open".into(),
    };
    writeln!(out, "\n{} from {}{end}", bold("Episode"), time(episode.began)).ok();
    flags.cause(out, "Root cause", &episode.root_cause);

    // The first incident has the root cause and the last ones are the news, so the middle is left out.
    let Some((first, later)) = episode.incidents.split_first() else { return };
    let left_out = episode.incidents.len().saturating_sub(flags.limit_unless_wide(INCIDENTS));
    incident_text(flags, out, first, &episode.root_cause);
    if left_out > 0 {
        flags.field(out, "", format!("… {left_out} more incidents: -o wide shows them"));
    }
    for incident in later.iter().skip(left_out) {
        incident_text(flags, out, incident, &episode.root_cause);
    }
}

fn incident_text(flags: &Flags, out: &mut String, incident: &Incident, root_cause: &Cause) {
    flags.field(out, "Incident", format!("{} to {}", time(incident.began), time(incident.ended)));
    for seen in &incident.causes {
        let message = if seen.cause.repeats(root_cause) { "the root cause" } else { &seen.cause.message };
        let line = format!("{}× {}: {message}", seen.cause.count, title(&seen.cause));
        flags.field(out, "", flags.brief(line, 82));
        match seen.request_ids.as_slice() {
            [] => {}
            [.., last] if !flags.is_wide() => flags.field(out, "", format!("last request id {last}")),
            all => flags.field(out, "", format!("request ids {}", all.join(" "))),
        }
    }
}
