//! One resource: how it stands, what is around it, and its history.

use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    Asked,
    frame::frame,
    graph,
    parts::{self, address, badge, badges, cause, count, length, time},
};
use crate::{
    lifecycle::{State, WaitReason, time::elapsed},
    query::{
        Criteria, Entry, Episode, Errors, Node, Query, Resource, Tree,
        command::{Command, Reach},
        explanation::{Circumstances, Detail, Explanation, NextAttempt},
        merged::{MergedHistory, Step},
    },
    store::StoreError,
};

const EVENTS: usize = 50;
const ACTIONS: usize = 20;
const EPISODES: usize = 10;
const CHANGES: usize = 400;

fn root_cause(nodes: &[Node]) -> Option<&Node> {
    nodes
        .iter()
        .find_map(|node| Some(node).filter(|node| node.is_root_cause).or_else(|| root_cause(&node.branches)))
}

fn detail(detail: &Detail<'_>) -> Markup {
    html! {
        @match detail {
            Detail::Cause(one) => { (cause(one)) }
            Detail::Repeat(one) => {
                "the same, at " (time(one.last_seen))
                @if let Some(id) = &one.request_id { " · request " code { (id) } }
            }
            Detail::Lines(lines) => { @for line in lines { div { (line) } } }
        }
    }
}

fn standing(resource: &Resource, tree: &Tree, now: Timestamp) -> Markup {
    let life = &resource.lifecycle;
    if let Some(closure) = life.closed {
        return html! { dt { "Gone since" } dd { (time(life.updated_at)) ", " (length(life.updated_at, now)) " ago: " (closure) } };
    }
    let end = root_cause(&tree.needs);
    let further = end.filter(|end| life.wait_reason() == Some(WaitReason::NotReady) && end.state.is_some());
    // Where the resource waits for the end itself, its note has said this already.
    let because = end
        .filter(|end| end.trouble.as_deref() != life.note())
        .map(|end| format!("{}: {}", end.id, end.trouble.as_deref().unwrap_or("an attempt is under way")));
    let explanation = Explanation::of(life, &Circumstances { because, ..Circumstances::default() }, now);
    html! {
        dt { "Since" } dd { (time(life.trouble_since())) ", " (length(life.trouble_since(), now)) " ago · generation " (life.generation) }
        @if let Some(id) = life.outside_id() { dt { "Outside id" } dd { code { (id) } } }
        @if let Some(since) = life.recent.paused_since { dt { "Paused since" } dd { (time(since)) } }
        @for (label, one) in &explanation.details { dt { (label) } dd { (detail(one)) } }
        dt { "Next attempt" }
        dd {
            @match explanation.next_attempt {
                NextAttempt::At(due, reason) => { "in " (length(now, due)) ": " (reason) }
                NextAttempt::Untimed(reason) => { (reason) }
            }
        }
        (parts::next_step(resource.next_step(further.map(|end| (end.id.clone(), WaitReason::NotReady))).as_ref()))
    }
}

/// Each state as wide as the time spent in it.
fn timeline(steps: &[Step], end: Timestamp) -> Markup {
    let changes = Vec::from_iter(steps.chunk_by(|a, b| a.state == b.state).filter_map(<[_]>::first));
    let changes = &changes[changes.len().saturating_sub(CHANGES)..];
    let Some(start) = changes.first().map(|first| first.record.at) else { return html! {} };
    let ends = changes.iter().skip(1).map(|step| step.record.at).chain([end]);
    html! {
        div.card {
            div.timeline role="img" aria-label="States over time" {
                @for (step, until) in changes.iter().zip(ends) {
                    span class=(step.state) style={ "flex-grow:" (elapsed(step.record.at, until).as_millis().max(1)) } title={ (step.state) " from " (format!("{:.0}", step.record.at)) } {}
                }
            }
            p.row.ends.soft { (time(start)) (time(end)) }
            p { @for state in State::ALL.into_iter().filter(|state| changes.iter().any(|step| step.state == *state)) { (badge(state)) " " } }
        }
    }
}

fn episode(episode: &Episode) -> Markup {
    html! {
        section.card {
            h3 {
                "From " (time(episode.began))
                @if let (Some(at), Some(by)) = (episode.ended, &episode.ended_by) { ", for " (length(episode.began, at)) ": " (by) } @else { ", still open" }
            }
            (cause(&episode.root_cause))
            @if !episode.incidents.is_empty() {
                details id={ "episode-" (episode.began.as_millisecond()) } {
                    summary { (count(episode.incidents.len() as u64, "incident")) }
                    @for incident in episode.incidents.iter().rev() {
                        p.soft { "Incident from " (time(incident.began)) " to " (time(incident.ended)) }
                        @for seen in &incident.causes {
                            @if seen.cause.repeats(&episode.root_cause) { p { (seen.cause.count) "× the root cause" } } @else { (cause(&seen.cause)) }
                        }
                    }
                }
            }
        }
    }
}

/// What was sent, the newest first. Each action's end repeats its start, so only ends are listed.
fn actions(steps: &[Step]) -> Markup {
    let ends = steps
        .iter()
        .rev()
        .filter_map(|Step { record, .. }| Some((record.at, record.event.action()?, record.event.outcome()?)));
    let ends = Vec::from_iter(ends.take(ACTIONS));
    html! {
        @if !ends.is_empty() {
            h2 #actions { "Actions" }
            div.card { table {
                thead { tr { @for heading in ["Time", "Action", "Trigger", "Outcome", "Fields"] { th scope="col" { (heading) } } } }
                tbody {
                    @for (at, action, outcome) in ends {
                        tr {
                            td.short.soft { (time(at)) }
                            td { (action.verb) " " (action.subject()) }
                            td.short { (action.trigger) }
                            td.short { (outcome) }
                            td {
                                @for field in &action.fields { div { (field.path) " " code { (field.old_text()) } " → " code { (field.new_text()) } } }
                                @if action.more_fields > 0 { div.soft { "and " (action.more_fields) " more" } }
                            }
                        }
                    }
                }
            } }
        }
    }
}

fn events(steps: &[&Step]) -> Markup {
    html! {
        div.card { table {
            thead { tr { @for heading in ["Time", "State", "Event"] { th scope="col" { (heading) } } } }
            tbody {
                @for entry in steps.iter().rev().copied().map(Entry::of) {
                    tr { td.short.soft { (time(entry.at)) } td.short { (badge(entry.state)) } td { (entry.summary) } }
                }
            }
        } }
    }
}

pub(super) fn page(query: &Query, uid: &str, asked: &Asked) -> Result<Option<Markup>, StoreError> {
    let Some(merged) = MergedHistory::of(&query.sources, uid)? else { return Ok(None) };
    let (resource @ Resource { id, lifecycle: life }, now) = (&merged.resource, query.sources.now());
    let errors = Errors::of(
        &merged,
        &Criteria { after: asked.older.clone(), ..Criteria::new() }.limit(EPISODES),
        query.incident_gap,
    );
    let (tree, own) = (query.tree(id), address(&[("uid", uid)]));
    let all = Vec::from_iter(merged.steps.iter().filter(|step| !step.record.event.is_internal()));
    let earlier = &all[..all.partition_point(|step| asked.before.is_none_or(|before| step.place < before))];
    let (older, shown) = earlier.split_at(earlier.len().saturating_sub(EVENTS));
    Ok(Some(frame(
        &id.to_string(),
        None,
        &html! {
            h1 { (id) " " (badges(life)) }
            div.card { dl { (standing(resource, &tree, now)) } }
            @if life.closed.is_none() && tree.needs.len() + tree.needed_by.len() > 0 {
                h2 { "What it needs, and what needs it" }
                div.card {
                    (graph::draw(&tree))
                    p.soft {
                        "Each needs what is on its left, and waits along a solid line."
                        @if let Some(line) = Command::Tree.line(id, Reach::One) { " In full: " code.command { (line) } }
                    }
                }
            }
            h2 { "Timeline" }
            (timeline(&merged.steps, if life.closed.is_some() { life.updated_at } else { now.max(life.updated_at) }))
            (parts::coverage(&errors.coverage))
            (actions(&merged.steps))
            h2 #episodes { "Episodes" }
            @if errors.episodes.is_empty() { p { (errors.coverage.none("failures")) } }
            @for one in &errors.episodes { (episode(one)) }
            @if let Some(next) = &errors.next { p { a href={ (own) "&older=" (next) "#episodes" } { "Older episodes" } } }
            h2 #events { "Events" }
            p.soft { (older.len() + usize::from(!shown.is_empty())) " to " (earlier.len()) " of " (all.len()) ", the newest first." }
            (events(shown))
            p.row {
                @if let Some(first) = shown.first().filter(|_| !older.is_empty()) { a href={ (own) "&before=" (first.place) "#events" } { "Older events" } }
                @if asked.before.is_some() || asked.older.is_some() { a href=(own) { "Back to the newest" } }
            }
        },
    )))
}
