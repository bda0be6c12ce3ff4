//! One resource: how it stands, what is around it, and its history.

use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    Asked, actions,
    frame::Shown,
    graph,
    pager::Pager,
    parts::{self, address, badge, badges, cause, count, length, time},
};
use crate::{
    lifecycle::{Lifecycle, WaitReason, time::elapsed},
    query::{
        Criteria, Episode, Errors, NextStep, Query, Resource, Tree,
        command::{Command, Reach},
        explanation::{Detail, Explanation, NextAttempt, Surroundings},
        merged::{MergedHistory, Step},
    },
    store::{ResourceId, StoreError},
};

/// How many events are on one page.
const EVENTS: usize = 50;
/// How many of the newest actions are listed.
const ACTIONS: usize = 20;
/// How many episodes are on one page.
const EPISODES: usize = 10;
/// How many of the newest changes of state the timeline has.
const CHANGES: usize = 400;

fn detail(detail: &Detail<'_>) -> Markup {
    html! {
        @match detail {
            Detail::Cause(one) => { (cause(one)) }
            Detail::Repeat(one) => {
                "the same, at " (time(one.last_seen))
                @if let Some(id) = &one.request_id { " · request " code { (id) } }
            }
            Detail::At(at, what) => { (time(*at)) @if !what.is_empty() { ": " (what) } }
            Detail::Lines(lines) => { @for line in lines { div { (line) } } }
        }
    }
}

/// What the tree knows of the resource's chain of waits. The log has nothing of the queue.
fn surroundings(life: &Lifecycle, tree: &Tree) -> Surroundings {
    let trouble_at_end = tree.chain.last().and_then(|end| end.trouble.clone());
    Surroundings {
        chain: tree.chain.iter().map(|link| link.id.to_string()).collect(),
        // Where the end of the chain is missing, the resource's own note may have said so already.
        chain_cause: trouble_at_end.filter(|trouble| Some(trouble.as_str()) != life.note()),
        ..Surroundings::default()
    }
}

fn next_step(resource: &Resource, tree: &Tree) -> Option<NextStep> {
    let awaits_readiness = resource.lifecycle.wait_reason() == Some(WaitReason::NotReady);
    let end = match tree.chain.last() {
        // Only a managed resource has a `why` to send the reader to.
        Some(end) if awaits_readiness && end.state.is_some() => Some((end.id.clone(), WaitReason::NotReady)),
        _ => None,
    };
    resource.next_step(end)
}

/// The first card: what `kubectl rearm why` says, as terms and their descriptions.
fn summary(resource: &Resource, tree: &Tree, now: Timestamp) -> Markup {
    let life = &resource.lifecycle;
    if let Some(closure) = life.closed {
        return html! {
            dt { "Gone since" }
            dd { (time(life.updated_at)) ", " (length(life.updated_at, now)) " ago: " (closure) }
        };
    }
    let explanation = Explanation::of(&resource.id, life, &surroundings(life, tree), now);
    let since = life.trouble_since();
    html! {
        dt { "Since" } dd { (time(since)) ", " (length(since, now)) " ago · generation " (life.generation) }
        @if let Some(since) = life.recent.paused_since { dt { "Paused since" } dd { (time(since)) } }
        @for (label, one) in &explanation.details { dt { (label) } dd { (detail(one)) } }
        dt { "Next attempt" }
        dd {
            @match explanation.next_attempt {
                NextAttempt::At(due, reason) => { "in " (length(now, due)) ": " (reason) }
                NextAttempt::Untimed(reason) => { (reason) }
            }
        }
        (parts::next_step(next_step(resource, tree).as_ref()))
    }
}

/// The CSS class and the label of how the resource stood after a step.
fn standing(step: &Step) -> String {
    if step.is_deleted { "Deleted".into() } else { step.state.to_string() }
}

/// A bar up to `end`, in which each state is as wide as the time spent in it.
fn timeline(steps: &[Step], end: Timestamp) -> Markup {
    // The first step of each run in one state.
    let is_same = |a: &Step, b: &Step| (a.state, a.is_deleted) == (b.state, b.is_deleted);
    let changes = Vec::from_iter(steps.chunk_by(is_same).filter_map(<[_]>::first));
    let changes = &changes[changes.len().saturating_sub(CHANGES)..];
    let Some(start) = changes.first().map(|first| first.record.at) else { return html! {} };
    let ends = changes.iter().skip(1).map(|step| step.record.at).chain([end]);
    let mut legend = changes.to_vec();
    legend.sort_by_key(|step| (step.is_deleted, step.state));
    legend.dedup_by_key(|step| standing(step));
    html! {
        div.card {
            div.timeline role="img" aria-label="States over time" {
                @for (step, until) in changes.iter().zip(ends) {
                    @let millis = elapsed(step.record.at, until).as_millis().max(1);
                    @let began = format!("{:.0}", step.record.at);
                    span class=(standing(step)) style={ "flex-grow:" (millis) } title={ (standing(step)) " from " (began) } {}
                }
            }
            p.row.ends.soft { (time(start)) (time(end)) }
            p { @for step in legend { (badge(standing(step))) " " } }
        }
    }
}

fn episode(episode: &Episode) -> Markup {
    html! {
        section.card {
            h3 {
                "From " (time(episode.began))
                @if let (Some(at), Some(by)) = (episode.ended, &episode.ended_by) {
                    ", for " (length(episode.began, at)) ": " (by)
                } @else {
                    ", still open"
                }
            }
            (cause(&episode.root_cause))
            @if !episode.incidents.is_empty() {
                // By this id, the script keeps it open across a refresh.
                details id={ "episode-" (episode.began.as_millisecond()) } {
                    summary { (count(episode.incidents.len() as u64, "incident")) }
                    @for incident in episode.incidents.iter().rev() {
                        p.soft { "Incident from " (time(incident.began)) " to " (time(incident.ended)) }
                        @for seen in &incident.causes {
                            @if seen.cause.repeats(&episode.root_cause) {
                                p { (seen.cause.count) "× the root cause" }
                            } @else {
                                (cause(&seen.cause))
                            }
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
            (parts::heading("actions", "Actions"))
            div.card { table {
                (parts::table_head(&["Time", "Action", "Trigger", "Outcome", "Fields"]))
                tbody {
                    @for (at, action, outcome) in ends {
                        tr {
                            td.short.soft { (time(at)) }
                            td { (action.verb) " " (action.subject()) }
                            td.short { (action.trigger) }
                            td.short { (outcome) }
                            td { (actions::changes(action)) }
                        }
                    }
                }
            } }
        }
    }
}

fn event_table(steps: &[&Step]) -> Markup {
    html! {
        div.card { table {
            (parts::table_head(&["Time", "State", "Event"]))
            tbody {
                @for step in steps.iter().rev() {
                    tr { td.short.soft { (time(step.record.at)) } td.short { (badge(standing(step))) } td { (step.record.event) } }
                }
            }
        } }
    }
}

/// One page of events, with the links to others. `own` is the address of this view.
fn events(steps: &[Step], asked: &Asked, own: &str) -> Markup {
    let all = Vec::from_iter(steps.iter().filter(|step| !step.record.event.is_internal()));
    // The steps are oldest first, so the page is the end of those before the cursor.
    let end = match asked.before {
        Some(before) => all.partition_point(|step| step.place < before),
        None => all.len(),
    };
    let start = end.saturating_sub(EVENTS);
    let shown = &all[start..end];
    // People count from 1, and an empty page reads "0 to 0".
    let first_number = if shown.is_empty() { 0 } else { start + 1 };
    let older_cursor = if start > 0 { shown.first().map(|oldest| oldest.place) } else { None };
    // The newest page has no cursor, so that it takes in new events.
    let newer = all.get(end + EVENTS).map_or(own.into(), |next| format!("{own}&before={}", next.place));
    html! {
        (parts::heading("events", "Events"))
        p.soft { (first_number) " to " (end) " of " (all.len()) ", the newest first." }
        (event_table(shown))
        p.row {
            @if end < all.len() { a href={ (newer) "#events" } { "Newer events" } }
            @if let Some(cursor) = older_cursor { a href={ (own) "&before=" (cursor) "#events" } { "Older events" } }
        }
    }
}

/// One page of episodes, with the links to others. `own` is the address of this view.
fn episodes(errors: &Errors, asked: &Asked, own: &str) -> Markup {
    let pager = Pager::new(errors.episodes.len(), asked.older, EPISODES);
    html! {
        (parts::heading("episodes", "Episodes"))
        @if errors.episodes.is_empty() { p { (errors.coverage.none("failures")) } }
        @for one in pager.of(&errors.episodes) { (episode(one)) }
        (pager.links(["Newer episodes", "Older episodes"], |start| format!("{own}&older={start}#episodes")))
        @if errors.next.is_some() { p.soft { "For those before these, run " (parts::command("kubectl rearm errors")) " with --until." } }
    }
}

fn dependencies(id: &ResourceId, tree: &Tree) -> Markup {
    html! {
        h2 { "What it needs, and what needs it" }
        div.card {
            (graph::draw(tree))
            p.soft {
                "Each needs what is on its left, and waits along a solid line."
                @if let Some(line) = Command::Tree.line(id, Reach::One) { " In full: " (parts::command(&line)) }
            }
        }
    }
}

/// The view of the resource with this UID, if history has it.
pub(super) fn page(query: &Query, uid: &str, asked: &Asked) -> Result<Option<Shown>, StoreError> {
    let Some(mut merged) = MergedHistory::of(&query.sources, uid)? else { return Ok(None) };
    // Whether its wait is over depends on the rest of the fleet.
    if merged.resource.lifecycle.waiting_for.is_some()
        && let Some(present) = query.sources.present().into_iter().find(|one| one.id.uid == uid)
    {
        merged.resource = present;
    }
    let Resource { id, lifecycle: life } = &merged.resource;
    let now = query.sources.now();
    let own = address(&[("uid", uid)]);

    let errors = Errors::of(&merged, &Criteria::new().limit(usize::MAX), query.incident_gap);
    let tree = query.tree(id);
    let has_neighbours = !tree.needs.is_empty() || !tree.needed_by.is_empty();
    let has_gone = life.closed.is_some();
    let timeline_end = if has_gone { life.updated_at } else { now.max(life.updated_at) };

    let body = html! {
        h1 { (id) " " (badges(life)) }
        div.card { dl { (summary(&merged.resource, &tree, now)) } }
        // A tree is found by name, so that of a resource that has gone could be its successor's.
        @if has_neighbours && !has_gone { (dependencies(id, &tree)) }
        h2 { "Timeline" }
        (timeline(&merged.steps, timeline_end))
        (parts::coverage(&errors.coverage))
        (actions(&merged.steps))
        (episodes(&errors, asked, &own))
        (events(&merged.steps, asked, &own))
    };
    Ok(Some(Shown { title: id.to_string(), body }))
}
